"""`nreal-observer calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from nreal_observer.bridge.cli.options import FILE
from nreal_observer.bridge.outputs.files import check_output
from nreal_observer.calibration.errors import UserError

if TYPE_CHECKING:
    from nreal_observer.calibration.lens_fit import LensFit, ModelChoice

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
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
def calibrate(pictures: tuple[str, ...], board: Path | None, out: Path, model: "ModelChoice", force: bool) -> None:
    """Fit a lens to photos or a video of a board, seen at different tilts and all over the picture."""
    from nreal_observer.bridge.lens_footage import files_named, gather, listed
    from nreal_observer.calibration.board_files import read_board
    from nreal_observer.calibration.lens_writer import write_lens

    files = files_named(pictures)
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"{out}: the name should end in .yaml.")
    check_output(out, force, inputs=[*files, board])
    notes: list[str] = []
    session = gather(files, read_board(board) if board else None, notes.append)
    try:
        fit = session.fit(model)
    finally:
        for note in notes:
            click.echo(note, err=True)
    write_lens(out, fit.lens, fit.figures)
    if session.is_inverted:
        click.echo("The board is printed inverted, white on black.", err=True)
    for reason in dict.fromkeys(reason for _, reason in fit.left_out):
        click.echo(f"Left out as {reason}: {listed([name for name, why in fit.left_out if why == reason])}.", err=True)
    _report(fit)
    click.echo(f"Wrote {out}. Give it as --lens.")


def _report(fit: "LensFit") -> None:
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
