"""One camera in the studio: its pictures, where it is, and what it draws."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from nreal_observer.bridge.orders import Calibrate, CameraOrder, LearnBackground, SaveMap, SetDelay
from nreal_observer.bridge.reports import CameraStatus, MapSaved, Report
from nreal_observer.bridge.studio.calibrating import Calibration, DelayCalibration, LensCalibration
from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.bridge.studio.pipeline import Pipeline
from nreal_observer.bridge.studio.source import Source
from nreal_observer.bridge.studio.tally import Tally
from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take.records import Delay, LensUsed, Tracked
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.board import MarkerBoard
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens_writer import write_lens
from nreal_observer.calibration.tracking.map_file import write_board
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Location, NotLocated, Tracker
from nreal_observer.calibration.units import MILLISECOND
from nreal_observer.devices.cameras.camera import Picture, Sound
from nreal_observer.devices.microphone import Microphone

FORGET_EVERY_NS = 500 * MILLISECOND
NO_REAL_CAMERA = NotLocated("there is only the wearer's view")


class Station:
    """A picture's stamp less the camera's delay is its place on the timeline that the glasses share."""

    def __init__(
        self,
        number: int,
        source: Source,
        microphone: Microphone | None,
        tracker: Tracker | None,
        profile: CameraProfile,
        pipeline: Pipeline,
        warn: Callable[[str], None],
    ) -> None:
        self.number = number
        self.source = source
        self.pipeline = pipeline
        self.profile = profile
        self.tally = Tally()
        self.pending: Picture | None = None
        self.has_ended = False
        self.reached_ns: int | None = None  # on the timeline
        self._microphone = microphone
        self._tracker = tracker
        self._warn = warn
        self._calibration: Calibration | None = None
        self._take: TakeWriter | None = None
        self._logged_lens: LensUsed | None = None
        self._logged_delay_ns: int | None = None
        self._was_lost = False
        self._forgotten_ns = 0

    @property
    def has_sound(self) -> bool:
        return self.source.has_sound or self.has_microphone

    @property
    def has_microphone(self) -> bool:
        return self._microphone is not None

    def fetch(self, timeout_s: float) -> None:
        if self.pending is None and not self.has_ended:
            try:
                self.pending = self.source.next(timeout_s)
            except EOFError:
                self.has_ended = True
            if self.pending:
                self.profile.before_tracking(self.source.view, (self.pending.rgb.shape[1], self.pending.rgb.shape[0]))
        lost_because = self.source.lost_because
        if lost_because and not self._was_lost:
            self._warn(f"The camera {self.source.name} was lost ({lost_because}). Trying again.")
        self._was_lost = lost_because is not None

    def settled_ns(self, now_ns: int, lateness_ns: int | None = None) -> int:
        """No picture from before this time is still to come, if none is later than given or than the source can be."""
        if self.has_ended:
            return now_ns
        if self.source.is_live:
            return max(self.reached_ns or 0, now_ns - (lateness_ns or self.source.max_lateness_ns))
        return self.reached_ns or 0

    def forget_before(self, t_ns: int) -> None:
        if t_ns - self._forgotten_ns > FORGET_EVERY_NS:
            self._forgotten_ns = t_ns
            self.pipeline.stage.forget_before(t_ns)

    def time_of(self, picture: Picture) -> int:
        return picture.t_ns - self.profile.delay_ns

    def keep(self, picture: Picture) -> None:
        self._log_delay(picture.t_ns)
        self.source.keep(picture)

    def take_sounds(self) -> list[Sound]:
        """Keeps them in the take too. They come on the timeline."""
        delay_ns, sounds = self.profile.delay_ns, self.source.take_sounds()
        if self._microphone:
            sounds = [replace(sound, t_ns=sound.t_ns + delay_ns) for sound in self._microphone.take_sounds()]
        if self._take and (self._microphone or not self.source.keeps_own_sound):
            for sound in sounds:
                self._take.add_sound(self.number, sound)
        return [replace(sound, t_ns=sound.t_ns - delay_ns) for sound in sounds]

    def locate(self, picture: Picture) -> Location:
        location = self._tracker.track(picture.rgb, picture.t_ns) if self._tracker else NO_REAL_CAMERA
        self.profile.after_tracking(picture.t_ns)
        if self._calibration:
            self._calibration.add(picture, location)
        complaint = self.tally.count(location, picture, time.perf_counter_ns())
        if complaint and self._tracker and not (self._calibration and self._calibration.is_collecting):
            self._warn(complaint)
        self._log_location(picture.t_ns, location)
        return location

    def keep_in(self, take: TakeWriter | None) -> None:
        if take:
            self._logged_lens = self._logged_delay_ns = None
            try:  # not on the take's thread, as the next picture changes it
                self.pipeline.compositor.wearers.save(take.folder / names.background_name(self.number))
            except (OSError, UserError):
                self._warn("The take lacks the clean background, so 'render' will learn it again.")
        elif self._take:
            self._keep_findings(self._take)
        self._take = take
        self._log_delay(0)
        self.source.keep_in(take)

    def obey(self, order: CameraOrder) -> Report | None:
        match order:
            case SetDelay(_, delay_ns):
                self.profile.set_delay(delay_ns)
            case Calibrate(_, "lens"):
                self._calibration = LensCalibration(self.profile)
            case Calibrate(_, "delay", headset):
                self._calibration = DelayCalibration(self.profile, self.pipeline.stage, headset)
            case Calibrate():
                self._calibration = None
            case LearnBackground():
                self.pipeline.compositor.wearers.learn_background()
            case SaveMap(_, path):
                return self._save_map(path)
        return None

    def status(self, is_waiting: bool, now_ns: int) -> CameraStatus:
        calibration = self._calibration.status() if self._calibration else None  # first, as it may apply its result
        status = self.tally.status(self.source, is_waiting, now_ns)
        matte = self.pipeline.compositor.wearers.status
        return replace(
            status,
            number=self.number,
            problem=status.problem if self._tracker else None,
            lens=self.profile.lens_origin,
            delay_ms=self.profile.delay_ns / MILLISECOND,
            delay_error_ms=self.profile.delay_error_ms,
            calibration=calibration,
            alignment=self._calibration.alignment if self._calibration else None,
            matte=matte.method if self.pipeline.matte else "off",
            matte_hint=matte.hint if self.pipeline.matte else "",
        )

    def _save_map(self, path: Path) -> MapSaved:
        board = self._tracker.marker_map() if self._tracker else None
        try:
            if board is None:
                raise UserError("There is no map yet. Show the camera the anchor and the other markers together.")
            write_board(path, board)
        except UserError as error:
            return MapSaved(path, 0, str(error))
        return MapSaved(path, len(board.corners))

    def _log_delay(self, t_ns: int) -> None:
        if self._take and self._logged_delay_ns != self.profile.delay_ns:
            self._logged_delay_ns = self.profile.delay_ns
            self._take.log(Delay(t_ns, self.number, self.profile.delay_ns))

    def _log_location(self, t_ns: int, location: Location) -> None:
        if self._take is None:
            return
        # Even if it is not located, as `render` may be given the right board.
        lens = location.lens if isinstance(location, Located) else self.profile.known_lens
        used = lens and LensUsed(t_ns, self.number, lens, self.profile.is_lens_known, self.source.view)
        last = self._logged_lens
        if used and (last is None or last.earlier_by(last.t_ns - t_ns) != used):
            self._take.log(used)
            self._logged_lens = used
        if isinstance(location, Located):
            self._take.log(Tracked(t_ns, self.number, location.anchor_from_camera, location.basis, location.opacity))
        else:
            self._take.log(Tracked(t_ns, self.number, None, location.reason))

    def _keep_findings(self, take: TakeWriter) -> None:
        """As files for the user. `render` needs neither."""
        if self._logged_lens and self._logged_lens.is_known:
            path = take.folder / names.lens_name(self.number)
            take.keep_aside("lens file", partial(write_lens, path, self._logged_lens.lens))
        if self._tracker and isinstance(board := self._tracker.marker_map(), MarkerBoard):
            take.keep_aside("marker map", partial(write_board, take.folder / names.map_name(self.number), board))
