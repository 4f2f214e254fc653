"""A thread for slow work that must stay off the frame path, such as a download or writing a file."""

import logging
import queue
import threading
from collections.abc import Callable

from nreal_observer.calibration.base.errors import internal_error

logger = logging.getLogger(__name__)


class Worker:
    """Runs jobs one after another. A job that fails is logged and shown to the user, and the next one runs.

    Unlike an executor's thread, this one ends with the process, so a download cannot delay the exit.
    """

    def __init__(self, task: str, warn: Callable[[str], None]) -> None:
        """`task` names the work in a message, as in "Loading the scene"."""
        self._task = task
        self._warn = warn
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=task.lower(), daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def finish(self) -> None:
        """Waits for the jobs that have been submitted, and ends the thread."""
        self._jobs.put(None)
        self._thread.join()

    def _run(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            except Exception as error:
                logger.exception("%s failed", self._task)
                self._warn(str(internal_error(self._task, error)))
