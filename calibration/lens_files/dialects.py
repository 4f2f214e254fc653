"""Converts the cameras that Kalibr, BoofCV, Gyroflow and others describe with their own keys to OpenCV's keys."""

import math

from nreal_observer.calibration.base.decimal_commas import USE_A_POINT
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.user_files import Table
from nreal_observer.calibration.lens_files.fields import (
    NOTE,
    distortion_terms,
    finite_numbers,
    is_camera,
    refuse_misspelling,
)
from nreal_observer.calibration.lens_files.fisheyes import from_symmetric, from_unified
from nreal_observer.calibration.lens_files.opencv_storage import as_table, keyword_of, numbers_in

INTRINSICS = ("fx", "fy", "cx", "cy")
GYROFLOW_MODELS = {"opencv_fisheye": "fisheye", "opencv_standard": "pinhole"}
CALIBRATE = "Use 'nreal-observer calibrate' on a video of the lens sheet."


def stereo_pair(document: Table) -> dict[str, Table]:
    """Returns the cameras that OpenCV's stereo sample writes as M1, D1, M2 and D2, by number."""
    rest = {key: value for key, value in document.items() if key not in ("m1", "d1", "m2", "d2")}
    numbers = [number for number in "12" if f"m{number}" in document and f"d{number}" in document]
    return {number: rest | {"k": document[f"m{number}"], "d": document[f"d{number}"]} for number in numbers}


def is_other_dialect(camera: Table) -> bool:
    """Returns whether a table with no camera matrix describes a camera that `to_opencv_keys` can convert."""
    if is_camera(as_table(camera.get("fisheye_params"))):
        return True
    return isinstance(camera.get("intrinsics"), list) or "fx" in camera or "fx" in as_table(camera.get("pinhole"))


def to_opencv_keys(camera: Table) -> Table:
    if is_camera(as_table(camera.get("fisheye_params"))):
        return _from_gyroflow(camera)
    if "fx" in as_table(camera.get("pinhole")):
        return _from_boofcv(camera)
    if is_camera(camera):
        return camera
    return camera | {"k": camera_matrix(*_named_intrinsics(camera))} if "fx" in camera else _from_kalibr(camera)


def _named_intrinsics(table: Table) -> list[float]:
    for name in INTRINSICS:
        if name not in table:
            raise UserError(f"has 'fx' but no '{name}'. Give fx, fy, cx and cy, in pixels.")
    return [_number(table, name) for name in INTRINSICS]


def _number(table: Table, name: str) -> float:
    numbers = finite_numbers(table.get(name, 0), name)
    if len(numbers) != 1:
        raise UserError(f"'{name}' should be one number.")
    return numbers[0]


def _from_kalibr(camera: Table) -> Table:
    intrinsics = finite_numbers(camera["intrinsics"], "intrinsics")
    model = keyword_of(camera.get("camera_model"), "camera_model") or "pinhole"
    if (model, len(intrinsics)) == ("omni", 5):
        terms = distortion_terms(camera.get("distortion_coeffs", []), "distortion_coeffs")
        size = {"resolution": camera["resolution"]} if "resolution" in camera else {}
        return size | _unified(intrinsics[1:], intrinsics[0], terms[:2], terms[2:])
    if (model, len(intrinsics)) != ("pinhole", 4):
        hint = f" {USE_A_POINT}" if len(intrinsics) > 4 else ""
        raise UserError(f"Kalibr's camera_model should be pinhole, with four intrinsics, or omni, with five.{hint}")
    return camera | {"k": camera_matrix(*intrinsics)}


