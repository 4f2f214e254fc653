"""Other tools' lens files, rewritten under OpenCV's keys so that one reader checks them all."""

import io
import re
import zipfile
import zlib

import numpy as np

from nreal_observer.calibration.errors import UserError, printable
from nreal_observer.calibration.opencv_files import numbers_in, table_of
from nreal_observer.calibration.user_files import Table

MAX_ARRAY_BYTES = 4096  # anything larger in an archive is not part of a lens

# The order of each model's parameters.
COLMAP_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
}
COLMAP_LINE = re.compile(r"(?m)^[ \t]*(\d+)[ \t]+([A-Za-z_]+)[ \t]+(\d+)[ \t]+(\d+)[ \t]+([^#\n]+)")
STEAMVR_FOV = re.compile(r"(?im)^[ \t]*fov[ \t]*=[ \t]*([^\s/#;]*)")


def from_numpy_archive(data: bytes) -> Table:
    """Arrays of Python objects are passed over, as loading one would run its code."""
    table: Table = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist():
                if member.file_size <= MAX_ARRAY_BYTES and b"'|O'" not in (content := archive.read(member)):
                    table[member.filename.removesuffix(".npy").lower()] = np.load(io.BytesIO(content)).ravel().tolist()
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError, RuntimeError, ValueError):
        raise UserError("is not a NumPy archive that can be read. Save it again with numpy.savez.") from None
    return table


def from_colmap(text: str) -> Table:
    """Each camera under its number. Empty if the text is not COLMAP's cameras.txt."""
    cameras: Table = {}
    for number, model, width, height, parameters in COLMAP_LINE.findall(text):
        names, numbers = COLMAP_MODELS.get(model.upper(), "").split(), numbers_in(parameters, f"camera {number}")
        if not names:
            raise UserError(
                f"COLMAP's model {printable(model)} is not supported. Use one of: {', '.join(COLMAP_MODELS)}."
            )
        if len(numbers) != len(names):
            raise UserError(f"camera {number} has {len(numbers)} parameters, but {model} has {len(names)}.")
        values = dict(zip(names, numbers, strict=True))
        fx, fy = (values.get(name, numbers[0]) for name in ("fx", "fy"))
        matrix = _matrix(fx, fy, values["cx"] - 0.5, values["cy"] - 0.5)  # its pixel centres are at halves
        cameras[number] = values | {
            "k": matrix,
            "width": width,
            "height": height,
            "fisheye": "FISHEYE" in model.upper(),
        }
    return cameras


def steamvr_field_of_view(text: str) -> float | None:
    """The vertical one, from the externalcamera.cfg of SteamVR and LIV. None if the text is not that."""
    if not (found := STEAMVR_FOV.search(text)):
        return None
    degrees = numbers_in(found[1].strip("\"'").replace(",", "."), "fov")
    if len(degrees) != 1 or not 5 < degrees[0] < 175:
        raise UserError("'fov' should be the vertical field of view, in degrees.")
    return degrees[0]


def under_opencv_keys(camera: Table) -> Table:
    if isinstance(camera.get("intrinsics"), list):
        return _from_kalibr(camera)
    return _from_boofcv(camera) if "fx" in table_of(camera.get("pinhole")) else camera


def _from_kalibr(camera: Table) -> Table:
    intrinsics = numbers_in(camera["intrinsics"], "intrinsics")
    if str(camera.get("camera_model", "pinhole")).lower() != "pinhole" or len(intrinsics) != 4:
        raise UserError("Kalibr's camera_model should be pinhole, with the four intrinsics fu, fv, pu and pv.")
    return camera | {"k": _matrix(*intrinsics)}


def _from_boofcv(camera: Table) -> Table:
    pinhole, model = table_of(camera["pinhole"]), str(camera.get("model", "pinhole")).lower()
    if model not in ("pinhole", "pinhole_radial_tangential"):
        raise UserError(f"BoofCV's model '{printable(model)}' is not supported. Calibrate with its pinhole model.")
    brown = table_of(camera.get("radial_tangential"))
    radial = numbers_in(brown.get("radial") or [], "radial")
    if any(radial[3:]):
        raise UserError("has more than three radial terms, which OpenCV's model cannot hold. Calibrate with fewer.")
    k1, k2, k3 = [*radial, 0.0, 0.0, 0.0][:3]
    matrix = _matrix(*(pinhole.get(name) for name in ("fx", "fy", "cx", "cy")))
    return pinhole | {"k": matrix, "d": [k1, k2, brown.get("t1", 0), brown.get("t2", 0), k3]}


def _matrix(*intrinsics: object) -> list[object]:
    fx, fy, cx, cy = intrinsics
    return [fx, 0, cx, 0, fy, cy, 0, 0, 1]
