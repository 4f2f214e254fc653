"""Reads one camera's keys, under OpenCV's names or their usual variants, and checks that they describe a lens."""

import difflib
import math
import re
from collections.abc import Iterable
from itertools import islice

from nreal_observer.calibration.base.decimal_commas import USE_A_POINT, split_decimal_in
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.user_files import Table
from nreal_observer.calibration.geometry.lens import LensModel, LensReading, vertical_fov
from nreal_observer.calibration.lens_files.opencv_storage import keyword_of, numbers_in, raw_numbers_in

# A key may also be written without its underscores, or with spaces or hyphens for them.
# ROS's projection_matrix describes the rectified picture, not the camera's, so it is not listed.
MATRIX_KEYS = ("camera_matrix", "k", "mtx", "intrinsic_matrix", "cam_matrix")
DISTORTION_KEYS = (
    *("distortion_coefficients", "distortion_coeffs", "dist_coeffs", "dist_coeff", "dist_coefs"),
    *("d", "dist", "distortion"),
)
WIDTH_KEYS, HEIGHT_KEYS = ("image_width", "width"), ("image_height", "height")
SIZE_KEYS = ("camera_resolution", "image_size", "resolution", "dim")
MODEL_KEYS, FISHEYE_KEYS = ("distortion_model",), ("fisheye_model", "fisheye")
MATLAB_KEYS = ("radial_distortion", "tangential_distortion")
FROM_MATLAB = "it is taken to be MATLAB's, whose pixels count from 1, so its centre is moved by one pixel."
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
MAX_SIDE, MAX_NUMBER = 100_000, 1e9
MAX_TANGENTIAL, MAX_SKEW = 0.02, 0.002  # more than any real lens has
NEAR_CORNER = 0.02  # as a share of the picture's sides
# Keys that a conversion adds. They cannot clash with a file's own keys, which are read in lower case.
NOTE = "Note"  # what the conversion had to leave out
REFUSAL = "Refusal"  # why this camera cannot be used, although the file's other cameras can
NAME_THE_MODEL = "Add 'distortion_model: fisheye' or 'distortion_model: pinhole'."


def is_camera(table: Table) -> bool:
    return bool(_matching_keys(table, MATRIX_KEYS))


def refuse_misspelling(table: Table, names: Iterable[str]) -> None:
    """Raises an error if a key looks like one of these absent names. Ignoring it would misread the lens silently."""
    known = _matching_keys(table, DISTORTION_KEYS + WIDTH_KEYS + HEIGHT_KEYS + SIZE_KEYS + MODEL_KEYS + FISHEYE_KEYS)
    keys = [key for key in islice(table, 200) if len(key) < 40 and key not in known]
    for name in names:
        if close := difflib.get_close_matches(name, keys, n=1, cutoff=0.85):
            raise UserError(f"unknown key '{printable(close[0])}'. Did you mean '{name}'?")


def read_camera(table: Table, source: str) -> LensReading:
    """Validates one camera's table, and returns its lens. `source` names it in later messages."""
    if REFUSAL in table:
        raise UserError(table[REFUSAL])
    table = _from_matlab(table)
    fx, skew, cx, fy, cy = _intrinsics(table)
    size = _size(table)
    _refuse_other_units(fx, fy, cx, cy, size)
    if size and not (0 < cx < size[0] and 0 < cy < size[1]):
        raise UserError(
            f"its centre ({cx:.0f}, {cy:.0f}) lies outside its {size[0]}x{size[1]} picture. Check the size."
        )
    named_model = _model(table)
    distortion = _distortion(table, named_model)
    notes = [table[NOTE]] if NOTE in table else []
    if named_model is None and len(distortion) == 4 and any(distortion):
        if max(map(abs, distortion[2:])) > MAX_TANGENTIAL:
            raise UserError(f"names no model, and its four distortion terms may be a fisheye's. {NAME_THE_MODEL}")
        notes.append(f"it names no model, so its four distortion terms are taken for a pinhole's. {NAME_THE_MODEL}")
    if abs(skew) > MAX_SKEW * fx:
        notes.append(f"its skew of {skew:g} is left out.")
    width, height = size or (None, None)
    fov = vertical_fov(height, fy) if height else None
    return LensReading(
        source, width, height, fx, fy, cx, cy, fov, named_model or "pinhole", distortion, " ".join(notes)
    )


