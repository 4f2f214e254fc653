"""Decodes a texture's file."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

MAX_SIDE = 4096  # larger ones are scaled down
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


def decode_image(data: bytes | memoryview) -> NDArray[np.uint8]:
    image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP")).convert("RGBA")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    return np.asarray(image)
