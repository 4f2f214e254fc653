"""`nreal-observer shim`."""

from importlib.resources import files
from pathlib import Path

import click

from nreal_observer.bridge.cli.options import FILE
from nreal_observer.bridge.outputs.files import cannot_write
from nreal_observer.calibration.errors import UserError


@click.command()
@click.option("--out", type=FILE, required=True, metavar="DIR", help="Such as MyApp/Assets/NrealObserver.")
@click.option("--force", is_flag=True, help="Replace files of the shim that differ, as when updating it.")
def shim(out: Path, force: bool) -> None:
    """Copy the Unity shim's C# files into a folder."""
    source = Path(str(files("nreal_observer.devices"))) / "unity" / "NrealObserver"
    copies = {out / path.relative_to(source): path.read_bytes() for path in sorted(source.rglob("*.cs"))}
    try:
        changed = [path for path, data in copies.items() if path.exists() and path.read_bytes() != data]
        if changed and not force:
            raise UserError(f"{changed[0]}: differs from this release's. Add --force to replace it.")
        for path, data in copies.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    except OSError as error:
        raise cannot_write(out, error) from None
    click.echo(f"Copied {len(copies)} files to {out}. docs/unity.md has the next steps.")
