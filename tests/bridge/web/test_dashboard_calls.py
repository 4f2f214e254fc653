"""The dashboard's HTTP calls and its status, with the test in the place of the relay and the studio."""

import re
import time
from contextlib import closing
from pathlib import Path

import pytest

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc import commands, events
from support.phone import Phone, ping
from support.stub_service import StubService, camera, headset, shared_object


@pytest.fixture
def service(tmp_path):
    with closing(StubService(tmp_path)) as service:
        yield service


def test_a_wrong_body_is_refused_in_plain_words(service):
    for path, body, error in [
        ("cameras/1/delay", {"ms": 5000}, "'ms' should be a number from -2000 to 2000."),
        ("cameras/1/delay", {"ms": "62,5"}, "'ms' should be a number from -2000 to 2000."),
        ("cameras/1/delay", b'{"ms": 1e999}', "'ms' should be a number from -2000 to 2000."),
        ("cameras/1/delay", {}, "The request lacks the key 'ms'."),
        ("cameras/1/delay", b"[80]", "The request should be a JSON object."),
        ("cameras/1/calibration", {"kind": "zoom"}, """'kind' should be "delay" or "lens"."""),
        ("programme", {"camera": "side"}, """'camera' should be a whole number or "wearer"."""),
        ("lock", {"locked": "yes"}, "'locked' should be true or false."),
        ("record/start", {"second": 2}, "The request has the unknown key 'second'. Did you mean 'seconds'?"),
        ("record/start", {"name": "x" * 201}, "'name' should be a text of up to 200 characters."),
        ("record/stop", {"now": True}, "The request has the unknown key 'now'. This call takes no keys."),
    ]:
        reply = service.call(path, body)
        assert (reply.status, reply.json["error"]) == (400, error)
    assert "decimals with a point" in service.call("cameras/1/delay", b'{"ms": 62,5}').json["error"]
    assert service.commands == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_from_a_file_that_windows_saved_is_read(service, encoding):
    assert service.call("cameras/1/delay", '{"ms": 80}\r\n'.encode(encoding)).json == {"ms": 80}


def test_the_delay_is_not_measured_without_a_head_or_in_place_of_a_lens_calibration(service):
    def measure(kind="delay"):
        return service.call("cameras/1/calibration", {"kind": kind}).json.get("error")

    assert "No glasses are connected" in measure()
    service.set_relay(headsets=(headset(),))
    assert "no head pose" in measure()
    service.set_relay(objects=(shared_object("Head"),))
    service.set_studio(cameras=(camera(calibration=events.CalibrationStatus("lens", "collecting", "")),))
    assert "The lens is being measured" in measure()
    assert measure("lens") is None  # a second press
    assert service.commands == []
    service.set_studio(cameras=(camera(calibration=events.CalibrationStatus("lens", "done", "")),))
    assert measure() is None
    assert service.commands == [commands.Calibrate(1, "delay", "light")]


def test_the_programme_takes_a_headset_that_is_on_air_or_null_for_all(service):
    service.set_relay(headsets=(headset("left"), headset("right")))
    bodies = [{"headset": "right"}, {"inset": True}, {"headset": None}, {"headset": "absent"}, {"headset": ""}]
    assert [service.call("programme", body).status for body in bodies] == [200, 200, 200, 404, 404]
    assert [command.headset for command in service.commands] == ["right", None, commands.ALL_HEADSETS]


def test_the_status_says_how_each_recording_ended_and_names_no_folder(service):
    path = service.folder / "take.mp4"

    def outcome_after(*ending, **recording):
        service.set_studio(recording=events.RecordingStatus(path, 3.0, False, **recording))
        for event in ending:
            service.set_studio(recording=None)
            service.send(event)
        if not ending:
            service.call("record/stop")
        outcome = service.status()["last_recording"]
        assert str(service.folder) not in str(outcome)
        return tuple(outcome[key] for key in ("number", "state", "ended_by", "missing_s", "reason"))

    assert service.status()["last_recording"] is None
    assert outcome_after() == (1, "saved", "laptop", 0, None)
    assert outcome_after(Recorded(path, 90, 3.0, missing_s=2.0)) == (2, "saved", "service", 2, None)
    assert outcome_after(Recorded(path, 90, 3.0), limit_ns=time.perf_counter_ns()) == (3, "saved", "limit", 0, None)
    failure = events.RecordingFailed(f"{path} cannot be written.")
    assert outcome_after(failure) == (4, "failed", "service", 0, "take.mp4 cannot be written.")
    assert outcome_after(Recorded(path))[1] == outcome_after(events.ChildEnded("studio", -9))[1] == "failed"


