"""Headsets that load the real service as heavily as a booth would, and a subscriber that counts their poses."""

import math
import time
from contextlib import ExitStack, closing

import msgspec
import zmq

from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from nreal_observer.devices.sharing.framing import SERVER, SharingFrame
from nreal_observer.devices.shim import batches, frames
from nreal_observer.devices.shim.frames import Hello, ShimKind
from nreal_observer.devices.simulator.sharing_client import SharingClient
from nreal_observer.devices.simulator.shim_client import encode_sighting

HEADSETS, RATE_HZ = 4, 60
TIMEOUT_S = 120


class BusyHeadset:
    """An aligned app with the shim, all of whose objects move in every frame. Its samples are encoded beforehand."""

    def __init__(self, port, name, objects):
        def samples(step):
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
        self._client = SharingClient(
            "127.0.0.1", port, SharingFrame(ShimKind.HELLO, SERVER, Hello(1, 1, name).encode())
        )
        self._client.socket.settimeout(TIMEOUT_S)
        while not self._is_synced:
            self.answer_pings(TIMEOUT_S)
        sighting = encode_sighting(time.perf_counter_ns() // 1000, 0, Pose((1, 0, 2), from_degrees(y=30)))
        self._client.send(ShimKind.SIGHTING, SERVER, sighting)

    def answer_pings(self, timeout_s=0):
        for frame in self._client.receive(timeout_s):
            if frame.kind == ShimKind.PING:
                pong = frames.PONG.pack(*frames.PING.unpack(frame.body), time.perf_counter_ns() // 1000)
                self._client.send(ShimKind.PONG, SERVER, pong)
                self._is_synced = True

    def send(self):
        head = batches.HEAD.pack(self._sent + 1, time.perf_counter_ns() // 1000, 10**6 // RATE_HZ, 0, not self._sent)
        self._client.send(ShimKind.BATCH, SERVER, head + self._samples[self._sent and self._sent % 10 + 1])
        self._sent += 1

    def close(self):
        self._client.close()


class UndecodedPoses(msgspec.Struct):
    """A message of poses whose objects are only counted, so that the subscriber costs little."""

    objects: list[msgspec.Raw]


class BusyHeadsets:
    """Several `BusyHeadset`s, and a subscriber to the bus. Their first poses have been published once this is made."""

    def __init__(self, sharing_port, bus_port, objects):
        self._objects = objects
        self._decode = msgspec.msgpack.Decoder(UndecodedPoses).decode
        with ExitStack() as stack:
            self._bus = stack.enter_context(zmq.Context.instance().socket(zmq.SUB))
            self._bus.subscribe(b"poses")
            self._bus.connect(f"tcp://127.0.0.1:{bus_port}")
            self._headsets = [
                stack.enter_context(closing(BusyHeadset(sharing_port, f"busy-{n}", objects))) for n in range(HEADSETS)
            ]
            for headset in self._headsets:
                headset.send()
            published, deadline = 0, time.perf_counter() + TIMEOUT_S
            while published < HEADSETS * objects and time.perf_counter() < deadline:
                published += self._count_poses(time.perf_counter() + 0.05)
            self._count_poses(time.perf_counter() + 0.2)  # the relay may repeat those for a new subscriber
            self._connections = stack.pop_all()

    def send_for(self, seconds):
        """Sends in real time. Returns how many poses were sent, and how many were published."""
        steps, start, published = round(seconds * RATE_HZ), time.perf_counter(), 0
        for step in range(steps):
            for index, headset in enumerate(self._headsets):
                published += self._count_poses(start + (step + index / HEADSETS) / RATE_HZ)
                headset.send()
        sent, last_arrival = steps * HEADSETS * self._objects, time.perf_counter()
        while published < sent and time.perf_counter() < last_arrival + 10:
            if count := self._count_poses(time.perf_counter() + 0.01):
                published, last_arrival = published + count, time.perf_counter()
        return sent, published

    def close(self):
        self._connections.close()

    def _count_poses(self, until):
        count = 0
        while self._bus.poll(max(math.ceil(1000 * (until - time.perf_counter())), 0)):
            count += len(self._decode(self._bus.recv_multipart()[1]).objects)
        for headset in self._headsets:
            headset.answer_pings()
        return count
