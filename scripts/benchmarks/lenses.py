"""Measures how well known lenses are recovered from generated 720p photos, and whether the stated uncertainty holds.

The photos are made with OpenCV alone.
"""

import time

import numpy as np

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.lens_fit.session import LensSession
from nreal_observer.calibration.markers.board import Chessboard
from support import lens_photos
from support.footage import Camera


def in_720p(camera: Camera) -> Camera:
    return Camera((1280, 720), np.diag([2, 2, 1]) @ camera.matrix, camera.distortion, camera.fisheye)


def run(sets: int) -> None:
    plain, wide, fisheye = map(in_720p, (lens_photos.PLAIN, lens_photos.WIDE, lens_photos.FISHEYE))
    whole = {"roll": 0, "reach": 0.4, "distance": (2.9, 3.5)}
    rows = [
        ("lens sheet, no distortion", plain, None, lens_photos.charuco(), {}),
        ("lens sheet, barrel", wide, None, lens_photos.charuco(), {}),
        ("lens sheet, fisheye", fisheye, None, lens_photos.charuco(), {"reach": 0.9, "distance": (2, 2.5)}),
        ("chessboard, barrel", wide, Chessboard(9, 6, lens_photos.SQUARE), lens_photos.chessboard(), whole),
        ("anchor 1 cm and 2° off, barrel", wide, None, lens_photos.mislaid_anchor(0), whole | {"distance": (2.2, 2.8)}),
    ]
    print(f"{'worst of the sets':32} {'focal':>7} {'deviations':>11} {'misplaced':>10} {'CPU':>7}  model")
    for name, camera, board, floor, options in rows:
        results, models = [], set()
        for seed in range(sets):
            pictures = list(lens_photos.photos(camera, floor, lens_photos.stances(camera, 15, seed, **options), seed))
            start, session = time.process_time(), LensSession(board)
            for picture in pictures:
                session.add_photo(picture, "")
            try:
                fit = session.fit()
            except UserError as error:
                print(f"{name}, set {seed}: {error}")
                continue
            cpu, focal_error = time.process_time() - start, abs(fit.lens.fx / camera.matrix[0, 0] - 1)
            results.append(
                (focal_error, focal_error / fit.focal_uncertainty, lens_photos.misplacement_px(camera, fit.lens), cpu)
            )
            models.add(fit.lens.model)
        focal, deviations, misplaced, cpu = np.max(results or [(np.nan, np.nan, np.nan, np.nan)], axis=0)
        print(
            f"{name:32} {focal:7.2%} {deviations:11.1f} {misplaced:7.1f} px {cpu:5.1f} s  {', '.join(sorted(models))}"
        )
