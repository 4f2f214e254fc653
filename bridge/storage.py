"""Where the program keeps things of its own, and writing them safely."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    return Path(os.environ.get("NREAL_OBSERVER_HOME") or platformdirs.user_data_path("nreal-observer", appauthor=False))


def write_whole(path: Path, data: bytes, mode: int = 0o644) -> None:
    """The file has either all of its old content or all of the new, whatever happens."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
