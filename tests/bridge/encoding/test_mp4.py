"""The colours, the frame rate and the sound of the MP4 that `Mp4Writer` writes."""

import shutil
from contextlib import closing
from fractions import Fraction

import numpy as np
import pytest

from nreal_observer.bridge.encoding.mp4 import Mp4Writer
from nreal_observer.devices.media.frames import CameraFrame, Sound
from support.video import frames_of, onsets, probe, sound_of

MS = 1_000_000


def record(path, images, rate=25):
    """Writes (time in ms, image) pairs."""
    with closing(Mp4Writer(path, Fraction(rate), CameraFrame(images[0][1], images[0][0] * MS))) as writer:
        for t_ms, image in images:
            writer.write(CameraFrame(image, t_ms * MS))
    return path


def plain(color, size=(64, 48)):
    return np.full((size[1], size[0], 3), color, np.uint8)


def test_colours_decode_correctly_by_the_files_own_tags(tmp_path):
    colors = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (0, 0, 0), (255, 255, 255), (200, 140, 90)]
    path = record(tmp_path / "a.mp4", [(40 * index, plain(color)) for index, color in enumerate(colors)])
    (stream,) = probe(path)["streams"]
    tags = ["codec_name", "pix_fmt", "color_range", "color_space", "color_primaries", "color_transfer", "nb_frames"]
    assert [stream[tag] for tag in tags] == ["h264", "yuv420p", "tv", "bt709", "bt709", "bt709", "6"]
    assert frames_of(path)[:, 24, 32].astype(int) == pytest.approx(np.array(colors), abs=3)


@pytest.mark.parametrize(
    ("times", "shown"),
    [
        ([0, 59, 61, 139, 141, 200], [0, 1, 2, 3, 4, 5]),  # jitter of half a frame costs nothing
        ([0, 40, 200, 240], [0, 1, 1, 1, 1, 2, 3]),  # a stall is covered
        ([0, 20, 40, 60, 80, 100, 120], [0, 1, 3, 5]),  # a camera at twice the rate
    ],
)
def test_the_rate_is_constant_whatever_the_camera_does(tmp_path, times, shown):
    path = record(tmp_path / "a.mp4", [(t_ms, plain(30 * index)) for index, t_ms in enumerate(times)])
    assert (frames_of(path)[:, 24, 32, 0] / 30).round().tolist() == shown
    timestamps = [float(packet["pts_time"]) for packet in probe(path, "-show_packets")["packets"]]
    assert timestamps == pytest.approx([0.04 * index for index in range(len(shown))])


def test_a_kill_would_lose_less_than_a_third_of_a_second(tmp_path):
    with closing(Mp4Writer(tmp_path / "a.mp4", Fraction(30), CameraFrame(plain(0), 0))) as writer:
        for index in range(70):
            writer.write(CameraFrame(plain(index), index * 1000 * MS // 30))
            if index >= 60:
                assert len(frames_of(shutil.copy(tmp_path / "a.mp4", tmp_path / "left.mp4"))) > writer.frames - 10


def test_odd_sizes_and_a_change_of_shape_fit_the_file(tmp_path):
    frames = frames_of(record(tmp_path / "take 12:30 é.mp4", [(0, plain(200, (65, 49))), (40, plain(200, (24, 48)))]))
    assert frames.shape == (2, 48, 64, 3)
    assert frames[:, 24, [4, 32, 60], 0].astype(int) == pytest.approx(np.array([[200, 200, 200], [0, 200, 0]]), abs=4)


@pytest.mark.parametrize("rate", [48_000, 44_100])
def test_sound_stays_at_its_time_though_the_microphones_clock_drifts_and_pieces_go_missing(tmp_path, rate):
    with closing(Mp4Writer(tmp_path / "a.mp4", Fraction(25), CameraFrame(plain(0), 0), has_sound=True)) as writer:
        for index in range(250):
            writer.write(CameraFrame(plain(0), 40 * index * MS))
            count = round(rate * 0.0404)  # 1% too many, which would add up to 100 ms
            beep = 16_000 * np.sin(np.arange(count) * 2 * np.pi * 1000 / rate) * (index % 50 == 25)
            if not 80 <= index < 110:
                writer.write_sound(Sound(beep.astype(np.int16), rate, 40 * index * MS))
    video, audio = probe(tmp_path / "a.mp4")["streams"]
    assert (audio["codec_name"], video["start_time"], video["avg_frame_rate"]) == ("aac", "0.000000", "25/1")
    assert onsets(np.abs(sound_of(tmp_path / "a.mp4")) > 0.2, 48_000) == pytest.approx([1, 3, 5, 7, 9], abs=0.014)


def test_a_silent_microphone_does_not_keep_frames_off_the_disk(tmp_path):
    with closing(Mp4Writer(tmp_path / "a.mp4", Fraction(25), CameraFrame(plain(0), 0), has_sound=True)) as writer:
        for index in range(75):
            writer.write(CameraFrame(plain(index), 40 * index * MS))
        assert len(frames_of(shutil.copy(tmp_path / "a.mp4", tmp_path / "left.mp4"))) > 75 - 20
