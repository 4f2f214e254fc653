"""Turns text into a textured quad."""

import math
import unicodedata
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from nreal_observer.bridge.models.fonts import font_runs
from nreal_observer.bridge.models.model import Material, Mesh, Texture, matrix_of
from nreal_observer.bridge.models.primitives import quad
from nreal_observer.calibration.geometry.pose import Pose

LINE_PX, BASELINE_PX, MARGIN_PX = 64, 46, 22
MAX_LINES, MAX_LETTERS = 6, 60
BACKING_RGB = (16, 18, 24)


@lru_cache(maxsize=256)
def label(text: str) -> Mesh:
    """Returns text on a dark backing. The quad is 1 m high for each line, faces +Z and stands on the origin."""
    lines = [font_runs(_sanitized(line)) for line in text.splitlines()[:MAX_LINES]] or [font_runs("?")]
    lengths = [[font.getlength(run) for run, font in line] for line in lines]
    width, height = math.ceil(max(map(sum, lengths))) + 2 * MARGIN_PX, LINE_PX * len(lines)
    image = Image.new("RGBA", (width, height), (*BACKING_RGB, 0))
    draw = ImageDraw.Draw(image)
    draw.rounded_rectangle((2, 2, width - 3, height - 3), LINE_PX // 4, fill=(*BACKING_RGB, 210))
    for row, (line, widths) in enumerate(zip(lines, lengths, strict=True)):
        for index, (run, font) in enumerate(line):
            left = (width - sum(widths)) / 2 + sum(widths[:index])
            draw.text((left, row * LINE_PX + BASELINE_PX), run, font=font, fill="white", anchor="ls")
    material = Material(texture=Texture(np.asarray(image), repeats=(False, False)), unlit=True, alpha_mode="BLEND")
    matrix = matrix_of(Pose((0, len(lines) / 2, 0)), (width / LINE_PX, len(lines), 1))
    return quad().transformed(matrix).made_of(material)


def _sanitized(line: str) -> str:
    kept = "".join(" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in line[:MAX_LETTERS])
    return unicodedata.normalize("NFC", kept) + "…" * (len(line) > MAX_LETTERS)
