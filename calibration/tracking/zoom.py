"""Notices a change of zoom or crop, and follows the focal length until it rests."""

import math
from dataclasses import replace

from nreal_observer.calibration.tracking.frame_fit import Fit, fit_frame
from nreal_observer.calibration.tracking.imaging import Optics
from nreal_observer.calibration.tracking.scene import Scene
from nreal_observer.calibration.tracking.sights import middle
from nreal_observer.calibration.tracking.view import View
from nreal_observer.calibration.units import MILLISECOND, SECOND

SUSPICIOUS_SIGMAS = 5.0
SMALLEST = 0.012  # share of the focal length that starts the following
RESTING = 0.01
VAGUE = 0.03
MEASURED = 0.03  # of a point's depth
FEWEST_POINTS = 30
REST_NS = 300 * MILLISECOND
PAUSE_NS = 2 * SECOND  # after a false alarm, as no keyframe is made while following


class Zoom:
    def __init__(self) -> None:
        self.optics: Optics | None = None  # while it is changing
        self._rest = (0, 1.0)  # since when, and at what focal length
        self._paused_until_ns: int | None = None

    def better_fit(self, scene: Scene, fit: Fit, since: tuple[View, float] | None, t_ns: int) -> Fit | None:
        """A fit with another focal length, if that explains the picture far better."""
        if self._paused_until_ns is not None and t_ns < self._paused_until_ns:
            return None
        # A wrong guess at the depths looks just like a zoom, so only measured points have a say.
        matches, is_known = fit.matches, fit.matches.on_print.copy()
        is_known[~matches.on_print] = scene.cloud.relative_doubt(matches.cloud_rows) < MEASURED
        known = matches.sights[is_known]
        if len(known.markers) < 2 and len(known) < FEWEST_POINTS:
            return None
        plain, zoomed = (fit_frame(scene, known, fit.view, fit.twist, since, zoom) for zoom in (False, True))
        if not plain or not zoomed or zoomed.zoom_doubt > VAGUE / 2:
            return None
        change = abs(math.log(zoomed.optics.lens.fx / fit.optics.lens.fx))
        if change < SMALLEST or zoomed.cost > 0.55 * plain.cost - 5 or middle(zoomed.misfit) > 6:
            return None
        self.optics, self._rest = zoomed.optics, (t_ns, zoomed.optics.lens.fx)
        return fit_frame(self.scene(scene), matches.sights, zoomed.view, zoomed.twist)

    def scene(self, scene: Scene) -> Scene:
        return replace(scene, optics=self.optics) if self.optics else scene

    def has_rested(self, fit: Fit, t_ns: int) -> bool:
        """Or can be followed no further."""
        self.optics = fit.optics
        if abs(math.log(fit.optics.lens.fx / self._rest[1])) > RESTING:
            self._rest = (t_ns, fit.optics.lens.fx)
        return t_ns - self._rest[0] >= REST_NS or fit.zoom_doubt > VAGUE

    def end(self, was_real: bool, t_ns: int) -> None:
        self.optics, self._paused_until_ns = None, None if was_real else t_ns + PAUSE_NS
