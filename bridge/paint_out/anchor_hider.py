"""The `PlateCleaner` behind `--hide-anchor`."""

import operator
from collections.abc import Callable, Mapping, Sequence

import cv2
import numpy as np

from nreal_observer.bridge.graphics.drawing import combined_matte
from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.paint_out.patch import Patch, PatchFrame
from nreal_observer.bridge.paint_out.plane_view import PlaneView
from nreal_observer.bridge.paint_out.prints import PrintedArea, flat_groups
from nreal_observer.calibration.base.arrays import Floats, Image
from nreal_observer.calibration.markers.board import WEARER_MARKER, Anchor, flat_marker
from nreal_observer.calibration.markers.marker_view import MarkerView

MAX_PATCHES = 40
SPARE = flat_marker((0, 0, 0), 1)  # a marker that the board does not name has a frame of its own


class AnchorHider:
    """Paints the anchor's sheets and any spare markers out of one camera's pictures."""

    def __init__(self, anchor: Anchor, run_later: Callable[[Callable[[], None]], None] = operator.call) -> None:
        """`run_later` runs the slow work. Until it has, the paper stays in the picture."""
        self._anchor = anchor
        self._run_later = run_later
        self._groups: list[Patch] = []  # of the anchor's own markers
        self._singles: dict[int, Patch] = {}  # by marker, for spare ones and those that were moved
        self._planned: list[tuple[Patch, PlaneView, Mapping[int, Floats]]] = []

    def prepare(self, markers: MarkerView) -> Rectangle | None:
        """Plans the next frame, and returns the area in which it needs to know the people."""
        self._add_patches(markers)
        self._planned, areas = [], []
        # A sheet that has been moved is out of the layout until it is mapped again.
        layouts = [(patch, markers.layout) for patch in self._groups]
        layouts += [(patch, {marker: SPARE}) for marker, patch in self._singles.items()]
        for patch, placed in layouts:
            if known := [marker for marker in patch.area.markers if marker in placed and marker in markers.in_camera]:
                on_canvas = patch.area.on_canvas(np.concatenate([placed[marker] for marker in known]))
                in_camera = np.concatenate([markers.in_camera[marker] for marker in known])
                view = PlaneView.fitted(markers.lens, on_canvas, in_camera)
                if not view.is_edge_on and (area := patch.area_in(view)):
                    layout = {marker: placed.get(marker, quad) for marker, quad in patch.area.first_layout.items()}
                    self._planned.append((patch, view, layout))
                    areas.append(area)
        return Rectangle.around(areas) if areas else None

    def clean(self, rgb: Image, t_ns: int, people: Sequence[Cutout]) -> None:
        matte = combined_matte(people, Rectangle(0, 0, rgb.shape[1], rgb.shape[0])) if people else None
        # Each patch must see the picture before any other has painted on it.
        paints = [
            patch.paint_for(PatchFrame(rgb, t_ns, view, layout, matte, self._paper_beside(patch, rgb)))
            for patch, view, layout in self._planned
        ]
        for paint in filter(None, paints):
            paint.blend_onto(rgb)

    def _paper_beside(self, own: Patch, rgb: Image) -> Image | None:
        if len(self._planned) < 2:
            return None
        paper = np.zeros(rgb.shape[:2], np.uint8)
        for patch, view, _ in self._planned:
            if patch is not own and np.isfinite(pixels := view.pixels_of(patch.outline)).all():
                cv2.fillPoly(paper, [pixels.round().astype(np.int32)], 255)
        return paper

    def _add_patches(self, markers: MarkerView) -> None:
        grouped = {marker for patch in self._groups for marker in patch.area.markers}
        new = {marker: quad for marker, quad in markers.layout.items() if marker not in grouped}
        for group in flat_groups(new)[: MAX_PATCHES - len(self._groups)]:
            self._groups.append(self._patch({marker: new[marker] for marker in group}))
        for marker in markers.in_camera.keys() - markers.layout.keys() - self._singles.keys() - {WEARER_MARKER}:
            if len(self._singles) < MAX_PATCHES:
                self._singles[marker] = self._patch({marker: SPARE})

    def _patch(self, layout: Mapping[int, Floats]) -> Patch:
        return Patch(PrintedArea(self._anchor, layout), self._run_later)
