"""One picture's pose against the map, ignoring whatever has moved."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.imaging import FOCAL, OPTICS_TERMS, Optics
from nreal_observer.calibration.tracking.scene import Matches, Scene
from nreal_observer.calibration.tracking.sights import Flags, Ints, Sights, middle
from nreal_observer.calibration.tracking.view import View, inverse

CAUCHY = 2.0**2  # here and below, squared standard deviations
OUTLIER = 3.5**2
TRUST_BY_KEYFRAMES = np.array([0.2, 0.2, 0.6, 1.0])  # a new point may well be on someone walking by
STEADYING = np.diag([10.0, 10, 10, 4, 4, 4, 4])  # keeps what the picture does not determine where it was
CONVERGED_PX = 1.0  # what remains after a step this long is of second order
FEWEST_FEATURES = 10


@dataclass(frozen=True)
class Fit:
    view: View
    twist: Floats
    optics: Optics
    matches: Matches
    misfit: Floats  # for each match
    is_outlier: Flags
    error_px: float
    information: Floats  # of the pose, given the map
    zoom_sigmas: float  # how clearly another focal length would fit better
    zoom_doubt: float  # the share of the focal length to which this picture pins it down
    point_steps: Floats  # what this picture alone says about each match in the cloud

    @property
    def cost(self) -> float:
        return float(np.log1p(self.misfit / CAUCHY).sum())

    @cached_property
    def outliers(self) -> Ints:
        return self.matches.sights.ids[self.is_outlier]

    @property
    def stands_on_features(self) -> bool:
        """Whether enough of the scene's points agree to carry the pose without any marker."""
        rows = self.matches.cloud_rows
        agreeing = len(rows) - len(self.outliers)
        return agreeing >= max(FEWEST_FEATURES, 0.4 * len(rows))


def fit_frame(
    scene: Scene, sights: Sights, view: View, twist: Floats, since: tuple[View, float] | None = None, zoom: bool = False
) -> Fit | None:
    """Starts from `view`. With `since`, an earlier view and the seconds from it, the twist is fitted too."""
    matches = scene.match(sights)
    count, in_cloud = len(matches.sights), ~matches.on_print
    if count < 4:
        return None
    points = scene.cloud.points
    covariance = points["covariance"][matches.cloud_rows]
    trust = np.ones(count)
    trust[in_cloud] = TRUST_BY_KEYFRAMES[np.minimum(points["keyframes"][matches.cloud_rows], 3)]
    strictness = np.ones(count)
    strictness[in_cloud] = scene.cloud.strictness(matches.cloud_rows)
    unknowns = 7 if zoom else 6
    for _ in range(8):
        projection, by_unknowns = scene.project(matches, view.axes, view.centre, twist)
        gains = by_unknowns @ covariance
        spread = np.zeros((count, 2, 2))
        spread[in_cloud] = gains @ by_unknowns.transpose(0, 2, 1)
        whiten = _whitening(spread, matches.sights.noise**2)
        misses = np.where(projection.in_front[:, None], matches.sights.pixels - projection.pixels, 1e3)
        raw = np.concatenate([projection.by_pose, projection.by_optics[:, :, :1], misses[:, :, None]], axis=2)
        rows = (whiten @ raw).reshape(-1, 8)
        step, misfit, normal = _reweighted(rows, trust, strictness, matches.on_print.nonzero()[0], unknowns)
        view = view.moved(step)
        if zoom:
            scene = replace(scene, optics=scene.optics.moved(np.eye(OPTICS_TERMS)[FOCAL] * np.clip(step[6], -0.3, 0.3)))
        if since:
            twist = view.step_from(since[0]) / since[1]
        shifts = (raw.reshape(-1, 8)[:, :7] @ step).reshape(-1, 2)
        if max(np.abs(shifts).mean(), 100 * np.abs(step[:3]).max(), 100 * abs(step[6])) < CONVERGED_PX:
            break
    if not np.isfinite(step).all():
        return None
    left = (rows[:, 7] - rows[:, :7] @ step).reshape(-1, 2)
    pulls = np.einsum("nji,nj->ni", whiten[in_cloud], left[in_cloud])
    counted = matches.on_print if matches.on_print.any() else misfit < OUTLIER
    squares = np.sum((misses - shifts)[counted] ** 2) / max(counted.sum(), 1)
    freed = inverse(normal[:7, :7] + STEADYING)
    variance = (np.minimum(misfit, OUTLIER).sum() + 6) / (2 * count)  # about 1 if the noise is as stated
    return Fit(
        view,
        twist,
        scene.optics,
        matches,
        misfit,
        (misfit * strictness > OUTLIER) & in_cloud,
        float(np.sqrt(squares)),
        (normal[:6, :6] + STEADYING[:6, :6]) / max(variance, 0.1),
        float(abs(freed[6] @ normal[:7, 7]) / np.sqrt(freed[6, 6])),
        float(np.sqrt(freed[6, 6])),
        np.einsum("nij,ni->nj", gains, pulls),
    )


def _whitening(spread: Floats, variance: Floats) -> Floats:
    """Inverse Cholesky factors, by which a point of unknown depth counts only across its line of doubt."""
    a, b, c = spread[:, 0, 0] + variance, spread[:, 0, 1], spread[:, 1, 1] + variance
    whiten = np.zeros_like(spread)
    whiten[:, 0, 0] = a**-0.5
    whiten[:, 1, 1] = np.maximum(c - b * b / a, variance) ** -0.5
    whiten[:, 1, 0] = -b / a * whiten[:, 1, 1]
    return whiten


def _reweighted(
    rows: Floats, trust: Floats, strictness: Floats, on_print: Ints, unknowns: int
) -> tuple[Floats, Floats, Floats]:
    """Least squares whose tolerance shrinks with the typical miss, so that it ends on the majority.

    The print has a tolerance of its own. However far off, most of it keeps a steady pull, which settles whatever the
    features leave open.
    """
    step, columns = np.zeros(7), np.ascontiguousarray(rows.T)
    squares = columns[7] ** 2
    misfit = squares[::2] + squares[1::2]
    for _ in range(5):
        judged = misfit * strictness
        weights = trust / (1 + judged / max(CAUCHY, middle(judged))) ** 2
        if len(on_print):
            own = misfit[on_print]
            tolerance = max(CAUCHY, middle(own))
            weights[on_print] = (CAUCHY / tolerance) ** 0.5 / (1 + own / (3 * tolerance)) ** 2
        normal = (columns * weights.repeat(2)) @ rows
        firm = normal[:unknowns, :unknowns] + STEADYING[:unknowns, :unknowns]
        last, step[:unknowns] = step.copy(), cv2.solve(firm, normal[:unknowns, 7:])[1][:, 0]
        squares = (columns[7] - step @ columns[:7]) ** 2
        misfit = squares[::2] + squares[1::2]
        if (step - last) @ normal[:7, :7] @ (step - last) < 1:
            break
    return step, misfit, normal
