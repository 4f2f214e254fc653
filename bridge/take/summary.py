"""What `info` reports: a summary of a take. The field names are the keys of its JSON."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from nreal_observer.bridge.scene.reader import Scene, is_head
from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.damage import DamageSummary
from nreal_observer.bridge.take.index import CameraIndex
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.verdict import Verdict, judge
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import UserError, readable
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.trajectory.history import MAX_BLEND_NS
from nreal_observer.devices.shim.batches import is_input

GAP_FRAMES = 2.5
SLOT_NS = 50 * MILLISECOND  # samples are noted by slot, so that a long take needs little memory


@dataclass
class Span:
    """A part of a take, in seconds from its first frame."""

    start: float
    end: float
    reason: str = ""


@dataclass
class CameraSummary:
    """What one camera recorded, and what it lost."""

    number: int
    name: str
    has_sound: bool
    delay_ms: float
    frames: int
    not_composed_live: int
    lost_on_phone: int
    missing_files: list[str]
    gaps: list[Span]
    lost_tracking: list[Span]


@dataclass
class HeadsetSummary:
    """One headset's objects, and the gaps in its poses."""

    name: str
    aligned: bool
    gaps: list[Span]
    objects: list[str]
    streams: list[str]  # the kinds of picture that it sent itself


@dataclass
class Summary:
    """What a take holds, and what went wrong in it."""

    format_version: int
    recorded: str
    seconds: float
    fps: float
    size: tuple[int, int]
    was_finished: bool
    damaged_records: int
    repeated_frames: int
    cameras: list[CameraSummary]
    headsets: list[HeadsetSummary]
    cuts: list[dict[str, Any]]
    objects_without_model: list[str]
    damage: list[DamageSummary]
    scene_edits: list[dict[str, object]]
    live_seconds: float | None  # only if the live video ended long before the take's frames do
    rpcs: list[dict[str, object]]
    lowered_quality: list[Span]
    video_failed: bool  # the live video could not be written, which ended the recording


class _TrackingLosses:
    """Collects the spans in which the live tracker had lost one camera, each with its most common reason."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._reasons: Counter[str] = Counter()
        self._is_lost = False

    def add(self, tracked: records.Tracked, at_s: float) -> None:
        was_lost, self._is_lost = self._is_lost, tracked.anchor_from_camera is None or tracked.note == "fading"
        if self._is_lost and not was_lost:
            self.spans.append(Span(at_s, at_s))
            self._reasons.clear()
        if self._is_lost or was_lost:
            self.spans[-1].end = at_s
        if tracked.anchor_from_camera is None:
            self._reasons[tracked.note] += 1
            self.spans[-1].reason = self._reasons.most_common(1)[0][0]


def grade(folder: Path) -> tuple[float | None, Verdict]:
    """Returns a take's length and its verdict. A take that cannot be read has no length, and is bad."""
    try:
        summary = summarise(Take(folder))
    except UserError as error:
        return None, Verdict("bad", (readable(str(error)),))
    return summary.seconds, judge(summary)


