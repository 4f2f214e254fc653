"""One recording and its take. Its length follows the frames that come from the cameras, not those that are drawn."""

import datetime
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from nreal_observer.bridge import feed
from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.outputs.recorder import Recorder
from nreal_observer.bridge.outputs.sound_selection import SoundSelector
from nreal_observer.bridge.reports import Recorded, RecordingStatus
from nreal_observer.bridge.scene import Scene
from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.studio.disk import DiskWatch
from nreal_observer.bridge.studio.source import FrameArrival
from nreal_observer.bridge.studio.station import Station
from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take.board_copy import copy_board
from nreal_observer.bridge.take.claim import claim_recording
from nreal_observer.bridge.take.records import Began, Ended, Record
from nreal_observer.bridge.take.scene_writer import SceneWriter
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.board import Anchor
from nreal_observer.calibration.drafts import write_whole
from nreal_observer.calibration.errors import UserError, cannot_write
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound

WORTH_SAYING_NS = HEARTBEAT_NS = SECOND
# How long after a frame was due the video goes on without it. It waits longer if it has only black to show.
OVERDUE_NS, BLACK_OVERDUE_NS = SECOND, 8 * SECOND


@dataclass(frozen=True)
class RecordingInputs:
    """What stays the same for every recording of a run."""

    settings: Settings
    anchor: Anchor
    stations: Sequence[Station]
    warn: Callable[[str], None]


@dataclass(frozen=True)
class Opening:
    """How things stand when a recording gets its first frame."""

    start_ns: int
    frame: FrameArrival  # it gives the video's size and rate
    scene: Scene
    records: Sequence[Record]  # what still holds from before
    last_shown: Picture | None


