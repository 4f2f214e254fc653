"""Finding the time offset between two recordings from their sound."""

import tracemalloc

import numpy as np
import pytest
from scipy import signal

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.timing.sound_sync import offset_between_sounds

RATE = 8000


def scene(kind, seconds, random):
    sound, at = np.zeros(seconds * RATE), 0
    if kind == "hiss":
        return random.normal(size=len(sound))
    while (at := at + round(random.uniform(*{"speech": (0.12, 0.5), "claps": (0.6, 3)}[kind]) * RATE)) < len(
        sound
    ) - RATE:
        t = np.arange(round(random.uniform(0.08, 0.25) * RATE)) / RATE
        if kind == "claps":
            burst = random.normal(size=len(t)) * np.exp(-t * 60)
        else:
            voice = signal.sawtooth(2 * np.pi * random.uniform(90, 220) * t * (1 + random.uniform(-0.5, 0.5) * t))
            burst = signal.lfilter(*signal.iirpeak(random.uniform(300, 2500), 2, RATE), voice) * np.hanning(len(t))
        sound[at : at + len(t)] += burst * random.uniform(0.3, 1)
    return sound


def recorded(sound, random, snr_db=5, echo=1.5):
    """Returns the sound as a poor microphone records it, in a room whose strong echo dies by 60 dB in 0.6 s."""
    room = random.normal(size=RATE // 2) * 10 ** (-3 * np.arange(RATE // 2) / RATE / 0.6)
    room[:24] = 0
    room *= echo / np.linalg.norm(room)
    room[0] = random.choice([-1, 1])
    band = signal.butter(1, [random.uniform(80, 400), random.uniform(2000, 3800)], "band", fs=RATE)
    sound = signal.lfilter(*band, signal.oaconvolve(sound, room)[: len(sound)])
    return (
        (2000 * (sound / sound.std() + random.normal(size=len(sound)) * 10 ** (-snr_db / 20)))
        .clip(-3e4, 3e4)
        .astype(np.int16)
    )


@pytest.mark.parametrize("kind", ["speech", "claps", "hiss"])
@pytest.mark.parametrize(("a", "b"), [((0, 30), (7.3217, 19)), ((12.0041, 30), (0, 22))])
def test_the_offset_is_found_through_noise_and_echo(kind, a, b):
    random = np.random.default_rng(1)
    sound = scene(kind, 30, random)
    ours, theirs = (recorded(sound, random)[round(start * RATE) : end * RATE] for start, end in (a, b))
    offset_ns, confidence = offset_between_sounds(ours, theirs / 32768, RATE)
    assert offset_ns / 1e9 == pytest.approx(b[0] - a[0], abs=0.001)
    assert 0.3 < confidence <= 1


@pytest.mark.parametrize("kind", ["speech", "claps", "hiss"])
def test_two_different_scenes_do_not_match(kind):
    random = np.random.default_rng(2)
    with pytest.raises(UserError, match="no clear match"):
        offset_between_sounds(*(recorded(scene(kind, 20, random), random, snr_db=30) for _ in range(2)), RATE)


def test_a_loop_silence_and_a_very_short_sound_are_refused():
    loop = np.tile(scene("speech", 3, np.random.default_rng(3)), 8)
    for other, said in ((loop[: 6 * RATE], "no clear match"), (0 * loop, "silent"), (loop[:100], "too little")):
        with pytest.raises(UserError, match=said):
            offset_between_sounds(loop, other, RATE)


def test_long_recordings_whose_clocks_drift_match_in_less_memory_than_they_fill():
    random = np.random.default_rng(4)
    sound = scene("speech", 600, random)
    a, b = recorded(sound, random), recorded(np.delete(sound, np.s_[::20_000]), random)[100 * RATE :]  # 50 ppm fast
    tracemalloc.start()
    offset_ns, _ = offset_between_sounds(a, b, RATE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 100.005 < offset_ns / 1e9 < 100.030
    assert peak < a.nbytes + b.nbytes
