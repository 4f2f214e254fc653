"""What a live output is called, and how it is doing. It loads nothing heavy, so that the command line can."""

import importlib.util
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote, urlsplit

from nreal_observer.calibration.errors import UserError

VIRTUAL_CAMERA = "virtual-camera"
SCHEMES = ("rtmp", "rtmps", "srt")
EXAMPLES = f"rtmp://HOST/APP/KEY, rtmps://HOST/APP/KEY, srt://HOST:PORT or {VIRTUAL_CAMERA}"
NO_VIRTUAL_CAMERA = 'A virtual camera needs an extra. Run: pip install "nreal-observer[virtual-camera]"'

State = Literal["waiting", "connecting", "live", "reconnecting", "stopped"]


@dataclass(frozen=True)
class OutputStatus:
    name: str  # without its secrets
    state: State  # "waiting" is for the first picture
    dropped: int  # frames that did not get there
    reason: str = ""  # why it is reconnecting


def check_target(text: str) -> str:
    """Returns it as `LiveOutputs` takes it."""
    text = text.strip()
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
        raise UserError(f"{name_of(text)}: needs a port, as in {url.scheme}://HOST:9000.")
    passphrase = _parameters(text).get("passphrase")
    if url.scheme == "srt" and passphrase is not None and not 10 <= len(unquote(passphrase)) <= 79:
        raise UserError(f"{name_of(text)}: an SRT passphrase has 10 to 79 characters.")
    return url.scheme + text[len(url.scheme) :]  # FFmpeg knows schemes in lower case only


def name_of(target: str) -> str:
    """Without the user, password, stream key and query, so that it can be shown at a booth."""
    if target == VIRTUAL_CAMERA:
        return target
    url = urlsplit(target)
    parts = [part for part in url.path.split("/") if part]
    path = "".join(f"/{part}" for part in parts[:-1][:1]) + "/***" * bool(parts)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}"


def without_secrets(text: str, target: str) -> str:
    url = urlsplit(target)
    secret_parameters = [value for name, value in _parameters(target).items() if name not in ("mode", "latency")]
    secrets = [url.password or "", url.path.rstrip("/").rpartition("/")[2], *secret_parameters]
    text = text.replace(target, name_of(target))
    for secret in sorted({*secrets, *map(unquote, secrets)}, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) > 3 else text
    return text


def _parameters(target: str) -> dict[str, str]:
    # Not urlsplit's query, as a stream id often holds a "#".
    pairs = (pair.partition("=") for pair in target.partition("?")[2].split("&"))
    return {name: value for name, _, value in pairs}
