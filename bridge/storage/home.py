"""Finds the program's own folder, which NREAL_OBSERVER_HOME can move."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    return Path(os.environ.get("NREAL_OBSERVER_HOME") or platformdirs.user_data_path("nreal-observer", appauthor=False))
