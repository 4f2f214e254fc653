"""Text as something to draw."""

import math
import unicodedata
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from nreal_observer.bridge.render.fonts import runs_of
from nreal_observer.bridge.render.model import Material, Mesh, Texture, matrix_of
from nreal_observer.bridge.render.primitives import quad
from nreal_observer.calibration.pose import Pose

LINE_PX, BASELINE_PX, MARGIN_PX = 64, 46, 22
MAX_LINES, MAX_LETTERS = 6, 60
PLATE = (16, 18, 24)


@lru_cache(maxsize=256)
def label(text: str) -> Mesh:
    """Text on a dark plate, 1 m high for each line, which faces +Z and stands on the origin."""
    lines = [runs_of(_tidied(line)) for line in text.splitlines()[:MAX_LINES]] or [runs_of("?")]
    lengths = [[font.getlength(run) for run, font in line] for line in lines]
    width, height = math.ceil(max(map(sum, lengths))) + 2 * MARGIN_PX, LINE_PX * len(lines)
    image = Image.new("RGBA", (width, height), (*PLATE, 0))
    pen = ImageDraw.Draw(image)
    pen.rounded_rectangle((2, 2, width - 3, height - 3), LINE_PX // 4, fill=(*PLATE, 210))
    for row, (line, widths) in enumerate(zip(lines, lengths, strict=True)):
        for index, (run, font) in enumerate(line):
            left = (width - sum(widths)) / 2 + sum(widths[:index])
            pen.text((left, row * LINE_PX + BASELINE_PX), run, font=font, fill="white", anchor="ls")
    material = Material(texture=Texture(np.asarray(image), repeats=(False, False)), unlit=True, alpha_mode="BLEND")
    placing = matrix_of(Pose((0, len(lines) / 2, 0)), (width / LINE_PX, len(lines), 1))
    return quad().transformed(placing).made_of(material)


def _tidied(line: str) -> str:
    kept = "".join(" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in line[:MAX_LETTERS])
    return unicodedata.normalize("NFC", kept) + "…" * (len(line) > MAX_LETTERS)