def finite_numbers(value: object, name: str) -> list[float]:
    numbers = numbers_in(value, name)
    if not all(math.isfinite(number) and abs(number) < MAX_NUMBER for number in numbers):
        raise UserError(f"'{name}' holds NaN or a vast number, so the calibration failed. Calibrate again.")
    return numbers


def distortion_terms(value: object, name: str) -> list[float]:
    """Reads distortion coefficients, and refuses decimal commas.

    No calibration gives whole numbers, so [-0,2, 0,1] must be two terms with decimal commas, and not four.
    """
    terms = finite_numbers(value, name)
    if pair := split_decimal_in(raw_numbers_in(value, name)):
        raise UserError(f"'{name}' holds '{printable(pair)}', which looks like a decimal comma. {USE_A_POINT}")
    return terms


def _refuse_other_units(fx: float, fy: float, cx: float, cy: float, size: tuple[int, int] | None) -> None:
    width, height = size or (0, 0)
    if min(abs(cx), abs(cy)) <= 1 or (0 < cx < NEAR_CORNER * width and 0 < cy < NEAR_CORNER * height):
        raise UserError(
            f"its centre (cx {cx:g}, cy {cy:g}) is at the picture's edge, so it is not in pixels. Is it normalised? "
            "Give cx, cy, fx and fy in pixels, with cx near half the width and cy near half the height."
        )
    if min(fx, fy) < 0.05 * max(size or (2 * cx, 2 * cy)):
        raise UserError(
            f"its focal length, {min(fx, fy):g}, is too short to be in pixels. Is it in millimetres, or normalised? "
            "Give fx and fy in pixels."
        )


def _without_separators(key: str) -> str:
    return re.sub("[_ -]", "", key)


def _matching_keys(table: Table, names: tuple[str, ...]) -> list[str]:
    """Returns the table's keys that are spellings of these names, in the order of the names."""
    written = {_without_separators(key): key for key in table}
    return [written[name] for name in map(_without_separators, names) if name in written]


def _first_numbers(table: Table, names: tuple[str, ...]) -> list[float]:
    return next((finite_numbers(table[key], key) for key in _matching_keys(table, names)), [])


def _agreed_numbers(table: Table, keys: list[str]) -> list[float]:
    """Returns the numbers under the first key, and raises an error if another of the keys contradicts them."""
    first = finite_numbers(table[keys[0]], keys[0])
    for key in keys[1:]:
        try:
            other = finite_numbers(table[key], key)
        except UserError:
            continue  # a key as short as "d" may mean something else
        if len(other) == len(first) and other != first:
            raise UserError(f"'{keys[0]}' and '{key}' differ, and either may be the lens's. Keep the right one.")
    return first


def _from_matlab(table: Table) -> Table:
    """Converts a table that has MATLAB's keys, and returns any other table unchanged.

    MATLAB counts pixels from 1, gives the height first, and has the distortion in two parts. A transposed matrix alone
    proves nothing, as Open3D also writes one, but under "intrinsic_matrix".
    """
    keys, has_matlab_keys = _matching_keys(table, MATRIX_KEYS), bool(_matching_keys(table, MATLAB_KEYS))
    is_transposed = _agreed_numbers(table, keys)[2::3] == [0, 0, 1]
    if not (has_matlab_keys or (is_transposed and keys[0] == "intrinsicmatrix")):
        return table
    fx, skew, cx, fy, cy = _intrinsics(table)
    _refuse_other_units(fx, fy, cx, cy, None)
    converted = {key: value for key, value in table.items() if key not in keys}
    converted |= {"k": [fx, skew, cx - 1, 0, fy, cy - 1, 0, 0, 1], NOTE: FROM_MATLAB}
    if has_matlab_keys and "imagesize" in table:
        converted["imagesize"] = finite_numbers(table["imagesize"], "ImageSize")[::-1]
    if radial := _first_numbers(table, ("radial_distortion",)):
        tangential = _first_numbers(table, ("tangential_distortion",)) or [0.0, 0.0]
        converted["d"] = [*radial[:2], *tangential, *(radial[2:] or [0.0])]
    return converted


