"""Turns each frame into observations of features and fiducials."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.detection import Detector
from nreal_observer.calibration.tracking.frontend.frame_fit import FrameFit
from nreal_observer.calibration.tracking.frontend.marker_search import MarkerSearch
from nreal_observer.calibration.tracking.frontend.optical_flow import TrackingFrame, detect_features, track_points
from nreal_observer.calibration.tracking.map.observations import (
    Observations,
    is_in,
    rows_of,
    side_lengths,
    upper_median,
)
from nreal_observer.calibration.tracking.map.projection import unit_px

# A feature's standard deviation, in unit pixels. A phone's stabilisation bends the picture, so neighbouring features
# have correlated errors. The noise is therefore set well above what is measured. Otherwise the many far features would
# outweigh the few near ones.
MIN_NOISE, INITIAL_NOISE, MAX_NOISE = 0.4, 0.9, 1.6
USUAL_CHI2 = 0.06  # the median that `learn_noise` aims for
MAX_FIDUCIAL_NOISE = 0.3
SEARCH_PERIOD = 6  # in frames. One of them searches a tile, and one searches for missing markers
MAX_FEATURES = 170
SAME_CORNER_PX = 5  # in the small picture
READABLE_CELL_PX = 1.8
BLUR_NOISE = 0.02  # as a share of the movement since the last frame

ExpectedQuads = Callable[[], dict[int, Floats]]  # roughly where the mapped markers should be
TurnedPixels = Callable[[Floats], Floats | None]  # where a gyroscope expects pixels of the reference frame


class FeatureTracker:
    """Tracks features and markers from the reference frame: the last frame that had a pose, however old it is."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self._search = MarkerSearch(detector)
        self.reference: TrackingFrame | None = None
        self.features = Observations()
        self.fiducials = Observations()
        self._shift = np.zeros(2)  # the picture's median movement in the last frame
        self.next_id = 0
        self._count = 0
        self._sweeps = 0
        self._noise = INITIAL_NOISE
        self._fiducial_noise = 0.0  # from curled paper and the like, which a marker's edge fit does not show

    def track(
        self, frame: TrackingFrame, lens: Lens, expected: ExpectedQuads, everywhere: bool, turned: TurnedPixels
    ) -> tuple[Observations, Observations]:
        """Returns the frame's features and fiducials. With `everywhere`, the whole picture is searched for markers."""
        features, fiducials = self._track_by_flow(frame, lens, turned)
        self._count += 1
        before, now = self.fiducials.markers, set(fiducials.markers)
        just_lost = [marker for marker in before if marker not in now]
        has_jumped = len(features) <= len(self.features) / 3 and len(just_lost) > len(now)
        if everywhere or (has_jumped and self.reference is not None):
            fiducials = self._search.everywhere(frame.gray, lens, fiducials)
        elif just_lost or self._count % SEARCH_PERIOD == 0:
            missing = {marker: quad for marker, quad in expected().items() if marker not in now}
            last_quads = zip(before, self.fiducials.quads, strict=True)
            missing |= {marker: quad + self._shift for marker, quad in last_quads if marker not in now}
            fiducials = self._search_for(frame, lens, fiducials, missing)
        elif self._count % SEARCH_PERIOD == SEARCH_PERIOD // 2 or (not now and self._count % 2):
            self._sweeps += 1
            fiducials = self._search.sweep(frame.gray, lens, fiducials, self._sweeps)
        return features, self._search.with_chess_corners(frame.gray, fiducials)

    def set_reference(self, frame: TrackingFrame, features: Observations, fiducials: Observations) -> None:
        """Makes this the frame from which the next one is tracked."""
        rows = rows_of(features.ids, self.features.ids)
        moves = features.pixels[rows >= 0] - self.features.pixels[rows[rows >= 0]]
        features = _by_id(features)
        self._shift = np.array([upper_median(moves[:, 0]), upper_median(moves[:, 1])]) if len(moves) else np.zeros(2)
        self.reference, self.features, self.fiducials = frame, features, fiducials[fiducials.is_marker_corner]

    @property
    def speed_px(self) -> float:
        return float(np.hypot(*self._shift))

    def learn_noise(self, fit: FrameFit) -> None:
        """Adapts the noise to the fit's residuals. Features drift only in motion, so a still camera teaches nothing."""
        if np.count_nonzero(fit.matches.in_marker_map) > 4:  # one marker alone always fits
            self._fiducial_noise += 0.1 * (
                min(fit.error_px / 2, MAX_FIDUCIAL_NOISE * fit.intrinsics.unit_px) - self._fiducial_noise
            )
        chi2 = fit.chi2[~fit.matches.in_marker_map]
        if len(chi2) > 20 and self.speed_px > 1:
            factor = min(max(upper_median(chi2) / USUAL_CHI2, 0.5), 4) ** 0.04
            self._noise = min(max(self._noise * factor, MIN_NOISE), MAX_NOISE)

    def check_markers(
        self, frame: TrackingFrame, lens: Lens, seen: Observations, expected: ExpectedQuads
    ) -> Observations:
        """Finds the markers again, for a camera that has not moved since it observed `seen`."""
        fiducials = self._search.confirm(frame.gray, lens, seen.markers, seen.quads)
        self._count += 1
        if self._count % 2 == 0 and len(fiducials) == len(seen):
            self._sweeps += 1
            return self._search.sweep(frame.gray, lens, fiducials, self._sweeps)
        places = expected() | dict(zip(seen.markers, seen.quads, strict=True))
        return self._search_for(
            frame, lens, fiducials, {m: quad for m, quad in places.items() if m not in fiducials.markers}
        )

    def renew_reference(self, frame: TrackingFrame, fiducials: Observations) -> None:
        """Replaces the reference frame of a camera that has not moved, and tops up its features."""
        assert self.reference is not None
        ends, is_tracked = track_points(self.reference, frame, self.features.pixels, np.zeros(2), levels=0)
        self.set_reference(
            frame, self.features[is_tracked & (np.hypot(*(ends - self.features.pixels).T) < frame.factor)], fiducials
        )
        self.add_features()

    def reset(self) -> None:
        self.reference, self.features = None, Observations()
        self.on_lost()

    def on_lost(self) -> None:
        """Forgets the markers. The reference frame stays, because the camera may return to that view."""
        self._shift, self.fiducials = np.zeros(2), Observations()

    def adopt(self, found: Observations) -> None:
        """Follows landmarks that were found again in the reference frame, in place of the features on or near them."""
        assert self.reference is not None
        others = self.features[~is_in(self.features.ids, found.ids)]
        apart = np.abs(others.pixels[:, None] - found.pixels).max(axis=2).min(axis=1, initial=np.inf)
        others = others[apart > SAME_CORNER_PX * self.reference.factor]
        oldest = others[np.argsort(np.argsort(others.ids)) < MAX_FEATURES - len(found)]
        self.features = _by_id(Observations.joined(oldest, found))

    @property
    def noise_px(self) -> float:
        """The standard deviation of a feature in the reference frame."""
        assert self.reference is not None
        return self._noise * unit_px(self.reference.gray.shape) + BLUR_NOISE / 2 * self.speed_px

    def add_features(self) -> Observations:
        """Detects more features in the reference frame, and returns the new ones."""
        assert self.reference is not None
        pixels = detect_features(self.reference, self.features.pixels, self.fiducials.quads)
        noise = np.full(len(pixels), self._noise * unit_px(self.reference.gray.shape))
        new = Observations(self.next_id + np.arange(len(pixels), dtype=np.int64), pixels, noise)
        self.next_id += len(new)
        self.features = Observations.joined(self.features, new)
        return new

    def _track_by_flow(
        self, frame: TrackingFrame, lens: Lens, turned: TurnedPixels
    ) -> tuple[Observations, Observations]:
        if self.reference is None:
            return Observations(), Observations()
        count, starts = len(self.features), np.concatenate([self.features.pixels, self.fiducials.pixels])
        guesses = turned(starts)
        ends, is_tracked = track_points(
            self.reference, frame, starts, self._shift if guesses is None else guesses - starts
        )
        moves = ends - starts
        noise = self._noise * unit_px(frame.gray.shape) + BLUR_NOISE / 2 * np.hypot(*moves[:count].T)
        features = Observations(self.features.ids, ends[:count], noise)[is_tracked[:count]]
        if not len(self.fiducials):
            return features, Observations()
        # A corner that optical flow lost moves with the marker's other corners.
        followed, corner_moves = is_tracked[count:].reshape(-1, 4, 1), moves[count:].reshape(-1, 4, 2)
        usual = (corner_moves * followed).sum(axis=1, keepdims=True) / np.maximum(followed.sum(1, keepdims=True), 1)
        quads = self.fiducials.quads + np.where(followed, corner_moves, usual)
        fiducials = self._search.confirm(frame.gray, lens, self.fiducials.markers, quads)
        blur = BLUR_NOISE * float(np.hypot(*usual.T).mean())
        return features, Observations(
            fiducials.ids, fiducials.pixels, np.hypot(fiducials.noise, np.hypot(blur, self._fiducial_noise))
        )

    def _search_for(
        self, frame: TrackingFrame, lens: Lens, fiducials: Observations, missing: dict[int, Floats]
    ) -> Observations:
        quads = np.array(list(missing.values())).reshape(-1, 4, 2)
        in_view = ((quads > -20) & (quads < (lens.width + 20, lens.height + 20))).all(axis=(1, 2))
        readable = side_lengths(quads).min(axis=1) > READABLE_CELL_PX * self.detector.cells
        wanted = list(compress(quads, in_view & readable))
        return self._search.near(frame.gray, lens, fiducials, np.array(wanted)) if wanted else fiducials


def _by_id(features: Observations) -> Observations:
    order = np.argsort(features.ids)
    return Observations(features.ids[order], features.pixels[order], features.noise[order])
