"""`serve` brings back the set-up of the last run in its folder, and nothing that should happen only once."""

import os
import re
import signal
import tomllib
import zipfile
from ipaddress import IPv4Network
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from nreal_observer.bridge.cli import serving
from nreal_observer.bridge.ipc.events import CameraStatus, RelayReady, StudioReady, StudioStatus
from nreal_observer.bridge.ipc.relay_memory import RelayMemory
from nreal_observer.bridge.ipc.settings import CameraChoice
from nreal_observer.bridge.storage.booth_settings import BoothSettings
from nreal_observer.bridge.storage.home import home
from nreal_observer.calibration.base.errors import UserError
from support.http import request
from support.phone import Phone, video
from support.service import wait_until

READY = [RelayReady(1, 2, 3, 4), StudioReady([], [])]


@pytest.fixture
def serve(run, monkeypatch):
    """Runs `serve` with a stand-in for the service, which gives `events`, and returns what that was started with."""

    def serve(*arguments, events=READY, phones=None, meanwhile=lambda started: None):
        started = SimpleNamespace(warnings=[])

        def run_service(settings, web, keeper):
            started.settings, started.web, started.notes = settings, web, " ".join(keeper.notes)
            for index, event in enumerate(events):
                if isinstance(event, Exception):
                    raise event
                keeper.on_event(event, phones or {}, started.warnings.append)
                if index == 1:
                    meanwhile(started)

        monkeypatch.setattr(serving, "run_service", run_service)
        run("serve", *arguments)
        return started

    return serve


def saved_file():
    (path,) = home().glob("setups/*.toml")
    return path


def with_status(*cameras, **switches):
    return [*READY, StudioStatus(cameras or (CameraStatus(),), **switches)]


def test_the_options_come_back_and_are_named(serve, write, tmp_path):
    scene, lens, logo = write("é scene.toml", ""), write("a.yml", ""), write("logo.png", "")
    cameras = ["--camera", "wearer", "--camera", 1, "--camera", "rtsp://me:Hidden@cam/Secret"]
    cameras += ["--lens", "a.yml#left", "--lens", "auto", "--delay", 80, "--delay", 0]
    options = ["--scene", scene.name, "--inset", "--logo", logo.name, "--logo-corner", "top-left"]
    first = serve(*cameras, *options, "--allow", "10.0.0.0/24", "--bind", "127.0.0.1", "--viewer-token", "Viewer1")
    again = serve()
    settings = again.settings
    assert [(one.source, one.lens, one.delay_ns) for one in settings.cameras] == [
        ("1", f"{lens}#left", 80_000_000),
        ("rtsp://me:Hidden@cam/Secret", None, 0),
    ]
    assert (again.web.scene_file, settings.logo, settings.logo_corner) == (scene, logo, "top-left")
    assert settings.inset and settings.starts_on_wearer and settings.addresses.bind == "127.0.0.1"
    assert settings.allowed == (IPv4Network("10.0.0.0/24"),)
    assert (again.web.phone_token, again.web.viewer_token) == (first.web.phone_token, "Viewer1")
    for text in ("camera 1 (lens a.yml#left, delay 80 ms)", "scene é scene.toml", "the inset", "--forget all"):
        assert text in again.notes
    assert not re.search("Hidden|Secret|Viewer1", again.notes)
    assert os.name == "nt" or saved_file().stat().st_mode & 0o777 == 0o600
    assert not list(tmp_path.glob("*setup*"))


def test_the_ports_that_a_firewall_must_know_come_back(serve):
    serve("--view-port", 7000, "--web-port", 9443)
    again = serve()
    assert (again.settings.addresses.view_port, again.settings.addresses.web_port) == (7000, 9443)
    assert "view port 7000" in again.notes
    for again in (serve("--forget", "view-port"), serve()):
        assert (again.settings.addresses.view_port, again.settings.addresses.web_port) == (0, 9443)


def test_what_changes_during_a_run_comes_back(serve):
    cameras = CameraStatus(1), CameraStatus(2, device="aaaaaaaa", typed_delay_ms=55)
    events = [*with_status(*cameras, inset=True, matte=False, hides_anchor=True), RelayMemory(locked_in={"10.0.0.7"})]
    booth = BoothSettings(auto_takes=True, screen_key="Screen")
    two = ["--camera", "phone"] * 2
    serve(*two, events=events, phones={2: "aaaaaaaa"}, meanwhile=lambda started: started.web.save_booth(booth))
    for again in (serve(), serve(*two)):
        settings = again.settings
        assert settings.cameras[1] == CameraChoice("phone", None, 55_000_000, "aaaaaaaa", is_delay_remembered=True)
        assert (settings.inset, settings.matte, settings.hides_anchor) == (True, False, True)
        assert settings.relay_memory.locked_in == {"10.0.0.7"} and again.web.booth == booth
        assert "locked out" in again.notes and "automatic takes" in again.notes


