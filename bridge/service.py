"""The main process: starts the relay and the studio, passes their reports on, restarts them, and ends them in order."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait

from nreal_observer.bridge import orders
from nreal_observer.bridge.processes import STOP, Child
from nreal_observer.bridge.recovery import RELAY, STUDIO, Recovery
from nreal_observer.bridge.reports import Failed, Finished, Notice, RelayReady, RelayStatus, Report, StudioStatus
from nreal_observer.bridge.scene_watcher import SceneWatcher
from nreal_observer.bridge.settings import Settings
from nreal_observer.calibration.errors import UserError

STOP_PATIENCE_S = 20.0
HUNG_AFTER_S = 90.0  # both report four times a second, except while they load a model or finish a file
WATCH_EVERY_S = 0.5


class Service:
    def __init__(
        self,
        settings: Settings,
        on_report: Callable[[Report], None],
        phone_ports: dict[int, int] | None = None,
        watcher: SceneWatcher | None = None,
    ) -> None:
        self._phone_ports = phone_ports or {}
        self._recovery = Recovery(settings)
        self._on_report = on_report
        self._watcher = watcher
        self._children: dict[str, Child] = {}
        self._silent_s: dict[str, float] = {}  # from its first status, as it may first have to download a model
        self._watched_at = time.monotonic()
        self._is_recording = False  # as the relay was last told
        self._stopping = False
        self._failure: str | None = None

    def run(self) -> None:
        """Returns when the work is done or on Ctrl-C, with any recording finished and no process left."""
        with self._stopping_on_signals():
            try:
                self._start(STUDIO)  # first, as it takes longer
                self._start(RELAY)
                while not self._stopping:
                    self._read_reports()
                    self._watch()
            finally:
                self._stopping = True
                for name in (STUDIO, RELAY):  # the studio needs poses up to its last frame
                    self._stop(name)
        if self._failure:
            raise UserError(self._failure)

    def order(self, order: orders.RelayOrder | orders.StudioOrder) -> None:
        """May be called from any thread."""
        self._recovery.hear_order(order)
        for name, kinds in ((RELAY, orders.RelayOrder), (STUDIO, orders.StudioOrder)):
            if isinstance(order, kinds) and (child := self._children.get(name)):
                child.order(order)

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        numbers = [
            getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
        ]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
            numbers.remove(signal.SIGHUP)  # under nohup
        received = set()

        def stop(number: int, _: object) -> None:
            received.add(number)
            self._stopping = True

        earlier = {number: signal.signal(number, stop) for number in numbers}
        try:
            yield
        finally:
            if signal.SIGINT in received:  # a second Ctrl-C must not interrupt the rest of the shutdown
                earlier[signal.SIGINT] = signal.SIG_IGN
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _start(self, name: str) -> None:
        recovery, module = self._recovery, f"nreal_observer.bridge.{name}.process"
        if name == RELAY:
            child = Child(name, module, recovery.relay_settings(), recovery.generation)
        else:
            child = Child(name, module, recovery.studio_settings(), self._phone_ports, recovery.studio, uses_video=True)
        self._children[name] = child
        self._silent_s.pop(name, None)
        for order in recovery.standing_orders(name):
            child.order(order)

    def _watch(self) -> None:
        if time.monotonic() - self._watched_at < WATCH_EVERY_S:
            return
        self._watched_at = time.monotonic()
        if self._watcher and (scene := self._watcher.poll()):
            self.order(orders.SetScene(scene))
            self._on_report(Notice("The scene has changed, and is applied.", is_warning=False))
        for name in self._children.keys() & self._silent_s.keys():
            self._silent_s[name] += WATCH_EVERY_S  # counted, so that a laptop's sleep is not taken for a hang
            if self._silent_s[name] > HUNG_AFTER_S:
                self._collect(self._children[name])

    def _read_reports(self) -> None:
        try:
            ready = wait([child.pipe for child in self._children.values()], timeout=0.1)
        except InterruptedError:  # Ctrl-C, on Windows
            return
        for child in [child for child in self._children.values() if child.pipe in ready]:
            try:
                report = child.pipe.recv()
            except (EOFError, OSError):
                self._collect(child)
            else:
                if isinstance(report, RelayStatus | StudioStatus):
                    self._silent_s[child.name] = 0.0
                self._handle(report)

    def _handle(self, report: Report) -> None:
        if isinstance(report, Failed):
            self._failure = self._failure or report.text
        if isinstance(report, Failed | Finished):
            self._stopping = True
        self._recovery.hear_report(report)
        if self._recovery.is_recording != self._is_recording:
            self._is_recording = not self._is_recording
            self.order(orders.SetRecording(self._is_recording))
        self._on_report(report)
        if isinstance(report, RelayReady):
            self.order(orders.FollowFeed(report.feed_port))

    def _stop(self, name: str) -> None:
        if child := self._children.get(name):
            child.order(STOP)
        deadline = time.monotonic() + STOP_PATIENCE_S
        while name in self._children and time.monotonic() < deadline:
            self._read_reports()
        if child and name in self._children:
            self._collect(child)

    def _collect(self, child: Child) -> None:
        del self._children[child.name]
        status = child.end()
        ending = f"The {child.name} process ended unexpectedly (status {status})."
        if status and not self._stopping and (news := self._recovery.after_crash(child.name, time.monotonic())):
            self._on_report(Notice(f"{ending} {news}"))
            self._start(child.name)
            return
        self._stopping = True
        if status and not self._failure:
            self._failure = f"{ending} What was recorded is kept."
