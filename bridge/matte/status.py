"""What the dashboard says about the matte."""

from dataclasses import dataclass
from typing import Literal

WITHOUT_MODELS = "Until then, people are outlined well only from a tripod or before a green screen."


@dataclass(frozen=True)
class MatteStatus:
    """How one camera's people are outlined just now."""

    method: Literal["background", "chroma", "model", "body", "off"] = "body"
    hint: str = ""  # what would make it better; empty if nothing would
    people: int = 0
