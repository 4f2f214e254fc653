"""Writes H.264 MP4 at a constant frame rate, with AAC sound where there is any."""

from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.outputs.encoders import ENCODER_ERRORS, SOFTWARE, Encoder, best_encoder, live_encoder
from nreal_observer.bridge.outputs.mp4_file import Mp4File
from nreal_observer.bridge.outputs.sound_track import RATE, SoundTrack
from nreal_observer.bridge.outputs.yuv import even_size, to_yuv
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound

CONTAINER_OPTIONS = {
    # Flushed fragments survive a kill. On closing, "hybrid" adds the index of an ordinary MP4, which editors prefer.
    "movflags": "hybrid_fragmented+default_base_moof+empty_moov",
    "frag_duration": "200000",
    "flush_packets": "1",
    "max_interleave_delta": "100000",  # µs that pictures wait for their sound, and sound for its pictures
}
# How far, in frames, a picture may be from its place. At a half, jitter would drop and repeat frames by turns.
SLACK = 0.75
# Silence is written this far behind the pictures, as sound may come later than they do. Sound that was flowing is
# awaited for as long as a phone buffers it.
SOUND_LATENESS_S, SOUND_GAP_S = 4, 65


class Mp4Writer:
    """The first picture sets the size and the start. Late pictures are covered by repeats, and surplus ones skipped.

    A repeat shows the newest picture, even one that came too late for its own place.
    """

    def __init__(
        self,
        path: Path,
        rate: Fraction,
        first: Picture,
        has_sound: bool = False,
        best: bool = False,
        is_stereo: bool = False,
    ) -> None:
        """`best` takes its time, in software, and gives the same file for the same pictures."""
        self.frames = 0
        self.repeated = 0
        self.skipped = 0
        self._rate = rate
        self._start_ns = first.t_ns
        self._aspect = first.pixel_aspect
        self._size = even_size(first.rgb.shape[1], first.rgb.shape[0])
        self._newest: av.VideoFrame | NDArray[np.uint8] = first.rgb  # it is converted only when it is needed
        self._file = Mp4File(path)
        try:
            self._open(best_encoder(rate) if best else live_encoder())
        except ENCODER_ERRORS:  # hardware has its limits, in size and in streams at once
            self._open(SOFTWARE)
        self._sound = SoundTrack(self._container, first.t_ns, SOUND_GAP_S * RATE, is_stereo) if has_sound else None

    @property
    def seconds(self) -> float:
        return float(self.frames / self._rate)

    @property
    def end_ns(self) -> int:
        return self._start_ns + round(self.frames * SECOND / self._rate)

    def write(self, rgb: NDArray[np.uint8], t_ns: int) -> None:
        self.hold_until(t_ns)
        self._newest = rgb
        if self._place_of(t_ns) < self.frames - SLACK:
            self.skipped += 1
        else:
            self._encode_newest()

    def write_sound(self, sound: Sound) -> None:
        if self._sound:
            self._sound.write(sound)
            self._file.commit()

    def hold_until(self, t_ns: int) -> None:
        while self._place_of(t_ns) > self.frames + SLACK:
            self._encode_newest()
            self.repeated += 1

    def close(self) -> None:
        with closing(self._file), self._container:
            with suppress(av.FFmpegError):  # hardware that has gone takes its last frames with it
                self._mux(self._codec.encode(None))
            if self._sound:
                self._sound.close(self.seconds)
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
        self._video, self._codec, self.encoder = video, video.codec_context, encoder
        encoder.set_up(self._codec, self._size, self._rate, self._aspect)

    def _place_of(self, t_ns: int) -> float:
        return (t_ns - self._start_ns) * float(self._rate) / SECOND

    def _encode_newest(self) -> None:
        frame = self._newest = (
            to_yuv(self._newest, self._size) if isinstance(self._newest, np.ndarray) else self._newest
        )
        frame.pts, frame.time_base = self.frames, 1 / self._rate
        try:
            packets = self._codec.encode(frame)
        except av.FFmpegError:
            if not self.encoder.is_hardware:
                raise
            self.encoder, self._codec = SOFTWARE, SOFTWARE.open(self._size, self._rate, self._aspect)
            packets = self._codec.encode(frame)
        self._mux(packets)
        self.frames += 1
        if self._sound:
            self._sound.keep_up_with(self.seconds - SOUND_LATENESS_S)
        self._file.commit()

    def _mux(self, packets: list["av.Packet[Any]"]) -> None:
        for packet in packets:
            packet.stream, packet.duration = self._video, 1
            self._container.mux(packet)
