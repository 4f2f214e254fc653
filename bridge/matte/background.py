"""Background subtraction: learns a clean plate while the camera stands still, and notices when it no longer fits."""

from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.bridge.matte.body import BodyShape
from nreal_observer.bridge.matte.clean_plate import CleanPlate, Comparison
from nreal_observer.bridge.matte.foreground import MIN_BLOB_PX, Foreground, arrival_score, blobs, coverage, union
from nreal_observer.bridge.matte.view import MatteView
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.pose import Vector

# How long a new plate must match before it is used. A camera that has moved may be in someone's hand.
FIRST_SETTLING_NS, SETTLING_NS = 300 * MILLISECOND, SECOND
UPDATE_NS = 200 * MILLISECOND
MISMATCH_SHARE, MISMATCH_NS = 0.5, 2 * SECOND  # if so much differs for so long, the light has changed
REQUESTED_TRIES = 15  # the user's click may shake the camera, but the room will not stay empty for ever
REPLACING_SHARE = 0.15  # a stored plate must differ less than this to replace one that is working
MAX_MOVED_EDGES = 0.4
ABSENT_NS = SECOND  # longer than a camera's delay
ARRIVED_SHARE, ARRIVED_SCORE = 0.4, 0.45


class BackgroundSubtractor:
    """Manages one camera's clean plates, and subtracts the current one from each picture."""

    def __init__(self) -> None:
        self.plate: CleanPlate | None = None
        # Plates that the user asked for, or that were built from a take. One is used whenever it matches the picture.
        self.stored_plates: list[CleanPlate] = []
        self._requested_tries = 0
        self._usable_ns = self._updated_ns = self._matched_ns = 0  # of the current plate
        self._searched_ns = 0  # when the stored plates were last tried
        self._activity_ns = 0  # when it last seemed that someone was in the plate's uncertain part
        self._body_count = 0
        self._uncertain_heads: list[Vector] = []  # where the heads were when that part was marked
        self._comparison: Comparison | None = None

    @property
    def usable_plate(self) -> CleanPlate | None:
        """The current plate, or None while it is settling."""
        return self.plate if self._matched_ns >= self._usable_ns else None

    def relearn(self) -> None:
        """Forgets every plate, and takes the next pictures to show the empty room."""
        self.plate, self.stored_plates, self._requested_tries = None, [], REQUESTED_TRIES

    def set_stored_plates(self, plates: list[CleanPlate]) -> None:
        self.plate, self.stored_plates = None, plates

    def is_update_due(self, t_ns: int) -> bool:
        return self.plate is None or abs(t_ns - self._updated_ns) >= UPDATE_NS

    def is_settling(self, t_ns: int) -> bool:
        """Tells whether the camera has only just moved, so that `subtract` would have no use for this picture."""
        may_search = self.stored_plates and abs(t_ns - self._searched_ns) >= UPDATE_NS
        return self._updated_ns <= t_ns < self._usable_ns and not (self.is_update_due(t_ns) or may_search)

    def subtract(
        self, picture: Image, t_ns: int, view: MatteView, bodies: list[BodyShape], sensitivity: float
    ) -> Foreground | None:
        """Returns a picture's foreground, or None while there is no plate for this view."""
        self._comparison = None
        if t_ns < self._updated_ns:  # the footage has started again
            self._usable_ns = self._updated_ns = self._matched_ns = t_ns
        comparison = self._find_stored_plate(picture, t_ns, view, bodies, sensitivity)
        if not comparison and t_ns < self._usable_ns and not self.is_update_due(t_ns):
            return None
        comparison = comparison or (_compare(self.plate, picture, view, sensitivity) if self.plate else None)
        if comparison and _matches(comparison, bodies):
            self._matched_ns = t_ns
        elif comparison and t_ns - self._matched_ns < MISMATCH_NS and t_ns >= self._usable_ns:
            return None
        else:
            self._start_plate(picture, t_ns, view, bodies)
            return None
        assert self.plate
        if len(bodies) > self._body_count:  # the new wearer may have stood there since before their glasses connected
            self._mark_uncertain(
                [body for body in bodies if coverage(body.silhouette, comparison.foreground.mask) < ARRIVED_SHARE / 2]
            )
        self._body_count, self._comparison = len(bodies), comparison
        if t_ns < self._usable_ns:
            return None
        if self._requested_tries:
            self._requested_tries, self.stored_plates = 0, [self.plate]
        if not cv2.countNonZero(self.plate.uncertain):
            return comparison.foreground
        self._clear_on_arrival(comparison.foreground, bodies)
        self._clear_if_absent(comparison.foreground, t_ns, bodies)
        return replace(comparison.foreground, unknown=self.plate.uncertain, baked_in=self.plate.baked_in)

    def update(self, t_ns: int, view: MatteView, bodies: list[BodyShape], people: list[Image]) -> None:
        """Updates the plate, if that is due. Call it after `subtract`, with the mattes of the people who were found."""
        if self.plate and self._comparison and self.is_update_due(t_ns):
            self._updated_ns = t_ns
            self.plate.update(self._comparison, union(view, [body.zone for body in bodies]), union(view, people))

    def _find_stored_plate(
        self, picture: Image, t_ns: int, view: MatteView, bodies: list[BodyShape], sensitivity: float
    ) -> Comparison | None:
        if self.plate in self.stored_plates or (self.plate and abs(t_ns - self._searched_ns) < UPDATE_NS):
            return None
        self._searched_ns = t_ns
        for plate in self.stored_plates:
            comparison = _compare(plate, picture, view, sensitivity)
            if comparison and _matches(comparison, bodies, REPLACING_SHARE if self.usable_plate else MISMATCH_SHARE):
                self.plate, self._usable_ns, self._body_count = plate, t_ns, len(bodies)
                self._uncertain_heads, self._activity_ns = [body.centre for body in bodies], t_ns
                return comparison
        return None

    def _start_plate(self, picture: Image, t_ns: int, view: MatteView, bodies: list[BodyShape]) -> None:
        self._usable_ns = t_ns + (SETTLING_NS if self.plate else FIRST_SETTLING_NS)
        self._updated_ns = self._matched_ns = self._activity_ns = t_ns
        self._requested_tries = max(self._requested_tries - 1, 0)
        self.plate = CleanPlate(picture, view.anchor_from_camera, is_known_empty=self._requested_tries > 0)
        self._body_count = len(bodies)
        self._mark_uncertain(bodies)

    def _mark_uncertain(self, bodies: list[BodyShape]) -> None:
        if self.plate and not self.plate.is_known_empty:
            self._uncertain_heads = [body.centre for body in bodies]
            for body in bodies:
                self.plate.mark_uncertain(body.zone, body.padded)

    def _clear_on_arrival(self, foreground: Foreground, bodies: list[BodyShape]) -> None:
        """Trusts the plate behind a person who differs from it as a whole, and has left no ghost in it."""
        assert self.plate and foreground.background is not None
        for body in bodies:
            silhouette = body.silhouette
            if coverage(silhouette, self.plate.uncertain) and coverage(silhouette, foreground.mask) > ARRIVED_SHARE:
                for blob, contour in blobs(foreground.mask, ARRIVED_SHARE * cv2.countNonZero(silhouette)):
                    is_theirs = coverage(silhouette, blob) > ARRIVED_SHARE
                    if is_theirs and arrival_score(contour, foreground.picture, foreground.background) > ARRIVED_SCORE:
                        self.plate.uncertain = self.plate.uncertain & ~body.zone

    def _clear_if_absent(self, foreground: Foreground, t_ns: int, bodies: list[BodyShape]) -> None:
        """Trusts the whole plate if heads move while the picture does not. Such heads are simulated, or not aligned."""
        assert self.plate
        has_moved = bool(bodies) and all(body.has_left(head) for body in bodies for head in self._uncertain_heads)
        if not has_moved or cv2.countNonZero(foreground.mask & self.plate.uncertain) > MIN_BLOB_PX:
            self._activity_ns = t_ns
        elif t_ns - self._activity_ns > ABSENT_NS:
            self.plate.uncertain = np.zeros_like(self.plate.uncertain)


def _compare(plate: CleanPlate, picture: Image, view: MatteView, sensitivity: float) -> Comparison | None:
    """Subtracts a plate from a picture. Returns None if the camera has moved since the plate was learned."""
    if plate.levels.shape != picture.shape:
        return None
    comparison = plate.compare(picture, sensitivity)
    return comparison if plate.is_camera_still(view, comparison) else None


def _matches(comparison: Comparison, bodies: list[BodyShape], max_share: float = MISMATCH_SHARE) -> bool:
    """Tells whether a plate still fits the picture, apart from where people may be."""
    mask = comparison.foreground.mask
    if (comparison.moved_edges or 0) > MAX_MOVED_EDGES:  # the camera was bumped, and its pose does not show that yet
        return False
    if cv2.countNonZero(mask) < max_share * mask.size:
        return True
    return bool(bodies) and coverage(~union(bodies[0].view, [body.zone for body in bodies]), mask) < max_share
