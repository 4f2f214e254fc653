"""Reads a lens file, in whichever format, and picks one of its cameras."""

import os
import re
from dataclasses import replace
from pathlib import Path

from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.text_files import NotTextError, decode_text, read_bytes
from nreal_observer.calibration.base.user_files import Table, error_context, some_of, suggestion
from nreal_observer.calibration.geometry.lens import LensReading
from nreal_observer.calibration.lens_files import formats
from nreal_observer.calibration.lens_files.dialects import is_other_dialect, stereo_pair, to_opencv_keys
from nreal_observer.calibration.lens_files.fields import is_camera, read_camera, refuse_misspelling
from nreal_observer.calibration.lens_files.opencv_storage import as_table, keyword_of, parse_storage

MAX_TEXT_BYTES = 8 << 20
MAX_ARCHIVE_BYTES = 64 << 20  # people save their undistortion maps beside the lens
KNOWN_FORMATS = (
    "The lens files that can be read are those of OpenCV, ROS, Kalibr, BoofCV, COLMAP (cameras.txt), Gyroflow, NumPy "
    "and SteamVR. Or make one with 'nreal-observer calibrate'."
)


def read_lens(spec: str) -> LensReading:
    """Reads `FILE`, or `FILE#NAME` for one camera of several."""
    path, _, wanted = (spec, "", "") if "#" not in spec or os.path.lexists(spec) else spec.rpartition("#")
    with error_context(path):
        data = read_bytes(Path(path), MAX_ARCHIVE_BYTES if path.lower().endswith(".npz") else MAX_TEXT_BYTES)
        if data.startswith((b"\x80", b"\x93NUMPY")):
            raise UserError(
                "is a Python pickle, which could run code, or a lone array. "
                "Save it with numpy.savez(path, camera_matrix=…, dist_coeffs=…)."
            )
        if data.startswith(b"PK"):
            document = formats.from_numpy_archive(data)
        elif len(data) > MAX_TEXT_BYTES:
            raise UserError(formats.NOT_AN_ARCHIVE)
        elif (degrees := formats.steamvr_field_of_view(text := _decode(data, Path(path)))) is not None:
            return LensReading(spec, vertical_fov=degrees)
        else:
            document = formats.from_colmap(text) or formats.from_ros_ini(text) or _parse(text)
        cameras = _cameras_by_name(document)
        name = wanted.lower() or next(iter(cameras))
        if name not in cameras:
            raise UserError(f"has no camera named '{wanted}'. {suggestion(wanted, cameras)}")
        reading = read_camera(to_opencv_keys(cameras[name]), spec)
    notes = [f"{path}: {reading.note}"] if reading.note else []
    if len(cameras) > 1 and not wanted:
        notes.append(
            f"{path} holds several cameras ({some_of(cameras)}). Using '{printable(name)}'; FILE#NAME picks another."
        )
    return replace(reading, note=" ".join(notes) or None)


def _decode(data: bytes, path: Path) -> str:
    try:
        return decode_text(data, path)
    except NotTextError:
        if path.name.lower() == "cameras.bin":
            raise UserError(
                "is COLMAP's binary format, which is not read. Make a cameras.txt of it with: "
                "colmap model_converter --input_path FOLDER --output_path FOLDER --output_type TXT"
            ) from None
        raise UserError(f"is not a text file. {KNOWN_FORMATS}") from None


def _parse(text: str) -> Table:
    try:
        return parse_storage(text)
    except UserError as error:
        if re.search(r"(?i)camera.?matrix", text):
            raise
        raise UserError(f"{error} {KNOWN_FORMATS}") from None  # text in some other format fails as YAML too


def _cameras_by_name(document: Table) -> dict[str, Table]:
    def holds_a_lens(table: Table) -> bool:
        return is_camera(table) or is_other_dialect(table)

    if holds_a_lens(document):
        return {keyword_of(document.get("camera_name"), "camera_name") or "camera": document}
    tables = {name: as_table(value) for name, value in document.items()}
    cameras = {name: table for name, table in tables.items() if holds_a_lens(table)} or stereo_pair(document)
    if not cameras:
        for table in [document, *tables.values()][:10]:
            refuse_misspelling(table, ("camera_matrix", "intrinsics", "pinhole"))
        raise UserError(f"holds no lens in a format that is known here. {KNOWN_FORMATS}")
    return cameras
