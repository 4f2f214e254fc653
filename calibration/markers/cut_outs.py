"""Detects markers that were cut out with no white margin and lie on a dark table, by their white cells alone.

Each bright blob is made round by its second moments. That undoes the view's slant, and leaves only a rotation to find.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Image
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.cells import cell_levels
from nreal_observer.calibration.markers.inner_edges import inner_edges
from nreal_observer.calibration.markers.pattern_fit import MIN_CELL_PX, fit_pattern

ANGLES = 72
_TURNS = np.arange(ANGLES) * 2 * np.pi / ANGLES
# Where a blob is sampled, by radius and angle, in standard deviations from its centre.
RINGS = np.linspace(0.4, 2.8, 7)[:, None, None] * np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])
TEMPLATE_CELL_PX = 12
MIN_BLOB_CELLS = 3
MIN_BLOB_PX = 40
MAX_BLOBS = 60
MAX_TRIES = 32
MIN_CORRELATION = 0.8
MIN_CONTRAST = 40  # grey levels between the black and the white cells
MAX_EDGE_RMS_CELLS = 0.05
MAX_ROUGHLY_WRONG = 0.08  # the share of the cells, before the fit
MIN_GAP = 0.4  # between the darkest white cell and the brightest black one, as a share of the contrast
LEVEL_BLOCK_PX, LEVEL_BLOCKS = 4, 17  # levels are compared on a grid of this pitch, over this many of its points


@dataclass(frozen=True)
class _Template:
    """One blob of a marker's white cells."""

    marker: int
    corners: Floats  # the marker's, where the blob is round
    levels: Floats  # on the rings, for each rotation


