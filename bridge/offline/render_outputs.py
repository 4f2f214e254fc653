"""Writes a render's outputs. Each is written as a draft, and gets its name only when the render has succeeded."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from nreal_observer.bridge.encoding.recorder import Recorder
from nreal_observer.bridge.offline.clips import ExternalClip
from nreal_observer.bridge.offline.layers import LayerStart, LayerWriter, layer_files
from nreal_observer.bridge.offline.motion_gltf import MotionExport
from nreal_observer.bridge.offline.music import MusicFile
from nreal_observer.bridge.offline.options import RenderOptions
from nreal_observer.bridge.offline.playback import OutputFrame
from nreal_observer.bridge.offline.soundtrack import Soundtrack
from nreal_observer.bridge.offline.timecode import Timecode, timecode_of
from nreal_observer.bridge.offline.timeline import CLIP, RenderTimeline
from nreal_observer.bridge.pipeline.frame_pipeline import Composite
from nreal_observer.bridge.scene.inputs import scene_inputs
from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.output_files import Input, Outputs
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.markers.board_reader import board_inputs
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.devices.media.frames import CameraFrame


@contextmanager
def drafted_outputs(
    take: Take, options: RenderOptions, force: bool, named_as: Path | None = None
) -> Iterator[RenderOptions]:
    """Claims the outputs' names, and yields the options with drafts in their place.

    `named_as` is the path by which the user named the take, which may be its recording.
    """
    if options.sound.music:
        MusicFile(Path(options.sound.music))  # a file that cannot be used is refused before the long work
    with Outputs(force, [named_as, *_inputs(take, options)]) as outputs:
        out = outputs.file(options.out, ".mp4") if options.out else None
        motion = outputs.file(options.motion, ".glb", ".gltf") if options.motion else None
        layers = outputs.folder(options.layers, layer_files) if options.layers else None
        yield replace(
            options,
            motion=outputs.enter_context(motion.writing()) if motion else None,
            layers=outputs.enter_context(layers.writing()) if layers else None,
            out=outputs.enter_context(out.writing()) if out else None,
        )


class Exporter:
    """Writes each frame of a render to the outputs that were asked for: the MP4, the layers and the motion."""

    def __init__(self, stack: ExitStack, options: RenderOptions, timeline: RenderTimeline) -> None:
        rate, sound = timeline.rate, Soundtrack(timeline, options.sound)
        self._rate = rate
        self._frames = 0
        self._sound = sound
        self._video: Recorder | None = None
        self._layers: LayerWriter | None = None
        self._motion = MotionExport() if options.motion else None
        self._motion_path = options.motion
        if options.out:
            self._video = stack.enter_context(_open_recorder(options.out, rate, sound.has_sound, sound.is_stereo))
        if options.layers:
            layers = LayerWriter(
                options.layers,
                rate,
                options.layer_format,
                _start_of(timeline),
                has_sound=sound.has_sound,
                is_stereo=sound.is_stereo,
            )
            self._layers = stack.enter_context(closing(layers))

    def add(self, frame: OutputFrame) -> None:
        t_ns, composite = frame.t_ns, frame.composite
        if self._video:
            self._video.add(CameraFrame(frame.rgb, t_ns))
        if self._layers:
            self._layers.write(*map(frame.framing.cut_out, _layers_of(composite)))
        for sound in self._sound.sounds_before(t_ns + round(SECOND / self._rate)):
            if self._video:
                self._video.add(sound)
            if self._layers:
                self._layers.write_sound(sound)
        if self._motion:
            t_s = float(self._frames / self._rate)
            self._motion.add_frame(t_s)
            if isinstance(composite.location, Located):
                self._motion.add_camera(t_s, composite.location.anchor_from_camera, composite.location.lens)
            for placement in frame.world.placements:
                self._motion.add_object(t_s, placement.id, placement.key, placement.pose, placement.scale)
        self._frames += 1

    def finish(self) -> None:
        """Writes the motion. The MP4 and the layers are completed when the `stack` closes."""
        if self._motion and self._motion_path:
            self._motion.write(self._motion_path)


def _start_of(timeline: RenderTimeline) -> LayerStart:
    """Places the layers in a --clip's timecode, or else in that of the live recording, which starts at zero."""
    first_ns, rate, clip = timeline.frame_times_ns[0], timeline.rate, timeline.clips.get(CLIP)
    take_s = round((first_ns - timeline.take.start_ns) / SECOND, 6)
    if not isinstance(clip, ExternalClip):
        return LayerStart(Timecode(max(round(take_s * rate), 0), rate), take_s)
    clip_s = round((first_ns - clip.first_ns) / SECOND, 6)
    return LayerStart(timecode_of(clip.file.path, rate).later_by(round(clip_s * rate)), take_s, clip_s)


def _layers_of(composite: Composite) -> tuple[Image, Image, Image]:
    if composite.drawing:
        return composite.plate, composite.drawing.content_rgba(), composite.drawing.matte()
    height, width, _ = composite.plate.shape
    return composite.plate, np.zeros((height, width, 4), np.uint8), np.zeros((height, width), np.uint8)


@contextmanager
def _open_recorder(path: Path, rate: Fraction, has_sound: bool, is_stereo: bool) -> Iterator[Recorder]:
    recorder = Recorder(path, rate, has_sound, best=True, is_stereo=is_stereo)
    try:
        yield recorder
    except BaseException:
        with suppress(UserError):
            recorder.finish()
        raise
    recorder.finish()


def _inputs(take: Take, options: RenderOptions) -> list[Input]:
    """Returns the files that no output may replace. The take's own need no listing, as no take is written to."""
    keys = None
    if options.motion and options.motion.exists():  # an earlier export beside the scene is no model of this take
        keys = {record.key for record in take.read_log() if isinstance(record, feed.ObjectAdded)}
    models = scene_inputs(read_scene(options.scene, options.models), keys)
    named = [options.clip, options.sound.music, options.scene, options.logo, *options.edit_files]
    return [*named, *options.lenses.values(), *board_inputs(options.board), *models]
