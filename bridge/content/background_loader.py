"""Keeps the reading of models and the decoding of uploads off the live drawing thread."""

from collections.abc import Callable, Hashable
from functools import partial

MAX_PENDING = 64

Job = Callable[[], object]


class BackgroundLoader:
    """Hands jobs that fill a cache to another thread. The caller asks again on each frame until its cache is filled.

    So a job that finds the queue full is only put off, and none is lost.
    """

    def __init__(self, submit: Callable[[Job], None]) -> None:
        """`submit` runs a job on the other thread, and reports its failure."""
        self._submit = submit
        self._pending: set[Hashable] = set()

    def start(self, key: Hashable, job: Job) -> None:
        if key not in self._pending and len(self._pending) < MAX_PENDING:
            self._pending.add(key)
            self._submit(partial(self._run, key, job))

    def _run(self, key: Hashable, job: Job) -> None:
        job()  # if it raises, it stays pending, so that the failure is not repeated on every frame
        self._pending.remove(key)
