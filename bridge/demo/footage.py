"""Renders the demo's camera footage: the room and the wearer, as a camera on a tripod would film them."""

import json
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from nreal_observer.bridge.demo.room import FLOOR, TO_LIGHT, build_room, table
from nreal_observer.bridge.demo.wearer import Mannequin
from nreal_observer.bridge.encoding.recorder import Recorder
from nreal_observer.bridge.graphics.light import Light
from nreal_observer.bridge.graphics.renderer import Environment, Renderer
from nreal_observer.bridge.graphics.shadows import Room
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.models.model import Item
from nreal_observer.bridge.scene.styles import LightStyle
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import looking_at
from nreal_observer.devices.media.frames import USUAL_RATE, CameraFrame

LENS = Lens.centred(1280, 720, 900)
CAMERA = looking_at((0.35, 1.15, 2.15), (-0.72, 0.08, -0.2))


def pictures(frames: int, step: int = 1) -> Generator[Image]:
    """Yields every `step`th of the footage's first `frames` pictures."""
    with closing(Renderer()) as renderer:
        light = Light(LightStyle(direction=TO_LIGHT, brightness=1.25))
        # The room is drawn only once, so it can be supersampled.
        large_lens, room = LENS.resized(2 * LENS.width, 2 * LENS.height), Item(build_room(), np.eye(4))
        large = np.zeros((large_lens.height, large_lens.width, 3), np.uint8)
        renderer.render([room], large_lens, CAMERA, Environment(light, quality=Quality.LIVE)).blend_onto(large)
        empty = np.asarray(cv2.resize(large, (LENS.width, LENS.height), interpolation=cv2.INTER_AREA), np.uint8)
        wearer, environment = Mannequin(), Environment(light, Room(FLOOR, [Item(table(), np.eye(4))]), Quality.LIVE)
        for index in range(0, frames, step):
            rgb = empty.copy()
            renderer.render([wearer.at(float(index / USUAL_RATE))], LENS, CAMERA, environment).blend_onto(rgb)
            yield rgb


def film(path: Path, frames: int) -> Generator[int]:
    """Writes the footage as an MP4, and yields each frame's index when it has been drawn."""
    recorder = Recorder(path, USUAL_RATE)
    try:
        with closing(pictures(frames)) as images:
            for index, rgb in enumerate(images):
                recorder.add(CameraFrame(rgb, round(index / USUAL_RATE * SECOND)))
                yield index
    finally:
        recorder.finish()


def write_lens(path: Path) -> None:
    """Writes the lens file of the demo's camera."""
    path.write_text(
        json.dumps({"image_width": LENS.width, "image_height": LENS.height, "camera_matrix": LENS.matrix.tolist()})
    )