def test_a_typed_delay_does_not_pass_to_another_phone(serve):
    serve(events=with_status(CameraStatus(device="aaaaaaaa", typed_delay_ms=55)), phones={1: "aaaaaaaa"})
    serve(events=with_status(CameraStatus(typed_delay_ms=55)), phones={1: "bbbbbbbb"})  # before its first frame
    (camera,) = serve().settings.cameras
    assert (camera.device, camera.delay_ns) == ("bbbbbbbb", None)


def test_options_override_and_a_lens_stays_with_its_camera(serve, write):
    write("a.yml", "")
    serve("--camera", 0, "--lens", "a.yml", "--inset", "--hide-anchor", "--cast")
    assert Path(serve("--camera", "phone", "--camera", 0).settings.cameras[1].lens).name == "a.yml"
    for settings in (serve("--camera", 2, "--no-inset").settings, serve().settings):
        assert [(one.source, one.lens) for one in settings.cameras] == [("2", None)]
        assert (settings.inset, settings.hides_anchor) == (False, True)
    assert serve("--camera", "none").settings.cameras == serve().settings.cameras == ()


def test_nothing_that_publishes_or_gives_control_comes_back(serve):
    serve("--stream", "rtmp://127.0.0.1/live/Key1", "--dashboard-token", "Key2", "--wait-for-headset", "--force")
    again = serve()
    assert (again.settings.streams, again.web.dashboard_token, again.settings.wait_for_headset) == ((), None, False)
    assert "Key" not in saved_file().read_text()


@pytest.mark.parametrize(
    "job", [["--record", "a.mp4"], ["--duration", 5], ["--camera", "clip.mp4"], ["--setup", "none"]], ids=str
)
def test_a_single_job_neither_uses_nor_changes_the_setup(serve, job):
    first = serve("--camera", 0, "--inset")
    before, once = saved_file().read_bytes(), serve(*job, "--hide-anchor")
    assert not once.settings.inset and once.settings.cameras[0].source != "0"
    assert once.web.phone_token != first.web.phone_token and saved_file().read_bytes() == before


def test_a_job_can_ask_for_the_setup_and_still_does_not_come_back(serve):
    serve("--camera", 0, "--inset")
    job = ["--camera", "clip.mp4", "--record", "a.mp4", "--duration", 5]
    assert serve(*job, "--setup", "saved", events=with_status(inset=True)).settings.inset
    settings = serve().settings
    assert (settings.record, settings.duration_s, settings.cameras[0].source) == (None, None, "0")


def test_each_folder_has_its_own_setup(serve, tmp_path, monkeypatch):
    first = serve("--inset")
    (other := tmp_path / "other" / tmp_path.name).mkdir(parents=True)
    monkeypatch.chdir(other)
    second = serve()
    assert not second.settings.inset and second.web.phone_token != first.web.phone_token


def test_a_second_service_leaves_the_first_ones_setup_alone(serve):
    def start_another(first):
        second = serve("--camera", 3)
        assert second.web.phone_token != first.web.phone_token and "Another 'serve'" in second.notes
        with pytest.raises(UserError, match="Stop that one first"):
            serve("--forget", "devices")

    serve("--camera", 0, meanwhile=start_another)
    assert serve().settings.cameras[0].source == "0"


def test_links_are_revoked_even_if_that_run_fails(serve):
    def with_screen(started):
        started.web.save_booth(BoothSettings(replays=True, screen_key="Screen"))

    first = serve("--viewer-token", "Viewer1", "--inset", meanwhile=with_screen)
    with pytest.raises(UserError, match="no port"):
        serve("--forget", "devices", events=[UserError("no port")])
    again = serve()
    assert again.web.phone_token != first.web.phone_token and again.web.viewer_token is None
    assert again.web.booth == BoothSettings(replays=True) and again.settings.inset


