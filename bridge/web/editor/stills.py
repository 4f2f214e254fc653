"""Gets the editor's stills from a process of their own, so that the web server never loads or waits for OpenGL."""

import asyncio
import logging
import time
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import msgspec

from nreal_observer.bridge.ipc.stills import NotDrawn, StillReply, StillRequest, Working
from nreal_observer.bridge.take.edit import Edit, edit_as_table
from nreal_observer.bridge.web.helper_process import end_helper, start_helper

ANSWER_WITHIN_S = 0.5  # after that, the page is told of the progress and asks again
ABANDONED_AFTER_S = 2.0
IDLE_S = 60.0
CRASHED = "The picture could not be drawn, as its process ended unexpectedly. The log has the reason."

logger = logging.getLogger(__name__)


@dataclass
class _Order:
    take: Path
    request: StillRequest
    solve: Hashable  # orders that differ in this may each need a long solve
    answer: StillReply | None = None
    is_answered: asyncio.Event = field(default_factory=asyncio.Event)

    def finish(self, answer: StillReply) -> None:
        self.answer = answer
        self.is_answered.set()


class Stills:
    """Draws one still at a time. One more can wait, and a later request replaces it. The process ends when idle."""

    def __init__(self) -> None:
        self._take: Path | None = None  # the one that the process has open
        self._task: asyncio.Task[None] | None = None
        self._current: _Order | None = None  # it stays after its answer, until someone has fetched that
        self._next: _Order | None = None
        self._progress = Working("Opening the take")
        self._has_next = asyncio.Event()
        self._used_s = self._solve_wanted_s = time.monotonic()

    async def draw(self, take: Path, edit: Edit, at_s: float, max_side: int, is_whole: bool) -> StillReply:
        """Returns the still, or else the progress. The same request again waits for the same still."""
        request = StillRequest(edit_as_table(edit), at_s, max_side, is_whole)
        order = self._order(_Order(take, request, (take, edit.camera, edit.clip)))
        self._used_s = time.monotonic()
        current = self._current
        if current is None or current.answer or current.solve == order.solve:
            self._solve_wanted_s = self._used_s
        elif self._used_s - self._solve_wanted_s > ABANDONED_AFTER_S:
            await self.stop()
        if self._next and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._serve())
        with suppress(TimeoutError):
            await asyncio.wait_for(order.is_answered.wait(), ANSWER_WITHIN_S)
        if order.answer and self._current is order:
            self._current = None
        return order.answer or (self._progress if self._take in (None, take) else Working("Waiting for another take"))

    def keep_open(self, take: Path) -> None:
        """Notes that a page still shows this take, so that its next change is drawn at once."""
        if take == self._take:
            self._used_s = time.monotonic()

    async def release(self, take: Path) -> None:
        """Makes sure that no file of this take is open."""
        if self._next and self._next.take == take:
            self._next = None
        if self._take == take:
            await self.stop()

    async def stop(self) -> None:
        if task := self._task:
            if not task.cancelling():  # a second cancel would interrupt the ending of its process
                task.cancel()
            await asyncio.wait([task])

    def _order(self, new: _Order) -> _Order:
        for order in (self._current, self._next):
            if order and (order.take, order.request) == (new.take, new.request):
                return order
        if self._next:
            self._next.finish(self._progress)  # whoever still wants that one asks again
        self._next = new
        self._has_next.set()
        return new

    async def _serve(self) -> None:
        while self._next:
            self._take, self._progress = self._next.take, Working("Opening the take")
            process = None
            try:
                process = start_helper(["preview", str(self._take.absolute())], stdout=PIPE, stderr=DEVNULL)
                while order := await self._next_order():
                    order.finish(await self._ask(process, order.request))
            except (OSError, msgspec.DecodeError) as error:
                logger.warning("The preview of %s has ended: %s", self._take, error)
                if process is None:
                    self._current, self._next = self._next, None
                if self._current and not self._current.answer:
                    self._current.finish(NotDrawn(CRASHED))
            finally:
                if self._current and not self._current.answer:
                    self._current = None
                if process:
                    await asyncio.to_thread(end_helper, process)
                self._take = None

    async def _next_order(self) -> _Order | None:
        """Returns None when the process should end, because it is idle or another take is wanted."""
        while self._next is None and (left_s := self._used_s + IDLE_S - time.monotonic()) > 0:
            self._has_next.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_next.wait(), left_s)
        if self._next is None or self._next.take != self._take:
            return None
        self._current, self._next = self._next, None
        return self._current

    async def _ask(self, process: Popen[bytes], request: StillRequest) -> StillReply:
        line = msgspec.json.encode(request) + b"\n"
        while True:
            reply = await asyncio.to_thread(_exchange, process, line)
            if not isinstance(reply, Working):
                self._progress = Working("Drawing")
                return reply
            self._progress, line = reply, b""


def _exchange(process: Popen[bytes], line: bytes) -> StillReply:
    assert process.stdin and process.stdout
    if line:
        process.stdin.write(line)
        process.stdin.flush()
    reply: StillReply = msgspec.json.decode(process.stdout.readline(), type=StillReply)
    return reply
