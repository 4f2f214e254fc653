"""The quality levels of a picture, and the renderer's settings for each."""

from enum import IntEnum
from typing import NamedTuple


class Quality(IntEnum):
    """How much time a picture may cost. The live picture steps down from LIVE under load, and `render` uses BEST."""

    LOWEST = 0
    LOW = 1
    REDUCED = 2
    LIVE = 3
    BEST = 4


class RenderSettings(NamedTuple):
    """What the renderer does at one quality level."""

    samples: int  # MSAA samples in each pixel
    max_msaa_pixels: float  # a larger tile gets morphological anti-aliasing in place of MSAA
    scale: float  # the content's resolution, as a fraction of the picture's
    lod_error_px: float  # the detail that a dense mesh may lose to its level of detail; 0 keeps it whole
    is_trilinear: bool  # whether mipmap levels are blended
    uses_detail_maps: bool  # normal and occlusion maps
    min_vertex_lit_triangles: float  # a mesh with this many is lit per vertex, not per fragment
    shadow_step: int  # picture pixels across one shadow pixel; 0 for no shadows
    max_shadow_map_side: int  # texels
    max_shaded_items: int  # how many items may take the shadows of other items

    def samples_for(self, size: tuple[int, int]) -> int:
        """Returns the MSAA sample count for a tile of this size, or 0 for no MSAA."""
        return self.samples if size[0] * size[1] <= self.max_msaa_pixels else 0


ANY = float("inf")
# In software, MSAA costs more than everything else together. Small tiles need it most, and cost least.
SOFTWARE_SETTINGS = {
    Quality.BEST: RenderSettings(4, 5e6, 1, 0, True, True, ANY, 2, 384, 64),
    Quality.LIVE: RenderSettings(4, 40_000, 1, 1.5, False, True, 4000, 3, 160, 6),
    Quality.REDUCED: RenderSettings(4, 10_000, 0.75, 5, False, True, 2000, 4, 112, 3),
    Quality.LOW: RenderSettings(4, 10_000, 0.55, 10, False, False, 500, 6, 80, 0),
    Quality.LOWEST: RenderSettings(4, 10_000, 0.4, 20, False, False, 0, 0, 0, 0),
}
# A graphics card has time for MSAA and per-fragment lighting at any size.
GPU_SETTINGS = SOFTWARE_SETTINGS | {
    Quality.BEST: SOFTWARE_SETTINGS[Quality.BEST]._replace(samples=8, max_msaa_pixels=ANY),
    Quality.LIVE: RenderSettings(4, ANY, 1, 0, True, True, ANY, 3, 256, 12),
    Quality.REDUCED: RenderSettings(4, ANY, 1, 1.5, True, True, ANY, 4, 112, 6),
}
