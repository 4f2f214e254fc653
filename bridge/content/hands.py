"""Draws the wearer's hand skeletons and controller rays."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from nreal_observer.bridge.models import primitives, props
from nreal_observer.bridge.models.model import Item, Mesh, linear_color, matrix_of
from nreal_observer.bridge.scene.styles import FLAG_BITS, InputStyle
from nreal_observer.bridge.world.predictor import Placement
from nreal_observer.calibration.geometry.pose import Pose, Vector
from nreal_observer.devices.shim.batches import TRACKING_LOST

JOINT_SIZE, BONE_SIZE = 0.014, 0.007  # metres
PRESSED = 1 << FLAG_BITS["trigger"] | 1 << FLAG_BITS["pinching"]
FINGER = ("proximal", "middle", "distal", "tip")
DIGITS = {
    "thumb": ("metacarpal", "proximal", "distal", "tip"),
    **dict.fromkeys(("index", "middle", "ring"), FINGER),
    "pinky": ("metacarpal", *FINGER),
}
BONES = [pair for digit, joints in DIGITS.items() for pair in pairwise(("wrist", *(digit + one for one in joints)))]


class Hands:
    """Makes the items for hands and controllers, from the poses that the shim sends for them."""

    def __init__(self) -> None:
        self._joint, self._bone, self._ray = primitives.sphere(), primitives.cylinder(8), props.ray()

    def items(self, placements: Sequence[Placement], style: InputStyle) -> Iterator[Item]:
        """Yields each hand and ray that the style shows. One turns white while it pinches or its trigger is held."""
        hands: dict[tuple[str, str], dict[str, Placement]] = defaultdict(dict)
        for one in placements:
            if (one.flags or 0) & TRACKING_LOST:
                continue
            if style.ray and one.key.startswith("controller."):
                yield Item(self._ray, matrix_of(one.pose), linear_color(_color(one, style), one.opacity))
            elif style.hands and one.key.startswith("hand."):
                hand, _, joint = one.key.rpartition(".")
                hands[one.headset, hand][joint] = one
        for joints in hands.values():
            first = next(iter(joints.values()))
            meshes, matrices = zip(
                *self._pieces({name: one.pose.position for name, one in joints.items()}), strict=True
            )
            tint = linear_color(_color(first, style), first.opacity)
            yield Item(meshes, np.eye(4), tint, model_from_meshes=np.array(matrices), is_worn=True)

    def _pieces(self, joints: dict[str, Vector]) -> Iterator[tuple[Mesh, object]]:
        for position in joints.values():
            yield self._joint, matrix_of(Pose(position), JOINT_SIZE)
        for start, end in BONES:
            if start in joints and end in joints:
                pose, length = primitives.between(joints[start], joints[end])
                yield self._bone, matrix_of(pose, (BONE_SIZE, length, BONE_SIZE))


def _color(placement: Placement, style: InputStyle) -> str:
    return "#fff" if (placement.flags or 0) & PRESSED else style.color
