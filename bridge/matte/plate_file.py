"""The learned background in a take."""

import io
import zipfile
from pathlib import Path

import numpy as np

from nreal_observer.bridge.matte.plate import Plate
from nreal_observer.calibration.drafts import write_whole
from nreal_observer.calibration.errors import UserError, os_reason
from nreal_observer.calibration.pose import checked_pose
from nreal_observer.calibration.text_files import read_bytes
from nreal_observer.calibration.user_files import blaming

NAME = "background.npz"
FORMAT_VERSION = 1


def write_plate(folder: Path, plate: Plate) -> None:
    pose, data = plate.anchor_from_camera, io.BytesIO()
    np.savez(
        data,
        format_version=FORMAT_VERSION,
        levels=plate.levels,
        doubt=plate.doubt,
        anchor_from_camera=[*pose.position, *pose.rotation],
        is_vouched_for=plate.is_vouched_for,
        averaged=plate.averaged,
    )
    try:
        write_whole(folder / NAME, data.getvalue())
    except OSError as error:
        raise UserError(f"{folder / NAME}: cannot be written ({os_reason(error)}).") from None


def read_plate(folder: Path) -> Plate | None:
    """None if none was saved."""
    path = folder / NAME
    if not path.exists():
        return None
    with blaming(path):
        try:
            with np.load(io.BytesIO(read_bytes(path)), allow_pickle=False) as saved:
                if saved["format_version"] > FORMAT_VERSION:
                    raise UserError("was written by a newer nreal-observer. Upgrade to use it.")
                levels, doubt = saved["levels"], saved["doubt"].astype(np.uint8)
                pose = checked_pose(saved["anchor_from_camera"].tolist())
                if not (pose and doubt.ndim == 2 and levels.shape == (*doubt.shape, 3) and np.isfinite(levels).all()):
                    raise ValueError
                plate = Plate(levels, pose, bool(saved["is_vouched_for"]))
                plate.doubt, plate.averaged = doubt, max(int(saved["averaged"]), 1)
                return plate
        except (ValueError, TypeError, KeyError, EOFError, OSError, NotImplementedError, zipfile.BadZipFile):
            raise UserError("is damaged.") from None
