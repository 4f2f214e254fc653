"""The shape that a person probably has, given only where their glasses are."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nreal_observer.bridge.matte.view import Pixels, View, u8
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import Pose, Vector

HEAD_CENTRE: Vector = (0.0, 0.0, 0.08)  # behind the glasses
HEAD_RADIUS = 0.1
# The body is a stack of level discs: how far each is from the head's centre down to the floor, and its radius.
# It errs on the thin side, as content that is hidden beside a person looks worse than content over their sleeve.
PROFILE = ((0.05, 0.055), (0.09, 0.06), (0.135, 0.18), (0.2, 0.205), (0.45, 0.18), (0.72, 0.14), (0.985, 0.12))
HIPS = 5  # that disc's number, from 1
MAX_HEAD_HEIGHT = 1.95  # higher than this, they stand on something or the floor's height is wrong
MIN_HEAD_HEIGHT = 0.6
LAID_HEIGHT, LAID_RADIUS = 0.1, 0.6  # glasses this near the anchor's plane and centre are lying on it
NEAREST = 0.3  # metres from the camera
ARMS_DOWN, ARMS_OUT, MIDDLE = 0.3, 0.8, -0.05  # metres beyond the shape
SOFTNESS, COAT = 0.05, 0.08
_TURN = np.linspace(0, 2 * math.pi, 16, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN), 0 * _TURN])
_MARGINS = np.array([0, ARMS_DOWN, ARMS_OUT, MIDDLE])[:, None, None, None]
_DROPS, _RADII = np.array(PROFILE).T
_HEADS = (HEAD_RADIUS + _MARGINS) * _CIRCLE  # facing the camera
_DISCS = (_RADII[:, None, None] + _MARGINS) * _CIRCLE[:, [0, 2, 1]]
_SUBPIXEL_BITS = 3


@dataclass(frozen=True)
class Body:
    centre: Vector  # of the head
    height: float  # of that, above the feet
    view: View

    @cached_property
    def distance(self) -> float:
        return math.dist(self.centre, self.view.anchor_from_camera.position)

    def has_left(self, place: Vector) -> bool:
        """Whether the head is now so far across the picture from there that the picture must have changed."""
        now, then = self.view.seen(np.array([self.centre, place]))
        return bool(np.linalg.norm(np.cross(now, then)) > HEAD_RADIUS * np.linalg.norm(then))

    @cached_property
    def shape(self) -> Pixels:
        return self._drawn([self._rings[0, 0], *(self._rings[0, at : at + 2] for at in range(1, len(PROFILE)))])

    @cached_property
    def clothed(self) -> Pixels:
        """With room for arms and a coat."""
        side = 2 * min(round(COAT * self.view.lens.fx / self.distance), 30) + 1
        return u8(cv2.dilate(self.shape, np.ones((side, side), np.uint8)))

    @cached_property
    def torso(self) -> Pixels:
        """Only its middle, clear of the gaps under the arms."""
        return self._drawn(self._rings[3, at : at + 2] for at in range(1, HIPS))

    @cached_property
    def zone(self) -> Pixels:
        """Where a person who stands at ease may be."""
        return self._drawn([self._rings[1]])

    @cached_property
    def reach(self) -> Pixels:
        return self._drawn([self._rings[2]])

    @cached_property
    def soft(self) -> Pixels:
        width = 2 * round(SOFTNESS * self.view.lens.fx / self.distance / 2) + 1
        return u8(cv2.blur(self.shape, (max(width, 3), max(width, 3))))

    def _drawn(self, pieces: Iterable[np.ndarray]) -> Pixels:
        mask = self.view.blank()
        for points in pieces:
            cv2.fillConvexPoly(mask, cv2.convexHull(points.reshape(-1, 2)), 255, cv2.LINE_8, _SUBPIXEL_BITS)
        return mask

    @cached_property
    def _rings(self) -> np.ndarray:
        """For each margin, the head's outline and then each disc's, in fixed-point pixels."""
        discs = _DISCS + self.centre
        discs[..., 1] -= self.height * _DROPS[:, None]
        seen = np.concatenate([self.view.seen(np.array(self.centre)) + _HEADS, self.view.seen(discs)], axis=1)
        return np.round(self._pixels(seen) * (1 << _SUBPIXEL_BITS)).astype(np.int32)

    def _pixels(self, seen: Floats) -> Floats:
        """A lens's polynomial folds back beyond the picture, so rays out there go on in a straight line."""
        lens = self.view.lens
        rays = seen[..., :2] / np.maximum(seen[..., 2:], 0.05)
        corner = math.hypot(lens.width / lens.fx, lens.height / lens.fy) / 2
        beyond = np.linalg.norm(rays, axis=-1, keepdims=True) / (math.inf if lens.model == "fisheye" else 1.1 * corner)
        beyond = np.maximum(beyond, 1)
        return np.asarray((lens.project(rays / beyond) - (lens.cx, lens.cy)) * beyond + (lens.cx, lens.cy))


def bodies_in(view: View, heads: list[Pose], floor: float) -> list[Body]:
    """Of the glasses that someone in front of the camera may be wearing, nearest first."""
    bodies = []
    for head in heads:
        x, y, z = centre = head.apply(HEAD_CENTRE)
        is_laid_down = y - floor < MIN_HEAD_HEIGHT or (abs(y) < LAID_HEIGHT and math.hypot(x, z) < LAID_RADIUS)
        if not is_laid_down and view.seen(np.array([centre]))[0, 2] > NEAREST:
            bodies.append(Body(centre, min(y - floor, MAX_HEAD_HEIGHT), view))
    return sorted(bodies, key=lambda body: body.distance)
