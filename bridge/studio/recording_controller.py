"""Starts, feeds and ends the recordings. Nothing here waits for the drawing."""

import datetime
import logging
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pathvalidate import sanitize_filename

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc.commands import RefusalError, SetProgramme, StartRecording
from nreal_observer.bridge.ipc.events import Failed, RecordingFailed, RecordingStatus
from nreal_observer.bridge.ipc.settings import RecordingPlan
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.studio.app_preroll import AppPreroll
from nreal_observer.bridge.studio.asset_filter import AssetFilter
from nreal_observer.bridge.studio.camera_stats import PICTURE_TIMEOUT_NS
from nreal_observer.bridge.studio.channel import USUAL_LATENESS_NS, CameraChannel
from nreal_observer.bridge.studio.disk import new_file
from nreal_observer.bridge.studio.programme import Programme, changed
from nreal_observer.bridge.studio.recording import Recording, RecordingInputs, RecordingStart
from nreal_observer.bridge.studio.recording_end import FOR_STOP, EndTimeouts, RecordingEnd
from nreal_observer.bridge.studio.run_window import RunWindow
from nreal_observer.bridge.studio.source import FrameArrival
from nreal_observer.bridge.take.folder import take_beside
from nreal_observer.bridge.take.records import WEARER, AnchorHidden, MatteSwitched, QualityChanged, SyncMarked
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.snapshot import LeadInBuffer
from nreal_observer.calibration.base.errors import UserError, internal_error
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.app_view.layers import LayerHistory, StreamItem
from nreal_observer.devices.media.frames import CameraFrame, Sound

LEAD_IN_NS = SECOND  # of poses and sound before a take's first frame
MAX_EARLY_SOUNDS = 2000
MAX_NAME_BYTES = 120
ON_AIR_CAMERA_WAIT_NS = 500 * MILLISECOND  # for its very first frame, which gives the video's size
JITTER_NS = 4 * MILLISECOND
USUAL_DRAWING_LAG_NS = 200 * MILLISECOND
PICTURE_WAIT_NS = SECOND  # how long a start waits for a camera that has no picture
CLAIM_WAIT_NS = 300 * MILLISECOND  # how long its reply waits for the first frame, with which the name becomes final

logger = logging.getLogger(__name__)


@dataclass
class _StartRequest:
    """A `StartRecording` command that is not answered yet."""

    command: StartRecording
    since_ns: int
    recording: Recording | None = None
    reply: Future[Path] = field(default_factory=Future)


