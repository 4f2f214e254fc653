"""The phone page in Chromium, made to behave as an iPhone with several lenses and rotation lock."""

import math
import time

import cv2
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from support.browser import LIKE_SAFARI, write_y4m
from support.footage import floor_picture, small_camera, view_from
from support.service import wait_until
from support.takes import PLACED_BALL_SCENE, log_of, motion_in
from support.video import centre_of, frames_of, probe
from support.wire import Glasses

BALL_IN_UNITY, BALL, MAGENTA = (1.0, 0.1, 0.4), (0.1, 0.2, 0), (255, 0, 255)
PORTRAIT = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}

# An iPhone in French. If it is asked for a rear camera, it gives the triple one, which changes lenses by itself.
# While `needsTap` is set, it refuses the camera until the next tap.
FRENCH_LENSES = """
    const labels = ["Caméra avant", "Triple caméra arrière", "Caméra arrière", "Caméra ultra grand-angle arrière"];
    const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.enumerateDevices = async () =>
        labels.map((label) => ({ kind: "videoinput", label, deviceId: label }));
    navigator.mediaDevices.getUserMedia = async ({ video, audio }) => {
        if (window.needsTap) throw new DOMException("", "NotAllowedError");
        const stream = await getUserMedia({ audio, video: Boolean(video) });
        for (const track of stream.getVideoTracks()) {
            const label = video.deviceId?.exact ?? labels[1], facingMode = label === labels[0] ? "user" : "environment";
            const settings = { ...track.getSettings(), deviceId: label, facingMode };
            Object.defineProperties(track, { label: { value: label }, getSettings: { value: () => settings } });
            window.track = track;
        }
        return stream;
    };
    navigator.permissions.query = async () => ({ state: "prompt" });
    addEventListener("click", () => (window.needsTap = false), true);"""
# The encoder gives H.264 with a length before each unit, and no start codes.
LENGTH_PREFIXED = """
    const configure = VideoEncoder.prototype.configure;
    VideoEncoder.prototype.configure = function (config) {
        configure.call(this, { ...config, avc: { format: "avc" } });
    };"""
# The sensors work only after a request in a tap. The phone's top edge is at the left, and its camera points 35° down.
HELD_SIDEWAYS = """
    DeviceOrientationEvent.requestPermission = async () => {
        if (window.event?.type !== "click" || sessionStorage.refusesSensors) return "denied";
        setInterval(() => dispatchEvent(new DeviceOrientationEvent("deviceorientation", { beta: 0, gamma: -55 })), 50);
        return "granted";
    };"""

# Safari reverses the forces. The rate about z tells the wall clock's time. Some events are nonsense, and some flood.
MOTION = """
    DeviceMotionEvent.requestPermission = async () => {
        if (window.event?.type !== "click" || sessionStorage.refusesSensors) return "denied";
        let [count, last] = [0, 0];
        window.wellSpaced = [];
        const send = (rotationRate, force, acceleration) => {
            const values = { rotationRate, accelerationIncludingGravity: force, acceleration, interval: 0.0167 };
            dispatchEvent(Object.assign(new Event("devicemotion"), values));
        };
        setInterval(() => {
            const nothing = { x: null, y: null, z: null };
            if (++count % 20 === 0) return send({ alpha: NaN, beta: null, gamma: 1e300 }, nothing, null);
            for (let copy = 0; copy < (count % 20 === 10 ? 300 : 1); copy++) {
                const rate = { alpha: 10, beta: 20, gamma: (Date.now() % 1e5) / 1e3 };
                if (Date.now() - last > 5) wellSpaced.push(Math.round(rate.gamma * 1e3));
                send(rate, { x: -8, y: 0, z: -5 }, { x: 0.5, y: 0, z: 0 });
                last = Date.now();
            }
        }, 1000 / 60);
        return "granted";
    };"""


