"""A logo in a corner of the picture."""

import io
import warnings
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ImageOps

from nreal_observer.bridge.imaging.layer import Layer, Rectangle
from nreal_observer.bridge.imaging.logo_corners import CORNERS
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.errors import UserError, os_reason

# These are fractions of the picture's shorter side, so that the logo looks the same at any size and orientation.
MAX_WIDTH, MAX_HEIGHT, MARGIN = 0.32, 0.14, 0.035
MAX_SIDE = 8192
MAX_KEPT_SIDE = 1600  # enough for 8K


class Logo:
    """An image file that is scaled to each picture and blended into one of its corners."""

    def __init__(self, path: Path, corner: str = "bottom-right") -> None:
        self._corner = corner.lower()
        if self._corner not in CORNERS:
            raise UserError(f"A logo's corner is one of {', '.join(CORNERS)}, not {corner!r}.")
        self._image = _read_premultiplied(path)
        self._cached: tuple[tuple[int, int], Layer] | None = None

    def draw_onto(self, rgb: Image) -> None:
        self.layer_for((rgb.shape[1], rgb.shape[0])).blend_onto(rgb)

    def layer_for(self, size: tuple[int, int]) -> Layer:
        if self._cached is None or self._cached[0] != size:
            self._cached = (size, self._make_layer(*size))
        return self._cached[1]

    def _make_layer(self, width: int, height: int) -> Layer:
        side = min(width, height)
        scale = side * min(MAX_WIDTH / self._image.width, MAX_HEIGHT / self._image.height)
        across, down = (max(round(length * scale), 1) for length in self._image.size)
        margin = round(side * MARGIN)
        left = margin if self._corner.endswith("left") else width - margin - across
        top = margin if self._corner.startswith("top") else height - margin - down
        rgba = np.array(self._image.resize((across, down), PIL.Image.Resampling.HAMMING))
        return Layer(Rectangle(left, top, left + across, top + down), rgba)


def logo_as_png(path: Path) -> bytes:
    """Returns a logo in a form that every browser shows."""
    png = io.BytesIO()
    _read_premultiplied(path).convert("RGBA").save(png, "PNG")
    return png.getvalue()


def _read_premultiplied(path: Path) -> PIL.Image.Image:
    """Reads an image and premultiplies it, so that transparent pixels' colours cannot bleed in when it is scaled."""
    too_large = UserError(f"{path}: a logo may be {MAX_SIDE} pixels a side at the most. Save it smaller.")
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(path) as file:
            if max(file.size) > MAX_SIDE:
                raise too_large
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # 16-bit grey, which converting would clip
                image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGBA").convert("RGBa")
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError) as error:
        if isinstance(error, OSError) and error.errno:
            raise UserError(f"{path}: cannot be read ({os_reason(error)}). Check the path.") from None
        raise UserError(f"{path}: is not a picture that can be read. Save the logo as PNG or JPEG.") from None
    image.thumbnail((MAX_KEPT_SIDE, MAX_KEPT_SIDE), PIL.Image.Resampling.HAMMING)
    return image
