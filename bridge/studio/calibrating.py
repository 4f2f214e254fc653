"""Calibrates a live camera's lens or its delay. Each collects frames, and then solves on a thread of its own."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nreal_observer.bridge.ipc.events import CalibrationStatus, MeasuredAlignment
from nreal_observer.bridge.scene.reader import is_head
from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.bridge.world.state import ObjectTrack, WorldState
from nreal_observer.calibration.base.errors import UserError, internal_error
from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.delay.results import DelayFit
from nreal_observer.calibration.delay.session import DelaySession
from nreal_observer.calibration.lens_fit.fitting import LensFit
from nreal_observer.calibration.lens_fit.session import ENOUGH_VIEWS, LensSession
from nreal_observer.calibration.markers.pnp import Located, Location
from nreal_observer.devices.media.frames import CameraFrame

logger = logging.getLogger(__name__)

ApplyResult = Callable[[], str]  # applies a solution on the tracking thread, and returns the text for the user


class Calibration(ABC):
    """The states that every calibration goes through: collecting, solving, and then done or failed."""

    def __init__(self) -> None:
        self.alignment: MeasuredAlignment | None = None
        self._status: CalibrationStatus | None = None  # None while it is collecting
        self._result: ApplyResult | UserError | None = None

    @property
    def is_collecting(self) -> bool:
        return self._status is None

    def add(self, frame: CameraFrame, location: Location) -> None:
        if self.is_collecting:
            self._collect(frame, location)

    def status(self) -> CalibrationStatus:
        """Returns the status, after starting the solver or applying its result if either is due."""
        if self._status is None:
            status, is_enough = self._progress()
            if not is_enough:
                return status
            self._status = replace(status, state="solving", text="That is enough. Working it out…", share=1.0)
            threading.Thread(target=self._run_solver, args=(self._solver(),), name="solver", daemon=True).start()
        elif self._status.state == "solving" and isinstance(self._result, UserError):
            self._status = replace(self._status, state="failed", text=str(self._result))
        elif self._status.state == "solving" and callable(self._result):
            self._status = replace(self._status, state="done", text=self._result())
        return self._status

    def _run_solver(self, solver: Callable[[], ApplyResult]) -> None:
        try:
            self._result = solver()
        except UserError as error:
            logger.info("A calibration found no solution: %s", error)
            self._result = error
        except Exception as error:
            logger.exception("A calibration's solver failed")
            self._result = internal_error("The calibration", error)

    @abstractmethod
    def _collect(self, frame: CameraFrame, location: Location) -> None: ...

    @abstractmethod
    def _progress(self) -> tuple[CalibrationStatus, bool]:
        """Returns the status while collecting, and whether enough has been collected."""

    @abstractmethod
    def _solver(self) -> Callable[[], ApplyResult]:
        """Returns the slow work, which runs on the solver's thread."""


class LensCalibration(Calibration):
    """Fits the camera's lens to frames that show the printed lens sheet."""

    def __init__(self, profile: CameraProfile) -> None:
        super().__init__()
        self._profile = profile
        self._view = profile.view
        self._session = LensSession()

    def _collect(self, frame: CameraFrame, location: Location) -> None:
        if self._profile.view != self._view:
            self._view, self._session = self._profile.view, LensSession()
        self._session.add(frame.rgb, frame.t_ns)

    def _progress(self) -> tuple[CalibrationStatus, bool]:
        progress = self._session.progress()
        cells = [cell for row in progress.coverage for cell in row]
        share = min(progress.views / ENOUGH_VIEWS, 1) / 2 + sum(cells) / max(len(cells), 1) / 2
        return CalibrationStatus("lens", "collecting", progress.hint, share, progress.coverage), progress.is_enough

    def _solver(self) -> Callable[[], ApplyResult]:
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
    """Measures the camera's delay, and checks a headset's alignment, from frames of a wearer who shakes their head."""

    def __init__(self, profile: CameraProfile, world: WorldState, headset: str | None) -> None:
        super().__init__()
        self._profile = profile
        self._world = world
        self._headset = headset
        self._session = DelaySession()
        self._world_number: int | None = None
        self._last_read: dict[ObjectTrack, int] = {}  # for the present head: the time of the last sample that was read
        self._frame_ns = 0

    def _collect(self, frame: CameraFrame, location: Location) -> None:
        self._frame_ns = frame.t_ns
        if track := self._head():
            self._read_samples(track)
        self._session.add_picture(frame.rgb, frame.t_ns, location if isinstance(location, Located) else None)

    def _head(self) -> ObjectTrack | None:
        for track in self._world.objects.values():
            is_present_head = track.added and track.removed_ns is None and is_head(track.added.key)
            if is_present_head and self._headset in (None, headset := track.stream.headset):
                self._headset = headset
                return track
        return None

    def _read_samples(self, track: ObjectTrack) -> None:
        offset_ns = track.stream.offset_at(self._frame_ns)
        sender_ns = self._last_read.get(track, self._frame_ns - offset_ns)
        while later := track.history.around(sender_ns)[1]:
            sender_ns, sample = later
            if self._world_number not in (None, sample.world):  # the headset's origin has jumped
                self._session = DelaySession()
            self._world_number = sample.world
            self._session.add_head(sender_ns + offset_ns, sample.pose)
        self._last_read = {track: sender_ns}

    def _progress(self) -> tuple[CalibrationStatus, bool]:
        progress = self._session.progress()
        return CalibrationStatus("delay", "collecting", progress.hint, progress.share), progress.is_enough

    def _solver(self) -> Callable[[], ApplyResult]:
        in_use = self._world.anchor_from_world(self._world_number or 0, self._frame_ns)
        return lambda: partial(self._apply, self._session.solve(in_use))

    def _apply(self, fit: DelayFit) -> str:
        self._profile.set_delay(fit.delay_ns, fit.delay_uncertainty_ms)
        text = f"The delay is {fit.delay_ns / MILLISECOND:.0f} ms, ±{fit.delay_uncertainty_ms:.1f}, and is in use."
        if fit.anchor_from_world is None or self._world_number is None or self._headset is None:
            return f"{text} The movement was too little to check the alignment."
        error = fit.alignment_error
        figures = (error.cm, error.degrees, error.px) if error else (None,)
        self.alignment = MeasuredAlignment(self._headset, self._world_number, fit.anchor_from_world, *figures)
        if error is None:
            return f"{text} The headset is now aligned, to about {fit.uncertainty_cm:.1f} cm."
        off = f"{error.cm:.1f} cm, {error.degrees:.1f}° and {error.px:.0f} px"
        if error.is_significant:
            return f"{text} The alignment is off by {off}."
        return f"{text} The alignment holds: {off} is within what this can tell."
