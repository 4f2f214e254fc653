"""Stores a clean plate in a take's folder."""

import io
import zipfile
from pathlib import Path

import numpy as np

from nreal_observer.bridge.matte.clean_plate import CleanPlate
from nreal_observer.calibration.base.drafts import write_whole
from nreal_observer.calibration.base.errors import UserError, write_errors
from nreal_observer.calibration.base.text_files import read_bytes
from nreal_observer.calibration.base.user_files import error_context
from nreal_observer.calibration.base.versioned_json import check_format_version
from nreal_observer.calibration.geometry.pose import checked_pose

NAME = "background.npz"
FORMAT_VERSION = 1


def write_plate(folder: Path, plate: CleanPlate) -> None:
    pose, data = plate.anchor_from_camera, io.BytesIO()
    np.savez(
        data,
        format_version=FORMAT_VERSION,
        levels=plate.levels,
        doubt=plate.uncertain,
        anchor_from_camera=[*pose.position, *pose.rotation],
        is_vouched_for=plate.is_known_empty,
        averaged=plate.average_count,
    )
    with write_errors(folder / NAME):
        write_whole(folder / NAME, data.getvalue())


def read_plate(folder: Path) -> CleanPlate | None:
    """Returns the folder's plate, or None if it has none. Raises UserError for one that cannot be read."""
    path = folder / NAME
    if not path.exists():
        return None
    with error_context(path):
        try:
            with np.load(io.BytesIO(read_bytes(path)), allow_pickle=False) as saved:
                check_format_version(int(saved["format_version"]), FORMAT_VERSION)
                levels, uncertain = saved["levels"], saved["doubt"].astype(np.uint8)
                pose = checked_pose(saved["anchor_from_camera"].tolist())
                if not (
                    pose and uncertain.ndim == 2 and levels.shape == (*uncertain.shape, 3) and np.isfinite(levels).all()
                ):
                    raise ValueError
                plate = CleanPlate(levels, pose, bool(saved["is_vouched_for"]))
                plate.uncertain, plate.average_count = uncertain, max(int(saved["averaged"]), 1)
                return plate
        except (ValueError, TypeError, KeyError, EOFError, OSError, NotImplementedError, zipfile.BadZipFile):
            raise UserError("is damaged.") from None
