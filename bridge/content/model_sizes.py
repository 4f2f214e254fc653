"""Sizes a model by its `height`, and words the warnings about one that is too small or too large to be seen."""

from pathlib import Path

import numpy as np

from nreal_observer.bridge.models.model import Item
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.geometry.pose import Vector

TINY, HUGE = 0.01, 10.0  # metres across; beyond these, a model was probably saved in another unit
ENCLOSING = 1.0  # metres across; a smaller model is one that the camera merely passes through
FLAT = 1e-6  # of a model's greatest side
HEIGHT_FIX = "give its true height in metres, as in height = 0.3"


def bounds_of(item: Item) -> Floats:
    """Returns the lowest and the highest corner of the box that fits an item's vertices."""
    ends = [np.full((2, 3), np.nan)]
    for mesh, matrix in zip(item.model, item.matrices(), strict=True):
        columns = matrix[:3, :3] @ mesh.positions.T + matrix[:3, 3:]
        ends.append(np.array([columns.min(axis=1), columns.max(axis=1)]))
    return np.nan_to_num([np.fmin.reduce(np.vstack(ends)), np.fmax.reduce(np.vstack(ends))])


def scale_for_height(bounds: Floats, height: float) -> float | None:
    """Returns the scale that gives a model this height, or None if it is flat."""
    size = bounds[1] - bounds[0]
    return float(height / size[1]) if size[1] > FLAT * size.max() else None


def encloses(bounds: Floats, anchor_from_object: Floats, point: Vector) -> bool:
    """Tells whether a large object's box has a point of the anchor frame inside it."""
    axes, offset = anchor_from_object[:3, :3], np.subtract(point, anchor_from_object[:3, 3])
    with np.errstate(all="ignore"):  # an app may give any scale
        squares = (axes * axes).sum(axis=0)
        local = offset @ axes / squares
        is_large = (np.sqrt(squares) * (bounds[1] - bounds[0])).max() >= ENCLOSING
    return bool(is_large and (bounds[0] < local).all() and (local < bounds[1]).all())


def size_warning(key: str, model: str, across: float, *, encloses_camera: bool = False) -> str | None:
    """Names a model that is drawn `across` metres wide, if that cannot be what was meant."""
    start = f"[object.{printable(key)}]: {printable(Path(model).name)} is drawn {_length(across)} across"
    if encloses_camera or across >= HUGE:
        effect = ", and the camera is inside it" if encloses_camera else ""
        fix = "If it was meant in centimetres, make its 'scale' 100 times smaller, as in scale = 0.01."
        return f"{start}{effect}. {fix} Or {HEIGHT_FIX}."
    if across < TINY:
        return f"{start}, which is too small to see. Make its 'scale' larger, as in scale = 100. Or {HEIGHT_FIX}."
    return None


def _length(metres: float) -> str:
    number, unit = (metres * 1000, "mm") if metres < TINY else (metres, "m")
    return f"{number:.0f} {unit}" if number >= 10 else f"{number:.2g} {unit}"
