"""Opens a take as it lies, whole or cut short, and changes nothing in it."""

import math
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nreal_observer.bridge import feed
from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.log import LogReader
from nreal_observer.calibration.errors import UserError, os_reason
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.units import SECOND

MAX_SPAN_NS = 48 * 3600 * SECOND
MAX_TIME_NS = 1 << 61


@dataclass
class SegmentIndex:
    segment: records.Segment
    path: Path | None  # None if the file is gone
    pts_ms: array = field(default_factory=lambda: array("q"))  # type: ignore[type-arg]
    times_ns: array = field(default_factory=lambda: array("q"))  # type: ignore[type-arg]


@dataclass
class CameraIndex:
    number: int
    name: str
    has_sound: bool
    has_microphone: bool
    segments: list[SegmentIndex] = field(default_factory=list)
    delays: list[records.Delay] = field(default_factory=list)
    lenses: list[records.LensUsed] = field(default_factory=list)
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

    def delay_at(self, t_ns: int) -> int:
        """The one that was in use live."""
        at = bisect_right(self.delays, t_ns, key=lambda delay: delay.t_ns)
        return self.delays[max(at - 1, 0)].delay_ns if self.delays else 0

    def frame_times(self) -> list[int]:
        return sorted(t_ns - self.shift_ns for index in self.segments for t_ns in index.times_ns)


class Take:
    """Reads the log once, for what a reader must know ahead. Poses and pictures are read again as they are needed."""

    def __init__(self, path: Path) -> None:
        self.folder = names.find_take(path)
        self.manifest = names.read_manifest(self.folder)
        self.cameras = {
            number: CameraIndex(number, camera.name, camera.has_sound, camera.has_microphone)
            for number, camera in enumerate(self.manifest.cameras, 1)
        }
        self.cuts: list[records.Cut] = []
        self.ended: records.Ended | None = None
        self.has_matte = True  # as the switch last stood
        self.alignments: dict[int, Pose | None] = {}  # each world's last
        self.headsets: dict[int, str] = {}  # by world
        self.lateness_ns = 0  # of the sample that came latest, against the newest of its sender
        self._began_ns: int | None = None
        self._last_ns = 0
        self._senders: dict[int, tuple[str, int | None]] = {}  # the headset, and the least of arrival less sampling
        log = LogReader(self.folder / names.LOG)
        for record in self._read(log):
            self._note(record)
        self.damaged_records = log.damaged
        self.start_ns, self.end_ns = self._span()

    def read_log(self) -> Iterator[records.Record]:
        return self._read(LogReader(self.folder / names.LOG))

    def tracked(self, camera: int) -> Iterator[records.Tracked]:
        return (one for one in self.read_log() if isinstance(one, records.Tracked) and one.camera == camera)

    def cut_at(self, t_ns: int) -> records.Cut:
        at = bisect_right(self.cuts, t_ns, key=lambda cut: cut.t_ns)
        return self.cuts[max(at - 1, 0)] if self.cuts else records.Cut(0, min(self.cameras, default=records.WEARER))

    def kept(self, name: str) -> Path | None:
        return self.folder / name if (self.folder / name).exists() else None

    @property
    def last_beat_ns(self) -> int:
        """Of the live video, so that a render has as many frames."""
        return self.start_ns + self._live_span_ns() if self.ended and self.ended.frames > 0 else self.end_ns

    @property
    def seconds(self) -> float:
        return (self.last_beat_ns - self.start_ns) / SECOND + float(1 / self.manifest.frame_rate)

    def _read(self, log: LogReader) -> Iterator[records.Record]:
        try:
            yield from (record for record in log if abs(record.t_ns) < MAX_TIME_NS)
        except OSError as error:
            raise UserError(f"{self.folder / names.LOG}: cannot be read ({os_reason(error)}).") from None

    def _note(self, record: records.Record) -> None:
        match record:
            case feed.Sampled() if record.sender in self._senders:
                self._note_samples(record)
            case feed.SenderJoined():
                self._senders.setdefault(record.sender, (record.headset, None))
            case feed.WorldAligned():
                self.alignments[record.world] = record.anchor_from_world
            case records.Began():
                self._began_ns = record.t_ns
            case records.Ended():
                self.ended = record
            case records.MatteSwitched():
                self.has_matte = record.is_on
            case records.Cut() if record.camera in (records.WEARER, *self.cameras):
                self.cuts.append(record)
            case records.CameraEntry() if record.camera in self.cameras:
                self._note_camera(self.cameras[record.camera], record)

    def _note_samples(self, entry: feed.Sampled) -> None:
        headset, quickest_ns = self._senders[entry.sender]
        trip_ns = entry.t_ns - entry.sampled_ns
        quickest_ns = trip_ns if quickest_ns is None else quickest_ns
        self.lateness_ns = max(self.lateness_ns, abs(trip_ns - quickest_ns))
        self._senders[entry.sender] = (headset, min(trip_ns, quickest_ns))
        self._last_ns = max(self._last_ns, entry.t_ns)
        for move in entry.moves:
            self.headsets[move.sample.world] = headset

    def _note_camera(self, camera: CameraIndex, record: records.CameraEntry) -> None:
        match record:
            case records.Frame() if camera.segments and abs(record.pts_ms) < MAX_TIME_NS:
                camera.segments[-1].pts_ms.append(record.pts_ms)
                camera.segments[-1].times_ns.append(record.t_ns)
                if record.number is not None and camera.last_number is not None and self._began_ns is not None:
                    camera.lost_on_phone += max(record.number - camera.last_number - 1, 0)
                camera.last_number = record.number
            case records.Segment():
                camera.segments.append(SegmentIndex(record, names.inside(self.folder, record.file)))
            case records.Delay() if abs(record.delay_ns) < MAX_SPAN_NS:
                camera.delays.append(record)
            case records.LensUsed() if _is_sound(record):
                camera.lenses.append(record)

    def _live_span_ns(self) -> int:
        return round((self.ended.frames - 1) * SECOND / self.manifest.frame_rate) if self.ended else 0

    def _span(self) -> tuple[int, int]:
        """The times of the first and the last frame."""
        spans = [(times[0], times[-1]) for camera in self.cameras.values() if (times := camera.frame_times())]
        if self._began_ns is None and not spans:
            raise UserError(f"{self.folder}: holds no frame. The recording ended before its first one was stored.")
        start_ns = min(first for first, _ in spans) if self._began_ns is None else self._began_ns
        end_ns = self.ended.t_ns if self.ended else max((last for _, last in spans), default=self._last_ns)
        end_ns = max(end_ns, start_ns + self._live_span_ns())
        if end_ns - start_ns > MAX_SPAN_NS:
            raise UserError(f"{self.folder}: its log spans more than 48 hours, so it is damaged. Restore a copy.")
        return start_ns, max(end_ns, start_ns)


def _is_sound(used: records.LensUsed) -> bool:
    lens = used.lens
    sizes = (4,) if lens.model == "fisheye" else (4, 5, 8, 12, 14)
    numbers = (lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion)
    is_positive = min(lens.width, lens.height, lens.fx, lens.fy) > 0
    return is_positive and all(map(math.isfinite, numbers)) and len(lens.distortion) in (0, *sizes)
