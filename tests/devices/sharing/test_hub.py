"""The server's rules, with clients pumped in memory."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nreal_observer.devices.sharing import events
from nreal_observer.devices.sharing.hub import Hub, Peer
from support.wire import field, fields, frame, net_objects, parse, rpc, transform, values


class Client:
    def __init__(self, hub, letter):
        self.hub, self.peer, self.guid = hub, Peer("127.0.0.1"), letter * 36
        self.send(1, field(1, self.guid))

    def send(self, kind, body=b"", target="Server"):
        self.hub.receive(self.peer, frame(kind, body, target))

    def received(self):
        return [parse(data) for data in iter(lambda: self.peer.outbox.take(0), None)]

    def ask(self, kind, body=b""):
        self.send(kind, body)
        return self.received()[-1][2]

    def create(self, key="TestNetBehaviour"):
        return net_objects(self.ask(1042, field(1, key)))[0][1]

    def room_state(self, name):
        return dict(fields(self.ask(1040, field(1, name))))[2]


@pytest.fixture
def hub():
    return Hub()


@pytest.fixture
def a(hub):
    return Client(hub, "a")


@pytest.fixture
def b(hub):
    return Client(hub, "b")


def troubles(hub):
    return " ".join(event.text for event in hub.take_events() if isinstance(event, events.ServerWarning))


@pytest.mark.parametrize(
    ("target", "reached"),
    [("Everyone", "abc"), ("Others", "bc"), ("Server", ""), ("Someone", ""), ("b" * 36, "b"), ("a" * 36, "a")],
)
@pytest.mark.parametrize("body", [rpc(5, "Hello"), b"", b"\xff\x00 an app's own bytes"])
def test_data_reaches_its_target_untouched(hub, target, reached, body):
    clients = {letter: Client(hub, letter) for letter in "abc"}
    clients["a"].send(1100, body, target)
    for letter, client in clients.items():
        assert client.received() == [(1101, target, body)] * (letter in reached)


def test_an_owner_gets_no_echo_of_its_values_but_does_of_its_rpc(a, b):
    own = a.create()
    b.received()
    a.send(1100, values(own, b"x"), "Everyone")
    a.send(1100, rpc(own, "Hello"), "Everyone")
    assert [body for *_, body in a.received()] == [rpc(own, "Hello")]
    assert [body for *_, body in b.received()] == [values(own, b"x"), rpc(own, "Hello")]


def test_values_from_anyone_but_the_owner_are_relayed_and_move_nothing(hub, a, b):
    own = a.create()
    hub.take_events()
    b.send(1100, values(own, transform((9, 9, 9))), "Others")
    assert len(a.received()) == 1
    assert hub.take_events() == []


def test_a_client_that_drops_loses_all_its_objects_and_rooms(hub, a, b):
    own, kept = [a.create() for _ in range(3)], b.create()
    a.send(1000, field(1, "lab"))
    hub.disconnect(a.peer, "gone")
    assert b.received() == [(1045, "Everyone", field(1, object_id)) for object_id in own]
    assert net_objects(b.ask(111)) == [("TestNetBehaviour", kept, b.guid)]
    assert b.room_state("lab") == 0


def test_an_upload_replaces_the_list_under_its_room_and_key(a, b):
    def place(room, key):
        return field(1, room) + field(2, key)

    old, first, second = (field(1, name) + field(2, "é") for name in ("Old", "First", "Second"))
    a.send(1052, place("lab", "k") + field(3, old))
    a.send(1052, place("lab", "k") + field(3, first) + field(3, second))
    assert a.received() == []
    b.send(1050, place("lab", "k"))
    assert b.received() == [(1051, b.guid, field(1, first) + field(1, second))]
    assert b.ask(1050, place("lab", "other")) == b.ask(1050, place("hall", "k")) == b""


def test_a_second_login_takes_the_guid_and_its_objects_over(hub, a, b):
    own = a.create()
    again = Client(hub, "a")
    assert a.peer.closed
    hub.disconnect(a.peer, "replaced")
    b.send(1100, b"hello", "Others")
    assert again.received() == [(1101, "Others", b"hello")]
    assert net_objects(again.ask(111)) == [("TestNetBehaviour", own, a.guid)]


def test_a_client_that_has_not_logged_in_gets_and_changes_nothing(hub, a):
    stranger = Peer("127.0.0.1")
    hub.receive(stranger, frame(1042, field(1, "Thing")))
    a.send(1100, b"hello", "Others")
    assert stranger.outbox.take(0) is None
    assert a.received() == []


def test_the_object_list_never_outgrows_a_frame(hub, a, b):
    for _ in range(21):
        a.create()
    assert troubles(hub) == ""
    a.create()
    assert "TCP segment" in troubles(hub)
    ids = [a.create() for _ in range(41)]
    assert len(set(ids)) == 41
    assert min(ids) >= 0
    b.received()

    assert a.create() == -1
    assert "4,096 bytes" in troubles(hub)
    assert b.received() == []
    assert len(net_objects(a.ask(111))) == 63
    a.send(1044, field(1, ids[0]))
    assert a.create() >= 0


def test_data_of_4096_bytes_is_relayed_and_one_more_is_refused(hub, a, b):
    a.send(1100, bytes(4052), "Others")
    a.send(1100, bytes(4053), "Others")
    assert [len(body) for *_, body in b.received()] == [4052]
    assert "too long" in troubles(hub)


def test_a_command_list_too_long_to_download_leaves_the_old_one(hub, a):
    place = field(1, "lab") + field(2, "k")
    a.send(1052, place + field(3, field(1, "Short")))
    a.send(1052, place + field(3, field(1, "x" * 5000)))
    assert a.ask(1050, place) == field(1, field(1, "Short"))
    assert "too long" in troubles(hub)


def test_newer_values_replace_waiting_ones_and_objects_take_turns(a, b):
    busy, *quiet = [a.create() for _ in range(3)]
    b.received()
    order = []
    for turn in range(9):
        for object_id in (busy, busy, *quiet, busy):
            a.send(1100, values(object_id, bytes([turn])), "Others")
        order.append(parse(b.peer.outbox.take(0))[2])
    assert order == [values(object_id, bytes([turn])) for turn, object_id in enumerate([busy, *quiet] * 3)]


def test_rpcs_and_control_frames_keep_their_order_among_values(a, b):
    own = a.create()
    for index in range(500):
        a.send(1100, values(own, bytes(4)), "Others")
        a.send(1100, rpc(own, f"Call{index}"), "Others")
    a.send(1044, field(1, own))
    created, moved, *calls, destroyed = b.received()
    assert (created[0], moved[2], destroyed[0]) == (1043, values(own, bytes(4)), 1045)
    assert [body for *_, body in calls] == [rpc(own, f"Call{index}") for index in range(500)]


def test_an_apps_own_bytes_are_never_replaced_even_if_they_look_like_values(a, b):
    for index in range(3):
        a.send(1100, values(0, bytes([index])), "Others")
    assert len(b.received()) == 3


def test_a_client_whose_queue_fills_is_disconnected_alone(hub, a, b):
    own = b.create()
    for _ in range(2001):
        a.send(1100, rpc(own, "Hello"), "Others")
    assert (a.peer.closed, b.peer.closed) == (False, True)
    assert a.received()[-1] == (1045, "Everyone", field(1, own))
    assert "disconnected" in troubles(hub)


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_frames_may_be_split_and_joined_anywhere(hub, a, step):
    stream = frame(999, b"unknown") + frame(1042, b"\xff\xff") + frame(1042, field(1, b"\xff")) + frame(111) * 2
    for at in range(0, len(stream), step):
        hub.receive(a.peer, stream[at : at + step])
    assert a.received() == [(112, a.guid, b"")] * 2


def test_something_that_is_not_sharing_is_disconnected(hub, a):
    hub.receive(a.peer, b"GET / HTTP/1.1\r\nHost: 127.0.0.1:1024\r\nAccept: */*\r\n\r\n")
    assert a.peer.closed
    assert "not speaking Sharing" in troubles(hub)


names = st.sampled_from([0, 1, 36, 4040, 4049, 4052, 9000]).map(lambda length: field(1, "é" * (length // 2)))
kinds = st.sampled_from([1, 111, 1000, 1010, 1020, 1040, 1042, 1044, 1050, 1052, 1100])


@given(st.lists(st.tuples(kinds, names | st.binary(max_size=40), st.sampled_from(["Everyone", "Server"]))))
def test_nothing_that_a_client_sends_makes_a_frame_over_4096_bytes(requests):
    hub = Hub()
    sender, bystander = Client(hub, "a"), Client(hub, "b")
    for request in requests:
        sender.send(*request)
    bystander.send(111)
    received = sender.received() + bystander.received()
    assert received[-1][0] == 112
    assert max(len(body) for *_, body in received) <= 4096 - 44
