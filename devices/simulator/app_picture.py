"""Draws a simulated app's content for a spectator's camera, and packs it as the shim does."""

import binascii
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.geometry.axes import OPENCV_FROM_CAMERA
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, Vector
from nreal_observer.devices.app_view.packed_frame import DEPTH_STEP, FARTHEST, STAMP_COLUMNS, STAMP_ROWS

Rgb = tuple[int, int, int]
NEAR = 0.1  # metres; nothing nearer is drawn
TEXT_PX = 64


class _Patch(NamedTuple):
    left: int
    top: int
    rgba: NDArray[np.float32]  # premultiplied, from 0 to 255
    depth: NDArray[np.float32] | None = None  # as in Unity, only opaque things have one


@dataclass(frozen=True)
class Ball:
    """An opaque, unlit sphere."""

    position: Vector
    radius: float
    color: Rgb

    def draw(self, camera_from_world: Pose, lens: Lens) -> _Patch | None:
        centre = np.array(camera_from_world.apply(self.position))
        if (found := _distances_from_rays(centre, self.radius, lens)) is None:
            return None
        left, top, distances = found
        coverage = ((self.radius - distances) * float(lens.fx / centre[2]) + 0.5).clip(0, 1)
        depth = centre[2] - np.sqrt((self.radius**2 - distances**2).clip(0))
        return _Patch(left, top, coverage[..., None] * np.array([*self.color, 255], np.float32), depth)


@dataclass(frozen=True)
class Glow:
    """A soft, round, additive light, such as one particle."""

    position: Vector
    radius: float
    color: Rgb

    def draw(self, camera_from_world: Pose, lens: Lens) -> _Patch | None:
        found = _distances_from_rays(np.array(camera_from_world.apply(self.position)), self.radius, lens)
        if found is None:
            return None
        left, top, distances = found
        strength = (1 - distances / self.radius).clip(0) ** 2
        return _Patch(left, top, strength[..., None] * np.array([*self.color, 0], np.float32))


@dataclass(frozen=True)
class Sign:
    """One line of white text on a translucent panel. It reads from the +Z side of its pose."""

    pose: Pose
    text: str
    height: float  # metres

    @property
    def position(self) -> Vector:
        return self.pose.position

    def draw(self, camera_from_world: Pose, lens: Lens) -> _Patch | None:
        texture = _sign_texture(self.text)
        rows, columns, _ = texture.shape
        x, y, pose = self.height * columns / rows / 2, self.height / 2, camera_from_world @ self.pose
        corners = np.array([pose.apply(corner) for corner in ((-x, y, 0), (x, y, 0), (x, -y, 0), (-x, -y, 0))])
        if corners[:, 2].min() < NEAR:
            return None
        pixels = lens.project(corners[:, :2] / corners[:, 2:])
        low, high = (side.astype(int).clip(0, (lens.width, lens.height)) for side in (pixels.min(0), pixels.max(0) + 2))
        if (high <= low).any() or cv2.contourArea(pixels.astype(np.float32)) < 1:
            return None
        outline = np.array([(0, 0), (columns, 0), (columns, rows), (0, rows)], np.float32) - 0.5
        matrix = cv2.getPerspectiveTransform(outline, (pixels - low).astype(np.float32))
        return _Patch(low[0], low[1], cv2.warpPerspective(texture, matrix, (high - low).tolist()).astype(np.float32))


Drawable = Ball | Glow | Sign


class PackedPicture(NamedTuple):
    """The packed frame of docs/reference/app-view-protocol.md. Most of it is grey, which is quicker to convert."""

    grey: Image
    coloured: list[tuple[int, int, Image]]  # the left, top and pixels of the other parts. All their sides are even

    def to_rgb(self) -> Image:
        rgb = np.asarray(cv2.cvtColor(self.grey, cv2.COLOR_GRAY2RGB), np.uint8)
        for left, top, part in self.coloured:
            rgb[top : top + part.shape[0], left : left + part.shape[1]] = part
        return rgb


