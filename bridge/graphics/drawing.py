"""The renderer's result for one picture: layers of content, shadows, and the people who hide them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Layer, Rectangle
from nreal_observer.calibration.base.arrays import Image


@dataclass(frozen=True)
class Shadow:
    """The shadow in one area of a picture. A darkness of 255 is black."""

    area: Rectangle
    darkness: Image

    def blend_onto(self, rgb: Image) -> None:
        behind = rgb[self.area.slices]
        cv2.multiply(behind, cv2.cvtColor(cv2.bitwise_not(self.darkness), cv2.COLOR_GRAY2RGB), behind, 1 / 255)

    def move_into(self, layer: Layer) -> None:
        """Moves the part that lies under a layer into its alpha, so that each pixel is blended, and rounded, once."""
        if overlap := self.area.within(layer.area):
            darkness, rgba = self.darkness[overlap.slices_in(self.area)], layer.rgba[overlap.slices_in(layer.area)]
            cv2.insertChannel(alpha_over(cv2.extractChannel(rgba, 3), darkness), rgba, 3)
            darkness[:] = 0


@dataclass(frozen=True)
class Drawing:
    """Everything that was drawn for one picture, ready to be blended onto it or exported as layers."""

    size: tuple[int, int]
    layers: Sequence[Layer] = ()
    shadows: Sequence[Shadow] = ()
    cutouts: Sequence[Cutout] = ()

    @property
    def area(self) -> Rectangle | None:
        """The bounding box of the content, without its shadows."""
        return Rectangle.around([layer.area for layer in self.layers]) if self.layers else None

    def clipped_to(self, area: Rectangle) -> "Drawing":
        """Returns the drawing with nothing outside `area`."""
        layers = [
            Layer(part, one.rgba[part.slices_in(one.area)]) for one in self.layers if (part := one.area.within(area))
        ]
        shadows = [
            Shadow(part, one.darkness[part.slices_in(one.area)])
            for one in self.shadows
            if (part := one.area.within(area))
        ]
        cutouts = [
            replace(one, area=part, alpha=one.alpha[part.slices_in(one.area)])
            for one in self.cutouts
            if (part := one.area.within(area))
        ]
        return replace(self, layers=layers, shadows=shadows, cutouts=cutouts)

    def blend_onto(self, rgb: Image) -> None:
        for shadow in self.shadows:
            shadow.blend_onto(rgb)
        for layer in self.layers:
            layer.blend_onto(rgb)

    def content_rgba(self) -> Image:
        """Returns content and shadows as a whole premultiplied frame: picture = plate * (1 - alpha) + colour."""
        rgba = np.zeros((*self.size[::-1], 4), np.uint8)
        for shadow in self.shadows:
            alpha = rgba[shadow.area.slices][..., 3]
            alpha[:] = alpha_over(shadow.darkness, alpha)
        for layer in self.layers:
            transparency = cv2.merge([cv2.bitwise_not(cv2.extractChannel(layer.rgba, 3))] * 4)
            behind = rgba[layer.area.slices]
            behind[:] = cv2.add(layer.rgba, cv2.multiply(behind, transparency, scale=1 / 255))
        return rgba

    def matte(self) -> Image:
        """Returns the people's matte as a whole frame, in which 255 is a person."""
        return combined_matte(self.cutouts, Rectangle(0, 0, *self.size))


def alpha_over(upper: cv2.typing.MatLike, lower: cv2.typing.MatLike) -> Image:
    """Composites one alpha channel over another."""
    return np.asarray(cv2.add(upper, cv2.multiply(lower, cv2.bitwise_not(upper), scale=1 / 255)), dtype=np.uint8)


def combined_matte(cutouts: Sequence[Cutout], area: Rectangle) -> Image:
    """Returns the greatest alpha of any cutout at each pixel of `area`."""
    matte = np.zeros(area.size[::-1], np.uint8)
    for cutout in cutouts:
        if overlap := cutout.area.within(area):
            part = matte[overlap.slices_in(area)]
            np.maximum(part, cutout.alpha[overlap.slices_in(cutout.area)], out=part)
    return matte
