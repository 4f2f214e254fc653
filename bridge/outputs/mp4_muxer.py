"""Encodes frames and sound into one MP4 file, with one encoder from its start to its end."""

from collections import deque
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from nreal_observer.bridge.outputs.encoders import ENCODER_ERRORS, SOFTWARE, Encoder
from nreal_observer.bridge.outputs.mp4_file import Mp4File
from nreal_observer.bridge.outputs.sound_track import RATE, SoundTrack
from nreal_observer.devices.cameras.camera import Sound

CONTAINER_OPTIONS = {
    # Flushed fragments survive a kill. On closing, "hybrid" adds the index of an ordinary MP4, which editors prefer.
    "movflags": "hybrid_fragmented+default_base_moof+empty_moov",
    "frag_duration": "200000",
    "flush_packets": "1",
    "max_interleave_delta": "100000",  # µs that pictures wait for their sound, and sound for its pictures
}
# Silence is written this far behind the pictures, as sound may come later than they do. Sound that was flowing is
# awaited for as long as a phone buffers it.
SOUND_LATENESS_S, SOUND_GAP_S = 4, 65


class HardwareEncoderError(Exception):
    """A hardware encoder has stopped working. The frames that it took with it are in `Mp4Muxer.unwritten`."""


class Mp4Muxer:
    """One file, whose frames follow each other at a constant rate. If `encoder` does not open, x264 is used."""

    def __init__(self, path: Path, encoder: Encoder, size: tuple[int, int], rate: Fraction) -> None:
        self.frames = 0  # that are in the file
        self.unwritten: deque[av.VideoFrame] = deque()  # that are inside the encoder
        self._size, self._rate = size, rate
        self._sound: SoundTrack | None = None
        self._file = Mp4File(path)
        try:
            self._open(encoder)
        except ENCODER_ERRORS:  # hardware has its limits, in size and in streams at once
            self._open(SOFTWARE)

    def add_sound_track(self, start_ns: int, is_stereo: bool) -> None:
        """Call it before the first frame, whose time is `start_ns`."""
        self._sound = SoundTrack(self._container, start_ns, SOUND_GAP_S * RATE, is_stereo)

    def write(self, frame: av.VideoFrame) -> None:
        frame.pts, frame.time_base = self.frames + len(self.unwritten), 1 / self._rate
        self.unwritten.append(frame)
        self._encode(frame)
        if self._sound:
            self._sound.keep_up_with(float(self.frames / self._rate) - SOUND_LATENESS_S)
        self._file.commit()

    def write_sound(self, sound: Sound) -> None:
        if self._sound:
            self._sound.write(sound)
            self._file.commit()

    def flush(self) -> None:
        """Writes the frames that are inside the encoder. No frame can follow."""
        if self.unwritten:
            self._encode(None)

    def close(self) -> None:
        with closing(self._file), self._container:
            if self._sound:
                self._sound.close(float(self.frames / self._rate))
            self._container.start_encoding()
            try:
                self._file.commit()
            finally:
                self._container.close()
            self._file.finish()

    def _open(self, encoder: Encoder) -> None:
        self._container = av.open(self._file, "w", format="mp4", container_options=CONTAINER_OPTIONS)
        video = self._container.add_stream(encoder.codec, rate=self._rate)
        assert isinstance(video, av.VideoStream)
        self._video, self.encoder = video, encoder
        encoder.set_up(video.codec_context, self._size, self._rate, Fraction(1))

    def _encode(self, frame: av.VideoFrame | None) -> None:
        try:
            packets: list[av.Packet[Any]] = self._video.codec_context.encode(frame)
        except av.FFmpegError as error:
            if self.encoder.is_hardware:
                raise HardwareEncoderError from error
            raise
        for packet in packets:
            packet.stream, packet.duration = self._video, 1
            count = (packet.pts or 0) + 1 - self.frames  # more than one if the hardware left a frame out
            self._container.mux(packet)
            for _ in range(min(count, len(self.unwritten))):
                self.unwritten.popleft()
                self.frames += 1