def draw_packed(number: int, things: Iterable[Drawable], world_from_camera: Pose, lens: Lens) -> PackedPicture:
    width, height, camera_from_world = lens.width, lens.height, OPENCV_FROM_CAMERA @ world_from_camera.inverse()
    far_first = sorted(things, key=lambda thing: -camera_from_world.apply(thing.position)[2])
    patches = [patch for thing in far_first if (patch := thing.draw(camera_from_world, lens))]
    grey = np.zeros((height * 9 // 4, width), np.uint8)
    depth, stamp = np.split(grey[2 * height :], [width // DEPTH_STEP], axis=1)
    data = number.to_bytes(4)
    cells = np.zeros((STAMP_ROWS, STAMP_COLUMNS), np.uint8)
    bits = np.unpackbits(np.frombuffer(data + binascii.crc_hqx(data, 0xFFFF).to_bytes(2), np.uint8))
    cells[0, 4:8], cells[1:] = 255, 255 * bits.reshape(-1, STAMP_COLUMNS)
    stamp[:] = cv2.resize(cells, stamp.shape[::-1], interpolation=cv2.INTER_NEAREST)
    red = np.zeros((len(stamp) // STAMP_ROWS, stamp.shape[1] // 4, 3), np.uint8)
    red[..., 0] = 255
    coloured = [(width - stamp.shape[1] // 2, 2 * height, red)]
    if patches:
        left, top = min(patch.left for patch in patches) & ~1, min(patch.top for patch in patches) & ~1
        right = max(patch.left + patch.rgba.shape[1] for patch in patches) + 1 & ~1
        bottom = max(patch.top + patch.rgba.shape[0] for patch in patches) + 1 & ~1
        coloured.append((left, top, colour := np.zeros((bottom - top, right - left, 3), np.uint8)))
        for patch in patches:
            _paint(patch, colour[patch.top - top :, patch.left - left :], grey[height:], depth)
        depth[:] = cv2.dilate(depth, np.ones((3, 3), np.uint8))
    return PackedPicture(grey, coloured)


def _paint(patch: _Patch, colour: Image, alpha: Image, depth: Image) -> None:
    """`colour` starts at the patch's own top left corner."""
    left, top, rgba, metres = patch
    (height, width, _), opacity = rgba.shape, rgba[..., 3]
    colour, alpha = colour[:height, :width], alpha[top : top + height, left : left + width]
    if not opacity.any():
        colour[:] = cv2.add(colour, cv2.convertScaleAbs(rgba[..., :3]))
        return
    transparency = 1 - opacity / 255
    colour[:] = cv2.convertScaleAbs(rgba[..., :3] + transparency[..., None] * colour)
    alpha[:] = (opacity + transparency * alpha).round()
    if metres is not None:
        rows, columns = np.nonzero(opacity > 127)
        grey = np.clip((1 + np.log2(FARTHEST / metres[rows, columns])) / 8, 1 / 8, 1)
        depth[(rows + top) // DEPTH_STEP, (columns + left) // DEPTH_STEP] = (255 * grey).round()


def _distances_from_rays(centre: Floats, radius: float, lens: Lens) -> tuple[int, int, NDArray[np.float32]] | None:
    """Returns the top left of the pixels around a sphere, and how far each pixel's ray passes from its centre."""
    if centre[2] - radius < NEAR:
        return None
    box = centre + radius * np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
    pixels = lens.project(box[:, :2] / box[:, 2:])
    low, high = (side.astype(int).clip(0, (lens.width, lens.height)) for side in (pixels.min(0), pixels.max(0) + 2))
    if (high <= low).any():
        return None
    x = (np.arange(low[0], high[0], dtype=np.float32) - lens.cx) / lens.fx
    y = (np.arange(low[1], high[1], dtype=np.float32)[:, None] - lens.cy) / lens.fy
    a, b, c = centre.tolist()
    cross_squared = (y * c - b) ** 2 + (a - x * c) ** 2 + (x * b - y * a) ** 2
    return int(low[0]), int(low[1]), np.sqrt(cross_squared / (x * x + y * y + 1), dtype=np.float32)


@lru_cache(maxsize=8)
def _sign_texture(text: str) -> Image:
    font, scale, thickness = cv2.FONT_HERSHEY_DUPLEX, 1.2, 2
    (width, height), _ = cv2.getTextSize(text, font, scale, thickness)
    ink = np.zeros((TEXT_PX, width + TEXT_PX), np.uint8)
    cv2.putText(ink, text, (TEXT_PX // 2, (TEXT_PX + height) // 2 - 4), font, scale, 255, thickness, cv2.LINE_AA)
    cv2.rectangle(ink, (1, 1), (ink.shape[1] - 2, TEXT_PX - 2), 170, 2)
    share = ink[..., None] / 255
    return np.asarray(cv2.GaussianBlur(255 * share + (1 - share) * (12, 50, 110, 170), (3, 3), 0.6), np.uint8)
