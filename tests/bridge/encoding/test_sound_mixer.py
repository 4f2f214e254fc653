"""An app's sound is added to the camera's at its own time, whichever of them comes late or never."""

from itertools import pairwise

import numpy as np
import pytest

from nreal_observer.bridge.encoding.sound_mixer import SoundMixer
from nreal_observer.devices.media.frames import Sound

START_NS = 50 * 10**9


def pieces(level, from_s, until_s, jitter_ms=0):
    """Returns a steady level in pieces of 20 ms."""
    times = np.arange(round(50 * from_s), round(50 * until_s))
    stamps = START_NS + 20_000_000 * times + 1_000_000 * jitter_ms * (times % 2)
    return [Sound(np.full(960, level, np.int16), 48_000, int(t_ns)) for t_ns in stamps]


def levels_of(sounds):
    """Returns the runs of the left channel as (level, seconds). A hole or an overlap fails."""
    sounds, total = list(sounds), np.zeros(48_000 * 10, int)
    for before, sound in zip([None, *sounds], sounds, strict=False):
        assert before is None or abs(sound.t_ns - before.end_ns) < 10**5
        at = round((sound.t_ns - START_NS) * 48e-6)
        total[at : at + len(sound.samples)] = sound.samples[:, 0] if sound.is_stereo else sound.samples
    edges = [0, *(np.flatnonzero(np.diff(total)) + 1)]
    return [(total[start], round((end - start) / 48_000, 3)) for start, end in pairwise(edges)]


def live(camera, app, camera_late_s=0.0, app_late_s=0.0):
    """Gives the sounds to a mixer in the order of their arrival."""
    mixer, mixed = SoundMixer(camera_wait_s=1.5, backlog_wait_s=60), []
    arrivals = [(one.t_ns + 1e9 * camera_late_s * (index > 0), 0, one) for index, one in enumerate(camera)]
    arrivals += [(one.t_ns + 1e9 * app_late_s * (index > 0) - 1, 1, one) for index, one in enumerate(app)]
    for _, is_app, sound in sorted(arrivals, key=lambda arrival: arrival[:2]):
        mixed += mixer.add_app(7, sound) if is_app else mixer.add_camera(sound)
    return mixed, mixer.flush()


@pytest.mark.parametrize(("camera_late_s", "app_late_s"), [(0, 0), (5, 0), (0, 0.3)])
def test_both_are_heard_whole_when_either_is_late(camera_late_s, app_late_s):
    mixed, rest = live(pieces(100, 0, 4), pieces(20, 1, 3, jitter_ms=5), camera_late_s, app_late_s)
    assert levels_of(mixed + rest) == [(100, 1), (120, 2), (100, 1)]


def test_the_apps_sound_does_not_wait_for_ever_for_a_camera_that_has_none():
    mixed, rest = live([], pieces(20, 0, 4))
    assert (levels_of(mixed), levels_of(mixed + rest)) == ([(20, 2.5)], [(20, 4)])


def test_the_cameras_sound_passes_unchanged_while_there_is_no_app():
    camera = pieces(100, 0, 1, jitter_ms=5)
    assert all(ours is theirs for ours, theirs in zip(live(camera, [])[0], camera, strict=True))


def test_loud_sounds_do_not_wrap():
    mixed, rest = live(pieces(30_000, 0, 4), pieces(5000, 1, 3))
    assert levels_of(mixed + rest) == [(30_000, 1), (32_767, 2), (30_000, 1)]
