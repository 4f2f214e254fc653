"""Shows a long job's progress: as a bar in a terminal, or as lines for the dashboard that started it."""

import _thread
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console, RenderableType
from rich.progress import Progress, TaskID
from rich.text import Text

from nreal_observer.bridge.cli.keep_awake import kept_awake

OnProgress = Callable[[str, float], None]

DASHBOARD_NICENESS = 10
THIS_PROCESS, BELOW_NORMAL_PRIORITY_CLASS = ctypes.c_void_p(-1), 0x4000  # as Windows defines them
WARNINGS_SHOWN = 6


@contextmanager
def interrupted_by_signals() -> Iterator[None]:
    """Makes `kill`, or a closed terminal, interrupt the job as Ctrl-C does, so that the job removes its drafts."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def progress_bar(console: Console, warnings: Collection[str] = ()) -> Iterator[OnProgress]:
    """Yields a function that shows each step's progress as a bar.

    The job may add to `warnings`. They are shown above the bar, so that the user can stop early, and vanish with it.
    """

    class BarWithWarnings(Progress):
        def get_renderables(self) -> Iterable[RenderableType]:
            yield from (Text(f"Warning: {text}", "yellow") for text in list(warnings)[:WARNINGS_SHOWN])
            yield from super().get_renderables()

    bar = BarWithWarnings(console=console, transient=True, disable=not console.is_interactive)
    with kept_awake(with_screen=False), bar:
        tasks: dict[str, TaskID] = {}

        def on_progress(step: str, share: float) -> None:
            if step not in tasks:
                for task in tasks.values():
                    bar.update(task, completed=1)
                tasks[step] = bar.add_task(step, total=1)
            bar.update(tasks[step], completed=share)

        yield on_progress


def lower_priority() -> None:
    """Makes this process give way to the live picture."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetPriorityClass(THIS_PROCESS, BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(DASHBOARD_NICENESS)


@contextmanager
def progress_lines() -> Iterator[OnProgress]:
    """Yields a function that prints each step's progress as a line, for the dashboard to read.

    It also lowers the job's priority below the live picture's, and interrupts the job when its input closes.
    """
    lower_priority()
    # On Windows, a DLL that inspects standard input as it loads (SciPy's does) would wait behind the read below.
    pipe = os.dup(sys.stdin.fileno())
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())

    def interrupt_when_input_closes() -> None:
        os.read(pipe, 1)
        _thread.interrupt_main()

    threading.Thread(target=interrupt_when_input_closes, name="input", daemon=True).start()
    last_line = ""

    def on_progress(step: str, share: float) -> None:
        nonlocal last_line
        if (line := f"progress {min(max(share, 0), 1):.2f} {step}") != last_line:
            print(last_line := line, file=sys.stderr, flush=True)

    yield on_progress
