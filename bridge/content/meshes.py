"""Decides which meshes to draw for each object: those that the scene file names, or else those that its app sent."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import structs

from nreal_observer.bridge.content.appearance import Appearance, Behaviour
from nreal_observer.bridge.content.background_loader import BackgroundLoader
from nreal_observer.bridge.content.hands import Hands
from nreal_observer.bridge.content.label_layout import LabelLayout, WantedLabel
from nreal_observer.bridge.content.model_cache import ModelCache
from nreal_observer.bridge.content.model_sizes import bounds_of, encloses, scale_for_height, size_warning
from nreal_observer.bridge.content.motion import Later, with_velocities
from nreal_observer.bridge.content.uploads import UploadCache
from nreal_observer.bridge.graphics.draw_list import DrawList
from nreal_observer.bridge.graphics.shadows import Room
from nreal_observer.bridge.models import props
from nreal_observer.bridge.models.labels import label
from nreal_observer.bridge.models.model import WHITE, Item, Rgba, linear_color, matrix_of
from nreal_observer.bridge.models.rig import Rig
from nreal_observer.bridge.scene.model_summary import ModelSummary
from nreal_observer.bridge.scene.reader import HEAD_KEY, Scene, is_head
from nreal_observer.bridge.scene.styles import PRIMITIVES, ObjectStyle, Scale
from nreal_observer.bridge.world.predictor import Placement
from nreal_observer.bridge.world.state import UNIT_SCALE
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.geometry.axes import OBJECT_FROM_GLTF
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import ORIGIN, Pose, Vector, from_degrees
from nreal_observer.devices.shim.batches import Color, Surface, is_input

PRIMITIVE_COLOR = "#5aa9ff"
MAX_WARNINGS, MAX_UNCHANGING = 200, 5000
HALF_CLEAR = 0.009  # in linear light; a part that is darker, and whose black is clear, is under half opaque


@dataclass(frozen=True, eq=False)
class ObjectKind:
    """What all the objects of one key share."""

    style: ObjectStyle
    rig: Rig | None
    behaviour: Behaviour
    object_from_model: Floats
    bounds: Floats  # the lowest and the highest corner of its model at rest, in the object's frame

    @property
    def size(self) -> Floats:
        return np.asarray(self.bounds[1] - self.bounds[0])

    @property
    def has_file(self) -> bool:
        return self.rig is not None and self.style.model not in PRIMITIVES

    @property
    def clip_names(self) -> tuple[str, ...]:
        clips = self.rig.clips if self.rig else ()
        return tuple(printable(clip.name) or str(number) for number, clip in enumerate(clips, 1))


class _Shown(NamedTuple):
    """What one object adds to a picture."""

    items: list[Item]
    label: WantedLabel | None = None


def _with_text_of(now: _Shown, later: _Shown) -> _Shown:
    """Returns an object's later look with its present label. A text of another width would be taken for motion."""
    if now.label and later.label:
        return _Shown(later.items, replace(later.label, text=now.label.text))
    return now if now.label or later.label else later


def _without_model(style: ObjectStyle) -> ObjectKind:
    return ObjectKind(style, None, Behaviour(style, ()), np.eye(4), np.zeros((2, 3)))


UNLISTED, LOADING = _without_model(ObjectStyle()), _without_model(ObjectStyle(visible=False))


