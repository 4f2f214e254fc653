"""A take's folder: the names in it, and its manifest."""

import re
import shutil
from fractions import Fraction
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from nreal_observer.calibration.drafts import write_whole
from nreal_observer.calibration.errors import UserError, readable
from nreal_observer.calibration.text_files import read_utf8
from nreal_observer.calibration.user_files import blaming

FORMAT_VERSION = 1
MANIFEST, LOG, SCENE, BOARD = "take.json", "log.msgpack", "scene/scene.toml", "board/board.toml"
OUR_NAMES = re.compile(r"log\.msgpack|scene(-\d+)?|board|camera-\d+-(\d+\.mkv|background|lens\.yaml|map\.toml)")

Positive = Annotated[int, Meta(gt=0, lt=1 << 31)]


class TakeCamera(Struct, frozen=True):
    name: str
    has_sound: bool = False
    has_microphone: bool = False  # its sound is the laptop's, which the camera's delay does not hold up
    is_stereo: bool = False

    def __post_init__(self) -> None:
        # A file's name may hold bytes that are no text, which JSON cannot.
        msgspec.structs.force_setattr(self, "name", readable(self.name))


class Manifest(Struct, frozen=True, kw_only=True):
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


class _Version(Struct):
    format_version: int


def segment_name(camera: int, index: int) -> str:
    return f"camera-{camera}-{index}.mkv"


def lens_name(camera: int) -> str:
    return f"camera-{camera}-lens.yaml"


def background_name(camera: int) -> str:
    return f"camera-{camera}-background"


def map_name(camera: int) -> str:
    return f"camera-{camera}-map.toml"


def start_folder(folder: Path, manifest: Manifest) -> None:
    """Call it for a folder that `claim_recording` gave. It removes an earlier take, but files of the user's stay."""
    if (folder / MANIFEST).exists():  # which is replaced last, so that a kill leaves what is still known for a take
        logo = _logo_in(folder)
        for earlier in [path for path in folder.iterdir() if OUR_NAMES.fullmatch(path.name) or path.name == logo]:
            if earlier.is_dir() and not earlier.is_symlink():
                shutil.rmtree(earlier)
            else:
                earlier.unlink()
    write_whole(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def _logo_in(folder: Path) -> str | None:
    try:
        return read_manifest(folder).logo
    except UserError:
        return None


def take_beside(recording: Path) -> Path:
    return recording.with_suffix(".take")


def find_take(path: Path) -> Path:
    """The take that a user means by its folder, its manifest or its recording."""
    for folder in (path, path.parent) if path.name == MANIFEST else (path, Path(f"{path}.take"), _beside(path)):
        if (folder / MANIFEST).is_file():
            return folder
    reason = "is not a take" if path.exists() else "does not exist"
    raise UserError(f"{path}: {reason}. Give the folder NAME.take that lies beside a recording.")


def _beside(recording: Path) -> Path:
    return take_beside(recording) if recording.suffix.lower() == ".mp4" else recording


def read_manifest(folder: Path) -> Manifest:
    with blaming(folder / MANIFEST):
        text = read_utf8(folder / MANIFEST)
        try:
            if msgspec.json.decode(text, type=_Version).format_version > FORMAT_VERSION:
                raise UserError("was written by a later nreal-observer. Update this one.")
            return msgspec.json.decode(text, type=Manifest)
        except (msgspec.DecodeError, RecursionError) as error:
            raise UserError(f"is damaged ({error}). Restore it from a copy.") from None


def inside(folder: Path, name: str) -> Path | None:
    """The file that a take names, if it is there. A take may come from anyone, so it can name nothing elsewhere."""
    try:
        return folder / name if name == Path(name).name and (folder / name).is_file() else None
    except (OSError, ValueError):
        return None
