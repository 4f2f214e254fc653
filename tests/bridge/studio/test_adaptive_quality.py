"""How the live quality follows the load, on a simulated clock."""

from itertools import pairwise

import pytest

from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.studio.adaptive_quality import AdaptiveQuality, LoadSample

MS = 10**6


def play(adaptive, seconds, cost_ms, other_ms=5, now_ms=0.0, stall_ms=0, max_waiting=0):
    """Simulates a 30 fps camera with a queue of 15. Returns each frame's quality, the frames dropped, and the time."""
    qualities, consumed, dropped, end_ms = [], now_ms * 0.03, 0, now_ms + 1000 * seconds
    while now_ms < end_ms:
        drawing_ms = cost_ms[adaptive.quality] + stall_ms * (len(qualities) in (5, 8))
        now_ms, consumed = max(now_ms, consumed / 0.03) + drawing_ms + other_ms, consumed + 1
        excess = max(int(now_ms * 0.03 - consumed) - 15, 0)
        consumed, dropped = consumed + excess, dropped + excess
        waiting = max(int(now_ms * 0.03 - consumed + 1), 0)
        load = LoadSample(round(now_ms * MS), waiting, busy_ns=(drawing_ms + other_ms) * MS, drawing_ns=drawing_ms * MS)
        adaptive.on_frame(load._replace(max_waiting=max_waiting), period_ns=1000 * MS / 30)
        qualities.append(adaptive.quality)
    return qualities, dropped, now_ms


def test_quality_falls_only_as_far_as_it_must_and_rises_when_the_load_goes():
    adaptive = AdaptiveQuality()
    qualities, dropped, now_ms = play(adaptive, 60, [8, 20, 35, 50])
    assert set(qualities[60:]) == {Quality.LOW}
    assert (dropped, adaptive.is_lowered) == (0, True)
    play(adaptive, 30, [2, 3, 4, 5], now_ms=now_ms)
    assert (adaptive.quality, adaptive.is_lowered) == (Quality.LIVE, False)


def test_each_failed_step_up_doubles_the_wait_before_the_next():
    """The wait starts at 3 s, so the tries come after 3, 9, 21, 45, 93 and 189 s. A seventh would need 381 s."""
    qualities, dropped, _ = play(AdaptiveQuality(), 300, [5, 10, 45, 60])
    changes = [
        (index / 30, after > before) for index, (before, after) in enumerate(pairwise(qualities)) if after != before
    ]
    waits_s = [rose_s - fell_s for (fell_s, _), (rose_s, is_rise) in pairwise(changes) if is_rise]
    assert len(waits_s) == 6
    # A wait starts when the queue is empty again, and the load is judged only every 0.4 s.
    assert waits_s == pytest.approx([3, 6, 12, 24, 48, 96], abs=1.5)
    assert dropped == 0


def test_quality_is_kept_if_it_was_chosen_or_drawing_is_not_the_slow_part():
    assert set(play(AdaptiveQuality(Quality.BEST), 5, [50] * 5)[0]) == {Quality.BEST}
    assert set(play(AdaptiveQuality(), 5, [1] * 4, other_ms=50)[0]) == {Quality.LIVE}
    assert set(play(AdaptiveQuality(), 5, [20] * 4, stall_ms=300)[0]) == {Quality.LIVE}


def test_shadows_outlast_a_busy_moment_if_the_frames_can_wait_but_not_a_lasting_load():
    def after(seconds, max_waiting):
        adaptive = AdaptiveQuality()
        adaptive.quality = Quality.LOW
        _, dropped, _ = play(adaptive, seconds, [20, 35], max_waiting=max_waiting)  # 5 frames a second pile up
        return adaptive.quality, dropped

    assert [after(1.8, 0), after(1.8, 30), after(5, 30)] == [(Quality.LOWEST, 0), (Quality.LOW, 0), (Quality.LOWEST, 0)]


def test_frames_that_only_wait_for_their_poses_do_not_lower_the_quality():
    adaptive = AdaptiveQuality()
    for index in range(300):
        load = LoadSample(index * 33 * MS, waiting=1 + (index % 7 == 0), busy_ns=22 * MS, drawing_ns=12 * MS)
        adaptive.on_frame(load, period_ns=33 * MS)
    assert adaptive.quality == Quality.LIVE
