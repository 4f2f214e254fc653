"""Parses the lens files that are not YAML, XML or JSON into OpenCV's keys, so that one reader checks them all."""

import io
import re
import warnings
import zipfile

import numpy as np

from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.user_files import Table
from nreal_observer.calibration.lens_files.dialects import camera_matrix
from nreal_observer.calibration.lens_files.fields import REFUSAL
from nreal_observer.calibration.lens_files.opencv_storage import numbers_in

MAX_ARRAY_BYTES = 4096  # anything larger in an archive is not part of a lens
MAX_ARRAYS, MAX_COLMAP_CAMERAS = 1000, 10_000
NOT_AN_ARCHIVE = "is not a NumPy archive that can be read. Save it again with numpy.savez."

# The order of each model's parameters.
COLMAP_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
}
COLMAP_LINE = re.compile(r"(?m)^[ \t]*+(\d{1,9})[ \t]++([A-Za-z_]++)[ \t]++(\d++)[ \t]++(\d++)[ \t]++([^#\n]++)")
STEAMVR_FOV = re.compile(r"(?im)^[ \t]*+fov[ \t]*+=[ \t]*+([^\s/#;]*+)")
ROS_INI_FIELD = re.compile(
    r"(?im)^[ \t]*+(width|height|camera matrix|distortion)[ \t]*+\n((?:\s*+[-+.\d][-+.,\de]*+)++)"
)


def from_numpy_archive(data: bytes) -> Table:
    """Reads an .npz file. It skips arrays of Python objects, as loading one would run its code."""
    if data.count(b"PK\x01\x02") > MAX_ARRAYS:
        raise UserError(f"holds over {MAX_ARRAYS} arrays, which is too many for a lens. Check the path.")
    table: Table = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, warnings.catch_warnings(action="ignore"):
            for member in archive.infolist():
                is_plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
                if is_plain and member.file_size <= MAX_ARRAY_BYTES and member.filename.endswith(".npy"):
                    with archive.open(member) as file:
                        content = io.BytesIO(file.read(MAX_ARRAY_BYTES))  # the stated size may be false
                    if values := _values(content):
                        table[member.filename.removesuffix(".npy").lower()] = values if values[1:] else values[0]
    except Exception:  # damage makes zipfile and NumPy's parser of headers raise a dozen unrelated kinds
        raise UserError(NOT_AN_ARCHIVE) from None
    return table


def _values(file: io.BytesIO) -> list[object]:
    """Reads one array's values. `numpy.load` is not used, as it reserves as much memory as the header asks for."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, by_columns, dtype = read_header(file)
    if dtype.kind not in "biufU":
        return []
    return list(np.frombuffer(file.read(), dtype).reshape(shape, order="F" if by_columns else "C").ravel().tolist())


def from_colmap(text: str) -> Table:
    """Returns the cameras of COLMAP's cameras.txt by number, or an empty table if the text is in another format."""
    cameras: Table = {}
    for number, model, width, height, parameters in (line.groups() for line in COLMAP_LINE.finditer(text)):
        if len(cameras) >= MAX_COLMAP_CAMERAS or number in cameras:
            raise UserError(f"lists camera {number} twice, or over {MAX_COLMAP_CAMERAS:,}. Keep the one that you mean.")
        names, numbers = COLMAP_MODELS.get(model.upper(), "").split(), numbers_in(parameters, f"camera {number}")
        if not names:
            reason = f"COLMAP's model {printable(model)} is not supported. Use one of: {', '.join(COLMAP_MODELS)}."
            cameras[number] = {"k": [], REFUSAL: reason}
            continue
        if len(numbers) != len(names):
            raise UserError(f"camera {number} has {len(numbers)} parameters, but {model} has {len(names)}.")
        values = dict(zip(names, numbers, strict=True))
        fx, fy = (values.get(name, numbers[0]) for name in ("fx", "fy"))
        matrix = camera_matrix(fx, fy, values["cx"] - 0.5, values["cy"] - 0.5)  # its pixel centres are at halves
        cameras[number] = values | {
            "k": matrix,
            "width": width,
            "height": height,
            "fisheye": "FISHEYE" in model.upper(),
        }
    return cameras


def from_ros_ini(text: str) -> Table:
    """Parses the ost.txt of ROS's calibrator, or returns an empty table if the text is in another format."""
    fields = ROS_INI_FIELD.findall(text) if re.search(r"(?i)\[image\]", text) else []
    table = {name.lower(): numbers for name, numbers in fields}
    if len(table) < len(fields):
        raise UserError("holds several cameras. Keep one camera's part of it.")
    return table


def steamvr_field_of_view(text: str) -> float | None:
    """Returns the vertical field of view in an externalcamera.cfg of SteamVR or LIV, or None for another format."""
    written = {value.strip("\"'").replace(",", ".") for value in STEAMVR_FOV.findall(text)}
    if len(written) > 1:
        raise UserError("'fov' is given twice, with different values. Keep the right one.")
    if not written:
        return None
    degrees = numbers_in(written.pop(), "fov")
    if len(degrees) != 1 or not 5 < degrees[0] < 175:
        raise UserError("'fov' should be the vertical field of view, in degrees.")
    return degrees[0]
