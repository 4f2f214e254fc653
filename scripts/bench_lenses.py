"""How well lenses are recovered from generated 720p photos, and whether the stated uncertainty is honest.

    .venv/bin/python scripts/bench_lenses.py [--sets N]

The photos are made with OpenCV alone, through known lenses.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from nreal_observer.calibration.board import Chessboard
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens_fit import LensSession
from support import lens_photos as made
from support.footage import Camera


def in_720p(camera: Camera) -> Camera:
    return Camera((1280, 720), np.diag([2, 2, 1]) @ camera.matrix, camera.distortion, camera.fisheye)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=4, help="of 15 photos, for each row")
    sets = parser.parse_args().sets
    plain, wide, fisheye = map(in_720p, (made.PLAIN, made.WIDE, made.FISHEYE))
    whole = {"roll": 0, "reach": 0.4, "distance": (2.9, 3.5)}
    rows = [
        ("lens sheet, no distortion", plain, None, made.charuco(), {}),
        ("lens sheet, barrel", wide, None, made.charuco(), {}),
        ("lens sheet, fisheye", fisheye, None, made.charuco(), {"reach": 0.9, "distance": (2, 2.5)}),
        ("chessboard, barrel", wide, Chessboard(9, 6, made.SQUARE), made.chessboard(), whole),
        ("anchor 1 cm and 2° off, barrel", wide, None, made.mislaid_anchor(0), whole | {"distance": (2.2, 2.8)}),
    ]
    print(f"{'worst of the sets':32} {'focal':>7} {'deviations':>11} {'misplaced':>10} {'CPU':>7}  model")
    for name, camera, board, floor, options in rows:
        results, models = [], set()
        for seed in range(sets):
            pictures = list(made.photos(camera, floor, made.stances(camera, 15, seed, **options), seed))
            start, session = time.process_time(), LensSession(board)
            for picture in pictures:
                session.add_photo(picture, "")
            try:
                fit = session.fit()
            except UserError as error:
                print(f"{name}, set {seed}: {error}")
                continue
            cpu, miss = time.process_time() - start, abs(fit.lens.fx / camera.matrix[0, 0] - 1)
            results.append((miss, miss / fit.focal_uncertainty, made.misplacement_px(camera, fit.lens), cpu))
            models.add(fit.lens.model)
        focal, deviations, misplaced, cpu = np.max(results or [(np.nan, np.nan, np.nan, np.nan)], axis=0)
        print(
            f"{name:32} {focal:7.2%} {deviations:11.1f} {misplaced:7.1f} px {cpu:5.1f} s  {', '.join(sorted(models))}"
        )


if __name__ == "__main__":
    main()
