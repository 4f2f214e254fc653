"""Animation clips: the keyframes of a model's nodes, and how they are sampled and blended."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nreal_observer.bridge.models.model import normalized
from nreal_observer.calibration.base.arrays import Floats, Ints

# The animated values of a model's nodes. "translation", "rotation" and "scale" have one row for each node. A node with
# morph targets has its weights, in one row, under its own index.
LocalPose = dict[str | int, Floats]


@dataclass(frozen=True)
class Track:
    """The keyframes of one property, for all the nodes whose keys are at the same times."""

    target: str | int
    rows: Ints
    times: Floats
    values: Floats  # indexed by key, then by a spline's in-tangent, value and out-tangent, then by node
    is_stepped: bool

    def at(self, seconds: float) -> Floats:
        """Samples the track with glTF's step, linear or cubic spline interpolation."""
        after = int(self.times.searchsorted(seconds, side="right"))
        points = self.values[:, self.values.shape[1] // 2]
        if self.is_stepped or after in (0, len(self.times)):
            return np.asarray(points[max(after - 1, 0)])
        span = self.times[after] - self.times[after - 1]
        t = (seconds - self.times[after - 1]) / span
        if self.values.shape[1] == 1:
            return interpolate(self.target, points[after - 1], points[after], t)
        slopes = (1 - t) * self.values[after - 1, 2] - t * self.values[after, 0]
        eased = points[after - 1] + (points[after] - points[after - 1]) * t * t * (3 - 2 * t)
        return np.asarray(eased + span * t * (1 - t) * slopes)


@dataclass(frozen=True, eq=False)
class Clip:
    """One of a model's animations."""

    name: str
    tracks: tuple[Track, ...]
    seconds: float

    @property
    def targets(self) -> set[tuple[str | int, int]]:
        """The entries of a `LocalPose` that the clip changes, each as its key and row."""
        return {(track.target, row) for track in self.tracks for row in track.rows.tolist()}


class PlayingClip(NamedTuple):
    """A clip at one moment of its playback."""

    clip: Clip | None  # None stands for the rest pose
    seconds: float
    weight: float = 1.0  # how far it overrides the clips before it


def blend_clips(rest: LocalPose, playing: tuple[PlayingClip, ...]) -> LocalPose:
    """Returns the rest pose with each playing clip blended over it in turn."""
    local_pose = {target: values.copy() for target, values in rest.items()}
    for clip, seconds, weight in playing:
        if clip is None:
            local_pose = {
                target: interpolate(target, values, rest[target], weight) for target, values in local_pose.items()
            }
        for track in clip.tracks if clip else ():
            values, now = local_pose[track.target], track.at(seconds)
            values[track.rows] = now if weight >= 1 else interpolate(track.target, values[track.rows], now, weight)
    return local_pose


def interpolate(target: str | int, start: Floats, end: Floats, fraction: float) -> Floats:
    """Interpolates linearly, or by slerp if the target is "rotation"."""
    if target != "rotation":
        return start + (end - start) * fraction
    start, end = normalized(start), normalized(end)
    cosine = (start * end).sum(axis=1, keepdims=True)
    angle = np.arccos(np.abs(cosine).clip(max=1 - 1e-12))
    return normalized(start * np.sin((1 - fraction) * angle) + end * np.copysign(np.sin(fraction * angle), cosine))
