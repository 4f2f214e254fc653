"""The parts of the phone page that need no browser, run in the Node that comes with Playwright."""

import numpy as np
import pytest

from support.phone_modules import run


def test_the_main_lens_is_found_in_any_language():
    # The front camera, the main lens, the one that the browser gives, and any others.
    phones = [
        ["camera2 1, facing front", "camera2 0, facing back", "camera2 2, facing back", "camera2 10, facing back"],
        ["camera 1, facing front", "camera 0, facing back", "camera 0, facing back", "camera 2, facing back"],
        ["Front Camera", "Back Camera", "Back Triple Camera", "Back Dual Camera", "Desk View Camera"],
        ["Front Camera", "Back Camera", "Back Camera"],
        ["Frontkamera", "Rückkamera", "Rückseitige Dual-Weitwinkelkamera", "Rückseitige Telefotokamera"],
        ["前面カメラ", "背面カメラ", "背面トリプルカメラ", "背面望遠カメラ"],
        ["前置相机", "后置相机", "后置三镜头", "后置双镜头", "后置长焦相机"],
        ["Camera trước", "Camera sau", "Ba camera mặt sau", "Camera kép mặt sau"],
        ["Přední fotoaparát", "Zadní fotoaparát", "Zadní trojitý fotoaparát", "Stolní kamera"],
    ]
    script = """return data.map((labels) => {
        const facing = (label) => ({ facingMode: [label === labels[0] ? "user" : "environment"] });
        const cameras = labels.map((label) => ({ label, getCapabilities: () => facing(label) })).reverse();
        return m.mainLensCandidates(cameras, labels[2], "environment")[0]?.label ?? labels[2];
    })"""
    assert run("lens-choice.js", script, phones) == [labels[1] for labels in phones]


def test_the_held_angle_follows_a_turn_but_not_a_phone_that_points_down_or_swings():
    circle = [(0.3 * np.sin(a), 0.3 * np.cos(a)) for a in np.linspace(0, 7, 200)]
    # Each is the direction of up, every 50 ms.
    phases = [[(0.9, 0.1)], circle, [(0, 1)] * 15 + [(1, 0)], [(0.65, 0.75)] * 60, [(0, 1)] * 25, [(-0.5, 0)] * 25]
    script = """const held = new m.HeldAngle();
        let now = 0;
        return data.map((phase) => [...new Set(phase.map(([x, y]) => (held.add(x, y, (now += 50)), held.angle)))])"""
    assert run("orientation.js", script, phases) == [[90], [90], [90], [90], [90, 0], [0, 270]]


def test_gravity_corrects_a_locked_screen_in_both_browsers_and_leaves_a_turning_one_alone():
    # The phone's top edge is at the left, so its right edge is up. Each is the force, its interval and the screen.
    cases = [[9.8, 16, 0], [-9.8, 0.0167, 0], [9.8, 16, 90], [9.8, 16, 270]]
    script = """return data.map(([x, interval, angle]) => {
        const listeners = {};
        globalThis.orientation = angle;
        globalThis.addEventListener = (type, listener) => (listeners[type] = listener);
        const phone = new m.Orientation();
        listeners.devicemotion({ accelerationIncludingGravity: { x, y: 0, z: 1 }, interval });
        return [phone.correctionFor("environment"), phone.correctionFor("user")];
    })"""
    assert run("orientation.js", script, cases) == [[270, 90], [270, 90], [0, 0], [180, 180]]


def test_motion_is_turned_to_the_pictures_axes_and_waits_for_its_frame():
    # The phone turns about its right edge at 1 rad/s, its top edge at 2, and the normal of its screen at 3.
    cases = [[0, "environment"], [90, "environment"], [180, None], [270, "environment"], [0, "user"], [90, "user"]]
    script = """return data.map(([angle, facingMode]) => {
        let listener;
        globalThis.addEventListener = (_, own) => (listener = own);
        performance.now = () => 2000;
        const sensors = new m.MotionSensors(), radian = 180 / Math.PI;
        const rotationRate = { alpha: radian, beta: 2 * radian, gamma: 3 * radian };
        for (const timeStamp of [990, 991, 900, NaN, 1100]) listener({ timeStamp, rotationRate });
        return [1000, 1090].flatMap((pageTime) => sensors.drainFor({ pageTime, angle, facingMode }));
    })"""
    turned = [[1, 2, 3], [-2, 1, 3], [-1, -2, 3], [2, -1, 3], [-1, 2, -3], [2, 1, -3]]
    assert run("motion.js", script, cases) == [[[-10, rate, None], [10, rate, None]] for rate in turned]


def test_the_laptops_clock_follows_the_quickest_ping_and_a_jump():
    # The laptop is 5000 ms ahead, and then the phone sleeps for 3000 more.
    rounds = [[[0, 5090, 100], [200, 5202, 204], [400, 5405, 470]], [[600, 8610, 620]]]
    script = """const clock = new m.LaptopClock();
        return data.map((pings) => (pings.forEach((ping) => clock.addPing(...ping)), clock.toLaptop(0)))"""
    assert run("clock.js", script, rounds) == [5000, 8000]


def test_delivery_times_are_smoothed_through_a_skipped_frame_and_a_change_of_rate():
    taken = np.cumsum([100 / 3] * 300 + [200 / 3] + [100 / 3] * 299 + [50] * 300)
    delivered = np.floor(taken + np.random.default_rng(1).uniform(0, 12, len(taken)))
    script = "const clock = new m.DeliveryClock(); return data.map((time, count) => clock.toPage(count, time))"
    errors = np.array(run("clock.js", script, delivered.tolist())) - taken
    print(f"error: {np.std(delivered - taken):.1f} ms as delivered, {errors.std():.1f} ms smoothed")
    assert errors.std() < 0.6 * np.std(delivered - taken)
    assert np.abs(errors).max() < 20


# As Chrome on Android: manual mode keeps the last exposure time, but starts from ISO 100 and from infinity.
ANDROID_LENS = """
    let now = {};
    const settings = () => ({ exposureTime: data.time, iso: 100, focusDistance: Infinity, ...now });
    const light = () => (now.exposureMode ? (settings().exposureTime * settings().iso) / (data.time * data.iso) : 1);
    const blur = () => (now.focusMode ? Math.abs(1 / settings().focusDistance - 1 / data.metres) : 0);
    const sharpness = () => 1 / (1 + 2 * blur() ** 2);
    const lens = {
        capabilities: {
            iso: { min: 50, max: 3200 }, exposureTime: { min: 0.1, max: 5000 }, focusDistance: { min: 0.1, max: 4 },
        },
        settings,
        apply: async (constraints) => (now = constraints),
        measure: async () => ({ brightness: Math.min(255, 110 * light() ** 0.55), sharpness: sharpness() }),
    };"""


@pytest.mark.parametrize(("time", "iso", "metres"), [(100, 64, 3), (200, 800, 1), (800, 1000, 0.3)])
def test_a_lock_keeps_the_picture_as_it_was(time, iso, metres):
    script = ANDROID_LENS + "return [await m.lockExposure(lens, data.time > 400), await m.lockFocus(lens)]"
    exposure, focus = run("locks.js", script, {"time": time, "iso": iso, "metres": metres})
    assert exposure["exposureTime"] * exposure["iso"] == pytest.approx(time * iso, rel=0.1)
    assert exposure["exposureTime"] < 333  # which gives 30 frames a second
    assert 1 / focus["focusDistance"] == pytest.approx(1 / metres, abs=0.2)
