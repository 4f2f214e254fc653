"""The laptop's end of the phone page: takes its packets over either transport, and passes them on to the studio."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress

import zmq
from aiohttp import WSCloseCode, WSMsgType, web
from msgspec import structs

from nreal_observer.bridge.camera_names import phone_view
from nreal_observer.bridge.orders import camera_preview
from nreal_observer.bridge.reports import Notice
from nreal_observer.bridge.web.checklist import PhoneProgress
from nreal_observer.bridge.web.connections import Connections, Trust
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.replies import RefusalError, json_reply, page, to_json
from nreal_observer.bridge.web.shared_routes import preview_reply, record_reply
from nreal_observer.calibration.pose import Pose, rotate
from nreal_observer.calibration.units import MILLISECOND
from nreal_observer.devices.network import LOOPBACK
from nreal_observer.devices.phone.packets import (
    MAX_MESSAGE_BYTES,
    BadPacketError,
    Microphone,
    Packet,
    Ping,
    Video,
    join_packet,
    split_packets,
)
from nreal_observer.devices.phone.pairing import Pairing, Phone

DEVICES = ("iPhone", "iPad", "Android", "Macintosh", "Windows", "Linux")
MICROPHONE_NEWS = {
    "on": "sends sound again.",
    "refused": "sends no sound, as its microphone is not allowed. Allow it in that browser's settings.",
    "lost": "sends no sound, as its microphone does not work. The page keeps trying to open it.",
    "interrupted": "sends no sound, as a call or another app interrupted it. Tap the notice on the phone.",
}
SILENCE_S = 20  # after which a socket, or a POST that has not arrived whole, is given up


class PhoneLink:
    def __init__(self, control: Control, connections: Connections, notify: Callable[[Notice], None]) -> None:
        self.cameras = control.settings.phones  # by seat
        self.pairing = Pairing(len(self.cameras))
        self._page_was_opened = False
        self._control = control
        self._connections = connections
        self._notify = notify
        self._started_ns = time.perf_counter_ns()
        self._announced: set[str] = set()
        self._to_studio: list[zmq.Socket[bytes]] = [zmq.Context.instance().socket(zmq.PUSH) for _ in self.cameras]
        self.ports: dict[int, int] = {}  # by camera
        for camera, socket in zip(self.cameras, self._to_studio, strict=True):
            socket.setsockopt(zmq.SNDHWM, 500)
            self.ports[camera] = socket.bind_to_random_port(f"tcp://{LOOPBACK}")

    def phone_of(self, camera: int) -> Phone | None:
        return self.pairing.seats[self.cameras.index(camera)] if camera in self.cameras else None

    def progress_of(self, camera: int) -> PhoneProgress:
        is_first = not any(self.pairing.seats)
        return "paired" if self.phone_of(camera) else "opened" if self._page_was_opened and is_first else "unseen"

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/phone", self._page),
            web.get("/phone/socket", self._socket),
            web.post("/phone/packets", self._post),
            web.get("/phone/preview", self._preview),
            web.post("/phone/record/{action:start|stop}", self._record),
        ]

    def close(self) -> None:
        for socket in self._to_studio:
            socket.close(linger=0)

    async def _page(self, _: web.Request) -> web.Response:
        self._page_was_opened = True
        return page("phone.html")

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        identity = self._identify(request)
        socket = web.WebSocketResponse(
            max_msg_size=MAX_MESSAGE_BYTES, compress=False, receive_timeout=SILENCE_S, timeout=1
        )
        await socket.prepare(request)
        try:
            while (message := await socket.receive()).type == WSMsgType.BINARY:
                await socket.send_str(to_json(self._exchange(request, message.data, "WebSocket")).decode())
            # A page that gives a stalled socket up closes it with no code, and will come back with its backlog.
            if message.type == WSMsgType.CLOSE and message.data in (WSCloseCode.OK, WSCloseCode.GOING_AWAY):
                self._tell_studio_of_leaving(*identity)
        except RefusalError as error:
            await socket.close(code=1008, message=str(error).encode("ascii", "replace")[:120])
        except (ConnectionError, TimeoutError):
            pass  # it connects again, and sends whatever we had not acknowledged
        return socket

    async def _post(self, request: web.Request) -> web.Response:
        try:
            data = await asyncio.wait_for(request.read(), SILENCE_S)
        except (ConnectionError, TimeoutError):
            raise RefusalError(400, "The request was cut short.") from None
        return json_reply(self._exchange(request, data, "POST"))

    async def _preview(self, request: web.Request) -> web.Response:
        camera = self.cameras[self._seat_of(request)]
        is_on_air = self._control.studio.programme == camera
        return await preview_reply(self._control, request, "small" if is_on_air else camera_preview(camera))

    async def _record(self, request: web.Request) -> web.Response:
        self._seat_of(request)
        return await record_reply(self._control, request.match_info["action"])

    def _seat_of(self, request: web.Request) -> int:
        seat = self.pairing.seat_of(request.query.get("phone", ""))
        if seat is None:
            raise RefusalError(403, "This phone is not the camera.")
        self._connections.grant(request, Trust.OWNER)
        return seat

    def _identify(self, request: web.Request) -> tuple[str, str]:
        if not self.cameras:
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
        seat = self.pairing.seat_of(identity[0])
        if standing != "paired" or seat is None or (phone := self.pairing.seats[seat]) is None:
            return reply
        self._connections.grant(request, Trust.OWNER)
        phone.transport = transport
        if ping:
            phone.dropped, phone.overflowed = ping.dropped, ping.overflowed
            self._note_microphone(phone, ping.microphone)
        is_busy = not all(self._pass_on(seat, phone, packet, now_ns) for packet in packets)
        if is_busy and transport != "POST":
            raise RefusalError(503, "The studio is busy.")  # so that the phone starts again from our acknowledgement
        return reply | {"ack": phone.received} | (self._news(self.cameras[seat]) if ping else {})

    def _pass_on(self, seat: int, phone: Phone, packet: Packet, now_ns: int) -> bool:
        """False if the studio has no room for it."""
        header = packet.header
        if isinstance(header, Ping):
            with suppress(zmq.Again):  # the next ping says the same
                self._to_studio[seat].send(join_packet(Packet(header, b"")), zmq.NOBLOCK)
            return True
        if header.seq <= phone.received:
            return True
        if header.t_ns < self._started_ns:  # left over from an earlier run with the same token
            phone.received = header.seq
            return True
        if header.t_ns > now_ns:  # its clock is out
            header = structs.replace(header, t_ms=now_ns / MILLISECOND)
        if isinstance(header, Video):
            header = structs.replace(header, lens=phone_view(header.lens, phone.id))
        try:
            self._to_studio[seat].send(join_packet(Packet(header, packet.payload)), zmq.NOBLOCK)
        except zmq.Again:
            return False
        phone.received = header.seq
        return True

    def _tell_studio_of_leaving(self, secret: str, session: str) -> None:
        seat = self.pairing.seat_of(secret)
        if seat is not None and (phone := self.pairing.seats[seat]) and phone.session == session:
            self._pass_on(seat, phone, Packet(Ping(0, has_left=True), b""), time.perf_counter_ns())

    def _news(self, number: int) -> dict[str, object]:
        control = self._control
        camera, recording = control.camera(number), control.studio.recording
        hint = None
        if camera.calibration and camera.calibration.state in ("collecting", "solving"):
            hint = camera.calibration.text
        elif camera.has_picture and (camera.pose is None or camera.basis == "fading"):
            hint = "Point at the anchor"
        elif not control.relay.headsets:
            hint = "The glasses are not connected yet"
        elif all(headset.link == "not responding" for headset in control.relay.headsets):
            hint = "The glasses are not responding"
        elif len(control.studio.cameras) > 1:
            hint = f"Camera {number}: {'on air' if control.studio.programme == number else 'off air'}"
        failed = camera.undecodable
        return {
            "hint": hint,
            "undecodable": failed and {"codec": failed.codec, "t_ms": failed.t_ns / MILLISECOND},
            "sideways": camera.pose is not None and _is_sideways(camera.pose),
            "recording": recording and {"seconds": recording.seconds, "finishing": recording.finishing},
            "size": control.setup and control.setup.wanted_sizes[number - 1],
            "ready": control.setup is not None,
        }

    def _note_microphone(self, phone: Phone, state: Microphone) -> None:
        if state != phone.microphone:
            phone.microphone = state
            self._notify(Notice(f"{phone.description} {MICROPHONE_NEWS[state]}", is_warning=state != "on"))

    def _announce(self, now_ns: int) -> None:
        waiting, is_alone = self.pairing.waiting(now_ns), len(self._control.settings.cameras) == 1
        news = {
            f"{phone.description} is {'the camera' if is_alone else f'camera {camera}'}."
            for camera, phone in zip(self.cameras, self.pairing.seats, strict=True)
            if phone
        }
        news |= {f"{phone.description} wants to be the camera. Approve it on the dashboard." for phone in waiting}
        for text in news - self._announced:
            self._notify(Notice(text, is_warning=False))
        self._announced = news


def _is_sideways(anchor_from_camera: Pose) -> bool:
    """Whether the anchor's up points to a side of the picture. It says nothing when the camera points straight down."""
    right, up, _ = rotate(anchor_from_camera.inverse().rotation, (0, 1, 0))
    return abs(right) > max(2 * abs(up), 0.5)
