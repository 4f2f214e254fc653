"""Keeps one server supplied: it starts a sender, feeds it, and replaces it whenever it dies or stalls."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import IO

from nreal_observer.bridge.outputs.live.backlog import Backlog
from nreal_observer.bridge.outputs.live.sender import PROGRESS, check_carrier, start_sender
from nreal_observer.bridge.outputs.live.targets import OutputStatus, State
from nreal_observer.calibration.errors import os_reason, printable
from nreal_observer.devices.urls import without_secrets

BACKLOG_S = 4
CONNECT_S, STALL_S = 15.0, 6.0
RETRY_S = (0.5, 1.0, 2.0)  # and the last for ever


class Link:
    def __init__(self, url: str, name: str, rate: Fraction, warn: Callable[[str], None]) -> None:
        check_carrier(url)
        self.backlog = Backlog(round(BACKLOG_S * rate))
        self._url = url
        self._name = name
        self._rate = rate
        self._warn = warn
        self._state: State = "waiting"
        self._reason = ""
        self._last_words = ""
        self._deadline = 0.0  # for the sender's next sign of progress
        self._stop_by: float | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="live link", daemon=True)

    @property
    def status(self) -> OutputStatus:
        return OutputStatus(self._name, self._state, self.backlog.dropped, self._reason)

    def start(self) -> None:
        self._state = "connecting"
        self._thread.start()

    def stop(self, by: float) -> None:
        """What waits may be sent until this time on the monotonic clock."""
        self._stop_by = by
        self._stopping.set()
        self.backlog.end()

    def join(self, timeout_s: float) -> None:
        if self._thread.ident is not None:
            self._thread.join(timeout_s)
        self._state = "stopped"

    def _run(self) -> None:
        failures = 0
        while True:
            try:
                reason = self._send()
            except OSError as error:
                reason = os_reason(error)
            if self._stopping.is_set():
                return
            self._reason = printable(reason, 120)
            if self._state != "reconnecting":
                failures = 0
                verb = "was lost" if self._state == "live" else "cannot be reached"
                self._warn(f"The live output {self._name} {verb} ({self._reason}). It will keep trying.")
            self._state = "reconnecting"
            if self._stopping.wait(RETRY_S[min(failures, len(RETRY_S) - 1)]):
                return
            failures += 1

    def _send(self) -> str:
        """Runs one sender to its end, and says why it ended."""
        self._last_words = "the server closed the connection"
        self._deadline = time.monotonic() + CONNECT_S
        sender, preamble, remove_files = start_sender(self._url, self._rate)
        self.backlog.attach()
        feeder = threading.Thread(target=self._feed, args=(sender.stdin, preamble), name="live feeder", daemon=True)
        listener = threading.Thread(target=self._listen, args=(sender.stdout,), name="live listener", daemon=True)
        feeder.start()
        listener.start()
        while listener.is_alive() and time.monotonic() < (self._stop_by or self._deadline):
            listener.join(0.05)
            if self._state == "live":
                remove_files()
        has_stalled = listener.is_alive()
        sender.kill()
        sender.wait()
        remove_files()
        self.backlog.detach()
        feeder.join()
        listener.join()
        return "no answer" if has_stalled else self._last_words

    def _feed(self, pipe: IO[bytes], preamble: bytes) -> None:
        with suppress(OSError), pipe:
            pipe.write(preamble)
            while piece := self.backlog.take():
                pipe.write(piece.data)
                pipe.flush()

    def _listen(self, pipe: IO[bytes]) -> None:
        progress = ""
        with pipe:
            for line in (raw.decode(errors="replace").strip() for raw in pipe):
                if re.fullmatch(PROGRESS + r"[1-9]\d*", line) and line != progress:
                    progress, self._deadline = line, time.monotonic() + STALL_S
                    self._state, self._reason = "live", ""
                elif line and not re.match(r"\w+=", line):
                    self._last_words = without_secrets(line, self._url).rpartition(": ")[2]
