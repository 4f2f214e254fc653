"""A decoded frame as 8-bit BT.709 RGB, by its own colour tags."""

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from numpy.typing import NDArray

from nreal_observer.devices.cameras.tone_map import needs_tone_map, tone_mapped

# FFmpeg has a path for these that is ten times quicker than its general one, and within two levels of it.
QUICK_FORMATS = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p"}
CAREFUL = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


def rgb_of(frame: av.VideoFrame, reformatter: VideoReformatter) -> NDArray[np.uint8]:
    """Contiguous, and the caller's to draw on."""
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
