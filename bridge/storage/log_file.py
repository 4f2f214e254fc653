"""Sends a process's `logging` records, warnings and crashes to rotating files in the program's own folder.

Each process writes its own files, logs/NAME-DATE-TIME-PID-PART.log. When a file is full, the next part begins. No file
is shared or renamed, so several services can run at once, and Windows never finds a file in use.
"""

import faulthandler
import logging
import os
import queue
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from nreal_observer.bridge.storage.home import home
from nreal_observer.bridge.storage.redaction import redact
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.base.token_bucket import TokenBucket

MAX_FILE_BYTES = 1 << 20
# These two limits hold for each NAME, so that a script that runs `status` all day cannot push out the service's logs.
MAX_KEPT_FILES, MAX_KEPT_BYTES = 100, 10 << 20
MAX_QUEUED_RECORDS = 2000
MAX_LINE_LENGTH, MAX_TRACEBACK_LINES = 4000, 200
CLOSE_TIMEOUT_S = 2.0
IN_EVERY_FILE = {"in_every_file": True}  # as a record's `extra`, this repeats the record at the top of each later part

logger = logging.getLogger(__name__)


def log_folder() -> Path:
    return home() / "logs"


def log_paths(name: str = "*") -> list[Path]:
    """Returns the log files of the processes with this name, the most recently written first."""
    modified: dict[Path, float] = {}
    with suppress(OSError):
        for path in log_folder().glob(f"{name}-*.log"):
            with suppress(OSError):  # another process may just have deleted it
                modified[path] = path.stat().st_mtime
    return sorted(modified, key=lambda path: (modified[path], path), reverse=True)


@contextmanager
def logging_to_file(name: str) -> Iterator[None]:
    """Sets up the log for the life of a process. An uncaught exception is logged, and ends it with status 1."""
    handler = LogFileHandler(name)

    def report_crash(who: str, error: BaseException, prefix: str) -> None:
        logger.critical("%s has crashed.", who, exc_info=error)
        if handler.flush_to_disk():
            details = f"Please report it, with the log in {log_folder()}."
        else:
            details = f"The log cannot be written, so here are the details.\n{redact(_traceback_text(error))}"
        summary = printable(redact(f"{type(error).__name__}: {error}"), 200)
        with suppress(OSError):
            print(f"{prefix}: {who} has crashed ({summary}). {details}", file=sys.stderr)

    def on_thread_exception(hook: threading.ExceptHookArgs) -> None:
        if hook.exc_value and not isinstance(hook.exc_value, SystemExit):
            report_crash(f"The thread '{threading.current_thread().name}' of {name}", hook.exc_value, "Warning")

    logging.root.addHandler(handler)
    logging.getLogger("nreal_observer").setLevel(logging.INFO)  # libraries stay at WARNING
    logging.captureWarnings(True)
    threading.excepthook = on_thread_exception
    sys.unraisablehook = lambda hook: logger.error("Python ignored an exception.", exc_info=hook.exc_value)
    try:
        yield
    except Exception as error:
        report_crash(f"The {name} process", error, "Error")
        sys.exit(1)
    finally:
        handler.flush_to_disk()


