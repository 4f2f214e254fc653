"""Decides when a run of the service begins and ends, for --wait-for-headset and --duration."""

from collections.abc import Sequence

from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.studio.channel import CameraChannel
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.base.units import MILLISECOND, SECOND

# A headset is ready a moment after its first pose, when its other objects have poses too. If it sends no pose, it is
# ready a while after its login.
AFTER_FIRST_POSE_NS, AFTER_LOGIN_NS = 200 * MILLISECOND, 2 * SECOND
MAX_UPLOAD_WAIT_NS = 20 * SECOND


class RunWindow:
    """The span of the timeline that a run covers. It starts when the headset is ready, and lasts for --duration."""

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

    def poll(self, world: WorldState, now_ns: int, *, is_view_starting: bool = False) -> None:
        """Notices when the headset is ready. Call it on the thread that owns the world."""
        is_awaited = self._settings.wait_for_headset and self._ready_ns is None
        if is_awaited and not is_view_starting and _has_ready_headset(world, now_ns):
            self._ready_ns = now_ns
        if (self.has_phones or not self._settings.cameras) and not self._settings.record:
            self.begins_at(now_ns)  # with nothing to record, --duration does not wait for a picture

    def is_waiting(self, t_ns: int) -> bool:
        return self._settings.wait_for_headset and (self._ready_ns is None or t_ns < self._ready_ns)

    def end_wait(self) -> None:
        """Makes every time count as after the wait. A file starts only then, but a delay makes its times earlier."""
        self._ready_ns = -(1 << 62)

    def begins_at(self, t_ns: int) -> None:
        """Begins the run at this time, unless it has begun already or still waits for a headset."""
        if self.began_ns is None and not self.is_waiting(t_ns):
            self.began_ns = t_ns

    def is_over_by(self, t_ns: int) -> bool:
        return self.until_ns is not None and t_ns > self.until_ns

    def has_run_out(self, channels: Sequence[CameraChannel], now_ns: int) -> bool:
        """Returns whether the files or the duration have ended."""
        if any(channel.source.is_live and not channel.has_ended for channel in channels):
            return self.is_over_by(now_ns)
        return all(channel.has_ended or self.is_over_by(channel.video.reached_ns or 0) for channel in channels)


def _has_ready_headset(world: WorldState, t_ns: int) -> bool:
    if world.first_pose_ns is not None:
        return t_ns >= world.first_pose_ns + (MAX_UPLOAD_WAIT_NS if world.is_uploading() else AFTER_FIRST_POSE_NS)
    return world.first_headset_ns is not None and t_ns >= world.first_headset_ns + AFTER_LOGIN_NS
