"""Remembers what went wrong in a recording and how it ended, so that every page can say so, whoever ended it."""

import os
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc import events
from nreal_observer.bridge.ipc.processes import STUDIO

# "laptop" is the dashboard or any other HTTP client. "service" is Ctrl-C, the end of the run, or a failure.
EndedBy = Literal["laptop", "phone", "app", "booth", "limit", "service"]

NO_PICTURE = "No picture came while recording, so there is no file."
CRASHED = "The studio process ended unexpectedly. What was recorded until then is kept."
GOES_ON = "The recording goes on in a second file."
MAX_WARNINGS = 20  # of one recording. The oldest are dropped


class Stopper(NamedTuple):
    """Who asks for a recording to end."""

    kind: EndedBy
    camera: int | None = None  # of a phone


@dataclass(frozen=True)
class RecordingOutcome:
    """How a recording ended. Only `recorded` names a folder, so a phone may be shown the rest."""

    number: int  # counts the recordings of this run, so that a page can tell a new outcome from one it has shown
    name: str
    state: Literal["saved", "failed"]
    seconds: float
    missing_s: float
    reason: str | None  # why it failed
    ended_by: EndedBy
    ended_by_camera: int | None
    recorded: Recorded | None  # None if its file could not be completed
    warnings: tuple[str, ...] = ()  # that came while it ran


class OutcomeTracker:
    """Follows the service's events, and keeps the outcome of the last recording."""

    def __init__(self, folder: Path) -> None:
        self.last: RecordingOutcome | None = None
        self._folder = folder
        self._running: events.RecordingStatus | None = None  # kept until its outcome comes
        self._stopper: Stopper | None = None
        self._warnings: deque[str] = deque(maxlen=MAX_WARNINGS)
        self._is_starting = False  # a warning from opening the files may come before the first status

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warnings that have come during the running recording, oldest first."""
        return tuple(self._warnings)

    def on_start_request(self) -> None:
        if not self._running:
            self._warnings.clear()
            self._is_starting = True

    def on_stop_request(self, stopper: Stopper) -> None:
        if self._running and not self._running.finishing:
            self._stopper = self._stopper or stopper

    def on_event(self, event: events.Event) -> None:
        running = self._running
        match event:
            case events.StudioStatus(recording=recording) if recording:
                self._running, self._is_starting = recording, False
            case events.Notice(text, True) if running or self._is_starting:
                if (warning := self.without_folders(text)) not in self._warnings:
                    self._warnings.append(warning)
            case Recorded():
                self._end(event, None if event.frames else NO_PICTURE)
            case events.RecordingFailed(text) | events.Failed(text) if running:
                self._end(running, self.without_folders(text))
            case events.ChildEnded(name) if running and name == STUDIO:
                self._end(running, CRASHED if running.finishing else f"{CRASHED} {GOES_ON}")

    def without_folders(self, text: str) -> str:
        """Returns a message with the recordings' folder left out of its paths."""
        folders = [self._folder, *([self._running.path.parent] if self._running else [])]
        spellings = {str(one) for folder in folders for one in (folder, folder.absolute()) if one.name}
        for spelling in sorted(spellings, key=len, reverse=True):
            text = text.replace(spelling + os.sep, "")
        return text

    def _end(self, ended: Recorded | events.RecordingStatus, reason: str | None) -> None:
        limit_ns = self._running.limit_ns if self._running else None
        is_at_limit = limit_ns is not None and time.perf_counter_ns() >= limit_ns
        stopper = self._stopper or Stopper("limit" if is_at_limit else "service")
        number = self.last.number + 1 if self.last else 1
        state: Literal["saved", "failed"] = "failed" if reason else "saved"
        recorded = ended if isinstance(ended, Recorded) else None
        missing_s = recorded.missing_s if recorded else 0.0
        self.last = RecordingOutcome(
            number, ended.path.name, state, ended.seconds, missing_s, reason, *stopper, recorded, self.warnings
        )
        self._running = self._stopper = None
        self._warnings.clear()
