"""Spares the work of finding people in pictures that can tell little that is new."""

import cv2

from nreal_observer.bridge.matte.evidence import above, largest_channel
from nreal_observer.bridge.matte.view import Pixels, u8
from nreal_observer.bridge.render.quality import Quality
from nreal_observer.calibration.units import MILLISECOND

# An outline serves for this long: at 30 pictures a second, for two or for three.
KEPT_NS = {Quality.LOW: 50 * MILLISECOND, Quality.LOWEST: 85 * MILLISECOND}
PROBES = (80, 80)  # the smallest person covers ten of them
STIRRED_LEVELS, STIRRED_PROBES = 24, 4


class Lull:
    """A picture with nobody in it, of which a few pixels are enough to say that it still holds."""

    def __init__(self, rgb: Pixels) -> None:
        self._probes = _probes(rgb)

    def lasts(self, rgb: Pixels) -> bool:
        changes = largest_channel(cv2.absdiff(_probes(rgb), self._probes))
        return cv2.countNonZero(above(changes, STIRRED_LEVELS)) < STIRRED_PROBES


def _probes(rgb: Pixels) -> Pixels:
    return u8(cv2.resize(rgb, PROBES, interpolation=cv2.INTER_LINEAR))
