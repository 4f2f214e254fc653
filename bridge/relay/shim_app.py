"""One run of an app with the shim. It outlasts its connections, so that a reconnect loses nothing."""

import struct
from collections.abc import Iterator

from nreal_observer.bridge import feed
from nreal_observer.bridge.relay.asset_store import MAX_TOTAL_BYTES, AssetStore
from nreal_observer.bridge.relay.headset import Headset, World
from nreal_observer.bridge.relay.outlet import Outgoing, Outlet, ToShim
from nreal_observer.bridge.relay.shim_objects import ShimObject, ShimObjects
from nreal_observer.bridge.reports import ObjectStatus
from nreal_observer.bridge.scene import Scene, is_head
from nreal_observer.calibration.axes import from_unity
from nreal_observer.calibration.errors import printable
from nreal_observer.calibration.ping_clock import PingClock
from nreal_observer.calibration.pose import checked_pose
from nreal_observer.calibration.units import MICROSECOND, MILLISECOND, SECOND
from nreal_observer.devices.sharing.values import Value
from nreal_observer.devices.shim import frames
from nreal_observer.devices.shim.batches import MAX_TIME_US, TRACKING_LOST, decode_batch, is_input
from nreal_observer.devices.shim.downloads import Downloads
from nreal_observer.devices.shim.frames import MalformedError, ShimKind

PING_EVERY_NS = 95 * MILLISECOND
MAX_ROUND_TRIP_NS = 60 * SECOND
REMEMBERED_BATCHES, REMEMBERED_WORLDS, MAX_NOTES = 10_000, 16, 50


