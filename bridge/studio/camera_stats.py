"""Counts what became of one camera's frames, for its status and for warnings that it is not located."""

import math
from collections import deque
from collections.abc import Iterable
from statistics import median

from nreal_observer.bridge.ipc.events import CameraStatus
from nreal_observer.bridge.studio.source import InputProgress, Source
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.markers.pnp import Located, Location, NotLocated
from nreal_observer.devices.media.frames import CameraFrame

PICTURE_TIMEOUT_NS = 2 * SECOND
MIN_REPORTED_LOSS_NS = 400 * MILLISECOND  # a blurred frame or two needs no warning
FPS_WINDOW_NS = 2 * SECOND


class CameraStats:
    """The frame counts, rate, latency and last location of one camera."""

    def __init__(self) -> None:
        self.frames = 0
        self.located = 0
        self.location: Location | None = None
        self.latencies_ns: deque[int] = deque(maxlen=90)
        self._size: tuple[int, int] | None = None
        self._finished_ns: deque[int] = deque(maxlen=1000)
        self._lost_since_ns: int | None = None
        self._reported_reasons: set[str] = set()

    def count(self, location: Location, frame: CameraFrame, now_ns: int) -> str | None:
        """Counts a tracked frame. Returns a warning, once for each reason in each period without a location."""
        t_ns, self._size = frame.t_ns, frame.size
        self.frames += 1
        self.location = location
        self._finished_ns.append(now_ns)
        if isinstance(location, Located) and location.basis == "fading":
            return None
        if isinstance(location, Located):
            self.located += 1
            self._lost_since_ns = None
            self._reported_reasons.clear()
            return None
        if self._lost_since_ns is None:
            self._lost_since_ns = t_ns
        if t_ns - self._lost_since_ns < MIN_REPORTED_LOSS_NS or location.reason in self._reported_reasons:
            return None
        self._reported_reasons.add(location.reason)
        return f"The camera is not located, so its picture stays plain: {location.reason}."

    def status(self, source: Source, video: InputProgress, is_waiting: bool, now_ns: int) -> CameraStatus:
        """Returns the camera's status. Any thread may call it."""
        location, finished_ns, latencies_ns = self.location, self._finished_ns.copy(), self.latencies_ns.copy()
        # Frames that wait for a slow drawing still prove that the camera works.
        seen_ns = max(finished_ns[-1], video.advanced_at_ns * bool(source.waiting)) if finished_ns else -math.inf
        is_file_waiting = bool(finished_ns and source.waiting and not source.is_live)
        has_picture = now_ns - seen_ns < PICTURE_TIMEOUT_NS or is_file_waiting
        located = location if has_picture and isinstance(location, Located) else None
        problem: str | None = None
        undecodable = source.undecodable
        if source.lost_because:
            problem = f"lost: {source.lost_because}"
        elif undecodable:
            problem = f"its {undecodable.codec.upper()} video cannot be decoded"
        elif is_waiting and not has_picture and not source.is_live:
            problem = "waiting for a headset"
        elif not has_picture:
            problem = "no picture is coming" if self.frames else "waiting for the first picture"
        elif isinstance(location, NotLocated):
            problem = f"not located: {location.reason}"
        return CameraStatus(
            name=source.name,
            has_picture=has_picture,
            problem=problem,
            size=self._size,
            pose=located.anchor_from_camera if located else None,
            horizontal_fov=math.degrees(2 * math.atan(located.lens.width / 2 / located.lens.fx)) if located else None,
            markers=located.markers if located else 0,
            error_px=located.error_px if located else 0.0,
            basis=located.basis if located else None,
            expected_px=located.expected_px if located else None,
            expected_cm=located.expected_cm if located else None,
            latency_ms=median(latencies_ns) / MILLISECOND if latencies_ns else None,
            fps=_fps(finished_ns, now_ns),
            frames=self.frames,
            located=self.located,
            dropped=source.dropped,
            position_ns=source.position_ns,
            undecodable=undecodable,
        )


def _fps(finished_ns: Iterable[int], now_ns: int) -> float:
    recent = [t_ns for t_ns in finished_ns if 0 < now_ns - t_ns < FPS_WINDOW_NS]
    return (len(recent) - 1) * SECOND / (now_ns - recent[0]) if len(recent) > 1 else 0.0
