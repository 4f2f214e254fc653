"""Handles the frames of one run of an app with the shim: its clock, batches, sightings and uploads."""

import math
import struct
from collections.abc import Iterator, KeysView

from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.ipc.events import ObjectStatus, RecordingRequested, ShimStatus
from nreal_observer.bridge.relay.headset import HeadsetSession, World
from nreal_observer.bridge.relay.outbox import ToShim
from nreal_observer.bridge.relay.shim_objects import ShimObjects
from nreal_observer.bridge.relay.uploads import AssetStore, ShimParts
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.base.units import MICROSECOND, MILLISECOND, SECOND
from nreal_observer.calibration.geometry.alignment import UP
from nreal_observer.calibration.geometry.axes import from_unity
from nreal_observer.calibration.geometry.pose import Pose, Vector, checked_pose
from nreal_observer.calibration.timing.ping_clock import PingClock
from nreal_observer.devices.shim import frames
from nreal_observer.devices.shim.batches import MAX_TIME_US, decode_batch
from nreal_observer.devices.shim.frames import MalformedError, ShimKind
from nreal_observer.devices.shim.view_offer import encode_offer

PING_EVERY_NS = 95 * MILLISECOND
OFFER_EVERY_NS = SECOND
MAX_ROUND_TRIP_NS = 60 * SECOND
ABSENT_AFTER_NS = 3 * SECOND  # a running shim has given its connection up by then
REMEMBERED_BATCHES, REMEMBERED_WORLDS, MAX_NOTES = 10_000, 16, 50


class ShimWorlds:
    """Keeps a world for each epoch of one run, and aligns it from the shim's sightings of the anchor."""

    def __init__(self, headset: HeadsetSession, run: int) -> None:
        self._headset = headset
        self._run = run
        self._outbox = headset.outbox
        self._worlds: dict[int, World] = {}
        self._newest_us = -1

    def world_of(self, t_ns: int, *, epoch: int, time_us: int) -> World:
        """Returns an epoch's world. The headset enters that world, unless a newer frame has already arrived."""
        headset = self._headset
        if epoch not in self._worlds:
            if len(self._worlds) >= REMEMBERED_WORLDS:
                self._forget(t_ns, next(old for old, world in self._worlds.items() if world is not headset.world))
            # A stock connection of the same glasses may already be using the first world.
            self._worlds[epoch] = World(self._outbox.new_number()) if self._worlds else headset.world
            headset.identify(self._worlds[epoch], (headset.name, self._run, epoch))
            headset.align(t_ns, self._worlds[epoch])
        world = self._worlds[epoch]
        if time_us > self._newest_us:
            self._newest_us = time_us
            if world is not headset.world:
                if headset.world.is_located:
                    self._outbox.inform(f"The origin of headset {headset.name} has jumped. Look at the anchor again.")
                headset.enter_world(t_ns, world)
        return world

    def on_sighting(
        self, t_ns: int, world_from_anchor: Pose, *, up: Vector, epoch: int, time_us: int, since_ns: int
    ) -> None:
        """Adds a sighting that was made at `time_us` on the shim's clock, which is `since_ns` on the laptop's."""
        world, name = self.world_of(t_ns, epoch=epoch, time_us=time_us), self._headset.name
        was_located = world.is_located
        if not world.sightings.add(time_us * MICROSECOND, world_from_anchor, up):
            if not world.measured:
                self._outbox.warn(
                    f"Headset {name} saw the anchor picture tilted, and ignores that. "
                    "Lay it flat, or hang it upright. If the app's world is tilted, update the app's shim."
                )
            return
        if world.measured:  # a sighting does not change a measured alignment
            return
        self._headset.align(t_ns, world, since_ns)
        if (alignment := world.sightings.alignment) and alignment.is_off_level:
            self._outbox.warn(
                f"Headset {name} keeps seeing the anchor picture on a slope, so content away from it will be too high "
                "or too low. Make the picture level. If the app's world is tilted, update the app's shim."
            )
        if not was_located:
            self._outbox.inform(f"Headset {name} has seen the anchor, and is aligned.")

    def close(self, t_ns: int) -> None:
        for epoch in [epoch for epoch, world in self._worlds.items() if world is not self._headset.world]:
            self._forget(t_ns, epoch)

    def _forget(self, t_ns: int, epoch: int) -> None:
        # A late frame may have introduced this world after the headset left it, or the headset never entered it.
        self._outbox.add_entry(feed.WorldLeft(t_ns, self._worlds.pop(epoch).number))


