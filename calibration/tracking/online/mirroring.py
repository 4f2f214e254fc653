"""Finds out whether a camera mirrors its picture. A mirrored marker cannot be read."""

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.detection import Detector
from nreal_observer.calibration.markers.pnp import locate

EAGER_FRAMES = 3
CHECK_EVERY_FRAMES, RECHECK_EVERY_FRAMES = 20, 60


class MirrorCheck:
    """Tries the other way round, from time to time, while the camera is not located or seems to mirror."""

    def __init__(self) -> None:
        self.is_mirrored = False
        self._frames = 0

    def put_right(self, gray: Image) -> Image:
        return np.asarray(cv2.flip(gray, 1), np.uint8) if self.is_mirrored else gray

    def has_changed(self, gray: Image, detector: Detector, lens: Lens, *, is_located: bool) -> bool:
        """Takes a picture that has been put right. Returns True if it turns out to be the wrong way round."""
        self._frames += 1
        if is_located and (not self.is_mirrored or self._frames % RECHECK_EVERY_FRAMES):
            return False
        if self._frames > EAGER_FRAMES and self._frames % CHECK_EVERY_FRAMES:
            return False
        other = _agreeing_markers(np.asarray(cv2.flip(gray, 1), np.uint8), detector, lens)
        # A mirrored marker may read as another one by chance, but two of those never lie as the board says.
        if other < min(2, len(detector.corners)):
            return False
        # With the anchor in view both ways round, the mirrored one is a reflection.
        if not self.is_mirrored and other <= _agreeing_markers(gray, detector, lens):
            return False
        self.is_mirrored = not self.is_mirrored
        return True


def _agreeing_markers(gray: Image, detector: Detector, lens: Lens) -> int:
    located = locate(detector.for_trial().detect(gray, lens), lens)
    return located.markers if located else 0
