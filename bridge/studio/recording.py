"""One recording and its take, from the order to start until both are closed. It goes by capture times."""

import datetime
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.outputs.files import cannot_write, claim, take_beside
from nreal_observer.bridge.outputs.recorder import Recorder
from nreal_observer.bridge.reports import Recorded, RecordingStatus
from nreal_observer.bridge.scene import HEAD_KEY, Scene, is_head
from nreal_observer.bridge.scene_bundle import bundle_scene
from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.storage import write_whole
from nreal_observer.bridge.studio.disk import DiskWatch
from nreal_observer.bridge.studio.feed_reader import FeedReader
from nreal_observer.bridge.studio.station import Station
from nreal_observer.bridge.take import folder as names
from nreal_observer.bridge.take.board_copy import copy_board
from nreal_observer.bridge.take.records import Began, Cut, Ended, MatteSwitched, Record
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.calibration.board import Anchor
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound

WORTH_SAYING_S = 1.0


@dataclass
class Inputs:
    """What a take keeps."""

    settings: Settings
    scene: Scene
    anchor: Anchor
    feed: FeedReader
    stations: Sequence[Station]


class Recording:
    def __init__(self, order: StartRecording, inputs: Inputs, from_ns: int, warn: Callable[[str], None]) -> None:
        self.order = order
        self.from_ns = from_ns
        self.until_ns: int | None = None
        self._inputs = inputs
        self._warn = warn
        self._path = order.path
        self._failure: UserError | None = None
        self._recorder: Recorder | None = None
        self._take: TakeWriter | None = None
        self._disk = DiskWatch(order.path.absolute().parent)
        self._last_ns: int | None = None
        self._scene = inputs.scene  # as it stood at the start
        self._kept_keys: set[str] | None = None

    @property
    def status(self) -> RecordingStatus:
        seconds = self._recorder.seconds if self._recorder else 0.0
        take = self._take.folder if self._take else None
        return RecordingStatus(self._path, seconds, self.until_ns is not None, self._disk.minutes_left, take)

    @property
    def is_open(self) -> bool:
        return self._recorder is not None

    def covers(self, t_ns: int) -> bool:
        return self.from_ns <= t_ns and (self.until_ns is None or t_ns < self.until_ns)

    def open(self, leader: Station, picture: Picture, cut: Cut) -> None:
        """With the programme's first picture, before anything is drawn on it."""
        if self._recorder:
            return
        try:
            self._path = self._path if self.order.replaces else claim(self._path)
        except UserError as error:
            self._failure = error
            raise
        folder = self.order.take if self._path == self.order.path else take_beside(self._path)
        try:
            self._start_take(folder, leader, picture)
        except OSError as error:  # which costs the video nothing
            self._warn(f"This recording has no take. {cannot_write(folder, error)}")
        self.log(cut)
        self.log(MatteSwitched(0, leader.pipeline.matte))
        has_sound = any(station.has_sound for station in self._inputs.stations)
        self._recorder = Recorder(self._path, leader.source.rate, has_sound)

    def log(self, record: Record) -> None:
        if self._take:
            self._take.log(record)

    def add(self, picture: Picture) -> None:
        if self._recorder:
            if self._last_ns is None:
                self.log(Began(picture.t_ns))
            self._last_ns = picture.t_ns
            self._recorder.add(picture)

    def add_sound(self, sound: Sound) -> None:
        if self._recorder and (self.until_ns is None or sound.t_ns < self.until_ns):
            self._recorder.add(sound)

    def hold_until(self, t_ns: int) -> None:
        if self._recorder and self.covers(t_ns):
            self._recorder.hold_until(t_ns)

    def keep_house(self, now_ns: int) -> None:
        if self._take:
            self._keep_scene(self._take)
        if warning := self._disk.look(now_ns):
            self._warn(warning)

    def finish(self) -> Recorded:
        if self._failure:
            raise self._failure
        recorded = Recorded(self._path)
        take = self._take.folder if self._take else None
        try:
            recorded = self._recorder.finish() if self._recorder else recorded
        finally:
            self._finish_take(recorded)
        missing_s = (self.until_ns - self._last_ns) / SECOND if self.until_ns and self._last_ns else 0.0
        return replace(recorded, missing_s=missing_s if missing_s >= WORTH_SAYING_S else 0.0, take=take)

    def _start_take(self, folder: Path, leader: Station, picture: Picture) -> None:
        settings, stations = self._inputs.settings, self._inputs.stations
        manifest = names.Manifest(
            recorded=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            rate=leader.source.rate.as_integer_ratio(),
            size=(max(picture.rgb.shape[1], 2), max(picture.rgb.shape[0], 2)),
            cameras=[names.TakeCamera(one.source.name, one.has_sound, one.has_microphone) for one in stations],
            logo=f"logo{settings.logo.suffix.lower() or '.png'}" if settings.logo else None,
            logo_corner=settings.logo_corner if settings.logo else "",
        )
        take = self._take = TakeWriter(folder, manifest, self._warn)
        self._disk = DiskWatch(self._path.absolute().parent, folder)
        take.keep_aside("board", partial(copy_board, self._inputs.anchor, folder / names.BOARD))
        self._scene = self._inputs.scene
        self._keep_scene(take)
        if logo := settings.logo:
            take.keep_aside("logo", lambda: write_whole(folder / str(manifest.logo), logo.read_bytes()))
        self._inputs.feed.keep_in(take)
        for station in stations:
            station.keep_in(take)

    def _keep_scene(self, take: TakeWriter) -> None:
        """Of the models that are found by name, only those in use: the folder may be full of others."""
        lives = self._inputs.feed.stages[0].lives.values()
        keys = {HEAD_KEY if is_head(life.added.key) else life.added.key for life in lives if life.added}
        keys = keys & self._scene.picked_up | (self._kept_keys or set())
        if keys != self._kept_keys:
            self._kept_keys = keys
            take.keep_aside("scene", partial(bundle_scene, self._scene, (take.folder / names.SCENE).parent, keys))

    def _finish_take(self, recorded: Recorded) -> None:
        take, self._take = self._take, None
        if take:
            self._keep_scene(take)
            self._inputs.feed.keep_in(None)
            for station in self._inputs.stations:
                station.keep_in(None)
            if self._last_ns is not None:
                take.log(Ended(self._last_ns, recorded.repeated, recorded.skipped, recorded.frames))
            take.close()
