"""The two inputs of the delay fit as arrays: the marker as the camera saw it, and the head as the glasses sent it."""

from dataclasses import dataclass, fields

import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.delay.marker import MarkerSighting, marker_poses
from nreal_observer.calibration.delay.series import PoseSeries

LONGEST_GAP = 0.12  # in seconds; a shake can reverse within a longer gap


class HeadPath:
    """Interpolates the head's pose at any time."""

    def __init__(self, series: PoseSeries) -> None:
        from scipy.interpolate import CubicSpline

        self._series = series
        self._curve = CubicSpline(series.times, series.matrices)  # linear interpolation would cut off a shake's peaks

    def at(self, times: Floats) -> Floats:
        """Returns `world_from_head` at each time, as 3 by 4 matrices."""
        return np.asarray(self._curve(np.clip(times, self._series.times[0], self._series.times[-1])))

    def covers(self, times: Floats) -> Flags:
        return self._series.covers(times, LONGEST_GAP)


@dataclass(frozen=True)
class MarkerSamples:
    """The sightings of the wearer's marker. Each array has a row for each frame."""

    times: Floats
    rays: Floats
    opencv_from_anchor: Floats
    focals: Floats
    anchor_from_marker: Floats  # both PnP solutions

    @staticmethod
    def of(sightings: list[MarkerSighting], origin_ns: int) -> "MarkerSamples":
        pictures = MarkerSamples(
            np.array([(sighting.t_ns - origin_ns) / SECOND for sighting in sightings]),
            np.array([sighting.rays for sighting in sightings]),
            np.array([sighting.anchor_from_opencv.inverse().rows()[:3] for sighting in sightings]),
            np.array([sighting.focal for sighting in sightings]),
            np.array([marker_poses(sighting) for sighting in sightings]),
        )
        return pictures.subset(np.flatnonzero(np.isfinite(pictures.anchor_from_marker).all(axis=(1, 2, 3))))

    def __len__(self) -> int:
        return len(self.times)

    def subset(self, which: np.ndarray) -> "MarkerSamples":
        return MarkerSamples(*(getattr(self, field.name)[which] for field in fields(self)))

    def thinned(self, most: int) -> "MarkerSamples":
        """Returns at most `most` random samples. Evenly spaced ones could fall in time with the shake."""
        return self.subset(np.sort(np.random.default_rng(0).permutation(len(self))[:most]))
