"""The phone page in real Chromium, against the real service."""

import math
import time
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import LIKE_SAFARI, number_of, numbered, start_camera, write_wav, write_y4m
from support.footage import Camera, floor_picture, small_camera, view_from, walk
from support.phone import Phone, ping, video
from support.service import wait_until
from support.takes import PLACED_BALL_SCENE, log_of
from support.video import centre_of, frames_of, onsets, probe, sound_of
from support.wire import Glasses

BALL_IN_UNITY, BALL, MAGENTA = (1.0, 0.1, 0.4), (0.1, 0.2, 0), (255, 0, 255)

NO_H264 = """
    const configure = VideoEncoder.prototype.configure;
    VideoEncoder.prototype.configure = function (config) {
        configure.call(this, { ...config, codec: config.codec.replace("avc1", "none") });
    };"""
NO_WEBCODECS = "delete window.VideoEncoder; delete window.VideoFrame; delete window.MediaStreamTrackProcessor;"
NO_SOCKET = "WebSocket = class extends WebSocket { constructor(url) { super(url.replace('socket', 'refused')); } };"
# The encoder reports no fault, but gives what no decoder can read.
BROKEN_H264 = """
    const Encoder = VideoEncoder;
    VideoEncoder = class extends Encoder {
        constructor({ output, error }) {
            const data = new Uint8Array(99).fill(7);
            const junk = ({ type, timestamp }) => new EncodedVideoChunk({ type, timestamp, data });
            super({ error, output: (chunk, metadata) => output(this.isH264 ? junk(chunk) : chunk, metadata) });
        }
        configure(config) {
            this.isH264 = config.codec.startsWith("avc1");
            super.configure(config);
        }
    };"""
# The camera takes 300 ms to open. `streams` lists each stream, and `stream` is the newest.
LIST_STREAMS = """
    const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    window.streams = [];
    navigator.mediaDevices.getUserMedia = async (wanted) => {
        await new Promise((resolve) => setTimeout(resolve, 300));
        streams.push((window.stream = await getUserMedia(wanted)));
        return stream;
    };"""
# Chromium's fake camera cannot be turned, so this marks its frames as a turned Android phone does.
CAN_TURN = """
    const read = ReadableStreamDefaultReader.prototype.read;
    ReadableStreamDefaultReader.prototype.read = async function () {
        const result = await read.call(this);
        if (!(window.turned && result.value instanceof VideoFrame)) return result;
        const value = new VideoFrame(result.value, { rotation: 90 });
        result.value.close();
        return { value, done: false };
    };"""
# Only every third frame gets through while `slow` is set, as in a dark room.
CAN_SLOW = """
    let count = 0;
    const encode = VideoEncoder.prototype.encode;
    VideoEncoder.prototype.encode = function (frame, options) {
        if (!window.slow || options.keyFrame || count++ % 3 === 0) encode.call(this, frame, options);
    };"""


def stored_numbers(take):
    """Returns the number that is drawn on each of the take's clean frames."""
    return [number_of(frame) for path in sorted(take.glob("*.mkv")) for frame in frames_of(path)]


@pytest.fixture(scope="module")
def walk_in_720p(tmp_path_factory):
    """A camera, its views, their numbered clip with an orange corner, and the lens file."""
    folder, camera, views, floor = tmp_path_factory.mktemp("walk"), Camera(), walk(20), floor_picture()
    pictures = [numbered(camera.shoot(view, floor), index) for index, view in enumerate(views)]
    for picture in pictures:
        picture[-80:, :80] = (40, 140, 220)
    return camera, views, write_y4m(folder / "walk.y4m", pictures), camera.write_lens(folder / "lens.yml")


