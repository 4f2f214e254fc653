"""Shows the service's events in the terminal: notices as they come, above a status table that is kept up to date."""

import queue
import threading
import time
from contextlib import nullcontext, suppress
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from nreal_observer.bridge.cli.event_logger import EventLogger
from nreal_observer.bridge.cli.take_counts import TakeCounts
from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc import events

STATUS_LINE_EVERY_S = 5.0  # when the output is a file or a pipe, which cannot show a live table
MAX_QUEUED = 1000

Row = tuple[str, str, str]  # heading, text, style


class Terminal:
    """Prints and logs the service's events.

    It prints on its own thread, because selecting text in a Windows console blocks output, which must not stall a
    recording. Everything is printed as `Text`, so that a name from the network is never read as markup.
    """

    def __init__(self) -> None:
        self.ports: events.RelayReady | None = None
        self._console = Console(highlight=False, soft_wrap=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._relay = events.RelayStatus()
        self._studio: events.StudioStatus | None = None
        self._event_logger = EventLogger()
        self._take_counts = TakeCounts()
        self._is_ready = False
        self._status_line_due_s = 0.0
        self._skipped = 0
        self._queue: queue.Queue[Text | Table | None] = queue.Queue()
        self._thread = threading.Thread(target=self._print_queued, name="terminal", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._queue.put(None)
        self._thread.join()

    def print(self, text: Text) -> None:
        """Queues text to print. If the terminal is too far behind, it drops the text and counts it."""
        if self._queue.qsize() >= MAX_QUEUED:
            self._skipped += 1
            return
        if self._skipped:
            self._queue.put(Text(f"({self._skipped} lines were not shown.)"))
            self._skipped = 0
        self._queue.put(text)

    def show(self, event: events.Event) -> None:
        """Logs an event, and prints it or updates the status."""
        self._event_logger.on_event(event)
        match event:
            case events.RelayReady():
                self.ports = event
            case events.StudioReady():
                self._is_ready = True
            case events.Notice(text, False):
                self.print(Text(text))
            case events.Notice(text) | events.RecordingFailed(text):
                self.print(Text(f"Warning: {text}", "yellow"))
            case Recorded() if event.frames:
                self.print(Text(self._summary(event), "bold green"))
            case events.RelayStatus():
                self._relay = event
                self._show_status()
            case events.StudioStatus():
                self._studio = event
                self._take_counts.on_status(event)

    def _print_queued(self) -> None:
        # rich raises SystemExit on a closed pipe. The recording must go on without its status.
        with suppress(OSError, SystemExit), self._live if self._console.is_interactive else nullcontext():
            while (item := self._queue.get()) is not None:
                if isinstance(item, Table):
                    self._live.update(item, refresh=True)
                else:
                    self._console.print(item)

    def _summary(self, recorded: Recorded) -> str:
        text = f"Recorded {recorded.path}: {recorded.frames} frames, {recorded.seconds:.1f} s"
        uneven = f"; {recorded.repeated} repeated and {recorded.skipped} skipped to keep the rate"
        text += f"{uneven}." if recorded.repeated or recorded.skipped else "."
        text = " ".join([text, *self._take_counts.sentences()])
        return text + (f" Its take is {recorded.take}." if recorded.take else "")

    def _show_status(self) -> None:
        if not self._is_ready or self._queue.qsize() > 10:
            return
        if self._console.is_interactive:
            table = Table.grid(padding=(0, 2))
            for heading, text, style in self._rows():
                table.add_row(Text(heading, "dim"), Text(text, style, overflow="fold", no_wrap=False))
            self._queue.put(table)
        elif time.monotonic() >= self._status_line_due_s:
            self._status_line_due_s = time.monotonic() + STATUS_LINE_EVERY_S
            self.print(Text(" | ".join(f"{heading}: {text}" for heading, text, _ in self._rows())))

    def _rows(self) -> list[Row]:
        rows = [_headset_row(headset) for headset in self._relay.headsets] or [("Headsets", "none yet", "yellow")]
        waiting = [headset.name for headset in self._relay.waiting if not headset.removed]
        if waiting:
            rows.append(("Waiting", f"{', '.join(waiting)}, not on air until accepted on the dashboard", "yellow"))
        if self._relay.locked:
            rows.append(("Locked", "new headsets are refused until you unlock on the dashboard", "yellow"))
        rows += [("Refused", mismatch.problem, "yellow") for mismatch in self._relay.key_mismatches]
        drops = f"{self._relay.feed_dropped} poses; {self._relay.values_replaced} relayed values replaced by newer ones"
        if (studio := self._studio) and studio.cameras:
            rows += [_camera_row(camera, len(studio.cameras) > 1) for camera in studio.cameras]
            rows += [
                ("Output", ", ".join(filter(None, (one.name, one.state, one.reason))), "") for one in studio.outputs
            ]
            if studio.is_quality_lowered:
                rows.append(("Quality", f"lowered to {studio.quality}", "yellow"))
            if studio.recording:
                rows.append(("Recording", f"{studio.recording.path}, {studio.recording.seconds:.0f} s", "red"))
            drops = f"{sum(camera.dropped for camera in studio.cameras)} frames, {drops}"
        return [*rows, ("Dropped", drops, "")]


def _camera_row(camera: events.CameraStatus, is_one_of_many: bool) -> Row:
    by_markers = f"located by {camera.markers} markers, to {camera.error_px:.1f} px"
    states = {
        None: "drawing",
        "features": "located by the room",
        "webxr": "located by WebXR",
        "tripod": "located, standing still",
        "fading": "lost",
    }
    state = camera.problem or states.get(camera.basis, by_markers)
    heading = f"Camera {camera.number}" if is_one_of_many else "Camera"
    return heading, f"{camera.name}, {camera.fps:.0f} fps, {state}", "yellow" if camera.problem else "green"


def _headset_row(headset: events.HeadsetStatus) -> Row:
    aligned = f"aligned by {events.ALIGNMENT_BASES[headset.aligned_by]}" if headset.aligned_by else "not aligned"
    if headset.place_assumed_again:
        aligned += " (restarted, so its place is assumed again)"
    objects = "1 object" if headset.objects == 1 else f"{headset.objects} objects"
    text = f"{headset.name}, {aligned}, {objects}, {headset.rate_hz:.0f} Hz, {headset.link}"
    text += ", worn" if headset.is_worn else ""
    is_ok = headset.aligned and not headset.place_assumed_again and headset.link == "ok"
    return "Headset", text, "green" if is_ok else "yellow"
