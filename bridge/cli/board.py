"""The `board` command, which writes the sheets to print."""

from pathlib import Path

import click

from nreal_observer.bridge.cli.measured import length_cm
from nreal_observer.bridge.cli.options import FILE, force_option
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.output_files import Outputs
from nreal_observer.calibration.markers.ruler import RULER_CM

# For a ruler shorter than these limits, the enlarged pattern would run off its page.
SHORTEST_CM, SHORTEST_ON_POSTER_CM, LONGEST_CM = 9.2, 9.5, 11.0


def ruler_length(text: str) -> float:
    """Parses the measured length of the printed ruler, into centimetres."""
    length = length_cm(text)
    if not SHORTEST_CM <= round(length, 6) <= LONGEST_CM:
        raise ValueError(
            f"{length:g} cm is too far from the ruler's 10 cm to correct ({SHORTEST_CM:g} to {LONGEST_CM:g}). "
            "Check the unit and --paper, and print at 100%."
        )
    return length


@click.command()
@click.option("--out", type=FILE, default="anchor.pdf", metavar="FILE.pdf", help="Where to write the sheets.")
@click.option("--paper", type=click.Choice(["a4", "letter"], case_sensitive=False), default="a4")
@click.option("--poster", is_flag=True, help="The anchor alone, on one sheet: A1, or 36 x 24 in with --paper letter.")
@click.option("--spares", type=click.IntRange(0, 30), default=4, metavar="N", help="How many spare markers.")
@click.option(
    "--measured",
    type=ruler_length,
    metavar="CM",
    help="How long the 10 cm ruler came out on an uncorrected print. This one undoes the printer's scaling.",
)
@force_option
def board(out: Path, paper: str, poster: bool, spares: int, measured: float | None, force: bool) -> None:
    """Write the sheets to print, and the anchor's picture for Unity."""
    from nreal_observer.bridge.printing import documents
    from nreal_observer.calibration.markers.board import GLASSES_ON_MARK, PICTURE_SIZE

    if poster and measured and measured < SHORTEST_ON_POSTER_CM:
        raise UserError(f"--measured: a poster has no room to correct under {SHORTEST_ON_POSTER_CM} cm. Print at 100%.")
    scale = (measured or RULER_CM) / RULER_CM
    with Outputs(force) as outputs:
        sheets = outputs.file(out, ".pdf")
        picture, note = (out.with_name(f"{out.stem}-picture{suffix}") for suffix in (".jpg", ".txt"))
        picture_file, note_file = outputs.file(picture), outputs.file(note)
        pdf = documents.poster_pdf(paper, scale) if poster else documents.sheets_pdf(paper, spares, scale)
        for file, content in (
            (sheets, pdf),
            (picture_file, documents.picture_jpeg()),
            (note_file, documents.picture_note()),
        ):
            # All three are put in place together, so a failed write leaves the old set.
            outputs.enter_context(file.writing()).write_bytes(content)
    settings = "with the same settings as before" if measured else "at 100% (actual size)"
    click.echo(f"Wrote {out}. Print it {settings}, {'' if poster else 'one-sided, '}on matte paper, and check a ruler.")
    if not poster:
        click.echo("Pages 1 to 7 are the anchor: lay it out as the guides on pages 6 and 7 say.")
        rest = ", and the rest are spare markers" if spares else ""
        click.echo(f"Page 8 calibrates a lens, page 9 is the marker for the glasses{rest}.")
    click.echo(f"Wrote {picture} for NRSDK's image database. Its width is {PICTURE_SIZE[0]} m, as {note.name} says.")
    click.echo(f"For glasses started on their outline, a scene's [headset] has position = {list(GLASSES_ON_MARK)}.")