@pytest.mark.parametrize(
    ("script", "codec", "transport"),
    [
        ("", "h264", "WebSocket"),
        pytest.param(LIKE_SAFARI, "h264", "WebSocket", marks=pytest.mark.slow),
        pytest.param(NO_H264, "vp8", "WebSocket", marks=pytest.mark.slow),
        pytest.param(NO_WEBCODECS, "mjpeg", "WebSocket", marks=pytest.mark.slow),
        pytest.param(NO_SOCKET, "h264", "POST", marks=pytest.mark.slow),
    ],
    ids=["h264", "like-safari", "vp8", "jpeg", "posts"],
)
@pytest.mark.realtime
def test_the_phones_picture_is_recorded_with_the_overlay_in_place(
    start, write, launch, tmp_path, walk_in_720p, script, codec, transport
):
    camera, views, clip, lens = walk_in_720p
    inputs = ["--scene", write("scene.toml", PLACED_BALL_SCENE), "--lens", lens]
    service = start("serve", *inputs, "--record", "out.mp4", "--wait-for-headset", "--duration", 2.5)
    page = start_camera(launch(clip)(service.phone_url, script))
    assert service.api("status")["phone"]["transport"] == transport
    Glasses(service.sharing_port).keep_sending({"Ball": [BALL_IN_UNITY]})
    service.finish()
    page.close()

    frames = frames_of(tmp_path / "out.mp4")
    errors = [
        math.dist(centre_of(frame, MAGENTA), camera.project(BALL, views[number_of(frame)])[0]) for frame in frames
    ]
    print(f"{codec} by {transport}: median {np.median(errors):.2f} px in {len(frames)} frames")
    assert frames.shape[1:] == (720, 1280, 3)
    assert len({number_of(frame) for frame in frames}) >= 3
    assert np.median(errors) < 1
    assert [stream["codec_name"] for stream in probe(tmp_path / "out.mp4")["streams"]] == ["h264", "aac"]
    assert probe(tmp_path / "out.take/camera-1-1.mkv")["streams"][0]["codec_name"] == codec
    assert frames[-1, -40, 40].tolist() == pytest.approx((220, 140, 40), abs=14)


@pytest.mark.parametrize("how", ["cut", pytest.param("stall", marks=pytest.mark.slow)])
@pytest.mark.realtime
def test_no_frame_is_missing_after_three_seconds_without_wifi(start, launch, wifi, tmp_path, how):
    clip = write_y4m(
        tmp_path / "count.y4m", (numbered(np.zeros((180, 320, 3), np.uint8), index) for index in range(1024))
    )
    service = start("serve")
    proxy, url = wifi(service)
    page = start_camera(launch(clip)(url))
    if how == "cut":
        page.get_by_role("button", name="Record").click()
        service.wait_for_recording(1)
        proxy.cut()
        gap_began_ns = time.perf_counter_ns()
        expect(page.get_by_role("status")).to_contain_text("Keep filming")
    else:  # the link stalls first, so the phone is not even told that the recording has begun
        service.status_when(lambda status: status["camera"]["has_picture"])
        proxy.stall()
        service.api("record/start", "POST")
        gap_began_ns = time.perf_counter_ns()
    time.sleep(max(3 - (time.perf_counter_ns() - gap_began_ns) / 1e9, 0))
    proxy.mend()
    recorded = (
        tmp_path / "recordings" / service.api("record/stop", "POST")["name"]
    )  # before the missing frames have come
    phone = service.api("status")["phone"]

    rows = [{"t_ns": t_ns, "frame": number} for t_ns, _, _, number in log_of(recorded.with_suffix(".take"), "Frame")]
    stored = np.array(stored_numbers(recorded.with_suffix(".take")))
    since_gap = stored[[row["t_ns"] > gap_began_ns for row in rows]]
    shown = {number_of(frame) for frame in frames_of(recorded)}
    print(
        f"{how}: {len(since_gap)} stored, {np.sum(np.diff(since_gap) - 1)} missing, {len(shown & set(since_gap))} shown"
    )
    assert rows[-1]["t_ns"] > gap_began_ns + 2_900_000_000
    assert len(since_gap) > 60
    # A starved browser may itself miss a few, or count some that it had no time to encode. The gap would cost 90.
    assert np.diff(since_gap).min() == 1
    assert np.sum(np.diff(since_gap) - 1) < 20
    assert np.sum(np.diff([row["frame"] for row in rows][-len(since_gap) :]) - 1) <= phone["dropped"]
    assert phone["overflowed"] == 0
    assert len(shown & set(since_gap)) > 0.7 * min(len(since_gap), 90)


