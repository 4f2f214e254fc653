"""Finds the true corners of markers whose ids and rough corners are known."""

from dataclasses import dataclass, field
from functools import lru_cache

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.board import marker_cells
from nreal_observer.calibration.markers.edge_bias import measure_bias, widened
from nreal_observer.calibration.markers.edges import fit_edges
from nreal_observer.calibration.markers.inner_edges import inner_edges
from nreal_observer.calibration.markers.pattern_fit import MIN_CELL_PX, fit_pattern

MAX_FIRST_MEASUREMENTS = 4
MEASURING_PERIOD = 3  # in frames. The bias changes slowly
GAIN = 0.6  # the share of each later measurement that is accepted
NOISE_PX = 0.12  # a smaller bias is not taken off, as it may be noise. From twice this, all of it is
FAINT_OUTLINE = 0.55  # as a share of the inner edges' contrast


@dataclass(frozen=True)
class FittedMarkers:
    """The corners of some markers, and how good they are, in pixels."""

    quads: Floats
    edge_rms: Floats  # by how much the edges are not straight. NaN if they are unclear, and the corners are rough
    uncertainty: Floats  # the corners' standard deviation from causes that `edge_rms` does not show
    has_faint_outlines: bool = False


@dataclass(frozen=True)
class _Appearance:
    """What the last measurement of a marker's edges has shown."""

    bias: Floats = field(default_factory=lambda: np.zeros(4))  # of each side
    noise: float = 0.0
    has_faint_outline: bool = False


class MarkerFitter:
    """Fits each marker's outline and takes its edges' bias off. A marker with a faint outline is fitted from within."""

    def __init__(self, dictionary: cv2.aruco.Dictionary) -> None:
        self._cells = dictionary.markerSize + 2
        self._edges = lru_cache(256)(lambda marker: inner_edges(marker_cells(dictionary, marker)))
        self._many_edges = lru_cache(256)(lambda marker: inner_edges(marker_cells(dictionary, marker), 24))
        self._last: dict[int, _Appearance] = {}
        self._frames = 0

    def fit_new(self, gray: Image, lens: Lens, markers: list[int], quads: Floats) -> FittedMarkers:
        """Fits markers that the detector has just found. Earlier frames play no part."""
        if not markers:
            return FittedMarkers(quads, np.zeros(0), np.zeros(0))
        outline, edge_rms, contrast = fit_edges(gray, quads, self._cells, lens)
        seen = [_Appearance()] * len(markers)
        for _ in range(MAX_FIRST_MEASUREMENTS):
            before, seen = seen, self._measure(gray, lens, markers, outline, contrast, seen, gain=1.0)
            is_open = np.abs(_biases(seen) - _biases(before)).max(axis=1) > NOISE_PX
            if not is_open.any():
                break
            outline[is_open], edge_rms[is_open], _ = fit_edges(gray, outline[is_open], self._cells, lens, passes=1)
        return self._corrected(gray, lens, markers, quads, outline, edge_rms, seen)

    def fit_followed(self, gray: Image, lens: Lens, markers: list[int], quads: Floats) -> FittedMarkers:
        """Fits markers whose corners were followed from the last fit, and are right to a pixel or two."""
        seen = [self._last.get(marker) or _Appearance() for marker in markers]
        taken_off = _significant(_biases(seen))
        # One pass is enough for several markers, as they start close and their errors average out.
        start, passes = widened(quads, -taken_off) if taken_off.any() else quads, 2 if len(markers) < 3 else 1
        outline, edge_rms, contrast = fit_edges(gray, start, self._cells, lens, passes)
        self._frames += 1
        if self._frames % MEASURING_PERIOD == 0:
            seen = self._measure(gray, lens, markers, outline, contrast, seen, gain=GAIN)
        return self._corrected(gray, lens, markers, quads, outline, edge_rms, seen)

    def _measure(
        self,
        gray: Image,
        lens: Lens,
        markers: list[int],
        outline: Floats,
        contrast: Floats,
        before: list[_Appearance],
        *,
        gain: float,
    ) -> list[_Appearance]:
        edges, bias = [self._edges(marker) for marker in markers], _biases(before)
        places, weights = np.array([one.places for one in edges]), np.array([one.weights for one in edges])
        with np.errstate(invalid="ignore", divide="ignore"):  # NaN marks what could not be measured
            measured = measure_bias(gray, outline, bias, places, weights, self._cells, lens)
        # The bias depends on the contrast, so the inner edges do not tell that of a faint outline.
        is_faint = np.sort(contrast.mean(axis=2), axis=1)[:, 1] < FAINT_OUTLINE * measured.contrast
        is_faint &= measured.cell_px > MIN_CELL_PX
        bias = np.where(is_faint[:, None], 0, bias + gain * measured.step)
        return list(map(_Appearance, bias, measured.noise.tolist(), is_faint.tolist()))

    def _corrected(
        self,
        gray: Image,
        lens: Lens,
        markers: list[int],
        rough: Floats,
        outline: Floats,
        edge_rms: Floats,
        seen: list[_Appearance],
    ) -> FittedMarkers:
        self._last.update(zip(markers, seen, strict=True))
        taken_off = _significant(_biases(seen))
        quads = widened(outline, taken_off) if taken_off.any() else outline.copy()
        uncertainty = _significant(np.array([one.noise for one in seen]))
        for index, (marker, one) in enumerate(zip(markers, seen, strict=True)):
            edges = self._many_edges(marker) if one.has_faint_outline else None
            if edges and (fit := fit_pattern(gray, rough[index], edges, self._cells, lens)):
                quads[index], edge_rms[index], uncertainty[index] = fit.corners, fit.edge_rms, fit.noise
        return FittedMarkers(quads, edge_rms, uncertainty, any(one.has_faint_outline for one in seen))


def _biases(seen: list[_Appearance]) -> Floats:
    return np.array([one.bias for one in seen])


def _significant(pixels: Floats) -> Floats:
    return np.asarray(pixels * np.minimum(np.maximum(np.abs(pixels) / NOISE_PX - 1, 0), 1))
