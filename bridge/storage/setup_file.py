"""The format of the saved set-up, which `serve` brings back on its next run. A user may edit the file.

In memory every path is absolute. A key that is None or absent leaves its option at the default.
"""

import os
import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field, structs

from nreal_observer.bridge.storage.booth_settings import BoothSettings
from nreal_observer.bridge.storage.redaction import register_secrets
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.user_files import Switch, Table, convert_table, error_context, read_toml
from nreal_observer.calibration.base.versioned_json import check_format_version
from nreal_observer.calibration.delay.results import MAX_DELAY_MS

FORMAT_VERSION = 1
HEADER = """\
# The set-up that 'nreal-observer serve' brings back. Most keys are options of that command.
# You may edit it while serve is not running, but comments are not kept. It holds secrets, so do not share it.

"""
PATH_KEYS = ("board", "scene", "logo", "recordings", "cert", "key")
KEYWORD_KEYS = ("anchor_on", "content", "logo_corner", "quality", "social_cut")
TOKEN_KEYS = ("token", "viewer_token")

FileName = Annotated[str, Meta(min_length=1, max_length=4096, description="a path in quotes")]
Port = Annotated[int, Meta(ge=0, le=65535, description="a port's number")]
Token = Annotated[str, Meta(description="text in quotes")]
Addresses = Annotated[tuple[str, ...], Meta(description='a list of addresses, such as ["192.168.1.23"]')]
Source = Annotated[
    str | int, Meta(description='"phone", "wearer", "none", a webcam\'s number, a URL in quotes, or "@FILE"')
]
Delay = Annotated[
    float,
    Meta(ge=-MAX_DELAY_MS, le=MAX_DELAY_MS, description=f"milliseconds from -{MAX_DELAY_MS} to {MAX_DELAY_MS}"),
]
Corner = Annotated[
    Literal["top-left", "top-right", "bottom-left", "bottom-right"],
    Meta(description='"top-left", "top-right", "bottom-left" or "bottom-right"'),
]


class SetupCamera(Struct, frozen=True, omit_defaults=True):
    """One camera, with the lens file and the delay that the user gave for it."""

    source: Source
    lens: FileName | None = None
    delay_ms: Delay | None = None  # with `phone`, it holds only for that phone
    phone: Annotated[str, Meta(description="a phone's id in quotes")] | None = None


class Setup(Struct, frozen=True, omit_defaults=True):
    """Everything that is remembered. What happens once, or sends the picture to other programs, has no key."""

    microphone: Annotated[str | int, Meta(description="a microphone's name in quotes, or its number")] | None = None
    board: FileName | None = None
    print_scale: Annotated[float, Meta(ge=0.2, le=5, description="a factor from 0.2 to 5, such as 0.94")] | None = None
    anchor_on: Annotated[Literal["table", "wall"], Meta(description='"table" or "wall"')] | None = None
    scene: FileName | None = None
    content: Annotated[Literal["app-view", "meshes"], Meta(description='"app-view" or "meshes"')] | None = None
    cast: Switch = False
    starts_on_wearer: Switch = False
    inset: Switch = False
    people_in_front: Switch = True
    hide_anchor: Switch = False
    logo: FileName | None = None
    logo_corner: Corner | None = None
    quality: Annotated[str, Meta(description='a value of --quality, such as "auto"')] | None = None
    recordings: FileName | None = None
    allow: Addresses = ()
    locked_in: Addresses | None = None  # the headsets that may connect while new ones are locked out
    bind: Annotated[str, Meta(description="an address in quotes")] | None = None
    web_port: Port | None = None
    view_port: Port | None = None
    cert: FileName | None = None
    key: FileName | None = None
    token: Token | None = None
    viewer_token: Token | None = None
    camera: tuple[SetupCamera, ...] = ()
    booth: BoothSettings = field(default_factory=BoothSettings)


def read_setup(path: Path) -> Setup:
    """Reads a set-up, and keeps its secrets out of the log from now on. A file that does not exist is an empty one."""
    if not os.path.lexists(path):
        return Setup()
    with error_context(path):
        table = _in_lower_case(read_toml(path))
        version = table.pop("format_version", None if table else FORMAT_VERSION)
        if version is None:
            raise UserError(f"is not a set-up, as it lacks the line 'format_version = {FORMAT_VERSION}'.")
        if type(version) is not int or version < 1:
            raise UserError(f"'format_version' should be {FORMAT_VERSION}, without quotes.")
        check_format_version(version, FORMAT_VERSION)
        cameras, booth = _read_cameras(table.pop("camera", [])), _read_booth(table.pop("booth", {}))
        _check_tokens(table)
        setup = structs.replace(convert_table(table, Setup), camera=cameras, booth=booth)
        _check_addresses(setup)
        setup = with_paths(setup, lambda name: _typed_path(name, path.parent))
    urls = (str(camera.source) for camera in cameras if "://" in str(camera.source))
    register_secrets(setup.token, setup.viewer_token, booth.screen_key, *urls)
    return setup


