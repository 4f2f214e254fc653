"""Decides what to draw for each object, as the scene file says, or else as the app uploaded it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from nreal_observer.bridge.render import props
from nreal_observer.bridge.render.gltf.loader import load_gltf
from nreal_observer.bridge.render.model import WHITE, Item, Model, Rgba, linear_color, matrix_of
from nreal_observer.bridge.render.primitives import primitive
from nreal_observer.bridge.scene import PRIMITIVES, ObjectStyle, Scene, is_head
from nreal_observer.bridge.studio.stage import Placement
from nreal_observer.bridge.studio.uploads import Uploads
from nreal_observer.calibration.axes import OBJECT_FROM_GLTF
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose, from_degrees
from nreal_observer.devices.shim.batches import Color, Surface, is_input

PRIMITIVE_COLOR = "#5aa9ff"
LABEL_SHARE = 1 / 26  # of the picture's shorter side, at any distance


class Content:
    """Loads every model at once, so that a broken one is found before the shoot."""

    def __init__(self, scene: Scene, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._uploads = Uploads(warn)
        self._scene = scene
        self._placeholder = props.placeholder()
        self._head = (props.glasses() if scene.head.glasses else ()), (props.view_cone() if scene.head.cone else ())
        names = dict.fromkeys(style.model for style in scene.objects.values())
        self._models = {name: self._load(name) for name in names if name}

    def items(
        self, placements: list[Placement], assets: Mapping[bytes, bytes], lens: Lens, anchor_from_camera: Pose
    ) -> Iterator[Item]:
        for placement in placements:
            for item in self._items_of(placement, assets, lens, anchor_from_camera):
                yield replace(item, tint=(*item.tint[:3], item.tint[3] * placement.opacity))

    def _items_of(
        self, placement: Placement, assets: Mapping[bytes, bytes], lens: Lens, anchor_from_camera: Pose
    ) -> Iterator[Item]:
        pose, style = placement.pose, self._scene.style_of(placement.key)
        if is_head(placement.key):
            glasses, cone = self._head
            yield Item(cone if style and style.model else glasses + cone, matrix_of(pose))
        if style and style.model:
            yield self._styled(self._models[style.model], style, placement)
        elif placement.parts is not None:
            for part in placement.parts:
                assert part.look
                tint = _tint(part.color, with_alpha=bool(part.look.surface & Surface.BLENDED))
                yield Item(
                    self._uploads.model(part.key, part.look, assets), matrix_of(pose @ part.pose, part.scale), tint
                )
        elif not (is_head(placement.key) or is_input(placement.key)):
            yield Item(self._placeholder, matrix_of(pose))
            yield _label(placement, lens, anchor_from_camera)

    def _load(self, name: str) -> Model:
        if name in PRIMITIVES:
            return primitive(name)
        model, warnings = load_gltf(Path(name))
        for warning in warnings:
            self._warn(warning)
        return tuple(mesh.transformed(matrix_of(OBJECT_FROM_GLTF)) for mesh in model)

    @staticmethod
    def _styled(model: Model, style: ObjectStyle, placement: Placement) -> Item:
        object_from_model = matrix_of(Pose(style.offset, from_degrees(*style.rotation)), style.scale)
        tint = linear_color(style.color or (PRIMITIVE_COLOR if style.model in PRIMITIVES else "#fff"))
        if style.color is None and style.model in PRIMITIVES and placement.color:
            tint = _tint(placement.color, with_alpha=False)
        matrix = matrix_of(placement.pose, placement.scale) @ object_from_model
        return Item(model, matrix, (*tint[:3], style.opacity), style.unlit)


def _tint(color: Color | None, with_alpha: bool) -> Rgba:
    return linear_color(f"#{bytes(color[:3]).hex()}", color[3] / 255 if with_alpha else 1) if color else WHITE


def _label(placement: Placement, lens: Lens, anchor_from_camera: Pose) -> Item:
    position = placement.pose.position
    distance = max(math.dist(position, anchor_from_camera.position), 1e-3)
    height = LABEL_SHARE * min(lens.width, lens.height) * distance / lens.fy
    facing_camera = Pose(position, anchor_from_camera.rotation) @ Pose((0, 1.1 * props.PLACEHOLDER_SIZE, 0))
    return Item((props.label(placement.key),), matrix_of(facing_camera, height))
