"""One run of an app with the shim. It outlasts its connections, so that a reconnect loses nothing."""

import struct
from collections.abc import Iterator

from nreal_observer.bridge import feed
from nreal_observer.bridge.relay.asset_store import AssetStore
from nreal_observer.bridge.relay.headset import Headset
from nreal_observer.bridge.relay.outlet import Outgoing, ToShim
from nreal_observer.bridge.relay.shim_objects import ShimObjects
from nreal_observer.bridge.relay.shim_parts import ShimParts
from nreal_observer.bridge.relay.shim_worlds import ShimWorlds
from nreal_observer.bridge.reports import ObjectStatus, ShimStatus
from nreal_observer.bridge.scene import Scene, is_head
from nreal_observer.calibration.axes import from_unity
from nreal_observer.calibration.errors import printable
from nreal_observer.calibration.ping_clock import PingClock
from nreal_observer.calibration.pose import checked_pose
from nreal_observer.calibration.units import MICROSECOND, MILLISECOND, SECOND
from nreal_observer.devices.recent import Recent
from nreal_observer.devices.shim import frames
from nreal_observer.devices.shim.batches import MAX_TIME_US, TRACKING_LOST, decode_batch
from nreal_observer.devices.shim.frames import MalformedError, ShimKind

PING_EVERY_NS = 95 * MILLISECOND
MAX_ROUND_TRIP_NS = 60 * SECOND
ABSENT_AFTER_NS = 3 * SECOND  # by when a living shim has given its connection up
REMEMBERED_BATCHES, MAX_NOTES = 10_000, 50


