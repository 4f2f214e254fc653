"""A clip is synced by the dashboard's beep or flash. The signals here are made from the numbers in the manual."""

import cv2
import numpy as np
import pytest
from scipy import signal

from nreal_observer.bridge.offline.clips import ExternalClip, TakeClip
from nreal_observer.bridge.offline.sync import sync_clip
from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.timing.sync_mark import find_beeps, find_flashes
from nreal_observer.devices.media.video_file import VideoFile
from support.footage import floor_picture, small_camera, view_from
from support.takes import START_NS, make_take, misses, samples, swing, the_camera
from support.video import ffmpeg, frames_of

FRONT = view_from((0, 0.9, 1.3))


def beep(rate):
    t = np.arange(round(0.4 * rate)) / rate
    up, down = (signal.chirp(t, first, 0.4, last, phi=-90) for first, last in ((1000, 3500), (3500, 1000)))
    return np.concatenate([up, np.zeros(round(0.2 * rate)), down])


def hall(seconds, beeps_s, beep_db=0, rate=8000, seed=1):
    """Returns a crowd's noise with voices, a whistle and claps, and beeps whose echo is louder than they are."""
    random, t = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    noise = signal.lfilter([1], [1, -0.7], random.normal(size=len(t)))
    for pitch in random.uniform(100, 250, 3):
        phase = 2 * np.pi * np.cumsum(pitch * (1 + 0.2 * np.sin(pitch / 30 * t))) / rate
        noise += sum(np.sin(n * phase) / n**0.5 for n in range(1, 13)) * (np.sin(pitch / 20 * t) > 0)
    noise += np.sin(2 * np.pi * 2000 * t)
    for at in random.integers(0, len(t) - 80, round(seconds)):
        noise[at : at + 80] += random.normal(0, 8, 80)
    echo = random.normal(size=rate) * 10 ** (-3 * np.arange(rate) / rate) * (np.arange(rate) > rate // 200)
    echo *= 1.5 / np.linalg.norm(echo)
    echo[[0, rate // 25]] = 1, 1.2  # the direct sound, and a wall that gives more 40 ms later
    heard = signal.fftconvolve(beep(rate), echo)
    heard *= 10 ** (beep_db / 20) * noise.std() / heard[:rate].std()
    for start_s in beeps_s:
        part = noise[round(start_s * rate) :][: len(heard)]
        part += heard[: len(part)]
    return (noise * 30_000 / np.abs(noise).max()).astype(np.int16)


def is_white(since_s):
    return 0 <= since_s < 0.4 or 0.6 <= since_s < 1


def filmed(seconds, flashes_s, rate=30, shake=2.0, seed=1):
    """Yields the times and pictures of a hand-held camera that sees a laptop's screen, in 2% of a busy room."""
    random = np.random.default_rng(seed)
    room = cv2.resize(random.uniform(0, 220, (18, 32)), (320, 180), interpolation=cv2.INTER_NEAREST)
    for t_s in np.arange(round(seconds * rate)) / rate:
        picture, near = room.copy(), [t_s - one for one in flashes_s if -0.3 <= t_s - one < 1.3]
        picture[100:127, 200:243] = (230 if is_white(near[0]) else 25) if near else 70
        shift = np.array([[1, 0, shake * np.sin(2 * np.pi * t_s / 0.6)], [0, 1, shake * np.cos(3 * t_s)]])
        picture = cv2.warpAffine(picture, shift, (320, 180), borderMode=cv2.BORDER_REFLECT)
        yield t_s, (picture + random.normal(0, 4, picture.shape)).clip(0, 255).astype(np.uint8)


def small(pictures):
    return ((t_s, cv2.resize(picture, (64, 36), interpolation=cv2.INTER_AREA)) for t_s, picture in pictures)


@pytest.mark.parametrize("beep_db", [30, 0, -8])
def test_the_beep_is_found_in_a_hall_and_its_echo_is_not_taken_for_it(beep_db):
    assert find_beeps(hall(8, [1.2345, 5.5], beep_db), 8000) == pytest.approx([1.2345, 5.5], abs=0.002)


def test_a_beep_is_found_once_wherever_it_lies_in_digital_silence():
    track = np.zeros(66 * 8000, np.int16)
    for start in (0, 479_000, 65 * 8000):
        track[start : start + 8000] = 20_000 * beep(8000)
    assert find_beeps(track, 8000) == pytest.approx([0, 59.875, 65], abs=0.002)


def test_noise_silence_and_half_a_beep_are_no_beep():
    track = hall(30, [])
    track[40_000:43_200] = 20_000 * beep(8000)[:3200]
    assert find_beeps(track, 8000) == find_beeps(np.zeros(8000, np.int16), 8000) == find_beeps(track[:9], 8000) == []


@pytest.mark.parametrize("rate", [24, 60])
def test_the_flash_is_found_to_half_a_frame(rate):
    assert find_flashes(small(filmed(3, [0.91], rate))) == pytest.approx([0.91], abs=0.5 / rate)


@pytest.mark.parametrize("shake", [3, 12])
def test_a_camera_that_shakes_in_the_flashs_rhythm_sees_no_flash(shake):
    assert find_flashes(small(filmed(4, [], shake=shake))) == []


def marked_take(tmp_path, marks_s, seconds=4):
    marks = [records.SyncMarked(START_NS + round(mark_s * 1e9)) for mark_s in marks_s]
    return make_take(tmp_path / "a.take", [[FRONT, *[None] * (30 * seconds)]], [*marks, *samples(seconds)])


def synced(folder, path):
    """Returns the time in the take at which the clip starts, and what the user is told."""
    take, said = Take(folder), []
    own = [TakeClip(take, take.cameras[1], 0, 0, said.append)]

    def no_path():
        raise UserError("it is not tracked here.")

    clip = sync_clip(ExternalClip(VideoFile(path)), own, "auto", path_of_clip=no_path, inform=said.append)
    return (clip.first_ns - START_NS) / 1e9, *said


def clip_with(tmp_path, sound, picture=("-f", "lavfi", "-i", "color=s=32x32:r=5")):
    (tmp_path / "sound.raw").write_bytes(sound.tobytes())
    heard = ["-f", "s16le", "-ar", 8000, "-i", tmp_path / "sound.raw", "-ar", 48_000, "-ac", 2]
    coding = ["-t", len(sound) / 8000, "-preset", "ultrafast", "-pix_fmt", "yuv420p"]
    ffmpeg(*picture, *heard, *coding, tmp_path / "clip.mp4")
    return tmp_path / "clip.mp4"


@pytest.mark.parametrize(
    ("marks_s", "beeps_s", "start_s"), [([0.5], [2.25], -1.75), ([0.5, 2.5], [1, 3], -0.5), ([0.5], [1, 3.5], -3)]
)
def test_a_clip_is_placed_by_the_beeps_that_fit_the_take(tmp_path, marks_s, beeps_s, start_s):
    found_s, said = synced(marked_take(tmp_path, marks_s), clip_with(tmp_path, hall(5, beeps_s)))
    assert found_s == pytest.approx(start_s, abs=0.003) and said.startswith("By its beep")


def test_a_clip_that_covers_two_takes_is_not_placed_by_a_guess(tmp_path):
    with pytest.raises(UserError, match=r"(?s)in 2 places.*--sync -0\.(50|49)\d, or --sync -6\.(50|49)\d"):
        synced(marked_take(tmp_path, [0.5]), clip_with(tmp_path, hall(9, [1, 7])))


def test_a_clip_with_neither_mark_says_what_was_tried(tmp_path):
    with pytest.raises(UserError, match=r"(?s)By beep: none was found\. By flash: none was found\..*--sync SECONDS"):
        synced(marked_take(tmp_path, [0.5]), clip_with(tmp_path, hall(3, [])))


def test_a_clip_with_no_sound_is_placed_by_the_flash(tmp_path):
    (tmp_path / "raw").write_bytes(b"".join(picture.tobytes() for _, picture in filmed(3, [1.22], 25)))
    raw = ["-f", "rawvideo", "-pix_fmt", "gray", "-s", "320x180", "-r", 25, "-i", tmp_path / "raw"]
    ffmpeg(*raw, "-preset", "ultrafast", "-pix_fmt", "yuv420p", tmp_path / "clip.mp4")
    found_s, said = synced(marked_take(tmp_path, [0.5]), tmp_path / "clip.mp4")
    assert found_s == pytest.approx(-0.72, abs=0.02) and said.startswith("By its flash")


@pytest.mark.slow
def test_render_syncs_by_the_beep_with_no_option(run, tmp_path):
    cv2.imwrite(str(tmp_path / "still.png"), the_camera().shoot(FRONT, floor_picture()))
    clip = clip_with(tmp_path, hall(3, [1.2]), ["-loop", 1, "-framerate", 5, "-i", tmp_path / "still.png"])
    lens = small_camera().write_lens(tmp_path / "lens.yml")
    run("render", marked_take(tmp_path, [0.5]), "--out", "out.mp4", "--clip", clip, "--lens", lens, "--end", 1)
    frames = frames_of(tmp_path / "out.mp4")
    assert misses(frames, [swing(0.1 + index / 5) for index in range(5)], [FRONT] * 5).max() < 0.8
