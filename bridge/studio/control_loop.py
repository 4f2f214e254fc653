"""The studio's control thread. It handles commands, receives the feed and sends the status, however slow drawing is."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future

from nreal_observer.bridge.ipc import commands
from nreal_observer.bridge.ipc.events import STATUS_EVERY_S, Notice, RecordingStatus, StudioStatus
from nreal_observer.bridge.ipc.processes import EXIT_TIMEOUT_S, DeferredCommand, Parent
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.studio.channel import CameraChannel
from nreal_observer.bridge.studio.feed_receiver import FeedReceiver
from nreal_observer.bridge.studio.preview import Previewer
from nreal_observer.bridge.studio.programme import Programme
from nreal_observer.bridge.studio.recording_controller import RecordingController
from nreal_observer.bridge.studio.recording_end import FOR_END_OF_RUN, FOR_EXIT
from nreal_observer.bridge.studio.run_window import RunWindow
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.units import MILLISECOND

POLL_EVERY_NS = 20 * MILLISECOND
MAX_EXIT_S = 15.0
DRAWING_HUNG_AFTER_S = 90.0

logger = logging.getLogger(__name__)


class ControlLoop:
    """Runs the control thread until the run is over and its recording is complete."""

    def __init__(
        self,
        parent: Parent,
        channels: Sequence[CameraChannel],
        on_feed_entry: Sequence[Callable[[feed.FeedEntry], None]],
        *,
        describe: Callable[[StudioStatus], StudioStatus],
        programme: Programme,
        previewer: Previewer,
        recordings: RecordingController,
        run_window: RunWindow,
        load_scene: Callable[[Scene], None],
        on_camera_command: Callable[[commands.CameraCommand], Future[object]],
    ) -> None:
        self.failure: Exception | None = None  # the drawing thread raises it, which ends the process
        self._parent = parent
        self._channels = channels
        self._feed_listeners = on_feed_entry
        self._describe = describe
        self._programme = programme
        self._previewer = previewer
        self._load_scene = load_scene
        self._on_camera_command = on_camera_command
        self._recordings = recordings
        self._run_window = run_window
        self._feed = FeedReceiver(self._on_feed_entry)
        self._sent_state: object = None  # of the recording, in the last status
        self._status_due = 0.0
        self._drawing_stalled_s = 0.0
        self._exit_deadline: float | None = None
        self._is_cancelled = False
        self._thread = threading.Thread(target=self._run, name="control")

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def connect(self, deferred: Iterable[DeferredCommand]) -> bool:
        """Handles the commands that came before the studio was there, and waits for the relay's feed.

        It returns False if the service stops first.
        """
        for command in deferred:
            command.run(self._handle)
        while not (self._feed.is_following or self._parent.stopping):
            self._parent.handle_commands(self._handle)
            time.sleep(0.002)
        return not self._parent.stopping

    def start(self) -> None:
        self._thread.start()

    def close(self, *, is_crash: bool) -> None:
        """Ends the thread, completes any recording at once, and sends the last replies."""
        self._is_cancelled = True
        if self._thread.ident is not None:
            self._thread.join()
        self._feed.close()
        self._recordings.close()
        try:
            self._send_recording_outcome(is_crash=is_crash)
        finally:
            if self._parent.has_replies and not is_crash:
                self._parent.send_status(self._status)

    def on_drawing_progress(self) -> None:
        self._drawing_stalled_s = 0.0

    def _run(self) -> None:
        try:
            while not (self._is_cancelled or self._is_done()):
                self._feed.receive_for(POLL_EVERY_NS)
                self._parent.handle_commands(self._handle)
                self._recordings.poll()
                self._send_recording_outcome(is_crash=False)
                if is_due := time.monotonic() >= self._status_due:
                    self._status_due = time.monotonic() + STATUS_EVERY_S
                    self._watch_drawing()
                # The main process needs a recording's name at once, to resume it after a crash, and a phone its end.
                if is_due or self._parent.has_replies or _state_of(self._recordings.status) != self._sent_state:
                    self._parent.send_status(self._status)
        except Exception as error:
            self.failure = error

    def _handle(self, command: commands.StudioCommand) -> object:
        """Returns the command's result, or a future for it."""
        match command:
            case commands.StartRecording():
                return self._recordings.request_start(command)
            case commands.StopRecording(at_ns):
                return self._recordings.request_stop(at_ns)
            case commands.MarkSync(t_ns):
                self._recordings.mark_sync(t_ns)
            case commands.WantPreview(name):
                self._previewer.want(name)
            case commands.WantViewerFeed():
                self._programme.viewers.want()
            case commands.SetProgramme():
                self._recordings.cut(command)
            case commands.FollowFeed(port):
                self._feed.follow(port)
            case commands.SetMatte(enabled):
                self._recordings.set_matte(enabled)
            case commands.HideAnchor(enabled):
                self._recordings.hide_anchor(enabled)
            case commands.SetScene(scene):
                self._load_scene(scene)
            case _:
                return self._on_camera_command(command)
        return None

    def _status(self) -> StudioStatus:
        now_ns, recording = time.perf_counter_ns(), self._recordings.status
        self._sent_state = _state_of(recording)
        is_waiting, is_matte_on = self._run_window.is_waiting(now_ns), self._programme.is_matte_on
        cameras = tuple(one.status(now_ns, is_waiting=is_waiting, is_matte_on=is_matte_on) for one in self._channels)
        return self._describe(StudioStatus(cameras, recording=recording, began_ns=self._run_window.began_ns))

    def _send_recording_outcome(self, *, is_crash: bool) -> None:
        if outcome := self._recordings.pop_outcome():
            if not is_crash:  # after a crash the last status must show the recording, so that the next studio resumes
                self._parent.send(self._status())
            self._parent.send(outcome)

    def _on_feed_entry(self, entry: feed.FeedEntry) -> None:
        for listener in self._feed_listeners:
            listener(entry)

    def _is_done(self) -> bool:
        """Stops the recording once the run is over, and returns whether it is complete."""
        if self._parent.stopping:
            self._exit_deadline = self._exit_deadline or time.monotonic() + MAX_EXIT_S
        elif not self._run_window.has_run_out(self._channels, time.perf_counter_ns()):
            return False
        if plan := self._recordings.cancel_plan():
            is_waiting = self._run_window.is_waiting(time.perf_counter_ns())
            cause = "no headset came" if is_waiting else "the camera on air sent no picture"
            self._parent.send(Notice(f"{plan.path} was not recorded, because {cause}."))
        self._recordings.stop(FOR_EXIT if self._parent.stopping else FOR_END_OF_RUN)
        return self._recordings.status is None or time.monotonic() > (self._exit_deadline or float("inf"))

    def _watch_drawing(self) -> None:
        """A thread cannot be ended alone, so a drawing that hangs ends the process, which the service restarts."""
        self._drawing_stalled_s += STATUS_EVERY_S  # counted, so that a laptop's sleep is not taken for a hang
        if self._drawing_stalled_s > DRAWING_HUNG_AFTER_S:
            try:
                logger.error("The drawing thread hangs, so the process ends.")
                self._parent.send(Notice(f"The drawing has stood still for {DRAWING_HUNG_AFTER_S:.0f} s."))
                self._recordings.close()
                self._send_recording_outcome(is_crash=True)
                self._parent.close(EXIT_TIMEOUT_S)
            finally:
                os._exit(1)


def _state_of(recording: RecordingStatus | None) -> object:
    return recording and (recording.path, recording.take, recording.finishing)
