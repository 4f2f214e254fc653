"""What does the Unity layer put on the wire, for a given scene?"""

import hashlib
import itertools
import math
import re
import struct

import pytest

from support import shim_listener as wire
from support.service import wait_until
from support.shim_listener import GRABBED, LOST, PINCHING, TELEPORTED, VISIBLE

TURNED_RIGHT = "0,0.70710678,0,0.70710678"
BOTH_SDKS = pytest.mark.parametrize("sdk", ["1.2", "2.x"])


@pytest.fixture
def sdk():
    return "2.x"


@pytest.fixture
def app(launch, listener, sdk):
    app = launch(sdk)
    app.do(f"Connect {listener.address}")
    listener.until("head")
    return app


@BOTH_SDKS
def test_the_head_and_the_controller_carry_their_flags(app, listener):
    app.do("Move Wearer 0,0.1,0", "Spawn Wand", "Move Wand 0.2,1,0.3", "Hold Wand", "Press 17")
    listener.until("head", position=(0, 0.1, 0), flags=VISIBLE)
    listener.until("controller.right", position=(0.2, 1, 0.3), flags=VISIBLE | 1 << 4 | 1 << 8)
    app.do("LoseTracking")
    listener.until("head", flags=VISIBLE | LOST)
    assert set(listener.living()) == {"head", "controller.right"}


@pytest.mark.parametrize("sdk", ["1.9.3", "2.x"])
def test_a_hand_has_23_joints_and_hides_where_it_was_lost(app, listener):
    app.do("PinchLeft true")
    listener.until("hand.left.wrist", position=(0, 1, 0), flags=VISIBLE | PINCHING)
    assert len(listener.living()) == 1 + 23
    app.do("PinchLeft false")
    listener.until("hand.left.pinkytip", position=(0.22, 1, 0), flags=LOST)


def test_an_object_spawned_later_is_followed_until_it_is_destroyed(app, listener):
    name = "Ball(Clone)"
    app.do(f"Spawn {name}", f"AddTriangle {name}", f"Tag {name}", f"Resize {name} 1,2,3", "Spawn Head", "Tag Head")
    listener.until("Ball", scale=(1, 2, 3), color=(255, 255, 255, 255), flags=VISIBLE)
    listener.until("Ball/Ball", position=(0, 0, 0), scale=(1, 2, 3))
    app.do(f"Grab {name}", f"Paint {name} 1,0.2,0,1")
    listener.until("Ball", color=(255, 51, 0, 255), flags=VISIBLE | GRABBED)
    app.do(f"Tint {name} 0,0,1,1", f"Show {name} false")
    listener.until("Ball", color=(0, 0, 255, 255), flags=GRABBED)
    app.do(f"Destroy {name}")
    wait_until(lambda: set(listener.living()) == {"head", "Head object"})


def test_a_long_key_is_cut_between_two_characters(app, listener):
    app.do("Spawn Ball", "Tag Ball", "GiveEuroKey Ball 100")
    listener.until("€" * 42)


def test_children_that_move_appear_and_vanish_are_followed(app, listener):
    app.do("Spawn Box", "Tag Box", "Move Box 5,0,0", f"Turn Box {TURNED_RIGHT}", "Resize Box 2,2,2")
    app.do("Spawn Lid Box", "AddTriangle Lid", "Move Lid 0.1,0.2,0.3", "Resize Lid 1,3,1")
    lid = listener.until(
        "Box/Lid", position=(0.2, 0.4, 0.6), scale=(2, 6, 2), material=wire.BLACK_IS_CLEAR, texture=bytes(16)
    )
    app.do("Move Lid 0,1,0", "Show Lid false", "Spawn Toy Box", "AddTriangle Toy", "Tag Toy")
    listener.until("Box/Lid", id=lid["id"], position=(0, 2, 0), flags=0)
    listener.until("Toy/Toy", mesh=lid["mesh"])  # another Mesh, with the same content
    app.do("Shade Lid Unlit/Color")
    assert listener.until("Box/Lid", material=wire.BLACK_IS_CLEAR | wire.UNLIT)["id"] != lid["id"]
    app.do("DestroyRenderer Lid")
    wait_until(lambda: set(listener.living()) == {"head", "Box", "Toy", "Toy/Toy"})


