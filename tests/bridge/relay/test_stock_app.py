"""From Sharing's events to what the studio would draw, through the feed's own encoding."""

import math
import struct

import pytest

from nreal_observer.bridge import bus
from nreal_observer.bridge.ipc.events import Notice
from nreal_observer.bridge.relay.sessions import Sessions
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.scene.styles import ObjectStyle
from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.sharing import events
from support.wire import transform

MS = 1_000_000


class World:
    def __init__(self, key="Ball", fields=("transform",)):
        self.roster = Sessions(Scene(objects={"Ball": ObjectStyle(fields, "sphere")}))
        self.at(1, events.Joined("a", "10.0.0.2"), events.NetObjectCreated("a", 5, key))

    def at(self, t_ms, *happenings):
        for event in happenings:
            self.roster.handle(t_ms * MS, event)

    def move(self, t_ms, x):
        self.at(t_ms, events.NetObjectValues(5, transform((x, 0, 0))))

    def said(self, kind):
        return [item for item in self.roster.outgoing if isinstance(item, kind)]

    def notices(self):
        return " ".join(notice.text for notice in self.said(Notice))

    def drawn_at(self, t_ms):
        """As a picture would have it that is composed 50 ms after its capture."""
        state = WorldState()
        for entry in (entry for entry in self.said(feed.Entry) if entry.t_ns <= (t_ms + 50) * MS):
            state.apply(feed.decode_entry(feed.encode_entry(entry)))
        state.forget_before(t_ms * MS)
        return [round(placed.pose.position[0], 6) for placed in WorldPredictor(state).sample(t_ms * MS).placements]


def test_a_picture_gets_the_scene_of_its_own_time_not_the_newest():
    world = World()
    for t_ms, x in ((100, 1), (140, 2), (180, 2.5), (200, 3)):
        world.move(t_ms, x)
    world.at(200, events.NetObjectDestroyed(5), events.Left("a", "gone"))
    assert [world.drawn_at(t_ms) for t_ms in (99, 110, 190, 200)] == [[], [1.25], [2.75], []]


def test_an_object_that_is_sent_only_when_it_moves_stays_put_and_does_not_glide():
    world = World()
    world.move(100, 1)
    world.at(1000, events.HeartbeatReceived("a"))
    world.move(2000, 2)
    assert [world.drawn_at(t_ms) for t_ms in (1500, 1990, 2100)] == [[1], [1], [2]]


def test_a_silent_headsets_content_is_hidden_until_it_is_heard_again():
    world = World()
    world.move(100, 1)
    for t_ms in (1000, 1100, 3000):
        world.roster.tick(t_ms * MS)
    world.at(4000, events.HeartbeatReceived("a"))
    assert [world.drawn_at(t_ms) for t_ms in (1000, 3500, 4500)] == [[1], [], [1]]
    assert "not responding" in world.notices()


def test_nothing_is_blended_across_a_reconnect():
    world = World()
    world.move(100, 1)
    world.at(120, events.Joined("a", "10.0.0.2"))
    world.move(140, 9)
    assert [world.drawn_at(t_ms) for t_ms in (130, 140)] == [[], [9]]


@pytest.mark.parametrize("key", ["Ball", "Unlisted"])
@pytest.mark.parametrize(
    "data",
    [transform((9, 0, 0), (0, 0, 0, 0)), transform((math.nan, 0, 0)), transform((9, 0, 0), (math.inf, 0, 0, 1)), b"x"],
)
def test_unsound_poses_reach_neither_the_picture_nor_the_bus(key, data):
    world = World(key)
    world.move(100, 1)
    for t_ms in range(110, 140):
        world.at(t_ms, events.NetObjectValues(5, data))
    assert world.drawn_at(135) == [1]
    assert len(world.said(bus.Poses)) == 1
    assert world.notices().count("Check") == 1


def test_an_unlisted_key_is_tried_as_a_transform_and_named():
    world = World("Mystery\x1b[2J")
    world.at(100, events.NetObjectValues(5, transform((3, 0, 0)) + b"more"))
    world.at(110, events.NetObjectValues(5, struct.pack("<7f", *range(7))))  # numbers, but no transform
    assert world.drawn_at(110) == [3]
    assert "no model for 'Mystery?[2J'" in world.notices()


def test_a_layout_longer_than_the_values_is_named_and_the_pose_still_used():
    world = World(fields=("transform", "int"))
    world.move(100, 1)
    assert world.drawn_at(100) == [1]
    assert "end before field 2 (int)" in world.notices()


def test_one_address_is_one_headset_except_on_loopback():
    world = World()
    world.at(
        2,
        *(events.Joined(guid, address) for guid, address in zip("bcd", ["10.0.0.2"] + ["127.0.0.1"] * 2, strict=True)),
    )
    world.at(3, events.Left("b", "gone"))
    assert [headset.name for headset in world.roster.status(4 * MS, {}).headsets] == [
        "10.0.0.2",
        "127.0.0.1",
        "127.0.0.1#2",
    ]


def test_a_restarted_app_does_not_bring_back_the_objects_of_its_dead_connection():
    world = World()
    world.move(100, 1)
    world.roster.tick(3000 * MS)
    world.at(
        4000,
        events.Joined("b", "10.0.0.2"),
        events.NetObjectCreated("b", 6, "Ball"),
        events.NetObjectValues(6, transform((2, 0, 0))),
    )
    assert world.drawn_at(4100) == [2]


