"""The links with which visitors download their clips. Each one has a secret key, and opens one recording."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nreal_observer.calibration.base.bounded_dict import BoundedDict

MAX_LINKS = 2000  # a take every 45 s, for the longest life of a link


@dataclass
class ClipLink:
    key: str
    path: Path
    issued_ns: int = 0
    expires_ns: int = 0
    is_opened: bool = False  # since its code was last shown


class ClipLinks:
    """Holds the links in memory only, so they end with the service."""

    def __init__(self, new_key: Callable[[], str]) -> None:
        self._new_key = new_key
        self._links: BoundedDict[str, ClipLink] = BoundedDict(MAX_LINKS)

    def issue(self, now_ns: int, path: Path, life_ns: int) -> ClipLink:
        """Returns the recording's link. One that is still valid is renewed, and one that has ended stays dead."""
        link = next((one for one in self.valid(now_ns) if one.path == path), None) or ClipLink(self._new_key(), path)
        link.issued_ns, link.expires_ns, link.is_opened = now_ns, now_ns + life_ns, False
        self._links[link.key] = link
        return link

    def find(self, now_ns: int, key: str) -> ClipLink | None:
        link = self._links.get(key)
        return link if link and now_ns < link.expires_ns else None

    def valid(self, now_ns: int) -> list[ClipLink]:
        return [link for link in self._links.values() if now_ns < link.expires_ns]

    def shorten(self, life_ns: int) -> None:
        """Applies a shorter life to the links that have been given out. None gets a longer one."""
        for link in self._links.values():
            link.expires_ns = min(link.expires_ns, link.issued_ns + life_ns)

    def revoke(self, path: Path | None = None) -> None:
        """Ends the link of one recording, or all links."""
        for link in [one for one in self._links.values() if path in (None, one.path)]:
            link.expires_ns = 0
            del self._links[link.key]
