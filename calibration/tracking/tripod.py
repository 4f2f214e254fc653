"""Recognises a camera that stands still, and watches for a knock at little cost."""

from dataclasses import dataclass, field

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.flow import Shot, carry
from nreal_observer.calibration.tracking.sights import Sights, middle
from nreal_observer.calibration.units import MILLISECOND

STILL_NS = 400 * MILLISECOND
STILL_PX = 0.2  # how far the points may shift all together, in a 720p picture
KNOCK_PX = 0.3
SCATTER_PX = 0.6  # and each by itself
PROBES = 36
FEWEST_PROBES = 4


@dataclass
class Spell:
    """A time of standing still, and the mean of the print's corners over it."""

    since_ns: int
    start: Sights
    sums: dict[int, Floats] = field(default_factory=dict)  # by id: x, y, noise and the count

    def holds(self, sights: Sights, unit_px: float) -> bool:
        _, before, after = np.intersect1d(self.start.ids, sights.ids, return_indices=True)
        moves, of_print = sights.pixels[after] - self.start.pixels[before], sights.ids[after] < 0
        if len(after) < max(FEWEST_PROBES, len(self.start) / 2):
            return False
        # A marker's corners are noisier one by one, but the anchor must be at rest too.
        print_rests = not of_print.any() or _common(moves[of_print]) < 2 * STILL_PX * unit_px
        return print_rests and _common(moves) < STILL_PX * unit_px and middle(np.hypot(*moves.T)) < SCATTER_PX * unit_px

    def add(self, printed: Sights) -> None:
        rows = np.column_stack([printed.pixels, printed.noise, np.ones(len(printed))])
        for corner, row in zip(printed.ids.tolist(), rows, strict=True):
            self.sums[corner] = self.sums.get(corner, 0) + row

    def mean(self) -> Sights:
        ids = np.array(sorted(self.sums, reverse=True), dtype=np.int64)
        sums = np.array([self.sums[corner] for corner in ids.tolist()]).reshape(-1, 4)
        means = sums[:, :3] / sums[:, 3:]
        return Sights(ids, means[:, :2], means[:, 2] / np.sqrt(np.minimum(sums[:, 3], 4)))  # errors persist


def stillness(reference: Shot, shot: Shot, watched: Floats, unit_px: float) -> float | None:
    """The share of the watched pixels that are in sight and where they were; None if the camera seems to have moved.

    Someone walking past hides pixels, but does not move them: they are compared with the reference, not the last
    picture.
    """
    watched = watched[:: max(len(watched) // PROBES, 1)]
    ends, alike = carry(reference, shot, watched, np.zeros(2), levels=1)
    moves = (ends - watched)[alike] / unit_px
    still = np.count_nonzero(np.hypot(*moves.T) < SCATTER_PX)
    if still >= max(FEWEST_PROBES, 0.4 * len(moves)) and _common(moves[np.hypot(*moves.T) < 2 * SCATTER_PX]) < KNOCK_PX:
        return float(still / len(watched))
    # In a bare room, all there was to watch may have been the anchor.
    is_unchanged = np.mean(np.abs(shot.thumbnail - reference.thumbnail) < 4) > 0.8
    is_bare = np.ptp(watched, axis=0).prod() < 0.25 * shot.gray.size if len(watched) else True
    return 0.0 if is_bare and is_unchanged and alike.sum() - still < FEWEST_PROBES else None


def _common(moves: Floats) -> float:
    return float(np.hypot(middle(moves[:, 0]), middle(moves[:, 1])))
