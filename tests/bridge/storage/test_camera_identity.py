"""A remembered lens or delay belongs to one physical camera."""

import itertools
import json
import re
import subprocess
import sys

import pytest

from nreal_observer.bridge.studio.camera_profile import CameraProfile
from nreal_observer.calibration.geometry.lens import Lens
from support.camera_servers import MotionJpeg, serving
from support.phone import Phone, ping, video

LABEL = "camera2 0, facing back"
SEQUENCE = itertools.count(1)


def write_stored_values(home, size, delays_ms):
    """Writes a delay and a lens for each name, in version 1 of their formats."""
    (home / "lenses").mkdir(parents=True, exist_ok=True)
    cameras = {name: {"ms": ms, "error_ms": 1.0} for name, ms in delays_ms.items()}
    (home / "delays.json").write_text(json.dumps({"format_version": 1, "cameras": cameras}))
    for number, name in enumerate(delays_ms):
        lens = {"format_version": 1, "camera": name, "zoom": "", "method": "board", "distortion_model": "pinhole"}
        lens |= {"image_width": size[0], "image_height": size[1], "distortion_coefficients": [0] * 5}
        lens |= {"camera_matrix": [70, 0, size[0] / 2, 0, 70, size[1] / 2, 0, 0, 1]}
        (home / f"lenses/{number:016}-{size[0]}x{size[1]}-board.json").write_text(json.dumps(lens))


def delay_and_lens_of(camera):
    return camera["delay_ms"], camera["delay_error_ms"], camera["lens"]


def use_phone(service, name, session):
    """Makes this phone the camera, and returns the status once its pictures have been tracked."""
    phone, before = Phone(service, name, session), service.status_when(lambda status: status["cameras"])["camera"]
    if phone.send(ping())["standing"] == "waiting":
        (waiting,) = service.api("status")["waiting_phones"]
        service.api(f"phones/{waiting['number']}/approve", "POST")

    def has_been_tracked(status):
        phone.send(video(next(SEQUENCE), lens=LABEL))
        return status["camera"]["frames"] > before["frames"] + 12

    return service.status_when(has_been_tracked)


@pytest.mark.slow
def test_a_phone_gets_its_own_values_and_never_those_of_another_with_the_same_label(start, tmp_path):
    write_stored_values(tmp_path / "home", (64, 48), {LABEL: 90})
    first = start("serve")
    status = use_phone(first, "secret-of-phone-a", "session-1")
    assert delay_and_lens_of(status["camera"]) == (90, None, "unconfirmed")
    assert "measured" not in first.output and "may be another camera" in first.output
    phone_id = status["phone"]["id"]
    first.end()

    write_stored_values(tmp_path / "home", (64, 48), {f"{LABEL} (phone {phone_id})": 140})
    service = start("serve")
    assert delay_and_lens_of(use_phone(service, "secret-of-phone-a", "session-2")["camera"]) == (140, 1, "remembered")
    assert delay_and_lens_of(use_phone(service, "secret-of-phone-b", "session-3")["camera"]) == (0, None, "assumed")
    service.api("cameras/1/delay", "POST", {"ms": 55})
    service.status_when(lambda status: status["camera"]["delay_ms"] == 55)
    assert delay_and_lens_of(use_phone(service, "secret-of-phone-c", "session-4")["camera"]) == (0, None, "assumed")
    assert delay_and_lens_of(use_phone(service, "secret-of-phone-b", "session-5")["camera"]) == (55, None, "assumed")
    status = use_phone(service, "secret-of-phone-a", "session-6")
    assert delay_and_lens_of(status["camera"]) == (140, 1, "remembered")
    assert "secret-of" not in json.dumps(status) + service.output


def test_values_stored_under_a_streams_whole_path_are_found_and_listed_without_it(start, tmp_path):
    with serving(MotionJpeg) as port:
        first, second = (f"http://127.0.0.1:{port}/password=hunter2&channel={channel}" for channel in (1, 2))
        write_stored_values(tmp_path / "home", (160, 120), {first: 140, second: 60, "webcam 0": 30})
        service = start("serve", "--camera", first, "--camera", f"{second}?lens=wide")
        status = service.status_when(lambda status: all(camera["frames"] for camera in status["cameras"]))
    assert list(map(delay_and_lens_of, status["cameras"])) == [(140, 1, "remembered"), (60, None, "unconfirmed")]
    listed = start("lens", "--list").finish()
    assert status["cameras"][0]["name"] in listed and "hunter2" not in listed + service.output
    assert re.search(r"webcam 0\n.*\n.*only a guess", listed)


class Tracker:
    learned_lens = reading = None

    def use_lens(self, reading):
        self.reading = reading


def test_a_webcams_values_are_only_a_guess_in_the_next_run(monkeypatch, tmp_path):
    monkeypatch.setenv("NREAL_OBSERVER_HOME", str(tmp_path))

    def new_run():
        profile = CameraProfile(tracker, None, None, print, print, lambda write: write())
        profile.recall_delay("webcam 0")
        profile.before_tracking("webcam 0", (640, 360))
        return profile

    tracker = Tracker()
    profile = new_run()
    profile.set_delay(140_000_000, 1.0)
    profile.use_calibrated(Lens.centred(640, 360, 500))
    assert (profile.delay_error_ms, profile.lens_origin) == (1.0, "calibrated")
    tracker = Tracker()
    profile = new_run()
    assert (profile.delay_ns, profile.delay_error_ms, profile.lens_origin) == (140_000_000, None, "unconfirmed")
    assert tracker.reading.fx == pytest.approx(500)


def test_two_services_that_remember_delays_at_once_lose_none(monkeypatch, tmp_path):
    monkeypatch.setenv("NREAL_OBSERVER_HOME", str(tmp_path))
    script = (
        "import sys; from nreal_observer.bridge.storage.delay_store import DelayStore, MeasuredDelay\n"
        "from nreal_observer.calibration.base import drafts; drafts.UPDATE_WAIT_S = 200\n"  # for a slow machine
        "print(flush=True); input()\n"
        "for number in range(40): DelayStore(sys.exit).remember(f'{sys.argv[1]} {number}', MeasuredDelay(number, 1))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        subprocess.Popen([sys.executable, "-c", script, "a"], **pipes) as first,
        subprocess.Popen([sys.executable, "-c", script, "b"], **pipes) as second,
    ):
        for writer in (first, second):
            writer.stdout.readline()
        for writer in (first, second):
            writer.stdin.write(b"\n")
    assert len(json.loads((tmp_path / "delays.json").read_text())["cameras"]) == 80
