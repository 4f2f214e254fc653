"""Shows the service's reports: notices as they come, above a status that is kept up to date."""

import queue
import threading
import time
from contextlib import nullcontext, suppress
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from nreal_observer.bridge import reports

LOG_EVERY_S = 5.0  # where the output is a file or a pipe
MAX_WAITING = 1000

Row = tuple[str, str, str]  # heading, text, style


class Terminal:
    """Prints on its own thread, as selecting text in a Windows console blocks output, and must not stall a recording.

    Everything is printed as `Text`, so that a name from the network is never read as markup.
    """

    def __init__(self) -> None:
        self.ports: reports.RelayReady | None = None
        self._console = Console(highlight=False, soft_wrap=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._relay = reports.RelayStatus()
        self._studio: reports.StudioStatus | None = None
        self._is_ready = False
        self._log_due = 0.0
        self._skipped = 0
        self._waiting: queue.Queue[Text | Table | None] = queue.Queue()
        self._thread = threading.Thread(target=self._run, name="terminal", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.put(None)
        self._thread.join()

    def print(self, text: Text) -> None:
        if self._waiting.qsize() >= MAX_WAITING:
            self._skipped += 1
            return
        if self._skipped:
            self._waiting.put(Text(f"({self._skipped} lines were not shown.)"))
            self._skipped = 0
        self._waiting.put(text)

    def show(self, report: reports.Report) -> None:
        match report:
            case reports.RelayReady():
                self.ports = report
            case reports.StudioReady():
                self._is_ready = True
            case reports.Notice(text, False):
                self.print(Text(text))
            case reports.Notice(text) | reports.RecordingFailed(text):
                self.print(Text(f"Warning: {text}", "yellow"))
            case reports.Recorded() if report.frames:
                self.print(Text(self._summary(report), "bold green"))
            case reports.RelayStatus():
                self._relay = report
                self._refresh()
            case reports.StudioStatus():
                self._studio = report

    def _run(self) -> None:
        # SystemExit is how rich takes a closed pipe. The recording matters more than its status.
        with suppress(OSError, SystemExit), self._live if self._console.is_interactive else nullcontext():
            while (item := self._waiting.get()) is not None:
                if isinstance(item, Table):
                    self._live.update(item, refresh=True)
                else:
                    self._console.print(item)

    def _summary(self, recorded: reports.Recorded) -> str:
        text = f"Recorded {recorded.path}: {recorded.frames} frames, {recorded.seconds:.1f} s"
        uneven = f"; {recorded.repeated} repeated and {recorded.skipped} skipped to keep the rate"
        text += f"{uneven}." if recorded.repeated or recorded.skipped else "."
        cameras = self._studio.cameras if self._studio else ()
        for camera in (camera for camera in cameras if camera.located or camera.problem):
            name = f"Camera {camera.number}" if len(cameras) > 1 else "The camera"
            text += f" {name} was located in {camera.located} of {camera.frames} frames; {camera.dropped} dropped."
        return text + (f" Its take is {recorded.take}." if recorded.take else "")

    def _refresh(self) -> None:
        if not self._is_ready or self._waiting.qsize() > 10:
            return
        if self._console.is_interactive:
            table = Table.grid(padding=(0, 2))
            for heading, text, style in self._rows():
                table.add_row(Text(heading, "dim"), Text(text, style, overflow="fold", no_wrap=False))
            self._waiting.put(table)
        elif time.monotonic() >= self._log_due:
            self._log_due = time.monotonic() + LOG_EVERY_S
            self.print(Text(" | ".join(f"{heading}: {text}" for heading, text, _ in self._rows())))

    def _rows(self) -> list[Row]:
        rows = [_headset_row(headset) for headset in self._relay.headsets] or [("Headsets", "none yet", "yellow")]
        waiting = [headset.name for headset in self._relay.waiting if not headset.removed]
        if waiting:
            rows.append(("Waiting", f"{', '.join(waiting)}, not on air until accepted on the dashboard", "yellow"))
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


def _camera_row(camera: reports.CameraStatus, is_one_of_many: bool) -> Row:
    by_markers = f"located by {camera.markers} markers, to {camera.error_px:.1f} px"
    states = {None: "drawing", "features": "located by the room", "tripod": "located, standing still", "fading": "lost"}
    state = camera.problem or states.get(camera.basis, by_markers)
    heading = f"Camera {camera.number}" if is_one_of_many else "Camera"
    return heading, f"{camera.name}, {camera.fps:.0f} fps, {state}", "yellow" if camera.problem else "green"


def _headset_row(headset: reports.HeadsetStatus) -> Row:
    aligned = f"aligned by {reports.ALIGNMENT_BASES[headset.aligned_by]}" if headset.aligned_by else "not aligned"
    if headset.place_assumed_again:
        aligned += " (restarted, so its place is assumed again)"
    text = f"{headset.name}, {aligned}, {headset.objects} objects, {headset.rate_hz:.0f} Hz, {headset.link}"
    is_well = headset.aligned and not headset.place_assumed_again and headset.link == "ok"
    return "Headset", text, "green" if is_well else "yellow"
