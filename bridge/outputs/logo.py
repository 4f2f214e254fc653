"""A logo in a corner of the picture."""

import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from nreal_observer.bridge.render.layer import Layer, Rectangle
from nreal_observer.calibration.errors import UserError, os_reason

CORNERS = ("top-left", "top-right", "bottom-left", "bottom-right")
# Of the picture's shorter side, so that it looks the same at any size and either way up.
MAX_WIDTH, MAX_HEIGHT, MARGIN = 0.32, 0.14, 0.035
MAX_SIDE = 8192
KEPT_SIDE = 1600  # enough for 8K


class Logo:
    def __init__(self, path: Path, corner: str = "bottom-right") -> None:
        self._corner = corner.lower()
        if self._corner not in CORNERS:
            raise UserError(f"A logo's corner is one of {', '.join(CORNERS)}, not {corner!r}.")
        self._image = _read(path)
        self._drawn: tuple[tuple[int, int], Layer] | None = None

    def draw_onto(self, rgb: NDArray[np.uint8]) -> None:
        size = (rgb.shape[1], rgb.shape[0])
        if self._drawn is None or self._drawn[0] != size:
            self._drawn = (size, self._layer(*size))
        self._drawn[1].blend_onto(rgb)

    def _layer(self, width: int, height: int) -> Layer:
        side = min(width, height)
        scale = side * min(MAX_WIDTH / self._image.width, MAX_HEIGHT / self._image.height)
        across, down = (max(round(length * scale), 1) for length in self._image.size)
        margin = round(side * MARGIN)
        left = margin if self._corner.endswith("left") else width - margin - across
        top = margin if self._corner.startswith("top") else height - margin - down
        rgba = np.array(self._image.resize((across, down), Image.Resampling.HAMMING))
        return Layer(Rectangle(left, top, left + across, top + down), rgba)


def _read(path: Path) -> Image.Image:
    """Premultiplied, so that the colour of what is transparent cannot bleed in when it is scaled."""
    too_large = UserError(f"{path}: a logo may be {MAX_SIDE} pixels a side at the most. Save it smaller.")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            if max(file.size) > MAX_SIDE:
                raise too_large
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # 16-bit grey, which converting would clip
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGBA").convert("RGBa")
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError) as error:
        if isinstance(error, OSError) and error.errno:
            raise UserError(f"{path}: cannot be read ({os_reason(error)}). Check the path.") from None
        raise UserError(f"{path}: is not a picture that can be read. Save the logo as PNG or JPEG.") from None
    image.thumbnail((KEPT_SIDE, KEPT_SIDE), Image.Resampling.HAMMING)
    return image
