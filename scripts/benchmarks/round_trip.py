"""Measures the round trip of a phone's ping, with and without viewers."""

import asyncio
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

import aiohttp

from benchmarks.clients import in_background, phone, status_when
from benchmarks.programs import cpu_seconds, serving
from benchmarks.workspace import Row, Workspace
from nreal_observer.bridge.streaming.viewer_feed import WANTED_FOR_S
from nreal_observer.devices.phone.packets import Packet, Ping, join_packet
from support.viewer import Viewer

VIEWERS, ROUNDS, PINGS = 10, 4, 250


def rows(workspace: Workspace) -> Iterator[Row]:
    footage = workspace.footage(720)
    trips: dict[int, list[float]] = {0: [], VIEWERS: []}
    cores: dict[int, list[float]] = {0: [], VIEWERS: []}
    options = ["--lens", str(footage.lens_file), "--viewer-token", "bench-viewers-token"]
    with serving(workspace.folder, *options) as (service, _), in_background(phone(service, footage)):
        status_when(service, lambda status: status["camera"]["pose"])
        # The pings come from a second phone, which waits for approval on the same loop as the first.
        url = service.expect(r"Phone: (\S+)").replace("?", "/socket?phone=second-phone&session=second-phone&")
        for count in [0, VIEWERS] * ROUNDS:  # interleaved, so that both meet the same noise
            with ExitStack() as stack:
                viewers = [
                    stack.enter_context(closing(Viewer(service.expect(r"Viewers: (\S+)")))) for _ in range(count)
                ]
                time.sleep(WANTED_FOR_S + 1)
                started, cpu_before = time.monotonic(), cpu_seconds(service.processes())
                trips[count] += asyncio.run(_round_trips_ms(url))
                cores[count].append((cpu_seconds(service.processes()) - cpu_before) / (time.monotonic() - started))
                if not all(viewer.pictures and not viewer.error for viewer in viewers):
                    raise RuntimeError("A viewer got no pictures, or was cut off.")
    medians = {count: statistics.median(times) for count, times in trips.items()}
    figures = {
        count: f"median {medians[count]:.1f} ms, 95% {statistics.quantiles(times, n=20)[-1]:.1f} ms; "
        f"{statistics.mean(cores[count]):.2f} cores"
        for count, times in trips.items()
    }
    is_met = medians[VIEWERS] <= medians[0] + 1
    yield f"A phone's round trip with {VIEWERS} viewers", figures[VIEWERS], f"with none: {figures[0]}", is_met


async def _round_trips_ms(url: str) -> list[float]:
    trips = []
    async with aiohttp.ClientSession() as session, session.ws_connect(url, ssl=False) as socket:
        for _ in range(PINGS):
            await asyncio.sleep(0.02)
            started = time.perf_counter()
            await socket.send_bytes(join_packet(Packet(Ping(1), b"")))
            await socket.receive_str()
            trips.append(1000 * (time.perf_counter() - started))
    return trips
