"""Streams to one server: starts a sender process, feeds it, and replaces it whenever it dies or stalls."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import IO

from nreal_observer.bridge.streaming.sender import (
    CLOSED,
    CRASHED,
    HANDSHAKE_DONE,
    PROGRESS,
    check_can_send,
    start_sender,
)
from nreal_observer.bridge.streaming.stream_encoder import StreamChunk
from nreal_observer.bridge.streaming.targets import OutputState, OutputStatus
from nreal_observer.calibration.base.errors import internal_error, os_reason, printable
from nreal_observer.devices.network.urls import without_secrets

QUEUE_S = 4
CONNECT_TIMEOUT_S, STALL_TIMEOUT_S = 15.0, 6.0
RETRY_S = (0.5, 1.0, 2.0)  # the pauses between attempts; the last one repeats
# A server may take the start of a stream before it looks at the key, and then only close the connection.
# MediaMTX reads 2 s of RTMP, and waits 2 s more before it refuses, or up to 4 s for a wrong password.
ACCEPTED_AFTER_S = {"srt": 2.0, "rtmp": 5.0, "rtmp with login": 7.0}
SRT_REJECTION = re.compile(r"\bREJECT |[Cc]onnection rejected")  # as libsrt and FFmpeg log it

logger = logging.getLogger(__name__)


class SendQueue:
    """A bounded queue of chunks whose reader always starts at a key frame.

    Adding never waits. When the queue is full it is emptied, and the reader goes on at the next key frame.
    """

    def __init__(self, max_frames: int) -> None:
        self.dropped = 0
        self._max_frames = max_frames
        self._chunks: deque[StreamChunk] = deque()
        self._changed = threading.Condition()
        self._needs_key_frame = True
        self._has_started = False
        self._has_reader = False
        self._has_ended = False

    def add(self, chunk: StreamChunk) -> None:
        with self._changed:
            is_full = sum(queued.frames for queued in self._chunks) >= self._max_frames
            if is_full or (chunk.starts_key_frame and not self._has_reader):
                self._drop_all()
            self._needs_key_frame &= not chunk.starts_key_frame
            self._has_started |= chunk.starts_key_frame
            if not self._needs_key_frame:
                self._chunks.append(chunk)
                self._changed.notify_all()
            elif self._has_started:  # before the first key frame, nothing is lost
                self.dropped += chunk.frames

    def attach(self) -> None:
        """Marks that a reader is present. While there is none, only the chunks since the last key frame are kept."""
        with self._changed:
            self._has_reader = True

    def get(self) -> StreamChunk | None:
        """Waits for the next chunk. Returns None once the reader is detached, or the queue has ended and is empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._chunks or self._has_ended or not self._has_reader)
            return self._chunks.popleft() if self._chunks and self._has_reader else None

    def detach(self) -> None:
        with self._changed:
            self._has_reader = False
            self._drop_all()
            self._changed.notify_all()

    def end(self) -> None:
        """Marks that no more chunks will be added."""
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def _drop_all(self) -> None:
        self.dropped += sum(chunk.frames for chunk in self._chunks)
        self._chunks.clear()
        self._needs_key_frame = True


