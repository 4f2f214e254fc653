"""One render for the dashboard: runs `render` in a process of its own, and follows its progress to its outcome."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryDirectory
from typing import Literal

from nreal_observer.bridge.ipc.job_control import PAUSE, RESUME
from nreal_observer.bridge.take.edit import Edit, write_edit
from nreal_observer.bridge.web.helper_process import end_helper, start_helper
from nreal_observer.calibration.base.errors import UserError, internal_error

MAX_WARNINGS = 50
PAUSE_CHECK_S = 0.05

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RenderStatus:
    """The progress or the outcome of a render."""

    name: str  # of the new file
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    share: float = 0.0
    text: str = "Waiting"
    warnings: tuple[str, ...] = ()  # the gravest first
    is_paused: bool = False

    @property
    def has_trouble(self) -> bool:
        return self.state == "failed" or bool(self.warnings)


class RenderJob:
    """A render that waits, runs or has ended. It does no work while `pauses_while` is true."""

    def __init__(
        self, take: Path, out: Path, edit: Edit, options: Sequence[str], pauses_while: Callable[[], bool] | None
    ) -> None:
        self.take, self.out, self.edit, self.options = take, out, edit, tuple(options)
        self.pauses_while = pauses_while
        self.status = RenderStatus(out.name)
        self._ended = asyncio.Event()

    async def ended(self) -> RenderStatus:
        """Waits until the render is done, has failed or is cancelled, and returns its last status."""
        await self._ended.wait()
        return self.status

    def end(self) -> None:
        """Wakes those who wait for the job. A job that has no outcome yet is cancelled."""
        if self.status.state in ("waiting", "running"):
            self.status = RenderStatus(self.out.name, "cancelled", text="Cancelled")
        self._ended.set()

    def begin(self) -> None:
        self.status = RenderStatus(self.out.name, "running", text="Starting")

    async def run(self) -> None:
        """Renders, and puts the outcome in `status`. When it is cancelled, it first ends the process."""
        try:
            await self._pause_until_allowed()
            with TemporaryDirectory(prefix="nreal-edit-", ignore_cleanup_errors=True) as folder:
                await asyncio.to_thread(write_edit, snapshot := Path(folder, "edit.toml"), self.edit)
                await self._run_process([f"--edit={snapshot}", *self.options])
        except (OSError, UserError) as error:
            self._fail(str(error))
        except Exception as error:
            logger.exception("The render could not be followed.")
            self._fail(str(internal_error("The render", error)))

    async def _run_process(self, options: Sequence[str]) -> None:
        arguments = ["render", "--for-dashboard", str(self.take.absolute()), f"--out={self.out.absolute()}", *options]
        process = start_helper(arguments, stdout=DEVNULL, stderr=PIPE)
        pausing = asyncio.create_task(self._pause_when_needed(process))
        try:
            warnings, error_text = await self._follow(process)
            if await asyncio.to_thread(process.wait):
                self._fail(error_text or "It ended unexpectedly.", warnings)
            else:
                self.status = RenderStatus(self.out.name, "done", 1.0, warnings[0] if warnings else "Done", warnings)
        finally:
            pausing.cancel()
            await asyncio.to_thread(end_helper, process)

    async def _follow(self, process: Popen[bytes]) -> tuple[tuple[str, ...], str]:
        """Reads the render's lines to their end. Returns its warnings, and the text that explains a failure."""
        assert process.stderr
        error_text, last_line = "", ""
        warnings: list[str] = []
        while line := await asyncio.to_thread(process.stderr.readline):
            word, _, rest = line.decode(errors="replace").strip().partition(" ")
            if word == "progress":
                share, _, text = rest.partition(" ")
                self.status = replace(self.status, share=float(share), text=text)
            elif word == "Warning:":
                warnings.append(rest)
            elif word == "Error:" or error_text:
                error_text = f"{error_text} {word} {rest}" if error_text else rest
            elif word:
                last_line = f"{word} {rest}"
        return tuple(warnings[:MAX_WARNINGS]), error_text or last_line

    def _fail(self, text: str, warnings: tuple[str, ...] = ()) -> None:
        self.status = RenderStatus(self.out.name, "failed", text=text, warnings=warnings)

    async def _pause_until_allowed(self) -> None:
        while self.pauses_while and self.pauses_while():
            self.status = replace(self.status, is_paused=True)
            await asyncio.sleep(PAUSE_CHECK_S)
        self.status = replace(self.status, is_paused=False)

    async def _pause_when_needed(self, process: Popen[bytes]) -> None:
        assert process.stdin
        with suppress(OSError):  # it has ended
            while self.pauses_while and self.status.state == "running":
                if (is_paused := self.pauses_while()) != self.status.is_paused:
                    process.stdin.write(PAUSE if is_paused else RESUME)
                    process.stdin.flush()
                    self.status = replace(self.status, is_paused=is_paused)
                await asyncio.sleep(PAUSE_CHECK_S)
