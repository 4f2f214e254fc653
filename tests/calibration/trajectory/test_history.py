"""Interpolating an object's poses, and reading them from TUM files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from nreal_observer.calibration.trajectory.history import Miss, PoseHistory, Sample
from nreal_observer.calibration.trajectory.tum import read_trace

MS = 1_000_000


def history_of(times_ms, **options):
    history = PoseHistory(**options)
    for t in times_ms:
        history.add(t * MS, Sample(Pose((t, 0, 0), from_degrees(y=t))))
    return history


@given(st.permutations([0, 40, 100, 120]))
def test_a_pose_is_interpolated_whatever_order_its_samples_arrived_in(order):
    pose = history_of(order).at(55 * MS)
    assert pose.position == pytest.approx((55, 0, 0))
    assert pose.rotation == pytest.approx((0, 0.461749, 0, 0.887011), abs=1e-6)


def test_each_kind_of_miss_has_its_name():
    history = history_of([100, 200, 800])
    assert history_of([]).at(0) is Miss.NO_DATA
    assert history.at(99 * MS) is Miss.TOO_OLD
    assert history.at(500 * MS) is Miss.GAP
    assert history.at(801 * MS) is Miss.TOO_NEW
    assert [history.at(t * MS).position[0] for t in (100, 200, 800)] == [100, 200, 800]


def test_forgetting_keeps_the_sample_before():
    history = history_of([0, 40, 80])
    history.forget_before(50 * MS)
    assert history.at(50 * MS).position[0] == pytest.approx(50)
    assert history.at(30 * MS) is Miss.TOO_OLD


def test_a_full_history_drops_the_oldest_and_counts_it():
    history = history_of(range(5), limit=3)
    assert (history.dropped, history.at(1 * MS), history.at(2 * MS).position[0]) == (2, Miss.TOO_OLD, 2)


def test_a_trace_keeps_the_precision_of_epoch_times(write):
    path = write("a.tum", "\ufeff# t x y z\r\n1305031098.6659 1 2 3 0 0 0 1\r\n\r\n1305031098.6759\t4 5 6 0 0 0 2\r\n")
    assert read_trace(path) == [(0, Pose((1, 2, 3))), (10 * MS, Pose((4, 5, 6)))]


@pytest.mark.parametrize("line", ["1 2 3", "1 0 0 0 0 0 0 0", "nan 0 0 0 0 0 0 1", "t x y z a b c d"])
def test_a_bad_line_of_a_trace_is_named(write, line):
    with pytest.raises(UserError, match=r"a.tum: line 2 "):
        read_trace(write("a.tum", f"0 0 0 0 0 0 0 1\n{line}"))
