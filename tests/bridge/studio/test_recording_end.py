"""How long a stopped recording waits for a phone that is on air."""

from unittest.mock import Mock

import pytest

from nreal_observer.bridge.studio.recording_end import FOR_STOP, RecordingEnd
from nreal_observer.bridge.studio.source import InputProgress, SendBuffer
from nreal_observer.devices.phone.packets import Ping

MS = 1_000_000
FROM_NS, STOP_NS = 100_000 * MS, 120_000 * MS


def phone(last_frame_ns=None, drawn_ns=None):
    video = InputProgress()
    if last_frame_ns:
        video.advance(last_frame_ns, last_frame_ns)
    source = Mock(is_live=True, lost_because=None, send_buffer=SendBuffer())
    state = {"has_ended": False, "has_sound": False, "given_up_at_ns": 0, "drawn_ns": drawn_ns or last_frame_ns}
    return Mock(source=source, video=video, sound=InputProgress(), **state)


def waited_s(channels, leader, last_frame_ns):
    end = RecordingEnd(channels, (FROM_NS, STOP_NS), STOP_NS, FOR_STOP)
    steps_ms = range(0, 60_000, 50)
    return next(ms for ms in steps_ms if end.is_reached(leader, last_frame_ns, STOP_NS + ms * MS)) / 1000


@pytest.mark.parametrize("last_frame_ns", [None, FROM_NS - 70_000 * MS], ids=["never came", "left long ago"])
def test_a_camera_with_no_phone_is_not_waited_for(last_frame_ns):
    first, second = phone(STOP_NS), phone(last_frame_ns)
    assert waited_s([first, second], second, last_frame_ns=FROM_NS + 15_000 * MS) == 0  # the time of the cut


def test_the_frames_before_a_late_cut_get_a_second_to_be_drawn():
    first, second = phone(STOP_NS, drawn_ns=STOP_NS - 500 * MS), phone()
    assert waited_s([first, second], second, STOP_NS - 100 * MS) == pytest.approx(1, abs=0.06)


def test_a_phone_that_may_be_in_a_wifi_gap_is_waited_for():
    filming, starting = phone(STOP_NS - 5000 * MS), phone()
    starting.source.send_buffer.on_ping(Ping(0), STOP_NS - 5000 * MS)
    for one in (filming, starting):
        assert waited_s([one], one, one.video.reached_ns) == pytest.approx(10, abs=0.06)


def test_a_cut_to_the_wearers_view_after_the_stop_does_no_harm():
    first, stand_in = phone(STOP_NS, drawn_ns=STOP_NS - 500 * MS), phone()
    assert waited_s([first], stand_in, STOP_NS) == pytest.approx(1, abs=0.06)
