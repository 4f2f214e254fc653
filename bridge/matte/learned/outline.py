"""One person as the learned matte sees them in one picture."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.pose_model import EYES, SIZE, Inference, Skeleton
from nreal_observer.bridge.matte.view import u8
from nreal_observer.calibration.base.arrays import Floats, Image

HEAD_RADIUS, ABOVE_EYES = 0.14, 0.05  # metres. The disc leaves out the neck


@dataclass(frozen=True)
class Outline:
    """One person's mask, in an upright square window round them. Its images are `SIZE` pixels a side."""

    person: int  # stays the same while they are followed
    window: Crop
    pixels: Image
    mask: Image  # the probability of each pixel, from 0 to 255
    skeleton: Skeleton
    unseen_ns: int = 0  # for how long optical flow alone has carried the mask
    motion: np.ndarray | None = None  # logits from their motion. They stay out of the mask, where they would add up

    @staticmethod
    def of(person: int, rgb: Image, inference: Inference) -> "Outline":
        crop = inference.crop
        window = Crop(crop.x, crop.y, crop.side)
        mask = u8(cv2.convertScaleAbs(np.tanh(inference.logits * np.float32(0.5)), alpha=127.5, beta=127.5))
        mask = u8(cv2.warpAffine(mask, window.map_from(crop, SIZE), (SIZE, SIZE)))
        return Outline(person, window, window_pixels(rgb, window), mask, inference.skeleton).clipped_to(rgb)

    @cached_property
    def area(self) -> float:
        """In the picture's pixels."""
        return int(np.count_nonzero(self.mask > 127)) * (self.window.side / SIZE) ** 2

    @property
    def head_px(self) -> int:
        """The head's radius in the window."""
        return min(round(HEAD_RADIUS * self.skeleton.px_per_m * SIZE / self.window.side), SIZE // 4)

    @cached_property
    def head(self) -> Image:
        """A disc round the head. Dark glasses and hair often match a dark room, so no likeness may cut into it."""
        skeleton, angle = self.skeleton, self.skeleton.crop.angle
        up = ABOVE_EYES * skeleton.px_per_m * np.array([np.sin(angle), -np.cos(angle)])
        x, y = np.round(self.window.from_picture(skeleton.points[EYES].mean(axis=0) + up, SIZE)).astype(int).tolist()
        return u8(cv2.circle(np.zeros_like(self.mask), (x, y), self.head_px, 255, cv2.FILLED))

    def scaled(self, scale: float) -> "Outline":
        """Returns the same outline in a resized picture."""
        skeleton = self.skeleton
        skeleton = replace(skeleton, points=(skeleton.points + 0.5) * scale - 0.5, px_per_m=skeleton.px_per_m * scale)
        return replace(self, window=self.window.scaled(scale), skeleton=skeleton)

    def clipped_to(self, rgb: Image) -> "Outline":
        """Clears the mask beyond the picture's edges, where the model only guesses."""
        corners = self.window.from_picture(np.array([(0, 0), rgb.shape[1::-1]]), SIZE)
        (left, top), (right, bottom) = (np.round(corners) + np.array([[-3], [3]])).clip(0, SIZE).astype(int).tolist()
        mask = np.zeros_like(self.mask)
        mask[top:bottom, left:right] = self.mask[top:bottom, left:right]
        return replace(self, mask=mask)

    def share_inside(self, other: "Outline") -> float:
        """Returns the fraction of this person's mask that the other's covers."""
        theirs = cv2.warpAffine(other.mask, self.window.map_from(other.window, SIZE), (SIZE, SIZE))
        own = self.mask > 127
        return int(np.count_nonzero(own & (theirs > 127))) / max(int(np.count_nonzero(own)), 1)

    def covers(self, point: Floats) -> bool:
        x, y = np.round(self.window.from_picture(point, SIZE)).astype(int).tolist()
        return 0 <= x < SIZE and 0 <= y < SIZE and bool(self.mask[y, x] > 127)

    def whole_mask(self, size: tuple[int, int], scale: float) -> Image:
        """Returns the mask in a whole picture of this size, which is `scale` times the camera's."""
        return u8(cv2.warpAffine(self.mask, self.window.scaled(scale).picture_from_crop(SIZE), size))


def window_pixels(rgb: Image, window: Crop) -> Image:
    return window.cut_from(rgb, SIZE, cv2.BORDER_REPLICATE)
