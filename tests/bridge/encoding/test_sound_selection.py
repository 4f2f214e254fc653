"""The programme's sound comes from the first camera that has any, moment by moment."""

import numpy as np

from nreal_observer.bridge.encoding.sound_selection import SoundSelector, select_sounds
from nreal_observer.devices.media.frames import Sound

SOUND_NS = 40 * 10**6


def sounds_at(level, numbers):
    return [Sound(np.full(1920, level, np.int16), 48_000, number * SOUND_NS) for number in numbers]


def timeline(sounds):
    return [(sound.t_ns // SOUND_NS, sound.samples[0]) for sound in sounds]


def test_the_second_camera_fills_exactly_the_gaps_of_the_first():
    first = [*range(10, 20), *range(23, 30), *range(130, 140)]
    chosen = select_sounds([sounds_at(1, first), sounds_at(2, range(150))])
    assert timeline(chosen) == [(number, 1 if number in first else 2) for number in range(150)]


def test_sound_that_is_a_second_late_is_waited_for():
    selector, chosen = SoundSelector(1), []
    first, second = sounds_at(1, range(100)), sounds_at(2, range(125))
    for number in range(125):
        chosen += selector.add(2, second[number])
        chosen += selector.add(1, first[number - 25]) if number >= 25 else []
    assert timeline(chosen + selector.flush()) == [(number, 1 if number < 100 else 2) for number in range(125)]


def test_after_a_failover_the_second_cameras_sound_is_not_delayed():
    selector = SoundSelector(1)
    counts = [len(selector.add(2, sound)) for sound in sounds_at(2, range(60))]
    assert sum(counts) == 60
    assert counts[-20:] == [1] * 20


def test_a_change_of_camera_leaves_no_hole():
    first = [Sound(sound.samples, sound.rate, sound.t_ns + 14 * 10**6) for sound in sounds_at(1, range(5, 10))]
    chosen = list(select_sounds([first, sounds_at(2, range(15))]))
    assert {sound.samples[0] for sound in chosen} == {1, 2}
    assert np.diff([sound.t_ns for sound in chosen]).max() <= SOUND_NS