class LogFileHandler(logging.Handler):
    """Queues records for a thread that writes them, so that no caller waits for the disk.

    It drops the records of a flood, and those that the queue or the disk has no room for. The log says how many.
    """

    def __init__(self, name: str) -> None:
        super().__init__()
        self._file = RotatingFile(name)
        self._queue: queue.SimpleQueue[tuple[logging.LogRecord, str, str] | threading.Event] = queue.SimpleQueue()
        self._rate_limits: BoundedDict[object, TokenBucket] = BoundedDict(1000)
        self._dropped: Counter[str] = Counter()  # by logger name
        threading.Thread(target=self._write_queued, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = record.getMessage()
        except Exception:  # a mistake in a call to the logger must not stop the caller
            message = f"{record.msg} (its arguments cannot be shown)"
        if self._is_flood(record, message) or self._queue.qsize() >= MAX_QUEUED_RECORDS:
            self._dropped[record.name] += 1
            return
        self._queue_drop_count(record.name)
        self._enqueue(record, message)

    def flush_to_disk(self) -> bool:
        """Waits a short time for the queued records to be written. Returns whether the last one was."""
        with self.lock:  # type: ignore[union-attr]
            for name in list(self._dropped):
                self._queue_drop_count(name)
        self._queue.put(written := threading.Event())
        return written.wait(CLOSE_TIMEOUT_S) and not self._file.lost_records

    def _is_flood(self, record: logging.LogRecord, message: str) -> bool:
        """Limits the repeats of one message, and less tightly all the messages from one line of code."""
        now_ns = time.monotonic_ns()
        for key, per_second, burst in ((hash(message), 1 / 60, 10), ((record.pathname, record.lineno), 1, 200)):
            limit = self._rate_limits[key] = self._rate_limits.get(key) or TokenBucket(per_second, burst)
            if limit.is_spent(now_ns):
                return True
            limit.spend(now_ns)
        return False

    def _queue_drop_count(self, name: str) -> None:
        if count := self._dropped.pop(name, 0):
            record = logging.LogRecord(name, logging.WARNING, "", 0, "", None, None)
            self._enqueue(record, f"{count} records were left out, because they came too often.")

    def _enqueue(self, record: logging.LogRecord, message: str) -> None:
        """Queues text only. An exception or an argument could keep a frame's pixels alive, or change meanwhile."""
        error = record.exc_info[1] if record.exc_info else None
        plain = logging.makeLogRecord(vars(record) | {"msg": "", "args": None, "exc_info": None})
        self._queue.put((plain, message, _traceback_text(error) if error else ""))

    def _write_queued(self) -> None:
        while True:
            item = self._queue.get()
            if isinstance(item, threading.Event):
                item.set()
                continue
            try:
                self._file.write(_formatted(*item), is_header=hasattr(item[0], "in_every_file"))
            except Exception:  # the log has nowhere to report its own failure, except by this count
                self._file.lost_records += 1


class RotatingFile:
    """One process's current log file. It also receives Python's stack after a crash in native code."""

    def __init__(self, name: str) -> None:
        self.lost_records = 0  # since the last record that was written
        self._name = name
        self._part = 0
        self._header = b""
        self._file: FileIO | None = None
        with suppress(OSError):  # `write` tries again
            self._open_next_part()

    def write(self, text: str, is_header: bool) -> None:
        data, file = text.encode(), self._file
        if file is None or file.tell() >= MAX_FILE_BYTES or not Path(file.name).exists():
            file = self._open_next_part()
        self._header += data if is_header else b""
        if self.lost_records:
            data = f"\n({self.lost_records} records could not be written.)\n".encode() + data
        is_whole = file.write(data) == len(data)
        self.lost_records = 0 if is_whole else self.lost_records + 1

    def _open_next_part(self) -> FileIO:
        log_folder().mkdir(parents=True, exist_ok=True)
        self._delete_oldest()
        name = f"{self._name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}-{self._part + 1}.log"
        file = FileIO(log_folder() / name, "a")
        faulthandler.enable(file)
        earlier, self._file, self._part = self._file, file, self._part + 1
        if earlier:
            earlier.close()
        file.write(self._header)
        return file

    def _delete_oldest(self) -> None:
        """Leaves room for one more file. Windows refuses to delete a file that is in use, and that file stays."""
        total_bytes = MAX_FILE_BYTES
        for count, path in enumerate(log_paths(self._name), 2):
            with suppress(OSError):
                total_bytes += path.stat().st_size
                if count > MAX_KEPT_FILES or total_bytes > MAX_KEPT_BYTES:
                    path.unlink()


def _traceback_text(error: BaseException) -> str:
    return "".join(traceback.format_exception(error)).rstrip()


def _formatted(record: logging.LogRecord, message: str, traceback_text: str) -> str:
    """Only a record's first line starts at the margin, so no text from outside can pose as a record."""
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created))
    source = record.name.removeprefix("nreal_observer.")
    lines = [f"{moment}.{int(record.msecs):03} {record.levelname} {source} [{record.threadName}] {redact(message)}"]
    if traceback_text:
        lines += [f"    {line}" for line in redact(traceback_text).split("\n")[-MAX_TRACEBACK_LINES:]]
    escaped = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line[:MAX_LINE_LENGTH]) for line in lines)
    return "".join(f"{line}\n" for line in escaped)
