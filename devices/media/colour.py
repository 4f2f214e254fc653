"""Converts a decoded frame to 8-bit BT.709 RGB, by its own colour tags."""

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.devices.media.tone_map import BT709, needs_tone_map, planes_of, tone_mapped, yuv_from_rgb

# FFmpeg has a path for these that is ten times quicker than its general one, and within two levels of it.
QUICK_FORMATS = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p"}
BT709_MATRIX, UNSPECIFIED = 1, 2  # codes for a frame's matrix
CAREFUL = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_RGB_FROM_YUV = np.linalg.inv(yuv_from_rgb(BT709)) * 255 / (219, 224, 224)
RGB_FROM_CODES = np.column_stack([_RGB_FROM_YUV, -_RGB_FROM_YUV @ (16, 128, 128)])


def is_untagged_hd(frame: av.VideoFrame) -> bool:
    """True for HD video with no colour tag, which players read as BT.709 but FFmpeg reads as BT.601.

    The sizes are mpv's. JPEG is always tagged BT.601.
    """
    is_hd = frame.width >= 1280 or frame.height > 576
    return frame.colorspace == UNSPECIFIED and is_hd and not frame.format.is_rgb and not needs_tone_map(frame)


def is_plain_bt709(frame: av.VideoFrame) -> bool:
    """True for the format that we encode in: 8-bit 4:2:0, in limited-range BT.709."""
    is_ours = frame.format.name == "yuv420p" and frame.colorspace == BT709_MATRIX
    return is_ours and frame.color_range != ColorRange.JPEG and not needs_tone_map(frame)


def accurate_rgb_of(frame: av.VideoFrame, reformatter: VideoReformatter) -> Image:
    """Like `rgb_of`, but exact for video that we stored. FFmpeg's quick path is a level too dark, which adds up."""
    if not is_plain_bt709(frame) or frame.color_range != ColorRange.MPEG:
        return rgb_of(frame, reformatter)
    y, *colours = planes_of(frame, np.dtype(np.uint8))
    codes = cv2.merge([y, *(cv2.resize(plane, y.shape[::-1]) for plane in colours)])
    return np.asarray(cv2.transform(codes, RGB_FROM_CODES), np.uint8)


def rgb_of(frame: av.VideoFrame, reformatter: VideoReformatter) -> Image:
    """Returns the frame as a new, contiguous RGB image, which the caller may draw on. HDR is tone-mapped."""
    if needs_tone_map(frame):
        width, height = frame.width, frame.height
        return np.ascontiguousarray(rgb_of(tone_mapped(frame), reformatter)[:height, :width])
    is_quick = frame.format.name in QUICK_FORMATS and not frame.height % 2 and not frame.width % 2
    converted = reformatter.reformat(
        frame,
        format="rgb24",
        src_color_range=frame.color_range,
        interpolation=Interpolation.BILINEAR if is_quick else CAREFUL,
        threads=1,
    )
    rgb = converted.to_ndarray()
    # A frame that was RGB already is still the decoder's, and later frames may build on it.
    return np.ascontiguousarray(rgb.copy() if converted is frame else rgb, dtype=np.uint8)
