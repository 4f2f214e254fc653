"""Simulates a booth's visitors, who put the glasses on, move about, and put them down again."""

import math
import random
from dataclasses import dataclass

from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from nreal_observer.devices.simulator.stock import Motion

ON_TABLE = Pose((0.5, 0.8, -0.9), from_degrees(y=150))
HANDLING_S = 1.0  # to lift the glasses, or to lay them down
NOISE_METRES, NOISE_DEGREES = 0.0005, 0.05  # the tracker's own, which glasses on a table still report


@dataclass(frozen=True)
class Visitors:
    """A timetable of visits. The glasses lie on a table for `gap_s`, are worn for `stay_s`, and so on."""

    count: int
    stay_s: float = 10.0
    gap_s: float = 10.0
    has_sensor: bool = True  # or else only the head's motion shows a wearer, as with a stock app

    @property
    def duration_s(self) -> float:
        """The time of all visits, with a gap after the last."""
        return self.count * (self.gap_s + self.stay_s) + self.gap_s

    def wearer_at(self, t: float) -> int | None:
        """Returns the number of the visitor who wears the glasses, from 1."""
        earlier, within = divmod(t, self.gap_s + self.stay_s)
        return int(earlier) + 1 if earlier < self.count and within >= self.gap_s else None

    def head(self, worn: Motion) -> Motion:
        """Returns the motion of the glasses, which follow `worn` during each visit."""

        def motion(t: float) -> Pose:
            lifted = self._lifted_at(t)
            pose = ON_TABLE.towards(worn(t), (1 - math.cos(math.pi * lifted)) / 2)
            noise = random.Random(t)
            x, y, z = (noise.gauss(0, NOISE_METRES) for _ in range(3))
            return pose @ Pose((x, y, z), from_degrees(*(noise.gauss(0, NOISE_DEGREES) for _ in range(3))))

        return motion

    def _lifted_at(self, t: float) -> float:
        """Returns 0 on the table and 1 on a head. The way between them is part of the gap."""
        if self.wearer_at(t):
            return 1.0
        period_s = self.gap_s + self.stay_s
        earlier = min(t // period_s, self.count)
        since_s = t - earlier * period_s
        nearest_s = min(since_s if earlier else math.inf, self.gap_s - since_s if earlier < self.count else math.inf)
        return max(1 - nearest_s / min(HANDLING_S, self.gap_s / 2), 0.0)
