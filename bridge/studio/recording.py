"""One recording and its take. Its length follows the frames that come from the cameras, not those that are drawn."""

import datetime
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from nreal_observer.bridge.encoding.recorder import Recorder
from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.encoding.sound_mixer import SoundMixer
from nreal_observer.bridge.encoding.sound_selection import SoundSelector
from nreal_observer.bridge.ipc.events import RecordingStatus
from nreal_observer.bridge.ipc.settings import RecordingPlan, Settings
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.studio.channel import CameraChannel
from nreal_observer.bridge.studio.disk import DiskWatch
from nreal_observer.bridge.studio.source import FrameArrival
from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take.claim import claim_recording
from nreal_observer.bridge.take.records import Began, Ended, Record, SyncMarked, VideoFailed
from nreal_observer.bridge.take.scene_writer import SceneWriter
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.drafts import write_whole
from nreal_observer.calibration.base.errors import UserError, cannot_write
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.markers.board import Anchor
from nreal_observer.calibration.markers.board_writer import write_board
from nreal_observer.devices.app_view.layers import LayerHistory, StreamItem
from nreal_observer.devices.media.frames import CameraFrame, Sound

MIN_REPORTED_GAP_NS = HEARTBEAT_NS = SECOND
# How long after a frame was due the video goes on without it. It waits longer if it has only black to show.
OVERDUE_NS, BLACK_OVERDUE_NS = SECOND, 8 * SECOND
CAMERA_SOUND_WAIT_S, BACKLOG_WAIT_S = 1.5, 60.0  # see `SoundMixer`
APP_LEAD_IN_NS = 2 * SECOND


@dataclass(frozen=True)
class RecordingInputs:
    """The things that stay the same for every recording of a run."""

    settings: Settings
    anchor: Anchor
    channels: Sequence[CameraChannel]
    warn: Callable[[str], None]
    has_apps: Callable[[], bool]  # whether any app is connected that may send sound


@dataclass(frozen=True)
class RecordingStart:
    """The studio's state at the moment when a recording gets its first frame."""

    start_ns: int
    frame: FrameArrival  # it gives the video's size and rate
    scene: Scene
    records: Sequence[Record]  # the earlier records that are still valid
    last_shown: CameraFrame | None


