"""Converts RGB images to the YUV frames that encoders take."""

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.devices.media.tone_map import BT709 as BT709_SHARES
from nreal_observer.devices.media.tone_map import yuv_from_rgb

BT709 = 1  # FFmpeg's code for BT.709: its primaries, its transfer curve and its matrix alike
CODES_FROM_RGB = np.column_stack([yuv_from_rgb(BT709_SHARES) * [[219], [224], [224]] / 255, (16, 128, 128)])

Planes = tuple[Image, Image, Image]


def even_size(width: int, height: int) -> tuple[int, int]:
    """Rounds a size down to even sides, which 4:2:0 needs."""
    return max(width // 2 * 2, 2), max(height // 2 * 2, 2)


def tag_bt709(tagged: av.VideoFrame | av.VideoCodecContext) -> None:
    tagged.color_primaries = tagged.color_trc = tagged.colorspace = BT709
    tagged.color_range = ColorRange.MPEG


def to_yuv(rgb: Image, size: tuple[int, int]) -> av.VideoFrame:
    """Converts to limited-range BT.709 4:2:0 at an even size. OpenCV does it in less than half of FFmpeg's time."""
    packed, planes = empty_planes(size)
    fill_planes(fitted(rgb, size), planes)
    return frame_of(packed)


def empty_planes(size: tuple[int, int]) -> tuple[Image, Planes]:
    """Returns the memory for a frame, and its Y, U and V planes in that memory."""
    width, height = size
    packed = np.empty((height * 3 // 2, width), np.uint8)
    u, v = packed[height:].reshape(2, height // 2, width // 2)
    return packed, (packed[:height], u, v)


def fill_planes(rgb: Image, planes: Planes) -> None:
    y, u, v = planes
    _, whole_u, whole_v = cv2.split(cv2.transform(rgb, CODES_FROM_RGB), [y, *np.empty((2, *y.shape), np.uint8)])
    cv2.resize(whole_u, u.shape[::-1], u, interpolation=cv2.INTER_AREA)
    cv2.resize(whole_v, v.shape[::-1], v, interpolation=cv2.INTER_AREA)


def frame_of(packed: Image) -> av.VideoFrame:
    frame = av.VideoFrame.from_numpy_buffer(packed, format="yuv420p")
    tag_bt709(frame)
    return frame


def fitted(rgb: Image, size: tuple[int, int]) -> Image:
    """Returns the image at this size. An odd last row or column is cut off; any other size is letterboxed."""
    width, height = size
    if 0 <= rgb.shape[1] - width <= 1 and 0 <= rgb.shape[0] - height <= 1:
        return np.ascontiguousarray(rgb[:height, :width])
    scale = min(width / rgb.shape[1], height / rgb.shape[0])
    inner_width, inner_height = max(round(rgb.shape[1] * scale), 1), max(round(rgb.shape[0] * scale), 1)
    left, top = (width - inner_width) // 2, (height - inner_height) // 2
    canvas = np.zeros((height, width, *rgb.shape[2:]), np.uint8)
    # Averaging by area is several times slower, and only needed where bilinear would skip pixels.
    method = cv2.INTER_AREA if scale <= 0.5 else cv2.INTER_LINEAR
    scaled = cv2.resize(rgb, (inner_width, inner_height), interpolation=method)
    canvas[top : top + inner_height, left : left + inner_width] = scaled
    return canvas
