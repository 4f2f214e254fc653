"""Searches frames for the room map's landmarks: to stop drift while tracking, and to relocalise after a loss."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.room_map.keyframes import Descriptors, RoomKeyframe, RoomMap
from nreal_observer.calibration.tracking.frontend.frame_fit import FrameFit, fit_frame
from nreal_observer.calibration.tracking.frontend.landmark_search import find_landmarks, in_view, match_descriptors
from nreal_observer.calibration.tracking.frontend.optical_flow import TrackingFrame
from nreal_observer.calibration.tracking.map.landmarks import Landmarks
from nreal_observer.calibration.tracking.map.map import Map
from nreal_observer.calibration.tracking.map.observations import Observations, is_in, upper_median

MAX_SEARCHED = 70  # landmarks of one keyframe, while tracking
MIN_INLIERS = 10
ENOUGH_INLIERS = 35  # with so many near their places, no second keyframe is searched for
SMALL_CORRECTION_PX = 4.0  # in unit pixels
# A larger correction, and a relocalisation, need this many landmarks, and this share of those that should be in view.
SURE_INLIERS, SURE_SHARE = 20, 0.4
MIN_SPREAD = 0.1  # the share of the picture that they must span, so that no one object or person decides
MAX_DEPTH_ERROR_PX = 50.0  # in unit pixels: how uncertain its depth may make a landmark's pixel in a relocalisation
CLEAR_SHARE = 0.7  # if fewer landmarks are found, blur is a likelier cause than a change in the room
MIN_SCORE, MAX_SCORE = -3, 3
KEYFRAMES_PER_FRAME = 30  # whose descriptors are compared with one frame's
FRAME_KEYPOINTS = 500
CANDIDATES = 3
SAME_POSE = 0.1  # in radians, or as a share of the scene's distance
ROUGH_NOISE = 1.5  # in unit pixels, for a frame whose rolling shutter effect is unknown


@dataclass(frozen=True)
class RoomMatch:
    """The landmarks of one room keyframe that a frame shows."""

    keyframe: RoomKeyframe
    observations: Observations
    landmarks: Landmarks
    fit: FrameFit  # the pose from these landmarks alone
    offset_px: float  # their median distance from where they were expected
    is_sure: bool

    def separation_from(self, pose: CameraPose) -> float:
        """Returns how far another pose is from this match's, in radians or in distances of the scene."""
        step = pose.step_from(self.fit.pose)
        return float(max(np.linalg.norm(step[:3]), np.linalg.norm(step[3:]) / self.keyframe.distance))


