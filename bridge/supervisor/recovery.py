"""What the main process remembers, so that a relay or a studio that crashed can go on where it left off."""

from collections import defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc.events import Event, RelayReady, StudioReady, StudioStatus
from nreal_observer.bridge.ipc.processes import RELAY, STUDIO
from nreal_observer.bridge.ipc.relay_memory import RelayMemory
from nreal_observer.bridge.ipc.settings import RecordingPlan, Settings
from nreal_observer.bridge.take.folder import take_beside

MAX_CRASHES, CRASH_WINDOW_S = 4, 60.0


class Recovery:
    """Keeps the settings for the next child up to date, and decides on restarts. Only the main thread uses it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.generation = 0  # how many relays have crashed
        self.studio_status: StudioStatus | None = None
        self._whole_job_path = settings.record.path if settings.record else None
        self._has_been_ready: set[str] = set()
        self._crashed_at: dict[str, list[float]] = defaultdict(list)
        self._first_segments: dict[Path, Path] = {}  # by the path of a later segment

    @property
    def is_recording(self) -> bool:
        return self.studio_status is not None and self.studio_status.recording is not None

    def on_event(self, event: Event) -> None:
        settings = self.settings
        match event:
            case RelayReady(sharing, discovery, bus):
                self._has_been_ready.add(RELAY)
                addresses = replace(settings.addresses, sharing_port=sharing, discovery_port=discovery, bus_port=bus)
                self.settings = replace(settings, addresses=addresses)
            case RelayMemory():
                self.settings = replace(settings, relay_memory=event)
            case StudioReady():
                self._has_been_ready.add(STUDIO)
            case StudioStatus():
                self.studio_status = event
        if settings.record and (self.is_recording or isinstance(event, Recorded)):  # it must not be started again
            self.settings = replace(self.settings, record=None)

    def on_crash(self, name: str, now_s: float) -> str | None:
        """Prepares a child's restart, and returns what to tell the user. Returns None if a restart would be no use."""
        self._crashed_at[name] = [*(at for at in self._crashed_at[name] if now_s - at < CRASH_WINDOW_S), now_s]
        if name not in self._has_been_ready or len(self._crashed_at[name]) >= MAX_CRASHES:
            return None
        if name == RELAY:
            self.generation += 1
            return "It is started again. An app with the shim returns by itself; a stock app must be restarted."
        if self.studio_status and (recording := self.studio_status.recording):
            self.studio_status = replace(self.studio_status, recording=None)
            if not recording.finishing:
                segment = replace(self._segment_after(recording.path), limit_ns=recording.limit_ns)
                self.settings = replace(self.settings, record=segment)
        plan = self.settings.record
        return f"It is started again, and the recording goes on in {plan.path}." if plan else "It is started again."

    def _segment_after(self, path: Path) -> RecordingPlan:
        first = self._first_segments.get(path, path)
        names = (first.with_stem(f"{first.stem}-{number}") for number in count(2))
        free = next(name for name in names if not (name.exists() or take_beside(name).exists()))
        self._first_segments[free] = first
        return RecordingPlan(free, take_beside(free), is_the_whole_job=first == self._whole_job_path, is_resumed=True)
