"""Finds where a camera was for each frame of a clip: by the offline solve, and from the live poses where that fails."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, groupby, pairwise

import cv2
import numpy as np

from nreal_observer.bridge.look.camera_look import CameraLook
from nreal_observer.bridge.look.meter import LookMeter
from nreal_observer.bridge.offline.canvas import is_trim
from nreal_observer.bridge.offline.clips import SourceClip, frames_with_sensors
from nreal_observer.bridge.offline.marker_log import MarkerLog
from nreal_observer.bridge.pipeline.upright import Uprighter
from nreal_observer.bridge.take.records import LensUsed
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.axes import UPRIGHT_FROM_WALL
from nreal_observer.calibration.geometry.encoder_crop import NO_CROP
from nreal_observer.calibration.geometry.lens import LensReading
from nreal_observer.calibration.markers.board import Anchor
from nreal_observer.calibration.markers.marker_view import MarkerView
from nreal_observer.calibration.markers.pnp import Basis, Located, Location, NotLocated
from nreal_observer.calibration.tracking.offline.solve import Frame, track_offline
from nreal_observer.calibration.tracking.online.mounting import AnchorMounting
from nreal_observer.calibration.tracking.online.tracker import Tracker
from nreal_observer.calibration.xr.offline import XrPath
from nreal_observer.devices.media.frames import CameraFrame

SAME_FRAME_NS = MILLISECOND
READ_AHEAD_FRAMES = 3
THUMBNAILS, THUMBNAIL_SIDE = 32, 640
NO_FRAME = NotLocated("there is no picture")
STILL_FOR_NS = SECOND
MIN_READOUT_S = 0.002  # less is the error of the estimate, for a global shutter
LONGEST_BLEND_NS = 500 * MILLISECOND  # live poses are interpolated over frames that the studio skipped


@dataclass(frozen=True)
class MeasuredLook:
    """A camera's look, for pictures with this longer side."""

    look: CameraLook
    side: int


@dataclass
class CameraPath:
    """The location of a camera for each frame of a clip."""

    times_ns: list[int] = field(default_factory=list)
    # There is one part for each lens. The parts stay packed, because a take may last hours.
    parts: list[Sequence[Location]] = field(default_factory=list)
    replacements: dict[int, Located] = field(default_factory=dict)  # by frame index; they override `parts`
    xr_path: XrPath | None = None  # from a phone's own poses; it overrides both
    thumbnails: dict[int, Image] = field(default_factory=dict)  # by time; the background is learned from them
    rejections: set[str] = field(default_factory=set)  # the reasons of frames whose poses have proved wrong
    markers: MarkerLog | None = None  # only if they are to be painted out
    has_rejections: bool = False  # the tracker has found some of its own earlier poses to be wrong
    look: MeasuredLook | None = None
    # For each part: its pictures' width and height, and the rolling shutter's readout time across and down them.
    readouts_s: list[tuple[tuple[int, int], tuple[float, float]]] = field(default_factory=list)

    def later_by(self, shift_ns: int) -> "CameraPath":
        thumbnails = {t_ns + shift_ns: rgb for t_ns, rgb in self.thumbnails.items()}
        return replace(self, times_ns=[t_ns + shift_ns for t_ns in self.times_ns], thumbnails=thumbnails)

    def at(self, t_ns: int) -> Location:
        """Returns the location of the frame that is showing at this time."""
        return self.location(self.index_at(t_ns))

    def index_at(self, t_ns: int) -> int:
        return max(bisect_right(self.times_ns, t_ns + SAME_FRAME_NS) - 1, 0)

    def readout_s(self, index: int) -> tuple[float, float]:
        """Returns the readout time that the tracker has solved for a frame's camera."""
        found, part = self.location(index), bisect_right(list(accumulate(map(len, self.parts))), index)
        size, readout_s = self.readouts_s[part] if part < len(self.readouts_s) else (None, (0.0, 0.0))
        # A phone that was turned on its side has another direction of readout.
        return readout_s if size and isinstance(found, Located) and found.lens.has_shape_of(*size) else (0.0, 0.0)

    def location(self, index: int) -> Location:
        return (self.xr_path and self.xr_path.location(index)) or self.tracked(index)

    def tracked(self, index: int) -> Location:
        """Returns the location from the pictures alone."""
        if index in self.replacements:
            return self.replacements[index]
        for part in self.parts:
            if 0 <= index < len(part):
                return part[index]
            index -= len(part)
        return NO_FRAME

    def located(self) -> Iterator[tuple[int, Located]]:
        """Yields the time and the location of each frame that is located."""
        pairs = ((t_ns, self.location(index)) for index, t_ns in enumerate(self.times_ns))
        return ((t_ns, location) for t_ns, location in pairs if isinstance(location, Located))

    def uprighter(self) -> Uprighter:
        """Returns one that already knows the camera's flip, so that the frames before the first pose get it too."""
        uprighter = Uprighter()
        for _, located in self.located():
            uprighter.learn(located)
            if uprighter.is_decided:
                break
        return uprighter


