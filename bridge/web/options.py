"""The command-line options of the web server."""

from dataclasses import dataclass
from pathlib import Path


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
