"""Decodes the image files of textures."""

import io
import warnings

import cv2
import numpy as np
import PIL.Image

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.errors import UserError

MAX_SIDE = 4096  # a larger image is scaled down
MAX_FILE_SIDE = 8192  # an image with more pixels than this squared is refused
UNREADABLE = (OSError, RuntimeError, SyntaxError, ValueError)
FORMATS = ("PNG", "JPEG", "WEBP")  # as Pillow names them
KTX2_IDENTIFIER = b"\xabKTX 20\xbb\r\n\x1a\n"
NO_TRANSCODER = (
    "KTX2 cannot be read on this Python. Use Python 3.14 or older, or convert the model: "
    "npx @gltf-transform/cli ktxdecompress IN.glb OUT.glb"
)


class TooLargeError(ValueError):
    """An image has too many pixels to be decoded."""

    def __init__(self) -> None:
        super().__init__(f"it has more pixels than {MAX_FILE_SIDE}x{MAX_FILE_SIDE}. Scale it down.")


def decode_model_image(data: bytes | memoryview, max_side: int) -> Image:
    """Does what `decode_image` does, also for the AVIF and KTX2 files that only a glTF model may hold."""
    if data[: len(KTX2_IDENTIFIER)] == KTX2_IDENTIFIER:
        return _scaled_down(_transcode_ktx2(bytes(data)), max_side)
    return decode_image(data, max_side, (*FORMATS, "AVIF"))


def decode_image(data: bytes | memoryview, max_side: int = MAX_SIDE, formats: tuple[str, ...] = FORMATS) -> Image:
    """Decodes a PNG, JPEG or WebP file to RGBA, with no side longer than `max_side`."""
    try:
        with warnings.catch_warnings(action="ignore", category=PIL.Image.DecompressionBombWarning):
            image: PIL.Image.Image = PIL.Image.open(io.BytesIO(data), formats=formats)
    except PIL.Image.DecompressionBombError:
        raise TooLargeError from None
    if image.width * image.height > MAX_FILE_SIDE**2:
        raise TooLargeError
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip and not scale
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return _scaled_down(np.asarray(image.convert("RGBA")), max_side)


def _transcode_ktx2(data: bytes) -> Image:
    try:
        import opengl_basisu
    except ImportError:  # it has no wheel for the newest Python
        raise UserError(NO_TRANSCODER) from None
    try:
        texture = opengl_basisu.Texture(data)
        if texture.width * texture.height > MAX_FILE_SIDE**2:
            raise TooLargeError
        return np.asarray(texture.transcode(opengl_basisu.Target.RGBA8).data, np.uint8)
    except opengl_basisu.UnsupportedError:
        raise UserError("it is a KTX2 file that holds neither ETC1S nor UASTC, as glTF requires.") from None


def _scaled_down(rgba: Image, max_side: int) -> Image:
    height, width = rgba.shape[:2]
    if max(width, height) <= max_side:
        return rgba
    # Unlike Pillow, OpenCV keeps the colour of transparent texels, which an opaque material shows.
    size = (min(width, max_side), min(height, max_side))
    return np.asarray(cv2.resize(rgba, size, interpolation=cv2.INTER_AREA), np.uint8)