class RecordingController:
    """Owns the current recording, and passes it the frames, the sound, the feed and the operator's edits.

    The cameras' threads and the drawing thread feed it. Only the control thread stops, polls and closes it.
    """

    def __init__(
        self, inputs: RecordingInputs, programme: Programme, run_window: RunWindow, stand_in: CameraChannel | None
    ) -> None:
        """`stand_in` is the blank camera that clocks the wearer's view while the first camera has no picture."""
        self._stand_in = stand_in
        self._inputs = inputs
        self._channels = inputs.channels
        self._programme = programme
        self._run_window = run_window
        self._lock = threading.RLock()
        self._is_live = any(channel.source.is_live for channel in inputs.channels)
        self._scene = inputs.settings.scene
        self._snapshot = LeadInBuffer()
        self._app_preroll = AppPreroll()
        self._assets = AssetFilter()  # of the present recording
        self._early_sounds: deque[tuple[CameraChannel, Sound, int]] = deque(maxlen=MAX_EARLY_SOUNDS)
        self._plan = inputs.settings.record  # from --record or a crash, until its first frame comes
        self._start_request: _StartRequest | None = None
        self._started_by: StartRecording | None = None
        self._stop_reply: Future[Recorded] | None = None
        self._edited_ns = 0
        self._quality: QualityChanged | None = None  # the last change
        self._stored: set[CameraChannel] = set()  # the cameras that have frames in the present recording
        self._recording: Recording | None = None  # while it is being fed
        self._end: RecordingEnd | None = None
        self._closing: tuple[Recording, Future[Recorded]] | None = None
        self._closer = ThreadPoolExecutor(1, "recording closer")

    @property
    def status(self) -> RecordingStatus | None:
        recording, closing = self._recording, self._closing
        return recording.status if recording else closing[0].status if closing else None

    @property
    def _leader(self) -> CameraChannel:
        leader = self._programme.leader
        return self._stand_in if self._stand_in and leader == WEARER else self._channels[leader - 1]

    def request_start(self, command: StartRecording) -> Future[Path]:
        """Handles `StartRecording`. `poll` starts it, once the last recording is complete and there is a picture."""
        is_taken = self._start_request or self._plan or (self._recording and not self._end)
        if is_taken and (command.name or command.seconds) and command != self._started_by:
            raise UserError("Another recording has been started, so this name or length cannot be used. Stop it first.")
        self._started_by = self._started_by if is_taken else command
        self._start_request = self._start_request or _StartRequest(command, time.perf_counter_ns())
        return self._start_request.reply

    def request_stop(self, at_ns: int | None = None) -> Future[Recorded] | Recorded:
        """Handles `StopRecording`. `pop_outcome` answers it."""
        with self._lock:
            if self._plan and self._plan.is_resumed:  # the studio has restarted, and has had no frame yet
                recorded, self._plan = Recorded(self._plan.path), None
                return recorded
            if self.status is None:
                raise UserError("Nothing is being recorded.")
            if self._recording and self._is_live and at_ns is not None and at_ns < self._recording.from_ns:
                raise UserError("The recording that was to be stopped has ended already, and another has begun.")
            self.stop(FOR_STOP, at_ns)
        self._stop_reply = self._stop_reply or Future()
        return self._stop_reply

    def stop(self, timeouts: EndTimeouts, at_ns: int | None = None) -> None:
        """Marks the end of the recording. `poll` closes it once everything up to there has come."""
        with self._lock:
            now_ns = time.perf_counter_ns()
            if self._end:
                self._end.timeouts = min(self._end.timeouts, timeouts)
            elif recording := self._recording:
                until_ns = min(now_ns, at_ns or now_ns) if self._is_live else (self._leader.video.reached_ns or 0) + 1
                recording.until_ns = until_ns = min(
                    filter(None, (until_ns, self._run_window.until_ns, recording.plan.limit_ns))
                )
                channels = list(dict.fromkeys((*self._channels, self._leader)))
                self._end = RecordingEnd(channels, (recording.from_ns, until_ns), now_ns, timeouts)

    def cancel_plan(self) -> RecordingPlan | None:
        """Cancels the recording that --record asked for, if it has not started, and returns its plan."""
        with self._lock:
            plan, self._plan = self._plan, None
            return plan

    def cut(self, change: SetProgramme) -> None:
        """Changes what is on air from the next frame on."""
        with self._lock:
            before = self._programme.cut
            cut = changed(before, change, self._time_of_edit())
            if cut.camera != before.camera:
                self._note_absent_camera()
            self._programme.cut = cut
            if self._recording:
                self._recording.log(cut)

    def mark_sync(self, t_ns: int) -> None:
        with self._lock:
            if not (self._recording and self._recording.is_open and self._recording.covers(t_ns)):
                raise UserError("Nothing is being recorded, so there is nothing to sync a camera with.")
            self._recording.log(SyncMarked(t_ns))

    def on_quality(self, change: QualityChanged) -> None:
        with self._lock:
            self._quality = change
            if self._recording:
                self._recording.log(change)

    def set_matte(self, is_on: bool) -> None:
        with self._lock:
            if self._recording:
                self._recording.log(MatteSwitched(self._time_of_edit() - 1, is_on))  # it holds after its time
            self._programme.is_matte_on = is_on

    def hide_anchor(self, is_on: bool) -> None:
        with self._lock:
            if self._recording:
                self._recording.log(AnchorHidden(self._time_of_edit() - 1, is_on))
            self._programme.hides_anchor = is_on

    def set_scene(self, scene: Scene) -> None:
        with self._lock:
            self._scene = scene
            if self._recording:
                self._recording.change_scene(scene, self._time_of_edit())

    def on_feed_entry(self, entry: feed.FeedEntry) -> None:
        with self._lock:
            self._snapshot.add(entry)
            if isinstance(entry, feed.SenderLeft):
                self._app_preroll.forget(entry.sender)
                self._programme.end_app(entry.sender)
            if self._recording and self._recording.is_open:
                for record in self._assets.records_for(entry):
                    self._recording.log(record)

    def on_app_item(self, source: LayerHistory, item: StreamItem) -> None:
        with self._lock:
            self._app_preroll.add(source, item, time.perf_counter_ns())
            if isinstance(item, Sound):
                self._programme.play_app(source.sender, self._as_heard(source, item))
            if self._recording and self._recording.is_open:
                self._add_app_item(self._recording, source, item)

    def on_frame(self, channel: CameraChannel, frame: FrameArrival) -> None:
        with self._lock:
            now_ns, is_leader = time.perf_counter_ns(), channel is self._leader
            t_ns = channel.on_arrival(frame, now_ns)
            if self._run_window.is_over_by(t_ns) or (channel is self._stand_in and not is_leader):
                return
            if is_leader and not self._run_window.is_waiting(t_ns):
                self._run_window.begins_at(t_ns)
                if self._plan:
                    self._begin(self._plan, t_ns)
            recording = self._recording
            if recording is None or recording.has_failed:
                return
            if is_leader:
                self._stop_at_limit(t_ns)
            # A delay that grows puts frames before the start for a moment, but a render's timeline still has them.
            is_under_way = recording.is_open and channel in self._stored
            if not recording.covers(max(t_ns, recording.from_ns) if is_under_way else t_ns):
                return
            if not recording.is_open and is_leader:
                self._open(recording, t_ns, frame)
            elif not recording.is_open and self._is_live:
                self._open_ahead_of_leader(recording, frame, t_ns)
            if recording.is_open:
                self._stored.add(channel)
                recording.add_frame(channel, frame, t_ns, is_leader)
                if self._end and is_leader:
                    self._end.on_frame(now_ns)

    def on_picture(self, picture: CameraFrame) -> None:
        """Adds a finished picture. It takes no lock, because it may have to wait for the encoder."""
        if recording := self._recording:
            recording.add_picture(picture)

    def poll(self) -> None:
        """Passes the sound on, and does what is due whether or not frames come."""
        self._cut_between_takes()
        if request := self._start_request:
            try:
                self._poll_start(request)
            except UserError as error:
                request.reply.set_exception(error)
            self._start_request = None if request.reply.done() else request
        with self._lock:
            if self._recording is None:  # in a take, a camera that is absent may be in a gap and send its frames later
                self._note_absent_camera()
            now_ns, recording, leader = time.perf_counter_ns(), self._recording, self._leader
            self._pass_sound_on(now_ns)
            settled_ns = leader.watermark_ns(leader.video.reached_ns, now_ns, USUAL_LATENESS_NS)
            if recording and not recording.is_open:
                settled_ns = min(settled_ns, recording.from_ns)
            self._snapshot.compact_before(settled_ns - LEAD_IN_NS)
            while self._early_sounds and self._early_sounds[0][2] < settled_ns - LEAD_IN_NS:
                self._early_sounds.popleft()
            if recording:
                self._stop_at_limit(now_ns if self._is_live else 0)
                absent_until_ns = now_ns - leader.source.max_lateness_ns
                is_absent = leader.source.is_live and not leader.video.has_passed(absent_until_ns)
                is_absent &= leader.video.advanced_at_ns < now_ns - SECOND  # or its frames are only late
                recording.poll(now_ns, absent_until_ns if is_absent else None)
                if recording.has_failed or (
                    self._end and self._end.is_reached(leader, recording.last_frame_ns, now_ns)
                ):
                    self._begin_closing()

    def pop_outcome(self) -> Recorded | RecordingFailed | Failed | None:
        """Returns the event for a recording that has just been completed, and answers those who stopped it."""
        if not (self._closing and self._closing[1].done()):
            return None
        (recording, finished), self._closing = self._closing, None
        self._cut_between_takes()
        reply, self._stop_reply = self._stop_reply or Future(), None
        if (error := finished.exception()) is None:
            reply.set_result(finished.result())
            return finished.result()
        if not isinstance(error, UserError):
            logger.error("%s could not be completed.", recording.status.path, exc_info=error)
            error = internal_error("The recording", error)
        reply.set_exception(RefusalError(500, str(error)))
        return Failed(str(error)) if recording.plan.is_the_whole_job else RecordingFailed(str(error))

    def close(self) -> None:
        """Completes any recording without waiting for further frames."""
        with self._lock:
            self._plan = None
            self._begin_closing()
        self._closer.shutdown()

    def _cut_between_takes(self) -> None:
        """Cuts to the wearer's view for a take without a camera, and back once that has ended or failed to start."""
        with self._lock:
            if self._recording or self._closing:
                return
            programme, request = self._programme, self._start_request
            if request and request.command.without_camera and not request.recording:
                if programme.cut.camera != WEARER:
                    programme.camera_after_take = programme.cut.camera
                    self.cut(SetProgramme(WEARER, None))
            elif programme.camera_after_take and not self._plan:
                if programme.cut.camera == WEARER:
                    self.cut(SetProgramme(programme.camera_after_take, None))
                programme.camera_after_take = None

    def _poll_start(self, request: _StartRequest) -> None:
        """Moves a request on by one step. It runs outside the lock, as checking the folder may be slow."""
        now_ns = time.perf_counter_ns()
        if recording := request.recording:
            if recording.open_error:
                raise recording.open_error
            if recording.is_open or now_ns - request.since_ns > CLAIM_WAIT_NS:
                request.reply.set_result(recording.status.path)
        elif self._end or self._closing:
            request.since_ns = now_ns
        elif self._recording or self._leader.status(now_ns, is_waiting=False, is_matte_on=False).has_picture:
            if not self._recording:
                # The button may come before the headset that --record is waiting for.
                from_ns = max(now_ns * self._is_live, (self._leader.video.reached_ns or 0) + 1)
                self._begin(self._plan or _plan_for(request.command, from_ns), from_ns)
            request.recording, request.since_ns = self._recording, now_ns
        elif (
            now_ns - request.since_ns > PICTURE_WAIT_NS and self._leader.locator.is_tracking
        ):  # a blank one never fails
            raise UserError("There is no picture to record. Start the camera first.")

    def _begin(self, plan: RecordingPlan, from_ns: int) -> None:
        with self._lock:
            if self._recording is None:
                has_no_camera = self._leader is self._stand_in or not self._inputs.settings.has_real_camera
                self._recording, self._plan = Recording(plan, self._inputs, from_ns, has_no_camera), None
                for channel in self._channels:
                    channel.source.is_recording = True

    def _stop_at_limit(self, t_ns: int) -> None:
        limit_ns = self._recording.plan.limit_ns if self._recording else None
        if limit_ns is not None and t_ns >= limit_ns and not self._end:
            self.stop(FOR_STOP)

    def _open(self, recording: Recording, start_ns: int, frame: FrameArrival) -> None:
        programme = self._programme
        self._assets, self._stored = AssetFilter(), set()
        records = [record for entry in self._snapshot.entries() for record in self._assets.records_for(entry)]
        records += [programme.cut, MatteSwitched(0, programme.is_matte_on)]
        records += [AnchorHidden(0, True)] * programme.hides_anchor
        records += [self._quality] if self._quality else []
        recording.open(RecordingStart(start_ns, frame, self._scene, records, programme.last_shown))
        for source, item in self._app_preroll.items() if recording.is_open else ():
            self._add_app_item(recording, source, item)
        while self._early_sounds:
            recording.add_sound(*self._early_sounds.popleft())

    def _add_app_item(self, recording: Recording, source: LayerHistory, item: StreamItem) -> None:
        recording.store_app_item(source, item)
        if isinstance(item, Sound):
            recording.add_app_sound(source.sender, self._as_heard(source, item))

    def _as_heard(self, source: LayerHistory, sound: Sound) -> Sound:
        """Silences an app whose content is not on air. A mixer would wait for sound that was left out."""
        is_on_air = self._programme.cut.headset in (None, source.headset)
        return sound if is_on_air else replace(sound, samples=np.zeros_like(sound.samples))

    def _note_absent_camera(self) -> None:
        video = self._channels[0].video
        is_absent = video.reached_ns is None or time.perf_counter_ns() - video.advanced_at_ns > PICTURE_TIMEOUT_NS
        self._programme.is_camera_absent = self._stand_in is not None and is_absent

    def _open_ahead_of_leader(self, recording: Recording, frame: FrameArrival, t_ns: int) -> None:
        """Opens the recording with another camera's frame, as the camera on air has a longer delay or is in a gap."""
        last, reached_ns = self._leader.last_arrival, self._leader.video.reached_ns
        if last and reached_ns is not None:
            period_ns = round(SECOND / last.rate)
            next_ns = recording.from_ns + (reached_ns - recording.from_ns) % period_ns
            self._open(recording, max(next_ns - JITTER_NS, recording.from_ns), last)
        elif t_ns - recording.from_ns > ON_AIR_CAMERA_WAIT_NS:
            self._open(recording, recording.from_ns, frame)

    def _pass_sound_on(self, now_ns: int) -> None:
        for channel in self._channels:
            for sound, t_ns in channel.drain_sounds(now_ns):
                if self._run_window.is_over_by(t_ns):
                    continue
                self._programme.play(channel.number, sound, t_ns)
                if self._recording and self._recording.is_open:
                    self._recording.add_sound(channel, sound, t_ns)
                else:  # a frame comes later than the sound of its moment
                    self._early_sounds.append((channel, sound, t_ns))

    def _time_of_edit(self) -> int:
        """Returns the time of the first picture that shows a change made now, unless the drawing is far behind."""
        leader = self._leader
        arrived_ns = (leader.video.reached_ns or 0) - USUAL_DRAWING_LAG_NS
        self._edited_ns = max(self._edited_ns, (leader.drawing_ns or 0) + 1, arrived_ns)
        return self._edited_ns

    def _begin_closing(self) -> None:
        if recording := self._recording:
            self._pass_sound_on(time.perf_counter_ns())
            self._closing = (recording, self._closer.submit(recording.finish))
            self._recording = self._end = None
            for channel in self._channels:
                channel.source.is_recording = False


def _plan_for(command: StartRecording, from_ns: int) -> RecordingPlan:
    # The name must do on every system, as recordings are copied. A leading dot would hide the file.
    name = sanitize_filename(command.name or "", replacement_text="_", max_len=MAX_NAME_BYTES).strip(". ")
    name = name[: -len(".mp4")] if name.lower().endswith(".mp4") else name
    path = new_file(command.folder, f"{name or f'spectator-{datetime.datetime.now():%Y%m%d-%H%M%S}'}.mp4")
    limit_ns = None if command.seconds is None else from_ns + round(command.seconds * SECOND)
    return RecordingPlan(path, take_beside(path), limit_ns=limit_ns)
