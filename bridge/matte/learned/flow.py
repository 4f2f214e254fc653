"""Carries a person's mask from one picture to another by optical flow, which steadies it without a trail."""

from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.bridge.matte.foreground import largest_channel
from nreal_observer.bridge.matte.learned.crop import Crop
from nreal_observer.bridge.matte.learned.motion import motion_logits
from nreal_observer.bridge.matte.learned.outline import Outline, window_pixels
from nreal_observer.bridge.matte.learned.pose_model import SIZE
from nreal_observer.bridge.matte.view import u8
from nreal_observer.calibration.base.arrays import Image

FINEST_LEVEL = 2
MATCH_LEVELS = 20  # where the flow leaves a difference like this, it is not trusted
MIN_CARRIED_TRUST = 0.15
_TRUST = np.exp(-((np.arange(256) / MATCH_LEVELS) ** 2)).astype(np.float32)
_GRID = np.dstack([*np.indices((SIZE, SIZE), np.float32)[::-1]])


class MaskFlow:
    """Dense optical flow between two windows on the same person."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(FINEST_LEVEL)

    def blend(self, outline: Outline, other: Outline, weight: float) -> Outline:
        """Mixes another picture's mask into an outline, by up to `weight`, wherever the two pictures match."""
        if not weight:
            return outline
        sources = self._sources(outline.pixels, other.pixels)
        share = _trust(outline.pixels, other.pixels, sources) * np.float32(weight)
        blended = replace(
            outline, mask=u8(cv2.blendLinear(_remap(other.mask, sources), outline.mask, share, 1 - share))
        )
        if (motion := motion_logits(blended, other, sources)) is None:
            return blended
        return replace(blended, motion=motion if outline.motion is None else (motion + outline.motion) / 2)

    def carry(self, outline: Outline, rgb: Image, window: Crop) -> Outline:
        """Moves an outline into another picture, where the person is expected in `window`.

        The mask is empty if nothing there looks like them, as after a cut.
        """
        pixels = window_pixels(rgb, window)
        sources = self._sources(pixels, outline.pixels)
        mask, skeleton = _remap(outline.mask, sources), outline.skeleton
        inside = mask[::4, ::4] > 127
        if not inside.any() or _trust(pixels, outline.pixels, sources)[::4, ::4][inside].mean() < MIN_CARRIED_TRUST:
            mask = np.zeros_like(mask)
        else:
            before, after = (grid[::4, ::4][inside].astype(np.float64) for grid in (sources, _GRID))
            shifts = window.to_picture(after, SIZE) - outline.window.to_picture(before, SIZE)
            skeleton = skeleton.moved(np.median(shifts, axis=0))
        return replace(outline, window=window, pixels=pixels, mask=mask, skeleton=skeleton, motion=None).clipped_to(rgb)

    def _sources(self, pixels: Image, other: Image) -> np.ndarray:
        """Returns, for each of `pixels`, its place in `other`."""
        greys = [cv2.cvtColor(one, cv2.COLOR_RGB2GRAY) for one in (pixels, other)]
        return np.asarray(self._flow.calc(*greys, None) + _GRID)  # type: ignore[call-overload]


def _trust(pixels: Image, other: Image, sources: np.ndarray) -> np.ndarray:
    difference = largest_channel(cv2.absdiff(_remap(other, sources), pixels))
    return cv2.LUT(cv2.blur(difference, (5, 5)), _TRUST)


def _remap(image: Image, sources: np.ndarray) -> Image:
    return u8(cv2.remap(image, sources, None, cv2.INTER_LINEAR))
