"""The relay: serves Sharing, and publishes what it hears. In its own process, drawing never delays it."""

import gc
import time
from contextlib import closing
from dataclasses import replace

import zmq

from nreal_observer.bridge.broadcast import Broadcaster
from nreal_observer.bridge.bus.messages import Message, encode
from nreal_observer.bridge.feed import Entry
from nreal_observer.bridge.orders import (
    Call,
    RelayOrder,
    SetAccepted,
    SetAlignment,
    SetHidden,
    SetLock,
    SetNudges,
    SetRecording,
    SetScene,
)
from nreal_observer.bridge.pairing_keys import KeyCache
from nreal_observer.bridge.processes import Parent
from nreal_observer.bridge.relay.feed_publisher import FeedPublisher
from nreal_observer.bridge.relay.outlet import SetWaiting, StockCall, ThrowOut, ToShim
from nreal_observer.bridge.relay.roster import Roster
from nreal_observer.bridge.reports import STATUS_EVERY_S, HeadsetVerdict, Notice, RelayReady
from nreal_observer.bridge.settings import Settings
from nreal_observer.calibration.units import MILLISECOND, SECOND
from nreal_observer.devices.allowance import Allowance
from nreal_observer.devices.sharing.admission import Admission
from nreal_observer.devices.sharing.hub import Hub
from nreal_observer.devices.sharing.server import SharingServer, first_object_id

CHORES_EVERY_NS = 20 * MILLISECOND
BUS_BACKLOG = 20_000
FEED_BACKLOG = 500_000
OBJECTS_PER_STATUS = 250  # with more, statuses come less often in proportion
NOTICES_PER_SECOND, NOTICES_AT_ONCE = 5, 200


def run(parent: Parent, settings: Settings, generation: int = 0, feed_port: int = 0) -> None:
    """`generation` counts the relays before this one, whose numbers the studio may still be using."""
    gc.freeze()
    gc.set_threshold(50_000)  # a batch makes thousands of objects and no cycles, and each search holds frames up
    addresses = settings.addresses
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    try:
        ports = (addresses.sharing_port, addresses.discovery_port)
        admission = Admission(settings.allowed, settings.relay_memory.locked_in)
        roster = Roster(settings.scene, settings.nudges, generation, settings.allowed, settings.relay_memory)
        hub = Hub(first_object_id(generation), needs_approval=True, pairing_keys=KeyCache(roster.outgoing.warn).keys)
        with closing(SharingServer(addresses.bind, *ports, admission, hub=hub)) as server:
            bus = Broadcaster(context, addresses.bus_port, BUS_BACKLOG)
            feed = FeedPublisher(Broadcaster(context, feed_port, FEED_BACKLOG))
            Relay(parent, roster, server, bus, feed).run()
    finally:
        context.destroy()


class Relay:
    def __init__(
        self, parent: Parent, roster: Roster, server: SharingServer, bus: Broadcaster, feed: FeedPublisher
    ) -> None:
        self._parent = parent
        self._roster = roster
        self._server = server
        self._bus = bus
        self._feed = feed
        self._warnings, self._news = (Allowance(NOTICES_PER_SECOND, NOTICES_AT_ONCE) for _ in range(2))
        self._status_due_ns = 0

    def run(self) -> None:
        server = self._server
        self._parent.report(RelayReady(server.port, server.discovery.port, self._bus.port, self._feed.socket.port))
        chores_due_ns = 0
        while not self._parent.stopping:
            happenings = server.poll(CHORES_EVERY_NS)
            self._greet_subscribers()  # first, so that they hear of an object before they hear it move
            for t_ns, event in happenings:
                self._roster.handle(t_ns, event)
            self._publish()
            if (now_ns := time.perf_counter_ns()) >= chores_due_ns:
                chores_due_ns = now_ns + CHORES_EVERY_NS
                self._do_chores(now_ns)
                self._roster.tick(time.perf_counter_ns())  # last, as it stamps the pings
                self._publish()

    def _publish(self) -> None:
        for item in self._roster.outgoing:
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
            elif isinstance(item, ThrowOut):
                self._server.hub.throw_out(item.guid)
            elif isinstance(item, HeadsetVerdict):
                self._parent.report(item)
            else:
                self._say(item)
        self._roster.outgoing.clear()

    def _say(self, notice: Notice) -> None:
        now_ns, allowance = time.perf_counter_ns(), self._warnings if notice.is_warning else self._news
        if not allowance.is_spent(now_ns):
            allowance.spend(now_ns)
            self._parent.report(notice)

    def _do_chores(self, now_ns: int) -> None:
        for order in self._parent.orders():
            self._obey(order, now_ns)
            self._status_due_ns = 0
        if (memory := self._roster.memory).has_changed:  # before the status that confirms the change to the user
            memory.has_changed = False
            self._parent.report(memory)
        self._feed.retry(now_ns)
        if self._bus.take_overflow():
            self._roster.outgoing.warn(
                f"A program on the bus has fallen {BUS_BACKLOG:,} messages behind, and is losing messages."
            )
        if now_ns >= self._status_due_ns:
            self._report_status(now_ns)

    def _report_status(self, now_ns: int) -> None:
        server = self._server
        status = self._roster.status(now_ns, server.round_trips_ms())
        self._status_due_ns = now_ns + round(STATUS_EVERY_S * SECOND * max(len(status.objects) / OBJECTS_PER_STATUS, 1))
        self._parent.report(
            replace(
                status,
                locked=server.admission.is_locked,
                values_replaced=server.values_replaced,
                feed_dropped=self._feed.dropped,
            )
        )

    def _obey(self, order: RelayOrder, now_ns: int) -> None:
        match order:
            case SetLock(locked):
                self._server.set_lock(locked)
                self._roster.memory.locked_in, self._roster.memory.has_changed = self._server.admission.locked_in, True
            case SetAccepted(headset, True):
                self._roster.accept(now_ns, headset)
            case SetAccepted(headset, False):
                self._roster.remove(now_ns, headset)
            case SetRecording(is_recording):
                self._roster.set_recording(is_recording)
            case SetHidden(object_id, hidden):
                self._roster.set_hidden(now_ns, object_id, hidden)
            case Call(headset, object_id, method):
                self._roster.call(now_ns, headset, object_id, method)
            case SetAlignment(world, anchor_from_world):
                self._roster.set_alignment(now_ns, world, anchor_from_world)
            case SetNudges(nudges):
                self._roster.set_nudges(now_ns, nudges)
            case SetScene(scene):
                self._roster.set_scene(now_ns, scene)

    def _greet_subscribers(self) -> None:
        topics, studio_is_new = self._bus.new_subscriptions(), self._feed.socket.new_subscriptions()
        if studio_is_new:  # the state must not be newer than what the rate limit still holds back
            self._roster.flush(time.perf_counter_ns())
            self._publish()
        for item in self._roster.current_state() if topics or studio_is_new else ():
            if isinstance(item, Entry) and studio_is_new:
                self._feed.send(item)
            elif isinstance(item, Message) and item.topic.encode().startswith(topics):
                self._bus.send(*encode(item))
