"""The scene's own points. Each is a ray and an inverse depth, so it is of use before its distance is known."""

import numpy as np

from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.tracking.sights import Flags, Ints, Sights, middle, rows_of
from nreal_observer.calibration.tracking.view import View, cross

POINT = np.dtype(
    [
        ("id", "i8"),
        ("origin", "f8", 3),
        ("ray", "f8", 3),
        ("across", "f8", (3, 2)),  # the two ways in which the ray may swing
        ("nearness", "f8"),  # the point is at origin + ray / nearness
        ("guess", "f8"),  # of the nearness, before any parallax
        ("doubt", "f8"),  # of that guess
        ("covariance", "f8", (3, 3)),  # of the swings and the nearness, given the keyframes
        ("keyframes", "i8"),
    ]
)
MEASURED = 0.15  # a depth known to this share of itself
STRICTNESS = 6.0
FOREGROUND = 1.4  # times as near as the middle point
LONG_KNOWN = 2  # keyframes
ENOUGH_NEIGHBOURS = 15


class Cloud:
    def __init__(self) -> None:
        self.points = np.zeros(0, POINT)

    def rows(self, ids: Ints) -> Ints:
        return rows_of(ids, np.ascontiguousarray(self.points["id"]))

    def keep(self, which: Flags) -> None:
        self.points = self.points[which]

    def seen_from(self, rows: Ints, centres: Floats) -> tuple[Floats, Floats, Floats]:
        """`towards` and `nearness` for `image_of`, and how the first changes with each point's three unknowns."""
        baseline, nearness = self.points["origin"][rows] - centres, self.points["nearness"][rows]
        slopes = np.concatenate([self.points["across"][rows], baseline[:, :, None]], axis=2)
        return self.points["ray"][rows] + nearness[:, None] * baseline, nearness, slopes

    def move(self, rows: Ints, steps: Floats) -> None:
        points = self.points
        points["ray"][rows] += np.einsum("nij,nj->ni", points["across"][rows], steps[:, :2])
        old = points["nearness"][rows]
        points["nearness"][rows] = np.clip(old + steps[:, 2], 1e-3, 2 * np.maximum(old, points["guess"][rows]))

    def relative_doubt(self, rows: Ints) -> Floats:
        return np.asarray(np.sqrt(self.points["covariance"][rows, 2, 2]) / self.points["nearness"][rows])

    def strictness(self, rows: Ints) -> Floats:
        """By how much to multiply a squared miss, so as to notice someone who moves slowly.

        Long-known points in the foreground are spared. Stabilisation shifts them against the rest, and they are few
        and say the most about the camera's place. So are the corners of markers that are yet to be mapped.
        """
        nearness = self.points["nearness"][rows]
        if not len(rows):
            return nearness
        is_spared = (nearness > FOREGROUND * middle(nearness)) & (self.points["keyframes"][rows] > LONG_KNOWN)
        return np.where(is_spared | (self.points["id"][rows] < 0), 1.0, STRICTNESS)

    def distance(self, ids: Ints, view: View) -> float | None:
        """The middle distance of those points that have been measured."""
        _, nearness = self._measured(ids, view)
        return 1 / float(np.median(nearness)) if len(nearness) >= ENOUGH_NEIGHBOURS else None

    def add(self, sights: Sights, view: View, lens: Lens, distance: float) -> None:
        """Adds those that are new. `distance` is the scene's, roughly."""
        new = sights[self.rows(sights.ids) < 0]
        rays = np.column_stack([lens.unproject(new.pixels), np.ones(len(new))]) @ view.axes
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        sound = np.isfinite(rays[:, 0])
        new, rays = new[sound], rays[sound]
        points = np.zeros(len(new), POINT)
        points["id"], points["origin"], points["ray"] = new.ids, view.centre, rays
        sideways = cross(view.axes[1], rays)
        sideways /= np.linalg.norm(sideways, axis=1, keepdims=True)
        points["across"] = np.stack([sideways, cross(rays, sideways)], axis=2)
        points["nearness"] = points["guess"] = self._guess(rays, sights.ids, view, distance)
        points["doubt"] = np.maximum(points["guess"], 0.7 / distance)
        points["covariance"][:, 0, 0] = points["covariance"][:, 1, 1] = (new.noise / lens.fx) ** 2
        points["covariance"][:, 2, 2] = points["doubt"] ** 2
        joined = np.concatenate([self.points, points])
        self.points = joined[np.argsort(joined["id"], kind="stable")]

    def settle(self, narrow: bool = True) -> None:
        """A measured depth replaces the guess, which would otherwise pull at the scale of the whole map."""
        points = self.points
        doubt = np.sqrt(points["covariance"][:, 2, 2])
        measured = doubt < 0.8 * points["doubt"]
        points["guess"][measured] = points["nearness"][measured]
        if narrow:  # so that it outlasts the keyframes that measured it
            narrower = np.minimum(points["doubt"], np.maximum(5 * doubt, 0.3 * points["nearness"]))
            points["doubt"][measured] = narrower[measured]

    def _measured(self, ids: Ints, view: View) -> tuple[Floats, Floats]:
        rows = self.rows(ids)
        rows = rows[rows >= 0]
        towards, nearness, _ = self.seen_from(rows[self.relative_doubt(rows) < MEASURED], view.centre)
        lengths = np.linalg.norm(towards, axis=1)
        return towards / lengths[:, None], nearness / lengths

    def _guess(self, rays: Floats, neighbours: Ints, view: View, distance: float) -> Floats:
        """As far as the nearest measured point in the picture; with none, on the anchor's plane or well behind it."""
        known, nearness = self._measured(neighbours, view)
        if len(known) >= ENOUGH_NEIGHBOURS:
            guess = nearness[np.argmax(rays @ known.T, axis=1)]
        else:
            guess = np.maximum(-rays[:, 1] / max(view.centre[1], 0.05 * distance), 0.5 / distance)
        return np.asarray(np.clip(guess, 0.2 / distance, 3 / distance))
