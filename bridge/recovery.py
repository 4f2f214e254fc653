"""What the main process remembers, so that a relay or a studio that crashed can go on where it left off."""

from collections import defaultdict
from dataclasses import replace
from itertools import count
from pathlib import Path

from nreal_observer.bridge import orders
from nreal_observer.bridge.relay.memory import RelayMemory
from nreal_observer.bridge.reports import RelayReady, Report, StudioReady, StudioStatus
from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.take.folder import take_beside

RELAY, STUDIO = "relay", "studio"
MAX_CRASHES, WITHIN_S = 4, 60.0


class Recovery:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.generation = 0  # of the relay
        self.ports: RelayReady | None = None
        self.studio: StudioStatus | None = None
        self._relay_memory = settings.relay_memory
        self._has_been_ready: set[str] = set()
        self._crashed_at: dict[str, list[float]] = defaultdict(list)
        self._next_recording = settings.record
        self._first_segments: dict[Path, Path] = {}

    def hear_order(self, order: object) -> None:
        match order:
            case orders.SetScene(scene):
                self.settings = replace(self.settings, scene=scene)
            case orders.SetNudges(nudges):
                self.settings = replace(self.settings, nudges=nudges)

    def hear_report(self, report: Report) -> None:
        match report:
            case RelayReady(sharing, discovery, bus, _):
                self.ports = report
                self._has_been_ready.add(RELAY)
                taken = replace(self.settings.addresses, sharing_port=sharing, discovery_port=discovery, bus_port=bus)
                self.settings = replace(self.settings, addresses=taken)
            case RelayMemory():
                self._relay_memory = report
            case StudioReady():
                self._has_been_ready.add(STUDIO)
            case StudioStatus():
                self.studio = report
                if report.recording:
                    self._next_recording = None

    @property
    def is_recording(self) -> bool:
        return self.studio is not None and self.studio.recording is not None

    def relay_settings(self) -> Settings:
        return replace(self.settings, relay_memory=self._relay_memory)

    def studio_settings(self) -> Settings:
        return replace(self.settings, record=self._next_recording)

    def standing_orders(self, name: str) -> list[object]:
        if name == RELAY:
            return [orders.SetRecording(self.is_recording)]
        return [orders.FollowFeed(self.ports.feed_port)] if self.ports else []

    def after_crash(self, name: str, now_s: float) -> str | None:
        """What to tell the user. None if starting it again would be no use."""
        self._crashed_at[name] = [*(at for at in self._crashed_at[name] if now_s - at < WITHIN_S), now_s]
        if name not in self._has_been_ready or len(self._crashed_at[name]) >= MAX_CRASHES:
            return None
        if name == RELAY:
            self.generation += 1
            return "It is started again. An app with the shim returns by itself; a stock app must be restarted."
        recording = self.studio.recording if self.studio else None
        if self.studio and recording:
            self.studio = replace(self.studio, recording=None)
            if not recording.finishing:
                self._next_recording = self._segment_after(recording.path)
        going_on = f", and the recording goes on in {self._next_recording.path}" if self._next_recording else ""
        return f"It is started again{going_on}."

    def _segment_after(self, path: Path) -> orders.StartRecording:
        first = self._first_segments.get(path, path)
        names = (first.with_stem(f"{first.stem}-{number}") for number in count(2))
        free = next(name for name in names if not (name.exists() or take_beside(name).exists()))
        self._first_segments[free] = first
        is_the_whole_job = self.settings.record is not None and self.settings.record.path == first
        return orders.StartRecording(free, take_beside(free), is_the_whole_job=is_the_whole_job)
