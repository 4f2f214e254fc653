"""The silhouette that a person probably has, given only the pose of their glasses."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nreal_observer.bridge.matte.view import MatteView, u8
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.pose import Pose, Vector

HEAD_CENTRE: Vector = (0.0, 0.0, 0.08)  # behind the glasses
HEAD_RADIUS = 0.1
# The body is a stack of level discs. Each has its fraction of the way from head to floor, and its radius in metres.
# The shape errs on the thin side: content that is hidden beside a person looks worse than content over their sleeve.
PROFILE = ((0.05, 0.055), (0.09, 0.06), (0.135, 0.18), (0.2, 0.205), (0.45, 0.18), (0.72, 0.14), (0.985, 0.12))
HIPS = 5  # the number of the disc at the hips, from 1
MAX_HEAD_HEIGHT = 1.95  # if it is higher, the person stands on something or the floor's height is wrong
MIN_HEAD_HEIGHT = 0.6
LAID_DOWN_HEIGHT, LAID_DOWN_RADIUS = 0.1, 0.6  # glasses this near the anchor's plane and centre are lying on it
MIN_DISTANCE = 0.3  # metres from the camera
ARMS_DOWN, ARMS_OUT, TORSO = 0.3, 0.8, -0.05  # margins in metres, which are added to every radius
SOFTNESS, COAT = 0.05, 0.08  # metres: the width of the soft edge, and the margin for clothes
_ANGLES = np.linspace(0, 2 * math.pi, 16, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES])
_MARGINS = np.array([0, ARMS_DOWN, ARMS_OUT, TORSO])[:, None, None, None]
_DROPS, _RADII = np.array(PROFILE).T
_HEADS = (HEAD_RADIUS + _MARGINS) * _CIRCLE  # facing the camera
_DISCS = (_RADII[:, None, None] + _MARGINS) * _CIRCLE[:, [0, 2, 1]]
_SUBPIXEL_BITS = 3


@dataclass(frozen=True)
class BodyShape:
    """A generic standing body under one head pose, with masks of it at several margins."""

    centre: Vector  # of the head
    height: float  # of the head's centre, above the feet
    view: MatteView

    @cached_property
    def distance(self) -> float:
        return math.dist(self.centre, self.view.anchor_from_camera.position)

    def has_left(self, position: Vector) -> bool:
        """Tells whether the head is so far across the picture from `position` that the picture must have changed."""
        now, then = self.view.to_camera(np.array([self.centre, position]))
        return bool(np.linalg.norm(np.cross(now, then)) > HEAD_RADIUS * np.linalg.norm(then))

    @cached_property
    def silhouette(self) -> Image:
        return self._fill_hulls([self._rings[0, 0], *(self._rings[0, at : at + 2] for at in range(1, len(PROFILE)))])

    @cached_property
    def padded(self) -> Image:
        """The silhouette with a margin for arms and a coat."""
        side = 2 * min(round(COAT * self.view.lens.fx / self.distance), 30) + 1
        return u8(cv2.dilate(self.silhouette, np.ones((side, side), np.uint8)))

    @cached_property
    def torso(self) -> Image:
        """The middle of the torso, which stays clear of the gaps under the arms."""
        return self._fill_hulls(self._rings[3, at : at + 2] for at in range(1, HIPS))

    @cached_property
    def head(self) -> Image:
        return self._fill_hulls([self._rings[0, 0]])

    @cached_property
    def zone(self) -> Image:
        """The area that a person may cover with their arms down."""
        return self._fill_hulls([self._rings[1]])

    @cached_property
    def reach(self) -> Image:
        """The area that a person may cover with their arms stretched out."""
        return self._fill_hulls([self._rings[2]])

    @cached_property
    def feathered(self) -> Image:
        """The silhouette with a soft edge, which serves as the matte when nothing better is known."""
        width = 2 * round(SOFTNESS * self.view.lens.fx / self.distance / 2) + 1
        return u8(cv2.blur(self.silhouette, (max(width, 3), max(width, 3))))

    def _fill_hulls(self, pieces: Iterable[np.ndarray]) -> Image:
        mask = self.view.blank()
        for points in pieces:
            cv2.fillConvexPoly(mask, cv2.convexHull(points.reshape(-1, 2)), 255, cv2.LINE_8, _SUBPIXEL_BITS)
        return mask

    @cached_property
    def _rings(self) -> np.ndarray:
        """For each margin, the head's circle and then each disc's, in fixed-point pixels."""
        discs = _DISCS + self.centre
        discs[..., 1] -= self.height * _DROPS[:, None]
        heads = self.view.to_camera(np.array(self.centre)) + _HEADS
        points = np.concatenate([heads, self.view.to_camera(discs)], axis=1)
        return np.round(self.view.pixels_of(points) * (1 << _SUBPIXEL_BITS)).astype(np.int32)


def bodies_in(view: MatteView, heads: list[Pose], floor: float) -> list[BodyShape]:
    """Returns a body for each headset that someone in front of the camera may be wearing, the nearest first."""
    bodies = []
    for head in heads:
        x, y, z = centre = head.apply(HEAD_CENTRE)
        is_on_anchor = abs(y) < LAID_DOWN_HEIGHT and math.hypot(x, z) < LAID_DOWN_RADIUS
        is_laid_down = is_on_anchor or y - floor < MIN_HEAD_HEIGHT
        if not is_laid_down and view.to_camera(np.array([centre]))[0, 2] > MIN_DISTANCE:
            bodies.append(BodyShape(centre, min(y - floor, MAX_HEAD_HEIGHT), view))
    return sorted(bodies, key=lambda body: body.distance)
