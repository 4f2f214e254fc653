"""A tracked hand has a depth of its own, so that it can be in front of content that its wearer is behind."""

import math

import numpy as np
import pytest

from nreal_observer.bridge.world.predictor import Placement
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.shim.batches import TRACKING_LOST, VISIBLE
from support.wearer import Person, Room

WEARER = Person(0, arm=1.2)
HAND, CHEST = (0.2 + 0.6 * math.sin(1.2), 1.38 - 0.6 * math.cos(1.2), 0), (0, 1.2, 0)
SCENE = """
floor = 0
[matte]
method = "chroma"
[object.Wall]
model = "cube"
scale = [4, 4, 0.02]
shadow = false
"""


@pytest.mark.parametrize(
    ("wall_z", "hand_z", "on_ray_of", "flags", "covered"),
    [
        (0.25, 0.5, HAND, VISIBLE, (True, False)),
        (0.25, 0.5, HAND, VISIBLE | TRACKING_LOST, (True, True)),
        (-0.25, -0.5, HAND, VISIBLE, (False, True)),
        (-0.25, -0.5, CHEST, VISIBLE, (False, False)),
    ],
    ids=["in front", "not tracked", "behind", "behind the wearer's back"],
)
def test_content_covers_the_chest_and_the_hand_each_by_its_own_depth(shoot, wall_z, hand_z, on_ray_of, flags, covered):
    room = Room(plain=(30, 170, 70))
    # The figure is flat, so the joints are put on the ray through the hand that is drawn.
    ray = np.subtract(on_ray_of, room.position)
    centre = room.position + ray * (hand_z - room.position[2]) / ray[2]
    joints = [
        Placement(f"hand.left.{name}", Pose((centre[0] + x, *centre[1:])), flags=flags)
        for name, x in (("wrist", -0.04), ("indextip", 0.04))
    ]
    placements = [Placement("Wall", Pose((0, 1, wall_z))), Placement("head", WEARER.head), *joints]
    located = room.located
    shot = shoot(SCENE, located.lens, located.anchor_from_camera).show(placements)
    alpha = shot.drawing(0, room.shoot([WEARER])[0]).content_rgba()[..., 3]
    assert tuple(alpha[round(y), round(x)] > 127 for x, y in room.project([CHEST, HAND])) == covered
