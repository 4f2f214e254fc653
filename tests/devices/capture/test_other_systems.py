"""Microphones on Windows and webcams on macOS, with stand-ins that answer as PortAudio and OpenCV do there."""

import os
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.cli import doctor_checks
from nreal_observer.bridge.ipc.settings import Addresses
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.capture import microphone
from nreal_observer.devices.capture.microphone import Microphone, microphones
from nreal_observer.devices.capture.webcam import Webcam

ARRAY, YETI = "Microphone Array (Realtek(R) Audio)", "Microphone (Yeti)"
HOST_APIS = {"MME": [ARRAY[:31], YETI], "Windows DirectSound": [ARRAY, YETI], "Windows WASAPI": [YETI, ARRAY]}
ASKING = b"OpenCV: not authorized to capture video (status 0), requesting...\n"
DENIED = b"OpenCV: camera access has been denied. Either run 'tccutil reset Camera' ...\n"


@pytest.fixture
def input_stream(monkeypatch):
    devices = [
        {"name": name, "hostapi": api, "max_input_channels": 2}
        for api, names in enumerate(HOST_APIS.values())
        for name in names
    ]
    library = SimpleNamespace(
        query_devices=lambda index=None: devices if index is None else devices[index],
        query_hostapis=lambda index: {"name": list(HOST_APIS)[index]},
        InputStream=Mock(return_value=Mock(samplerate=48000.0, device=1)),
        PortAudioError=OSError,
    )
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    return library.InputStream


@pytest.mark.parametrize(("name", "index"), [("yeti", 1), (YETI, 1), ("array", 0), (ARRAY, 2), ("Yeti WASAPI", 4)])
def test_a_name_opens_one_microphone_though_windows_lists_it_three_times(input_stream, name, index):
    Microphone(name, print)
    assert input_stream.call_args.kwargs["device"] == index


def test_microphones_are_listed_once_and_a_name_that_fits_two_or_none_gets_the_list(input_stream):
    assert microphones() == {0: ARRAY, 1: YETI}
    for name, cause in (("microphone", "fits several"), ("Shure", "no microphone has that name")):
        with pytest.raises(UserError, match=rf"{cause}.*1 \(Microphone \(Yeti\)\)"):
            Microphone(name, print)


@pytest.mark.parametrize(("bad_blocks", "cause"), [(0, "gives no sound"), (3, "a fault in nreal-observer (TypeError)")])
def test_a_microphone_that_stops_is_reported_once_with_its_cause(input_stream, monkeypatch, caplog, bad_blocks, cause):
    caplog.set_level("INFO")
    clock = SimpleNamespace(perf_counter_ns=Mock(return_value=0))
    monkeypatch.setattr(microphone, "time", clock)
    warnings, status = [], SimpleNamespace(input_overflow=False)
    yeti, on_block = Microphone("yeti", warnings.append), input_stream.call_args.kwargs["callback"]
    for _ in range(bad_blocks):
        on_block(None, 1024, None, status)
    clock.perf_counter_ns.return_value = 4 * 10**9
    assert yeti.drain_sounds() == yeti.drain_sounds() == []
    assert [YETI in warning and cause in warning for warning in warnings] == [True]
    on_block(np.zeros((1024, 1), np.int16), 1024, None, status)
    assert len(yeti.drain_sounds()) == 1
    assert all(f"The microphone {YETI} {event}" in caplog.text for event in ("is open", "was lost", "is back"))
    assert caplog.text.count("Traceback") == bool(bad_blocks)


def on_macos_opencv_prints(monkeypatch, *lines):
    """Makes each attempt to open a camera print one of the lines and fail, until no line is left."""
    remaining = list(lines)

    def open_capture(index):
        os.write(2, line := remaining.pop(0) if remaining else b"")
        return Mock(**{"isOpened.return_value": not line, "get.return_value": 25.0})

    monkeypatch.setattr(cv2, "VideoCapture", open_capture)
    monkeypatch.setattr(sys, "platform", "darwin")


def test_a_webcam_waits_quietly_until_the_user_has_allowed_it(monkeypatch, capfd):
    on_macos_opencv_prints(monkeypatch, ASKING, ASKING)
    assert Webcam(0).rate == 25
    assert capfd.readouterr().err == ""


def test_doctor_names_the_settings_of_macos(monkeypatch):
    on_macos_opencv_prints(monkeypatch, ASKING, *[DENIED] * 6)
    monkeypatch.setattr(doctor_checks, "network_addresses", lambda: ["192.0.2.7"])
    assert "Privacy & Security > Camera" in doctor_checks._cameras()[1]
    assert "Privacy & Security > Local Network" in doctor_checks._addresses(Addresses())[1]
