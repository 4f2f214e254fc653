"""Decodes a texture's file."""

import io
import warnings

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

MAX_SIDE = 4096  # larger ones are scaled down
MAX_FILE_SIDE = 8192  # and those larger than this squared are refused
UNREADABLE = (OSError, SyntaxError, ValueError)


class TooLargeError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it has more pixels than {MAX_FILE_SIDE}x{MAX_FILE_SIDE}. Scale it down.")


def decode_image(data: bytes | memoryview, max_side: int = MAX_SIDE) -> NDArray[np.uint8]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image: Image.Image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP"))
    except Image.DecompressionBombError:
        raise TooLargeError from None
    if image.width * image.height > MAX_FILE_SIDE**2:
        raise TooLargeError
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip and not scale
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if max(image.size) <= max_side:
        return np.asarray(image.convert("RGBA"))
    # OpenCV keeps the colour of clear texels, which an opaque material shows.
    size = (min(image.width, max_side), min(image.height, max_side))
    return np.asarray(cv2.resize(np.asarray(image.convert("RGBA")), size, interpolation=cv2.INTER_AREA), np.uint8)
