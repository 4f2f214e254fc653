"""Measures `--hide-anchor` on real footage: the markers that OpenCV still finds, and the cost."""

import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.workspace import one_opencv_thread
from nreal_observer.bridge.paint_out.anchor_hider import AnchorHider
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support.room import frames_in

CLIPS = (("handheld", "movie.mp4", "intrinsic.yaml"), ("table-board", "chessboard.avi", "intrinsics.yml"))


@one_opencv_thread()
def run(footage: Path) -> None:
    for name, video, lens in CLIPS:
        if not (folder := footage / name).is_dir():
            print(f"{name} is left out, as there is no {folder}.")
            continue
        anchor = read_anchor(folder / "board.toml")
        tracker, hider = Tracker(anchor, read_lens(str(folder / lens)), print), AnchorHider(anchor)
        detector, rows = cv2.aruco.ArucoDetector(anchor.dictionary), []
        for t_ns, rgb in frames_in(folder / video):
            began, had_markers = time.process_time(), bool(detector.detectMarkers(rgb)[0])
            detecting_s = time.process_time() - began
            location, layout = tracker.track(rgb, t_ns), tracker.marker_layout()
            assert layout
            began = time.process_time()
            hider.prepare(layout.view(location, tracker.places.in_camera, (rgb.shape[1], rgb.shape[0])))
            hider.clean(rgb, t_ns, ())
            rows.append((time.process_time() - began, detecting_s, had_markers, bool(detector.detectMarkers(rgb)[0])))
        painting, detecting, before, after = np.array(rows).T
        print(
            f"{name}: OpenCV finds markers in {before.sum():.0f} frames before, and {after.sum():.0f} after. "
            f"A frame takes {1000 * np.median(painting):.0f} ms of CPU (median), "
            f"and OpenCV's marker detection {1000 * np.median(detecting):.0f} ms"
        )
