"""The child processes, and the pipes that carry commands to them and events and replies from them.

`Children` is the main process's end, and `Parent` is a child's end. Only a `PipeWriter`'s thread ever waits for room
in a pipe, so a process that stalls cannot stall another. A child ends when its pipe closes, so none outlives its
parent.
"""

import ctypes
import importlib
import logging
import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from typing import Any

from nreal_observer.bridge.ipc import commands, events
from nreal_observer.bridge.ipc.commands import Command, RefusalError
from nreal_observer.bridge.ipc.native_libraries import load_video_libraries_quietly
from nreal_observer.bridge.ipc.relay_memory import RelayMemory
from nreal_observer.bridge.storage.log_file import IN_EVERY_FILE, logging_to_file
from nreal_observer.bridge.storage.redaction import register_secrets, registered_secrets
from nreal_observer.calibration.base.errors import UserError, internal_error

RELAY, STUDIO = "relay", "studio"
MAX_UNANSWERED = 100  # requests to one child. Further ones are refused
MAX_UNSENT_EVENTS = 1000  # in a child. Further notices are dropped and counted
MAX_UNREAD_EVENTS = 16  # in the main process. Further ones wait in the pipes, and then in the children
EXIT_TIMEOUT_S = 2.0

logger = logging.getLogger(__name__)


class PipeWriter:
    """Queues messages, and writes them to a pipe on a thread of its own. Its callers limit the queue's length."""

    def __init__(self, pipe: Connection, name: str) -> None:
        self._pipe = pipe
        self._queue: dict[object, bytes] = {}
        self._changed = threading.Condition()
        self._is_closed = False
        # On Windows, Ctrl-C would cancel a write of the main thread, but it does not cancel this thread's.
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def queued(self) -> int:
        return len(self._queue)

    def put(self, message: object, key: object = None) -> None:
        """Queues a copy of the message. It takes the place of a queued message that has the same key."""
        data = pickle.dumps(message)
        with self._changed:
            self._queue[key or object()] = data
            self._changed.notify()

    def close(self, timeout_s: float | None = None) -> None:
        """Waits until the queued messages are written, or the process at the other end has gone."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join(timeout_s)

    def _run(self) -> None:
        with suppress(OSError):  # the other process has gone, which the pipe's reader finds out too
            while data := self._pop():
                self._pipe.send_bytes(data)

    def _pop(self) -> bytes | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closed)
            return self._queue.pop(next(iter(self._queue))) if self._queue else None


class Children:
    """Starts the child processes, sends them commands, and receives their events.

    Any thread may call `request` and `post`, which never wait. The other methods belong to the main thread.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._running: dict[str, _Child] = {}
        self._standing: dict[type, Command] = {}
        self._ids = count(1)
        self._inbox: queue.Queue[tuple[str, events.Event | events.Reply | None]] = queue.Queue(MAX_UNREAD_EVENTS)

    def start(self, name: str, module: str, *arguments: object) -> None:
        """Runs `module.run(parent, *arguments)` in a new process. The main process never imports that module."""
        child = _Child(name, module, arguments, lambda message: self._inbox.put((name, message)))
        with self._lock:
            self._running[name] = child
            for command in self._standing.values():
                if name in _receivers(command):
                    child.post(command)

    def is_running(self, name: str) -> bool:
        return name in self._running

    def request(self, command: Command) -> Future[Any]:
        """Sends a command, and returns a future for its result. Every failure is a `RefusalError`.

        Before the future is done, `next_event` has returned a status that shows the command's effect. Cancelling the
        future does not take the command back: the child still handles it in its turn, and the reply is only logged.
        """
        (name,) = _receivers(command)
        with self._lock:
            self._remember(command)
            if (child := self._running.get(name)) is None:
                raise RefusalError(503, f"The {name} process is not running, as the service is starting or stopping.")
            if len(child.unanswered) >= MAX_UNANSWERED and not isinstance(command, commands.StandingCommand):
                raise RefusalError(503, f"The {name} process has not answered the last {MAX_UNANSWERED} commands.")
            request_id = next(self._ids)
            logger.info("Command %d, to the %s: %s", request_id, name, command)
            future = child.unanswered[request_id] = Future()
            child.writer.put((request_id, command))
            return future

    def post(self, command: Command) -> None:
        """Sends a command that needs no reply. It replaces an earlier one of its kind that is still queued."""
        with self._lock:
            self._remember(command)
            for name in self._running.keys() & _receivers(command):
                self._running[name].post(command)

    def next_event(self, timeout_s: float) -> events.Event | None:
        """Waits for a child's next message. It returns an event, and passes a reply on to its future."""
        try:
            name, message = self._inbox.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if message is None:
            return self._collect(name)
        if isinstance(message, events.Reply):
            _resolve(self._running[name].unanswered.pop(message.id), message)
            return None
        return message

    def shut_down(self, name: str) -> None:
        """Asks a child to end. `next_event` returns `ChildEnded` when it has."""
        self._running[name].post(commands.ShutDown())

    def kill(self, name: str) -> None:
        logger.warning("The %s process does not respond, so it is killed.", name)
        self._running[name].process.kill()

    def _remember(self, command: Command) -> None:
        if isinstance(command, commands.StandingCommand):
            self._standing[type(command)] = command

    def _collect(self, name: str) -> events.ChildEnded:
        with self._lock:
            child = self._running.pop(name)
        status = child.join()
        cause = f"The {name} process ended unexpectedly" if status else "The service stopped"
        for request_id, future in child.unanswered.items():
            refusal = RefusalError(503, f"{cause} before this command was answered.")
            _resolve(future, events.Reply(request_id, refusal=refusal))
        return events.ChildEnded(name, status)


