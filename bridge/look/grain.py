"""Measures a camera's noise, and adds the same to the content."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.imaging.layer import Layer
from nreal_observer.calibration.base.arrays import Floats, Image

BLOCK, MAX_BLOCKS = 16, 1500
FLATTEST = 0.015  # the share of the blocks that is surely flat
FLAT_RATIO, FLAT_MARGIN = 1.5, 0.4  # a block that varies little more than those is flat too
MAX_SCATTER = 1.15  # of the blocks' sigmas, where there is only noise
UNCLIPPED = (14, 241)  # levels; beyond them, clipping removes noise
MIN_BLOCKS = 20
MIN_SIGMA, MAX_SIGMA = 0.4, 12.0  # levels; less is rounding, and more is a texture
MAX_CORRELATION = 0.9
TILE = 256
RGB_FROM_YCRCB = np.array([[1, 1.403, 0], [1, -0.714, -0.344], [1, 0, 1.773]])


@dataclass(frozen=True)
class Noise:
    """Gaussian noise in one channel."""

    sigma: float = 0.0  # in levels of 255
    size_px: float = 0.0  # the sigma of the blur that makes it out of white noise

    def scaled(self, factor: float) -> "Noise":
        """Returns the noise once its picture is resized. Enlarging makes it coarser, and reducing averages it."""
        own = math.hypot(self.size_px, 0.4)
        if factor >= 1:
            return replace(self, size_px=math.sqrt((factor * own) ** 2 - 0.4**2))
        return Noise(self.sigma * factor * own / math.hypot(factor * self.size_px, 0.4), factor * self.size_px)


@dataclass(frozen=True)
class Grain:
    """A camera's noise, as it is after compression."""

    luma: Noise = Noise()
    chroma: Noise = Noise()

    def scaled(self, factor: float) -> "Grain":
        return self if factor == 1 or self == Grain() else Grain(self.luma.scaled(factor), self.chroma.scaled(factor))

    def add_to(self, layer: Layer, seed: int) -> None:
        """Adds noise in place, as far as the layer hides the picture's own."""
        if not (self.luma.sigma or self.chroma.sigma):
            return
        (width, height), (x, y) = layer.area.size, np.random.default_rng(seed).integers(TILE, size=2)
        left, top = (layer.area.left + x) % TILE, (layer.area.top + y) % TILE
        rows, right = np.roll(_tile_of(self), -top, axis=0)[:height], max(left + width - TILE, 0)
        noise = cv2.copyMakeBorder(rows, 0, 0, 0, right, cv2.BORDER_WRAP)[:, left : left + width]
        for strip in np.split(layer.rgba, range(TILE, height, TILE)):  # noise for all of a layer would take 30 MB
            alpha = cv2.merge([cv2.extractChannel(strip, 3)] * 4)
            shown = cv2.multiply(noise[: len(strip)], alpha, scale=1 / 255, dtype=cv2.CV_8S)
            strip[:] = cv2.add(strip, shown, dtype=cv2.CV_8U)


def measure_grain(rgb: Image, later: Image) -> Grain | None:
    """Measures the noise in a frame's flattest blocks. Returns None if too few can show it.

    A fine texture looks like noise. Where the camera is still, the change to a later frame tells them apart.
    """
    first, second = _blocks(rgb), _blocks(later)
    levels = first[:, 0].mean(axis=1)
    is_usable = (levels > UNCLIPPED[0]) & (levels < UNCLIPPED[1])
    if is_usable.sum() < MIN_BLOCKS or np.array_equal(first, second):
        return None
    estimates = (_flattest(blocks[is_usable]) for blocks in (first, (second - first) / math.sqrt(2)))
    return min(estimates, key=lambda grain: grain.luma.sigma)


def typical_grain(measured: list[Grain]) -> Grain:
    """Returns the median of several frames' grain."""

    def median(noises: list[Noise]) -> Noise:
        sigma, size_px = np.median([(one.sigma, one.size_px) for one in noises] or [(0, 0)], axis=0).tolist()
        return Noise(min(sigma, MAX_SIGMA), size_px) if sigma >= MIN_SIGMA else Noise()

    return Grain(median([one.luma for one in measured]), median([one.chroma for one in measured]))


def _blocks(rgb: Image) -> NDArray[np.float32]:
    """Returns evenly spread blocks of a picture as YCrCb, by block, channel and pixel."""
    rows, columns = rgb.shape[0] // BLOCK, rgb.shape[1] // BLOCK
    step = max(math.ceil(math.sqrt(rows * columns / MAX_BLOCKS)), 1)
    grid = rgb[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK, 3)[::step, :, ::step]
    pixels = grid.transpose(0, 2, 4, 1, 3).reshape(-1, 3, BLOCK * BLOCK).astype(np.float32)
    return np.asarray(np.einsum("ij,bjp->bip", np.linalg.inv(RGB_FROM_YCRCB).astype(np.float32), pixels))


def _flattest(blocks: NDArray[np.floating]) -> Grain:
    sigmas = _without_shading(blocks[:, 0]).std(axis=1)
    is_flat = sigmas <= FLAT_RATIO * np.quantile(sigmas, FLATTEST) + FLAT_MARGIN
    is_flat &= sigmas <= MAX_SCATTER * np.median(sigmas[is_flat])  # the others hold a faint edge
    flat = _without_shading(blocks[is_flat]).reshape(-1, 3, BLOCK, BLOCK)
    return Grain(_noise_in(flat[:, :1]), _noise_in(flat[:, 1:]))


def _without_shading(blocks: NDArray[np.floating]) -> NDArray[np.floating]:
    """Takes from each block the quadratic surface that fits it best."""
    x, y = np.indices((BLOCK, BLOCK)).reshape(2, -1) - (BLOCK - 1) / 2
    terms = np.array([np.ones_like(x), x, y, x * y, x * x - np.mean(x * x), y * y - np.mean(y * y)])  # orthogonal
    basis = (terms / np.linalg.norm(terms, axis=1, keepdims=True)).astype(np.float32)
    return np.asarray(blocks - np.einsum("...t,tp->...p", np.einsum("...p,tp->...t", blocks, basis), basis))


def _noise_in(residuals: NDArray[np.floating]) -> Noise:
    variance = float(np.mean(residuals**2))
    across, down = residuals[..., 1:] * residuals[..., :-1], residuals[..., 1:, :] * residuals[..., :-1, :]
    correlation = min(float(across.mean() + down.mean()) / 2 / max(variance, 1e-9), MAX_CORRELATION)
    return Noise(math.sqrt(variance), 0.5 / math.sqrt(-math.log(correlation)) if correlation > 0.05 else 0.0)


@lru_cache(maxsize=8)
def _tile_of(grain: Grain) -> NDArray[np.float32]:
    """Returns noise that repeats without a seam, as RGB and an empty fourth channel."""
    random = np.random.default_rng(0)

    def channel(noise: Noise) -> Floats:
        squares = np.fft.fftfreq(TILE)[:, None] ** 2 + np.fft.rfftfreq(TILE) ** 2
        spectrum = np.fft.rfft2(random.standard_normal((TILE, TILE)))
        values = np.fft.irfft2(spectrum * np.exp(-2 * (math.pi * noise.size_px) ** 2 * squares))
        return np.asarray((values - values.mean()) * noise.sigma / values.std())

    rgb = np.dstack([channel(noise) for noise in (grain.luma, grain.chroma, grain.chroma)]) @ RGB_FROM_YCRCB.T
    return np.dstack([rgb, np.zeros((TILE, TILE))]).astype(np.float32)