def test_a_file_or_a_webcam_that_is_gone_is_named_and_nothing_is_lost(serve, write):
    scene = write("scene.toml", "")
    serve("--camera", 1, "--scene", scene)
    before = saved_file().read_bytes()
    with pytest.raises(UserError, match=r"Camera 1 cannot be opened.\nThe saved set-up gave: camera 1, scene"):
        serve("--inset", events=[READY[0], UserError("Camera 1 cannot be opened.")])
    scene.unlink()
    with pytest.raises(UserError, match=r"(?s)names the scene .*scene\.toml, which is gone.*--forget scene"):
        serve()
    assert saved_file().read_bytes() == before
    again = serve("--forget", "scene")
    assert again.web.scene_file is None and again.settings.cameras[0].source == "1"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("format_version = 1\ninset = tru", "is not valid TOML"),
        ("format_version = 1\ninsett = true", "Did you mean 'inset'"),
        ("format_version = 1\nstream = 'rtmp://a/b'", "unknown key 'stream'"),
        ("format_version = 1\ntoken = 8642097", "'token' should be text"),
        ("format_version = 1\nallow = ['hall']", "'allow' has 'hall'"),
        ("format_version = 1\n[[camera]]\nsource = 0\ndelay_ms = '8,5'", "1: 'delay_ms' should be milliseconds"),
        ("format_version = 1\n[booth]\nmax_seconds = 1", "max_seconds"),
        ("format_version = 2", "later nreal-observer"),
        ("floor = 0", "is not a set-up"),
    ],
)
def test_a_damaged_setup_is_named_and_kept(serve, write, text, complaint):
    path = write("booth.toml", text)
    with pytest.raises(UserError, match=rf"(?s)booth\.toml: .*{complaint}.*--forget all") as refusal:
        serve("--setup", path)
    assert path.read_text() == text and "8642097" not in str(refusal.value)
    serve("--setup", path, "--forget", "all")
    assert path.with_name("booth.toml.old").read_text() == text
    assert tomllib.loads(path.read_text())["format_version"] == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_setup_that_is_typed_on_windows_is_read(serve, write, tmp_path, encoding):
    (tmp_path / "show/café").mkdir(parents=True)
    scene = write("show/café/scene.toml", "")
    text = "format_version = 1\r\nScene = 'café\\scene.toml'\r\nhide-anchor = true\r\n[[Camera]]\r\nsource = 0\r\n"
    text = f'anchor_on = "Wall"\r\n{text}'
    path = write("show/booth.toml", text.encode(encoding))
    started = serve("--setup", "show/booth.toml")
    assert (started.web.scene_file, started.settings.cameras[0].source) == (scene, "0")
    assert started.settings.hides_anchor and started.settings.is_anchor_on_wall
    assert tomllib.loads(path.read_text("utf-8"))["scene"] == "café/scene.toml"


def test_an_edit_during_a_run_is_not_overwritten(serve):
    def edit(text):
        return lambda _: saved_file().write_text(text + saved_file().read_text())

    serve(events=with_status(inset=True), meanwhile=edit("quality = 'best'\n"))
    settings = serve().settings
    assert settings.inset and settings.quality == "best"
    (warning,) = serve(events=with_status(inset=False), meanwhile=edit("half typed\n")).warnings
    assert "not saved" in warning and saved_file().read_text().startswith("half typed")


@pytest.mark.parametrize("other", ["--token", "--dashboard-token"])
def test_the_viewers_token_must_differ_from_the_others(serve, other):
    with pytest.raises(UserError, match=f"--viewer-token and {other} are the same"):
        serve("--viewer-token", "same", other, "same")


@pytest.mark.slow
def test_after_a_kill_the_same_links_and_cameras_work_until_they_are_revoked(start, tmp_path):
    def film(service, name, number):
        Phone(service, name).send(video(1))
        service.status_when(lambda status: status["cameras"][number - 1]["has_picture"])

    def status_of(url, service):
        """Opens an earlier link. Only the port differs, as a test takes any free one."""
        return request(url.replace(urlsplit(url).netloc, urlsplit(service.phone_url).netloc)).status

    first = start("serve", "--camera", "phone", "--camera", "phone", "--viewer-token", "ViewerSecret")
    links = [first.phone_url, first.expect(r"Viewers: (\S+)")[1]]
    film(first, "left-phone", 1)
    film(first, "right-phone", 2)
    first.api("cameras/2/delay", "POST", {"ms": 72})
    first.api("matte", "POST", {"enabled": False})
    first.api("programme", "POST", {"inset": True})
    first.api("lock", "POST", {"locked": True})
    (path,) = (tmp_path / "home/setups").glob("*.toml")
    wait_until(lambda: "locked_in" in path.read_text())
    first.end()

    second = start("serve")
    second.expect("set-up is back: camera phone, camera phone .delay 72 ms., .*the phone's link")
    assert [status_of(link, second) for link in links] == [200, 200]
    film(second, "right-phone", 2)
    status = second.api("status")
    assert [camera["delay_ms"] for camera in status["cameras"]] == [0, 72]
    assert (status["locked"], status["matte"], status["programme"]["inset"]) == (True, False, True)
    start("doctor", "--report", "report.zip").process.wait(120)
    with zipfile.ZipFile(tmp_path / "report.zip") as report:
        content = b"".join(map(report.read, report.namelist())).decode()
    assert "set-up is back" in content and not any(link.partition("token=")[2] in content for link in links)
    second.signal_all(signal.SIGINT)
    second.finish()

    third = start("serve", "--forget", "devices")
    assert all(status_of(link, third) in (401, 403) for link in links)
    assert status_of(third.phone_url, third) == 200
