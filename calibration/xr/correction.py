"""Spreads a sudden correction of the camera's pose over some frames, so that content does not jump."""

import math

from nreal_observer.calibration.geometry.pose import NO_ROTATION, Pose, angle_between, normalised

SLOWEST_BLEND = 0.02  # in metres a second, for content 1 m from the anchor, so that a blend ends


class PendingCorrection:
    """The part of the corrections that is not shown yet, as a transform in the anchor frame."""

    def __init__(self) -> None:
        self._shown_from_estimated = Pose()

    def size_at(self, distance: float) -> float:
        """Returns the most by which it moves content this far from the anchor, in metres."""
        pending = self._shown_from_estimated
        return math.hypot(*pending.position) + distance * angle_between(pending.rotation, NO_ROTATION)

    def clear(self) -> None:
        self._shown_from_estimated = Pose()

    def hold_back(self, before: Pose, after: Pose) -> None:
        """Notes that the estimate of one frame's pose has changed. The pose that is shown stays as it was."""
        pending = self._shown_from_estimated @ before @ after.inverse()
        self._shown_from_estimated = Pose(pending.position, normalised(pending.rotation))

    def release(self, seconds: float, blend_seconds: float) -> float:
        """Lets a share of the correction through, and returns that share. `blend_seconds` is the time constant."""
        size = self.size_at(1)
        if size <= SLOWEST_BLEND * seconds:
            self.clear()
            return 1.0
        share = max(1 - math.exp(-seconds / blend_seconds), SLOWEST_BLEND * seconds / size)
        self._shown_from_estimated = self._shown_from_estimated.towards(Pose(), share)
        return share

    def shown(self, estimated: Pose) -> Pose:
        return self._shown_from_estimated @ estimated