def summarise(take: Take, scene: Scene | None = None) -> Summary:
    """Reads the whole log and returns the summary. `scene`, or else the take's last, says which objects have models."""
    scene = take.files.scenes[-1].scene if scene is None else scene
    keys: dict[int, str] = {}  # by object id
    rpcs: list[dict[str, object]] = []
    qualities: list[records.QualityChanged] = []
    video_failed = False
    losses = {number: _TrackingLosses() for number in take.cameras}
    offsets_ns: dict[int, int] = defaultdict(int)  # by sender: our time less its own
    slots: dict[str, set[int]] = defaultdict(set)  # by headset: the time slots in which it sampled poses
    for record in take.read_log():
        match record:
            case records.Tracked() if camera := take.cameras.get(record.camera):
                losses[camera.number].add(record, _seconds(take, record.t_ns - camera.shift_ns))
            case feed.ClockFitted():
                offsets_ns[record.sender] = record.offset_ns
            case feed.Sampled() if (joined := take.senders.get(record.sender)) and not record.removed:
                slots[joined.headset].add((record.sampled_ns + offsets_ns[record.sender]) // SLOT_NS)
            case feed.ObjectAdded():
                keys[record.id] = record.key
            case feed.Called() if take.start_ns <= record.t_ns <= take.end_ns:
                rpcs.append({"at": _seconds(take, record.t_ns), "name": record.name, "object": keys.get(record.id)})
            case records.QualityChanged():
                qualities.append(record)
            case records.VideoFailed():
                video_failed = True
    return Summary(
        format_version=take.manifest.format_version,
        recorded=take.manifest.recorded,
        seconds=round(take.seconds, 3),
        fps=round(float(take.manifest.frame_rate), 3),
        size=take.manifest.size,
        was_finished=take.ended is not None,
        damaged_records=take.damaged_records,
        repeated_frames=take.ended.repeated if take.ended else 0,
        cameras=[_summarise_camera(take, camera, losses[number].spans) for number, camera in take.cameras.items()],
        headsets=[_summarise_headset(take, name, slots[name]) for name in take.headset_names],
        cuts=[
            {"at": max(_seconds(take, cut.t_ns), 0), "camera": cut.camera or "wearer", "inset": cut.inset}
            for cut in take.cuts
        ],
        objects_without_model=sorted(key for key in take.keys_without_uploads() if _needs_model(key, scene)),
        damage=take.damage,
        scene_edits=[
            {"at": max(_seconds(take, stored.from_ns), 0), "folder": stored.folder} for stored in take.files.scenes[1:]
        ],
        live_seconds=None if take.ended_early_ns is None else _seconds(take, take.ended_early_ns),
        rpcs=rpcs,
        lowered_quality=_lowered_spans(take, qualities),
        video_failed=video_failed,
    )


def _lowered_spans(take: Take, changes: list[records.QualityChanged]) -> list[Span]:
    ends_ns = [change.t_ns for change in changes[1:]] + [take.end_ns]
    spans = (
        Span(_seconds(take, max(change.t_ns, take.start_ns)), _seconds(take, min(end_ns, take.end_ns)), change.level)
        for change, end_ns in zip(changes, ends_ns, strict=False)
        if change.is_lowered
    )
    return [span for span in spans if span.end > span.start]


def _needs_model(key: str, scene: Scene) -> bool:
    style = scene.style_of(key)
    return not (is_head(key) or is_input(key) or (style and (style.model or "transform" not in style.fields)))


def _summarise_camera(take: Take, camera: CameraIndex, lost: list[Span]) -> CameraSummary:
    from_ns, until_ns = take.start_ns - MILLISECOND, take.end_ns + MILLISECOND
    times_ns = [t_ns for t_ns in camera.frame_times() if from_ns <= t_ns <= until_ns]
    seconds = take.seconds  # the studio also tracks a little before and after the take
    composed = sum(0 <= _seconds(take, t_ns - camera.shift_ns) < seconds for t_ns in camera.tracked_ns)
    steps = sorted(after - before for before, after in pairwise(times_ns))
    usual_ns = max(steps[len(steps) // 2] if steps else 0, float(SECOND / take.manifest.frame_rate))
    missing_ns = camera.missing_times()
    stored_ns = [t_ns for t_ns in times_ns if t_ns not in missing_ns]
    return CameraSummary(
        camera.number,
        camera.name,
        camera.has_sound,
        camera.delay_ns / MILLISECOND,
        frames=len(stored_ns),
        not_composed_live=max(len(times_ns) - composed, 0),
        lost_on_phone=camera.lost_on_phone,
        missing_files=[index.segment.file for index in camera.segments if index.path is None],
        gaps=_gaps(take, stored_ns, GAP_FRAMES * usual_ns),
        lost_tracking=lost,
    )


def _summarise_headset(take: Take, name: str, slots: set[int]) -> HeadsetSummary:
    times_ns = sorted(slot * SLOT_NS for slot in slots)
    worlds = [world for world, headset in take.headsets.items() if headset == name]
    return HeadsetSummary(
        name,
        aligned=all(take.alignments.get(world) is not None for world in worlds),
        gaps=_gaps(take, [t_ns for t_ns in times_ns if take.start_ns <= t_ns <= take.end_ns], MAX_BLEND_NS),
        objects=sorted(take.keys_of([name])),
        streams=sorted({stream.kind for stream in take.app_streams if stream.headset == name}),
    )


def _gaps(take: Take, times_ns: list[int], longer_than_ns: float) -> list[Span]:
    pairs = pairwise([take.start_ns, *times_ns, take.end_ns])
    return [Span(_seconds(take, a), _seconds(take, b)) for a, b in pairs if b - a > longer_than_ns]


def _seconds(take: Take, t_ns: int) -> float:
    return round((t_ns - take.start_ns) / SECOND, 3)
