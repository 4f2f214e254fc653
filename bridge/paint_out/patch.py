"""Paints out one flat area of print, frame after frame."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.paint_out.light import Lighting
from nreal_observer.bridge.paint_out.masks import connected_to, grown, mask, remapped, shrunk, without_holes
from nreal_observer.bridge.paint_out.occlusion import covered, followed_outward
from nreal_observer.bridge.paint_out.paper import PrintColours
from nreal_observer.bridge.paint_out.plane_view import PlaneView
from nreal_observer.bridge.paint_out.print_model import KnownPrint, PrintModel, RectifiedFrame, Texture
from nreal_observer.bridge.paint_out.prints import PrintedArea
from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.base.units import SECOND

WORK_SHARE = 0.35  # of the canvas's size: the masks and the light are worked out at no more than this
GONE_NS = CROSSFADE_NS = SECOND
STRAY = 0.2  # in sides of a marker
SURELY_PAPER, CLIPPED = 0.3, 235  # a distance from the paper's colour, and a level at which a camera loses hue
# These are in pixels of that size:
BLUR_MARGIN, RING_WIDTH, MAX_STRAY = 3, 5, 7


@dataclass(frozen=True)
class Paint:
    """The surface that replaces the paper in one part of a picture."""

    area: Rectangle
    rgb: Image
    alpha: Floats

    def blend_onto(self, rgb: Image) -> None:
        behind = rgb[self.area.slices]
        behind[:] = cv2.blendLinear(self.rgb, behind, self.alpha, 1 - self.alpha)


@dataclass(frozen=True)
class PatchFrame:
    """What one patch gets of a frame."""

    rgb: Image
    t_ns: int
    view: PlaneView
    layout: Mapping[int, Floats]  # the area's markers, as they are now known to lie
    people: Image | None  # a matte of the whole picture
    other_paper: Image | None  # a mask of the whole picture


class _Masks(NamedTuple):
    hole: Image  # what is to be painted
    things: Image  # what lies over that
    bare_paper: Image


class Patch:
    """Follows one `PrintedArea`. The surface is fixed to its plane, and only the light and the outline change."""

    def __init__(self, area: PrintedArea, run_later: Callable[[Callable[[], None]], None]) -> None:
        self.area = area
        self._model = PrintModel(area, run_later)
        self._work_px = WORK_SHARE * max(area.size)
        self._colours: PrintColours | None = None
        self._seen_ns = 0
        self._lighting = Lighting()
        self._fill: Texture | None = None
        self._crossfade: tuple[Image, int] | None = None

    @property
    def outline(self) -> Floats:
        """A polygon round the paper, on the canvas."""
        return known.hull if (known := self._model.known) else self.area.least_outline

    def area_in(self, view: PlaneView) -> Rectangle | None:
        """Returns the part of the picture that may be painted."""
        low, high = self.outline.min(axis=0), self.outline.max(axis=0)
        # The corners alone may all be out of the picture.
        points = np.dstack(np.meshgrid(*np.linspace(low, high, 12).T)).reshape(-1, 2)
        if (tight := view.area_of(points, margin_px=0)) is None:
            return None
        return view.area_of(points, math.ceil(self._step(tight) * (BLUR_MARGIN + RING_WIDTH + MAX_STRAY)))

    def paint_for(self, frame: PatchFrame) -> Paint | None:
        if self._model.is_due(frame.t_ns):
            self._model.learn(self._rectified(frame), frame.t_ns)
        known, view = self._model.known, frame.view
        if known is None or (area := self.area_in(view)) is None or min(area.size) < 8:
            return None
        step = self._step(area)
        size = (max(round(area.size[0] / step), 2), max(round(area.size[1] / step), 2))
        picture, places = _resized(frame.rgb[area.slices], size), view.canvas_map(area, size)
        person, other_paper = (
            np.zeros(size[::-1], np.uint8) if one is None else mask(_resized(one[area.slices], size) > 127)
            for one in (frame.people, frame.other_paper)
        )
        scale = math.sqrt(math.prod(view.scales_at(known.hull.mean(axis=0)))) / step
        if (masks := self._masks(picture, places, shrunk(person, 1), scale, known, frame.t_ns)) is None:
            return None
        (hole, things, bare_paper), texture = masks, self._fill_at(known, frame.t_ns)
        fill = texture.sampled(places, scale)
        ring = grown(hole, RING_WIDTH) & ~(hole | grown(things | other_paper, 2))
        lit = self._lighting.relit(picture, fill, ring, bare_paper)
        # A thing's soft edge lies inside its mask, or it would get a rim of paper.
        is_clear = np.minimum(2 - cv2.blur(things, (3, 3)) * np.float32(2 / 255), 1)
        alpha = cv2.blur(hole, (3, 3)) * is_clear / np.float32(255)
        correction = cv2.resize((lit - fill).round().astype(np.int16), area.size)
        sharp = texture.sampled(view.canvas_map(area, area.size), scale * step) if step > 1 else fill
        surface = np.asarray(cv2.add(sharp, correction, dtype=cv2.CV_8U), np.uint8)
        return Paint(area, surface, np.asarray(cv2.resize(alpha, area.size)))

    def _masks(
        self, picture: Image, places: Floats, person: Image, scale: float, known: KnownPrint, t_ns: int
    ) -> _Masks | None:
        """Returns None if the print has been taken away."""
        printed = known.printed.sampled(places, scale)
        figures, paper = (remapped(one, places, cv2.INTER_NEAREST) for one in (known.figures, known.paper))
        if colours := PrintColours.measured(picture, printed, figures & ~person):
            self._colours, self._seen_ns = colours, t_ns
        elif cv2.countNonZero(figures & ~person) < cv2.countNonZero(paper) / 8:  # the figures are out of sight
            self._seen_ns = t_ns
        if self._colours is None or abs(t_ns - self._seen_ns) > GONE_NS:
            return None
        marker_px, distances = self.area.marker_px * scale, self._colours.distances(picture)
        # A sheet may be curled, and the pose a little off, so the paper is followed beyond its known outline.
        is_paper = mask(distances < known.tolerance) & grown(paper, min(MAX_STRAY, STRAY * marker_px))
        paper_now = without_holes(connected_to(is_paper | paper, paper), marker_px**2)
        inside = shrunk(paper, 1 + 0.05 * marker_px) & (without_holes(is_paper) | figures | shrunk(paper, MAX_STRAY))
        hole = grown(paper_now, BLUR_MARGIN)
        border = grown(hole, RING_WIDTH) & ~(inside | is_paper)
        inside &= ~(
            mask(distances < SURELY_PAPER)
            | np.asarray(cv2.inRange(picture, np.full(3, CLIPPED), np.full(3, 255)), np.uint8)
        )
        things = covered(picture, printed, inside, self._colours, marker_px)
        things = followed_outward(picture, things, border, MAX_STRAY + BLUR_MARGIN + RING_WIDTH) | person
        return _Masks(hole, things, shrunk(paper, 1) & mask(printed[..., 1] > 250) & ~things)

    def _fill_at(self, known: KnownPrint, t_ns: int) -> Texture:
        """Returns the surface. One that was copied from a better view fades in."""
        if self._fill is None:
            self._fill = Texture(known.fill)
        if self._fill.picture is not known.fill:
            before, since_ns = self._crossfade = self._crossfade or (self._fill.picture, t_ns)
            if (share := abs(t_ns - since_ns) / CROSSFADE_NS) < 1:
                return Texture(np.asarray(cv2.addWeighted(before, 1 - share, known.fill, share, 0), np.uint8))
            self._fill, self._crossfade = Texture(known.fill), None
        return self._fill

    def _rectified(self, frame: PatchFrame) -> RectifiedFrame:
        pixels, is_seen = frame.view.pixel_map(self.area.size)
        people, other_paper = (
            np.zeros_like(is_seen) if one is None else mask(remapped(one, pixels) > 63)
            for one in (frame.people, frame.other_paper)
        )
        sharpness = frame.view.scales_at(self.outline.mean(axis=0))[1]
        return RectifiedFrame(remapped(frame.rgb, pixels), is_seen & ~people, other_paper, sharpness, frame.layout)

    def _step(self, area: Rectangle) -> float:
        return max(max(area.size) / self._work_px, 1)


def _resized(picture: Image, size: tuple[int, int]) -> Image:
    """Area interpolation is slow at most scales, so it only halves the picture."""
    while picture.shape[1] >= 2 * size[0] and picture.shape[0] >= 4:
        picture = np.asarray(cv2.resize(picture, None, fx=0.5, fy=0.5), np.uint8)
    return np.asarray(cv2.resize(picture, size), np.uint8)
