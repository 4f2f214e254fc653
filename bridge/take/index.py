"""Indexes a take's log in one pass: its cameras' frames, its cuts, its headsets, and where it is damaged."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.damage import MAX_TIME_NS, MIN_TIME_NS
from nreal_observer.bridge.take.folder import segment_name
from nreal_observer.bridge.take.log import DamagedPlace
from nreal_observer.bridge.take.matroska import MatroskaScan
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose

MAX_SPAN_NS = 48 * 3600 * SECOND
MAX_CAMERAS = 99
SAME_ZERO_NS = 5 * MILLISECOND  # a frame's time in its file is rounded to a millisecond
Entry = TypeVar("Entry", bound=records.CameraEntry)


@dataclass
class SegmentIndex:
    """One video file, and the capture times of its frames."""

    segment: records.Segment
    is_inferred: bool = False  # its `Segment` record is lost, so `segment` is a reconstruction
    path: Path | None = None  # None if the file is gone
    scan: MatroskaScan | None = None
    pts_ms: "array[int]" = field(default_factory=lambda: array("q"))
    times_ns: "array[int]" = field(default_factory=lambda: array("q"))
    missing_ns: set[int] = field(default_factory=set)  # the frames that the log lists and the file lacks

    @property
    def pixel_aspect(self) -> Fraction:
        return Fraction(*self.segment.pixel_aspect) if min(self.segment.pixel_aspect) > 0 else Fraction(1)


@dataclass
class CameraIndex:
    """One camera's files, delays and lenses. Its times are its own stamps, unless a method says otherwise."""

    number: int
    name: str = ""
    has_sound: bool = False
    has_microphone: bool = False
    is_stereo: bool = False
    segments: list[SegmentIndex] = field(default_factory=list)
    delays: list[records.Delay] = field(default_factory=list)
    lenses: list[records.LensUsed] = field(default_factory=list)
    tracked_ns: "array[int]" = field(default_factory=lambda: array("q"))  # the frames that the studio located live
    has_motion: bool = False  # whether the log has readings of its sensors
    has_xr_poses: bool = False
    lost_on_phone: int = 0
    last_number: int | None = None

    @property
    def shift_ns(self) -> int:
        """The take's first delay. A stamp less this is a time on the timeline."""
        return self.delays[0].delay_ns if self.delays else 0

    @property
    def delay_ns(self) -> int:
        """The last delay that was set, which is assumed to be the best."""
        return self.delays[-1].delay_ns if self.delays else 0

    @property
    def has_square_pixels(self) -> bool:
        """Is true if the stored pixels are square. Other pixels are stretched as they are read."""
        return all(index.pixel_aspect == 1 for index in self.segments)

    def delay_at(self, t_ns: int) -> int:
        """Returns the delay that was in use live at this stamp."""
        at = bisect_right(self.delays, t_ns, key=lambda delay: delay.t_ns)
        return self.delays[max(at - 1, 0)].delay_ns if self.delays else 0

    def frame_times(self) -> list[int]:
        """Returns the timeline times of all the frames that were recorded, in order."""
        return sorted(t_ns - self.shift_ns for index in self.segments for t_ns in index.times_ns)

    def missing_times(self) -> set[int]:
        """Returns the timeline times of the frames that are no longer in their files."""
        return {t_ns - self.shift_ns for index in self.segments for t_ns in index.missing_ns}


@dataclass
class LogDamage:
    """A damaged place in the log, with the times of the records around it."""

    place: DamagedPlace
    from_ns: int
    until_ns: int = MAX_TIME_NS


