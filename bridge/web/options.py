"""What the command line says about the web pages."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class WebOptions:
    phone_token: str
    dashboard_token: str | None
    certificate: Path | None
    key: Path | None
    recordings: Path
    nudges_file: Path
    scene_file: Path | None = None
