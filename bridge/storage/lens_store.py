"""Remembers each camera's lens between runs.

Every lens has a file of its own, written whole, so that two services cannot undo each other's work and a damaged
file costs one lens. Each is also a lens file that `--lens` reads.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from nreal_observer.bridge.storage.camera_names import stored_name
from nreal_observer.bridge.storage.home import home
from nreal_observer.calibration.base.drafts import write_whole
from nreal_observer.calibration.base.errors import UserError, os_reason, printable, warn_user
from nreal_observer.calibration.base.output_files import unused_path
from nreal_observer.calibration.base.text_files import read_utf8
from nreal_observer.calibration.base.user_files import error_context
from nreal_observer.calibration.base.versioned_json import check_format_version
from nreal_observer.calibration.geometry.lens import Lens, LensReading, lens_for_picture
from nreal_observer.calibration.lens_files.reader import read_lens

FORMAT_VERSION = 1

LensMethod = Literal["board", "movement"]


@dataclass(frozen=True)
class RememberedLens:
    """A stored lens, with the camera and zoom that it belongs to and the method that found it."""

    camera: str
    zoom: str
    method: LensMethod
    lens: Lens
    path: Path


class _Label(msgspec.Struct):
    camera: str
    zoom: str
    method: LensMethod


class LensStore:
    """Reads and writes the lenses in the program's own folder. A file that cannot be read is warned of once."""

    def __init__(self, folder: Path | None = None, warn: Callable[[str], None] = warn_user) -> None:
        self._folder = (folder or home()) / "lenses"
        self._warn = warn
        self._warned_of: set[Path] = set()

    def all(self) -> list[RememberedLens]:
        found = filter(None, map(self._read, self._folder.glob("*.json")))
        return sorted(found, key=lambda entry: (entry.camera, entry.zoom, entry.lens.width, entry.path))

    def recall(self, camera: str, zoom: str, width: int, height: int) -> LensReading | None:
        """Returns the best lens for a view, scaled to this size. One of another shape is no use: its crop is unknown.

        The best is one from a board, then one that was held the same way up, then the nearest in size.
        """
        entry = min(
            self._of_view(camera, zoom, width, height),
            key=lambda entry: (
                entry.method != "board",
                not entry.lens.has_shape_of(width, height),
                abs(entry.lens.width * entry.lens.height - width * height),
            ),
            default=None,
        )
        if entry is None:
            return None
        source = f"the remembered lens of {printable(camera)}"
        return LensReading.of(lens_for_picture(LensReading.of(entry.lens, source), width, height)[0], source)

    def remember(self, camera: str, zoom: str, lens: Lens, method: LensMethod) -> None:
        """Stores a lens, unless it was learned from movement and the view has a lens from a board."""
        earlier = self._of_view(camera, zoom, lens.width, lens.height)
        if method == "movement" and any(entry.method == "board" for entry in earlier):
            return
        key = hashlib.sha256(ascii((camera, zoom)).encode()).hexdigest()[:16]
        path = self._folder / f"{key}-{lens.width}x{lens.height}-{method}.json"
        try:
            if path.exists() and self._read(path) is None:
                aside = path.rename(unused_path(path.with_suffix(".unread")))
                self._warn(f"{path} could not be read, and is kept as {aside.name}.")
            write_whole(path, _encode(camera, zoom, lens, method))
            # An earlier release may have stored this lens under another key, made from a stream's whole path.
            for entry in earlier:
                if entry.path != path and entry.path.name[16:] == path.name[16:]:
                    entry.path.unlink(missing_ok=True)
        except OSError as error:
            self._warn(f"{path}: cannot be written ({os_reason(error)}), so the lens is not remembered.")

    def forget(self, camera: str) -> list[RememberedLens]:
        """Deletes all of a camera's lenses, and returns them."""
        entries = [entry for entry in self.all() if entry.camera == camera]
        for entry in entries:
            try:
                entry.path.unlink(missing_ok=True)
            except OSError as error:
                raise UserError(f"{entry.path}: cannot be removed ({os_reason(error)}). Check the folder.") from None
        return entries

    def _of_view(self, camera: str, zoom: str, width: int, height: int) -> list[RememberedLens]:
        """Returns the lenses of this camera and zoom that have the picture's shape, either way up."""
        entries = [entry for entry in self.all() if (entry.camera, entry.zoom) == (camera, zoom)]
        shapes = ((width, height), (height, width))
        return [entry for entry in entries if any(entry.lens.has_shape_of(*shape) for shape in shapes)]

    def _read(self, path: Path) -> RememberedLens | None:
        try:
            return _read_entry(path)
        except UserError as error:
            if path not in self._warned_of and path.exists():  # another process may just have removed it
                self._warned_of.add(path)
                self._warn(f"A remembered lens is not used. {error}")
            return None


def _encode(camera: str, zoom: str, lens: Lens, method: LensMethod) -> bytes:
    document = {
        "format_version": FORMAT_VERSION,
        "camera": camera,
        "zoom": zoom,
        "method": method,
        "image_width": int(lens.width),
        "image_height": int(lens.height),
        "camera_matrix": lens.matrix.ravel().tolist(),
        "distortion_model": lens.model,
        "distortion_coefficients": [float(term) for term in lens.distortion],
    }
    return json.dumps(document, indent=1).encode()


def _read_entry(path: Path) -> RememberedLens:
    with error_context(path):
        try:
            document = json.loads(read_utf8(path))
            check_format_version(document["format_version"], FORMAT_VERSION)
            label = msgspec.convert(document, _Label)
        except (ValueError, KeyError, TypeError, RecursionError, msgspec.ValidationError):
            raise UserError("is damaged. Delete it, and calibrate again.") from None
    reading = read_lens(str(path))
    if reading.width is None or reading.height is None:
        raise UserError(f"{path}: gives no picture size. Delete it, and calibrate again.")
    lens, _ = lens_for_picture(reading, reading.width, reading.height)
    return RememberedLens(stored_name(label.camera), label.zoom, label.method, lens, path)
