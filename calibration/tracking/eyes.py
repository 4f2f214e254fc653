"""From pictures to sights. Each picture is compared with the last one that was kept, however long ago that was."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.tracking.detection import Detector
from nreal_observer.calibration.tracking.flow import Shot, carry, new_features
from nreal_observer.calibration.tracking.frame_fit import Fit
from nreal_observer.calibration.tracking.imaging import unit_px
from nreal_observer.calibration.tracking.marker_search import MarkerSearch
from nreal_observer.calibration.tracking.sights import Sights, middle, rows_of, side_lengths

# A feature's noise, in a 720p picture's pixels. A phone's stabilisation bends the picture, so that neighbours err
# alike. It is therefore stated well above what is seen, or the many far features would outvote the few near ones.
LEAST_NOISE, FIRST_NOISE, MOST_NOISE = 0.4, 0.9, 1.6
USUAL_MISFIT = 0.06  # the median, in squared standard deviations
MOST_PRINT_NOISE = 0.3
ROUND = 6  # pictures, of which one is spent on the sweep and one on markers that are missing
READABLE_CELL_PX = 1.8
BLUR_NOISE = 0.02  # of a marker's movement since the last picture

Expected = Callable[[], dict[int, Floats]]  # roughly where the mapped markers should be


class Eyes:
    def __init__(self, detector: Detector) -> None:
        self.search = MarkerSearch(detector)
        self.reference: Shot | None = None
        self.features = Sights()
        self.printed = Sights()
        self._shift = np.zeros(2)  # of the picture, at its last step
        self._next_id = 0
        self._count = 0
        self._sweeps = 0
        self._noise = FIRST_NOISE
        self._print_noise = 0.0  # from curled paper and the like, which a marker's own edges do not show

    def look(self, shot: Shot, lens: Lens, expected: Expected, everywhere: bool) -> tuple[Sights, Sights]:
        """The features and the print's corners."""
        features, printed = self._follow(shot, lens)
        self._count += 1
        had, has = self.printed.markers, set(printed.markers)
        just_lost = [marker for marker in had if marker not in has]
        has_jumped = len(features) <= len(self.features) / 3 and len(just_lost) > len(has)
        if everywhere or (has_jumped and self.reference is not None):
            printed = self.search.everywhere(shot.gray, lens, printed)
        elif just_lost or self._count % ROUND == 0:
            missing = {marker: quad for marker, quad in expected().items() if marker not in has}
            missing |= {m: quad + self._shift for m, quad in zip(had, self.printed.quads, strict=True) if m not in has}
            printed = self._look_for(shot, lens, printed, missing)
        elif self._count % ROUND == ROUND // 2 or (not has and self._count % 2):
            self._sweeps += 1
            printed = self.search.sweep(shot.gray, lens, printed, self._sweeps)
        return features, self.search.with_chess_corners(shot.gray, printed)

    def keep(self, shot: Shot, features: Sights, printed: Sights) -> None:
        moves = features.pixels - self.features.pixels[rows_of(features.ids, self.features.ids)]
        self._shift = np.array([middle(moves[:, 0]), middle(moves[:, 1])]) if len(moves) else np.zeros(2)
        self.reference, self.features, self.printed = shot, features, printed[printed.of_marker]

    @property
    def speed_px(self) -> float:
        return float(np.hypot(*self._shift))

    def learn_noise(self, fit: Fit) -> None:
        """From how well the last picture fitted. A camera at rest says nothing of how features slip."""
        if np.count_nonzero(fit.matches.on_print) > 4:  # one marker always fits
            self._print_noise += 0.1 * (
                min(fit.error_px / 2, MOST_PRINT_NOISE * fit.optics.unit_px) - self._print_noise
            )
        misfits = fit.misfit[~fit.matches.on_print]
        if len(misfits) > 20 and self.speed_px > 1:
            factor = min(max(middle(misfits) / USUAL_MISFIT, 0.5), 4) ** 0.04
            self._noise = min(max(self._noise * factor, LEAST_NOISE), MOST_NOISE)

    def glance(self, shot: Shot, lens: Lens, seen: Sights, expected: Expected) -> Sights:
        """The markers, for a camera that has not moved since it saw these."""
        printed = self.search.confirm(shot.gray, lens, seen.markers, seen.quads)
        self._count += 1
        if self._count % 2 == 0 and len(printed) == len(seen):
            self._sweeps += 1
            return self.search.sweep(shot.gray, lens, printed, self._sweeps)
        places = expected() | dict(zip(seen.markers, seen.quads, strict=True))
        return self._look_for(shot, lens, printed, {m: quad for m, quad in places.items() if m not in printed.markers})

    def renew(self, shot: Shot, printed: Sights) -> None:
        """Takes a new reference for a camera that has not moved."""
        assert self.reference is not None
        ends, alike = carry(self.reference, shot, self.features.pixels, np.zeros(2), levels=0)
        self.keep(shot, self.features[alike & (np.hypot(*(ends - self.features.pixels).T) < shot.factor)], printed)
        self.add_features()

    def forget(self) -> None:
        self.reference, self.features = None, Sights()
        self.lose()

    def lose(self) -> None:
        """The reference stays, as the view may come back."""
        self._shift, self.printed = np.zeros(2), Sights()

    def add_features(self) -> Sights:
        assert self.reference is not None
        pixels = new_features(self.reference, self.features.pixels, self.printed.quads)
        noise = np.full(len(pixels), self._noise * unit_px(self.reference.gray.shape))
        new = Sights(self._next_id + np.arange(len(pixels), dtype=np.int64), pixels, noise)
        self._next_id += len(new)
        self.features = Sights.joined(self.features, new)
        return new

    def _follow(self, shot: Shot, lens: Lens) -> tuple[Sights, Sights]:
        if self.reference is None:
            return Sights(), Sights()
        count, starts = len(self.features), np.concatenate([self.features.pixels, self.printed.pixels])
        ends, alike = carry(self.reference, shot, starts, self._shift)
        moves = ends - starts
        noise = self._noise * unit_px(shot.gray.shape) + BLUR_NOISE / 2 * np.hypot(*moves[:count].T)
        features = Sights(self.features.ids, ends[:count], noise)[alike[:count]]
        if not len(self.printed):
            return features, Sights()
        # A corner that was not followed goes with its neighbours.
        followed, corner_moves = alike[count:].reshape(-1, 4, 1), moves[count:].reshape(-1, 4, 2)
        usual = (corner_moves * followed).sum(axis=1, keepdims=True) / np.maximum(followed.sum(1, keepdims=True), 1)
        quads = self.printed.quads + np.where(followed, corner_moves, usual)
        printed = self.search.confirm(shot.gray, lens, self.printed.markers, quads)
        blur = BLUR_NOISE * float(np.hypot(*usual.T).mean())
        return features, Sights(printed.ids, printed.pixels, np.hypot(printed.noise, np.hypot(blur, self._print_noise)))

    def _look_for(self, shot: Shot, lens: Lens, printed: Sights, missing: dict[int, Floats]) -> Sights:
        quads = np.array(list(missing.values())).reshape(-1, 4, 2)
        in_view = ((quads > -20) & (quads < (lens.width + 20, lens.height + 20))).all(axis=(1, 2))
        readable = side_lengths(quads).min(axis=1) > READABLE_CELL_PX * self.search.detector.cells
        wanted = list(compress(quads, in_view & readable))
        return self.search.near(shot.gray, lens, printed, np.array(wanted)) if wanted else printed
