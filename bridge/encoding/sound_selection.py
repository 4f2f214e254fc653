"""Chooses the camera whose sound is heard, so that the programme is silent only when no camera has sound."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat

from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.devices.media.frames import Sound

JITTER_NS = 15 * MILLISECOND  # the timestamps of consecutive sounds jitter by less than this
FAILOVER_NS = 1500 * MILLISECOND


class SoundSelector:
    """Merges the cameras' sound into one track. At each moment it prefers the lowest-numbered camera that has sound.

    A cut does not change the choice, so that it is not heard. When the chosen camera stops, the selector holds the
    other cameras' sound for `failover_ns`, because the missing sound may only be late. It then goes on with no gap.
    """

    def __init__(self, first_camera: int, failover_ns: int = FAILOVER_NS) -> None:
        self._camera = first_camera
        self._failover_ns = failover_ns
        self._queues: dict[int, deque[Sound]] = defaultdict(deque)
        self._until_ns = -(1 << 62)

    def add(self, camera: int, sound: Sound) -> list[Sound]:
        """Adds a camera's sound, and returns the sounds that are now chosen, in order of time."""
        self._queues[camera].append(sound)
        return list(self._select(self._failover_ns))

    def flush(self) -> list[Sound]:
        """Returns the remaining sounds, once no more sound can come."""
        return list(self._select(0))

    def _select(self, failover_ns: int) -> Iterator[Sound]:
        while True:
            for queue in self._queues.values():
                while queue and queue[0].end_ns <= self._until_ns:
                    queue.popleft()
            queues = {camera: queue for camera, queue in self._queues.items() if queue}
            if not queues:
                return
            held_ns = max(sum(sound.end_ns - sound.t_ns for sound in queue) for queue in queues.values())
            if self._camera not in queues and held_ns < failover_ns:
                return
            next_ns = max(self._until_ns, min(queue[0].t_ns for queue in queues.values()))
            # Another camera takes over only with sound that leaves no hole.
            self._camera = min(
                camera
                for camera, queue in queues.items()
                if queue[0].t_ns <= next_ns + JITTER_NS * (camera == self._camera)
            )
            sound = queues[self._camera].popleft()
            self._until_ns = sound.end_ns
            yield sound


def select_sounds(streams: Sequence[Iterable[Sound]]) -> Iterator[Sound]:
    """Merges stored sound, whose streams are on one timeline and in order of preference."""
    selector = SoundSelector(0)
    numbered = [zip(repeat(number), stream, strict=False) for number, stream in enumerate(streams)]
    for number, sound in heapq.merge(*numbered, key=lambda pair: pair[1].t_ns):
        yield from selector.add(number, sound)
    yield from selector.flush()
