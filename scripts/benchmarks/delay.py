"""Measures how well the camera's delay, the alignment and the offset between two cameras are found."""

import time
from pathlib import Path

import numpy as np

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.delay.paths import offset_between_paths
from nreal_observer.calibration.geometry.pose import Pose
from support.shaking import Shoot, generated, read_tum, recorded, rig_paths


def delay_cases(motion_folder: Path) -> dict[str, Shoot]:
    cases = {
        "+120 ms": Shoot(),
        "-120 ms": Shoot(generated(seed=1), delay=-0.12, seed=1),
        "+480 ms, head at 30 Hz": Shoot(generated(seed=2), delay=0.48, head_hz=30),
        "2.2 m away": Shoot(generated(seed=3), distance=2.2),
        "1/30 s exposure": Shoot(generated(seed=4), exposure=0.033),
        "camera pose trembling by 5 mm": Shoot(generated(seed=5), camera_jitter=0.005),
        "marker printed 4% small": Shoot(generated(seed=6), printed=0.048),
        "no leaning": Shoot(generated(lean=0, seed=7)),
        "no nodding": Shoot(generated(nod=0, seed=8)),
        "perfectly regular": Shoot(generated(nod=0, lean=0, wander=0)),
    }
    if motion_folder.is_dir():
        for start in (10, 40, 70):
            motion = recorded(motion_folder / "human_head_optitrack_120hz.tum", start, 10)
            cases[f"a real head, from {start} s"] = Shoot(motion, seconds=10, distance=0.9, delay=-0.12)
    return cases


def measure_delays(motion_folder: Path) -> None:
    for name, shake in delay_cases(motion_folder).items():
        session = shake.session()
        started = time.process_time()
        try:
            fit = session.solve(shake.anchor_from_world)
        except UserError as error:
            print(f"{name}: {error}")
            continue
        line = f"{name}: delay off by {fit.delay_ns / 1e6 - shake.delay * 1e3:+.2f} ± {fit.delay_uncertainty_ms:.2f} ms"
        line += f" from {fit.pictures} pictures in {time.process_time() - started:.1f} s"
        if error_of_truth := fit.alignment_error:
            biased = session.solve(Pose((0.03, 0, 0)) @ shake.anchor_from_world).alignment_error
            line += f"; alignment off by {shake.miss_cm(fit.anchor_from_world):.2f} ± {fit.uncertainty_cm:.2f} cm"
            line += f", {error_of_truth.degrees:.2f} ± {fit.uncertainty_degrees:.2f}°"
            line += f", bias reported: {error_of_truth.is_significant}"
            line += f"; with 3 cm: {biased.cm:.2f} cm, {biased.is_significant}"
        print(line)


def measure_offsets(motion_folder: Path) -> None:
    random = np.random.default_rng(0)
    for path in sorted(motion_folder.glob("*.tum")):
        length, motion = read_tum(path)
        errors_ms, refused = [], 0
        for seed in range(10):
            start, offset_ns = random.uniform(0, length - 10), int(random.uniform(-300e9, 300e9))
            times = np.arange(0, length, 1 / 30), start + np.arange(0, 10, 1 / 25)
            try:
                found_ns, _ = offset_between_paths(*rig_paths(motion, *times, offset_ns, seed=seed))
                errors_ms.append(abs(found_ns - offset_ns) / 1e6)
            except UserError:
                refused += 1
        print(f"{path.name}: ten 10 s clips, {refused} refused, the rest within {max(errors_ms, default=0):.1f} ms")


def run(motion_folder: Path) -> None:
    measure_delays(motion_folder)
    measure_offsets(motion_folder)
