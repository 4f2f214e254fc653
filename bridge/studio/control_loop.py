"""The studio's second thread, which obeys orders, receives the feed and reports, however slow the drawing is."""

import os
import queue
import threading
import time
from collections.abc import Sequence

from nreal_observer.bridge import feed, orders
from nreal_observer.bridge.processes import Parent
from nreal_observer.bridge.reports import STATUS_EVERY_S, Notice, StudioStatus
from nreal_observer.bridge.studio.director import Director
from nreal_observer.bridge.studio.feed_reader import FeedReader
from nreal_observer.bridge.studio.feed_receiver import FeedReceiver
from nreal_observer.bridge.studio.recording_controller import RecordingController
from nreal_observer.bridge.studio.recording_end import FOR_END_OF_RUN, FOR_EXIT, FOR_STOP
from nreal_observer.bridge.studio.schedule import Schedule
from nreal_observer.bridge.studio.station import Station
from nreal_observer.calibration.units import MILLISECOND

POLL_EVERY_NS = 20 * MILLISECOND
MAX_EXIT_S = 15.0
DRAWING_HUNG_AFTER_S = 90.0

DrawingOrder = orders.SetScene | orders.CameraOrder


class ControlLoop:
    """It runs until the run is over and its recording is complete."""

    def __init__(
        self,
        parent: Parent,
        stations: Sequence[Station],
        poses: FeedReader,
        director: Director,
        recordings: RecordingController,
        schedule: Schedule,
    ) -> None:
        self.drawing_orders: queue.SimpleQueue[DrawingOrder] = queue.SimpleQueue()
        self.failure: Exception | None = None
        self._parent = parent
        self._stations = stations
        self._poses = poses
        self._director = director
        self._recordings = recordings
        self._schedule = schedule
        self._feed = FeedReceiver(self._on_feed_entry)
        self._reporting = threading.Lock()
        self._status_due = 0.0
        self._drawing_stalled_s = 0.0
        self._exit_deadline: float | None = None
        self._is_cancelled = False
        self._thread = threading.Thread(target=self._run, name="control")
        recordings.on_change = self.report_status

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def connect(self) -> bool:
        """Waits for the relay's feed. It is false if the service stops first."""
        while not (self._feed.is_following or self._parent.stopping):
            self._obey_orders()
            time.sleep(0.002)
        return not self._parent.stopping

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._is_cancelled = True
        if self._thread.ident is not None:
            self._thread.join()
        self._feed.close()

    def note_drawing_progress(self) -> None:
        self._drawing_stalled_s = 0.0

    def report_status(self) -> None:
        """Any thread may call it."""
        with self._reporting:
            self._status_due = time.monotonic() + STATUS_EVERY_S
            now_ns = time.perf_counter_ns()
            is_waiting = self._schedule.is_waiting(now_ns)
            status = StudioStatus(
                cameras=tuple(station.status(is_waiting, now_ns) for station in self._stations),
                recording=self._recordings.status,
                began_ns=self._schedule.began_ns,
            )
            self._parent.report(self._director.describe(status))

    def _run(self) -> None:
        try:
            while not (self._is_cancelled or self._is_done()):
                self._feed.receive_for(POLL_EVERY_NS)
                self._obey_orders()
                self._recordings.poll()
                if time.monotonic() >= self._status_due:
                    self.report_status()
                    self._watch_drawing()
        except Exception as error:
            self.failure = error

    def _on_feed_entry(self, entry: feed.FeedEntry) -> None:
        self._poses.add(entry)
        self._recordings.on_feed_entry(entry)

    def _is_done(self) -> bool:
        """Stops the recording once the run is over, and says when that is complete."""
        if self._parent.stopping:
            self._exit_deadline = self._exit_deadline or time.monotonic() + MAX_EXIT_S
        elif not self._schedule.has_run_out(self._stations, time.perf_counter_ns()):
            return False
        if nothing := self._recordings.cancel_first_recording():
            is_waiting = self._schedule.is_waiting(time.perf_counter_ns())
            cause = "no headset came" if is_waiting else "the camera on air sent no picture"
            self._parent.report(Notice(f"{nothing.path} was not recorded, because {cause}."))
        self._recordings.stop(FOR_EXIT if self._parent.stopping else FOR_END_OF_RUN)
        return self._recordings.status is None or time.monotonic() > (self._exit_deadline or float("inf"))

    def _watch_drawing(self) -> None:
        """A thread cannot be ended alone, so a drawing that hangs ends the process, which the service restarts."""
        self._drawing_stalled_s += STATUS_EVERY_S  # counted, so that a laptop's sleep is not taken for a hang
        if self._drawing_stalled_s > DRAWING_HUNG_AFTER_S:
            try:
                self._parent.report(Notice(f"The drawing has stood still for {DRAWING_HUNG_AFTER_S:.0f} s."))
                self._recordings.close(is_crash=True)
            finally:
                os._exit(1)

    def _obey_orders(self) -> None:
        for order in self._parent.orders():
            self._obey(order)

    def _obey(self, order: orders.StudioOrder) -> None:
        match order:
            case orders.WantPreview(name):
                self._director.previewer.want(name)
                return
            case orders.StartRecording():
                self._recordings.start(order)
            case orders.StopRecording():
                if nothing := self._recordings.cancel_first_recording():  # as while the studio was restarting
                    self._parent.report(nothing)
                self._recordings.stop(FOR_STOP)
            case orders.SetProgramme(camera, inset):
                self._recordings.cut(camera, inset)
            case orders.FollowFeed(port):
                self._feed.follow(port)
            case orders.SetMatte(enabled):
                self._recordings.set_matte(enabled)
            case orders.SetScene(scene):
                self._recordings.set_scene(scene)
                self.drawing_orders.put(order)
            case _:
                self.drawing_orders.put(order)
        self._status_due = 0.0
