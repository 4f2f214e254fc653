"""Shows a long job's progress: as a bar in a terminal, or as lines for the dashboard that started it."""

import _thread
import ctypes
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.console import Console, RenderableType
from rich.progress import Progress, TaskID
from rich.text import Text

from nreal_observer.bridge.cli.keep_awake import kept_awake
from nreal_observer.bridge.ipc.job_control import PAUSE

OnProgress = Callable[[str, float], None]

INTERACTIVE_NICENESS, IDLE_NICENESS = 10, 19
THIS_PROCESS = ctypes.c_void_p(-1)  # like the next two, as Windows defines it
BELOW_NORMAL_PRIORITY_CLASS, IDLE_PRIORITY_CLASS = 0x4000, 0x40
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


def lower_priority(is_interactive: bool = False) -> None:
    """Makes this process give way to the live picture. Unless a user waits for each answer, it gets only idle time."""
    if sys.platform == "win32":
        priority = BELOW_NORMAL_PRIORITY_CLASS if is_interactive else IDLE_PRIORITY_CLASS
        ctypes.windll.kernel32.SetPriorityClass(THIS_PROCESS, priority)
        return
    # On Linux each thread has a priority of its own, and a library may have started some already.
    for thread in [int(path.name) for path in Path("/proc/self/task").glob("*")] or [0]:
        with suppress(OSError):  # it has ended, or its priority is lower already
            os.setpriority(os.PRIO_PROCESS, thread, INTERACTIVE_NICENESS if is_interactive else IDLE_NICENESS)
            if sys.platform == "linux" and not is_interactive:
                os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))


def take_standard_input() -> io.FileIO:
    """Returns the standard input for a thread to wait on, and leaves an empty one in its place.

    On Windows, a DLL that inspects standard input as it loads (SciPy's does) would wait behind that thread's read.
    """
    pipe = io.FileIO(os.dup(sys.stdin.fileno()))
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    return pipe


@contextmanager
def progress_lines() -> Iterator[OnProgress]:
    """Yields a function that prints each step's progress as a line, for the dashboard to read.

    That function blocks while the dashboard has paused the job. The job also gets the lowest priority, and is
    interrupted when its input closes.
    """
    lower_priority()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts a background command with it ignored
    pipe, may_run = take_standard_input(), threading.Event()
    may_run.set()

    def follow_input() -> None:
        while byte := pipe.read(1):
            if byte == PAUSE:
                may_run.clear()
            else:
                may_run.set()
        _thread.interrupt_main()
        may_run.set()

    threading.Thread(target=follow_input, name="input", daemon=True).start()
    last_line = ""

    def on_progress(step: str, share: float) -> None:
        nonlocal last_line
        may_run.wait()
        if (line := f"progress {min(max(share, 0), 1):.2f} {step}") != last_line:
            print(last_line := line, file=sys.stderr, flush=True)

    yield on_progress
