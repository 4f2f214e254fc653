"""Finds where a separately filmed clip lies on a take's timeline."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.edit.locating import CameraPath
from nreal_observer.bridge.edit.reels import ClipReel, TakeReel
from nreal_observer.calibration.delay.paths import offset_between_paths
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.sound_sync import offset_between_sounds
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Sound
from nreal_observer.devices.cameras.resampling import Resampler

RATE = 8000
MAX_S = 3600


def synced(
    clip: ClipReel,
    reels: list[TakeReel],
    how: Literal["auto", "sound", "motion"],
    path_of_clip: Callable[[], CameraPath],
    tell: Callable[[str], None],
) -> ClipReel:
    """The clip takes on the correction of the camera that it was matched with."""
    failures = []
    for method in ("sound", "motion") if how == "auto" else (how,):
        try:
            first_ns, reel = _by_sound(clip, reels) if method == "sound" else _by_motion(path_of_clip(), reels)
        except UserError as error:
            failures.append(f"By {method}: {error}")
            continue
        tell(f"By its {method}, the clip starts {(first_ns - reel.take.start_ns) / SECOND:+.3f} s into the take.")
        return replace(clip, first_ns=first_ns, scene_offset_ns=reel.scene_offset_ns)
    advice = "Give --sync SECONDS, the time in the take at which the clip starts."
    raise UserError(f"{clip.file.path}: cannot be synced. {' '.join(failures)}\n{advice}")


def _by_sound(clip: ClipReel, reels: list[TakeReel]) -> tuple[int, TakeReel]:
    """A phone that was refused its microphone still claims to have sound, so each camera is tried in turn."""
    failure = UserError(f"the {'take' if clip.has_sound else 'clip'} has none.")
    audible = [reel for reel in reels if clip.has_sound and reel.has_sound and next(reel.sounds(), None)]
    for reel in audible:
        start_ns = reel.take.start_ns
        try:
            offset_ns, _ = offset_between_sounds(_track(reel.sounds(), start_ns), _track(clip.sounds(), 0), RATE)
            return start_ns + offset_ns, reel
        except UserError as error:
            failure = error
    raise failure


def _by_motion(path: CameraPath, reels: list[TakeReel]) -> tuple[int, TakeReel]:
    own = [(t_ns, found.anchor_from_camera) for t_ns, found in path.located() if found.basis != "fading"]
    matches, failure = [], UserError("the take has no camera.")
    for reel in reels:
        live = [(one.t_ns, one.anchor_from_camera) for one in reel.tracked() if one.anchor_from_camera]
        try:
            offset_ns, confidence = offset_between_paths(live, own)
            matches.append((confidence, offset_ns, reel))
        except UserError as error:
            failure = error
    if not matches:
        raise failure
    return max(matches, key=lambda match: match[0])[1:]


def _as_mono(sounds: Iterable[Sound]) -> Iterator[Sound]:
    """Sides of opposite polarity, as from a balanced microphone in a stereo socket, are subtracted and not added."""
    correlation = 0.0
    for sound in sounds:
        if sound.is_stereo:
            left, right = sound.samples.astype(np.float32).T
            correlation += float(left @ right)
            mono = (left + right if correlation >= 0 else left - right) / 2
            yield replace(sound, samples=mono.astype(np.int16))
        else:
            yield sound


def _track(sounds: Iterable[Sound], zero_ns: int) -> NDArray[np.int16]:
    """One array in which each piece lies at its own time, with silence between."""
    track, length = np.zeros(MAX_S * RATE, np.int16), 0  # its pages cost nothing until they are written
    resampler = Resampler(RATE)
    for sound in _as_mono(sounds):
        at = (sound.t_ns - zero_ns) * RATE // SECOND
        at = length if abs(at - length) < RATE // 100 else at  # pieces that follow on are joined as they are
        samples = resampler.samples_of(sound)
        if len(samples) and 0 <= at <= len(track) - len(samples):
            track[at : at + len(samples)], length = samples, at + len(samples)
    return track[:length]
