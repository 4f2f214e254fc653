"""Chooses, from any number of sightings of a board, a few that are sharp and unlike each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.lens_fit.patterns import Corners, Image

MAX_VIEWS = 40
ALIKE = 0.025  # between two stances: 2.5% of the picture, 3° of tilt or 6° of roll
CLEARLY_BETTER = 1.1
SHARP_PX, BLUR_RATIO = 3.0, 1.8  # a view is blurred if its edges are wider than both this and so many times the usual
COVERAGE_CELLS = 8  # along the picture's longer side
FULL_COVERAGE = 2  # views with a corner in the cell


@dataclass(frozen=True, eq=False)
class View:
    name: str
    corners: Corners
    blur_px: float
    normal: Floats  # of the board, in the frame of a camera with a typical lens
    stance: Floats  # place, size, tilt and roll
    picture: bytes | None = None  # a JPEG, where the corners are to be found again once the lens is known

    def is_better_than(self, other: "View") -> bool:
        """Only if clearly so, or a slowly moving board would drag its one view along with it."""
        ours, theirs = (math.sqrt(len(view.corners.ids)) / max(view.blur_px, 1.0) for view in (self, other))
        return ours > CLEARLY_BETTER * theirs


def view_of(name: str, corners: Corners, points: Floats, gray: Image) -> View | None:
    """None if the corners lie nearly in a row, which fixes no pose."""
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
    stance = np.concatenate([place, normal[:2] / 2, np.array([math.cos(roll), math.sin(roll)]) / 8])
    return View(name, corners, _blur(gray, corners.edges), normal, stance)


def solve_pose(points: Floats, rays: Floats) -> Floats | None:
    """OpenCV's rvec and tvec, end to end."""
    usable = np.isfinite(rays[:, 0])
    try:
        found, rvec, tvec = cv2.solvePnP(points[usable], rays[usable], np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_SQPNP)
    except cv2.error:  # too few points, or all in one place
        return None
    pose = np.concatenate([rvec, tvec], axis=None, dtype=np.float64) if found else np.array(np.nan)
    return pose if np.isfinite(pose).all() else None


def is_welcome(view: View, kept: Sequence[View]) -> bool:
    """Whether it is better than every view that it is like."""
    return all(view.is_better_than(other) for other in kept if _distance(view, other) < ALIKE)


def with_view(view: View, kept: Sequence[View]) -> tuple[View, ...]:
    """It takes the place of those like it. When there are too many, the worse of the closest two goes."""
    views = [*(other for other in kept if _distance(view, other) >= ALIKE), view]
    if len(views) > MAX_VIEWS:
        stances = np.array([each.stance for each in views])
        distances = np.linalg.norm(stances[:, None] - stances, axis=-1) + np.diag([np.inf] * len(views))
        older, newer = (views[index] for index in divmod(int(distances.argmin()), len(views)))
        blurriest = max(views, key=lambda each: each.blur_px)
        worse = older if newer.is_better_than(older) else newer
        views.remove(blurriest if blurriest.blur_px > blur_limit(views) else worse)
    return tuple(views)


def blur_limit(views: Sequence[View]) -> float:
    usual = float(np.percentile([view.blur_px for view in views], 30)) if views else math.inf
    return max(SHARP_PX, BLUR_RATIO * usual)


def sharp_ones(views: Sequence[View]) -> list[View]:
    limit = blur_limit(views)
    return [view for view in views if view.blur_px <= limit]


def coverage(views: Sequence[View], width: int, height: int) -> Floats:
    """Rows of cells over the picture, each from 0 for unseen to 1 for seen often enough."""
    cells = [max(1, round(COVERAGE_CELLS * side / max(width, height))) for side in (height, width)]
    counts = np.zeros(cells)
    for view in views:
        rows, columns = (view.corners.pixels[:, ::-1] / (height, width)).clip(0, 0.999).T * np.array(cells)[:, None]
        counts[rows.astype(int), columns.astype(int)] += 1  # once for each cell, however many corners it holds
    return np.minimum(counts / FULL_COVERAGE, 1.0)


def _distance(view: View, other: View) -> float:
    return float(np.linalg.norm(view.stance - other.stance))


def _blur(gray: Image, edges: Floats) -> float:
    """The width of the wider edges, in pixels: a shake smears only those that lie across it."""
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
