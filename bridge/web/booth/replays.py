"""Decides which recent clip the audience's screens replay. All the screens show the same one."""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from nreal_observer.calibration.base.units import SECOND

RECENT_CLIPS = 5
MIN_CLIP_S = 2.0
PAUSE_NS = 3 * SECOND  # of the live picture, before each replay
LOADING_NS = SECOND  # a screen starts a clip this much later, at the most


class Clip(NamedTuple):
    path: Path
    seconds: float


class Replay(NamedTuple):
    """One showing of a clip. Its id gives the clip only for as long as the showing lasts."""

    id: str
    clip: Clip
    began_ns: int


class Replays:
    """Plays the recent clips in turn while the booth is idle, starting with the newest."""

    def __init__(self, new_id: Callable[[], str]) -> None:
        self.clips: deque[Clip] = deque(maxlen=RECENT_CLIPS)  # the newest first
        self.current: Replay | None = None
        self._new_id = new_id
        self._next = 0
        self._due_ns: int | None = None

    def add(self, clip: Clip) -> None:
        if clip.seconds >= MIN_CLIP_S:
            self.clips.appendleft(clip)
            self._next = 0

    def remove(self, path: Path) -> None:
        self.clips = deque((clip for clip in self.clips if clip.path != path), RECENT_CLIPS)
        if self.current and self.current.clip.path == path:
            self.current = self._due_ns = None

    def update(self, now_ns: int, may_play: bool) -> None:
        if not (may_play and self.clips):
            self.current = self._due_ns = None
        elif self._due_ns is None or (self.current and now_ns >= self._due_ns):
            self.current, self._due_ns = None, now_ns + PAUSE_NS
        elif now_ns >= self._due_ns:
            index = self._next % len(self.clips)
            self.current, self._next = Replay(self._new_id(), self.clips[index], now_ns), index + 1
            self._due_ns = now_ns + round(self.current.clip.seconds * SECOND) + LOADING_NS
