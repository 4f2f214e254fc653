"""The `lens` command, which shows a lens file, and lists or forgets the remembered lenses."""

import json
from typing import TYPE_CHECKING

import click

from nreal_observer.calibration.base.errors import UserError, printable, warn_user

if TYPE_CHECKING:
    from nreal_observer.bridge.storage.lens_store import RememberedLens
    from nreal_observer.calibration.geometry.lens import LensReading

FIELDS = ("width", "height", "fx", "fy", "cx", "cy", "vertical_fov", "model", "distortion")


@click.command()
@click.argument("file", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--list", "listing", is_flag=True, help="Show the lenses that are remembered.")
@click.option("--forget", metavar="CAMERA", help="Forget a camera's lenses. Give its name or its number from --list.")
def lens(file: str | None, as_json: bool, listing: bool, forget: str | None) -> None:
    """Show what is read from a lens file. FILE#NAME picks one camera of several."""
    if (file is not None) + listing + (forget is not None) != 1:
        raise click.UsageError("Give one of FILE, --list and --forget.")
    if file is not None:
        _show(file, as_json)
    elif forget is not None:
        _forget(forget)
    else:
        _list(as_json)


def _show(file: str, as_json: bool) -> None:
    from nreal_observer.calibration.lens_files.reader import read_lens

    reading = read_lens(file)
    if reading.note:
        warn_user(reading.note)
    if as_json:
        click.echo(json.dumps(_values(reading)))
        return
    for name, value in _values(reading).items():
        click.echo(f"{name:<13} {_format_value(value)}")


def _list(as_json: bool) -> None:
    from nreal_observer.bridge.storage.camera_names import is_unique
    from nreal_observer.bridge.storage.lens_store import LensStore
    from nreal_observer.calibration.geometry.lens import LensReading

    entries = LensStore().all()
    if as_json:
        labels = [
            {
                "camera": entry.camera,
                "zoom": entry.zoom,
                "method": entry.method,
                "file": str(entry.path),
                "confirmed": is_unique(entry.camera),
            }
            for entry in entries
        ]
        readings = [_values(LensReading.of(entry.lens, "")) for entry in entries]
        click.echo(json.dumps([label | reading for label, reading in zip(labels, readings, strict=True)]))
        return
    if not entries:
        click.echo("No lens is remembered yet.")
    for number, camera in enumerate(_cameras(entries), 1):
        click.echo(f"{number}. {printable(camera)}")
        for entry in (entry for entry in entries if entry.camera == camera):
            zoom, found = f"zoom {printable(entry.zoom)}, " if entry.zoom else "", entry.lens
            click.echo(f"   {zoom}{found.width}x{found.height}, fx {found.fx:.1f}, by {entry.method}: {entry.path}")
        if not is_unique(camera):
            click.echo("   Any camera may have this name, so its lens is only a guess.")


def _forget(typed: str) -> None:
    from nreal_observer.bridge.storage.lens_store import LensStore

    store = LensStore()
    cameras = _cameras(store.all())
    # An exact name takes precedence over a camera's number, and over a name in another letter case.
    names = {str(number): camera for number, camera in enumerate(cameras, 1)}
    names |= {camera.casefold(): camera for camera in cameras}
    camera = typed if typed in cameras else names.get(typed.casefold())
    if camera is None:
        raise UserError(f"--forget: no lens is remembered for '{printable(typed)}'. See 'nreal-observer lens --list'.")
    count = len(store.forget(camera))
    click.echo(f"Forgot {count} lens{'es' * (count != 1)} of {printable(camera)}.")


def _cameras(entries: list["RememberedLens"]) -> list[str]:
    return list(dict.fromkeys(entry.camera for entry in entries))


def _values(reading: "LensReading") -> dict[str, object]:
    return {name: getattr(reading, name) for name in FIELDS}


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(map(_format_value, value)) or "none"
    return "unknown" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
