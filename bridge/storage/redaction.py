"""Removes tokens, keys and passwords from text that goes into the log or into a bug report.

It removes each secret that the process has registered, wherever it stands, and then any text that has a secret's form.
"""

import re
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from nreal_observer.devices.network.urls import HIDDEN, shown_url, without_url

MIN_SECRET_LENGTH = 4  # shorter text occurs in many ordinary words and numbers
URL = re.compile(r"[a-z][a-z0-9+.-]{0,15}://\S*[^\s.,;:'\")\]]", re.I)
# Group 1 is the label, which stays. The rest of a match is the secret.
LABELLED_SECRET = re.compile(
    r"([?&][\w-]{1,40}=|\bBearer |(?:token|secret|password|passphrase|streamid)=)(?:'[^']*'|\"[^\"]*\"|[^\s&'\"]+)",
    re.I,
)
HEX_KEY = re.compile(r"[0-9a-f]{32,}", re.I)
PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z)", re.DOTALL)

_secrets: set[str] = set()


def register_secrets(*secrets: str | None) -> None:
    """Makes `redact` remove these texts from now on. Of a URL, it removes the parts that `shown_url` hides."""
    _secrets.update(filter(None, secrets))


def registered_secrets() -> list[str]:
    """Returns the secrets, which a child process must register too."""
    return list(_secrets)


def redact(text: str) -> str:
    """Returns the text with *** in place of each secret."""
    pieces: set[str] = set()
    for secret in registered_secrets():
        if URL.match(secret):
            text = without_url(text, secret)
            pieces |= _secret_pieces(secret)
        else:
            pieces.add(secret)
    for spelling in sorted({each for piece in pieces for each in _spellings(piece)}, key=len, reverse=True):
        pattern = re.escape(spelling)
        text = re.sub(pattern if len(spelling) >= MIN_SECRET_LENGTH else rf"(?<!\w){pattern}(?!\w)", HIDDEN, text)
    text = URL.sub(lambda url: shown_url(url[0]), PRIVATE_KEY.sub(HIDDEN, text))
    return HEX_KEY.sub(HIDDEN, LABELLED_SECRET.sub(rf"\1{HIDDEN}", text))


def _secret_pieces(url: str) -> set[str]:
    """Returns the pieces of a URL that a library's error may quote alone. The names of parameters are not secret."""
    values, shown = re.sub(r"(?<=[?&])\w+=", "", url), shown_url(url)
    pieces = {piece for separators in ("/?#&;=:@,", "/?&@", "?&") for piece in re.split(f"[{separators}]", values)}
    return {piece for piece in pieces if len(piece) >= MIN_SECRET_LENGTH and piece not in shown}


def _spellings(secret: str) -> set[str]:
    """Returns the forms that a secret takes in a URL, and in the repr of a string or of bytes."""
    data = secret.encode(errors="replace")
    in_urls = {quote(data, safe=""), quote_plus(data), unquote(secret), unquote_plus(secret)}
    return {each for each in (secret, *in_urls, repr(secret)[1:-1], repr(data)[2:-1]) if each.strip()}
