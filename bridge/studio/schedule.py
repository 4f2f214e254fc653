"""When a run begins and ends: --wait-for-headset and --duration."""

from collections.abc import Sequence

from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.bridge.studio.station import Station
from nreal_observer.calibration.units import MILLISECOND, SECOND

# A headset is ready a moment after its first pose, by when its other objects have theirs; or without one.
AFTER_FIRST_POSE_NS, AFTER_LOGIN_NS = 200 * MILLISECOND, 2 * SECOND
MAX_UPLOAD_WAIT_NS = 20 * SECOND


class Schedule:
    def __init__(self, settings: Settings, began_ns: int | None = None) -> None:
        self.began_ns = began_ns
        self.has_phones = bool(settings.phones)
        self._settings = settings
        self._ready_ns = began_ns

    @property
    def until_ns(self) -> int | None:
        if self.began_ns is None or self._settings.duration_s is None:
            return None
        return self.began_ns + round(self._settings.duration_s * SECOND) - MILLISECOND  # a file's times are rounded

    def poll(self, stage: Stage, now_ns: int) -> None:
        """Notices when the headset is ready. Call it on the thread that owns the stage."""
        if self._settings.wait_for_headset and self._ready_ns is None and _has_ready_headset(stage, now_ns):
            self._ready_ns = now_ns
        if not self._settings.cameras or (self.has_phones and not self._settings.record):
            self.begins_at(now_ns)  # with nothing to record, --duration does not wait for a picture

    def is_waiting(self, t_ns: int) -> bool:
        return self._settings.wait_for_headset and (self._ready_ns is None or t_ns < self._ready_ns)

    def end_wait(self) -> None:
        """For files, which start playing once the wait is over, whatever a delay makes of their first times."""
        self._ready_ns = -(1 << 62)

    def begins_at(self, t_ns: int) -> None:
        """The run begins at the first such time at which there is nothing to wait for."""
        if self.began_ns is None and not self.is_waiting(t_ns):
            self.began_ns = t_ns

    def is_over_by(self, t_ns: int) -> bool:
        return self.until_ns is not None and t_ns > self.until_ns

    def has_run_out(self, stations: Sequence[Station], now_ns: int) -> bool:
        """Whether the files or the duration have ended."""
        if any(station.source.is_live and not station.has_ended for station in stations):
            return self.is_over_by(now_ns)
        return all(station.has_ended or self.is_over_by(station.video.reached_ns or 0) for station in stations)


def _has_ready_headset(stage: Stage, t_ns: int) -> bool:
    if stage.first_pose_ns is not None:
        return t_ns >= stage.first_pose_ns + (MAX_UPLOAD_WAIT_NS if stage.is_uploading() else AFTER_FIRST_POSE_NS)
    return stage.first_headset_ns is not None and t_ns >= stage.first_headset_ns + AFTER_LOGIN_NS
