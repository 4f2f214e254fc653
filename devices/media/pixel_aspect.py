"""Stretches video whose pixels are not square as it is decoded, so that all later steps have square pixels."""

from fractions import Fraction

import av
import cv2
import numpy as np

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.devices.media.frames import MAX_PIXELS, MAX_SIDE
from nreal_observer.devices.media.tracks import fraction_of


def upright_pixel_aspect(track: av.VideoStream, frame: av.VideoFrame) -> Fraction:
    """Returns a pixel's width over its height, once the frame has been turned upright."""
    aspect = fraction_of(track.sample_aspect_ratio) or fraction_of(track.codec_context.sample_aspect_ratio)
    if aspect is None or aspect <= 0:
        return Fraction(1)
    return 1 / aspect if round(frame.rotation / 90) % 2 else aspect


def displayed_size(width: int, height: int, aspect: Fraction) -> tuple[int, int]:
    """Returns the size with square pixels. One side grows, so no detail is lost, unless that passes the size limit."""
    across, down = width * max(float(aspect), 1.0), height / min(float(aspect), 1.0)
    if across - width <= 1 and down - height <= 1:  # a tag that only makes up for rounding, as in 854x480
        return width, height
    scale = min(1, MAX_SIDE / max(across, down), (MAX_PIXELS / (across * down)) ** 0.5)
    return max(round(across * scale / 2) * 2, 2), max(round(down * scale / 2) * 2, 2)


def with_square_pixels(rgb: Image, aspect: Fraction) -> Image:
    height, width, _ = rgb.shape
    if aspect == 1 or (size := displayed_size(width, height, aspect)) == (width, height):
        return rgb
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_CUBIC), np.uint8)
