"""What the editor shows of a take: a still for any edit and time, and the facts that its controls need."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from msgspec import Struct

from nreal_observer.bridge.offline.canvas import OutputCanvas, Size
from nreal_observer.bridge.offline.edit_options import check_fits_take, options_of
from nreal_observer.bridge.offline.marks import Mark, logged_marks, marks_of
from nreal_observer.bridge.offline.memo import Memo
from nreal_observer.bridge.offline.model_fit import measure, styled_uploads
from nreal_observer.bridge.offline.music import MusicFile
from nreal_observer.bridge.offline.options import RenderCallbacks
from nreal_observer.bridge.offline.plan import RenderPlan
from nreal_observer.bridge.offline.review import frame_warnings
from nreal_observer.bridge.offline.stills import Planned, StillRenderer
from nreal_observer.bridge.offline.timeline import CLIP
from nreal_observer.bridge.scene.reader import is_head
from nreal_observer.bridge.scene.styles import ObjectStyle
from nreal_observer.bridge.take.app_streams import has_app_sound
from nreal_observer.bridge.take.edit import CropPlace, Edit
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.base.user_files import error_context
from nreal_observer.calibration.geometry.pose import Vector, rotate
from nreal_observer.calibration.markers.pnp import Located, Location
from nreal_observer.devices.shim.batches import is_input

PREVIEW_SIDE = 960
BLANK_CAMERA = "the wearer's view"  # the name under which a take with no camera stores its black frames

Direction = tuple[float, float]  # a unit vector's x and z in the anchor frame


class CameraFacts(Struct, frozen=True):
    """One of the take's own cameras."""

    number: int
    name: str
    delay_ms: float  # as it was recorded
    has_sound: bool
    has_frames: bool


class ObjectFacts(Struct, frozen=True):
    """The objects of one key, as an edit draws them."""

    key: str
    headsets: list[str]
    model: str | None  # a file's name or a primitive; None for the app's own meshes, or a placeholder
    size: Vector | None  # its width, height and depth in metres
    clips: list[str]
    is_placeholder: bool
    is_drawn_by_app: bool  # its app sent its own pictures, which give way to meshes once one of its objects is edited


class TakeFacts(Struct, frozen=True):
    """A take under one edit. Times are in seconds from its first frame."""

    seconds: float
    rate: float
    first_s: float  # like the next, of the frames that there are, whatever the trim. A clip may cover only a part
    last_s: float
    clip_start_s: float | None
    source_size: Size
    size: Size  # of the video
    inset_corner: str
    has_app_sound: bool
    cameras: list[CameraFacts]
    headsets: list[str]
    objects: list[ObjectFacts]
    marks: list[Mark]
    warnings: list[str]


@dataclass(frozen=True)
class Still:
    """One frame, and where it lies in time and in the camera's picture."""

    rgb: Image
    at_s: float  # the frame's own time
    camera: int  # 0 for the wearer's view, and -1 for a clip
    has_inset: bool
    crop: tuple[float, float, float, float]  # left, top, width and height, as shares of the whole picture
    crop_place: CropPlace
    right: Direction | None  # like the next, as the camera sees it. None if the camera is not located
    away: Direction | None
    warnings: list[str]  # of this frame, and of the models


