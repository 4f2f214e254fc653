"""The command-line options of the web server."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from nreal_observer.bridge.storage.booth_settings import BoothSettings


@dataclass(frozen=True)
class WebOptions:
    """The tokens, the certificate and the files that the web server uses."""

    phone_token: str
    dashboard_token: str | None
    certificate: Path | None
    key: Path | None
    recordings: Path
    nudges_file: Path
    scene_file: Path | None = None
    viewer_token: str | None = None
    booth: BoothSettings = field(default_factory=BoothSettings)  # as they are at the start
    save_booth: Callable[[BoothSettings], None] = lambda _: None  # it blocks, and may raise UserError
