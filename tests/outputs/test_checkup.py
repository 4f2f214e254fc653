import socket
from dataclasses import replace
from types import SimpleNamespace

from nreal_observer.bridge import checkup
from nreal_observer.bridge.settings import Addresses


def test_each_fault_is_named_with_its_fix_and_none_stops_the_other_checks(monkeypatch, write):
    def crash():
        raise RuntimeError("the driver fell over")

    monkeypatch.setattr(checkup, "Renderer", crash)
    monkeypatch.setattr(checkup, "WEBCAMS_TRIED", 0)
    monkeypatch.setattr(checkup, "srt_carrier", lambda: None)
    monkeypatch.setattr(checkup.importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(checkup.av, "codecs_available", checkup.av.codecs_available - {"hevc"})
    monkeypatch.setattr(checkup.shutil, "disk_usage", lambda path: SimpleNamespace(free=2e9))
    monkeypatch.setenv("NREAL_OBSERVER_HOME", str(write("a file", "")))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        addresses = replace(Addresses.any_free(), local_port=taken.getsockname()[1])
        findings = list(checkup.check_machine(addresses))
    expected = {
        "the driver fell over": "FAIL",
        "H.264 works": "ok",
        "HEVC cannot be read": "FAIL",
        "needs the ffmpeg program": "note",
        "nreal-observer[virtual-camera]": "note",
        "nreal-observer[matte]": "note",
        "NREAL_OBSERVER_HOME": "FAIL",
        "about 12 minutes": "note",
        "dashboard will move": "note",
    }
    assert {words: finding.verdict for finding in findings for words in expected if words in finding.text} == expected
    assert (findings[0].verdict, findings[-1].subject) == ("ok", "Addresses")
