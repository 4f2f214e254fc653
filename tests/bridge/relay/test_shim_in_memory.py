"""A shim's frames through the relay's logic and onto the world. Its clock is 7 s ahead of ours."""

import random
import struct

import numpy as np
import pytest
from msgspec import structs

from nreal_observer.bridge import bus
from nreal_observer.bridge.ipc.events import Notice
from nreal_observer.bridge.ipc.settings import CameraChoice, Settings
from nreal_observer.bridge.relay.outbox import ToShim
from nreal_observer.bridge.studio.run_window import RunWindow
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.sharing import events
from nreal_observer.devices.shim.batches import Declaration, PartLook
from nreal_observer.devices.simulator.batcher import SimulatedObject
from support.shim_rig import ACK, AHEAD_MS, BATCH, GOODBYE, MS, SIGHTING, Rig, ball, part
from support.wire import transform


def stateless(placements):
    """Takes out each placement's view of its own world, so that those of two worlds can be compared."""
    return [structs.replace(one, state=None, parts=one.parts and stateless(one.parts)) for one in placements]


@pytest.fixture
def rig():
    return Rig().connect()


def test_poses_blend_but_flags_scale_and_colour_change_at_their_own_instant(rig):
    rig.frame(100, ball(0))
    rig.frame(120, ball(0.02, flags=0x8000_0003, scale=(2, 2, 2), color=(1, 2, 3, 4)))
    rig.frame(140, ball(0.04, flags=0))
    (before,), (after,) = rig.placed(119), rig.placed(120)
    assert (before.pose.position[0], before.flags, before.scale) == (pytest.approx(0.019), 1, (1, 1, 1))
    assert (after.flags, after.scale, after.color) == (0x8000_0003, (2, 2, 2), (1, 2, 3, 4))
    assert rig.placed(140) == []
    assert [(poses.t_ns / MS, poses.objects[0].flags) for poses in rig.of(bus.Poses)] == [
        (100, 1),
        (120, 0x8000_0003),
        (140, 0),
    ]


def test_samples_that_are_stamped_ahead_for_the_display_do_not_outlast_a_goodbye(rig):
    for t_ms in (140, 160, 180):
        rig.send(t_ms - 40, BATCH, rig.batch(t_ms, ball(t_ms / 1000)))
    assert rig.xs(150) == [[0.15]]
    rig.send(145, GOODBYE)
    rig.at(146, events.Left("shim", "it closed"))
    assert rig.xs(185, 200, 400) == [[], [], []]


def test_an_object_that_rested_does_not_creep_and_one_that_teleports_does_not_glide(rig):
    for t_ms in range(100, 1000, 20):
        rig.frame(t_ms, ball(0))
    rig.frame(1000, ball(0.02))
    rig.frame(1020, ball(0.5, flags=9))
    assert rig.xs(500, 980, 990, 1019, 1020) == [[0], [0], [0.01], [0.02], [0.5]]


