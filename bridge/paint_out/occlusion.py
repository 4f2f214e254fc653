"""Finds the things and hands that cover a print, as the pixels that its ink and paper cannot explain."""

import cv2
import numpy as np

from nreal_observer.bridge.paint_out.masks import connected_to, grown, mask, shrunk, without_holes
from nreal_observer.bridge.paint_out.paper import PrintColours
from nreal_observer.calibration.base.arrays import Floats, Image

# These are shares of the contrast between ink and paper:
BRIGHTNESS_RANGE, HUE_RANGE = 0.5, 0.075
MIN_HUE_LEVELS, SAME_COLOUR = 12.0, 24.0  # in levels
PRINTED_HUE_SHARE = 1.4  # a printer and a camera may make a colour stronger
# These are in sides of a marker:
MISPLACEMENT, THINNEST, DETAIL = 0.05, 0.035, 0.1
BUSY, COVERED = 0.1, 0.3  # the least variation of a busy figure, and the share of it that is left under a plain thing


def covered(picture: Image, printed: Image, inside: Image, colours: PrintColours, marker_px: float) -> Image:
    """Returns the mask of what lies over the print. `inside` is where the paper certainly is."""
    albedo, hue = _split(picture, colours.ink, colours.paper)
    expected, printed_hue = _split(printed, np.zeros(3), np.full(3, 255.0))
    tolerance = np.ones((2 * round(MISPLACEMENT * marker_px + 1.5) + 1,) * 2, np.uint8)
    excess = np.maximum(albedo - cv2.dilate(expected, tolerance), cv2.erode(expected, tolerance) - albedo)
    hue_range = max(HUE_RANGE, MIN_HUE_LEVELS / float(np.linalg.norm(colours.paper - colours.ink)))
    hue_excess = hue - PRINTED_HUE_SHARE * cv2.dilate(printed_hue, tolerance)
    evidence = np.maximum(excess / BRIGHTNESS_RANGE, hue_excess / hue_range)
    # The sheets' text and rulers are thinner than this.
    thinnest = max(THINNEST * marker_px, 1)
    certain = (
        shrunk(mask(evidence > 1) & inside, thinnest)
        | _plain_over_colours(albedo, expected, printed_hue, marker_px) & inside
    )
    if not certain.any():
        return certain
    likely = connected_to(mask(evidence > 0.6) | certain, certain) & grown(certain, 3 * thinnest + 2)
    return without_holes(shrunk(grown(likely, thinnest), thinnest), marker_px**2)


def followed_outward(picture: Image, things: Image, border: Image, reach: int) -> Image:
    """Continues things across the paper's `border`, where the print does not tell them from the table."""
    if not things.any():
        return things
    core, window = shrunk(things, 1), (2 * reach + 1,) * 2
    weights = cv2.blur(core / np.float32(255), window)
    colours = cv2.blur(cv2.bitwise_and(picture, picture, mask=core).astype(np.float32), window)
    is_alike = np.abs(picture * weights[..., None] - colours).max(axis=2) < SAME_COLOUR * weights - 1e-3
    return connected_to(things | mask(is_alike) & border, things)


def _split(picture: Image, ink: Floats, paper: Floats) -> tuple[Floats, Floats]:
    """Returns each pixel's place from ink (0) to paper (1), and its distance from the line between the two."""
    along = paper - ink
    first = np.cross(along, np.eye(3)[np.abs(along).argmin()])
    axes = np.array([along, first, np.cross(along, first)])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True) * np.linalg.norm(along)
    albedo, *aside = cv2.split(cv2.transform(picture.astype(np.float32), np.column_stack([axes, -axes @ ink])))
    return np.asarray(albedo), np.asarray(cv2.magnitude(aside[0], aside[1]))


def _plain_over_colours(albedo: Floats, expected: Floats, printed_hue: Floats, marker_px: float) -> Image:
    """The anchor's picture has nearly every colour, so a thing on it is known by its lack of detail."""
    if printed_hue.max() < HUE_RANGE:
        return np.zeros(albedo.shape, np.uint8)
    radius = max(round(DETAIL * marker_px), 2)
    window = (2 * radius + 1,) * 2
    seen, printed = (
        np.sqrt(np.maximum(cv2.sqrBoxFilter(one, -1, window) - cv2.blur(one, window) ** 2, 0))
        for one in (albedo, expected)
    )
    is_busy = (printed > BUSY) & (cv2.blur(printed_hue, window) > HUE_RANGE / 3)
    if not is_busy.any():
        return np.zeros(albedo.shape, np.uint8)
    sharpness = np.percentile(seen[is_busy] / printed[is_busy], 85)  # blur takes detail from the whole picture
    return grown(shrunk(mask(is_busy & (seen < COVERED * sharpness * printed)), 1), radius + 1)
