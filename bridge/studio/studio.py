"""The studio's loop: takes each picture, waits for the poses around it, composes it, shows it and records it."""

import time

from nreal_observer.bridge import orders
from nreal_observer.bridge.processes import Parent
from nreal_observer.bridge.reports import STATUS_EVERY_S, StudioReady, StudioStatus
from nreal_observer.bridge.studio.deck import Deck
from nreal_observer.bridge.studio.director import Director
from nreal_observer.bridge.studio.recording import Inputs, Recording
from nreal_observer.bridge.studio.schedule import Schedule
from nreal_observer.bridge.studio.station import Station
from nreal_observer.bridge.take.records import MatteSwitched
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.units import MILLISECOND, SECOND

IDLE_NS, TURN_NS = 20 * MILLISECOND, 2 * MILLISECOND  # the wait for one camera, and for each of several
# How long the end of a recording waits for a camera that has gone quiet, whose last pictures may yet come.
END_PATIENCE_NS, EXIT_PATIENCE_NS = 10 * SECOND, 5 * SECOND
MAX_EXIT_NS = 15 * SECOND
USUAL_LATENESS_NS = 5 * SECOND
WARM_UP_AFTER_NS = 2 * SECOND  # while the code is being scanned; a phone that was waiting for us comes first


class Studio:
    def __init__(self, parent: Parent, inputs: Inputs, director: Director, schedule: Schedule) -> None:
        self._parent = parent
        self._inputs = inputs
        self._settings, self._feed, self._stations = inputs.settings, inputs.feed, inputs.stations
        self._director = director
        self._schedule = schedule
        self._is_live = any(station.source.is_live for station in self._stations)
        self._deck = Deck(inputs, parent.report, self._report_status)
        self._status_due = 0.0
        self._warm_up_ns: int | None = None

    def run(self, ready: StudioReady) -> None:
        # If the relay cannot start, no recording must have been begun, least of all over an earlier one.
        while self._keep_house() and not self._feed.is_following:
            time.sleep(TURN_NS / SECOND)
        if self._parent.stopping:
            return
        self._parent.report(ready)
        # A file would be used up by the wait. A live camera is read all along, or its pictures would go stale.
        if not self._is_live:
            while self._schedule.is_waiting(time.perf_counter_ns()) and self._keep_house():
                self._feed.read_until(time.perf_counter_ns() + IDLE_NS)
            self._schedule.end_wait()
        elif self._settings.phones:
            self._warm_up_ns = time.perf_counter_ns() + WARM_UP_AFTER_NS
        else:
            self._warm_up()
        for station in self._stations:
            station.source.start()
        try:
            while self._keep_house() and self._step(END_PATIENCE_NS):
                pass
            self._stop_recording()
            deadline_ns = time.perf_counter_ns() + MAX_EXIT_NS
            while self._parent.stopping and self._deck.recording and time.perf_counter_ns() < deadline_ns:
                self._keep_house()
                self._step(EXIT_PATIENCE_NS)
        except Exception as error:
            self._deck.finish(is_crash=not isinstance(error, UserError))
            raise
        finally:
            self._deck.finish()

    def _warm_up(self) -> None:
        """Or the first content would stall a live picture. Once that runs, warming up would stall it too."""
        self._warm_up_ns = None
        if not any(station.reached_ns for station in self._stations):
            for station in self._stations:
                station.pipeline.compositor.warm_up()

    def _step(self, patience_ns: int) -> bool:
        """False once the files or the duration have run out."""
        stations = self._stations
        for station in stations:
            is_idle = not any(other.pending for other in stations)
            station.fetch((IDLE_NS if len(stations) == 1 else TURN_NS) * is_idle / SECOND)
        due = {station: station.time_of(station.pending) for station in stations if station.pending}
        if due:
            # Files keep in step. Live cameras take turns, or a phone's backlog would hold the others up.
            for station in due if self._is_live else [min(due, key=due.__getitem__)]:
                self._take_picture(station)
        else:
            self._feed.read_until(0)
            if self._warm_up_ns and time.perf_counter_ns() > self._warm_up_ns:
                self._warm_up()
        self._pass_sound()
        self._pass_time()
        if self._deck.recording and self._all_have_passed(self._deck.recording.until_ns, patience_ns):
            self._deck.finish()
        if all(station.has_ended for station in stations):
            return False
        if self._director.leader.has_ended:
            self._cut(next(station.number for station in stations if not station.has_ended), self._director.cut.inset)
        return not self._all_have_passed(self._schedule.until_ns, patience_ns if self._deck.recording else 0)

    def _take_picture(self, station: Station) -> None:
        picture, station.pending = station.pending, None
        assert picture
        station.reached_ns = t_ns = station.time_of(picture)
        if self._schedule.is_over_by(t_ns):
            return
        is_leader = station is self._director.leader
        if is_leader and not self._schedule.is_waiting(t_ns):
            self._schedule.begins_at(t_ns)
            if self._deck.first_order:
                self._deck.start(self._deck.first_order, t_ns)
        is_recorded = self._deck.recording is not None and self._deck.recording.covers(t_ns)
        if is_recorded and is_leader:
            self._deck.give(lambda recording, first: recording.open(station, first, self._director.cut), picture)
        if is_recorded:
            station.keep(picture)
        if not station.source.passes_over() and (shown := self._director.compose(station, picture)) and is_recorded:
            self._deck.give(Recording.add, shown)

    def _pass_sound(self) -> None:
        """The programme has one camera's sound all through, so that a cut is not heard."""
        heard = next((station for station in self._stations if station.has_sound), None)
        for station in self._stations:
            # A file's first sound waits for its first picture, with which a recording may start.
            for sound in station.take_sounds() if station.source.is_live or station.reached_ns else ():
                if station is heard and not self._schedule.is_over_by(sound.t_ns):
                    self._director.programme.play(sound)
                    self._deck.give(Recording.add_sound, sound)

    def _pass_time(self) -> None:
        """Does what is due whether or not pictures come."""
        now_ns = time.perf_counter_ns()
        recording, leader = self._deck.recording, self._director.leader
        for station in self._stations:
            # Pictures from a gap come late only for a recording, and only from a camera that has given some.
            is_awaited = recording is not None and station.reached_ns is not None
            station.forget_before(station.settled_ns(now_ns, None if is_awaited else USUAL_LATENESS_NS))
        settled_ns = leader.settled_ns(now_ns, USUAL_LATENESS_NS)
        self._feed.settle_before(
            min(settled_ns, recording.from_ns) if recording and not recording.is_open else settled_ns
        )
        if (settled_ns := leader.settled_ns(now_ns)) != leader.reached_ns and leader.source.is_live:
            self._deck.give(Recording.hold_until, settled_ns)
        if self._settings.phones and not self._settings.record:
            self._schedule.begins_at(now_ns)  # with nothing to record, --duration does not wait for a phone

    def _all_have_passed(self, t_ns: int | None, patience_ns: int) -> bool:
        now_ns = time.perf_counter_ns()

        def has_passed(station: Station, t_ns: int) -> bool:
            if station.has_ended or (station.reached_ns is not None and station.reached_ns >= t_ns):
                return True
            is_awaited = station.reached_ns is not None or station is self._director.leader
            waited_ns = min(patience_ns, station.source.max_lateness_ns) * is_awaited
            is_quiet = station.source.is_live and station.tally.quiet_for_ns(now_ns) > waited_ns
            return is_quiet and now_ns - waited_ns >= t_ns

        return t_ns is not None and all(has_passed(station, t_ns) for station in self._stations)

    def _stop_recording(self) -> None:
        if not self._is_live:
            self._deck.finish()
        elif self._deck.recording and self._deck.recording.until_ns is None:
            now_ns = time.perf_counter_ns()
            self._deck.recording.until_ns = min(now_ns, self._schedule.until_ns or now_ns)

    def _cut(self, camera: int, inset: bool) -> None:
        cut = self._director.programme.switch(camera, inset)
        self._deck.give(Recording.log, cut)

    def _keep_house(self) -> bool:
        """Obeys and reports, and says whether to go on."""
        for order in self._parent.orders():
            self._obey(order)
        if time.monotonic() >= self._status_due:
            self._deck.give(Recording.keep_house, time.perf_counter_ns())
            self._report_status()
        return not self._parent.stopping

    def _obey(self, order: orders.StudioOrder) -> None:
        match order:
            case orders.WantPreview(name):
                return self._director.previewer.want(name)
            case orders.StartRecording():
                self._deck.start(order, time.perf_counter_ns() if self._is_live else 0)
            case orders.StopRecording():
                self._deck.call_off()
                self._stop_recording()
            case orders.SetProgramme(camera, inset):
                self._cut(camera, inset)
            case orders.FollowFeed(port):
                self._feed.follow(port)
            case orders.SetMatte(enabled):
                for station in self._stations:
                    station.pipeline.matte = enabled
                self._deck.give(Recording.log, MatteSwitched(self._director.leader.reached_ns or 0, enabled))
            case orders.SetScene(scene):
                self._inputs.scene = scene
                for station in self._stations:
                    station.pipeline.compositor.set_scene(scene)
            case _ if reply := self._stations[order.camera - 1].obey(order):
                self._parent.report(reply)
        self._status_due = 0.0
        return None

    def _report_status(self) -> None:
        self._status_due = time.monotonic() + STATUS_EVERY_S
        now_ns = time.perf_counter_ns()
        is_waiting = self._schedule.is_waiting(now_ns)
        status = StudioStatus(
            cameras=tuple(station.status(is_waiting, now_ns) for station in self._stations),
            recording=self._deck.recording.status if self._deck.recording else None,
            began_ns=self._schedule.began_ns,
        )
        self._parent.report(self._director.describe(status))
