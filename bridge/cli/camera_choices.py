"""Pairs `serve`'s repeated --camera, --lens and --delay options."""

from collections.abc import Sequence
from pathlib import Path

from nreal_observer.bridge.cli.secret_arguments import is_broken_url, resolve_url_file
from nreal_observer.bridge.ipc.settings import MAX_CAMERAS, NO_CAMERA, PHONE, WEARERS_VIEW, CameraChoice
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import MILLISECOND

AUTO = "auto"


def camera_choices(
    cameras: Sequence[str], lenses: Sequence[str], delays_ms: Sequence[float]
) -> tuple[CameraChoice, ...]:
    """Returns each camera with its lens and delay. There is none for `--camera none`.

    The operator can always cut to the wearer's view, so that view is listed only if there is no other camera.
    """
    sources = [_source(resolve_url_file(camera, "--camera")) for camera in cameras]
    if NO_CAMERA in sources and len(sources) > 1:
        raise UserError("--camera none cannot go with another --camera. Leave one of them out.")
    sources = [source for source in sources if source != WEARERS_VIEW] or [WEARERS_VIEW]
    if len(sources) > MAX_CAMERAS:
        raise UserError(f"--camera is given {len(sources)} times, and {MAX_CAMERAS} is the most.")
    if repeated := next((source for source in sources if source.isdigit() and sources.count(source) > 1), None):
        raise UserError(f"--camera {repeated} is given twice, and a webcam can be opened only once.")
    for option, values, placeholder in (("--lens", lenses, AUTO), ("--delay", delays_ms, "0")):
        if values and len(values) != len(sources):
            raise UserError(
                f"There are {len(sources)} of --camera and {len(values)} of {option}. "
                f"Give one for each camera, in the same order, with '{option} {placeholder}' for one that needs none."
            )
    return tuple(
        CameraChoice(
            source,
            lenses[index] if lenses and lenses[index].lower() != AUTO else None,
            round(delays_ms[index] * MILLISECOND) if delays_ms else None,
        )
        for index, source in enumerate(sources)
        if source != NO_CAMERA
    )


def is_played_file(camera: str) -> bool:
    """Returns whether a value of --camera names a video file, and not a camera."""
    if camera.startswith("@"):
        return Path(camera).is_file()
    if "://" in camera:
        return camera.strip().lower().startswith("file:")
    return not (camera.isdigit() or camera.lower() in (PHONE, NO_CAMERA, WEARERS_VIEW))


def _source(text: str) -> str:
    if text.lower() in (PHONE, NO_CAMERA, WEARERS_VIEW):
        return text.lower()
    if "://" in text:
        return text.strip()
    if is_broken_url(text):
        # It is not quoted, as it may hold a password.
        raise UserError("--camera names no file, and is not a whole URL. Start a URL with rtsp:// or http://.")
    return text
