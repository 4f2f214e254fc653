"""The dashboard, the clean feed, and the HTTP calls that docs/http.md describes."""

import io
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from typing import Annotated
from urllib.parse import quote

import segno
from aiohttp import web
from msgspec import Meta, Struct

from nreal_observer.bridge.nudges import Nudge
from nreal_observer.bridge.reports import HeadsetStatus, ShimStatus
from nreal_observer.bridge.settings import PHONE
from nreal_observer.bridge.web.access import remember_token
from nreal_observer.bridge.web.checklist import Facts, checklist
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.phone_link import PhoneLink
from nreal_observer.bridge.web.replies import RefusalError, json_reply, page, read_body
from nreal_observer.bridge.web.shared_routes import preview_reply, record_reply
from nreal_observer.devices.network import vpn_names

NETWORK_CHECK_EVERY_S = 5.0
PHONE_FIELDS = ("description", "transport", "dropped", "overflowed")
CAMERA_FIELDS = ("has_picture", "problem", "size", "pose", "horizontal_fov", "markers", "error_px", "fps", "dropped")


class LockBody(Struct, forbid_unknown_fields=True):
    locked: bool


class ObjectBody(Struct, forbid_unknown_fields=True):
    hidden: bool


class CallBody(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=60)]


class Dashboard:
    def __init__(self, control: Control, phone: PhoneLink, links: Links) -> None:
        self._control = control
        self._phone = phone
        self._links = links
        self._network: tuple[float, list[str], list[str]] | None = None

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
            web.post("/api/headsets/{name}/nudge", self._nudge),
            web.delete("/api/headsets/{name}/nudge", self._nudge),
            web.post(r"/api/phones/{number:[0-9]{1,10}}/{verdict:approve|refuse}", self._decide),
        ]

    @staticmethod
    def _page(name: str) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handler(request: web.Request) -> web.Response:
            return remember_token(request, page(name))

        return handler

    def _addresses_and_vpns(self) -> tuple[list[str], list[str]]:
        if self._network is None or time.monotonic() - self._network[0] > NETWORK_CHECK_EVERY_S:
            self._network = (time.monotonic(), self._links.hosts(), vpn_names())
        return self._network[1:]

    async def _status(self, _: web.Request) -> web.Response:
        control, pairing = self._control, self._phone.pairing
        relay, studio, recording = control.relay, control.studio, control.studio.recording
        addresses, vpns = self._addresses_and_vpns()
        ports = replace(control.settings.addresses, web_port=self._links.web_port)
        if control.ports:
            ports = replace(ports, sharing_port=control.ports.sharing_port, discovery_port=control.ports.discovery_port)
        facts = Facts(control.settings.camera, ports, addresses, vpns, relay, studio, self._phone.progress)
        phone = pairing.paired
        return json_reply(
            {
                "checklist": checklist(facts),
                "camera": {
                    "name": studio.camera,
                    **{name: getattr(studio, name) for name in CAMERA_FIELDS},
                },
                "recording": recording
                and {"name": recording.path.name, "seconds": recording.seconds, "finishing": recording.finishing},
                "phone_urls": [self._links.phone(host) for host in addresses if control.settings.camera == PHONE],
                "phone": phone and {name: getattr(phone, name) for name in PHONE_FIELDS},
                "waiting_phones": [
                    {"number": waiting.number, "description": waiting.description}
                    for waiting in pairing.waiting(time.perf_counter_ns())
                ],
                "headsets": [self._describe(headset) for headset in relay.headsets],
                "objects": relay.objects,
                "locked": relay.locked,
                "markers": control.setup.markers if control.setup else [],
                "warnings": list(control.warnings),
            }
        )

    def _describe(self, headset: HeadsetStatus) -> dict[str, object]:
        added = {"shim": headset.shim is not None, "nudge": self._control.nudges.get(headset.name)}
        return asdict(headset) | asdict(headset.shim or ShimStatus()) | added

    async def _call(self, request: web.Request) -> web.Response:
        body, target = await read_body(request, CallBody), request.match_info
        self._control.call(target.get("name"), int(target["id"]) if "id" in target else None, body.name)
        return json_reply(body)

    async def _preview(self, request: web.Request) -> web.Response:
        size = request.query.get("size", "full")
        if size not in ("full", "small"):
            raise RefusalError(400, "'size' should be full or small.")
        return await preview_reply(self._control, request, size)

    async def _qr(self, request: web.Request) -> web.Response:
        addresses, _ = self._addresses_and_vpns()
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
        disposition = f"{how}; filename*=UTF-8''{quote(path.name)}"
        return web.FileResponse(path, headers={"Content-Type": "video/mp4", "Content-Disposition": disposition})

    async def _lock(self, request: web.Request) -> web.Response:
        body = await read_body(request, LockBody)
        await self._control.set_lock(body.locked)
        return json_reply(body)

    async def _object(self, request: web.Request) -> web.Response:
        body = await read_body(request, ObjectBody)
        await self._control.set_hidden(int(request.match_info["id"]), body.hidden)
        return json_reply(body)

    async def _nudge(self, request: web.Request) -> web.Response:
        step = await read_body(request, Nudge) if request.method == "POST" else None
        return json_reply(self._control.nudge(request.match_info["name"], step))

    async def _decide(self, request: web.Request) -> web.Response:
        if not self._phone.pairing.decide(
            int(request.match_info["number"]), request.match_info["verdict"] == "approve"
        ):
            raise RefusalError(404, "That phone is not waiting any more.")
        return json_reply({})
