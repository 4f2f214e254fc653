"""The `calibrate` command, which fits a lens to pictures of a board."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from nreal_observer.bridge.cli.options import FILE, force_option
from nreal_observer.calibration.base.errors import warn_user
from nreal_observer.calibration.base.output_files import Outputs

if TYPE_CHECKING:
    from nreal_observer.calibration.lens_fit.fitting import LensFit, ModelChoice

GOOD_COVERAGE = 0.5


@click.command()
@click.argument("pictures", nargs=-1, required=True, metavar="PHOTOS...|FOLDER|VIDEO")
@click.option("--board", type=FILE, metavar="FILE", help="A board file.  [default: the printed lens sheet or anchor]")
@click.option("--out", type=FILE, default="lens.yaml", metavar="FILE.yaml", help="Where to write the lens.")
@click.option(
    "--model",
    type=click.Choice(["auto", "pinhole", "fisheye"], case_sensitive=False),
    default="auto",
    help="'auto' takes a fisheye only where it fits clearly better.",
)
@force_option
def calibrate(pictures: tuple[str, ...], board: Path | None, out: Path, model: "ModelChoice", force: bool) -> None:
    """Fit a lens to photos or a video of a board, seen at different tilts and all over the picture."""
    from nreal_observer.bridge.cli.lens_footage import collect_views, expand_paths, short_list
    from nreal_observer.calibration.lens_files.writer import lens_text
    from nreal_observer.calibration.markers.board_reader import board_inputs, read_board

    files = expand_paths(pictures)
    notes: list[str] = []
    with Outputs(force, [*files, *board_inputs(board)]) as outputs:
        lens_file = outputs.file(out, ".yaml", ".yml")
        session = collect_views(files, read_board(board) if board else None, notes.append)
        try:
            fit = session.fit(model)
        finally:
            for note in notes:
                warn_user(note)
        lens_file.write(lens_text(fit.lens, fit.figures).encode())
    if session.is_inverted:
        warn_user("The board is printed inverted, white on black.")
    for reason in dict.fromkeys(reason for _, reason in fit.left_out):
        warn_user(f"Left out as {reason}: {short_list([name for name, why in fit.left_out if why == reason])}.")
    _print_fit(fit)
    click.echo(f"Wrote {out}. Give it as --lens.")


def _print_fit(fit: "LensFit") -> None:
    lens = fit.lens
    click.echo(
        f"A {lens.model} lens for {lens.width}x{lens.height}, from {fit.views} views, to {fit.rms_px:.2f} px RMS."
    )
    for name, deviation in zip(("fx", "fy", "cx", "cy"), fit.deviations, strict=True):
        click.echo(f"  {name} {getattr(lens, name):8.2f} +/- {deviation:.2f} px")
    click.echo(f"  distortion {' '.join(f'{term:.4g}' for term in lens.distortion)}")
    click.echo(
        f"The focal length's uncertainty is {fit.focal_uncertainty:.2%} (one standard deviation). "
        f"The board covered {fit.coverage:.0%} of the picture."
    )
    if fit.is_rough:
        click.echo("That is rough. Add views with the board closer, and tilted in other directions.")
    if fit.coverage < GOOD_COVERAGE:
        click.echo("Where the board was not seen, the distortion is a guess. Add views near the edges and corners.")
