"""Measures the relay's speed, with the real service on loopback.

The delay of one frame is wall time, and needs a quiet machine. The rest is CPU time.
"""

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

from benchmarks.programs import COMMAND, LOOPBACK, TIMEOUT_S, Program, cpu_seconds, serving
from benchmarks.workspace import Row
from nreal_observer.bridge.demo import footage
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.sharing.framing import MessageId, SharingFrame
from nreal_observer.devices.sharing.values import encode_transform
from nreal_observer.devices.simulator.sharing_client import SharingClient
from support.busy_headsets import HEADSETS, RATE_HZ, BusyHeadsets

OBJECTS, SECONDS = 50, 5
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
    """Writes a clip that repeats one second of the demo's room at 720p."""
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
    """Returns the median times for a pose to reach another client, and for the same bytes to be echoed."""
    footage.write_lens(folder / "lens.json")
    inputs = ["--camera", str(looped_footage(folder, TIMEOUT_S)), "--lens", "lens.json", "--record", "out.mp4"]
    with ExitStack() as stack:
        service, port = stack.enter_context(serving(folder, *inputs))
        stack.enter_context(closing(Program([*COMMAND, "simulate", "--connect", f"{LOOPBACK}:{port}"], folder)))
        echo_port = int(stack.enter_context(closing(Program([sys.executable, "-c", ECHO], folder))).expect(r"(\d+)\n"))
        service.expect("has seen the anchor")
        echo = stack.enter_context(socket.create_connection((LOOPBACK, echo_port)))
        echo.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sender, receiver = (stack.enter_context(closing(SharingClient(LOOPBACK, port))) for _ in range(2))
        body = (1).to_bytes(4, "little") + sender.create("Ball").to_bytes(4, "little") + encode_transform(Pose())
        message, pauses = SharingFrame(MessageId.DATA, "Everyone", body).encode(), random.Random(1)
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
            end.settimeout(None)  # like the echo's socket, since a timeout costs a system call
        trips = [(trip_us(sender.socket, receiver.socket), trip_us(echo, echo)) for _ in range(PROBES)]
        if service.process.poll() is not None or not (folder / "out.mp4").exists():
            raise RuntimeError("the studio was not recording throughout")
    ours, echoed = map(statistics.median, zip(*trips, strict=True))
    return ours, echoed


@dataclass(frozen=True)
class Load:
    """How many poses were sent and published, and what that cost."""

    sent: int
    published: int
    relay_cores: float  # CPU seconds for each second's worth of samples
    service_cores: float


def load_of(folder: Path, objects: int) -> Load:
    """Measures the service while each of the busy headsets moves this many objects."""
    with serving(folder, "--camera", "none") as (service, port):
        processes = service.processes()
        relay = [one for one in processes if any(link.laddr.port == port for link in one.net_connections("tcp"))]
        bus_port = int(service.expect(r"bus is on tcp://[\d.]+:(\d+)"))
        with closing(BusyHeadsets(port, bus_port, objects)) as headsets:
            relay_before, service_before = cpu_seconds(relay), cpu_seconds(processes)
            sent, published = headsets.send_for(SECONDS)
            return Load(
                sent=sent,
                published=published,
                relay_cores=(cpu_seconds(relay) - relay_before) / SECONDS,
                service_cores=(cpu_seconds(processes) - service_before) / SECONDS,
            )


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="nreal-observer-") as temporary:
        ours, echoed = delays_us(Path(temporary))
        yield (
            "Relay of one frame while the studio is recording",
            f"median {ours:.0f} µs, {ours / echoed:.2f} times",
            f"bare asyncio echo {echoed:.0f} µs",
            ours <= 1.4 * echoed,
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
