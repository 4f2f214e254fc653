"""Runs `render` for the dashboard, one take after another, in a process with a low priority."""

import asyncio
import logging
import os
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.take.folder import LOG
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.web.replies import json_reply, read_body
from nreal_observer.calibration.base.errors import internal_error
from nreal_observer.calibration.base.output_files import numbered_paths
from nreal_observer.calibration.delay.results import MAX_DELAY_MS

MAX_WARNINGS = 50
MAX_WAITING = 200
HeadsetName = Annotated[str, Meta(max_length=255, pattern="^[^\\x00]*$")]

logger = logging.getLogger(__name__)


class _RenderBody(Struct, forbid_unknown_fields=True):
    camera: Annotated[int, Meta(ge=1, le=99)] | Literal["wearer"] | None = None
    crop: Literal["9:16", "1:1"] | None = None
    delay_ms: Annotated[float, Meta(ge=-MAX_DELAY_MS, le=MAX_DELAY_MS)] | None = None
    current_scene: bool = False
    without_headsets: Annotated[list[HeadsetName], Meta(max_length=64)] = []


class _CancelBody(Struct, forbid_unknown_fields=True):
    name: str | None = None  # None for the render that is running


@dataclass(frozen=True)
class RenderStatus:
    """The progress or the result of the latest render."""

    name: str  # of the new file
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    share: float = 0.0
    text: str = "Starting"
    warnings: tuple[str, ...] = ()  # the gravest first


@dataclass(frozen=True)
class _Job:
    take: Path
    out: Path
    options: tuple[str, ...]


class Renders:
    """The queue of renders, and the routes that add to it and cancel."""

    def __init__(self, library: Library, scene: Path | None, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self.status: RenderStatus | None = None
        self._library = library
        self._scene = scene
        self._jobs: deque[_Job] = deque()  # the first one is running
        self._task: asyncio.Task[None] | None = None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/recordings/{name}/render", self._start),
            web.get("/api/recordings/{name}/headsets", self._headsets),
            web.delete("/api/render", self._cancel),
        ]

    @property
    def waiting(self) -> list[str]:
        """The names of the files that are still to be begun."""
        return [job.out.name for job in self._jobs][1:]

    def needs(self, take: Path) -> bool:
        return any(job.take == take for job in self._jobs)

    async def close(self) -> None:
        self._jobs.clear()
        await self._cancel_running()

    async def _cancel_running(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _recording_and_take(self, request: web.Request) -> tuple[Path, Path]:
        recording = self._library.paths().get(request.match_info["name"])
        take = self._library.take_of(recording) if recording else None
        if recording is None or take is None:
            raise RefusalError(404, "There is no take of that name.")
        return recording, take

    async def _headsets(self, request: web.Request) -> web.Response:
        _, take = self._recording_and_take(request)
        try:
            return json_reply(await asyncio.to_thread(_headsets_in, take))
        except OSError:  # a render of this take will report the cause
            return json_reply([])

    async def _start(self, request: web.Request) -> web.Response:
        body = await read_body(request, _RenderBody)
        recording, take = self._recording_and_take(request)
        options = {"camera": body.camera, "crop": body.crop, "delay": body.delay_ms} | (
            {} if not body.current_scene else {"scene": self._scene} if self._scene else {"models": Path.cwd()}
        )
        arguments = [f"--{name}={value}" for name, value in options.items() if value is not None]
        arguments += [f"--without-headset={name}" for name in body.without_headsets]
        # A second press asks for the same render again.
        job = next((one for one in self._jobs if (one.take, one.options) == (take, tuple(arguments))), None)
        if job is None:
            if len(self._jobs) > MAX_WAITING:
                raise RefusalError(409, f"{MAX_WAITING} renders are waiting already.")
            names, planned = (
                numbered_paths(recording.with_stem(f"{recording.stem}-render")),
                {one.out for one in self._jobs},
            )
            out = next(path for path in names if path not in planned and not os.path.lexists(path))
            self._jobs.append(job := _Job(take, out, tuple(arguments)))
            if len(self._jobs) == 1:
                self._run_next()
        return json_reply({"name": job.out.name})

    async def _cancel(self, request: web.Request) -> web.Response:
        name = (await read_body(request, _CancelBody)).name
        job = next((one for one in self._jobs if name in (None, one.out.name)), None)
        if job and job is self._jobs[0]:
            await self._cancel_running()
        elif job:
            self._jobs.remove(job)
        return json_reply({})

    def _run_next(self) -> None:
        def on_done(_: object) -> None:
            if self._jobs:
                self._jobs.popleft()
                if self._jobs and self.status and self.status.state != "cancelled" and self.status.text != "Done":
                    self._warn(f"{self.status.name}: {self.status.text}")  # the next render's status replaces it
                self._run_next()

        if self._jobs:
            job = self._jobs[0]
            self.status = RenderStatus(job.out.name)
            arguments = [str(job.take.absolute()), f"--out={job.out.absolute()}", *job.options]
            self._task = asyncio.create_task(self._run(self.status, job.out, arguments))
            self._task.add_done_callback(on_done)

    async def _run(self, status: RenderStatus, out: Path, arguments: list[str]) -> None:
        command = [sys.executable, "-P", "-m", "nreal_observer.bridge.cli", "render", "--for-dashboard", *arguments]
        process: Popen[bytes] | None = None
        try:
            # It stops when its input closes, so it cannot outlive us.
            # It is read on a thread, because on Windows our event loop has no subprocesses.
            environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
            process = Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=PIPE, env=environment)
            assert process.stderr
            error_text, last_line = "", ""
            warnings: list[str] = []
            while line := await asyncio.to_thread(process.stderr.readline):
                word, _, rest = line.decode(errors="replace").strip().partition(" ")
                if word == "progress":
                    share, _, text = rest.partition(" ")
                    self.status = replace(status, share=float(share), text=text)
                elif word == "Warning:":
                    warnings.append(rest)
                elif word == "Error:" or error_text:
                    error_text = f"{error_text} {word} {rest}" if error_text else rest
                elif word:
                    last_line = f"{word} {rest}"
            status = replace(status, warnings=tuple(warnings[:MAX_WARNINGS]))
            if await asyncio.to_thread(process.wait):
                self.status = replace(status, state="failed", text=error_text or last_line or "It ended unexpectedly.")
            else:
                self._library.add(out)
                self.status = replace(status, state="done", share=1.0, text=warnings[0] if warnings else "Done")
        except OSError as error:
            self.status = replace(status, state="failed", text=str(error))
        except Exception as error:
            logger.exception("The render could not be followed.")
            self.status = replace(status, state="failed", text=str(internal_error("The render", error)))
        except asyncio.CancelledError:
            self.status = replace(status, state="cancelled", text="Cancelled")
        finally:
            if process:
                await asyncio.to_thread(_end, process)


def _end(process: Popen[bytes]) -> None:
    assert process.stdin
    with process:
        process.stdin.close()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()


def _headsets_in(take: Path) -> list[str]:
    from nreal_observer.bridge.take.log import LogReader  # it loads OpenCV, which would delay the service's start

    return LogReader(take / LOG).headset_names()
