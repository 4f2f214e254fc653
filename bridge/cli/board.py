"""`nreal-observer board`."""

from pathlib import Path

import click

from nreal_observer.bridge.cli.options import FILE
from nreal_observer.bridge.outputs.files import cannot_write, check_output


@click.command()
@click.option("--out", type=FILE, default="anchor.pdf", metavar="FILE.pdf", help="Where to write the sheets.")
@click.option("--paper", type=click.Choice(["a4", "letter"], case_sensitive=False), default="a4")
@click.option("--force", is_flag=True, help="Replace the output file even if it is some other PDF.")
def board(out: Path, paper: str, force: bool) -> None:
    """Write the anchor's sheets, to print at actual size."""
    from nreal_observer.bridge.outputs.sheets import holds_sheets, write_sheets

    check_output(out, force or holds_sheets(out), ".pdf")
    try:
        write_sheets(out, paper)
    except OSError as error:
        raise cannot_write(out, error) from None
    click.echo(f"Wrote {out}. Print it at 100% (actual size) on matte paper, and lay the sheets out as they say.")