class CutOutFinder:
    """Finds the markers whose cells it was given."""

    def __init__(self, inks: dict[int, Flags]) -> None:
        self._inks = inks
        self._edges = {marker: inner_edges(ink, 16) for marker, ink in inks.items()}
        self._templates = [template for marker, ink in inks.items() for template in _templates(marker, ink)]
        self._levels = np.array([template.levels for template in self._templates]).reshape(-1, RINGS.size // 2)

    def find(self, gray: Image, skipped: list[int]) -> dict[int, Floats]:
        """Returns the corners of each marker but the `skipped` ones. Each of a marker's cells must be clearly right."""
        blobs = _blobs(_bright(gray), MIN_BLOB_PX)
        found: dict[int, Floats] = {}
        if not blobs or not self._templates:
            return found
        scores = (_on_rings(gray, blobs) @ self._levels.T).reshape(len(blobs), -1, ANGLES)
        best = scores.max(axis=2)
        for index, number in zip(*np.unravel_index(np.argsort(-best, axis=None)[:MAX_TRIES], best.shape), strict=True):
            template, turn, (centre, axes) = (
                self._templates[number],
                _TURNS[scores[index, number].argmax()],
                blobs[index],
            )
            if best[index, number] > MIN_CORRELATION and template.marker not in (*found, *skipped):
                rotation = np.array([(np.cos(turn), np.sin(turn)), (-np.sin(turn), np.cos(turn))])
                corners = self._verified(gray, template.marker, centre + template.corners @ rotation @ axes)
                if corners is not None:
                    found[template.marker] = corners
        return found

    def _verified(self, gray: Image, marker: int, rough: Floats) -> Floats | None:
        ink = self._inks[marker]
        around = np.pad(ink, 1, constant_values=True)  # the table must be dark too
        levels = cell_levels(gray, rough[None], len(ink), margin=1)[0]
        black, white = levels[around].mean(), levels[~around].mean()
        if white - black < MIN_CONTRAST or np.mean((levels < (black + white) / 2) != around) > MAX_ROUGHLY_WRONG:
            return None
        fit = fit_pattern(gray, rough, self._edges[marker], len(ink), Lens.typical(gray.shape[1], gray.shape[0]))
        if fit is None:
            return None
        cell_px = np.linalg.norm(fit.corners - np.roll(fit.corners, 1, axis=0), axis=1) / len(ink)
        if cell_px.min() < MIN_CELL_PX or fit.edge_rms > max(0.3, MAX_EDGE_RMS_CELLS * cell_px.mean()):
            return None
        levels = cell_levels(gray, fit.corners[None], len(ink))[0]
        contrast, gap = levels[~ink].mean() - levels[ink].mean(), levels[~ink].min() - levels[ink].max()
        return fit.corners if contrast > MIN_CONTRAST and gap > MIN_GAP * contrast else None


def _bright(gray: Image) -> Image:
    """Returns a mask of the pixels that are far brighter than the darkest level around them."""
    size = (max(gray.shape[1] // LEVEL_BLOCK_PX, 1), max(gray.shape[0] // LEVEL_BLOCK_PX, 1))
    few, around = cv2.resize(gray, size, interpolation=cv2.INTER_NEAREST), np.ones((LEVEL_BLOCKS,) * 2, np.uint8)
    low, high = (extreme(few, around).astype(np.int32) for extreme in (cv2.erode, cv2.dilate))
    limits = np.where(high > 2 * low + MIN_CONTRAST // 2, low + 0.4 * (high - low), 255).astype(np.uint8)
    mask = cv2.compare(gray, cv2.resize(limits, gray.shape[::-1], interpolation=cv2.INTER_NEAREST), cv2.CMP_GT)
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)), np.uint8)


def _blobs(mask: Image, min_area: float) -> list[tuple[Floats, Floats]]:
    """Returns each blob's centre and the square root of its covariance, the largest blob first."""
    outlines, links = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    outer = (outline for index, outline in enumerate(outlines) if len(outline) > 3 and links[0, index, 3] < 0)
    blobs = []
    for moments in sorted(map(cv2.moments, outer), key=lambda moments: -moments["m00"])[:MAX_BLOBS]:
        if (area := moments["m00"]) < min_area:
            break
        covariance = np.array([(moments["mu20"], moments["mu11"]), (moments["mu11"], moments["mu02"])]) / area
        root = np.sqrt(max(np.linalg.det(covariance), 1e-9))
        axes = (covariance + root * np.eye(2)) / np.sqrt(np.trace(covariance) + 2 * root)
        blobs.append((np.array([moments["m10"], moments["m01"]]) / area, axes))
    return blobs


def _on_rings(gray: Image, blobs: list[tuple[Floats, Floats]]) -> Floats:
    """Returns the levels round each blob, with a mean of 0 and a norm of 1."""
    places = np.array([centre + RINGS.reshape(-1, 2) @ axes for centre, axes in blobs], np.float32)
    levels = cv2.remap(gray, places, None, cv2.INTER_LINEAR).astype(np.float64)
    levels -= levels.mean(axis=1, keepdims=True)
    return np.asarray(levels / np.maximum(np.linalg.norm(levels, axis=1, keepdims=True), 1e-6))


def _templates(marker: int, ink: Flags) -> list[_Template]:
    """Returns the marker's blobs. Cells that touch only at a corner may be seen joined or apart, so both are listed."""
    white = np.kron(~ink, np.ones((TEMPLATE_CELL_PX,) * 2, np.uint8)).astype(np.uint8)
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * len(white) - 0.5
    picture, templates = np.asarray(cv2.GaussianBlur(255 * white, (0, 0), TEMPLATE_CELL_PX / 6), np.uint8), []
    for mask in (white, np.asarray(cv2.erode(white, np.ones((3, 3), np.uint8)), np.uint8)):
        for centre, axes in _blobs(mask, (MIN_BLOB_CELLS - 1) * TEMPLATE_CELL_PX**2):
            levels = _on_rings(picture, [(centre, axes)]).reshape(-1, ANGLES)
            turned = np.array([np.roll(levels, steps, axis=1).ravel() for steps in range(ANGLES)])
            templates.append(_Template(marker, (corners - centre) @ np.linalg.inv(axes), turned))
    return templates
