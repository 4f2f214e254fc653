"""One recording, from the order to start until its file is closed. It goes by capture times, not by arrival."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.outputs.files import cannot_write, claim, take_beside
from nreal_observer.bridge.outputs.pose_log import PoseLog, start_take
from nreal_observer.bridge.outputs.recorder import Recorder
from nreal_observer.bridge.reports import Recorded, RecordingStatus
from nreal_observer.bridge.studio.feed_reader import FeedReader
from nreal_observer.bridge.studio.source import Source
from nreal_observer.calibration.errors import UserError, os_reason
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound

WORTH_SAYING_S = 1.0


class Recording:
    def __init__(
        self, order: StartRecording, source: Source, has_sound: bool, from_ns: int, warn: Callable[[str], None]
    ) -> None:
        self._warn = warn
        self._poses: PoseLog | None = None
        self.order = order
        self.until_ns: int | None = None
        self._path = order.path
        self._failure: UserError | None = None
        self._source = source
        self._has_sound = has_sound
        self._from_ns = from_ns  # then the time of the last picture
        self._recorder: Recorder | None = None

    @property
    def status(self) -> RecordingStatus:
        seconds = self._recorder.seconds if self._recorder else 0.0
        return RecordingStatus(self._path, seconds, finishing=self.until_ns is not None)

    def is_over_by(self, t_ns: int) -> bool:
        return self.until_ns is not None and t_ns >= self.until_ns

    def add(self, picture: Picture) -> None:
        if picture.t_ns < self._from_ns:
            return
        if self._recorder is None:
            try:
                self._path = self._path if self.order.replaces else claim(self._path)
            except UserError as error:
                self._failure = error
                raise
            self._start_take(
                self.order.take if self._path == self.order.path else take_beside(self._path), picture.t_ns
            )
            self._recorder = Recorder(self._path, self._source.rate, self._has_sound)
        self._recorder.add(picture)
        self._from_ns = picture.t_ns

    def add_sound(self, sound: Sound) -> None:
        if self._recorder and not self.is_over_by(sound.t_ns):
            self._recorder.add(sound)

    def log_poses(self, reader: FeedReader) -> None:
        if self._poses is None:
            return
        try:
            while reader.unlogged:
                for row in reader.stage.rows_of(reader.unlogged.popleft()):
                    self._poses.write(row)
            self._poses.flush()
        except OSError as error:
            self._warn(f"The take's poses are no longer being kept ({os_reason(error)}). Check the free space.")
            self._close_poses()

    def hold_until(self, t_ns: int) -> None:
        if self._recorder and not self.is_over_by(t_ns):
            self._recorder.hold_until(t_ns)

    def finish(self) -> Recorded:
        if self._failure:
            raise self._failure
        self._source.keep_stream(None)
        self._close_poses()
        if self._recorder is None:
            return Recorded(self._path)
        missing_s = ((self.until_ns or self._from_ns) - self._from_ns) / SECOND
        return replace(self._recorder.finish(), missing_s=missing_s if missing_s >= WORTH_SAYING_S else 0.0)

    def _start_take(self, folder: Path, start_ns: int) -> None:
        """A failure here costs the video nothing."""
        try:
            start_take(folder, start_ns)
            self._poses = PoseLog(folder)
        except OSError as error:
            self._warn(str(cannot_write(folder, error)))
        else:
            self._source.keep_stream(folder)

    def _close_poses(self) -> None:
        poses, self._poses = self._poses, None
        if poses:
            with suppress(OSError):  # every row was flushed, or the failure has been reported
                poses.close()