def assert_motion_is_in_the_upright_pictures_axes_and_on_the_laptops_clock(take, sent_ms):
    times_ns, rates, gravity, after_ns = motion_in(take)
    # The picture's right is the phone's bottom, and its up is the phone's right.
    assert np.degrees(rates[:, :2]) == pytest.approx(np.tile((-20, 10), (len(rates), 1)), abs=0.01)
    assert gravity == pytest.approx(np.tile((0, -8.5, -5), (len(rates), 1)))
    wall_ms, told_ms = (times_ns + time.time_ns() - time.perf_counter_ns()) / 1e6, np.degrees(rates[:, 2]) * 1000
    error_ms = np.median((wall_ms - told_ms + 5e4) % 1e5 - 5e4)
    print(f"{len(times_ns)} readings, {error_ms:.1f} ms from their true times")
    assert abs(error_ms) < 10
    assert np.diff(times_ns).min() >= 2e6
    due_ms = sent_ms[(sent_ms - told_ms[0]) % 1e5 < (told_ms[-1] - told_ms[0]) % 1e5]
    assert len(due_ms) > 5
    assert np.mean([np.abs(told_ms - one).min() < 1 for one in due_ms]) > 0.9
    assert after_ns.max() <= 50e6


@pytest.mark.realtime
def test_an_iphone_with_rotation_lock_films_upright_through_its_main_lens(start, write, launch, tmp_path):
    camera, view = small_camera(), view_from((0.2, 1, 1.3))
    as_on_screen = cv2.rotate(camera.shoot(view, floor_picture()), cv2.ROTATE_90_CLOCKWISE)
    service = start(
        "serve", "--scene", write("scene.toml", PLACED_BALL_SCENE), "--lens", camera.write_lens(tmp_path / "lens.yml")
    )
    Glasses(service.sharing_port).keep_sending({"Ball": [BALL_IN_UNITY]})
    open_page = launch(write_y4m(tmp_path / "side.y4m", [as_on_screen] * 30))
    script = LIKE_SAFARI + FRENCH_LENSES + LENGTH_PREFIXED + HELD_SIDEWAYS + MOTION
    page = open_page(service.phone_url, script, **PORTRAIT)
    page.get_by_role("button", name="Start camera").click()
    service.status_when(lambda status: status["camera"]["pose"] and status["objects"])
    page.get_by_role("button", name="Record").click()
    service.status_when(lambda status: status["recording"] and status["recording"]["seconds"] >= 0.5)
    page.screenshot(path=tmp_path / "locked.png")
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    laptop = psutil.Process(service.process.pid)
    laptop.suspend()  # so that frames wait on the phone
    wait_until(lambda: page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))"))
    laptop.resume()
    recorded = tmp_path / "recordings" / service.api("record/stop", "POST")["name"]

    frame, take = frames_of(recorded)[-1], recorded.with_suffix(".take")
    assert frame.shape == (360, 640, 3)
    assert math.dist(centre_of(frame, MAGENTA), camera.project(BALL, view)[0]) < 1
    assert probe(take / "camera-1-1.mkv")["streams"][0]["codec_name"] == "h264"
    assert len(frames_of(take / "camera-1-1.mkv")) > 3
    assert {used[4].partition(" (")[0] for used in log_of(take, "LensUsed")} == {"Caméra arrière"}
    assert service.api("status")["camera"]["lens"] == "file"
    assert_motion_is_in_the_upright_pictures_axes_and_on_the_laptops_clock(take, np.array(page.evaluate("wellSpaced")))
    expect(page.get_by_role("button", name="AR tracking")).to_be_hidden()

    page.evaluate("window.needsTap = true; track.stop()")
    page.get_by_role("button", name="Tap here to allow it again").click()
    wait_until(lambda: page.evaluate("track.readyState") == "live")
    page.get_by_label("Lens").select_option(index=3)
    service.expect("changed its lens or zoom to 'Caméra ultra")

    page.evaluate("sessionStorage.refusesSensors = true")
    page.reload()
    page.get_by_role("button", name="Start camera").click()
    expect(page.get_by_label("Lens")).to_have_value("Caméra ultra grand-angle arrière")
    expect(page.get_by_role("status")).to_contain_text("sideways")
    page.screenshot(path=tmp_path / "no-sensor.png")
    page.get_by_role("button", name="Turn picture").click()
    service.status_when(lambda status: status["camera"]["size"] == [640, 360] and status["camera"]["pose"])
    expect(page.get_by_text("sideways?")).to_be_hidden()
