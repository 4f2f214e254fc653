"""Tells a moving person's pixels from the background's, by whether they move as the background around them does."""

import cv2
import numpy as np

from nreal_observer.bridge.matte.foreground import above, largest_channel
from nreal_observer.bridge.matte.learned.outline import Outline
from nreal_observer.bridge.matte.learned.pose_model import SIZE
from nreal_observer.bridge.matte.view import u8

SAMPLES = np.s_[4::8, 4::8]
MIN_SAMPLES = 40
NOISE_MULTIPLE, MIN_NOISE_LEVELS = 2.5, 2
WEIGHT, LEAST, MOST = 2.0, -1.0, 1.5
_POINTS = np.dstack([*np.indices((SIZE, SIZE), np.float32)[::-1]])[SAMPLES]


def motion_logits(outline: Outline, other: Outline, sources: np.ndarray) -> np.ndarray | None:
    """Returns the evidence for each pixel being the person's, or None if they do not move against the background.

    `sources` is the optical flow: each pixel's place in `other`, which is the same person in another picture.
    """
    near = cv2.dilate(above(outline.mask[SAMPLES], 30), np.ones((3, 3), np.uint8)) > 0
    if np.count_nonzero(~near) < MIN_SAMPLES:
        return None
    background, _ = cv2.estimateAffine2D(
        _POINTS[~near], sources[SAMPLES][~near], ransacReprojThreshold=0.7, maxIters=50
    )
    if background is None:
        return None
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pixels, mask = (
        u8(cv2.warpAffine(image, background, (SIZE, SIZE), flags=flags, borderMode=cv2.BORDER_REPLICATE))
        for image in (other.pixels, other.mask)
    )
    errors = cv2.blur(largest_channel(cv2.absdiff(pixels, outline.pixels)), (3, 3))
    around = errors[SAMPLES][near & (outline.mask[SAMPLES] < 30) & (mask[SAMPLES] < 30)]
    inside = errors[SAMPLES][outline.mask[SAMPLES] > 127]
    if not (around.size and inside.size):
        return None
    limit = NOISE_MULTIPLE * (float(np.median(around)) + MIN_NOISE_LEVELS)
    table = np.log((np.arange(256, dtype=np.float32) + 1) / limit).clip(LEAST, MOST)
    # Someone who keeps still matches the background too, and must not be doubted for that.
    if not (strength := min(2 * float(np.mean(inside > limit)), 1)):
        return None
    logits = cv2.LUT(errors, table * np.float32(WEIGHT * strength))
    # Background that the person has just uncovered differs too, and a plain garment may match itself.
    doubt = np.where(logits > 0, mask & ~above(outline.mask, 127), mask >> 1)
    return np.asarray(cv2.multiply(logits, ~doubt, scale=1 / 255, dtype=cv2.CV_32F))
