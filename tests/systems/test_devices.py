"""Microphones on Windows and webcams on macOS, with stand-ins that answer as PortAudio and OpenCV do there."""

import os
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import pytest

from nreal_observer.bridge import checkup
from nreal_observer.bridge.settings import Addresses
from nreal_observer.calibration.errors import UserError
from nreal_observer.devices.cameras.webcam import Webcam
from nreal_observer.devices.microphone import Microphone, microphones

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
        query_devices=lambda: devices,
        query_hostapis=lambda index: {"name": list(HOST_APIS)[index]},
        InputStream=Mock(return_value=Mock(samplerate=48000.0)),
        PortAudioError=OSError,
    )
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    return library.InputStream


@pytest.mark.parametrize(("name", "index"), [("yeti", 1), (YETI, 1), ("array", 0), (ARRAY, 2), ("Yeti WASAPI", 4)])
def test_a_name_opens_one_microphone_though_windows_lists_it_three_times(input_stream, name, index):
    Microphone(name)
    assert input_stream.call_args.kwargs["device"] == index


def test_microphones_are_listed_once_and_a_name_that_fits_two_or_none_gets_the_list(input_stream):
    assert microphones() == {0: ARRAY, 1: YETI}
    for name, cause in (("microphone", "fits several"), ("Shure", "no microphone has that name")):
        with pytest.raises(UserError, match=rf"{cause}.*1 \(Microphone \(Yeti\)\)"):
            Microphone(name)


def on_macos_opencv_prints(monkeypatch, *lines):
    """One line at each attempt to open a camera, which succeeds when there is none left."""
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
    monkeypatch.setattr(checkup, "network_addresses", lambda: ["192.0.2.7"])
    assert "Privacy & Security > Camera" in checkup._cameras()[1]
    assert "Privacy & Security > Local Network" in checkup._addresses(Addresses())[1]
