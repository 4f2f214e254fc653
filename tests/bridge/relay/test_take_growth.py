"""What one headset may add to a take each second, and a feed that is full. Nothing that is state may be lost."""

import struct
from contextlib import closing

import pytest

from nreal_observer.bridge import bus
from nreal_observer.bridge.ipc.commands import SetHidden
from nreal_observer.bridge.ipc.events import Notice
from nreal_observer.bridge.relay.outbox import ToShim
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.sharing import events
from nreal_observer.devices.shim.batches import Batch, Change, Declaration, encode_batch
from support import relay as relay_support
from support.relay import RelayProcess, Watcher
from support.shim_rig import AHEAD_MS, BATCH, CHUNK, WANT, Rig, ball, name_of, part
from support.wire import Glasses, field, frame, rpc, transform

MB = 1_000_000


@pytest.fixture
def rig():
    return Rig().connect()


def megabytes(rig):
    return sum(len(feed.encode_entry(entry)) for entry in rig.of(feed.Entry)) / MB


def is_warned(rig):
    return any("may add to a take" in notice.text for notice in rig.of(Notice))


def moves(rig):
    return sum(len(entry.moves) for entry in rig.of(feed.Sampled))


def test_too_many_poses_are_thinned_out_and_the_last_of_each_arrives(rig):
    for frame_number in range(80):
        rig.frame(100 + 16 * frame_number, *[ball(frame_number / 100, color=(min(frame_number, 70),) * 4)] * 400)
    assert (megabytes(rig) < 1.25 + 0.9 * 1.3, is_warned(rig)) == (True, True)
    assert sum(len(poses.objects) for poses in rig.of(bus.Poses)) == 80 * 400  # the bus is not a take
    rig.frame(1600, *[ball(0.79, color=(70,) * 4)] * 400)
    assert {(round(one.pose.position[0], 4), one.color) for one in rig.placed(1600)} == {(0.79, (70,) * 4)}


def test_objects_that_come_and_go_too_fast_leave_none_behind(rig):
    for step in range(60):
        born = [Change(500 * step + n, Pose(), 1, declaration=Declaration("x" * 250)) for n in range(1, 501)]
        rig.send(
            105 + 16 * step, BATCH, encode_batch(Batch(step + 1, (100 + 16 * step + AHEAD_MS) * 1000, 0, 0, True, born))
        )
    assert (megabytes(rig) < 1.4 + 0.9 * 1.1, is_warned(rig)) == (True, True)
    rig.at(1600)
    assert len({one.id for one in rig.placed(1600)}) == 500


@pytest.mark.parametrize("kind", ["values", "calls", "heartbeats", "reconnects"])
def test_nothing_else_that_a_stock_app_sends_gets_round_the_limit(kind):
    rig, big = Rig(), events.NetObjectValues(5, transform((1, 0, 0)) + bytes(60_000))
    join = [events.Joined("a", "10.0.0.2"), events.NetObjectCreated("a", 5, "Cube")]
    burst = {
        "values": [big] * 5,
        "calls": [events.RpcSent("a", 5, f"{number}" + "x" * 190) for number in range(200)],
        "heartbeats": [events.HeartbeatReceived("a")] * 1500,
        "reconnects": [big, events.NetObjectDestroyed(5), events.Left("a", "gone"), *join] * 5,
    }[kind]
    rig.at(1, *join)
    for step in range(100):
        rig.at(10 + 10 * step, *burst)
    assert megabytes(rig) < 1.3 + 0.9 * 1.1


def test_the_benchmarks_headset_a_full_still_scene_and_a_backlog_pass_whole(rig):
    still = [ball(0, declaration=Declaration(f"Thing {number}")) for number in range(4046)]
    rig.frame(100, *[ball(0)] * 50, *still)
    for number in range(1, 600):  # 50 moving objects at 60 Hz, of which the last 8 s come at once, after a gap
        t_ms = 100 + number * 50 // 3
        changes = [Change(id, ball(number / 1000).pose, 1) for id in range(1, 51)]
        batch = Batch(number + 1, (t_ms + AHEAD_MS) * 1000, 16_667, 0, False, changes)
        rig.send(t_ms + 5 if number < 120 else 10_100, BATCH, encode_batch(batch))
    assert (moves(rig), len(rig.of(feed.ObjectAdded)), is_warned(rig)) == (4096 + 599 * 50, 4096, False)


