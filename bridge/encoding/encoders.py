"""Chooses and configures the H.264 encoders. FFmpeg lists hardware that is not there, so each one is tried first."""

import logging
import os
import threading
import time
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
from av.codec.context import Flags

from nreal_observer.bridge.encoding.yuv import tag_bt709, to_yuv

CHOICE_VARIABLE = "NREAL_OBSERVER_ENCODER"  # "software" leaves the hardware alone
KEY_FRAME_EVERY_S = 2
MAX_THREADS = 4
TRIAL_SIZE, TRIAL_FRAMES, MAX_HELD_FRAMES = (640, 360), 8, 3
TRIAL_RATE = Fraction(30)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Encoder:
    """An FFmpeg encoder's name and settings. `options` are spelled as the ffmpeg program takes them."""

    codec: str
    options: dict[str, str]
    bits_per_pixel: float = 0  # 0 for an encoder that aims at a quality, and not at a bit rate
    pixel_format: str = "yuv420p"

    @property
    def is_hardware(self) -> bool:
        return self.codec != "libx264"

    def options_for(self, size: tuple[int, int], rate: Fraction) -> dict[str, str]:
        """Returns all the codec options for video of this size and frame rate."""
        # No B-frames: they would need an edit list, which a file cut short by a kill does not have.
        options = {"g": str(max(int(KEY_FRAME_EVERY_S * rate), 1)), "bf": "0"}
        # `to_yuv` averages the colour of four pixels, and H.264 assumes the left two unless it is told.
        options["chroma_sample_location"] = "center"
        if self.bits_per_pixel:
            options["b"] = str(round(self.bits_per_pixel * size[0] * size[1] * rate))
        return options | self.options

    def ffmpeg_arguments(self, size: tuple[int, int], rate: Fraction) -> list[str]:
        options = {"c": self.codec, "pix_fmt": self.pixel_format} | self.options_for(size, rate)
        return [word for name, value in options.items() for word in (f"-{name}:v", value)]

    def open_context(self, context: av.VideoCodecContext, size: tuple[int, int], rate: Fraction) -> None:
        """Configures the codec context for this encoder, and opens it."""
        context.width, context.height = size
        context.pix_fmt = self.pixel_format
        context.time_base, context.framerate = 1 / rate, rate
        context.sample_aspect_ratio = Fraction(1)
        context.thread_type = "AUTO"
        context.options = {**self.options_for(size, rate)}
        tag_bt709(context)
        context.open()

    def new_context(self) -> av.VideoCodecContext:
        """Creates a codec context that belongs to no container. Its key frames carry their parameter sets."""
        context = av.CodecContext.create(self.codec, "w")
        assert isinstance(context, av.VideoCodecContext)
        return context


# No look-ahead, as frames held in the encoder would be lost to a kill.
SOFTWARE = Encoder(
    "libx264",
    {
        "preset": "ultrafast",
        "tune": "zerolatency",
        "crf": "20",
        "x264-params": "deblock=1:sliced-threads=1",
        "threads": str(min(os.cpu_count() or 1, MAX_THREADS)),
    },
)
HARDWARE = (
    Encoder("h264_videotoolbox", {"realtime": "1", "allow_sw": "0"}, 0.3),
    Encoder("h264_nvenc", {"preset": "p4", "tune": "ll", "zerolatency": "1", "delay": "0", "forced-idr": "1"}, 0.3),
    Encoder("h264_qsv", {"preset": "faster", "async_depth": "1", "forced_idr": "1"}, 0.3, "nv12"),
    Encoder("h264_amf", {"usage": "lowlatency", "async_depth": "1", "forced_idr": "1"}, 0.3, "nv12"),
    Encoder("h264_mf", {"hw_encoding": "1", "scenario": "camera_record"}, 0.3, "nv12"),
)
ENCODER_ERRORS = (av.FFmpegError, OSError, ValueError)

_search_lock = threading.Lock()


def best_encoder(rate: Fraction) -> Encoder:
    """Returns the encoder for a render. It buffers less than half a second.

    The number of threads changes the output's bytes, so it is the same on every machine.
    """
    threads, ahead = (3, min(int(rate / 4), 10)) if rate >= 15 else (1, 0)
    parameters = f"rc-lookahead={ahead}:sync-lookahead=0:sliced-threads=0:force-cfr=1"
    return Encoder("libx264", {"preset": "faster", "crf": "14", "x264-params": parameters, "threads": str(threads)})


def live_encoder() -> Encoder:
    """Returns the encoder for live video: hardware if any works, or else x264.

    The first call may take a second where there is a GPU, so make it before a recording needs the answer.
    """
    with _search_lock:
        return SOFTWARE if os.environ.get(CHOICE_VARIABLE, "").lower() == "software" else _first_that_works()


@cache
def _first_that_works() -> Encoder:
    chosen = next((encoder for encoder in HARDWARE if works(encoder)), SOFTWARE)
    logger.info("The live encoder is %s", chosen.codec)
    return chosen


def works(encoder: Encoder) -> bool:
    """Tests that the encoder gives a header, outputs frames promptly and in order, and that they decode correctly."""
    if encoder.codec not in av.codecs_available:
        return False
    try:
        context = encoder.new_context()
        context.flags |= Flags.global_header
        encoder.open_context(context, TRIAL_SIZE, TRIAL_RATE)
        if not (header := context.extradata):  # an MP4 needs it at once, and some of Media Foundation's never give it
            return False
        packets, sent = [], []
        for index in range(TRIAL_FRAMES):
            rgb = np.full((TRIAL_SIZE[1], TRIAL_SIZE[0], 3), (200, 60, 30), np.uint8)
            rgb[:, : 64 * index] = (30, 90, 220)
            frame = to_yuv(rgb, TRIAL_SIZE)
            frame.pts = index
            sent.append(frame.to_ndarray())
            packets += context.encode(frame)
            if len(packets) <= index:  # VideoToolbox works in the background, so it needs the time that a camera gives
                time.sleep(float(1 / TRIAL_RATE))
        if len(packets) < TRIAL_FRAMES - MAX_HELD_FRAMES:
            return False
        packets += context.encode(None)
        decoder = av.CodecContext.create("h264", "r")
        decoder.extradata = header
        decoded = [
            frame.to_ndarray(format="yuv420p") for packet in [*packets, None] for frame in decoder.decode(packet)
        ]
        in_order = [packet.pts for packet in packets] == list(range(TRIAL_FRAMES))
        return in_order and all(cv2.PSNR(ours, theirs) > 30 for ours, theirs in zip(sent, decoded, strict=True))
    except Exception as error:  # a driver may fail in any way, and x264 is always there instead
        is_expected = isinstance(error, ENCODER_ERRORS)
        logger.info("The encoder %s does not work here: %s", encoder.codec, error, exc_info=not is_expected)
        return False
