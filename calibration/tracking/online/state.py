"""The tracker's state machine. Every transition is in the table here."""

import logging
from enum import Enum, auto

from nreal_observer.calibration.base.units import SECOND

logger = logging.getLogger(__name__)

LOG_PERIOD_NS = 5 * SECOND


class TrackingState(Enum):
    """What the tracker does with the next frame."""

    INITIALIZING = auto()  # searches for markers; there has been no pose yet with this lens and clock
    TRACKING = auto()  # tracks from the last pose, and extends the map
    SETTLING = auto()  # the camera is still, and bundle adjustment is refining the pose that will be held
    STATIONARY = auto()  # holds the pose, and only checks that nothing has moved
    LOST = auto()  # tries to relocalise


class TrackingEvent(Enum):
    """What the SLAM pipeline reports to the state machine."""

    RESET = auto()  # another lens, picture size or clock
    POSE_FOUND = auto()
    NO_POSE = auto()
    CAME_TO_REST = auto()
    MAPPER_IDLE = auto()
    DISTURBED = auto()  # the camera or the anchor has moved, or the lens has changed


# An event that is not listed for a state leaves the state as it is.
TRANSITIONS = {
    (TrackingState.INITIALIZING, TrackingEvent.POSE_FOUND): TrackingState.TRACKING,
    (TrackingState.TRACKING, TrackingEvent.NO_POSE): TrackingState.LOST,
    (TrackingState.TRACKING, TrackingEvent.CAME_TO_REST): TrackingState.SETTLING,
    (TrackingState.SETTLING, TrackingEvent.NO_POSE): TrackingState.LOST,
    (TrackingState.SETTLING, TrackingEvent.DISTURBED): TrackingState.TRACKING,
    (TrackingState.SETTLING, TrackingEvent.MAPPER_IDLE): TrackingState.STATIONARY,
    (TrackingState.STATIONARY, TrackingEvent.DISTURBED): TrackingState.TRACKING,
    (TrackingState.LOST, TrackingEvent.POSE_FOUND): TrackingState.TRACKING,
} | {(state, TrackingEvent.RESET): TrackingState.INITIALIZING for state in TrackingState}


class TrackingStateMachine:
    """Holds the tracker's state, and logs its changes under the camera's name."""

    def __init__(self, camera: str) -> None:
        self._camera = camera
        self.state = self._logged_state = TrackingState.INITIALIZING
        self._unlogged_changes = 0
        self._logged_ns: int | None = None

    def handle(self, event: TrackingEvent) -> None:
        state = TRANSITIONS.get((self.state, event), self.state)
        self._unlogged_changes += state is not self.state
        self.state = state

    def log_changes(self, t_ns: int) -> None:
        """Logs at most one line in each LOG_PERIOD_NS of video, because the state can change with every frame."""
        if self._unlogged_changes and (self._logged_ns is None or abs(t_ns - self._logged_ns) >= LOG_PERIOD_NS):
            old, new = self._logged_state.name, self.state.name
            logger.info("Tracking state of %s: %s -> %s (changes: %d)", self._camera, old, new, self._unlogged_changes)
            self._logged_state, self._unlogged_changes, self._logged_ns = self.state, 0, t_ns
