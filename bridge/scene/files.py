"""Finds a scene's model files, the files that each model refers to, and whether a file has changed."""

import json
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from nreal_observer.calibration.base.errors import UserError

MODEL_SUFFIXES = (".glb", ".gltf")
MAX_MODEL_BYTES = 512 << 20

Stamp = tuple[int, int] | None


def stamp_of(path: Path) -> Stamp:
    """Returns a file's time of modification and its size, or None if the file cannot be reached."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size


def typed_model_path(written: str, folder: Path) -> Path:
    """Returns the absolute path of a model that a scene file in `folder` names."""
    if not written.isprintable():
        raise UserError(
            f"model {written!r} holds control characters. Write Windows paths with / or in 'single quotes'."
        )
    # Unlike Path's method, this function does not raise for an unknown ~user.
    return (folder / os.path.expanduser(written.replace("\\", "/"))).absolute()  # noqa: PTH111


def find_models(folders: Iterable[Path]) -> dict[str, str]:
    """Returns the path of each model in the folders, by object key. An earlier folder takes precedence.

    A model is named KEY.glb or KEY.gltf, and may lie in a subfolder named KEY.
    """
    found: dict[str, str] = {}
    for folder in folders:
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError), os.scandir(folder.absolute()) as listing:
            entries = list(listing)
        files = [entry.path for entry in entries if entry.name.lower().endswith(MODEL_SUFFIXES)]
        nested = [
            f"{entry.path}{os.sep}{entry.name}{suffix}"
            for entry in entries
            if os.path.isdir(entry)  # noqa: PTH112  (os.path's versions do not raise)
            for suffix in MODEL_SUFFIXES
        ]
        for path in (*sorted(files, key=str.lower), *nested):
            if os.path.isfile(path) and not Path(path).name.startswith("."):  # noqa: PTH113
                found.setdefault(Path(path).stem, path)
    return found


def resource_path(model: Path, uri: str) -> Path:
    """Returns the file that a model's URI names. It must lie in or below the model's folder, and is never fetched."""
    written = unquote(uri).replace("\\", "/")
    # The text is checked before the path is resolved, as Windows would ask the network about //host/share.
    if ":" not in written and not written.startswith("/") and "\0" not in written:
        with suppress(OSError, RuntimeError, ValueError):
            if (model.parent / written).resolve().is_relative_to(model.parent.resolve()):
                return model.parent / written
    raise UserError("lies outside the model's folder. Export the model as one .glb file.")


def resources_of(model: Path) -> list[Path]:
    """Returns a model's buffer and texture files, whether or not they exist. An unreadable model has none."""
    paths = []
    with suppress(OSError, ValueError, RecursionError, struct.error):
        for uri in _uris(model):
            with suppress(UserError):
                paths.append(resource_path(model, uri))
    return list(dict.fromkeys(paths))


def _uris(model: Path) -> Iterator[str]:
    with model.open("rb") as file:
        head = file.read(20)
        if head.startswith(b"glTF"):
            document = json.loads(file.read(min(struct.unpack_from("<I", head, 12)[0], MAX_MODEL_BYTES)))
        else:
            document = json.loads(head + file.read(MAX_MODEL_BYTES))
    for table in ("buffers", "images"):
        entries = document.get(table) if isinstance(document, dict) else None
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and isinstance(uri := entry.get("uri"), str) and not uri.startswith("data:"):
                yield uri