def test_a_rigid_child_costs_nothing_while_its_parent_turns(app, listener):
    app.do("Spawn Box", "Tag Box", "Move Box 50,0,0")
    app.do("Spawn Lid Box", "AddTriangle Lid", "Move Lid 0.00005,0.12345,0.3")  # on the edge of two steps
    lid = listener.until("Box/Lid")["id"]
    for step in range(1, 21):
        app.do(f"Turn Box 0,{math.sin(step)},0,{math.cos(step)}")
    app.do("Move Box 50,1,0")
    listener.until("Box", position=(50, 1, 0))
    assert sum(lid in batch.samples for batch in listener.batches() if not batch.is_key) <= 1
    assert 19 + 23 in map(len, listener.bodies(wire.BATCH))  # the batch's header, and one moving object


def test_a_skin_is_baked_once_with_its_scale_and_only_the_finest_level_is_sent(app, listener):
    app.do("Spawn Cat", "AddSkin Cat", "Resize Cat 2,2,2", "Tag Cat")
    mesh = listener.until("Cat/Cat", scale=(1, 1, 1))["mesh"]
    content = listener.download(mesh)
    assert content == struct.pack("<IIB9f3I", 3, 3, 0, *(0, 0, 0, 0, 2, 0, 2, 0, 0), 0, 1, 2)
    assert hashlib.sha256(content).digest()[:16] == mesh
    assert listener.download(bytes(range(16))) == b""
    app.do("Resize Cat 4,4,4")
    listener.until("Cat/Cat", scale=(2, 2, 2), mesh=mesh)

    levels = ["Spawn Fine Cat", "AddTriangle Fine", "Spawn Coarse Cat", "AddTriangle Coarse"]
    app.do(*levels, "AddLevels Cat Fine Coarse", "Spawn Last Cat", "AddTriangle Last")
    for key in ("Cat/Fine", "Cat/Last"):  # which are encoded on other threads, and may finish in either order
        listener.until(key)
    app.do("RunFrames 2")
    assert "Cat/Coarse" not in listener.living()


def test_a_bad_pose_is_never_sent(app, listener):
    app.do("Spawn Ball", "Tag Ball", "Move Ball 1,2,3")
    good = listener.until("Ball", flags=VISIBLE)
    for bad in ("Move Ball NaN,0,0", "Turn Ball 0,0,0,0", "Turn Ball NaN,0,0,1", "Resize Ball 1,Infinity,1"):
        app.do(bad)
        listener.until("Ball", flags=LOST, position=(1, 2, 3), rotation=good["rotation"], scale=(1, 1, 1))
        app.do("Move Ball 1,2,3", "Turn Ball 0,0,0,5", "Resize Ball 1,1,1")
        listener.until("Ball", flags=VISIBLE, rotation=good["rotation"])


def test_fast_frames_are_capped_without_losing_a_teleport(app, listener):
    app.do("SetPause 1", "Spawn Ball", "Tag Ball", "Spawn Mover", "Tag Mover", "March Mover")
    ball = listener.until("Ball", flags=VISIBLE)["id"]
    for x in range(1, 11):
        app.do(f"Move Ball {x},0,0", "Teleport Ball")
        listener.until("Ball", position=(x, 0, 0), flags=VISIBLE)
    batches = listener.batches()
    samples = [batch.samples[ball] for batch in batches if ball in batch.samples]
    assert [sample["position"][0] for sample in samples if sample["flags"] & TELEPORTED] == list(range(11))
    assert all(later.time - earlier.time > 9 * 16_000 for earlier, later in zip(batches, batches[10:], strict=False))


@pytest.mark.parametrize(
    ("sdk", "jumps"),
    [("1.2", ["ReportRecenter", "Pause true;Pause false", "UseRig;Move Rig 0,0,0.01"]), ("2.x", ["ResetWorld"])],
)
def test_each_jump_of_the_origin_begins_an_epoch_with_a_key_batch(app, listener, jumps):
    for epoch, jump in enumerate(jumps, 1):
        app.do("Pause false", f"Move Wearer 0,{0.1 * epoch},0", "RunFrames 2")  # neither of which is one
        app.do(jump)
        wait_until(lambda epoch=epoch: listener.batches()[-1].epoch == epoch, jump)
    app.do("Spawn Last", "Tag Last")
    listener.until("Last")
    epochs = [list(group) for _, group in itertools.groupby(listener.batches(), lambda batch: batch.epoch)]
    assert [batches[0].is_key for batches in epochs] == [1] * (len(jumps) + 1)


