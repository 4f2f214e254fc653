"""How far a moving object is drawn from where it was, beside three usual methods, through one bad link.

    .venv/bin/python scripts/bench_timing.py [--seed N] [--slips SHARE] TRACE.tum ...

The link and the clock are simulated, so the figures depend on the seed and not on the machine. Ours come from the
service's own relay and stage. The truth is the trace, interpolated by NumPy.
"""

import argparse
import heapq
import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge import feed
from nreal_observer.bridge.relay.outlet import ToShim
from nreal_observer.bridge.relay.roster import Roster
from nreal_observer.bridge.scene import Scene
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.calibration.pose import Pose
from nreal_observer.devices.sharing import events
from nreal_observer.devices.sharing.values import encode_transform
from nreal_observer.devices.shim import frames
from nreal_observer.devices.shim.batcher import Batcher, Thing
from nreal_observer.devices.shim.batches import Declaration, encode_batch

Array = NDArray[np.float64]

BASE_S, JITTER_S, STALL_S, STALL_EVERY_S = 0.004, 0.008, 0.15, 3.0
STOCK_HZ, SHIM_HZ = 30, 60
SEND_JITTER_S = 0.001  # an app's frames are not quite even
CAMERA_HZ = 29.97  # so that pictures fall at every phase of the samples
DEVICE_AHEAD_S, DEVICE_DRIFT = 1234.5, 50e-6
SETTLING_S, LONGEST_S = 2.0, 60.0
SMOOTH_TIME_S = 0.1
LAGS_S = np.arange(0, 0.25, 0.002)


class Trace:
    def __init__(self, path: Path) -> None:
        rows = np.loadtxt(path)
        self.times, self._positions = rows[:, 0] - rows[0, 0], rows[:, 1:4]
        self.length = min(float(self.times[-1]), LONGEST_S)
        pictures = np.arange(SETTLING_S, self.length - 0.5, 1 / CAMERA_HZ)
        after = np.searchsorted(self.times, pictures)
        self.pictures = pictures[self.times[after] - self.times[after - 1] < 0.1]  # where the truth is known

    def at(self, times: Array) -> Array:
        return interpolate(times, self.times, self._positions)

    def in_unity(self, t: float) -> Pose:
        x, y, z = self.at(np.array([t]))[0].tolist()
        return Pose((x, y, -z))

    def error_mm(self, drawn: Array) -> float:
        return 1000 * float(np.sqrt(np.mean(np.sum((drawn - self.at(self.pictures)) ** 2, axis=1))))


class Link:
    """One direction of a TCP connection: nothing overtakes."""

    def __init__(self, generator: random.Random) -> None:
        self._generator = generator
        self._last = 0.0

    def arrival(self, sent: float) -> float:
        due = sent + BASE_S + self._generator.expovariate(1 / JITTER_S)
        into_stall = (due - STALL_EVERY_S / 2) % STALL_EVERY_S
        self._last = max(self._last, due + max(STALL_S - into_stall, 0))
        return self._last


def interpolate(wanted: Array, times: Array, positions: Array) -> Array:
    return np.column_stack([np.interp(wanted, times, axis) for axis in positions.T])


def send_times(trace: Trace, rate: int, generator: random.Random, slip_share: float = 0) -> list[float]:
    times, due = [], 0.1
    while due < trace.length:
        times.append(due + generator.uniform(-SEND_JITTER_S, SEND_JITTER_S))
        due += 1 / rate + (1 / 60 if slip_share and generator.random() < slip_share else 0)
    return times


def usual_methods(trace: Trace, sent: list[float], arrived: list[float]) -> dict[str, tuple[float, float]]:
    """Each method's error in mm, and its lag in ms."""
    arrivals, positions = np.array(arrived), trace.at(np.array(sent))

    def newest(times: Array) -> Array:
        return positions[np.maximum(np.searchsorted(arrivals, times, "right") - 1, 0)]

    def at_best_lag(times: Array, shown: Array) -> tuple[float, float]:
        return min((trace.error_mm(interpolate(trace.pictures + lag, times, shown)), 1000 * lag) for lag in LAGS_S)

    # SmoothDamp is a critically damped spring, here stepped exactly at 60 Hz.
    steps, omega = np.arange(0, trace.length, 1 / 60), 2 / SMOOTH_TIME_S
    damped, velocity = [positions[0]], np.zeros(3)
    for target in newest(steps[1:]):
        miss = damped[-1] - target
        push = (velocity + omega * miss) / 60
        velocity = (velocity - omega * push) * np.exp(-omega / 60)
        damped.append(target + (miss + push) * np.exp(-omega / 60))
    return {
        "newest value": (trace.error_mm(newest(trace.pictures)), 0),
        "SmoothDamp": at_best_lag(steps, np.array(damped)),
        "snapshots": at_best_lag(arrivals, positions),
    }


