"""What one Sharing client may take up, and that others do not pay for its going further."""

from contextlib import closing

import pytest
import zmq

from nreal_observer.bridge.relay.broadcast import Broadcaster
from nreal_observer.devices.sharing import events
from nreal_observer.devices.sharing.hub import Hub, Peer
from nreal_observer.devices.sharing.peer import peer_to_evict
from support.stepped_server import SteppedServer
from support.wire import field, fields, frame, hello, net_objects, parse, rpc


@pytest.fixture
def stepped(monkeypatch):
    with closing(SteppedServer(monkeypatch)) as stepped:
        yield stepped


def test_a_flood_of_rpcs_slows_its_sender_and_reaches_the_others_whole(stepped):
    flooder, reader, bystander = (stepped.connect() for _ in range(3))
    calls = [rpc(7, f"Call{index}") for index in range(2500)]
    flooder.unsent += b"".join(frame(1100, call, reader.guid) for call in calls)
    stepped.run_until(lambda: len(reader.reads) > 100)
    bystander.unsent += frame(111)
    assert stepped.run_until(lambda: bystander.reads) < 0.02
    stepped.run_until(lambda: len(reader.reads) == len(calls))
    assert [body for *_, body in reader.frames()] == calls
    assert ("slowed down" in stepped.troubles(), stepped.of(events.Left)) == (True, [])


