"""Finds a room keyframe's landmarks in a frame: from the frame's rough pose, or from matched descriptors."""

import math
from dataclasses import replace

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats, Image
from nreal_observer.calibration.room_map.keyframes import Descriptors, RoomKeyframe
from nreal_observer.calibration.tracking.frontend.optical_flow import BORDER, WINDOW, TrackingFrame, track_points

MIN_POINTS = 8
MAX_ROUND_TRIP = 1.0  # in pixels of the small picture
MAX_DISTANCE_RATIO = 0.8  # Lowe's test, between the best and the second best descriptor
MIN_DESCRIPTOR_MATCHES = 12
MAX_SCALE = 1.7  # between two pictures of one place. A smaller copy of the place may be a screen or a poster


def in_view(frame: TrackingFrame, pixels: Floats) -> Flags:
    points, margin = frame.to_small(pixels), BORDER + 2
    return np.asarray(((points > margin) & (points < np.array(frame.small.shape[::-1]) - 1 - margin)).all(axis=1))


def find_landmarks(picture: Image, starts: Floats, frame: TrackingFrame, guesses: Floats) -> tuple[Floats, Flags]:
    """Returns the pixels at which a frame shows the points `starts` of a keyframe's picture, and which were found.

    The picture is first warped to the frame's view, because optical flow can follow only a shift.
    """
    nothing = guesses, np.zeros(len(guesses), bool)
    if len(starts) < MIN_POINTS or (homography := cv2.findHomography(starts, frame.to_small(guesses))[0]) is None:
        return nothing
    warped = cv2.warpPerspective(picture, homography, frame.small.shape[::-1], borderValue=(128,))
    before = replace(frame)
    before.small = np.asarray(warped, np.uint8)
    moved = frame.from_small(cv2.perspectiveTransform(starts[None].astype(np.float64), homography)[0])
    ends, is_found = track_points(before, frame, moved, guesses - moved)
    if is_found.sum() < MIN_POINTS:
        return nothing
    back, is_back = track_points(frame, before, ends[is_found], (moved - ends)[is_found], levels=0)
    is_found[is_found] = is_back & (np.hypot(*(back - moved[is_found]).T) < MAX_ROUND_TRIP * frame.factor)
    # Beyond the keyframe's edge, the warped picture is blank.
    is_found &= ((starts > WINDOW / 2) & (starts < np.array(picture.shape[::-1]) - WINDOW / 2)).all(axis=1)
    return ends, is_found


def match_descriptors(keyframe: RoomKeyframe, seen: Descriptors, width: int) -> tuple[int, Floats] | None:
    """Returns how many keypoints agree on one homography from a keyframe to a small picture, and that homography."""
    own = keyframe.descriptors
    if min(len(own.bits), len(seen.bits)) < MIN_DESCRIPTOR_MATCHES:
        return None
    distances, nearest = cv2.batchDistance(own.bits, seen.bits, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2)
    is_clear = distances[:, 0] < MAX_DISTANCE_RATIO * distances[:, 1]
    if len(set(nearest[is_clear, 0].tolist())) < MIN_DESCRIPTOR_MATCHES:
        return None
    starts, ends = own.pixels[is_clear], seen.pixels[nearest[is_clear, 0].astype(int)]
    # The tolerance is wide, because parallax takes points off any one homography.
    homography, agrees = cv2.findHomography(starts, ends, cv2.RANSAC, 0.012 * width, maxIters=200)
    if homography is None or agrees.sum() < MIN_DESCRIPTOR_MATCHES:
        return None
    before, after = (np.cov(points[agrees.ravel() > 0].T).trace() for points in (starts, ends))
    scale = math.sqrt(after / max(before, 1e-9)) * keyframe.picture.shape[1] / width
    return (int(agrees.sum()), np.asarray(homography, np.float64)) if 1 / MAX_SCALE < scale < MAX_SCALE else None
