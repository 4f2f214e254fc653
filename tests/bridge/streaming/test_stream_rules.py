"""What streaming sites ask of a stream, measured on what a server or a decoder receives."""

import io
import json
import shutil
import socket
import sys
import tempfile
import time
from collections import deque
from contextlib import closing
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest

from nreal_observer.bridge.cli.serve import serve
from nreal_observer.bridge.streaming import sender, server_output
from nreal_observer.bridge.streaming.outputs import LiveOutputs
from nreal_observer.bridge.streaming.stream_encoder import StreamEncoder
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.media.frames import CameraFrame
from support.camera_servers import serving
from support.rtmp_server import AUDIO, METADATA, VIDEO, number_in, rtmp_server
from support.service import wait_until
from support.tls import over_tls, self_signed

GREY = CameraFrame(np.full((48, 64, 3), 128, np.uint8), 0)


def encoded(frame_at, rate, numbers):
    """Returns the time, the size in bits and the key flag of each video packet. All of them must decode."""
    encoder = StreamEncoder(frame_at(0), rate)
    chunks = [chunk for number in numbers for chunk in encoder.encode(number, frame_at(number), deque())]
    data = b"".join(chunk.data for chunk in chunks + encoder.close(numbers[-1] + 1))
    with av.open(io.BytesIO(data)) as stream:
        packets = [packet for packet in stream.demux(video=0) if packet.size]
        assert sum(len(packet.decode()) for packet in packets) + len(stream.streams.video[0].decode()) == len(numbers)
        return [((each.pts - packets[0].pts) / 90_000, 8 * each.size, each.is_keyframe) for each in packets]


def bits_between(packets, start, end):
    return sum(bits for seconds, bits, _ in packets if start <= seconds < end)


@pytest.mark.parametrize("step", [1, 3], ids=["every frame", "two of three left out"])
def test_the_rate_is_constant_and_key_frames_keep_time_from_a_still_shot_to_noise_and_back(step):
    random = np.random.default_rng(0)

    def frame_at(number):
        rgb = random.integers(0, 256, (90, 160, 3), np.uint8) * np.uint8(60 <= number < 120)
        return CameraFrame(rgb, number * 10**9 // 30)

    packets = encoded(frame_at, Fraction(30), range(0, 240, step))
    assert [seconds for seconds, _, is_key in packets if is_key] == [0, 2, 4, 6]
    for start in range(0, 8, 2):  # the encoder's buffer is half a second, so a change of scene may move a quarter
        assert bits_between(packets, start, start + 2) / 2 == pytest.approx(1e6, rel=0.25 if start in (2, 4) else 0.04)
    assert bits_between(packets, 0, 8) / 8 == pytest.approx(1e6, rel=0.01)


def test_by_default_4k_at_60_fps_stays_under_6_mbit_with_its_sound():
    frame = CameraFrame(np.zeros((2160, 3840, 3), np.uint8), 0)
    packets = encoded(lambda number: None if number else frame, Fraction(60), range(12))
    assert 5.5e6 < bits_between(packets, 0, 1) / 0.2 < 6e6 - 160_000


@pytest.mark.realtime
def test_a_server_gets_the_chosen_rate_proper_headers_and_timely_key_frames_from_a_busy_laptop(monkeypatch, tmp_path):
    encode = StreamEncoder.encode
    monkeypatch.setattr(StreamEncoder, "encode", lambda *arguments: (time.sleep(0.1), encode(*arguments))[1])
    monkeypatch.setattr(server_output, "ACCEPTED_AFTER_S", {"rtmp": 0})
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate := self_signed(tmp_path / "server.pem")))
    connections = []
    with serving(over_tls(rtmp_server(connections), certificate)) as port:
        outputs = LiveOutputs([f"rtmps://127.0.0.1:{port}/live/key"], Fraction(30), print, bit_rate=640_000)
        with closing(outputs):
            outputs.offer(GREY)
            wait_until(lambda: connections and any(message.ms > 2100 for message in connections[0]), outputs.statuses)
            wait_until(lambda: outputs.statuses()[0].state == "live", outputs.statuses)
    metadata, sound, video = (
        [each for each in connections[0] if each.kind == kind] for kind in (METADATA, AUDIO, VIDEO)
    )
    assert [number_in(metadata[0].body, name) for name in ("videodatarate", "framerate", "width")] == [625, 30, 64]
    assert [each.body for each in sound if each.body[1] == 0] == [sound[0].body] == [bytes.fromhex("af00 1190")]
    assert video[0].body.startswith(bytes.fromhex("1700 000000 01")) and len(video[0].body) > 20
    frames = [each for each in video if each.body[1] == 1 and each.ms <= 2000]
    assert len(frames) < 50 and [each.ms for each in frames if each.body[0] == 0x17] == [0, 2000]
    assert sum(8 * len(each.body) for each in frames[1:]) / 2 == pytest.approx(640_000, rel=0.05)


