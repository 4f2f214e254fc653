"""From each picture's sights to its pose."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.detection import Detection, Sighting
from nreal_observer.calibration.tracking.frame_fit import Fit, fit_frame
from nreal_observer.calibration.tracking.imaging import Optics
from nreal_observer.calibration.tracking.jury import Jury, mapped_part, tolerances, without_copies
from nreal_observer.calibration.tracking.lens_learning import MISFIT, LensLearning
from nreal_observer.calibration.tracking.mapper import Mapper
from nreal_observer.calibration.tracking.sights import Sights, among, corner_ids, middle
from nreal_observer.calibration.tracking.solve import locate
from nreal_observer.calibration.tracking.tilt import SURE, Tilt, likeliest
from nreal_observer.calibration.tracking.view import View
from nreal_observer.calibration.tracking.zoom import SUSPICIOUS_SIGMAS, Zoom
from nreal_observer.calibration.units import MILLISECOND, SECOND

MEMORY_NS = 500 * MILLISECOND  # how long the last pose says anything about the next
LONGEST_GUESS = 0.15  # seconds
DISTRUST_NS = 3 * SECOND  # features are left out for this long when the anchor has moved against them
FEWEST_TO_RECOVER = 20
MOST_LAID_BY_HAND = 12


@dataclass(frozen=True)
class Fix:
    fit: Fit
    sights: Sights  # those that were believed, mapped or not
    markers: int
    is_fresh: bool = False  # found from the markers alone, and not from the last pose
    needs_adjusting: bool = False
    instead_of: View | None = None  # a wrong pose for the same picture, which has been on show
    was_mirrored: bool = False  # that one had a lone marker's other tilt


class Odometry:
    def __init__(self, mapper: Mapper, note: Callable[[str], None]) -> None:
        self.mapper = mapper
        self.scene = mapper.window.scene
        self.jury, self.tilt, self.zoom = Jury(), Tilt(), Zoom()
        self.view: View | None = None
        self.twist = np.zeros(6)
        self.t_ns = 0
        self.is_lost = True
        self.is_settling = False
        self.dropped: dict[int, Floats] = {}  # markers found to have moved in the last picture, and where they lay
        self._note = note
        self._distrust_until_ns: int | None = None
        self._overruled_ns: int | None = None
        self._count = 0

    def guess(self, t_ns: int) -> View | None:
        return self.view and self.view.moved(self.twist * min((t_ns - self.t_ns) / SECOND, LONGEST_GUESS))

    def expected_quads(self, t_ns: int) -> dict[int, Floats]:
        view, markers = self.guess(t_ns), list(self.scene.markers.corners)
        if view is None or self.is_lost:
            return {}
        return dict(zip(markers, self.scene.expected_quads(markers, view, np.zeros(6)), strict=True))

    def forget(self) -> None:
        self.view, self.is_lost, self.zoom = None, True, Zoom()
        self._distrust_until_ns = self._overruled_ns = None
        self.jury.forget()

    def trusts_features(self, t_ns: int) -> bool:
        return self._distrust_until_ns is None or t_ns > self._distrust_until_ns

    def follow(self, features: Sights, printed: Sights, t_ns: int) -> Fix | None:
        self._count += 1
        self.dropped = {}
        self.is_settling &= not self.mapper.is_idle
        if not self.trusts_features(t_ns) and len(mapped_part(self.scene, printed)):
            features = Sights()
        fix = self._continue(features, printed, t_ns) or self._start(printed, t_ns)
        fix = fix and self._with_weighed_tilt(fix, t_ns)
        if self.zoom.optics and (fix is None or self.zoom.has_rested(fix.fit, t_ns)):
            was_real = abs(math.log(self.zoom.optics.lens.fx / self.scene.optics.lens.fx)) > MISFIT
            if was_real:
                self.solve_lens_again(self.zoom.optics)
            self.zoom.end(was_real, t_ns)
        self.is_lost = fix is None
        if fix:
            self.view, self.twist, self.t_ns = fix.fit.view, fix.fit.twist, t_ns
        else:
            self.jury.forget()
        return fix

    def solve_lens_again(self, optics: Optics) -> None:
        self._note(
            "The pictures do not fit the lens: the zoom or crop has changed, or the lens is another camera's. "
            "It is being solved again; walk a few steps round the anchor."
        )
        self.mapper.clear(doubtful=2)
        self.mapper.lens_is_refuted = False
        self.mapper.window.change_lens(LensLearning(optics, is_given=False))

    def _continue(self, features: Sights, printed: Sights, t_ns: int) -> Fix | None:
        guess = self.guess(t_ns)
        if guess is None or self.view is None:
            return None
        since = (self.view, max((t_ns - self.t_ns) / SECOND, 0.004))
        printed = without_copies(self.scene, printed, guess)
        mapped = mapped_part(self.scene, printed)
        followed = {marker for marker in mapped.markers if self.jury.is_followed(marker, t_ns)}
        sights = Sights.joined(features, self._only(printed, followed))
        fit = fit_frame(self.zoom.scene(self.scene), sights, guess, self.twist, since, bool(self.zoom.optics))
        if fit is None:
            return None
        fit = self._with_zoom(fit, since, t_ns)
        scene = replace(self.scene, optics=fit.optics)
        errors = scene.marker_errors(mapped, fit.view, fit.twist)
        if not fit.stands_on_features or (self.is_lost and len(features) - len(fit.outliers) < FEWEST_TO_RECOVER):
            limits = tolerances(scene, mapped)[self.is_settling]
            if 2 * np.sum((errors < limits) & np.isin(mapped.markers, list(followed))) <= len(followed):
                return None
        verdict = self.jury.judge(scene, mapped, errors, t_ns, self.is_settling)
        for marker in verdict.moved:
            self._drop(marker)
        if verdict.overrules and (fresh := self._start(printed, t_ns, len(verdict.agreeing & scene.markers.of_anchor))):
            self.mapper.clear(doubtful=2)
            if not verdict.was_followed:
                return replace(fresh, instead_of=fit.view, sights=Sights.joined(features, fresh.sights))
            if self._overruled_ns is not None and t_ns - self._overruled_ns < DISTRUST_NS:
                self._distrust_until_ns = t_ns + DISTRUST_NS
            self._overruled_ns = t_ns
            return fresh
        self.is_settling |= verdict.needs_adjusting
        believed = Sights.joined(features[~among(features.ids, fit.outliers)], self._only(printed, verdict.agreeing))
        return Fix(fit, believed, len(verdict.agreeing), needs_adjusting=verdict.needs_adjusting)

    def _start(self, printed: Sights, t_ns: int, more_than: int = 0) -> Fix | None:
        scene = self.zoom.scene(self.scene)
        mapped, lens = mapped_part(scene, printed), scene.optics.lens
        sightings = [Sighting(scene.markers.corners[m], q) for m, q in zip(mapped.markers, mapped.quads, strict=True)]
        recent = self.view.pose if self.view and t_ns - self.t_ns < MEMORY_NS else None
        if len(sightings) == 1 and recent is None:
            self.tilt = Tilt()
            pose = likeliest(sightings[0], lens, mapped.noise[0])
        else:
            located = locate(Detection(sightings, None, []), lens, recent) if sightings else None
            pose = located.anchor_from_camera if located and located.markers > more_than else None
        return self._fix_at(View.of(pose), printed, t_ns) if pose else None

    def _fix_at(self, view: View, printed: Sights, t_ns: int) -> Fix | None:
        scene, still = self.zoom.scene(self.scene), np.zeros(6)
        printed = without_copies(scene, printed, view)
        mapped = mapped_part(scene, printed)
        is_near = scene.marker_errors(mapped, view, still) < tolerances(scene, mapped)[1]
        agreeing = set(np.array(mapped.markers)[is_near].tolist())
        believed = self._only(printed, agreeing)
        fit = fit_frame(scene, believed[scene.markers.rows(believed.ids) >= 0], view, still)
        if fit is None:
            return None
        if agreeing <= self.jury.ever_agreed:
            fit = self._with_zoom(fit, None, t_ns)
        self._loosen_if_rough(fit)
        if len(agreeing) > 1 and not scene.markers.has_loose and not self.zoom.optics:
            # A curled sheet misses everywhere, and no part of it is more right than another.
            believed = replace(believed, noise=np.hypot(believed.noise, 2 * fit.error_px))
            fit = fit_frame(scene, believed[scene.markers.rows(believed.ids) >= 0], fit.view, still) or fit
        self.jury.forget()
        self.jury.admit(agreeing, t_ns)
        self.is_settling = True
        return Fix(fit, believed, len(agreeing), is_fresh=True, needs_adjusting=True)

    def _loosen_if_rough(self, fit: Fit) -> None:
        """A board file's few markers may have been laid by hand as well."""
        markers, seen = self.scene.markers, fit.matches.sights
        if markers.has_loose or len(markers.chess_corners) or len(markers.of_anchor) > MOST_LAID_BY_HAND:
            return
        if len(seen.markers) > 1 and fit.error_px > 0.3 * tolerances(self.scene, seen)[0].mean():
            self.mapper.window.loosen_markers()
            self._note("The markers do not lie exactly as the board says, so their places are being measured.")

    def _with_zoom(self, fit: Fit, since: tuple[View, float] | None, t_ns: int) -> Fit:
        is_unsettled = since is not None and self.is_settling
        if self.zoom.optics or is_unsettled or not self.mapper.window.learning.is_established:
            return fit
        is_suspicious = fit.zoom_sigmas > SUSPICIOUS_SIGMAS or middle(fit.misfit) > 6
        return (self.zoom.better_fit(self.scene, fit, since, t_ns) if is_suspicious else None) or fit

    def _with_weighed_tilt(self, fix: Fix, t_ns: int) -> Fix:
        if fix.markers > 1:
            self.tilt.evidence = SURE
        if fix.markers != 1 or (self.tilt.evidence >= SURE and self._count % 6):
            return fix
        lone = mapped_part(self.scene, fix.sights)
        if not len(lone):
            return fix
        sighting = Sighting(self.scene.markers.corners[lone.markers[0]], lone.pixels)
        other = self.tilt.weigh(sighting, fix.fit.optics.lens, lone.noise[0], fix.fit.view.pose)
        if other is None or (turned := self._fix_at(View.of(other), lone, t_ns)) is None:
            return fix
        self.mapper.clear(doubtful=len(self.mapper.window.keyframes))
        return replace(turned, instead_of=fix.fit.view, was_mirrored=True)

    def _only(self, printed: Sights, markers: set[int]) -> Sights:
        """Leaves out the other mapped markers. Chess corners stand or fall with the markers."""
        if markers and markers.issuperset(printed.markers):
            return printed
        is_unmapped = self.scene.markers.rows(printed.ids) < 0
        is_chosen = among(printed.ids, corner_ids(markers)) | (~printed.of_marker & bool(markers))
        return printed[is_unmapped | is_chosen]

    def _drop(self, marker: int) -> None:
        self.dropped[marker] = self.scene.markers.corners[marker]
        self.mapper.window.remove_marker(marker)
        self._note(
            f"Marker {marker} does not lie as the board says, or has been moved. It is left out until it has been "
            "mapped again. If that goes on, check the layout, --board and --lens."
        )
