"""The dashboard, and the HTTP calls that docs/reference/http.md describes."""

import io
import time
from collections.abc import Awaitable, Callable
from typing import Annotated

import segno
from aiohttp import web
from msgspec import Meta, Struct

from nreal_observer.bridge.ipc import commands
from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.web.camera_routes import CameraRoutes
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.phone_link import PhoneLink
from nreal_observer.bridge.web.renders import Renders
from nreal_observer.bridge.web.replies import expect_no_body, json_reply, page, read_body
from nreal_observer.bridge.web.status import StatusReply
from nreal_observer.calibration.base.units import MILLISECOND

MAX_SYNC_DISTANCE_MS = 60_000


class _LockBody(Struct, forbid_unknown_fields=True):
    locked: bool


class _ObjectBody(Struct, forbid_unknown_fields=True):
    hidden: bool


class _VerdictBody(Struct, forbid_unknown_fields=True):
    camera: int | None = None


class _SyncBody(Struct, forbid_unknown_fields=True):
    at_ms: float  # when the beep is heard, on the clock of `now_ms` in the status


class _CallBody(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=60)]


class Dashboard:
    """The routes of the operator's dashboard."""

    def __init__(self, control: Control, phone: PhoneLink, renders: Renders, links: Links) -> None:
        self._control = control
        self._phone = phone
        self._links = links
        self._renders = renders
        self._status_reply = StatusReply(control, phone, renders, links)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._page("dashboard.html")),
            web.get("/api/status", self._status),
            web.get("/api/preview", self._preview),
            web.get("/api/qr", self._qr),
            web.post("/api/record/{action:start|stop}", self._control.record),
            web.post("/api/record/sync", self._mark_sync),
            web.post("/api/lock", self._lock),
            web.post(r"/api/objects/{id:[0-9]{1,16}}", self._object),
            web.post(r"/api/objects/{id:[0-9]{1,16}}/call", self._call),
            web.post("/api/headsets/{name}/call", self._call),
            web.post("/api/headsets/{name}/{verdict:accept|remove}", self._accept_or_remove_headset),
            web.post("/api/headsets/{name}/dismiss", self._dismiss_headset),
            web.post("/api/headsets/{name}/nudge", self._nudge),
            web.delete("/api/headsets/{name}/nudge", self._nudge),
            web.post(r"/api/phones/{number:[0-9]{1,10}}/{verdict:approve|refuse}", self._approve_or_refuse_phone),
            *CameraRoutes(self._control).routes(),
            *self._renders.routes(),
        ]

    @staticmethod
    def _page(name: str) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handler(_: web.Request) -> web.Response:
            return page(name)

        return handler

    async def _status(self, _: web.Request) -> web.Response:
        return json_reply(self._status_reply.reply())

    async def _call(self, request: web.Request) -> web.Response:
        body, target, objects = await read_body(request, _CallBody), request.match_info, self._control.relay.objects
        object_id = int(target["id"]) if "id" in target else None
        name = target.get("name") or next((one.headset for one in objects if one.id == object_id), None)
        if (headset := self._control.headset(name)) is None:
            raise RefusalError(404, "There is no such object or headset.")
        if object_id is None and headset.shim is None:
            raise RefusalError(409, "A stock app takes RPCs only on its objects.")
        if headset.link == "not responding":
            raise RefusalError(409, "That headset is not responding.")
        await self._control.request(commands.SendRpc(headset.name, object_id, body.name))
        return json_reply(body)

    async def _preview(self, request: web.Request) -> web.Response:
        size = request.query.get("size", "full")
        if size not in ("full", "small"):
            raise RefusalError(400, "'size' should be full or small.")
        if (camera := request.query.get("camera")) is None:
            return await self._control.preview(request, size)
        if not (camera.isascii() and camera.isdigit() and len(camera) < 4):
            raise RefusalError(400, "'camera' should be a camera's number.")
        number = self._control.camera(int(camera)).number
        return await self._control.preview(request, commands.camera_preview(number))

    async def _qr(self, request: web.Request) -> web.Response:
        addresses, _ = self._status_reply.addresses_and_vpns()
        address = request.query.get("address", addresses[0])
        if address not in addresses:
            raise RefusalError(404, f"'address' should be one of: {', '.join(addresses)}.")
        png = io.BytesIO()
        segno.make_qr(self._links.phone(address), error="m").save(png, kind="png", scale=8, border=3)
        return web.Response(body=png.getvalue(), content_type="image/png")

    async def _mark_sync(self, request: web.Request) -> web.Response:
        body = await read_body(request, _SyncBody)
        if abs(body.at_ms - time.perf_counter_ns() / MILLISECOND) > MAX_SYNC_DISTANCE_MS:
            raise RefusalError(400, "'at_ms' should be within a minute of 'now_ms' in the status.")
        await self._control.request(commands.MarkSync(round(body.at_ms * MILLISECOND)))
        return json_reply({})

    async def _lock(self, request: web.Request) -> web.Response:
        body = await read_body(request, _LockBody)
        await self._control.request(commands.SetLock(body.locked))
        return json_reply(body)

    async def _object(self, request: web.Request) -> web.Response:
        body, object_id = await read_body(request, _ObjectBody), int(request.match_info["id"])
        if (headset := next((one.headset for one in self._control.relay.objects if one.id == object_id), None)) is None:
            raise RefusalError(404, f"There is no object {object_id}.")
        views = self._control.studio.app_views
        if body.hidden and any(one.headset == headset and one.kind == "app view" and one.is_shown for one in views):
            remedy = "Put it on a layer that the Observer hides, or start the service with --content meshes."
            raise RefusalError(409, f"The app draws this object itself, so it cannot be hidden here. {remedy}")
        await self._control.request(commands.SetHidden(object_id, body.hidden))
        return json_reply(body)

    async def _accept_or_remove_headset(self, request: web.Request) -> web.Response:
        await expect_no_body(request)
        name = request.match_info["name"]
        if not self._control.headset(name) and all(one.name != name for one in self._control.relay.waiting):
            raise RefusalError(404, "No headset of that name is connected.")
        await self._control.request(commands.SetAccepted(name, request.match_info["verdict"] == "accept"))
        return json_reply({})

    async def _dismiss_headset(self, request: web.Request) -> web.Response:
        await expect_no_body(request)
        await self._control.request(commands.Dismiss(request.match_info["name"]))
        return json_reply({})

    async def _nudge(self, request: web.Request) -> web.Response:
        step = await read_body(request, Nudge) if request.method == "POST" else None
        if step is None:
            await expect_no_body(request)
        name = request.match_info["name"]
        if name not in self._control.nudges and not self._control.headset(name):
            raise RefusalError(404, "No headset of that name is connected.")
        return json_reply(await self._control.nudge(name, step))

    async def _approve_or_refuse_phone(self, request: web.Request) -> web.Response:
        camera, approve = (await read_body(request, _VerdictBody)).camera, request.match_info["verdict"] == "approve"
        self._phone.decide(int(request.match_info["number"]), approve, camera)
        return json_reply({})
