"""Aligns a headset's world with the anchor frame, from the poses at which the headset saw the anchor's picture."""

import math
import statistics
from dataclasses import dataclass

from nreal_observer.calibration.geometry.axes import UPRIGHT_FROM_WALL
from nreal_observer.calibration.geometry.pose import Pose, Vector, from_degrees, normalised, rotate

UP: Vector = (0.0, 1.0, 0.0)
MAX_SIGHTINGS = 100
MAX_TILT_DEGREES = 15.0
LEVEL_DEGREES, MIN_SIGHTINGS_FOR_LEVEL = 4.0, 10  # one sighting's tilt is noisy, so several are averaged
# A sighting is an outlier beyond this many median deviations, but never within these distances.
OUTLIER_DEVIATIONS, CLOSE_METRES, CLOSE_DEGREES = 3.0, 0.01, 1.0


@dataclass(frozen=True)
class Alignment:
    """The transform from a headset's world to the anchor frame, and how well the sightings agree on it."""

    anchor_from_world: Pose
    spread_cm: float  # RMS, of the sightings that were used
    spread_degrees: float
    used: int
    rejected: int
    is_off_level: bool  # the picture is tilted, or the headset's world is and has not said so
    is_on_wall: bool


class Sightings:
    """Collects a headset's sightings of the anchor's picture, and averages them robustly into an alignment.

    The anchor lies flat or hangs upright, and the glasses measure gravity better than they see a picture's tilt. So
    only the picture's centre and its yaw are used.
    """

    def __init__(self) -> None:
        self.alignment: Alignment | None = None
        self._seen: dict[int, tuple[Vector, float, Vector]] = {}  # by time, so that one sent twice counts once

    def add(self, t_ns: int, world_from_picture: Pose, world_up: Vector = UP) -> bool:
        """Adds a sighting and updates the alignment. `world_up` points against gravity, in the headset's world.

        Returns False, and ignores it, if the picture is tilted. A picture may be carried upright to its table, so
        sightings on a wall count only until it has been seen flat.
        """
        level_from_world = levelling(world_up)
        level_from_anchor = level_from_world @ world_from_picture
        is_on_wall = not _is_level(level_from_anchor)
        if is_on_wall:
            level_from_anchor @= UPRIGHT_FROM_WALL.inverse()
            if not _is_level(level_from_anchor) or (self.alignment and not self.alignment.is_on_wall):
                return False
        elif self.alignment and self.alignment.is_on_wall:
            self._seen.clear()
        _, y, _, w = level_from_anchor.rotation
        up = rotate(level_from_anchor.rotation, UP)
        self._seen[t_ns] = (level_from_anchor.position, math.degrees(2 * math.atan2(y, w)), up)
        if len(self._seen) > MAX_SIGHTINGS:
            del self._seen[min(self._seen)]
        newest_first = [self._seen[key] for key in sorted(self._seen, reverse=True)]
        self.alignment = _fuse(newest_first, level_from_world, is_on_wall)
        return True


def _is_level(pose: Pose) -> bool:
    return rotate(pose.rotation, UP)[1] >= math.cos(math.radians(MAX_TILT_DEGREES))


def levelling(up: Vector) -> Pose:
    """Returns `level_from_world`: the shortest rotation that turns a world's upward direction into +Y."""
    x, y, z = up
    w = math.hypot(x, y, z) + y
    return Pose(rotation=normalised((-z, 0, x, w)) if w > 1e-9 else (1.0, 0.0, 0.0, 0.0))


def _wrapped(angle: float) -> float:
    return (angle + 180) % 360 - 180


def _fuse(seen: list[tuple[Vector, float, Vector]], level_from_world: Pose, is_on_wall: bool) -> Alignment:
    # Angles wrap round, so each yaw is measured from the one that agrees best with the rest.
    reference = min(
        (yaw for _, yaw, _ in seen[:9]), key=lambda own: sum(abs(_wrapped(yaw - own)) for _, yaw, _ in seen)
    )
    rows = [(*position, _wrapped(yaw - reference)) for position, yaw, _ in seen]
    medians = [statistics.median(column) for column in zip(*rows, strict=True)]
    deviations = [(math.dist(row[:3], medians[:3]), abs(row[3] - medians[3])) for row in rows]
    metres, degrees = (OUTLIER_DEVIATIONS * statistics.median(column) for column in zip(*deviations, strict=True))
    limits = (max(metres, CLOSE_METRES), max(degrees, CLOSE_DEGREES))
    used = [
        row
        for row, deviation in zip(rows, deviations, strict=True)
        if deviation[0] <= limits[0] and deviation[1] <= limits[1]
    ] or rows
    x, y, z, yaw = (statistics.fmean(column) for column in zip(*used, strict=True))
    slope = math.hypot(*(statistics.fmean(up[axis] for *_, up in seen) for axis in (0, 2)))
    return Alignment(
        Pose((x, y, z), from_degrees(y=reference + yaw)).inverse() @ level_from_world,
        spread_cm=100 * math.sqrt(statistics.fmean(math.dist(row[:3], (x, y, z)) ** 2 for row in used)),
        spread_degrees=math.sqrt(statistics.fmean((row[3] - yaw) ** 2 for row in used)),
        used=len(used),
        rejected=len(rows) - len(used),
        is_off_level=len(seen) >= MIN_SIGHTINGS_FOR_LEVEL and slope > math.sin(math.radians(LEVEL_DEGREES)),
        is_on_wall=is_on_wall,
    )
