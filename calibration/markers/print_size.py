"""Gives an anchor the size at which it was really printed, or at which a screen shows it.

A print's `scale` is its true size over its intended size.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.markers.board import (
    DEFAULT_MARKER_CENTRES,
    SAME_SCALE,
    Anchor,
    CharucoBoard,
    MarkerBoard,
    laid_by_guides,
    printed_anchor,
    scale_of,
)
from nreal_observer.calibration.markers.ruler import RULER_CM

CLEARLY_OFF = 0.03  # sheets that are each laid 1 cm off very seldom change their spacing by this, both ways


def at_scale(anchor: Anchor, scale: float | None, warn: Callable[[str], None]) -> Anchor:
    """Returns the anchor for a print of this scale. If it needs no change, returns the very same object.

    The printed anchor and its maps show the scale that they have, so they are never scaled twice. A map that is
    scaled loses its room, whose keyframes are in the old metres.
    """
    if scale is None:
        return anchor
    present = scale_of(anchor)
    factor = scale / (present or 1.0)
    if abs(factor - 1) < SAME_SCALE:
        return anchor
    if isinstance(anchor, CharucoBoard):
        return replace(anchor, square=factor * anchor.square, marker=factor * anchor.marker)
    if present is None and anchor.room is not None:
        raise UserError(
            "--measured cannot scale a saved map of your own board, which has the size that it was mapped with. "
            "Leave --measured out, or map the room again from the first board file, with --measured."
        )
    if anchor.room is not None:
        warn(
            f"The map was saved for a ruler of {RULER_CM * scale / factor:.3g} cm. Its markers are scaled, but its "
            "room is left out, so the camera must see a marker first. Save the map again."
        )
    return replace(anchor, corners={marker: factor * quad for marker, quad in anchor.corners.items()}, room=None)


def size_advice(anchor: Anchor, mapped: dict[int, Floats]) -> str | None:
    """Returns advice if the hand-laid sheets were mapped at a spacing that shows a print of another size.

    Tracking takes its scale from the markers' sizes, so sheets that were printed too small seem too far apart.
    """
    scale, laid = scale_of(anchor), list(DEFAULT_MARKER_CENTRES)
    if scale is None or not isinstance(anchor, MarkerBoard) or not set(laid) <= anchor.loose & mapped.keys():
        return None

    def spacing(corners: dict[int, Floats]) -> Floats:
        return np.asarray(np.array([corners[marker].mean(axis=0) for marker in laid]).std(axis=0)[::2])

    found = spacing(mapped)
    for layout in (printed_anchor(scale), laid_by_guides(scale)):
        across, along = found / spacing(layout.corners) - 1
        if min(abs(across), abs(along)) < CLEARLY_OFF or across * along < 0:
            return None
    lie, printed = ("far apart", "small") if across > 0 else ("close together", "large")
    return (
        f"The sheets lie too {lie} for their size, so they may have been printed too {printed}. "
        f"Measure the print's {RULER_CM} cm ruler, and give its length with --measured."
    )
