"""Where a headset's world lies, from its sightings of the anchor picture."""

import math
import statistics
from dataclasses import dataclass

from nreal_observer.calibration.pose import Pose, Vector, from_degrees, rotate

KEPT = 100
MAX_TILT_DEGREES = 15.0
LEVEL_DEGREES, LEVEL_NEEDS = 4.0, 10  # one sighting's tilt is noise; the mean of several is not
# A sighting is an outlier beyond this many median deviations, but never within these.
OUTLIER_DEVIATIONS, CLOSE_METRES, CLOSE_DEGREES = 3.0, 0.01, 1.0


@dataclass(frozen=True)
class Alignment:
    anchor_from_world: Pose
    spread_cm: float  # RMS, of the sightings that were used
    spread_degrees: float
    used: int
    rejected: int
    is_off_level: bool  # the picture, or the world itself


class Sightings:
    """The anchor lies flat and the glasses know which way is down, better than they can see a picture's tilt.

    So only the picture's centre and its turn about the vertical are taken from a sighting.
    """

    def __init__(self) -> None:
        self.alignment: Alignment | None = None
        self._seen: dict[int, tuple[Vector, float, Vector]] = {}  # by time, so that one sent twice counts once

    def add(self, t_ns: int, world_from_anchor: Pose) -> bool:
        """False if the picture is not lying flat."""
        up = rotate(world_from_anchor.rotation, (0, 1, 0))
        if up[1] < math.cos(math.radians(MAX_TILT_DEGREES)):
            return False
        _, y, _, w = world_from_anchor.rotation
        self._seen[t_ns] = (world_from_anchor.position, math.degrees(2 * math.atan2(y, w)), up)
        if len(self._seen) > KEPT:
            del self._seen[min(self._seen)]
        self.alignment = _fuse([self._seen[key] for key in sorted(self._seen, reverse=True)])
        return True


def _turn(angle: float) -> float:
    return (angle + 180) % 360 - 180


def _fuse(seen: list[tuple[Vector, float, Vector]]) -> Alignment:
    # Angles have no order, so they are measured from the one that agrees best with the rest.
    reference = min((yaw for _, yaw, _ in seen[:9]), key=lambda own: sum(abs(_turn(yaw - own)) for _, yaw, _ in seen))
    rows = [(*position, _turn(yaw - reference)) for position, yaw, _ in seen]
    middle = [statistics.median(column) for column in zip(*rows, strict=True)]
    misses = [(math.dist(row[:3], middle[:3]), abs(row[3] - middle[3])) for row in rows]
    metres, degrees = (OUTLIER_DEVIATIONS * statistics.median(column) for column in zip(*misses, strict=True))
    limits = (max(metres, CLOSE_METRES), max(degrees, CLOSE_DEGREES))
    used = [
        row for row, miss in zip(rows, misses, strict=True) if miss[0] <= limits[0] and miss[1] <= limits[1]
    ] or rows
    x, y, z, yaw = (statistics.fmean(column) for column in zip(*used, strict=True))
    slope = math.hypot(*(statistics.fmean(up[axis] for *_, up in seen) for axis in (0, 2)))
    return Alignment(
        Pose((x, y, z), from_degrees(y=reference + yaw)).inverse(),
        spread_cm=100 * math.sqrt(statistics.fmean(math.dist(row[:3], (x, y, z)) ** 2 for row in used)),
        spread_degrees=math.sqrt(statistics.fmean((row[3] - yaw) ** 2 for row in used)),
        used=len(used),
        rejected=len(rows) - len(used),
        is_off_level=len(seen) >= LEVEL_NEEDS and slope > math.sin(math.radians(LEVEL_DEGREES)),
    )
