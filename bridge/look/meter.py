"""Measures a camera's softness, exposure time and grain in a few of its frames.

An edge is as wide as the lens makes it, plus the distance that it moves across itself during the exposure. Optical flow
gives its speed. Real edges may be soft themselves, so only the strong and sharper ones at each speed count.
"""

import math
from collections import deque

import cv2
import numpy as np

from nreal_observer.bridge.look.camera_look import RESAMPLING_VARIANCE, CameraLook
from nreal_observer.bridge.look.edges import find_edges
from nreal_observer.bridge.look.grain import Grain, measure_grain, typical_grain
from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.base.units import MILLISECOND, SECOND

MAX_SAMPLES, MIN_SPACING_NS = 32, 200 * MILLISECOND
MAX_PERIOD_S = 0.15  # between frames that are farther apart, the flow says little of the speed
FLOW_SIDE = 320
STRONG = 0.6  # of the greatest contrast. Such edges are outlines and print, and not shading or a magnified texture
SHARPER = 0.3  # the quantile of the edges' widths at one speed
MIN_EDGES, MAX_GROUPS = 12, 10  # in each group of edges with much the same speed; of such groups
LONGEST_USUAL_EXPOSURE_S = 1 / 30
MAX_STREAK = 1 / 40  # of the picture's longer side, in that time. A wider edge runs into its neighbours
MIN_SPEED_RANGE = 4.0  # pixels in that time. With less motion, the exposure time cannot be told
SIGMA_PER_STREAK = 0.31  # the sigma that a streak adds, over its length: 0.29 for a short one, and 0.36 for a long one
MIN_SIGNIFICANCE = 3.0  # standard errors
MIN_STREAK_VARIANCE = 0.15  # square pixels, at the greatest speed. Edges differ by this much for other reasons
MAX_SOFTNESS = 1 / 250  # of the picture's longer side


class LookMeter:
    """Takes all the frames of a span in order, and measures an evenly spread few. They must not be drawn on."""

    def __init__(self, span_ns: int) -> None:
        self._spacing_ns = max(span_ns // MAX_SAMPLES, MIN_SPACING_NS)
        self._due_ns = -math.inf
        self._recent: deque[tuple[int, Image]] = deque(maxlen=3)
        self._side = 0  # the longer side of the first frame, in whose pixels everything is measured
        self._periods_s: list[float] = []
        self._edges: list[Floats] = []  # a row for each edge: its speed across itself, its sigma and its contrast
        self._grains: list[Grain] = []

    def add(self, t_ns: int, rgb: Image) -> None:
        self._recent.append((t_ns, rgb))
        if len(self._recent) == 3 and t_ns >= self._due_ns and len({one.shape for _, one in self._recent}) == 1:
            self._due_ns = t_ns + self._spacing_ns
            self._measure()

    def look(self, side: int) -> CameraLook:
        """Returns the look for pictures with this longer side. What could not be measured is left out of it."""
        if not self._side:
            return CameraLook()
        softness_px, exposure_s = self._fit(np.concatenate(self._edges))
        look = CameraLook(exposure_s, softness_px=softness_px, grain=typical_grain(self._grains))
        return look.scaled(side / self._side)

    def _measure(self) -> None:
        (before_ns, before), (t_ns, rgb), (after_ns, after) = self._recent
        self._side = self._side or max(rgb.shape)
        scale, gray = self._side / max(rgb.shape), np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)
        if grain := measure_grain(before, after):  # two frames apart, as a slow webcam sends each picture twice
            self._grains.append(grain.scaled(scale))
        edges, periods_s = find_edges(gray), ((before_ns - t_ns) / SECOND, (after_ns - t_ns) / SECOND)
        rows = np.zeros((0, 3))
        if len(edges.pixels) and all(0 < abs(period_s) < MAX_PERIOD_S for period_s in periods_s):
            self._periods_s.append(periods_s[1])
            earlier, later = (
                (_flow(rgb, other, edges.pixels) * edges.normals).sum(axis=1) / period_s
                for other, period_s in zip((before, after), periods_s, strict=True)
            )
            speeds = np.abs(earlier + later) / 2
            is_steady = np.abs(earlier - later) < 0.8 * speeds + 1 / periods_s[1]
            sigmas = np.sqrt(np.maximum(edges.sigmas_px**2 - RESAMPLING_VARIANCE, 0))
            rows = np.column_stack([scale * speeds, scale * sigmas, edges.contrasts])[is_steady]
        self._edges.append(rows)

    def _fit(self, edges: Floats) -> tuple[float, float]:
        """Returns the softness and the exposure time."""
        edges = edges[edges[:, 0] * LONGEST_USUAL_EXPOSURE_S < MAX_STREAK * self._side]
        if len(edges):
            edges = edges[edges[:, 2] > STRONG * np.quantile(edges[:, 2], 0.98)]
        if len(edges) < MIN_EDGES:
            return 0.0, 0.0
        groups = _by_speed(edges)
        speeds = np.array([np.median(group[:, 0]) for group in groups])
        variances = np.array([np.quantile(group[:, 1], SHARPER) for group in groups]) ** 2
        still, exposure_s = float(variances[0]), 0.0
        if len(groups) >= 3 and np.ptp(speeds) * LONGEST_USUAL_EXPOSURE_S > MIN_SPEED_RANGE:
            weights = np.array([min(len(group), 100) for group in groups]) ** 0.25 / (variances + 0.1)
            (slope, intercept), covariance = np.polyfit(speeds**2, variances, 1, w=weights, cov=True)
            if slope > max(MIN_SIGNIFICANCE * math.sqrt(covariance[0, 0]), MIN_STREAK_VARIANCE / speeds[-1] ** 2):
                still, exposure_s = max(intercept, 0), math.sqrt(slope) / SIGMA_PER_STREAK
        return min(math.sqrt(still), MAX_SOFTNESS * self._side), min(exposure_s, float(np.median(self._periods_s)))


def _by_speed(edges: Floats) -> list[Floats]:
    """Groups edges by even steps of speed, slowest first. A group with too few also takes the next step."""
    ordered = edges[np.argsort(edges[:, 0])]
    cuts = [0]
    for limit in np.linspace(0, ordered[-MIN_EDGES, 0], MAX_GROUPS)[1:]:
        at = int(ordered[:, 0].searchsorted(limit))
        if at - cuts[-1] >= MIN_EDGES:
            cuts.append(at)
    return np.split(ordered, cuts[1:])


def _flow(rgb: Image, other: Image, pixels: Floats) -> Floats:
    """Returns how far each of these pixels has moved in the other picture."""
    scale = min(FLOW_SIDE / max(rgb.shape), 1)
    first, second = (
        cv2.resize(cv2.cvtColor(one, cv2.COLOR_RGB2GRAY), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for one in (rgb, other)
    )
    if min(first.shape) < 32:  # too small for the flow's patches
        return np.full(pixels.shape, np.nan)
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(first, second, np.zeros(0, np.float32))
    x, y = np.minimum(pixels * scale, np.subtract(first.shape[::-1], 1)).astype(int).T
    return np.asarray(flow[y, x] / scale)
