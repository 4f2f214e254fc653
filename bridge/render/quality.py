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
    samples: int  # in each pixel
    multisampled_up_to: float  # pixels in a tile; a larger one has its edges smoothed afterwards
    scale: float  # of the content's resolution
    detail_px: float  # the detail that a dense mesh may lose
    blends_mipmaps: bool
    detail_maps: bool  # normal and occlusion maps
    lit_by_vertex_from: float  # the triangles that a mesh needs, for its light to be worked out at the vertices
    shadow_step: int  # picture pixels across one of a shadow's; 0 for no shadows
    shadow_side: int  # the most texels across a view from the light

    def samples_for(self, size: tuple[int, int]) -> int:
        return self.samples if size[0] * size[1] <= self.multisampled_up_to else 0


ANY = float("inf")
# In software, multisampling costs more than all else together. Small things need it most, and cost least.
EFFORTS = {
    Quality.BEST: Effort(4, 5e6, 1, 0, True, True, ANY, 2, 384),
    Quality.LIVE: Effort(4, 40_000, 1, 1.5, False, True, 4000, 3, 160),
    Quality.REDUCED: Effort(4, 10_000, 0.75, 5, False, True, 2000, 4, 112),
    Quality.LOW: Effort(4, 10_000, 0.55, 10, False, False, 500, 6, 80),
    Quality.LOWEST: Effort(4, 10_000, 0.4, 20, False, False, 0, 0, 0),
}
# A graphics card has time to spare for these.
CARD_EFFORTS = EFFORTS | {
    Quality.BEST: EFFORTS[Quality.BEST]._replace(samples=8, multisampled_up_to=ANY),
    Quality.LIVE: Effort(4, ANY, 1, 0, True, True, ANY, 3, 256),
    Quality.REDUCED: Effort(4, ANY, 1, 1.5, True, True, ANY, 4, 112),
}
