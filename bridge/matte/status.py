"""What the dashboard says about the wearer's outline."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class MatteStatus:
    method: Literal["background", "chroma", "model", "body", "off"] = "body"  # the one in use just now
    hint: str = ""  # what would make it better; empty if nothing would
    people: int = 0
