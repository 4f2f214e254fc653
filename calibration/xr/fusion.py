"""Chooses for each frame whether the phone's own pose or our tracker's is shown, and joins the two without a jump."""

import math
from dataclasses import replace
from typing import NamedTuple

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.geometry.sensors import XrPose
from nreal_observer.calibration.markers.pnp import Located, Location, NotLocated
from nreal_observer.calibration.xr.correction import PendingCorrection
from nreal_observer.calibration.xr.phone_locator import MIN_DISTANCE, PhoneEstimate, PhoneLocator

BLEND_SECONDS = 0.2
# Away from the markers, the phone's last pose was probably better than the tracker's, so its effect is kept for longer.
UNMARKED_BLEND_SECONDS = 3.0
FADE_IN_SECONDS = 0.15


class _Frame(NamedTuple):
    t_ns: int
    tracked: Located | None  # None if our tracker only guessed
    by_phone: Pose | None  # if that pose was chosen; it lacks the pending correction
    shown: Location


class XrFusion:
    """Locates a phone's camera from its own poses, which are aligned with the anchor whenever markers are seen.

    Our tracker's pose is shown while the phone gives none, while the phone's poses keep contradicting the markers, and
    on a tripod. Without any pose from the phone, the tracker's locations pass through unchanged.

    The frames may also be given in reverse order.
    """

    def __init__(self) -> None:
        self._phone = PhoneLocator()
        self._pending = PendingCorrection()
        self._last = _Frame(0, None, None, NotLocated("there has been no picture"))
        self._lens: Lens | None = None  # the tracker's, which may be better than the one that the phone reports

    @property
    def has_seen_markers(self) -> bool:
        """Whether the phone's world was aligned by markers, and not only by the tracker's pose far from them."""
        return self._phone.alignment is not None and self._phone.alignment.has_seen_markers

    def locate(self, t_ns: int, location: Location, xr: XrPose | None, lens: Lens | None) -> Location:
        """Returns the location to show. `location` is our tracker's, and `xr` and `lens` are the phone's."""
        tracked = location if isinstance(location, Located) and location.basis != "fading" else None
        seconds = max(abs(t_ns - self._last.t_ns) / SECOND, 0.001)
        self._lens = tracked.lens if tracked else self._lens
        estimate = self._phone.locate(t_ns, xr, tracked)
        if estimate and lens and not (tracked and tracked.basis == "tripod"):
            if self._lens and (self._lens.width, self._lens.height) == (lens.width, lens.height):
                lens = self._lens
            self._last = _Frame(t_ns, tracked, estimate.after, self._by_phone(estimate, lens, tracked, seconds))
        else:
            self._last = _Frame(t_ns, tracked, None, self._by_tracker(location, seconds))
        return self._last.shown

    def _by_phone(self, estimate: PhoneEstimate, lens: Lens, tracked: Located | None, seconds: float) -> Located:
        last, pending, alignment = self._last, self._pending, self._phone.alignment
        assert alignment
        if last.by_phone:
            pending.hold_back(estimate.before, estimate.after)
        elif tracked and isinstance(last.shown, Located):
            pending.hold_back(tracked.anchor_from_camera, estimate.after)
        else:
            pending.clear()
        pending.release(seconds, BLEND_SECONDS)
        opacity = (last.shown.opacity if isinstance(last.shown, Located) else 0) + seconds / FADE_IN_SECONDS
        opacity = min(max(opacity, tracked.opacity if tracked else 0), 1.0)
        # The error is for the point on the optical axis that is as far from the camera as the anchor is.
        depth = max(math.hypot(*estimate.after.position), MIN_DISTANCE)
        distance = max(math.hypot(*estimate.after.apply((0, 0, -depth))), 1)
        error = math.hypot(alignment.error_at(distance), pending.size_at(distance))
        error_px, markers = (tracked.error_px, tracked.markers) if tracked else (0.0, 0)
        pose = pending.shown(estimate.after)
        return Located(pose, lens, error_px, markers, opacity, "webxr", error * lens.fx / depth, 100 * error)

    def _by_tracker(self, location: Location, seconds: float) -> Location:
        last, pending = self._last, self._pending
        if (
            not isinstance(location, Located)
            or not isinstance(last.shown, Located)
            or (last.by_phone and not last.tracked)
        ):
            pending.clear()
            return location
        if last.by_phone and last.tracked:
            pending.hold_back(last.by_phone, last.tracked.anchor_from_camera)
        share = pending.release(seconds, BLEND_SECONDS if location.markers else UNMARKED_BLEND_SECONDS)
        if share == 1:
            return location
        # The pose still rests in part on the phone's last one, and so does its error.
        return replace(
            location,
            anchor_from_camera=pending.shown(location.anchor_from_camera),
            expected_px=last.shown.expected_px + (location.expected_px - last.shown.expected_px) * share,
            expected_cm=last.shown.expected_cm + (location.expected_cm - last.shown.expected_cm) * share,
        )