@pytest.mark.parametrize("seed", range(5))
def test_any_order_of_arrival_with_duplicates_gives_the_same_history(seed):
    def played(arrange):
        rig = Rig().connect()
        bodies = []
        for step in range(60):
            things = [
                ball(
                    min(step, 20) / 100 + max(step - 40, 0) / 50, flags=1 | step // 7 << 16, scale=(1 + step // 25,) * 3
                )
            ]
            bodies.append(
                rig.batch(100 + 20 * step, *things, *[ball(-step / 100)] * (10 < step < 30), epoch=step // 50)
            )
        rig.sight(50, 1)
        for index, body in enumerate(arrange([body for body in bodies if body])):
            rig.send(1400 + index, BATCH, body)
        for object_id in {one.id for poses in rig.of(bus.Poses) for one in poses.objects}:
            times = [poses.t_ns for poses in rig.of(bus.Poses) if any(one.id == object_id for one in poses.objects)]
            assert times == sorted(set(times))
        return [sorted(stateless(rig.placed(t_ms)), key=lambda one: one.pose.position) for t_ms in range(90, 1280, 7)]

    in_order = played(list)
    assert {len(placed) for placed in in_order} == {0, 1, 2}
    assert played(lambda bodies: random.Random(seed).sample(bodies * 2, 2 * len(bodies))) == in_order


def test_late_samples_are_guessed_with_damping_and_then_the_object_fades(rig):
    for t_ms in range(100, 520, 20):
        rig.frame(t_ms, ball(t_ms / 1000))  # 1 m/s
    assert rig.xs(520)[0][0] == pytest.approx(0.52, abs=0.002)
    assert 0.6 < rig.xs(1490)[0][0] < 0.75
    assert [one.opacity for t_ms in (1500, 1650, 1800) for one in rig.placed(t_ms)] == pytest.approx([1, 0.5])
    rig.at(1600)
    assert "fades out" in rig.of(Notice)[-1].text


def test_a_wrong_guess_is_corrected_smoothly_and_completely(rig):
    def x_at(t_ms):
        return min(t_ms, 1000 - t_ms) / 1000  # it turns round just as the link stalls

    shown, held = [], []
    for t_ms in range(100, 1400, 20):
        held.append(rig.batch(t_ms, ball(x_at(t_ms))))
        while held and not 500 < t_ms < 660:
            rig.send(t_ms + 5, BATCH, held.pop(0))
        shown += rig.xs(t_ms - 10)[0]
    assert max(shown) > 0.58  # the guess was 25 cm out
    assert np.abs(np.diff(shown)).max() < 0.1
    assert shown[-1] == pytest.approx(x_at(1370), abs=2e-4)


def test_the_wait_for_poses_follows_the_link_and_ends_when_they_come():
    def delay_ms(lateness_ms):
        rig = Rig().connect()
        for t_ms in range(100, 1000, 20):
            rig.send(t_ms + lateness_ms, BATCH, rig.batch(t_ms, ball(t_ms / 1000)))
        assert rig.world.delay_for(979 * MS) == rig.world.delay_for(3000 * MS) == 0
        return rig.world.delay_for(990 * MS) / MS

    assert [delay_ms(lateness_ms) for lateness_ms in (5, 60, 400)] == [30, 85, 150]


def test_a_recentre_cuts_and_asks_for_a_new_sighting(rig):
    rig.sight(50, 1)
    rig.frame(100, ball(1.5))
    rig.frame(120, ball(0.1), epoch=1)
    rig.at(300)
    assert rig.xs(110, 119, 120) == [[0.5], [0.5], [0.1]]
    assert struct.unpack("<I?", [sent for sent in rig.of(ToShim) if sent.kind == ACK][-1].body) == (2, True)
    rig.sight(310, -0.4, epoch=1)
    assert rig.xs(320) == [[0.5]]
    assert [state.aligned for state in rig.of(bus.Headset)] == [False, True, False, True]


@pytest.mark.parametrize("stock_comes_first", [False, True])
def test_stock_objects_of_the_same_device_share_its_name_and_alignment(stock_comes_first):
    rig, stock = Rig(), [events.Joined("stock", "10.0.0.2"), events.NetObjectCreated("stock", 5, "Cube")]
    rig.at(1, *stock * stock_comes_first)
    rig.connect().sight(50, 1)
    rig.at(60, *stock * (not stock_comes_first))
    rig.at(100, events.NetObjectValues(5, transform((1.25, 0, 0))))
    assert rig.xs(100) == [[0.25]]
    assert [headset.name for headset in rig.roster.status(100 * MS, {}).headsets] == ["light"]
    assert rig.of(bus.Poses)[-1].headset == "light"


@pytest.mark.parametrize(("how", "removed"), [("returns", 0), ("restarts", 1), ("says goodbye", 1), ("stays away", 1)])
def test_objects_and_alignment_outlast_a_connection_but_not_a_run(rig, how, removed):
    rig.sight(50, 1)
    rig.frame(100, ball(1.5))
    if how == "says goodbye":
        rig.send(150, GOODBYE)
    rig.at(200, events.Left("shim", "gone"))
    if how == "stays away":
        rig.at(301_000)
    elif how != "says goodbye":
        rig.connect(300, run=1 + removed)
    assert len(rig.of(bus.Removed)) == removed
    assert any(headset.aligned for headset in rig.roster.status(400 * MS, {}).headsets) == (not removed)


@pytest.mark.parametrize("kind", range(20003, 20010))
@pytest.mark.parametrize("body", [b"", b"\xff" * 7, b"\xff" * 38, b"\x01" * 60], ids=len)
def test_a_bad_frame_costs_only_itself(rig, kind, body):
    rig.send(50, kind, body)
    rig.frame(100, ball(1))
    assert rig.xs(100) == [[1]]


def test_a_late_batch_cannot_bring_back_what_a_key_batch_left_out(rig):
    first, spawned = rig.batch(100, ball(0)), rig.batch(120, ball(0), ball(5))
    rig.batcher.wants_key = True
    for t_ms, body in ((200, first), (201, rig.batch(140, ball(0))), (202, spawned)):
        rig.send(t_ms, BATCH, body)
    assert rig.xs(130, 150) == [[0, 5], [0]]
    assert len(rig.of(bus.Created)) == 1


def test_a_sighting_counts_from_when_it_was_made_not_from_when_it_came(rig):
    rig.frame(50, ball(1.5))
    rig.send(400, SIGHTING, struct.pack("<QH7f", (100 + AHEAD_MS) * 1000, 0, 1, 0, 0, 0, 0, 0, 1))
    rig.send(401, BATCH, rig.batch(200, ball(1.6)))
    rows = [row for entry in rig.of(feed.Sampled) for row in rig.world.rows_of(entry)]
    assert [(round(row.pose.position[0], 4), row.is_aligned) for row in rows] == [(1.5, False), (0.6, True)]


def test_an_object_that_loses_its_last_part_does_not_become_a_placeholder(rig):
    rig.frame(100, ball(0), SimulatedObject(Declaration("Part", 1, PartLook(0, bytes(range(16)))), Pose()))
    for t_ms in range(200, 5000, 100):
        rig.frame(t_ms, ball(0))
    rig.world.forget_before(4800 * MS)
    assert [one.parts for one in rig.placed(4800)] == [()]


def test_an_origin_that_never_stops_jumping_is_mentioned_once_and_its_worlds_forgotten(rig):
    rig.sight(50, 1)
    for epoch in range(1, 300):
        rig.frame(100 * epoch, ball(0), epoch=epoch)
    rig.world.forget_before(29_900 * MS)
    assert sum("has jumped" in notice.text for notice in rig.of(Notice)) == 1
    assert rig.world.anchor_from_world(rig.of(feed.WorldAligned)[0].world, 60 * MS) is None


@pytest.mark.parametrize("has_closed", [True, False])
def test_a_stock_app_does_not_inherit_the_alignment_of_a_shim_that_has_gone(rig, has_closed):
    rig.sight(50, 1)
    rig.at(100, *[events.Left("shim", "killed")] * has_closed)
    rig.at(200 if has_closed else 4000, events.Joined("stock", "10.0.0.2"))
    assert [(one.name, one.aligned) for one in rig.status(4000).headsets][-1] == ("10.0.0.2", False)


def test_a_measured_alignment_needs_no_sighting_outranks_one_and_ends_with_its_world(rig):
    def wants_sighting(t_ms):
        rig.at(t_ms)
        wanted = bool([sent for sent in rig.of(ToShim) if sent.kind == ACK][-1].body[4])
        (headset,) = rig.status(t_ms).headsets
        assert (headset.shim.needs_sighting, headset.aligned) == (wanted, not wanted)
        return wanted

    rig.frame(100, ball(1))
    assert wants_sighting(200)
    rig.roster.set_alignment(210 * MS, rig.of(feed.WorldAligned)[0].world, Pose((2, 0, 0)))
    assert not wants_sighting(300)
    rig.at(310, events.Joined("stock", "10.0.0.2"))
    rig.send(315, SIGHTING, struct.pack("<QH7f", (315 + AHEAD_MS) * 1000, 0, 0, 0, 0, 0.7, 0, 0, 0.7))  # on a wall
    rig.sight(320, 5)
    rig.frame(330, ball(1.1))
    assert (rig.xs(330), [notice for notice in rig.of(Notice) if notice.is_warning]) == ([[3.1]], [])
    rig.frame(400, ball(1), epoch=1)
    assert (wants_sighting(500), rig.xs(400)) == (True, [[1]])


def test_an_event_is_passed_on_once_at_its_true_time(rig):
    rig.frame(100, ball(0))
    late = rig.batch(120, ball(0, event="Open"))
    for t_ms in (400, 410):
        rig.send(t_ms, BATCH, late)
    (created,) = rig.of(bus.Created)
    assert rig.of(feed.Called) == [feed.Called(120 * MS, created.id, "Open")]
    assert rig.of(bus.Rpc) == [bus.Rpc("light", 120 * MS, created.id, "Ball", "Open")]
    assert [(call.name, call.seconds_ago) for call in rig.status(1120).objects[0].rpcs] == [("Open", 1)]


def test_the_current_state_gives_a_new_studio_the_picture_that_the_old_one_has(rig):
    rig.at(20, events.Joined("stock", "10.0.0.3"), events.NetObjectCreated("stock", 5, "Cube"))
    rig.at(30, events.NetObjectValues(5, transform((4, 0, 0)) + b"more"), events.RpcSent("stock", 5, "Spin"))
    rig.sight(50, 1)
    things = [ball(1.5, scale=(2, 2, 2), color=(1, 2, 3, 4), event="Open"), part("Lid", b"mesh"), ball(7)]
    rig.frame(100, *things)
    rig.upload(200, b"mesh")
    rig.roster.set_hidden(210 * MS, rig.of(bus.Created)[-1].id, True)
    rig.at(300, events.HeartbeatReceived("stock"))

    state = [entry for entry in rig.roster.current_state() if isinstance(entry, feed.Entry)]
    fresh = WorldState()
    for entry in state:
        fresh.apply(feed.decode_entry(feed.encode_entry(entry)))
    assert [(one.key, one.pose.position[0], len(one.parts or ())) for one in rig.placed(400)] == [
        ("Cube", 4, 0),
        ("Ball", 0.5, 1),
    ]
    assert stateless(WorldPredictor(fresh).sample(400 * MS).placements) == stateless(rig.placed(400))
    assert fresh.assets == rig.world.assets
    for kind, count in ((feed.Called, 2), (feed.ValuesSent, 1)):
        assert [entry for entry in state if isinstance(entry, kind)] == rig.of(kind)
        assert len(rig.of(kind)) == count


def test_waiting_for_a_headset_lasts_until_its_meshes_come_and_admits_no_earlier_picture(rig):
    schedule, mesh = RunWindow(Settings((CameraChoice("0"),), wait_for_headset=True)), bytes(range(16))
    rig.frame(100, ball(0), SimulatedObject(Declaration("Part", 1, PartLook(0, mesh)), Pose()))
    schedule.poll(rig.world, 900 * MS)
    assert schedule.is_waiting(900 * MS)
    rig.world.apply(feed.Asset(950 * MS, mesh, b"mesh"))
    schedule.poll(rig.world, 1000 * MS)
    assert not schedule.is_waiting(1000 * MS)
    for t_ms in (50, 1010, 1040):
        schedule.begins_at(t_ms * MS)
    assert schedule.began_ns == 1010 * MS
