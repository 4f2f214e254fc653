"""The path of a frame from its camera to the programme, for the live picture and for `render` alike."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

import av
import numpy as np

from nreal_observer.bridge.content.source import ContentView
from nreal_observer.bridge.encoding.drawn_frame import DrawnFrame
from nreal_observer.bridge.graphics.drawing import Drawing
from nreal_observer.bridge.imaging.black_bars import BarFinder
from nreal_observer.bridge.imaging.inset import Inset
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.logo import Logo
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.pipeline.stages import CameraStages
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.world.predictor import WorldSample
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.marker_view import MarkerView
from nreal_observer.calibration.markers.pnp import Located, Location
from nreal_observer.devices.media.frames import CameraFrame

MAX_WAITING_FRAMES = 12  # for each camera. The longest wait for poses, 150 ms, is 9 frames at 60 fps


@dataclass(frozen=True)
class LocatedFrame:
    """A frame that has been through stage 1, and waits to be composited."""

    camera: int
    frame: CameraFrame
    scene_ns: int  # the time of the world that it shows: its capture time less the camera's delay
    location: Location
    markers: MarkerView | None = None  # only while they are painted out


@dataclass(frozen=True)
class Composite:
    """One camera's picture with the content blended in, and the parts that it was made from."""

    camera: int
    scene_ns: int
    rgb: Image
    plate: Image  # the picture without content if the pipeline exports layers, and otherwise the same array as `rgb`
    world: WorldSample  # as the wearer sees it, so with no nudges or moves
    location: Location | None = None  # None for the wearer's view
    drawing: Drawing | None = None
    between_bars: Rectangle | None = None  # the part with a picture in it, if the camera adds black bars
    decoded: av.VideoFrame | None = None  # the decoder's own frame, if only `drawing` sets `rgb` apart from it


# Fits a composite to the output. Returns the new picture, and its part that lies between any black bars.
Reframe = Callable[[Composite], tuple[Image, Rectangle | None]]


