"""Collects what is needed to measure the camera's delay, while the wearer shakes their head and nods."""

import math

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.delay.fit import fit_delay
from nreal_observer.calibration.delay.marker import MarkerSighting, WearerMarkerFinder
from nreal_observer.calibration.delay.results import DelayFit, DelayProgress
from nreal_observer.calibration.geometry.pose import Pose, conjugate, multiply
from nreal_observer.calibration.markers.pnp import Located

MAX_SIGHTINGS, MAX_HEADS = 1800, 15_000  # the newest are kept
ENOUGH_SIGHTINGS, ENOUGH_SHAKE_DEGREES, ENOUGH_NOD_DEGREES = 120, 300.0, 200.0
STEP_NS, LEAST_STEP_DEGREES = 90 * MILLISECOND, 1.0  # less is jitter
RECENT_NS = 1500 * MILLISECOND  # longer than any delay that can be found
MIN_SIDE_PX = 28


class DelaySession:
    """One measurement of a camera's delay: it collects frames and head poses, gives hints, and solves."""

    def __init__(self) -> None:
        self._finder = WearerMarkerFinder()
        self._sightings: list[MarkerSighting] = []
        self._heads: list[tuple[int, Pose]] = []
        self._picture_ns = 0
        self._is_located = False
        self._step: tuple[int, Pose] | None = None
        self._uncounted = (0.0, 0.0)  # degrees of shaking and nodding since the last picture
        self._shaken = self._nodded = 0.0

    def add_picture(self, rgb: Image, t_ns: int, located: Located | None) -> None:
        """Adds a frame with nothing drawn on it. `t_ns` is the camera's own stamp, with no delay taken off."""
        (shake, nod), self._uncounted = self._uncounted, (0.0, 0.0)
        self._picture_ns, self._is_located = t_ns, located is not None and located.opacity == 1
        if not (located and self._is_located):
            return
        if sighting := self._finder.find(rgb, t_ns, located.lens, located.anchor_from_camera):
            if self._sightings and abs(t_ns - self._sightings[-1].t_ns) < SECOND:
                self._shaken, self._nodded = self._shaken + shake, self._nodded + nod
            self._sightings.append(sighting)
            del self._sightings[:-MAX_SIGHTINGS]

    def add_head(self, t_ns: int, world_from_head: Pose) -> None:
        self._heads.append((t_ns, world_from_head))
        del self._heads[:-MAX_HEADS]
        if self._step and t_ns - self._step[0] < STEP_NS:
            return
        if self._step and t_ns - self._step[0] < 3 * STEP_NS:
            x, y, z, _ = multiply(world_from_head.rotation, conjugate(self._step[1].rotation))
            shake, nod = (math.degrees(2 * part) for part in (abs(y), math.hypot(x, z)))
            if max(shake, nod) > LEAST_STEP_DEGREES:
                # A shake about a leaning neck is still about one axis, so only the larger part counts.
                shaken, nodded = self._uncounted
                self._uncounted = (shaken + shake, nodded) if shake > nod else (shaken, nodded + nod)
        self._step = (t_ns, world_from_head)

    def progress(self) -> DelayProgress:
        seen = min(len(self._sightings) / ENOUGH_SIGHTINGS, 1)
        shaken, nodded = min(self._shaken / ENOUGH_SHAKE_DEGREES, 1), min(self._nodded / ENOUGH_NOD_DEGREES, 1)
        if min(seen, shaken, nodded) == 1:
            return DelayProgress(1.0, "That is enough.", is_enough=True)
        return DelayProgress(seen * (shaken + nodded) / 2, self._hint(shaken, nodded), is_enough=False)

    def solve(self, anchor_from_world: Pose | None) -> DelayFit:
        """Fits copies of the samples, so more may be added meanwhile.

        `anchor_from_world` is only compared with the result.
        """
        return fit_delay(self._sightings[:], self._heads[:], anchor_from_world)

    def _hint(self, shaken: float, nodded: float) -> str:
        if not self._is_located:
            return "Point the camera at the anchor, and stand where you do not hide it."
        if not self._sightings or self._picture_ns - self._sightings[-1].t_ns > SECOND // 2:
            return (
                "Fix the small marker (page 9 of the print) on the glasses, and face the camera from an arm's length. "
                "Move slowly if it blurs."
            )
        if self._step is None or self._picture_ns - self._step[0] > RECENT_NS:
            return "The glasses are sending no head pose. Connect them."
        if self._sightings[-1].side_px < MIN_SIDE_PX:
            return "Come closer to the camera."
        if shaken < 1:
            return "Shake your head, as if saying no, at a changing pace, and sway a little."
        return "Now nod as well, as if saying yes." if nodded < 1 else "Keep moving a little longer."
