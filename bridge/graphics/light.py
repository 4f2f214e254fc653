"""The light on the content, and matching it to the camera's picture."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nreal_observer.bridge.models.model import linear_color, normalized
from nreal_observer.bridge.scene.styles import LightStyle
from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.pose import Vector

KEY, SKY, GROUND = 0.66, 0.42, 0.17  # white that faces the key light comes out white
LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
LINEAR = np.array([linear_color(f"#{level:02x}0000")[0] for level in range(256)])
# The linear levels of a well exposed picture's brighter half, and of its brightest parts.
USUAL_LEVEL, USUAL_WHITE = 0.3, 0.8
MIN_GAIN, MAX_GAIN = 0.12, 1.05
TIME_CONSTANT_NS = SECOND // 2
PAPER_TIME_CONSTANT_NS = SECOND // 4  # it is quicker, so that the content keeps up with the camera's own exposure
MIN_WHITE = 0.004
OTHER_VIEW_SCATTER, OTHER_VIEW_SHARE = 0.3, 0.3  # of the logarithms of the changes; of the change in brightness
MIN_LIGHT, MAX_LIGHT = 0.01, 1.1
SAMPLES_ACROSS = 48


@dataclass(frozen=True)
class Light:
    """A key light and a hemisphere light, as the scene sets them, tinted by the real room's light."""

    style: LightStyle = LightStyle()  # noqa: RUF009  (it is frozen)
    room: Vector = (1.0, 1.0, 1.0)  # the brightness and colour of the room's light
    bounce: Vector = (1.0, 1.0, 1.0)  # the brightness and colour of the light that comes back from below

    @property
    def direction(self) -> Floats:
        """The unit vector toward the key light."""
        return normalized(np.array(self.style.direction))

    @property
    def axes(self) -> Floats:
        """Three orthogonal rows, of which the last is toward the key light."""
        x, y, z = self.direction.tolist()
        return normalized(np.array([(y, -x, 0), (x * z, y * z, -x * x - y * y), (x, y, z)]))

    def uniform(self) -> Floats:
        """Returns the columns of the shaders' `lighting` matrix."""
        tint = np.array(linear_color(self.style.color)[:3]) * self.style.brightness
        uniform = np.zeros((4, 4))
        uniform[:, :3] = self.direction, KEY * tint * self.room, SKY * tint * self.room, GROUND * tint * self.bounce
        return uniform


class PaperWhite(NamedTuple):
    """How the anchor's white paper looks in one picture."""

    linear: Floats
    color_weight: float = 1.0  # how far its colour is the light's, and not that of a screen


class LightMeter:
    """Estimates the room's brightness and colour from a camera's pictures.

    The anchor's paper is the reference. While that is out of sight, its last look follows the changes of the whole
    picture. The estimate is low-pass filtered, so that someone who walks past does not make the content flicker.
    """

    def __init__(self) -> None:
        self._reading = np.ones((3, 3))  # the room's light, the light from below, and the paper's white
        self._last_paper: tuple[Floats, Floats] | None = None  # its white, and samples of the picture that showed it
        self._read_ns: int | None = None
        self.is_in_use = False  # until content is lit by it, the estimate may jump

    def read(self, rgb: Image, t_ns: int, paper: PaperWhite | None = None) -> None:
        """Updates the estimate with one picture."""
        step = max(max(rgb.shape) // SAMPLES_ACROSS, 1)
        pixels = LINEAR[rgb[::step, ::step]].reshape(-1, 3)
        levels = pixels @ LUMINANCE
        # The palest things show the light best: a dark carpet is not a dark room, nor a green screen a green light.
        brighter = np.sort(levels)[len(levels) // 2 :]
        level, white = brighter.mean(), brighter[len(brighter) * 99 // 100]
        if white < MIN_WHITE:  # a camera that is starting, or covered, says nothing of the room
            return
        gain = min(max((level / USUAL_LEVEL * white / USUAL_WHITE) ** 0.4, MIN_GAIN), MAX_GAIN)
        cast = _color_cast(pixels.min(axis=1) ** 2 @ pixels, 0.75)
        if paper:
            own_cast = _color_cast(paper.linear, 1)
            self._last_paper = paper.linear @ LUMINANCE * (cast + (own_cast - cast) * paper.color_weight), pixels
        room, has_paper = gain * cast, self._last_paper is not None
        if self._last_paper:
            room = (self._last_paper[0] * _change_of_light(self._last_paper[1], pixels)).clip(MIN_LIGHT, MAX_LIGHT)
        bounce = room @ LUMINANCE * _color_cast(pixels[len(pixels) // 2 :].sum(axis=0), 0.6)
        reading, time_constant_ns = (
            np.array([room, bounce, room if has_paper else np.ones(3)]),
            PAPER_TIME_CONSTANT_NS if has_paper else TIME_CONSTANT_NS,
        )
        is_later = self.is_in_use and self._read_ns is not None and t_ns >= self._read_ns
        old_weight = math.exp(((self._read_ns or 0) - t_ns) / time_constant_ns) if is_later else 0
        self._reading, self._read_ns = reading + (self._reading - reading) * old_weight, t_ns

    def light(self, style: LightStyle) -> Light:
        """Returns the scene's light, matched to the room if the style asks for that."""
        room, bounce = ((red, green, blue) for red, green, blue in self._reading[:2].tolist())
        return Light(style, room, bounce) if style.match else Light(style)

    @property
    def white(self) -> Floats:
        """The paper's sRGB colour, from 0 to 1. It is pure white until some paper has been seen."""
        return np.asarray(np.interp(self._reading[2], LINEAR, np.linspace(0, 1, 256)))


def _change_of_light(before: Floats, now: Floats) -> Floats:
    """Returns the factor by which each channel's light has changed between the samples of two pictures.

    If most samples agree, the view is the same and the light has changed. Otherwise the camera sees other things, so
    their colour is ignored and only a part of their brightness counts.
    """
    if before.shape != now.shape:
        return np.ones(3)
    changes = np.log((now + MIN_WHITE) / (before + MIN_WHITE))
    change = np.median(changes, axis=0)
    agreement = max(1 - float(np.median(np.abs(changes[:, 1] - change[1]))) / OTHER_VIEW_SCATTER, 0)
    return np.asarray(np.exp(agreement * change + (1 - agreement) * OTHER_VIEW_SHARE * (change @ LUMINANCE)))


def _color_cast(colour: Floats, strength: float) -> Floats:
    """Returns a colour's cast at a luminance of 1, weakened by the exponent `strength`."""
    cast = ((colour + 1e-9) / (colour @ LUMINANCE + 1e-9)).clip(0.2, 2.5) ** strength
    return np.asarray(cast / (cast @ LUMINANCE))