def test_a_recording_has_the_warnings_that_came_from_its_start_to_its_end(service):
    service.send(events.Notice("Before."))
    service.call("record/start")
    for notice in (*[events.Notice(f"{service.folder / 'a.take'} ends here.")] * 2, events.Notice("Hello.", False)):
        service.send(notice)
    assert service.status()["recording"]["warnings"] == ["a.take ends here."]
    service.call("record/stop")
    service.send(events.Notice("After."))
    assert service.status()["last_recording"]["warnings"] == ["a.take ends here."]
    service.call("record/start")
    assert service.status()["recording"]["warnings"] == []


def test_the_time_left_on_the_disk_depends_on_the_cameras(tmp_path):
    def bytes_per_minute(*sources):
        with closing(StubService(tmp_path, sources)) as service:
            disk = service.status()["disk"]
        return disk["free_bytes"] / disk["minutes_left"]

    assert bytes_per_minute("0") > 1.1 * bytes_per_minute("phone")


def test_a_phone_with_no_sound_is_on_the_checklist_and_is_told_when_the_chosen_headset_is_gone(tmp_path):
    with closing(StubService(tmp_path, ("phone",))) as service:
        phone = Phone(service)
        for microphone in ("refused", "on"):
            phone.send(ping(microphone=microphone))
            titles = [step["title"] for step in service.status()["checklist"] if step["state"] == "todo"]
            assert ("The phone sends no sound" in titles) == (microphone == "refused")

        service.set_studio(cameras=(camera(has_picture=False),), headset="right")
        service.set_relay(headsets=(headset("left"), headset("right", link="not responding")))
        assert phone.send(ping())["hint"] == "The glasses are not responding"
        service.set_relay(headsets=(headset("left"),))
        assert "have left" in phone.send(ping())["hint"]


def test_a_studio_that_has_crashed_is_stalled_at_once_and_the_phone_is_told(tmp_path):
    with closing(StubService(tmp_path, ("phone",))) as service:
        service.call("record/start")
        service.is_studio_hung = True
        service.set_studio()  # after any status that was on its way
        service.send(events.ChildEnded("studio", -9))
        assert service.status()["stalled"] == ["studio"] and Phone(service).send(ping())["is_stalled"]
        assert "goes on in a second file" in service.status()["last_recording"]["reason"]
        service.set_studio()
        assert service.status()["stalled"] == []


def test_one_open_page_counts_for_one_camera_and_only_while_it_is_heard(tmp_path, monkeypatch):
    with closing(StubService(tmp_path, ("phone", "phone"))) as service:
        service.set_studio(cameras=(camera(1, has_picture=False), camera(2, has_picture=False)))

        def opened():
            return [step["id"] for step in service.status()["checklist"] if "has not started" in step["title"]]

        Phone(service, "first-phone").call("GET", "state")
        assert opened() == ["camera"]
        Phone(service, "first-phone").send(ping())
        assert opened() == []
        Phone(service, "second-phone").call("GET", "state")
        assert opened() == ["camera-2"]
        monkeypatch.setattr("nreal_observer.bridge.web.phone_link.PAGE_OPEN_S", 0)
        assert opened() == []


@pytest.mark.parametrize("is_given", [False, True])
def test_a_scene_file_that_is_written_but_not_in_use_is_pointed_out(tmp_path, monkeypatch, is_given):
    monkeypatch.chdir(tmp_path)
    with closing(StubService(tmp_path, scene_file=tmp_path / "scene.toml" if is_given else None)) as service:
        assert "is not in use" not in str(service.status()["checklist"])
        (tmp_path / "scene.toml").write_text("floor = 0")
        assert ("scene.toml is not in use" in str(service.status()["checklist"])) != is_given


def test_an_app_without_app_view_is_told_the_name_of_unitys_field(service):
    source = (Path(__file__).parents[3] / "devices/unity/NrealObserver/Observer.cs").read_text("utf-8")
    (field,) = re.findall(r"public bool (\w*AppView) ", source)
    label = " ".join(re.findall("[A-Z][a-z]+", field))  # as Unity's inspector shows it
    service.set_relay(headsets=(headset(shim=events.ShimStatus()),))
    assert f"switch {label} on" in service.status()["headsets"][0]["view_text"]


def test_only_the_dashboard_can_ask_for_a_take_without_a_camera(tmp_path):
    with closing(StubService(tmp_path, ("phone",))) as service:
        phone, body = Phone(service), {"without_camera": True}
        phone.send(ping())
        assert (phone.call("POST", "record/start", body).status, service.call("record/start", body).status) == (
            403,
            200,
        )
        assert service.commands == [commands.StartRecording(service.folder, without_camera=True)]
