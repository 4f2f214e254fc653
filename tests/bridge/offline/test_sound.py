"""A render's sound: its levels, music and fades, and the sound and timecode of its layers."""

import json
from contextlib import closing
from fractions import Fraction

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.offline.layers import LayerStart, LayerWriter
from nreal_observer.bridge.offline.mixdown import MixInput, mix_down
from nreal_observer.bridge.offline.music import MusicFile
from nreal_observer.bridge.offline.timecode import Timecode, timecode_of
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.media.frames import Sound
from support.footage import floor_picture, small_camera, view_from
from support.takes import START_NS, make_take, samples, the_camera
from support.video import ffmpeg, probe

RATE = 48_000
FRONT = view_from((0, 0.9, 1.3))


def tone(hertz, amplitude, seconds, rate=RATE):
    return (32767 * amplitude * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.int16)


def pieces(track, rate=RATE, start_ns=0):
    step = rate // 50
    return [Sound(track[at : at + step], rate, start_ns + at * 10**9 // rate) for at in range(0, len(track), step)]


def mixed(inputs, seconds, start_ns=0, **fades):
    return np.concatenate([sound.samples for sound in mix_down(inputs, start_ns, seconds, **fades)]) / 32767


def strength(track, hertz, start_s, end_s):
    """Returns the amplitude of one frequency, for each channel."""
    at = np.arange(round(start_s * RATE), round(end_s * RATE))
    return 2 * np.abs(np.exp(-2j * np.pi * hertz * at / RATE) @ track[at]) / len(at)


def stereo_of(path):
    raw = ffmpeg("-i", path, "-vn", "-af", "aresample=48000:async=1:first_pts=0", "-f", "f32le", "-")
    return np.frombuffer(raw, "<f4").reshape(-1, 2)


def test_each_source_has_its_level_its_time_and_its_sides():
    microphone = MixInput(pieces(tone(400, 0.4, 2, 16_000), 16_000, -(10**9)), 0.5, False)
    app = np.column_stack([tone(1000, 0.1, 3, 44_100), tone(2000, 0.1, 3, 44_100)])
    track = mixed([microphone, MixInput(pieces(app, 44_100, 5 * 10**8), 2, True)], 1.55)
    assert track.shape == (74_400, 2)
    for hertz, early, late in [(400, (0.2, 0.2), (0, 0)), (1000, (0, 0), (0.2, 0)), (2000, (0, 0), (0, 0.2))]:
        assert strength(track, hertz, 0, 0.5) == pytest.approx(early, abs=0.003)
        assert strength(track, hertz, 1.05, 1.55) == pytest.approx(late, abs=0.003)


def test_one_source_passes_unchanged_even_at_full_scale_and_with_jitter():
    source = tone(440, 1, 1)
    shaken = [Sound(one.samples, RATE, one.t_ns + n % 2 * 4 * 10**6) for n, one in enumerate(pieces(source))]
    assert np.array_equal(mixed([MixInput(shaken, 1, False)], 1), source / 32767)


def test_a_mix_that_is_too_loud_is_turned_down_and_not_distorted():
    loud = MixInput(pieces(tone(200, 0.9, 1), start_ns=10**9), 2, False)
    track = mixed([loud, MixInput(pieces(tone(1100, 0.5, 3)), 1, False)], 3)
    assert 0.85 < np.abs(track).max() <= 10 ** (-1 / 20) + 1e-4
    wanted = strength(track, 200, 1.2, 1.8) ** 2 + strength(track, 1100, 1.2, 1.8) ** 2
    assert wanted / 2 / np.mean(track[57_600:86_400] ** 2) > 0.9999  # clipping would leave about 0.9
    assert np.abs(np.diff(track)).max() < 0.5 * 2 * np.pi * 1100 / RATE + 0.025  # no click as the gain changes
    assert [strength(track, 1100, *span) for span in ((0.4, 0.9), (2.1, 2.6))] == pytest.approx([0.5] * 2, abs=0.001)


@pytest.mark.parametrize(("fade_in_s", "half_s"), [(0.5, 0.25), (1e6, 1)])
def test_a_fade_in_rises_from_silence(fade_in_s, half_s):
    track = mixed([MixInput(pieces(np.full(3 * RATE, 32767, np.int16)), 1, False)], 2, fade_in_s=fade_in_s)
    assert track[[0, round(half_s * RATE), -1]] == pytest.approx([0, 0.5, 1], abs=0.001)
    assert np.diff(track).min() >= 0


@pytest.mark.parametrize(
    ("name", "rate", "layout"),
    [
        ("mix 12:30 é.mp3", 44_100, "stereo"),
        ("a.wav", 8000, "mono"),
        ("a.flac", 96_000, "5.1"),
        ("a.m4a", 22_050, "mono"),
        ("a.opus", 48_000, "stereo"),
        ("a.aiff", 32_000, "3c"),
    ],
)
def test_music_of_any_format_starts_on_time_at_its_pitch_and_then_is_silent(tmp_path, name, rate, layout):
    source = f"aevalsrc='0.3*sin(2*PI*500*t)*gte(t,0.2)':s={rate}:c={layout}:d=0.7"
    ffmpeg("-f", "lavfi", "-i", source, f"file:{tmp_path / name}")
    music = MusicFile(tmp_path / name)
    track = mixed([MixInput(music.sounds(START_NS), 1, music.is_stereo)], 1, START_NS).reshape(RATE, -1)
    assert track.shape[1] == (1 if layout == "mono" else 2)
    assert np.argmax(np.abs(track[:, 0]) > 0.1) / RATE == pytest.approx(0.2, abs=0.002)
    assert strength(track, 500, 0.3, 0.6) == pytest.approx(0.3, abs=0.02)
    assert not track[round(0.8 * RATE) :].any()


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("gone.mp3", "cannot be read"), ("words.mp3", "is not a sound file"), ("cover.png", "has no sound")],
)
def test_music_that_cannot_be_played_is_refused(run, take, write, tmp_path, name, complaint):
    write("words.mp3", "These are only the words.")
    cv2.imwrite(str(tmp_path / "cover.png"), np.zeros((8, 8), np.uint8))
    with pytest.raises(UserError, match=f"{name}: {complaint}"):
        run("render", take, "--out", "out.mp4", "--music", name)
    assert not list(tmp_path.glob("out*"))


