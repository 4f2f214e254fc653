"""The phone page in Chromium as an Android phone: with Chromium's own motion sensors, and a fake WebXR."""

import math

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from nreal_observer.bridge.offline.options import RenderOptions
from nreal_observer.bridge.offline.timeline import RenderCallbacks, RenderTimeline
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.markers.pnp import project
from support.browser import write_y4m
from support.footage import Camera, floor_picture, view_from
from support.takes import MAGENTA, PLACED_BALL_SCENE, log_of, motion_in
from support.video import centre_of, frames_of
from support.webxr import camera_matrix_of, fake_webxr, rigid, tint_of, tinted
from support.wire import Glasses

BALL_IN_UNITY, BALL = (1.0, 0.2, -0.7), (1.2, 0.3, 0)
CAMERA = Camera((487, 219), np.array([[340.0, 0, 249], [0, 340, 104], [0, 0, 1]]))
XR_SIZE, CUT = [480, 208], (3.5, 5.5)  # what is left of its picture, and what is cut from each side
ORDINARY_SIZE = [160, 90]


def turn_away(index):
    """The view while the phone looks at the anchor, and then turns to an empty floor at the right."""
    t = index / 30
    yaw = math.radians(15 + 45 * (1 - math.cos(math.pi * np.clip((index - 32) / 30, 0, 1))) / 2 + 0.6 * math.sin(7 * t))
    position = np.array([0.1 * t, 0.9 + 0.01 * math.sin(5 * t), 1.6])
    return view_from(position, position + np.array([math.sin(yaw), -0.45, -math.cos(yaw)]))


def world_at(index):
    """The phone's world. It is lost for a while, and jumps both with the anchor in view and without."""
    if 14 <= index < 20:
        return None
    world = rigid((0, 130, 0), (0.4, -1.1, 2))
    world = rigid((0, 4, 0), (0.1, 0.03, 0)) @ world if index >= 27 else world
    return rigid((0, -6, 0), (-0.2, 0, 0.15)) @ world if index >= 72 else world


def hold_sideways(page):
    """Sets Chromium's own sensors. The phone's top edge is at the left, as its screen knows."""
    devtools = page.context.new_cdp_session(page)
    readings = {"gyroscope": (0.1, 0.2, 0.3), "accelerometer": (9.5, 0, 4), "linear-acceleration": (0.5, 0, 0)}
    for kind, values in readings.items():
        devtools.send("Emulation.setSensorOverrideEnabled", {"enabled": True, "type": kind})
        reading = {"xyz": dict(zip("xyz", values, strict=True))}
        devtools.send("Emulation.setSensorOverrideReadings", {"type": kind, "reading": reading})


def fall_back_from_each_fault(service, page):
    button = page.get_by_role("button", name="AR tracking")
    for fault, notice in (("refused", "needs Google Play Services"), ("no camera", "AR tracking has stopped")):
        page.evaluate("(fault) => (fakeXr.fault = fault)", fault)
        button.click()
        expect(page.get_by_role("status")).to_contain_text(notice)
        frames = service.api("status")["camera"]["frames"]
        service.status_when(lambda status, frames=frames: status["camera"]["frames"] > frames + 2)
        expect(button).to_have_attribute("aria-pressed", "false")
    page.evaluate("fakeXr.fault = null")


def live_places(video):
    return {tint_of(frame) - 1: centre_of(frame, MAGENTA) for frame in frames_of(video)}


def rendered_places(take):
    timeline = RenderTimeline(Take(take), RenderOptions(), RenderCallbacks(print, print, lambda *_: None))
    timeline.locate()
    path, places = timeline.path_of(1), {}
    for frame in timeline.clips[1].frames(path.times_ns[0], path.times_ns[-1]):
        if list(frame.size) == XR_SIZE:
            found = path.at(frame.t_ns)
            places[tint_of(frame.rgb) - 1] = project(np.array([BALL]), found.anchor_from_camera, found.lens)[0]
    return places


@pytest.mark.realtime
def test_webxr_carries_the_picture_away_from_the_anchor_live_and_in_a_render(start, write, launch, tmp_path):
    floor, views = floor_picture(), [turn_away(index) for index in range(84)]
    pictures = [CAMERA.shoot(view, floor) for view in views]
    poses = [None if (world := world_at(n)) is None else world @ camera_matrix_of(view) for n, view in enumerate(views)]
    script = fake_webxr(CAMERA, [tinted(picture, n + 1) for n, picture in enumerate(pictures)], poses, idle=8)
    service = start("serve", "--scene", write("scene.toml", PLACED_BALL_SCENE))
    clip = write_y4m(tmp_path / "ordinary.y4m", [cv2.resize(pictures[-1], ORDINARY_SIZE)] * 2, rate=10)
    page = launch(clip)(service.phone_url, script)
    hold_sideways(page)
    page.get_by_role("button", name="Start camera").click()
    fall_back_from_each_fault(service, page)

    Glasses(service.sharing_port).keep_sending({"Ball": [BALL_IN_UNITY]})
    page.get_by_role("button", name="AR tracking").click()
    status = service.status_when(lambda status: status["camera"]["basis"] == "webxr" and status["objects"])
    assert (status["camera"]["size"], status["camera"]["lens"]) == (XR_SIZE, "reported")
    assert "The phone tracks itself with WebXR, and sees the anchor" in [step["title"] for step in status["checklist"]]
    page.get_by_role("button", name="Record").click()
    service.wait_for_recording(0.05)
    page.evaluate("fakeXr.play()")
    service.status_when(lambda status: status["camera"]["size"] == ORDINARY_SIZE)  # the session has ended by itself
    recorded = tmp_path / "recordings" / service.api("record/stop", "POST")["name"]
    for size in (XR_SIZE, ORDINARY_SIZE):  # the button switches it on and off
        page.get_by_role("button", name="AR tracking").click()
        service.status_when(lambda status, size=size: status["camera"]["size"] == size)
    assert "has stopped" not in page.locator("#advice").text_content()
    assert page.evaluate("[fakeXr.session, fakeXr.complaints]") == [None, []]
    page.close()

    take = recorded.with_suffix(".take")
    for name, places in (("live", live_places(recorded)), ("render", rendered_places(take))):
        errors = [
            math.inf if place is None else math.dist(place, CAMERA.project(BALL, views[index])[0] - CUT)
            for index, place in places.items()
            if index >= 0
        ]
        print(f"{name}: median {np.median(errors):.1f} px, worst {max(errors):.1f} px in {len(errors)} frames")
        assert sum(index >= 60 for index in places) > 5
        assert np.median(errors) < 1
        assert max(errors) < 5  # each jump would move it by over 20
    assert None in [pose for _, _, pose, _ in log_of(take, "XrTracked")]
    assert {"webxr", "markers"} <= {note for _, _, _, note, *_ in log_of(take, "Tracked")}
    _, rates, gravity, _ = motion_in(take)
    # The picture's right is the phone's bottom, and its up is the phone's right. Chromium rounds to 0.1° a second.
    assert rates == pytest.approx(np.tile((-0.2, 0.1, 0.3), (len(rates), 1)), abs=0.002)
    assert gravity == pytest.approx(np.tile((0, 9, 4), (len(rates), 1)), abs=0.01)
