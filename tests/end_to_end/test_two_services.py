"""Services that share a folder lose none of each other's files."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from support.footage import small_camera, walk
from support.http import request
from support.service import wait_until
from support.takes import fingerprint, make_take, samples
from support.video import frames_of
from support.wire import Glasses


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return small_camera().film(tmp_path_factory.mktemp("clip") / "in.avi", walk(3))


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    return make_take(tmp_path_factory.mktemp("take") / "a.take", [walk(2)], samples(0.1))


def waiting_service(start, clip, *options):
    """Starts a service, which records only when a headset comes."""
    service = start("serve", "--camera", clip, "--wait-for-headset", *options)
    service.expect("Sharing is on")
    return service


def let_it_record(service):
    """Connects a headset, waits until the service has recorded its clip, and returns its output."""
    with Glasses(service.sharing_port).socket:
        return service.finish()


def test_force_does_not_erase_a_take_that_was_made_meanwhile(start, clip, take, tmp_path):
    shutil.copytree(take, tmp_path / "one.take")
    (tmp_path / "one.take/scene-2").mkdir()
    late = waiting_service(start, clip, "--record", "late.mp4", "--take", "one.take", "--force")
    start("serve", "--camera", clip, "--record", "early.mp4", "--take", "one.take", "--force").finish()
    finished = fingerprint(tmp_path / "one.take")
    output = let_it_record(late)
    assert fingerprint(tmp_path / "one.take") == finished
    assert "late-2.mp4" in output and not (tmp_path / "one.take/scene-2").exists()
    assert (tmp_path / "late-2.take/log.msgpack").exists() and len(list(frames_of(tmp_path / "late-2.mp4"))) == 3


def test_a_recording_moves_on_to_a_name_whose_take_is_free_too(start, clip, take, write, tmp_path):
    shutil.copytree(take, tmp_path / "show-2.take")
    service = waiting_service(start, clip, "--record", "show.mp4")
    write("show.mp4", "precious")
    let_it_record(service)
    assert (tmp_path / "show.mp4").read_text() == "precious"
    assert fingerprint(tmp_path / "show-2.take") == fingerprint(take)
    assert {path.name for path in tmp_path.glob("show*")} == {"show.mp4", "show-2.take", "show-3.mp4", "show-3.take"}


def test_force_replaces_nothing_that_is_being_recorded(start, take, tmp_path):
    service = start("serve", "--camera", "wearer", "--record", "live.mp4", "--scene", take / "scene/scene.toml")
    with Glasses(service.sharing_port).socket:
        status = service.status_when(lambda now: now["headsets"] and now["recording"] and now["recording"]["seconds"])
        service.api(f"headsets/{quote(status['headsets'][0]['name'])}/nudge", "POST", {"x": 0.01})
    assert not list(take.rglob("*nudges*")) and take.with_suffix(".take.nudges.json").exists()
    for command in (
        ["serve", "--camera", "wearer", "--duration", 0.1, "--record", "other.mp4", "--take", "live.take"],
        ["render", take, "--out", "live.mp4"],
    ):
        assert "being written" in start(*command, "--force").error()


def test_a_recording_replaces_no_input_and_is_not_written_inside_a_take(start, clip, take, write, tmp_path):
    shutil.copytree(take, tmp_path / "a.take")
    shutil.copy(clip, tmp_path / "a.mp4")
    write("scene.toml", "[object.Ball]\nmodel = 'a.take/scene/ball.glb'")
    write("a.take/scene/ball.glb", "a model")
    before = fingerprint(tmp_path)
    for options, cause in (
        (["--camera", (tmp_path / "a.mp4").as_uri(), "--record", "a.mp4", "--take", "new"], "also an input"),
        (["--camera", clip, "--record", "a.take/b.mp4"], "inside the take"),
        (["--camera", clip, "--record", "b.mp4", "--take", "a.take/inner"], "inside the take"),
        (["--camera", clip, "--record", "a.mp4", "--scene", "scene.toml"], "inside the take"),
    ):
        assert cause in start("serve", *options, "--force", "--duration", 0.1).error()
    assert fingerprint(tmp_path) == before


def test_the_nudges_of_two_services_are_all_saved(start, tmp_path):
    services = [start("serve", "--camera", "none") for _ in range(2)]

    def nudge_often(service, axis):
        with Glasses(service.sharing_port).socket:
            name = service.status_when(lambda status: status["headsets"])["headsets"][0]["name"]
            for _ in range(20):
                service.api(f"headsets/{quote(name)}/nudge", "POST", {axis: 0.01})

    for service in services:
        service.expect("Dashboard: ")  # both have read the file before either writes it
    with ThreadPoolExecutor() as pool:
        list(pool.map(nudge_often, services, "xz"))
    (saved,) = json.loads((tmp_path / "nudges.json").read_text())["headsets"].values()
    assert saved == {"x": 0.2, "y": 0, "z": 0.2, "yaw": 0}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has file names that are not valid text")
def test_a_name_in_latin_1_is_listed_played_and_rendered(start, take, tmp_path):
    folder = tmp_path / os.fsdecode(b"Aufnahmen f\xfcr uns")
    shutil.copytree(take, folder / os.fsdecode(b"caf\xe9.take"))
    (folder / os.fsdecode(b"caf\xe9.mp4")).write_text("Latin-1")
    (folder / "café.mp4").write_text("UTF-8")
    service = start("serve", "--camera", "none", "--recordings", folder)
    listed = {entry["has_take"]: entry["name"] for entry in service.api("recordings")}
    for has_take, content in ((True, b"Latin-1"), (False, b"UTF-8")):
        for query in ("", "?download"):
            assert request(f"{service.dashboard_url}api/recordings/{quote(listed[has_take])}{query}").body == content
    name = service.api(f"recordings/{quote(listed[True])}/render", "POST", {})["name"]
    assert wait_until(lambda: (state := service.api("status")["render"]["state"]) != "running" and state) == "done"
    assert b"ftyp" in request(f"{service.dashboard_url}api/recordings/{quote(name)}").body[:16]
