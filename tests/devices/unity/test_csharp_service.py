"""The Unity layer under Mono, against the real service."""

import math
from contextlib import closing
from itertools import islice

import numpy as np
import pytest

from nreal_observer.bridge.bus import BusClient
from support.cable import Cable
from support.footage import BARREL, Camera, walk
from support.relay import RelayProcess, Watcher, serving_without_camera
from support.service import wait_until
from support.takes import misses
from support.video import centre_of, frames_of
from support.wire import Glasses, net_objects, rpc, values

# Worked out by hand. The picture lies at (1, -0.5, 2) with its top edge toward Unity's +X, so its right is Unity's -Z.
# Unity's (x, y, z) is then the anchor's (2 - z, y + 0.5, 1 - x).
SEE_PICTURE = "SeePicture 1,-0.5,2 0,0.70710678,0,0.70710678"
# Sign is turned round and doubled, so Face is at Unity's (1.2, -0.36, 2.1): the anchor's (-0.1, 0.14, -0.2).
# Face is turned left, which in all makes it turned like the picture. Its scale in the world is (2, 1, 2).
SIGN = [
    *("Spawn Sign", "Tag Sign", "Move Sign 1.1,-0.4,2.2", "Turn Sign 0,1,0,0", "Resize Sign 2,2,2"),
    *("Spawn Face Sign", "AddSign Face", "Move Face -0.05,0.02,0.05", "Turn Face 0,-0.70710678,0,0.70710678"),
    "Resize Face 1,0.5,1",
]
SPOTS = {
    (255, 0, 0): (0, 0.215, -0.2),
    (0, 255, 0): (0.2, 0.215, -0.2),
    (0, 0, 255): (0, 0.365, -0.2),
    (255, 0, 255): (0.4, 0.24, 0),
}


@pytest.fixture(scope="module")
def shared_service(build, tmp_path_factory):
    with serving_without_camera(tmp_path_factory.mktemp("service")) as service:
        yield service


@pytest.fixture
def service(shared_service):
    """Ask for it and the cable before `launch`, so that the app has quit by the time that they are put away."""
    yield shared_service
    shared_service.status_when(lambda status: not status["headsets"])


@pytest.fixture
def cable(service):
    cable = Cable(service.sharing_port)
    yield cable
    cable.close()


def headset_when(service, condition):
    return service.status_when(lambda status: any(map(condition, status["headsets"])))["headsets"][0]


def id_of(service, key):
    def ids(status):
        return [thing["id"] for thing in status["objects"] if thing["key"] == key]

    return ids(service.status_when(ids))[0]


def samples_of(bus, key):
    while True:
        message = bus.receive(30)
        assert message, f"no more poses of {key} came"
        yield from (thing for thing in message.objects if thing.key == key)


def published_position(service, key):
    with BusClient(service.bus_port, ["poses"]) as bus:
        return next(samples_of(bus, key)).position


def test_it_finds_the_service_and_aligns_from_a_sighting_before_and_after_a_recentre(service, launch):
    app = launch("1.2")
    app.do("Spawn Ball", "Tag Ball", "Move Ball 1.25,0,1.5", f"Discover 127.0.0.1:{service.discovery_port}")
    app.until("IsSightingWanted", "True")
    headset = headset_when(service, lambda headset: headset["needs_sighting"])
    assert (headset["name"], headset["aligned"]) == ("light-01", False)

    app.do(SEE_PICTURE)
    app.until("IsSightingWanted", "False")
    assert headset_when(service, lambda headset: headset["aligned"])["spread_cm"] == pytest.approx(0, abs=0.01)
    assert published_position(service, "Ball") == pytest.approx((0.5, 0.5, -0.25), abs=0.001)

    app.do("ReportRecenter")
    app.until("IsSightingWanted", "True")
    app.do("SeePicture 0,-1,1 0,0,0,1")
    app.until("IsSightingWanted", "False")
    assert published_position(service, "Ball") == pytest.approx((1.25, 1, -0.5), abs=0.001)


@pytest.mark.parametrize(
    ("sdk", "tilt"),
    [
        ("1.2", "UseRig;Turn Rig 0.5,0,0,0.8660254"),
        ("2.x", "Turn Wearer -0.5,0,0,0.8660254;ResetWorld true"),
    ],
    ids=["rig", "recentre of pitch"],
)
def test_a_tilted_world_is_aligned_rightly(service, launch, sdk, tilt):
    # The room is as in the test above, where the ball is at (1.25, 0, 1.5). Here that is turned by 60 degrees about X.
    ball = ["Spawn Ball", "Tag Ball", "Move Ball 1.25,-1.2990381,0.75"]
    launch(sdk).do(tilt, *ball, SEE_PICTURE, f"Connect 127.0.0.1:{service.sharing_port}")
    headset_when(service, lambda headset: headset["aligned"])
    assert published_position(service, "Ball") == pytest.approx((0.5, 0.5, -0.25), abs=0.001)


