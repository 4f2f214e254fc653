"""The layout of a take's folder: the names of its files, and its manifest."""

import re
import shutil
from fractions import Fraction
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from nreal_observer.calibration.base.drafts import write_whole
from nreal_observer.calibration.base.errors import UserError, readable
from nreal_observer.calibration.base.text_files import read_utf8
from nreal_observer.calibration.base.user_files import error_context
from nreal_observer.calibration.base.versioned_json import decode_versioned, encode_indented

FORMAT_VERSION = 1
USUAL_BYTES_PER_S = 3e6  # a 1080p recording and its take
MANIFEST, LOG, SCENE, BOARD = "take.json", "log.msgpack", "scene/scene.toml", "board/board.toml"
OUR_NAMES = re.compile(
    r"log\.msgpack|scene(-\d+)?|board|camera-\d+-(\d+\.mkv|background|lens\.yaml|map\.toml|map\.room)"
    r"|app-\d+-(layers\.msgpack|sound\.mka)"
)

Positive = Annotated[int, Meta(gt=0, lt=1 << 31)]


class TakeCamera(Struct, frozen=True):
    """One camera's entry in the manifest."""

    name: str
    has_sound: bool = False
    has_microphone: bool = False  # its sound is the laptop microphone's, which does not have the camera's delay
    is_stereo: bool = False

    def __post_init__(self) -> None:
        # A file's name may hold bytes that are not text, and JSON cannot store those.
        msgspec.structs.force_setattr(self, "name", readable(self.name))


class Manifest(Struct, frozen=True, kw_only=True):
    """The content of take.json: the live video's rate and size, the cameras and the logo."""

    format_version: int = FORMAT_VERSION
    recorded: str  # the date and time, in ISO 8601
    rate: tuple[Positive, Positive]
    size: tuple[Annotated[int, Meta(ge=2, le=16384)], Annotated[int, Meta(ge=2, le=16384)]]
    cameras: list[TakeCamera]
    logo: str | None = None
    logo_corner: str = ""

    @property
    def frame_rate(self) -> Fraction:
        return min(max(Fraction(*self.rate), Fraction(1)), Fraction(240))


def segment_name(camera: int, index: int) -> str:
    return f"camera-{camera}-{index}.mkv"


def app_layers_name(number: int) -> str:
    return f"app-{number}-layers.msgpack"


def app_sound_name(number: int) -> str:
    return f"app-{number}-sound.mka"


def lens_name(camera: int) -> str:
    return f"camera-{camera}-lens.yaml"


def background_name(camera: int) -> str:
    return f"camera-{camera}-background"


def map_name(camera: int) -> str:
    return f"camera-{camera}-map.toml"


def start_folder(folder: Path, manifest: Manifest) -> None:
    """Writes the manifest into a claimed folder. It removes an earlier take's files, but leaves the user's own."""
    if (folder / MANIFEST).exists():  # it is replaced last, so that after a kill the folder is still seen as a take
        logo = _logo_in(folder)
        for earlier in [path for path in folder.iterdir() if OUR_NAMES.fullmatch(path.name) or path.name == logo]:
            if earlier.is_dir() and not earlier.is_symlink():
                shutil.rmtree(earlier)
            else:
                earlier.unlink()
    write_whole(folder / MANIFEST, encode_indented(manifest))


def _logo_in(folder: Path) -> str | None:
    try:
        return read_manifest(folder).logo
    except UserError:
        return None


def take_beside(recording: Path) -> Path:
    return recording.with_suffix(".take")


def read_manifest(folder: Path) -> Manifest:
    with error_context(folder / MANIFEST):
        return decode_versioned(read_utf8(folder / MANIFEST), Manifest, FORMAT_VERSION, "Restore it from a copy.")


def file_in_take(folder: Path, name: str) -> Path | None:
    """Returns the file that a take names, if it exists. A take may come from anyone, so it can name no other folder."""
    try:
        return folder / name if name == Path(name).name and (folder / name).is_file() else None
    except (OSError, ValueError):
        return None
