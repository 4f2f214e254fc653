"""Removes a person's shadow from the foreground mask. It differs from the clean plate just as they do."""

import cv2
import numpy as np

from nreal_observer.bridge.matte.foreground import SQUARE_3, Foreground, above, largest_channel
from nreal_observer.bridge.matte.view import u8
from nreal_observer.calibration.base.arrays import Image

UNCHANGED = 128  # the byte that stands for a ratio of 1 between the picture's and the plate's brightness
DARKEST, LIGHTEST = 0.42, 1.75  # the ratios of a shadow; above 1 where the plate has a shadow that has gone
TINT_LEVELS, TINT_SHARE = 4.0, 0.07
SAME_CLOTH, CLOTH_SHARE = np.ones(13), 0.1  # ratios this close, over this much of the body, are a garment's
TEXTURE_LOST = 0.5  # the texture that compression may remove, as a fraction of what is left
FRAGMENT_SHARE = 0.04
WHOLE_PERSON = 2.6  # a whole person is this many times as tall as their torso is wide


def remove_shadow(blob: Image, foreground: Foreground, silhouette: Image | None) -> Image:
    """Returns a blob without its shadow. `silhouette` is the person's body shape, if they have a head pose.

    A shadow keeps the floor's hue and texture. Plain grey cloth on plain grey does too, so there the shape decides.
    """
    left, top, width, height = cv2.boundingRect(blob)
    if foreground.background is None or not width:
        return blob
    window = np.s_[top : top + height, left : left + width]
    shaded, ratio = _shadow_mask(foreground.picture[window], foreground.background[window], foreground.noise)
    shaded &= blob[window]
    # Compression leaves specks in a shadow, and thin lines along the floor's own edges.
    near_shade, near_blob = (cv2.blur(mask, (7, 7)) for mask in (shaded, blob[window]))
    is_speck = u8(cv2.compare(near_shade, cv2.convertScaleAbs(near_blob, alpha=0.5), cv2.CMP_GT))
    not_shadow = u8(cv2.morphologyEx(blob[window] & ~(shaded | is_speck), cv2.MORPH_OPEN, SQUARE_3))
    core = _guess_torso(blob[window], not_shadow) if silhouette is None else silhouette[window]
    kept = u8(cv2.dilate(not_shadow, SQUARE_3)) | core
    counts = np.convolve(cv2.calcHist([ratio], [0], core & shaded, [256], [0, 256]).ravel(), SAME_CLOTH, "same")
    is_cloth = counts > CLOTH_SHARE * cv2.countNonZero(core)
    if is_cloth.any():
        alike = cv2.LUT(ratio, is_cloth.astype(np.uint8) * 255)
        kept |= u8(cv2.dilate(cv2.morphologyEx(alike, cv2.MORPH_OPEN, SQUARE_3), SQUARE_3))
    person = np.zeros_like(blob)
    person[window] = _remove_fragments(blob[window] & kept)
    return person


def _remove_fragments(mask: Image) -> Image:
    """Removes the small pieces at the height of the feet, which a shadow's darkest spots leave behind."""
    min_area, shins = FRAGMENT_SHARE * cv2.countNonZero(mask), 0.75 * len(mask)
    pieces = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    fragments = [piece for piece in pieces if cv2.contourArea(piece) < min_area and cv2.boundingRect(piece)[1] > shins]
    return u8(cv2.drawContours(mask, fragments, -1, 0, cv2.FILLED))


def _shadow_mask(picture: Image, background: Image, noise: float) -> tuple[Image, Image]:
    """Returns the pixels that differ from the plate only in brightness, and every pixel's brightness ratio."""
    grey, background_grey = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (picture, background))
    ratio = u8(cv2.divide(grey, background_grey, scale=UNCHANGED))
    dimmed = cv2.multiply(background, cv2.cvtColor(ratio, cv2.COLOR_GRAY2RGB), scale=1 / UNCHANGED)
    tint = largest_channel(cv2.absdiff(picture, dimmed))
    shaded = u8(cv2.compare(tint, cv2.convertScaleAbs(grey, alpha=TINT_SHARE, beta=TINT_LEVELS + noise), cv2.CMP_LE))
    shaded &= above(ratio, DARKEST * UNCHANGED) & ~above(ratio, LIGHTEST * UNCHANGED)
    # A median follows a shadow's edge, hard or soft, but not texture that has been covered or brought in.
    texture = cv2.multiply(cv2.absdiff(ratio, cv2.medianBlur(ratio, 5)), background_grey, scale=4 / UNCHANGED)
    own = cv2.absdiff(grey, cv2.medianBlur(grey, 5))
    excess = cv2.subtract(cv2.blur(texture, (5, 5)), cv2.convertScaleAbs(cv2.blur(own, (5, 5)), alpha=4 * TEXTURE_LOST))
    return shaded & ~above(u8(excess), 4 * (1.5 + noise)), ratio


def _guess_torso(blob: Image, not_shadow: Image) -> Image:
    """Guesses the body without a head pose: the blob's tallest columns, down to the shins. Below may be shadow."""
    heights = np.count_nonzero(blob, axis=0)
    is_torso = heights > 0.5 * heights.max()
    torso = np.zeros_like(blob)
    _, top, _, height = cv2.boundingRect(not_shadow)
    legs = np.s_[top + 2 * height // 3 : top + height, is_torso]
    is_whole = height > WHOLE_PERSON * np.count_nonzero(is_torso) and not_shadow[legs].sum() > 0.5 * blob[legs].sum()
    if not is_whole:
        top, height = 0, np.flatnonzero(blob[:, is_torso].any(axis=1))[-1]
    torso[: top + round(0.8 * height), is_torso] = 255
    return torso