@pytest.mark.parametrize(
    "script", ["", pytest.param(LIKE_SAFARI, marks=pytest.mark.slow)], ids=["chrome", "like-safari"]
)
@pytest.mark.realtime
def test_flashes_and_beeps_stay_together_through_a_slow_camera_and_stalls(start, launch, wifi, tmp_path, script):
    second = [numbered(np.full((90, 160, 3), 255 * (index < 9), np.uint8), index) for index in range(30)]
    ticks = np.arange(48_000 * 90)
    sound = write_wav(tmp_path / "beep.wav", 0.5 * np.sin(ticks * 2 * np.pi / 48) * (ticks % 48_000 < 4800))
    service = start("serve")
    proxy, url = wifi(service)
    page = start_camera(launch(write_y4m(tmp_path / "flash.y4m", second * 90), sound)(url, script + CAN_SLOW))

    service.api("record/start", "POST")
    service.wait_for_recording(2)
    page.evaluate("window.slow = true")
    service.wait_for_recording(4)
    page.evaluate("window.slow = false")
    proxy.stall()
    time.sleep(2)
    proxy.mend()
    service.wait_for_recording(7)
    page.evaluate("for (const end = performance.now() + 2000; performance.now() < end; );")
    service.wait_for_recording(12)
    recorded = tmp_path / "recordings" / service.api("record/stop", "POST")["name"]
    frames, beeps = frames_of(recorded), onsets(np.abs(sound_of(recorded)) > 0.1, 48_000)
    # A slow camera misses a flash's first frames. The number on the first that it caught says how many.
    flashes = [t - number_of(frames[round(t * 30)]) / 30 for t in onsets(frames[:, 45, 80, 0] > 128, 30)]
    offsets = [
        (beeps[np.argmin(np.abs(beeps - flash))] - flash) * 1000 for flash in flashes if beeps[0] < flash < beeps[-1]
    ]
    print("beep after flash, in ms:", np.round(offsets))
    assert len(offsets) >= 7
    assert abs(np.median(offsets)) < 250
    # On a starved machine, Chromium's fake camera itself falls behind its fake microphone, and this fails.
    assert np.ptp(offsets) < 33


@pytest.mark.realtime
@pytest.mark.slow
def test_turning_locking_and_reloading_leave_one_upright_registered_file(start, write, launch, tmp_path):
    # The phone stands on its side, so the sensor's picture is upright once it is turned clockwise.
    camera = Camera((360, 640), np.array([[500.0, 0, 179.5], [0, 500, 319.5], [0, 0, 1]]))
    view = view_from((0.2, 1, 1.3))
    clip = write_y4m(
        tmp_path / "side.y4m", [cv2.rotate(camera.shoot(view, floor_picture()), cv2.ROTATE_90_COUNTERCLOCKWISE)] * 30
    )
    lens = small_camera().write_lens(tmp_path / "lens.yml")
    service = start("serve", "--scene", write("scene.toml", PLACED_BALL_SCENE), "--lens", lens)
    Glasses(service.sharing_port).keep_sending({"Ball": [BALL_IN_UNITY]})
    page = start_camera(launch(clip)(service.phone_url, LIST_STREAMS + CAN_TURN))
    page.get_by_role("button", name="Record").click()
    service.wait_for_recording(0.5)

    def film_a_little():
        seconds = service.status_when(lambda status: status["camera"]["size"] == [360, 640])["recording"]["seconds"]
        service.wait_for_recording(seconds + 0.5)

    page.evaluate("window.turned = true")
    film_a_little()
    page.evaluate("window.locked = stream; stream.getTracks().forEach((track) => track.stop())")
    wait_until(lambda: page.evaluate("stream !== window.locked"))
    film_a_little()
    page.add_init_script("window.turned = true")
    page.reload()
    expect(page.locator("#screen")).to_have_class("screen live")
    film_a_little()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("status")).to_contain_text("Saved on the laptop")

    (recorded,) = (tmp_path / "recordings").glob("*.mp4")
    frames = frames_of(recorded)
    (x, y), scale = camera.project(BALL, view)[0], 360 / 640
    on_its_side, between_bars = (y, 359 - x), (320 + (x - 180) * scale, y * scale)
    is_turned = frames[:, 180, 20].max(axis=1) < 10
    assert frames.shape[1:3] == (360, 640)
    assert not is_turned[0]
    assert is_turned[-45:].all()
    for frame, turned in zip(frames, is_turned, strict=True):
        assert math.dist(centre_of(frame, MAGENTA), between_bars if turned else on_its_side) < 2
    assert len(list(recorded.with_suffix(".take").glob("*.mkv"))) >= 3


