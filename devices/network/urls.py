"""Decides what may be shown of a camera's or a live output's URL. A secret can stand in any part of one.

It loads nothing heavy, so that the command line can use it.
"""

import hashlib
import re
from functools import cache
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_plus

HIDDEN = "***"
SCHEME = re.compile(r"([a-z][a-z0-9+.-]*)://", re.I)
HOST = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d{0,5})?(?=[/?#]|\Z)")
ADDRESS = re.compile(r"\d+(\.\d+){3}|\[.*\]|localhost", re.I)
# The parts of a path that are shown. Any other may be a password or a key.
COMMON_SEGMENT = re.compile(
    r"((app|axis-media|cam|camera|ch|channels?|h264|h265|index|live|main|media|mjpe?g|realmonitor|stream|streaming|sub"
    r"|video|videofeed)\d{0,3}|\d{1,3}|[a-z])(\.(amp|cgi|m3u8|mjpe?g|mp4|sdp|ts))?|",
    re.I,
)
# A digest tells two URLs apart. It is slow and short, so that it is of little use for guessing a password.
DIGEST_ROUNDS, DIGEST_BYTES = 100_000, 3


class _Parts(NamedTuple):
    scheme: str
    userinfo: str
    host: str  # with its port
    rest: str


def shown_url(url: str, with_digest: bool = False) -> str:
    """Returns the part of a URL that is safe to show: its scheme, host and port, and common words that start its path.

    With `with_digest`, a hidden path and a hidden query each get a digest, so that the result names one stream.
    """

    def hide(text: str) -> str:
        return HIDDEN + _digest(text) if with_digest else HIDDEN

    scheme = SCHEME.match(url)
    if scheme and scheme[1].lower() == "file":
        return url
    parts = _split(url)
    if parts is None:
        return (scheme[0] if scheme else "") + hide(url)
    origin = f"{parts.scheme}://{parts.host}"
    path, _, query = parts.rest.partition("?")
    segments = path.split("/")
    count = next((at for at, segment in enumerate(segments) if not COMMON_SEGMENT.fullmatch(segment)), len(segments))
    if parts.scheme.lower().startswith("rtmp") and path.strip("/"):  # the last segment is the stream key
        count = min(count, path.rstrip("/").count("/"))
    shown = "/".join(segments[:count]) + (f"/{hide(origin + path)}" if count < len(segments) else "")
    return origin + shown + (f"?{hide(origin + parts.rest)}" if query and with_digest else "")


def without_url(text: str, url: str) -> str:
    """Hides the URL's secrets in a message that quotes the whole URL, even as a file path with other slashes."""
    whole = r"[/\\]+".join(map(re.escape, re.split(r"/+", url.rstrip("/"))))
    return re.sub(whole, lambda _: shown_url(url), text)


def without_secrets(text: str, url: str) -> str:
    """Hides the URL's secrets in another program's message, which may quote any piece of the URL."""
    shown = shown_url(url)
    pieces = {piece for separators in ("/?#&;=:@,", "/?&=@", "?&=") for piece in re.split(f"[{separators}]", url)}
    pieces |= {decode(piece) for piece in pieces for decode in (unquote, unquote_plus)}
    secrets = sorted((piece for piece in pieces if piece.strip() and piece not in shown), key=len, reverse=True)
    # A short piece is hidden only where it is a whole word.
    patterns = [re.escape(piece) if len(piece) > 3 else rf"(?<!\w){re.escape(piece)}(?!\w)" for piece in secrets]
    text = without_url(text, url)
    return re.sub("|".join(patterns), HIDDEN, text) if patterns else text


def with_escaped_password(url: str) -> str:
    """Escapes the URL's password. FFmpeg ends it at the first / ? or #, and would take a piece for the host."""
    parts = _split(url)
    if parts is None or not re.search(r"[/?#]", parts.userinfo):
        return url
    return f"{parts.scheme}://{quote(parts.userinfo, safe=':%', errors='replace')}@{parts.host}{parts.rest}"


def has_clear_host(url: str) -> bool:
    """True if the URL's host can be told apart from its password."""
    return url.lower().startswith("file:") or _split(url) is not None


def _split(url: str) -> _Parts | None:
    """Splits a URL, or returns None if its host cannot be told apart from its password."""
    scheme = SCHEME.match(url)
    host = scheme and _find_host(url, scheme.end())
    if not scheme or not host:
        return None
    return _Parts(scheme[1], url[scheme.end() : host.start()].removesuffix("@"), host[0], url[host.end() :])


def _find_host(url: str, start: int) -> re.Match[str] | None:
    """Finds the host. People type / ? # and @ in a password unescaped, and an @ may also be in a path or a query."""
    authority = re.split(r"[/?#]", url[start:], maxsplit=1)[0]
    standard = HOST.match(url, start + authority.rfind("@") + 1)
    after_signs = [at + 1 for at in range(start + len(authority), len(url)) if url[at] == "@"]
    if not after_signs or (standard and ADDRESS.fullmatch(standard[1])):
        return standard
    has_parameter = "=" in url[start + len(authority) : after_signs[0]]
    if standard and "." in standard[1] and (has_parameter or "@" not in authority):
        return standard
    hosts = [host for at in after_signs if (host := HOST.match(url, at)) and "://" not in url[start:at]]
    if ":" in authority and (address := next((host for host in hosts if ADDRESS.fullmatch(host[1])), None)):
        return address
    return hosts[0] if standard is None and len(hosts) == 1 and not has_parameter else None


@cache
def _digest(text: str) -> str:
    data = text.encode(errors="replace")
    return hashlib.pbkdf2_hmac("sha256", data, b"nreal-observer", DIGEST_ROUNDS, DIGEST_BYTES).hex()
