"""A phone's stream that is cropped, cannot be decoded, or has a gap."""

import asyncio
import json
import math
import subprocess
import time
from fractions import Fraction
from itertools import count

import aiohttp
import av
import cv2
import numpy as np
import pytest

from support.footage import Camera, floor_picture, view_from
from support.phone import Phone, now_ms, ping, video
from support.service import COMMAND, wait_until
from support.takes import PLACED_BALL_SCENE
from support.video import centre_of, frames_of, probe
from support.wire import Glasses

BALL_IN_UNITY, BALL, MAGENTA = (1.0, 0.4, 0.4), (0.1, 0.5, 0), (255, 0, 255)


def h264_of(pictures, key_every=30):
    """Whether each is a key frame, and its bytes."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = pictures[0].shape[:2]
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 30)
    encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "g": str(key_every), "qp": "15"}
    frames = [av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "bgr24") for picture in pictures]
    return [(packet.is_keyframe, bytes(packet)) for frame in frames for packet in encoder.encode(frame)]


@pytest.mark.realtime
@pytest.mark.slow
def test_a_cropped_picture_keeps_its_lens_and_its_true_size(start, write, tmp_path):
    # The sensor stands on its side, so the 14 columns that the encoder cuts are the upright picture's top rows.
    camera, view = (
        Camera((480, 270), np.array([[380.0, 0, 239.5], [0, 380, 134.5], [0, 0, 1]])),
        view_from((0, 0.9, 1.3), (0, 0.25, 0)),
    )
    on_its_side = cv2.rotate(camera.shoot(view, floor_picture()), cv2.ROTATE_90_CLOCKWISE)
    chunks, lens = h264_of([on_its_side[:, :256]] * 30), camera.write_lens(tmp_path / "lens.yml")
    options = [
        "--scene",
        write("scene.toml", PLACED_BALL_SCENE),
        "--lens",
        lens,
        "--record",
        "out.mp4",
        "--wait-for-headset",
    ]
    service = start("serve", *options, "--duration", 0.5)
    phone = Phone(service)
    Glasses(service.sharing_port).keep_sending({"Ball": [BALL_IN_UNITY]})
    for seq in count(1):
        key, data = chunks[(seq - 1) % 30]
        try:
            phone.send(video(seq, data, codec="h264", key=key, width=270, height=480, rotation=270))
        except OSError:  # the service has ended
            break
        time.sleep(1 / 30)
    assert "another shape" not in service.finish()
    command = [COMMAND, "render", "out.take", "--lens", lens, "--out", "again.mp4"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    for name in ("out.mp4", "again.mp4"):
        frame = frames_of(tmp_path / name)[-1]
        assert frame.shape == (256, 480, 3)
        assert math.dist(centre_of(frame, MAGENTA), camera.project(BALL, view)[0] - (0, 14)) < 1
    assert json.loads((tmp_path / "out.take/take.json").read_text())["size"] == [480, 256]
    assert probe(tmp_path / "out.take/camera-1-1.mkv")["streams"][0]["width"] == 256


@pytest.mark.realtime
def test_the_laptop_says_when_it_cannot_decode_and_when_frames_never_came_and_awaits_no_closed_page(start):
    service = start("serve")
    phone, numbers = Phone(service), count(1)
    wait_until(lambda: phone.send(ping())["ready"])
    length_prefixed = b"\0\0\0\5\x65junk"
    phone.send(video(next(numbers), length_prefixed, codec="h264"))
    service.expect("H264 video cannot be decoded")
    assert wait_until(lambda: phone.send(ping())["undecodable"])["codec"] == "h264"
    assert "cannot be decoded" in service.api("status")["camera"]["problem"]

    phone.send(video(next(numbers)))
    service.status_when(lambda status: status["camera"]["has_picture"])
    assert phone.send(ping())["undecodable"] is None
    service.api("record/start", "POST")
    first_ms = now_ms()
    phone.send(video(next(numbers), t_ms=first_ms))
    time.sleep(1.2)
    phone.send(video(next(numbers), t_ms=first_ms + 1200))
    service.status_when(lambda status: any("1 s of the phone's video" in text for text in status["warnings"]))

    async def close_the_page():
        url = service.phone_url.replace("?", "/socket?phone=test-phone&session=test-phone&")
        async with aiohttp.ClientSession() as session, session.ws_connect(url, ssl=False) as socket:
            await socket.send_bytes(video(next(numbers)))
            await socket.receive()
            await socket.close(code=1001)

    asyncio.run(close_the_page())
    began = time.monotonic()
    service.api("record/stop", "POST")
    assert time.monotonic() - began < 9.5  # a phone that has only gone silent is awaited for 10 s


@pytest.mark.parametrize(
    ("is_damaged", "noticed_within"),
    [
        pytest.param(lambda index, key: index == 31, None, id="one frame"),
        pytest.param(lambda index, key: index == 30, None, id="one key frame"),
        pytest.param(lambda index, key: index >= 30, 75, id="all after a second"),
        pytest.param(lambda index, key: not key, 45, id="all but the key frames"),
    ],
)
def test_only_lasting_damage_counts_as_undecodable(is_damaged, noticed_within):
    from nreal_observer.devices.phone.decodability import DecodeMonitor
    from nreal_observer.devices.phone.decoder import PhoneDecoder
    from nreal_observer.devices.phone.packets import Video
    from nreal_observer.devices.phone.stream_check import StreamCheck

    check, decoder, monitor, noticed = StreamCheck(), PhoneDecoder(), DecodeMonitor(), []
    for index, (key, data) in enumerate(h264_of([np.zeros((48, 64, 3), np.uint8)] * 120)):
        header, payload = (
            Video(index, index * 100 / 3, index, "h264", key, 64, 48),
            b"junk" if is_damaged(index, key) else data,
        )
        if check.check(header, payload):
            monitor.add(header, bool(decoder.decode(header, payload)))
        noticed.append(bool(check.monitor.undecodable or monitor.undecodable))
    assert all(noticed[noticed_within:]) if noticed_within else not any(noticed)
