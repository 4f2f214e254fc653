"""Claims the names of a live recording: its MP4 and its take's folder, together.

Unlike other outputs, these two have no drafts. They grow under their final names, so that they survive a kill.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from nreal_observer.bridge.take.edit import edit_beside
from nreal_observer.bridge.take.folder import LOG, MANIFEST, take_beside
from nreal_observer.calibration.base.drafts import LOCK_SUFFIX, NameLock, finished_entries, remove_abandoned_drafts
from nreal_observer.calibration.base.errors import UserError, cannot_write
from nreal_observer.calibration.base.output_files import (
    Input,
    Outputs,
    being_written,
    input_paths,
    is_device,
    is_take,
    numbered_paths,
    real_path,
    refuse_inside_take,
    unused_path,
)

FileStamp = tuple[int, ...]  # the files' sizes and times of change; empty if there is no file


@dataclass(frozen=True)
class Replaceable:
    """The video and the take that were there when the command started, which are all that --force may replace."""

    video: FileStamp = ()
    take: FileStamp = ()


@dataclass(frozen=True)
class RecordingClaim:
    """The names that a recording has to itself until `close`. Any thread may close it, and more than once."""

    path: Path
    take: Path | None  # None if its folder cannot be written
    _held: ExitStack

    def close(self) -> None:
        self._held.close()


def check_recording(path: Path, take: Path, force: bool, inputs: Iterable[Input] = ()) -> Replaceable:
    """Refuses bad names when the command starts. It claims nothing, because the recording may start much later."""
    sources = input_paths(inputs)
    if real_path(path).is_relative_to(real_path(take)):
        raise UserError(f"{path}: would be inside its own take. Name another folder with --take.")
    with Outputs(force, sources) as outputs:
        outputs.file(path, ".mp4")
        try:
            _check_take(take, path, force, sources)
            return Replaceable(_stamp(path), _take_stamp(take))
        except TimeoutError:
            raise being_written(take) from None
        except OSError as error:
            raise cannot_write(take, error) from None


def claim_recording(path: Path, take: Path, replaces: Replaceable, warn: Callable[[str], None]) -> RecordingClaim:
    """Claims both names as the recording starts. If either was taken meanwhile, it uses NAME-2.mp4 and NAME-2.take."""
    for video in numbered_paths(path):
        folder, allowed = (take, replaces) if video == path else (take_beside(video), Replaceable())
        refuse_inside_take(video.parent)
        try:
            video.parent.mkdir(parents=True, exist_ok=True)
            claim = _claim_both(video, folder, allowed, warn)
        except OSError as error:
            raise cannot_write(video, error) from None
        if claim:
            if video != path:
                warn(f"{path} or its take was taken by another command meanwhile, so this recording is {video}.")
            return claim
    raise AssertionError("the names never run out")


def _check_take(take: Path, path: Path, force: bool, sources: list[Path]) -> None:
    refuse_inside_take(real_path(take).parent)
    if take.exists() and not take.is_dir():
        raise UserError(f"{take}: is a file. Name a new folder with --take.")
    if finished_entries(take):
        if not (is_take(take) and (take / MANIFEST).exists()):
            raise UserError(f"{take}: holds other files. Name a new folder with --take.")
        if not force:
            raise UserError(f"{take}: holds a take already. Name another with --take, or add --force.")
    for source in sources:
        if any(place.is_relative_to(real_path(take)) for place in (real_path(source), real_path(source.parent))):
            raise UserError(
                f"{source}: is inside the take {take}, which this recording would replace. Choose another name."
            )
    if any(take.glob(f"*{LOCK_SUFFIX}")):
        _lock_take(take).close()  # raises if the take is still being recorded
    if is_take(take) and (owner := take.with_suffix(".mp4")).exists() and real_path(owner) != real_path(path):
        raise UserError(f"{take}: is the take of {owner}, which is not being replaced. Name another with --take.")


def _claim_both(video: Path, take: Path, allowed: Replaceable, warn: Callable[[str], None]) -> RecordingClaim | None:
    def is_free() -> bool:
        return _stamp(video) in ((), allowed.video) and _take_stamp(take) in ((), allowed.take)

    with ExitStack() as held, suppress(TimeoutError, FileExistsError):
        if not is_free():  # checked first, so that no lock is put into another command's take
            return None
        target = real_path(video)
        if not is_device(video):
            remove_abandoned_drafts(target.parent)
            held.enter_context(closing(NameLock(target)))
        problem = _hold_take(take, held)
        if not is_free():
            return None
        if not is_device(video):
            if allowed.video:
                target.unlink(missing_ok=True)  # emptying it would empty its hard links too
            target.touch(exist_ok=False)
            held.callback(_remove_if_empty, target)
        if problem:
            warn(f"This recording has no take. {problem}")
        else:
            _set_edit_aside(take, warn)
        return RecordingClaim(video, None if problem else take, held.pop_all())
    return None


def _set_edit_aside(take: Path, warn: Callable[[str], None]) -> None:
    """Renames the edit of an earlier take of this name, because `render` would apply it to the new one."""
    if (edit := edit_beside(take)).exists():
        try:
            old = edit.rename(unused_path(edit.with_suffix(".old.toml")))
            warn(f"{edit} was for an earlier take, so it is now {old.name}.")
        except OSError as error:
            warn(f"{edit} is for an earlier take, so delete it before a render. {cannot_write(edit, error)}")


def _hold_take(take: Path, held: ExitStack) -> UserError | None:
    """Creates and locks the take's folder. A failure is returned and not raised, so that the video is still made."""
    try:
        refuse_inside_take(real_path(take).parent)
        if not take.is_dir():
            take.mkdir(parents=True)
            held.callback(_remove_if_empty, take)
        held.enter_context(closing(_lock_take(take)))
    except (TimeoutError, FileExistsError):
        raise
    except OSError as error:
        return cannot_write(take, error)
    except UserError as error:
        return error
    return None


def _lock_take(take: Path) -> NameLock:
    return NameLock(take / "recording")  # inside the folder, which may be the root of a disk


def _stamp(*files: Path) -> FileStamp:
    facts = [file.stat() for file in files if file.exists() and not is_device(file)]
    return tuple(number for fact in facts for number in (fact.st_size, fact.st_mtime_ns))


def _take_stamp(take: Path) -> FileStamp:
    if not take.is_dir():
        return _stamp(take)
    return (1, *_stamp(take / MANIFEST, take / LOG)) if finished_entries(take) else ()


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            path.rmdir()
        elif path.stat().st_size == 0:
            path.unlink()
