"""One Matroska file of clean video and its sound, written so that a kill costs a fraction of a second."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.stream import Stream

from nreal_observer.bridge.outputs.disk_sync import DiskSync
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Sound
from nreal_observer.devices.cameras.resampling import Resampler, layout_name

# The last, in microseconds, keeps pictures from waiting for sound that is not coming.
OPTIONS = {"cluster_time_limit": "150", "flush_packets": "1", "max_interleave_delta": "100000"}
TICK = Fraction(1, 1000)
SOUND_RATE = 48_000


class SegmentFile:
    def __init__(
        self, path: Path, zero_ns: int, add_video: Callable[[OutputContainer], Stream], has_sound: bool, is_stereo: bool
    ) -> None:
        self.zero_ns = zero_ns
        self._container = av.open(str(path.absolute()), "w", format="matroska", container_options=OPTIONS)
        self._video = add_video(self._container)
        layout = layout_name(is_stereo)
        self._sound = self._container.add_stream("pcm_s16le", rate=SOUND_RATE, layout=layout) if has_sound else None
        self._resampler = Resampler(SOUND_RATE, is_stereo)
        self._last_dts_ms = self._last_sound = -1
        self._sync = DiskSync(path)

    def write(self, data: bytes, is_key: bool, pts_ms: int, dts_ms: int | None = None) -> int:
        """Returns the frame's time in the file, which is later than asked if another has that millisecond."""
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
