"""Learns the empty room while the camera stands still, and knows when that no longer holds."""

from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.bridge.matte.body import Body
from nreal_observer.bridge.matte.evidence import MIN_BLOB_PX, Evidence, blobs, presence, share_of, union
from nreal_observer.bridge.matte.plate import Comparison, Plate
from nreal_observer.bridge.matte.view import Pixels, View
from nreal_observer.calibration.pose import Vector
from nreal_observer.calibration.units import MILLISECOND, SECOND

FIRST_SETTLING_NS, SETTLING_NS = 300 * MILLISECOND, SECOND  # a camera that has moved may be in someone's hand
UPKEEP_NS = 200 * MILLISECOND
STRANGE_SHARE, STRANGE_NS = 0.5, 2 * SECOND  # when this much differs for this long, the light has changed
ASKED_TRIES = 15  # the click may shake the camera, but the room will not stay empty for ever
RECALLED_SHARE = 0.15  # a kept plate must differ less than this to displace one that is working
KNOCKED_EDGES = 0.4
ABSENT_NS = SECOND  # longer than a camera's delay
ARRIVED_SHARE, ARRIVED_PRESENCE = 0.4, 0.45


class Background:
    def __init__(self) -> None:
        self.plate: Plate | None = None
        self.kept: list[Plate] = []  # asked for, or made beforehand: taken up whenever they suit the picture
        self._asked_tries = 0
        self._usable_ns = self._tended_ns = self._familiar_ns = self._recalled_ns = self._stirred_ns = 0
        self._bodies = 0
        self._doubted_at: list[Vector] = []
        self._seen: Comparison | None = None

    @property
    def learned(self) -> Plate | None:
        return self.plate if self._familiar_ns >= self._usable_ns else None

    def learn(self) -> None:
        self.plate, self.kept, self._asked_tries = None, [], ASKED_TRIES

    def is_due(self, t_ns: int) -> bool:
        return self.plate is None or abs(t_ns - self._tended_ns) >= UPKEEP_NS

    def is_waiting(self, t_ns: int) -> bool:
        """Whether the camera has only just moved, so that `look` would have no use for this picture."""
        may_recall = self.kept and abs(t_ns - self._recalled_ns) >= UPKEEP_NS
        return self._tended_ns <= t_ns < self._usable_ns and not (self.is_due(t_ns) or may_recall)

    def look(self, picture: Pixels, t_ns: int, view: View, bodies: list[Body], sensitivity: float) -> Evidence | None:
        """None while the room is not known from here."""
        self._seen = None
        if t_ns < self._tended_ns:  # the footage has started again
            self._usable_ns = self._tended_ns = self._familiar_ns = t_ns
        seen = self._recall(picture, t_ns, view, bodies, sensitivity)
        if not seen and t_ns < self._usable_ns and not self.is_due(t_ns):
            return None
        seen = seen or (_compare(self.plate, picture, view, sensitivity) if self.plate else None)
        if seen and _is_familiar(seen, bodies):
            self._familiar_ns = t_ns
        elif seen and t_ns - self._familiar_ns < STRANGE_NS and t_ns >= self._usable_ns:
            return None
        else:
            self._start(picture, t_ns, view, bodies)
            return None
        assert self.plate
        if len(bodies) > self._bodies:  # they may have stood there since before their glasses connected
            self._doubt([body for body in bodies if share_of(body.shape, seen.evidence.mask) < ARRIVED_SHARE / 2])
        self._bodies, self._seen = len(bodies), seen
        if t_ns < self._usable_ns:
            return None
        if self._asked_tries:
            self._asked_tries, self.kept = 0, [self.plate]
        if not cv2.countNonZero(self.plate.doubt):
            return seen.evidence
        self._notice_arrival(seen.evidence, bodies)
        self._notice_absence(seen.evidence, t_ns, bodies)
        return replace(seen.evidence, unknown=self.plate.doubt, lodged=self.plate.lodged)

    def tend(self, t_ns: int, view: View, bodies: list[Body], people: list[Pixels]) -> None:
        """After `look`, with the mattes of the people who were found."""
        if self.plate and self._seen and self.is_due(t_ns):
            self._tended_ns = t_ns
            self.plate.tend(self._seen, union(view, [body.zone for body in bodies]), union(view, people))

    def _recall(
        self, picture: Pixels, t_ns: int, view: View, bodies: list[Body], sensitivity: float
    ) -> Comparison | None:
        if self.plate in self.kept or (self.plate and abs(t_ns - self._recalled_ns) < UPKEEP_NS):
            return None
        self._recalled_ns = t_ns
        for plate in self.kept:
            seen = _compare(plate, picture, view, sensitivity)
            if seen and _is_familiar(seen, bodies, RECALLED_SHARE if self.learned else STRANGE_SHARE):
                self.plate, self._usable_ns, self._bodies = plate, t_ns, len(bodies)
                self._doubted_at, self._stirred_ns = [body.centre for body in bodies], t_ns
                return seen
        return None

    def _start(self, picture: Pixels, t_ns: int, view: View, bodies: list[Body]) -> None:
        self._usable_ns = t_ns + (SETTLING_NS if self.plate else FIRST_SETTLING_NS)
        self._tended_ns = self._familiar_ns = self._stirred_ns = t_ns
        self._asked_tries = max(self._asked_tries - 1, 0)
        self.plate = Plate(picture, view.anchor_from_camera, is_vouched_for=self._asked_tries > 0)
        self._bodies = len(bodies)
        self._doubt(bodies)

    def _doubt(self, bodies: list[Body]) -> None:
        if self.plate and not self.plate.is_vouched_for:
            self._doubted_at = [body.centre for body in bodies]
            for body in bodies:
                self.plate.lodge(body.zone, body.clothed)

    def _notice_arrival(self, evidence: Evidence, bodies: list[Body]) -> None:
        """A whole person who stands out from the plate, and has left no outline in it, is not part of it."""
        assert self.plate and evidence.room is not None
        for body in bodies:
            if share_of(body.shape, self.plate.doubt) and share_of(body.shape, evidence.mask) > ARRIVED_SHARE:
                for blob, outline in blobs(evidence.mask, ARRIVED_SHARE * cv2.countNonZero(body.shape)):
                    is_theirs = share_of(body.shape, blob) > ARRIVED_SHARE
                    if is_theirs and presence(outline, evidence.picture, evidence.room) > ARRIVED_PRESENCE:
                        self.plate.doubt = self.plate.doubt & ~body.zone

    def _notice_absence(self, evidence: Evidence, t_ns: int, bodies: list[Body]) -> None:
        """Heads that move while nothing in the picture does are on nobody: they are simulated, or not aligned."""
        assert self.plate
        has_moved = bool(bodies) and all(body.has_left(place) for body in bodies for place in self._doubted_at)
        if not has_moved or cv2.countNonZero(evidence.mask & self.plate.doubt) > MIN_BLOB_PX:
            self._stirred_ns = t_ns
        elif t_ns - self._stirred_ns > ABSENT_NS:
            self.plate.doubt = np.zeros_like(self.plate.doubt)


def _compare(plate: Plate, picture: Pixels, view: View, sensitivity: float) -> Comparison | None:
    """None if the camera has moved."""
    if plate.levels.shape != picture.shape:
        return None
    seen = plate.compare(picture, sensitivity)
    return seen if plate.is_still(view, seen) else None


def _is_familiar(seen: Comparison, bodies: list[Body], most: float = STRANGE_SHARE) -> bool:
    mask = seen.evidence.mask
    if (seen.moved_edges or 0) > KNOCKED_EDGES:  # before the pose has caught up
        return False
    if cv2.countNonZero(mask) < most * mask.size:
        return True
    return bool(bodies) and share_of(~union(bodies[0].view, [body.zone for body in bodies]), mask) < most
