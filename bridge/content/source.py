"""The interface through which the frame pipeline gets virtual content, whatever draws it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from nreal_observer.bridge.graphics.drawing import Drawing
from nreal_observer.bridge.graphics.light import PaperWhite
from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.look.camera_look import FrameLook
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.world.predictor import WorldSample
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.markers.pnp import Located, Location


@dataclass(frozen=True)
class ContentView:
    """What one frame shows: the world at the frame's time, from where its camera was."""

    scene_ns: int
    located: Located
    world: WorldSample
    quality: Quality
    is_matte_guessed: bool = False  # a guessed outline may lie on nobody, so it must not hide the wearer's glasses
    look: FrameLook | None = None  # what the camera does to its pictures, if the content is to match that
    later_world: WorldSample | None = None  # a moment later, which shows how fast each object moves


class PreparedContent(NamedTuple):
    """A frame's content, whose place in the picture is known and which only lacks the people who may hide it."""

    area: Rectangle | None  # around the content and its shadows; None if nothing is in view
    draw: Callable[[Sequence[Cutout]], Drawing]


class ContentSource(Protocol):
    """Gives one camera its virtual content. Only `preload` may be called from another thread."""

    def request(self, scene_ns: int, size: tuple[int, int], location: Location) -> None:
        """Announces a frame as soon as its location is known, so that a remote source can start to draw it."""

    def delay_for(self, scene_ns: int) -> int:
        """Returns how long after `scene_ns` a requested frame should wait for its content. It is 0 once that came."""

    def measure_light(self, rgb: Image, scene_ns: int, paper: PaperWhite | None) -> None:
        """Shows the source the camera's picture and any paper in it, so that the content can match it."""

    def prepare(self, view: ContentView) -> PreparedContent: ...

    def draw_overlay(self, world: WorldSample, size: tuple[int, int]) -> Drawing | None:
        """Draws the content that is laid over the whole picture, and so needs no located camera."""

    def draw_aids(self, view: ContentView) -> Drawing | None:
        """Draws the glasses and view cones that only the operator's previews show, if there are any."""

    def draw_wearer_view(self, world: WorldSample, size: tuple[int, int], quality: Quality) -> Image | None:
        """Draws what the first headset's wearer sees, on black. Returns None if no headset sends a head pose."""

    def preload(self, scene: Scene) -> None:
        """Does the slow part of `set_scene` beforehand, such as reading model files."""

    def set_scene(self, scene: Scene) -> None: ...
