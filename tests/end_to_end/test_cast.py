"""FFmpeg plays glasses that use Nreal's own cast. The control messages are written from the protocol's page."""

import json
import socket
import struct
import subprocess
import threading
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import pytest

from support.footage import small_camera
from support.service import wait_until
from support.video import ffmpeg, frames_of, sound_of

CAST = ["--cast", "--cast-ports", 0, 0, 0, 0]
H264 = ["-c:v", "libx264", "-preset", "ultrafast", "-tune", "zerolatency", "-pix_fmt", "yuv420p"]


class Caster:
    """Finds the service, enters its room, and then has FFmpeg send a picture and a tone."""

    def __init__(self, stack, service, picture, *, is_first_person, address="127.0.0.1", key_every=100_000):
        found = service.expect(
            r"Casts are received on TCP \d+, with discovery on UDP (\d+), video on UDP (\d+) and .* (\d+)"
        )
        discovery, video, sound = map(int, found.groups())
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
            udp.bind((address, 0))
            udp.settimeout(30)
            udp.sendto(b"FIND-SERVER", ("127.0.0.1", discovery))
            host, port = udp.recv(100).decode().split(":")
        self.socket = stack.enter_context(socket.create_connection((host, int(port)), 30, (address, 0)))
        self.socket.sendall(b"\4\0\4\0")
        assert self.read() == (4, b'{"result":true}')
        if is_first_person:
            self.socket.sendall(struct.pack("<HH", 29, 7) + b'12345678{"useAudio":true}')
            assert wait_until(lambda: (reply := self.read())[0] == 7 and reply[1]) == b'12345678{"success":true}'
        threading.Thread(target=self._beat, args=(stopping := threading.Event(),), daemon=True).start()
        stack.callback(stopping.set)
        ffmpeg("-version")
        video_url, sound_url = (f"rtp://{host}:{to}?rtcpport={to}&localaddr={address}" for to in (video, sound))
        command = [
            "ffmpeg",
            "-v",
            "error",
            "-re",
            "-f",
            "lavfi",
            "-i",
            picture,
            "-re",
            "-f",
            "lavfi",
            "-i",
            "sine=440:r=16000",
        ]
        command += ["-map", 0, *H264, "-g", key_every, "-f", "rtp", video_url]
        command += ["-map", 1, "-c:a", "aac", "-rtpflags", "latm", "-payload_type", 97, "-f", "rtp", sound_url]
        sender = stack.enter_context(subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL))
        stack.callback(sender.kill)

    def read(self):
        length, kind = struct.unpack("<HH", self.socket.recv(4, socket.MSG_WAITALL))
        return kind, self.socket.recv(length - 4, socket.MSG_WAITALL) if length > 4 else b""

    def _beat(self, stopping):
        with suppress(OSError):
            while not stopping.wait(1):
                self.socket.sendall(b"\4\0\3\0")


def shown(status):
    return [one["name"] for one in status["headsets"] if any(view["is_shown"] for view in one["views"])]


def record(service, tmp_path, seconds):
    name = service.api("record/start", "POST")["name"]
    service.wait_for_recording(seconds)
    service.api("record/stop", "POST")
    return tmp_path / "recordings" / name


@pytest.mark.realtime
@pytest.mark.skipif(not psutil.LINUX, reason="only Linux has all of 127.0.0.0/8 without setting up")
def test_a_first_person_cast_is_discovered_admitted_recorded_and_rendered(start, tmp_path):
    service = start("serve", "--camera", "wearer", *CAST)
    with ExitStack() as stack:
        first = Caster(stack, service, "color=red:size=320x180", is_first_person=True, address="127.0.0.2")
        service.status_when(shown)
        Caster(stack, service, "color=blue:size=320x180", is_first_person=True, address="127.0.0.3", key_every=10)
        status = service.status_when(lambda status: status["waiting_headsets"])
        assert (shown(status), status["waiting_headsets"][0]["name"]) == (["127.0.0.2"], "127.0.0.3")
        assert [step["title"] for step in status["checklist"] if step["state"] == "todo"] == [
            "Waiting to be accepted: 127.0.0.3"
        ]
        video = record(service, tmp_path, 1)

        service.api("headsets/127.0.0.2/remove", "POST")
        with suppress(ConnectionResetError):
            wait_until(lambda: first.socket.recv(4096) == b"")
        service.api("headsets/127.0.0.3/accept", "POST")
        service.status_when(lambda status: shown(status) == ["127.0.0.3"])
        after = record(service, tmp_path, 0.2)
    service.assert_no_crash()
    service.end()
    assert frames_of(after)[0, 360, 640].tolist() == pytest.approx([0, 0, 255], abs=6)
    assert len(list(video.with_suffix(".take").glob("app-*-layers.msgpack"))) == 1
    start("render", video.with_suffix(".take"), "--size", 180, "--out", "render.mp4").finish()
    for path in (video, tmp_path / "render.mp4"):
        assert np.abs(frames_of(path)[:, ::20, ::20].astype(int) - (255, 0, 0)).max() < 7
        left = sound_of(path)[::2][:48_000]
        assert np.abs(np.fft.rfft(left, 48_000)).argmax() == 440 and left.std() > 0.05


@pytest.mark.realtime
def test_an_observer_view_cast_gets_the_cameras_field_of_view_and_lies_over_its_picture(start, tmp_path):
    ffmpeg(
        "-f", "lavfi", "-i", "color=0x606060:size=640x360:rate=30:duration=0.1", "-c:v", "mjpeg", tmp_path / "one.avi"
    )
    ffmpeg("-stream_loop", 1000, "-i", tmp_path / "one.avi", "-c", "copy", tmp_path / "grey.avi")
    service = start("serve", "--camera", "grey.avi", "--lens", small_camera().write_lens(tmp_path / "lens.yml"), *CAST)
    # The alpha is below the colour, which is the less likely order. One box is opaque, and the other only adds light.
    boxes = ("40:40:60:60:0x00ff00", "200:40:60:60:0x400000", "40:220:60:60:white")
    picture = ",".join(["color=black:size=320x360", *(f"drawbox={box}:t=fill" for box in boxes)])
    with ExitStack() as stack:
        caster = Caster(stack, service, picture, is_first_person=False)
        fov = {"left": 0.64, "right": 0.64, "top": 0.36, "bottom": 0.36}
        wait_until(lambda: (reply := caster.read())[0] == 6 and json.loads(reply[1]) == {"fov": fov})
        service.status_when(shown)
        frame = frames_of(record(service, tmp_path, 0.5))[-1]
    expected = {140: (0, 255, 0), 300: (96, 96, 96), 460: (160, 96, 96)}
    assert np.abs(frame[140, list(expected)].astype(int) - list(expected.values())).max() < 7
