"""Checks and names the targets of live outputs. It loads nothing heavy, so that the command line can use it."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote_plus, urlsplit

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.network.urls import shown_url, with_escaped_password

VIRTUAL_CAMERA = "virtual-camera"
SCHEMES = ("rtmp", "rtmps", "srt")
EXAMPLES = f"rtmp://HOST/APP/KEY, rtmps://HOST/APP/KEY, srt://HOST:PORT or {VIRTUAL_CAMERA}"
NO_VIRTUAL_CAMERA = 'A virtual camera needs an extra. Run: pip install "nreal-observer[virtual-camera]"'
MAX_SRT_VALUE = 512  # SRT's limit for a stream id

OutputState = Literal["waiting", "connecting", "live", "reconnecting", "stopped"]


@dataclass(frozen=True)
class OutputStatus:
    """The state of one live output, as the status shows it."""

    name: str  # without its secrets
    state: OutputState  # "waiting" means that no frame has come yet
    dropped: int  # frames that were never sent
    reason: str = ""  # why it is reconnecting


def check_target(text: str) -> str:
    """Returns the target in the form that `LiveOutputs` takes, or raises UserError."""
    text = with_escaped_password(text.strip())
    if text.lower() == VIRTUAL_CAMERA:
        if importlib.util.find_spec("pyvirtualcam") is None:
            raise UserError(NO_VIRTUAL_CAMERA)
        return VIRTUAL_CAMERA
    try:
        url = urlsplit(text)
        port = url.port
    except ValueError:
        raise UserError(f"A live output's host or port cannot be read. Give {EXAMPLES}.") from None
    if url.scheme not in SCHEMES or "://" not in text or not text.isprintable():
        # Not quoted, as it may be a stream key pasted without its address.
        raise UserError(f"A live output is {EXAMPLES}.")
    if not url.hostname:
        raise UserError(f"A live output names no host. Give {EXAMPLES}.")
    if port == 0 or (url.scheme == "srt" and port is None):
        raise UserError(f"{shown_url(text)}: needs a port, as in {url.scheme}://HOST:9000.")
    parameters = srt_parameters(text) if url.scheme == "srt" else {}
    if "passphrase" in parameters and not 10 <= len(parameters["passphrase"]) <= 79:
        raise UserError(f"{shown_url(text)}: an SRT passphrase has 10 to 79 characters.")
    if not all(value.isprintable() and len(value.encode()) <= MAX_SRT_VALUE for value in parameters.values()):
        raise UserError(f"{shown_url(text)}: an SRT option has at most {MAX_SRT_VALUE} bytes, all of them printable.")
    return url.scheme + text[len(url.scheme) :]  # FFmpeg knows schemes in lower case only


def output_name(url: str, targets: Sequence[str]) -> str:
    """Returns the output's name for a status or a message. Two names that would look alike each get a digest."""
    looks_alike = any(other != url and shown_url(other) == shown_url(url) for other in targets)
    return shown_url(url, with_digest=looks_alike)


def srt_parameters(url: str) -> dict[str, str]:
    """Returns an SRT URL's decoded options. It does not use urlsplit's query, as a stream id often holds a "#"."""
    pairs = (pair.partition("=") for pair in url.partition("?")[2].split("&"))
    return {name: unquote_plus(value) for name, _, value in pairs}
