"""Stores nudges: corrections to a headset's alignment that the operator makes by eye.

They have a file of their own, so that the program never edits the user's scene file.
"""

from pathlib import Path
from typing import Annotated

import msgspec

from nreal_observer.calibration.base.decimal_commas import comma_hint
from nreal_observer.calibration.base.drafts import update_file
from nreal_observer.calibration.base.errors import write_errors
from nreal_observer.calibration.base.output_files import enclosing_take
from nreal_observer.calibration.base.text_files import read_text
from nreal_observer.calibration.base.user_files import error_context
from nreal_observer.calibration.base.versioned_json import decode_versioned, encode_indented
from nreal_observer.calibration.geometry.pose import Pose, from_degrees

FORMAT_VERSION = 1

Metres = Annotated[float, msgspec.Meta(ge=-1000, le=1000)]


class Nudge(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A correction to one headset's alignment: a turn about the anchor's +Y in degrees, then a shift in metres."""

    x: Metres = 0.0
    y: Metres = 0.0
    z: Metres = 0.0
    yaw: Annotated[float, msgspec.Meta(ge=-360, le=360)] = 0.0

    def then(self, step: "Nudge") -> "Nudge":
        """Returns this nudge followed by `step`.

        A turn pivots on the anchor, so content that sits there stays there.
        """
        x, y, z = (min(max(round(coordinate, 6), -1000), 1000) for coordinate in (step.pose @ self.pose).position)
        return Nudge(x, y, z, round((self.yaw + step.yaw + 180) % 360 - 180, 6))

    @property
    def pose(self) -> Pose:
        return Pose((self.x, self.y, self.z), from_degrees(y=self.yaw))


class _File(msgspec.Struct):
    format_version: int
    headsets: dict[str, Nudge]


def nudges_path(scene: Path | None) -> Path:
    """Returns the nudges' file. It lies beside the scene, as nudges correct one set-up and not the next venue's."""
    path = scene.with_suffix(".nudges.json") if scene else Path("nudges.json")
    take = None if path.exists() else enclosing_take(path)
    return take.with_name(f"{take.name}.nudges.json") if take else path  # nothing new is written inside a take


def read_nudges(path: Path) -> dict[str, Nudge]:
    if not path.exists():
        return {}
    with error_context(path):
        text = read_text(path)
        advice = f"Correct it, or delete it to forget the nudges.{comma_hint(text)}"
        return decode_versioned(text, _File, FORMAT_VERSION, advice).headsets


def save_nudge(path: Path, headset: str, step: Nudge | None) -> Nudge | None:
    """Adds a step to one headset's saved nudge, and returns the sum. A step of None deletes that headset's nudge."""
    nudges: dict[str, Nudge] = {}

    def with_step() -> bytes:
        nudges.update(read_nudges(path))
        if step is None:
            nudges.pop(headset, None)
        else:
            nudges[headset] = nudges.get(headset, Nudge()).then(step)
        return encode_indented(_File(FORMAT_VERSION, nudges))

    with write_errors(path):
        update_file(path, with_step)
    return nudges.get(headset)
