"""The shim under Mono reports its wearer, and starts and stops takes."""

import tomllib
from contextlib import closing
from urllib.parse import quote

import pytest

from nreal_observer.bridge.ipc.commands import SetAccepted, SetRecording
from nreal_observer.bridge.ipc.events import RecordingRequested
from support.mono import ROOT
from support.relay import RelayProcess
from support.service import wait_until
from support.shim_listener import VISIBLE

RECORD, TAKE_STATE = 20017, 20018
PUT_ON, PUT_OFF = 1 << 10, 1 << 11


@pytest.fixture
def relay():
    with closing(RelayProcess()) as relay:
        yield relay


@pytest.mark.parametrize("sdk", ["1.3", "1.9.3", "2.x"])
def test_the_head_carries_the_sensor_from_its_first_event_until_the_app_is_paused(launch, listener, sdk):
    app = launch(sdk)
    app.do(f"Connect {listener.address}")
    listener.until("head", flags=VISIBLE)
    for command, flags in [("PutOn", PUT_ON), ("PutOff", PUT_OFF), ("Pause true;Pause false", 0)]:
        app.do(command)
        listener.until("head", flags=VISIBLE | flags)


def test_no_request_goes_to_a_service_that_has_not_offered_takes(launch, listener):
    app = launch()
    assert app.do(f"Connect {listener.address}", "StartTake") == "False"
    listener.until("head")
    assert app.do("CanRecord", "StartTake Early", "StopTake") == "False" * 3
    listener.send(TAKE_STATE, b"\1\0")
    app.until("CanRecord", "True")
    for seconds in ("-1", "NaN", "86401"):
        assert app.do(f"StartTake Bad {seconds}") == "bad seconds"
    assert app.do(f"StartTake {quote('Zoë')} 2.5") == "True"
    golden = tomllib.loads((ROOT / "tests/devices/shim/golden.toml").read_text(encoding="utf-8"))["record"]
    assert [body.hex() for body in wait_until(lambda: listener.bodies(RECORD))] == [golden]


def test_the_app_starts_and_stops_a_take_only_while_it_is_on_air(relay, launch):
    app = launch()
    app.do(f"Connect 127.0.0.1:{relay.ports.sharing_port}", "PutOn")
    relay.status_when(lambda status: [(one.is_worn, one.worn_by) for one in status.headsets] == [(True, "sensor")])
    app.until("CanRecord", "True")
    assert app.do("IsRecording", f"StartTake {quote('€' * 100)} 30") == "FalseTrue"
    relay.request(SetRecording(True))
    app.until("IsRecording", "True")
    app.do("StopTake")
    assert relay.events_when(RecordingRequested, 2) == [
        RecordingRequested("light-01", True, "€" * 85, 30),
        RecordingRequested("light-01", False),
    ]
    relay.request(SetAccepted("light-01", False))
    relay.status_when(lambda status: status.waiting)
    app.until("IsConnected;CanRecord;IsRecording;StartTake", "TrueFalseFalseFalse")
