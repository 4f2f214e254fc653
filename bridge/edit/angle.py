"""One camera's part in a render: which picture shows at each beat of the video, and what is drawn on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nreal_observer.bridge.edit.canvas import Canvas, Size, is_trim, scaled
from nreal_observer.bridge.edit.locating import CameraPath
from nreal_observer.bridge.edit.reels import Reel
from nreal_observer.bridge.edit.setting import SceneSchedule
from nreal_observer.bridge.outputs.mp4 import SLACK
from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.bridge.render.view import inside
from nreal_observer.bridge.scene import Scene
from nreal_observer.bridge.studio.compositor import Compositor, Drawing
from nreal_observer.bridge.studio.pipeline import Image, Pipeline
from nreal_observer.bridge.take.replay import Replay
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Location
from nreal_observer.devices.cameras.camera import Picture


@dataclass(frozen=True)
class Shot:
    plate: Image
    place: Rectangle  # on the canvas
    scene_ns: int
    location: Location | None = None
    drawing: Drawing | None = None
    picture_ns: int | None = None  # of the camera's picture, if there is one
    between_bars: Rectangle | None = None  # on the plate, if it has black bars

    def area_in(self, crop: Rectangle) -> tuple[slice, slice]:
        """The slices of the cropped frame that leave out the camera's black bars."""
        if (area := self.between_bars) is None:
            return inside(crop, crop)
        left, top = self.place.left, self.place.top
        on_canvas = Rectangle(area.left + left, area.top + top, area.right + left, area.bottom + top)
        return inside(on_canvas.within(crop) or crop, crop)

    def composite(self) -> Image:
        rgb = self.plate.copy()
        if self.drawing:
            self.drawing.blend_onto(rgb)
        return rgb


class Angle:
    """Its times must rise. `as_worn` is the replay for the wearer's own view, which no nudge changes."""

    def __init__(
        self,
        reel: Reel,
        path: CameraPath,
        compositor: Compositor,
        canvas: Canvas,
        *,
        schedule: SceneSchedule,
        replay: Replay,
        as_worn: Replay,
    ) -> None:
        self.pipeline = Pipeline(compositor, replay.stage)
        self._wearers_pipeline = Pipeline(compositor, as_worn.stage)
        self._as_worn = as_worn
        self._schedule = schedule
        self._scene: Scene | None = None
        self._reel = reel
        self._path = path
        self._replay = replay
        self._canvas = canvas
        self._pictures: Iterator[Picture] | None = None
        self._current: Picture | None = None
        self._upcoming: Picture | None = None
        self._drawn: tuple[Picture, Shot] | None = None

    def shot_at(self, t_ns: int, beat_ns: float) -> Shot:
        picture = self._picture_at(t_ns, SLACK * beat_ns)
        if picture is None:
            return self._blank(t_ns)
        if self._drawn is None or self._drawn[0] is not picture:
            size = (picture.rgb.shape[1], picture.rgb.shape[0])
            place = self._canvas.place_for(size)
            self.pipeline.matte = self._schedule.has_matte_at(picture.t_ns)
            shot = self._draw(scaled(picture.rgb, place.size), place, picture.t_ns)
            self._drawn = (picture, replace(shot, picture_ns=picture.t_ns))
        return self._drawn[1]

    def action_at(self, t_ns: int) -> Rectangle | None:
        """Where on the canvas the content is, found with no picture."""
        location = self._path.at(t_ns)
        if not isinstance(location, Located):
            return None
        place = self._canvas.place_for((location.lens.width, location.lens.height))
        self.pipeline.matte = False
        drawing = self._draw(np.zeros((*place.size[::-1], 3), np.uint8), place, t_ns).drawing
        if drawing is None or (area := drawing.area) is None:
            return None
        return Rectangle(area.left + place.left, area.top + place.top, area.right + place.left, area.bottom + place.top)

    def wearers_view_at(self, t_ns: int) -> Shot:
        shot = self._blank(t_ns)
        self._as_worn.advance_to(shot.scene_ns)
        return replace(shot, plate=self._wearers_pipeline.wearers_view(shot.scene_ns, self._canvas.whole))

    def add_inset(self, rgb: Image, shot: Shot) -> None:
        self._as_worn.advance_to(shot.scene_ns)
        self._wearers_pipeline.add_inset(rgb, shot.scene_ns)

    def _advance_to(self, t_ns: int) -> int:
        """Returns the time of the scene that a picture of this time shows."""
        if (scene := self._schedule.scene_at(t_ns)) is not self._scene:
            self.pipeline.compositor.set_scene(scene)
            self._scene = scene
        self._replay.advance_to(scene_ns := t_ns + self._reel.scene_offset_ns)
        return scene_ns

    def _blank(self, t_ns: int) -> Shot:
        scene_ns = self._advance_to(t_ns)
        width, height = self._canvas.whole
        return Shot(np.zeros((height, width, 3), np.uint8), Rectangle(0, 0, width, height), scene_ns)

    def _draw(self, plate: Image, place: Rectangle, t_ns: int) -> Shot:
        location, scene_ns = self._path.at(t_ns), self._advance_to(t_ns)
        if isinstance(location, Located):
            location = replace(location, lens=_lens_at_size(location.lens, place.size))
        drawing = self.pipeline.draw(plate, scene_ns, location)
        return Shot(plate, place, scene_ns, location, drawing, between_bars=self.pipeline.compositor.bars.area)

    def _picture_at(self, t_ns: int, slack_ns: float) -> Picture | None:
        if self._pictures is None and self._path.times_ns:
            times_ns = self._path.times_ns
            earlier = [own_ns for own_ns in times_ns if own_ns <= t_ns + slack_ns / 2]
            self._pictures = self._reel.pictures(earlier[-1] if earlier else times_ns[0], times_ns[-1])
            self._current, self._upcoming = next(self._pictures, None), next(self._pictures, None)
            return self._current
        has_moved = False
        while self._pictures and self._current and self._upcoming and self._upcoming.t_ns <= t_ns + slack_ns:
            if has_moved and self._current.t_ns >= t_ns - slack_ns:
                break
            self._current, self._upcoming, has_moved = self._upcoming, next(self._pictures, None), True
        return self._current


def _lens_at_size(lens: Lens, size: Size) -> Lens:
    is_trimmed = is_trim((lens.width, lens.height), size)
    return replace(lens, width=size[0], height=size[1]) if is_trimmed else lens.resized(*size)
