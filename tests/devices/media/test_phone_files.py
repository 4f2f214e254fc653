"""Clips of each kind that phones save. The ffmpeg program makes them, and gives the expected pictures."""

import struct
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler

import cv2
import numpy as np
import pytest

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.capture.reader import Capture, open_camera
from nreal_observer.devices.media.video_file import VideoFile
from support.camera_servers import serving
from support.video import ffmpeg, onsets

MS = 1_000_000
COUNTING = "color=s=64x48:r=25:d=2,format=rgb24,geq=r=5*N:g=5*N:b=5*N"  # frame N is grey 5 N
BEEP = "aevalsrc='0.5*sin(6000*t)*between(t,1,1.1)':d=2:s=44100:c=stereo"
COLOURS = [(0, 0, 0), (30, 30, 30), (118, 118, 118), (190, 60, 40), (50, 170, 70), (40, 70, 190), (180, 140, 110)]


def read(path, from_ns=0):
    with closing(VideoFile(path)) as file:
        return list(file.pictures(from_ns))


def numbers(frames):
    return [round(frame.rgb.mean() / 5 + 0.2) for frame in frames]


def beeps(sounds, start_ns=0):
    track = np.zeros(3 * 44_100)
    for sound in sounds:
        track[round((sound.t_ns - start_ns) * 44_100 / 1e9) :][: len(sound.samples)] = sound.samples.reshape(
            len(sound.samples), -1
        )[:, 0]
    return onsets(np.abs(track) > 5000, 44_100)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A clip whose first track is its sound, and whose video has B-frames."""
    path = tmp_path_factory.mktemp("clips") / "Ürlaub 12:30 夏.mp4"
    inputs = ["-f", "lavfi", "-i", BEEP, "-f", "lavfi", "-i", COUNTING, "-map", 0, "-map", 1]
    ffmpeg(*inputs, "-pix_fmt", "yuv420p", "-qp", 4, "-g", 12, "-x264-params", "open-gop=1:b-adapt=0", path)
    return path


@pytest.fixture(scope="module")
def pattern(tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / "pattern.mp4"
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=64x48", "-frames:v", 1, "-pix_fmt", "yuv420p", path)
    return path


@pytest.mark.parametrize(
    "matrix", [(0, 1, -1, 0), (-1, 0, 0, -1), (-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0), (0, -1, -1, 0)]
)
def test_a_turned_or_mirrored_clip_is_upright(pattern, tmp_path, matrix):
    """By ISO 14496-12, the stored pixel (x, y) is shown at (a x + c y, b x + d y)."""
    a, b, c, d = matrix
    data = bytearray(pattern.read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    (tmp_path / "a.mp4").write_bytes(data)
    stored, shown = read(pattern)[0].rgb, read(tmp_path / "a.mp4")[0].rgb
    y, x = np.indices(stored.shape[:2])
    across, down = a * x + c * y, b * x + d * y
    assert (shown[down - down.min(), across - across.min()] == stored).all()


@pytest.mark.parametrize(
    ("curve", "primaries", "levels"),
    [
        ("arib-std-b67", "bt2020", "tv"),
        ("smpte2084", "bt2020", "pc"),
        ("bt709", "bt2020", "tv"),
        ("bt709", "smpte432", "tv"),
    ],
)
def test_hdr_and_wide_colours_come_back_as_they_were_before_zimg_converted_them(tmp_path, curve, primaries, levels):
    chart = np.repeat(np.repeat(np.array([[*COLOURS, (255, 255, 255), (0, 0, 0)]], np.uint8), 70, 0), 16, 1)
    chart[:, -16::2] = 150  # lines one pixel wide
    cv2.imwrite(str(tmp_path / "chart.png"), chart[..., ::-1])
    is_hdr = curve != "bt709"
    light = (
        f"setparams=color_trc=bt709:color_primaries=bt709:colorspace=gbr,zscale=t=linear:p={primaries},format=gbrpf32le"
    )
    if curve == "arib-std-b67":  # BT.2100's inverse OOTF, which zimg would apply to each channel apart
        light += ",geq=" + ":".join(
            f"{c}='{c}(X,Y)*0.203*pow(0.203*(0.2627*r(X,Y)+0.678*g(X,Y)+0.0593*b(X,Y))+1e-9,-1/6)'" for c in "rgb"
        )
        light += ",geq=" + ":".join(
            f"{c}='if(lt({c}(X,Y),1/12),sqrt(3*abs({c}(X,Y))),0.17883277*log(12*{c}(X,Y)-0.28466892)+0.55991073)'"
            for c in "rgb"
        )
        light += f",setparams=color_trc={curve}"
    convert = f"format=gbrp,{light},zscale=t={curve}:m=bt2020nc:r={levels}:npl=203,format=yuv420p10le"
    tags = ["-color_trc", curve, "-color_primaries", primaries, "-colorspace", "bt2020nc", "-color_range", levels]
    hevc = ["-c:v", "libx265", "-x265-params", "lossless=1:log-level=none", "-tag:v", "hvc1"]
    ffmpeg("-i", tmp_path / "chart.png", "-vf", convert, *tags, *hevc, tmp_path / "a.mov")
    row = read(tmp_path / "a.mov")[0].rgb[67].astype(int)
    assert row[8:112:16] == pytest.approx(np.array(COLOURS), abs=4)
    assert row[120] == pytest.approx([240 if is_hdr else 255] * 3, abs=4)  # HDR keeps room for highlights
    assert row[-8:-4, 1] == pytest.approx([150, 0, 150, 0], abs=4)


@pytest.mark.parametrize("tags", [[], ["-color_trc", "arib-std-b67"]])
def test_an_odd_size_is_kept(tmp_path, tags):
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=65x49", "-frames:v", 1, "-pix_fmt", "yuv420p", *tags, tmp_path / "a.webm")
    rgb = read(tmp_path / "a.webm")[0].rgb
    assert rgb.shape == (49, 65, 3) and rgb.flags.c_contiguous and rgb.flags.writeable


def test_the_video_track_is_found_among_a_thumbnail_a_still_and_cover_art(clip, tmp_path):
    extras = ["-f", "lavfi", "-i", "color=s=32x24:d=2", "-f", "lavfi", "-i", "color=s=320x240:d=0.04"]
    layout = ["-map", 1, "-map", 2, "-map", 0, "-map", 2, "-c:v:2", "copy", "-c:v:3", "mjpeg"]
    ffmpeg(
        "-i", clip, *extras, *layout, "-disposition:v:3", "attached_pic", "-timecode", "01:00:00:00", tmp_path / "a.mp4"
    )
    assert numbers(read(tmp_path / "a.mp4")) == list(range(50))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_seeking_sound_and_duration_share_the_frames_timeline(clip, tmp_path, suffix):
    ffmpeg("-i", clip, "-map", 0, "-c", "copy", "-output_ts_offset", 3, path := tmp_path / f"a.{suffix}")
    with closing(VideoFile(path)) as file:
        assert (file.has_sound, file.rate, file.duration_ns) == (True, 25, 2000 * MS)
        for first in (1, 11, 12, 23, 24, 49, 50):
            frames = list(file.pictures(first * 40 * MS - MS))
            assert [frame.t_ns for frame in frames] == [40 * MS * n for n in range(first, 50)]
            assert numbers(frames) == list(range(first, 50))
        assert list(file.pictures(99_000 * MS)) == []
        assert beeps(file.sounds()) == pytest.approx([1], abs=0.003)
        assert file.damage_warning is None


def test_a_clip_trimmed_by_an_edit_list_starts_where_it_was_cut(clip, tmp_path):
    ffmpeg("-ss", 0.6, "-i", clip, "-map", 0, "-c", "copy", tmp_path / "a.mp4")
    with closing(VideoFile(tmp_path / "a.mp4")) as file:
        assert numbers(file.pictures()) == list(range(15, 50))
        assert numbers(file.pictures(40 * MS)) == list(range(16, 50))
        assert (file.duration_ns, file.damage_warning) == (1400 * MS, None)
        assert beeps(file.sounds()) == pytest.approx([0.4], abs=0.003)


def test_a_variable_rate_keeps_its_times_and_its_rate_is_that_of_the_usual_interval(tmp_path):
    slowing = "settb=1/90000,setpts='(N/30+0.004*mod(N,2)+max(N-30,0)/20)/TB'"
    options = ["-vf", slowing, "-fps_mode", "passthrough", "-enc_time_base", "1/90000"]
    ffmpeg("-f", "lavfi", "-i", COUNTING, *options, tmp_path / "a.mp4")
    with closing(VideoFile(tmp_path / "a.mp4")) as file:
        assert (file.rate, file.has_sound, list(file.sounds())) == (30, False, [])
        expected = [n / 30 + 0.004 * (n % 2) + max(n - 30, 0) / 20 for n in range(50)]
        assert [frame.t_ns / 1e9 for frame in file.pictures()] == pytest.approx(expected, abs=1e-4)


def test_a_phones_slow_motion_clip_keeps_every_frame(shared):
    steps = np.diff([frame.t_ns for frame in read(shared / "data/footage/phone/sample_android_slow_motion.mp4")])
    assert (len(steps), round(steps.min() / MS), round(steps.max() / MS)) == (6, 33, 325)


def test_a_played_file_gives_its_sound_at_the_right_time(clip):
    frames, sounds = [], []
    with closing(Capture(partial(open_camera, str(clip)))) as capture:
        capture.start()
        while len(frames) < 30:
            frames.append(capture.next(30))
            sounds += capture.drain_sounds()
    assert capture.has_sound
    assert beeps(sounds, frames[0].t_ns) == pytest.approx([1], abs=0.003)


def test_a_stream_gives_its_sound_at_the_right_time(clip, tmp_path):
    ffmpeg("-i", clip, "-t", 1.3, "-c", "copy", "-movflags", "faststart", tmp_path / "a.mp4")

    class Files(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

    with serving(Files) as port, closing(open_camera(f"http://127.0.0.1:{port}/a.mp4")) as camera:
        frames = list(iter(camera.read, None))
        sounds = [sound for sound in camera.drain_sounds() if sound.t_ns >= frames[0].t_ns]
    assert camera.has_sound and beeps(sounds, frames[0].t_ns) == pytest.approx([1], abs=0.003)


def test_a_file_larger_than_8k_is_refused_by_name(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "color=s=8200x16", "-frames:v", 1, "-c:v", "mjpeg", tmp_path / "wide.avi")
    with pytest.raises(UserError, match=r"wide.avi: its 8200x16 pictures are larger than 8K"):
        VideoFile(tmp_path / "wide.avi")
