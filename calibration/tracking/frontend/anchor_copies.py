"""Tells the anchor from a copy of it in the same picture, as on a screen that shows the feed."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.markers.detection import Correspondences
from nreal_observer.calibration.markers.pnp import possible_poses
from nreal_observer.calibration.tracking.map.map import Map
from nreal_observer.calibration.tracking.map.observations import Observations, side_lengths

DECISIVE_RATIO = 1.8  # between the errors of the two
LARGER = 1.15
NOISE_SHARE = 0.005  # of a marker's side: an error that says nothing


def split_copy(
    map_: Map, fiducials: Observations, pose: CameraPose, last_copy: Observations
) -> tuple[Observations, Observations]:
    """Returns the fiducials without the copy of the anchor that is farther from where `pose` expects it, and that copy.

    A copy is known by markers that are in the picture twice. Its other markers are those that lie in line with them.
    Markers stay part of it for as long as they are followed from `last_copy`, the copy in the frame before.
    """
    markers, quads, corners = np.array(fiducials.markers), fiducials.quads, map_.markers.corners
    twice = [one for one, count in Counter(fiducials.markers).items() if count > 1 and one in map_.markers.of_anchor]
    if not (twice or len(last_copy)):
        return fiducials, Observations()
    known = np.flatnonzero([marker in map_.markers.of_anchor for marker in fiducials.markers])
    if not len(known):
        return fiducials, Observations()
    expected = map_.expected_quads(markers[known].tolist(), pose, np.zeros(6))
    off_px = np.full(len(markers), np.inf)
    off_px[known] = np.nan_to_num(np.abs(expected - quads[known]).mean(axis=(1, 2)), nan=1e6)
    is_copy = np.zeros(len(markers), bool)
    for marker in twice:
        is_copy |= (markers == marker) & (off_px > off_px[markers == marker].min())
    for marker, before in zip(last_copy.markers, last_copy.quads, strict=True):
        moved_px = np.abs(quads - before).mean(axis=(1, 2))
        is_copy |= (
            (markers == marker)
            & (marker not in twice)
            & (moved_px < np.minimum(off_px, side_lengths(before[None]).max()))
        )
    on_board = np.array([corners[marker][:, ::2] for marker in markers[known].tolist()]).reshape(-1, 4, 2)
    starts, ends = on_board[is_copy[known]].reshape(-1, 2), quads[is_copy].reshape(-1, 2)
    if len(starts) and (found := cv2.findHomography(starts, ends)[0]) is not None:
        as_copy = cv2.perspectiveTransform(on_board.reshape(1, -1, 2), found).reshape(-1, 4, 2)
        is_single = ~np.isin(markers[known], twice)
        is_copy[known] |= is_single & (np.abs(as_copy - quads[known]).mean(axis=(1, 2)) < off_px[known])
    of_copy = _corners_of(fiducials, is_copy)
    return fiducials[~of_copy], fiducials[of_copy]


def is_the_original(
    copy: Observations, own: Observations, corners: dict[int, Floats], lenses: Sequence[Lens], may_guess: bool
) -> bool:
    """Whether `copy` is the real anchor, because it clearly fits one of these lenses better than `own` does.

    With `may_guess`, the larger one wins a draw, as a screen that is in the picture shows that picture smaller.
    """
    shared = set(copy.markers) & set(own.markers) & set(corners)
    if len(shared) < 2:
        return False
    (theirs, their_px), (ours, our_px) = (_misfit(fiducials, shared, corners, lenses) for fiducials in (copy, own))
    if max(theirs, ours) > DECISIVE_RATIO * min(theirs, ours):
        return theirs < ours
    return may_guess and their_px > LARGER * our_px


def _misfit(
    fiducials: Observations, markers: set[int], corners: dict[int, Floats], lenses: Sequence[Lens]
) -> tuple[float, float]:
    """Returns PnP's error as a share of the markers' side, and that side in pixels."""
    quads = {marker: quad for marker, quad in zip(fiducials.markers, fiducials.quads, strict=True) if marker in markers}
    groups = [Correspondences(corners[marker], quad) for marker, quad in quads.items()]
    error_px = min((error for lens in lenses for error, _ in possible_poses(groups, lens)), default=np.inf)
    side_px = float(side_lengths(np.array(list(quads.values()))).mean())
    return max(error_px / side_px, NOISE_SHARE), side_px


def _corners_of(fiducials: Observations, markers: Flags) -> Flags:
    chosen = np.zeros(len(fiducials), bool)
    chosen[fiducials.is_marker_corner] = markers.repeat(4)
    return chosen
