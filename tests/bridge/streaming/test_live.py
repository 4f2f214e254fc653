"""Live outputs, to an ffmpeg that listens on loopback and to a stand-in for the virtual camera's driver."""

import io
import shutil
import socket
import subprocess
import sys
import threading
from collections import deque
from contextlib import ExitStack, closing
from fractions import Fraction
from types import SimpleNamespace
from unittest.mock import Mock

import av
import numpy as np
import psutil
import pytest

from nreal_observer.bridge.encoding.recorder import Recorder
from nreal_observer.bridge.streaming import sender, server_output, virtual_camera
from nreal_observer.bridge.streaming.outputs import LiveOutputs
from nreal_observer.bridge.streaming.server_output import SendQueue
from nreal_observer.bridge.streaming.stream_encoder import StreamChunk, StreamEncoder
from nreal_observer.bridge.streaming.targets import check_target, output_name
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.media.frames import CameraFrame, Sound
from nreal_observer.devices.network.urls import without_secrets
from support.service import wait_until
from support.video import frames_of, onsets, probe, sound_of

MS, RATE = 1_000_000, Fraction(25)
ORANGE = (200, 60, 30)


def plain(colour, t_ms=0, size=(64, 48)):
    return CameraFrame(np.full((size[1], size[0], 3), colour, np.uint8), t_ms * MS)


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("RTMP://me:hunter2@127.0.0.1:1935/live/hunter2?auth=hunter2", "rtmp://127.0.0.1:1935/live/***"),
        ("rtmps://127.0.0.1/hunter2/", "rtmps://127.0.0.1/***"),
        ("srt://[::1]:9000?streamid=#!::r=hunter2&passphrase=hunter2hunter2", "srt://[::1]:9000"),
    ],
)
def test_a_target_is_shown_without_its_secrets(target, name):
    target = check_target(target)
    assert output_name(target, [target]) == name
    assert "hunter2" not in without_secrets(
        f"{target}: no stream {target.rstrip('/').split('/')[-1].split('=')[-1]}", target
    )


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("hunter2", "A live output is rtmp://"),
        ("http://127.0.0.1/hunter2", "A live output is rtmp://"),
        ("rtmp:///live/hunter2", "names no host"),
        ("rtmp://127.0.0.1:99999/live/hunter2", "port cannot be read"),
        ("srt://127.0.0.1?streamid=hunter2", "needs a port"),
        ("srt://127.0.0.1:9000?passphrase=hunter2", "10 to 79"),
    ],
)
def test_a_bad_target_is_refused_without_repeating_its_secret(target, message):
    with pytest.raises(UserError, match=message) as refusal:
        check_target(target)
    assert "hunter2" not in str(refusal.value)


def test_checking_a_target_loads_nothing_heavy():
    script = "import sys, nreal_observer.bridge.streaming.targets; print({'av', 'numpy', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"set()"


def test_srt_with_no_program_to_send_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(sender, "srt_carrier", lambda: None)
    with pytest.raises(UserError, match="needs the ffmpeg program"):
        LiveOutputs(["srt://127.0.0.1:9000"], RATE, print)


def test_the_stream_keeps_its_rate_size_and_sync_through_a_gap_and_a_rotation(tmp_path):
    """Frames stop for a second, and come back on their side and 400 ms later than before. Each flash has a beep."""
    encoder, sounds, chunks = StreamEncoder(plain(0), RATE), deque(), []
    for number in range(125):
        taken = number if number < 65 else number - 10
        size = (64, 48) if number < 65 else (48, 64)
        frame = None if 40 <= number < 65 else plain(255 * (taken in (20, 90)), 40 * taken, size)
        beep = 16_000 * np.sin(np.arange(1920) / 8) * (number in (20, 90))
        sounds.append(Sound(beep.astype(np.int16), 48_000, 40 * number * MS))
        chunks += encoder.encode(number, frame, sounds)
    chunks += encoder.close(125)
    (tmp_path / "a.ts").write_bytes(b"".join(chunk.data for chunk in chunks))
    frames = frames_of(tmp_path / "a.ts")
    assert frames.shape == (125, 48, 64, 3)
    assert np.flatnonzero(frames[:, 24, 32, 0] > 128).tolist() == [20, 100]
    assert onsets(np.abs(sound_of(tmp_path / "a.ts")[::2]) > 0.2, 48_000) == pytest.approx([0.8, 4.0], abs=0.02)
    starts = [index for index, chunk in enumerate(chunks) if chunk.starts_key_frame]
    for start, count in zip(starts, (125, 75, 25), strict=True):
        with av.open(io.BytesIO(b"".join(chunk.data for chunk in chunks[start:]))) as joined:
            assert len(list(joined.decode(video=0))) == count


