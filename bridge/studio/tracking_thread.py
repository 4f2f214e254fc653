"""The thread that locates the cameras' frames, while the drawing thread draws earlier ones."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from nreal_observer.bridge.studio.feed_receiver import HeadQueue
from nreal_observer.bridge.world import feed

Result = TypeVar("Result")


class TrackingThread:
    """Runs all the work of the trackers and the calibrations, one job after another.

    They need only the wearers' heads. Those have a world of their own here, so that no lock is shared with the drawing.
    """

    def __init__(self) -> None:
        self._heads = HeadQueue()
        self.world = self._heads.world  # only a job may read it
        self._executor = ThreadPoolExecutor(1, "tracking")

    def on_feed_entry(self, entry: feed.FeedEntry) -> None:
        self._heads.add(entry)

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        """Queues a job. Its callers limit how many of their own wait."""

        def run() -> Result:
            self._heads.apply_entries()
            return job()

        return self._executor.submit(run)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
