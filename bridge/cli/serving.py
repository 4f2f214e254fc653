"""Runs the service with its terminal and its web pages."""

import time

from nreal_observer.bridge.cli.greeting import greeting
from nreal_observer.bridge.cli.keep_awake import MAY_SLEEP, kept_awake
from nreal_observer.bridge.cli.setup_keeper import SetupKeeper
from nreal_observer.bridge.cli.terminal import Terminal
from nreal_observer.bridge.ipc.events import Event, HeadsetVerdict, Notice, StudioReady
from nreal_observer.bridge.ipc.processes import Children
from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.scene.watcher import SceneWatcher
from nreal_observer.bridge.storage.headset_store import read_verdicts, save_verdict
from nreal_observer.bridge.storage.instances import registered
from nreal_observer.bridge.supervisor.service import Service
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.bridge.web.server import WebServer
from nreal_observer.calibration.base.errors import UserError

ADDRESS_CHECK_EVERY_S = 3.0


class Greeter:
    """Prints the greeting once the service is ready, and again when the address in the QR code has changed."""

    def __init__(self, settings: Settings, options: WebOptions, terminal: Terminal, links: Links) -> None:
        self._settings, self._options, self._terminal, self._links = settings, options, terminal, links
        self._hosts: list[str] | None = None
        self._studio: StudioReady | None = None
        self._checked_at = 0.0
        self.notes: list[str] = []  # they follow the greeting, so that a start that fails prints only its error

    def on_event(self, event: Event) -> None:
        if self._hosts is None and isinstance(event, StudioReady):
            self._studio = event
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
        assert self._terminal.ports and self._studio
        self._hosts = self._links.hosts()
        self._terminal.print(greeting(self._settings, self._terminal.ports, self._studio, self._links))


def run_service(settings: Settings, options: WebOptions, keeper: SetupKeeper) -> None:
    """Runs the service until it ends, and passes each of its events to the web server and the terminal."""

    def dispatch(event: Event) -> None:
        if isinstance(event, HeadsetVerdict):
            try:
                save_verdict(event.name, event.accepted)
            except UserError as error:
                dispatch(Notice(f"The next run will not remember headset {event.name}. {error}"))
        keeper.on_event(event, web.phone.paired_ids, lambda text: dispatch(Notice(text)))
        web.on_event(event)
        terminal.show(event)
        greeter.on_event(event)

    children = Children()
    with (
        Terminal() as terminal,
        WebServer(settings, options, children, terminal.show) as web,
        registered(web.links.local_port),
    ):
        greeter = Greeter(settings, options, terminal, web.links)
        watcher = SceneWatcher(options.scene_file, lambda text: dispatch(Notice(text)))
        greeter.notes += keeper.notes
        web.phone.remember({number: one.device for number, one in enumerate(settings.cameras, 1) if one.device})
        try:
            settings.relay_memory.accepted.update(read_verdicts())
        except UserError as error:
            dispatch(Notice(f"The headsets of earlier runs must be accepted again. {error}"))
        service = Service(settings, dispatch, web.phone_ports, watcher, children)
        with kept_awake(with_screen=True) as stays_awake:
            if not stays_awake:
                greeter.notes.append(MAY_SLEEP)
            service.run()
