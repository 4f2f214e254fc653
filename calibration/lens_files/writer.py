"""Writes a lens as OpenCV's YAML, which `cv2.FileStorage` reads too."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from nreal_observer.calibration.base.drafts import write_whole
from nreal_observer.calibration.base.errors import write_errors
from nreal_observer.calibration.geometry.lens import Lens

FORMAT_VERSION = 1


def lens_text(lens: Lens, figures: Mapping[str, float] | None = None) -> str:
    """Returns the text of a lens file. `figures` tell people how good the lens is, and are not read back."""
    is_fisheye = lens.model == "fisheye"
    distortion = lens.distortion or (0.0,) * (4 if is_fisheye else 5)
    ros_name = "equidistant" if is_fisheye else "plumb_bob" if len(distortion) <= 5 else "rational_polynomial"
    lines = [
        "%YAML:1.0",
        "---",
        "# A lens written by nreal-observer.",
        f"format_version: {FORMAT_VERSION}",
        f"image_width: {lens.width}",
        f"image_height: {lens.height}",
        _matrix("camera_matrix", 3, 3, lens.matrix.ravel()),
        f"fisheye_model: {int(is_fisheye)}",
        f"distortion_model: {ros_name}",
        _matrix("distortion_coefficients", len(distortion), 1, distortion),
        *(f"{name}: {value:.4g}" for name, value in (figures or {}).items()),
    ]
    return "\n".join(lines) + "\n"


def write_lens(path: Path, lens: Lens, figures: Mapping[str, float] | None = None) -> None:
    """Writes a lens file atomically."""
    with write_errors(path):
        write_whole(path, lens_text(lens, figures).encode("ascii"))


def _matrix(name: str, rows: int, columns: int, numbers: Iterable[float]) -> str:
    data = ", ".join(repr(float(number)) for number in numbers)
    return f"{name}: !!opencv-matrix\n   rows: {rows}\n   cols: {columns}\n   dt: d\n   data: [ {data} ]"
