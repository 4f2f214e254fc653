"""Pairs `serve`'s repeated --camera, --lens and --delay options."""

import os
import re
from collections.abc import Sequence

from nreal_observer.bridge.cli.secret_arguments import url_from
from nreal_observer.bridge.settings import MAX_CAMERAS, NO_CAMERA, PHONE, WEARERS_VIEW, CameraChoice
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.units import MILLISECOND

AUTO = "auto"
# A URL with its scheme missing or mistyped: it has a login or a parameter, or starts with a scheme or a host.
BROKEN_URL = re.compile(r":.*@|[?&;]\w+=|password=|^[\w.-]{2,}:|^(rts|rtm|htt)ps?\W|^\d+(\.\d+){3}/", re.I)


def camera_choices(cameras: Sequence[str], lenses: Sequence[str], delays_ms: Sequence[float]) -> list[CameraChoice]:
    """The wearer's view is always there to cut to, so it is listed only if it is the only one."""
    sources = [_source(url_from(camera, "--camera")) for camera in cameras]
    if NO_CAMERA in sources and len(sources) > 1:
        raise UserError("--camera none cannot go with another --camera. Leave one of them out.")
    sources = [source for source in sources if source != WEARERS_VIEW] or [WEARERS_VIEW]
    if len(sources) > MAX_CAMERAS:
        raise UserError(f"--camera is given {len(sources)} times, and {MAX_CAMERAS} is the most.")
    if twice := next((source for source in sources if source.isdigit() and sources.count(source) > 1), None):
        raise UserError(f"--camera {twice} is given twice, and a webcam can be opened only once.")
    for option, values, filler in (("--lens", lenses, AUTO), ("--delay", delays_ms, "0")):
        if values and len(values) != len(sources):
            raise UserError(
                f"There are {len(sources)} of --camera and {len(values)} of {option}. "
                f"Give one for each camera, in the same order, with '{option} {filler}' for one that needs none."
            )
    return [
        CameraChoice(
            source,
            lenses[index] if lenses and lenses[index].lower() != AUTO else None,
            round(delays_ms[index] * MILLISECOND) if delays_ms else None,
        )
        for index, source in enumerate(sources)
    ]


def _source(text: str) -> str:
    if text.lower() in (PHONE, NO_CAMERA, WEARERS_VIEW):
        return text.lower()
    if "://" in text:
        return text.strip()
    if BROKEN_URL.search(os.path.splitdrive(text)[1]) and not os.path.exists(text):  # noqa: PTH110  (may be no path)
        # It is not quoted, as it may hold a password.
        raise UserError("--camera names no file, and is not a whole URL. Start a URL with rtsp:// or http://.")
    return text