class Network:
    """Runs the relay's logic on a simulated clock, and keeps its feed."""

    def __init__(self, length: float, on_shim_frame: Callable[[float, ToShim], None] = lambda *_: None) -> None:
        self._roster = Roster(Scene())
        self._on_shim_frame = on_shim_frame
        self._order = count()
        self._agenda: list[tuple[float, int, events.Event | None]] = []
        for t in np.arange(0.02, length + 1, 0.02).tolist():
            self.at(t, None)

    def at(self, t: float, event: events.Event | None) -> None:
        heapq.heappush(self._agenda, (t, next(self._order), event))

    def step_until(self, until: float, entries: list[feed.FeedEntry]) -> None:
        while self._agenda and self._agenda[0][0] <= until:
            t, _, event = heapq.heappop(self._agenda)
            if event is None:
                self._roster.tick(round(t * 1e9))
            else:
                self._roster.handle(round(t * 1e9), event)
            for item in self._roster.outgoing:
                if isinstance(item, ToShim):
                    self._on_shim_frame(t, item)
                elif isinstance(item, feed.Entry):
                    entries.append(item)
            self._roster.outgoing.clear()


def stock_feed(trace: Trace, sent: list[float], arrived: list[float]) -> list[feed.FeedEntry]:
    network, entries = Network(trace.length), list[feed.FeedEntry]()
    network.at(0.001, events.Joined("guid", "10.0.0.2"))
    network.at(0.002, events.Created("guid", 1, "head"))
    for t, arrival in zip(sent, arrived, strict=True):
        network.at(arrival, events.ValuesSent(1, encode_transform(trace.in_unity(t))))
    network.step_until(trace.length + 1, entries)
    return entries


def shim_feed(trace: Trace, generator: random.Random) -> list[feed.FeedEntry]:
    down, up, batcher, entries = Link(generator), Link(generator), Batcher(), list[feed.FeedEntry]()
    device: list[tuple[float, bytes]] = [(t, b"") for t in send_times(trace, SHIM_HZ, generator)]  # frames, then pings

    def on_shim_frame(t: float, frame: ToShim) -> None:
        if frame.kind == frames.ShimKind.PING:
            heapq.heappush(device, (down.arrival(t), frame.body))

    network = Network(trace.length, on_shim_frame)
    network.at(0.001, events.Joined("guid", "10.0.0.2", frames.Hello(1, 1, "bench")))
    for now in np.arange(0, trace.length + 1, BASE_S / 2).tolist():  # in steps shorter than any delay
        network.step_until(now, entries)
        while device and device[0][0] <= now:
            t, ping = heapq.heappop(device)
            device_us = round((t * (1 + DEVICE_DRIFT) + DEVICE_AHEAD_S) * 1e6)
            if ping:
                pong = frames.PONG.pack(*frames.PING.unpack(ping), device_us)
                network.at(up.arrival(t), events.ShimFrame("guid", frames.ShimKind.PONG, pong))
            elif batch := batcher.sample(device_us, 0, {1: Thing(Declaration("head"), trace.in_unity(t))}):
                network.at(up.arrival(t), events.ShimFrame("guid", frames.ShimKind.BATCH, encode_batch(batch)))
    return entries


@dataclass(frozen=True)
class Ours:
    settled_mm: float
    live_mm: float
    live_wait_ms: float


def play(trace: Trace, entries: list[feed.FeedEntry]) -> Ours:
    times_ns = [round(t * 1e9) for t in trace.pictures.tolist()]
    whole, live = Stage(), Stage()
    for entry in entries:
        whole.apply(entry)
    waiting, drawn, waits = entries[::-1], [], []
    for t_ns in times_ns:
        now_ns = t_ns
        while waiting and waiting[-1].t_ns <= max(now_ns, t_ns + live.delay_for(t_ns)):
            now_ns = max(now_ns, waiting[-1].t_ns)
            live.apply(waiting.pop())
        waits.append(max(now_ns - t_ns, live.delay_for(t_ns)))
        drawn.append(live.placements_at(t_ns)[0].pose.position)
    settled = [whole.placements_at(t_ns)[0].pose.position for t_ns in times_ns]
    return Ours(trace.error_mm(np.array(settled)), trace.error_mm(np.array(drawn)), float(np.mean(waits)) / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--slips", type=float, default=0, help="share of a stock app's sends that slip by a 60 Hz frame"
    )
    arguments = parser.parse_args()
    for path in arguments.traces:
        trace, generator = Trace(path), random.Random(arguments.seed)
        sent = send_times(trace, STOCK_HZ, generator, arguments.slips)
        arrived = list(map(Link(generator).arrival, sent))
        usual = usual_methods(trace, sent, arrived)
        best = min(error for error, _ in usual.values())
        print(f"{path.name}, RMS over {len(trace.pictures)} pictures")
        for name, (error, lag) in usual.items():
            print(f"  {name:<13}{error:6.2f} mm at a lag of {lag:.0f} ms")
        for name, entries in (("stock app", stock_feed(trace, sent, arrived)), ("shim", shim_feed(trace, generator))):
            ours = play(trace, entries)
            print(
                f"  {name:<13}{ours.settled_mm:6.2f} mm with all samples in, {best / ours.settled_mm:.1f} times less; "
                f"live {ours.live_mm:.2f} mm after a mean wait of {ours.live_wait_ms:.0f} ms"
            )


if __name__ == "__main__":
    main()