def test_the_checklist_says_when_image_tracking_is_off(service, launch):
    def alignment(status):
        return next(step for step in status["checklist"] if step["id"] == "alignment")

    app = launch()
    app.do("SetImageTracking 0", f"Connect 127.0.0.1:{service.sharing_port}")
    step = alignment(service.status_when(lambda status: "cannot look" in alignment(status)["title"]))
    assert step["advice"] == [
        "Image tracking is off in the app. Set Image Tracking Mode to Enable on its NRSessionConfig."
    ]
    app.do("SetImageTracking 1")
    service.status_when(lambda status: "look at the anchor picture" in "".join(alignment(status)["advice"]))


@pytest.mark.realtime
def test_an_uploaded_mesh_and_its_texture_land_where_opencv_projects_them(launch, start, tmp_path):
    app = launch()
    camera, views = Camera(), walk(8)
    inputs = ["--camera", camera.film(tmp_path / "in.avi", views), "--lens", camera.write_lens(tmp_path / "lens.yml")]
    service = start("serve", *inputs, "--record", "out.mp4", "--wait-for-headset", "--content", "meshes")
    app.do(*SIGN, SEE_PICTURE, f"Connect 127.0.0.1:{service.sharing_port}", "HandPictureOver")
    service.finish()

    frames = frames_of(tmp_path / "out.mp4")
    assert len(frames) == len(views)
    for color, point in SPOTS.items():
        found = [(centre_of(frame, color), view) for frame, view in zip(frames, views, strict=True)]
        errors = [math.inf if seen is None else math.dist(seen, camera.project(point, view)[0]) for seen, view in found]
        print(f"{color}: median {np.median(errors):.2f} px, worst {max(errors):.2f} px")
        assert max(errors) < 1.5


@pytest.mark.realtime
@pytest.mark.slow
def test_an_untagged_ball_lands_where_opencv_projects_it_live_and_in_a_render(launch, start, tmp_path):
    app = launch()
    camera, views = Camera(distortion=BARREL), walk(45)  # at 720p, and 0.7 m/s
    inputs = ["--camera", camera.film(tmp_path / "in.avi", views), "--lens", camera.write_lens(tmp_path / "lens.yml")]
    service = start("serve", *inputs, "--record", "out.mp4", "--wait-for-headset")
    ball = ["Spawn Ball", "Move Ball 1.1,0,1.9", "AddBall Ball 0.03 Unlit/Color 1,0,1,1"]
    app.do(*ball, SEE_PICTURE, "SetPause 10", f"Connect 127.0.0.1:{service.sharing_port}")
    service.finish()
    assert app.do("HasStalled", "CountReadbacks") == "False0"  # so it went through the encoder
    app.quit()
    start("render", "out.take", "--out", "render.mp4").finish()
    for name in ("out.mp4", "render.mp4"):
        errors = misses(frames_of(tmp_path / name), [(0.1, 0.5, -0.1)] * len(views), views, camera)
        print(f"{name}: median {np.median(errors):.2f} px, p95 {np.percentile(errors, 95):.2f} px")
        assert len(errors) == len(views) and np.percentile(errors, 95) < 2


def test_no_sample_is_lost_across_a_dropped_connection(service, cable, launch):
    app = launch()
    with BusClient(service.bus_port, ["poses"]) as bus:
        app.do("Spawn Ball", "Tag Ball", f"Connect 127.0.0.1:{cable.port}")
        samples = samples_of(bus, "Ball")
        seen = {0: next(samples).position[0]}  # so the subscription is in place
        app.do("March Ball", "RunFrames 10")
        for _ in range(2):
            cable.stall()  # these the shim has written, and they go down with the connection
            app.do("RunFrames 10")
            cable.cut()
            app.until("IsConnected", "False")
            app.do("RunFrames 10")
            cable.mend()
            app.until("IsConnected", "True")
        last = int(app.do("RunFrames 10", "Steps Ball"))

        while last not in seen:
            sample = next(samples)
            seen[sample.flags >> 16] = sample.position[0]
    assert list(seen) == list(range(last + 1))
    assert list(seen.values()) == pytest.approx([step / 1000 for step in seen], abs=1e-4)
    status = service.status_when(lambda status: status["headsets"])
    assert [headset["name"] for headset in status["headsets"]] == ["light-01"]


def test_it_returns_to_a_restarted_relay_with_its_objects_assets_and_alignment(launch):
    def is_whole(placed):
        sign = placed.get("Sign")
        uploaded = sign and sign.parts and all(part.look.assets <= studio.world.assets.keys() for part in sign.parts)
        return uploaded and len(sign.parts) == 2 and sign.pose.position == pytest.approx((-0.2, 0.1, -0.1), abs=0.001)

    app = launch()
    with closing(RelayProcess()) as relay:
        app.do(*SIGN, SEE_PICTURE, f"Connect 127.0.0.1:{relay.ports.sharing_port}", "HandPictureOver")
        with closing(Watcher(relay.ports.feed_port)) as studio:
            studio.until(is_whole)
        app.do("ForgetPicture")  # the wearer has turned away
        relay.restart()
        with closing(Watcher(relay.ports.feed_port)) as studio:
            studio.until(is_whole)


