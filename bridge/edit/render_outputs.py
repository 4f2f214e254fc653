"""Claims the names of a render's outputs, and gives it drafts to write."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from nreal_observer.bridge import feed
from nreal_observer.bridge.edit.options import RenderOptions
from nreal_observer.bridge.outputs.layers import layer_files
from nreal_observer.bridge.scene import read_scene
from nreal_observer.bridge.scene_inputs import scene_inputs
from nreal_observer.bridge.take.reader import Take
from nreal_observer.calibration.board_files import board_inputs
from nreal_observer.calibration.output_files import Input, Outputs


@contextmanager
def drafted_outputs(
    take: Take, options: RenderOptions, force: bool, named_as: Path | None = None
) -> Iterator[RenderOptions]:
    """Gives the options with drafts for outputs. Each gets its name if the block ends without an error.

    `named_as` is the path by which the user named the take, which may be its recording.
    """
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


def _inputs(take: Take, options: RenderOptions) -> list[Input]:
    """The take's own files are not listed, as nothing is written inside any take."""
    keys = None
    if options.motion and options.motion.exists():  # an earlier export beside the scene is no model of this take
        keys = {record.key for record in take.read_log() if isinstance(record, feed.ObjectAdded)}
    models = scene_inputs(read_scene(options.scene, options.models), keys)
    return [options.clip, options.scene, options.logo, *options.lenses.values(), *board_inputs(options.board), *models]
