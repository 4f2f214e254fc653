"""Stand-ins for the real service's clients, on loopback: a phone, glasses, an open dashboard, and a viewer's page.

Each is a function that runs until its event is set. `in_background` gives it a thread.
"""

import asyncio
import http.client
import json
import math
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from itertools import count
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

import aiohttp

from benchmarks.programs import LOOPBACK, Program
from benchmarks.workspace import LOOP_FRAMES, RATE, LoopedFootage, globe_at
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.phone.packets import Audio, Packet, Video, join_packet
from nreal_observer.devices.shim.batches import Declaration
from nreal_observer.devices.simulator.batcher import SimulatedObject
from nreal_observer.devices.simulator.shim import simulate_shim
from nreal_observer.devices.simulator.shim_client import ShimClient
from nreal_observer.devices.simulator.stock import Motion
from nreal_observer.devices.simulator.visitors import Visitors

Client = Callable[[threading.Event], None]

SOUND_RATE = 48_000
HUM = bytes(range(200)) * (2 * SOUND_RATE // RATE // 200)


def call(service: Program, path: str, method: str = "GET", body: object = None) -> Any:
    """Calls the dashboard's API, and returns the JSON reply."""
    with closing(_connect(service)) as connection:
        connection.request(method, f"/api/{path}", None if body is None else json.dumps(body))
        return json.load(connection.getresponse())


def download(url: str) -> bytes:
    """Fetches a visitor's link."""
    parts = urlsplit(url)
    with closing(_connect_securely(url)) as connection:
        connection.request("GET", f"{parts.path}?{parts.query}")
        return connection.getresponse().read()


def status_when(service: Program, condition: Callable[[Any], object]) -> Any:
    deadline = time.monotonic() + 60
    while not condition(status := call(service, "status")):
        if time.monotonic() > deadline:
            raise RuntimeError(f"The status stayed {status}")
        time.sleep(0.1)
    return status


@contextmanager
def in_background(client: Client) -> Iterator[None]:
    """Runs a client on a thread for as long as the block lasts."""
    stopping = threading.Event()
    thread = threading.Thread(target=client, args=(stopping,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(10)


def phone(service: Program, footage: LoopedFootage, secret: str = "bench-phone") -> Client:
    """A phone that sends frames that were encoded beforehand. Like a real phone, it costs the laptop almost nothing."""
    url = service.expect(r"Phone: (\S+)").replace("?", f"/socket?phone={secret}&session={uuid4()}&")
    size = (footage.lens.width, footage.lens.height)

    async def film(stopping: threading.Event) -> None:
        async with aiohttp.ClientSession() as session, session.ws_connect(url, ssl=False) as socket:
            started = time.perf_counter()
            for index in count():
                await asyncio.sleep(started + index / RATE - time.perf_counter())
                is_key, data = footage.packets[index % LOOP_FRAMES]
                t_ms = 1000 * (started + index / RATE)
                video = Packet(Video(2 * index + 1, t_ms, index + 1, "h264", is_key, *size), data)
                await socket.send_bytes(
                    join_packet(video) + join_packet(Packet(Audio(2 * index + 2, t_ms, SOUND_RATE), HUM))
                )
                if (await socket.receive()).type != aiohttp.WSMsgType.TEXT or stopping.is_set():
                    return

    return lambda stopping: asyncio.run(film(stopping))


def glasses(
    port: int, others: Mapping[str, Motion] | None = None, visitors: Visitors | None = None, has_globe: bool = True
) -> Client:
    """An app with the shim, which turns the globe and moves any other objects."""
    motions: dict[str, Motion] = {"Globe": globe_at} if has_globe else {}
    motions.update(others or {})

    def run(stopping: threading.Event) -> None:
        def until_stopped(motion: Motion) -> Motion:
            def pose_at(seconds: float) -> Pose:
                if stopping.is_set():
                    raise InterruptedError
                return motion(seconds)

            return pose_at

        stoppable = {key: until_stopped(motion) for key, motion in motions.items()}
        with suppress(OSError, UserError):
            simulate_shim((LOOPBACK, port), stoppable, None, Pose(), lambda _: None, visitors=visitors)

    return run


def visited_glasses(port: int, visitors: Visitors) -> Client:
    """The same app, on glasses that visitors put on and take off."""

    def head(seconds: float) -> Pose:
        return Pose((0.1 * math.sin(seconds), 1.0, -0.8))

    return glasses(port, {"head": head}, visitors)


def crowd(port: int, objects: int) -> Client:
    """An app with so many still objects, each with its own key and label, that drawing cannot keep up."""
    things = {
        number: SimulatedObject(
            Declaration(f"Thing{number}"), Pose((number % 64 / 80 - 0.4, 0.1, number // 64 / 80 - 0.4))
        )
        for number in range(1, objects + 1)
    }

    def run(stopping: threading.Event) -> None:
        with suppress(OSError), closing(ShimClient(LOOPBACK, port, [], lambda *_: None)) as client:
            while not stopping.is_set():
                client.sample(client.now_us(), things)
                client.serve(0.1)

    return run


def dashboard(service: Program) -> Client:
    """An open dashboard, which asks for each new preview and for the status."""

    def run(stopping: threading.Event) -> None:
        seen, status_due = "0", 0.0
        with closing(_connect(service)) as connection:
            while not stopping.is_set():
                connection.request("GET", f"/api/preview?size=small&seen={seen}")
                with connection.getresponse() as reply:
                    reply.read()
                    seen = reply.getheader("Picture-Number", seen)
                if time.monotonic() > status_due:
                    status_due = time.monotonic() + 0.25
                    call(service, "status")

    return run


def feed_page(url: str) -> Client:
    """What a viewer's page does beside playing the stream: it asks what the booth shows, and fetches each replay."""
    query = urlsplit(url).query

    def run(stopping: threading.Event) -> None:
        fetched = None
        with closing(_connect_securely(url)) as connection:
            while not stopping.wait(0.5):
                connection.request("GET", f"/audience/state?{query}")
                if (replay := json.load(connection.getresponse())["replay"]) and replay["id"] != fetched:
                    fetched = replay["id"]
                    connection.request("GET", f"/audience/replays/{fetched}?{query}")
                    connection.getresponse().read()

    return run


def _connect_securely(url: str) -> http.client.HTTPSConnection:
    return http.client.HTTPSConnection(urlsplit(url).netloc, timeout=150, context=ssl._create_unverified_context())


def _connect(service: Program) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(service.expect(r"Dashboard: http://([\d.:]+)"), timeout=150)