@pytest.mark.realtime
def test_a_refused_key_is_named_once_and_never_shows_as_live(monkeypatch, tmp_path):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    connections, warnings, states = [], [], set()
    secure = over_tls(rtmp_server([]), self_signed(tmp_path / "server.pem"))
    with serving(rtmp_server(connections)) as port, serving(secure) as secure_port:
        urls = [f"rtmp://127.0.0.1:{port}/live/{way}-hunter2" for way in ("error", "close", "late")]
        urls.append(f"rtmps://127.0.0.1:{secure_port}/live/hunter2")
        with closing(LiveOutputs(urls, Fraction(25), warnings.append)) as outputs:

            def all_have_failed():
                states.update(status.state for status in outputs.statuses())
                return len(connections) > 3 and all(status.reason for status in outputs.statuses())

            outputs.offer(GREY)
            wait_until(all_have_failed, outputs.statuses)
            *refused, untrusted = [status.reason for status in outputs.statuses()]
    assert "live" not in states and "hunter2" not in json.dumps([warnings, refused, untrusted])
    assert all("stream key" in reason for reason in refused) and "no such ***" in refused[0]
    assert "certificate is not trusted" in untrusted and "key" not in untrusted
    assert (len(warnings), sum("was refused" in each and "stream key" in each for each in warnings)) == (4, 3)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.realtime
def test_srt_secrets_are_in_no_file_while_it_connects(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(60)
        url = f"srt://127.0.0.1:{server.getsockname()[1]}?passphrase=hunter2hunter2"
        with closing(LiveOutputs([url], Fraction(25), print)) as outputs:
            outputs.offer(GREY)
            server.recv(2000)
            assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
def test_an_ffmpeg_that_would_drop_the_passphrase_is_refused(monkeypatch, write, request):
    stand_in = write("ffmpeg", "#!/bin/sh\necho SHA256=0\n")
    stand_in.chmod(0o700)
    monkeypatch.setenv("PATH", str(stand_in.parent))
    monkeypatch.setattr(sender, "srt_carrier", lambda: "ffmpeg")
    sender.ffmpeg_applies_presets.cache_clear()
    request.addfinalizer(sender.ffmpeg_applies_presets.cache_clear)
    with pytest.raises(UserError, match="cannot be given an SRT passphrase"):
        LiveOutputs(["srt://127.0.0.1:9000?passphrase=hunter2hunter2"], Fraction(25), print)


def parsed_bit_rate(text):
    return serve.make_context("serve", ["--stream-bitrate", text]).params["stream_bitrate"]


@pytest.mark.parametrize(
    "text",
    [
        "4500k",
        "4.5M",
        "4,5 Mbit/s",
        "4500 kbps",
        " 4.5mb/s",
        "4500",
        "4.5",
        "4500000",
        "4,500k",
        "4.500 kbit",
        "4 500 K",
    ],
)
def test_a_bit_rate_is_read_as_people_type_it(text):
    assert parsed_bit_rate(text) == 4_500_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((text, "bytes or bits") for text in ("1MB/s", "500 KBps", "1 mbyte/s")),
        *((text, "from 100k to 50M") for text in ("0", "6k", "6000M", "75", "4500 bit/s")),
        *((text, "such as 4500k") for text in ("", "fast", "-3M", "nan", "1.2.3M", "3M 4M")),
    ],
)
def test_a_bit_rate_that_is_ambiguous_or_impossible_is_refused(text, message):
    with pytest.raises(Exception, match=message):
        parsed_bit_rate(text)


def test_the_virtual_camera_opens_the_chosen_device(monkeypatch):
    def camera(width, height, fps, device=None):
        raise RuntimeError(f"{device} is missing")

    monkeypatch.setattr("importlib.util.find_spec", lambda name: True)
    monkeypatch.setitem(sys.modules, "pyvirtualcam", SimpleNamespace(Camera=camera))
    warnings = []
    with closing(
        LiveOutputs(["virtual-camera"], Fraction(25), warnings.append, camera_device="/dev/video7")
    ) as outputs:
        outputs.offer(GREY)
        wait_until(lambda: warnings)
    assert "/dev/video7 is missing" in warnings[0] and "--virtual-camera-device" in warnings[0]
