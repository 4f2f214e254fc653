"""Decides when a phone's stream cannot be decoded, as opposed to having one damaged frame. No I/O."""

from typing import NamedTuple

from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.devices.phone.packets import Video

# One damaged frame costs the frames up to the next key frame, and the page sends one of those each second.
MAX_FAILING_NS = 1200 * MILLISECOND
SUCCESSES_TO_RECOVER = 3  # more than one, because a stream of which only the key frames decode is of no use


class Undecodable(NamedTuple):
    """A stream that cannot be decoded, and the capture time of its newest frame that failed."""

    codec: str
    t_ns: int


class DecodeMonitor:
    """Follows whether each frame was decoded. `undecodable` is set for as long as the stream is of no use."""

    def __init__(self) -> None:
        self.undecodable: Undecodable | None = None
        self._codec = ""
        self._has_worked = False
        self._successes = 0
        self._failing_since_ns: int | None = None

    def add(self, header: Video, is_decoded: bool) -> None:
        if header.codec != self._codec:
            self._codec, self._has_worked, self._failing_since_ns, self.undecodable = header.codec, False, None, None
        self._successes = self._successes + 1 if is_decoded else 0
        if is_decoded:
            self._has_worked = True
            if self._successes >= SUCCESSES_TO_RECOVER:
                self._failing_since_ns = self.undecodable = None
            return
        if self._failing_since_ns is None:
            self._failing_since_ns = header.t_ns
        if self.undecodable or header.t_ns - self._failing_since_ns > MAX_FAILING_NS:
            self.undecodable = Undecodable(header.codec, header.t_ns)

    def add_rejected_key_frame(self, header: Video) -> None:
        """Counts a key frame that failed. A codec that has never worked is undecodable at once."""
        self.add(header, is_decoded=False)
        if not self._has_worked:
            self.undecodable = Undecodable(header.codec, header.t_ns)
