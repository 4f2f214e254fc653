"""What waits to be sent to one server."""

import threading
from collections import deque

from nreal_observer.bridge.outputs.live.programme import Piece


class Backlog:
    """A reader always starts, and after a loss goes on, at a key frame. Adding never waits for the reader."""

    def __init__(self, max_frames: int) -> None:
        self.dropped = 0
        self._max_frames = max_frames
        self._pieces: deque[Piece] = deque()
        self._changed = threading.Condition()
        self._needs_start = True
        self._has_started = False
        self._is_read = False
        self._has_ended = False

    def add(self, piece: Piece) -> None:
        with self._changed:
            is_full = sum(waiting.frames for waiting in self._pieces) >= self._max_frames
            if is_full or (piece.can_start and not self._is_read):
                self._drop()
            self._needs_start &= not piece.can_start
            self._has_started |= piece.can_start
            if not self._needs_start:
                self._pieces.append(piece)
                self._changed.notify_all()
            elif self._has_started:  # until then the encoder is only filling
                self.dropped += piece.frames

    def attach(self) -> None:
        with self._changed:
            self._is_read = True

    def take(self) -> Piece | None:
        """Waits. None once the reader is detached, or all has been taken after the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._pieces or self._has_ended or not self._is_read)
            return self._pieces.popleft() if self._pieces and self._is_read else None

    def detach(self) -> None:
        with self._changed:
            self._is_read = False
            self._drop()
            self._changed.notify_all()

    def end(self) -> None:
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def _drop(self) -> None:
        self.dropped += sum(piece.frames for piece in self._pieces)
        self._pieces.clear()
        self._needs_start = True
