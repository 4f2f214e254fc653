"""How the service starts and ends, and what it leaves when it is interrupted or killed."""

import os
import signal
import time

import cv2
import numpy as np
import pytest

from support.footage import floor_picture, small_camera, walk
from support.service import is_running, wait_until
from support.video import centre_of, ffmpeg, frames_of, probe
from support.wire import Glasses

posix_only = pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")
BALL = '[object.Ball]\nmodel = "sphere"\nscale = 0.1\ncolor = "#f0f"\nunlit = true'


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    short = small_camera().film(folder / "short.avi", walk(10))
    ffmpeg("-stream_loop", 300, "-i", short, "-c", "copy", folder / "long.avi")
    return folder / "long.avi"


@pytest.fixture
def recording(start, long_clip):
    """A service that has recorded at least a second and a half, and the recording's length so far."""
    service = start("serve", "--camera", long_clip, "--record", "out.mp4")
    return service, service.wait_for_recording(1.5)


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
@pytest.mark.realtime
def test_a_signal_to_end_finishes_the_file_and_leaves_no_process(recording, tmp_path, name):
    service, _ = recording
    children = service.children()
    service.signal_all(getattr(signal, name))
    service.finish()
    frames = int(service.expect(r"Recorded out.mp4: (\d+) frames")[1])
    assert int(probe(tmp_path / "out.mp4")["streams"][0]["nb_frames"]) == len(frames_of(tmp_path / "out.mp4")) == frames
    wait_until(lambda: not any(map(is_running, children)), timeout=5)


@posix_only
@pytest.mark.realtime
def test_killing_everything_leaves_a_file_that_plays(recording, tmp_path):
    service, seconds = recording
    service.signal_all(signal.SIGKILL)
    service.process.wait()
    stamps = [float(packet["pts_time"]) for packet in probe(tmp_path / "out.mp4", "-show_packets")["packets"]]
    assert len(frames_of(tmp_path / "out.mp4")) == len(stamps) > 30 * (seconds - 1)


@pytest.mark.realtime
def test_killing_the_main_process_alone_finishes_the_file_and_ends_its_children(recording, tmp_path):
    service, seconds = recording
    children = service.children()
    service.process.kill()
    wait_until(lambda: not any(map(is_running, children)))
    assert int(probe(tmp_path / "out.mp4")["streams"][0]["nb_frames"]) >= 30 * (seconds - 0.5)


@posix_only
def test_ctrl_c_during_start_up_is_quiet(start, long_clip):
    service = start("serve", "--camera", long_clip)
    wait_until(lambda: len(service.children()) >= 3)
    time.sleep(0.1)
    service.signal_all(signal.SIGINT)
    assert "Error" not in service.finish()


def test_duration_counts_the_videos_own_time(start, long_clip, tmp_path):
    start("serve", "--camera", long_clip, "--record", "new folder/out.mp4", "--duration", 0.5).finish()
    assert len(frames_of(tmp_path / "new folder/out.mp4")) == 15


@pytest.mark.realtime
def test_while_the_camera_is_not_located_no_content_is_drawn_and_the_reason_is_printed(start, write, tmp_path):
    camera, (view,) = small_camera(), walk(1)
    writer = cv2.VideoWriter(str(tmp_path / "in.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, camera.size)
    visible = [True] * 5 + [False] * 30 + [True] * 15
    seen = camera.shoot(view, floor_picture())
    for shown in visible:
        writer.write(seen if shown else np.full_like(seen, 120))
    writer.release()
    options = ["--scene", write("scene.toml", BALL), "--record", "out.mp4", "--wait-for-headset"]
    service = start("serve", "--camera", "in.avi", *options)
    Glasses(service.sharing_port).keep_sending({"Ball": [(0, 0.1, 0)]})
    output = service.finish()
    drawn = [centre_of(frame, (255, 0, 255)) is not None for frame in frames_of(tmp_path / "out.mp4")]
    for settled in (slice(0, 5), slice(15, 35), slice(45, 50)):  # the content fades between these
        assert drawn[settled] == visible[settled]
    assert "not located, so its picture stays plain: no marker is in view" in output
    assert "a typical lens is assumed" in output


@pytest.mark.realtime
def test_the_demo_shows_content_over_its_room_and_keeps_an_earlier_demo(start, write, tmp_path):
    earlier = write("demo.mp4", "precious")
    output = start("demo", "--seconds", 0.5).finish()
    frames = frames_of(tmp_path / "demo-2.mp4").astype(int)
    assert earlier.read_text() == "precious"
    assert frames.shape == (15, 720, 1280, 3)
    assert "located in 15 of 15" in output
    assert "Warning" not in output
    ocean = (frames[..., 2] > frames[..., 1] + 60) & (frames[..., 2] > frames[..., 0] + 90)
    assert np.sum(ocean, axis=(1, 2)).min() > 3000


def test_a_file_that_appears_during_the_wait_for_a_headset_is_not_replaced(start, write, long_clip, tmp_path):
    service = start("serve", "--camera", long_clip, "--record", "out.mp4", "--wait-for-headset", "--duration", 0.1)
    port, newcomer = service.sharing_port, write("out.mp4", "precious")
    Glasses(port).keep_sending({"Ball": [(0, 0, 0)]})
    assert "Recorded out-2.mp4" in service.finish()
    assert (newcomer.read_text(), len(frames_of(tmp_path / "out-2.mp4"))) == ("precious", 3)


def test_pixels_that_are_not_square_keep_their_shape(start, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=96x72:d=0.2,setsar=4/3", tmp_path / "in.mp4")
    start("serve", "--camera", "in.mp4", "--record", "out.mp4").finish()
    assert probe(tmp_path / "out.mp4")["streams"][0]["display_aspect_ratio"] == "16:9"
