"""Video and sound as camcorders, capture cards and OBS save them."""

from contextlib import closing
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest

from nreal_observer.devices.capture.reader import open_camera
from nreal_observer.devices.media.video_file import VideoFile
from support.camera_servers import serving
from support.video import ffmpeg

# A bar that moves 8 pixels from one field to the next.
MOVING_BAR = "color=black:s=192x96:r=50:d=0.32,format=yuv420p,geq=lum='16+219*between(X,8*N+8,8*N+39)':cb=128:cr=128"


def read_frames(path, from_ns=0):
    with closing(VideoFile(path)) as file:
        return list(file.pictures(from_ns))


def read_sound(path):
    """Returns both channels at 48 kHz, with each sound placed by its timestamp."""
    track = np.zeros((5 * 48_000, 2))
    with closing(VideoFile(path)) as file:
        for sound in file.sounds():
            track[round(sound.t_ns * 48e-6) :][: len(sound.samples)] = sound.samples.reshape(len(sound.samples), -1)
    return track / 32_768


def with_tracks(path, *tracks, codec="aac"):
    inputs = [word for track in ("color=s=32x32:r=5:d=4", *tracks) for word in ("-f", "lavfi", "-i", track)]
    ffmpeg(*inputs, *(word for index in range(len(tracks) + 1) for word in ("-map", index)), "-c:a", codec, path)
    return path


def beep(at, level=0.4, rate=48_000, seconds=4):
    return f"aevalsrc='{level}*sin(3000*t)*between(t,{at},{at}+0.2)':s={rate}:d={seconds}"


@pytest.mark.parametrize(
    ("name", "order", "options"),
    [
        ("a.mp4", "tff", ["-flags", "+ildct+ilme", "-qp", 4]),
        ("a.ts", "bff", ["-flags", "+ildct+ilme", "-top", 0, "-q:v", 1]),
        ("a.avi", "tff", ["-flags", "+ildct+ilme", "-c:v", "libx264", "-qp", 4]),
        ("flagged only in its header.mov", "tff", ["-c:v", "prores"]),
        ("flagged only in its header.mkv", "bff", ["-qp", 4]),
    ],
)
def test_interlaced_video_shows_the_first_field_of_each_frame(tmp_path, name, order, options):
    ffmpeg("-f", "lavfi", "-i", MOVING_BAR, "-vf", f"interlace={order}:lowpass=0", *options, tmp_path / name)
    found = read_frames(tmp_path / name)
    assert [frame.t_ns for frame in found] == [40_000_000 * index for index in range(8)]
    for index, frame in enumerate(found):
        expected = np.zeros((96, 192))
        expected[:, 16 * index + 8 : 16 * index + 40] = 255
        assert np.abs(frame.rgb[..., 1] - expected)[4:-4].max() < 60


@pytest.mark.parametrize(
    ("size", "matrix", "codec"),
    [("1280x720", "bt709", "libx264"), ("720x576", "bt601", "libx264"), ("1280x720", "bt601", "mjpeg")],
)
def test_video_with_no_colour_tag_is_read_as_players_read_it(tmp_path, size, matrix, codec):
    pixels = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    source = f"color=0x20C040:s={size},format=rgb24,scale=out_color_matrix={matrix},format={pixels}"
    ffmpeg(
        "-f", "lavfi", "-i", f"{source},setparams=colorspace=unknown", "-frames:v", 1, "-c:v", codec, tmp_path / "a.mkv"
    )
    assert read_frames(tmp_path / "a.mkv")[0].rgb[99, 99].tolist() == pytest.approx((32, 192, 64), abs=4)


@pytest.mark.parametrize(
    ("stored", "aspect", "turn", "shown"),
    [
        ("72x54", "4/3", 0, (96, 54)),
        ("72x54", "4/3", 90, (54, 96)),
        ("72x48", "8/9", 0, (72, 54)),
        ("854x480", "1280/1281", 0, (854, 480)),
    ],
)
def test_pixels_are_made_square(tmp_path, stored, aspect, turn, shown):
    ffmpeg("-f", "lavfi", "-i", f"color=s={stored},setsar={aspect}:max=2000", "-frames:v", 1, tmp_path / "a.mp4")
    ffmpeg("-i", tmp_path / "a.mp4", "-c", "copy", "-metadata:s:v", f"rotate={turn}", tmp_path / "b.mp4")
    assert read_frames(tmp_path / "b.mp4")[0].rgb.shape[1::-1] == shown


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
def test_every_track_with_sound_is_heard_once_at_its_own_level_and_time(tmp_path, suffix):
    tracks = ["anullsrc=d=4", beep(0.5, rate=44_100, seconds=1), beep(3), beep(3)]
    loudness = np.abs(read_sound(with_tracks(tmp_path / f"a.{suffix}", *tracks))[:, 0])
    for start, expected in ((0, 0.5), (2, 3)):
        part = loudness[start * 48_000 :][: 2 * 48_000]
        assert start + np.argmax(part > 0.2) / 48_000 == pytest.approx(expected, abs=0.004)
        assert part.max() == pytest.approx(0.4, abs=0.06)


def test_a_stream_is_read_as_a_file_is(tmp_path):
    sources = (MOVING_BAR, "anullsrc=d=0.3", "aevalsrc='0|0.4*sin(3000*t)':d=0.3")
    inputs = [word for source in sources for word in ("-f", "lavfi", "-i", source)]
    layout = ["-map", 0, "-map", 1, "-map", 2, "-vf", "interlace=lowpass=0,setsar=4/3", "-flags", "+ildct+ilme"]
    ffmpeg(*inputs, *layout, "-qp", 4, "-movflags", "faststart", tmp_path / "a.mp4")

    class Files(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

    with serving(Files) as port, closing(open_camera(f"http://127.0.0.1:{port}/a.mp4")) as camera:
        found = list(iter(camera.read, None))
        left, right = np.concatenate([sound.samples for sound in camera.drain_sounds()]).max(axis=0) / 32_768
    assert [frame.rgb.shape for frame in found] == [(96, 256, 3)] * 8
    assert np.abs(found[4].rgb[40].astype(int) - found[4].rgb[41]).max() < 60
    second_track = np.frombuffer(ffmpeg("-i", tmp_path / "a.mp4", "-map", "0:a:1", "-f", "f32le", "-"), "<f4")
    assert left < 0.01 and right == pytest.approx(second_track.max(), abs=0.01)


def test_loud_tracks_are_lowered_and_not_clipped(tmp_path):
    mixed = read_sound(with_tracks(tmp_path / "a.mkv", beep(1, 0.9), beep(1, 0.8), codec="pcm_s16le"))[50_000:56_000, 0]
    assert mixed.max() > 0.9 and mixed.max() / mixed.std() == pytest.approx(2**0.5, abs=0.02)


@pytest.mark.parametrize(("layout", "levels"), [("5.1", "0|0|0|0|0|1"), ("stereo", "0|1")])
def test_the_sides_are_kept_and_more_channels_are_mixed_down(tmp_path, layout, levels):
    track = f"aevalsrc='{levels.replace('1', '0.5*sin(3000*t)')}':c={layout}:s=48000:d=1"
    left, right = np.abs(read_sound(with_tracks(tmp_path / "a.mov", track, codec="pcm_s16le"))).max(axis=0)
    assert left == 0 and right > 0.1
