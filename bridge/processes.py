"""Child processes that report over a pipe, and end when it closes, so that none outlives its parent."""

import ctypes
import importlib
import multiprocessing
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from nreal_observer.bridge.native_libraries import load_video_libraries_quietly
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

    def __init__(self, name: str, module: str, *arguments: object, uses_video: bool = False) -> None:
        self.name = name
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_child_main, args=(module, theirs, uses_video), name=name)
        with _ignoring_ctrl_c():
            self._process.start()
        theirs.close()
        self._sending = threading.Lock()
        self.order(arguments)  # as arguments of the process, they would make `start` wait while Ctrl-C is ignored

    def order(self, order: object) -> None:
        # On Windows, Ctrl-C cancels a write of the main thread, but not of another.
        with self._sending, suppress(OSError), ThreadPoolExecutor(1) as writer:
            writer.submit(self.pipe.send, order).result()  # if the child has gone, reading the pipe finds out

    def end(self) -> int | None:
        """Collects the process, by force if it is still there, and returns its exit status."""
        self._process.join(timeout=2)
        if self._process.is_alive():
            self._process.kill()
            self._process.join()
        self.pipe.close()
        return self._process.exitcode


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    """Ctrl-C reaches every process of the terminal. A child inherits this state, and waits for our order instead."""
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


def _child_main(module: str, pipe: Connection, uses_video: bool) -> None:
    parent = Parent(pipe)
    for name in ("SIGINT", "SIGBREAK", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: setattr(parent, "stopping", True))
    try:
        arguments = pipe.recv()
    except (EOFError, OSError):  # the parent has gone already
        return
    if uses_video:
        load_video_libraries_quietly()
    try:
        importlib.import_module(module).run(parent, *arguments)
    except UserError as error:
        parent.report(Failed(str(error)))
