"""What a phone is told that a take lacks, with the test in the place of the studio."""

from contextlib import ExitStack, closing

import pytest
import zmq

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc.events import RecordingStatus
from support.phone import Phone, now_ms, ping, video
from support.service import wait_until
from support.stub_service import StubService

# For each phone: the spans for which each load of its page sends video, and the seconds in gaps and at the end that a
# take from 10 s to 20 s lacks.
PHONES = {
    "joins-late": ([[(16, 20)]], (0, 0)),
    "joins-again": ([[(1, 4)], [(16, 20)]], (0, 0)),
    "gap-at-the-start": ([[(1, 4), (16, 20)]], (6, 0)),
    "reloads-in-the-take": ([[(1, 12)], [(16, 20)]], (4, 0)),
    "joins-and-has-gaps": ([[(12, 13), (15, 17)]], (2, 3)),
    "never-films": ([[]], (0, 0)),
}


def test_only_video_that_a_phone_should_have_sent_is_missing(tmp_path, monkeypatch):
    with closing(StubService(tmp_path, ("0", *["phone"] * len(PHONES)))) as service, ExitStack() as studio:
        for port in service.phone_link.ports.values():
            studio.enter_context(zmq.Context.instance().socket(zmq.PULL)).connect(f"tcp://127.0.0.1:{port}")
        monkeypatch.setattr(service.phone_link, "_started_ns", 0)  # so that it accepts frames from the past
        zero_ms, path, phones = now_ms() - 20_000, service.folder / "take.mp4", {}
        service.set_studio(recording=RecordingStatus(path, 10.0, False))
        for name, (pages, _) in PHONES.items():
            for number, spans in enumerate(pages):
                phone = phones[name] = Phone(service, name, f"{name}-{number}")
                times_ms = [zero_ms + 500 * step for start, end in spans for step in range(2 * start, 2 * end + 1)]
                packets = [video(seq, t_ms=t_ms) for seq, t_ms in enumerate(times_ms, 1)]
                wait_until(lambda phone=phone, packets=packets: phone.send(ping(), *packets)["ack"] == len(packets))
        service.set_studio(recording=None)
        service.send(Recorded(path, 300, 10.0, span_ns=tuple(round((zero_ms + t) * 1e6) for t in (10_000, 20_000))))
        for name, (_, lost_s) in PHONES.items():
            outcome = wait_until(lambda name=name: phones[name].send(ping())["last_recording"])
            assert (outcome["gaps_s"], outcome["unsent_s"]) == pytest.approx(lost_s, abs=0.001), name
