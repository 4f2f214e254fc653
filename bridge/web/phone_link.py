"""The laptop's end of the phone page: takes its packets over either transport, and passes them on to the studio."""

import re
import time
from collections.abc import Callable

import zmq
from aiohttp import WSMsgType, web
from msgspec import structs

from nreal_observer.bridge.reports import Notice
from nreal_observer.bridge.settings import PHONE
from nreal_observer.bridge.web.checklist import PhoneProgress
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.replies import RefusalError, json_reply, page, to_json
from nreal_observer.bridge.web.shared_routes import preview_reply, record_reply
from nreal_observer.calibration.units import MILLISECOND
from nreal_observer.devices.network import LOOPBACK
from nreal_observer.devices.phone.packets import (
    MAX_MESSAGE_BYTES,
    BadPacketError,
    Packet,
    Ping,
    join_packet,
    split_packets,
)
from nreal_observer.devices.phone.pairing import Pairing, Phone

DEVICES = ("iPhone", "iPad", "Android", "Macintosh", "Windows", "Linux")


class PhoneLink:
    def __init__(self, control: Control, notify: Callable[[Notice], None]) -> None:
        self.pairing = Pairing()
        self._page_was_opened = False
        self._control = control
        self._notify = notify
        self._started_ns = time.perf_counter_ns()
        self._announced: set[str] = set()
        self._to_studio: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.PUSH)
        self._to_studio.setsockopt(zmq.SNDHWM, 500)
        self.port: int = self._to_studio.bind_to_random_port(f"tcp://{LOOPBACK}")

    @property
    def progress(self) -> PhoneProgress:
        return "paired" if self.pairing.paired else "opened" if self._page_was_opened else "unseen"

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/phone", self._page),
            web.get("/phone/socket", self._socket),
            web.post("/phone/packets", self._post),
            web.get("/phone/preview", self._preview),
            web.post("/phone/record/{action:start|stop}", self._record),
        ]

    def close(self) -> None:
        self._to_studio.close(linger=0)

    async def _page(self, _: web.Request) -> web.Response:
        self._page_was_opened = True
        return page("phone.html")

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        self._identify(request)
        socket = web.WebSocketResponse(max_msg_size=MAX_MESSAGE_BYTES, compress=False, receive_timeout=30, timeout=1)
        await socket.prepare(request)
        try:
            async for message in socket:
                if message.type != WSMsgType.BINARY:
                    break
                await socket.send_str(to_json(self._exchange(request, message.data, "WebSocket")).decode())
        except RefusalError as error:
            await socket.close(code=1008, message=str(error).encode("ascii", "replace")[:120])
        except (ConnectionError, TimeoutError):
            pass  # it connects again, and sends whatever we had not acknowledged
        return socket

    async def _post(self, request: web.Request) -> web.Response:
        try:
            data = await request.read()
        except ConnectionError:
            raise RefusalError(400, "The request was cut short.") from None
        return json_reply(self._exchange(request, data, "POST"))

    async def _preview(self, request: web.Request) -> web.Response:
        self._require_paired(request)
        return await preview_reply(self._control, request, "small")

    async def _record(self, request: web.Request) -> web.Response:
        self._require_paired(request)
        return await record_reply(self._control, request.match_info["action"])

    def _require_paired(self, request: web.Request) -> None:
        if not self.pairing.is_paired(request.query.get("phone", "")):
            raise RefusalError(403, "This phone is not the camera.")

    def _identify(self, request: web.Request) -> tuple[str, str]:
        if self._control.settings.camera != PHONE:
            raise RefusalError(409, "The laptop is using another camera. Start it with --camera phone.")
        secret, session = request.query.get("phone", ""), request.query.get("session", "")
        if not all(re.fullmatch(r"[\w-]{8,64}", name) for name in (secret, session)):
            raise RefusalError(400, "'phone' and 'session' should each be 8 to 64 letters and digits.")
        return secret, session

    def _exchange(self, request: web.Request, data: bytes, transport: str) -> dict[str, object]:
        now_ns = time.perf_counter_ns()
        identity = self._identify(request)
        try:
            packets = list(split_packets(data))
        except BadPacketError as error:
            raise RefusalError(400, f"The phone's message cannot be read: {error}.") from None
        device = next((name for name in DEVICES if name in request.headers.get("User-Agent", "")), "Phone")
        standing = self.pairing.hear(*identity, f"{device} at {request.remote}", now_ns)
        self._announce(now_ns)
        ping = next((header for header, _ in packets if isinstance(header, Ping)), None)
        reply: dict[str, object] = {"standing": standing, "now_ms": now_ns / MILLISECOND, "ping": ping and ping.sent_ms}
        phone = self.pairing.paired
        if standing != "paired" or phone is None:
            return reply
        phone.transport = transport
        if ping:
            phone.dropped, phone.overflowed = ping.dropped, ping.overflowed
        is_busy = not all(self._pass_on(phone, packet, now_ns) for packet in packets)
        if is_busy and transport != "POST":
            raise RefusalError(503, "The studio is busy.")  # so that the phone starts again from our acknowledgement
        return reply | {"ack": phone.received} | (self._news() if ping else {})

    def _pass_on(self, phone: Phone, packet: Packet, now_ns: int) -> bool:
        """False if the studio has no room for it."""
        header = packet.header
        if isinstance(header, Ping) or header.seq <= phone.received:
            return True
        if header.t_ns < self._started_ns:  # left over from an earlier run with the same token
            phone.received = header.seq
            return True
        if header.t_ns > now_ns:  # its clock is out
            header = structs.replace(header, t_ms=now_ns / MILLISECOND)
        try:
            self._to_studio.send(join_packet(Packet(header, packet.payload)), zmq.NOBLOCK)
        except zmq.Again:
            return False
        phone.received = header.seq
        return True

    def _news(self) -> dict[str, object]:
        control = self._control
        studio, recording = control.studio, control.studio.recording
        hint = None
        if studio.has_picture and studio.pose is None:
            hint = "Point at the anchor"
        elif not control.relay.headsets:
            hint = "The glasses are not connected yet"
        elif all(headset.link == "not responding" for headset in control.relay.headsets):
            hint = "The glasses are not responding"
        return {
            "hint": hint,
            "recording": recording and {"seconds": recording.seconds, "finishing": recording.finishing},
            "size": control.setup and control.setup.wanted_size,
            "ready": control.setup is not None,
        }

    def _announce(self, now_ns: int) -> None:
        paired, waiting = self.pairing.paired, self.pairing.waiting(now_ns)
        assert paired
        news = {f"{paired.description} is the camera."}
        news |= {f"{phone.description} wants to be the camera. Approve it on the dashboard." for phone in waiting}
        for text in news - self._announced:
            self._notify(Notice(text, is_warning=False))
        self._announced = news