def test_triggers_go_out_in_order_even_from_an_objects_first_frame(service, launch):
    with BusClient(service.bus_port) as bus:
        app = launch()
        app.do(f"Connect 127.0.0.1:{service.sharing_port}")
        assert bus.receive(30)  # so the subscription is in place
        app.do("Spawn Box", "AddTriangle Box", "Tag Box", "Trigger Box Open", "Trigger Box Shine")
        app.do("Trigger Box Open")
        calls = list(islice((message for message in bus if message.topic == "rpc"), 3))
    assert [(called.key, called.name) for called in calls] == [("Box", "Open"), ("Box", "Shine"), ("Box", "Open")]


@pytest.mark.realtime
def test_the_dashboard_names_what_cannot_be_sent_and_calls_the_app(service, launch):
    app = launch()
    app.do("Spawn Toy", "Tag Toy", "AddSign Toy", "AddCanvas Toy", f"Connect 127.0.0.1:{service.sharing_port}")
    service.status_when(lambda status: any(thing["key"] == "Toy" and thing["has_model"] for thing in status["objects"]))
    app.do("Spawn Smoke Toy", "AddParticles Smoke", "Spawn Arm Toy", "AddTriangle Arm", "MakeUnreadable Arm")
    app.do("Spawn Glow Toy", "AddTriangle Glow", "Shade Glow Mine/Hologram", "Spawn Fur Toy", "AddSkin Fur")
    assert sorted(headset_when(service, lambda headset: len(headset["notes"]) >= 5)["notes"]) == [
        "Toy/Arm: its mesh 'triangle' is not readable. Run Tools/Nreal Observer/Make Tagged Meshes Readable.",
        "Toy/Fur: its skinned mesh is sent in one pose, without animation.",
        "Toy/Glow: its custom shader 'Mine/Hologram' is drawn as a plain colour and texture.",
        "Toy/Smoke: its ParticleSystemRenderer is not sent, as only meshes are.",
        "Toy: its UI canvas is not sent.",
    ]

    service.api(f"objects/{id_of(service, 'Toy')}/call", "POST", {"name": "Wave"})
    service.api("headsets/light-01/call", "POST", {"name": "Restart"})
    app.expect("called Toy Wave\ncalled app Restart\n")

    app.do("Destroy Toy")
    service.status_when(lambda status: all(thing["key"] != "Toy" for thing in status["objects"]))
    assert len(service.api("status")["headsets"][0]["notes"]) == 5
    app.quit()
    service.status_when(lambda status: not status["objects"])


@pytest.mark.realtime
def test_it_shares_net_objects_with_a_stock_client_and_creates_its_own_again(service, cable, launch):
    app, stock = launch(), Glasses(service.sharing_port)
    theirs = stock.create("Theirs")
    app.do(f"Connect 127.0.0.1:{cable.port}", "Create Mine")
    [(key, mine, guid)] = net_objects(stock.until(1043))
    assert key == "Mine"
    app.expect(f"created Theirs {theirs} False\ncreated Mine {mine} True\n")

    assert app.do("SendRpc Theirs Hello") == "True"
    assert stock.until(1101) == rpc(theirs, "Hello")
    stock.send(1100, values(theirs, b"\x01\x02"), "Everyone")
    stock.send(1100, rpc(mine, "Jump"), "Others")
    app.expect("rpc Theirs Hello\nvalues Theirs 0102\nrpc Mine Jump\n")
    service.api(f"objects/{id_of(service, 'Mine')}/call", "POST", {"name": "Spin"})
    app.expect("rpc Mine Spin\n")

    app.do("KeepSendingValues Mine abc")
    wait_until(lambda: stock.until(1101) == values(mine, b"abc"))
    cable.cut()
    stock.until(1045)
    cable.mend()
    [(key, again, owner)] = net_objects(stock.until(1043))
    assert (key, owner) == ("Mine", guid)
    assert stock.until(1101) == values(again, b"abc")
    assert "destroyed" not in app.output

    app.do("Unshare Mine")
    stock.until(1045)
    stock.socket.close()
    app.expect("destroyed Mine\ndestroyed Theirs\n")


def test_a_busy_scene_allocates_nothing_in_the_steady_state(service, launch):
    app = launch()
    app.do(*SIGN, "March Sign", "AddCanvas Sign", "Spawn Fur Sign", "AddSkin Fur", "Spawn Wand", "Hold Wand")
    app.do("PinchLeft true", SEE_PICTURE, f"Connect 127.0.0.1:{service.sharing_port}", "Create Mine")
    app.expect("created Mine")
    app.do("KeepSendingValues Mine abc")
    service.status_when(
        lambda status: any(thing["key"] == "Sign" and thing["has_model"] for thing in status["objects"])
    )
    app.do("BytesAllocatedIn 55")  # past a first heartbeat, scan and sighting, whose code Mono compiles on first use
    assert app.do("BytesAllocatedIn 60") == "0"
    assert int(app.do("Spawn Late", "Tag Late", "BytesAllocatedIn 1")) > 0  # so the meter works
