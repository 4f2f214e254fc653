"""Follows where the markers are, including those that are not mapped, for painting them out of the picture."""

from collections.abc import Mapping
from itertools import compress

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.marker_view import in_camera_frame, is_in_place, parallelogram
from nreal_observer.calibration.tracking.map.marker_map import MarkerMap
from nreal_observer.calibration.tracking.map.observations import Observations


class MarkerPlaces:
    """Places the markers that the map does not: spare and moved ones, and all of them while there is no pose."""

    def __init__(self) -> None:
        self.in_camera: dict[int, Floats] = {}  # for the last frame, in OpenCV's camera frame
        self._unmapped: dict[int, Floats] = {}  # in the board's frame, where each was last seen

    def on_frame(self, seen: Observations, markers: MarkerMap, lens: Lens, board_from_camera: Pose | None) -> None:
        self._unmapped = {one: quad for one, quad in self._unmapped.items() if one not in markers.corners}
        self.in_camera = (
            in_camera_frame(self._unmapped, board_from_camera) if board_from_camera and self._unmapped else {}
        )
        own = [one for one in seen.markers if one in markers.of_anchor and one in markers.corners]
        in_place = _in_place(seen, {one: markers.corners[one] for one in own}, lens, board_from_camera)
        for marker, pixels in zip(seen.markers, seen.quads, strict=True):
            if marker in in_place:
                continue
            if (corners := parallelogram(pixels, lens, _side_of(marker, markers.corners))) is not None:
                self.in_camera[marker] = corners
                if board_from_camera and marker not in markers.corners:
                    camera = CameraPose.of(board_from_camera)
                    self._unmapped[marker] = corners @ camera.axes + camera.centre


def _side_of(marker: int, mapped: Mapping[int, Floats]) -> float:
    """A spare marker is printed at the size of the anchor's largest ones."""
    quads = np.array([mapped[marker]] if marker in mapped else list(mapped.values()))
    return float(np.linalg.norm(quads[:, 1] - quads[:, 0], axis=1).max())


def _in_place(seen: Observations, mapped: Mapping[int, Floats], lens: Lens, board_from_camera: Pose | None) -> set[int]:
    """Returns the mapped markers that are seen where the map has them."""
    if not (board_from_camera and mapped):
        return set()
    camera = CameraPose.of(board_from_camera)
    markers = [marker for marker in seen.markers if marker in mapped]
    quads = seen.quads[[marker in mapped for marker in seen.markers]]
    rays = lens.unproject(quads)
    expected = (np.array([mapped[marker] for marker in markers]) - camera.centre) @ camera.axes.T
    return set(compress(markers, is_in_place(expected, rays)))
