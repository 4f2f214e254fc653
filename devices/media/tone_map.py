"""Converts HDR (HLG and PQ) and wide-gamut frames to ordinary BT.709 frames.

The curves and the reference white are those of ITU-R BT.2100 and BT.2408. Colour is stored at half the size, so it is
mapped at half the size; the detail in brightness is then put back through the curve that greys follow.
"""

from dataclasses import dataclass
from functools import cache

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from nreal_observer.calibration.base.arrays import Floats

WHITE_NITS, HLG_PEAK_NITS, HLG_GAMMA = 203, 1000, 1.2
KNEE = 0.6  # of reference white; anything darker is left as it is
DISPLAY_GAMMA = 2.4
BAND_ROWS = 64  # rows at a time, which stay in the processor's cache
STEPS = 4095  # the largest index of the look-up tables
BRIGHTEST = 8.0  # times reference white; the shoulder is flat by then

BT709, BT2020 = (0.2126, 0.0722), (0.2627, 0.0593)  # the luma coefficients of red and of blue
LUMA_COEFFICIENTS = {
    1: BT709,
    5: (0.299, 0.114),
    6: (0.299, 0.114),
}  # by the code of a frame's matrix; otherwise BT.2020's
BT709_FROM: dict[int, tuple[tuple[float, float, float], ...]] = {
    ColorPrimaries.BT2020: ((1.6605, -0.5876, -0.0729), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1188)),
    ColorPrimaries.SMPTE432: ((1.2249, -0.2249, 0), (-0.0421, 1.0421, 0), (-0.0196, -0.0786, 1.0982)),
}
HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def needs_tone_map(frame: av.VideoFrame) -> bool:
    return frame.format.name.startswith(("yuv", "p01", "nv")) and (
        frame.color_trc in HDR or frame.color_primaries in BT709_FROM
    )


