"""The relay's speed, with the real service on loopback.

The delay of one frame is wall time, and needs a quiet machine. The rest is CPU time.
"""

import math
import random
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import av
import msgspec
import zmq

from benchmarks.programs import COMMAND, LOOPBACK, PATIENCE_S, Program, cpu_seconds, serving
from nreal_observer.bridge.demo import footage
from nreal_observer.calibration.pose import Pose, from_degrees
from nreal_observer.devices.sharing.client import SharingClient
from nreal_observer.devices.sharing.framing import SERVER, Frame, Kind
from nreal_observer.devices.sharing.values import encode_transform
from nreal_observer.devices.shim import batches, frames
from nreal_observer.devices.shim.client import encode_sighting
from nreal_observer.devices.shim.frames import Hello, ShimKind

HEADSETS, OBJECTS, RATE_HZ, SECONDS = 4, 50, 60, 5
PROBES = 300

ECHO = """
import asyncio

async def echo(reader, writer):
    while data := await reader.read(4096):
        writer.write(data)

async def main():
    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()

asyncio.run(main())
"""


def looped_footage(folder: Path, seconds: int) -> Path:
    """One second of the demo's room at 720p, over and over."""
    once, looped = folder / "once.mp4", folder / "looped.mp4"
    list(footage.film(once, 30))
    with av.open(str(looped), "w") as out, av.open(str(once)) as source:
        stream = out.add_stream_from_template(source.streams.video[0])
        for second in range(seconds):
            with av.open(str(once)) as again:
                for packet in again.demux(video=0):
                    if packet.dts is not None and packet.pts is not None and packet.time_base:
                        shift = round(second / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        out.mux(packet)
    return looped


def delays_us(folder: Path) -> tuple[float, float]:
    """The median time for a pose to reach another client, and for the same bytes to be echoed, taken by turns."""
    footage.write_lens(folder / "lens.json")
    inputs = ["--camera", str(looped_footage(folder, PATIENCE_S)), "--lens", "lens.json", "--record", "out.mp4"]
    with ExitStack() as stack:
        service, port = stack.enter_context(serving(folder, *inputs))
        stack.enter_context(closing(Program([*COMMAND, "simulate", "--connect", f"{LOOPBACK}:{port}"], folder)))
        echo_port = int(stack.enter_context(closing(Program([sys.executable, "-c", ECHO], folder))).printed(r"(\d+)\n"))
        service.printed("has seen the anchor")
        echo = stack.enter_context(socket.create_connection((LOOPBACK, echo_port)))
        echo.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sender, receiver = (stack.enter_context(closing(SharingClient(LOOPBACK, port))) for _ in range(2))
        body = (1).to_bytes(4, "little") + sender.create("Ball").to_bytes(4, "little") + encode_transform(Pose())
        message, pauses = Frame(Kind.DATA, "Everyone", body).encode(), random.Random(1)
        time.sleep(1)
        receiver.receive(0)

        def trip_us(there: socket.socket, back: socket.socket) -> float:
            time.sleep(pauses.uniform(0.01, 0.02))  # longer than the gap that the relay keeps between two frames
            start_ns = time.perf_counter_ns()
            there.sendall(message)
            if not back.recv(4096).endswith(body):
                raise RuntimeError("something else came back")
            return (time.perf_counter_ns() - start_ns) / 1000

        for end in (sender.socket, receiver.socket):
            end.settimeout(None)  # as the echo's is, since a timeout costs a system call
        trips = [(trip_us(sender.socket, receiver.socket), trip_us(echo, echo)) for _ in range(PROBES)]
        if service.process.poll() is not None or not (folder / "out.mp4").exists():
            raise RuntimeError("the studio was not recording throughout")
    ours, echoed = map(statistics.median, zip(*trips, strict=True))
    return ours, echoed


class Headset:
    """An aligned app with the shim, all of whose objects move in every frame. Its samples are encoded beforehand."""

    def __init__(self, port: int, name: str, objects: int) -> None:
        def samples(step: int) -> bytes:
            changes = [
                batches.Change(
                    number,
                    Pose((math.sin(number + step / 9), 1, number / 100), from_degrees(number, 6 * step, 20)),
                    batches.VISIBLE,
                    declaration=None if step else batches.Declaration(f"Thing{number}"),
                )
                for number in range(1, objects + 1)
            ]
            return batches.encode_batch(batches.Batch(0, 0, 0, 0, False, changes))[batches.HEAD.size :]

        self._samples, self._sent, self._is_synced = [samples(step) for step in range(11)], 0, False
        self._client = SharingClient(LOOPBACK, port, Frame(ShimKind.HELLO, SERVER, Hello(1, 1, name).encode()))
        self._client.socket.settimeout(PATIENCE_S)
        while not self._is_synced:
            self.answer(PATIENCE_S)
        sighting = encode_sighting(time.perf_counter_ns() // 1000, 0, Pose((1, 0, 2), from_degrees(y=30)))
        self._client.send(ShimKind.SIGHTING, SERVER, sighting)

    def answer(self, patience_s: float = 0) -> None:
        for frame in self._client.receive(patience_s):
            if frame.kind == ShimKind.PING:
                pong = frames.PONG.pack(*frames.PING.unpack(frame.body), time.perf_counter_ns() // 1000)
                self._client.send(ShimKind.PONG, SERVER, pong)
                self._is_synced = True

    def send(self) -> None:
        head = batches.HEAD.pack(self._sent + 1, time.perf_counter_ns() // 1000, 10**6 // RATE_HZ, 0, not self._sent)
        self._client.send(ShimKind.BATCH, SERVER, head + self._samples[self._sent and self._sent % 10 + 1])
        self._sent += 1

    def close(self) -> None:
        self._client.close()


class Listed(msgspec.Struct):
    objects: list[msgspec.Raw]


@dataclass(frozen=True)
class Load:
    sent: int
    published: int
    relay_cores: float  # CPU seconds for each second's worth of samples
    service_cores: float


def load_of(folder: Path, objects: int, seconds: float = SECONDS) -> Load:
    with ExitStack() as stack:
        service, port = stack.enter_context(serving(folder, "--camera", "none"))
        family = service.family()
        relay = [one for one in family if any(link.laddr.port == port for link in one.net_connections("tcp"))]
        bus: zmq.Socket[bytes] = stack.enter_context(zmq.Context.instance().socket(zmq.SUB))
        bus.subscribe(b"poses")
        bus.connect(service.printed(r"bus is on (tcp://[\d.]+:\d+)"))
        headsets = [stack.enter_context(closing(Headset(port, f"bench-{n}", objects))) for n in range(HEADSETS)]
        decode = msgspec.msgpack.Decoder(Listed).decode

        def read_bus(until: float) -> int:
            count = 0
            while bus.poll(max(math.ceil(1000 * (until - time.perf_counter())), 0)):
                count += len(decode(bus.recv_multipart()[1]).objects)
            for headset in headsets:
                headset.answer()
            return count

        for headset in headsets:
            headset.send()
        published, deadline = 0, time.perf_counter() + PATIENCE_S
        while published < HEADSETS * objects and time.perf_counter() < deadline:  # their first poses
            published += read_bus(time.perf_counter() + 0.05)
        read_bus(time.perf_counter() + 0.2)  # and any repeat of those for a newcomer

        before, start, published = (cpu_seconds(relay), cpu_seconds(family)), time.perf_counter(), 0
        for step in range(round(seconds * RATE_HZ)):
            for place, headset in enumerate(headsets):
                published += read_bus(start + (step + place / HEADSETS) / RATE_HZ)
                headset.send()
        sent, heard = round(seconds * RATE_HZ) * HEADSETS * objects, time.perf_counter()
        while published < sent and time.perf_counter() < heard + 10:
            if count := read_bus(time.perf_counter() + 0.01):
                published, heard = published + count, time.perf_counter()
        return Load(
            sent, published, (cpu_seconds(relay) - before[0]) / seconds, (cpu_seconds(family) - before[1]) / seconds
        )


def rows() -> Iterator[tuple[str, str, str, bool]]:
    """The work, its figure, its baseline, and whether it meets its target."""
    with tempfile.TemporaryDirectory(prefix="nreal-observer-") as temporary:
        ours, echoed = delays_us(Path(temporary))
        yield (
            "Relay of one frame while the studio is recording",
            f"median {ours:.0f} µs, {ours / echoed:.2f} times",
            f"bare asyncio echo {echoed:.0f} µs",
            ours <= 2 * echoed,
        )
        usual = load_of(Path(temporary), OBJECTS)
        yield (
            f"{HEADSETS} headsets × {OBJECTS} objects × {RATE_HZ} Hz onto the bus",
            f"{usual.sent - usual.published} of {usual.sent:,} lost; {usual.service_cores:.2f} of a core, "
            f"of which the relay {usual.relay_cores:.2f}",
            "half a core",
            usual.published == usual.sent and usual.service_cores < 0.5,
        )
        tenfold = load_of(Path(temporary), 10 * OBJECTS)
        yield (
            "The same with ten times the objects",
            f"{tenfold.sent - tenfold.published} of {tenfold.sent:,} lost; the relay {tenfold.relay_cores:.2f} of a "
            f"core, {tenfold.relay_cores / usual.relay_cores:.1f} times",
            f"the relay's {usual.relay_cores:.2f} of a core",
            tenfold.published == tenfold.sent and tenfold.relay_cores <= 10 * usual.relay_cores,
        )