class MeshContent:
    """Turns the placements of a frame into items to render.

    The models that the scene file names are read at the start, so that a broken one is found before the shoot. A model
    that was picked up by its name is read when its object first appears. With a `loader`, such a model or an upload is
    left out until another thread has read it. Without one, the frame waits, so that every run draws the same.
    """

    def __init__(self, scene: Scene, warn: Callable[[str], None], loader: BackgroundLoader | None = None) -> None:
        self._warn = warn
        self.hides_glasses = True  # whether a wearer who faces away hides their own glasses and view cone
        self._warned: set[str] = set()
        self._uploads, self._models, self._hands = UploadCache(warn, loader), ModelCache(warn, loader), Hands()
        self._placeholder, self._glasses, self._cone = props.placeholder(), props.glasses(), props.view_cone()
        self._kinds: dict[str, ObjectKind] = {}
        self._named_for_size: set[str] = set()  # keys
        # By id: what the look of an object that changes only with its placement depended on, and that look.
        self._unchanging: BoundedDict[int, tuple[object, _Shown]] = BoundedDict(MAX_UNCHANGING)
        self._labels = LabelLayout(self._warn_once)
        self.set_scene(scene, must_load=True)

    def preload(self, scene: Scene) -> None:
        """Reads the models that `set_scene` needs, so that it need not wait for them. Another thread may call it."""
        unused = scene.picked_up.difference(self._kinds.copy())
        in_use = [style.model for key, style in scene.objects.items() if key not in unused]
        for name in filter(None, [*in_use, *(piece.model for piece in scene.furniture)]):
            self._models.rig(name)

    def set_scene(self, scene: Scene, must_load: bool = False) -> None:
        """Changes the scene. A broken model raises UserError with `must_load`, and otherwise gives a warning."""
        self.scene, previous, self._kinds = scene, self._kinds, {}
        self._named_for_size.clear()
        self._unchanging.clear()
        for key, style in scene.objects.items():
            if key in previous or key not in scene.picked_up:
                self._kinds[key] = self._load(key, style, must_load, previous.get(key))
        furniture = []
        for piece in scene.furniture:
            if rig := self._models.rig(piece.model, must_load):
                meshes, model_from_meshes = rig.posed()
                scale = tuple(np.multiply(piece.scale, piece.size or (1, 1, 1)))
                matrix = _model_matrix(piece.model, piece.position, piece.rotation, scale)
                surfaces = [at for at, mesh in enumerate(meshes) if mesh.has_faces]
                if len(surfaces) < len(meshes):
                    name = printable(Path(piece.model).name)
                    self._warn_once(f"[[furniture]]: the points and lines of {name} hide nothing. Use a mesh.")
                own = None if model_from_meshes is None else model_from_meshes[surfaces]
                furniture.append(Item(tuple(meshes[at] for at in surfaces), matrix, model_from_meshes=own))
        self.room = Room(scene.floor, furniture)
        self._models.keep_only({*PRIMITIVES, *map(str, scene.model_files())})

    def is_placeholder(self, key: str) -> bool:
        """Tells whether an object of this key is drawn as a placeholder, unless its app uploads meshes."""
        kind = self._kind(key)
        return not (kind.rig or is_head(key) or is_input(key)) and "transform" in kind.style.fields

    def summaries(self) -> list[ModelSummary]:
        """Describes each model file that has been read for an object. Another thread may call it."""
        return [
            ModelSummary(key, Path(str(kind.style.model)).name, tuple(kind.size.tolist()), kind.clip_names)
            for key, kind in self._kinds.copy().items()
            if kind.has_file
        ]

    def broken_models(self) -> list[tuple[str, str]]:
        """Returns each key whose model file cannot be read, with the reason. Another thread may call it."""
        problems = {key: self._models.problem(style.model) for key, style in self.scene.objects.items()}
        return [(key, problem) for key, problem in problems.items() if problem]

    def check_camera(self, placements: Sequence[Placement], eye: Vector) -> None:
        """Warns of each model that has the camera inside it, from where its faces cannot be seen."""
        for placement in placements:
            kind = self._kinds.get(key := placement.key, UNLISTED)
            if not kind.has_file or kind.style.height or is_head(key) or key in self._named_for_size:
                continue
            is_inside = encloses(kind.bounds, matrix_of(placement.pose, placement.scale), eye)
            if is_inside and kind.behaviour.at(placement.state, placement.flags).visible:
                self._check_size(key, kind, np.abs(kind.size * placement.scale).max(), encloses_camera=True)

    def warm_up_items(self) -> list[Item]:
        """Returns each model in use and the props, each at the origin and a metre across."""
        rigs = [(kind.rig.posed(), kind.style) for kind in self._kinds.values() if kind.rig]
        items = [Item(meshes, np.eye(4), WHITE, style.unlit, style.shadow, at) for (meshes, at), style in rigs]
        items += [Item(model, np.eye(4), shadow=True) for model in (self._placeholder, self._glasses)]
        return [_fit_to_unit_box(item) for item in (*items, Item(label("x").model, np.eye(4)))]

    def items(
        self,
        placements: Sequence[Placement],
        assets: Mapping[bytes, bytes],
        lens: Lens,
        anchor_from_camera: Pose,
        later: Later | None = None,
    ) -> list[Item]:
        """Returns everything to draw for the placements. Labels face the given camera. `later` adds velocities."""

        def grouped(shown: Sequence[_Shown], placed: Sequence[Placement]) -> list[list[Item]]:
            labels = self._labels.items([one.label for one in shown if one.label], lens, anchor_from_camera)
            return [*[one.items for one in shown], list(self._hands.items(placed, self.scene.input)), labels]

        now = [self._shown(one, assets) for one in placements]
        if later is None:
            return list(chain.from_iterable(grouped(now, placements)))
        moved = [later.placements.get(one.id, one) for one in placements]
        then = [_with_text_of(shown, self._shown(one, assets)) for shown, one in zip(now, moved, strict=True)]
        pairs = zip(grouped(now, placements), grouped(then, moved), strict=True)
        return [item for pair in pairs for item in with_velocities(*pair, later.seconds)]

    def _shown(self, placement: Placement, assets: Mapping[bytes, bytes]) -> _Shown:
        kind = self._kind(placement.key)
        if not kind.behaviour.is_constant or placement.parts is not None or is_head(placement.key):
            return self._new_shown(placement, kind, assets)
        basis = (kind, placement.key, placement.pose, placement.scale, placement.color, placement.opacity)
        if (known := self._unchanging.get(placement.id)) is None or known[0] != basis:
            known = self._unchanging[placement.id] = (basis, self._new_shown(placement, kind, assets))
        return known[1]

    def _new_shown(self, placement: Placement, kind: ObjectKind, assets: Mapping[bytes, bytes]) -> _Shown:
        appearance, is_worn = kind.behaviour.at(placement.state, placement.flags), is_head(placement.key)
        if not appearance.visible:
            return _Shown([])
        appearance.opacity *= placement.opacity
        items, wanted = list(self._items_of(placement, kind, appearance, assets)), None
        shows_key = appearance.label is None and items and items[0].model is self._placeholder
        if text := placement.key if shows_key else appearance.label:
            origin, height = placement.pose.apply(kind.style.offset), kind.style.label_size or 0
            wanted = WantedLabel(text, origin, items, height, appearance.opacity, is_worn)
        return _Shown([*items, *self._head_props(placement, switch=True)] if is_worn else items, wanted)

    def aids(self, placements: Sequence[Placement]) -> Iterator[Item]:
        """Yields the glasses and view cones that the scene neither asks for nor switches off."""
        for placement in placements:
            if is_head(placement.key) and self._kind(HEAD_KEY).behaviour.at(placement.state, placement.flags).visible:
                yield from self._head_props(placement, switch=None)

    def _head_props(self, head: Placement, switch: bool | None) -> Iterator[Item]:
        """Yields the glasses and the view cone, each only if its key under [head] has the value `switch`."""
        style, has_model = self.scene.head, self._kind(HEAD_KEY).rig is not None
        if meshes := self._glasses * (style.glasses is switch and not has_model) + self._cone * (style.cone is switch):
            yield Item(meshes, matrix_of(head.pose), (1, 1, 1, head.opacity), is_worn=not self.hides_glasses)

    def _items_of(
        self, placement: Placement, kind: ObjectKind, appearance: Appearance, assets: Mapping[bytes, bytes]
    ) -> Iterator[Item]:
        style, scale = kind.style, reduce(_times, appearance.scales, UNIT_SCALE)
        tint = (*_linear(appearance.color or "#fff")[:3], appearance.opacity)
        if kind.rig:
            if appearance.color is None and style.model in PRIMITIVES:
                color = _tint(placement.color) if placement.color else _linear(PRIMITIVE_COLOR)
                tint = (*color[:3], appearance.opacity)
            meshes, model_from_meshes = kind.rig.posed(appearance.playing)
            matrix = matrix_of(placement.pose, _times(scale, placement.scale)) @ kind.object_from_model
            is_worn = is_head(placement.key)
            yield Item(meshes, matrix, tint, style.unlit, style.shadow and not is_worn, model_from_meshes, is_worn)
        elif placement.parts is not None:
            matrix = matrix_of(placement.pose, scale) @ kind.object_from_model
            for part in placement.parts:
                assert part.look
                own = _tint(part.color)
                alpha = appearance.opacity * (own[3] if part.look.surface & Surface.BLENDED else 1)
                model = self._uploads.model(part.key, part.look, assets)
                colour = (*(tint if appearance.color else own)[:3], alpha)
                casts_shadow = style.shadow and _hides_the_room(part.look.surface, colour)
                yield Item(model, matrix @ matrix_of(part.pose, part.scale), colour, style.unlit, casts_shadow)
        elif self.is_placeholder(placement.key):
            yield Item(self._placeholder, matrix_of(placement.pose), (1, 1, 1, appearance.opacity), shadow=style.shadow)

    def _kind(self, key: str) -> ObjectKind:
        key = HEAD_KEY if is_head(key) else key
        if key not in self._kinds and (style := self.scene.objects.get(key)):
            if style.model and not self._models.request(style.model):
                return LOADING
            self._kinds[key] = self._load(key, style, must_load=False, previous=None)
        return self._kinds.get(key, UNLISTED)

    def _load(self, key: str, style: ObjectStyle, must_load: bool, previous: ObjectKind | None) -> ObjectKind:
        rig = self._models.rig(style.model, must_load) if style.model else None
        if style.model and not rig and previous:
            return previous
        matrix = _model_matrix(style.model if rig else None, ORIGIN, style.rotation, style.scale)
        meshes, model_from_meshes = rig.posed() if rig else ((), None)
        bounds = bounds_of(Item(meshes, matrix, model_from_meshes=model_from_meshes))
        scale = scale_for_height(bounds, style.height) if style.height else 1.0
        if scale is None and (meshes or not style.model):
            cause = "its model is flat" if meshes else "it has no model file or primitive"
            self._warn_once(f"[object.{key}]: {cause}, so 'height' cannot size it. Use 'scale'.")
        object_from_model = matrix_of(Pose(style.offset), scale or 1.0) @ matrix
        behaviour = Behaviour(style, rig.clips if rig else ())
        kind = ObjectKind(style, rig, behaviour, object_from_model, bounds * (scale or 1.0) + style.offset)
        for name in behaviour.unknown_clips:
            known = ", ".join(kind.clip_names)
            self._warn_once(f"[object.{key}]: its model has no clip '{name}'. It has: {known or 'no clips'}.")
        if meshes and not style.height and (kind.has_file or kind.size.max() > 1):
            self._check_size(key, kind, kind.size.max(), encloses_camera=False)
        return kind

    def _check_size(self, key: str, kind: ObjectKind, across: float, *, encloses_camera: bool) -> None:
        if text := size_warning(key, str(kind.style.model), across, encloses_camera=encloses_camera):
            self._named_for_size.add(key)
            self._warn_once(text)

    def _warn_once(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(text)
            self._warn(text)


def _hides_the_room(surface: int, colour: Rgba) -> bool:
    return not (surface & Surface.ADDITIVE or (surface & Surface.BLACK_IS_CLEAR and max(colour[:3]) < HALF_CLEAR))


def _times(scale: Vector, factor: Scale) -> Vector:
    x, y, z = factor if isinstance(factor, tuple) else (factor, factor, factor)
    return scale[0] * x, scale[1] * y, scale[2] * z


def _fit_to_unit_box(item: Item) -> Item:
    corners = DrawList([item]).corners.reshape(-1, 3)
    if not len(corners):
        return item
    scale = 1 / max(np.ptp(corners, axis=0).max(), 1e-9)
    x, y, z = (-scale * corners.mean(axis=0)).tolist()
    return structs.replace(item, anchor_from_model=matrix_of(Pose((x, y, z)), scale))


def _model_matrix(model: str | None, position: Vector, degrees: Vector, scale: Scale) -> Floats:
    matrix = matrix_of(Pose(position, from_degrees(*degrees)), scale)
    return matrix @ matrix_of(OBJECT_FROM_GLTF) if model and model not in PRIMITIVES else matrix


_linear = lru_cache(maxsize=1024)(linear_color)


def _tint(color: Color | None) -> Rgba:
    return _linear(f"#{bytes(color[:3]).hex()}", color[3] / 255) if color else WHITE
