"""Writes and reads the files that hold an app's own pictures and sound."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from nreal_observer.bridge.storage.disk_sync import DiskSync
from nreal_observer.bridge.take.camera_writer import MATROSKA_OPTIONS, SOUND_RATE
from nreal_observer.bridge.take.damage import MAX_TIME_NS, Damage
from nreal_observer.bridge.take.folder import app_layers_name, app_sound_name
from nreal_observer.bridge.take.log import DamagedPlace, LogReader, frame_record
from nreal_observer.bridge.take.records import AppStream, AppStreamEnded, LayerDrawn, LayerPicture
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.app_view.decoder import LayerDecoder
from nreal_observer.devices.app_view.layers import EncodedPicture, LayerHeader, LayerHistory, StreamItem
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.media.resampling import Resampler
from nreal_observer.devices.shim.frames import MalformedError

AHEAD_NS = 400 * MILLISECOND  # after a cut, the first layer for the new camera is up to this much later than the frame
BEHIND_NS, CAST_BEHIND_NS = SECOND, 3 * SECOND  # an earlier layer is never shown
# A layer that is earlier still is shown only if it is the last before a gap or a cut.
KEPT_BEHIND_NS = 200 * MILLISECOND
MAX_TRANSIT_NS = SECOND

logger = logging.getLogger(__name__)


class AppStreamWriter:
    """Writes one sender's files. The sound file is made when the first sound comes."""

    def __init__(self, folder: Path, stream: AppStream) -> None:
        self._folder, self._stream = folder, stream
        self._files = ExitStack()
        self._layers = self._files.enter_context((folder / app_layers_name(stream.number)).open("xb"))
        self._sync = self._files.enter_context(closing(DiskSync(folder / app_layers_name(stream.number))))
        self._sound: tuple[av.container.OutputContainer, av.AudioStream] | None = None
        self._resampler = Resampler(SOUND_RATE, is_stereo=True)
        self._last_sound = -1

    def add(self, item: StreamItem) -> None:
        if isinstance(item, Sound):
            self._add_sound(item)
            return
        record = LayerDrawn(item.t_ns, item) if isinstance(item, LayerHeader) else LayerPicture(*item)
        self._layers.write(frame_record(record))
        self._layers.flush()
        self._sync.check()

    def close(self) -> AppStreamEnded:
        """Returns the record by which a reader can tell that a file has been lost or cut short."""
        number, layer_bytes = self._stream.number, self._layers.tell()
        self._files.close()
        sound_bytes = (self._folder / app_sound_name(number)).stat().st_size if self._sound else 0
        return AppStreamEnded(0, number, layer_bytes, sound_bytes)

    def _add_sound(self, sound: Sound) -> None:
        position = (sound.t_ns - self._stream.t_ns) * SOUND_RATE // SECOND
        if position <= self._last_sound or not len(samples := self._resampler.samples_of(sound)):
            return
        if self._sound is None:
            path = str((self._folder / app_sound_name(self._stream.number)).absolute())
            file = self._files.enter_context(av.open(path, "w", format="matroska", container_options=MATROSKA_OPTIONS))
            self._sound = file, file.add_stream("pcm_s16le", rate=SOUND_RATE, layout="stereo")
        packet = av.Packet(samples.astype("<i2").tobytes())
        packet.stream, packet.time_base = self._sound[1], Fraction(1, SOUND_RATE)
        packet.pts = packet.dts = self._last_sound = position
        self._sound[0].mux(packet)


