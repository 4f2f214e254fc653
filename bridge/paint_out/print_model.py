"""What has been learned about one flat area of print: which figures are there, its paper, and the surface under it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from nreal_observer.bridge.paint_out.masks import grown, mask, remapped
from nreal_observer.bridge.paint_out.paper import PrintColours, find_paper
from nreal_observer.bridge.paint_out.prints import Figure, PrintedArea
from nreal_observer.bridge.paint_out.surface import continued, visible_surface
from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.base.units import MILLISECOND, SECOND

FIRST_WAIT_NS, LONGEST_WAIT_NS = 100 * MILLISECOND, 2 * SECOND
MAX_VOTES, SHARP_ENOUGH = 6, 0.7
CLEARLY_BETTER = 2.0  # the surface is copied again only from a view that shows so much more of it
GLOW = 0.04  # in sides of a marker: how far the paper's glow and shadow reach


class Texture:
    """A picture on the canvas, with smaller copies, so that it does not shimmer from afar."""

    def __init__(self, picture: Image) -> None:
        self.picture = picture
        self._levels = [picture]

    def sampled(self, places: Floats, scale: float) -> Image:
        """`scale` is the pixels that one step on the canvas takes in the result."""
        level = min(max(math.floor(-math.log2(max(scale, 1e-3)) + 0.3), 0), 5)
        while len(self._levels) <= level:
            self._levels.append(np.asarray(cv2.pyrDown(self._levels[-1]), np.uint8))
        places = places / np.float32(2**level) if level else places
        return remapped(self._levels[level], places, border=cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class RectifiedFrame:
    """A frame as it lies on an area's canvas."""

    picture: Image
    is_seen: Image  # where it is in the camera's picture, and not behind a person
    other_paper: Image  # where the sheets of other areas are
    sharpness: float  # the fewest pixels of the frame for one step on the canvas
    layout: Mapping[int, Floats]


@dataclass(frozen=True)
class KnownPrint:
    """One area's pictures and masks, all on its canvas."""

    printed: Texture  # the figures that are there, on white paper
    figures: Image
    paper: Image
    tolerance: float  # as `find_paper` gives it
    fill: Image  # the surface, as it would be with no paper

    @cached_property
    def hull(self) -> Floats:
        return np.asarray(cv2.convexHull(cv2.findNonZero(self.paper)), np.float64).reshape(-1, 2)


class PrintModel:
    """Learns from a frame now and then. That takes up to 0.2 s, so `run_later` may do it on another thread."""

    def __init__(self, area: PrintedArea, run_later: Callable[[Callable[[], None]], None]) -> None:
        self.known: KnownPrint | None = None
        self._area = area
        self._run_later = run_later
        self._is_busy = False
        self._learned_ns: int | None = None
        self._wait_ns = FIRST_WAIT_NS
        self._present: set[int] = set()
        self._votes = np.zeros(area.size[::-1], np.int8)
        self._sharpness = np.zeros(area.size[::-1], np.float32)
        self._quality = 0.0

    def is_due(self, t_ns: int) -> bool:
        return not self._is_busy and (self._learned_ns is None or abs(t_ns - self._learned_ns) >= self._wait_ns)

    def learn(self, sample: RectifiedFrame, t_ns: int) -> None:
        def job() -> None:
            try:
                self._learn(sample)
            finally:
                self._is_busy = False

        self._is_busy, self._learned_ns = True, t_ns
        self._run_later(job)

    def _learn(self, sample: RectifiedFrame) -> None:
        area, picture, is_seen = self._area, sample.picture, sample.is_seen
        if not (present := self._present_figures(sample)):
            return
        figures, printed = area.mask_of(present), area.draw(present)
        if (colours := PrintColours.measured(picture, printed, figures & is_seen)) is None:
            return
        paper, tolerance = find_paper(picture, is_seen, figures, colours, area.marker_px)
        sharpness = np.float32(min(sample.sharpness, 1)) * (is_seen > 0)
        is_sharp = sharpness > SHARP_ENOUGH * self._sharpness  # a blurred view does not overrule a sharp one
        self._sharpness = np.maximum(self._sharpness, sharpness)
        # A hand may hide the paper for a while, so paper is quicker to be believed than its absence.
        votes = np.where(paper > 0, 2, -1).astype(np.int8) * is_sharp
        self._votes = np.clip(self._votes + votes, -MAX_VOTES // 2, MAX_VOTES)
        paper = mask(self._votes > 0) | figures
        fill = self._better_fill(sample, paper)
        if fill is None and self.known:
            fill = self.known.fill
        if fill is not None:
            self.known = KnownPrint(Texture(printed), figures, paper, tolerance, fill)
            self._wait_ns = min(2 * self._wait_ns, LONGEST_WAIT_NS)

    def _present_figures(self, sample: RectifiedFrame) -> list[Figure]:
        """Returns the figures that have been seen. Users leave sheets out, and a tablet shows only one."""
        area, figures = self._area, self._area.figures(sample.layout)
        printed = area.draw(figures.values())
        for number in figures.keys() - self._present:
            if PrintColours.measured(sample.picture, printed, area.mask_of([figures[number]]) & sample.is_seen):
                self._present.add(number)
        return [figure for number, figure in figures.items() if number in self._present]

    def _better_fill(self, sample: RectifiedFrame, paper: Image) -> Image | None:
        marker_px, usable = self._area.marker_px, sample.is_seen & ~sample.other_paper
        hole = grown(paper, GLOW * marker_px + 2 / max(sample.sharpness, 0.2))
        quality = cv2.countNonZero(grown(hole, marker_px / 2) & ~hole & usable) * min(sample.sharpness, 1)
        if quality <= CLEARLY_BETTER * self._quality:
            return None
        if (surface := visible_surface(sample.picture, usable, hole)) is None:
            return None
        self._quality = quality
        return continued(sample.picture, surface)
