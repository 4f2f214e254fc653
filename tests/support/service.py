"""Runs the installed command as a user would."""

import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from support.http import request

COMMAND = str(Path(sys.executable).with_name("nreal-observer"))
LOOPBACK = ["--bind", "127.0.0.1", "--sharing-port", 0, "--discovery-port", 0, "--bus-port", 0]
LOOPBACK += ["--web-port", 0, "--local-port", 0]


def wait_until(condition, what="the condition", timeout=60):
    """Polls until `condition` gives a true value, and returns that. `what` is a text or a function that gives one."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(0.01)
    return result


def is_running(process):
    """Returns whether a psutil process is alive. A zombie is not."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def with_python_path(folder):
    """Returns the environment variable that makes Python look in `folder` first, as for a `sitecustomize.py`."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


class Running:
    """One `nreal-observer` command in the background. Its own folder is `cwd/home`, and it binds only to loopback."""

    def __init__(self, arguments, cwd, env=None, prefix=(), loopback=True):
        if loopback and arguments[0] in ("serve", "doctor"):
            arguments = [arguments[0], *LOOPBACK, *arguments[1:]]
        self.output = ""
        environment = os.environ | {"PYTHONIOENCODING": "utf-8", "NREAL_OBSERVER_HOME": str(cwd / "home")} | (env or {})
        self._log_folder = Path(environment["NREAL_OBSERVER_HOME"]) / "logs"
        self.process = subprocess.Popen(
            [*prefix, COMMAND, *map(str, arguments)],
            cwd=cwd,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.output += line

    def expect(self, pattern):
        """Waits until the output matches `pattern`, and returns the match."""

        def found():
            ended = not self._reader.is_alive()
            match = re.search(pattern, self.output)
            assert match or not ended, f"it ended without printing {pattern!r}:\n{self.output}"
            return match

        return wait_until(found, lambda: f"{pattern!r} in:\n{self.output}")

    @property
    def sharing_port(self):
        return int(self.expect(r"Sharing is on [\d.]+:(\d+)")[1])

    @property
    def discovery_port(self):
        return int(self.expect(r"discovery on UDP (\d+)")[1])

    @property
    def bus_port(self):
        return int(self.expect(r"bus is on tcp://127.0.0.1:(\d+)")[1])

    @property
    def phone_url(self):
        return self.expect(r"Phone: (\S+)")[1]

    @property
    def dashboard_url(self):
        return self.expect(r"Dashboard: (\S+)")[1]

    def api(self, path, method="GET", body=None):
        """Calls the dashboard's API, which must succeed, and returns the JSON reply."""
        reply = request(f"{self.dashboard_url}api/{path}", method, body)
        assert reply.status == 200, reply.body
        return reply.json

    def status_when(self, condition):
        """Polls the status until `condition` holds for it, and returns that status."""
        latest = [None]

        def met():
            latest[0] = self.api("status")
            time.sleep(0.05)
            return condition(latest[0]) and latest[0]

        return wait_until(met, lambda: f"another status than {latest[0]}\n{self.output}")

    def wait_for_recording(self, seconds):
        """Waits until the current recording is at least this long, and returns its length."""
        status = self.status_when(lambda status: status["recording"] and status["recording"]["seconds"] >= seconds)
        return status["recording"]["seconds"]

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def signal_all(self, number):
        """Sends a signal to the command and to everything that it started, as a terminal does."""
        os.killpg(self.process.pid, number)

    def assert_no_crash(self):
        """Checks that no exception went uncaught. Those of web handlers and asyncio tasks show only in the log."""
        assert "Traceback" not in self.output and "has crashed" not in self.output, self.output
        for path in self._log_folder.glob("*.log"):
            log = path.read_text("utf-8", "replace")
            assert not re.search(r" ERROR (aiohttp|asyncio)|Python ignored an exception", log), log

    def finish(self, status=0):
        """Waits for the command to end with this exit status and no crash, and returns its output."""
        self.process.wait(180)
        self._reader.join(30)
        self.assert_no_crash()
        assert self.process.returncode == status, self.output
        return self.output

    def error(self, status=1):
        """Waits for the command to fail, and returns its error message, which must have one or two lines."""
        message = self.finish(status).partition("Error: ")[2]
        assert 1 <= len(message.splitlines()) <= 2, self.output
        return message

    def end(self):
        """Kills the command and everything that it started."""
        if self.process.poll() is None:
            for process in [*self.children(), self.process]:
                with suppress(psutil.NoSuchProcess):  # a child may end by itself meanwhile
                    process.kill()
            self.process.wait()
