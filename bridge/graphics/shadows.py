"""Soft shadows of the content on the real floor and furniture.

The content is drawn into a small shadow map, as the light sees it, and blurred there: little where it touches the
surface beneath, and more the higher it is. The real surfaces are then drawn as shadow catchers that sample this map, at
a fraction of the camera's resolution.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import moderngl
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.graphics.antialiasing import smooth_edges
from nreal_observer.bridge.graphics.draw_list import DrawList
from nreal_observer.bridge.graphics.drawing import Shadow, combined_matte
from nreal_observer.bridge.graphics.light import Light
from nreal_observer.bridge.graphics.mesh_drawer import MeshDrawer
from nreal_observer.bridge.graphics.render_targets import RenderTargets
from nreal_observer.bridge.graphics.shaders import ShaderPass, Variant
from nreal_observer.bridge.graphics.shutter import Shutter
from nreal_observer.bridge.graphics.view import PinholeView, Tile, box_bounds, merge_into_tiles
from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.quality import RenderSettings
from nreal_observer.bridge.models.model import CORNERS, Item, matrix_of
from nreal_observer.bridge.models.primitives import plane
from nreal_observer.calibration.base.arrays import Floats, Image, Ints
from nreal_observer.calibration.geometry.pose import Pose

BLUR_SIGMAS = (0.9, 2.7, 8.1)  # texels
BLUR_RADIUS = 2.5  # sigmas
MAX_DROP = 8.0  # metres; a shadow fades with the distance that it falls, and is gone at this one
MAX_CASTER_SIZE = 16.0  # metres across; a larger thing is a sky or a backdrop, which would shade everything
FLOOR_SIZE = 120.0
MIN_SHADOW_DEPTH = 0.2
TILE_OVERHEAD = 150_000  # one more shadow tile costs as much as this many pixels
BLUR_SAMPLES = 4  # of the exposure. A shadow is soft, so it needs fewer than the content
CLIP_FROM_MAP = np.array([[2, 0, 0, -1], [0, 2, 0, -1], [0, 0, 2, -1], [0, 0, 0, 1]])


class Room:
    """The real floor and furniture, which catch shadows. The furniture also hides content."""

    def __init__(self, floor: float, furniture: Sequence[Item] = ()) -> None:
        self.floor = floor
        self.ground = DrawList([Item((plane(),), matrix_of(Pose((0, floor, 0)), FLOOR_SIZE), tint=(0, 0, 0, 1))])
        self.furniture = DrawList(furniture)
        # The lowest and highest corner of each surface. With many pieces, one box stands for all the furniture.
        boxes = self.furniture.corners if len(self.furniture) <= 6 else self.furniture.corners.reshape(1, -1, 3)
        self.bounds = [(box.min(axis=0), box.max(axis=0)) for box in (*self.ground.corners, *boxes)]


def shadow_casters(draw_list: DrawList) -> list[int]:
    """Returns the meshes that cast shadows."""
    sizes = (draw_list.highs - draw_list.lows).max(axis=1).tolist()
    return [index for index, item in enumerate(draw_list.items) if item.shadow and sizes[index] < MAX_CASTER_SIZE]


def texel_size(least: float) -> float:
    """Rounds a texel's size up to one of a few steps. With a fixed grid too, a shadow's edges do not shimmer."""
    return float(2 ** (math.ceil(2 * math.log2(max(least, 1e-5))) / 2))


def find_shadow_tiles(draw_list: DrawList, room: Room, light: Light, view: PinholeView) -> list[Tile]:
    """Returns the tiles of the ideal image in which shadows may fall, each with the meshes that cast them."""
    if not (casters := shadow_casters(draw_list)):
        return []
    areas = np.array([_shadow_areas_on(draw_list.corners[casters], *ends, light, view) for ends in room.bounds])
    is_empty = (areas[..., :2] >= areas[..., 2:]).any(axis=2, keepdims=True)
    areas = np.where(is_empty, np.array((1, 1, -1, -1)) << 30, areas)
    tiles = merge_into_tiles(np.hstack([areas[..., :2].min(axis=0), areas[..., 2:].max(axis=0)]), TILE_OVERHEAD)
    return [(area, [casters[at] for at in indices]) for area, indices in tiles]


@dataclass(frozen=True)
class ShadowRenderer:
    """Draws the shadow tiles of one picture."""

    context: moderngl.Context
    targets: RenderTargets
    drawer: MeshDrawer
    draw_list: DrawList
    room: Room
    light: Light
    view: PinholeView
    settings: RenderSettings
    shutter: Shutter | None

    def draw(self, area: Rectangle, casters: list[int]) -> tuple[Rectangle, Image] | None:
        """Returns the part of a tile that has shadow, and its darkness, in the ideal image. Returns None if none has.

        If some shadow lies on furniture in front of the people, a second channel holds that part.
        """
        drawer, room, view, step = self.drawer, self.room, self.view, self.settings.shadow_step
        drawer.bind_texture("shadow_map", drawer.upload(self._shadow_map(casters)))
        width, height = (-(-side // step) for side in area.size)
        padded = Rectangle(area.left, area.top, area.left + width * step, area.top + height * step)
        samples = self.settings.samples_for((width, height)) if len(room.furniture) else 0
        self.targets.begin((width, height), samples)
        boxes = np.vstack([room.ground.corners, room.furniture.corners])
        drawer.set_uniforms(clip_from_anchor=view.clip_from_anchor(padded, boxes))
        self.context.enable_only(moderngl.NOTHING)
        drawer.draw(room.ground, [0], Variant(ShaderPass.SHADOW_CATCHER), cull="back")
        self.context.enable(moderngl.DEPTH_TEST)
        drawer.draw_all(room.furniture, range(len(room.furniture)), ShaderPass.SHADOW_CATCHER)
        small = self.targets.read()
        if len(room.furniture) and not samples:
            smooth_edges(small)  # the furniture's edges
        if self.shutter:
            small = self.shutter.expose(small, padded, 1 / self._depth_of_shadow(casters), BLUR_SAMPLES)

        x, y, across, down = cv2.boundingRect(cv2.extractChannel(small, 0))
        left, top, right, bottom = max(x - 1, 0), max(y - 1, 0), min(x + across + 1, width), min(y + down + 1, height)
        found = Rectangle(*(np.array([left, top, right, bottom]) * step + (area.left, area.top) * 2).tolist())
        if not across or not (kept := found.within(area)):
            return None
        darkness, in_front, *_ = cv2.split(small[top:bottom, left:right])
        channels = cv2.merge([darkness, in_front]) if cv2.countNonZero(in_front) else darkness
        return kept, np.asarray(cv2.resize(channels, found.size), np.uint8)[: kept.size[1], : kept.size[0]]

    def _depth_of_shadow(self, casters: list[int]) -> float:
        """Returns the depth from the camera at which the casters' middle shades the nearest surface below it."""
        middle, to_light = self.draw_list.corners[casters].mean(axis=(0, 1)), self.light.direction
        places = [
            (middle - (middle[1] - high[1]) / to_light[1] * to_light, low, high) for low, high in self.room.bounds
        ]
        hits = [at for at, low, high in places if at[1] < middle[1] and ((low <= at) & (at <= high))[::2].all()]
        return max(float(self.view.to_camera(max(hits, key=lambda at: at[1], default=middle))[2]), MIN_SHADOW_DEPTH)

    def _shadow_map(self, casters: list[int]) -> NDArray[np.float32]:
        """Returns the blurred shadow map, and sets the uniform `map_from_anchor` for it.

        Its channels are the darkness on furniture, the lowest and the highest height toward the light at which
        furniture receives that darkness, and the darkness on the floor.
        """
        draw_list, room, light, view, settings = self.draw_list, self.room, self.light, self.view, self.settings
        to_light, softness, corners = light.direction, light.style.softness, draw_list.corners[casters].reshape(-1, 3)
        axes = light.axes
        (low,), (high,) = box_bounds((corners @ axes.T)[None])
        drop = min(max(corners[:, 1].max() - room.floor, 0) / to_light[1], MAX_DROP)
        pixel = np.linalg.norm((corners.mean(axis=0) - view.eye), axis=-1) / view.lens.fx
        to_fit_map = (high - low)[:2].max() / settings.max_shadow_map_side
        texel = max(settings.shadow_step * pixel, to_fit_map, softness * drop / 12)
        if settings.lod_error_px:  # content that floats has no sharp shadow, so a coarser map is enough
            clearance = corners[:, 1].min() - max(top[1] for _, top in room.bounds)
            texel = max(texel, softness * min(clearance, MAX_DROP) / 3)
        texel = texel_size(texel)
        margin = math.ceil(BLUR_RADIUS * min(max(softness * drop / texel, BLUR_SIGMAS[1]), BLUR_SIGMAS[-1])) + 3
        start = (np.floor(low[:2] / texel) - margin) * texel
        width, height = (math.ceil((high[axis] - start[axis]) / texel) + margin for axis in (0, 1))

        bottom, span = low[2] - 2 * MAX_DROP, high[2] - low[2] + 4 * MAX_DROP
        map_from_anchor = map_matrix(axes, np.append(start, bottom), np.array([width * texel, height * texel, span]))
        with drawing_from_light(self.context, self.targets, self.drawer, map_from_anchor, (width, height)):
            self.drawer.draw_all(draw_list, casters, ShaderPass.SHADOW_CASTER)
            self.drawer.draw_all(room.furniture, range(len(room.furniture)), ShaderPass.SHADOW_BLOCKER)
        coverage, top, underside, furniture = (np.asarray(part, np.float32) for part in cv2.split(self.targets.read()))

        # Find where each light ray meets the floor, or the furniture that is under the content.
        across, down = (start[axis] + (np.arange(side) + 0.5) * texel for axis, side in enumerate((width, height)))
        floor = ((room.floor - across * axes[0, 1] - down[:, None] * axes[1, 1]) / to_light[1] - bottom) / span
        nearby_top = np.asarray(cv2.dilate(top, np.ones((2 * margin - 3,) * 2, np.uint8)), np.float32)
        blocker = furniture * (furniture < np.where(top > 0, top, nearby_top))
        ground = np.maximum(floor.astype(np.float32), blocker)
        gap = np.maximum(1 - underside - ground, 0) * np.float32(span)
        # Content that lies flat on the surface casts no shadow, and high content casts a paler one.
        coverage *= ((top - ground) * np.float32(span / texel)).clip(0, 1) * (1 - gap / MAX_DROP).clip(0, 1) ** 2
        coverage, sigmas = coverage * light.style.shadow, gap * np.float32(softness / texel)
        darkness = _variable_blur(coverage, sigmas)
        bias = np.float32((4 * texel / to_light[1] + 0.02) / span)
        is_blocked = blocker > floor + bias
        on_floor = _variable_blur(coverage * ~is_blocked, sigmas) if is_blocked.any() else darkness
        return np.asarray(cv2.merge([darkness, blocker - bias, nearby_top + bias, on_floor]), np.float32)


