"""A finished picture that knows where it was drawn on, so that only those parts need converting to YUV."""

from collections.abc import Sequence
from dataclasses import dataclass

import av
import cv2
import numpy as np

from nreal_observer.bridge.encoding.yuv import empty_planes, fill_planes, frame_of, to_yuv
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.devices.media.colour import is_plain_bt709
from nreal_observer.devices.media.frames import CameraFrame
from nreal_observer.devices.media.tone_map import planes_of

MAX_DRAWN_SHARE = 0.6  # of the picture. With more, converting all of it is quicker


@dataclass(frozen=True, kw_only=True)
class DrawnFrame(CameraFrame):
    """Its RGB pixels are a decoder's frame, with layers and shadows blended onto it."""

    decoded: av.VideoFrame
    drawn: Sequence[tuple[Rectangle, Image]]  # each layer's RGBA or shadow's darkness, which is 0 where it did nothing


def yuv_of(frame: CameraFrame, size: tuple[int, int]) -> av.VideoFrame:
    """Returns a frame for an encoder. Wherever nothing was drawn, it has the very pixels that the camera gave."""
    if not (isinstance(frame, DrawnFrame) and frame.size == size and is_plain_bt709(frame.decoded)):
        return to_yuv(frame.rgb, size)
    if sum(area.size[0] * area.size[1] for area, _ in frame.drawn) > MAX_DRAWN_SHARE * size[0] * size[1]:
        return to_yuv(frame.rgb, size)
    packed, planes = empty_planes(size)
    for plane, source in zip(planes, planes_of(frame.decoded, np.dtype(np.uint8)), strict=True):
        plane[:] = source
    for area, pixels in frame.drawn:
        even = Rectangle(area.left & ~1, area.top & ~1, area.right + 1 & ~1, area.bottom + 1 & ~1)
        halved = Rectangle(*(side // 2 for side in even))
        _, (y, u, v) = empty_planes(even.size)
        fill_planes(frame.rgb[even.slices], (y, u, v))
        # The way through RGB makes Y a level darker and clips very bright colours, which would show as a box.
        is_drawn = np.zeros(y.shape, bool)
        np.not_equal(pixels.view(np.uint32)[..., 0] if pixels.ndim == 3 else pixels, 0, is_drawn[area.slices_in(even)])
        cv2.copyTo(y, is_drawn.view(np.uint8), planes[0][even.slices])
        is_block_drawn = (is_drawn[::2] | is_drawn[1::2]).view(np.uint16) != 0  # any of its 2 by 2 pixels
        for colour, plane in ((u, planes[1]), (v, planes[2])):
            cv2.copyTo(colour, is_block_drawn.view(np.uint8), plane[halved.slices])
    return frame_of(packed)
