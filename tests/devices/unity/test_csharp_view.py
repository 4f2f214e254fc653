"""App view in the shim, against a service that follows the specification."""

import math
import socket
import struct
import threading

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support import shim_listener as wire
from support import view_service as view
from support.service import wait_until
from support.view_service import ENCODER, FROM_HEAD, HAS_DEPTH, JPEG, LINEAR, ViewService

MAGENTA = "1,0,1,1"


@pytest.fixture
def service(listener):
    service = ViewService(listener)
    yield service
    service.close()


@pytest.fixture
def connect(launch, listener, service):
    def connect(*commands, sdk="2.x"):
        app = launch(sdk)
        app.do(*commands, f"Connect {listener.address}")
        return app

    return connect


def ball(name, position, color=MAGENTA, shader="Unlit/Color", radius=0.03):
    return f"Spawn {name};Move {name} {','.join(map(str, position))};AddBall {name} {radius} {shader} {color}"


def projected(point, pose, frustum, size):
    """OpenCV's pixel for a point of Unity's world. Its camera frame is Unity's with Y down, so mirror the world too."""
    (left, right, top, bottom), mirror = frustum, np.diag([1.0, -1, 1])
    fx, fy = size[0] / (left + right), size[1] / (top + bottom)
    matrix = np.array([[fx, 0, left * fx - 0.5], [0, fy, top * fy - 0.5], [0, 0, 1]])
    rotation = mirror @ Rotation.from_quat(pose[3:]).as_matrix().T @ mirror
    rvec, tvec = cv2.Rodrigues(rotation)[0], -rotation @ mirror @ pose[:3]
    return cv2.projectPoints(np.array([mirror @ point]), rvec, tvec, matrix, None)[0].ravel()


def centre_of(weights):
    moments = cv2.moments(np.where(weights > 32, weights, 0).astype(np.float32))
    return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]


