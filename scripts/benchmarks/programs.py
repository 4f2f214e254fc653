"""Runs the real commands, and watches their processes."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil  # type: ignore[import-untyped, unused-ignore]

COMMAND = [sys.executable, "-m", "nreal_observer.bridge.cli"]
LOOPBACK = "127.0.0.1"
TIMEOUT_S = 120


class Program:
    """A command that runs in the background, with `folder` as its working folder and its own folder."""

    def __init__(self, command: list[str], folder: Path) -> None:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as log:
            self._log = Path(log.name)
            environment = os.environ | {"NREAL_OBSERVER_HOME": str(folder), "PYTHONIOENCODING": "utf-8"}
            self.process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)

    @property
    def output(self) -> str:
        return self._log.read_text("utf-8", "replace")

    def expect(self, pattern: str) -> str:
        """Waits until the output matches `pattern`. Returns the last group, or the whole match if it has none."""
        deadline = time.monotonic() + TIMEOUT_S
        while not (found := re.search(pattern, output := self.output)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{pattern!r} was never printed:\n{output}")
            time.sleep(0.05)
        return found[found.lastindex or 0]

    def processes(self) -> list[psutil.Process]:
        """Returns the command's process and everything that it started."""
        return [self.process, *self.process.children(recursive=True)]

    def close(self) -> None:
        processes = self.processes() if self.process.poll() is None else []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(processes, timeout=2)


@contextmanager
def serving(folder: Path, *arguments: str) -> Iterator[tuple[Program, int]]:
    """Runs the service on loopback. Gives it, and its Sharing port, once it is ready."""
    ports = [word for name in ("sharing", "discovery", "bus", "web", "local") for word in (f"--{name}-port", "0")]
    options = ["--setup", "none", "--bind", LOOPBACK, *ports, *arguments]  # no run starts from an earlier one's set-up
    with closing(Program([*COMMAND, "serve", *options], folder)) as service:
        service.expect("Ready")
        yield service, int(service.expect(r"Sharing is on [\d.]+:(\d+)"))


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return float(sum(sum(process.cpu_times()[:2]) for process in processes))


def megabytes(program: Program) -> float:
    """Returns the resident memory of all the program's processes. A library that they share counts for each."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in program.processes():
            total += process.memory_info().rss
    return total / 1e6