def test_the_backlog_of_an_app_that_was_started_before_the_service_passes_whole():
    rig = Rig().connect(t_ms=100_000)
    for number in range(600):
        rig.send(100_010, BATCH, rig.batch(90_000 + 16 * number, *[ball(number / 1000)] * 20))
    assert (moves(rig), is_warned(rig)) == (600 * 20, False)


def upload_for(rig, t_ms, assets):
    """Answers each Want at once."""
    rig.at(t_ms)
    while want := next((item for item in rig.of(ToShim) if item.kind == WANT), None):
        rig.said.remove(want)
        name = want.body[:16]
        rig.send(t_ms, CHUNK, struct.pack("<16sII", name, len(assets[name]), 0) + assets[name])


@pytest.mark.parametrize("replaces", [True, False])
def test_a_first_upload_passes_at_once_and_later_ones_are_slowed(rig, replaces):
    meshes = [bytes(9) + bytes([number]) * (MB // 2) for number in range(80)]
    assets = {name_of(mesh): mesh for mesh in meshes}
    if not replaces:
        rig.roster.set_recording(True)
    things = {1: ball(0)} | {2 + number: part("Rock", meshes[number]) for number in range(40)}
    for step in range(41):
        t_ms = 100 + (2000 + 100 * step) * bool(step)
        if step:
            things[100 + step] = part("Rock", meshes[39 + step])
        if step and replaces:
            del things[1 + step]
        rig.send(t_ms + 5, BATCH, encode_batch(rig.batcher.sample((t_ms + AHEAD_MS) * 1000, 0, things)))
        upload_for(rig, t_ms + 10, assets)
        assert step or (len(rig.of(feed.Asset)), is_warned(rig)) == (40, False)
    assert (20 + 2 < megabytes(rig) < 20 + 2.5 + 0.4 * 6.2, is_warned(rig)) == (True, True)


def test_a_studio_that_fell_behind_a_full_feed_ends_with_the_true_state(monkeypatch):
    small_feed = "import nreal_observer.bridge.relay.process as process\nprocess.FEED_BACKLOG = 10\n"
    monkeypatch.setattr(relay_support, "RUN", small_feed + relay_support.RUN)
    with closing(RelayProcess()) as relay, closing(Watcher(relay.ports.feed_port, queue=10)) as studio:
        glasses = Glasses(relay.ports.sharing_port)
        gone, hidden = glasses.create("Gone"), glasses.create("Hidden")
        for thing in (gone, hidden):
            glasses.move(thing, (0, 0, 0))
        studio.until(lambda placed: glasses.send(111) or len(placed) == 2)

        def fill(_):
            """Many headsets together, as one alone would meet its own limit first."""
            for flooder, thing in flooders:
                flooder.socket.sendall(frame(1100, struct.pack("<ii", 1, thing) + bytes(30_000)) * 2)
            return True

        flooders = [(one, one.create("Filler")) for one in (Glasses(relay.ports.sharing_port) for _ in range(6))]
        relay.status_when(lambda status: status.feed_dropped or not fill(status))
        late = glasses.create("Late")
        glasses.move(late, (1, 2, 0))
        glasses.send(1100, rpc(late, "Open"))
        glasses.send(1044, field(1, gone))
        relay.request(SetHidden(hidden, True))
        relay.status_when(lambda status: {one.key: one.hidden for one in status.objects}.get("Hidden"))
        placed = studio.until(lambda placed: glasses.send(111) or list(placed) == ["Late"])
        assert placed["Late"].pose.position == pytest.approx((1, 2, 0))
        studio.until(lambda _: [called.name for called in studio.of(feed.Called)] == ["Open"])
