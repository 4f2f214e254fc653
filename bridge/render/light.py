"""The light on the content, and matching it to the camera's picture."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.render.model import linear_color, unit
from nreal_observer.bridge.scene_styles import LightStyle
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import Vector
from nreal_observer.calibration.units import SECOND

KEY, SKY, GROUND = 0.66, 0.42, 0.17  # white that faces the key light comes out white
LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
LINEAR = np.array([linear_color(f"#{level:02x}0000")[0] for level in range(256)])
USUAL_LEVEL, USUAL_WHITE = 0.3, 0.8  # of a well exposed picture's brighter half, and of its brightest parts
DIMMEST, BRIGHTEST = 0.12, 1.05
SETTLING_NS = SECOND // 2
COVERED_WHITE = 0.004
SAMPLES_ACROSS = 48


@dataclass(frozen=True)
class Light:
    style: LightStyle = LightStyle()  # noqa: RUF009  (it is frozen)
    room: Vector = (1.0, 1.0, 1.0)  # the brightness and colour of the room's light
    bounce: Vector = (1.0, 1.0, 1.0)  # the same of what comes back from below

    @property
    def direction(self) -> Floats:
        """Toward the key light."""
        return unit(np.array(self.style.direction))

    def columns(self) -> Floats:
        """The shaders' `lighting`."""
        tint = np.array(linear_color(self.style.color)[:3]) * self.style.brightness
        columns = np.zeros((4, 4))
        columns[:, :3] = self.direction, KEY * tint * self.room, SKY * tint * self.room, GROUND * tint * self.bounce
        return columns


class LightMeter:
    """It settles slowly, so that someone who walks past does not make the content flicker."""

    def __init__(self) -> None:
        self._reading = np.ones((2, 3))
        self._read_ns: int | None = None

    def read(self, rgb: NDArray[np.uint8], t_ns: int) -> None:
        step = max(max(rgb.shape) // SAMPLES_ACROSS, 1)
        pixels = LINEAR[rgb[::step, ::step]].reshape(-1, 3)
        levels = pixels @ LUMINANCE
        # The palest things show the light best: a dark carpet is not a dark room, nor a green screen a green light.
        brighter = np.sort(levels)[len(levels) // 2 :]
        level, white = brighter.mean(), brighter[len(brighter) * 99 // 100]
        if white < COVERED_WHITE:  # a camera that is starting, or covered, says nothing of the room
            return
        gain = min(max((level / USUAL_LEVEL * white / USUAL_WHITE) ** 0.4, DIMMEST), BRIGHTEST)
        room = _cast(pixels.min(axis=1) ** 2 @ pixels, 0.75)
        reading = gain * np.array([room, _cast(pixels[len(pixels) // 2 :].sum(axis=0), 0.6)])
        is_next = self._read_ns is not None and t_ns >= self._read_ns
        kept = math.exp(((self._read_ns or 0) - t_ns) / SETTLING_NS) if is_next else 0
        self._reading, self._read_ns = reading + (self._reading - reading) * kept, t_ns

    def light(self, style: LightStyle) -> Light:
        room, bounce = ((red, green, blue) for red, green, blue in self._reading.tolist())
        return Light(style, room, bounce) if style.match else Light(style)


def _cast(colour: Floats, strength: float) -> Floats:
    """Part of a colour's cast, at a luminance of 1."""
    cast = ((colour + 1e-9) / (colour @ LUMINANCE + 1e-9)).clip(0.3, 2.5) ** strength
    return np.asarray(cast / (cast @ LUMINANCE))