@pytest.mark.realtime
def test_a_leap_of_the_head_counts_as_a_recentre(app, listener):
    """The shim ignores a leap in a frame that took over 0.1 s, so a stall of the machine fails this."""
    app.do("RunFrames 2")
    assert listener.batches()[-1].epoch == 0
    app.do("Move Wearer 3,0,0")
    listener.until("head", position=(3, 0, 0))
    assert listener.batches()[-1].epoch == 1


@pytest.mark.realtime
def test_a_gliding_rig_begins_two_epochs_and_nothing_is_sighted_between_them(app, listener):
    app.do("UseRig", "GlideRig 40", "RunFrames 2", "SeePicture 0,-1,2 0,0,0,1")
    sighting = wait_until(lambda: listener.bodies(wire.SIGHTING))[0]
    assert struct.unpack_from("<QHf", sighting)[1:] == pytest.approx((2, 0.4), abs=1e-4)
    wait_until(lambda: listener.batches()[-1].epoch == 2)  # a sighting goes ahead of the batches that wait
    assert sorted({batch.epoch for batch in listener.batches() if batch.is_key} - {0}) == [1, 2]
    listener.until_note("rig's parent moves")


@pytest.mark.parametrize("sdk", ["2.x", "2.x without the symbols"])
def test_the_rig_is_not_applied_to_a_sighting_that_the_sdk_has_put_in_the_world(launch, listener, sdk):
    rig = ["UseRig", "Move Rig 1,0,0", f"Turn Rig {TURNED_RIGHT}"]
    launch(sdk).do(*rig, "SeePicture 0,-1,2 0,0,0,1", f"Connect {listener.address}")
    sighting = wait_until(lambda: listener.bodies(wire.SIGHTING))[0]
    assert struct.unpack_from("<QH7f", sighting)[2:] == pytest.approx((3, -1, 0, 0, 0.7071, 0, 0.7071), abs=1e-4)


@pytest.mark.parametrize("sdk", ["1.2"])
@pytest.mark.realtime
def test_sightings_are_in_the_world_and_a_remembered_one_does_not_cross_a_recentre(app, listener):
    def sightings():
        return [struct.unpack_from("<QH7f", body)[1:] for body in listener.bodies(wire.SIGHTING)]

    app.do("UseRig", "Move Rig 1,0,0", f"Turn Rig {TURNED_RIGHT}", "SeePicture 0,-1,2 0,0,0,1")
    assert wait_until(sightings) == [pytest.approx((1, 3, -1, 0, 0, 0.7071, 0, 0.7071), abs=1e-4)]
    listener.send(wire.ACK, struct.pack("<IB", 0, 1))
    app.until("IsSightingWanted", "True")
    wait_until(lambda: len(sightings()) >= 3, "repeats, as they are wanted")
    app.do("ReportRecenter", "RunFrames 35")
    app.do("SeePicture 0,-1,4 0,0,0,1")
    assert wait_until(lambda: [seen for seen in sightings() if seen[0] == 2])[0][1] == pytest.approx(5)
    times = [struct.unpack_from("<Q", body)[0] for body in listener.bodies(wire.SIGHTING)]
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) >= 200_000


@BOTH_SDKS
def test_the_shim_takes_no_new_trackable_from_the_app_and_gives_none_back_twice(app, listener):
    app.do("SeePicture 0,-1,2 0,0,0,1", "SeePlane")
    wait_until(lambda: listener.bodies(wire.SIGHTING))
    assert app.do("CountNewTrackables") == "3"
    app.do("SeePicture 0,-1,3 0,0,0,1")
    wait_until(lambda: len(listener.bodies(wire.SIGHTING)) == 2)
    assert app.do("CountNewTrackables") == "0"


def test_each_reason_why_the_picture_cannot_be_seen_is_named_until_it_is_mended(app, listener):
    for commands, words in [
        ("SetImageTracking 0", b"Image tracking is off"),
        ("SetTrackingMode 1", b"only rotation"),
        ("SetTrackingMode 0;SetImageTracking 1", b""),
        ("SetPictureIndex 2", b"no picture at the Observer's Anchor Picture Index"),
        ("RemoveDatabase", b"has no Tracking Image Database"),
    ]:
        count = len(listener.bodies(wire.SIGHTING_PROBLEM))
        app.do(commands)
        [problem] = wait_until(lambda count=count: listener.bodies(wire.SIGHTING_PROBLEM)[count:], commands)
        assert words in problem if words else problem == b""
        listener.until("head", flags=VISIBLE | LOST * (words == b"only rotation"))


