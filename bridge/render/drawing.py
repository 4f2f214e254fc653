"""All that is drawn for one picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.matte.cutout import Cutout
from nreal_observer.bridge.render.layer import Layer, Rectangle


@dataclass(frozen=True)
class Drawing:
    size: tuple[int, int]
    layers: Sequence[Layer] = ()
    cutouts: Sequence[Cutout] = ()
    area: Rectangle | None = None  # around the content, without its shadows

    def blend_onto(self, rgb: NDArray[np.uint8]) -> None:
        for layer in self.layers:
            layer.blend_onto(rgb)

    def content_rgba(self) -> NDArray[np.uint8]:
        """The whole frame, premultiplied."""
        rgba = np.zeros((*self.size[::-1], 4), np.uint8)
        for layer in self.layers:
            rgba[layer.area.slices] = layer.rgba
        return rgba

    def matte(self) -> NDArray[np.uint8]:
        """The whole frame; 255 is a wearer."""
        matte = np.zeros(self.size[::-1], np.uint8)
        for cutout in self.cutouts:
            np.maximum(matte[cutout.area.slices], cutout.alpha, out=matte[cutout.area.slices])
        return matte
