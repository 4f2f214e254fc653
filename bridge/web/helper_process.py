"""Starts and ends the commands that do the web server's slow work. Each stops when its input closes.

So none can outlive the service. Their pipes are read on threads, because on Windows our event loop has no subprocesses.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from subprocess import PIPE, Popen, TimeoutExpired

END_WAIT_S = 5


def start_helper(arguments: Sequence[str], *, stdout: int, stderr: int) -> Popen[bytes]:
    command = [sys.executable, "-P", "-m", "nreal_observer.bridge.cli", *arguments]
    return Popen(command, stdin=PIPE, stdout=stdout, stderr=stderr, env=os.environ | {"PYTHONIOENCODING": "utf-8"})


def end_helper(process: Popen[bytes]) -> None:
    """Gives the process time to remove its drafts, and then kills it. This blocks, so call it on a thread."""
    assert process.stdin
    with suppress(OSError):
        process.stdin.close()
    try:
        process.wait(END_WAIT_S)
    except TimeoutExpired:
        process.kill()
    with suppress(OSError), process:
        pass  # this closes its pipes, and waits for it
