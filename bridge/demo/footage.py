"""Films the room with an imaginary hand-held camera."""

import json
import math
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import numpy as np

from nreal_observer.bridge.demo.room import build_room
from nreal_observer.bridge.outputs.recorder import Recorder
from nreal_observer.bridge.render.model import Item
from nreal_observer.bridge.render.renderer import Renderer
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose, from_degrees, looking_at
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import USUAL_RATE, Picture

LENS = Lens.centred(1280, 720, 900)


def camera_at(t: float) -> Pose:
    """Someone strolling to and fro beside the table, with an unsteady hand."""
    angle = 0.42 + 0.3 * math.sin(0.5 * t - 0.9)
    position = (1.75 * math.sin(angle), 0.86 + 0.012 * math.sin(3.4 * t), 1.75 * math.cos(angle))
    tremor = [0.25 * math.sin(rate * t) + 0.08 * math.sin(3.1 * rate * t + 1) for rate in (2.3, 1.7, 1.3)]
    return looking_at(position, (-0.12, 0.3, -0.15)) @ Pose(rotation=from_degrees(*tremor))


def film(path: Path, frames: int) -> Generator[int]:
    """Writes the footage, yielding after each frame."""
    room = [Item(build_room(), np.eye(4))]
    with closing(Renderer()) as renderer:
        recorder = Recorder(path, USUAL_RATE)
        try:
            for index in range(frames):
                t = float(index / USUAL_RATE)
                rgb = np.zeros((LENS.height, LENS.width, 3), np.uint8)
                if layer := renderer.draw(room, LENS, camera_at(t)):
                    layer.blend_onto(rgb)
                recorder.add(Picture(rgb, round(t * SECOND)))
                yield index
        finally:
            recorder.finish()


def write_lens(path: Path) -> None:
    path.write_text(
        json.dumps({"image_width": LENS.width, "image_height": LENS.height, "camera_matrix": LENS.matrix.tolist()})
    )