class LogIndex:
    """What a reader must know in advance about a log. Poses are not kept, but read again when they are needed."""

    def __init__(self, entries: Iterable[records.Record | DamagedPlace]) -> None:
        self.cameras: dict[int, CameraIndex] = {}
        self.began_ns: int | None = None
        self.ended: records.Ended | None = None
        self.cuts: list[records.Cut] = []
        self.matte_switches: list[records.MatteSwitched] = []
        self.anchor_switches: list[records.AnchorHidden] = []
        self.quality_changes: list[records.QualityChanged] = []
        self.sync_marks_ns: list[int] = []
        self.scene_changes: list[records.SceneChanged] = []
        self.app_streams: dict[int, records.AppStream] = {}  # like the next, by number
        self.app_stream_ends: dict[int, records.AppStreamEnded] = {}
        self.checksums: dict[str, int] = {}
        self.is_anchor_on_wall = False  # as the last located frame has it, or else the last sighting
        self._has_located_frame = False
        self.alignments: dict[int, Pose | None] = {}  # the last alignment of each world
        self.worlds: dict[int, int] = {}  # the sender of each world
        self.senders: dict[int, feed.SenderJoined] = {}
        self.senders_with_clocks: set[int] = set()
        self.objects: dict[tuple[int, int], feed.ObjectAdded] = {}  # by sender and id
        self.first_moved_ns: dict[tuple[int, int], int] = {}  # by sender and id
        self.assets: set[bytes] = set()
        self.lateness_ns = 0  # the most by which any sample was slower than its sender's fastest
        self.last_ns: int | None = None  # the time of the latest sample or frame
        self.damage: list[LogDamage] = []
        self._min_transit_ns: dict[int, int] = {}  # by sender: the shortest time from sampling to arrival
        self._damage_at_last_frame: dict[int, int] = {}  # by camera: the length of `damage` at its last frame
        self._dated_damage = 0
        self._worlds_by_origin: dict[str, set[int]] = {}
        for entry in entries:
            if isinstance(entry, DamagedPlace):
                self.damage.append(LogDamage(entry, MIN_TIME_NS if self.last_ns is None else self.last_ns))
            elif abs(entry.t_ns) < MAX_TIME_NS:
                self._add(entry)
        self.cuts.sort(key=lambda cut: cut.t_ns)
        self.scene_changes.sort(key=lambda change: change.t_ns)
        for camera in self.cameras.values():
            camera.delays.sort(key=lambda delay: delay.t_ns)

    @property
    def has_lost_records(self) -> bool:
        return any(damage.place.lost_bytes for damage in self.damage)

    def camera(self, number: int) -> CameraIndex:
        if number not in self.cameras:
            self.cameras[number] = CameraIndex(number)
        return self.cameras[number]

    def _add(self, record: records.Record) -> None:
        match record:
            case feed.Sampled():
                self._add_samples(record)
            case records.CameraEntry() if 0 < record.camera <= MAX_CAMERAS:
                self._add_to_camera(self.camera(record.camera), record)
            case feed.ClockFitted():
                self.senders_with_clocks.add(record.sender)
            case feed.SenderJoined():
                self.senders.setdefault(record.sender, record)
            case feed.ObjectAdded():
                self.objects[record.sender, record.id] = record
            case feed.Asset(_, name, bytes()):
                self.assets.add(name)
            case feed.WorldAligned():
                self._add_alignment(record)
            case records.Began():
                self.began_ns = record.t_ns
            case records.Ended():
                self.ended = record
            case records.MatteSwitched():
                self.matte_switches.append(record)
            case records.AnchorHidden():
                self.anchor_switches.append(record)
            case records.QualityChanged() if record not in self.quality_changes:
                self.quality_changes.append(record)
            case records.SyncMarked() if record.t_ns not in self.sync_marks_ns:
                self.sync_marks_ns.append(record.t_ns)
            case records.SceneChanged() if record not in self.scene_changes:
                self.scene_changes.append(record)
            case records.AppStream():
                self.app_streams[record.number] = record
            case records.AppStreamEnded():
                self.app_stream_ends[record.number] = record
            case records.FilesStored():
                self.checksums |= record.checksums
            case records.Cut():
                self.cuts.append(record)

    def _add_alignment(self, entry: feed.WorldAligned) -> None:
        self.alignments[entry.world] = entry.anchor_from_world
        if entry.is_on_wall is not None and not self._has_located_frame:
            self.is_anchor_on_wall = entry.is_on_wall
        if entry.origin:
            worlds = self._worlds_by_origin.setdefault(entry.origin, set())
            worlds.add(entry.world)
            if entry.anchor_from_world:
                self.alignments |= dict.fromkeys(worlds, entry.anchor_from_world)

    def _advance_to(self, t_ns: int) -> None:
        self.last_ns = t_ns if self.last_ns is None else max(self.last_ns, t_ns)
        for damage in self.damage[self._dated_damage :]:
            damage.until_ns = self.last_ns
        self._dated_damage = len(self.damage)

    def _add_samples(self, entry: feed.Sampled) -> None:
        transit_ns = entry.t_ns - entry.sampled_ns
        min_transit_ns = self._min_transit_ns.get(entry.sender, transit_ns)
        self.lateness_ns = max(self.lateness_ns, abs(transit_ns - min_transit_ns))
        self._min_transit_ns[entry.sender] = min(transit_ns, min_transit_ns)
        self._advance_to(entry.t_ns)
        for move in entry.moves:
            self.worlds[move.sample.world] = entry.sender
            self.first_moved_ns.setdefault((entry.sender, move.id), entry.t_ns)

    def _add_to_camera(self, camera: CameraIndex, record: records.CameraEntry) -> None:
        match record:
            case records.FrameStamp() if abs(record.pts_ms) * MILLISECOND < MAX_TIME_NS:
                self._add_frame(camera, record)
            case records.Tracked():
                camera.tracked_ns.append(record.t_ns)
                if record.anchor_from_camera:
                    self.is_anchor_on_wall, self._has_located_frame = record.is_on_wall, True
            case records.MotionSensed():
                camera.has_motion = True
            case records.XrTracked():
                camera.has_xr_poses = True
            case records.Segment():
                same = next((index for index in camera.segments if index.segment.file == record.file), None)
                if same:
                    same.segment, same.is_inferred = record, False
                else:
                    camera.segments.append(SegmentIndex(record))
            case records.Delay() if abs(record.delay_ns) < MAX_SPAN_NS:
                camera.delays.append(record)
            case records.LensUsed() if is_valid_lens(record.lens):
                camera.lenses.append(record)

    def _add_frame(self, camera: CameraIndex, frame: records.FrameStamp) -> None:
        zero_ns = frame.t_ns - frame.pts_ms * MILLISECOND
        follows_damage = self._damage_at_last_frame.get(camera.number, 0) < len(self.damage)
        self._damage_at_last_frame[camera.number] = len(self.damage)
        if not camera.segments or (follows_damage and abs(zero_ns - camera.segments[-1].segment.t_ns) > SAME_ZERO_NS):
            # The record that started this frame's file is lost. Files are numbered in order.
            name = segment_name(camera.number, len(camera.segments) + 1)
            camera.segments.append(SegmentIndex(records.Segment(zero_ns, camera.number, name), is_inferred=True))
        camera.segments[-1].pts_ms.append(frame.pts_ms)
        camera.segments[-1].times_ns.append(frame.t_ns)
        self._advance_to(frame.t_ns - camera.shift_ns)
        if frame.number is not None and camera.last_number is not None and not follows_damage:
            camera.lost_on_phone += max(frame.number - camera.last_number - 1, 0) * (self.began_ns is not None)
        camera.last_number = frame.number


