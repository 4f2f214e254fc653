"""The log: what reaches it, what never does, and how it copes with floods and bad disks."""

import os
import re
import subprocess
import sys
import textwrap
import time

import pytest

from nreal_observer.bridge.storage import redaction

PRELUDE = """
import logging, os, sys, threading, warnings
from nreal_observer.bridge.storage import log_file
from nreal_observer.bridge.storage.redaction import register_secrets
log = logging.getLogger("nreal_observer.test")
def flush():
    return logging.root.handlers[0].flush_to_disk()
"""


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "home" / "logs"


@pytest.fixture
def run_logged(logs):
    """Runs code in a new process, as the log takes over the hooks of the whole process."""

    def run_logged(code, setup=""):
        body = textwrap.indent(textwrap.dedent(code), "    ")
        script = f"{PRELUDE}{setup}\nwith log_file.logging_to_file('trial'):\n{body}"
        environment = os.environ | {"NREAL_OBSERVER_HOME": str(logs.parent), "PYTHONUTF8": "1"}
        return subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, encoding="utf-8")

    return run_logged


def text_in(logs):
    return "".join(path.read_text("utf-8") for path in sorted(logs.glob("*.log")))


def test_records_and_warnings_reach_the_file_and_not_the_terminal(run_logged, logs):
    result = run_logged("""
        log.info("鲸鱼 %s", "Grüße")
        logging.getLogger("library").warning("from a library")
        logging.getLogger("library").info("chatter")
        warnings.warn("deprecated")
        log.info("%d", "no number")
    """)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert re.search(r"^\d{4}-\d\d-\d\d [\d:.]{12} INFO test \[MainThread\] 鲸鱼 Grüße$", text := text_in(logs), re.M)
    assert "from a library" in text and "deprecated" in text and "cannot be shown" in text and "chatter" not in text


def test_text_with_line_breaks_cannot_pose_as_a_record(run_logged, logs):
    run_logged(r"""
        name = "a\n2030-01-01 forged\r2030 \x1b[2J\u20282030 \x852030 \udcff"
        log.error("Headset %s", name, exc_info=ValueError(name))
    """)
    first, *rest = text_in(logs).splitlines()
    assert first.endswith(r"Headset a\n2030-01-01 forged\r2030 \x1b[2J\u20282030 \x852030 \udcff")
    assert rest and all(line.startswith("    ") and line.isprintable() for line in rest)


def test_a_crash_in_any_thread_is_logged_and_the_terminal_says_where(run_logged, logs):
    result = run_logged("""
        register_secrets("hunter2")
        thread = threading.Thread(target=lambda: {}["hunter2"], name="worker")
        thread.start(); thread.join()
        int("hunter2")
    """)
    in_thread, in_main = result.stderr.splitlines()
    assert "'worker' of trial has crashed (KeyError" in in_thread and "trial process has crashed (ValueError" in in_main
    assert result.returncode == 1 and str(logs) in in_thread and str(logs) in in_main
    assert text_in(logs).count("Traceback") == 2 and "hunter2" not in text_in(logs) + result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX's limits, to leave no core dump")
def test_a_native_crash_leaves_the_stack_in_the_newest_part(run_logged, logs):
    setup = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); log_file.MAX_FILE_BYTES = 1"
    run_logged("log.info('one'); log.info('two'); flush()\ndef decode(): os.abort()\ndecode()", setup)
    assert re.search(r"(?s)two\nFatal Python error.* in decode", text_in(logs))


def test_a_flood_is_counted_and_hides_no_other_record(run_logged, logs):
    run_logged("""
        for _ in range(1000):
            log.warning("the same")
        for number in range(1000):
            logging.getLogger("other").warning("varied %d", number)
        log.warning("the rare one")
    """)
    text = text_in(logs)
    dropped = sum(map(int, re.findall(r"(\d+) records were left out", text)))
    assert text.count("the same") in (10, 11) and 200 <= text.count("varied") < 300 and "the rare one" in text
    assert dropped + text.count("the same") + text.count("varied") == 2000