def test_a_silent_take_gets_music_that_is_cut_to_its_length_and_fades_out(run, take, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "aevalsrc='0.4*sin(2*PI*500*t)|0.4*sin(2*PI*900*t)':d=5", tmp_path / "music.wav")
    options = ["--music", "music.wav", "--music-level", 0.5, "--fade-out", 0.1, "--start", 0.2, "--size", 90]
    run("render", take, "--out", "out.mp4", *options)
    track = stereo_of(tmp_path / "out.mp4")
    assert len(track) / RATE == pytest.approx(0.3, abs=0.03)
    assert strength(track, 500, 0.05, 0.2) == pytest.approx((0.2, 0), abs=0.01)
    assert strength(track, 900, 0.05, 0.2) == pytest.approx((0, 0.2), abs=0.01)
    assert strength(track, 500, 0.24, 0.26)[0] == pytest.approx(0.1, abs=0.01)


@pytest.mark.slow
def test_a_muted_microphone_leaves_nothing_in_the_file(run, tmp_path):
    sounds = pieces(tone(400, 0.4, 1), start_ns=START_NS)
    take = make_take(tmp_path / "a.take", [[FRONT] * 3], samples(0.1), sounds=sounds)
    run("render", take, "--out", "out.mp4", "--microphone-level", 0)
    assert [stream["codec_type"] for stream in probe(tmp_path / "out.mp4")["streams"]] == ["video"]


@pytest.mark.parametrize(
    ("start", "rate", "frames", "end"),
    [
        ("10:00:59:24", "25", 1, "10:01:00:00"),
        ("00:00:59;29", "30000/1001", 1, "00:01:00;02"),
        ("00:09:59;29", "30000/1001", 1, "00:10:00;00"),
        ("01:00:00;00", "30000/1001", 107_892, "02:00:00;00"),
        ("00:00:59;59", "60000/1001", 1, "00:01:00;04"),
        ("00:00:59:29", "30000/1001", 1, "00:01:00:00"),
        ("23:59:59:23", "24000/1001", 2, "00:00:00:01"),
    ],
)
def test_timecode_counts_as_smpte_does(start, rate, frames, end):
    assert str(Timecode.parse(start, Fraction(rate)).later_by(frames)) == end


def test_a_clip_with_no_timecode_starts_at_zero(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "color=s=16x16:d=0.1", tmp_path / "a.mp4")
    assert str(timecode_of(tmp_path / "a.mp4", Fraction(25))) == "00:00:00:00"


def test_png_layers_have_a_wave_file_with_the_timecode(tmp_path):
    start, source = LayerStart(Timecode.parse("01:00:00:05", Fraction(25))), tone(440, 0.5, 0.04)
    with closing(LayerWriter(tmp_path, Fraction(25), "png", start, has_sound=True)) as writer:
        writer.write(np.zeros((8, 8, 3), np.uint8), np.zeros((8, 8, 4), np.uint8), None)
        writer.write_sound(Sound(source, RATE, 0))
    wave = tmp_path / json.loads((tmp_path / "layers.json").read_bytes())["sound"]
    assert int(probe(wave, "-show_format")["format"]["tags"]["time_reference"]) == 3600.2 * RATE
    assert ffmpeg("-i", wave, "-f", "s16le", "-") == source.tobytes()


def test_layers_carry_a_clips_stereo_sound_and_its_timecode(run, take, tmp_path):
    cv2.imwrite(str(tmp_path / "still.png"), the_camera().shoot(FRONT, floor_picture()))
    picture = ["-loop", 1, "-framerate", "30000/1001", "-i", tmp_path / "still.png"]
    sound = ["-f", "lavfi", "-i", "aevalsrc='0.4*sin(2*PI*500*t)*gte(t,0.25)|0.2*sin(2*PI*900*t)':s=48000"]
    coding = ["-t", 0.4, "-preset", "ultrafast", "-pix_fmt", "yuv420p", "-c:a", "pcm_s24le"]
    ffmpeg(*picture, *sound, *coding, "-timecode", "14:20:59;27", tmp_path / "clip.mov")
    clip = ["--clip", "clip.mov", "--sync", -0.1001, "--lens", small_camera().write_lens(tmp_path / "lens.yml")]
    run("render", take, "--layers", "layers", *clip, "--start", 0.1, "--end", 0.2, "--size", 90)

    about = json.loads((tmp_path / "layers/layers.json").read_bytes())
    assert (about["timecode"], about["frames"], about["sound"]) == ("14:21:00;05", 3, "plate.mov")
    assert (about["start_s"], about["clip_start_s"]) == pytest.approx((0.1001, 0.2002))
    for name, kinds in [("plate", "video audio data"), ("content", "video data"), ("matte", "video data")]:
        streams = probe(tmp_path / f"layers/{name}.mov")["streams"]
        assert [stream["codec_type"] for stream in streams] == kinds.split()
        assert streams[-1]["tags"]["timecode"] == "14:21:00;05"
    track, original = stereo_of(tmp_path / "layers/plate.mov"), stereo_of(tmp_path / "clip.mov")
    assert track == pytest.approx(original[9610 : 9610 + 4805], abs=1e-4)