class TakeoverShifts:
    """Keeps each phone's own delay when one phone takes a camera over from another.

    A render uses one delay for each camera. So the stamps of a later phone are moved by the difference between its
    delay and the first phone's. That one delay then fits them all. The object is false if no stamps need moving.
    """

    def __init__(self, cameras: Iterable[CameraIndex]) -> None:
        # By camera: the stamp from which each phone supplies it, and how much later that phone's stamps are.
        self._shifts: dict[int, list[tuple[int, int]]] = {}
        for camera in cameras:
            named = [delay for delay in camera.delays if delay.device]
            turns = [list(delays) for _, delays in groupby(named, key=lambda delay: delay.device)]
            last_ns = {delay.device: delay.delay_ns for delay in named}
            shifts = [(first.t_ns, last_ns[first.device] - last_ns[named[0].device]) for first, *_ in turns]
            if any(shift_ns for _, shift_ns in shifts):
                self._shifts[camera.number] = shifts

    def __bool__(self) -> bool:
        return bool(self._shifts)

    def restamped(self, record: Entry) -> Entry:
        shifts = self._shifts.get(record.camera, [])
        at = bisect_right(shifts, record.t_ns, key=lambda shift: shift[0])
        if not (shift_ns := shifts[at - 1][1] if at else 0):
            return record
        if isinstance(record, records.Delay):
            record = structs.replace(record, delay_ns=record.delay_ns - shift_ns)
        return record.earlier_by(shift_ns)


def is_valid_lens(lens: Lens) -> bool:
    sizes = (4,) if lens.model == "fisheye" else (4, 5, 8, 12, 14)
    numbers = (lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion)
    is_positive = min(lens.width, lens.height, lens.fx, lens.fy) > 0
    return is_positive and all(map(math.isfinite, numbers)) and len(lens.distortion) in (0, *sizes)
