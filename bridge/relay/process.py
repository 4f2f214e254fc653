"""The relay process serves Sharing, and publishes the feed and the bus. Being separate, it never waits for drawing."""

import gc
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import zmq

from nreal_observer.bridge.bus.messages import Message, encode
from nreal_observer.bridge.ipc import commands
from nreal_observer.bridge.ipc.events import (
    STATUS_EVERY_S,
    HeadsetVerdict,
    Notice,
    RecordingRequested,
    RelayReady,
    RelayStatus,
)
from nreal_observer.bridge.ipc.processes import Parent
from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.relay.broadcast import Broadcaster, FeedPublisher
from nreal_observer.bridge.relay.casts import Casts
from nreal_observer.bridge.relay.outbox import Disconnect, SetWaiting, StockCall, ToShim
from nreal_observer.bridge.relay.sessions import Sessions
from nreal_observer.bridge.storage.pairing_keys import KeyCache
from nreal_observer.bridge.world.feed import Entry
from nreal_observer.calibration.base.token_bucket import TokenBucket
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.sharing.admission import LOCKED_OUT, Admission
from nreal_observer.devices.sharing.hub import Hub
from nreal_observer.devices.sharing.server import SharingServer, first_object_id

POLL_EVERY_NS = 20 * MILLISECOND
BUS_BACKLOG = 20_000
FEED_BACKLOG = 500_000
OBJECTS_PER_STATUS = 250  # with more, statuses come less often in proportion
NOTICES_PER_SECOND, NOTICES_AT_ONCE = 5, 200


def run(parent: Parent, settings: Settings, generation: int = 0, feed_port: int = 0) -> None:
    """Runs the relay. `generation` counts the earlier relays, whose ids the studio may still be using."""
    gc.freeze()
    gc.set_threshold(50_000)  # a batch makes thousands of objects and no cycles, and each collection delays poses
    addresses = settings.addresses
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    try:
        ports = (addresses.sharing_port, addresses.discovery_port)
        admission = Admission(settings.allowed, settings.relay_memory.locked_in)
        sessions = Sessions(settings.scene, settings.nudges, generation, settings.allowed, settings.relay_memory)
        hub = Hub(first_object_id(generation), needs_approval=True, pairing_keys=KeyCache(sessions.outgoing.warn).keys)
        with ExitStack() as stack:
            server = stack.enter_context(closing(SharingServer(addresses.bind, *ports, admission, hub=hub)))
            casts = None
            if settings.receives_cast:
                control_port, discovery_port, *_ = addresses.cast_ports
                casts = stack.enter_context(closing(Casts(addresses.bind, control_port, discovery_port, admission)))
            bus = Broadcaster(context, addresses.bus_port, BUS_BACKLOG)
            feed = FeedPublisher(context, feed_port, FEED_BACKLOG)
            Relay(parent, sessions, server, bus, feed, casts=casts, view_secret=settings.view_secret).run()
    finally:
        context.destroy()


