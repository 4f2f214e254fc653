"""Puts the parts together: looks, fits, maps a little, and rests while the camera does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nreal_observer.calibration.tracking.bundle import Keyframe
from nreal_observer.calibration.tracking.detection import Detector
from nreal_observer.calibration.tracking.expected_error import expected_error
from nreal_observer.calibration.tracking.eyes import Eyes
from nreal_observer.calibration.tracking.flow import Shot
from nreal_observer.calibration.tracking.lens_learning import LensLearning
from nreal_observer.calibration.tracking.mapper import Mapper
from nreal_observer.calibration.tracking.marker_map import MarkerMap
from nreal_observer.calibration.tracking.odometry import Fix, Odometry
from nreal_observer.calibration.tracking.scene import Scene
from nreal_observer.calibration.tracking.sights import Sights, among, corner_ids
from nreal_observer.calibration.tracking.solve import Basis, Located
from nreal_observer.calibration.tracking.steadying import Steadier
from nreal_observer.calibration.tracking.tilt import ENOUGH_TO_SHOW, SURE
from nreal_observer.calibration.tracking.tripod import STILL_NS, Spell
from nreal_observer.calibration.tracking.view import inverse
from nreal_observer.calibration.tracking.vigil import Vigil
from nreal_observer.calibration.tracking.window import Window
from nreal_observer.calibration.units import MILLISECOND, SECOND

JOBS_PER_SECOND = 30
EAGER_NS = SECOND  # after that, a lost camera searches only every third picture
WEIGHING_NS = 200 * MILLISECOND  # the longest that content is kept back while a lone marker's tilt is in doubt
UNHELD = np.array([0.002, 0.002, 0.002, 0.005, 0.005, 0.005])  # doubt of a first keyframe that shows no marker


@dataclass(frozen=True)
class Step:
    """What became of one picture."""

    located: Located | None
    printed: Sights
    fix: Fix | None = None  # None if lost, or held on a tripod
    is_keyframe: bool = False
    spell: Spell | None = None  # once the camera is known to stand still


class Follower:
    def __init__(
        self, detector: Detector, markers: MarkerMap, learning: LensLearning, note: Callable[[str], None]
    ) -> None:
        self.scene = Scene(learning.optics, markers)
        self.window = Window(self.scene, learning)
        self.mapper = Mapper(self.window)
        self.odometry = Odometry(self.mapper, note)
        self.eyes = Eyes(detector)
        self.is_thorough = False
        self._note = note
        self._steadier = Steadier()
        self._spell: Spell | None = None
        self._spell_is_keyed = False
        self._vigil: Vigil | None = None
        self._newest: Keyframe | None = None  # until the next picture has completed its twist
        self._found_ns = self._lost_ns = 0
        self._lost_count = 0

    def change_lens(self, learning: LensLearning) -> None:
        """For pictures that have nothing to do with the last. The markers stay mapped."""
        self.mapper.clear(doubtful=0)
        self.window.change_lens(learning)
        self.window.drop_unseen_points()
        self.eyes.forget()
        self.odometry.forget()
        self._spell = self._vigil = None
        self._lost_count = 0

    def step(self, shot: Shot, t_ns: int, seconds: float) -> Step:
        odometry = self.odometry
        if self._vigil and odometry.view:
            if held := self._vigil.watch(shot, t_ns):
                shown = self._steadier.show(odometry.view, seconds)
                odometry.t_ns = t_ns
                return Step(replace(held, anchor_from_camera=shown.pose), Sights(), spell=self._spell)
            self._vigil = self._spell = None

        expected = partial(odometry.expected_quads, t_ns)
        features, printed = self.eyes.look(shot, self.scene.optics.lens, expected, self._searches(t_ns))
        was_lost = odometry.is_lost
        fix = odometry.follow(features, printed, t_ns)
        if fix is None:
            self._lost_ns, self._lost_count = t_ns if self._lost_count == 0 else self._lost_ns, self._lost_count + 1
            self._spell = None
            self.eyes.lose()
            return Step(None, printed)
        self._lost_count = 0
        self._found_ns = t_ns if was_lost else self._found_ns
        self.eyes.keep(shot, fix.sights.features, printed)
        self.eyes.learn_noise(fix.fit)
        if fix.is_fresh or was_lost:
            self._steadier.restart(keep_hidden=fix.instead_of is not None)
        if fix.instead_of:
            self._steadier.correct(fix.instead_of, fix.fit.view)

        fix, is_keyframe = self._map(fix, t_ns)
        if fix.is_fresh and is_keyframe:
            self._work(self.window.keyframes[-1], 3, at_once=True)
            assert odometry.view is not None
            fix = replace(fix, fit=replace(fix.fit, view=odometry.view, optics=self.scene.optics))
        located = self._located(fix, seconds)
        if is_keyframe and fix.needs_adjusting and not fix.is_fresh:
            self._work(self.window.keyframes[-1], 2, at_once=False)  # before the newcomer pulls at the next picture
        elif not is_keyframe and self.window.keyframes and not odometry.zoom.optics:
            self._work(self.window.keyframes[-1], max(min(round(seconds * JOBS_PER_SECOND), 4), 1), at_once=False)
        if self._spell and self._spell_is_keyed and self.mapper.is_idle and odometry.view:
            odometry.twist = np.zeros(6)
            held = replace(located, basis="tripod", lens=self.scene.optics.lens)
            self._vigil = Vigil(held, self._spell, self.eyes, odometry, self._note)
            self._steadier.hold(odometry.view)
        is_in_doubt = odometry.tilt.evidence < ENOUGH_TO_SHOW and t_ns - self._found_ns < WEIGHING_NS
        spell = self._spell if self._spell_is_keyed else None
        return Step(None if is_in_doubt else located, printed, fix, is_keyframe, spell)

    def _searches(self, t_ns: int) -> bool:
        is_eager = self.is_thorough or self._lost_count % 3 == 0 or t_ns - self._lost_ns < EAGER_NS
        return self.odometry.is_lost and is_eager

    def _map(self, fix: Fix, t_ns: int) -> tuple[Fix, bool]:
        """Makes the picture a keyframe if one is needed, with new features."""
        fit, sights, cloud = fix.fit, fix.sights, self.scene.cloud
        if self._newest and not fix.is_fresh:
            self._newest.twist = (self._newest.twist + fit.twist) / 2 if self._newest.twist.any() else fit.twist
        self._newest = None
        if self.odometry.zoom.optics:
            self._spell = None
            return fix, False
        comes_to_rest = self._comes_to_rest(fix, t_ns)
        is_wanted = not self._spell_is_keyed and self.mapper.wants_keyframe(fit.view, sights, t_ns)
        if not (is_wanted or fix.needs_adjusting or comes_to_rest or not self.window.keyframes):
            return fix, False
        rows = cloud.rows(fit.matches.sights.ids[~fit.matches.on_print])
        agrees = (rows >= 0) & ~among(fit.matches.sights.ids[~fit.matches.on_print], fit.outliers)
        cloud.move(rows[agrees], fit.point_steps[agrees])
        self.window.forget_points(corner_ids({(-1 - corner) // 4 for corner in fit.outliers.tolist() if corner < 0}))
        if not self.window.keyframes and fix.is_fresh:
            self.window.drop_unseen_points()
        if comes_to_rest and self._spell:
            sights = Sights.joined(sights.features, self._spell.mean())
        new = self.eyes.add_features()
        kept = Sights.joined(sights, new)
        if fix.markers and not self.odometry.trusts_features(t_ns):
            kept = kept[kept.ids < 0]
        self._newest = Keyframe(fit.view, fit.twist * (not comes_to_rest), kept)
        is_unheld = not self.window.keyframes and not fix.markers
        self.mapper.add(self._newest, t_ns, 4 if fix.needs_adjusting else 2, UNHELD if is_unheld else None)
        return replace(fix, sights=Sights.joined(fix.sights, new)), True

    def _comes_to_rest(self, fix: Fix, t_ns: int) -> bool:
        if self.eyes.speed_px > 2 * self.scene.optics.unit_px:
            self._spell, self._spell_is_keyed = None, False
            return False
        if not self._spell or fix.is_fresh or not self._spell.holds(fix.sights, self.scene.optics.unit_px):
            self._spell, self._spell_is_keyed = Spell(t_ns, fix.sights), False
        self._spell.add(fix.sights[fix.sights.ids < 0])
        is_decided = self.odometry.tilt.evidence > SURE / 4 or t_ns - self._spell.since_ns > 5 * STILL_NS
        if self._spell_is_keyed or t_ns - self._spell.since_ns < STILL_NS or not is_decided:
            return False
        self._spell_is_keyed = True
        return True

    def _work(self, newest: Keyframe, jobs: int, at_once: bool) -> None:
        before, lens = newest.view, self.scene.optics.lens
        self.mapper.work(jobs)
        if newest.view is not before and self.odometry.view:
            self.odometry.view = self.odometry.view.carried(before, newest.view)
            # A new focal length and the pose that goes with it cancel out on the screen only if both are shown.
            at_once |= abs(self.scene.optics.lens.fx / lens.fx - 1) > 0.002
            self._steadier.correct(before, newest.view, at_once)
        if self.mapper.lens_is_refuted:
            self.odometry.solve_lens_again(self.scene.optics)
            self._spell = None

    def _located(self, fix: Fix, seconds: float) -> Located:
        fit = fix.fit
        shown = self._steadier.show(self._steadier.filter(fit.view, fit.twist, fit.information, seconds), seconds)
        covariance = self.window.covariance.copy()
        hidden = shown.step_from(fit.view)
        covariance[-6:, -6:] += inverse(fit.information) + hidden * hidden[:, None]
        pixels, centimetres = expected_error(fit.optics, fit.view, covariance)
        basis: Basis = "markers" if fix.markers else "features"
        return Located(shown.pose, fit.optics.lens, fit.error_px, fix.markers, 1.0, basis, pixels, centimetres)
