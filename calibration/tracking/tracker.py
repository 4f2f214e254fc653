"""Follows a camera from frame to frame."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import cv2
import numpy as np

from nreal_observer.calibration.board import Anchor, CharucoBoard, MarkerBoard, possible_prints
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens import Lens, LensReading, lens_for_picture
from nreal_observer.calibration.tracking.detection import Detector, Image
from nreal_observer.calibration.tracking.fading import Fader
from nreal_observer.calibration.tracking.flow import Shot
from nreal_observer.calibration.tracking.follower import Follower, Step
from nreal_observer.calibration.tracking.imaging import Optics
from nreal_observer.calibration.tracking.lens_learning import LensLearning
from nreal_observer.calibration.tracking.marker_map import MarkerMap
from nreal_observer.calibration.tracking.single_frame import SingleFrame, why_not_located
from nreal_observer.calibration.tracking.solve import Located, Location, NotLocated
from nreal_observer.calibration.units import SECOND

__all__ = ["Located", "Location", "NotLocated", "Tracker"]

SOLVING = (
    "No lens is known for this camera, so a typical lens is assumed while it is solved from the pictures. "
    "Walk a few steps round the anchor."
)


class Tracker:
    """With `raw`, each frame is solved alone, from the board's markers as it gives them."""

    def __init__(
        self,
        anchor: Anchor,
        reading: LensReading | None,
        note: Callable[[str], None],
        raw: bool = False,
        lens_must_fit: bool = True,
    ) -> None:
        self._anchor = anchor
        self._lens_must_fit = lens_must_fit
        self._reading = reading
        self._note = note
        self._raw = raw
        self._single = SingleFrame([Detector(layout) for layout in possible_prints(anchor)], note)
        self._lens: Lens | None = None
        self._learning: LensLearning
        self._fader = Fader()
        self._sightings: Counter[int] = Counter()
        self._last_ns: int | None = None
        self.follower: Follower | None = None
        self.step: Step | None = None  # what became of the last picture

    def use_lens(self, reading: LensReading | None) -> None:
        """Another camera, zoom or remembered lens from now on. None means unknown."""
        self._reading, self._lens = reading, None

    @property
    def learned_lens(self) -> Lens | None:
        """The lens solved from the pictures, once it can be trusted."""
        learning = self.follower.window.learning if self.follower and self._lens else None
        return learning.optics.lens if learning and learning.is_trusted else None

    def marker_map(self) -> MarkerBoard | None:
        """The markers where they were found, extra ones too. None until the camera has been located."""
        if self.follower is None or not self.follower.odometry.jury.ever_agreed:
            return None
        return MarkerBoard(self._anchor.dictionary, dict(self.follower.scene.markers.corners))

    def unmapped_markers(self) -> list[int]:
        """Those that were seen often enough to be real, but never from far enough apart while they lay still."""
        mapped = self.follower.scene.markers.corners if self.follower else {}
        return sorted(marker for marker, count in self._sightings.items() if count >= 10 and marker not in mapped)

    def track(self, rgb: Image, t_ns: int) -> Location:
        lens = self._lens_for(rgb.shape[1], rgb.shape[0])
        gray = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), dtype=np.uint8)
        if self._raw:
            return self._single.locate(gray, lens)
        if self._last_ns is not None and t_ns < self._last_ns - SECOND and self.follower:  # another clock
            self.follower.change_lens(self.follower.window.learning)
        seconds = 0.0 if self._last_ns is None else max((t_ns - self._last_ns) / SECOND, 0.001)
        self._last_ns, shot = t_ns, Shot(gray)
        follower = self._follower_for(gray, lens)
        self.step = follower.step(shot, t_ns, seconds)
        self._sightings.update(self.step.printed.markers)
        if self.step.located:
            return self._fader.found(self.step.located, shot, seconds)
        if self.step.fix:
            return NotLocated("one small marker does not show which way it tilts. Move closer, or show more markers")
        if fading := self._fader.lost(shot, follower.odometry.twist, seconds):
            return fading
        seen = set(self.step.printed.markers)
        known = seen & set(follower.scene.markers.corners)
        return NotLocated(why_not_located(gray, bool(known), sorted(seen - known)))

    def _follower_for(self, gray: Image, lens: Lens) -> Follower:
        """Until the board has been seen, a ChArUco's layout is open."""
        follower = self.follower
        if follower and (follower.odometry.jury.ever_agreed or not self._single.has_other_layouts):
            return follower
        if self._single.has_other_layouts:
            self._single.locate(gray, lens)
        detector = self._single.detector
        if follower is None or follower.eyes.search.detector is not detector:
            loose = frozenset() if isinstance(self._anchor, CharucoBoard) else self._anchor.loose
            chess_corners = detector.charuco.points if detector.charuco else np.zeros((0, 3))
            markers = MarkerMap(detector.corners, loose, chess_corners)
            follower = self.follower = Follower(detector, markers, self._learning, self._note)
        return follower

    def _lens_for(self, width: int, height: int) -> Lens:
        if self._lens is None or (self._lens.width, self._lens.height) != (width, height):
            self._learning = self._first_guess(width, height)
            self._lens = self._learning.optics.lens
            self._fader.forget()
            if self.follower:
                self.follower.change_lens(self._learning)
        return self._lens

    def _first_guess(self, width: int, height: int) -> LensLearning:
        if learned := self.learned_lens:
            with suppress(UserError):  # another shape is another crop
                lens, _ = lens_for_picture(LensReading.of(learned, "the solved lens"), width, height)
                return LensLearning(Optics(lens), is_given=False)
        is_given = self._reading is not None
        try:
            lens, assumption = lens_for_picture(self._reading, width, height)
        except UserError as error:
            if self._lens_must_fit:
                raise
            meanwhile = "a typical lens is assumed" if self._raw else "a typical lens is assumed, and then solved"
            lens, assumption, is_given = Lens.typical(width, height), f"{error} Until then, {meanwhile}.", False
        if assumption:
            self._note(assumption if self._reading or self._raw else SOLVING)
        return LensLearning(Optics(lens), is_given)
