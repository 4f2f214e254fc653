"""The files behind a scene: finding models by name, what each one refers to, and whether any has changed."""

import json
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from nreal_observer.calibration.errors import UserError

MODEL_SUFFIXES = (".glb", ".gltf")
MAX_MODEL_BYTES = 512 << 20

Stamp = tuple[int, int] | None


def stamp_of(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size


def find_models(folders: Iterable[Path]) -> dict[str, str]:
    """By key: KEY.glb, KEY.gltf, or either in a folder KEY. An earlier folder comes first."""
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
    """A file in or below the model's own folder. Nothing else is ever fetched or read."""
    written = unquote(uri).replace("\\", "/")
    # Checked before it is resolved too, as Windows would ask the network about //host/share.
    if ":" not in written and not written.startswith("/") and "\0" not in written:
        with suppress(OSError, RuntimeError, ValueError):
            if (model.parent / written).resolve().is_relative_to(model.parent.resolve()):
                return model.parent / written
    raise UserError("lies outside the model's folder. Export the model as one .glb file.")


def resources_of(model: Path) -> list[Path]:
    """Its buffers and textures, whether or not they are there. None of a model that cannot be read."""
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
