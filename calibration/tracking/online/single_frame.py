"""Locates the camera in one frame by PnP on the board's markers, with no map and no memory of the pose."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.detection import Detection, Detector
from nreal_observer.calibration.markers.pnp import NOISE_PX, Located, Location, NotLocated, locate
from nreal_observer.calibration.tracking.map.expected_error import expected_error
from nreal_observer.calibration.tracking.map.projection import Intrinsics, project_points

DARK_LEVEL = 30
AGREEING_SHARE = 0.8
MARKERS_TO_COMPARE = 4  # fewer may fit any layout


class SingleFrameLocator:
    """Serves `track --raw`, and finds out in which of its possible layouts a board was printed."""

    def __init__(self, layouts: list[Detector], note: Callable[[str], None]) -> None:
        self.detector, *self._other_layouts = layouts
        self.has_other_layouts = bool(self._other_layouts)
        self._note = note
        self._has_warned = False
        self._has_chosen = not self.has_other_layouts
        # A ChArUco board in the wrong layout is a whole square off, and tracking would keep to it.
        for detector in layouts:
            detector.is_layout_in_doubt = self.has_other_layouts and detector.charuco is not None

    def locate(self, gray: Image, lens: Lens) -> Location:
        detection = self.detector.detect(gray, lens)
        located, seen = locate(detection, lens), len(detection.markers)
        if _agreeing(located) < AGREEING_SHARE * seen or (seen > 1 and not self._has_chosen):
            located = self._in_best_layout(gray, lens, located)
        if located is None:
            return NotLocated(why_not_located(gray, bool(detection.markers), detection.foreign_ids))
        if located.markers < AGREEING_SHARE * seen and not self._has_warned:
            self._has_warned = True
            self._note(
                f"{seen - located.markers} of the {seen} markers in view do not lie as the board says, and are left "
                "out. If that goes on, check their layout, --board and --lens."
            )
        return _with_expected_error(located, detection)

    def _in_best_layout(self, gray: Image, lens: Lens, located: Located | None) -> Located | None:
        """Switches to a layout with which more markers agree, or with which as many agree better."""
        for index, detector in enumerate(self._other_layouts):
            detector.learn_print_from(self.detector)
            other = locate(detector.detect(gray, lens), lens)
            fits = [one for one in (located, other) if one]
            best = max(fits, key=lambda one: (one.markers, -one.error_px), default=None)
            is_clear = _agreeing(located) != _agreeing(other) and _agreeing(best) > 1
            self._has_chosen |= is_clear or (not detector.charuco and _agreeing(best) >= MARKERS_TO_COMPARE)
            if best is not located:
                self._other_layouts[index], self.detector, located = self.detector, detector, best
            self.detector.is_layout_in_doubt &= not is_clear
        return located


def _agreeing(located: Located | None) -> int:
    return located.markers if located else 0


def why_not_located(gray: Image, shows_the_board: bool, foreign_ids: list[int]) -> str:
    """Returns the reason, with advice, that the user gets for a frame without a pose."""
    if shows_the_board:
        return "the markers in view do not lie as the board says. Check their layout, --board and --lens"
    if foreign_ids:
        ids = ", ".join(map(str, foreign_ids[:6]))
        return f"the markers in view ({ids}) are not on the board. Point at the anchor, or check --board"
    if np.percentile(gray[::8, ::8], 99) < DARK_LEVEL:
        return "the picture is black. Uncover the camera or add light"
    return "no marker is in view. Point the camera at the anchor, or move closer"


def _with_expected_error(located: Located, detection: Detection) -> Located:
    pose, intrinsics = CameraPose.of(located.anchor_from_camera), Intrinsics(located.lens)
    directions = np.concatenate([marker.points for marker in detection.markers]) - pose.centre
    jacobian = project_points(
        intrinsics, pose.axes, directions, np.ones(len(directions)), np.zeros(6)
    ).pose_jacobian.reshape(-1, 6)
    covariance = np.linalg.pinv(jacobian.T @ jacobian) * max(located.error_px, NOISE_PX) ** 2
    pixels, centimetres = expected_error(intrinsics, pose, covariance)
    return replace(located, expected_px=pixels, expected_cm=centimetres)