def map_matrix(axes: Floats, corner: Floats, extent: Floats) -> Floats:
    """Returns `map_from_anchor` for a box in the light's axes, in which each coordinate runs from 0 to 1."""
    return np.vstack([np.column_stack([axes, -corner]) / extent[:, None], (0, 0, 0, 1)])


@contextmanager
def drawing_from_light(
    context: moderngl.Context,
    targets: RenderTargets,
    drawer: MeshDrawer,
    map_from_anchor: Floats,
    size: tuple[int, int],
) -> Iterator[None]:
    """Begins a shadow map, in which each texel keeps the greatest values that are drawn on it."""
    targets.begin(size, dtype="f4")
    drawer.set_uniforms(map_from_anchor=map_from_anchor, clip_from_anchor=CLIP_FROM_MAP @ map_from_anchor)
    context.enable_only(moderngl.BLEND)
    context.line_width = 1
    context.blend_equation = (moderngl.MAX, moderngl.MAX)
    yield
    context.blend_equation = (moderngl.FUNC_ADD, moderngl.FUNC_ADD)


def remove_from_people(area: Rectangle, pixels: Image, cutouts: Sequence[Cutout]) -> Shadow:
    """Removes the shadow where people are, except from furniture that is in front of them."""
    darkness, *in_front = cv2.split(pixels)
    if any(cutout.area.within(area) for cutout in cutouts):
        darkness = cv2.multiply(darkness, cv2.bitwise_not(combined_matte(cutouts, area)), scale=1 / 255)
        darkness = cv2.max(darkness, in_front[0]) if in_front else darkness
    return Shadow(area, np.asarray(darkness, np.uint8))


