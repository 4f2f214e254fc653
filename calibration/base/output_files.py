"""Applies the one rule for the files that commands write.

A name is claimed before the work starts, and gets its file only once the file is complete. Nothing is replaced without
--force. Even with --force, no input is replaced, and nothing is written inside a take.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from nreal_observer.calibration.base.drafts import (
    NameLock,
    draft_of,
    finished_entries,
    put_in_place,
    remove_abandoned_drafts,
)
from nreal_observer.calibration.base.errors import UserError, write_errors

Input = Path | str | None  # as the user gave it: a path, a URL, FILE#NAME, or a word such as "phone"


class OutputFile:
    """A file name that `Outputs.file` has claimed, and the means to write the file atomically."""

    def __init__(self, path: Path, force: bool) -> None:
        self.path = path
        self._force = force

    def write(self, data: bytes) -> None:
        with self.writing() as draft:
            draft.write_bytes(data)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields a draft to write, and puts the draft in place if the block ends without an error."""
        with write_errors(self.path):
            if is_device(self.path):
                yield self.path
                return
            target = real_path(self.path)
            with draft_of(target) as draft, _errors_naming(draft, self.path):
                yield draft
                with suppress(OSError):  # a private file stays private, where the file system has modes
                    shutil.copymode(target, draft)
                try:
                    put_in_place(draft, target, self._force)
                except (FileExistsError, PermissionError):  # Windows replaces no file that a player has open
                    put_in_place(draft, aside := unused_path(target), replace=False)
                    raise _saved_aside(self.path, aside) from None


class OutputFolder:
    """A folder that `Outputs.folder` has claimed, and the means to replace an earlier output in it.

    `earlier_files` lists the files in a folder that belong to an earlier output of this kind.
    """

    def __init__(self, path: Path, force: bool, earlier_files: Callable[[Path], list[Path]]) -> None:
        self.path = path
        self._force = force
        self._earlier_files = earlier_files
        self._target = real_path(path)
        # A folder that is there may be a disk of its own, so its lock and its draft go inside it.
        self.locked_name = self._target / "output" if self._target.is_dir() else self._target

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields a draft folder to fill. If the block ends without an error, its files replace the earlier ones."""
        with write_errors(self.path), draft_of(self.locked_name) as draft, _errors_naming(draft, self.path):
            draft.mkdir()
            yield draft
            earlier = self._earlier_files(self._target)
            if not self._may_replace(earlier):
                raise _saved_aside(self.path, draft.rename(unused_path(self._target)))
            new_files = {self._target / file.relative_to(draft): file for file in draft.rglob("*") if file.is_file()}
            for target in sorted(new_files, key=lambda file: -len(file.parts)):
                target.parent.mkdir(parents=True, exist_ok=True)
                put_in_place(new_files[target], target)
            for stale in set(earlier) - set(new_files):
                stale.unlink(missing_ok=True)
            for folder in {file.parent for file in earlier} - {self._target}:
                with suppress(OSError):  # it holds new files, or the user's
                    folder.rmdir()

    def _may_replace(self, earlier: list[Path]) -> bool:
        """Checks all the earlier files before any is moved, so that the folder never holds half of each output."""
        try:
            for file in earlier:
                _try_opening(file)
        except PermissionError:
            return False
        return (self._force or not earlier) and not enclosing_take(self._target)


class Outputs(ExitStack):
    """Checks and claims the outputs of one command. Each name stays claimed until the `with` block ends."""

    def __init__(self, force: bool, inputs: Iterable[Input] = ()) -> None:
        super().__init__()
        self._force = force
        self._inputs = input_paths(inputs)
        self._claimed: set[str] = set()

    def file(self, path: Path, *suffixes: str) -> OutputFile:
        """Checks and claims a file's name, which must end in one of `suffixes` if there are any."""
        if suffixes and path.suffix.lower() not in suffixes:
            raise UserError(f"{path}: the name should end in {suffixes[0]}.")
        with write_errors(path):
            refuse_inside_take(path)
            self._refuse_input(path)
            if path.is_dir():
                raise UserError(f"{path}: is a folder. Give a file's name.")
            if not is_device(path):
                self._claim(path, real_path(path))
            if path.exists() and not self._force:
                raise UserError(f"{path}: exists already. Choose another name, or add --force to replace it.")
            if path.is_file():
                _try_opening(path)
        return OutputFile(path, self._force)

    def folder(self, path: Path, earlier_files: Callable[[Path], list[Path]]) -> OutputFolder:
        """Checks and claims a folder. Claim files first, as one of them may lie in it."""
        with write_errors(path):
            earlier = earlier_files(path)
            for place in {path, *(file.parent for file in earlier)}:
                refuse_inside_take(place)
            for file in earlier:
                self._refuse_input(file)
            if path.exists() and not path.is_dir():
                raise UserError(f"{path}: is a file. Give a folder's name.")
            output = OutputFolder(path, self._force, earlier_files)
            self._claim(path, output.locked_name)
            if finished_entries(path) and not self._force:
                raise UserError(f"{path}: is not empty. Choose another folder, or add --force to write into it.")
            for file in earlier:
                _try_opening(file)
        return output

    def _refuse_input(self, path: Path) -> None:
        if path.is_file() and any(path.samefile(source) for source in self._inputs):
            raise UserError(f"{path}: is also an input, which would be lost. Choose another name.")

    def _claim(self, path: Path, name: Path) -> None:
        # Letter case is ignored, as it is on the disks of Windows and macOS.
        if (key := str(real_path(path)).casefold()) in self._claimed:
            raise UserError(f"{path}: is named for two outputs. Give each a name of its own.")
        self._claimed.add(key)
        name.parent.mkdir(parents=True, exist_ok=True)
        remove_abandoned_drafts(name.parent)
        try:
            self.enter_context(closing(NameLock(name)))
        except TimeoutError:
            raise being_written(path) from None


