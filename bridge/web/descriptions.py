"""Has the recordings described in the background, by a process with a low priority."""

import asyncio
import logging
import sys
from collections.abc import Iterable
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import NamedTuple

import msgspec

from nreal_observer.bridge.take.description import Description

BATCH = 10  # recordings for one process

logger = logging.getLogger(__name__)


class RecordingFiles(NamedTuple):
    """One state of a recording. A file that has changed is described again."""

    video: Path
    take: Path  # it need not exist
    modified_ns: int


class Descriptions:
    """Remembers the descriptions for as long as the service runs."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[RecordingFiles, Description]] = {}
        self._task: asyncio.Task[None] | None = None

    def of(self, video: Path) -> Description:
        """Returns the latest description, which is empty until there is one."""
        return self._known[video][1] if video in self._known else Description()

    def update(self, recordings: Iterable[RecordingFiles]) -> None:
        """Starts on the first recordings that are new or changed, unless it is at work already."""
        wanted = [one for one in recordings if one.video not in self._known or self._known[one.video][0] != one]
        if wanted and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._describe(wanted[:BATCH]))

    async def stop(self) -> None:
        """Ends the process, so that it holds no file open."""
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _describe(self, recordings: list[RecordingFiles]) -> None:
        command = [sys.executable, "-P", "-m", "nreal_observer.bridge.cli", "describe"]
        for video, take, _ in recordings:
            command += ["--recording", str(video.absolute()), str(take.absolute())]
        current = recordings[0]
        try:
            with Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL) as process:
                assert process.stdout
                try:
                    for current in recordings:
                        line = await asyncio.to_thread(process.stdout.readline)
                        self._known[current.video] = (current, msgspec.json.decode(line, type=Description))
                finally:
                    process.kill()
        except (OSError, msgspec.DecodeError) as error:  # it is not tried again, and the others are
            logger.warning("%s could not be described: %s", current.video, error)
            self._known[current.video] = (current, Description())