def _shadow_areas_on(boxes: Floats, low: Floats, high: Floats, light: Light, view: PinholeView) -> Ints:
    """Returns the screen area of each box's shadow on a surface whose bounding box runs from `low` to `high`."""
    to_light = light.direction
    drops = [np.maximum(boxes[..., 1:2] - height, 0) / to_light[1] for height in dict.fromkeys((low[1], high[1]))]
    least, greatest = box_bounds(np.concatenate([boxes - drop * to_light for drop in drops], axis=1))
    shortest, longest = box_bounds(drops[-1])[0], box_bounds(drops[0])[1]
    distance = np.linalg.norm(boxes[:, 0] - view.eye, axis=1, keepdims=True)
    blur = BLUR_RADIUS * (light.style.softness * longest + 8 * distance / view.lens.fx) / to_light[1]
    start, end = np.maximum(least - blur, low), np.minimum(greatest + blur, high)
    falls = (start <= end).all(axis=1, keepdims=True) & (longest > 0) & (shortest < MAX_DROP)
    return np.asarray(view.screen_areas(np.where(CORNERS, end[:, None], start[:, None])) * falls)


def _variable_blur(coverage: NDArray[np.float32], sigmas: NDArray[np.float32]) -> NDArray[np.float32]:
    """Spreads each texel by its own sigma, as a mix of the two nearest fixed Gaussian blurs."""
    least, second, greatest = BLUR_SIGMAS
    level = np.log(sigmas.clip(least, greatest) / least) / math.log(second / least)
    total = np.zeros_like(coverage)
    for index, sigma in enumerate(BLUR_SIGMAS):
        share = coverage * (1 - np.abs(level - index)).clip(0)
        if share.any():
            side = 2 * math.ceil(BLUR_RADIUS * sigma) + 1
            total += cv2.GaussianBlur(share, (side, side), sigma, borderType=cv2.BORDER_CONSTANT)
    total[[0, -1]] = total[:, [0, -1]] = 0  # the texture clamps, so everything beyond the map reads this border
    return np.asarray(np.minimum(total, coverage.max()))
