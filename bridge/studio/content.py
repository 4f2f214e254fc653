"""Decides what to draw for each object, as the scene file says."""

import math
from collections.abc import Iterator
from pathlib import Path

from nreal_observer.bridge.render import props
from nreal_observer.bridge.render.gltf.loader import load_gltf
from nreal_observer.bridge.render.model import Item, Model, linear_color, matrix_of
from nreal_observer.bridge.render.primitives import primitive
from nreal_observer.bridge.scene import PRIMITIVES, ObjectStyle, Scene, is_head
from nreal_observer.bridge.studio.stage import Placement
from nreal_observer.calibration.axes import OBJECT_FROM_GLTF
from nreal_observer.calibration.lens import Lens
from nreal_observer.calibration.pose import Pose, from_degrees

PRIMITIVE_COLOR = "#5aa9ff"
LABEL_SHARE = 1 / 26  # of the picture's shorter side, at any distance


class Content:
    """Loads every model at once, so that a broken one is found before the shoot."""

    def __init__(self, scene: Scene) -> None:
        self.warnings: list[str] = []
        self._scene = scene
        self._placeholder = props.placeholder()
        self._head = (props.glasses() if scene.head.glasses else ()), (props.view_cone() if scene.head.cone else ())
        names = dict.fromkeys(style.model for style in scene.objects.values())
        self._models = {name: self._load(name) for name in names if name}

    def items(self, placements: list[Placement], lens: Lens, anchor_from_camera: Pose) -> Iterator[Item]:
        for placement in placements:
            pose, style = placement.anchor_from_object, self._scene.style_of(placement.key)
            if is_head(placement.key):
                glasses, cone = self._head
                yield Item(cone if style and style.model else glasses + cone, matrix_of(pose))
            if style and style.model:
                yield self._styled(self._models[style.model], style, pose)
            elif not is_head(placement.key):
                yield Item(self._placeholder, matrix_of(pose))
                yield _label(placement, lens, anchor_from_camera)

    def _load(self, name: str) -> Model:
        if name in PRIMITIVES:
            return primitive(name)
        model, warnings = load_gltf(Path(name))
        self.warnings += warnings
        return tuple(mesh.transformed(matrix_of(OBJECT_FROM_GLTF)) for mesh in model)

    @staticmethod
    def _styled(model: Model, style: ObjectStyle, anchor_from_object: Pose) -> Item:
        object_from_model = Pose(style.offset, from_degrees(*style.rotation))
        color = style.color or (PRIMITIVE_COLOR if style.model in PRIMITIVES else "#fff")
        matrix = matrix_of(anchor_from_object @ object_from_model, style.scale)
        return Item(model, matrix, linear_color(color, style.opacity), style.unlit)


def _label(placement: Placement, lens: Lens, anchor_from_camera: Pose) -> Item:
    position = placement.anchor_from_object.position
    distance = max(math.dist(position, anchor_from_camera.position), 1e-3)
    height = LABEL_SHARE * min(lens.width, lens.height) * distance / lens.fy
    facing_camera = Pose(position, anchor_from_camera.rotation) @ Pose((0, 1.1 * props.PLACEHOLDER_SIZE, 0))
    return Item((props.label(placement.key),), matrix_of(facing_camera, height))
