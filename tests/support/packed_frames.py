"""Packs and compresses layers as the protocol's page describes it, with none of the product's code."""

import io
from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image


def crc16(data):
    crc = 0xFFFF
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ 0x1021 * (crc >> 15)) & 0xFFFF
    return crc


def packed(number, rgba, depth=None):
    """Returns the RGB picture for premultiplied pixels and their depth in metres, which is 0 where there is none."""
    height, width = rgba.shape[:2]
    picture = np.zeros((height * 9 // 4, width, 3), np.uint8)
    picture[:height], picture[height : 2 * height] = rgba[..., :3], rgba[..., 3:]
    if depth is not None:
        coarse = depth[2::4, 2::4]
        grey = ((1 + np.log2(25.6 / np.maximum(coarse, 1e-3))) / 8).clip(1 / 8, 1) * (coarse > 0)
        picture[2 * height :, : width // 4] = cv2.dilate((255 * grey).round(), np.ones((3, 3)))[..., None]
    data = number.to_bytes(4)
    cells = np.zeros((4, 16, 3), np.uint8)
    cells[0, 4:8], cells[0, 8:12] = 255, (255, 0, 0)
    cells[1:] = 255 * np.unpackbits(np.frombuffer(data + crc16(data).to_bytes(2), np.uint8)).reshape(3, 16, 1)
    picture[2 * height :, width // 4 :] = cells.repeat(height // 16, axis=0).repeat(width * 3 // 64, axis=1)
    return picture


def as_jpeg(picture, quality=85, subsampling="4:2:0"):
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=subsampling)
    return file.getvalue()


def as_h264(pictures, matrix=Colorspace.ITU601, color_range=ColorRange.MPEG, key_every=30):
    """Yields one access unit for each picture. The stream names neither its matrix nor its range."""
    encoder = None
    for index, picture in enumerate(pictures):
        if encoder is None:
            encoder = av.CodecContext.create("libx264", "w")
            encoder.height, encoder.width = picture.shape[:2]
            encoder.pix_fmt, encoder.time_base, encoder.gop_size = "yuv420p", Fraction(1, 30), key_every
            encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "18", "threads": "1"}
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
        frame = frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=color_range)
        frame = av.VideoFrame.from_ndarray(frame.to_ndarray(), "yuv420p")  # this copy has no colour tags
        frame.pts = index
        yield from map(bytes, encoder.encode(frame))
