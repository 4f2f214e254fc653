"""The studio's drawing loop: it takes each picture that there is time for, composes it, and passes it on."""

import queue
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from nreal_observer.bridge import orders
from nreal_observer.bridge.processes import Parent
from nreal_observer.bridge.reports import STATUS_EVERY_S, StudioReady
from nreal_observer.bridge.studio.control_loop import ControlLoop
from nreal_observer.bridge.studio.director import Director
from nreal_observer.bridge.studio.feed_reader import FeedReader
from nreal_observer.bridge.studio.recording_controller import RecordingController
from nreal_observer.bridge.studio.schedule import Schedule
from nreal_observer.bridge.studio.station import Station
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.units import MILLISECOND, SECOND

IDLE_NS, TURN_NS = 20 * MILLISECOND, 2 * MILLISECOND  # the wait for one camera, and for each of several
WARM_UP_AFTER_NS = 2 * SECOND  # while the code is being scanned; a phone that was waiting for us comes first


class Studio:
    """It runs on the thread that owns the graphics context. Frames are stored before they get here."""

    def __init__(
        self,
        parent: Parent,
        stations: Sequence[Station],
        feed: FeedReader,
        director: Director,
        recordings: RecordingController,
        schedule: Schedule,
    ) -> None:
        self._parent = parent
        self._stations = stations
        self._feed = feed
        self._director = director
        self._recordings = recordings
        self._schedule = schedule
        self._control = ControlLoop(parent, stations, feed, director, recordings, schedule)
        self._is_live = any(station.source.is_live for station in stations)
        self._calibrations_due = 0.0
        self._warm_up_ns: int | None = None

    def run(self, ready: StudioReady) -> None:
        is_crash = False
        try:
            # If the relay cannot start, no recording must have been begun, least of all over an earlier one.
            if self._control.connect():
                self._parent.report(ready)
                self._control.start()
                self._prepare()
                self._draw_until_done()
            if self._control.failure:
                raise self._control.failure
        except Exception as error:
            is_crash = not isinstance(error, UserError)
            raise
        finally:
            self._control.close()
            self._recordings.close(is_crash)

    def _prepare(self) -> None:
        # A file would be used up by the wait. A live camera is read all along, or its pictures would go stale.
        if not self._is_live:
            while self._schedule.is_waiting(time.perf_counter_ns()) and self._control.is_running:
                self._feed.read_until(time.perf_counter_ns() + IDLE_NS)
                self._poll()
            self._schedule.end_wait()
        elif self._schedule.has_phones:
            self._warm_up_ns = time.perf_counter_ns() + WARM_UP_AFTER_NS
        else:
            self._warm_up()

    def _draw_until_done(self) -> None:
        for station in self._stations if self._control.is_running else ():
            station.source.start(partial(self._recordings.on_frame, station))
        while self._control.is_running:
            self._poll()
            self._step()

    def _warm_up(self) -> None:
        """Or the first content would stall a live picture. Once that runs, warming up would stall it too."""
        self._warm_up_ns = None
        if not any(station.last_arrival for station in self._stations):
            for station in self._stations:
                station.pipeline.compositor.warm_up()

    def _step(self) -> None:
        stations = self._stations
        for station in stations:
            is_idle = not any(other.pending for other in stations)
            station.fetch((IDLE_NS if len(stations) == 1 else TURN_NS) * is_idle / SECOND)
        due = {station: station.time_of(station.pending) for station in stations if station.pending}
        playing = [station for station in stations if not station.has_ended]
        if playing and self._director.leader.has_ended:
            self._recordings.cut(playing[0].number, self._director.cut.inset)
        if due:
            # Files keep in step. Live cameras take turns, or a phone's backlog would hold the others up.
            for station in due if self._is_live else [min(due, key=due.__getitem__)]:
                self._draw(station)
        else:
            self._feed.read_until(0 if playing else time.perf_counter_ns() + IDLE_NS)
            if self._warm_up_ns and time.perf_counter_ns() > self._warm_up_ns:
                self._warm_up()

    def _draw(self, station: Station) -> None:
        picture, station.pending = station.pending, None
        assert picture
        station.drawing_ns = t_ns = station.time_of(picture)
        is_wanted = station.source.should_draw(picture) and not self._schedule.is_over_by(t_ns)
        if is_wanted and (shown := self._director.compose(station, picture)):
            self._recordings.on_picture(shown)
        station.drawn_ns = t_ns

    def _poll(self) -> None:
        """Does what only this thread may do, whether or not pictures come."""
        now_ns = time.perf_counter_ns()
        self._control.note_drawing_progress()
        self._schedule.poll(self._feed.stages[0], now_ns)
        with suppress(queue.Empty):
            while True:
                self._obey(self._control.drawing_orders.get_nowait())
        if time.monotonic() >= self._calibrations_due:
            self._calibrations_due = time.monotonic() + STATUS_EVERY_S
            for station in self._stations:
                station.advance_calibration()
        for station in self._stations:
            station.forget_old_poses(now_ns)

    def _obey(self, order: orders.SetScene | orders.CameraOrder) -> None:
        if isinstance(order, orders.SetScene):
            for station in self._stations:
                station.pipeline.compositor.set_scene(order.scene)
        elif reply := self._stations[order.camera - 1].obey(order):
            self._parent.report(reply)
        self._control.report_status()
