"""Live calibrations, of a camera's lens and of its delay. Each gathers pictures, then solves on a thread of its own."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nreal_observer.bridge.reports import CalibrationStatus, MeasuredAlignment
from nreal_observer.bridge.scene import is_head
from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.bridge.studio.stage import Life, Stage
from nreal_observer.calibration.delay.results import DelayFit
from nreal_observer.calibration.delay.session import DelaySession
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens_fit.fitting import LensFit
from nreal_observer.calibration.lens_fit.session import ENOUGH_VIEWS, LensSession
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Location
from nreal_observer.calibration.units import MILLISECOND
from nreal_observer.devices.cameras.camera import Picture

Outcome = Callable[[], str]  # applies what was found, on the studio's thread, and says what that was


class Calibration(ABC):
    def __init__(self) -> None:
        self.alignment: MeasuredAlignment | None = None
        self._settled: CalibrationStatus | None = None
        self._outcome: Outcome | UserError | None = None

    @property
    def is_collecting(self) -> bool:
        return self._settled is None

    def add(self, picture: Picture, location: Location) -> None:
        if self.is_collecting:
            self._gather(picture, location)

    def status(self) -> CalibrationStatus:
        """Also moves it on, from one state to the next."""
        if self._settled is None:
            status, is_enough = self._progress()
            if not is_enough:
                return status
            self._settled = replace(status, state="solving", text="That is enough. Working it out…", share=1.0)
            threading.Thread(target=self._solve_with, args=(self._solver(),), name="solver", daemon=True).start()
        elif self._settled.state == "solving" and isinstance(self._outcome, UserError):
            self._settled = replace(self._settled, state="failed", text=str(self._outcome))
        elif self._settled.state == "solving" and callable(self._outcome):
            self._settled = replace(self._settled, state="done", text=self._outcome())
        return self._settled

    def _solve_with(self, solver: Callable[[], Outcome]) -> None:
        try:
            self._outcome = solver()
        except UserError as error:
            self._outcome = error
        finally:
            self._outcome = self._outcome or UserError("It could not be worked out. Try again.")

    @abstractmethod
    def _gather(self, picture: Picture, location: Location) -> None: ...

    @abstractmethod
    def _progress(self) -> tuple[CalibrationStatus, bool]: ...

    @abstractmethod
    def _solver(self) -> Callable[[], Outcome]: ...


class LensCalibration(Calibration):
    def __init__(self, profile: CameraProfile) -> None:
        super().__init__()
        self._profile = profile
        self._view = profile.view
        self._session = LensSession()

    def _gather(self, picture: Picture, location: Location) -> None:
        if self._profile.view != self._view:
            self._view, self._session = self._profile.view, LensSession()
        self._session.add(picture.rgb, picture.t_ns)

    def _progress(self) -> tuple[CalibrationStatus, bool]:
        progress = self._session.progress()
        cells = [cell for row in progress.coverage for cell in row]
        share = min(progress.views / ENOUGH_VIEWS, 1) / 2 + sum(cells) / max(len(cells), 1) / 2
        return CalibrationStatus("lens", "collecting", progress.hint, share, progress.coverage), progress.is_enough

    def _solver(self) -> Callable[[], Outcome]:
        return lambda: partial(self._apply, self._session.fit())

    def _apply(self, fit: LensFit) -> str:
        if self._profile.view != self._view:
            return "The camera changed its lens meanwhile, so nothing was applied. Start again."
        if fit.is_rough:
            return f"The focal length is unsure by {fit.focal_uncertainty:.0%}, so it is not used. Tilt the sheet more."
        self._profile.use_calibrated(fit.lens)
        return (
            f"The focal length is {fit.lens.fx:.0f} px, ±{fit.focal_uncertainty:.1%}, from {fit.views} views that fit "
            f"to {fit.rms_px:.2f} px. It is in use{', and remembered' if self._view else ''}."
        )


class DelayCalibration(Calibration):
    def __init__(self, profile: CameraProfile, stage: Stage, headset: str | None) -> None:
        super().__init__()
        self._profile = profile
        self._stage = stage
        self._headset = headset
        self._session = DelaySession()
        self._world: int | None = None
        self._read: tuple[Life, int] | None = None  # whose samples, and up to when on its own clock
        self._picture_ns = 0

    def _gather(self, picture: Picture, location: Location) -> None:
        self._picture_ns = picture.t_ns
        if life := self._head():
            self._read_samples(life)
        self._session.add_picture(picture.rgb, picture.t_ns, location if isinstance(location, Located) else None)

    def _head(self) -> Life | None:
        for life in self._stage.lives.values():
            is_a_head = life.added and life.removed_ns is None and is_head(life.added.key)
            if is_a_head and self._headset in (None, headset := self._stage.senders[life.sender].headset):
                self._headset = headset
                return life
        return None

    def _read_samples(self, life: Life) -> None:
        offset_ns = self._stage.senders[life.sender].offset_at(self._picture_ns)
        own_ns = self._read[1] if self._read and self._read[0] is life else self._picture_ns - offset_ns
        while later := life.history.around(own_ns)[1]:
            own_ns, sample = later
            if self._world not in (None, sample.world):  # its origin jumped
                self._session = DelaySession()
            self._world = sample.world
            self._session.add_head(own_ns + offset_ns, sample.pose)
        self._read = (life, own_ns)

    def _progress(self) -> tuple[CalibrationStatus, bool]:
        progress = self._session.progress()
        return CalibrationStatus("delay", "collecting", progress.hint, progress.share), progress.is_enough

    def _solver(self) -> Callable[[], Outcome]:
        in_use = self._stage.anchor_from_world(self._world or 0, self._picture_ns)
        return lambda: partial(self._apply, self._session.solve(in_use))

    def _apply(self, fit: DelayFit) -> str:
        self._profile.set_delay(fit.delay_ns, fit.delay_uncertainty_ms)
        text = f"The delay is {fit.delay_ns / MILLISECOND:.0f} ms, ±{fit.delay_uncertainty_ms:.1f}, and is in use."
        if fit.anchor_from_world is None or self._world is None or self._headset is None:
            return f"{text} The movement was too little to check the alignment."
        error = fit.alignment_error
        figures = (error.cm, error.degrees, error.px) if error else (None,)
        self.alignment = MeasuredAlignment(self._headset, self._world, fit.anchor_from_world, *figures)
        if error is None:
            return f"{text} The headset is now aligned, to about {fit.uncertainty_cm:.1f} cm."
        off = f"{error.cm:.1f} cm, {error.degrees:.1f}° and {error.px:.0f} px"
        if error.is_significant:
            return f"{text} The alignment is off by {off}."
        return f"{text} The alignment holds: {off} is within what this can tell."
