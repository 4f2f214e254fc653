"""The marker as the camera saw it, beside the head as the glasses reported it."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.delay.marker import MarkerSighting, marker_poses
from nreal_observer.calibration.delay.series import Series
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.units import SECOND

LONGEST_GAP = 0.12  # seconds; a shake turns round within a longer one


class HeadPath:
    def __init__(self, series: Series) -> None:
        from scipy.interpolate import CubicSpline

        self._series = series
        self._curve = CubicSpline(series.times, series.matrices)  # straight lines would cut the turns of a shake

    def at(self, times: Floats) -> Floats:
        """`world_from_head` as 3 by 4 matrices."""
        return np.asarray(self._curve(np.clip(times, self._series.times[0], self._series.times[-1])))

    def covers(self, times: Floats) -> NDArray[np.bool_]:
        return self._series.covers(times, LONGEST_GAP)


@dataclass(frozen=True)
class Pictures:
    """Each array has a row for each picture."""

    times: Floats
    rays: Floats
    opencv_from_anchor: Floats
    focals: Floats
    anchor_from_marker: Floats  # both that the picture allows

    @staticmethod
    def of(sightings: list[MarkerSighting], origin_ns: int) -> "Pictures":
        pictures = Pictures(
            np.array([(sighting.t_ns - origin_ns) / SECOND for sighting in sightings]),
            np.array([sighting.rays for sighting in sightings]),
            np.array([sighting.anchor_from_opencv.inverse().rows()[:3] for sighting in sightings]),
            np.array([sighting.focal for sighting in sightings]),
            np.array([marker_poses(sighting) for sighting in sightings]),
        )
        return pictures.only(np.flatnonzero(np.isfinite(pictures.anchor_from_marker).all(axis=(1, 2, 3))))

    def __len__(self) -> int:
        return len(self.times)

    def only(self, which: np.ndarray) -> "Pictures":
        return Pictures(*(getattr(self, field.name)[which] for field in fields(self)))

    def thinned(self, most: int) -> "Pictures":
        """At uneven steps, as even ones could fall in time with the shake."""
        return self.only(np.sort(np.random.default_rng(0).permutation(len(self))[:most]))