class ShimApp:
    """Represents one run of an app with the shim. It outlasts its connections, so that a reconnect loses nothing."""

    def __init__(self, t_ns: int, headset: HeadsetSession, assets: AssetStore, *, run: int) -> None:
        self._outbox = headset.outbox
        self.run = run
        self.headset = headset
        self.guid: str | None = None  # None while it is disconnected
        self.last_received_ns = t_ns
        self.has_said_goodbye = False
        self._clock = PingClock()
        self._sender = self._outbox.new_number()
        self._parts = ShimParts(assets, headset)
        self._objects = ShimObjects(headset, self._parts, run=run, sender=self._sender)
        self._worlds = ShimWorlds(headset, run)
        self._received: BoundedDict[int, None] = BoundedDict(REMEMBERED_BATCHES)
        self._highest_seq = 0
        self._offset_ns: int | None = None
        self._notes: list[str] = []
        self._sighting_problem: str | None = None
        self._take_state: bytes | None = None  # as this connection was last told
        self._ping_due_ns = self._offer_due_ns = 0
        self._outbox.add_entry(feed.SenderJoined(t_ns, self._sender, headset.name, rest_after_ns=0))

    @property
    def object_count(self) -> int:
        return self._objects.count

    @property
    def assets_in_use(self) -> KeysView[bytes]:
        return self._parts.assets

    @property
    def round_trip_ms(self) -> float | None:
        return self._clock.round_trip_ms

    def is_present(self, now_ns: int) -> bool:
        return self.guid is not None and now_ns - self.last_received_ns < ABSENT_AFTER_NS

    def connect(self, t_ns: int, guid: str) -> None:
        self.guid, self.last_received_ns, self._ping_due_ns = guid, t_ns, 0
        self._take_state = None
        self._parts.on_reconnect()
        self._send(ShimKind.WELCOME, frames.WELCOME.pack(frames.VERSION))
        self.tick(t_ns)

    def disconnect(self, t_ns: int) -> None:
        self.guid, self.last_received_ns = None, t_ns

    def tick(self, now_ns: int) -> None:
        if self.guid and now_ns >= self._ping_due_ns:
            self._ping_due_ns = now_ns + PING_EVERY_NS
            self._send(ShimKind.PING, frames.PING.pack(now_ns))
            self._send(ShimKind.ACK, frames.ACK.pack(self._highest_seq, not self.headset.world.is_located))
            self._request_assets(now_ns)

    def report_take(self, is_recording: bool) -> None:
        """Tells the app whether it may ask for a take and whether one is running, if either has changed."""
        is_on_air = self.headset.is_on_air
        if (state := frames.TAKE_STATE.pack(is_on_air, is_on_air and is_recording)) != self._take_state:
            self._take_state = state
            self._send(ShimKind.TAKE_STATE, state)

    def offer_view(self, now_ns: int, port: int, secret: bytes) -> None:
        """Offers the view connection now and then, once the studio can know of this sender and of its clock."""
        if self.guid and self.headset.is_on_air and self._offset_ns is not None and now_ns >= self._offer_due_ns:
            self._offer_due_ns = now_ns + OFFER_EVERY_NS
            self._send(ShimKind.VIEW_OFFER, encode_offer(port, secret, self._sender))

    def on_frame(self, t_ns: int, kind: int, body: bytes) -> None:
        """Handles one frame from the shim. A malformed frame is skipped, with a warning."""
        self.last_received_ns = t_ns
        try:
            match kind:
                case ShimKind.BATCH:
                    self._on_batch(t_ns, body)
                case ShimKind.PONG:
                    self._on_pong(t_ns, *frames.PONG.unpack_from(body))
                case ShimKind.SIGHTING:
                    self._on_sighting(t_ns, body)
                case ShimKind.SIGHTING_PROBLEM:
                    self._sighting_problem = printable(body.decode(errors="replace"), 300) or None
                case ShimKind.CHUNK:
                    self._parts.on_chunk(t_ns, body)
                    self._request_assets(t_ns)
                case ShimKind.NOTES:
                    self._notes = [
                        printable(line, 300) for line in body.decode(errors="replace").splitlines()[:MAX_NOTES] if line
                    ]
                case ShimKind.RECORD:
                    self._on_record(t_ns, frames.Record.decode(body))
                case ShimKind.GOODBYE:
                    self.has_said_goodbye = True
        except (MalformedError, struct.error) as error:
            reason = error if isinstance(error, MalformedError) else "it is cut short"
            self._outbox.warn(f"Headset {self.headset.name} sent a frame {kind} that was skipped: {reason}.")
        self._parts.limit_triangles(t_ns)

    def call(self, now_ns: int, object_id: int | None, method: str) -> None:
        """Sends an RPC from the dashboard to an object, or with no id to the app."""
        number = 0 if object_id is None else self._objects.add_call(now_ns, object_id, method)
        if number is not None:
            self._send(ShimKind.CALL, frames.encode_call(number, method))

    def set_hidden(self, now_ns: int, object_id: int, hidden: bool) -> None:
        self._objects.set_hidden(now_ns, object_id, hidden)

    def close(self, t_ns: int) -> None:
        self._objects.remove_all(t_ns, self._offset_ns or 0)
        self._worlds.close(t_ns)
        self._outbox.add_entry(feed.SenderLeft(t_ns, self._sender))

    def bus_state(self) -> Iterator[bus.Message]:
        return self._objects.bus_state()

    def status(self) -> ShimStatus:
        world, notes = self.headset.world, [*self._parts.notes(), *self._notes][:MAX_NOTES]
        is_lost, problem = self._objects.is_tracking_lost, self._sighting_problem
        if (sighted := world.sightings.alignment) is None:
            return ShimStatus(not world.is_located, is_lost, notes=notes, sighting_problem=problem)
        return ShimStatus(False, is_lost, sighted.spread_cm, sighted.spread_degrees, sighted.used, notes, problem)

    def statuses(self, scene: Scene, now_ns: int) -> list[ObjectStatus]:
        return self._objects.statuses(scene, now_ns)

    def _send(self, kind: ShimKind, body: bytes) -> None:
        if self.guid:
            self._outbox.send_to_app(ToShim(self.guid, kind, body))

    def _request_assets(self, now_ns: int) -> None:
        if request := self._parts.request(now_ns):
            self._send(ShimKind.WANT, request)

    def _on_record(self, t_ns: int, record: frames.Record) -> None:
        name = printable(record.name.strip(), 255) or None
        details = (name, record.seconds or None) if record.start else (None, None)
        self._outbox.request_take(t_ns, RecordingRequested(self.headset.name, record.start, *details))

    def _on_pong(self, t_ns: int, sent_ns: int, device_us: int) -> None:
        if not 0 <= t_ns - sent_ns < MAX_ROUND_TRIP_NS or device_us > MAX_TIME_US:
            raise MalformedError("it answers no ping of ours")
        self._clock.add(sent_ns, device_us * MICROSECOND, t_ns)
        self._offset_ns = self._clock.offset_at(t_ns)
        assert self._offset_ns is not None
        self._outbox.add_entry(feed.ClockFitted(t_ns, self._sender, self._offset_ns))

    def _offset_for(self, t_ns: int, time_us: int) -> int:
        """Returns the laptop's time minus the shim's. Raises `MalformedError` if `time_us` cannot be converted."""
        if self._offset_ns is None:
            raise MalformedError("it came before any pong")
        # No later sample could replace one from the far future, so the studio would keep it for ever.
        if time_us * MICROSECOND + self._offset_ns > t_ns + MAX_ROUND_TRIP_NS:
            raise MalformedError("its time is in the future")
        return self._offset_ns

    def _on_batch(self, t_ns: int, body: bytes) -> None:
        batch = decode_batch(body)
        offset_ns = self._offset_for(t_ns, batch.time_us)
        if batch.seq in self._received:
            self.headset.on_activity(t_ns)
            return
        self._received[batch.seq] = None
        self._highest_seq = max(self._highest_seq, batch.seq)
        self.headset.on_sample(t_ns, object_id=0)
        world = self._worlds.world_of(t_ns, epoch=batch.epoch, time_us=batch.time_us)
        self._objects.on_batch(t_ns, batch, world, offset_ns)

    def _on_sighting(self, t_ns: int, body: bytes) -> None:
        time_us, epoch, *numbers = frames.SIGHTING.unpack_from(body)
        up = frames.SIGHTING_UP.unpack_from(body, frames.SIGHTING.size) if len(body) > frames.SIGHTING.size else UP
        if (picture := checked_pose(numbers)) is None or not 0.5 < math.hypot(*up) < 2:
            raise MalformedError("a sighting has no sound pose")
        seen_ns = time_us * MICROSECOND + self._offset_for(t_ns, time_us)
        up = from_unity(Pose(up)).position
        self._worlds.on_sighting(
            t_ns, from_unity(picture), up=up, epoch=epoch, time_us=time_us, since_ns=min(seen_ns, t_ns)
        )
