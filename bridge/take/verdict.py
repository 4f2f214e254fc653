"""Judges from a take's summary whether its video is fit to show, so that nobody has to watch every clip."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from nreal_observer.bridge.scene.files import MODEL_SUFFIXES

if TYPE_CHECKING:
    from nreal_observer.bridge.take.summary import Span, Summary

Grade = Literal["good", "check", "bad"]
Period = tuple[float, float]  # in seconds
NOTICEABLE_S = 0.5
RUINED_SHARE, JERKY_SHARE = 0.5, 0.05
VIDEO_FAILED = "its video could not be written to the end"


@dataclass(frozen=True)
class Verdict:
    """A grade, and its reasons with the gravest first."""

    grade: Grade
    reasons: tuple[str, ...] = ()


def ruined(verdict: Verdict | None, reason: str) -> Verdict:
    """Returns a bad verdict, with this reason before those that were known."""
    return Verdict("bad", (reason, *(one for one in (verdict.reasons if verdict else ()) if one != reason)))


def judge(summary: "Summary") -> Verdict:
    faults = sorted(_faults(summary), key=lambda fault: fault[0] != "bad")
    return Verdict(faults[0][0] if faults else "good", tuple(reason for _, reason in faults))


def _periods_on_air(summary: "Summary", camera: int) -> list[Period]:
    cuts = summary.cuts or [{"at": 0, "camera": 1}]
    starts = [0, *(cut["at"] for cut in cuts[1:])]
    periods = zip(cuts, starts, [*starts[1:], summary.seconds], strict=True)
    return [(start, min(end, summary.seconds)) for cut, start, end in periods if cut["camera"] == camera]


def _faults(summary: "Summary") -> Iterator[tuple[Grade, str]]:
    def lasting(
        spans: "list[Span]", during: list[Period], what: str, at_worst: Grade = "bad"
    ) -> Iterator[tuple[Grade, str]]:
        seconds = sum(max(min(span.end, end) - max(span.start, start), 0) for span in spans for start, end in during)
        if seconds > RUINED_SHARE * summary.seconds or seconds >= NOTICEABLE_S:
            yield at_worst if seconds > RUINED_SHARE * summary.seconds else "check", f"{what} for {seconds:.1f} s"

    if summary.video_failed:
        yield "bad", VIDEO_FAILED
    if not any(headset.objects or headset.streams for headset in summary.headsets):
        yield "bad", "it has no content"
    models = [one for one in summary.damage if one.file.lower().endswith(tuple(MODEL_SUFFIXES))]
    if len(summary.damage) > len(models):
        yield "check", "its take is damaged" if summary.was_finished else "it was cut short"
    if models:  # most often, the user's own file was broken before the take copied it
        yield "check", "a model's file is damaged or missing"
    for camera in summary.cameras:
        on_air = _periods_on_air(summary, camera.number)
        name = f"camera {camera.number}" if len(summary.cameras) > 1 else "the camera"
        yield from lasting(camera.gaps, on_air, f"{name} gave no picture")
        yield from lasting(camera.lost_tracking, on_air, f"{name} was not located")
    if any(headset.objects and not headset.aligned for headset in summary.headsets):
        yield "check", "a headset was not aligned"
    if summary.objects_without_model:
        yield "check", "an object had no model"
    yield from lasting(summary.lowered_quality, [(0, summary.seconds)], "the live video has lowered quality", "check")
    if summary.repeated_frames > JERKY_SHARE * summary.seconds * summary.fps:
        yield "check", f"the live video repeats {summary.repeated_frames} frames"
