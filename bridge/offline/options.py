"""The options of `render`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypeVar

from nreal_observer.bridge.storage.nudges import Nudge
from nreal_observer.bridge.take.edit import ALL_HEADSETS, CropPlace, ObjectEdit, SoundEdit, SyncMethod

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
    objects: Mapping[str, ObjectEdit] = field(default_factory=dict)  # by key
    headset: str | None = None  # a name or ALL_HEADSETS. None follows the recorded choice
    without_headsets: tuple[str, ...] = ()
    content: Literal["app-view", "meshes"] = "app-view"
    hide_anchor: bool | None = None  # None for as it was live
    has_camera_look: bool = True  # the content gets the motion blur, rolling shutter, softness and grain of the footage
    matte: str | None = None
    camera: int | None = None  # None follows the recorded cuts
    inset: bool | None = None
    inset_corner: str | None = None  # None for the one that covers least
    inset_size: float | None = None  # as a share of the width; None suits the shape
    start_s: float = 0.0
    end_s: float | None = None
    size: tuple[int | None, int] | None = None  # with no width, the shape is kept
    crop: Fraction | None = None
    crop_place: CropPlace | None = None  # None follows the wearer and the content
    logo: Path | None = None
    logo_corner: str | None = None
    keeps_logo: bool = True
    clip: Path | None = None
    sync: SyncMethod | float = "auto"
    sound: SoundEdit = field(default_factory=SoundEdit)
    edit_files: tuple[Path, ...] = ()  # the edit and the files that it names, which no output may replace
    solves_whole_take: bool = False  # however short the trim is, so that the video has the preview's solve

    @property
    def only_headset(self) -> str | None:
        """The one headset whose content is shown all through, if there is one."""
        return None if self.headset == ALL_HEADSETS else self.headset


@dataclass(frozen=True)
class RenderCallbacks:
    """The functions through which a render gives its warnings, notes and progress."""

    warn: Callable[[str], None]
    inform: Callable[[str], None]
    progress: Callable[[str, float], None]  # the step, and its share done


def option_for(choices: Mapping[Key | None, Value], key: Key) -> Value | None:
    """Returns the option for one camera or headset, or else the one for all."""
    return choices.get(key, choices.get(None))
