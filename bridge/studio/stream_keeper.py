"""Stores a phone's frames while a recording runs, starting from the key frame before it."""

import threading
from collections.abc import Callable
from pathlib import Path

import av

from nreal_observer.bridge.outputs.camera_store import CameraStore
from nreal_observer.bridge.outputs.files import cannot_write
from nreal_observer.devices.phone.packets import Video

MAX_LEAD_IN_BYTES = 32 << 20


class StreamKeeper:
    """A failure here is reported, and costs the composited recording nothing."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._lock = threading.Lock()
        self._lead_in: list[tuple[Video, bytes]] = []
        self._lead_in_bytes = 0
        self._store: tuple[Path, CameraStore] | None = None

    def add(self, header: Video, payload: bytes) -> None:
        with self._lock:
            self._lead_in.append((header, payload))
            self._lead_in_bytes += len(payload)
            if self._lead_in_bytes > MAX_LEAD_IN_BYTES:
                self._forget(len(self._lead_in))
            self._write([(header, payload)])

    def shown(self, header: Video) -> None:
        """The studio has reached this frame. A recording that starts now needs nothing before its key frame."""
        if header.key:
            with self._lock:
                self._forget(next((at for at, (kept, _) in enumerate(self._lead_in) if kept is header), 0))

    def keep_in(self, folder: Path | None) -> None:
        with self._lock:
            store, self._store = self._store, None
            try:
                if store:
                    store[1].close()
                if folder:
                    self._store = (folder, CameraStore(folder))
            except (OSError, av.FFmpegError) as error:
                self._warn(str(cannot_write(folder or (store[0] if store else Path()), error)))
            self._write(self._lead_in)

    def _forget(self, count: int) -> None:
        self._lead_in_bytes -= sum(len(payload) for _, payload in self._lead_in[:count])
        del self._lead_in[:count]

    def _write(self, frames: list[tuple[Video, bytes]]) -> None:
        if self._store is None:
            return
        folder, store = self._store
        try:
            for header, payload in frames:
                store.write(header, payload)
        except (OSError, av.FFmpegError) as error:
            self._warn(f"The phone's own stream is no longer being kept. {cannot_write(folder, error)}")
            self._store = None
            store.abandon()
