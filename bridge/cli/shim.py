"""The `shim` and `pair` commands, which copy the Unity shim into an app and store an app's pairing key."""

from importlib.resources import files
from pathlib import Path

import click

from nreal_observer.bridge.cli.options import FILE
from nreal_observer.bridge.cli.unity_files import assembly_definitions, meta_files
from nreal_observer.bridge.storage.pairing_keys import KEY_FILE, add_key, key_in, own_key, with_key
from nreal_observer.calibration.base.errors import UserError, write_errors
from nreal_observer.calibration.base.output_files import Outputs, refuse_inside_take


@click.command()
@click.option("--out", type=FILE, required=True, metavar="DIR", help="Such as MyApp/Assets/NrealObserver.")
@click.option("--force", is_flag=True, help="Replace files of the shim that differ, as when updating it.")
def shim(out: Path, force: bool) -> None:
    """Copy the Unity shim into a folder, with this laptop's pairing key."""
    source = Path(str(files("nreal_observer.devices"))) / "unity" / "NrealObserver"
    assets = [path.relative_to(source) for path in sorted(source.rglob("*")) if path.suffix in (".cs", ".shader")]
    copies = {out / path: (source / path).read_bytes() for path in assets}
    key_file = out / KEY_FILE
    refuse_inside_take(out)
    with write_errors(out):
        # Apps that are already built have the copy's key, and so have the laptops that they are paired with.
        earlier_key = key_in(key_file) if key_file.exists() else None
        copies[key_file] = with_key(copies[key_file], earlier_key or own_key())
        needed = {path: data for path, data in copies.items() if not path.exists() or path.read_bytes() != data}
        if not force and (changed := next((path for path in needed if path.exists()), None)):
            raise UserError(f"{changed}: differs from this release's. Add --force to replace it.")
        definitions = assembly_definitions(out, copies)
        # Scenes refer to a script by the GUID in its .meta file, so one that exists is never replaced.
        additions = definitions | meta_files([*assets, *definitions])
        missing = {out / path: data for path, data in additions.items() if not (out / path).exists()}
    for contents in (needed, missing):  # apart, because each claim holds a file open, and macOS allows 256
        with Outputs(force) as outputs:
            claimed = {outputs.file(path): data for path, data in contents.items()}
            for file, data in claimed.items():
                file.write(data)
    click.echo(f"Copied {len(copies)} files to {out}. docs/guide/unity.md has the next steps.")
    if earlier_key is None:
        click.echo(f"{key_file} holds this laptop's pairing key, so the app will connect to no other laptop.")
        click.echo(f"To use another, copy that file to it and run 'nreal-observer pair {KEY_FILE}' there.")
    elif add_key(earlier_key):
        click.echo("The copy keeps the pairing key that it had, and this laptop now has that key too.")
    else:
        click.echo("The copy keeps the pairing key that it had.")


@click.command()
@click.argument("path", type=FILE, metavar=f"{KEY_FILE}|DIR")
def pair(path: Path) -> None:
    """Give this laptop the pairing key of an app's copy of the shim."""
    key_file = path / KEY_FILE if path.is_dir() else path
    if (key := key_in(key_file)) is None:
        raise UserError(f"{key_file}: its key is blank, so an app that is built with it needs no pairing.")
    if add_key(key):
        click.echo("This laptop now has the app's pairing key. A service that is running uses it at once.")
    else:
        click.echo("This laptop has that pairing key already.")
