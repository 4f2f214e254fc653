"""Sends a recorded motion over a simulated bad link, through the service's own relay logic and predictor.

The link and the clock are simulated, so the results depend on the seed and not on the machine. The ground truth is the
trace, interpolated by NumPy.
"""

import heapq
import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from nreal_observer.bridge.relay.outbox import ToShim
from nreal_observer.bridge.relay.sessions import Sessions
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.sharing import events
from nreal_observer.devices.sharing.values import encode_transform
from nreal_observer.devices.shim import frames
from nreal_observer.devices.shim.batches import Declaration, encode_batch
from nreal_observer.devices.simulator.batcher import Batcher, SimulatedObject

BASE_S, JITTER_S, STALL_S, STALL_EVERY_S = 0.004, 0.008, 0.15, 3.0
STOCK_HZ, SHIM_HZ = 30, 60
SEND_JITTER_S = 0.001  # an app's frames are not quite even
CAMERA_HZ = 29.97  # so that camera frames fall at every phase of the samples
DEVICE_AHEAD_S, DEVICE_DRIFT = 1234.5, 50e-6
SETTLING_S, LONGEST_S = 2.0, 60.0
SMOOTH_TIME_S = 0.1
LAGS_S = np.arange(0, 0.25, 0.002)


class Trace:
    """A recorded trajectory in TUM format, which is the ground truth."""

    def __init__(self, path: Path) -> None:
        rows = np.loadtxt(path)
        self.times, self._positions = rows[:, 0] - rows[0, 0], rows[:, 1:4]
        self.length = min(float(self.times[-1]), LONGEST_S)
        frame_times = np.arange(SETTLING_S, self.length - 0.5, 1 / CAMERA_HZ)
        after = np.searchsorted(self.times, frame_times)
        self.frame_times = frame_times[self.times[after] - self.times[after - 1] < 0.1]  # the truth is known there

    def at(self, times: Floats) -> Floats:
        return interpolate(times, self.times, self._positions)

    def in_unity(self, t: float) -> Pose:
        x, y, z = self.at(np.array([t]))[0].tolist()
        return Pose((x, y, -z))

    def error_mm(self, drawn: Floats) -> float:
        return 1000 * float(np.sqrt(np.mean(np.sum((drawn - self.at(self.frame_times)) ** 2, axis=1))))


class SimulatedLink:
    """One direction of a TCP connection with jitter and stalls. No packet overtakes another."""

    def __init__(self, generator: random.Random) -> None:
        self._generator = generator
        self._last = 0.0

    def arrival(self, sent: float) -> float:
        due = sent + BASE_S + self._generator.expovariate(1 / JITTER_S)
        into_stall = (due - STALL_EVERY_S / 2) % STALL_EVERY_S
        self._last = max(self._last, due + max(STALL_S - into_stall, 0))
        return self._last


def interpolate(wanted: Floats, times: Floats, positions: Floats) -> Floats:
    return np.column_stack([np.interp(wanted, times, axis) for axis in positions.T])


def send_times(trace: Trace, rate: int, generator: random.Random, slip_share: float = 0) -> list[float]:
    times, due = [], 0.1
    while due < trace.length:
        times.append(due + generator.uniform(-SEND_JITTER_S, SEND_JITTER_S))
        due += 1 / rate + (1 / 60 if slip_share and generator.random() < slip_share else 0)
    return times


def usual_methods(trace: Trace, sent: list[float], arrived: list[float]) -> dict[str, tuple[float, float]]:
    """Returns each usual method's error in mm and its lag in ms."""
    arrivals, positions = np.array(arrived), trace.at(np.array(sent))

    def newest(times: Floats) -> Floats:
        return positions[np.maximum(np.searchsorted(arrivals, times, "right") - 1, 0)]

    def at_best_lag(times: Floats, shown: Floats) -> tuple[float, float]:
        return min((trace.error_mm(interpolate(trace.frame_times + lag, times, shown)), 1000 * lag) for lag in LAGS_S)

    # SmoothDamp is a critically damped spring, here stepped exactly at 60 Hz.
    steps, omega = np.arange(0, trace.length, 1 / 60), 2 / SMOOTH_TIME_S
    damped, velocity = [positions[0]], np.zeros(3)
    for target in newest(steps[1:]):
        error = damped[-1] - target
        impulse = (velocity + omega * error) / 60
        velocity = (velocity - omega * impulse) * np.exp(-omega / 60)
        damped.append(target + (error + impulse) * np.exp(-omega / 60))
    return {
        "newest value": (trace.error_mm(newest(trace.frame_times)), 0),
        "SmoothDamp": at_best_lag(steps, np.array(damped)),
        "snapshots": at_best_lag(arrivals, positions),
    }