def _intrinsics(table: Table) -> tuple[float, float, float, float, float]:
    """Returns fx, skew, cx, fy and cy."""
    keys = _matching_keys(table, MATRIX_KEYS)
    matrix = _agreed_numbers(table, keys)
    if matrix[2::3] == [0, 0, 1]:  # column by column, as Open3D and MATLAB write it
        matrix = matrix[0::3] + matrix[1::3] + matrix[2::3]
    if len(matrix) != 9 or min(matrix[0], matrix[4]) <= 0 or matrix[6:] != [0, 0, 1]:
        hint = f" {USE_A_POINT}" if len(matrix) > 9 else ""
        raise UserError(f"'{keys[0]}' should be the nine numbers fx 0 cx, 0 fy cy, 0 0 1, in pixels.{hint}")
    return matrix[0], matrix[1], matrix[2], matrix[4], matrix[5]


def _size(table: Table) -> tuple[int, int] | None:
    size = _first_numbers(table, WIDTH_KEYS) + _first_numbers(table, HEIGHT_KEYS) or _first_numbers(table, SIZE_KEYS)
    if len(size) < 2:
        refuse_misspelling(table, WIDTH_KEYS + HEIGHT_KEYS + SIZE_KEYS)
    if not size:
        return None
    if len(size) != 2 or not all(1 <= side <= MAX_SIDE and side.is_integer() for side in size):
        raise UserError("'image_width' and 'image_height' should both be whole numbers of pixels.")
    return int(size[0]), int(size[1])


def _model(table: Table) -> LensModel | None:
    switches = [keyword_of(table[key], key) for key in _matching_keys(table, FISHEYE_KEYS)]
    if {"1", "1.0", "true", "yes"}.intersection(switches):
        return "fisheye"
    if name := next((keyword_of(table[key], key) for key in _matching_keys(table, MODEL_KEYS)), ""):
        if name not in MODELS:
            raise UserError(f"distortion_model '{name}' is not supported. Use one of: {', '.join(MODELS)}.")
        return MODELS[name]
    if switches:
        return "pinhole"
    refuse_misspelling(table, MODEL_KEYS + FISHEYE_KEYS)
    hints = " ".join(keyword_of(table[key], key) for key in _matching_keys(table, ("model", "camera_model")))
    return "fisheye" if re.search("fisheye|equidistant|kannala", hints) else None


def _distortion(table: Table, model: LensModel | None) -> tuple[float, ...]:
    keys = _matching_keys(table, DISTORTION_KEYS)
    coefficients = _agreed_numbers(table, keys) if keys else []
    if keys:
        distortion_terms(table[keys[0]], keys[0])
    elif "k1" in table:
        if model is None and "k4" in table and "p1" not in table:
            raise UserError(f"names no model, and its k1 to k4 may be a fisheye's. {NAME_THE_MODEL}")
        order = "k1 k2 k3 k4" if model == "fisheye" else "k1 k2 p1 p2 k3" + " k4 k5 k6" * ("k4" in table)
        coefficients = [term for name in order.split() for term in finite_numbers(table.get(name, 0), name)]
    else:
        for other, value in table.items():
            is_several = isinstance(value, dict | list) or (isinstance(value, str) and len(value.split()) > 3)
            if re.search("dist|coef", other) and is_several:
                raise UserError(f"'{printable(other)}' is not a key we know. Call it 'distortion_coefficients'.")
        refuse_misspelling(table, DISTORTION_KEYS)
    if model == "fisheye" and not any(coefficients[4:]):
        coefficients = coefficients[:4]  # ROS pads them to five
    counts = COEFFICIENT_COUNTS[model or "pinhole"]
    if len(coefficients) not in counts:
        name, allowed = keys[0] if keys else "k1", " or ".join(map(str, counts[1:]))
        raise UserError(f"'{name}' has {len(coefficients)} numbers, but a {model or 'pinhole'} lens has {allowed}.")
    return tuple(coefficients)
