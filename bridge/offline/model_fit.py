"""Measures an object as its style draws it, and gives a swapped model the size and place of the one it replaces."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
from msgspec import structs

from nreal_observer.bridge.content.meshes import MeshContent
from nreal_observer.bridge.content.model_sizes import bounds_of, scale_for_height
from nreal_observer.bridge.models.model import matrix_of
from nreal_observer.bridge.scene.files import Stamp, stamp_of
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.scene.styles import PRIMITIVES, ObjectStyle, Scale
from nreal_observer.bridge.take.edit import ObjectEdit
from nreal_observer.bridge.world.predictor import Placement
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import ORIGIN, Pose, Vector, from_degrees

PLAUSIBLE_M, USUAL_M = (0.05, 2.0), 0.5  # a model that replaces nothing keeps its longest side only within this range
SAME_UNITS = 2.0  # a model that differs from the old one by less than this factor is taken for a new version of it
CORNERS = np.array(list(product((0, 1), repeat=3)), bool)
ANY_KEY, ANY_LENS = "object", Lens.centred(16, 16, 16)

# A box is an array of its lowest and its highest corner.


@dataclass(frozen=True)
class Measured:
    """A model's box at rest, and the names of its animation clips."""

    box: Floats | None
    clips: tuple[str, ...] = ()


def corners_of(boxes: Floats) -> Floats:
    return np.where(CORNERS, boxes[..., 1:, :], boxes[..., :1, :])


def drawn_box(content: MeshContent, placement: Placement, assets: Mapping[bytes, bytes]) -> Floats | None:
    """Returns the box round everything that is drawn for an object, in the object's own frame."""
    items = content.items([structs.replace(placement, pose=Pose(), state=None)], assets, ANY_LENS, Pose())
    ends = [bounds_of(item) for item in items if item.model]
    return np.array([np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))]) if ends else None


def measure(style: ObjectStyle) -> Measured:
    """Measures a style's model as it is drawn, in the object's frame. It raises UserError for a broken file."""
    if style.model is None:
        return Measured(None)
    stamp = None if style.model in PRIMITIVES else stamp_of(Path(style.model))
    own = _measure_model(style.model, style.rotation, stamp, None if np.isscalar(style.scale) else style.scale)
    if own.box is None:
        return own
    box = own.box * (1 if isinstance(style.scale, tuple) else style.scale)
    return replace(own, box=box * ((style.height and scale_for_height(box, style.height)) or 1) + style.offset)


def styled_uploads(style: ObjectStyle, boxes: Floats) -> Floats:
    """Returns the boxes of an app's own meshes, once a style has scaled, turned and shifted them."""
    matrix = matrix_of(Pose(style.offset, from_degrees(*style.rotation)), style.scale)
    corners = corners_of(boxes) @ matrix[:3, :3].T + matrix[:3, 3]
    return np.stack([corners.min(axis=-2), corners.max(axis=-2)], axis=-2)


def edited_style(style: ObjectStyle, edit: ObjectEdit, uploaded: Floats | None, app_scale: float) -> ObjectStyle:
    """Applies an edit's model, height, clip and hiding.

    `uploaded` is the box of the app's own meshes, if it sent any. `app_scale` is the scale that the app gives the
    object, which applies to a model but is already part of those meshes.
    """
    if edit.hidden:
        return structs.replace(style, visible=False, when=())
    old = measure(style).box
    uploaded = None if uploaded is None or style.model else styled_uploads(style, uploaded)
    if edit.model:
        style = swapped(style, edit.model, old if uploaded is None else uploaded / app_scale)
    if edit.height:
        box, factor = (measure(style).box, app_scale) if style.model else (uploaded, 1.0)
        if box is None or (scale := scale_for_height(box * factor, edit.height)) is None:
            raise UserError("'height' needs a model that is not flat. Choose a model, or remove the height.")
        style = _resized(style, box, scale, _base_of(box))
    return structs.replace(style, clip=edit.clip) if edit.clip else style


def swapped(style: ObjectStyle, model: str, old: Floats | None) -> ObjectStyle:
    """Gives a style another model. That is made as long as the `old` box, and stands where the box stood."""
    style = structs.replace(
        style,
        model=model,
        scale=1.0,
        height=None,
        offset=ORIGIN,
        rotation=ORIGIN,
        color=style.color if model in PRIMITIVES else None,  # it would tint a model's own colours
        clip=None,
    )
    if (box := measure(style).box) is None or not (side := _longest(box)):
        return style
    if old is not None and _longest(old):
        return _resized(style, box, _longest(old) / side, _base_of(old))
    return style if PLAUSIBLE_M[0] <= side <= PLAUSIBLE_M[1] else structs.replace(style, scale=USUAL_M / side)


def with_fitting_scale(before: ObjectStyle, after: ObjectStyle) -> ObjectStyle:
    """Keeps the old model's scale for one that --models has put in its place, unless the size would then be far off."""
    if after.model is None or after.height or after.model == before.model or before.scale == 1:
        return after
    try:
        old, new = measure(before).box, measure(after).box
    except UserError:  # the drawing reports a broken model
        return after
    if old is None or new is None or _longest(old) / SAME_UNITS <= _longest(new) <= _longest(old) * SAME_UNITS:
        return after
    return structs.replace(swapped(after, after.model, old), clip=after.clip, color=after.color)


def _resized(style: ObjectStyle, box: Floats, factor: float, base: Floats) -> ObjectStyle:
    """Scales what is drawn in `box`, and puts the middle of its underside at `base`."""
    x, y, z = (base - factor * (_base_of(box) - style.offset)).tolist()
    if style.height:
        return structs.replace(style, height=style.height * factor, offset=(x, y, z))
    own = style.scale
    scale = (own[0] * factor, own[1] * factor, own[2] * factor) if isinstance(own, tuple) else own * factor
    return structs.replace(style, scale=scale, offset=(x, y, z))


def _base_of(box: Floats) -> Floats:
    return np.array([box[:, 0].mean(), box[0, 1], box[:, 2].mean()])


def _longest(box: Floats) -> float:
    return float(np.ptp(box, axis=0).max())


@lru_cache(maxsize=256)
def _measure_model(model: str, rotation: Vector, stamp: Stamp, uneven_scale: Scale | None) -> Measured:
    """`stamp` is only there so that a file which has changed is read again."""
    style = ObjectStyle(model=model, rotation=rotation, scale=uneven_scale or 1.0, clip="none")
    content = MeshContent(Scene(objects={ANY_KEY: style}), lambda _: None)
    clips = tuple(clip for summary in content.summaries() for clip in summary.clips)
    return Measured(drawn_box(content, Placement(ANY_KEY, Pose()), {}), clips)
