"""Films the room, and the wearer in it, with an imaginary camera on a tripod."""

import json
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.demo.room import FLOOR, TO_LIGHT, build_room, table
from nreal_observer.bridge.demo.wearer import Mannequin
from nreal_observer.bridge.outputs.recorder import Recorder
from nreal_observer.bridge.render.light import Light
from nreal_observer.bridge.render.model import Item
from nreal_observer.bridge.render.quality import Quality
from nreal_observer.bridge.render.renderer import Renderer, Setting
from nreal_observer.bridge.render.shadows import Room
from nreal_observer.bridge.scene_styles import LightStyle
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import looking_at
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import USUAL_RATE, Picture

LENS = Lens.centred(1280, 720, 900)
CAMERA = looking_at((0.35, 1.15, 2.15), (-0.72, 0.08, -0.2))


def pictures(frames: int, step: int = 1) -> Generator[NDArray[np.uint8]]:
    with closing(Renderer()) as renderer:
        light, sharp = (
            Light(LightStyle(direction=TO_LIGHT, brightness=1.25)),
            LENS.resized(2 * LENS.width, 2 * LENS.height),
        )
        large = np.zeros((sharp.height, sharp.width, 3), np.uint8)
        renderer.render([Item(build_room(), np.eye(4))], sharp, CAMERA, Setting(light, None, Quality.LIVE)).blend_onto(
            large
        )
        empty = np.asarray(cv2.resize(large, (LENS.width, LENS.height), interpolation=cv2.INTER_AREA), np.uint8)
        wearer, setting = Mannequin(), Setting(light, Room(FLOOR, [Item(table(), np.eye(4))]), Quality.LIVE)
        for index in range(0, frames, step):
            rgb = empty.copy()
            renderer.render([wearer.at(float(index / USUAL_RATE))], LENS, CAMERA, setting).blend_onto(rgb)
            yield rgb


def film(path: Path, frames: int) -> Generator[int]:
    """Writes the footage, yielding after each frame."""
    recorder = Recorder(path, USUAL_RATE)
    try:
        with closing(pictures(frames)) as made:
            for index, rgb in enumerate(made):
                recorder.add(Picture(rgb, round(index / USUAL_RATE * SECOND)))
                yield index
    finally:
        recorder.finish()


def write_lens(path: Path) -> None:
    path.write_text(
        json.dumps({"image_width": LENS.width, "image_height": LENS.height, "camera_matrix": LENS.matrix.tolist()})
    )
