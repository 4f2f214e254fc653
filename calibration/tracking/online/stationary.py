"""Recognises a camera that stands still, as on a tripod, and checks at little cost that it stays still."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.calibration.tracking.backend.mapper import Mapper
from nreal_observer.calibration.tracking.frontend.feature_tracker import FeatureTracker
from nreal_observer.calibration.tracking.frontend.marker_gate import mapped_markers, tolerances, without_duplicates
from nreal_observer.calibration.tracking.frontend.optical_flow import TrackingFrame, track_points
from nreal_observer.calibration.tracking.map.observations import Observations, upper_median
from nreal_observer.calibration.tracking.online.odometry import Odometry

STILL_NS = 400 * MILLISECOND
STILL_PX = 0.2  # in unit pixels: how far the points may shift together
KNOCK_PX = 0.3
SCATTER_PX = 0.6  # how far each point may move by itself
PROBES = 36
MIN_PROBES = 4
CHECK_NS = 200 * MILLISECOND
STALE_SHARE = 0.5  # if less of the reference frame is visible for STALE_NS, the room has changed
STALE_NS = 5 * SECOND
PUT_DOWN_NS = 1500 * MILLISECOND  # an anchor at rest in another place is meant to be there
CARRIED_NS = 4 * SECOND  # an anchor that moves in view for this long is not being taken away


@dataclass
class StationaryInterval:
    """A time in which the camera has not moved. It averages the fiducials' pixels over that time."""

    since_ns: int
    start: Observations
    sums: dict[int, Floats] = field(default_factory=dict)  # by id: x, y, noise and the count

    def is_still_in(self, observations: Observations, unit_px: float) -> bool:
        """Whether the observations are where they were at the start of the interval."""
        _, before, after = np.intersect1d(self.start.ids, observations.ids, return_indices=True)
        moves, is_fiducial = observations.pixels[after] - self.start.pixels[before], observations.ids[after] < 0
        if len(after) < max(MIN_PROBES, len(self.start) / 2):
            return False
        # Fiducials are noisier, so their limit is wider. But the anchor must be at rest too.
        anchor_is_still = not is_fiducial.any() or _common_shift(moves[is_fiducial]) < 2 * STILL_PX * unit_px
        scatter = upper_median(np.hypot(*moves.T))
        return anchor_is_still and _common_shift(moves) < STILL_PX * unit_px and scatter < SCATTER_PX * unit_px

    def add(self, fiducials: Observations) -> None:
        rows = np.column_stack([fiducials.pixels, fiducials.noise, np.ones(len(fiducials))])
        for corner, row in zip(fiducials.ids.tolist(), rows, strict=True):
            self.sums[corner] = self.sums.get(corner, 0) + row

    def mean(self) -> Observations:
        ids = np.array(sorted(self.sums, reverse=True), dtype=np.int64)
        sums = np.array([self.sums[corner] for corner in ids.tolist()]).reshape(-1, 4)
        means = sums[:, :3] / sums[:, 3:]
        # The errors of successive frames are correlated, so at most four frames count as independent.
        return Observations(ids, means[:, :2], means[:, 2] / np.sqrt(np.minimum(sums[:, 3], 4)))


