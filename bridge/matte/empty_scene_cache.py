"""Skips the search for people while the picture stays empty."""

import cv2

from nreal_observer.bridge.matte.foreground import above, largest_channel
from nreal_observer.bridge.matte.view import u8
from nreal_observer.calibration.base.arrays import Image

PROBES = (80, 80)  # the smallest person covers ten of them
CHANGED_LEVELS, MIN_CHANGED_PROBES = 24, 4


class EmptySceneCache:
    """Remembers a sparse grid of pixels from a picture with nobody in it, to test later pictures cheaply."""

    def __init__(self, rgb: Image) -> None:
        self._probes = _probes(rgb)

    def is_unchanged(self, rgb: Image) -> bool:
        changes = largest_channel(cv2.absdiff(_probes(rgb), self._probes))
        return cv2.countNonZero(above(changes, CHANGED_LEVELS)) < MIN_CHANGED_PROBES


def _probes(rgb: Image) -> Image:
    return u8(cv2.resize(rgb, PROBES, interpolation=cv2.INTER_LINEAR))
