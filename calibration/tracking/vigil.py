"""Keeps watch while the camera stands on a tripod."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nreal_observer.calibration.tracking.eyes import Eyes
from nreal_observer.calibration.tracking.flow import Shot
from nreal_observer.calibration.tracking.jury import mapped_part, tolerances, without_copies
from nreal_observer.calibration.tracking.odometry import Odometry
from nreal_observer.calibration.tracking.sights import Sights
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tripod import Spell, stillness
from nreal_observer.calibration.units import MILLISECOND, SECOND

CHECK_NS = 200 * MILLISECOND
STALE_SHARE = 0.5  # with less of the reference than this in sight for so long, the room has changed
STALE_NS = 5 * SECOND
PUT_DOWN_NS = 1500 * MILLISECOND  # an anchor at rest in another place is meant to be there
CARRIED_NS = 4 * SECOND  # one that keeps moving in view is not being taken away


class Vigil:
    def __init__(
        self, held: Located, spell: Spell, eyes: Eyes, odometry: Odometry, note: Callable[[str], None]
    ) -> None:
        self._held, self._spell, self._eyes, self._odometry, self._note = held, spell, eyes, odometry, note
        self._checked_ns = self._fresh_ns = odometry.t_ns
        self._seen = eyes.printed
        self._had_anchor = bool(set(spell.mean().markers) & odometry.scene.markers.of_anchor)
        self._astray: tuple[int, Spell] | None = None  # since when the anchor has been, and where it last came to rest

    def watch(self, shot: Shot, t_ns: int) -> Located | None:
        """None ends the vigil: the camera has moved, or must be located afresh."""
        eyes = self._eyes
        assert eyes.reference is not None
        watched = eyes.features.pixels if len(eyes.features) >= 8 else eyes.printed.pixels
        share = stillness(eyes.reference, shot, watched, self._odometry.scene.optics.unit_px)
        if share is None:
            return None
        if share > STALE_SHARE or share == 0:
            self._fresh_ns = t_ns
        elif t_ns - self._fresh_ns > STALE_NS and self._astray is None:
            eyes.renew(shot, self._seen)
            self._odometry.mapper.renew_newest(eyes.features)
            self._fresh_ns = t_ns
        if t_ns - self._checked_ns >= CHECK_NS:
            self._checked_ns = t_ns
            if not self._anchor_agrees(shot, t_ns):
                return None
        return self._held

    def _anchor_agrees(self, shot: Shot, t_ns: int) -> bool:
        odometry, scene, view = self._odometry, self._odometry.scene, self._odometry.view
        assert view is not None
        self._seen = self._eyes.glance(shot, scene.optics.lens, self._seen, lambda: odometry.expected_quads(t_ns))
        mapped = mapped_part(scene, without_copies(scene, self._seen, view))
        errors, (close, _) = scene.marker_errors(mapped, view, np.zeros(6)), tolerances(scene, mapped)
        markers = np.array(mapped.markers, dtype=np.int64)
        of_anchor, agrees = np.isin(markers, list(scene.markers.of_anchor)), errors < close
        if not self._had_anchor and of_anchor.any():
            return False  # it has come into sight, and has the last word
        self._spell.add(mapped[agrees.repeat(4)])
        self._held = replace(self._held, markers=int(agrees.sum()))
        odometry.jury.admit(set(markers[agrees].tolist()), t_ns)
        if (agrees & of_anchor).any() or of_anchor.sum() < min(2, len(scene.markers.of_anchor)):
            self._astray = None
            return True
        return self._may_be_leaving(mapped, t_ns)

    def _may_be_leaving(self, mapped: Sights, t_ns: int) -> bool:
        since_ns, rest = self._astray or (t_ns, Spell(t_ns, mapped))
        if not rest.holds(mapped, 4 * self._odometry.scene.optics.unit_px):
            rest = Spell(t_ns, mapped)
        self._astray = (since_ns, rest)
        if t_ns - rest.since_ns < PUT_DOWN_NS and t_ns - since_ns < CARRIED_NS:
            return True
        self._note("The anchor has been moved, and content follows it. Align the glasses with it again.")
        return False
