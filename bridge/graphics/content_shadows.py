"""Soft shadows that items cast on other items.

Each item that others may shade gets a small shadow map of those others alone. So an item with nothing above it costs
nothing, and no surface can shade itself by a rounding error.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import cv2
import moderngl
import numpy as np
from numpy.typing import NDArray

from nreal_observer.bridge.graphics.draw_list import DrawList
from nreal_observer.bridge.graphics.light import Light
from nreal_observer.bridge.graphics.mesh_drawer import MeshDrawer
from nreal_observer.bridge.graphics.render_targets import RenderTargets
from nreal_observer.bridge.graphics.shaders import ShaderPass
from nreal_observer.bridge.graphics.shadows import (
    BLUR_RADIUS,
    MAX_DROP,
    drawing_from_light,
    map_matrix,
    shadow_casters,
    texel_size,
)
from nreal_observer.bridge.graphics.view import PinholeView, box_bounds
from nreal_observer.bridge.imaging.quality import RenderSettings
from nreal_observer.calibration.base.arrays import Floats

SIGMA = 1.2  # texels; the map's resolution is chosen so that this is the blur that the light's softness asks for
MARGIN = math.ceil(BLUR_RADIUS * SIGMA) + 2  # texels
CLEARANCE = 0.002  # metres; a caster that lies flatter than this on a surface does not shade it


class ReceivedShadow(NamedTuple):
    """The shadow that falls on one item."""

    texture: moderngl.Texture  # the darkness, and the height toward the light below which it falls
    map_from_anchor: Floats


@dataclass(frozen=True)
class ContentShadowRenderer:
    """Draws the shadow maps of one picture's items."""

    context: moderngl.Context
    targets: RenderTargets
    drawer: MeshDrawer
    draw_list: DrawList
    light: Light
    view: PinholeView
    settings: RenderSettings

    def draw(self, in_view: list[int]) -> dict[int, ReceivedShadow]:
        """Returns the shadow on each of these meshes that has one. If there are too many, large items come first."""
        draw_list, shadows = self.draw_list, dict[int, ReceivedShadow]()
        if not (in_view and self.settings.max_shaded_items) or draw_list.items[0] is draw_list.items[-1]:
            return shadows
        casters = np.array(shadow_casters(draw_list), int)
        lows, highs = box_bounds(draw_list.corners @ self.light.axes.T)
        shaded = self._shaded_items(in_view, casters, lows, highs)
        for meshes, above in islice(shaded, self.settings.max_shaded_items):
            own, theirs = (np.array([lows[at].min(axis=0), highs[at].max(axis=0)]) for at in (meshes, above))
            if shadow := self._shadow_map(meshes, above, own, theirs):
                shadows |= dict.fromkeys(meshes, shadow)
        return shadows

    def _shaded_items(
        self, in_view: list[int], casters: NDArray[np.int_], lows: Floats, highs: Floats
    ) -> Iterator[tuple[list[int], list[int]]]:
        """Yields the lit meshes of each item that may be shaded, and the casters above it. Bounds are in light axes."""
        items, meshes = self.draw_list.items, self.draw_list.meshes
        is_first = np.diff(self.draw_list.item_numbers, prepend=-1) > 0
        owners, starts = is_first.cumsum() - 1, np.flatnonzero(is_first)
        low, high = np.minimum.reduceat(lows, starts), np.maximum.reduceat(highs, starts)
        lit = np.array([at for at in in_view if not (items[at].unlit or meshes[at].material.unlit)], int)
        receivers, areas = np.unique(owners[lit]), (high - low)[:, :2].prod(axis=1).round(6)
        their_lows, their_highs = lows[casters].T.copy(), highs[casters].T.copy()
        for item in receivers[np.argsort(-areas[receivers], kind="stable")]:
            from_corner, to_corner = low[item] + (0, 0, CLEARANCE), high[item] + (0, 0, MAX_DROP)
            overlaps = (their_highs > from_corner[:, None]) & (their_lows < to_corner[:, None])
            is_above = overlaps.all(axis=0) & (owners[casters] != item)
            if is_above.any():
                yield lit[owners[lit] == item].tolist(), casters[is_above].tolist()

    def _shadow_map(self, meshes: list[int], casters: list[int], own: Floats, theirs: Floats) -> ReceivedShadow | None:
        """Returns the casters' shadow on some meshes, or None if there is none. Both bounds are in light axes."""
        style, settings, axes = self.light.style, self.settings, self.light.axes
        low, high = np.maximum(own[0], theirs[0])[:2], np.minimum(own[1], theirs[1])[:2]
        # A wide receiver's box reaches far toward a slanting light, so the drop is found from the true heights.
        heights, their_heights = (self.draw_list.corners[at][..., 1] for at in (meshes, casters))
        drop = min(max(their_heights.mean() - heights.max(), 0) / axes[2, 1], MAX_DROP)
        centre = np.append((low + high) / 2, theirs[:, 2].mean() - drop) @ axes
        pixel = math.dist(centre, self.view.eye) / self.view.lens.fx
        to_fit_map = 2 * (high - low).max() / settings.max_shadow_map_side
        texel = texel_size(max(settings.shadow_step * pixel / 2, to_fit_map, style.softness * drop / SIGMA))
        start = (np.floor(low / texel) - MARGIN) * texel
        width, height = (math.ceil((high[axis] - start[axis]) / texel) + MARGIN for axis in (0, 1))
        bottom, span = own[0, 2] - 1, max(own[1, 2], theirs[1, 2]) - own[0, 2] + 2
        map_from_anchor = map_matrix(axes, np.append(start, bottom), np.array([width * texel, height * texel, span]))
        with drawing_from_light(self.context, self.targets, self.drawer, map_from_anchor, (width, height)):
            self.drawer.draw_all(self.draw_list, casters, ShaderPass.SHADOW_CASTER)
        coverage, top, *_ = cv2.split(self.targets.read())
        if not cv2.countNonZero(coverage):
            return None
        side = 2 * MARGIN - 3
        darkness = cv2.GaussianBlur(coverage, (side, side), SIGMA) * (style.shadow * (1 - drop / MAX_DROP) ** 2)
        darkness[[0, -1]] = darkness[:, [0, -1]] = 0  # the texture clamps, so everything beyond it reads this border
        # Under the caster its own top counts. In the penumbra, the nearest part's does.
        top = np.where(top > 0, top, cv2.dilate(top, np.ones((side + 2, side + 2), np.uint8))) - CLEARANCE / span
        return ReceivedShadow(self.drawer.upload(np.dstack([darkness, top]).astype(np.float32)), map_from_anchor)
