"""Prints the CPU milliseconds, over all threads, that drawing and blending one picture takes at each quality.

usage: .venv/bin/python scripts/bench_render.py [ROUNDS]
"""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import cache

import cv2
import numpy as np

from nreal_observer.bridge.demo import textures
from nreal_observer.bridge.render import primitives
from nreal_observer.bridge.render.model import Item, Material, Model, matrix_of
from nreal_observer.bridge.render.quality import Quality
from nreal_observer.bridge.render.renderer import Renderer, Setting
from nreal_observer.bridge.render.shadows import Room
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose, from_degrees, looking_at

FRAMES = 5
CAMERA = looking_at((0, 1.2, 2.2), (0, 0.5, 0))
FULL_HD, HD = Lens.typical(1920, 1080), Lens.typical(1280, 720)
SURFACE = Material(texture=textures.texture(textures.earth()), roughness=0.6)
GLOBE = (primitives.lathe(primitives.arc(0.5, (0, 0), -90, 90, 75), 100).made_of(SURFACE),)  # 15,000 triangles
BALL = primitives.primitive("sphere")


@cache
def dense() -> Model:
    return (primitives.lathe(primitives.arc(0.5, (0, 0), -90, 90, 300), 400).made_of(SURFACE),)


def globe(shadow: bool) -> Callable[[int], list[Item]]:
    return lambda frame: [Item(GLOBE, matrix_of(Pose((0, 0.5, 0), from_degrees(y=3 * frame)), 0.943), shadow=shadow)]


def scattered(count: int) -> Callable[[int], list[Item]]:
    places = np.random.default_rng(1).uniform((-1.2, 0.1, -0.8), (1.2, 1.1, 0.4), (count, 3))
    return lambda frame: [
        Item(BALL, matrix_of(Pose((x + 0.02 * math.sin(frame), y, z)), 0.05), shadow=True)
        for x, y, z in places.tolist()
    ]


CASES = {
    "15,000 textured triangles, 1080p, no shadow": (FULL_HD, globe(shadow=False)),
    "the same at 720p, with a shadow": (HD, globe(shadow=True)),
    "a ball of 240,000 triangles, 720p, no shadow": (HD, lambda _: [Item(dense(), matrix_of(Pose((0, 0.5, 0)), 0.6))]),
    "5 scattered balls with shadows, 1080p": (FULL_HD, scattered(5)),
    "200 of them, 720p": (HD, scattered(200)),
}


def main(rounds: int) -> None:
    cv2.setNumThreads(1)
    with closing(Renderer()) as renderer:
        print(f"{renderer.description}\n{'':46}covers", *(f"{quality.name:>8}" for quality in reversed(Quality)))
        for name, (lens, items_at) in CASES.items():
            rgb, spent = np.zeros((lens.height, lens.width, 3), np.uint8), defaultdict(list)
            for quality in list(reversed(Quality)) * rounds:  # in turns, so that all meet the same noise
                setting = Setting(room=Room(0), quality=quality)
                for frame in range(FRAMES):
                    items, started = items_at(frame), time.process_time()
                    renderer.render(items, lens, CAMERA, setting).blend_onto(rgb)
                    spent[quality].append(time.process_time() - started)
            costs = [f"{1000 * np.median(times):8.1f}" for times in spent.values()]
            covered = np.mean(renderer.render(items, lens, CAMERA, Setting()).content_rgba()[..., 3] > 127)
            print(f"{name:46}{covered:6.1%}", *costs)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4)
