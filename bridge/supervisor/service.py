"""The main thread's loop: it starts the relay and the studio, passes their events on, and restarts and ends them."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from nreal_observer.bridge.ipc import commands, events
from nreal_observer.bridge.ipc.processes import RELAY, STUDIO, Children
from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.scene.watcher import SceneWatcher
from nreal_observer.bridge.storage.log_file import log_folder
from nreal_observer.bridge.supervisor.recovery import Recovery
from nreal_observer.calibration.base.errors import UserError, internal_error

SHUTDOWN_TIMEOUT_S = 20.0
HUNG_AFTER_S = 90.0  # with no status. A healthy child sends four in a second
WATCH_EVERY_S = 0.5

logger = logging.getLogger(__name__)


class Service:
    """Runs the two child processes until their work is done. It restarts one that crashes or hangs."""

    def __init__(
        self,
        settings: Settings,
        on_event: Callable[[events.Event], None],
        phone_ports: dict[int, int] | None = None,
        scene_watcher: SceneWatcher | None = None,
        children: Children | None = None,
    ) -> None:
        """Pass `children` if others, such as the web server, are to send commands too."""
        self._recovery = Recovery(settings)
        self._on_event = on_event
        self._phone_ports = phone_ports or {}
        self._scene_watcher = scene_watcher
        self._children = children or Children()
        self._silent_s: dict[str, float] = {}  # counted from a child's first status, as it may first download a model
        self._watched_at = time.monotonic()
        self._has_scene_fault = False
        self._is_recording = False  # as the relay was last told
        self._cast_view: object = None  # the same
        self._stopping = False
        self._failure: str | None = None

    def run(self) -> None:
        """Returns when the work is done or on Ctrl-C, with any recording finished and no process left."""
        with self._stopping_on_signals():
            try:
                self._start(STUDIO)  # first, as it takes longer
                self._start(RELAY)
                while not self._stopping:
                    self._poll()
                    if time.monotonic() - self._watched_at >= WATCH_EVERY_S:
                        self._watched_at = time.monotonic()
                        self._watch_scene()
                        self._watch_for_hangs()
            finally:
                self._stopping = True
                for name in (STUDIO, RELAY):  # the studio needs poses up to its last frame
                    self._stop(name)
        if self._failure:
            raise UserError(self._failure)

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
        recovery = self._recovery
        arguments = (recovery.generation,) if name == RELAY else (self._phone_ports, recovery.studio_status)
        self._children.start(name, f"nreal_observer.bridge.{name}.process", recovery.settings, *arguments)

    def _stop(self, name: str) -> None:
        for end in (self._children.shut_down, self._children.kill):
            deadline = time.monotonic() + SHUTDOWN_TIMEOUT_S
            if self._children.is_running(name):
                end(name)
            while self._children.is_running(name) and time.monotonic() < deadline:
                self._poll()

    def _poll(self) -> None:
        try:
            if event := self._children.next_event(timeout_s=0.1):
                self._handle(event)
        except Exception as error:  # the children must still be ended in order, so that the recording is finished
            logger.exception("The main process could not handle an event.")
            self._fail(str(internal_error("The service", error)))

    def _handle(self, event: events.Event) -> None:
        match event:
            case events.RelayStatus() | events.StudioStatus():
                self._silent_s[RELAY if isinstance(event, events.RelayStatus) else STUDIO] = 0.0
            case events.RelayReady():
                self._children.post(commands.FollowFeed(event.feed_port))
            case events.StudioReady() if event.view_port:
                self._children.post(commands.OfferView(event.view_port))
            case events.ChildEnded(name, status):
                self._on_child_ended(name, status)
            case events.Failed(text):
                self._fail(text)
            case events.Finished():
                self._stopping = True
        if isinstance(event, events.StudioStatus) and event.cast_view and event.cast_view != self._cast_view:
            self._cast_view = event.cast_view
            self._children.post(commands.SetCastView(event.cast_view))
        self._recovery.on_event(event)
        if self._recovery.is_recording != self._is_recording:
            self._is_recording = not self._is_recording
            self._children.post(commands.SetRecording(self._is_recording))
        self._on_event(event)

    def _on_child_ended(self, name: str, status: int | None) -> None:
        self._silent_s.pop(name, None)
        ending = f"The {name} process ended unexpectedly (status {status}); the log is in {log_folder()}."
        if not status:
            self._stopping = True
        elif not self._stopping and (what_next := self._recovery.on_crash(name, time.monotonic())):
            self._on_event(events.Notice(f"{ending} {what_next}"))
            self._start(name)
        else:
            self._fail(f"{ending} What was recorded is kept.")

    def _fail(self, text: str) -> None:
        self._failure, self._stopping = self._failure or text, True

    def _watch_scene(self) -> None:
        try:
            scene = self._scene_watcher.poll() if self._scene_watcher else None
        except Exception as error:  # the live picture goes on, and the next edit may be readable
            if not self._has_scene_fault:
                logger.exception("The scene could not be read.")
                self._on_event(events.Notice(f"{internal_error('Reading the scene', error)} It stays as it was."))
            self._has_scene_fault = True
            return
        self._has_scene_fault = False
        if scene:
            self._recovery.settings = replace(self._recovery.settings, scene=scene)
            self._children.post(commands.SetScene(scene))
            self._on_event(events.Notice("The scene has changed, and is applied.", is_warning=False))

    def _watch_for_hangs(self) -> None:
        for name in list(self._silent_s):
            self._silent_s[name] += WATCH_EVERY_S  # counted, so that a laptop's sleep is not taken for a hang
            if self._silent_s[name] > HUNG_AFTER_S:
                del self._silent_s[name]
                self._children.kill(name)