@pytest.mark.parametrize(("size", "count", "seconds"), [(0, 50_000, 1), (50 << 10, 1000, 1.1)])
def test_past_the_rate_a_client_is_read_more_slowly_and_loses_nothing(stepped, size, count, seconds):
    flooder = stepped.connect()
    message, left = frame(1100, bytes(size)), [count]

    def is_through():
        while left[0] and len(flooder.unsent) < 65536:
            left[0] -= (some := min(left[0], 1 + 65536 // len(message)))
            flooder.unsent += message * some + frame(111) * (not left[0])
        return flooder.reads

    assert stepped.run_until(is_through) == pytest.approx(seconds, abs=0.1)
    assert "10,000 messages a second" in stepped.troubles()


def test_a_client_that_is_being_held_back_can_still_be_dropped(stepped):
    stranger = stepped.connect(logs_in=False)
    stepped.sleep(29.9)
    stranger.unsent += frame(1, field(1, "")) * 700  # logins, which count for much, and fail
    assert stepped.run_until(lambda: stranger.is_closed) < 0.2
    assert ("slowed down" in stepped.troubles(), stepped.connect().is_closed) == (True, False)


def test_a_silent_shim_is_dropped_and_a_silent_stock_app_is_not(stepped):
    stock, shim, stranger = stepped.connect(), stepped.connect(greeting=hello("light")), stepped.connect(logs_in=False)
    assert stepped.run_until(lambda: shim.is_closed) == pytest.approx(15, abs=0.2)
    assert stepped.run_until(lambda: stranger.is_closed) == pytest.approx(15, abs=0.2)
    assert (stepped.of(events.Left), stock.is_closed) == ([events.Left(shim.guid, "it fell silent")], False)


def test_a_full_server_drops_one_that_never_logged_in_and_then_refuses(stepped):
    stranger = stepped.connect(logs_in=False)
    clients = [stepped.connect() for _ in range(65)]
    assert [client.is_closed for client in (stranger, *clients)] == [True] + [False] * 64 + [True]
    assert stepped.of(events.ConnectionAttempted) == [
        events.ConnectionAttempted("127.0.0.1", "64 clients are connected already")
    ]


def test_a_device_with_most_of_the_connections_gives_its_quietest_up_to_another():
    crowd = [Peer("10.0.0.2", "guid", last_received_ns=100 - index) for index in range(9)]
    others = [Peer(f"10.0.1.{index}", "guid") for index in range(55)]
    assert peer_to_evict(crowd + others, "10.0.0.3") is crowd[-1]
    assert peer_to_evict(crowd + others, "10.0.0.2") is peer_to_evict(crowd[1:] + others, "10.0.0.3") is None


class Two:
    """An offender and a bystander on one hub."""

    def __init__(self):
        self.hub, self.offender, self.bystander = Hub(), Peer("10.0.0.2"), Peer("10.0.0.3")
        for peer in (self.offender, self.bystander):
            self.ask(peer, 1, field(1, peer.address))

    def ask(self, peer, kind, body):
        self.hub.receive(peer, frame(kind, body))
        replies = list(iter(lambda: peer.outbox.take(0), None))
        return parse(replies[-1])[2] if replies else None

    def troubles(self):
        return [event.text for event in self.hub.take_events() if isinstance(event, events.ServerWarning)]


def test_rooms_run_out_for_one_client_at_a_time():
    two = Two()
    states = [dict(fields(two.ask(two.offender, 1000, field(1, f"room{index}"))))[2] for index in range(252)]
    assert (states, two.troubles()) == (
        [1] * 250 + [0] * 2,
        ["The client at 10.0.0.2 was refused a room: it is in 250 already."],
    )
    assert dict(fields(two.ask(two.bystander, 1000, field(1, "theirs"))))[2] == 1


def test_command_lists_run_out_for_one_address_at_a_time():
    def is_kept(peer, key):
        two.ask(peer, 1052, field(1, "lab") + field(2, key) + field(3, field(1, "Go")))
        return bool(two.ask(peer, 1050, field(1, "lab") + field(2, key)))

    two = Two()
    assert [is_kept(two.offender, str(index)) for index in range(1001)] == [True] * 1000 + [False]
    assert "refused a command list" in two.troubles()[0]
    assert is_kept(two.bystander, "theirs")


def test_one_long_name_cannot_fill_the_object_list():
    two = Two()
    assert net_objects(two.ask(two.offender, 1042, field(1, "x" * 3900)))[0][1] == -1
    assert "over 256 bytes" in two.troubles()[0]
    assert net_objects(two.ask(two.bystander, 1042, field(1, "x" * 256)))[0][1] > 0


@pytest.mark.parametrize(
    ("kind", "body", "words", "is_closed"),
    [
        (1100, bytes(65537), "over 64 KB", False),
        (1100, bytes(2**20 + 1), "not speaking Sharing", True),
        (1042, b"\x13" * 30_000 + b"\x14" * 30_000, "cannot be decoded", False),  # protobuf groups, one in another
    ],
    ids=["long", "longer", "nested"],
)
def test_an_outsize_frame_is_refused_by_name(kind, body, words, is_closed):
    two = Two()
    two.ask(two.offender, kind, body)
    assert (words in two.troubles()[0], two.offender.closed) == (True, is_closed)
    assert two.ask(two.bystander, 111, b"") == b""


def test_one_client_cannot_fill_the_terminal_with_warnings():
    two = Two()
    for kind in range(5000, 6000):
        two.ask(two.offender, kind, b"")
    two.ask(two.bystander, 5000, b"")
    assert ["10.0.0.3" in text for text in two.troubles()] == [False] * 32 + [True]


def test_a_subscriber_that_stops_reading_is_noticed_and_loses_messages_alone():
    context = zmq.Context()
    try:
        bus, (stuck, reader) = Broadcaster(context, 0, backlog=20), [context.socket(zmq.SUB) for _ in range(2)]
        for subscriber in (stuck, reader):
            subscriber.setsockopt(zmq.RCVHWM, 1)
            subscriber.subscribe(b"")
            subscriber.connect(f"tcp://127.0.0.1:{bus.port}")
            while not bus.new_subscriptions():
                reader.poll(1)
        overflows = 0
        for index in range(400):
            bus.new_subscriptions()  # as the relay does, which is when ZeroMQ learns how far each has read
            bus.send(b"%d" % index, bytes(100_000))
            assert reader.poll(30_000)
            assert reader.recv_multipart()[0] == b"%d" % index
            overflows += bus.take_overflow()
        assert overflows
    finally:
        context.destroy(linger=0)
