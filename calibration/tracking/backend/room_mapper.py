"""Keeps the room map up to date from the sliding window of bundle adjustment."""

import math

import numpy as np

from nreal_observer.calibration.base.arrays import Floats, Image, Ints
from nreal_observer.calibration.room_map.keyframes import MIN_LANDMARKS, ROOM_LANDMARK, RoomKeyframe, RoomMap
from nreal_observer.calibration.tracking.backend.bundle import Keyframe
from nreal_observer.calibration.tracking.backend.local_bundle_adjustment import LocalBundleAdjustment
from nreal_observer.calibration.tracking.backend.self_calibration import SelfCalibration
from nreal_observer.calibration.tracking.map.landmarks import Landmarks
from nreal_observer.calibration.tracking.map.observations import is_in, rows_of
from nreal_observer.calibration.tracking.map.projection import project_points

MIN_DEPTH_SIGMA = 0.03  # as a share of the depth. The window's own figure leaves out the error of its poses
MAX_FOCAL_CHANGE = 0.015  # a keyframe that was solved with a lens this wrong is dropped


class RoomMapper:
    """Copies new views into the room map. Each follows its keyframe's estimates until that leaves the window."""

    def __init__(self, local_ba: LocalBundleAdjustment, room: RoomMap) -> None:
        self.room = room
        self._local_ba, self._map = local_ba, local_ba.map
        self._open: list[tuple[RoomKeyframe, Keyframe]] = []
        self._matched: list[RoomKeyframe] = []
        self._calibrations: dict[RoomKeyframe, SelfCalibration] = {}

    @property
    def distance(self) -> float:
        """The rough distance of the scene that the camera sees now."""
        return self._local_ba.distance

    def is_open(self, keyframe: RoomKeyframe | Keyframe) -> bool:
        """Whether a keyframe is both in the room map and in the window."""
        return any(keyframe in pair for pair in self._open)

    def copy_of(
        self, keyframe: Keyframe, picture: Image, small_pixels: Floats, error: float, is_anchored: bool
    ) -> RoomKeyframe | None:
        """Returns a keyframe as the room map keeps it. `small_pixels` are its features in `picture`."""
        features = keyframe.observations.features
        if len(features) < MIN_LANDMARKS:
            return None
        landmarks = np.zeros(len(features), ROOM_LANDMARK)
        landmarks["id"], landmarks["pixel"] = features.ids, small_pixels
        landmarks["inverse_depth"] = landmarks["sigma"] = 1 / self._local_ba.distance
        stored = RoomKeyframe(keyframe.pose, self._map.lens, picture, landmarks, error, is_anchored)
        self._follow(stored, keyframe)
        return stored if len(stored.landmarks) >= MIN_LANDMARKS else None

    def add(self, stored: RoomKeyframe, keyframe: Keyframe) -> None:
        self.room.add(stored)
        self._open.append((stored, keyframe))
        self._calibrations[stored] = self._local_ba.calibration

    def reuse(self, keyframe: RoomKeyframe, found: Landmarks, holds: bool) -> None:
        """Brings landmarks that were found again into the window. With `holds`, they hold it to the room map."""
        landmarks, points = self._map.landmarks, found.points.copy()
        rows = landmarks.rows(points["id"])
        is_wanted = rows < 0
        if holds and not self.is_open(keyframe):
            is_wanted[rows >= 0] = ~landmarks.is_held(rows[rows >= 0])
        else:
            points["information"] = 0
        landmarks.insert(points[is_wanted])
        self._matched = [*self._matched[-2:], keyframe]

    def update(self) -> None:
        """Takes over the window's latest estimates, and the depths of the landmarks that were found again."""
        window, room = self._local_ba.keyframes, self.room
        self._open = [pair for pair in self._open if pair[0] in room.keyframes and pair[1] in window]
        for stored, keyframe in self._open:
            self._follow(stored, keyframe)
        for stored in self._matched:
            self._update_depths(stored, only_better=True)
        room.discard([one for one in room.keyframes if len(one.landmarks) < MIN_LANDMARKS or self._has_bad_lens(one)])
        # One at a time, so that a loss does not find them all still to be made.
        next((one.descriptors for one in room.keyframes if "descriptors" not in vars(one)), None)
        self._calibrations = {one: self._calibrations[one] for one in room.keyframes if one in self._calibrations}

    def remove_moved(self, ids: Ints) -> None:
        """Marks down new landmarks that seem to have moved against the room, as those on people do."""
        for stored, _ in self._open if len(ids) else ():
            stored.landmarks["score"] -= is_in(stored.landmarks["id"], ids)

    def close(self, doubtful: list[Keyframe]) -> None:
        """Is called before the window is emptied. The views of the `doubtful` keyframes are discarded."""
        self.room.discard([stored for stored, live in self._open if live in doubtful])
        self.update()
        self._open = []

    def on_lens_rejected(self) -> None:
        """Discards the keyframes of the present lens, if it was wrong from the start."""
        calibration = self._local_ba.calibration
        if not calibration.has_fitted:
            self.room.discard([one for one, theirs in self._calibrations.items() if theirs is calibration])

    def on_anchor_disagrees(self, has_moved: bool) -> None:
        """Discards the keyframes that may have drifted, or all of them if the anchor is not where they had it."""
        landmarks = self._map.landmarks
        has_moved |= bool(landmarks.is_held(np.arange(len(landmarks.points))).any())
        self.room.unregister()
        self.room.discard([one for one in self.room.keyframes if has_moved or not one.is_anchored])
        landmarks.points["information"] = 0

    def _has_bad_lens(self, keyframe: RoomKeyframe) -> bool:
        calibration = self._calibrations.get(keyframe)
        return bool(calibration and abs(math.log(calibration.intrinsics.lens.fx / keyframe.lens.fx)) > MAX_FOCAL_CHANGE)

    def _follow(self, stored: RoomKeyframe, keyframe: Keyframe) -> None:
        features, intrinsics, pose = keyframe.observations.features, self._map.intrinsics, keyframe.pose
        order = np.argsort(features.ids)
        rows = rows_of(stored.landmarks["id"], features.ids[order])
        pixels = features.pixels[order[rows]] if len(features) else np.zeros((len(rows), 2))
        rays = np.column_stack([intrinsics.lens.unproject(pixels), np.ones(len(rows))])
        is_valid = (rows >= 0) & np.isfinite(rays[:, 0])
        if is_valid.sum() < MIN_LANDMARKS:
            stored.keep(np.arange(len(rows)) == 0)  # so that `update` discards it
            return
        stored.keep(is_valid)
        stored.pose, stored.lens, pixels, rays = pose, intrinsics.lens, pixels[is_valid], rays[is_valid]
        self._update_depths(stored, only_better=False)
        inverse_depth = stored.landmarks["inverse_depth"] * np.linalg.norm(rays, axis=1)
        shifted = project_points(intrinsics, pose.axes, rays @ pose.axes, inverse_depth, keyframe.twist).pixels
        rays[:, :2] -= (shifted - pixels) / intrinsics.lens.fx
        stored.landmarks["ray"] = rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def _update_depths(self, stored: RoomKeyframe, only_better: bool) -> None:
        landmarks, own = self._map.landmarks, stored.landmarks
        rows = landmarks.rows(own["id"])
        which = np.flatnonzero(rows >= 0)
        directions, inverse_depth, _ = landmarks.directions_from(rows[which], stored.pose.centre)
        lengths = np.linalg.norm(directions, axis=1)
        sigma = np.maximum(landmarks.relative_depth_sigma(rows[which]), MIN_DEPTH_SIGMA) * inverse_depth / lengths
        is_taken = sigma < (own["sigma"][which] if only_better else np.inf)
        own["inverse_depth"][which[is_taken]] = (inverse_depth / lengths)[is_taken]
        own["sigma"][which[is_taken]] = sigma[is_taken]
