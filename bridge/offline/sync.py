"""Finds where a separately filmed clip lies on a take's timeline."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.offline.camera_path import CameraPath
from nreal_observer.bridge.offline.clips import ExternalClip, TakeClip
from nreal_observer.bridge.take.edit import SyncMethod
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.delay.paths import offset_between_paths
from nreal_observer.calibration.timing.sound_sync import offset_between_sounds
from nreal_observer.calibration.timing.sync_mark import GRID, find_beeps, find_flashes
from nreal_observer.devices.media.frames import CameraFrame, Sound
from nreal_observer.devices.media.resampling import Resampler

RATE = 8000
MAX_S = 3600
SAME_MARK_S = 0.15
MAX_LISTED = 8


class _SeveralPlacesError(UserError):
    """The clip fits the take in more than one place, so no other method is tried."""


def sync_clip(
    clip: ExternalClip,
    cameras: list[TakeClip],
    how: SyncMethod,
    *,
    path_of_clip: Callable[[], CameraPath],
    inform: Callable[[str], None],
) -> ExternalClip:
    """Returns the clip at its place on the timeline, with the scene offset of the camera that it was matched with."""
    failures = []
    by_mark = ("beep", "flash") if cameras[0].take.sync_marks_ns else ()
    for method in (*by_mark, "sound", "motion") if how == "auto" else (how,):
        try:
            if method in ("beep", "flash"):
                first_ns, camera = _by_mark(clip, cameras[0], method), cameras[0]
            else:
                first_ns, camera = (
                    _by_sound(clip, cameras) if method == "sound" else _by_motion(path_of_clip(), cameras)
                )
        except _SeveralPlacesError:
            raise
        except UserError as error:
            failures.append(f"By {method}: {error}")
            continue
        inform(f"By its {method}, the clip starts {(first_ns - camera.take.start_ns) / SECOND:+.3f} s into the take.")
        return replace(clip, first_ns=first_ns, scene_offset_ns=camera.scene_offset_ns)
    advice = "Give --sync SECONDS, the time in the take at which the clip starts."
    raise UserError(f"{clip.file.path}: cannot be synced. {' '.join(failures)}\n{advice}")


def _by_mark(clip: ExternalClip, camera: TakeClip, kind: str) -> int:
    """Returns the clip's start, from the dashboard's beep in its sound or the flash in its pictures."""
    if not camera.take.sync_marks_ns:
        raise UserError("the take has none. The dashboard gives one only when there is no camera.")
    if kind == "beep":
        found_s = find_beeps(_mix_to_array(clip.sounds(), 0), RATE)
    else:
        found_s = find_flashes((frame.t_ns / SECOND, _grid_of(frame)) for frame in clip.file.pictures())
    if not found_s:
        raise UserError("the clip has no sound." if kind == "beep" and not clip.has_sound else "none was found.")
    # The recorded delay is used, so that a corrected one moves the content against the clip, as with other methods.
    zero_ns = camera.take.start_ns + camera.camera.shift_ns - camera.camera.delay_ns
    marks_s = [(t_ns - zero_ns) / SECOND for t_ns in camera.take.sync_marks_ns]
    starts_s = _best_starts(marks_s, found_s, camera.take.seconds, clip.file.duration_ns / SECOND)
    if len(starts_s) > 1:
        choices = ", or ".join(f"--sync {start_s:.3f}" for start_s in starts_s[:MAX_LISTED])
        raise _SeveralPlacesError(
            f"{clip.file.path}: by its {kind}, it fits the take in {len(starts_s)} places, "
            f"as when one clip covers several takes.\nFrom the earliest in the clip to the latest, give {choices}."
        )
    return camera.take.start_ns + round(starts_s[0] * SECOND)


def _best_starts(marks_s: list[float], found_s: list[float], take_s: float, clip_s: float) -> list[float]:
    """Returns the times in the take at which the clip may start. Marks are timed in the take, and finds in the clip."""

    def fit(start_s: float) -> int:
        """Counts the marks that both have, less those that only one has while both are running."""
        pairs = sum(any(abs(mark - start_s - one) < SAME_MARK_S for one in found_s) for mark in marks_s)
        in_clip = sum(0 <= mark - start_s <= clip_s for mark in marks_s)
        in_take = sum(0 <= one + start_s <= take_s for one in found_s)
        return pairs - max(in_clip - pairs, 0) - max(in_take - pairs, 0)

    fits = {mark - one: fit(mark - one) for mark in marks_s for one in found_s}
    best = sorted((start_s for start_s, score in fits.items() if score == max(fits.values())), reverse=True)
    return [start_s for index, start_s in enumerate(best) if not index or best[index - 1] - start_s > SAME_MARK_S]


def _grid_of(frame: CameraFrame) -> NDArray[np.uint8]:
    if isinstance(frame.pixels, av.VideoFrame):
        return np.array(frame.pixels.reformat(*GRID, "gray", interpolation="AREA").to_ndarray(), np.uint8)
    small = cv2.resize(frame.pixels, GRID, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), np.uint8)


def _by_sound(clip: ExternalClip, cameras: list[TakeClip]) -> tuple[int, TakeClip]:
    """Returns the clip's start, and the camera whose sound matches it.

    A phone that was refused its microphone still claims to have sound, so each camera is tried in turn.
    """
    failure = UserError(f"the {'take' if clip.has_sound else 'clip'} has none.")
    audible = [one for one in cameras if clip.has_sound and one.has_sound and next(one.sounds(), None)]
    for camera in audible:
        start_ns = camera.take.start_ns
        try:
            offset_ns, _ = offset_between_sounds(
                _mix_to_array(camera.sounds(), start_ns), _mix_to_array(clip.sounds(), 0), RATE
            )
            return start_ns + offset_ns, camera
        except UserError as error:
            failure = error
    raise failure


def _by_motion(path: CameraPath, cameras: list[TakeClip]) -> tuple[int, TakeClip]:
    """Returns the clip's start, and the camera whose live path matches the clip's path best."""
    clip_poses = [(t_ns, found.anchor_from_camera) for t_ns, found in path.located() if found.basis != "fading"]
    matches, failure = [], UserError("the take has no camera.")
    for camera in cameras:
        live = [(one.t_ns, one.anchor_from_camera) for one in camera.tracked() if one.anchor_from_camera]
        try:
            offset_ns, confidence = offset_between_paths(live, clip_poses)
            matches.append((confidence, offset_ns, camera))
        except UserError as error:
            failure = error
    if not matches:
        raise failure
    return max(matches, key=lambda match: match[0])[1:]


def _as_mono(sounds: Iterable[Sound]) -> Iterator[Sound]:
    """Mixes stereo to mono. Sides of opposite polarity, as from a balanced microphone, are subtracted and not added."""
    correlation = 0.0
    for sound in sounds:
        if sound.is_stereo:
            left, right = sound.samples.astype(np.float32).T
            correlation += float(left @ right)
            mono = (left + right if correlation >= 0 else left - right) / 2
            yield replace(sound, samples=mono.astype(np.int16))
        else:
            yield sound


def _mix_to_array(sounds: Iterable[Sound], zero_ns: int) -> NDArray[np.int16]:
    """Returns one array in which each piece of sound lies at its own time, with silence between."""
    track, length = np.zeros(MAX_S * RATE, np.int16), 0  # its pages cost nothing until they are written
    resampler = Resampler(RATE)
    for sound in _as_mono(sounds):
        at = (sound.t_ns - zero_ns) * RATE // SECOND
        at = length if abs(at - length) < RATE // 100 else at  # pieces that follow on are joined as they are
        samples = resampler.samples_of(sound)
        if len(samples) and 0 <= at <= len(track) - len(samples):
            track[at : at + len(samples)], length = samples, at + len(samples)
    return track[:length]
