"""Judges from a take's summary whether its video is fit to show, so that nobody has to watch every clip."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from nreal_observer.bridge.take.summary import Span, Summary

Grade = Literal["good", "check", "bad"]
NOTICEABLE_S = 0.5
RUINED_SHARE, JERKY_SHARE = 0.5, 0.05


@dataclass(frozen=True)
class Verdict:
    """A grade, and its reasons with the gravest first."""

    grade: Grade
    reasons: tuple[str, ...] = ()


def judge(summary: "Summary") -> Verdict:
    faults = sorted(_faults(summary), key=lambda fault: fault[0] != "bad")
    return Verdict(faults[0][0] if faults else "good", tuple(reason for _, reason in faults))


def _faults(summary: "Summary") -> Iterator[tuple[Grade, str]]:
    def lasting(spans: "list[Span]", what: str) -> Iterator[tuple[Grade, str]]:
        seconds = sum(max(min(span.end, summary.seconds) - max(span.start, 0), 0) for span in spans)
        if seconds > RUINED_SHARE * summary.seconds or seconds >= NOTICEABLE_S:
            yield "bad" if seconds > RUINED_SHARE * summary.seconds else "check", f"{what} for {seconds:.1f} s"

    if not any(headset.objects or headset.streams for headset in summary.headsets):
        yield "bad", "it has no content"
    if summary.damage:
        yield "check", "its take is damaged" if summary.was_finished else "it was cut short"
    on_air = {cut["camera"] for cut in summary.cuts} or {1}
    for camera in (one for one in summary.cameras if one.number in on_air):
        name = f"camera {camera.number}" if len(summary.cameras) > 1 else "the camera"
        yield from lasting(camera.gaps, f"{name} gave no picture")
        yield from lasting(camera.lost_tracking, f"{name} was not located")
    if any(headset.objects and not headset.aligned for headset in summary.headsets):
        yield "check", "a headset was not aligned"
    if summary.objects_without_model:
        yield "check", "an object had no model"
    if summary.repeated_frames > JERKY_SHARE * summary.seconds * summary.fps:
        yield "check", f"the live video repeats {summary.repeated_frames} frames"
