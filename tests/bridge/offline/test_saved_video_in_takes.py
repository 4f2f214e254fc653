"""Anamorphic, boxed and stereo video, through `track`, `serve`, the take and `render`."""

import json

import cv2
import numpy as np
import pytest

from nreal_observer.devices.media.frames import Sound
from support.footage import Camera, floor_picture, view_from
from support.take_edits import rewrite_log
from support.takes import START_NS, make_take, misses, samples, swing, the_camera
from support.video import ffmpeg, frames_of, probe

POSITION = (0.2, 0.9, 1.3)
VIEW = view_from(POSITION)
TIMES = [index / 30 for index in range(3)]
STORED = Camera((480, 360), np.array([[375.0, 0, 239.5], [0, 500, 179.5], [0, 0, 1]]))
WALL_SCENE = '[object.Ball]\nmodel = "sphere"\nscale = 1.6\ncolor = "#f0f"\nunlit = true\n'


@pytest.fixture(scope="module")
def still(tmp_path_factory):
    path = tmp_path_factory.mktemp("still") / "still.png"
    cv2.imwrite(str(path), the_camera().shoot(VIEW, floor_picture()))
    return path


def film(still, path, filters, *options, frames=3):
    picture = ["-loop", 1, "-framerate", 30, "-i", still]
    ffmpeg(*picture, *options, "-t", frames / 30, "-vf", filters, "-preset", "ultrafast", "-pix_fmt", "yuv420p", path)
    return path


def sides_of(path):
    return np.frombuffer(ffmpeg("-i", path, "-vn", "-f", "f32le", "-"), "<f4").reshape(-1, 2).T


@pytest.mark.parametrize("lens_is_for", ["the stored size", "the displayed size", "no size"])
def test_an_anamorphic_clip_is_tracked_with_a_lens_for_either_size(run, still, tmp_path, lens_is_for):
    lens = (the_camera() if lens_is_for == "the displayed size" else STORED).write_lens(tmp_path / "lens.yml")
    if lens_is_for == "no size":
        lens.write_text(lens.read_text().replace("image_width: 480\nimage_height: 360\n", ""))
    run("track", film(still, tmp_path / "a.mp4", "scale=480:360,setsar=4/3"), "--lens", lens, "--out", "a.tum")
    assert np.loadtxt(tmp_path / "a.tum")[-1, 1:4] == pytest.approx(POSITION, abs=0.01)


def test_an_anamorphic_clip_with_no_lens_is_tracked_to_its_true_place(run, shared, tmp_path):
    run("track", shared / "data/field/anamorphic.mp4", "--out", "a.tum")
    assert np.loadtxt(tmp_path / "a.tum")[-1, 1:4] == pytest.approx((1.087, 0.983, 0.713), abs=0.02)


def test_an_anamorphic_take_of_the_first_release_is_rendered_with_square_pixels(run, still, tmp_path):
    take = make_take(tmp_path / "a.take", [[VIEW] * 3], samples(0.1))
    ffmpeg("-i", take / "camera-1-1.mkv", "-vf", "scale=480:360,setsar=1", "-bf", 0, tmp_path / "narrow.mkv")
    (tmp_path / "narrow.mkv").replace(take / "camera-1-1.mkv")
    manifest = json.loads((take / "take.json").read_text())
    (take / "take.json").write_text(json.dumps(manifest | {"size": [480, 360]}))

    def as_first_released(entry):
        if entry[0] == "Segment":
            entry[7] = [4, 3]
        elif entry[0] == "LensUsed":
            entry[3] |= {"width": 480, "fx": 375.0, "cx": 239.5}
        return entry

    rewrite_log(take, as_first_released)
    assert "Warning" not in run("render", take, "--out", "out.mp4")
    frames = frames_of(tmp_path / "out.mp4")
    assert frames.shape == (3, 360, 640, 3)
    assert misses(frames, map(swing, TIMES), [VIEW] * 3).max() < 0.8


