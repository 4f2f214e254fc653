"""Soft shadows on the real floor and furniture.

The content is drawn small, as the light sees it, and blurred there: little where it touches the surface beneath, and
more the higher it is. The real surfaces are then drawn with that picture on them, at a part of the camera's resolution.
"""

import math
from collections.abc import Iterator, Sequence

import cv2
import moderngl
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.matte.cutout import Cutout
from nreal_observer.bridge.render.batch import Batch
from nreal_observer.bridge.render.canvases import Canvases
from nreal_observer.bridge.render.drawing import Shadow, matte_of
from nreal_observer.bridge.render.edges import smooth_edges
from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.bridge.render.light import Light
from nreal_observer.bridge.render.model import CORNERS, Item, matrix_of, unit
from nreal_observer.bridge.render.painter import Painter
from nreal_observer.bridge.render.primitives import plane
from nreal_observer.bridge.render.programs import Job
from nreal_observer.bridge.render.quality import Effort
from nreal_observer.bridge.render.view import View, around, tiles_of
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import Pose

BLURS = (0.9, 2.7, 8.1)  # sigmas, in texels
REACH = 2.5  # sigmas
MAX_DROP = 8.0  # metres; a shadow fades out on its way to falling this far
MAX_CASTER = 16.0  # metres across; a larger thing is a sky or a backdrop, which would shade everything
FLOOR_SIZE = 120.0
TILE_OVERHEAD = 150_000  # pixels


class Room:
    """The real surfaces."""

    def __init__(self, floor: float, furniture: Sequence[Item] = ()) -> None:
        self.floor = floor
        self.ground = Batch([Item((plane(),), matrix_of(Pose((0, floor, 0)), FLOOR_SIZE), tint=(0, 0, 0, 1))])
        self.furniture = Batch(furniture)
        # Two opposite corners of each. Past a few, one box stands for all the furniture.
        boxes = self.furniture.corners if len(self.furniture) <= 6 else self.furniture.corners.reshape(1, -1, 3)
        self.bounds = [(box.min(axis=0), box.max(axis=0)) for box in (*self.ground.corners, *boxes)]


