"""Improves the model's mask with a foreground mask, from the learned room or from a green screen."""

from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.bridge.matte.foreground import SQUARE_5, Foreground, alpha_from_mask, arrival_score, blobs, coverage
from nreal_observer.bridge.matte.learned.edges import with_evidence
from nreal_observer.bridge.matte.learned.outline import Outline
from nreal_observer.bridge.matte.learned.pose_model import SIZE
from nreal_observer.bridge.matte.shadow_removal import remove_shadow
from nreal_observer.bridge.matte.view import u8
from nreal_observer.calibration.base.arrays import Image

REACH = 0.25  # metres beyond the model's mask in which foreground counts as the person's: a hand, a hem or a bag
MIN_KNOWN, MIN_CONFIRMED, MAX_ADDED, MIN_JUDGED_SHARE = 0.5, 0.7, 0.25, 0.005  # shares of the model's mask
# A piece that the model lacks is a ghost below the first arrival score, and surely real above the second.
GHOST_SCORE, ARRIVED_SCORE = 0.0, 0.4
MAX_UNKEYED = 0.15
BACKGROUND_LOGIT = -3.0  # removes the model's doubtful pixels. Its sure ones stay, as clothes may match the background


def reach_of(outline: Outline, mask: Image, scale: float) -> Image:
    """Returns a person's mask at the working size, with a margin for what the model may have missed."""
    side = 2 * min(round(REACH * outline.skeleton.px_per_m * scale), 40) + 1
    return u8(cv2.dilate(mask, np.ones((side, side), np.uint8)))


def is_before_screen(own: Image, reach: Image, keyed: Foreground) -> bool:
    """Tells a screen from a lawn or the sky, by whether its colour lies nearly all round a person."""
    return coverage(reach & ~own, keyed.mask) < MAX_UNKEYED


def fused(outline: Outline, own: Image, reach: Image, foreground: Foreground, scale: float) -> Outline:
    """Returns the outline with the foreground's edges, or as it was if the two disagree.

    They disagree when the person was learned as part of the room, or when the light or the camera has moved. `own` is
    their mask and `reach` the area that they may have, both at the working size, which is `scale` times the camera's.
    """
    known = np.full_like(own, 255) if foreground.unknown is None else ~foreground.unknown
    if coverage(own, known) < MIN_KNOWN or coverage(own & known, foreground.mask) < MIN_CONFIRMED:
        return outline
    joined, core = (
        np.zeros_like(own),
        own | replace(outline, mask=outline.head).whole_mask((own.shape[1], own.shape[0]), scale),
    )
    for blob, _ in blobs(foreground.mask & known & reach):
        if cv2.countNonZero(blob & core):
            joined |= blob
    joined = remove_shadow(joined, foreground, core)
    added = 0
    for blob, contour in blobs(joined & ~u8(cv2.dilate(own, SQUARE_5)), MIN_JUDGED_SHARE * cv2.countNonZero(own)):
        score = (
            0 if foreground.background is None else arrival_score(contour, foreground.picture, foreground.background)
        )
        if score < GHOST_SCORE:
            joined &= ~u8(cv2.dilate(blob, SQUARE_5)) | own
        elif score < ARRIVED_SCORE:
            added += cv2.countNonZero(blob)
    if not joined.any() or added > MAX_ADDED * cv2.countNonZero(own):
        return outline
    work_from_window, flags = (
        outline.window.scaled(scale).picture_from_crop(SIZE),
        cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
    )
    alpha, is_known = (
        u8(cv2.warpAffine(image, work_from_window, (SIZE, SIZE), flags=flags, borderMode=cv2.BORDER_REPLICATE))
        for image in (alpha_from_mask(joined, foreground.score), known)
    )
    doubted = with_evidence(outline.mask, (is_known & ~outline.head) * np.float32(BACKGROUND_LOGIT / 255))
    mask = u8(cv2.max(doubted, alpha))
    across_glasses = np.ones((outline.head_px | 1, 1), np.uint8)
    return replace(
        outline, mask=u8(cv2.max(mask, u8(cv2.morphologyEx(mask & outline.head, cv2.MORPH_CLOSE, across_glasses))))
    )