def input_paths(inputs: Iterable[Input]) -> list[Path]:
    """Returns the existing files and folders that these inputs may refer to."""
    names: list[Path | str] = []
    for source in filter(None, inputs):
        names.append(source)
        if isinstance(source, str):
            names.append(source.rpartition("#")[0])
            if (start := source.lower().find("file:")) >= 0:
                names.append(source[start + len("file:") :])  # as FFmpeg reads it
                with suppress(OSError, ValueError):
                    names.append(url2pathname(urlsplit(source[start:]).path))
    return [Path(name) for name in names if os.path.exists(name)]  # noqa: PTH110  (a URL may be no valid path)


def is_take(folder: Path) -> bool:
    """Returns whether a folder has at least two marks of a take.

    A damaged take lacks some marks, so not all are needed. Any folder may hold a take.json, so one is not enough.
    """
    evidence = sum(os.path.lexists(folder / name) for name in ("take.json", "log.msgpack"))
    evidence += folder.suffix.lower() == ".take"
    return evidence >= 2 or (evidence == 1 and any(folder.glob("camera-*-*.mkv")))


def enclosing_take(path: Path) -> Path | None:
    """Returns the take that this path is or lies in, whether links are followed or not."""
    places = (real_path(path), Path(os.path.abspath(path)))  # noqa: PTH100  (it follows no link)
    return next((folder for place in places for folder in (place, *place.parents) if is_take(folder)), None)


def refuse_inside_take(path: Path) -> None:
    if take := enclosing_take(path):
        raise UserError(f"{path}: is inside the take {take}, which is never changed. Choose another place.")


def is_device(path: Path) -> bool:
    """Returns whether the path is a device such as /dev/stdout, which is written directly and never replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links


def numbered_paths(path: Path) -> Iterator[Path]:
    """Yields the path itself, then NAME-2, NAME-3 and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))


def unused_path(path: Path) -> Path:
    """Returns the first of `numbered_paths` that is free now. It does not claim the name."""
    return next(candidate for candidate in numbered_paths(path) if not os.path.lexists(candidate))


def being_written(path: Path) -> UserError:
    return UserError(f"{path}: is being written by another command. Choose another name, or wait for it to end.")


def _try_opening(path: Path) -> None:
    """Raises `PermissionError` if the file is read-only or, on Windows, in use. It changes nothing."""
    path.open("ab").close()


def _saved_aside(path: Path, aside: Path) -> UserError:
    return UserError(f"{path}: another program has made or opened it meanwhile, so the output is saved as {aside}.")


@contextmanager
def _errors_naming(draft: Path, path: Path) -> Iterator[None]:
    """Replaces the draft's path, in an error's message, by the path that the user gave."""
    try:
        yield
    except UserError as error:
        raise UserError(str(error).replace(str(draft), str(path))) from None
