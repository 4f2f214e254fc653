"""The studio's loop: takes each picture, waits for the poses around it, composes it, shows it and records it."""

import time
from collections.abc import Callable
from typing import TypeVar

from nreal_observer.bridge.orders import StartRecording, StopRecording, WantPreview
from nreal_observer.bridge.processes import Parent
from nreal_observer.bridge.reports import STATUS_EVERY_S, Notice, RecordingFailed
from nreal_observer.bridge.settings import PHONE, Settings
from nreal_observer.bridge.studio.feed_reader import FeedReader
from nreal_observer.bridge.studio.pipeline import Pipeline
from nreal_observer.bridge.studio.preview import Previewer
from nreal_observer.bridge.studio.recording import Recording
from nreal_observer.bridge.studio.schedule import Schedule
from nreal_observer.bridge.studio.source import Source
from nreal_observer.bridge.studio.tally import Tally
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import Picture
from nreal_observer.devices.microphone import Microphone

IDLE_NS = 20 * MILLISECOND
# How long the end of a recording waits for a camera that has gone quiet, whose last pictures may yet come.
END_PATIENCE_NS, EXIT_PATIENCE_NS = 10 * SECOND, 5 * SECOND
MAX_EXIT_NS = 15 * SECOND

Value = TypeVar("Value")


class Studio:
    def __init__(
        self,
        parent: Parent,
        settings: Settings,
        feed: FeedReader,
        source: Source,
        microphone: Microphone | None,
        pipeline: Pipeline,
        previewer: Previewer,
    ) -> None:
        self._parent = parent
        self._settings = settings
        self._feed = feed
        self._source = source
        self._microphone = microphone
        self._pipeline = pipeline
        self._previewer = previewer
        self._schedule = Schedule(settings, feed.stage)
        self._tally = Tally()
        self._recording: Recording | None = None
        self._first_order = settings.record  # until it starts
        self._status_due = 0.0
        self._was_lost = False

    def run(self) -> None:
        # A file would be used up by the wait. A live camera is read all along, or its pictures would go stale.
        while not self._source.is_live and self._schedule.is_waiting(time.perf_counter_ns()) and self._keep_house():
            self._feed.read_until(time.perf_counter_ns() + IDLE_NS)
        self._source.start()
        try:
            while self._keep_house():
                self._step(END_PATIENCE_NS)
            self._stop_recording()
            deadline_ns = time.perf_counter_ns() + MAX_EXIT_NS
            while self._recording and time.perf_counter_ns() < deadline_ns:
                self._keep_house()
                self._step(EXIT_PATIENCE_NS)
        except EOFError:
            pass
        finally:
            self._finish_recording()

    def _step(self, patience_ns: int) -> None:
        picture = self._source.next(IDLE_NS / SECOND)
        sounds = self._source.take_sounds()
        for sound in self._microphone.take_sounds() if self._microphone else sounds:
            self._record(Recording.add_sound, sound)
        if picture:
            self._compose(picture)
        else:
            self._feed.read_until(0)
            if self._source.is_live:
                self._pass_time(min(patience_ns, self._source.max_lateness_ns))

    def _compose(self, picture: Picture) -> None:
        if self._schedule.is_over_by(picture.t_ns):
            raise EOFError
        if self._recording and self._recording.is_over_by(picture.t_ns):
            self._finish_recording()
        self._feed.wait_for_poses(picture.t_ns)
        location = self._pipeline.compose(picture, self._feed.stage)
        if complaint := self._tally.count(location, picture, time.perf_counter_ns()):
            self._warn(complaint)
        if self._schedule.begins_at(picture.t_ns) and self._first_order:
            self._start_recording(self._first_order, picture.t_ns)
        self._previewer.offer(picture.rgb)
        self._record(Recording.add, picture)
        self._record(Recording.log_poses, self._feed)
        self._feed.forget_before(picture.t_ns)

    def _pass_time(self, patience_ns: int) -> None:
        """Does what is due while a live camera gives nothing."""
        now_ns = time.perf_counter_ns()
        settled_ns = now_ns - self._source.max_lateness_ns
        self._record(Recording.log_poses, self._feed)
        self._feed.forget_before(settled_ns)
        self._record(Recording.hold_until, settled_ns)
        if self._settings.camera == PHONE and not self._settings.record:
            self._schedule.begins_at(now_ns)  # with nothing to record, --duration does not wait for a phone
        if self._tally.quiet_for_ns(now_ns) > patience_ns:
            if self._recording and self._recording.is_over_by(now_ns - patience_ns):
                self._finish_recording()
            if self._schedule.is_over_by(now_ns - (patience_ns if self._recording else 0)):
                raise EOFError

    def _start_recording(self, order: StartRecording, from_ns: int) -> None:
        if self._recording is None:
            order, self._first_order = self._first_order or order, None  # the button may come before the headset
            has_sound = self._source.has_sound or self._microphone is not None
            self._recording = Recording(order, self._source, has_sound, from_ns, self._warn)
            self._report_status()

    def _stop_recording(self) -> None:
        if not self._source.is_live:
            self._finish_recording()
        elif self._recording and self._recording.until_ns is None:
            self._recording.until_ns = time.perf_counter_ns()

    def _record(self, method: Callable[[Recording, Value], None], value: Value) -> None:
        try:
            if self._recording:
                method(self._recording, value)
        except UserError:
            self._finish_recording()  # which meets the same failure, and reports it

    def _finish_recording(self) -> None:
        recording, self._recording = self._recording, None
        if recording is None:
            return
        self._report_status()
        try:
            recorded = recording.finish()
            if recorded.missing_s:
                self._warn(f"The last {recorded.missing_s:.0f} s of {recorded.path} never came from the camera.")
            self._parent.report(recorded)
        except UserError as error:
            if recording.order == self._settings.record:
                raise
            self._parent.report(RecordingFailed(str(error)))  # the live picture is still worth having

    def _keep_house(self) -> bool:
        """Obeys and reports, and says whether to go on."""
        for order in self._parent.orders():
            match order:
                case StartRecording():
                    self._start_recording(order, time.perf_counter_ns() if self._source.is_live else 0)
                case StopRecording():
                    self._stop_recording()
                case WantPreview(size):
                    self._previewer.want(size)
        lost_because = self._source.lost_because
        if lost_because and not self._was_lost:
            self._warn(f"The camera {self._source.name} was lost ({lost_because}). Trying again.")
        self._was_lost = lost_because is not None
        if time.monotonic() >= self._status_due:
            self._report_status()
        return not self._parent.stopping

    def _warn(self, text: str) -> None:
        self._parent.report(Notice(text))

    def _report_status(self) -> None:
        self._status_due = time.monotonic() + STATUS_EVERY_S
        now_ns = time.perf_counter_ns()
        recording = self._recording.status if self._recording else None
        self._parent.report(self._tally.status(self._source, self._schedule.is_waiting(now_ns), recording, now_ns))