def test_full_files_rotate_with_their_header_and_only_the_oldest_of_that_name_go(run_logged, logs):
    logs.mkdir(parents=True)
    for name in ("trial-old.log", "serve-old.log", "trial-notes.txt"):
        (logs / name).write_text("old\n")
        os.utime(logs / name, (time.time() - 1000,) * 2)
    code = "log.info('versions', extra=log_file.IN_EVERY_FILE)\nfor n in range(150): log.info('%d %s.', n, 'x' * 100)"
    run_logged(code, "log_file.MAX_FILE_BYTES, log_file.MAX_KEPT_BYTES = 2000, 8000")
    parts = list(logs.glob("trial-*.log"))
    assert len(parts) > 1 and sum(path.stat().st_size for path in parts) <= 8200
    assert all("versions" in path.read_text() for path in parts) and "] 149 x" in text_in(logs)
    assert (logs / "serve-old.log").exists() and (logs / "trial-notes.txt").exists()
    run_logged("log.info('last')", "log_file.MAX_KEPT_FILES = 2")
    assert len(list(logs.glob("trial-*.log"))) == 2


def test_a_folder_that_cannot_be_written_stops_nothing_and_a_crash_is_then_printed(run_logged, logs):
    logs.parent.write_text("a file is in the way")
    result = run_logged("log.error('lost'); print('done')")
    assert (result.returncode, result.stdout, result.stderr) == (0, "done\n", "")
    assert re.search(r"(?s)log cannot be written.*Traceback.*ZeroDivisionError", run_logged("1 / 0").stderr)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX's limits, and deletes an open file")
def test_the_log_goes_on_after_a_full_disk_and_after_its_file_is_deleted(run_logged, logs):
    result = run_logged("""
        import resource, shutil
        shutil.rmtree(log_file.log_folder())
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        log.info("one"); log.info("two"); flush()
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        log.info("three")
    """)
    assert not result.stderr and re.search(r"\(2 records could not be written.\)\n.* three\n", text_in(logs))


def test_a_stalled_disk_does_not_hold_up_the_caller_or_the_exit(run_logged):
    setup = "log_file.RotatingFile.write = lambda *_, **__: threading.Event().wait(); log_file.CLOSE_TIMEOUT_S = 0.01"
    assert run_logged("for n in range(100): log.info('%d', n)\nprint('done')", setup).stdout == "done\n"


@pytest.mark.parametrize(
    ("registered", "text", "expected"),
    [
        (None, "GET /phone/ws?token=abc&phone=def HTTP/1.1", "GET /phone/ws?token=***&phone=*** HTTP/1.1"),
        (None, "Authorization: Bearer abc", "Authorization: Bearer ***"),
        (None, "Phone(secret='a b', number=1)", "Phone(secret=***, number=1)"),
        (None, "Cannot open 'rtmp://host/live/KEY'.", "Cannot open 'rtmp://host/live/***'."),
        (None, "rtsp://me:pw@10.0.0.5/main and srt://h:9?passphrase=x", "rtsp://10.0.0.5/main and srt://h:9"),
        (None, f"key {'3f' * 16}.", "key ***."),
        (None, "a -----BEGIN EC PRIVATE KEY-----\nMHc\n-----END EC PRIVATE KEY----- b", "a *** b"),
        ("a b\\é", r"a b\é, a%20b%5C%C3%A9, 'a b\\é', b'a b\\\xc3\xa9'", "***, ***, '***', b'***'"),
        ("ab", "ab, but not a table", "***, but not a table"),
        ("rtsp://me:p%40ss w@h/x?channel=0", "no p@ss w for channel 0", "no *** for channel 0"),
        ("srt://h:9?passphrase=0123456789", "KeyError: '0123456789'", "KeyError: '***'"),
    ],
)
def test_secrets_are_removed_in_every_spelling(monkeypatch, registered, text, expected):
    monkeypatch.setattr(redaction, "_secrets", set())
    redaction.register_secrets(registered)
    assert redaction.redact(text) == expected
