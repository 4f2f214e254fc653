"""Starts, feeds and ends the recordings. Nothing here waits for the drawing."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from nreal_observer.bridge import feed
from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.reports import Recorded, RecordingFailed, RecordingStatus, Report
from nreal_observer.bridge.scene import Scene
from nreal_observer.bridge.studio.asset_filter import AssetFilter
from nreal_observer.bridge.studio.programme import Programme
from nreal_observer.bridge.studio.recording import Opening, Recording, RecordingInputs
from nreal_observer.bridge.studio.recording_end import Patience, RecordingEnd
from nreal_observer.bridge.studio.schedule import Schedule
from nreal_observer.bridge.studio.source import FrameArrival
from nreal_observer.bridge.studio.station import USUAL_LATENESS_NS, Station
from nreal_observer.bridge.take.journal import Journal
from nreal_observer.bridge.take.records import MatteSwitched
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound

LEAD_IN_NS = SECOND  # of poses and sound before a take's first frame
MAX_EARLY_SOUNDS = 2000
ON_AIR_CAMERA_WAIT_NS = 500 * MILLISECOND  # for its very first frame, which gives the video's size
JITTER_NS = 4 * MILLISECOND
USUAL_DRAWING_LAG_NS = 200 * MILLISECOND


class RecordingController:
    """The cameras' threads, the control loop and the drawing thread all call it."""

    def __init__(
        self, inputs: RecordingInputs, programme: Programme, schedule: Schedule, report: Callable[[Report], None]
    ) -> None:
        self.on_change: Callable[[], None] = lambda: None  # called when a recording has started or is complete
        self._inputs = inputs
        self._stations = inputs.stations
        self._programme = programme
        self._schedule = schedule
        self._report = report
        self._lock = threading.RLock()
        self._is_live = any(station.source.is_live for station in inputs.stations)
        self._scene = inputs.settings.scene
        self._journal = Journal()
        self._assets = AssetFilter()  # of the present recording
        self._early_sounds: deque[tuple[Station, Sound, int]] = deque(maxlen=MAX_EARLY_SOUNDS)
        self._first_order = inputs.settings.record  # until it starts
        self._edited_ns = 0
        self._stored: set[Station] = set()  # that have frames in the present recording
        self._recording: Recording | None = None  # while it is being fed
        self._end: RecordingEnd | None = None
        self._closing: tuple[Recording, Future[Recorded]] | None = None
        self._closer = ThreadPoolExecutor(1, "recording closer")

    @property
    def status(self) -> RecordingStatus | None:
        recording, closing = self._recording, self._closing
        return recording.status if recording else closing[0].status if closing else None

    @property
    def _leader(self) -> Station:
        return self._stations[self._programme.leader - 1]

    def start(self, order: StartRecording, from_ns: int | None = None) -> None:
        """By default the recording starts with the next frame that is captured."""
        with self._lock:
            if self._recording or self._closing:
                return
            if from_ns is None:
                from_ns = max(time.perf_counter_ns() * self._is_live, (self._leader.video.reached_ns or 0) + 1)
            order, self._first_order = self._first_order or order, None  # the button may come before the headset
            self._recording = Recording(order, self._inputs, from_ns)
            for station in self._stations:
                station.source.is_recording = True
            self.on_change()

    def stop(self, patience: Patience) -> None:
        """Marks the end of the recording. `poll` closes it once everything up to there has come."""
        with self._lock:
            now_ns = time.perf_counter_ns()
            if self._end:
                self._end.patience = min(self._end.patience, patience)
            elif recording := self._recording:
                until_ns = now_ns if self._is_live else (self._leader.video.reached_ns or 0) + 1
                recording.until_ns = until_ns = min(until_ns, self._schedule.until_ns or until_ns)
                self._end = RecordingEnd(self._stations, (recording.from_ns, until_ns), now_ns, patience)

    def cancel_first_recording(self) -> Recorded | None:
        """Prevents the recording that --record asked for, if it has not started. Returns its empty result."""
        with self._lock:
            order, self._first_order = self._first_order, None
            return Recorded(order.path) if order else None

    def cut(self, camera: int, inset: bool) -> None:
        with self._lock:
            cut = self._programme.switch(camera, inset, self._time_of_edit())
            if self._recording:
                self._recording.log(cut)

    def set_matte(self, is_on: bool) -> None:
        with self._lock:
            if self._recording:
                self._recording.log(MatteSwitched(self._time_of_edit() - 1, is_on))  # it holds after its time
            for station in self._stations:
                station.pipeline.matte = is_on

    def set_scene(self, scene: Scene) -> None:
        with self._lock:
            self._scene = scene
            if self._recording:
                self._recording.change_scene(scene, self._time_of_edit())

    def on_feed_entry(self, entry: feed.FeedEntry) -> None:
        with self._lock:
            self._journal.add(entry)
            if self._recording and self._recording.is_open:
                for record in self._assets.records_for(entry):
                    self._recording.log(record)

    def on_frame(self, station: Station, frame: FrameArrival) -> None:
        with self._lock:
            now_ns, is_leader = time.perf_counter_ns(), station is self._leader
            t_ns = station.on_arrival(frame, now_ns)
            if self._schedule.is_over_by(t_ns):
                return
            if is_leader and not self._schedule.is_waiting(t_ns):
                self._schedule.begins_at(t_ns)
                if self._first_order:
                    self.start(self._first_order, t_ns)
            recording = self._recording
            if recording is None or recording.has_failed:
                return
            # A delay that grows puts frames before the start for a moment, but a render's timeline still has them.
            is_under_way = recording.is_open and station in self._stored
            if not recording.covers(max(t_ns, recording.from_ns) if is_under_way else t_ns):
                return
            if not recording.is_open and is_leader:
                self._open(recording, t_ns, frame)
            elif not recording.is_open and self._is_live:
                self._open_ahead_of_leader(recording, frame, t_ns)
            if recording.is_open:
                self._stored.add(station)
                recording.add_frame(station, frame, t_ns, is_leader)
                if self._end and is_leader:
                    self._end.on_frame(now_ns)

    def on_picture(self, picture: Picture) -> None:
        """Takes no lock, because it may have to wait for the encoder."""
        if recording := self._recording:
            recording.add_picture(picture)

    def poll(self) -> None:
        """Passes the sound on, and does what is due whether or not frames come. It raises if --record has failed."""
        with self._lock:
            now_ns, recording, leader = time.perf_counter_ns(), self._recording, self._leader
            self._pass_sound_on(now_ns)
            settled_ns = leader.settled_ns(leader.video.reached_ns, now_ns, USUAL_LATENESS_NS)
            if recording and not recording.is_open:
                settled_ns = min(settled_ns, recording.from_ns)
            self._journal.settle_before(settled_ns - LEAD_IN_NS)
            while self._early_sounds and self._early_sounds[0][2] < settled_ns - LEAD_IN_NS:
                self._early_sounds.popleft()
            if recording:
                absent_until_ns = now_ns - leader.source.max_lateness_ns
                is_absent = leader.source.is_live and not leader.video.has_passed(absent_until_ns)
                is_absent &= leader.video.advanced_at_ns < now_ns - SECOND  # or its frames are only late
                recording.poll(now_ns, absent_until_ns if is_absent else None)
                if recording.has_failed or (
                    self._end and self._end.is_reached(leader, recording.last_frame_ns, now_ns)
                ):
                    self._begin_closing()
        if self._closing and self._closing[1].done():
            self._report_outcome(is_crash=False)

    def close(self, is_crash: bool) -> None:
        """Completes any recording at once. After a crash the status still shows it, so that the next studio resumes."""
        with self._lock:
            self._first_order = None
            self._begin_closing()
        self._closer.shutdown()
        if self._closing:
            self._report_outcome(is_crash)

    def _open(self, recording: Recording, start_ns: int, frame: FrameArrival) -> None:
        programme = self._programme
        self._assets, self._stored = AssetFilter(), set()
        records = [record for entry in self._journal.entries() for record in self._assets.records_for(entry)]
        records += [programme.cut, MatteSwitched(0, self._leader.pipeline.matte)]
        recording.open(Opening(start_ns, frame, self._scene, records, programme.last_shown))
        while self._early_sounds:
            recording.add_sound(*self._early_sounds.popleft())
        self.on_change()  # the name may have moved on

    def _open_ahead_of_leader(self, recording: Recording, frame: FrameArrival, t_ns: int) -> None:
        """Another camera's frame has come first, as the camera on air has a longer delay or is in a gap."""
        last, reached_ns = self._leader.last_arrival, self._leader.video.reached_ns
        if last and reached_ns is not None:
            period_ns = round(SECOND / last.rate)
            next_ns = recording.from_ns + (reached_ns - recording.from_ns) % period_ns
            self._open(recording, max(next_ns - JITTER_NS, recording.from_ns), last)
        elif t_ns - recording.from_ns > ON_AIR_CAMERA_WAIT_NS:
            self._open(recording, recording.from_ns, frame)

    def _pass_sound_on(self, now_ns: int) -> None:
        for station in self._stations:
            for sound, t_ns in station.take_sounds(now_ns):
                if self._schedule.is_over_by(t_ns):
                    continue
                self._programme.play(station.number, sound, t_ns)
                if self._recording and self._recording.is_open:
                    self._recording.add_sound(station, sound, t_ns)
                else:  # a frame comes later than the sound of its moment
                    self._early_sounds.append((station, sound, t_ns))

    def _time_of_edit(self) -> int:
        """The time of the first picture that shows a change made now, unless the drawing is far behind."""
        leader = self._leader
        arrived_ns = (leader.video.reached_ns or 0) - USUAL_DRAWING_LAG_NS
        self._edited_ns = max(self._edited_ns, (leader.drawing_ns or 0) + 1, arrived_ns)
        return self._edited_ns

    def _begin_closing(self) -> None:
        if recording := self._recording:
            self._pass_sound_on(time.perf_counter_ns())
            self._closing = (recording, self._closer.submit(recording.finish))
            self._recording = self._end = None
            for station in self._stations:
                station.source.is_recording = False

    def _report_outcome(self, is_crash: bool) -> None:
        assert self._closing
        (recording, outcome), self._closing = self._closing, None
        if not is_crash:
            self.on_change()
        try:
            self._report(outcome.result())
        except UserError as error:
            if recording.order.is_the_whole_job:
                raise
            self._report(RecordingFailed(str(error)))  # the live picture is still worth having