class Recording:
    """Its controller calls it under one lock, except `add_picture`, which the drawing thread calls freely."""

    def __init__(self, order: StartRecording, inputs: RecordingInputs, from_ns: int) -> None:
        self.order = order
        self.from_ns = from_ns
        self.until_ns: int | None = None
        self.last_frame_ns: int | None = None  # of the camera on air
        self._inputs = inputs
        self._path = order.path
        self._start_ns = 0
        self._files = ExitStack()  # holds the claim on their names
        self._failure: UserError | None = None
        self._recorder: Recorder | None = None
        self._take: TakeWriter | None = None
        self._scenes: SceneWriter | None = None
        self._stand_in: Picture | None = None
        self._disk = DiskWatch(order.path.absolute().parent)
        self._sound = SoundSelector(next((one.number for one in inputs.stations if one.has_sound), 1))
        self._due: deque[tuple[int, int]] = deque()  # when each frame should have been drawn, and its own time
        self._frames = self._pictures = 0  # that have come, and that have been drawn
        self._drawn_ns = 0
        self._first_overdue_ns = OVERDUE_NS
        self._has_had_headset = False

    @property
    def status(self) -> RecordingStatus:
        seconds = self._recorder.seconds if self._recorder else 0.0
        if self.last_frame_ns is not None:  # the video itself may be waiting for the drawing
            seconds = max(seconds, (self.last_frame_ns - self._start_ns) / SECOND - 1)
        take = self._take.folder if self._take else None
        return RecordingStatus(self._path, seconds, self.until_ns is not None, self._disk.minutes_left, take)

    @property
    def is_open(self) -> bool:
        return self._recorder is not None

    @property
    def has_failed(self) -> bool:
        return self._failure is not None or (self._recorder is not None and self._recorder.has_failed)

    def covers(self, t_ns: int) -> bool:
        return self.from_ns <= t_ns and (self.until_ns is None or t_ns < self.until_ns)

    def open(self, opening: Opening) -> None:
        """Creates the files. If that fails, `has_failed` says so, and `finish` raises the reason."""
        order, warn = self.order, self._inputs.warn
        self._has_had_headset = any(_is_sign_of_life(record, opening.start_ns) for record in opening.records)
        try:
            claim = self._files.enter_context(closing(claim_recording(order.path, order.take, order.replaces, warn)))
        except UserError as error:
            self._failure = error
            return
        self._path = claim.path
        if claim.take:
            try:
                self._open_take(claim.take, opening)
            except OSError as error:  # which costs the video nothing
                warn(f"This recording has no take. {cannot_write(claim.take, error)}")
        self._start_ns, shape, shown = opening.start_ns, (*opening.frame.size[::-1], 3), opening.last_shown
        if shown and shown.rgb.shape == shape:
            self._stand_in = shown
        else:
            self._stand_in, self._first_overdue_ns = Picture(np.zeros(shape, np.uint8), 0), BLACK_OVERDUE_NS
        has_sound = any(station.has_sound for station in self._inputs.stations)
        is_stereo = any(station.is_stereo for station in self._inputs.stations)
        self._recorder = Recorder(
            self._path, opening.frame.rate, has_sound, start_ns=opening.start_ns, is_stereo=is_stereo, warn=warn
        )

    def log(self, record: Record) -> None:
        self._has_had_headset |= _is_sign_of_life(record, self._start_ns)
        if self._take:
            self._take.log(record)
        if self._scenes and isinstance(record, feed.ObjectAdded):
            self._scenes.add_key(record.key)

    def change_scene(self, scene: Scene, t_ns: int) -> None:
        if self._scenes:
            self._scenes.change(scene, t_ns)

    def add_frame(self, station: Station, frame: FrameArrival, t_ns: int, is_on_air: bool) -> None:
        """Stores a clean frame, whose time on the timeline is `t_ns`."""
        station.store(frame)
        if is_on_air:
            self._frames += 1
            self.last_frame_ns = max(t_ns, self.last_frame_ns or t_ns)
            if frame.due_ns is not None:
                self._due.append((frame.due_ns, t_ns))

    def add_picture(self, picture: Picture) -> None:
        """Adds a finished picture of the programme to the video."""
        if self._recorder and self.covers(picture.t_ns) and picture.t_ns >= self._start_ns:
            self._pictures, self._drawn_ns = self._pictures + 1, picture.t_ns
            with suppress(UserError):  # `has_failed` tells the controller
                self._recorder.add(picture)

    def add_sound(self, station: Station, sound: Sound, t_ns: int) -> None:
        """The sound has its camera's stamp, and `t_ns` is that on the timeline."""
        if self._recorder and (self.until_ns is None or t_ns < self.until_ns):
            if self._take:
                self._take.add_sound(station.number, sound)
            self._encode(self._sound.add(station.number, replace(sound, t_ns=t_ns)))

    def poll(self, now_ns: int, absent_until_ns: int | None) -> None:
        """Keeps the video in time. Up to `absent_until_ns`, no frame will come from the camera on air."""
        overdue_ns = absent_until_ns or 0
        while self._due and now_ns > self._due[0][0] + (OVERDUE_NS if self._pictures else self._first_overdue_ns):
            overdue_ns = max(overdue_ns, self._due.popleft()[1])
        if self._recorder and overdue_ns > self._drawn_ns and self.covers(overdue_ns):
            self._recorder.hold_until(overdue_ns, self._stand_in)
        if warning := self._disk.look(now_ns):
            self._inputs.warn(warning)

    def finish(self) -> Recorded:
        """Completes both files. It may take a second or two, so nothing else should wait for it."""
        if self._failure:
            raise self._failure
        if self._recorder is None:
            return Recorded(self._path)
        assert self._stand_in
        recorded, last_ns = Recorded(self._path), self.last_frame_ns or self._start_ns
        missing_ns = self.until_ns - last_ns if self.until_ns and self.until_ns - last_ns >= WORTH_SAYING_NS else 0
        if missing_ns:  # the other cameras and the sound may go on for longer
            tracks = (track for station in self._inputs.stations for track in (station.video, station.sound))
            last_ns = min(max(last_ns, *(track.reached_ns or 0 for track in tracks)), last_ns + missing_ns)
        try:
            self._encode(self._sound.flush())
            self._recorder.hold_through(last_ns, self._stand_in)
            recorded = self._recorder.finish()
        finally:
            with self._files:
                self._close_take(Ended(last_ns, recorded.repeated, recorded.skipped, recorded.frames))
        recorded = replace(recorded, missing_s=missing_ns / SECOND, take=self._take.folder if self._take else None)
        self._warn_of_shortfalls(recorded)
        return recorded

    def _encode(self, sounds: Iterable[Sound]) -> None:
        assert self._recorder
        with suppress(UserError):  # `has_failed` tells the controller
            for sound in sounds:
                self._recorder.add(sound)

    def _open_take(self, folder: Path, opening: Opening) -> None:
        settings, stations = self._inputs.settings, self._inputs.stations
        manifest = names.Manifest(
            recorded=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            rate=opening.frame.rate.as_integer_ratio(),
            size=(max(opening.frame.size[0], 2), max(opening.frame.size[1], 2)),
            cameras=[
                names.TakeCamera(one.source.name, one.has_sound, one.has_microphone, one.is_stereo) for one in stations
            ],
            logo=f"logo{settings.logo.suffix.lower() or '.png'}" if settings.logo else None,
            logo_corner=settings.logo_corner if settings.logo else "",
        )
        take = self._take = TakeWriter(folder, manifest, self._inputs.warn)
        self._disk = DiskWatch(self._path.absolute().parent, folder)
        take.write_file("board", partial(copy_board, self._inputs.anchor, folder / names.BOARD))
        keys = {record.key for record in opening.records if isinstance(record, feed.ObjectAdded)}
        self._scenes = SceneWriter(take, opening.scene, keys)
        if logo := settings.logo:
            take.write_file("logo", lambda: write_whole(folder / str(manifest.logo), logo.read_bytes()))
        take.log_all([*opening.records, Began(opening.start_ns)])
        for station in stations:
            station.attach_take(take)

    def _close_take(self, ended: Ended) -> None:
        if self._take:
            for station in self._inputs.stations:
                station.detach_take()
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
        if not self._has_had_headset:
            warn(f"No headset was on air while {recorded.path} was recorded, so it shows no content.")


def _is_sign_of_life(record: Record, start_ns: int) -> bool:
    """A headset that has dropped out stays in the feed for minutes, but sends nothing."""
    return (
        isinstance(record, feed.Sampled | feed.Heartbeat | feed.ClockFitted) and record.t_ns > start_ns - HEARTBEAT_NS
    )
