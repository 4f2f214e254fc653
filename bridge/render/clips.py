"""Animation clips: what each of a model's nodes does over time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.render.model import unit
from nreal_observer.calibration.lens import Floats

# "translation", "rotation" and "scale" have a row for each node; each node that morphs has one row under its number.
Posture = dict[str | int, Floats]


@dataclass(frozen=True)
class Track:
    """One property of several nodes, which have their keys at the same times."""

    target: str | int
    rows: NDArray[np.int64]
    times: Floats
    values: Floats  # by key, then by a spline's in-tangent, value and out-tangent, then by node
    is_stepped: bool

    def at(self, seconds: float) -> Floats:
        after = int(self.times.searchsorted(seconds, side="right"))
        points = self.values[:, self.values.shape[1] // 2]
        if self.is_stepped or after in (0, len(self.times)):
            return np.asarray(points[max(after - 1, 0)])
        span = self.times[after] - self.times[after - 1]
        t = (seconds - self.times[after - 1]) / span
        if self.values.shape[1] == 1:
            return mixed(self.target, points[after - 1], points[after], t)
        slopes = (1 - t) * self.values[after - 1, 2] - t * self.values[after, 0]
        eased = points[after - 1] + (points[after] - points[after - 1]) * t * t * (3 - 2 * t)
        return np.asarray(eased + span * t * (1 - t) * slopes)


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    tracks: tuple[Track, ...]
    seconds: float

    @property
    def targets(self) -> set[tuple[str | int, int]]:
        return {(track.target, row) for track in self.tracks for row in track.rows.tolist()}


class Playing(NamedTuple):
    clip: Clip | None  # None is the model at rest
    seconds: float
    weight: float = 1.0  # over those before it


def posture_of(rest: Posture, playing: tuple[Playing, ...]) -> Posture:
    posture = {target: values.copy() for target, values in rest.items()}
    for clip, seconds, weight in playing:
        if clip is None:
            posture = {target: mixed(target, values, rest[target], weight) for target, values in posture.items()}
        for track in clip.tracks if clip else ():
            values, now = posture[track.target], track.at(seconds)
            values[track.rows] = now if weight >= 1 else mixed(track.target, values[track.rows], now, weight)
    return posture


def mixed(target: str | int, start: Floats, end: Floats, fraction: float) -> Floats:
    if target != "rotation":
        return start + (end - start) * fraction
    start, end = unit(start), unit(end)
    cosine = (start * end).sum(axis=1, keepdims=True)
    angle = np.arccos(np.abs(cosine).clip(max=1 - 1e-12))
    return unit(start * np.sin((1 - fraction) * angle) + end * np.copysign(np.sin(fraction * angle), cosine))
