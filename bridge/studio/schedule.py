"""When a run begins and ends: --wait-for-headset and --duration."""

from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.calibration.units import MILLISECOND, SECOND

# A headset is ready a moment after its first pose, by when its other objects have theirs; or without one.
AFTER_FIRST_POSE_NS, AFTER_LOGIN_NS = 200 * MILLISECOND, 2 * SECOND
MAX_UPLOAD_WAIT_NS = 20 * SECOND


class Schedule:
    def __init__(self, settings: Settings, stage: Stage, began_ns: int | None = None) -> None:
        self.began_ns = began_ns
        self._settings = settings
        self._stage = stage
        self._ready_ns = began_ns

    @property
    def until_ns(self) -> int | None:
        if self.began_ns is None or self._settings.duration_s is None:
            return None
        return self.began_ns + round(self._settings.duration_s * SECOND) - MILLISECOND  # a file's times are rounded

    def is_waiting(self, t_ns: int) -> bool:
        if not self._settings.wait_for_headset:
            return False
        if self._ready_ns is None and self._headset_is_ready(t_ns):
            self._ready_ns = t_ns  # kept, as a picture from before it may still be on its way
        return self._ready_ns is None or t_ns < self._ready_ns

    def end_wait(self) -> None:
        """For files, which start playing once the wait is over, whatever a delay makes of their first times."""
        self._ready_ns = -(1 << 62)

    def begins_at(self, t_ns: int) -> bool:
        """True once: the first time that there is nothing to wait for."""
        if self.began_ns is not None or self.is_waiting(t_ns):
            return False
        self.began_ns = t_ns
        return True

    def is_over_by(self, t_ns: int) -> bool:
        return self.until_ns is not None and t_ns > self.until_ns

    def _headset_is_ready(self, t_ns: int) -> bool:
        stage = self._stage
        if stage.first_pose_ns is not None:
            return t_ns >= stage.first_pose_ns + (MAX_UPLOAD_WAIT_NS if stage.is_uploading() else AFTER_FIRST_POSE_NS)
        return stage.first_headset_ns is not None and t_ns >= stage.first_headset_ns + AFTER_LOGIN_NS
