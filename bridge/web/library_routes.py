"""The HTTP calls that list, show and delete recordings."""

import asyncio
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.storage.recycle_bin import move_to_bin
from nreal_observer.bridge.take.edit import edit_beside, media_beside
from nreal_observer.bridge.take.verdict import VIDEO_FAILED, ruined
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.descriptions import Descriptions
from nreal_observer.bridge.web.editor.media import stored_bytes
from nreal_observer.bridge.web.editor.routes import EditorRoutes
from nreal_observer.bridge.web.renders import Renders
from nreal_observer.bridge.web.replies import expect_no_body, json_reply
from nreal_observer.calibration.base.units import SECOND


class LibraryRoutes:
    """The routes under `/api/recordings`, apart from those of a render."""

    def __init__(self, control: Control, renders: Renders) -> None:
        self._control = control
        self._library = control.library
        self._renders = renders
        self._descriptions = Descriptions()
        self._editor = EditorRoutes(self._library, renders)
        self._failed: set[str] = set()  # a full disk may have kept the failure out of the take
        control.listen(self._note_failure)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/recordings", self._list),
            web.get("/api/recordings/{name}", self._video),
            web.get("/api/recordings/{name}/thumbnail", self._thumbnail),
            web.delete("/api/recordings/{name}", self._delete),
            *self._editor.routes(),
        ]

    async def close(self) -> None:
        await self._descriptions.stop()
        await self._editor.close()

    def _note_failure(self, _: object) -> None:
        if outcome := self._control.last_recording:
            (self._failed.add if outcome.state == "failed" else self._failed.discard)(outcome.name)

    async def _list(self, _: web.Request) -> web.Response:
        recording = self._control.studio.recording
        found = self._library.files(leaving_out=recording.path if recording else None)
        if not recording:  # reading whole takes would compete with it for the disk
            self._descriptions.update(files for _, files, _ in found)
        rows = []
        for name, files, size in found:
            description = self._descriptions.of(files.video)
            verdict = description.verdict
            rows.append(
                {
                    "name": name,
                    "bytes": size,
                    "modified": files.modified_ns / SECOND,
                    "has_take": self._library.take_of(files.video) is not None,
                    "has_thumbnail": bool(description.thumbnail),
                    "seconds": description.seconds,
                    "take_bytes": description.take_bytes and description.take_bytes + stored_bytes(files.take),
                    "verdict": ruined(verdict, VIDEO_FAILED) if name in self._failed else verdict,
                }
            )
        return json_reply(rows)

    async def _video(self, request: web.Request) -> web.FileResponse:
        how = "attachment" if "download" in request.query else "inline"
        disposition = f"{how}; filename*=UTF-8''{quote(request.match_info['name'])}"
        headers = {"Content-Type": "video/mp4", "Content-Disposition": disposition}
        return web.FileResponse(self._path(request), headers=headers)

    async def _thumbnail(self, request: web.Request) -> web.Response:
        if not (jpeg := self._descriptions.of(self._path(request)).thumbnail):
            raise RefusalError(404, "That recording has no thumbnail yet.")
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def _delete(self, request: web.Request) -> web.Response:
        await expect_no_body(request)
        path, recording = self._path(request), self._control.studio.recording
        take = self._library.take_of(path)
        if recording and recording.path == path:
            raise RefusalError(409, "That is being recorded. Stop it first.")
        if take:
            await self._renders.release(take)
        await self._descriptions.stop()
        paths = [path]
        if take and take.suffix == ".take":  # a folder that --take has named may hold the user's own files too
            await self._editor.release(take)
            paths += [take, *filter(Path.exists, (edit_beside(take), media_beside(take)))]
        return json_reply({"moved": [one.name for one in paths], "folder": await asyncio.to_thread(move_to_bin, paths)})

    def _path(self, request: web.Request) -> Path:
        path = self._library.paths().get(request.match_info["name"])
        if path is None or not path.is_file():
            raise RefusalError(404, "There is no recording of that name.")
        return path
