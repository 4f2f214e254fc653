"""Decodes all the sound tracks of a file or a stream, and mixes them into one."""

from collections.abc import Iterator, Sequence
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.media.resampling import Resampler, frame_samples, layout_name, silence
from nreal_observer.devices.media.tracks import timestamp_ns

MIX_RATE = 48_000  # the next three are numbers of samples at this rate
JITTER = MIX_RATE * 12 // 1000  # containers round their times, so a smaller gap or overlap is ignored
MAX_WAIT = MIX_RATE * 3 // 2  # how long a late track is awaited; containers interleave by up to a second
MAX_JUMP = 5 * MIX_RATE  # a larger step in time is a pause in all tracks, or a clock that started again
FULL_SCALE = 32_767


class SoundMixer:
    """Mixes a container's sound tracks, and keeps its timestamps. More than two channels are mixed down to stereo.

    A recorder such as OBS may put the microphone on any track, and leave others silent or make them copies. So the
    tracks are added at their own levels, a copy counts once, and the level is lowered only if the sum would clip.
    """

    def __init__(self, container: InputContainer, is_live: bool = False) -> None:
        """With `is_live`, a track that has stopped is not awaited, so that it does not delay the others."""
        self._is_live = is_live
        # An iPhone adds a spatial track, which FFmpeg cannot decode.
        self.tracks = [track for track in container.streams.audio if track.codec_context is not None]
        self.is_stereo = any(track.codec_context.channels != 1 for track in self.tracks)
        self._inputs = {track.index: _TrackInput(track, self.is_stereo) for track in self.tracks}
        self._position: int | None = None  # of the next sample of the mix
        self._gain = 1.0
        self._has_mixed = False

    def sounds(self, packet: "av.Packet[Any]") -> Iterator[Sound]:
        """Decodes a packet, and yields the mixed sound that is now complete. A damaged packet adds none."""
        assert packet.stream is not None
        track = self._inputs[packet.stream.index]
        for sound in track.decode(packet):
            if len(self._inputs) == 1:
                yield sound
            else:
                yield from self._add(track, sound)

    def flush(self) -> Iterator[Sound]:
        """Yields the sound that still waits for another track. Call it when no more packets can come."""
        return self._mix(max((len(track.buffer) for track in self._inputs.values()), default=0))

    def _add(self, track: "_TrackInput", sound: Sound) -> Iterator[Sound]:
        position = sound.t_ns * MIX_RATE // SECOND
        if self._position is None or abs(position - self._position) > MAX_JUMP:
            yield from self.flush()
            self._position = position
        if position < self._position and not track.has_started and not self._has_mixed:
            for other in self._inputs.values():  # this track starts before those that came first
                other.delay(self._position - position)
            self._position = position
        track.append(sound, position - self._position)
        longest = max(len(each.buffer) for each in self._inputs.values())
        for each in self._inputs.values():
            each.is_awaited &= not self._is_live or longest - len(each.buffer) <= MAX_WAIT
        complete = min(len(each.buffer) for each in self._inputs.values() if each.is_awaited)
        yield from self._mix(max(complete, longest - MAX_WAIT))

    def _mix(self, count: int) -> Iterator[Sound]:
        # The sounds are kept short, because their consumers look only at the time at which each one starts.
        while count > 0 and self._position is not None:
            length = min(count, MIX_RATE // 25)
            total = _sum_of_distinct([track.pop(length) for track in self._inputs.values()])
            self._gain = min(self._gain, FULL_SCALE / max(int(np.abs(total).max()), 1))
            t_ns = self._position * SECOND // MIX_RATE
            self._position, count = self._position + length, count - length
            self._has_mixed = True
            yield Sound((total * self._gain).astype(np.int16), MIX_RATE, t_ns)


class _TrackInput:
    """One track's decoder, and its buffer of samples that are not mixed yet."""

    def __init__(self, track: av.AudioStream, is_stereo: bool) -> None:
        self.buffer = silence(0, is_stereo)
        self.is_awaited = True
        self.has_started = False
        self._track = track
        self._is_stereo = is_stereo
        self._converter: tuple[object, av.AudioResampler] | None = None
        self._resampler = Resampler(MIX_RATE, is_stereo)
        self._next_ns = 0

    def decode(self, packet: "av.Packet[Any]") -> Iterator[Sound]:
        try:
            for frame in self._track.decode(packet):
                audio_format = (frame.format.name, frame.layout.name, frame.sample_rate)
                if self._converter is None or self._converter[0] != audio_format:
                    layout = layout_name(frame.layout.nb_channels > 1)
                    self._converter = (audio_format, av.AudioResampler("s16", layout, frame.sample_rate))
                frame_ns = timestamp_ns(frame, frame.pts)
                self._next_ns = self._next_ns if frame_ns is None else frame_ns
                for converted in self._converter[1].resample(frame):
                    yield Sound(frame_samples(converted), converted.sample_rate, self._next_ns)
                    self._next_ns += converted.samples * SECOND // converted.sample_rate
        except av.FFmpegError:
            return

    def append(self, sound: Sound, offset: int) -> None:
        """Adds a sound to the buffer. `offset` is where it starts, in samples from the start of the buffer."""
        gap = offset - len(self.buffer)
        gap = 0 if abs(gap) <= JITTER and self.has_started else gap
        samples = self._resampler.samples_of(sound)[max(-gap, 0) :]
        self.buffer = np.concatenate([self.buffer, silence(max(gap, 0), self._is_stereo), samples])
        self.is_awaited = self.has_started = True

    def delay(self, count: int) -> None:
        if self.has_started:
            self.buffer = np.concatenate([silence(count, self._is_stereo), self.buffer])

    def pop(self, count: int) -> np.ndarray:
        samples, self.buffer = self.buffer[:count], self.buffer[count:]
        return np.concatenate([samples, silence(count - len(samples), self._is_stereo)])


def _sum_of_distinct(pieces: Sequence[np.ndarray]) -> np.ndarray:
    return np.asarray(np.sum(list({piece.tobytes(): piece for piece in pieces}.values()), axis=0, dtype=np.int32))
