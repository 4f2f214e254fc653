"""Reads a lens file, and checks that it describes a lens."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path

from nreal_observer.calibration import lens_formats as formats
from nreal_observer.calibration.errors import UserError, printable
from nreal_observer.calibration.lens import LensModel, LensReading, vertical_fov
from nreal_observer.calibration.opencv_files import numbers_in, parse_storage, table_of
from nreal_observer.calibration.user_files import Table, blaming, decode_text, read_bytes, suggestion

# ROS's projection_matrix describes the rectified picture, not the camera's, so it is not listed.
MATRIX_KEYS = ("camera_matrix", "cameramatrix", "k", "mtx", "intrinsic_matrix")
DISTORTION_KEYS = (
    "distortion_coefficients",
    "distortion_coeffs",
    "dist_coeffs",
    "dist_coeff",
    "distcoeffs",
    "d",
    "dist",
    "distortion",
)
SIZE_KEYS = ("cameraresolution", "image_size", "imagesize", "resolution")
MODELS: dict[str, LensModel] = {
    "plumb_bob": "pinhole",
    "rational_polynomial": "pinhole",
    "pinhole": "pinhole",
    "radtan": "pinhole",
    "none": "pinhole",
    "equidistant": "fisheye",
    "fisheye": "fisheye",
}
COEFFICIENT_COUNTS = {"pinhole": (0, 4, 5, 8, 12, 14), "fisheye": (0, 4)}


def read_lens(spec: str) -> LensReading:
    """Reads `FILE`, or `FILE#NAME` for one camera of several."""
    path, _, wanted = (spec, "", "") if "#" not in spec or os.path.lexists(spec) else spec.rpartition("#")
    with blaming(path):
        data = read_bytes(Path(path))
        if data.startswith(b"PK"):
            document = formats.from_numpy_archive(data)
        elif (degrees := formats.steamvr_field_of_view(text := decode_text(data))) is not None:
            return LensReading(spec, vertical_fov=degrees)
        else:
            document = formats.from_colmap(text) or parse_storage(text)
        cameras = _cameras(document)
        name = wanted.lower() or next(iter(cameras))
        if name not in cameras:
            raise UserError(f"has no camera named '{wanted}'. {suggestion(wanted, cameras)}")
        reading = _read_camera(cameras[name], spec)
    if len(cameras) > 1 and not wanted:
        listed = ", ".join(cameras)
        return replace(
            reading, note=f"{path} holds several cameras ({listed}). Using '{name}'; FILE#NAME picks another."
        )
    return reading


def _cameras(document: Table) -> dict[str, Table]:
    document = formats.under_opencv_keys(document)
    if _first_key(document, MATRIX_KEYS):
        name = document.get("camera_name")
        return {name.lower() if name and isinstance(name, str) else "camera": document}
    nested = {name: formats.under_opencv_keys(table_of(value)) for name, value in document.items()}
    cameras = {name: table for name, table in nested.items() if _first_key(table, MATRIX_KEYS)}
    if not cameras:
        raise UserError("has no 'camera_matrix'. Give a lens file of OpenCV, ROS, Kalibr, BoofCV, COLMAP or SteamVR.")
    return cameras


def _first_key(table: Table, keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if key in table), None)


def _finite_numbers(table: Table, key: str | None) -> list[float]:
    numbers = numbers_in(table[key], key) if key else []
    if not all(map(math.isfinite, numbers)):
        raise UserError(f"'{key}' holds NaN or infinity, so the calibration failed. Calibrate again.")
    return numbers


def _read_camera(table: Table, source: str) -> LensReading:
    matrix_key = _first_key(table, MATRIX_KEYS)
    matrix = _finite_numbers(table, matrix_key)
    if len(matrix) != 9 or min(matrix[0], matrix[4]) < 1 or matrix[6:] != [0, 0, 1]:
        raise UserError(f"'{matrix_key}' should be the nine numbers fx 0 cx, 0 fy cy, 0 0 1, in pixels.")
    fx, _, cx, _, fy, cy, *_ = matrix
    size = _size(table)
    if size and not (0 < cx < size[0] and 0 < cy < size[1]):
        raise UserError(
            f"its centre ({cx:.0f}, {cy:.0f}) lies outside its {size[0]}x{size[1]} picture. Check the size."
        )
    model = _model(table)
    width, height = size or (None, None)
    fov = vertical_fov(height, fy) if height else None
    return LensReading(source, width, height, fx, fy, cx, cy, fov, model, _distortion(table, model))


def _size(table: Table) -> tuple[int, int] | None:
    sides = (_first_key(table, ("image_width", "width")), _first_key(table, ("image_height", "height")))
    size = [side for key in sides for side in _finite_numbers(table, key)]
    size = size or _finite_numbers(table, _first_key(table, SIZE_KEYS))
    if not size:
        return None
    if len(size) != 2 or not all(1 <= side <= 100_000 and side.is_integer() for side in size):
        raise UserError("'image_width' and 'image_height' should both be whole numbers of pixels.")
    return int(size[0]), int(size[1])


def _model(table: Table) -> LensModel:
    if any(str(table.get(key)).lower() in ("1", "true") for key in ("fisheye_model", "fisheye")):
        return "fisheye"
    name = table.get("distortion_model") or "pinhole"
    if not isinstance(name, str) or name.lower() not in MODELS:
        shown = printable(name) if isinstance(name, str) else "?"
        raise UserError(f"distortion_model '{shown}' is not supported. Use one of: {', '.join(MODELS)}.")
    return MODELS[name.lower()]


def _distortion(table: Table, model: LensModel) -> tuple[float, ...]:
    key = _first_key(table, DISTORTION_KEYS)
    coefficients = _finite_numbers(table, key)
    if key is None and "k1" in table:
        order = (
            "k1 k2 k3 k4" if model == "fisheye" else "k1 k2 p1 p2 k3 k4 k5 k6" if "k4" in table else "k1 k2 p1 p2 k3"
        )
        coefficients = [term for name in order.split() for term in _finite_numbers({name: 0} | table, name)]
    elif key is None:
        # Reading a misspelt key as "no distortion" would be a silent misread.
        for other, value in table.items():
            if re.search("dist|coef", other) and (isinstance(value, dict | list) or len(str(value).split()) > 3):
                raise UserError(f"'{printable(other)}' is not a key we know. Call it 'distortion_coefficients'.")
    if model == "fisheye" and not any(coefficients[4:]):
        coefficients = coefficients[:4]  # ROS pads them to five
    counts = COEFFICIENT_COUNTS[model]
    if len(coefficients) not in counts:
        allowed = " or ".join(map(str, counts[1:]))
        raise UserError(f"'{key}' has {len(coefficients)} numbers, but a {model} lens has {allowed}.")
    return tuple(coefficients)
