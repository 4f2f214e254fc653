"""Shows the service's reports: notices as they come, above a status that is kept up to date."""

import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from nreal_observer.bridge import reports
from nreal_observer.bridge.settings import Settings
from nreal_observer.devices.network import ANY_ADDRESS, LOOPBACK, network_addresses

LOG_EVERY_S = 5.0  # where the output is a file or a pipe

Row = tuple[str, str, str]  # heading, text, style


class Terminal:
    """Everything is printed as `Text`, so that a name from the network is never read as markup."""

    def __init__(self, settings: Settings, greets: bool = True) -> None:
        self._greets = greets
        self._settings = settings
        self._console = Console(highlight=False, soft_wrap=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._ports: reports.RelayReady | None = None
        self._relay = reports.RelayStatus()
        self._studio: reports.StudioStatus | None = None
        self._is_ready = False
        self._log_due = 0.0

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, report: reports.Report) -> None:
        match report:
            case reports.RelayReady():
                self._ports = report
            case reports.StudioReady():
                self._is_ready = True
                if self._greets:
                    self._greet()
            case reports.Notice(text, is_warning):
                self._say(f"Warning: {text}" if is_warning else text, "yellow" if is_warning else "")
            case reports.Recorded():
                self._say(self._summary(report), "bold green")
            case reports.RelayStatus():
                self._relay = report
                self._refresh()
            case reports.StudioStatus():
                self._studio = report

    def _say(self, text: str, style: str = "") -> None:
        try:
            self._console.file.flush()
            self._console.print(Text(text, style))
        except (OSError, SystemExit):  # how rich takes a closed pipe; the recording matters more than its status
            self._console.quiet = True

    def _greet(self) -> None:
        assert self._ports
        bind = self._settings.addresses.bind
        hosts = (network_addresses() or [LOOPBACK]) if bind == ANY_ADDRESS else [bind]
        sharing = ", ".join(f"{host}:{self._ports.sharing_port}" for host in hosts)
        self._say(f"Sharing is on {sharing}, with discovery on UDP {self._ports.discovery_port}.")
        self._say(f"The bus is on tcp://{LOOPBACK}:{self._ports.bus_port}.")
        self._say("Ready. Start the app on the glasses. Ctrl-C stops.", "bold")

    def _summary(self, recorded: reports.Recorded) -> str:
        text = f"Recorded {recorded.path}: {recorded.frames} frames, {recorded.seconds:.1f} s"
        text += f", {recorded.repeated} of them repeats." if recorded.repeated else "."
        if studio := self._studio:
            text += f" The camera was located in {studio.located} of {studio.frames} frames; {studio.dropped} dropped."
        return text

    def _refresh(self) -> None:
        if self._is_ready and self._console.is_interactive:
            table = Table.grid(padding=(0, 2))
            for heading, text, style in self._rows():
                table.add_row(Text(heading, "dim"), Text(text, style))
            self._live.update(table, refresh=True)
        elif self._is_ready and time.monotonic() >= self._log_due:
            self._log_due = time.monotonic() + LOG_EVERY_S
            self._say(" | ".join(f"{heading}: {text}" for heading, text, _ in self._rows()))

    def _rows(self) -> list[Row]:
        rows = [_headset_row(headset) for headset in self._relay.headsets] or [("Headsets", "none yet", "yellow")]
        drops = f"{self._relay.feed_dropped} poses; {self._relay.values_replaced} relayed values replaced by newer ones"
        if studio := self._studio:
            state = studio.problem or f"located by {studio.markers} markers, to {studio.error_px:.1f} px"
            rows.append(
                ("Camera", f"{studio.camera}, {studio.fps:.0f} fps, {state}", "yellow" if studio.problem else "green")
            )
            if studio.recorded_s is not None:
                rows.append(("Recording", f"{self._settings.record}, {studio.recorded_s:.0f} s", "red"))
            drops = f"{studio.dropped} frames, {drops}"
        return [*rows, ("Dropped", drops, "")]


def _headset_row(headset: reports.HeadsetStatus) -> Row:
    facts = [headset.name, "aligned" if headset.aligned else "not aligned", f"{headset.objects} objects"]
    if not headset.responding:
        facts.append("not responding")
    return "Headset", ", ".join(facts), "green" if headset.aligned and headset.responding else "yellow"
