"""Tries every delay with a linear fit, to find where a full fit should start."""

import numpy as np

from nreal_observer.calibration.board import WEARER_MARKER_SIZE
from nreal_observer.calibration.delay.model import Guess, Model, about_vertical
from nreal_observer.calibration.delay.recording import HeadPath, Pictures
from nreal_observer.calibration.delay.series import local_minima, nearest_rotation
from nreal_observer.calibration.lens import Floats

MAX_DELAY, STEP = 1.0, 0.01  # seconds
MAX_GUESSES, RIVAL_RATIO = 12, 3.0
YAWS = np.radians(np.arange(0, 360, 5))
# A turn by any yaw is a sum of these three, times its cosine, its sine and 1.
_TURN_PARTS = np.array([np.diag([1, 0, 1]), [[0, 0, 1], [0, 0, 0], [-1, 0, 0]], np.diag([0, 1, 0])], float)
_YAW_TERMS = np.column_stack([np.cos(YAWS), np.sin(YAWS), np.ones(len(YAWS))])


def first_guesses(pictures: Pictures, head: HeadPath, least: int) -> list[Guess]:
    """One for each delay that might be right. A regular shake has many. Each covers at least `least` pictures."""
    delays = np.arange(-MAX_DELAY, MAX_DELAY + STEP / 2, STEP)
    covered = np.array([head.covers(pictures.times - delay) for delay in delays])
    least = max(least, int(covered.sum(axis=1).max()) // 2)
    costs = np.full((len(delays), len(YAWS)), np.inf)
    for row, delay, used in zip(costs, delays, covered, strict=True):
        if used.sum() >= least:
            row[:] = _costs(pictures.anchor_from_marker[used, 0], head.at(pictures.times[used] - delay))
    lowest = costs.min(axis=1)
    return [
        _guess(pictures.only(covered[at]), head, delays[at], costs[at])
        for at in local_minima(lowest)[:MAX_GUESSES]
        if lowest[at] <= RIVAL_RATIO * lowest.min() + 1e-8
    ]


def _costs(anchor_from_marker: Floats, world_from_head: Floats) -> Floats:
    """For each yaw, the mean square distance by which the marker's centre and edges miss a rigid mount."""
    turns, count = world_from_head[:, :, :3], len(world_from_head)
    in_world = np.einsum("kji,njc->nick", _TURN_PARTS, anchor_from_marker, optimize=True)
    centres = in_world[:, :, 3].copy()
    centres[..., 2] -= world_from_head[:, :, 3]
    centres = (centres - centres.mean(axis=0)).reshape(-1, 3)
    levers = (turns - turns.mean(axis=0)).reshape(-1, 3)
    misses = [centres - levers @ _damped_solution(levers, centres)]
    edges = turns.transpose(0, 2, 1) @ in_world[:, :, :2].reshape(count, 3, 6)
    misses.append((edges - edges.mean(axis=0)).reshape(-1, 3) * WEARER_MARKER_SIZE / 2)
    joined = np.concatenate(misses)
    return np.asarray(np.sum(_YAW_TERMS @ (joined.T @ joined) * _YAW_TERMS, axis=1) / count)


def _damped_solution(levers: Floats, targets: Floats) -> Floats:
    """A shake alone does not say how far up its axis the marker sits."""
    return np.asarray(np.linalg.solve(levers.T @ levers + 1e-5 * len(levers) * np.eye(3), levers.T @ targets))


def _guess(pictures: Pictures, head: HeadPath, delay: float, costs: Floats) -> Guess:
    world_from_head = head.at(pictures.times - delay)
    turns, places = world_from_head[:, :, :3], world_from_head[:, :, 3]
    guesses = []
    for yaw in YAWS[local_minima(costs)[:2]] if np.ptp(costs) else YAWS[:1]:
        world_from_marker = about_vertical(yaw).T @ pictures.anchor_from_marker
        apart = world_from_marker[:, 0, :, 3] - places
        offset = _damped_solution((turns - turns.mean(axis=0)).reshape(-1, 3), (apart - apart.mean(axis=0)).ravel())
        origin = about_vertical(yaw) @ np.median(apart - turns @ offset, axis=0)
        # Of each picture's two tilts, the true one is the same on the head in every picture.
        tilts = turns.transpose(0, 2, 1)[:, None] @ world_from_marker[..., :3]
        tilt = nearest_rotation(np.median(tilts[:, 0], axis=0))
        for _ in range(3):
            nearer = np.sum(tilts * tilt, axis=(2, 3)).argmax(axis=1)
            tilt = nearest_rotation(tilts[np.arange(len(tilts)), nearer].mean(axis=0))
        guesses.append(Guess.of(delay, yaw, origin, offset, tilt))
    model = Model(pictures, head)
    return min(guesses, key=lambda guess: float(np.median(np.abs(model.misses(guess)))))
