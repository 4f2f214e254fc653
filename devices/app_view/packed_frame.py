"""Reads the video frame into which the shim packs a layer's colour, alpha, depth and number.

docs/reference/app-view-protocol.md has the layout. Nobody has seen what NRSDK's encoder does to row order, range and
colour matrix, so all three are measured from reference cells in each frame.
"""

import binascii
from dataclasses import dataclass

import av
import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.devices.app_view.layers import LayerImage
from nreal_observer.devices.shim.frames import MalformedError

MAX_WIDTH, MAX_HEIGHT = 1920, 2448
DEPTH_STEP = 4  # colour pixels across one depth pixel
STAMP_COLUMNS, STAMP_ROWS = 16, 4
FARTHEST = 25.6  # metres
RINGING_LEVELS = 14
MARGIN = 8  # pixels around those that are visibly lit. A faint blue has almost no luma, but lies beside some
BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)  # the shares of red and of blue in luma

_LEVELS = np.arange(256, dtype=np.float32)
# Compression noise must make neither a solid surface translucent, nor additive light or black areas dark.
_STEADY_ALPHA = np.select([_LEVELS <= 5, _LEVELS >= 250], [0, 255], _LEVELS).astype(np.uint8)
_MAX_ALPHA_BY_BRIGHTNESS = (8 * (_LEVELS - 8)).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class _Stamp:
    number: int
    black: float
    white: float
    luma_shares: tuple[float, float]


def unpack(frame: av.VideoFrame) -> tuple[int, LayerImage]:
    """Returns a frame's layer number and pixels. Raises MalformedError if it is not a packed frame."""
    if frame.width % 64 or frame.height % 144 or frame.width > MAX_WIDTH or frame.height > MAX_HEIGHT:
        raise MalformedError(f"a picture of {frame.width}x{frame.height} is not the size of a layer")
    if frame.format.name not in ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p"):
        raise MalformedError(f"a picture has the pixel format {frame.format.name}")
    planes = [
        np.frombuffer(memoryview(one), np.uint8).reshape(-1, one.line_size)[: one.height, : one.width]
        for one in frame.planes
    ]
    if stamp := _read_stamp(planes[0]):
        return stamp.number, _image_of(planes, stamp)
    if stamp := _read_stamp(planes[0][::-1]):
        return stamp.number, _image_of([np.ascontiguousarray(plane[::-1]) for plane in planes], stamp)
    raise MalformedError("a picture has no layer number")


def _read_stamp(luma: Image) -> _Stamp | None:
    height, width = luma.shape
    cells = luma[height * 8 // 9 :, width // 4 :].reshape(STAMP_ROWS, height // 36, STAMP_COLUMNS, -1)
    rows, columns = (slice(side // 4, side - side // 4) for side in cells.shape[1::2])
    levels = cells[:, rows, :, columns].mean(axis=(1, 3))
    black, white, red = (float(levels[0, first : first + 4].mean()) for first in (0, 4, 8))
    data = np.packbits(levels[1:] > (black + white) / 2).tobytes()
    if white - black < 128 or binascii.crc_hqx(data[:4], 0xFFFF) != int.from_bytes(data[4:]):
        return None
    luma_shares = min((BT601, BT709), key=lambda shares: abs(shares[0] - (red - black) / (white - black)))
    return _Stamp(int.from_bytes(data[:4]), *((0, 255) if white - black > 237 else (16, 235)), luma_shares)


def _image_of(planes: list[Image], stamp: _Stamp) -> LayerImage:
    luma = planes[0]
    width, height = luma.shape[1], luma.shape[0] * 4 // 9
    levels = ((_LEVELS - stamp.black) * (255 / (stamp.white - stamp.black))).clip(0, 255)
    depth = _depth_of(luma[2 * height :, : width // DEPTH_STEP], levels)
    x, y, across, down = cv2.boundingRect(cv2.threshold(luma[:height], stamp.black + 1, 255, cv2.THRESH_BINARY)[1])
    if not across:
        return LayerImage((width, height), 0, 0, np.zeros((0, 0, 4), np.uint8), depth)
    left, top = (max(start - MARGIN, 0) & ~3 for start in (x, y))  # so that it cuts no chroma or depth sample
    right, bottom = (min(end + MARGIN, side) & ~3 for end, side in ((x + across, width), (y + down, height)))
    step_y, step_x = (whole // part for whole, part in zip(luma.shape, planes[1].shape, strict=True))
    chroma = [
        cv2.resize(
            plane[top // step_y : bottom // step_y, left // step_x : right // step_x], None, fx=step_x, fy=step_y
        )
        for plane in planes[1:]
    ]
    red, green, blue = cv2.split(
        cv2.transform(cv2.merge([luma[top:bottom, left:right], *chroma]), _rgb_from_yuv(stamp))
    )
    alpha = cv2.LUT(luma[height + top : height + bottom, left:right], levels.round().astype(np.uint8))
    return LayerImage((width, height), left, top, clear_where_black(red, green, blue, alpha), depth)


def clear_where_black(red: MatLike, green: MatLike, blue: MatLike, alpha: MatLike) -> Image:
    """Merges decoded channels into RGBA. The glasses cannot show black, so a dark colour is given less alpha."""
    brightness = cv2.max(cv2.max(red, green), blue)
    alpha = cv2.min(cv2.LUT(alpha, _STEADY_ALPHA), cv2.LUT(brightness, _MAX_ALPHA_BY_BRIGHTNESS))
    return np.asarray(cv2.merge([red, green, blue, alpha]), np.uint8)


def _depth_of(codes: Image, levels: NDArray[np.float32]) -> NDArray[np.float32]:
    """The outermost pixel of each surface is dropped, as compression spoils it. The shim has added one for that."""
    grey = cv2.LUT(codes, levels)
    is_known = cv2.erode(cv2.medianBlur((grey > 20).view(np.uint8), 3), np.ones((3, 3), np.uint8))
    depth = np.zeros(codes.shape, np.float32)
    x, y, width, height = cv2.boundingRect(is_known)
    if width:
        # Compression rings by several levels beside an edge, and each level is 2.2% of the distance.
        area = np.s_[max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2]
        smooth = cv2.bilateralFilter(np.ascontiguousarray(grey[area]), 5, RINGING_LEVELS, 3)
        depth[area] = 2 * FARTHEST * np.exp2(smooth * (-8 / 255)) * is_known[area]
    return depth


def _rgb_from_yuv(stamp: _Stamp) -> NDArray[np.float64]:
    """Returns the 3x4 affine matrix from 8-bit YUV to 8-bit RGB."""
    red, blue = stamp.luma_shares
    green, luma_gain = 1 - red - blue, 255 / (stamp.white - stamp.black)
    chroma_gain = 255 / 224 if stamp.black else 1.0
    from_v, from_u = 2 * (1 - red), 2 * (1 - blue)
    matrix = np.array([[1, 0, from_v], [1, -blue * from_u / green, -red * from_v / green], [1, from_u, 0]])
    matrix *= (luma_gain, chroma_gain, chroma_gain)
    return np.column_stack([matrix, -matrix @ (stamp.black, 128, 128)])
