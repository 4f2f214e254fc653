"""One camera in the studio: its pictures, where it is, and what it draws."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from nreal_observer.bridge.camera_names import device_of_view
from nreal_observer.bridge.matte.plate_file import write_plate
from nreal_observer.bridge.orders import Calibrate, CameraOrder, LearnBackground, SaveMap, SetDelay
from nreal_observer.bridge.outputs.sound_selection import end_of
from nreal_observer.bridge.reports import CalibrationStatus, CameraStatus, MapSaved, MeasuredAlignment, Report
from nreal_observer.bridge.studio.calibrating import Calibration, DelayCalibration, LensCalibration
from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.bridge.studio.input_progress import InputProgress
from nreal_observer.bridge.studio.pipeline import Pipeline
from nreal_observer.bridge.studio.source import FrameArrival, LocalSource, Source
from nreal_observer.bridge.studio.tally import Tally
from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take.records import Delay, LensUsed, Tracked
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.board import MarkerBoard
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens_writer import write_lens
from nreal_observer.calibration.tracking.map_file import save_map, write_board
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Location, NotLocated, Tracker
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound
from nreal_observer.devices.microphone import Microphone

FORGET_EVERY_NS = 500 * MILLISECOND
USUAL_LATENESS_NS = 5 * SECOND
TRACKER_WAIT_S = 0.3
NO_REAL_CAMERA = NotLocated("there is only the wearer's view")


class Station:
    """A picture's stamp less the camera's delay is its place on the timeline that the glasses share.

    The recording's controller calls `on_arrival`, `store`, `take_sounds`, `attach_take` and `detach_take`, and any
    thread may ask for the status. The other methods belong to the drawing thread.
    """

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
        self.video, self.sound = InputProgress(), InputProgress()
        self.last_arrival: FrameArrival | None = None
        self.pending: Picture | None = None
        self.has_ended = False
        self.given_up_at_ns = 0  # when a recording last waited for this camera in vain
        # On the timeline: the last picture that the drawing has begun, and the last that it is done with.
        self.drawing_ns: int | None = None
        self.drawn_ns: int | None = None
        self._microphone = microphone
        self._tracker = tracker
        self._tracking = threading.Lock()
        self._warn = warn
        self._calibration: Calibration | None = None
        self._calibration_state: tuple[CalibrationStatus | None, MeasuredAlignment | None] = (None, None)
        self._take: TakeWriter | None = None
        self._take_with_background: TakeWriter | None = None
        self._lens: LensUsed | None = None
        self._logged_delay: tuple[int, str] | None = None
        self._was_lost = False
        self._forgotten_ns = 0

    @property
    def has_sound(self) -> bool:
        return self.source.has_sound or self.has_microphone

    @property
    def is_stereo(self) -> bool:
        """A phone's sound and the laptop's microphone are mono."""
        return isinstance(self.source, LocalSource) and self.source.is_stereo and not self.has_microphone

    @property
    def has_microphone(self) -> bool:
        return self._microphone is not None

    def on_arrival(self, frame: FrameArrival, now_ns: int) -> int:
        """Returns the frame's time on the timeline."""
        self.profile.recall_delay(frame.view)
        self.last_arrival = frame
        self.video.advance(t_ns := frame.t_ns - self.profile.delay_ns, now_ns)
        return t_ns

    def store(self, frame: FrameArrival) -> None:
        if self._take:
            self._log_delay(frame.t_ns)
            frame.store(self._take)

    def take_sounds(self, now_ns: int) -> list[tuple[Sound, int]]:
        """The sound that has come, on the camera's own stamps, each piece with its time on the timeline."""
        delay_ns, sounds = self.profile.delay_ns, self.source.take_sounds()
        if self._microphone:
            sounds = [replace(sound, t_ns=sound.t_ns + delay_ns) for sound in self._microphone.take_sounds()]
        if sounds:
            self.sound.advance(end_of(sounds[-1]) - delay_ns, now_ns)
        return [(sound, sound.t_ns - delay_ns) for sound in sounds]

    def attach_take(self, take: TakeWriter) -> None:
        self._take, self._logged_delay = take, None
        self._log_delay(0)
        if self._lens:
            take.log(self._lens)

    def detach_take(self) -> None:
        """Stores the lens and the marker map as files for the user. `render` needs neither."""
        take, self._take = self._take, None
        if take and self._lens and self._lens.is_known:
            write = partial(write_lens, take.folder / names.lens_name(self.number), self._lens.lens)
            take.write_file("lens file", write, is_checked=False)
        if take and self._tracker and self._tracking.acquire(timeout=TRACKER_WAIT_S):
            try:
                board = self._tracker.marker_map()
            finally:
                self._tracking.release()
            if isinstance(board, MarkerBoard):
                write = partial(write_board, take.folder / names.map_name(self.number), board)
                take.write_file("marker map", write, is_checked=False)

    def settled_ns(self, reached_ns: int | None, now_ns: int, lateness_ns: int) -> int:
        """The watermark after a picture at `reached_ns`: no earlier one will come, unless it is later than given."""
        if self.has_ended:
            return now_ns
        return max(reached_ns or 0, now_ns - lateness_ns) if self.source.is_live else reached_ns or 0

    def fetch(self, timeout_s: float) -> None:
        if self.pending is None and not self.has_ended:
            try:
                self.pending = self.source.next(timeout_s)
            except EOFError:
                self.has_ended = True
            if self.pending:
                self._prepare_for(self.pending)
        lost_because = self.source.lost_because
        if lost_because and not self._was_lost:
            self._warn(f"The camera {self.source.name} was lost ({lost_because}). Trying again.")
        self._was_lost = lost_because is not None

    def forget_old_poses(self, now_ns: int) -> None:
        # Pictures from a gap come late only for a recording, and only from a camera that has given some.
        is_awaited = self.source.is_recording and self.drawn_ns is not None
        lateness_ns = max(self.source.max_lateness_ns * is_awaited, USUAL_LATENESS_NS)
        if (t_ns := self.settled_ns(self.drawn_ns, now_ns, lateness_ns)) - self._forgotten_ns > FORGET_EVERY_NS:
            self._forgotten_ns = t_ns
            self.pipeline.stage.forget_before(t_ns)

    def time_of(self, picture: Picture) -> int:
        return picture.t_ns - self.profile.delay_ns

    def locate(self, picture: Picture) -> Location:
        with self._tracking:
            location = self._tracker.track(picture.rgb, picture.t_ns) if self._tracker else NO_REAL_CAMERA
        self.profile.after_tracking(picture.t_ns)
        if self._calibration:
            self._calibration.add(picture, location)
        complaint = self.tally.count(location, picture, time.perf_counter_ns())
        if complaint and self._tracker and not (self._calibration and self._calibration.is_collecting):
            self._warn(complaint)
        self._log_location(picture.t_ns, location)
        self._store_background()
        return location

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
        self.advance_calibration()
        return None

    def advance_calibration(self) -> None:
        """Moves a calibration on to its next state, which may apply its result."""
        with self._tracking:
            calibration = self._calibration
            self._calibration_state = (calibration.status(), calibration.alignment) if calibration else (None, None)

    def status(self, is_waiting: bool, now_ns: int) -> CameraStatus:
        calibration, alignment = self._calibration_state  # first, so that a result comes with the values that it set
        status = self.tally.status(self.source, self.video, is_waiting, now_ns)
        matte = self.pipeline.compositor.wearers.status
        return replace(
            status,
            number=self.number,
            problem=status.problem if self._tracker else None,
            lens=self.profile.lens_origin,
            delay_ms=self.profile.delay_ns / MILLISECOND,
            delay_error_ms=self.profile.delay_error_ms,
            calibration=calibration,
            alignment=alignment,
            matte=matte.method if self.pipeline.matte else "off",
            matte_hint=matte.hint if self.pipeline.matte else "",
        )

    def _prepare_for(self, picture: Picture) -> None:
        device = self.profile.device
        with self._tracking:
            self.profile.set_crop(self.source.crop)
            self.profile.before_tracking(self.source.view, (picture.rgb.shape[1], picture.rgb.shape[0]))
        if device not in (None, self.profile.device):  # a calibration belongs to the camera that it began with
            self._calibration = None

    def _save_map(self, path: Path) -> MapSaved:
        board = self._tracker.marker_map() if self._tracker else None
        try:
            if board is None:
                raise UserError("There is no map yet. Show the camera the anchor and the other markers together.")
            save_map(path, board)
        except UserError as error:
            return MapSaved(path, 0, str(error))
        return MapSaved(path, len(board.corners))

    def _log_delay(self, t_ns: int) -> None:
        view = self.last_arrival.view if self.last_arrival else ""
        delay = (self.profile.delay_ns, device_of_view(view))
        if self._take and self._logged_delay != delay:
            self._logged_delay = delay
            self._take.log(Delay(t_ns, self.number, *delay))

    def _log_location(self, t_ns: int, location: Location) -> None:
        # Even if it is not located, as `render` may be given the right board.
        lens = location.lens if isinstance(location, Located) else self.profile.known_lens
        view, crop = self.source.view, self.source.crop
        used = LensUsed(t_ns, self.number, lens, self.profile.is_lens_known, view, crop) if lens else None
        last = self._lens
        is_new = last is None or last.earlier_by(last.t_ns - t_ns) != used
        if is_new:
            self._lens = used
        if (take := self._take) is None:
            return
        if used and is_new:
            take.log(used)
        if isinstance(location, Located):
            take.log(Tracked(t_ns, self.number, location.anchor_from_camera, location.basis, location.opacity))
        else:
            take.log(Tracked(t_ns, self.number, None, location.reason))

    def _store_background(self) -> None:
        """The background is copied on the drawing thread, because each picture changes it."""
        if (take := self._take) is not self._take_with_background:
            self._take_with_background = take
            if take and (plate := self.pipeline.compositor.wearers.copy_background()):
                folder = take.folder / names.background_name(self.number)
                take.write_file(
                    "clean background, which 'render' will learn again", partial(write_plate, folder, plate)
                )