class Shadows:
    def __init__(self, context: moderngl.Context, canvases: Canvases, painter: Painter) -> None:
        self._context = context
        self._canvases = canvases
        self._painter = painter

    def tiles(self, batch: Batch, room: Room, light: Light, view: View) -> list[tuple[Rectangle, list[int]]]:
        """Where in the ideal image shadows may fall, and from which meshes."""
        sizes = np.ptp(batch.corners, axis=1).max(axis=1).tolist()
        casters = [index for index, item in enumerate(batch.items) if item.shadow and sizes[index] < MAX_CASTER]
        if not casters:
            return []
        found = zip(*(_areas_on(batch.corners[casters], *ends, light, view) for ends in room.bounds), strict=True)
        areas = [around(some) if (some := [area for area in each if area]) else None for each in found]
        return [(area, [casters[at] for at in members]) for area, members in tiles_of(areas, TILE_OVERHEAD)]

    def draw(
        self, tile: tuple[Rectangle, list[int]], batch: Batch, room: Room, light: Light, view: View, effort: Effort
    ) -> tuple[Rectangle, NDArray[np.uint8]] | None:
        """In the ideal image: all the shadow, and the part that is on furniture in front of the wearers."""
        (area, casters), step, painter = tile, effort.shadow_step, self._painter
        painter.lend("shadow_map", self._map(batch, casters, room, light, view, effort))
        width, height = (-(-side // step) for side in area.size)
        padded = Rectangle(area.left, area.top, area.left + width * step, area.top + height * step)
        self._canvases.begin(
            (width, height), samples := effort.samples_for((width, height)) * bool(len(room.furniture))
        )
        painter.share(
            clip_from_anchor=view.clip_from_anchor(padded, np.vstack([room.ground.corners, room.furniture.corners]))
        )
        self._context.enable_only(moderngl.NOTHING)
        painter.paint(room.ground, 0, Job.CATCHES, culled="back")
        self._context.enable(moderngl.DEPTH_TEST)
        painter.paint_all(room.furniture, range(len(room.furniture)), Job.CATCHES)
        small = self._canvases.read()
        if len(room.furniture) and not samples:
            smooth_edges(small)  # the furniture's

        x, y, across, down = cv2.boundingRect(cv2.extractChannel(small, 0))
        left, top, right, bottom = max(x - 1, 0), max(y - 1, 0), min(x + across + 1, width), min(y + down + 1, height)
        found = Rectangle(*(np.array([left, top, right, bottom]) * step + (area.left, area.top) * 2).tolist())
        if not across or not (kept := found.within(area)):
            return None
        darkness, in_front, *_ = cv2.split(small[top:bottom, left:right])
        channels = cv2.merge([darkness, in_front]) if cv2.countNonZero(in_front) else darkness
        return kept, np.asarray(cv2.resize(channels, found.size), np.uint8)[: kept.size[1], : kept.size[0]]

    def _map(
        self, batch: Batch, casters: list[int], room: Room, light: Light, view: View, effort: Effort
    ) -> NDArray[np.float32]:
        toward, softness, corners = light.direction, light.style.softness, batch.corners[casters].reshape(-1, 3)
        x, y, z = toward.tolist()
        axes = unit(np.array([(y, -x, 0), (x * z, y * z, -x * x - y * y), toward]))
        low, high = (corners @ axes.T).min(axis=0), (corners @ axes.T).max(axis=0)
        drop = min(max(corners[:, 1].max() - room.floor, 0) / toward[1], MAX_DROP)
        pixel = np.linalg.norm((corners.mean(axis=0) - view.eye), axis=-1) / view.lens.fx
        texel = max(effort.shadow_step * pixel, (high - low)[:2].max() / effort.shadow_side, softness * drop / 12, 1e-5)
        if effort.detail_px:  # what floats has no sharp edge to keep
            clearance = corners[:, 1].min() - max(top[1] for _, top in room.bounds)
            texel = max(texel, softness * min(clearance, MAX_DROP) / 3)
        texel = 2 ** (math.ceil(2 * math.log2(texel)) / 2)  # in steps, and on a fixed grid, so that edges keep still
        margin = math.ceil(REACH * min(max(softness * drop / texel, BLURS[1]), BLURS[-1])) + 3
        start = (np.floor(low[:2] / texel) - margin) * texel
        width, height = (math.ceil((high[axis] - start[axis]) / texel) + margin for axis in (0, 1))

        bottom, span = low[2] - 2 * MAX_DROP, high[2] - low[2] + 4 * MAX_DROP
        map_from_anchor, extent = np.eye(4), np.array([width * texel, height * texel, span])
        map_from_anchor[:3] = np.column_stack([axes, -np.append(start, bottom)]) / extent[:, None]
        clip_from_map = np.array([[2, 0, 0, -1], [0, 2, 0, -1], [0, 0, 2, -1], [0, 0, 0, 1]])
        self._canvases.begin((width, height), dtype="f4")
        self._painter.share(map_from_anchor=map_from_anchor, clip_from_anchor=clip_from_map @ map_from_anchor)
        self._context.enable_only(moderngl.BLEND)
        self._context.blend_equation = (moderngl.MAX, moderngl.MAX)
        self._painter.paint_all(batch, casters, Job.CASTS)
        self._painter.paint_all(room.furniture, range(len(room.furniture)), Job.STOPS_LIGHT)
        self._context.blend_equation = (moderngl.FUNC_ADD, moderngl.FUNC_ADD)
        cover, top, underside, furniture = (np.asarray(part, np.float32) for part in cv2.split(self._canvases.read()))

        # Where each ray meets the floor, or the furniture that is under the content.
        across, down = (start[axis] + (np.arange(side) + 0.5) * texel for axis, side in enumerate((width, height)))
        floor = ((room.floor - across * axes[0, 1] - down[:, None] * axes[1, 1]) / toward[1] - bottom) / span
        nearby_top = np.asarray(cv2.dilate(top, np.ones((2 * margin - 3,) * 2, np.uint8)), np.float32)
        stop = furniture * (furniture < np.where(top > 0, top, nearby_top))
        ground = np.maximum(floor.astype(np.float32), stop)
        gap = np.maximum(1 - underside - ground, 0) * np.float32(span)
        # What lies flat on the surface has no shadow, and what is high has a paler one.
        cover *= ((top - ground) * np.float32(span / texel)).clip(0, 1) * (1 - gap / MAX_DROP).clip(0, 1) ** 2
        cover, sigmas = cover * light.style.shadow, gap * np.float32(softness / texel)
        darkness = _blurred(cover, sigmas)
        slack = np.float32((4 * texel / toward[1] + 0.02) / span)
        is_stopped = stop > floor + slack
        on_floor = _blurred(cover * ~is_stopped, sigmas) if is_stopped.any() else darkness
        return np.asarray(cv2.merge([darkness, stop - slack, nearby_top + slack, on_floor]), np.float32)


def past_wearers(area: Rectangle, pixels: NDArray[np.uint8], cutouts: Sequence[Cutout]) -> Shadow:
    """Takes the shadow off the wearers."""
    darkness, *in_front = cv2.split(pixels)
    if any(cutout.area.within(area) for cutout in cutouts):
        darkness = cv2.multiply(darkness, cv2.bitwise_not(matte_of(cutouts, area)), scale=1 / 255)
        darkness = cv2.max(darkness, in_front[0]) if in_front else darkness
    return Shadow(area, np.asarray(darkness, np.uint8))


def _areas_on(boxes: Floats, low: Floats, high: Floats, light: Light, view: View) -> Iterator[Rectangle | None]:
    """Around each box's shadow on a surface that lies between two corners."""
    toward = light.direction
    drops = [np.maximum(boxes[..., 1:2] - height, 0) / toward[1] for height in (low[1], high[1])]
    fallen = np.concatenate([boxes - drop * toward for drop in drops], axis=1)
    distance = np.linalg.norm(boxes[:, 0] - view.eye, axis=1, keepdims=True)
    blur = REACH * (light.style.softness * drops[0].max(axis=1) + 8 * distance / view.lens.fx) / toward[1]
    start, end = np.maximum(fallen.min(axis=1) - blur, low), np.minimum(fallen.max(axis=1) + blur, high)
    falls = (start <= end).all(axis=1) & (drops[0].max(axis=(1, 2)) > 0) & (drops[1].min(axis=(1, 2)) < MAX_DROP)
    areas = view.areas_of(np.where(CORNERS, end[:, None], start[:, None]))
    return (area if is_there else None for area, is_there in zip(areas, falls, strict=True))


def _blurred(cover: NDArray[np.float32], sigmas: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each texel is spread by its own sigma, as a mix of the two nearest fixed ones."""
    level = np.log(sigmas.clip(BLURS[0], BLURS[-1]) / BLURS[0]) / math.log(BLURS[1] / BLURS[0])
    total = np.zeros_like(cover)
    for index, sigma in enumerate(BLURS):
        share = cover * (1 - np.abs(level - index)).clip(0)
        if share.any():
            side = 2 * math.ceil(REACH * sigma) + 1
            total += cv2.GaussianBlur(share, (side, side), sigma, borderType=cv2.BORDER_CONSTANT)
    total[[0, -1]] = total[:, [0, -1]] = 0  # which is what all beyond the map takes
    return np.asarray(np.minimum(total, cover.max()))
