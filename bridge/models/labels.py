"""Turns text into a textured quad. Many labels can share one texture, so that one call draws them all."""

import math
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import PIL.Image
from PIL import ImageDraw

from nreal_observer.bridge.models.fonts import font_runs
from nreal_observer.bridge.models.model import WHOLE_TEXTURE, Material, Model, Texture, UvArea, matrix_of
from nreal_observer.bridge.models.primitives import quad
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.geometry.pose import Pose

LINE_PX, BASELINE_PX, MARGIN_PX = 64, 46, 22
MAX_LINES, MAX_LETTERS = 6, 60
BACKING_RGB = (16, 18, 24)
ATLAS_SIDE, ATLAS_GAP = 4096, 16  # pixels. The gap keeps a label's mipmaps from showing its neighbour
_STANDING_QUAD = quad().transformed(matrix_of(Pose((0, 0.5, 0))))


class Label(NamedTuple):
    """Text on a dark backing. The model is a quad of 1 by 1 m that faces +Z and stands on the origin."""

    model: Model
    rgba: Image  # its own part of the model's texture
    uv_area: UvArea = WHOLE_TEXTURE

    @property
    def size(self) -> tuple[float, float]:
        """Its width and height, in lines of text."""
        return self.rgba.shape[1] / LINE_PX, self.rgba.shape[0] / LINE_PX


@lru_cache(maxsize=256)
def label(text: str) -> Label:
    lines = [font_runs(_sanitized(line)) for line in text.splitlines()[:MAX_LINES]] or [font_runs("?")]
    lengths = [[font.getlength(run) for run, font in line] for line in lines]
    width, height = math.ceil(max(map(sum, lengths))) + 2 * MARGIN_PX, LINE_PX * len(lines)
    image = PIL.Image.new("RGBA", (width, height), (*BACKING_RGB, 0))
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((2, 2, width - 3, height - 3), LINE_PX // 4, fill=(*BACKING_RGB, 210))
    for row, (line, widths) in enumerate(zip(lines, lengths, strict=True)):
        for index, (run, font) in enumerate(line):
            left = (width - sum(widths)) / 2 + sum(widths[:index])
            draw.text((left, row * LINE_PX + BASELINE_PX), run, font=font, fill="white", anchor="ls")
    rgba = np.asarray(image)
    return Label(_quad_with(rgba), rgba)


def in_one_atlas(labels: Mapping[str, Label]) -> dict[str, Label]:
    """Returns the labels as parts of one texture. Those that do not fit into it are left out."""
    places, left, top, bottom = {}, 0, 0, 0
    for text, one in labels.items():
        height, width, _ = one.rgba.shape
        if left + width > ATLAS_SIDE:
            left, top = 0, bottom
        if width <= ATLAS_SIDE and top + height <= ATLAS_SIDE:
            places[text] = (left, top, width, height)
            left, bottom = left + (width // ATLAS_GAP + 2) * ATLAS_GAP, max(bottom, top + height)
    rgba = np.zeros((bottom, ATLAS_SIDE, 4), np.uint8)
    model, packed = _quad_with(rgba), {}
    for text, (left, top, width, height) in places.items():
        (part := rgba[top : top + height, left : left + width])[:] = labels[text].rgba
        packed[text] = Label(model, part, (left / ATLAS_SIDE, top / bottom, width / ATLAS_SIDE, height / bottom))
    return packed


def _quad_with(rgba: Image) -> Model:
    material = Material(texture=Texture(rgba, repeats=(False, False)), unlit=True, alpha_mode="BLEND")
    return (_STANDING_QUAD.made_of(material),)


def _sanitized(line: str) -> str:
    kept = "".join(" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in line[:MAX_LETTERS])
    return unicodedata.normalize("NFC", kept) + "…" * (len(line) > MAX_LETTERS)