class TakePreview:
    """Opens a take once, for many edits. Use it on one thread.

    `progress` gets a step's name and its share done, and may raise to abandon the work. An edit that cannot be used
    raises UserError. After either, the preview can still be used.
    """

    def __init__(self, path: Path, progress: Callable[[str, float], None] = lambda step, share: None) -> None:
        progress("Checking the take", 0)
        self.take = Take(path)
        self._drawing_warnings: list[str] = []
        warn = self._drawing_warnings.append
        self._stills = StillRenderer(self.take, RenderCallbacks(warn, warn, progress))
        self._memo = Memo()

    def close(self) -> None:
        self._stills.close()

    def facts(self, edit: Edit) -> TakeFacts:
        """Solves whatever this edit needs, so that its stills are quick."""
        if edit.sound.music:
            MusicFile(Path(edit.sound.music))  # which refuses a file with no sound now, and not when it is rendered
        take, planned = self.take, self._planned(edit)
        plan, timeline = planned.plan, planned.plan.timeline
        self._stills.prepare(plan)
        marks_key = (edit.camera, edit.headset, edit.delays_ms, edit.clip)
        return TakeFacts(
            seconds=take.seconds,
            rate=float(timeline.rate),
            first_s=self._seconds(timeline.solved_times_ns[0]),
            last_s=self._seconds(timeline.solved_times_ns[-1]),
            clip_start_s=self._seconds(timeline.path_of(CLIP).times_ns[0]) if timeline.path_of(CLIP).times_ns else None,
            source_size=timeline.size,
            size=plan.canvas.shown,
            inset_corner=plan.inset.corner,
            has_app_sound=any(has_app_sound(take.folder, stream) for stream in take.app_streams),
            cameras=[
                CameraFacts(
                    number,
                    one.name,
                    one.delay_ns / MILLISECOND,
                    one.has_sound,
                    has_frames=bool(one.segments) and one.name != BLANK_CAMERA,
                )
                for number, one in take.cameras.items()
            ],
            headsets=take.headset_names,
            objects=self._objects(plan),
            marks=self._memo.get("marks", marks_key, partial(marks_of, timeline, self._logged_marks)),
            warnings=list(dict.fromkeys([*planned.warnings, *planned.notes])),
        )

    def still(self, edit: Edit, at_s: float, max_side: int = PREVIEW_SIDE, *, whole: bool = False) -> Still:
        """Draws the video's frame at this time, which may lie outside the trim.

        With `whole` it is the camera's whole picture, with no crop, inset or logo.
        """
        plan = self._planned(edit).plan
        t_ns, canvas = self._stills.frame_time(plan, at_s), plan.canvas
        drawn = OutputCanvas(canvas.whole, canvas.whole) if whole else canvas
        self._drawing_warnings.clear()
        frame = self._stills.draw(plan, t_ns, drawn.reduced_to(max_side), is_bare=whole)
        # A model gives its warnings only when it is first drawn, and they hold for other frames too.
        of_models = self._memo.get("warnings", (edit.objects, edit.move, edit.camera, edit.clip), dict[str, None])
        of_models.update(dict.fromkeys(self._drawing_warnings))
        place, (width, height) = frame.framing.crop_place, canvas.whole
        crop, (right, away) = canvas.crop_at(place), _directions(frame.composite.location)
        return Still(
            frame.rgb,
            at_s=self._seconds(t_ns),
            camera=frame.composite.camera,
            has_inset=plan.timeline.cut_at(t_ns)[1],
            crop=(crop.left / width, crop.top / height, crop.size[0] / width, crop.size[1] / height),
            crop_place=place,
            right=right,
            away=away,
            warnings=[*frame_warnings(frame), *of_models],
        )

    @cached_property
    def _logged_marks(self) -> tuple[list[Mark], list[Mark]]:
        return logged_marks(self.take)

    def _planned(self, edit: Edit) -> Planned:
        with error_context("The edit"):
            check_fits_take(edit, self.take)
        return self._stills.planned(options_of(edit))

    def _objects(self, plan: RenderPlan) -> list[ObjectFacts]:
        take, scene, objects = self.take, plan.overrides.scene_at(plan.timeline.frame_times_ns[0]), []
        keys = {name: take.keys_of([name]) for name in take.headset_names}
        with_app_view = {stream.headset for stream in take.app_streams if stream.kind == "app view"}
        for key in sorted(take.keys_of(take.headset_names)):
            style = scene.style_of(key) or ObjectStyle()
            if is_head(key) or is_input(key) or "transform" not in style.fields:
                continue
            (uploaded, app_scale), measured = plan.overrides.content_log().upload_of(key), measure(style)
            box = measured.box if measured.box is None else measured.box * app_scale
            box = box if style.model or uploaded is None else styled_uploads(style, uploaded)
            x, y, z = (0, 0, 0) if box is None else np.ptp(box, axis=0).round(4).tolist()
            headsets = [name for name, own in keys.items() if key in own]
            objects.append(
                ObjectFacts(
                    key,
                    headsets,
                    model=style.model and Path(style.model).name,
                    size=None if box is None else (x, y, z),
                    clips=list(measured.clips),
                    is_placeholder=not style.model and key in take.keys_without_uploads(),
                    is_drawn_by_app=not with_app_view.isdisjoint(headsets),
                )
            )
        return objects

    def _seconds(self, t_ns: int) -> float:
        return (t_ns - self.take.start_ns) / SECOND


def _directions(location: Location | None) -> tuple[Direction | None, Direction | None]:
    """Returns the level directions to the right and away. For a camera that looks down, away is up its picture."""
    if not isinstance(location, Located):
        return None, None
    x, _, z = rotate(location.anchor_from_camera.rotation, (1.0, 0.0, 0.0))
    if (length := math.hypot(x, z)) < 0.1:
        return None, None
    return (x / length, z / length), (z / length, -x / length)
