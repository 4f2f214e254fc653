"""Hands a phone's packets to the take as they come, starting from the key frame before the recording."""

import threading

import numpy as np

from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.devices.cameras.camera import Sound
from nreal_observer.devices.phone.packets import Audio, Packet, Video

MAX_LEAD_IN_BYTES = 32 << 20


def sound_of(header: Audio, payload: bytes) -> Sound:
    return Sound(np.frombuffer(payload, "<i2"), header.rate, header.t_ns)


class StreamKeeper:
    def __init__(self, camera: int, keeps_sound: bool) -> None:
        self._camera = camera
        self._keeps_sound = keeps_sound
        self._lock = threading.Lock()
        self._lead_in: list[Packet] = []
        self._lead_in_bytes = 0
        self._take: TakeWriter | None = None

    def add(self, packet: Packet) -> None:
        with self._lock:
            self._lead_in.append(packet)
            self._lead_in_bytes += len(packet.payload)
            if self._lead_in_bytes > MAX_LEAD_IN_BYTES:
                self._forget(len(self._lead_in))
            self._write(packet)

    def shown(self, key: Video) -> None:
        """The studio has reached this key frame, so a recording that starts now needs nothing before it."""
        with self._lock:
            self._forget(next((at for at, (kept, _) in enumerate(self._lead_in) if kept is key), 0))

    def keep_in(self, take: TakeWriter | None) -> None:
        with self._lock:
            self._take = take
            for packet in self._lead_in:
                self._write(packet)

    def _forget(self, count: int) -> None:
        self._lead_in_bytes -= sum(len(payload) for _, payload in self._lead_in[:count])
        del self._lead_in[:count]

    def _write(self, packet: Packet) -> None:
        header, payload = packet
        if self._take and isinstance(header, Video):
            self._take.add_phone_frame(self._camera, header, payload)
        elif self._take and isinstance(header, Audio) and self._keeps_sound:
            self._take.add_sound(self._camera, sound_of(header, payload))
