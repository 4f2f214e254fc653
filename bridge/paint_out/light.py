"""Lights the painted surface as the real one round it is lit in each frame."""

from typing import Any

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from nreal_observer.bridge.paint_out.masks import DARK_OFFSET, contrast, log_colours, samples
from nreal_observer.calibration.base.arrays import Floats, Image

# The limits are changes of log colour, against those of the whole ring.
DARKEST, BRIGHTEST_LIGHT, HUE_RANGE = 0.25, 0.35, 0.04
LEAST_SURFACE = 0.1  # a share of the ring
GLOSS_REACH = 0.05  # the share of the area's size for which a reflection on the surface is continued


def spread(values: MatLike, weights: MatLike, blur_px: float = 0) -> Floats:
    """Interpolates three channels smoothly from where they have weight, by a push-pull pyramid."""
    levels = [cv2.merge([cv2.multiply(values, cv2.merge([weights] * 3)), weights])]
    while max(levels[-1].shape[:2]) > 2:
        levels.append(cv2.pyrDown(levels[-1]))
    total = levels[-1].sum(axis=(0, 1))
    result: NDArray[Any] = np.broadcast_to(total[:3] / max(total[3], 1e-12), (*levels[-1].shape[:2], 3)).astype(
        np.float32
    )
    for number, level in reversed(list(enumerate(levels[:-1]))):
        result = cv2.pyrUp(result, dstsize=level.shape[1::-1])
        if 2**number >= blur_px:
            own = level[..., 3:]
            result += (level[..., :3] - own * result) / (own + np.float32(0.02))
    return np.asarray(result)


class Lighting:
    """Follows the light on one patch from frame to frame."""

    def __init__(self) -> None:
        self._usual: Floats = np.zeros(3, np.float32)  # the log ratio of the picture to the fill

    def relit(self, picture: Image, fill: Image, ring: Image, bare_paper: Image) -> Floats:
        """Returns the fill with the exposure, shadows and gloss that the picture has on the ring round the paper."""
        seen, expected = log_colours(picture), log_colours(fill)
        if not ring.any():
            return np.asarray(np.exp(expected + self._usual) - DARK_OFFSET)
        ratios = cv2.blur(seen - expected, (3, 3))
        self._follow(samples(ratios, ring))
        brightness, hue = contrast(changes := ratios - self._usual)
        is_ring, is_matt = ring / np.float32(255), _below(brightness, BRIGHTEST_LIGHT)
        # A thing beside the paper, or the floor beyond a table's edge, has another hue than the surface, or is
        # dark where the paper beside it is not. A shadow falls on both.
        is_surface = _below(hue, HUE_RANGE) * is_matt * _below(_shade(seen, bare_paper) - brightness, DARKEST)
        weights = is_ring * cv2.erode(is_surface, np.ones((3, 3), np.uint8))
        lit: NDArray[Any] = cv2.exp(expected + self._usual + spread(changes, weights, blur_px=2))
        if (is_glossy := is_ring * (1 - cv2.dilate(is_matt, np.ones((5, 5), np.uint8)))).any():
            reach = cv2.blur(is_ring, (round(GLOSS_REACH * max(ring.shape)) * 2 + 1,) * 2)
            gloss = spread((cv2.exp(seen) - lit) * is_glossy[..., None], is_ring, blur_px=2)
            lit += gloss * np.minimum(cv2.GaussianBlur(5 * reach, (0, 0), 3), 1)[..., None]
        return np.asarray(lit - DARK_OFFSET)

    def _follow(self, ratios: Floats) -> None:
        """The white balance changes slowly, so the part of the ring that has kept its hue is the surface."""
        has_kept_hue = contrast(ratios[None] - self._usual)[1][0] < HUE_RANGE
        self._usual = np.median(ratios[has_kept_hue] if has_kept_hue.mean() > LEAST_SURFACE else ratios, axis=0)


def _shade(log_picture: Floats, bare_paper: Image) -> Floats:
    """Returns by how much the nearest paper is darker than the paper's brighter parts, as a log ratio."""
    if not bare_paper.any():
        return np.zeros(1, np.float32)
    brightest = np.percentile(samples(log_picture, bare_paper)[:, 1], 80)
    return np.asarray(spread(log_picture, bare_paper / np.float32(255), blur_px=4)[..., 1] - brightest)


def _below(values: Floats, limit: float) -> Floats:
    """Falls smoothly from 1 to 0 round the limit, so that noise makes no flicker."""
    return np.asarray(np.clip(2 - values * np.float32(1.5 / limit), 0, 1))
