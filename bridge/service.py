"""The main process: starts the relay and the studio, passes their reports on, and ends them in order."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait

from nreal_observer.bridge.orders import RelayOrder, StudioOrder
from nreal_observer.bridge.processes import STOP, Child
from nreal_observer.bridge.reports import Failed, Finished, RelayReady, Report
from nreal_observer.bridge.settings import Settings
from nreal_observer.calibration.errors import UserError

STOP_PATIENCE_S = 20.0


class Service:
    def __init__(self, settings: Settings, on_report: Callable[[Report], None], phone_port: int = 0) -> None:
        self._phone_port = phone_port
        self._settings = settings
        self._on_report = on_report
        self._children: list[Child] = []
        self._stopping = False
        self._failure: str | None = None

    def run(self) -> None:
        """Returns when the work is done or on Ctrl-C, with any recording finished and no process left."""
        with self._stopping_on_signals():
            try:
                self._children.append(Child("relay", "nreal_observer.bridge.relay.process", self._settings))
                while not self._stopping:
                    self._read_reports()
            finally:
                self._stopping = True
                for child in self._children[::-1]:  # the studio first, as it needs poses up to its last frame
                    self._stop(child)
        if self._failure:
            raise UserError(self._failure)

    def order(self, order: RelayOrder | StudioOrder) -> None:
        """May be called from any thread."""
        for child in list(self._children):
            if child.name == ("relay" if isinstance(order, RelayOrder) else "studio"):
                child.order(order)

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        numbers = [
            getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
        ]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
            numbers.remove(signal.SIGHUP)  # under nohup
        earlier = {number: signal.signal(number, lambda *_: setattr(self, "_stopping", True)) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _read_reports(self) -> None:
        ready = wait([child.pipe for child in self._children], timeout=0.1)
        for child in [child for child in self._children if child.pipe in ready]:
            try:
                report = child.pipe.recv()
            except (EOFError, OSError):
                self._collect(child)
            else:
                self._handle(report)

    def _handle(self, report: Report) -> None:
        if isinstance(report, Failed):
            self._failure = self._failure or report.text
        if isinstance(report, Failed | Finished):
            self._stopping = True
        if isinstance(report, RelayReady) and not self._stopping:
            studio = Child(
                "studio", "nreal_observer.bridge.studio.process", self._settings, report.feed_port, self._phone_port
            )
            self._children.append(studio)
        self._on_report(report)

    def _stop(self, child: Child) -> None:
        child.order(STOP)
        deadline = time.monotonic() + STOP_PATIENCE_S
        while child in self._children and time.monotonic() < deadline:
            self._read_reports()
        if child in self._children:
            self._collect(child)

    def _collect(self, child: Child) -> None:
        self._children.remove(child)
        self._stopping = True
        if (status := child.end()) and not self._failure:
            self._failure = f"The {child.name} process ended unexpectedly (status {status}). What was recorded is kept."
