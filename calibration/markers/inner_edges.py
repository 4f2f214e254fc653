"""Lists the edges between the black and the white cells inside a marker."""

from dataclasses import dataclass

import numpy as np

from nreal_observer.calibration.base.arrays import Flags, Floats

CORNERS = np.array([(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)])
OUTWARD = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])  # of the top, right, bottom and left sides
PROBES = 8  # for each direction
END_CELLS = 0.4  # blur rounds the ends of an edge off


@dataclass(frozen=True)
class InnerEdges:
    """Places to probe on a marker's inner edges, by side and probe. The marker is the square from -1 to 1.

    The places listed for a side are on edges that go from black to white in the same direction as that side does.
    """

    places: Floats  # right and down
    weights: Floats  # 0 for a place that only fills the array


def inner_edges(ink: Flags, count: int = PROBES) -> InnerEdges:
    """Spreads `count` places over the edges of each direction, as far as possible from where those edges end."""
    cells = len(ink)
    places, weights = np.zeros((4, count, 2)), np.zeros((4, count))
    for side in range(4):
        turned = np.rot90(ink, side - 1)  # so that this side is on the right
        is_edge = np.pad(turned[:, :-1] & ~turned[:, 1:], ((1, 1), (0, 0)))
        changes = np.argwhere((is_edge[1:] != is_edge[:-1]).T)
        columns, starts, ends = changes[::2, 0] + 1, changes[::2, 1], changes[1::2, 1]
        if not len(columns):
            continue
        spans = ends - starts - 2 * END_CELLS
        along = (np.arange(count) + 0.5) / count * spans.sum()
        run = np.searchsorted(spans.cumsum(), along)
        rows = ends[run] - END_CELLS - (spans.cumsum()[run] - along)
        across, down = 2 * columns[run] / cells - 1, 2 * rows / cells - 1
        places[side] = across[:, None] * OUTWARD[side] + down[:, None] * OUTWARD[(side + 1) % 4]
        weights[side] = 1
    return InnerEdges(places, weights)
