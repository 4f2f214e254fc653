"""The `doctor` command's checks, and its bug report."""

import json
import re
import socket
import sys
import zipfile
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from nreal_observer.bridge.cli import doctor_checks
from nreal_observer.bridge.ipc.settings import Addresses
from nreal_observer.calibration.base.errors import UserError


def test_each_fault_is_named_with_its_fix_and_none_stops_the_other_checks(monkeypatch, write):
    def crash():
        raise RuntimeError("the driver fell over")

    monkeypatch.setattr(doctor_checks, "Renderer", crash)
    monkeypatch.setattr(doctor_checks, "WEBCAMS_TRIED", 0)
    monkeypatch.setattr(doctor_checks, "srt_carrier", lambda: None)
    monkeypatch.setattr(doctor_checks.importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(doctor_checks.av, "codecs_available", doctor_checks.av.codecs_available - {"hevc"})
    monkeypatch.setattr(doctor_checks.shutil, "disk_usage", lambda path: SimpleNamespace(free=2e9))
    monkeypatch.setenv("NREAL_OBSERVER_HOME", str(write("a file", "")))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        addresses = replace(Addresses.any_free(), local_port=taken.getsockname()[1])
        findings = list(doctor_checks.check_machine(addresses))
    expected = {
        "the driver fell over": "FAIL",
        "H.264 works": "ok",
        "HEVC cannot be read": "FAIL",
        "needs the ffmpeg program": "note",
        "nreal-observer[virtual-camera]": "note",
        "pose_detection.tflite, is missing": "note",
        "NREAL_OBSERVER_HOME": "FAIL",
        "about 12 minutes": "note",
        "dashboard will move": "note",
    }
    assert {words: finding.verdict for finding in findings for words in expected if words in finding.text} == expected
    assert (findings[0].verdict, findings[-1].subject) == ("ok", "Addresses")


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_the_report_holds_the_logs_the_stored_values_and_the_status_and_no_secret(start, tmp_path, write):
    start("shim", "--out", "shim").finish()
    service = start("serve", "--token", "SECRET-token", "--stream", "rtmp://127.0.0.1:9/live/SECRET-key")
    port = urlsplit(service.dashboard_url).port
    (tmp_path / "home/lenses").mkdir()
    write("home/lenses/a.json", '{"camera": "rtsp://me:SECRET@10.0.0.5/main", "zoom": "2"}')
    write("home/delays.json", '{"cameras": {"http://10.0.0.5/password=SECRET": {"ms": 140}}}')
    write("home/headsets.json", '{"accepted": {"Zoë": true}}')
    # A port that is taken makes a check fail.
    output = start("doctor", "--report", "bug.zip", "--bus-port", port).finish(1)
    assert f"The log is in {tmp_path / 'home' / 'logs'}." in output and "Wrote bug.zip. It holds" in output
    members = members_of(tmp_path / "bug.zip")
    logs = {name.partition("-")[0] for name in members if name.endswith(".log")}
    assert logs == {f"logs/{name}" for name in ("shim", "serve", "relay", "studio", "doctor")}
    expected = {"README.txt": "no token", "doctor.txt": "FAIL Ports", "system.txt": "Python 3", "packages.txt": "av=="}
    expected |= {"lenses/1.json": "rtsp://10.0.0.5/main", "delays.json": "140", "headsets.json": "Zoë"}
    expected[f"status-{port}.json"] = "rtmp://127.0.0.1:9/live/***"
    assert {name for name in members if not name.endswith(".log")} == set(expected)
    assert [name for name, text in expected.items() if text not in members[name]] == []
    assert json.loads(members[f"status-{port}.json"])["checklist"]
    (pairing_key,) = json.loads((tmp_path / "home/pairing-keys.json").read_text())["keys"]
    assert not re.search(f"SECRET|PRIVATE KEY|{pairing_key}", "".join(members.values()))


def test_the_report_is_written_when_a_library_is_broken_and_replaces_no_file_without_force(run, write, monkeypatch):
    monkeypatch.setitem(sys.modules, "nreal_observer.bridge.cli.doctor_checks", None)
    path = write("bug.zip", "precious")
    monkeypatch.setenv("NREAL_OBSERVER_HOME", str(path.with_name("home")))
    with pytest.raises(UserError, match="exists already"):
        run("doctor", "--report", path, "--local-port", 0)
    assert path.read_text() == "precious"
    run("doctor", "--report", path, "--local-port", 0, "--force")
    assert "A library cannot be loaded" in members_of(path)["doctor.txt"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/full")
def test_a_full_home_folder_fails_its_check(monkeypatch):
    monkeypatch.setattr(doctor_checks.tempfile, "TemporaryFile", lambda dir: open("/dev/full", "wb"))  # noqa: PTH123, SIM115
    verdict, text = doctor_checks._own_folder()
    assert verdict == "FAIL" and "No space left" in text
