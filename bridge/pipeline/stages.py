"""The interfaces of the parts that do the frame pipeline's work for one camera."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from nreal_observer.bridge.content.source import ContentSource
from nreal_observer.bridge.graphics.paper import Paper
from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.look.camera_look import FrameLook
from nreal_observer.bridge.pipeline.upright import Uprighter
from nreal_observer.bridge.world.predictor import WorldPredictor, WorldSample
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.pose import Pose, Vector
from nreal_observer.calibration.markers.marker_view import MarkerView
from nreal_observer.calibration.markers.pnp import Located, Location
from nreal_observer.devices.media.frames import CameraFrame


class CameraLocator(Protocol):
    """Finds where a camera was for each of its frames: by the live tracker, or from a path that was solved before."""

    def locate(self, frame: CameraFrame) -> Location: ...

    def markers_in(self, frame: CameraFrame, location: Location) -> MarkerView | None:
        """Returns where the printed markers are, for the frame that was located last."""


class MatteSource(Protocol):
    """Finds the outlines of the people in one camera's pictures."""

    quality: Quality

    @property
    def is_guessing(self) -> bool:
        """Tells whether the outlines are guessed from the head poses, and not seen in the picture."""

    def request_people(self, frame: CameraFrame, t_ns: int) -> None:
        """Lets the source start on a frame while that waits in the queue."""

    def is_ready(self, t_ns: int) -> bool:
        """Tells whether `cutouts` can answer for a requested frame without waiting."""

    def cutouts(
        self,
        rgb: Image,
        t_ns: int,
        located: Located,
        heads: list[Pose],
        floor: float,
        wanted: Rectangle | None,
        hands: Sequence[Mapping[str, Vector]],
    ) -> Sequence[Cutout]:
        """Returns the people inside `wanted`. It is called for every located frame, so that the source can learn."""


class PlateCleaner(Protocol):
    """Paints real things out of a camera's picture, in place, and leaves the people in front of them as they are."""

    def prepare(self, markers: MarkerView) -> Rectangle | None:
        """Plans the next `clean`, and returns the area that it may paint."""

    def clean(self, rgb: Image, t_ns: int, people: Sequence[Cutout]) -> None: ...


class LookSource(Protocol):
    """Knows what a camera does to its pictures, so that the content can be given the same."""

    def at(self, frame: CameraFrame, scene_ns: int, *, is_upside_down: bool) -> tuple[FrameLook, WorldSample | None]:
        """Returns a located frame's look, and the world a moment later if the look shows motion."""


@dataclass(frozen=True)
class CameraStages:
    """One camera's parts for stages 1 to 5 of the `FramePipeline`. Each remembers that camera's earlier frames."""

    locator: CameraLocator
    predictor: WorldPredictor
    matte: MatteSource
    content: ContentSource
    plate_cleaner: PlateCleaner | None = None
    uprighter: Uprighter = field(default_factory=Uprighter)
    paper: Paper | None = None
    look: LookSource | None = None
