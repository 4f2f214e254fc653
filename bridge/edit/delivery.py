"""Writes what a render makes. The paths that it gets are the drafts from `render_outputs`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import numpy as np

from nreal_observer.bridge.edit.angle import Shot
from nreal_observer.bridge.edit.canvas import Canvas
from nreal_observer.bridge.edit.options import RenderOptions
from nreal_observer.bridge.outputs.layers import LayerWriter
from nreal_observer.bridge.outputs.motion_gltf import MotionExport
from nreal_observer.bridge.outputs.recorder import Recorder
from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.bridge.studio.pipeline import Image
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Picture, Sound


class Delivery:
    def __init__(
        self,
        stack: ExitStack,
        options: RenderOptions,
        canvas: Canvas,
        rate: Fraction,
        sounds: Iterator[Sound] | None,
        is_stereo: bool,
    ) -> None:
        self._canvas = canvas
        self._rate = rate
        self._frames = 0
        self._sounds = sounds or iter(())
        self._sound = next(self._sounds, None)
        self._video: Recorder | None = None
        self._layers: LayerWriter | None = None
        self._motion = MotionExport() if options.motion else None
        self._motion_path = options.motion
        if options.out:
            self._video = stack.enter_context(_recording(options.out, rate, sounds is not None, is_stereo))
        if options.layers:
            self._layers = stack.enter_context(closing(LayerWriter(options.layers, rate, options.layer_format)))

    @property
    def wants_video(self) -> bool:
        return self._video is not None

    def add(self, t_ns: int, shot: Shot, crop: Rectangle, finished: Image | None, stage: Stage) -> None:
        if self._video and finished is not None:
            self._video.add(Picture(finished, t_ns))
            while self._sound and self._sound.t_ns < t_ns + SECOND / self._rate:
                if self._sound.t_ns > t_ns - SECOND:
                    self._video.add(self._sound)
                self._sound = next(self._sounds, None)
        if self._layers:
            self._layers.write(*(self._cropped(layer, shot, crop) for layer in _layers_of(shot)))
        if self._motion:
            t_s = float(self._frames / self._rate)
            self._motion.add_frame(t_s)
            if isinstance(shot.location, Located):
                self._motion.add_camera(t_s, shot.location.anchor_from_camera, shot.location.lens)
            for placement in stage.placements_at(shot.scene_ns):
                self._motion.add_object(t_s, placement.id, placement.key, placement.pose, placement.scale)
        self._frames += 1

    def finish(self) -> None:
        if self._motion and self._motion_path:
            self._motion.write(self._motion_path)

    def _cropped(self, image: Image, shot: Shot, crop: Rectangle) -> Image:
        return np.ascontiguousarray(self._canvas.laid_out(image, shot.place)[crop.slices])


def _layers_of(shot: Shot) -> tuple[Image, Image, Image]:
    if shot.drawing:
        return shot.plate, shot.drawing.content_rgba(), shot.drawing.matte()
    height, width, _ = shot.plate.shape
    return shot.plate, np.zeros((height, width, 4), np.uint8), np.zeros((height, width), np.uint8)


@contextmanager
def _recording(path: Path, rate: Fraction, has_sound: bool, is_stereo: bool) -> Iterator[Recorder]:
    recorder = Recorder(path, rate, has_sound, best=True, is_stereo=is_stereo)
    try:
        yield recorder
    except BaseException:
        with suppress(UserError):
            recorder.finish()
        raise
    recorder.finish()
