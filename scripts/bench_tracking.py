"""Measures the tracker on generated footage and, if it is given, on the real hand-held clip."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from nreal_observer.calibration.board import default_anchor
from nreal_observer.calibration.board_files import read_anchor
from nreal_observer.calibration.lens import LensReading
from nreal_observer.calibration.lens_files import read_lens
from nreal_observer.calibration.tracking.detection import Image
from nreal_observer.calibration.tracking.tracker import Location, Tracker
from support import trials
from support.room import Shoot, frames_in
from support.trials import Run, errors_px, misses, true_lens

PARTS = ["tripod", "walk", "lone", "lens", "speed", "real"]
LENSES = [(0.6, (-0.2, 0.06, 0, 0)), (0.9, (0.08, -0.1, 0, 0))]


def report(what: str, run: Run, figure: Callable[[Sequence[Location]], Any]) -> None:
    print(f"{what}: live {figure(run.live):.2f}, with hindsight {figure(run.hindsight):.2f}", flush=True)


def footage(name: str, shoot: Shoot, folder: Path) -> Iterator[tuple[int, Image]]:
    file = folder / f"{name}.mp4"
    yield from frames_in(file if file.exists() else shoot.film(file))


def expected_over_true(shoot: Shoot, locations: Sequence[Location], frames: slice | np.ndarray) -> float:
    expected = np.array([getattr(one, "expected_px", np.nan) for one in locations])
    return float(np.sqrt(np.mean(expected[frames] ** 2) / np.mean(errors_px(shoot, locations)[frames] ** 2)))


def tripod(seed: int, folder: Path) -> None:
    shoot = trials.tripod(seed)
    run = Run()(footage(f"tripod{seed}", shoot, folder), true_lens(shoot))
    report(f"tripod {seed}, worst px before the knock", run, lambda path: errors_px(shoot, path)[:135].max())
    report("  jitter px, from the first frame", run, lambda path: trials.jitter_px(misses(shoot, path)[:135]))
    report("  worst px through and after the knock", run, lambda path: errors_px(shoot, path)[135:].max())
    report("  expected over true error", run, lambda path: expected_over_true(shoot, path, slice(None)))


def walk(seed: int, folder: Path) -> None:
    shoot = trials.walk_away(seed)
    run = Run()(footage(f"walk{seed}", shoot, folder), true_lens(shoot))
    away = np.array([getattr(one, "markers", 0) == 0 for one in run.live])
    what = f"walk {seed}, p95 px over {away.sum() / 30:.1f} s with no marker"
    report(what, run, lambda path: np.percentile(errors_px(shoot, path)[away], 95))
    report("  expected over true error", run, lambda path: expected_over_true(shoot, path, away))
    back = slice(np.flatnonzero(away)[-1], None)
    report(
        "  largest step px on return",
        run,
        lambda path: np.hypot(*np.diff(misses(shoot, path, (0, 0, 0))[back], axis=0).T).max(),
    )


def lone(name: str, contrast: int, folder: Path) -> None:
    shoot = trials.lone_marker(contrast=contrast)
    run = Run()(footage(name, shoot, folder), true_lens(shoot), trials.ONE_MARKER)

    def largest_jump(locations: Sequence[Location]) -> float:
        turns = trials.turn_errors(shoot, locations)
        return float(np.degrees((turns[1:] * turns[:-1].inv()).magnitude().max()))

    report(f"one marker, room of contrast {contrast}, largest jump in degrees", run, largest_jump)


def lens(name: str, shoot: Shoot, reading: LensReading | None, folder: Path) -> None:
    run = Run()(footage(name, shoot, folder), reading)
    trusted = next((index / 30 for index, one in enumerate(run.lenses) if one), None)
    off = 100 * ((run.lenses[-1] or run.live[-1].lens).fx / shoot.matrix(shoot.seconds)[0, 0] - 1)
    print(f"{name}: focal length {off:+.2f}% off, trusted at {trusted and round(trusted, 1)} s")
    report("  p95 px", run, lambda path: np.percentile(errors_px(shoot, path), 95))


def lenses(folder: Path) -> None:
    for seed, (focal, terms) in enumerate(LENSES):
        lens(f"orbit{seed}", trials.orbit(seed, focal=focal, distortion=terms), None, folder)
    for seed, end in enumerate([3.001, 4]):
        shoot = trials.orbit(seed, seconds=8, zoom=lambda t, end=end: float(np.interp(t, [3, end], [1, 1.25])))
        lens(f"zoom{seed}", shoot, true_lens(shoot), folder)


def speed(folder: Path) -> None:
    for name, shoot, timed in [
        ("walk0", trials.walk_away(), slice(15, 150)),
        ("tripod0", trials.tripod(), slice(20, 90)),
    ]:
        for size in [(1280, 720), (1920, 1080)]:
            tracker, spent = Tracker(default_anchor(), true_lens(replace(shoot, size=size)), print), []
            for t_ns, rgb in islice(footage(name, shoot, folder), timed.stop):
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


def real(folder: Path) -> None:
    anchor, reading = read_anchor(folder / "board.toml"), read_lens(str(folder / "intrinsic.yaml"))
    frames = list(frames_in(folder / "movie.mp4"))
    whole = Run()(frames, reading, anchor)
    mapped = whole.tracker.marker_map()
    print(f"real: markers {sorted(mapped.corners)}, {trials.map_error_px(frames, mapped, reading):.2f} px RMS")
    reference = trials.marker_path(frames, mapped, reading)
    report("  nothing hidden, p95 px", whole, lambda path: np.percentile(trials.apart_px(path, reference), 95))
    for start in range(1, 19):
        hidden = slice(10 * start, 10 * start + 30)
        run = Run()(trials.hide_markers(frames, anchor.dictionary, start), reading, anchor)
        paths = [run.live[hidden], run.hindsight[hidden]]
        live, later = (np.percentile(trials.apart_px(path, reference[hidden]), 95) for path in paths)
        print(f"  markers hidden from {start} s, p95 px: live {live:.2f}, with hindsight {later:.2f}", flush=True)
    solved = {index / 10: lens.fx for index, lens in enumerate(Run()(frames, None, anchor).lenses) if lens}
    off = [f"{100 * (solved[t] / reading.fx - 1):+.1f}% at {t} s" for t in [*list(solved)[::40], max(solved)]]
    print(f"  with no lens, against the published focal length: {', '.join(off)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path, help="the folder of the hand-held clip")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep generated footage for the next run")
    parser.add_argument("--only", nargs="+", choices=PARTS)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        parts = options.only or PARTS
        for seed in range(2 if "tripod" in parts else 0):
            tripod(seed, folder)
        for seed in range(3 if "walk" in parts else 0):
            walk(seed, folder)
        if "lone" in parts:
            lone("lone0", 45, folder)
            lone("bare0", 0, folder)
        if "lens" in parts:
            lenses(folder)
        if "speed" in parts:
            speed(folder)
        if "real" in parts and options.real:
            real(options.real)


if __name__ == "__main__":
    main()
