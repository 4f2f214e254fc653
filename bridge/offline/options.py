"""The options of `render`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypeVar

from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.take.edit import SoundEdit, SyncMethod

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class RenderOptions:
    """What a render writes, and what it changes. In a mapping by camera or headset, None stands for all others."""

    out: Path | None = None
    layers: Path | None = None
    layer_format: Literal["prores", "png"] = "prores"
    motion: Path | None = None
    scene: Path | None = None
    models: tuple[Path, ...] = ()
    board: Path | None = None
    print_scale: float | None = None  # the anchor's true size over its intended size
    is_anchor_on_wall: bool | None = None  # None for as it was live
    lenses: Mapping[int | None, str] = field(default_factory=dict)
    delays_ms: Mapping[int | None, float] = field(default_factory=dict)
    nudges: Mapping[str | None, Nudge] = field(default_factory=dict)
    without_headsets: tuple[str, ...] = ()
    content: Literal["app-view", "meshes"] = "app-view"
    hide_anchor: bool | None = None  # None for as it was live
    has_camera_look: bool = True  # the content gets the motion blur, rolling shutter, softness and grain of the footage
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
    sync: SyncMethod | float = "auto"
    sound: SoundEdit = field(default_factory=SoundEdit)
    edit_files: tuple[Path, ...] = ()  # the edit and the files that it names, which no output may replace


def option_for(choices: Mapping[Key | None, Value], key: Key) -> Value | None:
    """Returns the option for one camera or headset, or else the one for all."""
    return choices.get(key, choices.get(None))
