"""Recordings from a phone at awkward moments."""

import signal
import time

import pytest

from support.phone import Phone, now_ms, video
from support.video import frames_of


def levels_of(path):
    return (frames_of(path)[:, 24, 32, 0] / 50).round().tolist()


@pytest.mark.realtime
def test_frames_from_before_the_service_started_are_not_recorded(start, tmp_path):
    before_ms = now_ms()
    service = start("serve", "--record", "out.mp4", "--duration", 0.1)
    phone = Phone(service)
    time.sleep(0.2)
    fresh_ms = now_ms() - 200
    fresh = [video(2 + index, level=100, t_ms=fresh_ms + index * 100 / 3) for index in range(5)]
    assert phone.send(video(1, level=200, t_ms=before_ms - 500), *fresh)["ack"] == 6
    service.finish()
    assert levels_of(tmp_path / "out.mp4") == [2, 2, 2]


@pytest.mark.realtime
@pytest.mark.slow
def test_ctrl_c_in_a_gap_waits_for_the_phone_and_says_what_never_came(start, tmp_path):
    service = start("serve", "--record", "out.mp4")
    phone, first_ms = Phone(service), now_ms()
    phone.send(video(1, level=50, t_ms=first_ms))
    service.status_when(lambda status: status["recording"])
    time.sleep(1.5)
    service.process.send_signal(signal.SIGINT)
    service.status_when(lambda status: status["recording"]["finishing"])
    time.sleep(1)
    phone.send(video(2, level=150, t_ms=first_ms + 100))
    assert "of out.mp4 never came" in service.finish()
    assert levels_of(tmp_path / "out.mp4") == [1, 1, 1, 3]


def test_the_record_button_starts_a_recording_that_was_waiting_for_a_headset(start):
    service = start("serve", "--record", "out.mp4", "--wait-for-headset")
    Phone(service).send(video(1))
    assert service.api("record/start", "POST")["name"] == "out.mp4"


def test_a_recording_that_never_began_is_named_at_the_end(start):
    service = start("serve", "--record", "out.mp4")
    service.expect("Ready")
    service.process.send_signal(signal.SIGINT)
    assert "out.mp4 was not recorded, because the camera on air sent no picture" in service.finish()
