"""Chooses the camera whose sound is heard, so that the programme is silent only when no camera has sound."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat

from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.cameras.camera import Sound

JITTER_NS = 15 * MILLISECOND  # the stamps of consecutive pieces jitter by less than this
FAILOVER_NS = 1500 * MILLISECOND


def end_of(sound: Sound) -> int:
    return sound.t_ns + len(sound.samples) * SECOND // sound.rate


class SoundSelector:
    """Merges the cameras' sound into one track. At each moment it prefers the lowest-numbered camera that has sound.

    A cut does not change the choice, so that it is not heard. When the chosen camera stops, the selector holds the
    other cameras' sound for `failover_ns`, because the missing sound may only be late. It then goes on with no gap.
    """

    def __init__(self, first_camera: int, failover_ns: int = FAILOVER_NS) -> None:
        self._camera = first_camera
        self._failover_ns = failover_ns
        self._waiting: dict[int, deque[Sound]] = defaultdict(deque)
        self._until_ns = -(1 << 62)

    def add(self, camera: int, sound: Sound) -> list[Sound]:
        """Returns the pieces that are now decided, in order of time."""
        self._waiting[camera].append(sound)
        return list(self._decide(self._failover_ns))

    def flush(self) -> list[Sound]:
        """Returns the remaining pieces, once no more sound can come."""
        return list(self._decide(0))

    def _decide(self, failover_ns: int) -> Iterator[Sound]:
        while True:
            for pieces in self._waiting.values():
                while pieces and end_of(pieces[0]) <= self._until_ns:
                    pieces.popleft()
            waiting = {camera: pieces for camera, pieces in self._waiting.items() if pieces}
            if not waiting:
                return
            held_ns = max(sum(end_of(sound) - sound.t_ns for sound in pieces) for pieces in waiting.values())
            if self._camera not in waiting and held_ns < failover_ns:
                return
            next_ns = max(self._until_ns, min(pieces[0].t_ns for pieces in waiting.values()))
            # Another camera takes over only with sound that leaves no hole.
            self._camera = min(
                camera
                for camera, pieces in waiting.items()
                if pieces[0].t_ns <= next_ns + JITTER_NS * (camera == self._camera)
            )
            sound = waiting[self._camera].popleft()
            self._until_ns = end_of(sound)
            yield sound


def select_sounds(streams: Sequence[Iterable[Sound]]) -> Iterator[Sound]:
    """Merges stored sound, whose streams are on one timeline and in order of preference."""
    selector = SoundSelector(0)
    numbered = [zip(repeat(number), stream, strict=False) for number, stream in enumerate(streams)]
    for number, sound in heapq.merge(*numbered, key=lambda pair: pair[1].t_ns):
        yield from selector.add(number, sound)
    yield from selector.flush()
