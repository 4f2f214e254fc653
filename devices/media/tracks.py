"""Opens a container, chooses its video track, and reads that track's size and frame rate."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.media.frames import plausible_rate

USUAL_RATES = (10, 12, 15, 20, 24, 25, 30, 48, 50, 60, 90, 100, 120, 240)


def open_input(source: str, **options: Any) -> InputContainer:
    if int(av.__version__.partition(".")[0]) < 19:
        options["metadata_errors"] = "replace"  # or a title that is not UTF-8 raises; release 19 does this itself
    container = av.open(source, "r", **options)
    assert isinstance(container, InputContainer)
    return container


def fraction_of(ratio: Any) -> Fraction | None:
    """Converts a PyAV ratio, which has a type of its own from release 19. Returns None if it is unknown."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio and ratio.denominator else None


def timestamp_ns(frame: av.VideoFrame | av.AudioFrame, ticks: int | None) -> int | None:
    """Converts a time in the frame's time base to nanoseconds. Returns None if either is unknown."""
    return None if ticks is None or not frame.time_base else round(ticks * frame.time_base * SECOND)


def size_of(track: av.VideoStream) -> tuple[int, int]:
    return track.codec_context.width, track.codec_context.height


def frame_rate(track: av.VideoStream) -> Fraction:
    return plausible_rate(fraction_of(track.guessed_rate), fraction_of(track.average_rate))


def has_constant_rate(track: av.VideoStream) -> bool:
    """True if the track's declared rates agree. At a variable rate, FFmpeg guesses any rate that fits the times."""
    rates = [fraction_of(track.average_rate), fraction_of(track.base_rate)]
    return all(rate and abs(frame_rate(track) / rate - 1) < 0.02 for rate in rates)


def running_rate(seconds: Sequence[float]) -> int | None:
    """Estimates, from some frames' times, the rate at which the camera ran when nothing slowed it down."""
    steps = np.diff(np.unique(seconds))
    if len(steps) < 2:
        return None
    short = np.quantile(steps, 0.25, method="lower")
    rate = max(1 / steps[(steps > 0.6 * short) & (steps < 1.6 * short)].mean(), 1 / steps.mean())
    usual = min(USUAL_RATES, key=lambda usual: abs(usual / rate - 1))
    return usual if abs(usual / rate - 1) < 0.08 else round(rate)


def typical_rate(track: av.VideoStream, seconds: Sequence[float]) -> Fraction:
    """Returns the nominal rate of a track whose rate varies, from the times of some of its frames."""
    rate = running_rate(seconds)
    if rate and abs(frame_rate(track) / rate - 0.999) < 1e-4:  # 29.97 for 30, and so on
        return frame_rate(track)
    return plausible_rate(rate, frame_rate(track))


def video_track(container: InputContainer) -> av.VideoStream | None:
    """Returns the largest track that moves. Phones add cover art, thumbnails, stills and depth maps, in any order."""
    tracks = [
        track
        for track in container.streams.video
        if track.codec_context is not None and not track.disposition & Disposition.attached_pic
    ]
    most = max((track.frames for track in tracks), default=0)
    moving = [track for track in tracks if not 0 < track.frames < most / 4]
    return max(moving, key=lambda track: (math.prod(size_of(track)), _is_default(track)), default=None)


def _is_default(track: av.VideoStream) -> bool:
    return bool(track.disposition & Disposition.default)
