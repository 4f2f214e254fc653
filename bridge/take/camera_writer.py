"""Stores one camera's clean video and sound in a take. It keeps the camera's own bitstream, or else encodes one."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.stream import Stream
from msgspec import structs

from nreal_observer.bridge.encoding.h264 import PictureEncoder
from nreal_observer.bridge.storage.camera_names import device_of_view
from nreal_observer.bridge.storage.disk_sync import DiskSync
from nreal_observer.bridge.take.file_packets import FilePackets, NotCopyableError
from nreal_observer.bridge.take.folder import TakeCamera, segment_name
from nreal_observer.bridge.take.records import FrameStamp, Record, Segment
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.media.frames import MAX_SOUNDS, CameraFrame, Sound
from nreal_observer.devices.media.resampling import Resampler, layout_name
from nreal_observer.devices.phone.decoder import FFMPEG_CODECS
from nreal_observer.devices.phone.packets import Video

logger = logging.getLogger(__name__)

# The last option, in microseconds, keeps frames from waiting for sound that is not coming.
MATROSKA_OPTIONS = {"cluster_time_limit": "150", "flush_packets": "1", "max_interleave_delta": "100000"}
TICK = Fraction(1, 1000)
SOUND_RATE = 48_000
HUFFMAN_TABLES, START_OF_SCAN = b"\xff\xc4", b"\xff\xda"  # markers in a JPEG

AddVideo = Callable[[OutputContainer], Stream]


class SegmentFile:
    """One Matroska file of video and sound. It is written so that a kill loses only a fraction of a second."""

    def __init__(self, path: Path, zero_ns: int, add_video: AddVideo, camera: TakeCamera) -> None:
        self.zero_ns = zero_ns
        self._container = av.open(str(path.absolute()), "w", format="matroska", container_options=MATROSKA_OPTIONS)
        self._video = add_video(self._container)
        layout, has_sound = layout_name(camera.is_stereo), camera.has_sound
        self._sound = self._container.add_stream("pcm_s16le", rate=SOUND_RATE, layout=layout) if has_sound else None
        self._resampler = Resampler(SOUND_RATE, camera.is_stereo)
        self._last_dts_ms = self._last_sound = -1
        self._sync = DiskSync(path)

    def write(self, data: bytes, is_key: bool, pts_ms: int, dts_ms: int | None = None) -> int:
        """Writes a frame, and returns its time in the file. That is later than asked if the millisecond is in use."""
        packet = av.Packet(data)
        packet.stream, packet.time_base, packet.is_keyframe = self._video, TICK, is_key
        packet.dts = self._last_dts_ms = max(pts_ms if dts_ms is None else dts_ms, self._last_dts_ms + 1)
        packet.pts = pts_ms = max(pts_ms, self._last_dts_ms)
        self._container.mux(packet)
        self._sync.check()
        return pts_ms

    def write_sound(self, sound: Sound) -> None:
        position = (sound.t_ns - self.zero_ns) * SOUND_RATE // SECOND
        position, early = max(position, 0), max(-position, 0)  # the file has no time before its first frame
        if self._sound is None or position <= self._last_sound or self._last_dts_ms < 0:
            return
        if samples := self._resampler.samples_of(sound)[early:].astype("<i2").tobytes():
            packet = av.Packet(samples)
            packet.stream, packet.time_base = self._sound, Fraction(1, SOUND_RATE)
            packet.pts = packet.dts = self._last_sound = position
            self._container.mux(packet)

    def close(self) -> None:
        try:
            self._container.close()
        finally:
            self._sync.close()
        self._sync.check()


class CameraWriter:
    """Writes one camera's segments. It starts a new one when the stream restarts or changes codec, size or rotation."""

    def __init__(self, folder: Path, number: int, camera: TakeCamera, log: Callable[[Record], None]) -> None:
        self._folder = folder
        self._number = number
        self._camera = camera
        self._log = log
        self._can_copy = True
        self._file_count = 0
        self._file: SegmentFile | None = None
        self._previous: SegmentFile | None = None  # it stays open for sound that arrives after its frames
        self._early_sounds: deque[Sound] = deque(maxlen=MAX_SOUNDS)  # the sound before the first frame
        self._format: tuple[object, ...] = ()
        self._last_seq = 0
        self._encoder: PictureEncoder | None = None
        self._file_packets: FilePackets | None = None

    def add_phone_frame(self, header: Video, payload: bytes) -> None:
        stream_format = (header.codec, header.width, header.height, header.rotation, device_of_view(header.lens))
        if stream_format != self._format or header.seq <= self._last_seq:
            self._end_video()
        if not payload or (self._file is None and not header.key):
            return  # the frame could not be decoded
        if self._file is None:
            segment = Segment(header.t_ns, self._number, "", header.rotation, header.matrix, header.full_range)
            self._open(segment, stream_format, _bare_stream(FFMPEG_CODECS[header.codec], header.width, header.height))
        self._last_seq = header.seq
        with self._ending_file_if_refused():
            self._write(payload, header.key, header.t_ns, number=header.frame)

    def add_frame(self, frame: CameraFrame, rate: Fraction) -> None:
        width, height = frame.size
        if frame.jpeg:
            # A JPEG with no Huffman tables means the standard ones, but FFmpeg would keep those of an earlier JPEG.
            has_tables = frame.jpeg.find(HUFFMAN_TABLES, 0, frame.jpeg.find(START_OF_SCAN)) >= 0
            stream_format = ("mjpeg", width, height, has_tables)
            if self._file is None or self._format != stream_format:
                self._end_video()
                segment = Segment(frame.t_ns, self._number, "")
                self._open(segment, stream_format, _bare_stream("mjpeg", width, height))
            with self._ending_file_if_refused():
                self._write(frame.jpeg, True, frame.t_ns)
            return
        if self._encoder is None or self._format != (width, height):
            self._end_video()
            self._encoder = PictureEncoder((width, height), rate)
            segment = Segment(frame.t_ns, self._number, "")
            self._open(segment, (width, height), _bare_stream("h264", width // 2 * 2, height // 2 * 2))
        for t_ns, is_key, data in self._encoder.encode(frame.rgb, frame.t_ns):
            self._write(data, is_key, t_ns)

    def copy_file(self, path: Path, first_ns: int, frame: CameraFrame, rate: Fraction) -> None:
        """Copies a played file's packets up to this frame. If they cannot be copied, it encodes the frame.

        `first_ns` is the time of the file's own first frame.
        """
        try:
            if self._can_copy:
                self._copy(path, first_ns, frame)
        except (NotCopyableError, ValueError) as error:  # FFmpeg raises the second when it refuses a packet
            logger.info("Camera %d is encoded for the take, as its file cannot be copied: %r", self._number, error)
            self._can_copy = False
        if not self._can_copy:
            self.add_frame(frame, rate)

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
            self._close_previous()
        finally:
            self._end_video()
            self._close_previous()

    def _end_video(self) -> None:
        if self._file_packets:
            self._file_packets.close()
        self._file_packets, self._encoder, self._format = None, None, ()
        if self._file:
            self._close_previous()
            self._previous, self._file = self._file, None
        if not self._camera.has_sound:
            self._close_previous()

    def _close_previous(self) -> None:
        file, self._previous = self._previous, None
        if file:
            with suppress(ValueError):
                file.close()

    @contextmanager
    def _ending_file_if_refused(self) -> Iterator[None]:
        """Ends the file if FFmpeg refuses a damaged frame, which it may do some packets later.

        The take then lacks only the frames up to the next key frame.
        """
        try:
            yield
        except ValueError:
            self._end_video()

    def _copy(self, path: Path, first_ns: int, frame: CameraFrame) -> None:
        if self._file_packets is None:
            packets = self._file_packets = FilePackets(path, frame.t_ns - first_ns)
            assert packets.upcoming
            segment = Segment(
                first_ns + packets.upcoming.decoded_ns,
                self._number,
                "",
                matrix=packets.matrix,
                full_range=packets.full_range,
                pixel_aspect=packets.pixel_aspect.as_integer_ratio(),
            )
            self._open(segment, (), lambda container: container.add_stream_from_template(packets.track, opaque=True))
        for packet in self._file_packets.until(frame.t_ns - first_ns + MILLISECOND):
            self._write(packet.data, packet.is_key, first_ns + packet.shown_ns, first_ns + packet.decoded_ns)

    def _open(self, segment: Segment, stream_format: tuple[object, ...], add_video: AddVideo) -> None:
        self._file_count += 1
        name = segment_name(self._number, self._file_count)
        self._file = SegmentFile(self._folder / name, segment.t_ns, add_video, self._camera)
        self._format = stream_format
        self._log(structs.replace(segment, file=name))

    def _write(
        self, data: bytes, is_key: bool, t_ns: int, decoded_ns: int | None = None, number: int | None = None
    ) -> None:
        assert self._file
        zero_ns = self._file.zero_ns
        dts_ms = None if decoded_ns is None else round((decoded_ns - zero_ns) / MILLISECOND)
        pts_ms = self._file.write(data, is_key, round((t_ns - zero_ns) / MILLISECOND), dts_ms)
        self._log(FrameStamp(t_ns, self._number, pts_ms, number))
        while self._early_sounds:
            self._file.write_sound(self._early_sounds.popleft())


def _bare_stream(codec: str, width: int, height: int) -> AddVideo:
    return lambda container: container.add_mux_stream(codec, width=width, height=height)