class ServerOutput:
    """One live output to a server. Its state becomes "live" only when the server has accepted some seconds of it."""

    def __init__(self, url: str, name: str, rate: Fraction, warn: Callable[[str], None]) -> None:
        check_can_send(url)
        self._queue = SendQueue(round(QUEUE_S * rate))
        self._url = url
        self._kind = "srt" if url.startswith("srt:") else "rtmp with login" if re.search("[?@]", url) else "rtmp"
        self._name = name
        self._rate = rate
        self._warn = warn
        self._state: OutputState = "waiting"
        self._reason = ""
        self._bit_rate = 0
        self._end_reason = ""
        self._has_answered = False  # whether the server has answered the current sender
        self._worker_error: Exception | None = None  # from the thread that writes to the sender, or reads from it
        self._deadline = 0.0  # for the sender's next sign of progress
        self._stop_deadline: float | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="server output", daemon=True)

    @property
    def status(self) -> OutputStatus:
        return OutputStatus(self._name, self._state, self._queue.dropped, self._reason)

    def start(self, bit_rate: int) -> None:
        self._bit_rate = bit_rate
        self._state = "connecting"
        self._thread.start()

    def send(self, chunk: StreamChunk) -> None:
        self._queue.add(chunk)

    def stop(self, deadline: float) -> None:
        """Ends the stream. What is queued may still be sent until the deadline, which is on the monotonic clock."""
        self._stop_deadline = deadline
        self._stopping.set()
        self._queue.end()

    def join(self, timeout_s: float) -> None:
        if self._thread.ident is not None:
            self._thread.join(timeout_s)
        self._state = "stopped"

    def _run(self) -> None:
        failures, warned_of = 0, set[str]()  # since it was last live
        while True:
            crash = None
            try:
                reason = printable(self._run_sender(), 120)
            except OSError as error:
                reason = printable(os_reason(error), 120)
            except Exception as error:
                reason, crash = "a fault in nreal-observer", error
            if self._stopping.is_set():
                return
            if self._state == "live":
                failures, warned_of = 0, set()
            self._report_failure(reason, crash, warned_of)
            self._state = "reconnecting"
            if self._stopping.wait(RETRY_S[min(failures, len(RETRY_S) - 1)]):
                return
            failures += 1

    def _report_failure(self, reason: str, crash: Exception | None, warned_of: set[str]) -> None:
        """Sets the status's reason. It warns once of each kind of failure, however often that repeats."""
        output, kind, warning = f"The live output {self._name}", str(self._state), None
        if crash:
            kind, warning = "crash", str(internal_error(output, crash))
            if kind not in warned_of:
                logger.error("%s failed", output, exc_info=crash)
        elif self._state == "live":
            warning = f"{output} was lost ({reason})."
        elif self._has_answered:
            secret = "stream key (streamid) or passphrase" if self._kind == "srt" else "stream key"
            advice = f"Check the {secret} and the address, and that nothing else is sending with that key."
            kind, warning = "refusal", f"{output} was refused ({reason}). {advice}"
            reason = f"refused, so check the {secret} ({reason})"
        elif self._state == "connecting":
            warning = f"{output} cannot be reached ({reason})."
        if reason != self._reason:
            logger.warning("%s is not connected: %s", output, reason)
        self._reason = reason
        if warning and kind not in warned_of:
            warned_of.add(kind)
            self._warn(f"{warning} It will keep trying.")

    def _run_sender(self) -> str:
        """Runs one sender process to its end, and returns the reason why it ended."""
        self._end_reason, self._has_answered, self._worker_error = CLOSED, False, None
        self._deadline = time.monotonic() + CONNECT_TIMEOUT_S
        sender = start_sender(self._url, self._rate, self._bit_rate)
        self._queue.attach()
        writer = self._start_worker("sender input", lambda: self._write_input(sender.stdin))
        reader = self._start_worker("sender progress", lambda: self._read_progress(sender.stdout))
        while reader.is_alive() and time.monotonic() < (self._stop_deadline or self._deadline):
            reader.join(0.05)
        has_stalled = reader.is_alive()
        sender.kill()
        sender.wait()
        self._queue.detach()
        writer.join()
        reader.join()
        if self._worker_error:
            raise self._worker_error
        self._has_answered &= not has_stalled  # a network that is too slow is no refusal
        return "no answer" if has_stalled else self._end_reason

    def _start_worker(self, name: str, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except Exception as error:  # the worker has closed its pipe, which ends the sender
                self._worker_error = self._worker_error or error

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread

    def _write_input(self, pipe: IO[bytes] | None) -> None:
        assert pipe
        with suppress(OSError), pipe:  # a broken pipe only means that the sender has ended
            while chunk := self._queue.get():
                pipe.write(chunk.data)
                pipe.flush()

    def _read_progress(self, pipe: IO[bytes] | None) -> None:
        assert pipe
        progress, first_progress_at, is_rejected = "", None, False
        with pipe:
            for line in (raw.decode(errors="replace").strip() for raw in pipe):
                if re.fullmatch(PROGRESS + r"[1-9]\d*", line) and line != progress:
                    now = time.monotonic()
                    progress, first_progress_at = line, first_progress_at or now
                    self._deadline, self._has_answered = now + STALL_TIMEOUT_S, True
                    if now - first_progress_at >= ACCEPTED_AFTER_S[self._kind] and self._state != "live":
                        logger.info("The live output %s is connected", self._name)
                        self._state, self._reason = "live", ""
                elif line == HANDSHAKE_DONE:
                    self._has_answered = True
                elif line == CRASHED:
                    raise RuntimeError(f"The sender process failed:\n{pipe.read().decode(errors='replace')}")
                elif SRT_REJECTION.search(line):
                    self._end_reason, self._has_answered, is_rejected = "the server rejected the connection", True, True
                elif line and not is_rejected and not re.match(r"\w+=", line):
                    self._end_reason = without_secrets(line, self._url).rpartition(": ")[2]