class Recording:
    """Writes one MP4 and its take.

    Its controller calls it under one lock, except for `add_picture`, which the drawing thread calls with no lock.
    """

    def __init__(self, plan: RecordingPlan, inputs: RecordingInputs, from_ns: int, has_no_camera: bool) -> None:
        self.plan = plan
        self.from_ns = from_ns
        self.until_ns: int | None = None
        self.last_frame_ns: int | None = None  # of the camera on air
        self.open_error: UserError | None = None
        self._inputs = inputs
        self._path = plan.path
        self._start_ns = 0
        self._files = ExitStack()  # holds the claim on their names
        self._recorder: Recorder | None = None
        self._take: TakeWriter | None = None
        self._scenes: SceneWriter | None = None
        self._placeholder: CameraFrame | None = None
        self._disk = DiskWatch(plan.path.absolute().parent)
        self._sound = SoundSelector(next((one.number for one in inputs.channels if one.has_sound), 1))
        self._mixer = SoundMixer(CAMERA_SOUND_WAIT_S * any(one.has_sound for one in inputs.channels), BACKLOG_WAIT_S)
        self._has_sound_track = self._lacks_app_sound = False
        self._due: deque[tuple[int, int]] = deque()  # when each frame should have been drawn, and its own time
        self._frames = self._pictures = 0  # how many have come, and how many have been drawn
        self._drawn_ns = 0
        self._first_overdue_ns = OVERDUE_NS
        self._has_had_headset = False
        self._needs_sync_mark = has_no_camera

    @property
    def status(self) -> RecordingStatus:
        seconds = self._recorder.seconds if self._recorder else 0.0
        if self.last_frame_ns is not None:  # the video itself may be waiting for the drawing
            seconds = max(seconds, (self.last_frame_ns - self._start_ns) / SECOND - 1)
        take = self._take.folder if self._take else None
        return RecordingStatus(
            self._path,
            seconds,
            finishing=self.until_ns is not None,
            minutes_left=self._disk.minutes_left,
            take=take,
            limit_ns=self.plan.limit_ns,
            from_ns=self.from_ns,
            until_ns=self.until_ns,
            needs_sync_mark=self._needs_sync_mark and take is not None,
        )

    @property
    def is_open(self) -> bool:
        return self._recorder is not None

    @property
    def has_failed(self) -> bool:
        return self.open_error is not None or (self._recorder is not None and self._recorder.has_failed)

    def covers(self, t_ns: int) -> bool:
        return self.from_ns <= t_ns and (self.until_ns is None or t_ns < self.until_ns)

    def open(self, start: RecordingStart) -> None:
        """Creates the files. If that fails, `open_error` holds the reason, and `finish` raises it."""
        plan, warn = self.plan, self._inputs.warn
        self._has_had_headset = any(_shows_active_headset(record, start.start_ns) for record in start.records)
        try:
            claim = self._files.enter_context(closing(claim_recording(plan.path, plan.take, plan.replaces, warn)))
        except UserError as error:
            self.open_error = error
            return
        self._path = claim.path
        if claim.take:
            try:
                self._open_take(claim.take, start)
            except OSError as error:  # the video goes on without a take
                warn(f"This recording has no take. {cannot_write(claim.take, error)}")
        self._start_ns, shape, shown = start.start_ns, (*start.frame.size[::-1], 3), start.last_shown
        if shown and shown.rgb.shape == shape:
            self._placeholder = shown
        else:
            self._placeholder, self._first_overdue_ns = CameraFrame(np.zeros(shape, np.uint8), 0), BLACK_OVERDUE_NS
        # A track cannot be added later, so a live recording that has no headset yet gets one for the app to come.
        channels, has_apps = self._inputs.channels, self._inputs.has_apps()
        awaits_app = not self._has_had_headset and any(channel.source.is_live for channel in channels)
        has_sound = self._has_sound_track = has_apps or awaits_app or any(one.has_sound for one in channels)
        is_stereo = has_apps or any(channel.is_stereo for channel in channels)
        self._recorder = Recorder(
            self._path, start.frame.rate, has_sound, start_ns=start.start_ns, is_stereo=is_stereo, warn=warn
        )

    def log(self, record: Record) -> None:
        self._has_had_headset |= _shows_active_headset(record, self._start_ns)
        self._needs_sync_mark &= not isinstance(record, SyncMarked)
        if self._take:
            self._take.log(record)
        if self._scenes and isinstance(record, feed.ObjectAdded):
            self._scenes.add_key(record.key)
        if isinstance(record, feed.SenderLeft):
            self._mixer.end_app(record.sender)
            if self._take:
                self._take.end_app(record.sender)

    def change_scene(self, scene: Scene, t_ns: int) -> None:
        if self._scenes:
            self._scenes.change(scene, t_ns)

    def add_frame(self, channel: CameraChannel, frame: FrameArrival, t_ns: int, is_on_air: bool) -> None:
        """Stores a clean frame, whose time on the timeline is `t_ns`."""
        channel.store(frame)
        if is_on_air:
            self._frames += 1
            self.last_frame_ns = max(t_ns, self.last_frame_ns or t_ns)
            if frame.due_ns is not None:
                self._due.append((frame.due_ns, t_ns))

    def add_picture(self, picture: CameraFrame) -> None:
        """Adds a finished picture of the programme to the video."""
        if self._recorder and self.covers(picture.t_ns) and picture.t_ns >= self._start_ns:
            self._pictures, self._drawn_ns = self._pictures + 1, picture.t_ns
            with suppress(UserError):  # the controller finds it in `has_failed`
                self._recorder.add(picture)

    def add_sound(self, channel: CameraChannel, sound: Sound, t_ns: int) -> None:
        """Adds sound that has its camera's timestamp. `t_ns` is the same moment on the timeline."""
        if self._recorder and (self.until_ns is None or t_ns < self.until_ns):
            if self._take:
                self._take.add_sound(channel.number, sound)
            for chosen in self._sound.add(channel.number, replace(sound, t_ns=t_ns)):
                self._encode(self._mixer.add_camera(chosen))

    def store_app_item(self, source: LayerHistory, item: StreamItem) -> None:
        """Stores a picture, a header or a sound of an app in the take."""
        if self._take:
            self._take.add_app_item(source, item, self._start_ns - APP_LEAD_IN_NS)

    def add_app_sound(self, sender: int, sound: Sound) -> None:
        """Mixes an app's sound into the video's."""
        if self.until_ns is None or sound.t_ns < self.until_ns:
            if self._has_sound_track:
                self._encode(self._mixer.add_app(sender, sound))
            else:
                self._lacks_app_sound |= bool(sound.samples.any())

    def poll(self, now_ns: int, absent_until_ns: int | None) -> None:
        """Repeats pictures for overdue frames. The camera on air will send none up to `absent_until_ns`."""
        overdue_ns = absent_until_ns or 0
        while self._due and now_ns > self._due[0][0] + (OVERDUE_NS if self._pictures else self._first_overdue_ns):
            overdue_ns = max(overdue_ns, self._due.popleft()[1])
        if self._recorder and overdue_ns > self._drawn_ns and self.covers(overdue_ns):
            self._recorder.hold_until(overdue_ns, self._placeholder)
        if warning := self._disk.poll(now_ns):
            self._inputs.warn(warning)

    def finish(self) -> Recorded:
        """Completes both files. It may take a second or two, so it runs on a thread of its own."""
        if self.open_error:
            raise self.open_error
        if self._recorder is None:
            return Recorded(self._path)
        assert self._placeholder
        recorded, last_ns = Recorded(self._path), self.last_frame_ns or self._start_ns
        missing_ns = self.until_ns - last_ns if self.until_ns and self.until_ns - last_ns >= MIN_REPORTED_GAP_NS else 0
        if missing_ns:  # the other cameras and the sound may go on for longer
            tracks = (track for channel in self._inputs.channels for track in (channel.video, channel.sound))
            last_ns = min(max(last_ns, *(track.reached_ns or 0 for track in tracks)), last_ns + missing_ns)
        try:
            for chosen in self._sound.flush():
                self._encode(self._mixer.add_camera(chosen))
            self._encode(self._mixer.flush())
            self._recorder.hold_through(last_ns, self._placeholder)
            recorded = self._recorder.finish()
        except UserError:
            self.log(VideoFailed(last_ns))
            raise
        finally:
            with self._files:
                self._close_take(Ended(last_ns, recorded.repeated, recorded.skipped, recorded.frames))
        self._recorder.start_faststart()  # after the claim on the name is released
        recorded = replace(recorded, missing_s=missing_ns / SECOND, take=self._take.folder if self._take else None)
        self._warn_of_shortfalls(recorded)
        return replace(recorded, span_ns=(self.from_ns, self.until_ns or last_ns))

    def _encode(self, sounds: Iterable[Sound]) -> None:
        assert self._recorder
        with suppress(UserError):  # the controller finds it in `has_failed`
            for sound in sounds:
                self._recorder.add(sound)

    def _open_take(self, folder: Path, start: RecordingStart) -> None:
        settings, channels = self._inputs.settings, self._inputs.channels
        manifest = names.Manifest(
            recorded=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            rate=start.frame.rate.as_integer_ratio(),
            size=(max(start.frame.size[0], 2), max(start.frame.size[1], 2)),
            cameras=[
                names.TakeCamera(one.source.name, one.has_sound, one.has_microphone, one.is_stereo) for one in channels
            ],
            logo=f"logo{settings.logo.suffix.lower() or '.png'}" if settings.logo else None,
            logo_corner=settings.logo_corner if settings.logo else "",
        )
        take = self._take = TakeWriter(folder, manifest, self._inputs.warn)
        self._disk = DiskWatch(self._path.absolute().parent, folder, usual_bytes_per_s=settings.usual_bytes_per_s)
        take.write_file("board", partial(write_board, folder / names.BOARD, self._inputs.anchor))
        keys = {record.key for record in start.records if isinstance(record, feed.ObjectAdded)}
        self._scenes = SceneWriter(take, start.scene, keys)
        if logo := settings.logo:
            take.write_file("logo", lambda: write_whole(folder / str(manifest.logo), logo.read_bytes()))
        take.log_all([*start.records, Began(start.start_ns)])
        for channel in channels:
            channel.attach_take(take)

    def _close_take(self, ended: Ended) -> None:
        if self._take:
            for channel in self._inputs.channels:
                channel.detach_take()
            self._take.log(ended)
            self._take.close()

    def _warn_of_shortfalls(self, recorded: Recorded) -> None:
        warn, undrawn = self._inputs.warn, self._frames - self._pictures
        if recorded.missing_s:
            warn(f"The last {recorded.missing_s:.0f} s of {recorded.path} never came from the camera.")
        if undrawn > max(self._frames / 10, 15):
            remedy = " The take has them all, so 'render' makes a smooth video." if recorded.take else ""
            warn(
                f"{undrawn} of {self._frames} frames of {recorded.path} could not be drawn in time, "
                f"so the video repeats earlier pictures there.{remedy}"
            )
        if self._lacks_app_sound and recorded.take:
            warn(f"{recorded.path} began before the app's sound did, and has no sound track. 'render' adds it.")
        if not self._has_had_headset:
            warn(f"No headset was on air while {recorded.path} was recorded, so it shows no content.")


def _shows_active_headset(record: Record, start_ns: int) -> bool:
    """Returns whether a headset sent this lately. One that has dropped out stays in the feed for minutes."""
    return (
        isinstance(record, feed.Sampled | feed.Heartbeat | feed.ClockFitted) and record.t_ns > start_ns - HEARTBEAT_NS
    )