def _receivers(command: Command) -> list[str]:
    unions = {RELAY: commands.RelayCommand, STUDIO: commands.StudioCommand}
    return [name for name, union in unions.items() if isinstance(command, union)]


def _resolve(future: Future[Any], reply: events.Reply) -> None:
    if reply.refusal:
        logger.warning("Command %d has failed: %s", reply.id, reply.refusal.text)
    if not future.set_running_or_notify_cancel():
        logger.warning("Command %d was answered after its caller had stopped waiting.", reply.id)
    elif reply.refusal:
        future.set_exception(reply.refusal)
    else:
        future.set_result(reply.result)


class _Child:
    """One child process, with a thread for each direction of its pipe."""

    def __init__(self, name: str, module: str, arguments: object, on_message: Callable[[Any], None]) -> None:
        """`on_message` gets each of the child's messages, and then None when the pipe has closed."""
        context = multiprocessing.get_context("spawn")
        self._pipe, their_end = context.Pipe()
        self.process = context.Process(target=_child_main, args=(module, their_end), name=name)
        with _ignoring_ctrl_c():
            self.process.start()
        logger.info("The %s process has started, with id %s.", name, self.process.pid)
        their_end.close()
        self.unanswered: dict[int, Future[Any]] = {}
        self.writer = PipeWriter(self._pipe, f"{name} commands")
        # As arguments of the process, these would make `start` wait while Ctrl-C is ignored.
        self.writer.put((registered_secrets(), arguments))
        threading.Thread(target=self._read, args=(on_message,), name=f"{name} events", daemon=True).start()

    def post(self, command: Command | commands.ShutDown) -> None:
        self.writer.put((None, command), key=command if isinstance(command, commands.WantPreview) else type(command))

    def join(self) -> int | None:
        """Waits briefly for the process to end, kills it if it has not, and returns its exit status."""
        self.process.join(EXIT_TIMEOUT_S)
        if self.process.is_alive():
            logger.warning("The %s process does not end by itself, so it is killed.", self.process.name)
            self.process.kill()
            self.process.join()
        self.writer.close(EXIT_TIMEOUT_S)
        self._pipe.close()
        logger.info("The %s process has ended, with status %s.", self.process.name, self.process.exitcode)
        return self.process.exitcode

    def _read(self, on_message: Callable[[Any], None]) -> None:
        """Runs on a thread, because `recv` never returns if the child stalls in the middle of a message."""
        try:
            with suppress(EOFError, OSError):
                while True:
                    on_message(self._pipe.recv())
        finally:
            on_message(None)


