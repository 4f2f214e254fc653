"""Encodes frames and sound into one MP4 file, with one encoder from its start to its end."""

import io
import logging
import os
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from nreal_observer.bridge.encoding.encoders import ENCODER_ERRORS, SOFTWARE, Encoder
from nreal_observer.bridge.encoding.sound_track import RATE, SoundTrack
from nreal_observer.bridge.storage.disk_sync import DiskSync
from nreal_observer.devices.media.frames import Sound

INTERLEAVING = {"max_interleave_delta": "100000"}  # µs that video waits for its sound, and sound for its video
# Flushed fragments survive a kill. On closing, "hybrid" appends the index of an ordinary MP4, which editors prefer.
LIVE_OPTIONS = INTERLEAVING | {
    "movflags": "hybrid_fragmented+default_base_moof+empty_moov",
    "frag_duration": "200000",
    "flush_packets": "1",
}
OFFLINE_OPTIONS = INTERLEAVING | {"movflags": "faststart", "use_editlist": "0"}
SOUND_LATENESS_S = 4  # silence is written this far behind the video, because sound may arrive later than its frames
SOUND_TIMEOUT_S = 65  # sound that was flowing is awaited for as long as a phone can buffer it
# Once a write has raised its real error, FFmpeg writes nothing more, and every later call raises this.
REPEATED_WRITE_ERROR = av.error.PyAVCallbackError

logger = logging.getLogger(__name__)


class HardwareEncoderError(Exception):
    """A hardware encoder has stopped working. The frames that it still held are in `Mp4Muxer.unwritten`."""


class FragmentedFile(io.FileIO):
    """The file that FFmpeg writes a live recording to. It adds the two guards that FFmpeg lacks.

    1. On a full disk, FFmpeg leaves half a fragment, at which decoders report a damaged file. This cuts it off.
    2. FFmpeg appends the index, and then goes back to hide the fragments. If only the second write reached the disk
       before a power cut, nothing would play. This forces the index to the disk first.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w")
        self.has_all_fragments = False
        self._whole_bytes = 0  # up to the end of the last whole fragment

    def write(self, data: Any) -> int:
        position, box_type = self.tell(), data[4:8]
        if position < self._whole_bytes:
            os.fsync(self.fileno())
            return super().write(data)
        if box_type in (b"moof", b"moov"):  # FFmpeg starts a new write with each fragment, and with the index
            self.has_all_fragments = box_type == b"moov" and self._whole_bytes > 0
            self._whole_bytes = position
        try:
            written = 0
            while written < len(data):
                written += super().write(data[written:])
        except OSError:
            with suppress(OSError):
                self.truncate(self._whole_bytes)
            raise
        return written


class Mp4Muxer:
    """Writes one file, whose frames follow each other at a constant rate. If `encoder` does not open, x264 is used.

    A live file is playable at every moment, and ends with its index. Any other is playable only once it is closed,
    and starts with its index.
    """

    def __init__(self, path: Path, encoder: Encoder, size: tuple[int, int], rate: Fraction, *, is_live: bool) -> None:
        self.path = path
        self.frames = 0  # the number of frames in the file
        self.unwritten: deque[av.VideoFrame] = deque()  # the frames that are still inside a hardware encoder
        self._given = 0  # the number of frames that the encoder has been given
        self._size, self._rate = size, rate
        self._sound: SoundTrack | None = None
        self._has_failed = False
        self._file = FragmentedFile(path) if is_live else None
        try:
            self._open(encoder)
        except ENCODER_ERRORS:  # hardware limits the frame size and the number of streams at once
            logger.warning("The encoder %s did not open", encoder.codec, exc_info=True)
            self._open(SOFTWARE)
        self._sync = DiskSync(path)
        logger.info("Writing %s with %s, %dx%d at %s fps", path, self.encoder.codec, *size, rate)

    @property
    def seconds(self) -> float:
        return float(self.frames / self._rate)

    def add_sound_track(self, start_ns: int, is_stereo: bool) -> None:
        """Adds an AAC track. Call it before the first frame, whose time is `start_ns`."""
        self._sound = SoundTrack(
            self._container,
            start_ns,
            timeout_samples=SOUND_TIMEOUT_S * RATE,
            is_stereo=is_stereo,
            is_live=self._file is not None,
        )

    def write(self, frame: av.VideoFrame) -> None:
        frame.pts, frame.time_base = self._given, 1 / self._rate
        self._given += 1
        if self.encoder.is_hardware:
            self.unwritten.append(frame)
        with self._writing():
            self._encode(frame)
            if self._sound:
                self._sound.fill_silence_until(self.seconds - SOUND_LATENESS_S)
        self._sync.check()

    def write_sound(self, sound: Sound) -> None:
        if self._sound:
            with self._writing():
                self._sound.write(sound)

    def flush(self) -> None:
        """Writes the frames that are inside the encoder. No frame can follow."""
        if self._given > self.frames and not self._has_failed:
            with self._writing():
                self._encode(None)

    def close(self) -> None:
        with suppress(REPEATED_WRITE_ERROR), ExitStack() as cleanup:
            cleanup.callback(self._sync.close)
            if self._file:
                cleanup.enter_context(self._file)
            cleanup.callback(self._close_container)
            if not self._has_failed:
                if self._sound:
                    self._sound.close(self.seconds)
                self._container.start_encoding()  # so that a file with no frames still gets its header
        self._sync.check()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Notes a failed write. PyAV would try a missing header again, and FFmpeg crashes at that second try."""
        try:
            yield
        except (OSError, av.FFmpegError):
            self._has_failed = True
            raise

    def _close_container(self) -> None:
        try:
            with suppress(REPEATED_WRITE_ERROR):
                self._container.close()
        except OSError as error:
            if not (self._file and self._file.has_all_fragments):
                raise
            logger.warning("%s stays in fragments, because its index cannot be written: %s", self.path, error)

    def _open(self, encoder: Encoder) -> None:
        # An absolute path, so that FFmpeg does not take "take 12:30.mp4" for a protocol.
        target, options = (self._file, LIVE_OPTIONS) if self._file else (str(self.path.absolute()), OFFLINE_OPTIONS)
        self._container = av.open(target, "w", format="mp4", container_options=options)
        video = self._container.add_stream(encoder.codec, rate=self._rate)
        assert isinstance(video, av.VideoStream)
        self._video, self.encoder = video, encoder
        encoder.open_context(video.codec_context, self._size, self._rate)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        try:
            packets: list[av.Packet[Any]] = self._video.codec_context.encode(frame)
        except av.FFmpegError as error:
            if self.encoder.is_hardware:
                raise HardwareEncoderError from error
            raise
        for packet in packets:
            packet.stream, packet.duration = self._video, 1
            written = min((packet.pts or 0) + 1, self._given)  # the hardware may have left a frame out
            self._container.mux(packet)
            self.frames = max(self.frames, written)
            while len(self.unwritten) > self._given - self.frames:
                self.unwritten.popleft()
