"""Decides what to draw for each object, as the scene file says, or else as the app uploaded it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from nreal_observer.bridge.render import props
from nreal_observer.bridge.render.batch import Batch
from nreal_observer.bridge.render.fonts import missing_from
from nreal_observer.bridge.render.labels import label
from nreal_observer.bridge.render.model import WHITE, Item, Mesh, Rgba, linear_color, matrix_of
from nreal_observer.bridge.render.rig import Rig
from nreal_observer.bridge.render.shadows import Room
from nreal_observer.bridge.scene import HEAD_KEY, PRIMITIVES, ObjectStyle, Scene, is_head
from nreal_observer.bridge.scene_styles import Scale
from nreal_observer.bridge.studio.appearance import Appearance, Behaviour
from nreal_observer.bridge.studio.hands import Hands
from nreal_observer.bridge.studio.models import Models
from nreal_observer.bridge.studio.stage import Placement
from nreal_observer.bridge.studio.uploads import Uploads
from nreal_observer.calibration.axes import OBJECT_FROM_GLTF
from nreal_observer.calibration.errors import printable
from nreal_observer.calibration.lens import Floats, Lens
from nreal_observer.calibration.pose import Pose, Vector, from_degrees
from nreal_observer.devices.shim.batches import Color, Surface, is_input

PRIMITIVE_COLOR = "#5aa9ff"
LABEL_SHARE = 1 / 26  # of the picture's shorter side, at any distance
ABOVE_HEAD = 0.17  # metres from the eyes
SUSPECT_SIZE = 10.0  # metres
MAX_COMPLAINTS = 200


@dataclass(frozen=True)
class Kind:
    """What all the objects of one key share."""

    style: ObjectStyle
    rig: Rig | None
    behaviour: Behaviour
    object_from_model: Floats


class Content:
    """Loads every model that the scene names at once, so that a broken one is found before the shoot."""

    def __init__(self, scene: Scene, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self.hides_glasses = True  # whether a wearer who faces away hides their own glasses and view cone
        self._said: set[str] = set()
        self._uploads, self._models, self._hands = Uploads(warn), Models(warn), Hands()
        self._placeholder, self._glasses, self._cone = props.placeholder(), props.glasses(), props.view_cone()
        self._plain = Kind(ObjectStyle(), None, Behaviour(ObjectStyle(), ()), np.eye(4))
        self._kinds: dict[str, Kind] = {}
        self._labels: dict[str, Mesh] = {}  # those of the last picture, which may be more than `label` caches
        self.set_scene(scene, must_load=True)

    def set_scene(self, scene: Scene, must_load: bool = False) -> None:
        self.scene, before, self._kinds = scene, self._kinds, {}
        for key, style in scene.objects.items():
            if key in before or key not in scene.picked_up:
                self._kinds[key] = self._load(key, style, must_load, before.get(key))
        furniture = []
        for piece in scene.furniture:
            if rig := self._models.rig(piece.model, must_load):
                meshes, placings = rig.posed()
                scale = tuple(np.multiply(piece.scale, piece.size or (1, 1, 1)))
                matrix = _placing(piece.model, piece.position, piece.rotation, scale)
                furniture.append(Item(meshes, matrix, model_from_meshes=placings))
        self.room = Room(scene.floor, furniture)
        self._models.keep_only({*PRIMITIVES, *map(str, scene.model_files())})

    def is_placeholder(self, key: str) -> bool:
        """Unless its app uploads its meshes."""
        kind = self._kind(key)
        return not (kind.rig or is_head(key) or is_input(key)) and "transform" in kind.style.fields

    def samples(self) -> list[Item]:
        """Each model that has been read, and the props, at the origin and a metre across."""
        rigs = [(kind.rig.posed(), kind.style) for kind in self._kinds.values() if kind.rig]
        items = [Item(meshes, np.eye(4), WHITE, style.unlit, style.shadow, at) for (meshes, at), style in rigs]
        items += [Item(model, np.eye(4), shadow=True) for model in (self._placeholder, self._glasses)]
        return [_fitted(item) for item in (*items, Item((label("x"),), np.eye(4)))]

    def items(
        self, placements: Sequence[Placement], assets: Mapping[bytes, bytes], lens: Lens, anchor_from_camera: Pose
    ) -> Iterator[Item]:
        labels, self._labels = self._labels, {}
        for placement in placements:
            kind = self._kind(placement.key)
            look = kind.behaviour.at(placement.moment, placement.flags)
            if not look.visible:
                continue
            look.opacity *= placement.opacity
            items = list(self._items_of(placement, kind, look, assets))
            yield from items
            if is_head(placement.key):
                yield from self._head_props(placement, switch=True)
            is_named = look.label is None and any(item.model is self._placeholder for item in items)
            if text := placement.key if is_named else look.label:
                self._labels[text] = labels.get(text) or self._new_label(text)
                yield self._label(self._labels[text], placement, kind, look, items, lens, anchor_from_camera)
        yield from self._hands.items(placements, self.scene.input)

    def aids(self, placements: Sequence[Placement]) -> Iterator[Item]:
        """The glasses and view cones that the scene neither asks for nor switches off."""
        for placement in placements:
            if is_head(placement.key) and self._kind(HEAD_KEY).behaviour.at(placement.moment, placement.flags).visible:
                yield from self._head_props(placement, switch=None)

    def _head_props(self, head: Placement, switch: bool | None) -> Iterator[Item]:
        """Those of the glasses and the view cone whose key under [head] has this value."""
        style, has_model = self.scene.head, self._kind(HEAD_KEY).rig is not None
        if meshes := self._glasses * (style.glasses is switch and not has_model) + self._cone * (style.cone is switch):
            yield Item(meshes, matrix_of(head.pose), (1, 1, 1, head.opacity), is_worn=not self.hides_glasses)

    def _items_of(
        self, placement: Placement, kind: Kind, look: Appearance, assets: Mapping[bytes, bytes]
    ) -> Iterator[Item]:
        style, scale = kind.style, np.ones(3)
        for factor in look.scales:
            scale = scale * factor
        tint = (*_linear(look.color or "#fff")[:3], look.opacity)
        if kind.rig:
            if look.color is None and style.model in PRIMITIVES:
                tint = (*(_tint(placement.color) if placement.color else _linear(PRIMITIVE_COLOR))[:3], look.opacity)
            meshes, placings = kind.rig.posed(look.playing)
            matrix = matrix_of(placement.pose, scale * placement.scale) @ kind.object_from_model
            is_worn = is_head(placement.key)
            yield Item(meshes, matrix, tint, style.unlit, style.shadow and not is_worn, placings, is_worn)
        elif placement.parts is not None:
            matrix = matrix_of(placement.pose, scale) @ kind.object_from_model
            for part in placement.parts:
                assert part.look
                own = _tint(part.color)
                alpha = look.opacity * (own[3] if part.look.surface & Surface.BLENDED else 1)
                model = self._uploads.model(part.key, part.look, assets)
                colour = (*(tint if look.color else own)[:3], alpha)
                yield Item(model, matrix @ matrix_of(part.pose, part.scale), colour, style.unlit, style.shadow)
        elif self.is_placeholder(placement.key):
            yield Item(self._placeholder, matrix_of(placement.pose), (1, 1, 1, look.opacity), shadow=style.shadow)

    def _new_label(self, text: str) -> Mesh:
        if missing := missing_from(text):
            self._say(f"No font on this system has '{printable(missing, 1)}'. Install one, such as Noto, and restart.")
        return label(text)

    def _label(
        self,
        mesh: Mesh,
        placement: Placement,
        kind: Kind,
        look: Appearance,
        items: list[Item],
        lens: Lens,
        camera: Pose,
    ) -> Item:
        x, y, z = placement.pose.apply(kind.style.offset)
        corners = Batch(items).corners
        if len(corners):
            y = float(corners[..., 1].max())
        elif is_head(placement.key):
            y += ABOVE_HEAD
        distance = max(math.dist((x, y, z), camera.position), 1e-3)
        height = kind.style.label_size or LABEL_SHARE * min(lens.width, lens.height) * distance / lens.fy
        facing_camera = Pose((x, y, z), camera.rotation) @ Pose((0, 0.25 * height * bool(len(corners)), 0))
        return Item((mesh,), matrix_of(facing_camera, height), (1, 1, 1, look.opacity), is_worn=is_head(placement.key))

    def _kind(self, key: str) -> Kind:
        key = HEAD_KEY if is_head(key) else key
        if key not in self._kinds and key in self.scene.objects:
            self._kinds[key] = self._load(key, self.scene.objects[key], False, None)
        return self._kinds.get(key, self._plain)

    def _load(self, key: str, style: ObjectStyle, must_load: bool, before: Kind | None) -> Kind:
        rig = self._models.rig(style.model, must_load) if style.model else None
        if style.model and not rig and before:
            return before
        behaviour = Behaviour(style, rig.clips if rig else ())
        for name in behaviour.unknown_clips:
            known = ", ".join(printable(clip.name) or str(at) for at, clip in enumerate(rig.clips if rig else (), 1))
            self._say(f"[object.{key}]: its model has no clip '{name}'. It has: {known or 'no clips'}.")
        matrix = _placing(style.model if rig else None, style.offset, style.rotation, style.scale)
        if rig and len(corners := Batch([Item(rig.posed()[0], matrix, model_from_meshes=rig.posed()[1])]).corners):
            size = np.ptp(corners.reshape(-1, 3), axis=0).max()
            if size >= SUSPECT_SIZE:
                fix = "If it was meant in centimetres, make its 'scale' 100 times smaller, as in scale = 0.01."
                self._say(f"[object.{key}]: its model is drawn {size:.0f} m across. {fix}")
        return Kind(style, rig, behaviour, matrix)

    def _say(self, text: str) -> None:
        if text not in self._said and len(self._said) < MAX_COMPLAINTS:
            self._said.add(text)
            self._warn(text)


def _fitted(item: Item) -> Item:
    corners = Batch([item]).corners.reshape(-1, 3)
    if not len(corners):
        return item
    scale = 1 / max(np.ptp(corners, axis=0).max(), 1e-9)
    x, y, z = (-scale * corners.mean(axis=0)).tolist()
    return replace(item, anchor_from_model=matrix_of(Pose((x, y, z)), scale))


def _placing(model: str | None, position: Vector, degrees: Vector, scale: Scale) -> Floats:
    matrix = matrix_of(Pose(position, from_degrees(*degrees)), scale)
    return matrix @ matrix_of(OBJECT_FROM_GLTF) if model and model not in PRIMITIVES else matrix


_linear = lru_cache(maxsize=1024)(linear_color)


def _tint(color: Color | None) -> Rgba:
    return _linear(f"#{bytes(color[:3]).hex()}", color[3] / 255) if color else WHITE
