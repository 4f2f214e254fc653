"""The `render` command, which composites a take again."""

import logging
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from nreal_observer.bridge.cli import option_values as values
from nreal_observer.bridge.cli.measured import measured_option
from nreal_observer.bridge.cli.options import FILE, anchor_on_option, content_option, force_option
from nreal_observer.bridge.cli.progress import interrupted_by_signals, progress_bar, progress_lines
from nreal_observer.bridge.imaging.logo_corners import CORNERS
from nreal_observer.bridge.offline.options import RenderOptions
from nreal_observer.bridge.take.edit import SoundEdit
from nreal_observer.calibration.base.errors import UserError

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FORMATS = click.Choice(["prores", "png"], case_sensitive=False)
MATTES = click.Choice(["auto", "background", "chroma", "model", "body", "off"], case_sensitive=False)

logger = logging.getLogger(__name__)


@click.command()
@click.argument("take", type=FILE)
@click.option("--out", type=FILE, metavar="FILE.mp4", help="The finished video.")
@click.option("--layers", type=FILE, metavar="DIR", help="Write the plate, the content with alpha, and the matte.")
@click.option("--layer-format", type=FORMATS, default="prores", help="ProRes files, or PNG sequences.")
@click.option(
    "--motion", type=FILE, metavar="FILE.glb", help="Write the camera's and the objects' motion, for Blender."
)
@force_option
@click.option("--scene", type=FILE, metavar="FILE", help="Another scene file.")
@click.option("--models", type=FOLDER, multiple=True, metavar="DIR", help="A folder of models named KEY.glb.")
@click.option("--board", type=FILE, metavar="FILE", help="Another board file.")
@measured_option
@anchor_on_option
@click.option("--lens", "lenses", type=values.for_camera, multiple=True, metavar="[N=]FILE", help="Another lens file.")
@click.option(
    "--delay", "delays_ms", type=values.delay, multiple=True, metavar="[N=]MS", help="The camera's true delay."
)
@click.option(
    "--nudge", "nudges", type=values.nudge, multiple=True, metavar="[HEADSET=]X,Y,Z[,YAW]", help="Move the content."
)
@click.option(
    "--without-headset", "without_headsets", multiple=True, metavar="NAME", help="Leave this headset's content out."
)
@content_option
@click.option(
    "--camera-look/--no-camera-look",
    "has_camera_look",
    default=True,
    help="Give the content the footage's motion blur, rolling shutter, softness and grain.",
)
@click.option("--matte", type=MATTES, help="How people's outlines are found.  [default: as the scene says]")
@click.option("--camera", type=values.camera, metavar="N|wearer", help="One camera.  [default: the recorded cuts]")
@click.option("--hide-anchor/--show-anchor", default=None, help="Paint the sheets out.  [default: as recorded]")
@click.option("--inset/--no-inset", default=None, help="The wearer's view in a corner.  [default: as recorded]")
@click.option("--start", "start_s", type=values.time_s, default=0, metavar="S", help="From this time in the take.")
@click.option("--end", "end_s", type=values.time_s, metavar="S", help="Until this time.")
@click.option("--size", type=values.size, metavar="WxH|H", help="The video's size.  [default: the camera's]")
@click.option("--crop", type=values.aspect_ratio, metavar="9:16|1:1", help="Crop to this shape, following the action.")
@click.option("--logo", type=FILE, metavar="FILE.png", help="A picture to lay in a corner.  [default: as recorded]")
@click.option("--logo-corner", type=click.Choice(CORNERS, case_sensitive=False), help="Which corner.")
@click.option("--no-logo", is_flag=True, help="Leave out the recorded logo.")
@click.option("--clip", type=FILE, metavar="VIDEO", help="Draw on this clip, filmed separately, instead.")
@click.option(
    "--sync", type=values.sync, metavar="auto|sound|motion|beep|flash|S", help="How to place the clip.  [default: auto]"
)
@click.option("--microphone-level", type=values.level, metavar="0..4", help="The camera's sound.  [default: 1]")
@click.option("--app-level", type=values.level, metavar="0..4", help="The app's own sound.  [default: 1]")
@click.option("--music", type=FILE, metavar="FILE", help="Music or a voice-over, which starts with the video.")
@click.option("--music-level", type=values.level, metavar="0..4", help="That file's sound.  [default: 1]")
@click.option("--fade-in", "fade_in_s", type=values.time_s, metavar="S", help="Fade the sound in for this long.")
@click.option("--fade-out", "fade_out_s", type=values.time_s, metavar="S", help="Fade the sound out for this long.")
@click.option("--for-dashboard", is_flag=True, hidden=True)
def render(take: Path, force: bool, no_logo: bool, for_dashboard: bool, **parameters: Any) -> None:
    """Composite a take again: better than live, and with whatever was wrong put right."""
    if parameters["sync"] is not None and not parameters["clip"]:
        raise UserError("--sync places a --clip. Add one, or leave --sync out.")
    if parameters["clip"] and parameters["camera"] is not None:
        raise UserError("--clip stands in for the take's cameras, so it cannot go with --camera.")
    parameters |= {name: dict(parameters[name]) for name in ("lenses", "delays_ms", "nudges")}
    parameters["music"] = parameters["music"] and str(parameters["music"])
    sound = {name: value for name in SoundEdit.__struct_fields__ if (value := parameters.pop(name)) is not None}
    parameters["sound"] = SoundEdit(**sound)
    options = RenderOptions(
        **{name: value for name, value in parameters.items() if value is not None}, keeps_logo=not no_logo
    )
    if not (outputs := [path for path in (options.out, options.layers, options.motion) if path]):
        raise UserError("There is nothing to write. Give --out FILE.mp4, --layers DIR or --motion FILE.glb.")

    from nreal_observer.bridge.offline.job import RenderJob
    from nreal_observer.bridge.offline.render_outputs import drafted_outputs
    from nreal_observer.bridge.offline.timeline import RenderCallbacks
    from nreal_observer.bridge.take.reader import Take

    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    # Nothing is printed until the end, so that what is wrong with the result can come first.
    faults: list[str] = []
    warnings: dict[str, None] = {}
    notes: list[str] = []
    try:
        with interrupted_by_signals(), progress_lines() if for_dashboard else progress_bar(console, warnings) as show:
            show("Checking the take", 0)
            opened_take = Take(take)
            with drafted_outputs(opened_take, options, force, take) as drafts:
                result = RenderJob(opened_take, drafts, RenderCallbacks(warnings.setdefault, notes.append, show)).run()
            faults = result.faults
    finally:
        for text in (*faults, *warnings):
            logger.warning("%s", text)
            console.print(f"Warning: {' '.join(text.splitlines())}", style="yellow")
        for text in notes:
            logger.info("%s", text)
            console.print(text)
    written, (width, height) = ", ".join(map(str, outputs)), result.size
    click.echo(f"Rendered {written}: {result.frames} frames, {result.seconds:.1f} s, {width}x{height}.")