class FramePipeline:
    """Takes the frames of all cameras through six stages. It reads no clock, and starts no thread.

    1. Locate the camera, and turn its picture upright (`locate`). Live, the frame then waits in a bounded queue
       (`submit`, `pop_due`) for late poses or content, while later frames are located.
    2. Sample the world, once, at the frame's scene time (`composite`, as for the next three).
    3. Find the people, only where there is content.
    4. Paint the printed markers out, if `hides_anchor` is set.
    5. Draw the content and blend it in, behind those people.
    6. Make the programme (`make_programme`): the camera or the wearer's view, the inset and the logo.
    """

    def __init__(
        self,
        cameras: Mapping[int, CameraStages],
        scene: Scene,
        quality: Quality,
        *,
        logo: Logo | None = None,
        nudges: Mapping[str, Pose] | None = None,
        moves: Mapping[str, Pose] | None = None,
        inset: Inset | None = None,
        exports_layers: bool = False,
    ) -> None:
        """`WorldSample.nudged` explains `nudges` and `moves`."""
        self.quality = quality
        self.is_matte_on, self.hides_anchor = True, False
        self.headset: str | None = None  # the one whose content is shown; None for all
        self._cameras = cameras
        self._floor = scene.floor
        self._logo = logo
        self._nudges = nudges or {}
        self._moves = moves or {}
        self._inset = inset or Inset()
        self._exports_layers = exports_layers
        self._bars = {camera: BarFinder() for camera in cameras}
        self._queues: dict[int, deque[LocatedFrame]] = {camera: deque() for camera in cameras}

    def preload(self, scene: Scene) -> None:
        """Does the slow part of `set_scene` beforehand. It may run on any thread."""
        for stages in self._cameras.values():
            stages.content.preload(scene)

    def set_scene(self, scene: Scene) -> None:
        self._floor = scene.floor
        for stages in self._cameras.values():
            stages.content.set_scene(scene)

    def locate(self, camera: int, frame: CameraFrame, scene_ns: int) -> LocatedFrame:
        """Does stage 1. One other thread may do that, while the later stages work on earlier frames."""
        stages = self._cameras[camera]
        location = stages.locator.locate(frame)
        markers = stages.locator.markers_in(frame, location) if self.hides_anchor else None
        frame, location = stages.uprighter.put_right(frame, location)
        return LocatedFrame(camera, frame, scene_ns, location, markers and stages.uprighter.markers_put_right(markers))

    def submit(self, located: LocatedFrame) -> None:
        """Queues a frame, and asks for its content and its people. The caller keeps to MAX_WAITING_FRAMES."""
        stages = self._cameras[located.camera]
        assert self.waiting(located.camera) < MAX_WAITING_FRAMES
        self._queues[located.camera].append(located)
        stages.content.request(located.scene_ns, located.frame.size, located.location)
        if self.is_matte_on and isinstance(located.location, Located):
            stages.matte.request_people(located.frame, located.scene_ns)

    def waiting(self, camera: int) -> int:
        """Returns how many of a camera's frames are in the queue."""
        return len(self._queues[camera])

    def due(self, camera: int, now_ns: int) -> int:
        """Returns how many of those wait for nothing but the drawing."""
        return len(list(takewhile(partial(self._is_due, now_ns), self._queues[camera])))

    def pop_due(self, now_ns: int) -> LocatedFrame | None:
        """Returns the earliest queued frame whose people are found, and whose poses and content are here or late."""
        due = [queue[0] for queue in self._queues.values() if queue and self._is_due(now_ns, queue[0])]
        return self._queues[min(due, key=lambda one: one.scene_ns).camera].popleft() if due else None

    def composite(self, located: LocatedFrame, *, draws: bool = True) -> Composite:
        """Does stages 2 to 5. Without `draws`, it only samples the world, which is enough for the wearer's view.

        It draws on the frame's own RGB pixels, unless the pipeline exports layers.
        """
        camera, scene_ns, location = located.camera, located.scene_ns, located.location
        stages, bars, plate = self._cameras[camera], self._bars[camera], located.frame.rgb
        world = stages.predictor.sample(scene_ns).of_headset(self.headset)
        composite = Composite(camera, scene_ns, plate, plate, world, location)
        if not draws:
            return composite
        # A frame that is not located is measured too, so that the light and the bars are right when one is.
        bars.update(plate)
        view = self._view_of(composite)
        white = stages.paper.read(plate, view.located, scene_ns) if view and stages.paper else None
        stages.content.measure_light(plate[bars.area.slices] if bars.area else plate, scene_ns, white)
        if view and stages.look:
            look, later = stages.look.at(located.frame, scene_ns, is_upside_down=stages.uprighter.flip.is_upside_down)
            view = replace(view, look=look, later_world=later and later.nudged(self._nudges, self._moves))
        cleaner = stages.plate_cleaner
        paper = cleaner.prepare(located.markers) if cleaner and located.markers else None
        drawing = self._draw(stages, plate, view, paper) if view else None
        if cleaner and paper and not view:
            cleaner.clean(plate, scene_ns, ())
        if overlay := stages.content.draw_overlay(world, _size_of(plate)):
            drawing = replace(drawing, layers=[*drawing.layers, *overlay.layers]) if drawing else overlay
        rgb = plate.copy() if self._exports_layers else plate
        if drawing:
            drawing = drawing.clipped_to(bars.area) if bars.area else drawing
            drawing.blend_onto(rgb)
        decoded = pixels if isinstance(pixels := located.frame.pixels, av.VideoFrame) and not paper else None
        return replace(composite, rgb=rgb, drawing=drawing, between_bars=bars.area, decoded=decoded)

    def make_programme(
        self, composite: Composite, *, wearer_view: bool, inset: bool, reframe: Reframe | None = None
    ) -> tuple[Image, Composite]:
        """Does stage 6. Returns the finished picture, and the composite of the camera or wearer's view that it shows.

        Without `reframe`, it draws on that composite's own pixels.
        """
        content = self._cameras[composite.camera].content
        if wearer_view:
            view = content.draw_wearer_view(composite.world, _size_of(composite.rgb), self.quality)
            view = np.zeros_like(composite.rgb) if view is None else view
            composite = Composite(composite.camera, composite.scene_ns, view, view, composite.world)
        rgb, between_bars = reframe(composite) if reframe else (composite.rgb, composite.between_bars)
        picture = rgb[between_bars.slices] if between_bars else rgb
        if inset and not wearer_view:
            self._inset.draw_onto(picture, lambda size: content.draw_wearer_view(composite.world, size, self.quality))
        if self._logo:
            self._logo.draw_onto(picture)
        return rgb, composite

    def programme_frame(self, composite: Composite, *, wearer_view: bool, inset: bool) -> tuple[CameraFrame, Composite]:
        """Is `make_programme` for a picture that is not cropped. Its frame is quicker to encode than the RGB alone."""
        rgb, composite = self.make_programme(composite, wearer_view=wearer_view, inset=inset)
        if composite.decoded is None or inset or composite.between_bars:
            return CameraFrame(rgb, composite.scene_ns), composite
        drawing = composite.drawing or Drawing(_size_of(rgb))
        layers = [*drawing.layers, *([self._logo.layer_for(drawing.size)] if self._logo else [])]
        drawn = [(one.area, one.darkness) for one in drawing.shadows] + [(one.area, one.rgba) for one in layers]
        return DrawnFrame(rgb, composite.scene_ns, decoded=composite.decoded, drawn=drawn), composite

    def with_aids(self, composite: Composite) -> Image:
        """Returns the picture with the glasses and view cones that only the operator sees. It draws on a copy."""
        view = self._view_of(composite)
        if not (view and (aids := self._cameras[composite.camera].content.draw_aids(view))):
            return composite.rgb
        rgb = composite.rgb.copy()
        (aids.clipped_to(composite.between_bars) if composite.between_bars else aids).blend_onto(rgb)
        return rgb

    def _is_due(self, now_ns: int, located: LocatedFrame) -> bool:
        stages, scene_ns = self._cameras[located.camera], located.scene_ns
        delay_ns = max(stages.predictor.delay_for(scene_ns), stages.content.delay_for(scene_ns))
        return scene_ns + delay_ns <= now_ns and stages.matte.is_ready(scene_ns)

    def _view_of(self, composite: Composite) -> ContentView | None:
        if not isinstance(located := composite.location, Located):
            return None
        if (located.lens.width, located.lens.height) != (size := _size_of(composite.plate)):
            located = replace(located, lens=located.lens.resized(*size))
        world, matte = composite.world.nudged(self._nudges, self._moves), self._cameras[composite.camera].matte
        return ContentView(composite.scene_ns, located, world, self.quality, matte.is_guessing)

    def _draw(self, stages: CameraStages, plate: Image, view: ContentView, paper: Rectangle | None) -> Drawing:
        content = stages.content.prepare(view)
        areas = [Rectangle(0, 0, *_size_of(plate))] if self._exports_layers else [*filter(None, (content.area, paper))]
        wanted = Rectangle.around(areas) if areas else None
        heads, stages.matte.quality = [head.pose for head in view.world.wearers_heads], self.quality
        people = (
            stages.matte.cutouts(plate, view.scene_ns, view.located, heads, self._floor, wanted, view.world.hands)
            if self.is_matte_on
            else ()
        )
        if stages.plate_cleaner and paper:  # a guessed outline would leave paper beside the person
            stages.plate_cleaner.clean(plate, view.scene_ns, () if stages.matte.is_guessing else people)
        return content.draw(people)


def _size_of(rgb: Image) -> tuple[int, int]:
    return rgb.shape[1], rgb.shape[0]
