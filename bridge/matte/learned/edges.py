"""Moves a mask's edge onto the picture's own, first by the person's colours and then by a guided filter."""

from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.matte.foreground import above
from nreal_observer.bridge.matte.learned.outline import Outline
from nreal_observer.bridge.matte.learned.pose_model import SIZE
from nreal_observer.bridge.matte.view import u8
from nreal_observer.calibration.base.arrays import Image

MARGIN_PX = 12  # round the mask, in the window's pixels. The background's colours are taken from here
SURE = 230  # a level of the mask
COLOR_BITS, RARE_SHARE, COLOR_WEIGHT = 4, 3e-4, 0.6
SOFTENING_PX = 1.2  # the model is surer of its edge than it should be
GUIDE_BOX, GUIDE_NOISE = (5, 5), 1e-3 * 255**2
CONTRAST = 2.5  # turns a probability into an alpha, whose edge is narrower
_LOGITS = np.log((np.arange(256) + 0.5) / (255.5 - np.arange(256))).astype(np.float32)


def with_evidence(mask: Image, logits: np.ndarray) -> Image:
    """Returns a mask whose odds have been changed by independent evidence."""
    return u8(cv2.convertScaleAbs(np.tanh((cv2.LUT(mask, _LOGITS) + logits) * 0.5), alpha=127.5, beta=127.5))


def refined(outline: Outline, sensitivity: float) -> Outline:
    """Decides the doubtful pixels by whether their colour is commoner in the person or just around them.

    Any evidence from their motion counts too.
    """
    if (box := _box(outline.mask)) is None:
        return outline
    mask = u8(cv2.GaussianBlur(outline.mask[box.slices], (0, 0), SOFTENING_PX))
    red, green, blue = (
        channel.astype(np.uint16) >> 8 - COLOR_BITS for channel in cv2.split(outline.pixels[box.slices])
    )
    bins = red << 2 * COLOR_BITS | green << COLOR_BITS | blue
    is_near = cv2.dilate(above(mask, 127), np.ones((2 * MARGIN_PX + 1,) * 2, np.uint8)) > 0
    inside, outside = (
        np.bincount(chosen, minlength=1 << 3 * COLOR_BITS) / max(len(chosen), 1) + RARE_SHARE
        for chosen in (bins[mask > SURE], bins[is_near & (mask < 255 - SURE)])
    )
    logits = (COLOR_WEIGHT * np.log(inside / outside) + 4 * (sensitivity - 0.5)).astype(np.float32)
    whole = np.zeros_like(outline.mask)
    motion = 0 if outline.motion is None else outline.motion[box.slices]
    evidence = np.asarray(cv2.blur(logits.take(bins), (3, 3))) + motion
    np.maximum(evidence, 0, out=evidence, where=outline.head[box.slices] > 0)
    whole[box.slices] = with_evidence(mask, evidence)
    return replace(outline, mask=whole)


def full_size_alpha(
    outline: Outline, rgb: Image, wanted: Rectangle, *, is_guided: bool
) -> tuple[Rectangle, Image] | None:
    """Returns the part of `wanted` that the person is in, and their alpha there in the camera's own pixels.

    With `is_guided`, it is a fast guided filter: a linear map from colour to alpha is fitted in the window,
    and applied at full size.
    """
    if (box := _box(outline.mask)) is None:
        return None
    picture_from_box = outline.window.picture_from_crop(SIZE)
    picture_from_box[:, 2] += picture_from_box[:, :2] @ (box.left, box.top)
    (left, top), (right, bottom) = (np.array([(0, 0, 1), (*box.size, 1)]) @ picture_from_box.T).astype(int).tolist()
    area = Rectangle(left, top, right, bottom).within(Rectangle(0, 0, *rgb.shape[1::-1]))
    if not (area and (area := area.within(wanted))):
        return None
    picture_from_box[:, 2] -= (area.left, area.top)
    mask = outline.mask[box.slices]
    *gains, alpha = (
        cv2.warpAffine(plane, picture_from_box, area.size, borderMode=cv2.BORDER_REPLICATE)
        for plane in (_fit_guide(outline.pixels[box.slices], mask) if is_guided else [mask])
    )
    for channel, gain in enumerate(gains):
        cv2.accumulateProduct(gain, cv2.extractChannel(rgb[area.slices], channel).astype(np.float32), alpha)
    result = u8(cv2.addWeighted(alpha, CONTRAST, alpha, 0, 127.5 * (1 - CONTRAST), dtype=cv2.CV_8U))
    return (area, result) if cv2.countNonZero(result) else None


def _fit_guide(pixels: Image, mask: Image) -> list[np.ndarray]:
    """Returns each channel's gain and then the offset, which together give the mask from the colours near a pixel."""

    def mean(plane: np.ndarray) -> np.ndarray:
        return cv2.blur(plane, GUIDE_BOX)

    target, channels = mask.astype(np.float32), cv2.split(pixels.astype(np.float32))
    target_mean, means = mean(target), [mean(channel) for channel in channels]
    red, green, blue = (channel * channel for channel in channels)
    variance = mean(red + green + blue) - sum(one * one for one in means) + GUIDE_NOISE
    gains = [(mean(one * target) - own * target_mean) / variance for one, own in zip(channels, means, strict=True)]
    offset = target_mean - sum(gain * own for gain, own in zip(gains, means, strict=True))
    return [mean(plane) for plane in (*gains, offset)]


def _box(mask: Image) -> Rectangle | None:
    left, top, width, height = cv2.boundingRect(above(mask, 64))
    box = Rectangle(left - MARGIN_PX, top - MARGIN_PX, left + width + MARGIN_PX, top + height + MARGIN_PX)
    return box.within(Rectangle(0, 0, SIZE, SIZE)) if width else None
