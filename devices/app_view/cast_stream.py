"""Turns the datagrams of one of Nreal's casts into pictures and sound on our clock. It does no I/O."""

from contextlib import suppress

import av

from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.timing.clock import ArrivalClock
from nreal_observer.devices.app_view.connection import StreamQuota
from nreal_observer.devices.app_view.layers import EncodedPicture, StreamItem
from nreal_observer.devices.cast import rtp
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.media.resampling import frame_samples

VIDEO_CLOCK_HZ, SOUND_RATE = 90_000, 16_000
AAC_CONFIG = bytes([0x14, 0x08])  # AAC-LC, 16 kHz, mono
MAX_LATENESS_NS = 300 * MILLISECOND  # nobody has seen the SDK's timestamps, so they are believed only this far


class _RtpClock:
    """Puts RTP timestamps, which start anywhere and wrap, on our clock."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._clock = ArrivalClock()
        self._ticks = 0

    def time_of(self, timestamp: int, now_ns: int) -> int:
        self._ticks += (timestamp - self._ticks + (1 << 31)) % (1 << 32) - (1 << 31)
        return max(self._clock.local_ns(self._ticks * SECOND // self._rate, now_ns), now_ns - MAX_LATENESS_NS)


class CastStream:
    """One cast's video and sound."""

    def __init__(self) -> None:
        self.items: list[StreamItem] = []
        self.quota = StreamQuota()
        self._video, self._sound = rtp.ReorderBuffer(), rtp.ReorderBuffer()
        self._h264, self._latm = rtp.H264Depacketizer(), rtp.LatmDepacketizer()
        self._video_clock, self._sound_clock = _RtpClock(VIDEO_CLOCK_HZ), _RtpClock(SOUND_RATE)
        decoder = av.CodecContext.create("aac", "r")
        assert isinstance(decoder, av.AudioCodecContext)
        decoder.extradata = AAC_CONFIG
        self._decoder = decoder

    def on_datagram(self, datagram: bytes, now_ns: int) -> None:
        if packet := rtp.parse_rtp(datagram, rtp.VIDEO_TYPE):
            self._on_video(self._video.add(packet, now_ns), now_ns)
        elif packet := rtp.parse_rtp(datagram, rtp.AUDIO_TYPE):
            self._on_sound(self._sound.add(packet, now_ns), now_ns)

    def poll(self, now_ns: int) -> None:
        self._on_video(self._video.poll(now_ns), now_ns)
        self._on_sound(self._sound.poll(now_ns), now_ns)

    def _on_video(self, packets: list[rtp.RtpPacket | None], now_ns: int) -> None:
        for unit in (unit for packet in packets for unit in self._h264.add(packet)):
            t_ns = self._video_clock.time_of(unit.timestamp, now_ns)
            self._add(EncodedPicture(t_ns, "h264", unit.data, unit.is_key), now_ns)

    def _on_sound(self, packets: list[rtp.RtpPacket | None], now_ns: int) -> None:
        for packet in packets:
            with suppress(av.FFmpegError, ValueError):  # a damaged frame becomes silence
                frames = [frame for data in self._latm.add(packet) for frame in self._decoder.decode(av.Packet(data))]
                t_ns = self._sound_clock.time_of(packet.timestamp, now_ns) if packet and frames else 0
                for frame in frames:
                    for converted in av.AudioResampler("s16", "mono").resample(frame):
                        self._add(sound := Sound(frame_samples(converted), converted.sample_rate, t_ns), now_ns)
                        t_ns = sound.end_ns

    def _add(self, item: StreamItem, now_ns: int) -> None:
        if self.quota.admits(item, now_ns):
            self.items.append(item)
