"""The editor's page, and its calls under `/api/recordings/NAME/edit`."""

import asyncio
from pathlib import Path
from typing import Annotated, Any

from aiohttp import web
from msgspec import Meta, Struct, to_builtins

from nreal_observer.bridge.storage.recycle_bin import move_to_bin
from nreal_observer.bridge.take.edit import Edit, Seconds, edit_beside
from nreal_observer.bridge.web.editor.media import store_upload
from nreal_observer.bridge.web.editor.stills import Stills
from nreal_observer.bridge.web.editor.stored_edit import change_edit, shown_edit, stored_edit
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.web.renders import Renders
from nreal_observer.bridge.web.replies import expect_no_body, json_reply, page, read_body


class _StillBody(Struct, forbid_unknown_fields=True):
    at_s: Seconds = 0.0
    max_side: Annotated[int, Meta(ge=64, le=4096)] = 960
    whole: bool = False


class EditorRoutes:
    """Shows and changes a take's edit, stores its files, and draws its stills."""

    def __init__(self, library: Library, renders: Renders) -> None:
        self._library = library
        self._renders = renders
        self._stills = Stills()
        self._writing = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/editor", self._page),
            web.get("/api/recordings/{name}/edit", self._edit),
            web.patch("/api/recordings/{name}/edit", self._change),
            web.delete("/api/recordings/{name}/edit", self._reset),
            web.put("/api/recordings/{name}/edit/files/{file}", self._upload),
            web.post("/api/recordings/{name}/edit/still", self._still),
            web.get("/api/recordings/{name}/renders", self._list_renders),
        ]

    async def release(self, take: Path) -> None:
        await self._stills.release(take)

    async def close(self) -> None:
        await self._stills.stop()

    def _take(self, request: web.Request) -> Path:
        return self._library.recording_and_take(request.match_info["name"])[1]

    async def _page(self, _: web.Request) -> web.Response:
        return page("editor.html")

    async def _edit(self, request: web.Request) -> web.Response:
        return json_reply(shown_edit(stored_edit(self._take(request))))

    async def _change(self, request: web.Request) -> web.Response:
        patch = await read_body(request, dict[str, Any])
        async with self._writing:
            return json_reply(shown_edit(await asyncio.to_thread(change_edit, self._take(request), patch)))

    async def _reset(self, request: web.Request) -> web.Response:
        await expect_no_body(request)
        async with self._writing:
            if (path := edit_beside(self._take(request))).exists():
                await asyncio.to_thread(move_to_bin, [path])
        return json_reply(shown_edit(Edit()))

    async def _upload(self, request: web.Request) -> web.Response:
        return json_reply({"name": (await store_upload(self._take(request), request)).name})

    async def _still(self, request: web.Request) -> web.Response:
        body, take = await read_body(request, _StillBody), self._take(request)
        return json_reply(await self._stills.draw(take, stored_edit(take), body.at_s, body.max_side, body.whole))

    async def _list_renders(self, request: web.Request) -> web.Response:
        self._stills.keep_open(take := self._take(request))
        edit, listed = stored_edit(take), self._library.paths()
        rows = [
            to_builtins(job.status) | {"is_current": job.edit == edit and not job.options}
            for job in self._renders.of(take)
            if job.status.state != "done" or (job.out.name in listed and job.out.exists())
        ]
        return json_reply(rows)
