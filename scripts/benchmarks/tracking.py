"""Measures the tracker on generated footage and, if it is given, on the real hand-held clip."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.room_map import measure_hour, measure_turning
from benchmarks.workspace import one_opencv_thread
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.lens import LensReading
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.board import default_anchor
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.pnp import Located, Location
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support import trials
from support.room import SyntheticClip, frames_in
from support.trials import Run, errors_px, offsets_px, run_tracker, true_lens

LENSES = [(0.6, (-0.2, 0.06, 0, 0)), (0.9, (0.08, -0.1, 0, 0))]


def report(what: str, result: Run, figure: Callable[[Sequence[Location]], Any]) -> None:
    print(f"{what}: live {figure(result.live):.2f}, offline {figure(result.offline):.2f}", flush=True)


def footage(name: str, clip: SyntheticClip, folder: Path) -> Iterator[tuple[int, Image]]:
    file = folder / f"{name}.mp4"
    yield from frames_in(file if file.exists() else clip.film(file))


def expected_over_true(clip: SyntheticClip, locations: Sequence[Location], frames: slice | np.ndarray) -> float:
    expected = np.array([getattr(one, "expected_px", np.nan) for one in locations])
    return float(np.sqrt(np.mean(expected[frames] ** 2) / np.mean(errors_px(clip, locations)[frames] ** 2)))


def measure_tripod(seed: int, folder: Path) -> None:
    clip = trials.tripod(seed)
    result = run_tracker(footage(f"tripod{seed}", clip, folder), true_lens(clip))
    report(f"tripod {seed}, worst px before the knock", result, lambda path: errors_px(clip, path)[:135].max())
    report("  jitter px, from the first frame", result, lambda path: trials.jitter_px(offsets_px(clip, path)[:135]))
    report("  worst px through and after the knock", result, lambda path: errors_px(clip, path)[135:].max())
    report("  expected over true error", result, lambda path: expected_over_true(clip, path, slice(None)))


def measure_walk(seed: int, folder: Path) -> None:
    clip = trials.walk_away(seed)
    result = run_tracker(footage(f"walk{seed}", clip, folder), true_lens(clip))
    away = np.array([getattr(one, "markers", 0) == 0 for one in result.live])
    what = f"walk {seed}, p95 px over {away.sum() / 30:.1f} s with no marker"
    report(what, result, lambda path: np.percentile(errors_px(clip, path)[away], 95))
    report("  expected over true error", result, lambda path: expected_over_true(clip, path, away))
    back = slice(np.flatnonzero(away)[-1], None)
    report(
        "  largest step px on return",
        result,
        lambda path: np.hypot(*np.diff(offsets_px(clip, path, (0, 0, 0))[back], axis=0).T).max(),
    )


def measure_one_marker(name: str, contrast: int, folder: Path) -> None:
    clip = trials.lone_marker(contrast=contrast)
    result = run_tracker(footage(name, clip, folder), true_lens(clip), trials.ONE_MARKER)

    def largest_jump(locations: Sequence[Location]) -> float:
        turns = trials.turn_errors(clip, locations)
        return float(np.degrees((turns[1:] * turns[:-1].inv()).magnitude().max()))

    report(f"one marker, room of contrast {contrast}, largest jump in degrees", result, largest_jump)


def measure_lens(name: str, clip: SyntheticClip, reading: LensReading | None, folder: Path) -> None:
    result = run_tracker(footage(name, clip, folder), reading)
    trusted = next((index / 30 for index, one in enumerate(result.lenses) if one), None)
    off = 100 * ((result.lenses[-1] or result.live[-1].lens).fx / clip.matrix(clip.seconds)[0, 0] - 1)
    print(f"{name}: focal length {off:+.2f}% off, trusted at {trusted and round(trusted, 1)} s")
    report("  p95 px", result, lambda path: np.percentile(errors_px(clip, path), 95))


def measure_lenses(folder: Path) -> None:
    for seed, (focal, terms) in enumerate(LENSES):
        measure_lens(f"orbit{seed}", trials.orbit(seed, focal=focal, distortion=terms), None, folder)
    for seed, end in enumerate([3.001, 4]):
        clip = trials.orbit(seed, seconds=8, zoom=lambda t, end=end: float(np.interp(t, [3, end], [1, 1.25])))
        measure_lens(f"zoom{seed}", clip, true_lens(clip), folder)


def measure_speed(folder: Path) -> None:
    for name, clip, timed in [
        ("walk0", trials.walk_away(), slice(15, 150)),
        ("tripod0", trials.tripod(), slice(20, 90)),
    ]:
        for size in [(1280, 720), (1920, 1080)]:
            tracker, spent = Tracker(default_anchor(), true_lens(replace(clip, size=size)), print), []
            for t_ns, rgb in islice(footage(name, clip, folder), timed.stop):
                picture, start = np.asarray(cv2.resize(rgb, size), np.uint8), time.process_time()
                tracker.track(picture, t_ns)
                spent.append(1000 * (time.process_time() - start))
            plain, gray = cv2.aruco.ArucoDetector(default_anchor().dictionary), picture[..., 0].copy()
            start = time.process_time()
            for _ in range(10):
                plain.detectMarkers(gray)
            print(
                f"{name} at {size[1]}p: {np.mean(spent[timed]):.1f} ms of CPU, at worst {max(spent[timed]):.1f}; "
                f"OpenCV's marker detection alone takes {100 * (time.process_time() - start):.1f}"
            )


def apart_px(locations: Sequence[Location], others: Sequence[Location]) -> list[float]:
    """Returns how far apart two paths draw a point 21 cm above the board, in the frames that `others` locates."""
    point = [(0, 3 * 0.07, 0)]
    pairs = [(a, b) for a, b in zip(locations, others, strict=True) if isinstance(b, Located)]
    return [min(math.dist(trials.drawn_at(point, a).ravel(), trials.drawn_at(point, b).ravel()), 1e4) for a, b in pairs]


def measure_real_footage(folder: Path) -> None:
    anchor, reading = read_anchor(folder / "board.toml"), read_lens(str(folder / "intrinsic.yaml"))
    frames = list(frames_in(folder / "movie.mp4"))
    whole = run_tracker(frames, reading, anchor)
    mapped = whole.tracker.marker_map()
    detections = [trials.corners_by_opencv(rgb, anchor.dictionary) for _, rgb in frames[::4]]
    print(f"real: markers {sorted(mapped.corners)}, {trials.map_error_px(detections, mapped, reading):.2f} px RMS")
    # The clip has no ground truth, so drift is measured from the tracker's own marker-only poses on its own map.
    markers_only = Tracker(mapped, reading, print, raw=True)
    reference = [markers_only.track(rgb, t_ns) for t_ns, rgb in frames]
    report("  nothing hidden, p95 px", whole, lambda path: np.percentile(apart_px(path, reference), 95))
    for start in range(1, 19):
        hidden = slice(10 * start, 10 * start + 30)
        result = run_tracker(trials.hide_markers(frames, anchor.dictionary, start), reading, anchor)
        paths = [result.live[hidden], result.offline[hidden]]
        live, offline = (np.percentile(apart_px(path, reference[hidden]), 95) for path in paths)
        print(f"  markers hidden from {start} s, p95 px: live {live:.2f}, offline {offline:.2f}", flush=True)
    solved = {index / 10: lens.fx for index, lens in enumerate(run_tracker(frames, None, anchor).lenses) if lens}
    off = [f"{100 * (solved[t] / reading.fx - 1):+.1f}% at {t} s" for t in [*list(solved)[::40], max(solved)]]
    print(f"  with no lens, against the published focal length: {', '.join(off)}")


@one_opencv_thread()
def run(cases: Sequence[str], folder: Path, real_folder: Path | None, turning_folder: Path) -> None:
    """Measures the named cases. The generated footage is kept in `folder`."""
    if {"turning", "hour"}.intersection(cases) and not turning_folder.is_dir():
        print(f"The turning camera is left out, as there is no {turning_folder}.")
    else:
        for case, measure in (("turning", measure_turning), ("hour", measure_hour)):
            if case in cases:
                measure(turning_folder)
    for seed in range(2 if "tripod" in cases else 0):
        measure_tripod(seed, folder)
    for seed in range(3 if "walk" in cases else 0):
        measure_walk(seed, folder)
    if "lone" in cases:
        measure_one_marker("lone0", 45, folder)
        measure_one_marker("bare0", 0, folder)
    if "lens" in cases:
        measure_lenses(folder)
    if "speed" in cases:
        measure_speed(folder)
    if "real" in cases and real_folder:
        measure_real_footage(real_folder)
