"""Child processes that report over a pipe, and end when it closes, so that none outlives its parent."""

import importlib
import multiprocessing
import signal
import threading
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from nreal_observer.bridge.reports import Failed, Report
from nreal_observer.calibration.errors import UserError

STOP = "stop"


class Parent:
    """The child's end of the pipe."""

    def __init__(self, pipe: Connection) -> None:
        self.stopping = False
        self._pipe = pipe
        self._sending = threading.Lock()

    def report(self, report: Report) -> None:
        with self._sending, suppress(OSError):  # if the parent has gone, `orders` finds out
            self._pipe.send(report)

    def orders(self) -> Iterator[Any]:
        """What the parent has sent since the last call. An order to stop, or its death, sets `stopping`."""
        try:
            while self._pipe.poll():
                order = self._pipe.recv()
                if order == STOP:
                    self.stopping = True
                else:
                    yield order
        except (EOFError, OSError):
            self.stopping = True


class Child:
    """Runs `module.run(parent, *arguments)`. The module is named, so that the parent need not import it."""

    def __init__(self, name: str, module: str, *arguments: object) -> None:
        self.name = name
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_child_main, args=(module, theirs, arguments), name=name)
        # Ctrl-C reaches every process of the terminal. The child inherits this, and waits for our order instead.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        theirs.close()
        self._sending = threading.Lock()

    def order(self, order: object) -> None:
        with self._sending, suppress(OSError):  # if it has gone, reading the pipe finds out
            self.pipe.send(order)

    def end(self) -> int | None:
        """Collects the process, by force if it is still there, and returns its exit status."""
        self._process.join(timeout=2)
        if self._process.is_alive():
            self._process.kill()
            self._process.join()
        self.pipe.close()
        return self._process.exitcode


def _child_main(module: str, pipe: Connection, arguments: tuple[object, ...]) -> None:
    parent = Parent(pipe)
    for name in ("SIGINT", "SIGBREAK", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: setattr(parent, "stopping", True))
    try:
        importlib.import_module(module).run(parent, *arguments)
    except UserError as error:
        parent.report(Failed(str(error)))
