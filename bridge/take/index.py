"""What one reading of a take's log tells: its cameras' frames, its switches, its headsets, and where it is damaged."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from nreal_observer.bridge import feed
from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.folder import segment_name
from nreal_observer.bridge.take.log import DamagedPlace
from nreal_observer.bridge.take.matroska import MatroskaScan
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.units import MILLISECOND, SECOND

MAX_SPAN_NS = 48 * 3600 * SECOND
MAX_TIME_NS = 1 << 61
MAX_CAMERAS = 99
SAME_ZERO_NS = 5 * MILLISECOND  # a frame's time in its file is rounded to a millisecond


@dataclass
class SegmentIndex:
    """One video file, and the capture times of its frames."""

    segment: records.Segment
    is_inferred: bool = False  # its own record is lost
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
    lost_on_phone: int = 0
    last_number: int | None = None

    @property
    def shift_ns(self) -> int:
        """Its stamps less this are on the timeline."""
        return self.delays[0].delay_ns if self.delays else 0

    @property
    def delay_ns(self) -> int:
        """The last that was set, which is taken to be the best."""
        return self.delays[-1].delay_ns if self.delays else 0

    @property
    def has_square_pixels(self) -> bool:
        """In its files. Those that are not square are stretched as they are read."""
        return all(index.pixel_aspect == 1 for index in self.segments)

    def delay_at(self, t_ns: int) -> int:
        """The one that was in use live."""
        at = bisect_right(self.delays, t_ns, key=lambda delay: delay.t_ns)
        return self.delays[max(at - 1, 0)].delay_ns if self.delays else 0

    def frame_times(self) -> list[int]:
        """On the timeline, of every frame that was recorded."""
        return sorted(t_ns - self.shift_ns for index in self.segments for t_ns in index.times_ns)

    def missing_times(self) -> set[int]:
        """On the timeline, of the frames that are no longer in their files."""
        return {t_ns - self.shift_ns for index in self.segments for t_ns in index.missing_ns}


@dataclass
class LogDamage:
    """A damaged place, between the times of the records around it."""

    place: DamagedPlace
    from_ns: int
    until_ns: int = MAX_TIME_NS


class LogIndex:
    """What a reader must know ahead. Poses and pictures are not kept; they are read again as they are needed."""

    def __init__(self, entries: Iterable[records.Record | DamagedPlace]) -> None:
        self.cameras: dict[int, CameraIndex] = {}
        self.began_ns: int | None = None
        self.ended: records.Ended | None = None
        self.cuts: list[records.Cut] = []
        self.matte_switches: list[records.MatteSwitched] = []
        self.scene_changes: list[records.SceneChanged] = []
        self.checksums: dict[str, int] = {}
        self.alignments: dict[int, Pose | None] = {}  # each world's last
        self.worlds: dict[int, int] = {}  # the sender whose poses are in each
        self.senders: dict[int, feed.SenderJoined] = {}
        self.senders_with_clocks: set[int] = set()
        self.objects: dict[tuple[int, int], feed.ObjectAdded] = {}  # by sender and id
        self.first_moved_ns: dict[tuple[int, int], int] = {}  # by the same
        self.assets: set[bytes] = set()
        self.lateness_ns = 0  # of the sample that came latest, against the newest of its sender
        self.last_ns: int | None = None  # how far the log has come
        self.damage: list[LogDamage] = []
        self._quickest_ns: dict[int, int] = {}  # by sender: the least of arrival less sampling
        self._damage_at_last_frame: dict[int, int] = {}  # by camera: how many places there had been
        self._dated_damage = 0
        self._worlds_by_origin: dict[str, set[int]] = {}
        for entry in entries:
            if isinstance(entry, DamagedPlace):
                self.damage.append(LogDamage(entry, -MAX_TIME_NS if self.last_ns is None else self.last_ns))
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
            case records.SceneChanged() if record not in self.scene_changes:
                self.scene_changes.append(record)
            case records.FilesStored():
                self.checksums |= record.checksums
            case records.Cut():
                self.cuts.append(record)

    def _add_alignment(self, entry: feed.WorldAligned) -> None:
        self.alignments[entry.world] = entry.anchor_from_world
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
        trip_ns = entry.t_ns - entry.sampled_ns
        quickest_ns = self._quickest_ns.get(entry.sender, trip_ns)
        self.lateness_ns = max(self.lateness_ns, abs(trip_ns - quickest_ns))
        self._quickest_ns[entry.sender] = min(trip_ns, quickest_ns)
        self._advance_to(entry.t_ns)
        for move in entry.moves:
            self.worlds[move.sample.world] = entry.sender
            self.first_moved_ns.setdefault((entry.sender, move.id), entry.t_ns)

    def _add_to_camera(self, camera: CameraIndex, record: records.CameraEntry) -> None:
        match record:
            case records.Frame() if abs(record.pts_ms) * MILLISECOND < MAX_TIME_NS:
                self._add_frame(camera, record)
            case records.Tracked():
                camera.tracked_ns.append(record.t_ns)
            case records.Segment():
                same = next((index for index in camera.segments if index.segment.file == record.file), None)
                if same:
                    same.segment, same.is_inferred = record, False
                else:
                    camera.segments.append(SegmentIndex(record))
            case records.Delay() if abs(record.delay_ns) < MAX_SPAN_NS:
                camera.delays.append(record)
            case records.LensUsed() if _is_sound(record):
                camera.lenses.append(record)

    def _add_frame(self, camera: CameraIndex, frame: records.Frame) -> None:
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


def _is_sound(used: records.LensUsed) -> bool:
    lens = used.lens
    sizes = (4,) if lens.model == "fisheye" else (4, 5, 8, 12, 14)
    numbers = (lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion)
    is_positive = min(lens.width, lens.height, lens.fx, lens.fy) > 0
    return is_positive and all(map(math.isfinite, numbers)) and len(lens.distortion) in (0, *sizes)
