"""Selects, from any number of views of a board, a few that are sharp and differ from each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.lens_fit.patterns import Corners

MAX_VIEWS = 40
SIMILAR = 0.025  # the distance of two descriptors: 2.5% of the picture, 3° of tilt or 6° of roll
CLEARLY_BETTER = 1.1
SHARP_PX, BLUR_RATIO = 3.0, 1.8  # a view is blurred if its edges are wider than both this and so many times the usual
COVERAGE_CELLS = 8  # along the picture's longer side
FULL_COVERAGE = 2  # views with a corner in the cell


@dataclass(frozen=True, eq=False)
class BoardView:
    """One picture of the board, with the measures by which views are compared."""

    name: str
    corners: Corners
    blur_px: float
    normal: Floats  # of the board, in the frame of a camera with a typical lens
    descriptor: Floats  # the board's position, size, tilt and roll in the picture
    picture: bytes | None = None  # a JPEG, if the corners must be refined once the lens is known

    def is_better_than(self, other: "BoardView") -> bool:
        """Whether this view is clearly better.

        Without a margin, a slowly moving board would only ever have one view.
        """
        ours, theirs = (math.sqrt(len(view.corners.ids)) / max(view.blur_px, 1.0) for view in (self, other))
        return ours > CLEARLY_BETTER * theirs


def view_of(name: str, corners: Corners, points: Floats, gray: Image) -> BoardView | None:
    """Measures a view. Returns None if the corners lie nearly in a row, which determines no pose."""
    seen, pixels = points[corners.ids], corners.pixels
    _, spread, axes = np.linalg.svd(seen - seen.mean(axis=0), full_matrices=False)
    pose = solve_pose(seen, Lens.typical(*gray.shape[::-1]).unproject(pixels)) if spread[1] > 0.1 * spread[0] else None
    if pose is None:
        return None
    rotation = cv2.Rodrigues(pose[:3])[0]
    normal = rotation @ axes[2]
    normal *= math.copysign(1, normal @ pose[3:])
    size = math.sqrt(cv2.contourArea(cv2.convexHull(pixels.astype(np.float32))))
    roll = 2 * math.atan2(rotation[1, 0], rotation[0, 0])  # doubled, as a chessboard has no right way up
    place = np.append(pixels.mean(axis=0), size) / max(gray.shape)
    descriptor = np.concatenate([place, normal[:2] / 2, np.array([math.cos(roll), math.sin(roll)]) / 8])
    return BoardView(name, corners, _blur(gray, corners.edges), normal, descriptor)


def solve_pose(points: Floats, rays: Floats) -> Floats | None:
    """Solves PnP. Returns OpenCV's rvec and tvec in one array, or None."""
    usable = np.isfinite(rays[:, 0])
    try:
        found, rvec, tvec = cv2.solvePnP(points[usable], rays[usable], np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_SQPNP)
    except cv2.error:  # too few points, or all in one place
        return None
    pose = np.concatenate([rvec, tvec], axis=None, dtype=np.float64) if found else np.array(np.nan)
    return pose if np.isfinite(pose).all() else None


def should_keep(view: BoardView, kept: Sequence[BoardView]) -> bool:
    """Whether the view is better than every kept view that is similar to it."""
    return all(view.is_better_than(other) for other in kept if _distance(view, other) < SIMILAR)


def with_view(view: BoardView, kept: Sequence[BoardView]) -> tuple[BoardView, ...]:
    """Adds the view in place of similar ones. With too many, drops a blurred one or the worse of the closest two."""
    views = [*(other for other in kept if _distance(view, other) >= SIMILAR), view]
    if len(views) > MAX_VIEWS:
        descriptors = np.array([each.descriptor for each in views])
        distances = np.linalg.norm(descriptors[:, None] - descriptors, axis=-1) + np.diag([np.inf] * len(views))
        older, newer = (views[index] for index in divmod(int(distances.argmin()), len(views)))
        blurriest = max(views, key=lambda each: each.blur_px)
        worse = older if newer.is_better_than(older) else newer
        views.remove(blurriest if blurriest.blur_px > blur_limit(views) else worse)
    return tuple(views)


def blur_limit(views: Sequence[BoardView]) -> float:
    usual = float(np.percentile([view.blur_px for view in views], 30)) if views else math.inf
    return max(SHARP_PX, BLUR_RATIO * usual)


def sharp_views(views: Sequence[BoardView]) -> list[BoardView]:
    limit = blur_limit(views)
    return [view for view in views if view.blur_px <= limit]


def coverage(views: Sequence[BoardView], width: int, height: int) -> Floats:
    """Returns a grid over the picture, each cell from 0 for unseen to 1 for seen often enough."""
    cells = [max(1, round(COVERAGE_CELLS * side / max(width, height))) for side in (height, width)]
    counts = np.zeros(cells)
    for view in views:
        rows, columns = (view.corners.pixels[:, ::-1] / (height, width)).clip(0, 0.999).T * np.array(cells)[:, None]
        counts[rows.astype(int), columns.astype(int)] += 1  # once for each cell, however many corners it holds
    return np.minimum(counts / FULL_COVERAGE, 1.0)


def _distance(view: BoardView, other: BoardView) -> float:
    return float(np.linalg.norm(view.descriptor - other.descriptor))


def _blur(gray: Image, edges: Floats) -> float:
    """Returns the width of the wider edges in pixels, because motion blurs only the edges that lie across it."""
    along = edges[:, 1] - edges[:, 0]
    lengths = np.linalg.norm(along, axis=1, keepdims=True)
    reach = int(np.clip(0.4 * np.median(lengths), 3, 30))
    across = along[:, ::-1] * (1, -1) / np.maximum(lengths, 1e-6)
    centres = edges[:, :1] + np.array([0.4, 0.5, 0.6])[:, None] * along[:, None]
    probes = centres[:, :, None] + np.arange(-reach, reach + 1)[:, None] * across[:, None, None]
    flat = probes.reshape(len(edges), -1, 2).astype(np.float32)
    levels = cv2.remap(gray, flat[..., 0], flat[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    profiles = np.reshape(levels, (len(edges), 3, -1)).mean(axis=1)
    slopes = np.abs(np.diff(profiles, axis=1)).max(axis=1)
    return float(np.percentile(np.ptp(profiles, axis=1) / np.maximum(slopes, 1.0), 80))