def at(layer, x, z=1):
    """The colour, alpha and depth that the default request gives for the point (x, 0, z)."""
    height, width = layer.alpha.shape
    row, column = height // 2, round((0.5 + x / z) * width)
    return layer.color[row, column].tolist(), int(layer.alpha[row, column]), layer.depth[row // 4, column // 4]


@pytest.mark.parametrize(("sdk", "transport"), [("2.x", ENCODER), ("1.2", JPEG)])
def test_an_untagged_ball_lands_where_opencv_projects_it(connect, service, sdk, transport):
    point, frustum = np.array([0.1, 0.5, 0.1]), (0.75, 0.62, 0.33, 0.45)
    connect(ball("Ball", point), sdk=sdk)
    for yaw, pitch, roll in [(20, 15, 0), (-130, 40, 25), (95, -10, -80)]:
        turn = Rotation.from_euler("YXZ", [yaw, pitch, roll], degrees=True)
        pose = np.array([*point - turn.apply([0.25, -0.15, 1.2]), *turn.as_quat()])
        layer = service.layer(pose, frustum)
        assert (layer.pose, layer.frustum) == (struct.pack("<7f", *pose), struct.pack("<4f", *frustum))
        assert (layer.flags, bool(layer.jpeg), layer.alpha.shape) == (HAS_DEPTH, transport == JPEG, (768, 1280))
        expected = projected(point, pose, frustum, (1280, 768))
        errors = [math.dist(centre_of(part), expected) for part in (layer.color[..., 0], layer.alpha)]
        print(f"{sdk}: colour {errors[0]:.2f} px, alpha {errors[1]:.2f} px")
        assert max(errors) < 0.5
        assert np.median(layer.depth[layer.depth > 0]) == pytest.approx(1.18, rel=0.03)
        assert math.dist(centre_of(255.0 * (layer.depth > 0)), (expected - 1.5) / 4) < 0.6
    assert service.bodies(view.OPEN) == [b"\1\0" + view.TICKET]
    assert service.stats()[:4] == (transport, 1280, 768, 30)


@pytest.mark.parametrize("is_linear", [False, True], ids=["gamma", "linear"])
def test_alpha_is_what_each_shader_really_hides(connect, service, is_linear):
    connect(
        *["UseLinearLight"] * is_linear,
        ball("Careless", (-0.4, 0, 1), "0,0.6,0,0.1"),  # an opaque shader that writes any alpha
        ball("Masked", (-0.25, 0, 1), "0,0.6,0,1", "Custom/NoAlpha"),
        ball("Glass", (-0.1, 0, 1), "1,1,1,0.5", "UI/Default"),  # it writes a quarter
        ball("Glow", (0.05, 0, 1), "0.8,0.4,0,1", "Mobile/Particles/Additive"),  # it writes 1
        ball("Panel", (0.4, 0, 2), "0,0,1,1", radius=0.06),
        ball("Text", (0.2, 0, 1), "1,1,1,0.5", "UI/Default"),
        ball("Spark", (0.35, 0, 1), "0.8,0.4,0,1", "Legacy_Shaders/Particles/Additive"),
    )
    layer, half = service.layer(), 188 if is_linear else 128
    assert layer.flags == HAS_DEPTH | LINEAR * is_linear
    for x, color, alpha, depth in [
        (-0.4, (0, 153, 0), 255, 0.97),
        (-0.25, (0, 153, 0), 255, 0.97),
        (-0.1, (half, half, half), 128, 0),
        (0.05, (204, 102, 0), 0, 0),
        (0.2, (half, half, 255), 255, 1.94),
        (0.35, (204, 102, 0), 0, 0),
        (0.45, (0, 0, 0), 0, 0),
    ]:
        assert at(layer, x) == (
            pytest.approx(color, abs=5),
            pytest.approx(alpha, abs=3),
            pytest.approx(depth, rel=0.04),
        )


def test_layers_are_hidden_from_spectators_or_shown_only_to_them(connect, service):
    def seen(**options):
        layer = service.layer(width=640, **options)
        return [name for name, x in places.items() if at(layer, x)[1] > 128]

    places = {"Plain": -0.3, "Secret": -0.1, "Caption": 0.1, "Unseen": 0.3}
    app = connect(*(ball(name, (x, 0, 1)) for name, x in places.items()), "RunInEditor", "BlindWearerTo 10")
    app.do("PutOnLayer Secret 8", "PutOnLayer Caption 9", "PutOnLayer Unseen 10", "HideLayer 8")
    app.do(f"ShowOnlyToSpectators {1 << 9}")
    assert seen() == ["Plain", "Caption"]
    assert seen(flags=FROM_HEAD) == ["Plain"]
    assert int(app.do("WearerMask")) == ~(1 << 9)
    assert int(app.do("ShowOnlyToSpectators 0", "RunFrames 1", "WearerMask")) == -1


def test_a_layer_from_the_head_has_the_pose_and_the_time_of_a_batch(connect, service, listener):
    connect("Tag Wearer", "March Wearer", ball("Wall", (0, 0, 20), radius=1))  # the head moves in every frame
    layer = service.layer((9, 9, 9, 0, 1, 0, 0), flags=FROM_HEAD)
    [batch] = wait_until(lambda: [one for one in listener.batches() if one.time == layer.time], "its batch")
    head = batch.samples[listener.until("head")["id"]]["position"]
    assert struct.unpack("<7f", layer.pose) == pytest.approx((*head, 0, 0, 0, 1), abs=1e-4)
    assert (layer.flags, at(layer, -head[0], 20)[1]) == (FROM_HEAD | HAS_DEPTH, pytest.approx(255, abs=2))


def test_only_the_newest_valid_request_is_drawn_and_only_once(connect, service):
    app = connect("RunInEditor")
    assert app.do("CountCameras") == "3"  # the wearer's
    service.request(width=640)
    service.send(99, b"a later version's message")
    wait_until(service.headers)
    app.do("RunFrames 3")
    burst = [service.request(width=640) for _ in range(50)]
    for bad in [{"pose": (math.nan, 0, 0, 0, 0, 0, 1)}, {"pose": (0,) * 7}, {"frustum": (1, -1, 1, 1)}]:
        service.request(**bad)
    wait_until(lambda: service.headers()[-1].tag == burst[-1])
    app.do("RunFrames 10")
    headers = service.headers()
    assert [one.number for one in headers] == list(range(1, len(headers) + 1))
    assert [one.tag for one in headers].index(burst[-1]) == len(headers) - 1 < 25
    assert len(service.connections) == 1


def test_it_follows_feedback_to_jpeg_and_back_with_neither_stall_nor_compression_on_the_main_thread(connect, service):
    app = connect(ball("Ball", (0, 0, 1)), sdk="1.9.3")
    assert not service.layer().jpeg
    service.wants_jpeg = True
    app.until("EncoderOutput", "")
    layer = service.layer(width=700)
    assert (bool(layer.jpeg), layer.alpha.shape, at(layer, 0)[1]) == (True, (576, 960), 255)
    assert app.do("HasStalled", "HasCompressedOnMainThread") == "FalseFalse"

    service.wants_jpeg = False
    wait_until(lambda: not service.layer(width=640).jpeg)
    layer = service.layer(width=640)  # it is drawn smaller, but the encoder keeps its one texture
    assert (layer.alpha.shape, at(layer, 0)[1]) == ((768, 1280), pytest.approx(255, abs=2))


def test_it_falls_back_when_the_encoder_and_asynchronous_read_back_are_both_broken(connect, service):
    app = connect(ball("Ball", (0, 0, 1)), "RemoveEncoderLibrary", "BreakAsyncReadback", "UseUrp")
    app.expects_warnings = True
    for _ in range(2):
        layer = service.layer(width=640)
        assert (bool(layer.jpeg), at(layer, 0)[1:]) == (True, (255, 0))
        assert layer.flags == 0  # URP gives no depth
    assert app.output.count("warning") == app.output.count("libmedia_codec") == 1


def test_the_apps_own_recording_takes_the_encoder_over(connect, service):
    app = connect()
    assert not service.layer().jpeg
    assert app.do("StartRecording", "RunFrames 2", "EncoderOutput") == "own.mp4"
    assert service.layer(width=640).jpeg
    assert app.do("EncoderOutput") == "own.mp4"
    app.do("StopRecording", "RunFrames 1")
    assert not service.layer().jpeg


def test_it_connects_again_after_a_loss_a_new_ticket_or_a_pause_and_frees_all_when_it_goes(connect, service):
    app = connect("AddListener Wearer")
    numbers = [service.layer().number]
    for count, upset in enumerate([service.hang_up, lambda: setattr(service, "ticket", bytes(24))], 2):
        upset()
        wait_until(lambda count=count: len(service.connections) == count and service.bodies(view.OPEN))
    assert service.bodies(view.OPEN) == [b"\1\0" + bytes(24)]
    numbers.append(service.layer().number)
    assert app.do("Pause true", "EncoderOutput") == ""
    wait_until(lambda: len(service.connections) == 4)
    assert 0 < numbers[0] < numbers[1] < service.layer().number

    app.do("SendAppView false", "RunFrames 10")
    wait_until(lambda: service.closings == len(service.connections) == 4)
    assert app.do("EncoderOutput") == ""
    assert app.do("DestroyObserver", "CountCameras", "CountRenderTextures") == "30"
    assert app.do("CountScriptsOn Wearer") == "2"  # the SDK's own


def test_the_dashboard_is_told_why_there_is_no_view(launch, listener, service):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        service.port, good_port = closed.getsockname()[1], service.port
        app = launch()
        app.do(f"Connect {listener.address}")
        listener.until_note(f"App view cannot reach the laptop at 127.0.0.1:{service.port}")
        service.port = good_port
    wait_until(lambda: listener.bodies(wire.NOTES)[-1] == b"", "the note to go")
    app.quit()
    launch().do("DeleteResources", f"Connect {listener.address}")
    listener.until_note("lacks Resources/NrealObserverPack.shader")


def keep_requesting(service, condition):
    pause = threading.Event()
    wait_until(lambda: service.request() and not pause.wait(0.02) and condition(), timeout=40)


def test_a_costly_view_is_made_smaller_and_reports_its_cost(connect, service):
    connect("SetDrawingCost 40", "SetPause 5")  # 39 ms at the largest size, and 10 ms at the smallest
    keep_requesting(service, lambda: service.stats()[1] < 1280)
    _, width, height, _, frame_ms, cost_ms = service.stats()
    assert (width, height) in [(960, 576), (640, 384)]
    assert frame_ms > 17.5
    assert cost_ms > 9.8


def test_the_steady_state_allocates_nothing_with_the_encoder(connect, service):
    app = connect(ball("Ball", (0, 0, 1)), "AddListener Wearer", "Tag Wearer", "March Wearer")
    app.do(f"ShowOnlyToSpectators {1 << 9}", "SetPause 8")
    service.layer()
    results = []
    measure = threading.Thread(target=lambda: results.extend(app.do(f"BytesAllocatedIn {n}") for n in (65, 65)))
    measure.start()
    keep_requesting(
        service, lambda: results
    )  # past a first window of the budget, whose code Mono compiles on first use
    drawn_before = len(service.headers())
    keep_requesting(service, lambda: len(results) == 2)
    assert results[1] == "0"
    assert len(service.headers()) > drawn_before + 5
    assert not any(header.jpeg for header in service.headers())


def test_sound_is_sent_as_mixed_with_the_time_that_it_is_heard(connect, service, listener):
    def mix(level, channels):
        count = len(service.bodies(view.SOUND))
        before, after, _ = map(int, app.do(f"Mix {level} {channels} 1").split())
        [body] = wait_until(lambda: service.bodies(view.SOUND)[count:], "sound")
        time, rate, sent_channels = struct.unpack_from("<QIB", body)
        [frame] = np.unique(np.frombuffer(body, "<i2", offset=13).reshape(480, sent_channels), axis=0)
        return frame.tolist(), rate, (time - after, time - before)

    app = connect("Spawn Ears", "AddListener Ears")
    app.until("CountScriptsOn Ears", "1")
    frame, rate, (least, most) = mix(-0.25, 2)
    assert (frame, rate) == ([-8192, -16384], 48000)
    assert least <= 30_000 <= most  # three blocks of 10 ms are ahead of it
    assert mix(0.75, 2)[0] == [24575, 32767]
    assert mix(0.02, 6)[0] == [6553, 7209]
    assert app.do("Mix 0.1 2 200").endswith(" 0")  # bytes allocated on the audio thread
    wait_until(lambda: app.do("RunFrames 3") == "" and len(service.bodies(view.SOUND)) > 100)

    app.do("Destroy Ears", "Spawn Other", "AddListener Other", "AddAudioSource Other", "RunFrames 2")
    app.do("ChangeSampleRate 24000")
    assert mix(0.5, 1)[:2] == ([16384], 24000)
    listener.until_note("has an AudioSource too")
    assert app.do("SendSound false", "RunFrames 1", "CountScriptsOn Other") == "0"


@pytest.mark.parametrize("drift", [0, 1e-4])
def test_sound_that_is_mixed_in_bursts_gets_even_times_that_follow_the_clock(launch, drift):
    times = np.array(launch().do(f"TimeBursts 30000 {drift}").split(), int)
    assert np.abs(np.diff(times) - 10_000).max() < 400
    mixed = np.arange(30000) // 4 * 40_000 * (1 + drift)
    assert np.mean((times - mixed)[-1000:]) == pytest.approx(30_000, abs=500)
