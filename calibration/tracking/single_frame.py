"""Locates the camera in one picture, from the board's markers alone."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.tracking.detection import Detection, Detector, Image
from nreal_observer.calibration.tracking.expected_error import expected_error
from nreal_observer.calibration.tracking.imaging import Optics, image_of
from nreal_observer.calibration.tracking.solve import NOISE_PX, Located, Location, NotLocated, locate
from nreal_observer.calibration.tracking.view import View

DARK_LEVEL = 30
AGREEING_SHARE = 0.8


class SingleFrame:
    def __init__(self, layouts: list[Detector], note: Callable[[str], None]) -> None:
        self.detector, *self._other_layouts = layouts
        self.has_other_layouts = bool(self._other_layouts)
        self._note = note
        self._has_warned = False

    def locate(self, gray: Image, lens: Lens) -> Location:
        detection = self.detector.detect(gray, lens)
        located = locate(detection, lens)
        if (located.markers if located else 0) < AGREEING_SHARE * len(detection.markers):
            located = self._reconsider(gray, lens, located, len(detection.markers))
        if located is None:
            return NotLocated(why_not_located(gray, bool(detection.markers), detection.foreign_ids))
        return _with_expected_error(located, detection)

    def _reconsider(self, gray: Image, lens: Lens, located: Located | None, seen: int) -> Located | None:
        """Many markers disagree. Perhaps the board was printed in another layout."""
        for index, detector in enumerate(self._other_layouts):
            other = locate(detector.detect(gray, lens), lens)
            if other and other.markers > (located.markers if located else 0):
                self._other_layouts[index], self.detector = self.detector, detector
                return other
        if located and not self._has_warned:
            self._has_warned = True
            self._note(
                f"{seen - located.markers} of the {seen} markers in view do not lie as the board says, and are left "
                "out. If that goes on, check their layout, --board and --lens."
            )
        return located


def why_not_located(gray: Image, shows_the_board: bool, foreign_ids: list[int]) -> str:
    if shows_the_board:
        return "the markers in view do not lie as the board says. Check their layout, --board and --lens"
    if foreign_ids:
        ids = ", ".join(map(str, foreign_ids[:6]))
        return f"the markers in view ({ids}) are not on the board. Point at the anchor, or check --board"
    if np.percentile(gray[::8, ::8], 99) < DARK_LEVEL:
        return "the picture is black. Uncover the camera or add light"
    return "no marker is in view. Point the camera at the anchor, or move closer"


def _with_expected_error(located: Located, detection: Detection) -> Located:
    view, optics = View.of(located.anchor_from_camera), Optics(located.lens)
    towards = np.concatenate([marker.points for marker in detection.markers]) - view.centre
    slopes = image_of(optics, view.axes, towards, np.ones(len(towards)), np.zeros(6)).by_pose.reshape(-1, 6)
    covariance = np.linalg.pinv(slopes.T @ slopes) * max(located.error_px, NOISE_PX) ** 2
    pixels, centimetres = expected_error(optics, view, covariance)
    return replace(located, expected_px=pixels, expected_cm=centimetres)
