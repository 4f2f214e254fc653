"""`nreal-observer lens`."""

import json

import click

FIELDS = ("width", "height", "fx", "fy", "cx", "cy", "vertical_fov", "model", "distortion")


@click.command()
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def lens(file: str, as_json: bool) -> None:
    """Show what is read from a lens file. FILE#NAME picks one camera of several."""
    from nreal_observer.calibration.lens_files import read_lens

    reading = read_lens(file)
    if reading.note:
        click.echo(reading.note, err=True)
    values = {name: getattr(reading, name) for name in FIELDS}
    if as_json:
        click.echo(json.dumps(values))
        return
    for name, value in values.items():
        click.echo(f"{name:<13} {_shown(value)}")


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(map(_shown, value)) or "none"
    return "unknown" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
