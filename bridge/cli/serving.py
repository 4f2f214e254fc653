"""Runs the service with its terminal and its web pages."""

import time
from dataclasses import replace

from nreal_observer.bridge.cli.greeting import greeting
from nreal_observer.bridge.cli.terminal import Terminal
from nreal_observer.bridge.headset_store import read_verdicts, save_verdict
from nreal_observer.bridge.keep_awake import MAY_SLEEP, kept_awake
from nreal_observer.bridge.relay.memory import RelayMemory
from nreal_observer.bridge.reports import HeadsetVerdict, Notice, Report, StudioReady
from nreal_observer.bridge.running import registered
from nreal_observer.bridge.scene_watcher import SceneWatcher
from nreal_observer.bridge.service import Service
from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.bridge.web.server import WebServer
from nreal_observer.calibration.errors import UserError

ADDRESS_CHECK_EVERY_S = 3.0


class Greeter:
    """Greets once the service is ready, and again if the laptop's address changes, as the QR code holds it."""

    def __init__(self, settings: Settings, options: WebOptions, terminal: Terminal, links: Links) -> None:
        self._settings, self._options, self._terminal, self._links = settings, options, terminal, links
        self._hosts: list[str] | None = None
        self._checked_at = 0.0
        self.notes: list[str] = []  # they follow the greeting, so that a start that fails prints only its error

    def hear(self, report: Report) -> None:
        if self._hosts is None and isinstance(report, StudioReady):
            self._greet()
            if self._settings.nudges:
                self.notes.append(f"The nudges saved in {self._options.nudges_file} apply.")
            for note in self.notes:
                self._terminal.show(Notice(note, is_warning=False))
        elif self._hosts is not None and time.monotonic() - self._checked_at > ADDRESS_CHECK_EVERY_S:
            self._checked_at = time.monotonic()
            if self._links.hosts() != self._hosts:
                self._terminal.show(Notice("The laptop's address has changed. A phone must scan the new code."))
                self._greet()

    def _greet(self) -> None:
        assert self._terminal.ports
        self._hosts = self._links.hosts()
        self._terminal.print(greeting(self._settings, self._terminal.ports, self._links))


def run_service(settings: Settings, options: WebOptions) -> None:
    def spread(report: Report) -> None:
        if isinstance(report, HeadsetVerdict):
            try:
                save_verdict(report.name, report.accepted)
            except UserError as error:
                spread(Notice(f"The next run will not remember headset {report.name}. {error}"))
        web.take(report)
        terminal.show(report)
        greeter.hear(report)

    with Terminal() as terminal, WebServer(settings, options, terminal.show) as web, registered(web.links.local_port):
        greeter = Greeter(settings, options, terminal, web.links)
        watcher = SceneWatcher(options.scene_file, lambda text: spread(Notice(text)))
        memory = RelayMemory()
        try:
            memory.accepted.update(read_verdicts())
        except UserError as error:
            spread(Notice(f"The headsets of earlier runs must be accepted again. {error}"))
        service = Service(replace(settings, relay_memory=memory), spread, web.phone.ports, watcher)
        web.control.order = service.order
        with kept_awake(with_screen=True) as stays_awake:
            if not stays_awake:
                greeter.notes.append(MAY_SLEEP)
            service.run()