@pytest.mark.realtime
@pytest.mark.slow
def test_the_codec_falls_back_and_the_lens_picker_and_the_locks_control_the_camera(start, launch):
    service = start("serve")
    open_page = launch(devices=2)
    page = start_camera(open_page(service.phone_url, LIST_STREAMS + BROKEN_H264))
    service.expect("H264 video cannot be decoded")
    expect(page.locator("#advice")).to_have_text("Point at the anchor")
    page.get_by_label("Lens").select_option(index=1)
    service.expect("changed its lens or zoom to 'fake_device_1")
    for index in (0, 1, 0):  # faster than a camera opens
        page.get_by_label("Lens").select_option(index=index)
    service.expect("changed its lens or zoom to 'fake_device_0")
    wait_until(lambda: page.evaluate("streams.map((each) => each.active)") == [False] * 4 + [True])
    # The fake camera accepts these modes and then ignores them, so this checks what the page asks for.
    page.evaluate("""() => {
        const [track] = stream.getVideoTracks(), apply = track.applyConstraints.bind(track);
        const note = ({ advanced }) => (window.asked = Object.assign({}, ...advanced));
        track.applyConstraints = (wanted) => apply(wanted).then(() => note(wanted));
    }""")
    page.wait_for_timeout(500)
    for name, modes in [
        ("focus", ["manual", "continuous"]),
        ("exposure", ["manual"] * 2),
        ("focus", ["continuous", "manual"]),
    ]:
        page.get_by_role("button", name=f"Lock {name}").click()
        wait_until(lambda modes=modes: page.evaluate("[window.asked?.focusMode, window.asked?.exposureMode]") == modes)


@pytest.mark.realtime
def test_a_phone_that_was_filming_before_a_restart_can_be_approved_again(start, launch):
    first = start("serve", "--token", "t")
    page = start_camera(launch()(first.phone_url))
    first.end()
    page.context.set_offline(True)
    again = start("serve", "--token", "t", "--web-port", urlsplit(first.phone_url).port)
    Phone(again, "somebody-else").send(video(1))
    page.context.set_offline(False)
    (waiting,) = again.status_when(lambda status: status["waiting_phones"])["waiting_phones"]
    page.wait_for_timeout(1500)
    again.api(f"phones/{waiting['number']}/approve", "POST")
    again.status_when(lambda status: status["camera"]["fps"] > 3)


def test_a_refused_camera_and_an_old_link_are_explained_and_the_camera_is_free_again(start, launch):
    service = start("serve")
    open_page = launch()
    refusing = "navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException('', 'NotAllowedError'))"
    page = open_page(service.phone_url, refusing)
    page.get_by_role("button", name="Start camera").click()
    expect(page.get_by_role("alert")).to_contain_text("Allow the camera")
    service.status_when(lambda status: status["phone"] is None)
    assert Phone(service).send(ping())["standing"] == "paired"
    expect(open_page(service.phone_url + "x").locator("body")).to_contain_text("Scan the QR code")
