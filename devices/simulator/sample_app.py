"""The content of `simulate --app-view`: what no mesh can carry, and things by which place and time can be checked."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.simulator.app_picture import Ball, Drawable, Glow, Sign
from nreal_observer.devices.simulator.shim import GEM_COLORS, GEM_SIZE
from nreal_observer.devices.simulator.stock import Motion
from nreal_observer.devices.simulator.view_client import SimulatedApp

BALL = Ball((0.1, 0.5, -0.1), 0.03, (255, 0, 255))
GLOW = Glow((-0.16, 0.2, 0.0), 0.13, (255, 190, 40))
SIGN = Sign(Pose((-0.2, 0.4, -0.1)), "Drawn by the app", 0.06)
FLASH = Ball((0.24, 0.25, -0.1), 0.025, (0, 255, 0))
FLASH_EVERY_S, FLASH_S, BEEP_HZ = 1.0, 0.2, 1000


def sample_app(motions: Mapping[str, Motion]) -> SimulatedApp:
    """Returns an app whose world is the anchor frame. It also draws the moving objects, which it sends as meshes."""

    def things_at(t: float) -> Iterator[Drawable]:
        yield from (BALL, GLOW, SIGN)
        if t % FLASH_EVERY_S < FLASH_S:
            yield FLASH
        for number, key in enumerate(motions, 1):
            if key != "head":
                yield Ball(motions[key](t).position, GEM_SIZE, GEM_COLORS[number % len(GEM_COLORS)][:3])

    return SimulatedApp(things_at, motions["head"], _beeps)


def _beeps(times: Floats) -> NDArray[np.int16]:
    return np.asarray(8000 * np.sin(2 * np.pi * BEEP_HZ * times) * (times % FLASH_EVERY_S < FLASH_S), np.int16)
