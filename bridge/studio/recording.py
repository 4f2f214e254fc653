"""One recording, from the order to start until its file is closed. It goes by capture times, not by arrival."""

from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.outputs.files import claim, take_beside
from nreal_observer.bridge.outputs.recorder import Recorder
from nreal_observer.bridge.reports import Recorded, RecordingStatus
from nreal_observer.bridge.studio.source import Source
from nreal_observer.calibration.errors import UserError
from nreal_observer.devices.cameras.camera import Picture, Sound


class Recording:
    def __init__(self, order: StartRecording, source: Source, has_sound: bool, from_ns: int) -> None:
        self.order = order
        self.until_ns: int | None = None
        self._path = order.path
        self._failure: UserError | None = None
        self._source = source
        self._has_sound = has_sound
        self._from_ns = from_ns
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
            self._source.keep_stream(self.order.take if self._path == self.order.path else take_beside(self._path))
            self._recorder = Recorder(self._path, self._source.rate, self._has_sound)
        self._recorder.add(picture)

    def add_sound(self, sound: Sound) -> None:
        if self._recorder and not self.is_over_by(sound.t_ns):
            self._recorder.add(sound)

    def hold_until(self, t_ns: int) -> None:
        if self._recorder and not self.is_over_by(t_ns):
            self._recorder.hold_until(t_ns)

    def finish(self) -> Recorded:
        if self._failure:
            raise self._failure
        self._source.keep_stream(None)
        return self._recorder.finish() if self._recorder else Recorded(self._path)
