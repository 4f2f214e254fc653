"""Measures how a print looks to the camera, and finds how far its paper reaches."""

from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.bridge.paint_out.masks import (
    connected_to,
    contrast,
    grown,
    log_colours,
    mask,
    samples,
    shrunk,
    without_holes,
)
from nreal_observer.bridge.paint_out.prints import PAPER_REACH
from nreal_observer.calibration.base.arrays import Floats, Image

MIN_SAMPLES = 12
MIN_CORRELATION = 0.3  # between a figure and the picture, if it is there and partly covered
MIN_CONTRAST = 20
HUE_WEIGHT = 4.0  # light changes the brightness across a sheet much more than its hue
TOLERANCES = (0.75, 0.55, 0.4, 0.3, 0.22, 0.16, 0.11, 0.08)  # of the distance from the paper's colour
SAFE_SHARE = 0.7  # of the widest tolerance that still stops at the paper's edge
MAX_LEAK = 0.2  # the share of the farthest possible outline that paper may touch, as another sheet may lie there
FULL_EDGE, LEAST_EDGE, EDGE_PX = 0.8, 0.4, 3  # a sheet ends where its share of a line falls sharply, or is small
# These are in sides of a marker:
SKEW = 0.08  # how far a sheet's corners may stick out of its rectangle
GAP = 0.06  # writing at a sheet's edge is narrower than twice this
USUAL_MARGIN = 0.45  # it covers the text on our sheets


@dataclass(frozen=True)
class PrintColours:
    """The colours of bare paper and of black ink in the picture. For an inverted print, the paper is the darker."""

    paper: Floats
    ink: Floats

    @staticmethod
    def measured(picture: Image, printed: Image, where: Image) -> "PrintColours | None":
        """Returns None if the picture does not show what is `printed` inside this mask."""
        seen, expected = samples(picture, where), samples(printed, where).mean(axis=1)
        if len(seen) < MIN_SAMPLES or expected.std() < MIN_CONTRAST or (gray := seen.mean(axis=1)).std() < 4:
            return None
        if abs(correlation := np.corrcoef(gray, expected)[0, 1]) < MIN_CORRELATION:
            return None
        # Blur mixes the two, and things may cover either. So each is the purer half of the pixels that should show it.
        order, middle = np.argsort(gray * np.sign(correlation)), (expected.min() + expected.max()) / 2
        dark, light = order[expected[order] < middle], order[expected[order] > middle]
        paper, ink = (
            np.median(seen[light[len(light) // 2 :]], axis=0),
            np.median(seen[dark[: len(dark) // 2 + 1]], axis=0),
        )
        return PrintColours(paper, ink) if abs(np.mean(paper - ink)) > MIN_CONTRAST else None

    def distances(self, picture: Image) -> Floats:
        """Returns how far each pixel's colour is from the paper's."""
        brightness, hue = contrast(cv2.subtract(log_colours(picture), (*log_colours(self.paper).ravel().tolist(), 0)))  # type: ignore[call-overload]
        return np.asarray(np.abs(brightness) + HUE_WEIGHT * hue)


def find_paper(
    picture: Image, is_seen: Image, figures: Image, colours: PrintColours, marker_px: float
) -> tuple[Image, float]:
    """Returns the mask of the paper round the figures in a rectified picture, and the tolerance that outlines it.

    On a surface of the paper's own colour, no edge is found. The tolerance is then 0, and the usual margin is taken.
    """
    distances = colours.distances(np.asarray(cv2.medianBlur(picture, 3), np.uint8))
    distances[is_seen == 0] = np.inf
    hull = np.zeros_like(figures)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(figures)), 255)
    reach, seeds = grown(hull, PAPER_REACH * marker_px), grown(figures, 0.03 * marker_px + 1)
    outline = (reach ^ shrunk(reach, 1)) & is_seen

    def paper_within(tolerance: float) -> Image:
        return connected_to(mask(distances < tolerance) & reach | seeds, seeds)

    for tolerance in TOLERANCES:
        if cv2.countNonZero(paper_within(tolerance) & outline) <= MAX_LEAK * cv2.countNonZero(outline):
            paper, gap = without_holes(paper_within(SAFE_SHARE * tolerance), marker_px**2 / 2), GAP * marker_px
            paper &= _sheets(paper | ~is_seen, figures, SKEW * marker_px)
            return shrunk(grown(paper, gap), gap), SAFE_SHARE * tolerance
    return grown(hull, USUAL_MARGIN * marker_px), 0.0


def _sheets(paper: Image, figures: Image, slack: float) -> Image:
    """Grows a rectangle round each figure, so that a white thing that only touches a sheet is not taken for paper."""
    sheets = np.zeros_like(paper)
    for contour in cv2.findContours(figures, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        across = paper[top : top + height].mean(axis=0) / 255
        left, right = left - _reach(across[:left][::-1]), left + width + _reach(across[left + width :])
        down = paper[:, left:right].mean(axis=1) / 255
        sheets[top - _reach(down[:top][::-1]) : top + height + _reach(down[top + height :]), left:right] = 255
    return grown(sheets, slack)


def _reach(shares: Floats) -> int:
    """Returns where a sheet ends, given the share of paper in each line outward. An arm may cover a part of all."""
    before = np.concatenate([np.zeros(2 * EDGE_PX), shares[EDGE_PX:]])[: len(shares)]
    ends = np.flatnonzero(shares < np.maximum(FULL_EDGE * before, LEAST_EDGE))
    return int(ends[0]) if len(ends) else len(shares)
