"""What `render` was asked to change."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypeVar

from nreal_observer.bridge.nudges import Nudge

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class RenderOptions:
    """In a mapping by camera or by headset, the key None stands for all the others."""

    out: Path | None = None
    layers: Path | None = None
    layer_format: Literal["prores", "png"] = "prores"
    motion: Path | None = None
    scene: Path | None = None
    models: tuple[Path, ...] = ()
    board: Path | None = None
    lenses: Mapping[int | None, str] = field(default_factory=dict)
    delays_ms: Mapping[int | None, float] = field(default_factory=dict)
    nudges: Mapping[str | None, Nudge] = field(default_factory=dict)
    without_headsets: tuple[str, ...] = ()
    matte: str | None = None
    camera: int | None = None  # None follows the recorded cuts
    inset: bool | None = None
    start_s: float = 0.0
    end_s: float | None = None
    size: tuple[int | None, int] | None = None  # with no width, the shape is kept
    crop: Fraction | None = None
    logo: Path | None = None
    logo_corner: str | None = None
    keeps_logo: bool = True
    clip: Path | None = None
    sync: Literal["auto", "sound", "motion"] | float = "auto"


def chosen(choices: Mapping[Key | None, Value], key: Key) -> Value | None:
    return choices.get(key, choices.get(None))