def _still_share(reference: TrackingFrame, frame: TrackingFrame, watched: Floats, unit_px: float) -> float | None:
    """Returns the share of the watched pixels that are visible and unmoved, or None if the camera has moved.

    They are compared with the reference frame, not the last frame, so a passer-by can hide them but not drag them.
    """
    watched = watched[:: max(len(watched) // PROBES, 1)]
    ends, is_tracked = track_points(reference, frame, watched, np.zeros(2), levels=1)
    moves = (ends - watched)[is_tracked] / unit_px
    distances = np.hypot(*moves.T)
    still = np.count_nonzero(distances < SCATTER_PX)
    if still >= max(MIN_PROBES, 0.4 * len(moves)) and _common_shift(moves[distances < 2 * SCATTER_PX]) < KNOCK_PX:
        return float(still / len(watched))
    # In a bare room, every watched pixel may have been on an anchor that is now covered.
    is_unchanged = np.mean(np.abs(frame.thumbnail - reference.thumbnail) < 4) > 0.8
    is_bare = np.ptp(watched, axis=0).prod() < 0.25 * frame.gray.size if len(watched) else True
    return 0.0 if is_bare and is_unchanged and is_tracked.sum() - still < MIN_PROBES else None


def _common_shift(moves: Floats) -> float:
    return float(np.hypot(upper_median(moves[:, 0]), upper_median(moves[:, 1])))


class StationaryMonitor:
    """Does the tracker's work in the state STATIONARY: it watches for a knock, and for an anchor that moves."""

    def __init__(
        self,
        held: Located,
        interval: StationaryInterval,
        feature_tracker: FeatureTracker,
        odometry: Odometry,
        mapper: Mapper,
        note: Callable[[str], None],
    ) -> None:
        self._held, self._interval, self._feature_tracker, self._note = held, interval, feature_tracker, note
        self._odometry, self._mapper, self._map = odometry, mapper, mapper.map
        self._checked_ns = self._fresh_ns = odometry.t_ns
        self.seen = feature_tracker.fiducials
        self._had_anchor = bool(set(interval.mean().markers) & self._map.markers.of_anchor)
        # Since when the anchor has been off its place, and where it last came to rest.
        self._displaced: tuple[int, StationaryInterval] | None = None

    def check(self, frame: TrackingFrame, t_ns: int) -> Located | None:
        """Returns the held location, or None if the camera has moved or must be located again."""
        feature_tracker = self._feature_tracker
        assert feature_tracker.reference is not None
        watched = feature_tracker.features if len(feature_tracker.features) >= 8 else feature_tracker.fiducials
        share = _still_share(feature_tracker.reference, frame, watched.pixels, self._map.unit_px)
        if share is None:
            return None
        if share > STALE_SHARE or share == 0:
            self._fresh_ns = t_ns
        elif t_ns - self._fresh_ns > STALE_NS and self._displaced is None:
            feature_tracker.renew_reference(frame, self.seen)
            self._mapper.renew_newest(feature_tracker.features)
            self._fresh_ns = t_ns
        if t_ns - self._checked_ns >= CHECK_NS:
            self._checked_ns = t_ns
            if not self._anchor_agrees(frame, t_ns):
                return None
        return self._held

    def _anchor_agrees(self, frame: TrackingFrame, t_ns: int) -> bool:
        odometry, map_, pose = self._odometry, self._map, self._odometry.pose
        assert pose is not None
        self.seen = self._feature_tracker.check_markers(
            frame, map_.lens, self.seen, lambda: odometry.expected_quads(t_ns)
        )
        mapped = mapped_markers(map_, without_duplicates(map_, self.seen, pose))
        errors, (close, _) = map_.marker_errors(mapped, pose, np.zeros(6)), tolerances(map_, mapped)
        markers = np.array(mapped.markers, dtype=np.int64)
        of_anchor, agrees = np.isin(markers, list(map_.markers.of_anchor)), errors < close
        if not self._had_anchor and of_anchor.any():
            return False  # the anchor has come into view, and overrides a pose from features
        self._interval.add(mapped[agrees.repeat(4)])
        self._held = replace(self._held, markers=int(agrees.sum()))
        odometry.gate.accept(set(markers[agrees].tolist()), t_ns)
        if (agrees & of_anchor).any() or of_anchor.sum() < min(2, len(map_.markers.of_anchor)):
            self._displaced = None
            return True
        return self._should_hold_despite_anchor(mapped, t_ns)

    def _should_hold_despite_anchor(self, mapped: Observations, t_ns: int) -> bool:
        """Holds the pose while a displaced anchor may be on its way out. Returns False once it clearly stays."""
        since_ns, rest = self._displaced or (t_ns, StationaryInterval(t_ns, mapped))
        if not rest.is_still_in(mapped, 4 * self._map.unit_px):
            rest = StationaryInterval(t_ns, mapped)
        self._displaced = (since_ns, rest)
        if t_ns - rest.since_ns < PUT_DOWN_NS and t_ns - since_ns < CARRIED_NS:
            return True
        self._note("The anchor has been moved, and content follows it. Align the glasses with it again.")
        return False
