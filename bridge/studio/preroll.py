"""Buffers a phone's frames since its last key frame, because a take that starts between two needs them all."""

from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.devices.phone.packets import Video

MAX_BYTES = 32 << 20


class PrerollBuffer:
    def __init__(self, camera: int) -> None:
        self._camera = camera
        self._frames: list[tuple[Video, bytes]] = []
        self._bytes = 0
        self._take: TakeWriter | None = None
        self._stored = 0  # how many of the frames that take has

    def add(self, header: Video, payload: bytes) -> None:
        if header.key or self._bytes > MAX_BYTES:
            self._frames, self._bytes, self._stored = [], 0, 0
        self._frames.append((header, payload))
        self._bytes += len(payload)

    def store(self, take: TakeWriter) -> None:
        """Gives the take the newest frame, and those before it that the take lacks."""
        for header, payload in self._frames[self._stored if take is self._take else 0 :]:
            take.add_phone_frame(self._camera, header, payload)
        self._take, self._stored = take, len(self._frames)