class PathLocator:
    """The `CameraLocator` of a render. It looks each frame up in a solved path."""

    def __init__(self, path: CameraPath) -> None:
        self._path = path

    def locate(self, frame: CameraFrame) -> Location:
        location, (width, height) = self._path.at(frame.t_ns), frame.size
        if not isinstance(location, Located):
            return location
        lens = location.lens
        is_trimmed = is_trim((lens.width, lens.height), frame.size)
        lens = replace(lens, width=width, height=height) if is_trimmed else lens.resized(width, height)
        return replace(location, lens=lens)

    def markers_in(self, frame: CameraFrame, location: Location) -> MarkerView | None:
        path = self._path
        return path.markers.view(path.index_at(frame.t_ns), location, frame.size) if path.markers else None


def solve_path(
    clip: SourceClip,
    span: tuple[int, int],
    anchor: Anchor,
    *,
    given: LensReading | None,
    is_on_wall: bool,
    logs_markers: bool,
    measures_look: bool,
    warn: Callable[[str], None],
    on_frame: Callable[[int], None],
) -> CameraPath:
    """Runs the offline solve on a span of a clip. A `given` lens replaces the recorded ones."""
    path, lenses = CameraPath(markers=MarkerLog() if logs_markers else None), clip.lenses()
    meter, side = LookMeter(span[1] - span[0]) if measures_look else None, 0
    thumbnail_every_ns = max((span[1] - span[0]) // THUMBNAILS, 1)

    def read_frames(tracker: Tracker, from_ns: int, until_ns: int) -> Iterator[Frame]:
        nonlocal side
        for frame in _read_ahead(frames_with_sensors(clip, from_ns, until_ns)):
            side = side or max(frame.size)
            if not path.thumbnails or frame.t_ns - next(reversed(path.thumbnails)) >= thumbnail_every_ns:
                path.thumbnails[frame.t_ns] = _thumbnail(frame.rgb)
            if meter:
                meter.add(frame.t_ns, frame.rgb)
            on_frame(frame.t_ns)
            yield frame.t_ns, frame.rgb, frame.sensors
            if path.markers:
                path.markers.add_frame(tracker.places.in_camera)

    for from_ns, until_ns, reading in _lens_spans(lenses, given, *span):
        tracker = Tracker(anchor, reading, warn, lens_must_fit=given is not None, mounting=AnchorMounting(is_on_wall))
        solved = track_offline(tracker, read_frames(tracker, from_ns, until_ns))
        if path.markers:
            path.markers.end_part(tracker.marker_layout())
        path.rejections.update(filter(None, (*tracker.rejections, tracker.misfit)))
        path.parts.append(solved)
        path.times_ns += solved.times_ns
        path.readouts_s.append(_readout_of(tracker))
        path.has_rejections |= bool(tracker.rejections)
    path.look = MeasuredLook(meter.look(side), side) if meter and side else None
    _remove_first_fade(path)
    return path


def _read_ahead(frames: Iterator[CameraFrame]) -> Iterator[CameraFrame]:
    """Decodes the next frames on another thread, while the caller tracks this one."""
    with ThreadPoolExecutor(1, "decoder") as decoder:
        ahead = deque(decoder.submit(next, frames, None) for _ in range(READ_AHEAD_FRAMES))
        while frame := ahead.popleft().result():
            ahead.append(decoder.submit(next, frames, None))
            yield frame


def fill_from_live(path: CameraPath, clip: SourceClip, *, is_on_wall: bool, everywhere: bool) -> None:
    """Uses the live poses for the frames that the offline solve could not locate, or for all with `everywhere`.

    The live tracker may have known things from before the take: a tripod's place after its anchor was taken away, or a
    room's extra markers.
    """
    times_ns, filled = path.times_ns, []
    if not clip.lenses() or (not everywhere and all(_is_tracked(path.location(at)) for at in range(len(times_ns)))):
        return
    for (t_ns, live), (next_ns, following) in pairwise(chain(_live_locations(clip, is_on_wall), [(math.inf, None)])):
        if live is None:
            continue
        blends = following is not None and 0 < next_ns - t_ns <= LONGEST_BLEND_NS
        until_ns = next_ns if blends else t_ns + (STILL_FOR_NS if live.basis == "tripod" else SAME_FRAME_NS)
        for index in range(bisect_left(times_ns, t_ns - SAME_FRAME_NS), bisect_right(times_ns, until_ns)):
            own = path.location(index)
            is_rejected = isinstance(own, NotLocated) and own.reason in path.rejections
            if everywhere or not (_is_tracked(own) or is_rejected):
                pose = live.anchor_from_camera
                if following and blends:
                    pose = pose.towards(following.anchor_from_camera, (times_ns[index] - t_ns) / (next_ns - t_ns))
                path.replacements[index] = replace(live, anchor_from_camera=pose)
                filled.append(index)
    _remove_fades_around(path, filled)


def add_xr_poses(path: CameraPath, clip: SourceClip) -> None:
    """Lets a phone's own poses carry the camera, in the frames that have them."""
    times_ns = path.times_ns
    placed = ((bisect_left(times_ns, one.t_ns), one) for one in clip.xr_tracked())
    reported = ((at, one.pose, one.lens) for at, one in placed if at < len(times_ns) and times_ns[at] == one.t_ns)
    if first := next(reported, None):
        path.xr_path = XrPath(times_ns, path.tracked, chain([first], reported))


def _readout_of(tracker: Tracker) -> tuple[tuple[int, int], tuple[float, float]]:
    if tracker.slam is None:
        return (1, 1), (0.0, 0.0)
    intrinsics = tracker.slam.calibration.intrinsics
    # A sensor is read along one axis, so the other part is an error too.
    sizes = np.abs(intrinsics.readout)
    across, down = (intrinsics.readout * (sizes >= max(sizes.max(), MIN_READOUT_S))).tolist()
    return (intrinsics.lens.width, intrinsics.lens.height), (across, down)


def _is_tracked(location: Location) -> bool:
    return isinstance(location, Located) and location.basis != "fading"


def _live_locations(clip: SourceClip, is_on_wall: bool) -> Iterator[tuple[float, Located | None]]:
    lenses = clip.lenses()
    for live in clip.tracked():
        pose = live.anchor_from_camera
        if pose is None or live.note == "fading" or not math.isfinite(sum(pose.position) + sum(pose.rotation)):
            yield live.t_ns, None
            continue
        lens = lenses[max(bisect_right(lenses, live.t_ns, key=lambda used: used.t_ns) - 1, 0)].lens
        opacity = min(max(live.opacity, 0), 1)
        if live.is_on_wall != is_on_wall:  # that was a first guess, or the render overrides it
            pose = (UPRIGHT_FROM_WALL if is_on_wall else UPRIGHT_FROM_WALL.inverse()) @ pose
        basis: Basis = "tripod" if live.note == "tripod" else "features"
        yield live.t_ns, Located(pose, lens, 0.0, 0, opacity, basis, is_mirrored=live.is_mirrored)


def _remove_fades_around(path: CameraPath, filled: list[int]) -> None:
    """Removes the fades before and after each filled loss, which would now look like a flicker."""
    for index in filled:
        replacement = path.replacements[index]
        for step in (-1, 1):
            at = index + step
            while at not in path.replacements and isinstance(found := path.location(at), Located):
                if found.opacity >= replacement.opacity:
                    break
                path.replacements[at] = replace(found, opacity=replacement.opacity)
                at += step


def _remove_first_fade(path: CameraPath) -> None:
    """Makes the content appear at once when the camera is first located, as it does live."""
    first = next((at for at in range(len(path.times_ns)) if isinstance(path.location(at), Located)), 0)
    before = 0.0
    for at in range(first, len(path.times_ns)):
        found = path.location(at)
        if not isinstance(found, Located) or not before < found.opacity < 1:
            return
        path.replacements[at], before = replace(found, opacity=1.0), found.opacity


def _lens_spans(
    lenses: list[LensUsed], given: LensReading | None, from_ns: int, until_ns: int
) -> Iterator[tuple[int, int, LensReading | None]]:
    """Yields each span with one lens, zoom and crop, with the given lens or else the last that was known for it."""
    runs = [list(run) for _, run in groupby(lenses, lambda used: (used.view, used.crop))] or [[]]
    starts = [from_ns, *(run[0].t_ns for run in runs[1:]), until_ns + 1]
    for run, start_ns, next_ns in zip(runs, starts, starts[1:], strict=False):
        known = [used for used in run if used.is_known]
        if max(start_ns, from_ns) < min(next_ns, until_ns + 1):
            reading = LensReading.of(known[-1].lens, "the take's lens") if known else None
            if given:
                reading = replace(given, crop=run[0].crop if run else NO_CROP)
            yield max(start_ns, from_ns), min(next_ns - 1, until_ns), reading


def _thumbnail(rgb: Image) -> Image:
    scale = min(THUMBNAIL_SIDE / max(rgb.shape), 1)
    return np.asarray(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), dtype=np.uint8)