class SimulatedRelay:
    """Runs the relay's logic on a simulated clock, and collects its feed."""

    def __init__(self, length: float, on_shim_frame: Callable[[float, ToShim], None] = lambda *_: None) -> None:
        self._sessions = Sessions(Scene())
        self._on_shim_frame = on_shim_frame
        self._order = count()
        self._schedule: list[tuple[float, int, events.SharingEvent | None]] = []
        for t in np.arange(0.02, length + 1, 0.02).tolist():
            self.at(t, None)

    def at(self, t: float, event: events.SharingEvent | None) -> None:
        """Schedules an event, or with None a tick."""
        heapq.heappush(self._schedule, (t, next(self._order), event))

    def step_until(self, until: float, entries: list[feed.FeedEntry]) -> None:
        while self._schedule and self._schedule[0][0] <= until:
            t, _, event = heapq.heappop(self._schedule)
            if event is None:
                self._sessions.tick(round(t * 1e9))
            else:
                self._sessions.handle(round(t * 1e9), event)
            for item in self._sessions.outgoing:
                if isinstance(item, ToShim):
                    self._on_shim_frame(t, item)
                elif isinstance(item, feed.Entry):
                    entries.append(item)
            self._sessions.outgoing.clear()


def stock_feed(trace: Trace, sent: list[float], arrived: list[float]) -> list[feed.FeedEntry]:
    relay, entries = SimulatedRelay(trace.length), list[feed.FeedEntry]()
    relay.at(0.001, events.Joined("guid", "10.0.0.2"))
    relay.at(0.002, events.NetObjectCreated("guid", 1, "head"))
    for t, arrival in zip(sent, arrived, strict=True):
        relay.at(arrival, events.NetObjectValues(1, encode_transform(trace.in_unity(t))))
    relay.step_until(trace.length + 1, entries)
    return entries


def shim_feed(trace: Trace, generator: random.Random) -> list[feed.FeedEntry]:
    down, up, batcher, entries = SimulatedLink(generator), SimulatedLink(generator), Batcher(), list[feed.FeedEntry]()
    device: list[tuple[float, bytes]] = [(t, b"") for t in send_times(trace, SHIM_HZ, generator)]  # b"" marks a frame

    def on_shim_frame(t: float, frame: ToShim) -> None:
        if frame.kind == frames.ShimKind.PING:
            heapq.heappush(device, (down.arrival(t), frame.body))

    relay = SimulatedRelay(trace.length, on_shim_frame)
    relay.at(0.001, events.Joined("guid", "10.0.0.2", frames.Hello(1, 1, "bench")))
    for now in np.arange(0, trace.length + 1, BASE_S / 2).tolist():  # in steps shorter than any delay
        relay.step_until(now, entries)
        while device and device[0][0] <= now:
            t, ping = heapq.heappop(device)
            device_us = round((t * (1 + DEVICE_DRIFT) + DEVICE_AHEAD_S) * 1e6)
            if ping:
                pong = frames.PONG.pack(*frames.PING.unpack(ping), device_us)
                relay.at(up.arrival(t), events.ShimFrame("guid", frames.ShimKind.PONG, pong))
            elif batch := batcher.sample(device_us, 0, {1: SimulatedObject(Declaration("head"), trace.in_unity(t))}):
                relay.at(up.arrival(t), events.ShimFrame("guid", frames.ShimKind.BATCH, encode_batch(batch)))
    return entries


@dataclass(frozen=True)
class PlaybackResult:
    """The service's RMS error once all samples have arrived, its error live, and its mean wait for poses."""

    settled_mm: float
    live_mm: float
    live_wait_ms: float


def play(trace: Trace, entries: list[feed.FeedEntry]) -> PlaybackResult:
    """Draws the feed at each camera frame's time, once with all samples and once as they arrive."""
    times_ns = [round(t * 1e9) for t in trace.frame_times.tolist()]
    whole, live = WorldState(), WorldState()
    whole_predictor, live_predictor = WorldPredictor(whole), WorldPredictor(live)
    for entry in entries:
        whole.apply(entry)
    waiting, drawn, waits = entries[::-1], [], []
    for t_ns in times_ns:
        now_ns = t_ns
        while waiting and waiting[-1].t_ns <= max(now_ns, t_ns + live.delay_for(t_ns)):
            now_ns = max(now_ns, waiting[-1].t_ns)
            live.apply(waiting.pop())
        waits.append(max(now_ns - t_ns, live.delay_for(t_ns)))
        drawn.append(live_predictor.sample(t_ns).placements[0].pose.position)
    settled = [whole_predictor.sample(t_ns).placements[0].pose.position for t_ns in times_ns]
    return PlaybackResult(
        trace.error_mm(np.array(settled)), trace.error_mm(np.array(drawn)), float(np.mean(waits)) / 1e6
    )


@dataclass(frozen=True)
class Comparison:
    """The errors of the usual methods and of the service, on one trace."""

    usual: dict[str, tuple[float, float]]  # each method's error in mm and its lag in ms
    stock: PlaybackResult
    shim: PlaybackResult

    @property
    def best_usual_mm(self) -> float:
        return min(error for error, _ in self.usual.values())


def compare(trace: Trace, seed: int, slip_share: float = 0) -> Comparison:
    """Measures every method. `slip_share` is the share of a stock app's sends that slip by a 60 Hz frame."""
    generator = random.Random(seed)
    sent = send_times(trace, STOCK_HZ, generator, slip_share)
    arrived = list(map(SimulatedLink(generator).arrival, sent))
    return Comparison(
        usual=usual_methods(trace, sent, arrived),
        stock=play(trace, stock_feed(trace, sent, arrived)),
        shim=play(trace, shim_feed(trace, generator)),
    )