def _from_gyroflow(profile: Table) -> Table:
    """Converts a Gyroflow profile, whose `fisheye_params` hold the lens even if it is no fisheye."""
    model = keyword_of(profile.get("distortion_model"), "distortion_model") or "opencv_fisheye"
    if model not in GYROFLOW_MODELS:
        raise UserError(
            f"Gyroflow's model '{model}' is not supported, only {' and '.join(GYROFLOW_MODELS)}. {CALIBRATE}"
        )
    if profile.get("digital_lens") or profile.get("is_superview"):
        raise UserError(
            "is for a mode that stretches the picture unevenly, such as SuperView, which no lens model describes. "
            "Film in Wide or Linear, and use that mode's profile."
        )
    if profile.get("interpolations"):
        raise UserError(f"is for a zoom lens at several focal lengths, and does not say which you use. {CALIBRATE}")
    lens, size = as_table(profile["fisheye_params"]), as_table(profile.get("calib_dimension"))
    if not {"w", "h"} <= size.keys():
        raise UserError("has no 'calib_dimension' with 'w' and 'h'. Export the profile from Gyroflow again.")
    matrix = finite_numbers(lens.get("camera_matrix", []), "camera_matrix")
    if profile.get("crop") and (crop := _number(profile, "crop")) > 0:
        matrix = [number / crop if index in (0, 4) else number for index, number in enumerate(matrix)]
    terms = distortion_terms(lens.get("distortion_coeffs", []), "distortion_coeffs")
    converted = {"camera_matrix": matrix, "distortion_coeffs": terms, "distortion_model": GYROFLOW_MODELS[model]}
    return converted | {"width": size["w"], "height": size["h"]}


def _from_boofcv(camera: Table) -> Table:
    pinhole, model = as_table(camera["pinhole"]), keyword_of(camera.get("model"), "model") or "pinhole"
    intrinsics = _named_intrinsics(pinhole)
    if model == "kannala_brandt":
        asymmetric = [term for name in ("radial", "tangent") for term in numbers_in(camera.get(name) or [], name)]
        symmetric = distortion_terms(camera.get("symmetric") or [], "symmetric")
        return pinhole | _fisheye(intrinsics, *from_symmetric(symmetric), asymmetric)
    if "radial_tangential" not in camera:
        refuse_misspelling(camera, ["radial_tangential"])
    brown = as_table(camera.get("radial_tangential"))
    if "radial" not in brown:
        refuse_misspelling(brown, ["radial"])
    radial = distortion_terms(brown.get("radial") or [], "radial")
    tangential = [_number(brown, t) for t in ("t1", "t2")]
    if model == "omnidirectional_universal":
        if "mirror_offset" not in camera:
            raise UserError("'mirror_offset' is missing, which its model needs.")
        return pinhole | _unified(intrinsics, _number(camera, "mirror_offset"), radial, tangential)
    if model not in ("pinhole", "pinhole_radial_tangential"):
        raise UserError(f"BoofCV's model '{model}' is not supported. Calibrate with its pinhole or fisheye models.")
    if any(radial[3:]):
        raise UserError("has more than three radial terms, which OpenCV's model cannot hold. Calibrate with fewer.")
    k1, k2, k3 = [*radial, 0.0, 0.0, 0.0][:3]
    return pinhole | {"k": camera_matrix(*intrinsics), "d": [k1, k2, *tangential, k3]}


def _unified(intrinsics: list[float], mirror: float, radial: list[float], tangential: list[float]) -> Table:
    """Converts a camera in the unified omnidirectional model to OpenCV's fisheye model."""
    fx, fy, cx, cy = intrinsics
    corner_radius = 1.05 * math.hypot(cx / max(fx, 1), cy / max(fy, 1))
    return _fisheye(intrinsics, *from_unified(mirror, radial, corner_radius), tangential)


def _fisheye(intrinsics: list[float], factor: float, terms: list[float], asymmetric_terms: list[float]) -> Table:
    fx, fy, cx, cy = intrinsics
    note = {NOTE: "its asymmetric terms are left out, as OpenCV's fisheye has none."} if any(asymmetric_terms) else {}
    return {"k": camera_matrix(factor * fx, factor * fy, cx, cy), "d": terms, "fisheye": True} | note


def camera_matrix(*intrinsics: float) -> list[float]:
    fx, fy, cx, cy = intrinsics
    return [fx, 0, cx, 0, fy, cy, 0, 0, 1]