class ShimApp:
    def __init__(self, run: int, headset: Headset, assets: AssetStore, t_ns: int, outlet: Outlet) -> None:
        self.run = run
        self.headset = headset
        self.guid: str | None = None
        self.left_ns = t_ns
        self.has_said_goodbye = False
        self.clock = PingClock()
        self._joined = feed.SenderJoined(t_ns, outlet.new_number(), headset.name, rest_after_ns=0)
        self._sender = self._joined.sender
        self.objects = ShimObjects(headset.name, self._sender, outlet)
        self._assets = assets
        self._outlet = outlet
        self._downloads = Downloads()
        self._received: dict[int, None] = {}
        self._highest = 0
        self._worlds: dict[int, World] = {}
        self._newest_us = -1
        self._offset_ns: int | None = None
        self._notes: list[str] = []
        self._ping_due_ns = 0
        outlet.append(self._joined)

    @property
    def needs_sighting(self) -> bool:
        return self.headset.world.sightings.alignment is None

    @property
    def has_lost_tracking(self) -> bool:
        heads = (thing for thing in self.objects.living.values() if is_head(thing.key or ""))
        return any(head.latest and (head.latest[0].flags or 0) & TRACKING_LOST for head in heads)

    def connect(self, t_ns: int, guid: str) -> None:
        self.guid, self._ping_due_ns = guid, 0
        self._downloads.reconnected()
        self._send(ShimKind.WELCOME, frames.WELCOME.pack(frames.VERSION))
        self.tick(t_ns)

    def disconnect(self, t_ns: int) -> None:
        self.guid, self.left_ns = None, t_ns

    def tick(self, now_ns: int) -> None:
        if self.guid and now_ns >= self._ping_due_ns:
            self._ping_due_ns = now_ns + PING_EVERY_NS
            self._send(ShimKind.PING, frames.PING.pack(now_ns))
            self._send(ShimKind.ACK, frames.ACK.pack(self._highest, self.needs_sighting))
            self._ask_for_assets()

    def hear(self, t_ns: int, kind: int, body: bytes) -> None:
        try:
            match kind:
                case ShimKind.BATCH:
                    self._hear_batch(t_ns, body)
                case ShimKind.PONG:
                    self._hear_pong(t_ns, *frames.PONG.unpack_from(body))
                case ShimKind.SIGHTING:
                    self._hear_sighting(t_ns, *frames.SIGHTING.unpack_from(body))
                case ShimKind.CHUNK:
                    self._hear_chunk(t_ns, body)
                case ShimKind.NOTES:
                    self._notes = [
                        printable(line, 300) for line in body.decode(errors="replace").splitlines()[:MAX_NOTES] if line
                    ]
                case ShimKind.GOODBYE:
                    self.has_said_goodbye = True
        except (MalformedError, struct.error) as error:
            reason = error if isinstance(error, MalformedError) else "it is cut short"
            self._outlet.warn(f"Headset {self.headset.name} sent a frame {kind} that was skipped: {reason}.")

    def call(self, number: int, method: str) -> None:
        self._send(ShimKind.CALL, frames.encode_call(number, method))

    def close(self, t_ns: int) -> None:
        self.objects.remove_all(t_ns, self._offset_ns or 0)
        self._outlet.append(feed.SenderLeft(t_ns, self._sender))

    def assets_in_use(self) -> set[bytes]:
        return {asset for _, assets in self._parts() for asset in assets}

    def notes(self) -> list[str]:
        failed = self._downloads.failed
        faults = {
            f"{printable(key)}: a mesh or texture {failed[asset]}."
            for (_, key), assets in self._parts()
            for asset in assets & failed.keys()
        }
        return [*sorted(faults), *self._notes][:MAX_NOTES]

    def current_state(self) -> Iterator[Outgoing]:
        yield self._joined
        if self._offset_ns is not None:
            yield feed.ClockFitted(self._joined.t_ns, self._sender, self._offset_ns)
        yield from self.objects.current_state()

    def statuses(self, scene: Scene) -> list[ObjectStatus]:
        is_whole: dict[int, bool] = {}
        for (parent, _), assets in self._parts():
            is_whole[parent] = is_whole.get(parent, True) and all(asset in self._assets for asset in assets)
        return [
            self._status(thing, thing.key, scene, is_whole.get(number, False))
            for number, thing in self.objects.living.items()
            # Of a hand's 23 joints, the wrist is enough for a list.
            if thing.key is not None and thing.latest and (not thing.key.startswith("hand.") or "wrist" in thing.key)
        ]

    def _status(self, thing: ShimObject, key: str, scene: Scene, is_uploaded: bool) -> ObjectStatus:
        assert thing.latest
        (sample, world), style = thing.latest, scene.style_of(key)
        has_model = is_uploaded or is_head(key) or is_input(key) or bool(style and style.model)
        pose, values = world.place(sample.pose), list[Value]((thing.scale, sample.flags))
        return ObjectStatus(
            thing.id, key, self.headset.name, thing.hidden, has_model, pose, ("scale", "flags"), values, []
        )

    def _parts(self) -> Iterator[tuple[tuple[int, str], set[bytes]]]:
        for thing in self.objects.living.values():
            if (declared := thing.declaration) and declared.look:
                yield (declared.parent, declared.key), declared.look.assets

    def _send(self, kind: ShimKind, body: bytes) -> None:
        if self.guid:
            self._outlet.append(ToShim(self.guid, kind, body))

    def _hear_pong(self, t_ns: int, sent_ns: int, device_us: int) -> None:
        if not 0 <= t_ns - sent_ns < MAX_ROUND_TRIP_NS or device_us > MAX_TIME_US:
            raise MalformedError("it answers no ping of ours")
        self.clock.add(sent_ns, device_us * MICROSECOND, t_ns)
        self._offset_ns = self.clock.offset_at(t_ns)
        assert self._offset_ns is not None
        self._outlet.append(feed.ClockFitted(t_ns, self._sender, self._offset_ns))

    def _hear_batch(self, t_ns: int, body: bytes) -> None:
        batch = decode_batch(body)
        if self._offset_ns is None:
            raise MalformedError("a batch came before any pong")
        self.headset.hear(t_ns)
        if batch.seq in self._received:
            return
        self._received[batch.seq] = None
        if len(self._received) > REMEMBERED_BATCHES:
            del self._received[next(iter(self._received))]
        self._highest = max(self._highest, batch.seq)
        self.headset.health.hear_sample(t_ns, 0)
        self.objects.apply(t_ns, batch, self._world(t_ns, batch.epoch, batch.time_us), self._offset_ns)

    def _hear_sighting(self, t_ns: int, time_us: int, epoch: int, *numbers: float) -> None:
        picture = checked_pose(numbers)
        if picture is None or time_us > MAX_TIME_US:
            raise MalformedError("a sighting has no sound pose or time")
        world, name = self._world(t_ns, epoch, time_us), self.headset.name
        is_first = world.sightings.alignment is None
        if not world.sightings.add(time_us * MICROSECOND, from_unity(picture)):
            self._outlet.warn(
                f"Headset {name} saw the anchor picture tilted, and ignores that. "
                "Lay it flat, and keep the app's world level."
            )
            return
        self.headset.align(t_ns, world, since_ns=min(time_us * MICROSECOND + (self._offset_ns or t_ns), t_ns))
        if (alignment := world.sightings.alignment) and alignment.is_off_level:
            self._outlet.warn(
                f"Headset {name} keeps seeing the anchor picture on a slope, so content away from it will be too high "
                "or too low. Lay the picture flat, and keep the app's world level."
            )
        if is_first:
            self._outlet.tell(f"Headset {name} has seen the anchor, and is aligned.")

    def _world(self, t_ns: int, epoch: int, time_us: int) -> World:
        if epoch not in self._worlds:
            # A stock connection of the same glasses may already be using the first.
            self._worlds[epoch] = World(self._outlet.new_number()) if self._worlds else self.headset.world
            self.headset.align(t_ns, self._worlds[epoch])
        world = self._worlds[epoch]
        if time_us > self._newest_us:
            self._newest_us = time_us
            if world is not self.headset.world:
                if not self.needs_sighting:
                    self._outlet.tell(
                        f"The origin of headset {self.headset.name} has jumped. Look at the anchor again."
                    )
                self.headset.enter(t_ns, world)
        if len(self._worlds) > REMEMBERED_WORLDS:
            del self._worlds[next(iter(self._worlds))]
        return world

    def _hear_chunk(self, t_ns: int, body: bytes) -> None:
        if (whole := self._downloads.receive(body)) and not self._assets.add(t_ns, *whole):
            self._downloads.failed[whole[0]] = f"does not fit in the {MAX_TOTAL_BYTES >> 20} MB for all of them"
        self._ask_for_assets()

    def _ask_for_assets(self) -> None:
        missing = (asset for _, assets in self._parts() for asset in assets if asset not in self._assets)
        if request := self._downloads.request(missing):
            self._send(ShimKind.WANT, request)
