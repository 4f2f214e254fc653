"""An app asks for takes, and is told whether one is running."""

import math
import struct

import pytest

from nreal_observer.bridge.ipc.events import Notice, RecordingRequested
from nreal_observer.bridge.relay.outbox import ToShim
from support.shim_rig import MS, Rig

RECORD, TAKE_STATE = 20017, 20018
STOP = bytes(6)


def start(name=b"", seconds=0):
    return struct.pack("<BfB", 1, seconds, len(name)) + name


def asked(rig):
    return [(one.start, one.name, one.seconds) for one in rig.of(RecordingRequested)]


def test_the_name_stays_text_and_the_seconds_are_as_typed():
    rig = Rig().connect()
    for body in (start("../<b>Zoë\x1b[2J\n".encode() + b"\xff", 0.1), start(b"  "), STOP):
        rig.send(100, RECORD, body)
    assert asked(rig) == [(True, "../<b>Zoë?[2J?\ufffd", 0.1), (True, None, None), (False, None, None)]


@pytest.mark.parametrize("body", [*(start(seconds=bad) for bad in (-1, math.nan, math.inf, 1e9)), start(b"Ada")[:-1]])
def test_a_bad_request_is_skipped_with_a_warning(body):
    rig = Rig().connect()
    rig.send(100, RECORD, body)
    assert not asked(rig)
    assert "20017 that was skipped" in rig.of(Notice)[-1].text


def test_a_waiting_headset_cannot_ask_and_learns_nothing_until_it_is_accepted():
    rig = Rig(allowed=())
    rig.roster.memory.has_had_first_device = True
    rig.roster.set_recording(True)
    rig.connect().send(100, RECORD, STOP)
    rig.roster.accept(200 * MS, "light")
    rig.at(200)
    rig.roster.set_recording(False)
    rig.at(300)
    rig.connect(400)
    assert not asked(rig)
    assert [one.body.hex() for one in rig.of(ToShim) if one.kind == TAKE_STATE] == ["0000", "0101", "0100", "0100"]


def test_a_flood_is_limited_across_restarts_of_the_app_and_its_last_stop_is_not_lost():
    rig = Rig()
    for run in range(1, 11):
        rig.connect(run * 1000, run)
        for step in range(50):
            rig.send(run * 1000 + 10 + step, RECORD, STOP if step % 2 else start())
    assert len(asked(rig)) <= 4 + 5
    before = len(asked(rig))
    rig.send(10_100, RECORD, start(b"Ada"))
    for t_ms in range(11_000, 20_000, 500):
        rig.at(t_ms)
    assert asked(rig)[before:] == [(False, None, None), (True, "Ada", None)]
