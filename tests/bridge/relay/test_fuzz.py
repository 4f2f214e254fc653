"""Whatever a client sends, nothing behind the parsers fails, and a bystander is served as before."""

import json
import math
import random
import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.phone.packets import BadPacketError, Ping, join_packet, split_packets
from nreal_observer.devices.shim.asset_sizes import refusal_of
from nreal_observer.devices.shim.frames import MalformedError
from nreal_observer.devices.shim.meshes import UnityMesh
from support.pump import FIRST_ID, Pump
from support.shim_rig import name_of
from support.wire import field, frame, hello, rpc, transform, values

FLOATS = [0, 0, 1, 1, -1, 0.5, 1e-30, 9e4, 3e38, math.inf, math.nan]
TEXTS = [b"Ball", b"head", b"hand.left.wrist", b"", b"\xff\x1b[2J\n", "é".encode() * 120]
TRIANGLE = struct.pack("<IIB9f3I", 3, 3, 0, *range(9), 0, 1, 2)
ASSETS = [TRIANGLE, b"\x89PNG\r\n\x1a\n" + bytes(30), b"\xff\xd8\xff\xc0\0\x08\x08\0\1\0\1\1\xff\xda\0\0"]


class Offender:
    """Sends frames that are nearly right, as those get furthest. Hypothesis picks the seed: it is much slower at
    drawing each choice itself."""

    def __init__(self, pump, seed):
        self.pump, self.random, self.lingering = pump, random.Random(seed), []
        self.pick = lambda *choices: self.random.choice(choices)
        self.peers = [pump.connect("10.0.0.2", "a", "light"), pump.connect("10.0.0.2", "b")]

    def act(self):
        pick, pump = self.pick, self.pump
        peer = pick(*self.peers)
        what = pick(*["send"] * 20, "connect", "disconnect", "wait", "wait", "wait", "order")
        if what == "connect" or peer.closed:
            address, device = pick("10.0.0.2", "127.0.0.1"), pick(None, "light", "light", "other")
            self.lingering.append(peer)
            self.peers[self.peers.index(peer)] = pump.connect(address, pick(*"abc"), device, pick(1, 1, 2))
        elif what == "disconnect":
            pump.disconnect(peer)
        elif what == "wait":
            pump.wait(pick(1, 16, 16, 100, 100, 2000, 400_000))
        elif what == "order":
            self.order()
        else:
            kind, body = self.shim_frame() if peer.hello and pick(1, 1, 1, 0) else self.stock_frame()
            pump.send(peer, self.damaged(frame(kind, self.damaged(body, 0.15), pick("Everyone", "a", "Server")), 0.01))

    def order(self):
        roster, now_ns = self.pump.roster, self.pump.now_ns
        for status in [status for status in roster.status(now_ns, {}).objects if status.id != FIRST_ID][:2]:
            roster.call(now_ns, status.headset, status.id, "Go")
            roster.set_hidden(now_ns, status.id, self.pick(True, False))
        roster.set_alignment(now_ns, self.random.randrange(3, 12), Pose((1, 2, 3)))
        roster.set_scene(now_ns, Scene())
        for headset in roster.status(now_ns, {}).headsets:
            if headset.name in ("light", "other"):
                with suppress(UserError):  # it is responding
                    roster.dismiss(now_ns, headset.name)

    def damaged(self, data, chance):
        if self.random.random() > chance:
            return data
        at = self.random.randrange(len(data) + 1)
        return data[:at] + self.random.randbytes(self.pick(0, 1, 4)) + data[self.pick(at, at + 1, at + 4, len(data)) :]

    def floats(self, count):
        return struct.pack(f"<{count}f", *self.random.choices(FLOATS, k=count))

    def pose(self):
        return self.pick(self.floats(7), transform((self.random.random(), 0, 0)))

    def stock_frame(self):
        pick = self.pick
        text, object_id = pick(*TEXTS), FIRST_ID + pick(1, 2, 3, 4)  # the first is the bystander's
        moved = (1100, values(object_id, pick(b"", b"\0", b"\1\2ab") + self.pose() + self.floats(pick(0, 2))))
        return pick(
            *[moved] * 6,
            *[(1042, field(1, text))] * 2,
            (1044, field(1, object_id)),
            (1100, rpc(object_id, "") + text),
            (1, field(1, pick("a", "b", "c", "Server", text))),
            (pick(111, 1000, 1010, 1020, 1040, 1050, 1052, 7), field(1, text) + field(2, text)),
            (20000, hello("light")[44:]),
        )

    def shim_frame(self):
        pick, now_ns = self.pick, self.pump.now_ns
        time_us = pick(*[now_ns // 1000] * 6, max(now_ns // 1000 - 50_000, 0), 0, 1 << 52, (1 << 64) - 1)
        epoch, asset = pick(0, 0, 0, 1, self.random.randrange(40)), pick(*ASSETS)
        head = struct.pack(
            "<IQIHB", self.random.randrange(300), time_us, pick(0, 16000, 2**32 - 1), epoch, pick(0, 0, 1)
        )
        return pick(
            *[(20004, head + b"".join(self.sample() for _ in range(pick(0, 1, 3, 6))))] * 8,
            (20003, struct.pack("<QQ", pick(now_ns, now_ns - 10**9, 0), time_us)),
            (20006, struct.pack("<QH", time_us, epoch) + self.pose()),
            *[(20008, struct.pack("<16sII", name_of(asset), pick(len(asset), len(asset), 0, 2**32 - 1), 0) + asset)]
            * 2,
            (20017, pick(b"\0", b"\1") + self.floats(1) + bytes([len(name := pick(*TEXTS))]) + name),
            (pick(20009, 20009, 20011), pick(*TEXTS)),
        )

    def sample(self):
        pick = self.pick
        number, contents = self.random.randrange(8), pick(0, 1, 22, 22, self.random.randrange(256))
        data = number.to_bytes(3, "little") + bytes([contents])
        if contents & 1:
            return data
        data += self.random.randbytes(15) + struct.pack("<I", pick(1, 1, 0, 9, 2**32 - 1))
        data += self.floats(3) * bool(contents & 2) + self.random.randbytes(4) * bool(contents & 4)
        text, parent = pick(*TEXTS), pick(0, 0, self.random.randrange(10))
        if contents & 16:
            data += parent.to_bytes(3, "little") + bytes([len(text)]) + text
            data += (self.random.randbytes(1) + name_of(pick(*ASSETS)) + name_of(pick(*ASSETS))) * bool(parent)
        return data + (bytes([len(text)]) + text) * bool(contents & 32)


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_nothing_that_clients_send_harms_the_relay_the_stage_or_a_bystander(seed):
    pump = Pump()
    bystander = pump.connect("10.0.0.9", "bystander")
    pump.send(bystander, frame(1042, field(1, "Theirs")))
    offender = Offender(pump, seed)
    for step in range(150):
        offender.act()
        if step % 5 == 0:
            for placed in pump.picture():
                for one in (placed, *(placed.parts or ())):
                    assert all(map(math.isfinite, (*one.pose.position, *one.scale, one.opacity)))
                    assert math.hypot(*one.pose.rotation) == pytest.approx(1)
        if step % 30 == 29:
            pump.check_state()
        assert all(len(body) <= 4052 for *_, body in pump.received(bystander))

    for peer in offender.peers + offender.lingering:
        pump.disconnect(peer)
    pump.wait(400_000)
    pump.wait(10_000)
    pump.send(bystander, frame(1100, values(FIRST_ID, transform((1, 2, 3))), "Server"))
    pump.picture()
    assert [(placed.key, placed.pose.position) for placed in pump.picture()] == [("Theirs", (1, 2, -3))]
    assert [headset.name for headset in pump.roster.status(pump.now_ns, {}).headsets] == ["10.0.0.9"]


@given(st.sampled_from(ASSETS), st.integers(0, 60), st.binary(max_size=8), st.integers(0, 60))
def test_a_damaged_asset_is_judged_without_failing(asset, at, junk, skipped):
    data = asset[:at] + junk + asset[at + skipped :]
    assert refusal_of(data) != ""
    try:
        mesh = UnityMesh.decode(data)
    except MalformedError as error:
        assert str(error)
    else:
        assert mesh.triangles.max() < len(mesh.positions)


def packet(header, payload=b"ab"):
    return struct.pack("<II", len(header), len(payload)) + header + payload


HEADERS = [
    {"kind": "ping", "sent_ms": 1.5},
    {"kind": "audio", "seq": 1, "t_ms": 2.0, "rate": 48000},
    {"kind": "video", "seq": 1, "t_ms": 2.0, "frame": 1, "codec": "vp8", "key": True, "width": 64, "height": 64},
]
NAMES = sorted(
    {name for header in HEADERS for name in header} | {"fps", "lens", "rotation", "dropped", "motion", "xr", "other"}
)
ODD_VALUES = st.sampled_from([None, True, -1, 0, 4097, 2**53, 2**70, 1e308, math.nan, "", "\ud800", "x" * 300, [], {}])


@settings(max_examples=200)
@given(st.sampled_from(HEADERS), st.dictionaries(st.sampled_from(NAMES), ODD_VALUES, max_size=2), st.binary(max_size=9))
def test_a_phones_message_is_refused_or_can_be_passed_on_as_it_is(header, changes, tail):
    try:
        packets = list(split_packets(packet(json.dumps(header | changes).encode()) + tail))
    except BadPacketError as error:
        assert str(error)
        return
    assert list(split_packets(b"".join(map(join_packet, packets)))) == packets
    assert all(isinstance(header, Ping) or header.t_ns >= 0 for header, _ in packets)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (packet(b'{"kind": "ping", "sent_ms": 1}') * 10_001, "over 10,000 packets"),
        (packet(b'{"kind": "ping", "x": ' + b"[" * 4000), "header is wrong"),
        (packet(b" " * 16_385), "do not fit"),
        (packet(json.dumps(HEADERS[2] | {"width": 4097}).encode()), "<= 4096"),
        (packet(json.dumps(HEADERS[1]).encode(), bytes(96_002)), "a second at most"),
    ],
    ids=["count", "nesting", "header", "picture", "sound"],
)
def test_a_phones_message_past_a_limit_is_refused_by_name(message, words):
    with pytest.raises(BadPacketError, match=words):
        list(split_packets(message))
