"""Decides what others may see of the recordings: the replays, the QR code on the screen, and the visitors' links."""

from collections.abc import Callable
from pathlib import Path

from nreal_observer.bridge.storage.booth_settings import BoothSettings
from nreal_observer.bridge.web.booth.clip_links import ClipLink, ClipLinks
from nreal_observer.bridge.web.booth.code_display import CodeDisplay
from nreal_observer.bridge.web.booth.replays import Clip, Replays
from nreal_observer.calibration.base.units import SECOND


class Showings:
    """Applies the operator's two switches, and the end of a recording, to all three at once."""

    def __init__(self, new_secret: Callable[[], str]) -> None:
        self.links = ClipLinks(new_secret)
        self.display = CodeDisplay()
        self.replays = Replays(new_secret)
        self._new_secret = new_secret

    def on_clip(self, now_ns: int, settings: BoothSettings, clip: Clip, visits: frozenset[int]) -> None:
        self.replays.add(clip)
        if settings.share_links:
            self.show_code(now_ns, settings, clip.path, visits)

    def show_code(
        self, now_ns: int, settings: BoothSettings, path: Path, visits: frozenset[int] = frozenset()
    ) -> ClipLink:
        link = self.links.issue(now_ns, path, _life_ns(settings))
        self.display.show(now_ns, link, self._new_secret(), visits)
        return link

    def paths(self, now_ns: int) -> set[Path]:
        """Returns the recordings that a link or a replay may give."""
        return {link.path for link in self.links.valid(now_ns)} | {clip.path for clip in self.replays.clips}

    def forget(self, path: Path) -> None:
        """Ends everything that shows a file, because it is deleted or a new recording has taken its name."""
        self.links.revoke(path)
        self.replays.remove(path)

    def update(
        self, now_ns: int, settings: BoothSettings, *, wearers: frozenset[int], is_recording: bool, is_idle: bool
    ) -> None:
        if not settings.share_links:
            self.links.revoke()
        self.links.shorten(_life_ns(settings))
        self.display.update(now_ns, wearers, is_recording)
        self.replays.update(now_ns, settings.replays and is_idle and self.display.code is None)


def _life_ns(settings: BoothSettings) -> int:
    return settings.link_minutes * 60 * SECOND
