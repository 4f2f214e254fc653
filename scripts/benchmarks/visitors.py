"""Stand-ins that visit the real service on loopback: a phone, glasses, and someone who watches the preview."""

import asyncio
import http.client
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from typing import Any
from uuid import uuid4

import aiohttp

from benchmarks.programs import LOOPBACK, Program
from benchmarks.stage import LOOP_FRAMES, RATE, Loop, globe_at
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.pose import Pose
from nreal_observer.devices.phone.packets import Audio, Packet, Video, join_packet
from nreal_observer.devices.shim.batcher import Thing
from nreal_observer.devices.shim.batches import Declaration
from nreal_observer.devices.shim.client import ShimClient
from nreal_observer.devices.shim_simulator import simulate_shim

SOUND_RATE = 48_000
HUM = bytes(range(200)) * (2 * SOUND_RATE // RATE // 200)


def call(service: Program, path: str, method: str = "GET") -> Any:
    with closing(_connect(service)) as connection:
        connection.request(method, f"/api/{path}")
        return json.load(connection.getresponse())


def status_when(service: Program, condition: Callable[[Any], object]) -> Any:
    deadline = time.monotonic() + 60
    while not condition(status := call(service, "status")):
        if time.monotonic() > deadline:
            raise RuntimeError(f"The status stayed {status}")
        time.sleep(0.1)
    return status


@contextmanager
def visiting(visit: Callable[[threading.Event], None]) -> Iterator[None]:
    leaving = threading.Event()
    thread = threading.Thread(target=visit, args=(leaving,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        leaving.set()
        thread.join(10)


def phone(service: Program, loop: Loop, secret: str = "bench-phone") -> Callable[[threading.Event], None]:
    """It sends ready-made frames, so that it costs the laptop's cores almost nothing, as a real phone does not."""
    url = service.printed(r"Phone: (\S+)").replace("?", f"/socket?phone={secret}&session={uuid4()}&")
    size = (loop.lens.width, loop.lens.height)

    async def film(leaving: threading.Event) -> None:
        async with aiohttp.ClientSession() as session, session.ws_connect(url, ssl=False) as socket:
            started = time.perf_counter()
            for index in count():
                await asyncio.sleep(started + index / RATE - time.perf_counter())
                is_key, data = loop.packets[index % LOOP_FRAMES]
                t_ms = 1000 * (started + index / RATE)
                video = Packet(Video(2 * index + 1, t_ms, index + 1, "h264", is_key, *size), data)
                await socket.send_bytes(
                    join_packet(video) + join_packet(Packet(Audio(2 * index + 2, t_ms, SOUND_RATE), HUM))
                )
                if (await socket.receive()).type != aiohttp.WSMsgType.TEXT or leaving.is_set():
                    return

    return lambda leaving: asyncio.run(film(leaving))


def glasses(port: int) -> Callable[[threading.Event], None]:
    def wear(leaving: threading.Event) -> None:
        def globe(seconds: float) -> Pose:
            if leaving.is_set():
                raise InterruptedError
            return globe_at(seconds)

        with suppress(OSError, UserError):
            simulate_shim((LOOPBACK, port), {"Globe": globe}, None, Pose(), lambda _: None)

    return wear


def crowd(port: int, objects: int) -> Callable[[threading.Event], None]:
    """An app with so many still objects, each with its own key and label, that drawing cannot keep up."""
    things = {
        number: Thing(Declaration(f"Thing{number}"), Pose((number % 64 / 80 - 0.4, 0.1, number // 64 / 80 - 0.4)))
        for number in range(1, objects + 1)
    }

    def stand(leaving: threading.Event) -> None:
        with suppress(OSError), closing(ShimClient(LOOPBACK, port, [], lambda *_: None)) as client:
            while not leaving.is_set():
                client.sample(client.now_us(), things)
                client.serve(0.1)

    return stand


def watcher(service: Program) -> Callable[[threading.Event], None]:
    """It asks for what an open dashboard asks for."""

    def watch(leaving: threading.Event) -> None:
        seen, status_due = "0", 0.0
        with closing(_connect(service)) as connection:
            while not leaving.is_set():
                connection.request("GET", f"/api/preview?size=small&seen={seen}")
                with connection.getresponse() as reply:
                    reply.read()
                    seen = reply.getheader("Picture-Number", seen)
                if time.monotonic() > status_due:
                    status_due = time.monotonic() + 0.25
                    call(service, "status")

    return watch


def _connect(service: Program) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(service.printed(r"Dashboard: http://([\d.:]+)"), timeout=150)
