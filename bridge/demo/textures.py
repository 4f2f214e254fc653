"""Procedural textures, so that the demo needs no download."""

from itertools import pairwise

import cv2
import numpy as np

from nreal_observer.bridge.models.model import Texture
from nreal_observer.calibration.base.arrays import Floats


def noise(seed: int, size: tuple[int, int], cells: tuple[int, int], octaves: int = 4) -> Floats:
    """Returns fractal noise about zero, `size` pixels and `cells` features across and down. It tiles sideways."""
    generator = np.random.default_rng(seed)
    total = np.zeros(size[::-1])
    for octave in range(octaves):
        columns, rows = (min(count << octave, side) for count, side in zip(cells, size, strict=True))
        grid = np.tile(generator.normal(size=(rows, columns)).astype(np.float32), 3)
        smooth = cv2.resize(grid, (3 * size[0], size[1]), interpolation=cv2.INTER_CUBIC)
        total += smooth[:, size[0] : 2 * size[0]] * 0.55**octave
    return total


def texture(rgb: Floats) -> Texture:
    rgba = np.dstack([rgb, np.full(rgb.shape[:2], 255)])
    return Texture(rgba.clip(0, 255).astype(np.uint8), repeats=(False, False))


def ramp(levels: Floats, stops: dict[float, tuple[int, int, int]]) -> Floats:
    """Maps each level to a colour, by interpolating between the stops."""
    return np.stack([np.interp(levels, list(stops), channel) for channel in zip(*stops.values(), strict=True)], axis=-1)


def planks(seed: int, size: tuple[int, int], count: int, color: tuple[int, int, int]) -> Floats:
    """Returns wooden boards that run from left to right."""
    generator = np.random.default_rng(seed)
    shade = 1 + 0.045 * noise(seed, size, (4, size[1] // 6), 3)
    edges = np.linspace(0, size[1], count + 1).astype(int)
    for top, bottom in pairwise(edges):
        joint = generator.integers(size[0])
        for part in (slice(joint), slice(joint, None)):
            shade[top:bottom, part] *= generator.uniform(0.9, 1.08)
        shade[top] *= 0.72
        shade[top:bottom, joint] *= 0.75
    return np.asarray(shade[..., None] * color)


def bricks(seed: int, size: tuple[int, int], brick: tuple[int, int]) -> Floats:
    y, x = np.indices(size[::-1])
    x = x + y // brick[1] % 2 * brick[0] // 2
    tones = np.random.default_rng(seed).normal(size=(size[1] // brick[1] + 1, size[0] // brick[0] + 2))
    levels = 0.6 * tones[y // brick[1], x // brick[0]] + 0.4 * noise(seed, size, (60, 30), 3)
    wall = ramp(levels, {-2: (104, 62, 52), 0: (146, 88, 68), 2: (178, 122, 94)})
    wall[(x % brick[0] < 2) | (y % brick[1] < 2)] = (168, 156, 142)
    return wall


def painting(seed: int) -> Floats:
    stops = {-1.2: (24, 58, 92), -0.4: (52, 132, 150), 0.2: (238, 226, 196), 0.7: (232, 160, 66), 1.4: (196, 72, 52)}
    return ramp(np.round(2.5 * noise(seed, (300, 300), (2, 4), 2)) / 2.5, stops)


def earth() -> Floats:
    size = (1024, 512)
    sea = {-2.0: (8, 36, 120), 0.1: (20, 92, 190), 0.33: (60, 170, 215)}
    land = {0.37: (214, 200, 140), 0.5: (70, 160, 70), 1.3: (40, 110, 50), 2.2: (150, 125, 90)}
    surface = ramp(noise(5, size, (8, 4), 6), sea | land)
    ice = np.abs(np.linspace(-1, 1, size[1]))[:, None] + 0.04 * noise(6, size, (16, 8)) > 0.86
    white = np.maximum(ice, 0.85 * (noise(7, size, (9, 14), 5) - 0.75).clip(0, 1))[..., None]
    return np.asarray(surface * (1 - white) + 255 * white)


def whale() -> Floats:
    """Returns the whale's skin. The belly is at the left and right edges, and the nose at the top."""
    size = (512, 512)
    around, along = np.meshgrid(np.abs(np.linspace(-1, 1, size[0])), np.linspace(0, 1, size[1]))
    belly = around + 0.025 * noise(11, size, (12, 14)) - 0.3 * along**2
    back = {0.0: (18, 74, 160), 0.35: (36, 128, 208), 0.56: (70, 176, 228)}
    skin = ramp(belly, back | {0.59: (232, 242, 246), 1.0: (246, 248, 244)})
    grooves = (belly > 0.62) * (np.cos(130 * around) > 0.6) * (0.55 - along).clip(0, 0.22)
    spots = (belly < 0.5) * (4 * (noise(12, size, (34, 60), 1) - 1.5)).clip(0, 0.8)
    return np.asarray(skin * (1 - grooves - spots)[..., None] + 255 * spots[..., None])
