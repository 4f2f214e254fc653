"""`nreal-observer render`."""

from pathlib import Path
from typing import Any

import click
from rich.console import Console

from nreal_observer.bridge.cli import render_values as values
from nreal_observer.bridge.cli.options import CORNERS, FILE, force_option
from nreal_observer.bridge.cli.progress import interrupted_by_signals, progress_bar, progress_lines
from nreal_observer.bridge.edit.options import RenderOptions
from nreal_observer.calibration.errors import UserError

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FORMATS = click.Choice(["prores", "png"], case_sensitive=False)
MATTES = click.Choice(["auto", "background", "chroma", "body", "off"], case_sensitive=False)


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
@click.option("--matte", type=MATTES, help="How the wearer's outline is found.  [default: as the scene says]")
@click.option("--camera", type=values.camera, metavar="N|wearer", help="One camera.  [default: the recorded cuts]")
@click.option("--inset/--no-inset", default=None, help="The wearer's view in a corner.  [default: as recorded]")
@click.option("--start", "start_s", type=values.moment, default=0, metavar="S", help="From this time in the take.")
@click.option("--end", "end_s", type=values.moment, metavar="S", help="Until this time.")
@click.option("--size", type=values.size, metavar="WxH|H", help="The video's size.  [default: the camera's]")
@click.option("--crop", type=values.shape, metavar="9:16|1:1", help="Crop to this shape, following the action.")
@click.option("--logo", type=FILE, metavar="FILE.png", help="A picture to lay in a corner.  [default: as recorded]")
@click.option("--logo-corner", type=click.Choice(CORNERS, case_sensitive=False), help="Which corner.")
@click.option("--no-logo", is_flag=True, help="Leave out the recorded logo.")
@click.option("--clip", type=FILE, metavar="VIDEO", help="Draw on this clip, filmed separately, instead.")
@click.option("--sync", type=values.sync, metavar="auto|sound|motion|S", help="How to place the clip.  [default: auto]")
@click.option("--for-dashboard", is_flag=True, hidden=True)
def render(take: Path, force: bool, no_logo: bool, for_dashboard: bool, **given: Any) -> None:
    """Composite a take again: better than live, and with whatever was wrong put right."""
    if given["sync"] is not None and not given["clip"]:
        raise UserError("--sync places a --clip. Add one, or leave --sync out.")
    if given["clip"] and given["camera"] is not None:
        raise UserError("--clip stands in for the take's cameras, so it cannot go with --camera.")
    given |= {name: dict(given[name]) for name in ("lenses", "delays_ms", "nudges")}
    options = RenderOptions(
        **{name: value for name, value in given.items() if value is not None}, keeps_logo=not no_logo
    )
    if not (outputs := [path for path in (options.out, options.layers, options.motion) if path]):
        raise UserError("There is nothing to write. Give --out FILE.mp4, --layers DIR or --motion FILE.glb.")

    from nreal_observer.bridge.edit.job import Job
    from nreal_observer.bridge.edit.material import Listener
    from nreal_observer.bridge.edit.render_outputs import drafted_outputs
    from nreal_observer.bridge.take.reader import Take

    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    # Nothing is printed until the end, so that what is wrong with the result can come first.
    faults: list[str] = []
    warnings: dict[str, None] = {}
    notes: list[str] = []
    try:
        with interrupted_by_signals(), progress_lines() if for_dashboard else progress_bar(console, warnings) as show:
            show("Checking the take", 0)
            opened = Take(take)
            with drafted_outputs(opened, options, force, take) as drafts:
                made = Job(opened, drafts, Listener(warnings.setdefault, notes.append, show)).run()
            faults = made.faults
    finally:
        for text in (*faults, *warnings):
            console.print(f"Warning: {' '.join(text.splitlines())}", style="yellow")
        for text in notes:
            console.print(text)
    written = ", ".join(map(str, outputs))
    click.echo(f"Rendered {written}: {made.frames} frames, {made.seconds:.1f} s, {made.size[0]}x{made.size[1]}.")
