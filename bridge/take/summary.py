"""What a take holds, and what went wrong in it. Times are seconds from its first frame."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from nreal_observer.bridge import feed
from nreal_observer.bridge.scene import Scene, is_head
from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.damage import DamageSummary
from nreal_observer.bridge.take.index import CameraIndex
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.history import MAX_BLEND_NS
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.shim.batches import is_input

GAP_FRAMES = 2.5
SLOT_NS = 50 * MILLISECOND  # samples are noted by slot, so that a long take needs little memory


@dataclass
class Span:
    start: float
    end: float
    reason: str = ""


@dataclass
class CameraSummary:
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
    name: str
    aligned: bool
    gaps: list[Span]
    objects: list[str]


@dataclass
class Summary:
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
    cuts: list[dict[str, object]]
    objects_without_model: list[str]
    damage: list[DamageSummary]
    scene_edits: list[dict[str, object]]
    live_seconds: float | None  # only if the live video ended long before the take's frames do


@dataclass
class _Sender:
    headset: str
    offset_ns: int = 0
    slots: set[int] = field(default_factory=set)
    keys: dict[int, str] = field(default_factory=dict)
    with_parts: set[int] = field(default_factory=set)


def summarise(take: Take, scene: Scene) -> Summary:
    """An object has no model if `scene` gives it none."""
    senders: dict[int, _Sender] = {}
    lost: dict[int, list[Span]] = defaultdict(list)
    composed: dict[int, int] = defaultdict(int)
    is_lost: dict[int, bool] = defaultdict(bool)
    reasons: dict[int, Counter[str]] = defaultdict(Counter)  # in each camera's latest loss
    for record in take.read_log():
        if isinstance(record, records.Tracked) and record.camera in take.cameras:
            camera, at = record.camera, _seconds(take, record.t_ns - take.cameras[record.camera].shift_ns)
            composed[camera] += 0 <= at < take.seconds  # the studio tracks a little before and after the take
            was_lost, is_lost[camera] = is_lost[camera], record.anchor_from_camera is None or record.note == "fading"
            if is_lost[camera] and not was_lost:
                lost[camera].append(Span(at, at))
                reasons[camera].clear()
            if is_lost[camera] or was_lost:
                lost[camera][-1].end = at
            if record.anchor_from_camera is None:
                reasons[camera][record.note] += 1
                lost[camera][-1].reason = reasons[camera].most_common(1)[0][0]
        else:
            _note(record, senders)
    bare = {
        key
        for sender in senders.values()
        for id, key in sender.keys.items()
        if id not in sender.with_parts and _needs_model(key, scene)
    }
    manifest = take.manifest
    return Summary(
        manifest.format_version,
        manifest.recorded,
        round(take.seconds, 3),
        round(float(manifest.frame_rate), 3),
        manifest.size,
        was_finished=take.ended is not None,
        damaged_records=take.damaged_records,
        repeated_frames=take.ended.repeated if take.ended else 0,
        cameras=[_camera(take, one, composed[number], lost[number]) for number, one in take.cameras.items()],
        headsets=[
            _headset(take, name, senders.values()) for name in dict.fromkeys(s.headset for s in senders.values())
        ],
        cuts=[
            {"at": max(_seconds(take, cut.t_ns), 0), "camera": cut.camera or "wearer", "inset": cut.inset}
            for cut in take.cuts
        ],
        objects_without_model=sorted(bare),
        damage=take.damage,
        scene_edits=[
            {"at": max(_seconds(take, stored.from_ns), 0), "folder": stored.folder} for stored in take.files.scenes[1:]
        ],
        live_seconds=None if take.ended_early_ns is None else _seconds(take, take.ended_early_ns),
    )


def _note(record: records.Record, senders: dict[int, _Sender]) -> None:
    match record:
        case feed.SenderJoined():
            senders.setdefault(record.sender, _Sender(record.headset))
        case feed.ClockFitted() if sender := senders.get(record.sender):
            sender.offset_ns = record.offset_ns
        case feed.Sampled() if (sender := senders.get(record.sender)) and not record.removed:
            sender.slots.add((record.sampled_ns + sender.offset_ns) // SLOT_NS)
        case feed.ObjectAdded() if sender := senders.get(record.sender):
            if record.parent is None:
                sender.keys[record.id] = record.key
            else:
                sender.with_parts.add(record.parent)


def _needs_model(key: str, scene: Scene) -> bool:
    style = scene.style_of(key)
    return not (is_head(key) or is_input(key) or (style and (style.model or "transform" not in style.fields)))


def _camera(take: Take, camera: CameraIndex, composed: int, lost: list[Span]) -> CameraSummary:
    times_ns = [
        t_ns for t_ns in camera.frame_times() if take.start_ns - MILLISECOND <= t_ns <= take.end_ns + MILLISECOND
    ]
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


def _headset(take: Take, name: str, senders: Iterable[_Sender]) -> HeadsetSummary:
    own = [sender for sender in senders if sender.headset == name]
    times_ns = sorted({slot * SLOT_NS for sender in own for slot in sender.slots})
    worlds = [world for world, headset in take.headsets.items() if headset == name]
    return HeadsetSummary(
        name,
        aligned=all(take.alignments.get(world) is not None for world in worlds),
        gaps=_gaps(take, [t_ns for t_ns in times_ns if take.start_ns <= t_ns <= take.end_ns], MAX_BLEND_NS),
        objects=sorted({key for sender in own for key in sender.keys.values()}),
    )


def _gaps(take: Take, times_ns: list[int], longer_than_ns: float) -> list[Span]:
    pairs = pairwise([take.start_ns, *times_ns, take.end_ns])
    return [Span(_seconds(take, a), _seconds(take, b)) for a, b in pairs if b - a > longer_than_ns]


def _seconds(take: Take, t_ns: int) -> float:
    return round((t_ns - take.start_ns) / SECOND, 3)
