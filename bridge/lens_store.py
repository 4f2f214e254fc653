"""Remembers each camera's lens between runs.

Every lens has a file of its own, written whole, so that two services cannot undo each other's work and a damaged
file costs one lens. Each is also a lens file that `--lens` reads.
"""

import hashlib
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from nreal_observer.bridge.camera_names import stored_name
from nreal_observer.bridge.storage import home
from nreal_observer.calibration.drafts import write_whole
from nreal_observer.calibration.errors import UserError, os_reason, printable
from nreal_observer.calibration.lens import Lens, LensReading, lens_for_picture
from nreal_observer.calibration.lens_files import read_lens
from nreal_observer.calibration.output_files import unused_path
from nreal_observer.calibration.text_files import read_utf8
from nreal_observer.calibration.user_files import blaming

FORMAT_VERSION = 1

Method = Literal["board", "movement"]


@dataclass(frozen=True)
class Remembered:
    camera: str
    zoom: str
    method: Method
    lens: Lens
    path: Path

    def suits(self, width: int, height: int) -> bool:
        return self.lens.has_shape_of(width, height) or self.lens.has_shape_of(height, width)


class _Version(msgspec.Struct):
    format_version: int


class _Label(msgspec.Struct):
    camera: str
    zoom: str
    method: Method


def _to_terminal(text: str) -> None:
    print(text, file=sys.stderr)


class LensStore:
    def __init__(self, folder: Path | None = None, warn: Callable[[str], None] = _to_terminal) -> None:
        self._folder = (folder or home()) / "lenses"
        self._warn = warn
        self._warned_of: set[Path] = set()

    def all(self) -> list[Remembered]:
        found = filter(None, map(self._read, self._folder.glob("*.json")))
        return sorted(found, key=lambda entry: (entry.camera, entry.zoom, entry.lens.width, entry.path))

    def find(self, camera: str, zoom: str, width: int, height: int) -> Remembered | None:
        """The best lens for this view: from a board, then held the same way up, then nearest in size."""
        return min(
            self._of_view(camera, zoom, width, height),
            key=lambda entry: (
                entry.method != "board",
                not entry.lens.has_shape_of(width, height),
                abs(entry.lens.width * entry.lens.height - width * height),
            ),
            default=None,
        )

    def recall(self, camera: str, zoom: str, width: int, height: int) -> LensReading | None:
        """The lens at this size. None for another shape of picture, as the crop is not known."""
        entry = self.find(camera, zoom, width, height)
        if entry is None:
            return None
        source = f"the remembered lens of {printable(camera)}"
        return LensReading.of(lens_for_picture(LensReading.of(entry.lens, source), width, height)[0], source)

    def remember(self, camera: str, zoom: str, lens: Lens, method: Method, replace: bool = False) -> bool:
        """False if it was not kept: the disk refused, or a board's lens is there and `replace` was not asked."""
        earlier = self._of_view(camera, zoom, lens.width, lens.height)
        outranking = [entry for entry in earlier if (entry.method, method) == ("board", "movement")]
        if outranking and not replace:
            return False
        key = hashlib.sha256(ascii((camera, zoom)).encode()).hexdigest()[:16]
        path = self._folder / f"{key}-{lens.width}x{lens.height}-{method}.json"
        try:
            if path.exists() and self._read(path) is None:
                aside = path.rename(unused_path(path.with_suffix(".unread")))
                self._warn(f"{path} could not be read, and is kept as {aside.name}.")
            write_whole(path, _encoded(camera, zoom, lens, method))
            # The same lens may also be in a file that spells out a stream's path.
            same = [each for each in earlier if each.path != path and each.path.name[16:] == path.name[16:]]
            for entry in outranking + same:
                entry.path.unlink(missing_ok=True)
        except OSError as error:
            self._warn(f"{path}: cannot be written ({os_reason(error)}), so the lens is not remembered.")
            return False
        return True

    def forget(self, camera: str, zoom: str | None = None) -> list[Remembered]:
        """Removes the camera's lenses, at one zoom or at all, and returns them."""
        entries = [entry for entry in self.all() if entry.camera == camera and zoom in (None, entry.zoom)]
        for entry in entries:
            try:
                entry.path.unlink(missing_ok=True)
            except OSError as error:
                raise UserError(f"{entry.path}: cannot be removed ({os_reason(error)}). Check the folder.") from None
        return entries

    def _of_view(self, camera: str, zoom: str, width: int, height: int) -> list[Remembered]:
        return [each for each in self.all() if (each.camera, each.zoom) == (camera, zoom) and each.suits(width, height)]

    def _read(self, path: Path) -> Remembered | None:
        try:
            return _decoded(path)
        except UserError as error:
            if path not in self._warned_of and path.exists():  # another process may just have removed it
                self._warned_of.add(path)
                self._warn(f"A remembered lens is not used. {error}")
            return None


def _encoded(camera: str, zoom: str, lens: Lens, method: Method) -> bytes:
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


def _decoded(path: Path) -> Remembered:
    with blaming(path):
        try:
            document = json.loads(read_utf8(path))
            if msgspec.convert(document, _Version).format_version > FORMAT_VERSION:
                raise UserError("is from a newer version of nreal-observer. Upgrade, or calibrate again.")
            label = msgspec.convert(document, _Label)
        except (ValueError, RecursionError, msgspec.ValidationError):
            raise UserError("is damaged. Delete it, and calibrate again.") from None
    reading = read_lens(str(path))
    if reading.width is None or reading.height is None:
        raise UserError(f"{path}: gives no picture size. Delete it, and calibrate again.")
    lens, _ = lens_for_picture(reading, reading.width, reading.height)
    return Remembered(stored_name(label.camera), label.zoom, label.method, lens, path)
