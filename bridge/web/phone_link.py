"""The laptop's end of the phone page: it receives packets by WebSocket or POST, and forwards them to the studio."""

import asyncio
import re
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import zmq
from aiohttp import WSCloseCode, WSMsgType, web
from msgspec import structs

from nreal_observer.bridge.ipc.commands import RefusalError, camera_preview
from nreal_observer.bridge.ipc.events import Notice
from nreal_observer.bridge.storage.camera_names import phone_view
from nreal_observer.bridge.web.checklist import MICROPHONE_PROBLEMS, PhoneProgress
from nreal_observer.bridge.web.connection import Trust
from nreal_observer.bridge.web.connections import Connections
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.phone_status import camera_status
from nreal_observer.bridge.web.phone_takes import PhoneTakes
from nreal_observer.bridge.web.recording_outcome import Stopper
from nreal_observer.bridge.web.replies import json_reply, page, to_json
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.network.addresses import LOOPBACK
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
RECEIVE_TIMEOUT_S = 20  # a silent socket, or a POST that has not arrived whole, is closed after this time
PAGE_OPEN_S = 10.0  # a page that has not started asks for its state every second
ANNOUNCE_STOP_S = 0.7  # the page pings four times a second


class PhoneLink:
    """The routes under `/phone`. It pairs phones with cameras, and acknowledges the packets that it forwards."""

    def __init__(self, control: Control, connections: Connections, notify: Callable[[Notice], None]) -> None:
        self.cameras = control.settings.phones  # by slot
        self.pairing = Pairing(len(self.cameras))
        self._page_seen_s = -float("inf")  # when a page that is not paired was last heard
        self._control = control
        self._connections = connections
        self._notify = notify
        self._started_ns = time.perf_counter_ns()
        self._run_id = secrets.token_hex(8)  # a page that sees another one knows that the laptop has restarted
        self._takes = PhoneTakes(control)
        self._announced: set[str] = set()
        self._is_stopping = False
        self._untold: set[int] = set()  # the cameras whose pages are open, and do not know that the laptop has stopped
        self._all_told = threading.Event()
        self._to_studio: list[zmq.Socket[bytes]] = [zmq.Context.instance().socket(zmq.PUSH) for _ in self.cameras]
        self.ports: dict[int, int] = {}  # by camera
        for camera, socket in zip(self.cameras, self._to_studio, strict=True):
            socket.setsockopt(zmq.SNDHWM, 500)
            self.ports[camera] = socket.bind_to_random_port(f"tcp://{LOOPBACK}")

    def phone_of(self, camera: int) -> Phone | None:
        return self.pairing.slots[self.cameras.index(camera)] if camera in self.cameras else None

    def progress_of(self, camera: int) -> PhoneProgress:
        if self.phone_of(camera):
            return "paired"
        is_next = camera == next(one for one in self.cameras if not self.phone_of(one))
        return "opened" if is_next and time.monotonic() - self._page_seen_s < PAGE_OPEN_S else "unseen"

    @property
    def paired_ids(self) -> dict[int, str]:
        """The id of the phone that last filmed as each camera. Any thread may read it."""
        return {camera: name for camera, name in zip(self.cameras, self.pairing.last_ids, strict=True) if name}

    def remember(self, ids: Mapping[int, str]) -> None:
        """Takes the `paired_ids` of an earlier run, so that each phone is the same camera again."""
        self.pairing.last_ids = tuple(map(ids.get, self.cameras))

    def decide(self, number: int, approve: bool, camera: int | None) -> None:
        """Refuses a waiting phone, or approves it in place of a camera's phone."""
        now_ns, programme = time.perf_counter_ns(), self._control.studio.programme
        if camera not in (None, *self.cameras):
            raise RefusalError(404, f"Camera {camera} is not a phone.")
        phone = next((phone for phone in self.pairing.waiting(now_ns) if phone.number == number), None)
        if phone is None:
            raise RefusalError(404, "That phone is not waiting any more.")
        if not approve:
            self.pairing.refuse(phone)
            return
        on_air = self.cameras.index(programme) if programme in self.cameras else None
        slot = self.pairing.slot_to_replace(on_air, now_ns) if camera is None else self.cameras.index(camera)
        if slot is None:
            raise RefusalError(409, "Every camera has a phone. Say which 'camera' this one should replace.")
        self.pairing.approve(phone, slot)

    def announce_stop(self) -> None:
        """Waits briefly until each open page has been told that the laptop has stopped. The main thread calls it."""
        since_ns = time.perf_counter_ns() - SECOND
        phones = {camera: self.phone_of(camera) for camera in self.cameras}
        self._untold = {camera for camera, phone in phones.items() if phone and phone.last_message_ns > since_ns}
        self._is_stopping = True
        if self._untold:
            self._all_told.wait(ANNOUNCE_STOP_S)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/phone", self._page),
            web.get("/phone/socket", self._socket),
            web.post("/phone/packets", self._post),
            web.get("/phone/preview", self._preview),
            web.get("/phone/state", self._state),
            web.post("/phone/record/{action:start}", self._record),  # Stop comes in the pings
        ]

    def close(self) -> None:
        for socket in self._to_studio:
            socket.close(linger=0)

    async def _page(self, _: web.Request) -> web.Response:
        if not any(self.pairing.slots):  # otherwise it may be a paired phone's reload
            self._page_seen_s = time.monotonic()
        return page("phone.html")

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        identity = self._identify(request)
        socket = web.WebSocketResponse(
            max_msg_size=MAX_MESSAGE_BYTES, compress=False, receive_timeout=RECEIVE_TIMEOUT_S, timeout=1
        )
        await socket.prepare(request)
        try:
            while (message := await socket.receive()).type == WSMsgType.BINARY:
                await socket.send_str(to_json(await self._exchange(request, message.data, "WebSocket")).decode())
            # A page that gives a stalled socket up closes it with no code, and will come back with its backlog.
            if message.type == WSMsgType.CLOSE and message.data in (WSCloseCode.OK, WSCloseCode.GOING_AWAY):
                self._forward_goodbye(*identity)
        except RefusalError as error:
            await socket.close(code=1008, message=str(error).encode("ascii", "replace")[:120])
        except (ConnectionError, TimeoutError):
            pass  # it connects again, and sends whatever we had not acknowledged
        return socket

    async def _post(self, request: web.Request) -> web.Response:
        try:
            data = await asyncio.wait_for(request.read(), RECEIVE_TIMEOUT_S)
        except (ConnectionError, TimeoutError):
            raise RefusalError(400, "The request was cut short.") from None
        return json_reply(await self._exchange(request, data, "POST"))

    async def _preview(self, request: web.Request) -> web.Response:
        camera = self.cameras[self._slot_of(request)]
        is_on_air = self._control.studio.programme == camera
        return await self._control.preview(request, "small" if is_on_air else camera_preview(camera))

    async def _record(self, request: web.Request) -> web.Response:
        return await self._control.record(request, Stopper("phone", self.cameras[self._slot_of(request)]))

    async def _state(self, request: web.Request) -> web.Response:
        """Answers a page that is not filming. Unlike a ping, it pairs no phone."""
        slot = self.pairing.slot_of(request.query.get("phone", ""))
        if slot is None:
            self._page_seen_s = time.monotonic()
        missed = None if slot is None else self._takes.missed_take(self.cameras[slot], time.perf_counter_ns())
        return json_reply({"missed_take": missed})

    def _slot_of(self, request: web.Request) -> int:
        slot = self.pairing.slot_of(request.query.get("phone", ""))
        if slot is None:
            raise RefusalError(403, "This phone is not the camera.")
        self._connections.grant(request, Trust.OWNER)
        return slot

    def _identify(self, request: web.Request) -> tuple[str, str]:
        if not self.cameras:
            raise RefusalError(409, "The laptop is using another camera. Start it with --camera phone.")
        secret, session = request.query.get("phone", ""), request.query.get("session", "")
        if not all(re.fullmatch(r"[\w-]{8,64}", name) for name in (secret, session)):
            raise RefusalError(400, "'phone' and 'session' should each be 8 to 64 letters and digits.")
        return secret, session

    async def _exchange(self, request: web.Request, data: bytes, transport: str) -> dict[str, object]:
        now_ns = time.perf_counter_ns()
        secret, session = self._identify(request)
        try:
            packets = list(split_packets(data))
        except BadPacketError as error:
            raise RefusalError(400, f"The phone's message cannot be read: {error}.") from None
        ping = next((header for header, _ in packets if isinstance(header, Ping)), None)
        if ping and ping.stop and (slot := self.pairing.slot_of(secret)) is not None:
            await self._takes.stop(self.cameras[slot], ping.stop)
        if ping and ping.has_left:
            self._forward_goodbye(secret, session)
            return {}
        device = next((name for name in DEVICES if name in request.headers.get("User-Agent", "")), "Phone")
        if self.pairing.slot_of(secret) is None:
            self._page_seen_s = -float("inf")  # that page has started now, and any other asks again within a second
        standing = self.pairing.on_message(secret, session, f"{device} at {request.remote}", now_ns)
        self._announce_pairing(now_ns)
        reply: dict[str, object] = {"standing": standing, "now_ms": now_ns / MILLISECOND, "ping": ping and ping.sent_ms}
        reply["run"] = self._run_id
        slot = self.pairing.slot_of(secret)
        if standing != "paired" or slot is None or (phone := self.pairing.slots[slot]) is None:
            return reply
        self._connections.grant(request, Trust.OWNER)
        phone.transport = transport
        is_busy = not all(self._forward(slot, phone, packet, now_ns) for packet in packets)
        if is_busy and transport != "POST":
            raise RefusalError(503, "The studio is busy.")  # so that the phone starts again from our acknowledgement
        return reply | {"ack": phone.received} | (self._answer_ping(self.cameras[slot], phone, ping) if ping else {})

    def _answer_ping(self, camera: int, phone: Phone, ping: Ping) -> dict[str, object]:
        phone.dropped, phone.overflowed = ping.dropped, ping.overflowed
        self._on_microphone_state(phone, ping.microphone)
        if has_stopped := self._is_stopping:
            self._untold.discard(camera)
            if not self._untold:
                self._all_told.set()
        return camera_status(self._control, camera) | self._takes.status(camera) | {"has_stopped": has_stopped}

    def _forward(self, slot: int, phone: Phone, packet: Packet, now_ns: int) -> bool:
        """Returns False if the studio's queue is full. The phone then sends the packet again."""
        header = packet.header
        if isinstance(header, Ping):
            with suppress(zmq.Again):  # the next ping carries the same state
                self._to_studio[slot].send(join_packet(Packet(header, b"")), zmq.NOBLOCK)
            return True
        if header.seq <= phone.received:
            return True
        if header.t_ns < self._started_ns:  # left over from an earlier run with the same token
            phone.received = header.seq
            return True
        if header.t_ns > now_ns:  # the phone's clock is ahead
            header = structs.replace(header, t_ms=now_ns / MILLISECOND)
        if isinstance(header, Video):
            header = structs.replace(header, lens=phone_view(header.lens, phone.id))
        try:
            self._to_studio[slot].send(join_packet(Packet(header, packet.payload)), zmq.NOBLOCK)
        except zmq.Again:
            return False
        if isinstance(header, Video):
            self.pairing.on_video(slot)
            self._takes.coverage[self.cameras[slot]].add(header.t_ns, phone.session)
        phone.received = header.seq
        return True

    def _forward_goodbye(self, secret: str, session: str) -> None:
        slot = self.pairing.slot_of(secret)
        if slot is not None and (phone := self.pairing.slots[slot]) and phone.session == session:
            self._forward(slot, phone, Packet(Ping(0, has_left=True), b""), time.perf_counter_ns())
            self._takes.coverage[self.cameras[slot]].on_leaving()
        self.pairing.on_leaving(secret, session)

    def _on_microphone_state(self, phone: Phone, state: Microphone) -> None:
        if state != phone.microphone:
            phone.microphone = state
            news = "sends sound again." if state == "on" else f"sends no sound. {MICROPHONE_PROBLEMS[state]}"
            self._notify(Notice(f"{phone.description} {news}", is_warning=state != "on"))

    def _announce_pairing(self, now_ns: int) -> None:
        waiting, is_alone = self.pairing.waiting(now_ns), len(self._control.settings.cameras) == 1
        notices = {
            f"{phone.description} is {'the camera' if is_alone else f'camera {camera}'}."
            for camera, phone in zip(self.cameras, self.pairing.slots, strict=True)
            if phone
        }
        notices |= {f"{phone.description} wants to be the camera. Approve it on the dashboard." for phone in waiting}
        for text in notices - self._announced:
            self._notify(Notice(text, is_warning=False))
        self._announced = notices
