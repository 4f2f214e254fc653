"""Tells a person from their shadow, which differs from the empty room just as they do."""

import cv2
import numpy as np

from nreal_observer.bridge.matte.evidence import SQUARE_3, Evidence, above, largest_channel
from nreal_observer.bridge.matte.view import Pixels, u8

UNCHANGED = 128  # the ratio of the picture's brightness to the room's is kept in a byte
DARKEST, LIGHTEST = 0.42, 1.75  # lighter, where the plate holds a shadow that has gone
TINT_LEVELS, TINT_SHARE = 4.0, 0.07
SAME_CLOTH, CLOTH_SHARE = np.ones(13), 0.1  # ratios this close, over this much of the body, are a garment's
TEXTURE_LOST = 0.5  # by compression, against what is left
CRUMB_SHARE = 0.04
WHOLE_PERSON = 2.6  # times as tall as their trunk is wide


def without_shadow(blob: Pixels, evidence: Evidence, shape: Pixels | None) -> Pixels:
    """A shadow keeps the floor's hue and texture. Plain grey cloth on plain grey does too, so shape decides there."""
    left, top, width, height = cv2.boundingRect(blob)
    if evidence.room is None or not width:
        return blob
    window = np.s_[top : top + height, left : left + width]
    shaded, ratio = _shaded(evidence.picture[window], evidence.room[window], evidence.noise)
    shaded &= blob[window]
    # Compression leaves specks in a shadow, and thin lines along the floor's own edges.
    near_shade, near_blob = (cv2.blur(mask, (7, 7)) for mask in (shaded, blob[window]))
    is_speck = u8(cv2.compare(near_shade, cv2.convertScaleAbs(near_blob, alpha=0.5), cv2.CMP_GT))
    sure = u8(cv2.morphologyEx(blob[window] & ~(shaded | is_speck), cv2.MORPH_OPEN, SQUARE_3))
    core = _trunk(blob[window], sure) if shape is None else shape[window]
    kept = u8(cv2.dilate(sure, SQUARE_3)) | core
    counts = np.convolve(cv2.calcHist([ratio], [0], core & shaded, [256], [0, 256]).ravel(), SAME_CLOTH, "same")
    is_cloth = counts > CLOTH_SHARE * cv2.countNonZero(core)
    if is_cloth.any():
        alike = cv2.LUT(ratio, is_cloth.astype(np.uint8) * 255)
        kept |= u8(cv2.dilate(cv2.morphologyEx(alike, cv2.MORPH_OPEN, SQUARE_3), SQUARE_3))
    person = np.zeros_like(blob)
    person[window] = _without_crumbs(blob[window] & kept)
    return person


def _without_crumbs(mask: Pixels) -> Pixels:
    """A shadow's darkest spots are left over, as small pieces at the height of the feet."""
    least, shins = CRUMB_SHARE * cv2.countNonZero(mask), 0.75 * len(mask)
    pieces = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    crumbs = [piece for piece in pieces if cv2.contourArea(piece) < least and cv2.boundingRect(piece)[1] > shins]
    return u8(cv2.drawContours(mask, crumbs, -1, 0, cv2.FILLED))


def _shaded(picture: Pixels, room: Pixels, noise: float) -> tuple[Pixels, Pixels]:
    now, then = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (picture, room))
    ratio = u8(cv2.divide(now, then, scale=UNCHANGED))
    dimmed = cv2.multiply(room, cv2.cvtColor(ratio, cv2.COLOR_GRAY2RGB), scale=1 / UNCHANGED)
    tint = largest_channel(cv2.absdiff(picture, dimmed))
    shaded = u8(cv2.compare(tint, cv2.convertScaleAbs(now, alpha=TINT_SHARE, beta=TINT_LEVELS + noise), cv2.CMP_LE))
    shaded &= above(ratio, DARKEST * UNCHANGED) & ~above(ratio, LIGHTEST * UNCHANGED)
    # A median follows a shadow's edge, hard or soft, but not texture that has been covered or brought in.
    texture = cv2.multiply(cv2.absdiff(ratio, cv2.medianBlur(ratio, 5)), then, scale=4 / UNCHANGED)
    own = cv2.absdiff(now, cv2.medianBlur(now, 5))
    excess = cv2.subtract(cv2.blur(texture, (5, 5)), cv2.convertScaleAbs(cv2.blur(own, (5, 5)), alpha=4 * TEXTURE_LOST))
    return shaded & ~above(u8(excess), 4 * (1.5 + noise)), ratio


def _trunk(blob: Pixels, sure: Pixels) -> Pixels:
    """With no head to go by: the blob's tallest columns, down to the shins. Below those it may be shadow."""
    heights = np.count_nonzero(blob, axis=0)
    is_trunk = heights > 0.5 * heights.max()
    trunk = np.zeros_like(blob)
    _, top, _, height = cv2.boundingRect(sure)
    legs = np.s_[top + 2 * height // 3 : top + height, is_trunk]
    is_whole = height > WHOLE_PERSON * np.count_nonzero(is_trunk) and sure[legs].sum() > 0.5 * blob[legs].sum()
    if not is_whole:
        top, height = 0, np.flatnonzero(blob[:, is_trunk].any(axis=1))[-1]
    trunk[: top + round(0.8 * height), is_trunk] = 255
    return trunk
