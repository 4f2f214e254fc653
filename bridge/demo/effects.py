"""The demo's second simulated app, which draws a sign and sparks itself and sends them by app view."""

import math
from collections.abc import Iterator
from itertools import count

from nreal_observer.bridge.demo import wearer
from nreal_observer.bridge.demo.app import STARTED_AT
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from nreal_observer.devices.media.frames import USUAL_RATE
from nreal_observer.devices.simulator.app_picture import Drawable, Glow, Sign
from nreal_observer.devices.simulator.view_client import SimulatedApp

SPARKS, SPARK_LIFE_S = 36, 2.2
GOLDEN_ANGLE = 2.39996
SIGN = Sign(STARTED_AT.inverse() @ Pose((0.0, 0.68, 0.0), from_degrees(y=8)), "Planet Earth", 0.085)


def effects_app() -> SimulatedApp:
    """Its time goes on by one frame with each layer, so that the sparks keep their speed when the footage is slow."""
    frames = count()

    def things_at(_: float) -> Iterator[Drawable]:
        t = float(next(frames) / USUAL_RATE)
        yield SIGN
        for spark in range(SPARKS):
            age = (t / SPARK_LIFE_S + spark / SPARKS) % 1
            angle, radius, strength = spark * GOLDEN_ANGLE + 3 * age, 0.07 + 0.2 * age, math.sin(math.pi * age)
            place = STARTED_AT.inverse().apply((radius * math.cos(angle), 0.03 + 0.2 * age, radius * math.sin(angle)))
            yield Glow(place, 0.02, (round(255 * strength), round(210 * strength), round(110 * strength)))

    return SimulatedApp(things_at, lambda t: STARTED_AT.inverse() @ wearer.head_at(t))
