"""Measures the room map and the gyroscope on the real clip of a camera that turns quickly."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil  # type: ignore[import-untyped, unused-ignore]

from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.markers.pnp import Location
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support.trials import run_tracker
from support.turning import TurningClip

DELAY_S = 0.08
COVERED_FRAMES = 60
IN_PLACE_PX = 25


def _summary(clip: TurningClip, locations: Sequence[Location]) -> str:
    median, p95 = np.percentile(clip.errors_px(locations)[clip.is_unanchored], [50, 95])
    return f"{median:.1f} / {p95:.1f} px, expected over true {clip.expected_over_true(locations):.1f}"


def measure_turning(folder: Path) -> None:
    clip = TurningClip(folder)
    for name, frames in (("no sensor", clip.frames), ("gyroscope", clip.with_gyroscope(DELAY_S))):
        result = run_tracker(frames, clip.reading, clip.anchor)
        print(f"turning, {name}, median / p95: live {_summary(clip, result.live)}")
        print(f"  offline {_summary(clip, result.offline)}", flush=True)
    fit = result.tracker.gyroscope_fit
    print(f"  a delay of {1000 * DELAY_S:.0f} ms is found as {fit.delay_ns / MILLISECOND:.1f} ± {fit.error_ms:.1f}")
    for first in range(120, 361, 40):
        tracker, end = Tracker(clip.anchor, clip.reading, print), first + COVERED_FRAMES
        frames = clip.frames[: end + 30]
        live = [
            tracker.track(np.zeros_like(rgb) if first <= at < end else rgb, t) for at, (t, rgb) in enumerate(frames)
        ]
        errors, is_shown = clip.errors_px(live)[end:], clip.is_shown(live)[end:]
        back = np.flatnonzero(is_shown & (errors < IN_PLACE_PX))
        when = f"after {clip.times[end + back[0]] - clip.times[end]:.2f} s" if len(back) else "not within 1 s"
        print(
            f"  lens covered for 2 s from {clip.times[first]:.1f} s: within {IN_PLACE_PX} px {when}, "
            f"and at worst {errors[is_shown].max(initial=0):.1f} px off in the next second",
            flush=True,
        )


def measure_hour(folder: Path) -> None:
    """Plays the clip forwards and backwards for an hour of video."""
    clip, process = TurningClip(folder), psutil.Process()
    tracker, count = Tracker(clip.anchor, clip.reading, print), len(clip.frames)
    # The anchor is seen only at the very start.
    loop = [*range(count - 1, 100, -1), *range(100, count - 1)]
    order, locations = [*range(count - 1), *loop * (3600 * 30 // len(loop) + 1)], {}
    for start in range(0, 3600 * 30, 18_000):
        began = time.process_time()
        for number in range(start, start + 18_000):
            locations[order[number]] = tracker.track(clip.frames[order[number]][1], number * SECOND // 30)
        assert tracker.slam
        print(
            f"minute {start // 1800 + 10}: {(time.process_time() - began) / 18:.1f} ms of CPU a frame, "
            f"{process.memory_info().rss / 1e6:.0f} MB, {len(tracker.slam.room.keyframes)} keyframes, "
            f"{_summary(clip, [locations[at] for at in range(count)])}",
            flush=True,
        )
