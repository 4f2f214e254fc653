"""Runs the installed command as a user would."""

import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

from support.http import request

COMMAND = str(Path(sys.executable).with_name("nreal-observer"))
LOOPBACK = ["--bind", "127.0.0.1", "--sharing-port", 0, "--discovery-port", 0, "--bus-port", 0]
LOOPBACK += ["--web-port", 0, "--local-port", 0]


def wait_until(condition, what="the condition", timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(0.01)
    return result


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Running:
    def __init__(self, arguments, cwd, env=None, prefix=(), loopback=True):
        if loopback and arguments[0] in ("serve", "doctor"):
            arguments = [arguments[0], *LOOPBACK, *arguments[1:]]
        self.output = ""
        self.process = subprocess.Popen(
            [*prefix, COMMAND, *map(str, arguments)],
            cwd=cwd,
            env=os.environ | {"PYTHONIOENCODING": "utf-8", "NREAL_OBSERVER_HOME": str(cwd / "home")} | (env or {}),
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
        reply = request(f"{self.dashboard_url}api/{path}", method, body)
        assert reply.status == 200, reply.body
        return reply.json

    def status_when(self, condition):
        latest = [None]

        def met():
            latest[0] = self.api("status")
            time.sleep(0.05)
            return condition(latest[0]) and latest[0]

        return wait_until(met, lambda: f"another status than {latest[0]}\n{self.output}")

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def signal_all(self, number):
        """As a terminal does: to the command and to everything that it started."""
        os.killpg(self.process.pid, number)

    def finish(self, status=0):
        self.process.wait(180)
        self._reader.join(30)
        assert "Traceback" not in self.output, self.output
        assert self.process.returncode == status, self.output
        return self.output

    def error(self, status=1):
        """The complaint with which it ended, which must be short."""
        complaint = self.finish(status).partition("Error: ")[2]
        assert 1 <= len(complaint.splitlines()) <= 2, self.output
        return complaint

    def end(self):
        if self.process.poll() is None:
            for process in [*self.children(), self.process]:
                process.kill()
            self.process.wait()
