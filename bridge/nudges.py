"""Corrections to each headset's alignment, made by eye. They have their own file; the scene file is never edited."""

from pathlib import Path
from typing import Annotated

import msgspec

from nreal_observer.calibration.decimal_commas import comma_hint
from nreal_observer.calibration.drafts import update_file
from nreal_observer.calibration.errors import UserError, cannot_write
from nreal_observer.calibration.output_files import take_around
from nreal_observer.calibration.pose import Pose, from_degrees
from nreal_observer.calibration.text_files import read_text
from nreal_observer.calibration.user_files import blaming

FORMAT_VERSION = 1

Metres = Annotated[float, msgspec.Meta(ge=-1000, le=1000)]


class Nudge(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A turn about the anchor's +Y in degrees, then a shift along the anchor's axes."""

    x: Metres = 0.0
    y: Metres = 0.0
    z: Metres = 0.0
    yaw: Annotated[float, msgspec.Meta(ge=-360, le=360)] = 0.0

    def then(self, step: "Nudge") -> "Nudge":
        """A turn pivots on the anchor, so content that already sits there stays there."""
        x, y, z = (min(max(round(side, 6), -1000), 1000) for side in (step.pose @ self.pose).position)
        return Nudge(x, y, z, round((self.yaw + step.yaw + 180) % 360 - 180, 6))

    @property
    def pose(self) -> Pose:
        return Pose((self.x, self.y, self.z), from_degrees(y=self.yaw))


class _File(msgspec.Struct):
    format_version: int
    headsets: dict[str, Nudge]


def nudges_path(scene: Path | None) -> Path:
    """They correct one set-up, so they stay with its scene and do not follow the user to the next venue."""
    path = scene.with_suffix(".nudges.json") if scene else Path("nudges.json")
    take = None if path.exists() else take_around(path)
    return take.with_name(f"{take.name}.nudges.json") if take else path  # nothing new is written inside a take


def read_nudges(path: Path) -> dict[str, Nudge]:
    if not path.exists():
        return {}
    with blaming(path):
        try:
            stored = msgspec.json.decode(text := read_text(path), type=_File)
        except msgspec.DecodeError as error:
            raise UserError(
                f"is damaged ({error}). Correct it, or delete it to forget the nudges.{comma_hint(text)}"
            ) from None
        if stored.format_version > FORMAT_VERSION:
            raise UserError("was written by a later nreal-observer. Update this one, or delete the file.")
    return stored.headsets


def save_nudge(path: Path, headset: str, step: Nudge | None) -> Nudge | None:
    """Adds the step to the headset's saved nudge and returns the sum. None forgets it. Others' nudges stay."""
    nudges: dict[str, Nudge] = {}

    def with_step() -> bytes:
        nudges.update(read_nudges(path))
        if step is None:
            nudges.pop(headset, None)
        else:
            nudges[headset] = nudges.get(headset, Nudge()).then(step)
        return msgspec.json.format(msgspec.json.encode(_File(FORMAT_VERSION, nudges))) + b"\n"

    try:
        update_file(path, with_step)
    except OSError as error:
        raise cannot_write(path, error) from None
    return nudges.get(headset)
