"""Puts right the frames of a camera that mirrors its picture or hangs upside down."""

from collections.abc import Callable
from dataclasses import replace

from nreal_observer.calibration.geometry.pose import rotate
from nreal_observer.calibration.geometry.upright import HALF_ROLL, PictureFlip, half_turned
from nreal_observer.calibration.markers.marker_view import MarkerView
from nreal_observer.calibration.markers.pnp import Located, Location
from nreal_observer.devices.media.frames import CameraFrame

CLEARLY_VERTICAL = 0.35  # the upward part of the picture's own up. A camera that looks straight down has none


class Uprighter:
    """Chooses one camera's flip from its poses, and applies it to its frames and their locations.

    It decides at the first sure pose, and again only on a tripod. So a picture never turns over in a hand-held shot.
    """

    def __init__(self, note: Callable[[str], None] = lambda _: None) -> None:
        self._note = note
        self.flip = PictureFlip()
        self.is_decided = False
        self._view: str | None = None

    def learn(self, location: Location) -> None:
        if not isinstance(location, Located) or location.basis == "fading":
            return
        self.flip = replace(self.flip, is_mirrored=location.is_mirrored)
        # A lone marker may seem to tilt the opposite way, which looks like a camera that is upside down.
        if location.basis == "tripod" or not (self.is_decided or location.markers == 1):
            self.is_decided, up = True, rotate(location.anchor_from_camera.rotation, (0.0, 1.0, 0.0))[1]
            if abs(up) > CLEARLY_VERTICAL and self.flip.is_upside_down != (up < 0):
                self.flip = replace(self.flip, is_upside_down=up < 0)
                self._note(
                    f"The camera {'hangs upside down, so its picture is turned' if up < 0 else 'is upright again'}."
                )

    def put_right(self, frame: CameraFrame, location: Location) -> tuple[CameraFrame, Location]:
        if self._view not in (None, frame.view):
            self.flip, self.is_decided = PictureFlip(), False
        self._view = frame.view
        self.learn(location)
        if self.flip == PictureFlip():
            return frame, location
        if self.flip.is_upside_down and isinstance(location, Located):
            pose = location.anchor_from_camera @ HALF_ROLL
            location = replace(location, anchor_from_camera=pose, lens=half_turned(location.lens))
        return replace(frame, pixels=self.flip.applied_to(frame.rgb)), location

    def markers_put_right(self, markers: MarkerView) -> MarkerView:
        if not self.flip.is_upside_down:
            return markers
        turned = {marker: corners * (-1, -1, 1) for marker, corners in markers.in_camera.items()}
        return replace(markers, lens=half_turned(markers.lens), in_camera=turned)