class Parent:
    """A child's connection to the main process. Any thread may call `send`; one thread makes all the other calls."""

    def __init__(self, pipe: Connection) -> None:
        self.stopping = False  # the main process has asked us to end, or has itself ended
        self._pipe = pipe
        self._writer = PipeWriter(pipe, "events")
        self._outcomes: dict[int, Future[Any]] = {}  # of the requests that are not answered yet, by id
        self._dropped_notices = 0

    @property
    def has_replies(self) -> bool:
        """Whether a request has been carried out, so that its reply waits for `send_status`."""
        return any(outcome.done() for outcome in self._outcomes.values())

    def send(self, event: events.Event) -> None:
        """Queues an event, and never waits. A status or a preview replaces an older one that is still queued."""
        match event:
            case events.Preview(name):
                self._writer.put(event, key=name)
            case events.RelayStatus() | events.StudioStatus() | RelayMemory():
                self._writer.put(event, key=type(event))
            case events.Notice() if self._writer.queued >= MAX_UNSENT_EVENTS:
                self._dropped_notices += 1
            case _:
                self._writer.put(event)

    def handle_commands(self, handle: Callable[[Any], object]) -> None:
        """Calls `handle` with each command that has come.

        `handle` returns the command's result, or a `Future` for it if the work goes on elsewhere. It refuses a command
        with a `RefusalError` or a `UserError`.
        """
        for request_id, command in self._received():
            if isinstance(command, commands.ShutDown):
                self.stopping = True
            elif request_id is None:
                handle(command)
            else:
                self._outcomes[request_id] = Future()
                _fulfil(self._outcomes[request_id], partial(handle, command))

    def send_status(self, make_status: Callable[[], events.RelayStatus | events.StudioStatus]) -> None:
        """Sends a new status, and then the replies to the requests that were carried out before it was made."""
        done_ids = [request_id for request_id, outcome in self._outcomes.items() if outcome.done()]
        self.send(make_status())
        for request_id in done_ids:
            self._writer.put(_reply(request_id, self._outcomes.pop(request_id)))
        if self._dropped_notices and self._writer.queued < MAX_UNSENT_EVENTS:
            dropped, self._dropped_notices = self._dropped_notices, 0
            self.send(events.Notice(f"{dropped} notices were left out, because the main process stood still."))

    def close(self, timeout_s: float | None = None) -> None:
        """Waits until the queued events are written. The pipe itself stays open until the process ends."""
        self._writer.close(timeout_s)

    def _received(self) -> Iterator[tuple[int | None, object]]:
        try:
            while self._pipe.poll():
                yield self._pipe.recv()
        except (EOFError, OSError):
            self.stopping = True


class DeferredCommand:
    """A command that a handler has put off. The handler returns `reply`, and another one runs the command later."""

    def __init__(self, command: object) -> None:
        self.reply: Future[Any] = Future()
        self._command = command

    def run(self, handle: Callable[[Any], object]) -> None:
        _fulfil(self.reply, partial(handle, self._command))


def run_on(submit: Callable[[Callable[[], None]], object], job: Callable[[], object]) -> Future[Any]:
    """Gives a job to another thread with `submit`, and returns a future for the job's result."""
    future: Future[Any] = Future()
    submit(partial(_fulfil, future, job))
    return future


def _fulfil(future: Future[Any], job: Callable[[], object]) -> None:
    """Gives the future the job's result or exception. If the job returns a future, that one's outcome is passed on."""
    try:
        result = job()
    except Exception as error:
        future.set_exception(error)
        return
    if isinstance(result, Future):
        result.add_done_callback(lambda done: _fulfil(future, done.result))
    else:
        future.set_result(result)


def _reply(request_id: int, outcome: Future[Any]) -> events.Reply:
    match outcome.exception():
        case None:
            return events.Reply(request_id, outcome.result())
        case RefusalError() as refusal:
            return events.Reply(request_id, refusal=refusal)
        case UserError() as error:
            return events.Reply(request_id, refusal=RefusalError(409, str(error)))
        case error:
            logger.error("Command %d has raised an exception.", request_id, exc_info=error)
            return events.Reply(request_id, refusal=RefusalError(500, str(internal_error("The command", error))))


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    """Ignores Ctrl-C, which reaches every process of the terminal. A child inherits that, and waits for `ShutDown`."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, True)
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
    else:
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)


def _child_main(module: str, pipe: Connection) -> None:
    parent, name = Parent(pipe), multiprocessing.current_process().name
    for signal_name in ("SIGINT", "SIGBREAK", "SIGHUP"):
        if hasattr(signal, signal_name):
            signal.signal(getattr(signal, signal_name), signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: setattr(parent, "stopping", True))
    try:
        secrets, arguments = pipe.recv()
    except (EOFError, OSError):  # the parent has gone already
        return
    register_secrets(*secrets)
    with logging_to_file(name), closing(parent):
        logger.info("Started by process %s.", os.getppid(), extra=IN_EVERY_FILE)
        if name == STUDIO:
            load_video_libraries_quietly()
        try:
            importlib.import_module(module).run(parent, *arguments)
        except UserError as error:
            logger.error("%s", error)
            parent.send(events.Failed(str(error)))
