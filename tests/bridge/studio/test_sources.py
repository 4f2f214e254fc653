"""Which frames a source announces and which it gives to the drawing, and what happens when its thread fails."""

from contextlib import closing

import pytest
import zmq

from nreal_observer.bridge.studio import phone_source
from nreal_observer.bridge.studio.phone_source import PhoneSource
from nreal_observer.bridge.studio.source import LocalSource
from support.service import wait_until
from support.video import ffmpeg


@pytest.mark.parametrize(("is_live", "is_recording", "drawn"), [(False, False, 12), (True, False, 2), (True, True, 9)])
def test_every_frame_arrives_but_a_live_camera_draws_only_its_newest(tmp_path, is_live, is_recording, drawn):
    """One frame may wait behind the one that is drawn, or eight during a recording."""
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x48:r=100", "-frames:v", 12, tmp_path / "a.mp4")
    arrivals, frames = [], []
    with closing(LocalSource(str(tmp_path / "a.mp4"), 1, None, 0, pytest.fail)) as source:
        source.is_recording = is_recording
        if is_live:
            source.keep_pace_with_live_cameras()
        source.start(arrivals.append)
        wait_until(lambda: source.waiting == 12)
        assert len(arrivals) == (12 if is_live else 0)
        with pytest.raises(EOFError):
            while True:
                frames.append(source.next(10))
    assert (len(arrivals), source.dropped) == (12, 12 - drawn)
    assert [frame.t_ns for frame in frames] == [arrival.t_ns for arrival in arrivals[-drawn:]]


def test_a_fault_in_a_phones_thread_is_logged_and_raised_to_the_drawing(monkeypatch, caplog):
    monkeypatch.setattr(phone_source, "split_packets", lambda _: 1 / 0)
    with zmq.Context.instance().socket(zmq.PUSH) as socket:
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        with closing(PhoneSource(port, 1, pytest.fail)) as source, pytest.raises(ZeroDivisionError):
            source.start(pytest.fail)
            socket.send(b"a packet")
            wait_until(lambda: source.next(0.01))
    assert "'phone receiver' failed\nTraceback" in caplog.text
