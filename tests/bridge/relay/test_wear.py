"""Does someone wear the glasses? Real head traces, against glasses on a table with a tracker's faults."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.sharing import events
from nreal_observer.devices.shim.batches import Declaration
from nreal_observer.devices.simulator.batcher import SimulatedObject
from nreal_observer.devices.simulator.stock import tabletop_motions
from nreal_observer.devices.simulator.visitors import Visitors
from support.shim_rig import Rig
from support.wire import transform

VISIBLE, LOST, PUT_ON, PUT_OFF = 1, 4, 1 << 10, 1 << 11
STEP_MS = 50


class Glasses:
    def __init__(self, is_stock=False, key="head"):
        self.rig, self.is_stock, self.t_ms = Rig(), is_stock, 1000
        if is_stock:
            self.rig.at(10, events.Joined("a", "10.0.0.2"), events.NetObjectCreated("a", 5, key))
        else:
            self.rig.connect()

    @property
    def status(self):
        return self.rig.status(self.t_ms + 5).headsets[0]

    def play(self, seconds, motion, flags=0):
        """Returns whether they count as worn after each whole second. A motion gives None while tracking is lost."""
        worn = []
        for step in range(1, round(seconds * 1000 / STEP_MS) + 1):
            self.t_ms += STEP_MS
            new = motion(step * STEP_MS / 1000)
            self.pose = new or self.pose
            if self.is_stock:
                self.rig.at(self.t_ms, events.NetObjectValues(5, transform(self.pose.position, self.pose.rotation)))
            else:
                head = SimulatedObject(Declaration("head"), self.pose, VISIBLE | flags | (0 if new else LOST))
                self.rig.frame(self.t_ms, head)
            if step * STEP_MS % 1000 == 0:
                worn.append(self.status.is_worn)
        return worn


def table(noise_mm=1, noise_degrees=0.1, shift=lambda t: 0):
    """The noise is per axis. They also drift by 3 cm and 3 degrees a minute."""
    random = np.random.default_rng(1)

    def motion(t):
        position = random.normal((t / 2000 + shift(t), 0.8, 0), noise_mm / 1000)
        turn = Rotation.from_euler("yxz", random.normal((150 + t / 20, 0, 0), noise_degrees), degrees=True)
        return Pose(tuple(position), tuple(turn.as_quat() * random.choice((-1, 1))))

    return motion


def walking(t):
    return Pose((0.2 * t, 1.6, 0))


@pytest.mark.parametrize("name", ["human_head_optitrack_120hz", "questpro_user104_72hz", "fr1_xyz", "fr2_desk"])
def test_a_real_trace_counts_as_worn_from_its_third_second_to_its_end(shared, name):
    rows = np.loadtxt(shared / f"data/motion/{name}.tum")
    times = rows[:, 0] - rows[0, 0]

    def motion(t):
        index = np.searchsorted(times, t, side="right") - 1
        return Pose(tuple(rows[index, 1:4]), tuple(rows[index, 4:])) if t - times[index] < 0.2 else None

    glasses = Glasses()
    worn = glasses.play(int(times[-1]), motion)
    assert all(worn[2:]), worn
    assert glasses.status.worn_by == "motion"


@pytest.mark.parametrize(
    "shift",
    [
        pytest.param(lambda t: 0, id="left alone"),
        pytest.param(lambda t: 0.05 * (t // 1.3 % 2), id="a tracker that keeps jumping"),
        pytest.param(lambda t: 0.01 * np.sin(50 * t) * (t % 5 < 0.5), id="knocks"),
        pytest.param(lambda t: 0.3 * np.clip(t - 7.1, 0, 1), id="pushed for a second"),
    ],
)
def test_glasses_on_a_table_never_count_as_worn(shift):
    assert not any(Glasses().play(20, table(shift=shift)))


@pytest.mark.parametrize("is_stock", [False, True])
def test_by_motion_a_visit_starts_within_3_s_and_ends_within_6(is_stock):
    glasses = Glasses(is_stock)
    for _ in range(2):
        assert glasses.play(4, walking)[2:] == [True, True]
        worn = glasses.play(15, table())
        assert worn[:4] == [True] * 4 and not any(worn[5:])


def test_a_stock_app_with_no_head_is_never_worn_and_says_that_it_cannot_tell():
    glasses = Glasses(is_stock=True, key="Ball")
    assert not any(glasses.play(5, walking))
    assert glasses.status.worn_by is None


def test_the_sensor_counts_at_once_and_outranks_motion():
    glasses = Glasses()
    assert glasses.play(1, table(), PUT_ON) == [True]
    assert not any(glasses.play(5, walking, PUT_OFF))  # they are carried in a hand
    assert glasses.status.worn_by == "sensor"


def test_a_sensor_that_is_taped_over_does_not_keep_glasses_on_a_table_worn():
    glasses = Glasses()
    worn = glasses.play(25, table(), PUT_ON)
    assert all(worn[:20]) and not any(worn[21:])
    assert glasses.play(3, walking, PUT_ON)[-1]


def test_lost_tracking_ends_a_visit_only_after_20_s_and_starts_none():
    glasses = Glasses()
    glasses.play(4, walking)
    worn = glasses.play(22, lambda t: None)
    assert all(worn[:19]) and not worn[-1]
    glasses.play(4, walking)
    assert not glasses.play(7, table())[-1]
    assert not any(glasses.play(3, lambda t: None))


def test_glasses_that_fall_silent_are_not_worn_whatever_their_sensor_last_said():
    glasses = Glasses()
    glasses.play(1, walking, PUT_ON)
    assert [glasses.rig.status(glasses.t_ms + ms).headsets[0].is_worn for ms in (4000, 6000)] == [True, False]


def test_simulated_visitors_are_told_apart_by_their_motion_alone():
    visitors = Visitors(2, stay_s=5, gap_s=10)
    worn = Glasses().play(visitors.duration_s, visitors.head(tabletop_motions()["head"]))
    assert [worn[second - 1] for second in (9, 12, 15, 23, 27, 30, 40)] == [0, 1, 1, 0, 1, 1, 0]