def encode_setup(setup: Setup, path: Path) -> bytes:
    """Returns the file's content. A file in or below its folder gets a relative path, so that the folder can move."""
    folder = Path(absolute(path.parent))

    def as_written(name: str) -> str:
        return (Path(name).relative_to(folder) if Path(name).is_relative_to(folder) else Path(name)).as_posix()

    table = {"format_version": FORMAT_VERSION} | msgspec.to_builtins(with_paths(setup, as_written))
    table.pop("booth", None)
    cameras = table.pop("camera", ())
    try:
        parts = [msgspec.toml.encode(table), *(b"[[camera]]\n" + msgspec.toml.encode(one) for one in cameras)]
        parts += [msgspec.toml.encode({"booth": setup.booth})] if setup.booth != BoothSettings() else []
    except UnicodeError:
        raise UserError(f"{path}: cannot hold a name that is not Unicode. Rename that file.") from None
    return HEADER.encode() + b"\n".join(parts)


def with_paths(setup: Setup, convert: Callable[[str], str]) -> Setup:
    """Returns the set-up with each of its paths converted."""

    def converted(camera: SetupCamera) -> SetupCamera:
        source = str(camera.source)
        source = f"@{convert(source[1:])}" if source.startswith("@") else source
        return structs.replace(camera, source=source, lens=camera.lens and convert(camera.lens))

    paths = {key: convert(name) for key in PATH_KEYS if (name := getattr(setup, key))}
    return structs.replace(setup, camera=tuple(map(converted, setup.camera)), **paths)


def absolute(name: str | Path) -> str:
    # Unlike Path's methods, these accept an unknown ~user, and follow no link.
    return os.path.abspath(os.path.expanduser(name))  # noqa: PTH100, PTH111


def _in_lower_case(table: Table) -> Table:
    lowered: Table = {}
    for name, value in table.items():
        if (key := name.lower().replace("-", "_")) in lowered:  # an option's name has hyphens
            raise UserError(f"'{printable(name)}' is given twice, in different spellings. Keep one.")
        lowered[key] = value.lower() if key in KEYWORD_KEYS and isinstance(value, str) else value
    return lowered


def _read_cameras(tables: Any) -> tuple[SetupCamera, ...]:
    if not (isinstance(tables, list) and all(isinstance(one, dict) for one in tables)):
        raise UserError('each camera should be a [[camera]] table, with a line such as source = "phone".')
    cameras = []
    for number, table in enumerate(tables, 1):
        with error_context(f"[[camera]] {number}"):
            cameras.append(convert_table(_in_lower_case(table), SetupCamera))
    return tuple(cameras)


def _read_booth(table: Any) -> BoothSettings:
    try:
        return msgspec.convert(_in_lower_case(table) if isinstance(table, dict) else table, BoothSettings)
    except msgspec.ValidationError as error:
        raise UserError(f"[booth]: {printable(str(error).replace('$.', ''), 200)}.") from None


def _check_tokens(table: Table) -> None:
    """Checks them here, because the usual message would quote the value."""
    for key in TOKEN_KEYS:
        if key in table and not (isinstance(token := table[key], str) and token.strip() and token.isprintable()):
            raise UserError(f"'{key}' should be text in quotes. It cannot be empty, or hold control characters.")


def _check_addresses(setup: Setup) -> None:
    named = {"allow": setup.allow, "locked_in": setup.locked_in or (), "bind": [setup.bind] * (setup.bind is not None)}
    for key, texts in named.items():
        for text in map(str, texts):
            try:
                IPv4Network(text, strict=False) if key == "allow" else IPv4Address(text)
            except ValueError:
                raise UserError(f"'{key}' has '{printable(text)}', which is not an address such as 10.0.0.5.") from None


def _typed_path(written: str, folder: Path) -> str:
    if re.search(r"[\x00-\x1f]", written):
        raise UserError(
            f"'{printable(written)}' holds control characters. Write Windows paths with / or in 'single quotes'."
        )
    name = written.strip('"').replace("\\", "/")  # Windows puts quotes round a path that is copied
    return absolute(name if name.startswith("~") else folder / name)
