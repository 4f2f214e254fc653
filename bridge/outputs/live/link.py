"""Keeps one server supplied: it starts a sender, feeds it, and replaces it whenever it dies or stalls."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import IO

from nreal_observer.bridge.outputs.live.backlog import Backlog
from nreal_observer.bridge.outputs.live.sender import CLOSED, HANDSHAKE_DONE, PROGRESS, check_carrier, start_sender
from nreal_observer.bridge.outputs.live.targets import OutputStatus, State
from nreal_observer.calibration.errors import os_reason, printable
from nreal_observer.devices.urls import without_secrets

BACKLOG_S = 4
CONNECT_S, STALL_S = 15.0, 6.0
RETRY_S = (0.5, 1.0, 2.0)  # and the last for ever
# A server may take the start of a stream before it looks at the key, and then only close the connection.
# MediaMTX reads 2 s of RTMP, and waits 2 s more before it refuses, or up to 4 s for a wrong password.
ACCEPTED_AFTER_S = {"srt": 2.0, "rtmp": 5.0, "rtmp with login": 7.0}
SRT_REJECTION = re.compile(r"\bREJECT |[Cc]onnection rejected")  # as libsrt and FFmpeg log it


class Link:
    """One live output to a server. It is live only once the server has taken the stream for some seconds."""

    def __init__(self, url: str, name: str, rate: Fraction, warn: Callable[[str], None]) -> None:
        check_carrier(url)
        self.backlog = Backlog(round(BACKLOG_S * rate))
        self._url = url
        self._kind = "srt" if url.startswith("srt:") else "rtmp with login" if re.search("[?@]", url) else "rtmp"
        self._name = name
        self._rate = rate
        self._warn = warn
        self._state: State = "waiting"
        self._reason = ""
        self._bit_rate = 0
        self._last_words = ""
        self._has_answered = False  # whether the server has answered the present sender
        self._deadline = 0.0  # for the sender's next sign of progress
        self._stop_by: float | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="live link", daemon=True)

    @property
    def status(self) -> OutputStatus:
        return OutputStatus(self._name, self._state, self.backlog.dropped, self._reason)

    def start(self, bit_rate: int) -> None:
        self._bit_rate = bit_rate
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
        failures, has_warned_of_refusal = 0, False
        while True:
            try:
                reason = printable(self._send(), 120)
            except OSError as error:
                reason = printable(os_reason(error), 120)
            if self._stopping.is_set():
                return
            if self._state == "live":
                failures, has_warned_of_refusal, self._reason = 0, False, reason
                self._warn(f"The live output {self._name} was lost ({reason}). It will keep trying.")
            elif self._has_answered:
                secret = "stream key (streamid) or passphrase" if self._kind == "srt" else "stream key"
                self._reason = f"refused, so check the {secret} ({reason})"
                if not has_warned_of_refusal:
                    self._warn(
                        f"The live output {self._name} was refused ({reason}). Check the {secret} and the address, "
                        "and that nothing else is sending with that key. It will keep trying."
                    )
                has_warned_of_refusal = True
            else:
                self._reason = reason
                if self._state == "connecting":
                    self._warn(f"The live output {self._name} cannot be reached ({reason}). It will keep trying.")
            self._state = "reconnecting"
            if self._stopping.wait(RETRY_S[min(failures, len(RETRY_S) - 1)]):
                return
            failures += 1

    def _send(self) -> str:
        """Runs one sender to its end, and says why it ended."""
        self._last_words, self._has_answered = CLOSED, False
        self._deadline = time.monotonic() + CONNECT_S
        sender, preamble = start_sender(self._url, self._rate, self._bit_rate)
        self.backlog.attach()
        feeder = threading.Thread(target=self._feed, args=(sender.stdin, preamble), name="live feeder", daemon=True)
        listener = threading.Thread(target=self._listen, args=(sender.stdout,), name="live listener", daemon=True)
        feeder.start()
        listener.start()
        while listener.is_alive() and time.monotonic() < (self._stop_by or self._deadline):
            listener.join(0.05)
        has_stalled = listener.is_alive()
        sender.kill()
        sender.wait()
        self.backlog.detach()
        feeder.join()
        listener.join()
        self._has_answered &= not has_stalled  # a network that is too slow is no refusal
        return "no answer" if has_stalled else self._last_words

    def _feed(self, pipe: IO[bytes], preamble: bytes) -> None:
        with suppress(OSError), pipe:
            pipe.write(preamble)
            while piece := self.backlog.take():
                pipe.write(piece.data)
                pipe.flush()

    def _listen(self, pipe: IO[bytes]) -> None:
        progress, first_progress_at, is_rejected = "", None, False
        with pipe:
            for line in (raw.decode(errors="replace").strip() for raw in pipe):
                if re.fullmatch(PROGRESS + r"[1-9]\d*", line) and line != progress:
                    now = time.monotonic()
                    progress, first_progress_at = line, first_progress_at or now
                    self._deadline, self._has_answered = now + STALL_S, True
                    if now - first_progress_at >= ACCEPTED_AFTER_S[self._kind]:
                        self._state, self._reason = "live", ""
                elif line == HANDSHAKE_DONE:
                    self._has_answered = True
                elif SRT_REJECTION.search(line):
                    self._last_words, self._has_answered, is_rejected = "the server rejected the connection", True, True
                elif line and not is_rejected and not re.match(r"\w+=", line):
                    self._last_words = without_secrets(line, self._url).rpartition(": ")[2]