def test_a_slow_server_loses_whole_runs_of_frames_and_goes_on_at_a_key_frame():
    queue = SendQueue(max_frames=6)
    queue.attach()
    for number in range(12):
        queue.add(StreamChunk(bytes([number]), number % 4 == 0, 1))
    queue.end()
    assert ([chunk.data[0] for chunk in iter(queue.get, None)], queue.dropped) == ([8, 9, 10, 11], 8)


def free_port(kind):
    with socket.socket(type=kind) as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def listen(stack, url, path):
    """Starts a server that saves one second of the stream, and then ends."""
    source = ["-i", f"{url}&mode=listener"] if url.startswith("srt") else ["-listen", "1", "-i", url]
    options = ["-v", "fatal", "-nostdin", "-analyzeduration", "300000"]
    command = ["ffmpeg", *options, *source, "-t", "1", "-c", "copy", path]
    listener = stack.enter_context(subprocess.Popen(command))
    stack.callback(listener.kill)
    return listener


@pytest.mark.realtime
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_rtmp_and_srt_arrive_and_come_back_and_their_loss_costs_the_recording_no_frame(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(server_output, "RETRY_S", (0.2,))
    monkeypatch.setattr(server_output, "ACCEPTED_AFTER_S", {"rtmp": 0, "srt": 0})
    urls = [
        f"rtmp://127.0.0.1:{free_port(socket.SOCK_STREAM)}/live/hunter2",
        f"srt://127.0.0.1:{free_port(socket.SOCK_DGRAM)}?passphrase=hunter2hunter2",
    ]
    warnings, recorder, count = [], Recorder(tmp_path / "kept.mp4", RATE), 0

    def film_until(condition):
        def film():
            nonlocal count
            recorder.add(frame := plain(ORANGE, 40 * count))
            outputs.offer(frame)
            count += 1
            return condition()

        wait_until(film, outputs.statuses)

    with ExitStack() as stack:
        stack.callback(recorder.finish)
        outputs = stack.enter_context(closing(LiveOutputs(urls, RATE, warnings.append)))
        assert [status.state for status in outputs.statuses()] == ["waiting"] * 2
        for turn in "ab":
            listeners = [listen(stack, url, tmp_path / f"{turn}{index}.mkv") for index, url in enumerate(urls)]
            film_until(lambda: all(listener.poll() == 0 for listener in listeners))  # noqa: B023
            if turn == "a":
                film_until(lambda: all(status.state == "reconnecting" for status in outputs.statuses()))
    for path in (tmp_path / f"{turn}{index}.mkv" for turn in "ab" for index in range(2)):
        assert [stream["codec_name"] for stream in probe(path)["streams"]] == ["h264", "aac"]
        frames = frames_of(path)
        assert len(frames) >= 15 and frames[-1, 24, 32].tolist() == pytest.approx(ORANGE, abs=4)
    assert sum("was lost" in warning for warning in warnings) >= 2 and "hunter2" not in str(warnings)
    assert caplog.text.count("is connected") >= 4 and "is not connected" in caplog.text and "hunter2" not in caplog.text
    assert len(frames_of(tmp_path / "kept.mp4")) == count


@pytest.mark.realtime
def test_a_server_that_never_answers_is_tried_again_and_does_not_hold_up_the_end(monkeypatch):
    monkeypatch.setattr(server_output, "RETRY_S", (0.0,))
    before, warnings = set(psutil.Process().children()), []
    with socket.create_server(("127.0.0.1", 0)) as server, ExitStack() as stack:
        server.settimeout(60)
        outputs = LiveOutputs([f"rtmp://127.0.0.1:{server.getsockname()[1]}/live/key"], RATE, warnings.append)
        with closing(outputs):
            outputs.offer(plain(0))
            stack.enter_context(server.accept()[0])
            outputs._servers[0]._deadline = 0  # rather than wait for it
            stack.enter_context(server.accept()[0])
            (status,) = outputs.statuses()
        assert (status.state, status.reason, len(warnings)) == ("reconnecting", "no answer", 1)
        wait_until(lambda: set(psutil.Process().children()) <= before, timeout=5)  # the sender's own timeout is longer


def test_a_virtual_camera_is_opened_again_keeps_its_size_and_cannot_hold_up_the_end(monkeypatch):
    opened, sent, released = [], [], threading.Event()

    class Camera:
        def __init__(self, width, height, fps):
            opened.append((width, height, fps))
            if len(opened) == 1:
                raise RuntimeError("no device")

        def send(self, frame):
            sent.append(frame)
            if frame.any():
                released.wait()

        def close(self):
            pass

    monkeypatch.setattr("importlib.util.find_spec", lambda name: True)
    monkeypatch.setitem(sys.modules, "pyvirtualcam", SimpleNamespace(Camera=Camera))
    monkeypatch.setattr(virtual_camera, "RETRY_S", 0)
    warnings = []
    with closing(LiveOutputs(["Virtual-Camera"], RATE, warnings.append)) as outputs:
        outputs.offer(plain(0))
        wait_until(lambda: len(sent) >= 3)  # one picture, held
        assert outputs.statuses()[0].state == "live"
        outputs.offer(plain(ORANGE, size=(48, 48)))
        wait_until(lambda: sent[-1].any())
    released.set()
    assert opened == [(64, 48, 25.0)] * 2 and len(warnings) == 1 and "no device" in warnings[0]
    assert sent[-1][24, [2, 32]].tolist() == [[0, 0, 0], list(ORANGE)]


def fail(*_):
    raise KeyError("live/hunter2")


@pytest.mark.parametrize(
    ("owner", "name", "replacement", "state"),
    [
        (StreamEncoder, "encode", fail, "stopped"),
        (server_output, "start_sender", fail, "reconnecting"),
        (SendQueue, "get", fail, "reconnecting"),
        (server_output, "SRT_REJECTION", SimpleNamespace(search=fail), "reconnecting"),
        (server_output, "start_sender", lambda url, *_: sender.start_sender(url, "no rate", 1), "reconnecting"),
    ],
    ids=["outputs", "server output", "sender input", "sender progress", "sender process"],
)
def test_a_fault_in_a_thread_is_logged_and_not_blamed_on_the_server(
    monkeypatch, caplog, owner, name, replacement, state
):
    monkeypatch.setattr(owner, name, replacement)
    warnings, url = [], f"rtmp://127.0.0.1:{free_port(socket.SOCK_STREAM)}/live/hunter2"
    with closing(LiveOutputs([url], RATE, warnings.append)) as outputs:
        outputs.offer(plain(0))
        wait_until(lambda: warnings and outputs.statuses()[0].state == state, outputs.statuses)
    assert ["a fault in nreal-observer" in warning and "hunter2" not in warning for warning in warnings] == [True]
    assert "Traceback" in caplog.text


def test_a_fault_in_the_virtual_cameras_thread_is_not_blamed_on_the_driver(monkeypatch, caplog):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: True)
    monkeypatch.setitem(sys.modules, "pyvirtualcam", SimpleNamespace(Camera=Mock()))
    monkeypatch.setattr(virtual_camera, "fitted", fail)
    warnings = []
    with closing(LiveOutputs(["virtual-camera"], RATE, warnings.append)) as outputs:
        outputs.offer(plain(0))
        wait_until(lambda: warnings)
    assert "a fault in nreal-observer (KeyError)" in warnings[0] and "Install" not in warnings[0]
    assert "Traceback" in caplog.text
