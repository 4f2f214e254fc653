"""The HTTP calls, and the commands that use them."""

import json
import re
import socket
from pathlib import Path

import cv2
import numpy as np
import pytest

from nreal_observer.devices.sharing.admission import Admission
from support.footage import floor_picture, small_camera, walk
from support.http import request
from support.service import wait_until
from support.video import ffmpeg, frames_of
from support.wire import Glasses


@pytest.fixture(scope="module")
def blank_clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    small_camera().film(folder / "one.avi", walk(1), floor_picture([]))
    ffmpeg("-stream_loop", 3000, "-i", folder / "one.avi", "-c", "copy", folder / "blank.avi")
    return folder / "blank.avi"


def step_when(service, title):
    status = service.status_when(lambda status: any(title in step["title"] for step in status["checklist"]))
    return " ".join(next(step["advice"] for step in status["checklist"] if title in step["title"]))


@pytest.mark.realtime
def test_the_checklist_names_each_broken_link_in_turn(start, blank_clip):
    service = start("serve", "--camera", blank_clip)
    advice = step_when(service, "No discovery heard")
    for words in (
        f"UDP {service.discovery_port}",
        f"TCP {service.sharing_port}",
        "firewall",
        "apart",
        "hotspot",
        "VPN",
    ):
        assert words in advice
    assert not re.search("(switch|turn).{0,20}off|disable", advice)

    with socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.sendto(b"RequestForServerIP", ("127.0.0.1", service.discovery_port))
    assert f"TCP {service.sharing_port}" in step_when(service, "Discovery heard, but no connection")
    glasses = Glasses(service.sharing_port)
    assert "[headset]" in step_when(service, "Connected, but not aligned")
    glasses.create("Dragon")
    assert "[object.Dragon]" in step_when(service, "No model for Dragon")
    assert "No marker is in view" in step_when(service, "The camera cannot see the anchor")
    step_when(service, "is not responding")
    assert service.api("status")["headsets"][0]["ping_ms"] > 0


@pytest.mark.slow
def test_record_and_status_find_a_service_whose_local_port_has_moved(start, blank_clip, tmp_path):
    assert "No service answers" in start("status", "--local-port", 1).error()
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        service = start("serve", "--camera", blank_clip, "--local-port", squatter.getsockname()[1])
        assert str(squatter.getsockname()[1]) not in service.dashboard_url
    service.status_when(lambda status: status["camera"]["has_picture"])
    assert "Nothing is being recorded" in start("record", "stop").error()

    counts = []
    for _ in range(2):
        name = re.search(r"Recording (\S+mp4)", start("record", "start").finish())[1]
        assert name in start("record", "start").finish()
        assert f"Recording {name}" in start("status").finish()
        assert name not in [listed["name"] for listed in service.api("recordings")]
        counts.append(int(re.search(r"(\d+) frames", start("record", "stop").finish())[1]))
        assert len(frames_of(tmp_path / "recordings" / name)) == counts[-1] > 0
    assert len(service.api("recordings")) == 2
    assert json.loads(start("status", "--json").finish())["recording"] is None
    piece = request(f"{service.dashboard_url}api/recordings/{name}", headers={"Range": "bytes=4-7"})
    assert (piece.status, piece.body) == (206, b"ftyp")


def test_a_recording_that_cannot_start_is_refused_and_the_service_goes_on(start, write, blank_clip):
    service = start("serve", "--camera", blank_clip, "--recordings", write("a file", ""))
    service.status_when(lambda status: status["camera"]["has_picture"])
    assert "cannot be written" in start("record", "start").error()
    preview = wait_until(lambda: request(service.dashboard_url + "api/preview").body)
    assert cv2.imdecode(np.frombuffer(preview, np.uint8), cv2.IMREAD_COLOR).shape == (360, 640, 3)


def test_recording_with_no_picture_is_refused(start):
    start("serve").expect("Ready")
    assert "no picture" in start("record", "start").error()


def test_nudges_are_saved_beside_the_scene_and_apply_in_the_next_run(start, write, tmp_path):
    scene = write("booth.toml", "# mine\n[headset]\nposition = [1, 0, 0]")

    def run():
        service = start("serve", "--camera", "none", "--scene", scene)
        Glasses(service.sharing_port).keep_sending({"Ball": [(0, 0, 0)]})
        return service

    def wait_for_ball(service, position):
        service.status_when(
            lambda status: any(
                one["pose"] and one["pose"]["position"] == pytest.approx(position) for one in status["objects"]
            )
        )

    first, nudge = run(), "headsets/127.0.0.1/nudge"
    wait_for_ball(first, (1, 0, 0))
    first.api(nudge, "POST", {"yaw": 90})
    assert first.api(nudge, "POST", {"y": 0.25}) == {"x": 0, "y": 0.25, "z": 0, "yaw": 90}
    wait_for_ball(first, (0, 0.25, -1))
    for path, body, status in [(nudge, {"up": 1}, 400), (nudge, {"x": "a"}, 400), ("headsets/b/nudge", {}, 404)]:
        assert request(f"{first.dashboard_url}api/{path}", "POST", body).status == status
    first.end()

    second = run()
    wait_for_ball(second, (0, 0.25, -1))
    second.api(nudge, "DELETE")
    wait_for_ball(second, (1, 0, 0))
    assert scene.read_text().startswith("# mine")
    write("booth.nudges.json", "{")
    assert "booth.nudges.json: is damaged" in start("serve", "--scene", scene).error()


def test_version_1_of_the_nudges_file(start, write):
    write("nudges.json", '{"format_version": 1, "headsets": {"127.0.0.1": {"x": 0.5, "y": 0, "z": 0, "yaw": 180}}}')
    service = start("serve", "--camera", "none")
    Glasses(service.sharing_port).keep_sending({"Ball": [(0, 0, 1)]})
    (ball,) = service.status_when(lambda status: status["objects"] and status["objects"][0]["pose"])["objects"]
    assert ball["pose"]["position"] == pytest.approx((0.5, 0, 1))


def test_glasses_that_were_there_at_the_lock_may_restart_their_app():
    admission = Admission()
    admission.lock(["192.168.1.23"])
    assert (admission.refusal("192.168.1.23"), admission.refusal("192.168.1.24")) == (
        None,
        "new headsets are locked out",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_terminals_qr_code_scans(start, encoding):
    service = start("serve", env={"PYTHONIOENCODING": encoding})
    service.expect("Ready")
    if encoding == "utf-8":
        lines = re.findall("(?m)^[ ▄▀█]{25,}$", service.output)
        modules = [[cell in dark for cell in line] for line in lines for dark in ("▀█", "▄█")]
    else:
        modules = [[cell == "#" for cell in line[::2]] for line in re.findall("(?m)^[ #]{50,}$", service.output)]
    picture = np.kron(np.pad(~np.array(modules), 2, constant_values=True), np.full((6, 6), 255, np.uint8))
    assert cv2.QRCodeDetectorAruco().detectAndDecode(picture)[0] == service.phone_url
    assert "not private" in service.output


def test_every_call_is_in_the_docs():
    root = Path(__file__).parents[3]
    routes = re.findall(
        r'web\.(get|post|delete)\(\s*r?"(/api/[a-z]+)', (root / "bridge/web/dashboard.py").read_text("utf-8")
    )
    docs = (root / "docs/reference/http.md").read_text("utf-8")
    assert len(routes) > 10
    assert [route for method, route in routes if f"{method.upper()} {route}" not in docs] == []
