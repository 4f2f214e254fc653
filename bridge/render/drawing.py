"""All that is drawn for one picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.matte.cutout import Cutout
from nreal_observer.bridge.render.layer import Layer, Rectangle
from nreal_observer.bridge.render.view import around, inside


@dataclass(frozen=True)
class Shadow:
    area: Rectangle
    darkness: NDArray[np.uint8]

    def blend_onto(self, rgb: NDArray[np.uint8]) -> None:
        behind = rgb[self.area.slices]
        cv2.multiply(behind, cv2.cvtColor(cv2.bitwise_not(self.darkness), cv2.COLOR_GRAY2RGB), behind, 1 / 255)

    def move_into(self, layer: Layer) -> None:
        """Lets the layer carry the part that lies under it, so that each pixel is blended, and rounded, once."""
        if both := self.area.within(layer.area):
            darkness, rgba = self.darkness[inside(both, self.area)], layer.rgba[inside(both, layer.area)]
            cv2.insertChannel(over(cv2.extractChannel(rgba, 3), darkness), rgba, 3)
            darkness[:] = 0


@dataclass(frozen=True)
class Drawing:
    size: tuple[int, int]
    layers: Sequence[Layer] = ()
    shadows: Sequence[Shadow] = ()
    cutouts: Sequence[Cutout] = ()
    is_additive: bool = False  # it is light alone: its alpha is 0 all over

    @property
    def area(self) -> Rectangle | None:
        """Around the content, without its shadows."""
        return around([layer.area for layer in self.layers]) if self.layers else None

    def clipped_to(self, area: Rectangle) -> "Drawing":
        """With nothing outside this area."""
        layers = [
            Layer(part, one.rgba[inside(part, one.area)]) for one in self.layers if (part := one.area.within(area))
        ]
        shadows = [
            Shadow(part, one.darkness[inside(part, one.area)])
            for one in self.shadows
            if (part := one.area.within(area))
        ]
        cutouts = [
            replace(one, area=part, alpha=one.alpha[inside(part, one.area)])
            for one in self.cutouts
            if (part := one.area.within(area))
        ]
        return replace(self, layers=layers, shadows=shadows, cutouts=cutouts)

    def blend_onto(self, rgb: NDArray[np.uint8]) -> None:
        for shadow in self.shadows:
            shadow.blend_onto(rgb)
        for layer in self.layers:
            layer.blend_onto(rgb)

    def content_rgba(self) -> NDArray[np.uint8]:
        """The whole frame, premultiplied: the picture is plate * (1 - alpha) + colour."""
        rgba = np.zeros((*self.size[::-1], 4), np.uint8)
        for shadow in self.shadows:
            alpha = rgba[shadow.area.slices][..., 3]
            alpha[:] = over(shadow.darkness, alpha)
        for layer in self.layers:
            showing = cv2.merge([cv2.bitwise_not(cv2.extractChannel(layer.rgba, 3))] * 4)
            rgba[layer.area.slices] = cv2.add(layer.rgba, cv2.multiply(rgba[layer.area.slices], showing, scale=1 / 255))
        return rgba

    def matte(self) -> NDArray[np.uint8]:
        """The whole frame; 255 is a wearer."""
        return matte_of(self.cutouts, Rectangle(0, 0, *self.size))


def over(upper: cv2.typing.MatLike, lower: cv2.typing.MatLike) -> NDArray[np.uint8]:
    """One alpha over another."""
    return np.asarray(cv2.add(upper, cv2.multiply(lower, cv2.bitwise_not(upper), scale=1 / 255)), dtype=np.uint8)


def matte_of(cutouts: Sequence[Cutout], area: Rectangle) -> NDArray[np.uint8]:
    matte = np.zeros(area.size[::-1], np.uint8)
    for cutout in cutouts:
        if both := cutout.area.within(area):
            part = matte[inside(both, area)]
            np.maximum(part, cutout.alpha[inside(both, cutout.area)], out=part)
    return matte
