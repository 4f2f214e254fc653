"""Clocks, send times and alignment, against truths that the tests choose."""

import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nreal_observer.calibration.alignment import Sightings
from nreal_observer.calibration.ping_clock import PingClock
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.send_times import SendTimes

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


@pytest.mark.parametrize("yaw", [30, 180])
def test_sightings_are_levelled_averaged_and_rid_of_outliers(yaw):
    generator, sightings = np.random.default_rng(3), Sightings()
    for index in range(60):
        is_wrong = index % 6 == 0
        position = np.array((1, -0.8, 2)) + generator.normal(0, 0.004, 3) + is_wrong * 0.5
        rotation = Rotation.from_euler("YX", [yaw + generator.normal(0, 0.5) + 40 * is_wrong, 5], degrees=True)
        assert sightings.add(index, Pose(tuple(position), tuple(rotation.as_quat())))
    alignment = sightings.alignment
    above_and_right = np.array((1, -0.8, 2)) + Rotation.from_euler("y", yaw, degrees=True).apply((1, 1, 0))
    assert math.dist(alignment.anchor_from_world.apply(above_and_right), (1, 1, 0)) < 0.004
    assert alignment.is_off_level
    assert 10 <= alignment.rejected <= 15
    assert (alignment.spread_cm, alignment.spread_degrees) == pytest.approx((0.69, 0.5), rel=0.25)


def test_a_picture_on_a_wall_is_no_sighting():
    sightings = Sightings()
    assert not sightings.add(0, Pose(rotation=(math.sqrt(0.5), 0, 0, math.sqrt(0.5))))
    assert sightings.alignment is None


def test_the_benchmarks_simulated_link_meets_the_targets(shared):
    """Nothing in it depends on the machine's speed."""
    script = Path(__file__).parents[2] / "scripts/bench_timing.py"
    output = subprocess.check_output([sys.executable, script, shared / "data/motion/fr1_xyz.tum"], text=True)
    stock, shim = map(float, re.findall(r"([\d.]+) times less", output))
    assert (stock >= 2, shim >= 5) == (True, True), output
