"""The dashboard's queue of renders, which run one after another."""

import asyncio
import os
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.web.editor.stored_edit import stored_edit
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.web.render_job import RenderJob, RenderStatus
from nreal_observer.bridge.web.replies import json_reply, read_body
from nreal_observer.calibration.base.output_files import numbered_paths
from nreal_observer.calibration.delay.results import MAX_DELAY_MS

MAX_WAITING = 200
ENDED_KEPT = 200
HeadsetName = Annotated[str, Meta(max_length=255, pattern="^[^\\x00]*$")]


class RenderRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """The choices for one render. They override the take's edit."""

    camera: Annotated[int, Meta(ge=1, le=99)] | Literal["wearer"] | None = None
    crop: Literal["9:16", "1:1"] | None = None
    delay_ms: Annotated[float, Meta(ge=-MAX_DELAY_MS, le=MAX_DELAY_MS)] | None = None
    current_scene: bool = False
    without_headsets: Annotated[tuple[HeadsetName, ...], Meta(max_length=64)] = ()


class _CancelBody(Struct, forbid_unknown_fields=True):
    name: str | None = None  # None for the render that is running


class Renders:
    """The queue of renders, and the routes that add to it and cancel. Only the web's event loop uses it."""

    def __init__(self, library: Library, scene: Path | None, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._library = library
        self._scene = scene
        self._waiting: list[RenderJob] = []
        self._running: tuple[RenderJob, asyncio.Task[None]] | None = None
        self._latest: RenderJob | None = None  # the one that began last
        self._ended: deque[RenderJob] = deque(maxlen=ENDED_KEPT)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/recordings/{name}/render", self._start),
            web.delete("/api/render", self._cancel),
        ]

    @property
    def status(self) -> RenderStatus | None:
        """The progress of the render that is running, or else the outcome of the last one."""
        return self._latest.status if self._latest else None

    @property
    def waiting(self) -> list[str]:
        """The names of the files that are still to be begun."""
        return [job.out.name for job in self._waiting]

    async def release(self, take: Path) -> None:
        """Cancels the booth's own cuts of a take that is to be deleted. It refuses if the user has queued a render."""
        jobs = [job for job in self._unfinished() if job.take == take]
        if any(job.pauses_while is None for job in jobs):
            raise RefusalError(409, "A render needs that take. Wait for it, or cancel it.")
        for job in reversed(jobs):
            await self.cancel(job)

    def of(self, take: Path) -> list[RenderJob]:
        """Returns this run's renders of a take: those that have ended, and then the others in their order."""
        return [job for job in (*self._ended, *self._unfinished()) if job.take == take]

    def queue(
        self,
        recording: Path,
        request: RenderRequest,
        label: str = "render",
        pauses_while: Callable[[], bool] | None = None,
    ) -> RenderJob:
        """Queues a render of a recording's take, with its edit as it is now, to NAME-label.mp4.

        The same request again gives the same job. A job with `pauses_while` does no work while that is true, and other
        jobs that wait go before it.
        """
        if (take := self._library.take_of(recording)) is None:
            raise RefusalError(404, "There is no take of that name.")
        edit, options = stored_edit(take), self._options_of(request)
        for job in self._unfinished():
            if (job.take, job.edit, job.options) == (take, edit, options):
                return job
        if len(self._waiting) >= MAX_WAITING:
            raise RefusalError(409, f"{MAX_WAITING} renders are waiting already.")
        names, planned = numbered_paths(recording.with_stem(f"{recording.stem}-{label}")), self._unfinished()
        out = next(path for path in names if not os.path.lexists(path) and all(job.out != path for job in planned))
        self._waiting.append(job := RenderJob(take, out, edit, options, pauses_while))
        self._waiting.sort(key=lambda one: one.pauses_while is not None)
        self._run_next()
        return job

    async def cancel(self, job: RenderJob) -> None:
        if job in self._waiting:
            self._waiting.remove(job)
            job.end()
        elif self._running and self._running[0] is job:
            if not self._running[1].cancelling():  # a second cancel would interrupt the ending of its process
                self._running[1].cancel()
            await job.ended()

    async def close(self) -> None:
        for job in reversed(self._unfinished()):
            await self.cancel(job)

    def _unfinished(self) -> list[RenderJob]:
        return [self._running[0], *self._waiting] if self._running else list(self._waiting)

    def _options_of(self, request: RenderRequest) -> tuple[str, ...]:
        options: dict[str, object] = {"camera": request.camera, "crop": request.crop, "delay": request.delay_ms}
        if request.current_scene:
            options |= {"scene": self._scene} if self._scene else {"models": Path.cwd()}
        return (
            *(f"--{name}={value}" for name, value in options.items() if value is not None),
            *(f"--without-headset={name}" for name in request.without_headsets),
        )

    def _run_next(self) -> None:
        if self._running or not self._waiting:
            return
        job = self._latest = self._waiting.pop(0)
        job.begin()
        self._running = (job, asyncio.create_task(job.run()))
        self._running[1].add_done_callback(lambda _: self._on_ended(job))

    def _on_ended(self, job: RenderJob) -> None:
        self._running = None
        self._ended = deque((*(one for one in self._ended if one.out != job.out), job), ENDED_KEPT)
        if job.status.state == "done":
            self._library.add(job.out)
        job.end()
        if self._waiting and job.status.has_trouble:  # the next render's status replaces this one's
            self._warn(f"{job.status.name}: {job.status.text}")
        self._run_next()

    async def _start(self, request: web.Request) -> web.Response:
        body = await read_body(request, RenderRequest)
        recording, _ = self._library.recording_and_take(request.match_info["name"])
        return json_reply({"name": self.queue(recording, body).out.name})

    async def _cancel(self, request: web.Request) -> web.Response:
        name = (await read_body(request, _CancelBody)).name
        if job := next((one for one in self._unfinished() if name in (None, one.out.name)), None):
            await self.cancel(job)
        return json_reply({})
