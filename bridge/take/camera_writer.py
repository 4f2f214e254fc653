"""Keeps one camera's clean video in a take: its own bitstream where it has one, and otherwise encoded here."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

from av.container import OutputContainer
from av.stream import Stream
from msgspec import structs

from nreal_observer.bridge.camera_names import device_of_view
from nreal_observer.bridge.outputs.h264 import PictureEncoder
from nreal_observer.bridge.take.file_packets import FilePackets, NotCopyableError
from nreal_observer.bridge.take.folder import segment_name
from nreal_observer.bridge.take.records import Frame, Record, Segment
from nreal_observer.bridge.take.segment_file import SegmentFile
from nreal_observer.calibration.units import MILLISECOND
from nreal_observer.devices.cameras.camera import MAX_SOUNDS, Picture, Sound
from nreal_observer.devices.phone.decoder import FFMPEG_CODECS
from nreal_observer.devices.phone.packets import Video


class CameraWriter:
    """Starts a new file whenever the stream starts afresh or changes its codec, size or orientation."""

    def __init__(
        self, folder: Path, camera: int, has_sound: bool, log: Callable[[Record], None], is_stereo: bool = False
    ) -> None:
        self.can_copy = True
        self._folder = folder
        self._camera = camera
        self._has_sound = has_sound
        self._is_stereo = is_stereo
        self._log = log
        self._files = 0
        self._file: SegmentFile | None = None
        self._previous: SegmentFile | None = None  # it stays open for sound that comes later than its frames
        self._early_sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)  # that came before the first frame
        self._kind: tuple[object, ...] = ()
        self._last_seq = 0
        self._encoder: PictureEncoder | None = None
        self._copied: FilePackets | None = None

    def add_phone_frame(self, header: Video, payload: bytes) -> None:
        kind = (header.codec, header.width, header.height, header.rotation, device_of_view(header.lens))
        if kind != self._kind or header.seq <= self._last_seq:
            self._end_video()
        if not payload or (self._file is None and not header.key):
            return  # nothing could decode it
        if self._file is None:
            segment = Segment(header.t_ns, self._camera, "", header.rotation, header.matrix, header.full_range)
            self._open(segment, kind, _bare_stream(FFMPEG_CODECS[header.codec], header.width, header.height))
        self._last_seq = header.seq
        with self._ending_file_if_refused():
            self._write(payload, header.key, header.t_ns, number=header.frame)

    def add_picture(self, picture: Picture, rate: Fraction) -> None:
        height, width, _ = picture.rgb.shape
        if self._encoder is None or self._kind != (width, height):
            self._end_video()
            self._encoder = PictureEncoder((width, height), rate)
            segment = Segment(picture.t_ns, self._camera, "")
            self._open(segment, (width, height), _bare_stream("h264", width // 2 * 2, height // 2 * 2))
        for t_ns, is_key, data in self._encoder.encode(picture.rgb, picture.t_ns):
            self._write(data, is_key, t_ns)

    def copy_file(self, path: Path, first_ns: int, picture: Picture, rate: Fraction) -> None:
        """Keeps the file up to this picture. Its own first picture is at `first_ns`."""
        try:
            if self.can_copy:
                self._copy(path, first_ns, picture)
        except (NotCopyableError, ValueError):  # the second is FFmpeg refusing a packet
            self.can_copy = False
        if not self.can_copy:
            self.add_picture(picture, rate)

    def add_sound(self, sound: Sound) -> None:
        if self._previous and (self._file is None or sound.t_ns < self._file.zero_ns):
            with suppress(ValueError):
                self._previous.write_sound(sound)
        elif self._file:
            self._close_previous()
            with self._ending_file_if_refused():
                self._file.write_sound(sound)
        else:
            self._early_sounds.append(sound)

    def close(self) -> None:
        try:
            self._end_video()
        finally:
            self._close_previous()

    def _end_video(self) -> None:
        if self._copied:
            self._copied.close()
        self._copied, self._encoder, self._kind = None, None, ()
        if self._file:
            self._close_previous()
            self._previous, self._file = self._file, None
        if not self._has_sound:
            self._close_previous()

    def _close_previous(self) -> None:
        file, self._previous = self._previous, None
        if file:
            with suppress(ValueError):
                file.close()

    @contextmanager
    def _ending_file_if_refused(self) -> Iterator[None]:
        """FFmpeg may refuse a damaged frame, some packets later. That costs the take only until the next key frame."""
        try:
            yield
        except ValueError:
            self._end_video()

    def _copy(self, path: Path, first_ns: int, picture: Picture) -> None:
        if self._copied is None:
            packets = self._copied = FilePackets(path, picture.t_ns - first_ns)
            assert packets.upcoming
            segment = Segment(
                first_ns + packets.upcoming.decoded_ns,
                self._camera,
                "",
                matrix=packets.matrix,
                full_range=packets.full_range,
                pixel_aspect=packets.pixel_aspect.as_integer_ratio(),
            )
            self._open(segment, (), lambda container: container.add_stream_from_template(packets.track, opaque=True))
        for packet in self._copied.until(picture.t_ns - first_ns + MILLISECOND):
            self._write(packet.data, packet.is_key, first_ns + packet.shown_ns, first_ns + packet.decoded_ns)

    def _open(self, segment: Segment, kind: tuple[object, ...], add_video: Callable[[OutputContainer], Stream]) -> None:
        self._files += 1
        name = segment_name(self._camera, self._files)
        self._file = SegmentFile(self._folder / name, segment.t_ns, add_video, self._has_sound, self._is_stereo)
        self._kind = kind
        self._log(structs.replace(segment, file=name))

    def _write(
        self, data: bytes, is_key: bool, t_ns: int, decoded_ns: int | None = None, number: int | None = None
    ) -> None:
        assert self._file
        zero_ns = self._file.zero_ns
        dts_ms = None if decoded_ns is None else round((decoded_ns - zero_ns) / MILLISECOND)
        pts_ms = self._file.write(data, is_key, round((t_ns - zero_ns) / MILLISECOND), dts_ms)
        self._log(Frame(t_ns, self._camera, pts_ms, number))
        while self._early_sounds:
            self._file.write_sound(self._early_sounds.popleft())


def _bare_stream(codec: str, width: int, height: int) -> Callable[[OutputContainer], Stream]:
    return lambda container: container.add_mux_stream(codec, width=width, height=height)
