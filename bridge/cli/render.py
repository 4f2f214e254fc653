"""The `render` command, which composites a take again."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from rich.console import Console

from nreal_observer.bridge.cli import option_values as values
from nreal_observer.bridge.cli.measured import measured_option
from nreal_observer.bridge.cli.options import FILE, anchor_on_option, content_option, force_option
from nreal_observer.bridge.cli.progress import interrupted_by_signals, progress_bar, progress_lines
from nreal_observer.bridge.imaging.logo_corners import CORNERS
from nreal_observer.bridge.offline.options import RenderCallbacks, RenderOptions
from nreal_observer.bridge.take.edit import edit_beside, read_edit
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.output_files import Outputs
from nreal_observer.calibration.base.user_files import error_context

if TYPE_CHECKING:
    from nreal_observer.bridge.take.reader import Take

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
@click.option("--at", "at_s", type=values.time_s, metavar="S", help="Write the frame at this time, to --out FILE.png.")
@force_option
@click.option("--edit", type=FILE, metavar="FILE", help="Another edit file.  [default: NAME.edit.toml]")
@click.option("--no-edit", is_flag=True, help="Ignore the edit beside the take.")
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
@click.option("--headset", metavar="NAME|all", help="Whose content is shown.  [default: as recorded]")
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
@click.option("--start", "start_s", type=values.time_s, metavar="S", help="From this time in the take.")
@click.option("--end", "end_s", type=values.time_s, metavar="S", help="Until this time.")
@click.option(
    "--size",
    type=values.size,
    metavar="WxH|H",
    help="The video's size.  [default: the camera's; with --crop, 1080 on the shorter side]",
)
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
def render(
    take: Path,
    force: bool,
    edit: Path | None,
    no_edit: bool,
    at_s: float | None,
    for_dashboard: bool,
    **parameters: Any,
) -> None:
    """Composite a take again: better than live, and with whatever was wrong put right.

    The edit beside the take, NAME.edit.toml, is used if there is one. Options override it.
    """
    typed = _typed_options(parameters)
    outputs = [typed[name] for name in ("out", "layers", "motion") if name in typed]
    if not outputs:
        raise UserError("There is nothing to write. Give --out FILE.mp4, --layers DIR or --motion FILE.glb.")
    if edit and no_edit:
        raise UserError("--edit names an edit, and --no-edit uses none. Leave one of them out.")
    is_png = "out" in typed and typed["out"].suffix.lower() == ".png"
    if at_s is not None and not (is_png and len(outputs) == 1):
        raise UserError("--at writes one still. Give --out FILE.png, and no --layers or --motion.")
    if at_s is None and is_png:
        raise UserError("A .png file holds one still. Give its time in the take, as in --at 2.5.")

    from nreal_observer.bridge.offline.job import RenderJob, write_still
    from nreal_observer.bridge.offline.render_outputs import drafted_outputs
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
            callbacks = RenderCallbacks(warnings.setdefault, notes.append, show)
            options = _options_for(opened_take, edit, no_edit, typed, notes.append)
            if at_s is not None:
                with Outputs(force, [take, options.logo, *options.edit_files]) as claims:
                    size = write_still(opened_take, options, at_s, claims.file(outputs[0], ".png"), callbacks)
                summary = f"the frame at {at_s:g} s"
            else:
                with drafted_outputs(opened_take, options, force, take) as drafts:
                    result = RenderJob(opened_take, drafts, callbacks).run()
                faults, size, summary = result.faults, result.size, f"{result.frames} frames, {result.seconds:.1f} s"
    finally:
        for text in (*faults, *warnings):
            logger.warning("%s", text)
            console.print(f"Warning: {' '.join(text.splitlines())}", style="yellow")
        for text in notes:
            logger.info("%s", text)
            if not for_dashboard:  # which would take the last note for the cause of a failure
                console.print(text)
    click.echo(f"Rendered {', '.join(map(str, outputs))}: {summary}, {size[0]}x{size[1]}.")


def _typed_options(parameters: dict[str, Any]) -> dict[str, Any]:
    """Returns the options that the user gave, by their names in `RenderOptions` and `SoundEdit`."""
    typed = {name: value for name, value in parameters.items() if value is not None and value != ()}
    if "clip" in typed and "camera" in typed:
        raise UserError("--clip stands in for the take's cameras, so it cannot go with --camera.")
    if typed.get("headset") in typed.get("without_headsets", ()):
        raise UserError("--headset and --without-headset name the same headset. Leave one of them out.")
    typed |= {name: dict(typed[name]) for name in ("lenses", "delays_ms", "nudges") if name in typed}
    typed |= {"music": str(typed["music"])} if "music" in typed else {}
    typed["keeps_logo"] = not typed.pop("no_logo", False)
    return typed


def _options_for(
    take: "Take", path: Path | None, no_edit: bool, typed: dict[str, Any], inform: Callable[[str], None]
) -> RenderOptions:
    from nreal_observer.bridge.offline.edit_options import check_fits_take, options_of, overridden

    options, beside = RenderOptions(), edit_beside(take.folder)
    if path := path or (beside if not no_edit and beside.exists() else None):
        edit = read_edit(path)
        with error_context(path):
            check_fits_take(edit, take)
        options = options_of(edit)
        options = replace(options, edit_files=(path, *options.edit_files))
        inform(f"The edit {path} is used." + " To render without it, give --no-edit." * (path == beside))
    options = overridden(options, typed)
    if "sync" in typed and not options.clip:
        raise UserError("--sync places a --clip. Add one, or leave --sync out.")
    return options
