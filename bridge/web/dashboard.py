"""The dashboard, the clean feed, and the HTTP calls that docs/http.md describes."""

import io
from collections.abc import Awaitable, Callable
from typing import Annotated
from urllib.parse import quote

import segno
from aiohttp import web
from msgspec import Meta, Struct

from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.orders import camera_preview
from nreal_observer.bridge.web.access import remember_token
from nreal_observer.bridge.web.camera_routes import CameraRoutes
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.phone_link import PhoneLink
from nreal_observer.bridge.web.renders import Renders
from nreal_observer.bridge.web.replies import RefusalError, json_reply, page, read_body
from nreal_observer.bridge.web.shared_routes import preview_reply, record_reply
from nreal_observer.bridge.web.status import Status


class LockBody(Struct, forbid_unknown_fields=True):
    locked: bool


class ObjectBody(Struct, forbid_unknown_fields=True):
    hidden: bool


class VerdictBody(Struct, forbid_unknown_fields=True):
    camera: int | None = None


class CallBody(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=60)]


class Dashboard:
    def __init__(self, control: Control, phone: PhoneLink, renders: Renders, links: Links) -> None:
        self._control = control
        self._phone = phone
        self._links = links
        self._renders = renders
        self._state = Status(control, phone, renders, links)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._page("dashboard.html")),
            web.get("/feed", self._page("feed.html")),
            web.get("/api/status", self._status),
            web.get("/api/preview", self._preview),
            web.get("/api/qr", self._qr),
            web.post("/api/record/{action:start|stop}", self._record),
            web.get("/api/recordings", self._recordings),
            web.get("/api/recordings/{name}", self._recording),
            web.post("/api/lock", self._lock),
            web.post(r"/api/objects/{id:[0-9]{1,16}}", self._object),
            web.post(r"/api/objects/{id:[0-9]{1,16}}/call", self._call),
            web.post("/api/headsets/{name}/call", self._call),
            web.post("/api/headsets/{name}/{verdict:accept|remove}", self._judge_headset),
            web.post("/api/headsets/{name}/nudge", self._nudge),
            web.delete("/api/headsets/{name}/nudge", self._nudge),
            web.post(r"/api/phones/{number:[0-9]{1,10}}/{verdict:approve|refuse}", self._decide),
            *CameraRoutes(self._control).routes(),
            *self._renders.routes(),
        ]

    @staticmethod
    def _page(name: str) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handler(request: web.Request) -> web.Response:
            return remember_token(request, page(name))

        return handler

    async def _status(self, _: web.Request) -> web.Response:
        return json_reply(self._state.reply())

    async def _call(self, request: web.Request) -> web.Response:
        body, target = await read_body(request, CallBody), request.match_info
        self._control.call(target.get("name"), int(target["id"]) if "id" in target else None, body.name)
        return json_reply(body)

    async def _preview(self, request: web.Request) -> web.Response:
        size = request.query.get("size", "full")
        if size not in ("full", "small"):
            raise RefusalError(400, "'size' should be full or small.")
        if (camera := request.query.get("camera")) is None:
            return await preview_reply(self._control, request, size)
        if not (camera.isascii() and camera.isdigit() and len(camera) < 4):
            raise RefusalError(400, "'camera' should be a camera's number.")
        return await preview_reply(self._control, request, camera_preview(self._control.camera(int(camera)).number))

    async def _qr(self, request: web.Request) -> web.Response:
        addresses, _ = self._state.addresses_and_vpns()
        address = request.query.get("address", addresses[0])
        if address not in addresses:
            raise RefusalError(404, f"'address' should be one of: {', '.join(addresses)}.")
        png = io.BytesIO()
        segno.make_qr(self._links.phone(address), error="m").save(png, kind="png", scale=8, border=3)
        return web.Response(body=png.getvalue(), content_type="image/png")

    async def _record(self, request: web.Request) -> web.Response:
        return await record_reply(self._control, request.match_info["action"])

    async def _recordings(self, _: web.Request) -> web.Response:
        recording = self._control.studio.recording
        return json_reply(self._control.library.listing(leaving_out=recording.path if recording else None))

    async def _recording(self, request: web.Request) -> web.FileResponse:
        path = self._control.library.paths().get(request.match_info["name"])
        if path is None or not path.is_file():
            raise RefusalError(404, "There is no recording of that name.")
        how = "attachment" if "download" in request.query else "inline"
        disposition = f"{how}; filename*=UTF-8''{quote(request.match_info['name'])}"
        return web.FileResponse(path, headers={"Content-Type": "video/mp4", "Content-Disposition": disposition})

    async def _lock(self, request: web.Request) -> web.Response:
        body = await read_body(request, LockBody)
        await self._control.set_lock(body.locked)
        return json_reply(body)

    async def _object(self, request: web.Request) -> web.Response:
        body = await read_body(request, ObjectBody)
        await self._control.set_hidden(int(request.match_info["id"]), body.hidden)
        return json_reply(body)

    async def _judge_headset(self, request: web.Request) -> web.Response:
        await self._control.set_accepted(request.match_info["name"], request.match_info["verdict"] == "accept")
        return json_reply({})

    async def _nudge(self, request: web.Request) -> web.Response:
        step = await read_body(request, Nudge) if request.method == "POST" else None
        return json_reply(await self._control.nudge(request.match_info["name"], step))

    async def _decide(self, request: web.Request) -> web.Response:
        camera, approve = (await read_body(request, VerdictBody)).camera, request.match_info["verdict"] == "approve"
        if camera not in (None, *self._phone.cameras):
            raise RefusalError(404, f"Camera {camera} is not a phone.")
        seat = None if camera is None else self._phone.cameras.index(camera)
        if not self._phone.pairing.decide(int(request.match_info["number"]), approve, seat):
            raise RefusalError(404, "That phone is not waiting any more.")
        return json_reply({})