def test_a_pointing_hand_is_not_taken_for_a_controller(app, listener):
    app.do("Spawn Wand", "Hold Wand")
    listener.until("controller.right", flags=VISIBLE)
    app.do("PinchLeft true", "PointRight", "Press 1")
    listener.until("hand.left.wrist")
    assert listener.living()["controller.right"]["flags"] == LOST


@pytest.mark.parametrize(
    ("sdk", "command", "lead_us"),
    [
        ("2.x", "PoseAhead 120", 120_000),
        ("1.9.3", "PoseAhead 70;RunFrames 1;PoseAhead 9000", 70_000),
        ("1.2", "RunFrames 1", 40_000),
    ],
)
def test_a_batch_is_stamped_with_the_time_of_display(app, listener, command, lead_us):
    app.do(command)
    before, after = map(int, app.do("Move Wearer 0,0.1,0", "TimeFrame").split())
    head = listener.until("head", position=(0, 0.1, 0))["id"]
    moved = next(one for one in listener.batches() if one.samples.get(head, {}).get("position") == (0, 0.1, 0))
    assert before <= moved.time - lead_us <= after


def test_times_never_go_back_when_the_lead_shrinks(app, listener):
    app.do(
        "Tag Wearer",
        "March Wearer",
        "PoseAhead 200",
        "RunFrames 3",
        "PoseAhead 0",
        "RunFrames 3",
        "Spawn End",
        "Tag End",
    )
    listener.until("End")
    assert all(earlier.time < later.time for earlier, later in itertools.pairwise(listener.batches()))


@pytest.mark.realtime
def test_after_silence_it_comes_back_as_itself_with_what_was_not_acknowledged(app, listener):
    app.do("Spawn Ball", "Tag Ball", "March Ball", "AddCanvas Ball", "SeePicture 0,-1,2 0,0,0,1")
    wait_until(lambda: len(listener.batches()) > 5 and listener.bodies(wire.SIGHTING))
    listener.send(wire.ACK, struct.pack("<IB", 5, 0))
    listener.is_silent = True
    wait_until(lambda: len(listener.connections) == 2)
    last = listener.batches(0)[-1].sequence
    wait_until(lambda: any(batch.is_key and batch.sequence > last for batch in listener.batches()), "a new key batch")

    for kind in (wire.HELLO, wire.LOGIN, wire.SIGHTING):
        assert listener.bodies(kind, 1) == listener.bodies(kind, 0)
    assert listener.bodies(wire.NOTES) == [b"Ball: its UI canvas is not sent."]
    unacknowledged = listener.bodies(wire.BATCH, 0)[5:]
    assert listener.bodies(wire.BATCH)[: len(unacknowledged)] == unacknowledged
    order = list(dict.fromkeys(kind for kind, _ in listener.connections[1] if kind != 111))
    assert order == [wire.HELLO, wire.LOGIN, wire.PONG, wire.NOTES, wire.SIGHTING, wire.BATCH]
    assert listener.bodies(wire.PONG)[0][:8] == b"12345678"

    app.quit()
    wait_until(lambda: listener.connections[1][-1] == (wire.GOODBYE, b""), "the Goodbye")


def test_nothing_that_goes_wrong_reaches_the_app_or_stops_the_poses(app, listener):
    app.expects_warnings = True
    app.do("BreakController", "ThrowOnCalls")
    for kind, body in [(999, b"?"), (112, b"\x0a\x7f"), (1101, b"abc"), (wire.CALL, b""), (wire.CALL, b"\0\0\0\2Go")]:
        listener.send(kind, body)
    app.expect("The app's bug")
    listener.send_bytes(b"\xff" * 44)
    wait_until(lambda: len(listener.connections) == 2)
    app.do("Spawn Ball", "Tag Ball")
    listener.until("Ball")
    app.quit()
    assert app.output.count("driver is broken") == 1