def test_nothing_is_drawn_on_black_bars_in_a_render_or_its_layers(run, still, write, tmp_path):
    take = make_take(tmp_path / "a.take", [[VIEW] * 3], samples(0.1), scene=WALL_SCENE)
    clip = film(still, tmp_path / "a.mp4", "crop=440:300,pad=640:360:100:30")
    cv2.imwrite(str(tmp_path / "logo.png"), np.full((40, 40, 3), (0, 255, 0), np.uint8))
    lens = the_camera().write_lens(tmp_path / "lens.yml")
    options = ["--clip", clip, "--sync", 0, "--lens", lens, "--logo", "logo.png"]
    run("render", take, *options, "--out", "out.mp4", "--layers", "layers", "--layer-format", "png")
    alpha = cv2.imread(str(tmp_path / "layers/content/content_000000.png"), cv2.IMREAD_UNCHANGED)[..., 3]
    assert cv2.boundingRect(alpha) == (100, 30, 440, 300)
    frame = frames_of(tmp_path / "out.mp4")[0].copy()
    assert frame[300, 510].tolist() == pytest.approx((0, 255, 0), abs=8)
    frame[28:332, 98:542] = 0
    assert frame.max() < 25


def test_a_clip_whose_sides_cancel_is_placed_by_its_sound_and_stays_stereo(run, still, tmp_path):
    noise = np.random.default_rng(1).normal(0, 3000, 16_000 * 4)
    room = (noise * np.repeat(np.random.default_rng(2).uniform(0, 1, 80) ** 2, 800)).astype(np.int16)
    sounds = [Sound(room[index * 1600 : (index + 1) * 1600], 16_000, START_NS + index * 10**8) for index in range(30)]
    take = make_take(
        tmp_path / "a.take", [[None if index % 15 else VIEW for index in range(91)]], samples(3), sounds=sounds
    )
    (tmp_path / "sound.raw").write_bytes(np.column_stack([room, -room])[8000:].tobytes())
    sound = ["-f", "s16le", "-ar", 16_000, "-ac", 2, "-i", tmp_path / "sound.raw", "-c:a", "pcm_s16le"]
    clip = film(still, tmp_path / "a.mov", "fps=2", *sound, frames=90)
    assert "starts +0.50" in run("render", take, "--clip", clip, "--sync", "sound", "--out", "out.mp4", "--end", 1.2)
    left, right = sides_of(tmp_path / "out.mp4")
    assert left.std() > 0.02 and np.corrcoef(left, right)[0, 1] < -0.95


def test_a_camcorders_file_is_the_same_live_and_in_the_render_of_its_take(start, run, write, tmp_path):
    """It is anamorphic, interlaced, HD with no colour tag and between bars, and its second sound track is stereo."""
    picture = "color=0x20C040:s=240x608:r=50:d=0.8,format=rgb24,scale=out_color_matrix=bt709,format=yuv420p"
    bar = "[0]split[a][b];[b]crop=16:100,geq=lum=235:cb=128:cr=128[b];[a][b]overlay=x=20+200*t"
    filters = f"{bar},pad=320:608:40,interlace=lowpass=0,setsar=3/2,setparams=colorspace=unknown[v]"
    sources = [picture, "anullsrc=d=0.8", "aevalsrc='0.4*sin(3000*t)|-0.4*sin(3000*t)':d=0.8"]
    inputs = [word for source in sources for word in ("-f", "lavfi", "-i", source)]
    streams = ["-filter_complex", filters, "-map", "[v]", "-map", 1, "-map", 2]
    ffmpeg(*inputs, *streams, "-preset", "ultrafast", "-c:a", "aac", tmp_path / "in.mkv")
    cv2.imwrite(str(tmp_path / "logo.png"), np.full((40, 40, 3), 255, np.uint8))
    start("serve", "--camera", "in.mkv", "--record", "live.mp4", "--logo", "logo.png").finish()
    run("render", "live.take", "--out", "again.mp4", "--end", 0.4)
    for path in (tmp_path / "live.mp4", tmp_path / "again.mp4"):
        frame = frames_of(path)[5].astype(int)
        assert frame.shape == (608, 480, 3) and probe(path)["streams"][0]["sample_aspect_ratio"] == "1:1"
        assert frame[300, 240].tolist() == pytest.approx((32, 192, 64), abs=5)
        assert np.abs(frame[40] - frame[41]).max() < 40  # the two fields show the bar in one place
        assert frame[:, 424:].max() < 25 < frame[560, 380, 0] - 200  # the logo is beside the black bar
        left, right = sides_of(path)
        assert left.max() == pytest.approx(0.4, abs=0.08) and np.corrcoef(left, right)[0, 1] < -0.95
