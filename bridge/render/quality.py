"""How much care a picture gets."""

from enum import IntEnum
from typing import NamedTuple


class Quality(IntEnum):
    LOWEST = 0
    LOW = 1
    REDUCED = 2
    LIVE = 3
    BEST = 4


class Effort(NamedTuple):
    samples: int  # in each pixel; with none, edges are smoothed afterwards
    scale: float  # of the content's resolution
    blends_mipmaps: bool
    detail_maps: bool  # normal and occlusion maps
    lit_by_vertex_from: float  # the triangles that a mesh needs, for its light to be worked out at the vertices
    shadow_step: int  # picture pixels across one of a shadow's; 0 for no shadows
    shadow_side: int  # the most texels across a view from the light


NEVER = float("inf")
EFFORTS = {
    Quality.BEST: Effort(4, 1, True, True, NEVER, 2, 384),
    Quality.LIVE: Effort(4, 1, False, True, 4000, 3, 192),
    Quality.REDUCED: Effort(0, 1, False, True, 2000, 4, 128),
    Quality.LOW: Effort(0, 0.7, False, False, 500, 6, 96),
    Quality.LOWEST: Effort(0, 0.5, False, False, 0, 0, 0),
}
# A graphics card has time to spare for these.
CARD_EFFORTS = EFFORTS | {
    Quality.BEST: EFFORTS[Quality.BEST]._replace(samples=8),
    Quality.LIVE: EFFORTS[Quality.LIVE]._replace(blends_mipmaps=True, lit_by_vertex_from=NEVER),
}
