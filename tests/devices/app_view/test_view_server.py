"""Who may send pictures, how much, and what the service asks for when the encoder's pictures do not come."""

import socket
import struct
import time
from contextlib import closing

import pytest

from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.app_view.connection import LateFrame, ViewConnection
from nreal_observer.devices.app_view.layers import EncodedPicture, Frustum, LayerHeader
from nreal_observer.devices.app_view.server import ViewServer
from nreal_observer.devices.app_view.wire import ViewRequest
from nreal_observer.devices.shim.frames import MalformedError
from nreal_observer.devices.shim.view_offer import encode_offer
from support.service import wait_until

MS, SECRET = 1_000_000, b"s" * 32
REQUEST = ViewRequest(Pose(), Frustum(1, 1, 1, 1), 1280)
LAYER, SOUND, WANTS_JPEG = 5, 6, b"\1\0\0\0\4\1"


def message(kind, body):
    return struct.pack("<IB", len(body), kind) + body


def layer(tag, time_ns, jpeg=b""):
    return struct.pack("<IqQ7f4fB", tag, tag, time_ns // 1000, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0) + jpeg


def key_frame(sequence):
    """One datagram with both parameter sets and a key slice."""
    return struct.pack(">BBHII", 0x80, 0x80 | 96, sequence, sequence, 1) + b"\x18\0\2\x67a\0\2\x68b\0\2\x65\x88"


@pytest.fixture
def server():
    warnings = []
    with closing(ViewServer("127.0.0.1", 0, (0, 0), SECRET, lambda _, text: warnings.append(text))) as server:
        server.warnings, server.items = warnings, []
        server.put_on_air(1, offset_ns=0)
        yield server


def pump(server, condition):
    return wait_until(lambda: server.items.extend(server.poll(0.01)) or condition())


def answer_to_open(server, client, sender, secret=SECRET):
    """Returns the service's first bytes, which are none if it closes the connection."""
    client.connect(("127.0.0.1", server.port))
    client.sendall(message(1, b"\1\0" + encode_offer(0, secret, sender)[2:]))
    return next_bytes(server, client)


def next_bytes(server, client):
    def read():
        try:
            return [client.recv(4096)]
        except BlockingIOError:
            return None
        except ConnectionResetError:
            return [b""]

    client.setblocking(False)
    return pump(server, read)[0]


def send_from(address, port, datagram):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        try:
            udp.bind((address, 0))
        except OSError:
            pytest.skip("only Linux has all of 127.0.0.0/8 without setting up")
        udp.sendto(datagram, ("127.0.0.1", port))


@pytest.mark.parametrize(("sender", "secret"), [(2, SECRET), (1, b"another")], ids=["not on air", "not our ticket"])
def test_only_a_headset_on_air_with_our_ticket_is_answered(server, sender, secret):
    with socket.socket() as client:
        assert answer_to_open(server, client, sender, secret) == b""


def test_rtp_counts_only_from_the_connections_own_address_and_only_while_it_is_on_air(server):
    with socket.socket() as client:
        (port,) = struct.unpack_from("<H", answer_to_open(server, client, 1), 5)
        send_from("127.0.0.2", port, key_frame(1))
        send_from("127.0.0.1", port, key_frame(2))
        pump(server, lambda: server.items)
        assert [(sender, item.data) for sender, item in server.items] == [
            (1, b"\0\0\0\1\x67a\0\0\0\1\x68b\0\0\0\1\x65\x88")
        ]
        server.take_off_air(1)
        wait_until(lambda: next_bytes(server, client) == b"")


def test_a_casts_video_counts_only_from_an_address_on_air(server):
    server.start_cast(3, "127.0.0.3")
    for address in ("127.0.0.2", "127.0.0.3"):
        send_from(address, server.cast_ports[0], key_frame(1))
    assert [sender for sender, _ in pump(server, lambda: server.items)] == [3]


def test_a_bad_message_is_skipped_and_one_that_is_too_long_closes_the_connection(server):
    with socket.socket() as client:
        answer_to_open(server, client, 1)
        tag = server.request(1, REQUEST)
        client.sendall(message(LAYER, b"short") + message(LAYER, layer(tag, time.perf_counter_ns(), b"jpeg")))
        assert [type(item) for _, item in pump(server, lambda: server.items)] == [LayerHeader, EncodedPicture]
        client.sendall(struct.pack("<IB", 3 << 20, LAYER))
        wait_until(lambda: next_bytes(server, client) == b"")
    assert ["cut short" in server.warnings[0], "over the limit" in server.warnings[1]] == [True, True]


@pytest.fixture
def view():
    view = ViewConnection(0)
    view.offset_ns = 0
    return view


def exchange(view, t_ms, jpeg=b"", scene_ms=None):
    """Asks for a layer, which the app draws 20 ms later. Returns whether the service then wants JPEG."""
    tag = view.request(REQUEST, t_ms * MS, None if scene_ms is None else LateFrame(scene_ms * MS, is_steady=True))
    view.on_message(LAYER, layer(tag, (t_ms + 20) * MS, jpeg), (t_ms + 25) * MS)
    view.poll((t_ms + 25) * MS)
    return WANTS_JPEG in view.outgoing


def test_jpeg_is_asked_for_when_the_encoder_gives_nothing_for_a_second(view):
    assert [t_ms for t_ms in range(0, 1300, 100) if exchange(view, t_ms)] == [1100, 1200]


def test_jpeg_is_asked_for_after_a_loss_and_the_encoder_is_tried_again_later(view):
    for number in range(40):
        assert not exchange(view, 33 * number)
        view.on_datagram(key_frame(number), (33 * number + 30) * MS)
    view.on_datagram(key_frame(41), 1350 * MS)
    assert exchange(view, 1400)
    view.on_datagram(key_frame(42), 1450 * MS)  # it was already on its way
    view.outgoing.clear()
    assert not exchange(view, 32_000, b"jpeg")
    assert not any(exchange(view, t_ms) for t_ms in range(32_100, 33_000, 100))  # the encoder has time to start


def test_a_layer_and_the_sound_keep_their_own_time_unless_the_camera_is_far_behind(view):
    for t_ms, scene_ms in ((2000, None), (3000, 1000)):
        exchange(view, t_ms, scene_ms=scene_ms)
        view.on_message(SOUND, struct.pack("<QIB", (t_ms + 20) * 1000, 48000, 1) + bytes(96), t_ms * MS)
    assert [item.t_ns // MS for item in view.items] == [2020, 2037, 1000, 1017]


def test_the_jitter_of_a_camera_that_is_far_behind_does_not_chop_the_sound(view):
    for number, t_ms in enumerate(range(2000, 4000, 40)):
        exchange(view, t_ms, scene_ms=t_ms - 500 - (0, 10, 0, 45, 5, -30)[number % 6])
        view.on_message(SOUND, struct.pack("<QIB", t_ms * 1000, 48000, 1) + bytes(96), t_ms * MS)
    times_ms = [item.t_ns // MS for item in view.items if not isinstance(item, LayerHeader)]
    assert times_ms == list(range(times_ms[0], times_ms[0] + 2000, 40))


def test_pictures_are_limited_to_what_was_asked_for_and_to_8_mb_a_second(view):
    with pytest.raises(MalformedError, match="answers no request"):
        view.on_message(LAYER, layer(99, 0, b"jpeg"), 0)
    for t_ms in range(0, 10_000, 33):
        exchange(view, t_ms, bytes(1_000_000))
    assert 80e6 < sum(len(item.data) for item in view.items if isinstance(item, EncodedPicture)) < 98e6