def test_the_app_can_subscribe_in_its_awake_and_is_still_sampled_after_its_late_update(launch, listener):
    app = launch()
    app.do(f"LoadSceneWithSubscriber {listener.address}")
    assert app.expect(r"awake (\w+)")[1] == "True"
    subscriber = listener.until("Subscriber")["id"]
    samples = [batch.samples[subscriber] for batch in listener.batches() if subscriber in batch.samples]
    assert samples[0]["position"] == (1, 1, 1)


@pytest.mark.parametrize("sdk", ["1.2", "1.9.3", "2.x", "2.x without the symbols"])
def test_missing_symbols_are_noted_only_where_the_sdk_has_more_to_give(app, listener, sdk):
    [notes] = listener.bodies(wire.NOTES)
    missing = [b"HANDS", b"NRSDK_1_9", b"NRSDK_1_10"] if sdk == "2.x without the symbols" else []
    assert re.findall(rb"NREAL_OBSERVER_(\w+)", notes) == missing


def test_the_editor_sets_and_clears_each_symbol_as_the_sdk_changes(launch):
    def symbols_after(*commands):
        return [app.do(command) for command in commands][-1].replace("NREAL_OBSERVER_", "").split(";")

    app = launch("1.2")
    assert symbols_after("ImportScript NRHMDPoseTracker UseRelative", "ReloadEditor") == ["THE_APPS_OWN"]
    assert symbols_after("ImportWearEvent")[1:] == ["WEAR_EVENT"]
    assert symbols_after("ImportScript NRDevice //OnGlassesStateChanged")[1:] == []  # 2.4 has only a comment left
    assert symbols_after("ImportScript HandState isPinching")[1:] == ["HANDS"]
    sdk_1_9 = ["ImportScript NativeEncoder gInstance", "ImportScript NRSessionManager TrackingSubSystem"]
    assert symbols_after(*sdk_1_9)[1:] == ["HANDS", "NRSDK_1_9"]
    assert symbols_after("ImportScript NRHMDPoseTracker OnWorldPoseReset")[1:] == ["HANDS", "NRSDK_1_9", "NRSDK_1_10"]
    assert symbols_after("ImportScript NRHMDPoseTracker UseRelative", "ReloadEditor")[1:] == ["HANDS", "NRSDK_1_9"]
    assert app.output.count("for Android") == 6


def test_the_editor_requires_internet_access(launch):
    app = launch()
    assert app.do("RequiresInternet") == "False"
    app.do("ReloadEditor", "ReloadEditor")
    assert (app.do("RequiresInternet"), app.output.count("Internet Access")) == ("True", 1)


def test_a_first_run_stores_its_id_and_a_bad_address_is_explained(launch, listener):
    app = launch(stored_id="")
    app.do(f"Connect {listener.address}")
    stored = app.expect(r"stored NrealObserver.DeviceId (light-[0-9a-f]{6})\n")[1]
    assert wait_until(lambda: listener.bodies(wire.HELLO))[0][11:] == stored.encode()

    app = launch()
    app.do("Connect 127.0.0.1:port")
    app.until("Problem", "'127.0.0.1:port' is not HOST or HOST:PORT.")


def test_the_menu_item_makes_only_tagged_meshes_readable_and_only_once(launch):
    app = launch()
    app.do("Spawn Box", "Spawn Lid Box", "AddTriangle Lid", "Show Lid false", "RunMenuItem")
    app.do("Tag Box", "RunMenuItem", "RunMenuItem")
    assert re.findall(r"prefabs: (\d)", app.output) == ["0", "1", "0"]
    assert "reimported Assets/triangle.fbx" in app.output


def test_the_menu_item_names_what_cannot_be_sent(launch):
    app = launch()
    app.expects_warnings = True
    app.do("Spawn Toy", "Tag Toy", "AddCanvas Toy", "Spawn Smoke Toy", "AddParticles Smoke")
    app.do("Spawn Lamp Toy", "AddTriangle Lamp", "Emit Lamp true", "Spawn Other", "AddParticles Other", "RunMenuItem")
    assert re.findall(r"warning NrealObserver: (.*)", app.output) == [
        "Toy: its UI canvas is not sent.",
        "Toy/Smoke: its ParticleSystemRenderer is not sent, as only meshes are.",
        "Toy/Lamp: its material's emission is not sent.",
    ]
