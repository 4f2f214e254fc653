"""Clock offsets and send times, against simulated clocks and networks."""

import numpy as np
import pytest

from nreal_observer.calibration.timing.ping_clock import PingClock
from nreal_observer.calibration.timing.send_times import SendTimes
from support.simulated_link import Trace, compare

MS = 1_000_000


def test_a_clock_is_found_with_its_drift_through_jitter_and_again_after_it_sleeps():
    generator, clock = np.random.default_rng(1), PingClock()
    for start_ms, slept_ms in ((0, 0), (60_000, 7000)):
        for sent in range(start_ms, start_ms + 60_000, 100):
            out, back = 4 + generator.exponential(8, 2)
            device = (sent + out) * (1 - 80e-6) + 5000 - slept_ms
            clock.add(sent * MS, round(device * MS), round((sent + out + back) * MS))
        assert clock.offset_at(sent * MS) / MS == pytest.approx(sent * 80e-6 - 5000 + slept_ms, abs=0.3)
        assert clock.drift == pytest.approx(80e-6, abs=10e-6)


def recovered(arrivals_ms):
    times, settled = SendTimes(), []
    for index, arrived in enumerate(arrivals_ms):
        settled += times.add(round(arrived * MS), index)
    settled += times.settle(round((arrivals_ms[-1] + 50) * MS))
    assert [index for _, index in settled] == list(range(len(arrivals_ms)))
    return np.array([t_ns for t_ns, _ in settled]) / MS


@pytest.mark.parametrize("period", [1000 / 60, 1000 / 30, 50])
def test_a_burst_after_a_stall_is_spread_out_again(period):
    sent = period * np.arange(200)
    arrived = np.maximum.accumulate(sent + np.random.default_rng(2).exponential(3, 200))
    arrived[100:] = np.maximum(arrived[100:], sent[100] + 600)
    errors = np.abs(recovered(arrived) - sent)
    assert errors[100 : 100 + round(600 / period)].max() < 3
    assert np.median(errors) < 1


@pytest.mark.parametrize(
    "gaps",
    [[33] * 40 + [700] + [33] * 40, [33] * 40 + [5000] + [33] * 40, [33] * 40 + [20] * 40, [300, 900, 150, 2000] * 10],
)
def test_an_app_that_pauses_speeds_up_or_has_no_rhythm_keeps_its_own_times(gaps):
    assert recovered(np.cumsum(gaps)) == pytest.approx(np.cumsum(gaps), abs=0.01)


def test_an_app_that_slips_by_a_frame_now_and_then_is_timed_better_than_by_arrival():
    generator = np.random.default_rng(4)
    sent = np.cumsum(100 / 3 + 50 / 3 * (generator.random(1500) < 0.02))
    arrived = sent + generator.exponential(2, 1500)
    assert np.sqrt(np.mean((recovered(arrived) - sent) ** 2)) < 0.7 * np.sqrt(np.mean((arrived - sent) ** 2))


def test_an_app_that_slows_down_is_followed():
    sent = np.cumsum([33] * 100 + [50] * 100)
    errors = np.abs(recovered(sent) - sent)
    assert (errors.max() < 34, errors[-60:].max() < 0.01) == (True, True)


def test_over_a_bad_link_an_object_is_drawn_closer_than_by_the_usual_methods(shared):
    """The link is simulated, so the result does not depend on the machine's speed."""
    comparison = compare(Trace(shared / "data/motion/fr1_xyz.tum"), seed=1)
    assert comparison.stock.settled_mm <= comparison.best_usual_mm / 2
    assert comparison.shim.settled_mm <= comparison.best_usual_mm / 5
    assert max(comparison.stock.live_mm, comparison.shim.live_mm) < comparison.best_usual_mm