class LayerReplay:
    """Decodes one sender's stored layers into `history`, a little ahead of the time that is drawn."""

    def __init__(self, folder: Path, stream: AppStream) -> None:
        self.history = LayerHistory(stream.sender, stream.headset, stream.kind)
        self._decoder = LayerDecoder(stream.kind)
        self._items = _items_of(folder / app_layers_name(stream.number))
        self._pending: deque[LayerHeader | EncodedPicture] = deque()
        self._read_ns = -MAX_TIME_NS
        self._ahead_ns = AHEAD_NS if stream.kind == "app view" else 0  # a cast's pictures are too large to keep many
        self._behind_ns = BEHIND_NS if stream.kind == "app view" else CAST_BEHIND_NS

    def advance_to(self, t_ns: int) -> None:
        """The times must not decrease from call to call. Pictures that no frame from here on needs are not decoded."""
        while self._read_ns < t_ns + AHEAD_NS + MAX_TRANSIT_NS and (item := next(self._items, None)):
            self._read_ns = item.t_ns
            if isinstance(item, EncodedPicture) and item.is_key and item.t_ns < t_ns - self._behind_ns:
                self._pending = deque(one for one in list(self._pending)[-100:] if isinstance(one, LayerHeader))
            self._pending.append(item)
        # Times step back where a camera fell behind, so the last layer that is due may follow later ones.
        until_ns = t_ns + self._ahead_ns
        due = max((at for at, item in enumerate(self._pending, 1) if item.t_ns <= until_ns), default=0)
        later = len(self._pending) - due
        while self._pending and (len(self._pending) > later or not self._has_layer_after(until_ns)):
            with suppress(MalformedError):  # the live picture lacked it too
                for layer in self._decoder.add(self._pending.popleft()):
                    self.history.add(layer)
                    self.history.forget_before(t_ns - KEPT_BEHIND_NS)

    def _has_layer_after(self, t_ns: int) -> bool:
        return bool(self.history.layers) and self.history.layers[-1].t_ns > t_ns


def read_app_sounds(folder: Path, stream: AppStream) -> Iterator[Sound]:
    """Yields one sender's sound on the clock of the scene. It ends where the file can no longer be read."""
    path = (folder / app_sound_name(stream.number)).absolute()
    with suppress(OSError, av.FFmpegError), av.open(str(path), format="matroska") as file:
        for packet in file.demux(file.streams.audio[:1]) if file.streams.audio else ():
            if packet.pts is not None and packet.time_base and packet.size >= 4:
                samples = np.frombuffer(bytes(packet), "<i2", packet.size // 4 * 2).reshape(-1, 2)
                yield Sound(samples, SOUND_RATE, stream.t_ns + round(packet.pts * packet.time_base * SECOND))


def has_app_sound(folder: Path, stream: AppStream) -> bool:
    return (folder / app_sound_name(stream.number)).is_file()


def app_stream_damage(folder: Path, stream: AppStream, ended: AppStreamEnded | None) -> Iterator[Damage]:
    name, last_ns = app_layers_name(stream.number), stream.t_ns
    if ended and ended.sound_bytes:
        sound = folder / app_sound_name(stream.number)
        if not sound.is_file():
            yield Damage(sound.name, "is missing, so the app's own sound is not heard.")
        elif sound.stat().st_size < ended.sound_bytes:
            yield Damage(sound.name, "is cut short, so the app's own sound ends early.")
    if not (folder / name).is_file():
        yield Damage(name, "is missing, so only the app's meshes can be shown.")
        return
    try:
        for entry in LogReader(folder / name).entries():
            if not isinstance(entry, DamagedPlace):
                last_ns = entry.t_ns
            elif entry.lost_bytes:
                yield Damage(name, "is damaged, so some of the app's pictures are lost.", last_ns, last_ns + SECOND)
        if ended and (folder / name).stat().st_size < ended.layer_bytes:
            yield Damage(name, "is cut short, so only the app's meshes can be shown from there on.", last_ns)
    except (OSError, UserError):
        yield Damage(name, "cannot be read, so only the app's meshes can be shown.", last_ns)


def _items_of(path: Path) -> Iterator[LayerHeader | EncodedPicture]:
    needs_key = True
    with suppress(OSError):  # `app_stream_damage` reports it
        for entry in LogReader(path).entries():
            match entry:
                case DamagedPlace() if entry.lost_bytes:
                    needs_key = True
                case LayerDrawn():
                    yield entry.header
                case LayerPicture() if entry.is_key or not needs_key:
                    needs_key &= entry.codec != "h264"
                    yield EncodedPicture(entry.t_ns, entry.codec, entry.data, entry.is_key)
