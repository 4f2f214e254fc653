"""Finds the moments of a take that an editor's timeline marks: triggers, cuts and trouble."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median_low
from typing import Literal

from msgspec import Struct, structs

from nreal_observer.bridge.offline.review import MIN_FREEZE_NS
from nreal_observer.bridge.offline.timeline import RenderTimeline
from nreal_observer.bridge.scene.styles import FLAG_BITS
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.bridge.take.summary import GAP_FRAMES, summarise
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.markers.pnp import NotLocated

MAX_MARKS = 300  # of each kind
JOIN_S = 0.25  # marks with the same text that are closer than this become one
MARKED_FLAGS = {"grabbed": "is grabbed", "trigger": "trigger", "app": "app button", "pinching": "pinch"}


class Mark(Struct, frozen=True):
    """A moment or a span, in seconds from the take's first frame."""

    kind: Literal["trigger", "cut", "trouble"]
    start_s: float
    end_s: float
    text: str


def logged_marks(take: Take) -> tuple[list[Mark], list[Mark]]:
    """Reads the whole log. Returns the marks that are timed by the scene, and those that are timed by the pictures."""
    summary = summarise(take, take.files.scenes[-1].scene)
    in_scene = [Mark("trigger", at_s := _seconds(take, t_ns), at_s, text) for t_ns, text in _triggers(take)]
    for headset in summary.headsets:
        text = f"No poses came from {printable(headset.name)}."
        in_scene += [Mark("trouble", gap.start, gap.end, text) for gap in headset.gaps]
    return in_scene, [Mark("trouble", one.start, one.end, f"{one.file} {one.problem}") for one in summary.damage]


def marks_of(timeline: RenderTimeline, logged: tuple[list[Mark], list[Mark]]) -> list[Mark]:
    """Returns all the marks in time order, for the cameras and the delay of a located timeline."""
    take, late_s = timeline.take, -timeline.scene_time(timeline.cut_at(timeline.frame_times_ns[0])[0], 0) / SECOND
    marks = [structs.replace(one, start_s=one.start_s + late_s, end_s=one.end_s + late_s) for one in logged[0]]
    kept: dict[str, list[Mark]] = defaultdict(list)
    latest: dict[tuple[str, str], int] = {}
    for mark in sorted(
        [*marks, *logged[1], *_cuts(timeline), *_picture_trouble(timeline)], key=lambda one: one.start_s
    ):
        if mark.end_s < 0 or mark.start_s > take.seconds:
            continue
        start_s, end_s = round(max(mark.start_s, 0), 3), round(min(mark.end_s, take.seconds), 3)
        own, at = kept[mark.kind], latest.get((mark.kind, mark.text))
        if at is not None and mark.kind != "cut" and start_s - own[at].end_s < JOIN_S:
            own[at] = structs.replace(own[at], end_s=max(end_s, own[at].end_s))
        elif len(own) < MAX_MARKS:
            latest[mark.kind, mark.text] = len(own)
            own.append(Mark(mark.kind, start_s, end_s, mark.text))
    return sorted((mark for own in kept.values() for mark in own), key=lambda one: one.start_s)


def _triggers(take: Take) -> Iterator[tuple[int, str]]:
    """Yields each RPC, press and grab, with its time on our clock."""
    keys: dict[int, str] = {}
    flags: dict[int, int] = {}
    offsets_ns: dict[int, int] = {}  # by sender
    yield from ((t_ns, "Beep and flash") for t_ns in take.sync_marks_ns)
    for record in take.read_log():
        match record:
            case feed.ObjectAdded():
                keys[record.id] = printable(record.key)
            case feed.ClockFitted():
                offsets_ns[record.sender] = record.offset_ns
            case feed.Called():
                yield record.t_ns, f"{keys.get(record.id, 'An object')}: {printable(record.name)}"
            case feed.Sampled():
                for move in record.moves:
                    if (now := move.sample.flags or 0) != (before := flags.setdefault(move.id, now)):
                        flags[move.id], t_ns = now, record.sampled_ns + offsets_ns.get(record.sender, 0)
                        begun = (text for name, text in MARKED_FLAGS.items() if (now & ~before) >> FLAG_BITS[name] & 1)
                        yield from ((t_ns, f"{keys.get(move.id, 'An object')}: {text}") for text in begun)


def _cuts(timeline: RenderTimeline) -> Iterator[Mark]:
    states = ((t_ns, timeline.cut_at(t_ns)[0], timeline.headset_at(t_ns)) for t_ns in timeline.solved_times_ns)
    for (_, old_camera, old_headset), (t_ns, camera, headset) in pairwise(states):
        at_s = _seconds(timeline.take, t_ns)
        if camera != old_camera:
            yield Mark("cut", at_s, at_s, "Cut to the wearer's view" if camera == WEARER else f"Cut to camera {camera}")
        if headset != old_headset:
            yield Mark("cut", at_s, at_s, f"Content of {printable(headset) if headset else 'all headsets'}")


def _picture_trouble(timeline: RenderTimeline) -> Iterator[Mark]:
    longest_ns: dict[int, float] = {}

    def trouble_at(t_ns: int) -> str | None:
        if (camera := timeline.cut_at(t_ns)[0]) == WEARER:
            return None
        if not (times_ns := (path := timeline.path_of(camera)).times_ns):
            return "The camera has no picture."
        if camera not in longest_ns:
            usual_ns = median_low([after - before for before, after in pairwise(times_ns)] or [0])
            longest_ns[camera] = max(GAP_FRAMES * usual_ns, MIN_FREEZE_NS)
        index = path.index_at(t_ns)
        until_ns = times_ns[index + 1] if index + 1 < len(times_ns) else timeline.solved_times_ns[-1]
        is_held = t_ns - times_ns[index] > timeline.period_ns / 2 and until_ns - times_ns[index] > longest_ns[camera]
        if is_held or times_ns[0] - t_ns > longest_ns[camera]:
            return "The picture is frozen, as the camera's frames are missing."
        if isinstance(location := path.location(index), NotLocated):
            return f"No content is drawn: {location.reason.partition('. ')[0].rstrip('.')}."
        return None

    for text, run in groupby(timeline.solved_times_ns, trouble_at):
        if text:
            times_ns = list(run)
            end_ns = times_ns[-1] + round(timeline.period_ns)
            yield Mark("trouble", _seconds(timeline.take, times_ns[0]), _seconds(timeline.take, end_ns), text)


def _seconds(take: Take, t_ns: int) -> float:
    return (t_ns - take.start_ns) / SECOND
