"""Measures the CPU milliseconds, over all threads, that drawing and blending one picture takes at each quality."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import cache

import numpy as np

from benchmarks.workspace import one_opencv_thread
from nreal_observer.bridge.demo import textures
from nreal_observer.bridge.graphics.renderer import Environment, Renderer
from nreal_observer.bridge.graphics.shadows import Room
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.look.camera_look import CameraLook, FrameLook
from nreal_observer.bridge.look.grain import Grain, Noise
from nreal_observer.bridge.models import primitives
from nreal_observer.bridge.models.model import Item, Material, Model, matrix_of
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, from_degrees, looking_at

FRAMES = 5
CAMERA = looking_at((0, 1.2, 2.2), (0, 0.5, 0))
FULL_HD, HD = Lens.typical(1920, 1080), Lens.typical(1280, 720)
SURFACE = Material(texture=textures.texture(textures.earth()), roughness=0.6)
GLOBE = (primitives.lathe(primitives.arc(0.5, (0, 0), -90, 90, 75), 100).made_of(SURFACE),)  # 15,000 triangles
BALL = primitives.primitive("sphere")


@cache
def dense_ball() -> Model:
    return (primitives.lathe(primitives.arc(0.5, (0, 0), -90, 90, 300), 400).made_of(SURFACE),)


def globe(shadow: bool) -> Callable[[int], list[Item]]:
    """Returns a function that gives the items of each frame: one textured ball that turns."""
    return lambda frame: [Item(GLOBE, matrix_of(Pose((0, 0.5, 0), from_degrees(y=3 * frame)), 0.943), shadow=shadow)]


def scattered_balls(count: int) -> Callable[[int], list[Item]]:
    places = np.random.default_rng(1).uniform((-1.2, 0.1, -0.8), (1.2, 1.1, 0.4), (count, 3))
    return lambda frame: [
        Item(BALL, matrix_of(Pose((x + 0.02 * math.sin(frame), y, z)), 0.05), shadow=True)
        for x, y, z in places.tolist()
    ]


def globe_over_shelf(frame: int) -> list[Item]:
    """The globe's shadow falls on another item."""
    return [
        *globe(shadow=True)(frame),
        Item(primitives.primitive("cube"), matrix_of(Pose(), (1.6, 0.04, 1.2)), shadow=True),
    ]


def panning_look() -> FrameLook:
    """Returns the look of a webcam that passes the globe at about 500 px a second."""
    velocity_from_anchor = np.zeros((4, 4))
    velocity_from_anchor[0, 3] = 1.15
    return FrameLook(CameraLook(0.016, (0, 0.02), 0.8, Grain(Noise(2, 0.5))), velocity_from_anchor, seed=0)


PANNING = "the 720p globe with a panning camera's look"
CASES = {
    "15,000 textured triangles, 1080p, no shadow": (FULL_HD, globe(shadow=False)),
    "the same at 720p, with a shadow": (HD, globe(shadow=True)),
    "the same over a shelf that takes its shadow": (HD, globe_over_shelf),
    PANNING: (HD, globe(shadow=True)),
    "a ball of 240,000 triangles, 720p, no shadow": (
        HD,
        lambda _: [Item(dense_ball(), matrix_of(Pose((0, 0.5, 0)), 0.6))],
    ),
    "5 scattered balls with shadows, 1080p": (FULL_HD, scattered_balls(5)),
    "200 of them, 720p": (HD, scattered_balls(200)),
}


@one_opencv_thread()
def run(rounds: int) -> None:
    with closing(Renderer()) as renderer:
        print(f"{renderer.description}\n{'':46}covers", *(f"{quality.name:>8}" for quality in reversed(Quality)))
        for name, (lens, items_at) in CASES.items():
            rgb, cpu_seconds = np.zeros((lens.height, lens.width, 3), np.uint8), defaultdict(list)
            for quality in list(reversed(Quality)) * rounds:  # interleaved, so that all meet the same noise
                environment = Environment(
                    room=Room(0), quality=quality, look=panning_look() if name == PANNING else None
                )
                for frame in range(FRAMES):
                    items, started = items_at(frame), time.process_time()
                    renderer.render(items, lens, CAMERA, environment).blend_onto(rgb)
                    cpu_seconds[quality].append(time.process_time() - started)
            costs = [f"{1000 * np.median(times):8.1f}" for times in cpu_seconds.values()]
            covered = np.mean(renderer.render(items, lens, CAMERA, Environment()).content_rgba()[..., 3] > 127)
            print(f"{name:46}{covered:6.1%}", *costs)
