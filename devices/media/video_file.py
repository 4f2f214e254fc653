"""Reads a video file's frames and sound as fast as they decode."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.media.decoding import Decoder
from nreal_observer.devices.media.frames import CameraFrame, Sound, check_size
from nreal_observer.devices.media.sound_mixer import SoundMixer
from nreal_observer.devices.media.tracks import (
    frame_rate,
    has_constant_rate,
    open_input,
    size_of,
    timestamp_ns,
    typical_rate,
    video_track,
)

INDEXED_FORMATS = ("mov", "matroska")  # in others, times may restart, and a seek may miss the key frame
FRAMES_SAMPLED = 600


class VideoFile:
    """A video file whose frames and sound are timed from its first frame. Each iterator opens the file anew."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage_warning: str | None = None  # a warning of damage, set once the file has been read to its end
        self._containers: list[InputContainer] = []
        with self._opened() as (container, track):
            check_size(str(path), *size_of(track))
            self.frame_count = track.frames or None
            mixer = SoundMixer(container)
            self.has_sound, self.is_stereo = bool(mixer.tracks), mixer.is_stereo
            self._format = container.format.name.partition(",")[0]
            self.rate = frame_rate(track)
            if self._format in INDEXED_FORMATS and not has_constant_rate(track):
                times = islice(_packet_times(container, track), FRAMES_SAMPLED)
                self.rate = typical_rate(track, [frame_ns / SECOND for frame_ns in times])

    @cached_property
    def duration_ns(self) -> int:
        """The time from the start of the first frame to the end of the last."""
        with self._opened() as (container, track):
            period_ns = round(SECOND / self.rate)
            if self._format not in INDEXED_FORMATS:
                times = [(packet.dts or 0) * (packet.time_base or 0) for packet in _packets(container, track)]
                steps = (round((b - a) * SECOND) for a, b in pairwise(times))
                return period_ns + sum(step if step > MILLISECOND else period_ns for step in steps)
            # Headers count the sound too, or what an edit left out, or what a copy never finished.
            return max(_packet_times(container, track), default=self._first_ns) - self._first_ns + period_ns

    def pictures(self, from_ns: int = 0) -> Iterator[CameraFrame]:
        """Yields the frames at or after this time."""
        t_ns: int | None = None
        with self._opened() as (container, track):
            decoder = Decoder(container, track, may_lag=True)
            try:
                first_ns, frames = self._frames_near(from_ns, container, track, decoder)
                for frame in frames:
                    frame_ns = self._timestamp_of(frame)
                    first_ns = (frame_ns or 0) if first_ns is None else first_ns
                    if t_ns is None:
                        t_ns = (frame_ns or 0) - first_ns
                    elif frame_ns is not None and frame_ns - first_ns > t_ns + MILLISECOND:
                        t_ns = frame_ns - first_ns
                    else:  # a bare stream has no times, and a joined one may start them again
                        t_ns += round(SECOND / self.rate)
                    if t_ns >= from_ns:
                        yield decoder.picture(frame, t_ns)
            except av.FFmpegError as error:
                after_s = (t_ns or 0) / SECOND
                raise UserError(f"{self.path}: is damaged after {after_s:.1f} s ({os_reason(error)}).") from None
        if t_ns is None:
            raise UserError(f"{self.path}: holds no frame that can be decoded. Check that it plays elsewhere.")
        if from_ns <= 0:
            self._check_for_damage(decoder, t_ns)

    def sounds(self) -> Iterator[Sound]:
        """Yields the mix of all the sound tracks, from the first frame on."""
        with self._opened() as (container, _):
            for sound in _mixed_sounds(container):
                t_ns = sound.t_ns - self._first_ns
                early = max(-(t_ns * sound.rate // SECOND), 0)
                if early < len(sound.samples):
                    yield Sound(sound.samples[early:], sound.rate, max(t_ns + early * SECOND // sound.rate, 0))

    def close(self) -> None:
        while self._containers:
            self._containers.pop().close()

    @contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            # An absolute path, so that FFmpeg does not take "take 12:30.mp4" for a protocol.
            container = open_input(str(self.path.absolute()))
        except OSError as error:
            raise UserError(f"{self.path}: cannot be read ({os_reason(error)}). Check the path.") from None
        except av.FFmpegError:
            raise UserError(f"{self.path}: is not a video, or is damaged. Check that it plays elsewhere.") from None
        self._containers.append(container)
        try:
            if (track := video_track(container)) is None:
                raise UserError(f"{self.path}: has no video track that can be decoded. Check that it plays elsewhere.")
            yield container, track
        finally:
            if container in self._containers:
                self._containers.remove(container)
                container.close()

    @cached_property
    def _first_ns(self) -> int:
        """The first frame's timestamp. Only decoding finds it, as an edit list or a missing key frame may hide some."""
        with self._opened() as (container, track), suppress(av.FFmpegError):
            for frame in Decoder(container, track).frames():
                # An AVI's sound starts with its first frame, however late the decoder gives that out.
                return 0 if self._format == "avi" else self._timestamp_of(frame) or 0
        return 0

    def _frames_near(
        self, from_ns: int, container: InputContainer, track: av.VideoStream, decoder: Decoder
    ) -> tuple[int | None, Iterator[av.VideoFrame]]:
        """Seeks to this time or earlier. Returns the file's first timestamp if it did seek, and the frames."""
        if from_ns <= 0 or self._format not in INDEXED_FORMATS or not track.time_base:
            return None, decoder.frames()
        wanted_ns = self._first_ns + from_ns
        for earlier_ns in (0, 2 * SECOND, from_ns + 10 * SECOND):  # a key frame may be shown after its followers
            container.seek(int((wanted_ns - earlier_ns) / track.time_base / SECOND), stream=track)
            frames = decoder.frames()
            first = list(islice(frames, 1))
            if first and (self._timestamp_of(first[0]) or 0) <= wanted_ns:
                break
        return self._first_ns, chain(first, frames)

    def _timestamp_of(self, frame: av.VideoFrame) -> int | None:
        # AVI stores no presentation times, and FFmpeg's guesses are out of order where frames are.
        return timestamp_ns(frame, frame.dts if self._format == "avi" else frame.pts)

    def _check_for_damage(self, decoder: Decoder, end_ns: int) -> None:
        count, packets = self.frame_count, decoder.packets
        if count and packets < 0.9 * count and end_ns * self.rate < 0.9 * count * SECOND and not self._is_trimmed():
            self.damage_warning = f"{self.path} is cut short: it ends after {packets} of its {count} frames."
        elif damaged := decoder.damaged_packets:
            self.damage_warning = f"{self.path} has {damaged} damaged frames, which were left out."

    def _is_trimmed(self) -> bool:
        """True if an edit list hides a part of the file. A phone trims so, and the frame count stays the same."""
        with self._opened() as (_, track):
            declared_ns = (track.duration or 0) * (track.time_base or 0) * SECOND
        return self._format == "mov" and 0 < 0.9 * declared_ns < self.duration_ns


def _mixed_sounds(container: InputContainer) -> Iterator[Sound]:
    mixer = SoundMixer(container)
    with suppress(av.FFmpegError):  # reading the frames reports the damage
        for packet in container.demux(*mixer.tracks) if mixer.tracks else ():
            yield from mixer.sounds(packet)
    yield from mixer.flush()


def _packets(container: InputContainer, track: av.VideoStream) -> Iterator["av.Packet[Any]"]:
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(track) if packet.size and not packet.is_discard)


def _packet_times(container: InputContainer, track: av.VideoStream) -> Iterator[int]:
    for packet in _packets(container, track):
        if packet.pts is not None and packet.time_base:
            yield round(packet.pts * packet.time_base * SECOND)
