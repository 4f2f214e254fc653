"""Captures what C libraries write to standard error in spite of their log levels."""

import io
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

STDERR = 2

_redirecting = threading.Lock()


@contextmanager
def captured() -> Iterator[io.StringIO]:
    """Redirects standard error into the text that it yields, which is filled when the block ends.

    Keep the block short, because it captures every thread's output.
    """
    text = io.StringIO()
    with _redirecting, tempfile.TemporaryFile() as file:
        original = os.dup(STDERR)
        try:
            os.dup2(file.fileno(), STDERR)
            yield text
        finally:
            os.dup2(original, STDERR)
            os.close(original)
        file.seek(0)
        text.write(file.read().decode(errors="replace"))


def captured_on_macos() -> AbstractContextManager[io.StringIO]:
    return captured() if sys.platform == "darwin" else nullcontext(io.StringIO())
