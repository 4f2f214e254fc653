"""Captures what C libraries print on macOS, where they write to standard error and ignore their log levels."""

import io
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STDERR = 2

_redirecting = threading.Lock()


@contextmanager
def captured_on_macos() -> Iterator[io.StringIO]:
    """The text is there when the block has ended. Keep the block short, as it captures every thread's output."""
    text = io.StringIO()
    if sys.platform == "darwin":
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
    else:
        yield text
