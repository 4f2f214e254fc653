"""Aligning a headset's world from its sightings of the anchor."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nreal_observer.calibration.geometry.alignment import Sightings
from nreal_observer.calibration.geometry.pose import Pose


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


def picture(yaw, pitch, roll=0, position=(0, 0, 0)):
    """A pitch of 90° hangs the picture upright."""
    return Pose(position, tuple(Rotation.from_euler("YZX", [yaw, roll, pitch], degrees=True).as_quat()))


def test_a_picture_on_a_wall_gives_a_level_frame_that_faces_the_room():
    sightings = Sightings()
    assert sightings.add(0, picture(90, 87, position=(-2, 0.5, 0)))  # on the wall to the left, facing +X
    assert sightings.alignment.is_on_wall
    assert sightings.alignment.anchor_from_world.apply((-1, 0.7, 0)) == pytest.approx((0, 0.2, 1))


@pytest.mark.parametrize(("pitch", "roll"), [(45, 0), (90, 90), (90, 180), (180, 0)])
def test_a_picture_that_is_neither_flat_nor_upright_is_ignored(pitch, roll):
    sightings = Sightings()
    assert not sightings.add(0, picture(0, pitch, roll))
    assert sightings.alignment is None


def test_a_picture_that_is_carried_upright_counts_only_where_it_lies_flat():
    sightings = Sightings()
    for t_ns in range(20):
        sightings.add(t_ns, picture(40, 90, position=(3, 1, 0)))
    assert sightings.add(20, picture(0, 0, position=(1, 0, 0)))
    assert not sightings.add(21, picture(40, 90, position=(3, 1, 0)))
    assert not sightings.alignment.is_on_wall
    assert sightings.alignment.anchor_from_world.apply((1, 0, 1)) == pytest.approx((0, 0, 1))
