"""Generates footage of people with known silhouettes in a cluttered room, with OpenCV and not our renderer."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.scene.matte_style import MatteStyle
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.pnp import Located
from support.footage import view_from

FRAME_NS = 33_333_333
SKIN = (205, 150, 120)


@dataclass(frozen=True)
class Person:
    """A flat figure of capsules that stands at (x, z) and faces +Z."""

    x: float
    z: float = 0.0
    arm: float = 0.3  # radians from hanging down
    shirt: tuple = (170, 50, 60)
    trousers: tuple = (40, 55, 110)

    @property
    def head(self):
        """The pose of their glasses."""
        return Pose((self.x, 1.62, self.z + 0.08), (0, 1, 0, 0))

    def limbs(self):
        """Yields each limb's two ends, as x and y from the feet, then its radius and its colour."""
        for side in (-1, 1):
            yield (0.09 * side, 0.85), (0.13 * side, 0.07), 0.07, self.trousers
            hand = (side * (0.2 + 0.6 * np.sin(self.arm)), 1.38 - 0.6 * np.cos(self.arm))
            yield (0.2 * side, 1.38), hand, 0.045, self.shirt
            yield (0.06 * side, 1.33), (0.05 * side, 0.95), 0.12, self.shirt
        yield (0, 1.64), (0, 1.54), 0.09, SKIN


@dataclass
class Room:
    """A textured room and the camera that films it."""

    size: tuple = (640, 360)
    position: tuple = (0.0, 1.5, 3.6)
    target: tuple = (0.0, 0.85, 0.0)
    noise: float = 3.0
    grain: float = 7.0  # of the wall and the floor
    shadow: float = 0.65  # the fraction of the light that is left in a shadow
    plain: tuple | None = None  # one colour, in place of the clutter

    @cached_property
    def located(self):
        width, height = self.size
        rvec, _ = view_from(self.position, self.target)
        rotation = Rotation.from_rotvec(rvec.ravel()).inv() * Rotation.from_euler("x", 180, degrees=True)
        lens = Lens.centred(width, height, 0.78 * max(self.size))
        return Located(Pose(self.position, tuple(rotation.as_quat().tolist())), lens, 0.2, 4)

    def project(self, points):
        view = view_from(self.position, self.target)
        return cv2.projectPoints(np.array(points, float), *view, self.located.lens.matrix, None)[0].reshape(-1, 2)

    @cached_property
    def empty(self):
        """The picture of a wall 2 m behind the origin and the floor before it, both with clutter on them."""
        if self.plain:
            return np.full((*self.size[::-1], 3), self.plain, np.uint8)
        random = np.random.default_rng(1)
        picture = np.zeros((*self.size[::-1], 3), np.uint8)
        wall = [(-8, 6, -2), (8, 6, -2), (8, 0, -2), (-8, 0, -2)]
        floor = [(-8, 0, -2), (8, 0, -2), (8, 0, 2.5), (-8, 0, 2.5)]
        for corners, color in ((wall, (190, 185, 170)), (floor, (150, 130, 105))):
            grain = cv2.resize(random.normal(0, self.grain, (150, 400)), (1600, 600))
            texture = np.clip(grain[..., None] + color, 0, 255).astype(np.uint8)
            for x, y, width, height in random.integers((0, 0, 10, 10), (1600, 600, 60, 60), (120, 4)).tolist():
                cv2.rectangle(texture, (x, y, width, height), random.integers(30, 256, 3).tolist(), -1)
            source = np.float32([(0, 0), (1599, 0), (1599, 599), (0, 599)])
            warp = cv2.getPerspectiveTransform(source, self.project(corners).astype(np.float32))
            cv2.warpPerspective(texture, warp, self.size, picture, borderMode=cv2.BORDER_TRANSPARENT)
        return picture

    @cached_property
    def _noise(self):
        width, height = self.size
        return np.random.default_rng(2).normal(0, self.noise, (height + 64, width + 64, 3)).astype(np.float32)

    def shoot(self, people=(), frame=0, gain=1.0):
        """Returns a picture, and the number of the person who is seen at each pixel, from 1."""
        picture, labels = self.empty.copy(), np.zeros(self.size[::-1], np.uint8)
        for person in people:
            shade = np.zeros_like(labels)
            spots = [(person.x + x, 0, person.z + z) for x, z in ((-0.25, -0.1), (-0.2, 0.2), (0.9, 0.9), (1.2, 0.5))]
            cv2.fillConvexPoly(shade, self.project(spots).round().astype(np.int32), round(255 * (1 - self.shadow)))
            picture = cv2.multiply(picture, cv2.cvtColor(~cv2.blur(shade, (5, 5)), cv2.COLOR_GRAY2RGB), scale=1 / 255)
        for label, person in sorted(enumerate(people, 1), key=lambda entry: entry[1].z):
            for start, end, radius, color in person.limbs():
                turn = np.linspace(0, 2 * np.pi, 16)
                ring = radius * np.column_stack([np.cos(turn), np.sin(turn)])
                flat = np.concatenate([ring + start, ring + end])
                pixels = self.project([(person.x + x, y, person.z) for x, y in flat])
                hull = cv2.convexHull((pixels * 16).round().astype(np.int32))
                cv2.fillConvexPoly(picture, hull, color, cv2.LINE_8, 4)
                cv2.fillConvexPoly(labels, hull, label, cv2.LINE_8, 4)
        x, y = np.random.default_rng(frame).integers(0, 64, 2)
        noise = self._noise[y : y + self.size[1], x : x + self.size[0]]
        exposed = cv2.transform(cv2.GaussianBlur(picture, (3, 3), 0.7), np.diag(np.ones(3) * gain))
        return cv2.add(exposed, noise, dtype=cv2.CV_8U), labels


def alpha_of(cutouts, size):
    alpha = np.zeros(size[::-1], np.uint8)
    for cutout in cutouts:
        alpha[cutout.area.slices] = np.maximum(alpha[cutout.area.slices], cutout.alpha)
    return alpha


def iou(found, truth):
    return np.count_nonzero(found & truth) / max(np.count_nonzero(found | truth), 1)


class MatteHarness:
    """Shows a room's pictures to a `PersonMatte` one after another, and keeps the last one's result."""

    def __init__(self, style=None, room=None, finder=None):
        self.room, self.warnings, self.frame = room or Room(), [], 0
        self.matte = PersonMatte(style or MatteStyle(), self.warnings.append, finder)

    def show(self, people=(), heads=None, gain=1.0, located=None, wanted=None, step=1, hands=()):
        """Shows one picture, and returns the matte's IoU. The head poses are the people's own unless given."""
        rgb, self.labels = self.room.shoot(people, self.frame, gain)
        heads = [person.head for person in people] if heads is None else heads
        wanted = wanted or Rectangle(0, 0, *self.room.size)
        self.cutouts = self.matte.cutouts(
            rgb, self.frame * FRAME_NS, located or self.room.located, heads, 0, wanted, hands
        )
        self.frame += step
        self.alpha = alpha_of(self.cutouts, self.room.size)
        return iou(self.alpha > 127, self.labels > 0)

    def wait(self, seconds, people=(), **options):
        """Shows the same people for a while, at about four pictures a second. Returns each IoU."""
        return [self.show(people, step=7, **options) for _ in range(round(seconds * 30 / 7))]