def tone_mapped(frame: av.VideoFrame) -> av.VideoFrame:
    """Returns the frame as 8-bit, full-range BT.709. An odd size gains a row or column."""
    is_full = frame.color_range == ColorRange.JPEG
    mapping = _mapping(frame.color_trc, frame.color_primaries, frame.colorspace, is_full)
    y, u, v = planes_of(frame.reformat(format="yuv420p10le", threads=1), np.dtype("<u2"))
    rows, columns = u.shape
    if y.shape != (2 * rows, 2 * columns):
        y = np.pad(y, ((0, frame.height % 2), (0, frame.width % 2)), "edge")
    packed = np.empty((3 * rows, 2 * columns), np.uint8)
    new_y, (new_u, new_v) = packed[: 2 * rows], packed[2 * rows :].reshape(2, rows, columns)
    for top in range(0, rows, BAND_ROWS // 2):
        half, whole = slice(top, top + BAND_ROWS // 2), slice(2 * top, 2 * top + BAND_ROWS)
        new_y[whole], new_u[half], new_v[half] = mapping.map_band(y[whole], u[half], v[half])
    mapped = av.VideoFrame.from_numpy_buffer(packed, format="yuv420p")
    mapped.colorspace, mapped.color_range = 1, ColorRange.JPEG
    return mapped


def planes_of(frame: av.VideoFrame, sample: np.dtype) -> list[np.ndarray]:
    """Returns views of the frame's planes, without their padding."""
    padded = (np.frombuffer(memoryview(plane), sample).reshape(plane.height, -1) for plane in frame.planes)
    return [rows[:, : plane.width] for rows, plane in zip(padded, frame.planes, strict=True)]


def yuv_from_rgb(luma_coefficients: tuple[float, float]) -> Floats:
    """Returns the matrix for these luma coefficients. Y runs from 0 to 1, and U and V from -0.5 to 0.5."""
    red, blue = luma_coefficients
    y = np.array([red, 1 - red - blue, blue])
    return np.array([y, ((0, 0, 1) - y) / (2 - 2 * blue), ((1, 0, 0) - y) / (2 - 2 * red)])


LUMINANCE = yuv_from_rgb(BT2020)  # only the first row is needed, but OpenCV is quickest with three


@dataclass
class _Mapping:
    """The matrices and look-up tables that tone-map one kind of video."""

    signal_from_codes: np.ndarray
    light: np.ndarray  # a table, indexed by the signal
    is_hlg: bool
    gamut: np.ndarray
    display: np.ndarray  # a table, indexed by the square root of light, so that its steps are where the eye sees them
    codes_from_display: np.ndarray

    def __post_init__(self) -> None:
        greys = np.full((1, 1024, 3), 512, np.uint16)
        greys[..., 0] = np.arange(1024)
        self._grey = self._colours(greys)[0, :, 0].copy()

    def map_band(self, y: np.ndarray, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        coarse: np.ndarray = cv2.resize(y, u.shape[::-1], interpolation=cv2.INTER_AREA)
        new_y, new_u, new_v = cv2.split(self._colours(cv2.merge([coarse, u, v])))
        lift = cv2.subtract(new_y, self._grey.take(coarse, mode="clip"), dtype=cv2.CV_16S)
        lift = cv2.resize(lift, y.shape[::-1], interpolation=cv2.INTER_NEAREST)
        return cv2.add(self._grey.take(y, mode="clip"), lift, dtype=cv2.CV_8U), new_u, new_v

    def _colours(self, codes: np.ndarray) -> np.ndarray:
        signal = cv2.transform(codes.astype(np.float32), self.signal_from_codes).astype(np.int32)
        light = self.light.take(signal, mode="clip")
        if self.is_hlg:  # HLG stores the scene's light, which a display shows with more contrast
            gain = np.power(cv2.transform(light, LUMINANCE)[..., 0] + 1e-9, HLG_GAMMA - 1)
            light = cv2.multiply(light, cv2.merge([gain] * 3))
        light = cv2.threshold(cv2.transform(light, self.gamut), 0, 0, cv2.THRESH_TOZERO)[1]
        return cv2.transform(self.display.take(cv2.sqrt(light).astype(np.int32), mode="clip"), self.codes_from_display)


@cache
def _mapping(curve: int, primaries: int, matrix: int, is_full: bool) -> _Mapping:
    black, spans = ((0, 512, 512), (1023,) * 3) if is_full else ((64, 512, 512), (876, 896, 896))
    to_signal = STEPS * np.linalg.inv(yuv_from_rgb(LUMA_COEFFICIENTS.get(matrix, BT2020))) / spans
    signal = np.linspace(0, 1, STEPS + 1)
    is_hlg = curve == ColorTrc.ARIB_STD_B67
    if curve == ColorTrc.SMPTE2084:
        root = signal ** (1 / 78.84375)
        light = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
        brightness = 10_000 / WHITE_NITS
    elif is_hlg:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        brightness = HLG_PEAK_NITS / WHITE_NITS
    else:
        light, brightness = signal**DISPLAY_GAMMA, 1.0
    if primaries == ColorPrimaries.UNSPECIFIED:
        primaries = ColorPrimaries.BT2020
    gamut = np.array(BT709_FROM.get(primaries, np.eye(3))) * brightness * STEPS**2 / BRIGHTEST
    display = ((np.arange(STEPS + 1) + 0.5) / STEPS) ** 2 * BRIGHTEST
    if curve in HDR:
        over = np.maximum(display - KNEE, 0) / (1 - KNEE)
        display = np.minimum(display, KNEE) + (1 - KNEE) * over / np.hypot(1, over)
    display[0] = 0
    return _Mapping(
        np.column_stack([to_signal, 0.5 - to_signal @ black]),
        light.astype(np.float32),
        is_hlg,
        gamut,
        np.rint(255 * np.minimum(display, 1) ** (1 / DISPLAY_GAMMA)).astype(np.uint8),
        np.column_stack([yuv_from_rgb(BT709), (0, 128, 128)]),
    )