def test_a_streaming_headset_is_delayed_after_half_a_second_and_not_responding_after_one():
    world = World()
    for index in range(31):
        world.move(100 + 40 * index + 3 * (index % 2), 0)
    assert [world.roster.status((1300 + ms) * MS, {}).headsets[0].link for ms in (499, 500, 1000)] == [
        "ok",
        "delayed",
        "not responding",
    ]
    (headset,) = world.roster.status(1300 * MS, {"a": 4.5}).headsets
    assert (headset.rate_hz, headset.jitter_ms, headset.ping_ms) == pytest.approx((25, 3, 4.5))


def test_a_headset_with_nothing_to_send_is_judged_by_its_heartbeat():
    world = World()
    world.at(1000, events.HeartbeatReceived("a"))
    assert [world.roster.status(ms * MS, {}).headsets[0].link for ms in (2100, 2600, 3100)] == [
        "ok",
        "delayed",
        "not responding",
    ]


@pytest.mark.parametrize("last_value_ms", [1010, 1500, 1990])
def test_a_headset_that_stops_sending_values_but_keeps_its_heartbeat_is_still_responding(last_value_ms):
    world = World()
    for t_ms in range(1000, 7000, 10):
        if t_ms in (1000, 2080, 3160, 4240):  # each is a little late
            world.at(t_ms, events.HeartbeatReceived("a"))
        if 1000 < t_ms <= last_value_ms:
            world.move(t_ms, 0)
        world.roster.tick(t_ms * MS)
        assert (world.roster.status(t_ms * MS, {}).headsets[0].link == "not responding") == (t_ms >= 6240)


def test_a_measured_alignment_holds_from_its_time_under_any_nudge_until_the_app_restarts():
    world = World()
    world.move(100, 1)
    number = world.said(feed.WorldAligned)[0].world
    world.roster.set_alignment(150 * MS, number + 100, Pose((9, 0, 0)))  # one that has gone
    world.roster.set_alignment(200 * MS, number, Pose((2, 0, 0)))
    world.roster.set_nudges(300 * MS, {"10.0.0.2": Nudge(x=0.5)})
    world.roster.set_nudges(400 * MS, {})
    assert [world.drawn_at(t_ms) for t_ms in (190, 250, 350, 450)] == [[1], [3], [3.5], [3]]
    assert world.roster.status(450 * MS, {}).headsets[0].aligned

    # The old connection has not been closed, so this is the same headset.
    world.at(5000, events.Joined("b", "10.0.0.2"), events.NetObjectCreated("b", 6, "Ball"))
    world.at(5000, events.NetObjectValues(6, transform((1, 0, 0))))
    assert (world.drawn_at(5100), world.roster.status(5100 * MS, {}).headsets[0].aligned) == ([1], False)


def test_values_beyond_a_pose_and_calls_from_either_side_reach_the_feed():
    world, more = World(), transform((2, 0, 0)) + b"more"
    world.move(100, 1)
    world.at(200, events.NetObjectValues(5, more), events.RpcSent("a", 5, "Open"))
    world.move(300, 3)
    world.roster.call(400 * MS, "10.0.0.2", 5, "Close")
    world.roster.call(500 * MS, "10.0.0.2", 6, "Nothing has this id")
    assert world.said(feed.ValuesSent) == [feed.ValuesSent(200 * MS, 5, more)]
    assert world.said(feed.Called) == [feed.Called(200 * MS, 5, "Open"), feed.Called(400 * MS, 5, "Close")]


def test_an_edited_scene_gives_a_resting_object_its_fields_model_and_alignment():
    world = World("Box")
    world.at(100, events.NetObjectValues(5, struct.pack("<i", 42) + transform((1, 2, 3), (0, 0.6, 0, -0.8))))
    assert (world.drawn_at(120), world.roster.status(120 * MS, {}).objects[0].has_model) == ([], False)

    scene = Scene(objects={"Box": ObjectStyle(("int", "transform"), "cube")}, common_alignment=Pose((3, 0, 0)))
    world.roster.set_scene(200 * MS, scene)
    status = world.roster.status(250 * MS, {})
    assert (status.objects[0].has_model, status.objects[0].values[0], status.headsets[0].aligned) == (True, 42, True)
    assert (world.drawn_at(250), world.said(bus.Values)[-1].values[0]) == ([4], 42)
    world.at(260, events.NetObjectCreated("a", 6, "Box"))
    assert world.roster.status(270 * MS, {}).objects[1].has_model

    world.roster.set_scene(300 * MS, Scene(objects=scene.objects))
    assert (world.drawn_at(350), world.roster.status(350 * MS, {}).headsets[0].aligned) == ([1], False)


def test_hiding_and_nudging_apply_from_their_own_time():
    world = World()
    world.move(100, 1)
    world.roster.set_hidden(200 * MS, 5, True)
    world.roster.set_hidden(300 * MS, 5, False)
    world.roster.set_nudges(400 * MS, {"10.0.0.2": Nudge(x=0.5).then(Nudge(yaw=180))})
    assert [world.drawn_at(t_ms) for t_ms in (150, 250, 350, 450)] == [[1], [], [1], [-1.5]]
