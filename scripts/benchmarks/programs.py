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
PATIENCE_S = 120


class Program:
    def __init__(self, command: list[str], folder: Path) -> None:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as log:
            self._log = Path(log.name)
            environment = os.environ | {"NREAL_OBSERVER_HOME": str(folder), "PYTHONIOENCODING": "utf-8"}
            self.process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)

    def printed(self, pattern: str) -> str:
        deadline = time.monotonic() + PATIENCE_S
        while not (found := re.search(pattern, output := self._log.read_text("utf-8", "replace"))):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{pattern!r} was never printed:\n{output}")
            time.sleep(0.05)
        return found[found.lastindex or 0]

    def family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def close(self) -> None:
        family = self.family() if self.process.poll() is None else []
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(family, timeout=2)


@contextmanager
def serving(folder: Path, *arguments: str) -> Iterator[tuple[Program, int]]:
    """The service and its Sharing port."""
    ports = [word for name in ("sharing", "discovery", "bus", "web", "local") for word in (f"--{name}-port", "0")]
    with closing(Program([*COMMAND, "serve", "--bind", LOOPBACK, *ports, *arguments], folder)) as service:
        service.printed("Ready")
        yield service, int(service.printed(r"Sharing is on [\d.]+:(\d+)"))


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return float(sum(sum(process.cpu_times()[:2]) for process in processes))
