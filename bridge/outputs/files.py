"""Checks an output path before any work is spent on it."""

import os
import tempfile
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

from nreal_observer.calibration.errors import UserError, os_reason


def check_output(path: Path, force: bool, suffix: str | None = None, inputs: Iterable[Path | str | None] = ()) -> None:
    """Makes its folder if need be, and leaves any file that is there untouched."""
    if suffix and path.suffix.lower() != suffix:
        raise UserError(f"{path}: the name should end in {suffix}.")
    try:
        if path.is_dir():
            raise UserError(f"{path}: is a folder. Give a file's name.")
        if path.exists():
            # os.path, as an input may be a URL that is no valid path.
            if any(source and os.path.exists(source) and path.samefile(source) for source in inputs):  # noqa: PTH110
                raise UserError(f"{path}: is also an input, which would be lost. Choose another name.")
            if not force:
                raise UserError(f"{path}: exists already. Choose another name, or add --force to replace it.")
            path.open("ab").close()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise cannot_write(path, error) from None


def take_beside(recording: Path) -> Path:
    return recording.with_suffix(".take")


def check_take(folder: Path, force: bool) -> None:
    """A take's folder must be new or empty; or, with --force, an earlier take."""
    try:
        if folder.exists() and any(folder.iterdir()):
            if not (folder / "take.json").exists():
                raise UserError(f"{folder}: holds other files. Name a new folder with --take.")
            if not force:
                raise UserError(f"{folder}: holds a take already. Name another with --take, or add --force.")
    except OSError as error:
        raise cannot_write(folder, error) from None


def unused_path(path: Path) -> Path:
    """The path itself, or else the first of name-2, name-3 … that is free."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(candidate for candidate in chain([path], numbered) if not os.path.lexists(candidate))


def claim(path: Path) -> Path:
    """Creates the file. If one has appeared there since the path was checked, it takes the next free name."""
    while True:
        try:
            (free := unused_path(path)).touch(exist_ok=False)
        except FileExistsError:
            continue
        except OSError as error:
            raise cannot_write(path, error) from None
        return free


def cannot_write(path: Path, error: Exception) -> UserError:
    return UserError(f"{path}: cannot be written ({os_reason(error)}). Check the folder and the free space.")