class RoomSearch:
    """Finds matches, checks their geometry, and keeps score of the landmarks and keyframes that fail."""

    def __init__(self, room: RoomMap, map_: Map) -> None:
        self._room, self._map = room, map_
        self._tried: set[RoomKeyframe] = set()

    def near(self, frame: TrackingFrame, pose: CameraPose, twist: Floats, noise: float, count: int) -> list[RoomMatch]:
        """Searches for the landmarks of up to `count` keyframes, round the places that a tracked pose predicts."""
        matches = []
        for keyframe in self._room.best_for(pose, self._map.lens, count):
            match, searched = self._match(keyframe, frame, pose, twist, noise, MAX_SEARCHED)
            is_near = match and match.offset_px < SMALL_CORRECTION_PX * self._map.unit_px
            if match and not (is_near or match.is_sure):  # more are found from a better start
                again, searched = self._match(keyframe, frame, match.fit.pose, twist, noise, MAX_SEARCHED)
                match = again and replace(again, offset_px=match.offset_px)
            if match and (is_near or match.is_sure):
                matches.append(match)
                _keep_score(match, searched)
                if is_near and len(match.observations) >= ENOUGH_INLIERS:
                    break
            else:
                keyframe.misses += 1
        return matches

    def anywhere(self, frame: TrackingFrame, among: list[RoomKeyframe], last: CameraPose | None) -> RoomMatch | None:
        """Recognises the place. Successive calls try all the keyframes, starting with those that face as `last` did."""
        if not among or len((seen := Descriptors.of(frame.small, FRAME_KEYPOINTS)).bits) < SURE_INLIERS:
            return None
        untried = [one for one in among if one not in self._tried]
        if not untried:
            untried, self._tried = among, set()
        tried = sorted(untried, key=lambda one: -one.pose.axes[2] @ last.axes[2] if last else 0)[:KEYFRAMES_PER_FRAME]
        self._tried = self._tried.intersection(among).union(tried)
        candidates = _candidates(tried, frame, seen)
        best = next(filter(None, (self._verified(frame, *candidate) for candidate in candidates[:CANDIDATES])), None)
        if best is None:
            return None
        # A room may have two places that look alike. So no keyframe of another place may fit this frame too.
        here = RoomMap(among).showing(best.fit.pose, self._map.lens)
        rivals = [one for one in candidates if one[0] not in here]
        rivals += _candidates([one for one in among if one not in tried and one not in here], frame, seen)
        for rival in filter(None, (self._verified(frame, *candidate) for candidate in rivals[:CANDIDATES])):
            if best.separation_from(rival.fit.pose) > SAME_POSE:
                return None
        self._tried = set()
        return best

    def _verified(self, frame: TrackingFrame, keyframe: RoomKeyframe, homography: Floats) -> RoomMatch | None:
        """Fits a rough pose to a homography's pixels, and then searches from that pose as while tracking."""
        map_, still, starts = self._map_of(keyframe), np.zeros(6), keyframe.landmarks["pixel"]
        guesses = frame.from_small(cv2.perspectiveTransform(starts[None].astype(np.float64), homography)[0])
        is_visible = in_view(frame, guesses)
        ends, is_found = find_landmarks(keyframe.picture, starts[is_visible], frame, guesses[is_visible])
        noise = ROUGH_NOISE * map_.unit_px
        found = Observations(keyframe.landmarks["id"][is_visible], ends, np.full(len(ends), noise))[is_found]
        if len(found) < MIN_INLIERS or (rough := fit_frame(map_, found, keyframe.pose, still)) is None:
            return None
        match, _ = self._match(keyframe, frame, rough.pose, still, noise, len(starts))
        if not match or not match.is_sure:
            return None
        baseline = np.linalg.norm(match.fit.pose.centre - keyframe.pose.centre)
        depth_error_px = baseline * upper_median(match.landmarks.points["prior_sigma"]) * map_.lens.fx
        return match if depth_error_px < MAX_DEPTH_ERROR_PX * map_.unit_px else None

    def _map_of(self, keyframe: RoomKeyframe) -> Map:
        return replace(self._map, landmarks=Landmarks.of_keyframe(keyframe))

    def _match(
        self, keyframe: RoomKeyframe, frame: TrackingFrame, pose: CameraPose, twist: Floats, noise: float, limit: int
    ) -> tuple[RoomMatch | None, Flags]:
        """Also returns which of the keyframe's landmarks were searched for."""
        map_, stored = self._map_of(keyframe), keyframe.landmarks
        wanted = Observations(stored["id"], np.zeros((len(stored), 2)), np.full(len(stored), noise))
        projection, _ = map_.project(map_.match(wanted), pose.axes, pose.centre, twist)
        is_searched = projection.in_front & in_view(frame, projection.pixels)
        # A lens's distortion may fold a point from far outside back into the picture.
        is_searched &= stored["ray"] @ (keyframe.pose.axes @ pose.axes[2]) > _widest_cosine(map_)
        ranks = np.argsort(np.where(is_searched, -stored["score"], np.inf), kind="stable")
        is_searched[ranks[limit:]] = False
        guesses = projection.pixels[is_searched]
        ends, is_found = find_landmarks(keyframe.picture, stored["pixel"][is_searched], frame, guesses)
        found = replace(wanted[is_searched], pixels=ends)[is_found]
        if len(found) < MIN_INLIERS or (fit := fit_frame(map_, found, pose, twist)) is None:
            return None, is_searched
        inliers = found[~fit.is_outlier]
        if len(inliers) < max(MIN_INLIERS, 0.6 * len(found)):
            return None, is_searched
        spread = cv2.contourArea(cv2.convexHull(inliers.pixels.astype(np.float32))) / frame.gray.size
        is_sure = len(inliers) >= max(SURE_INLIERS, SURE_SHARE * len(guesses)) and spread > MIN_SPREAD
        offset_px = upper_median(np.hypot(*(ends - guesses)[is_found][~fit.is_outlier].T))
        map_.landmarks.retain(inliers.ids)
        return RoomMatch(keyframe, inliers, map_.landmarks, fit, offset_px, is_sure), is_searched


def _candidates(
    keyframes: list[RoomKeyframe], frame: TrackingFrame, seen: Descriptors
) -> list[tuple[RoomKeyframe, Floats]]:
    """Returns the keyframes whose descriptors match the frame's, the best first, each with its homography."""
    found = [(one, *match) for one in keyframes if (match := match_descriptors(one, seen, frame.small.shape[1]))]
    return [(keyframe, homography) for keyframe, _, homography in sorted(found, key=lambda each: -each[1])]


def _widest_cosine(map_: Map) -> float:
    lens = map_.lens
    return (
        -1.0
        if lens.model == "fisheye"
        else float(np.cos(np.arctan(np.hypot(lens.width, lens.height) / 2 / lens.fx) + 0.5))
    )


def _keep_score(match: RoomMatch, searched: Flags) -> None:
    """Removes the landmarks that are missing time after time, as those on a person who has left are."""
    keyframe, stored = match.keyframe, match.keyframe.landmarks
    is_found = is_in(stored["id"], match.observations.ids)
    is_clear = is_found.sum() > CLEAR_SHARE * searched.sum()
    stored["score"] = np.clip(stored["score"] + is_found - (searched & ~is_found & is_clear), MIN_SCORE, MAX_SCORE)
    # In an hour, blur makes every landmark miss several times in a row. A keyframe must not lose them all to that.
    is_kept = stored["score"] > MIN_SCORE
    is_kept[np.argsort(-stored["score"], kind="stable")[:MAX_SEARCHED]] = True
    keyframe.keep(is_kept)
    keyframe.misses = 0
