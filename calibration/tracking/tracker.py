"""Follows a camera from frame to frame."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from nreal_observer.calibration.board import Anchor, MarkerBoard, possible_prints
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens import Lens, LensReading, lens_for_picture
from nreal_observer.calibration.tracking.detection import Detection, Detector, Image, Window
from nreal_observer.calibration.tracking.solve import Located, locate, project
from nreal_observer.calibration.units import MILLISECOND

MEMORY_NS = 500 * MILLISECOND  # how long the last pose says anything about the next
DARK_LEVEL = 30
AGREEING_SHARE = 0.8


@dataclass(frozen=True)
class NotLocated:
    reason: str


Location = Located | NotLocated


class Tracker:
    """With `raw`, each frame is solved alone. Otherwise the last pose narrows the search and settles a flat tilt."""

    def __init__(
        self,
        anchor: Anchor,
        reading: LensReading | None,
        note: Callable[[str], None],
        raw: bool = False,
        lens_must_fit: bool = True,
    ) -> None:
        self._lens_must_fit = lens_must_fit
        self._reading = reading
        self._note = note
        self._raw = raw
        self._anchor = anchor
        self._detector, *self._other_prints = map(Detector, possible_prints(anchor))
        self._has_warned = False
        self._lens: Lens | None = None
        self._last: tuple[int, Located] | None = None

    def use_lens(self, reading: LensReading | None) -> None:
        """Another camera, zoom or remembered lens from now on. None means unknown."""
        self._reading, self._lens = reading, None

    @property
    def learned_lens(self) -> Lens | None:
        """The lens solved from the pictures, once it can be trusted."""
        return None

    def marker_map(self) -> MarkerBoard | None:
        return self._anchor if isinstance(self._anchor, MarkerBoard) else None

    def track(self, rgb: Image, t_ns: int) -> Location:
        lens = self._lens_for(rgb.shape[1], rgb.shape[0])
        gray = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), dtype=np.uint8)
        last = self._last[1] if self._last and t_ns - self._last[0] < MEMORY_NS else None
        window = self._window(last) if last else None
        detection = self._detector.detect(gray, lens, window)
        if last and window and len(detection.markers) < last.markers:
            detection = self._detector.detect(gray, lens)
        located = locate(detection, lens, last.anchor_from_camera if last else None)
        if (located.markers if located else 0) < AGREEING_SHARE * len(detection.markers):
            located = self._reconsider(gray, lens, located, len(detection.markers))
        if located is None:
            return NotLocated(_reason(detection, gray))
        if not self._raw:
            self._last = (t_ns, located)
        return located

    def _reconsider(self, gray: Image, lens: Lens, located: Located | None, seen: int) -> Located | None:
        """Many markers disagree. Perhaps the board was printed in another layout."""
        for index, detector in enumerate(self._other_prints):
            other = locate(detector.detect(gray, lens), lens)
            if other and other.markers > (located.markers if located else 0):
                self._other_prints[index], self._detector = self._detector, detector
                return other
        if located and not self._has_warned:
            self._has_warned = True
            self._note(
                f"{seen - located.markers} of the {seen} markers in view do not lie as the board says, and are left "
                "out. If that goes on, check their layout, --board and --lens."
            )
        return located

    def _lens_for(self, width: int, height: int) -> Lens:
        if self._lens is None or (self._lens.width, self._lens.height) != (width, height):
            try:
                self._lens, assumption = lens_for_picture(self._reading, width, height)
            except UserError as error:
                if self._lens_must_fit:
                    raise
                self._lens, assumption = Lens.typical(width, height), f"{error} Until then, a typical lens is assumed."
            self._last = None
            if assumption:
                self._note(assumption)
        return self._lens

    def _window(self, last: Located) -> Window | None:
        """Where the whole anchor was, with room to move; None if that is most of the picture."""
        pixels = project(self._detector.outline, last.anchor_from_camera, last.lens)
        if np.isnan(pixels).any():
            return None
        size = np.array([last.lens.width, last.lens.height])
        margin = 0.05 * size.max()
        low = np.clip(pixels.min(axis=0) - margin, 0, size).astype(int)
        high = np.clip(pixels.max(axis=0) + margin, 0, size).astype(int)
        if not 0 < np.prod(high - low) < 0.6 * np.prod(size):
            return None
        return int(low[0]), int(low[1]), int(high[0]), int(high[1])


def _reason(detection: Detection, gray: Image) -> str:
    if detection.markers:
        return "the markers in view do not lie as the board says. Check their layout, --board and --lens"
    if detection.foreign_ids:
        ids = ", ".join(map(str, detection.foreign_ids[:6]))
        return f"the markers in view ({ids}) are not on the board. Point at the anchor, or check --board"
    if np.percentile(gray[::8, ::8], 99) < DARK_LEVEL:
        return "the picture is black. Uncover the camera or add light"
    return "no marker is in view. Point the camera at the anchor, or move closer"
