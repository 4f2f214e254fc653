"""One camera in the studio: its frames and sound as they arrive, and how far the drawing has come with them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nreal_observer.bridge.ipc.events import CameraStatus
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.matte.plate_file import write_plate
from nreal_observer.bridge.storage.camera_names import device_of_view
from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.bridge.studio.live_locator import LiveLocator
from nreal_observer.bridge.studio.source import FrameArrival, InputProgress, Source
from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take.records import Delay
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.capture.microphone import Microphone
from nreal_observer.devices.media.frames import CameraFrame, Sound

USUAL_LATENESS_NS = 5 * SECOND


class CameraChannel:
    """Everything that the studio has for one camera. A frame's stamp less the camera's delay is its timeline time.

    The recording controller calls `on_arrival`, `store`, `drain_sounds`, `attach_take` and `detach_take`, and any
    thread may ask for the status. The other methods belong to the drawing thread.
    """

    def __init__(
        self,
        number: int,
        source: Source,
        *,
        microphone: Microphone | None,
        profile: CameraProfile,
        locator: LiveLocator,
        matte: PersonMatte,
        warn: Callable[[str], None],
    ) -> None:
        self.number = number
        self.source = source
        self.profile = profile
        self.locator = locator
        self.matte = matte
        self.video, self.sound = InputProgress(), InputProgress()
        self.last_arrival: FrameArrival | None = None
        self.pending: CameraFrame | None = None  # it has been fetched, and waits for its turn to be located
        self.is_exhausted = False  # a file has given its last frame
        self.has_ended = False  # and that frame has left the pipeline
        self.given_up_at_ns = 0  # when a recording last waited for this camera in vain
        # On the timeline: the last frame that compositing has begun, and the time up to which it is done with all.
        self.drawing_ns: int | None = None
        self.drawn_ns: int | None = None
        self._submitted_ns = 0
        self._microphone = microphone
        self._warn = warn
        self._take: TakeWriter | None = None
        self._take_with_background: TakeWriter | None = None
        self._logged_delay: tuple[int, str] | None = None
        self._was_lost = False

    @property
    def has_sound(self) -> bool:
        return self.source.has_sound or self.has_microphone

    @property
    def is_stereo(self) -> bool:
        return self.source.is_stereo and not self.has_microphone  # the laptop's microphone is mono

    @property
    def has_microphone(self) -> bool:
        return self._microphone is not None

    def on_arrival(self, frame: FrameArrival, now_ns: int) -> int:
        """Notes a frame that has come from the camera, and returns its time on the timeline."""
        self.profile.recall_delay(frame.view)
        self.last_arrival = frame
        self.video.advance(t_ns := frame.t_ns - self.profile.delay_ns, now_ns)
        return t_ns

    def store(self, frame: FrameArrival) -> None:
        if self._take:
            self._log_delay(frame.t_ns)
            frame.store(self._take)

    def drain_sounds(self, now_ns: int) -> list[tuple[Sound, int]]:
        """Returns the sound that has come, on the camera's own stamps, each piece with its time on the timeline."""
        delay_ns, sounds = self.profile.delay_ns, self.source.drain_sounds()
        if self._microphone:
            sounds = [replace(sound, t_ns=sound.t_ns + delay_ns) for sound in self._microphone.drain_sounds()]
        if sounds:
            self.sound.advance(sounds[-1].end_ns - delay_ns, now_ns)
        return [(sound, sound.t_ns - delay_ns) for sound in sounds]

    def attach_take(self, take: TakeWriter) -> None:
        self._take, self._logged_delay = take, None
        self._log_delay(0)
        self.locator.attach_take(take)

    def detach_take(self) -> None:
        take, self._take = self._take, None
        if take and (last := self.last_arrival) and (delay_ns := self.profile.waiting_delay_ns) is not None:
            take.log(Delay(last.t_ns + SECOND, self.number, delay_ns, device_of_view(last.view)))  # for `render`
        self.locator.detach_take()

    def watermark_ns(self, reached_ns: int | None, now_ns: int, lateness_ns: int) -> int:
        """Returns the time before which all frames have arrived.

        `reached_ns` is the time of the newest frame. No live frame is assumed to be later than `lateness_ns`.
        """
        if self.has_ended:
            return now_ns
        return max(reached_ns or 0, now_ns - lateness_ns) if self.source.is_live else reached_ns or 0

    def needs_world_from_ns(self, now_ns: int) -> int:
        """Returns the earliest time for which this camera may still sample the world."""
        # Frames from a gap come late only for a recording, and only from a camera that has given some.
        is_awaited = self.source.is_recording and self.drawn_ns is not None
        lateness_ns = max(self.source.max_lateness_ns * is_awaited, USUAL_LATENESS_NS)
        return self.watermark_ns(self.drawn_ns, now_ns, lateness_ns)

    def fetch(self, timeout_s: float) -> None:
        """Waits for the next frame, unless one is pending."""
        if self.pending is None and not self.is_exhausted:
            try:
                self.pending = self.source.next(timeout_s)
            except EOFError:
                self.is_exhausted = True
        lost_because = self.source.lost_because
        if lost_because and not self._was_lost:
            self._warn(f"The camera {self.source.name} was lost ({lost_because}). Trying again.")
        self._was_lost = lost_because is not None

    def time_of(self, frame: CameraFrame) -> int:
        return frame.t_ns - self.profile.delay_ns

    def on_frame_submitted(self, t_ns: int, *, is_queue_empty: bool) -> None:
        """Notes that the pending frame has gone into the pipeline's queue, or has been skipped."""
        self._submitted_ns = t_ns
        if is_queue_empty:
            self.drawing_ns = self.drawn_ns = t_ns

    def on_frame_drawn(self, t_ns: int, *, is_queue_empty: bool) -> None:
        """Notes that a frame has left the pipeline. If it was the last, the frames skipped after it are done too."""
        self.drawn_ns = self._submitted_ns if is_queue_empty else t_ns

    def add_latency(self, latency_ns: int) -> None:
        self.locator.stats.latencies_ns.append(latency_ns)

    def store_background(self) -> None:
        """Gives a new take the learned background. It is copied on the drawing thread, as each frame changes it."""
        if (take := self._take) is not self._take_with_background:
            self._take_with_background = take
            if take and (plate := self.matte.copy_background()):
                write = partial(write_plate, take.folder / names.background_name(self.number), plate)
                take.write_file("clean background, which 'render' will learn again", write)

    def status(self, now_ns: int, *, is_waiting: bool, is_matte_on: bool) -> CameraStatus:
        locator, matte = self.locator, self.matte.status
        calibration, alignment = locator.calibration_state  # first, so that a result comes with the values that it set
        status = locator.stats.status(self.source, self.video, is_waiting, now_ns)
        typed_ns = self.profile.typed_delay_ns
        return replace(
            status,
            number=self.number,
            problem=status.problem if locator.is_tracking else None,
            lens=self.profile.lens_origin,
            delay_ms=self.profile.delay_ns / MILLISECOND,
            delay_error_ms=self.profile.delay_error_ms,
            device=self.profile.device or None,
            typed_delay_ms=None if typed_ns is None else typed_ns / MILLISECOND,
            calibration=calibration,
            alignment=alignment,
            matte=matte.method if is_matte_on else "off",
            matte_hint=matte.hint if is_matte_on else "",
            matte_problem=self.matte.model_problem if is_matte_on else "",
            matte_ms=self.matte.worker_ms,
            people=matte.people if is_matte_on else 0,
        )

    def _log_delay(self, t_ns: int) -> None:
        view = self.last_arrival.view if self.last_arrival else ""
        delay = (self.profile.delay_ns, device_of_view(view))
        if self._take and self._logged_delay != delay:
            self._logged_delay = delay
            self._take.log(Delay(t_ns, self.number, *delay))
