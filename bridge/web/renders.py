"""Runs `render` for the dashboard, one take at a time, in a process that gives way to the live picture."""

import asyncio
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct

from nreal_observer.bridge.settings import MAX_DELAY_MS
from nreal_observer.bridge.take.folder import LOG
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.web.replies import RefusalError, json_reply, read_body
from nreal_observer.calibration.output_files import unused_path

MAX_WARNINGS = 50
HeadsetName = Annotated[str, Meta(max_length=255, pattern="^[^\\x00]*$")]


class RenderBody(Struct, forbid_unknown_fields=True):
    camera: Annotated[int, Meta(ge=1, le=99)] | Literal["wearer"] | None = None
    crop: Literal["9:16", "1:1"] | None = None
    delay_ms: Annotated[float, Meta(ge=-MAX_DELAY_MS, le=MAX_DELAY_MS)] | None = None
    current_scene: bool = False
    without_headsets: Annotated[list[HeadsetName], Meta(max_length=64)] = []


@dataclass(frozen=True)
class RenderStatus:
    name: str  # of the new file
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    share: float = 0.0
    text: str = "Starting"
    warnings: tuple[str, ...] = ()  # the gravest first


class Renders:
    def __init__(self, library: Library, scene: Path | None) -> None:
        self.status: RenderStatus | None = None
        self._library = library
        self._scene = scene
        self._task: asyncio.Task[None] | None = None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/recordings/{name}/render", self._start),
            web.get("/api/recordings/{name}/headsets", self._headsets),
            web.delete("/api/render", self._cancel),
        ]

    async def close(self) -> None:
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
        except OSError:  # which a render reports
            return json_reply([])

    async def _start(self, request: web.Request) -> web.Response:
        body = await read_body(request, RenderBody)
        recording, take = self._recording_and_take(request)
        if self._task and not self._task.done():
            raise RefusalError(409, "Another render is running. Wait for it, or cancel it.")
        out = unused_path(recording.with_stem(f"{recording.stem}-render"))
        options = {"out": out.absolute(), "camera": body.camera, "crop": body.crop, "delay": body.delay_ms}
        if body.current_scene:
            options |= {"scene": self._scene} if self._scene else {"models": Path.cwd()}
        arguments = [f"--{name}={value}" for name, value in options.items() if value is not None]
        arguments += [f"--without-headset={name}" for name in body.without_headsets]
        self.status = RenderStatus(out.name)
        self._task = asyncio.create_task(self._run(self.status, out, [str(take.absolute()), *arguments]))
        return json_reply({"name": out.name})

    async def _cancel(self, _: web.Request) -> web.Response:
        await self.close()
        return json_reply({})

    async def _run(self, status: RenderStatus, out: Path, arguments: list[str]) -> None:
        command = [sys.executable, "-P", "-m", "nreal_observer.bridge.cli", "render", "--for-dashboard", *arguments]
        process: Popen[bytes] | None = None
        try:
            # It stops when its input closes, so it cannot outlive us.
            # It is read on a thread, because on Windows our event loop has no subprocesses.
            environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
            process = Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=PIPE, env=environment)
            assert process.stderr
            complaint, said = "", ""
            warnings: list[str] = []
            while line := await asyncio.to_thread(process.stderr.readline):
                word, _, rest = line.decode(errors="replace").strip().partition(" ")
                if word == "progress":
                    share, _, text = rest.partition(" ")
                    self.status = replace(status, share=float(share), text=text)
                elif word == "Warning:":
                    warnings.append(rest)
                elif word == "Error:" or complaint:
                    complaint = f"{complaint} {word} {rest}" if complaint else rest
                elif word:
                    said = f"{word} {rest}"
            status = replace(status, warnings=tuple(warnings[:MAX_WARNINGS]))
            if await asyncio.to_thread(process.wait):
                self.status = replace(status, state="failed", text=complaint or said or "It ended unexpectedly.")
            else:
                self._library.add(out)
                self.status = replace(status, state="done", share=1.0, text=warnings[0] if warnings else "Done")
        except OSError as error:
            self.status = replace(status, state="failed", text=str(error))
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
