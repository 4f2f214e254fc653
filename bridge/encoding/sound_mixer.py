"""Mixes the apps' own sound into the cameras' sound."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.encoding.sound_track import JITTER_SAMPLES, RATE
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.media.frames import Sound
from nreal_observer.devices.media.resampling import Resampler

PIECE_SAMPLES = RATE // 10


@dataclass
class _Track:
    """Stereo pieces of sound, each with the number of its first sample. Jitter in their times is removed."""

    resampler: Resampler = field(default_factory=lambda: Resampler(RATE, is_stereo=True))
    pieces: deque[tuple[int, NDArray[np.int16]]] = field(default_factory=deque)
    end: int = -(1 << 62)
    has_ended: bool = False

    def add(self, sound: Sound) -> None:
        samples, start = self.resampler.samples_of(sound), sound.t_ns * RATE // SECOND
        if abs(start - self.end) <= JITTER_SAMPLES:
            start = self.end
        samples, start = samples[max(self.end - start, 0) :], max(start, self.end)
        if len(samples):
            self.pieces.append((start, samples))
            self.end = start + len(samples)

    def add_to(self, total: NDArray[np.int32], first: int) -> None:
        """Adds its part of the samples from `first` on, and forgets what lies before their end."""
        last = first + len(total)
        while self.pieces and self.pieces[0][0] < last:
            start, samples = self.pieces[0]
            part = samples[max(first - start, 0) : last - start]
            total[(at := max(start - first, 0)) : at + len(part)] += part
            if start + len(samples) > last:
                return
            self.pieces.popleft()


class SoundMixer:
    """Adds up tracks that arrive at different times. Until an app sends sound, the cameras' passes unchanged.

    The apps' sound waits for the cameras' for `camera_wait_s`. Once that has been heard, it waits for `backlog_wait_s`,
    because a phone in a Wi-Fi gap sends its sound later. The cameras' sound waits `app_wait_s` for an app's.
    """

    def __init__(self, camera_wait_s: float, backlog_wait_s: float, app_wait_s: float = 0.4) -> None:
        self._app_wait = round(app_wait_s * RATE)
        self._wait, self._backlog_wait = round(camera_wait_s * RATE), round(backlog_wait_s * RATE)
        self._camera = _Track()
        self._apps: dict[int, _Track] = {}
        self._mixed = -(1 << 62)

    def add_camera(self, sound: Sound) -> list[Sound]:
        self._wait = self._backlog_wait
        if not self._apps:
            self._mixed = self._camera.end = sound.end_ns * RATE // SECOND
            return [sound]
        self._camera.add(sound)
        return self._mix_due()

    def add_app(self, sender: int, sound: Sound) -> list[Sound]:
        if sender not in self._apps:
            self._apps[sender] = _Track()
        self._apps[sender].add(sound)
        return self._mix_due()

    def end_app(self, sender: int) -> None:
        """Says that an app sends no more, so that nothing waits for it."""
        if track := self._apps.get(sender):
            track.has_ended = True

    def give_up_before(self, t_ns: int) -> list[Sound]:
        """Returns the sound up to this time, without whatever has not come."""
        return list(
            self._mix_until(min(t_ns * RATE // SECOND, max((one.end for one in self._apps.values()), default=0)))
        )

    def flush(self) -> list[Sound]:
        """Returns the remaining sound, once no more can come."""
        return list(self._mix_until(max(track.end for track in (self._camera, *self._apps.values()))))

    def _mix_due(self) -> list[Sound]:
        apps = self._apps.values()
        newest = max(track.end for track in (self._camera, *apps))
        slowest = min((track.end for track in apps if not track.has_ended), default=newest)
        until = min(max(slowest, newest - self._app_wait), max(self._camera.end, newest - self._wait))
        mixed = list(self._mix_until(until))
        if self._camera.end <= self._mixed or any(not track.has_ended for track in apps):
            self._apps = {sender: track for sender, track in self._apps.items() if track.pieces or not track.has_ended}
        return mixed

    def _mix_until(self, until: int) -> Iterator[Sound]:
        tracks = [self._camera, *self._apps.values()]
        while (
            first := max(self._mixed, min((one.pieces[0][0] for one in tracks if one.pieces), default=until))
        ) < until:
            total = np.zeros((min(until - first, PIECE_SAMPLES), 2), np.int32)
            for track in tracks:
                track.add_to(total, first)
            self._mixed = first + len(total)
            yield Sound(total.clip(-32768, 32767).astype(np.int16), RATE, -(-first * SECOND // RATE))