class ShimApp:
    def __init__(self, run: int, headset: Headset, assets: AssetStore, t_ns: int) -> None:
        self._outlet = outlet = headset.outlet
        self.run = run
        self.headset = headset
        self.guid: str | None = None
        self.heard_ns = t_ns
        self.has_said_goodbye = False
        self.clock = PingClock()
        self._joined = feed.SenderJoined(t_ns, outlet.new_number(), headset.name, rest_after_ns=0)
        self._sender = self._joined.sender
        self.parts = ShimParts(assets, headset)
        self.objects = ShimObjects(headset, run, self._sender, self.parts)
        self._worlds = ShimWorlds(headset, run)
        self._received: Recent[int, None] = Recent(REMEMBERED_BATCHES)
        self._highest = 0
        self._offset_ns: int | None = None
        self._notes: list[str] = []
        self._ping_due_ns = 0
        outlet.append(self._joined)

    def is_present(self, now_ns: int) -> bool:
        return self.guid is not None and now_ns - self.heard_ns < ABSENT_AFTER_NS

    def connect(self, t_ns: int, guid: str) -> None:
        self.guid, self.heard_ns, self._ping_due_ns = guid, t_ns, 0
        self.parts.downloads.reconnected()
        self._send(ShimKind.WELCOME, frames.WELCOME.pack(frames.VERSION))
        self.tick(t_ns)

    def disconnect(self, t_ns: int) -> None:
        self.guid, self.heard_ns = None, t_ns

    def tick(self, now_ns: int) -> None:
        if self.guid and now_ns >= self._ping_due_ns:
            self._ping_due_ns = now_ns + PING_EVERY_NS
            self._send(ShimKind.PING, frames.PING.pack(now_ns))
            self._send(ShimKind.ACK, frames.ACK.pack(self._highest, not self.headset.world.is_located))
            self._ask_for_assets(now_ns)

    def hear(self, t_ns: int, kind: int, body: bytes) -> None:
        self.heard_ns = t_ns
        try:
            match kind:
                case ShimKind.BATCH:
                    self._hear_batch(t_ns, body)
                case ShimKind.PONG:
                    self._hear_pong(t_ns, *frames.PONG.unpack_from(body))
                case ShimKind.SIGHTING:
                    self._hear_sighting(t_ns, *frames.SIGHTING.unpack_from(body))
                case ShimKind.CHUNK:
                    self.parts.hear_chunk(t_ns, body)
                    self._ask_for_assets(t_ns)
                case ShimKind.NOTES:
                    self._notes = [
                        printable(line, 300) for line in body.decode(errors="replace").splitlines()[:MAX_NOTES] if line
                    ]
                case ShimKind.GOODBYE:
                    self.has_said_goodbye = True
        except (MalformedError, struct.error) as error:
            reason = error if isinstance(error, MalformedError) else "it is cut short"
            self._outlet.warn(f"Headset {self.headset.name} sent a frame {kind} that was skipped: {reason}.")
        self.parts.count_triangles(t_ns)

    def call(self, number: int, method: str) -> None:
        self._send(ShimKind.CALL, frames.encode_call(number, method))

    def close(self, t_ns: int) -> None:
        self.objects.remove_all(t_ns, self._offset_ns or 0)
        self._worlds.close(t_ns)
        self._outlet.append(feed.SenderLeft(t_ns, self._sender))

    def current_state(self) -> Iterator[Outgoing]:
        yield self._joined
        if self._offset_ns is not None:
            yield feed.ClockFitted(self._joined.t_ns, self._sender, self._offset_ns)
        yield from self.objects.current_state()
        yield from self.parts.current_state(self._joined.t_ns)

    def status(self) -> ShimStatus:
        world, notes = self.headset.world, [*self.parts.faults(), *self._notes][:MAX_NOTES]
        heads = (thing for thing in self.objects.living.values() if is_head(thing.key or ""))
        is_lost = any(head.latest and (head.latest[0].flags or 0) & TRACKING_LOST for head in heads)
        if (sighted := world.sightings.alignment) is None:
            return ShimStatus(not world.is_located, is_lost, notes=notes)
        return ShimStatus(False, is_lost, sighted.spread_cm, sighted.spread_degrees, sighted.used, notes)

    def statuses(self, scene: Scene, now_ns: int) -> list[ObjectStatus]:
        whole = self.parts.whole_objects()
        return [
            thing.status(self.headset.name, scene, number in whole, now_ns)
            for number, thing in self.objects.living.items()
            # Of a hand's 23 joints, the wrist is enough for a list.
            if thing.key is not None and thing.latest and (not thing.key.startswith("hand.") or "wrist" in thing.key)
        ]

    def _send(self, kind: ShimKind, body: bytes) -> None:
        if self.guid:
            self._outlet.append(ToShim(self.guid, kind, body))

    def _ask_for_assets(self, now_ns: int) -> None:
        if request := self.parts.request(now_ns):
            self._send(ShimKind.WANT, request)

    def _hear_pong(self, t_ns: int, sent_ns: int, device_us: int) -> None:
        if not 0 <= t_ns - sent_ns < MAX_ROUND_TRIP_NS or device_us > MAX_TIME_US:
            raise MalformedError("it answers no ping of ours")
        self.clock.add(sent_ns, device_us * MICROSECOND, t_ns)
        self._offset_ns = self.clock.offset_at(t_ns)
        assert self._offset_ns is not None
        self._outlet.append(feed.ClockFitted(t_ns, self._sender, self._offset_ns))

    def _offset_for(self, t_ns: int, time_us: int) -> int:
        if self._offset_ns is None:
            raise MalformedError("it came before any pong")
        # Nothing that followed could overtake it, and the studio would keep it for ever.
        if time_us * MICROSECOND + self._offset_ns > t_ns + MAX_ROUND_TRIP_NS:
            raise MalformedError("its time is in the future")
        return self._offset_ns

    def _hear_batch(self, t_ns: int, body: bytes) -> None:
        batch = decode_batch(body)
        offset_ns = self._offset_for(t_ns, batch.time_us)
        self.headset.hear(t_ns)
        if batch.seq in self._received:
            return
        self._received[batch.seq] = None
        self._highest = max(self._highest, batch.seq)
        self.headset.health.hear_sample(t_ns, 0)
        self.objects.apply(t_ns, batch, self._worlds.of(t_ns, batch.epoch, batch.time_us), offset_ns)

    def _hear_sighting(self, t_ns: int, time_us: int, epoch: int, *numbers: float) -> None:
        if (picture := checked_pose(numbers)) is None:
            raise MalformedError("a sighting has no sound pose")
        seen_ns = time_us * MICROSECOND + self._offset_for(t_ns, time_us)
        self._worlds.sight(t_ns, epoch, time_us, min(seen_ns, t_ns), from_unity(picture))
