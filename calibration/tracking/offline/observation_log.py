"""Records what the online tracker observed and estimated in each frame, for the offline solve."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import IO

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.markers.pnp import Located, Location
from nreal_observer.calibration.tracking.backend.bundle import GyroscopeOrientation
from nreal_observer.calibration.tracking.backend.self_calibration import SelfCalibration
from nreal_observer.calibration.tracking.map.observations import Observations
from nreal_observer.calibration.tracking.online.slam import SlamResult
from nreal_observer.calibration.tracking.online.stationary import StationaryInterval


class FrameState(IntEnum):
    """How a frame of a recording was located."""

    LOST = 0
    FLIPPED = 1  # with the wrong solution of the planar ambiguity
    BRIDGED = 2  # interpolated across a short loss
    ZOOMING = 3
    MOVING = 4
    STILL = 5


FRAME = np.dtype(
    [
        *[("t_ns", "i8"), ("state", "u1"), ("is_keyframe", "?"), ("is_relocalised", "?"), ("markers", "u1")],
        *[("lens", "i4"), ("reason", "i4"), ("focal", "f8"), ("pose", "f8", 6), ("twist", "f4", 6)],
        *[("information", "f4", (6, 6)), ("error_px", "f4"), ("expected_px", "f4"), ("expected_cm", "f4")],
        *[("opacity", "f4"), ("is_mirrored", "?"), ("drift", "f4")],
    ]
)
OBSERVATION = np.dtype([("id", "i8"), ("pixel", "f4", 2), ("noise", "f2")])


@dataclass
class StationarySegment:
    """The frames from `first` to `last`, in which the camera stood still."""

    first: int
    last: int
    interval: StationaryInterval
    features: Observations  # those of the last frame, which may differ from those of the first


class ObservationLog:
    """Keeps a FRAME row for each frame in memory, and its observations in a file, at about 2 kB a frame."""

    def __init__(self, file: IO[bytes]) -> None:
        self.lenses: list[SelfCalibration] = []
        self.reasons: dict[str, int] = {"the camera was lost": 0}
        self.stationary_segments: dict[int, StationarySegment] = {}  # by the index of their keyframes
        # By frame: the pose that the features gave when a marker put the camera far from it.
        self.drifted_poses: dict[int, CameraPose] = {}
        self.marker_moves: list[tuple[int, int, Floats]] = []  # the frame, the marker, and its old corners
        self.gyroscope: dict[int, GyroscopeOrientation] = {}  # by the index of a keyframe
        self.last_refound: dict[int, int] = {}  # by landmark: the last frame in which it was found again
        self._file = file
        self._frames = np.zeros(0, FRAME)
        self._count = self._rejected = 0
        self._ambiguous_since = 0
        self._segment: StationarySegment | None = None

    @property
    def frames(self) -> np.ndarray:
        return self._frames[: self._count]

    def add(self, t_ns: int, location: Location, result: SlamResult, is_mirrored: bool) -> None:
        index, self._count = self._count, self._count + 1
        if index == len(self._frames):
            self._frames = np.concatenate([self._frames, np.zeros(max(index // 4, 1024), FRAME)])
        if not self.lenses or self.lenses[-1] is not result.calibration:
            self.lenses.append(result.calibration)
        frame, estimate = self._frames[index], result.estimate
        frame["t_ns"], frame["lens"], frame["opacity"] = t_ns, len(self.lenses) - 1, 1
        if not isinstance(location, Located):
            frame["reason"] = self.reasons.setdefault(location.reason, len(self.reasons))
        frame["is_mirrored"] = is_mirrored
        if located := result.located:
            frame["state"], frame["markers"], frame["error_px"] = FrameState.STILL, located.markers, located.error_px
            frame["expected_px"], frame["expected_cm"] = located.expected_px, located.expected_cm
        if estimate:
            frame["state"] = FrameState.ZOOMING if result.is_zooming else FrameState.MOVING
            frame["is_keyframe"], frame["is_relocalised"] = result.is_keyframe, estimate.is_relocalised
            frame["pose"], frame["twist"] = estimate.fit.pose.vector, estimate.fit.twist
            frame["information"], frame["focal"] = estimate.fit.information, estimate.fit.lens.fx
            frame["markers"], frame["drift"] = estimate.markers, result.drift
            self.marker_moves += [(index, marker, corners) for marker, corners in result.moved_markers.items()]
            self.last_refound |= dict.fromkeys(estimate.refound.ids.tolist(), index)
            if result.is_keyframe and result.gyroscope:
                self.gyroscope[index] = result.gyroscope
            if estimate.was_flipped:
                self._mark_flipped(index)
            elif estimate.replaces:
                self.drifted_poses[index] = estimate.replaces
            if estimate.is_relocalised or estimate.markers > 1:
                self._ambiguous_since = index
        self._extend_stationary_segment(index, result.interval, result.features)
        self._write(estimate.observations if estimate else result.fiducials)

    def reject_all(self, reason: str) -> None:
        """Makes every frame so far one that is not located, and never will be."""
        frames = self.frames[self._rejected :]
        frames["state"], frames["reason"] = FrameState.LOST, self.reasons.setdefault(reason, len(self.reasons))
        frames["is_relocalised"] = frames["markers"] = 0
        self._rejected = self._ambiguous_since = self._count
        self.stationary_segments, self.marker_moves, self.last_refound = {}, [], {}

    def observations(self) -> Iterator[Observations]:
        """Reads back the observations of each frame, in order."""
        self._file.seek(0)
        for index in range(self._count):
            rows = np.frombuffer(
                self._file.read(OBSERVATION.itemsize * int.from_bytes(self._file.read(4))), OBSERVATION
            )
            rows = rows[:0] if index < self._rejected else rows
            yield Observations(rows["id"].copy(), rows["pixel"].astype(np.float64), rows["noise"].astype(np.float64))

    def _write(self, observations: Observations) -> None:
        rows = np.empty(len(observations), OBSERVATION)
        rows["id"], rows["pixel"], rows["noise"] = observations.ids, observations.pixels, observations.noise
        self._file.write(len(rows).to_bytes(4) + rows.tobytes())

    def _extend_stationary_segment(
        self, index: int, interval: StationaryInterval | None, features: Observations
    ) -> None:
        if interval is None:
            return
        if self._segment is None or self._segment.interval is not interval:
            first = index
            while first > 0 and self._frames["t_ns"][first] > interval.since_ns:
                first -= 1
            self._segment = self.stationary_segments[index] = StationarySegment(first, index, interval, features)
        self._segment.last, self._segment.features = index, features

    def _mark_flipped(self, index: int) -> None:
        """Marks the frames since the lone marker was first followed as flipped, and gives them this frame's pose."""
        frames = self._frames[self._ambiguous_since : index]
        frames["state"][frames["state"] != FrameState.LOST] = FrameState.FLIPPED
        frames["pose"] = self._frames["pose"][index]
        self.stationary_segments = {
            keyframe: segment
            for keyframe, segment in self.stationary_segments.items()
            if keyframe < self._ambiguous_since
        }