class Relay:
    """The relay's only loop. It passes the server's events to the sessions, and sends their output on."""

    def __init__(
        self,
        parent: Parent,
        sessions: Sessions,
        server: SharingServer,
        bus: Broadcaster,
        feed: FeedPublisher,
        *,
        casts: Casts | None,
        view_secret: bytes,
    ) -> None:
        self._casts = casts
        self._view_secret = view_secret
        self._view_port: int | None = None
        self._parent = parent
        self._sessions = sessions
        self._server = server
        self._bus = bus
        self._feed = feed
        self._warning_limit = TokenBucket(NOTICES_PER_SECOND, NOTICES_AT_ONCE)
        self._notice_limit = TokenBucket(NOTICES_PER_SECOND, NOTICES_AT_ONCE)
        self._status_due_ns = 0

    def run(self) -> None:
        server, casts = self._server, self._casts
        cast_ports = (casts.server.port, casts.discovery.port) if casts else ()
        self._parent.send(RelayReady(server.port, server.discovery.port, self._bus.port, self._feed.port, cast_ports))
        poll_due_ns = 0
        while not self._parent.stopping:
            events = server.poll(POLL_EVERY_NS)
            self._send_state_to_new_subscribers()  # first, so that they get an object before its poses
            for t_ns, event in events:
                self._sessions.handle(t_ns, event)
            self._publish()
            if (now_ns := time.perf_counter_ns()) >= poll_due_ns:
                poll_due_ns = now_ns + POLL_EVERY_NS
                self._poll(now_ns)
                self._sessions.tick(time.perf_counter_ns())  # last, as it stamps the pings
                self._publish()

    def _publish(self) -> None:
        for item in self._sessions.outgoing:
            if isinstance(item, Entry):
                self._feed.send(item)
            elif isinstance(item, Message):
                self._bus.send(*encode(item))
            elif isinstance(item, ToShim):
                self._server.hub.send_to_shim(item.guid, item.kind, item.body)
            elif isinstance(item, StockCall):
                self._server.hub.call(item.id, item.name)
            elif isinstance(item, SetWaiting):
                self._server.hub.set_waiting(item.guid, item.is_waiting)
            elif isinstance(item, Disconnect):
                self._server.hub.throw_out(item.guid)
                if self._casts:
                    self._casts.server.disconnect(item.guid)
            elif isinstance(item, HeadsetVerdict | RecordingRequested):
                self._parent.send(item)
            else:
                self._send_notice(item)
        self._sessions.outgoing.clear()

    def _send_notice(self, notice: Notice) -> None:
        now_ns, limit = time.perf_counter_ns(), self._warning_limit if notice.is_warning else self._notice_limit
        if not limit.is_spent(now_ns):
            limit.spend(now_ns)
            self._parent.send(notice)

    def _poll(self, now_ns: int) -> None:
        if (memory := self._sessions.memory).has_changed:  # before the status that confirms the change to the user
            memory.has_changed = False
            self._parent.send(memory)
        self._feed.retry(now_ns)
        for event in self._casts.poll(now_ns) if self._casts else ():
            self._sessions.handle(now_ns, event)
        if self._view_port:
            self._sessions.offer_view(now_ns, self._view_port, self._view_secret)
        if self._bus.take_overflow():
            self._sessions.outgoing.warn(
                f"A program on the bus has fallen {BUS_BACKLOG:,} messages behind, and is losing messages."
            )
        if now_ns >= self._status_due_ns or self._parent.has_replies:
            self._parent.send_status(self._status)
        # Commands come last. Their replies go with the next status, by when a removed headset has been disconnected.
        self._parent.handle_commands(self._handle)

    def _status(self) -> RelayStatus:
        now_ns = time.perf_counter_ns()
        server = self._server
        status = self._sessions.status(now_ns, server.round_trips_ms())
        self._status_due_ns = now_ns + round(STATUS_EVERY_S * SECOND * max(len(status.objects) / OBJECTS_PER_STATUS, 1))
        return replace(
            status,
            locked=server.admission.is_locked,
            values_replaced=server.values_replaced,
            feed_dropped=self._feed.dropped,
        )

    def _handle(self, command: commands.RelayCommand) -> None:
        now_ns = time.perf_counter_ns()
        match command:
            case commands.SetLock(locked):
                self._server.set_lock(locked)
                memory = self._sessions.memory
                memory.locked_in, memory.has_changed = self._server.admission.locked_in, True
                if not locked:
                    self._sessions.forget_refusals(LOCKED_OUT)
            case commands.SetAccepted(headset, True):
                self._sessions.accept(now_ns, headset)
            case commands.SetAccepted(headset, False):
                self._sessions.remove(now_ns, headset)
            case commands.Dismiss(headset):
                self._sessions.dismiss(now_ns, headset)
            case commands.SetRecording(is_recording):
                self._sessions.set_recording(is_recording)
            case commands.SetHidden(object_id, hidden):
                self._sessions.set_hidden(now_ns, object_id, hidden)
            case commands.SendRpc(headset, object_id, method):
                self._sessions.call(now_ns, headset, object_id, method)
            case commands.SetAlignment(world, anchor_from_world):
                self._sessions.set_alignment(now_ns, world, anchor_from_world)
            case commands.SetNudges(nudges):
                self._sessions.set_nudges(now_ns, nudges)
            case commands.SetScene(scene):
                self._sessions.set_scene(now_ns, scene)
            case commands.OfferView(port):
                self._view_port = port
            case commands.SetCastView(tangents) if self._casts:
                self._casts.server.set_field_of_view(tangents)

    def _send_state_to_new_subscribers(self) -> None:
        topics, studio_is_new = self._bus.new_subscriptions(), self._feed.has_new_subscriber()
        if studio_is_new:  # the state must not be newer than what the rate limit still holds back
            self._sessions.flush(time.perf_counter_ns())
            self._publish()
        for item in self._sessions.current_state() if topics or studio_is_new else ():
            if isinstance(item, Entry) and studio_is_new:
                self._feed.send(item)
            elif isinstance(item, Message) and item.topic.encode().startswith(topics):
                self._bus.send(*encode(item))
