"""Places each object's label above it, facing the camera."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nreal_observer.bridge.graphics.draw_list import DrawList
from nreal_observer.bridge.models.fonts import missing_letters
from nreal_observer.bridge.models.labels import Label, in_one_atlas, label
from nreal_observer.bridge.models.model import Item, matrix_of
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, Vector

LABEL_SHARE = 1 / 26  # a label's height, as a fraction of the picture's shorter side, at any distance
ABOVE_HEAD = 0.17  # metres from the eyes to a head's label
GAP = 0.25  # between an object's top and its label, as a share of a line's height
MIN_FOR_ATLAS = 32  # labels. Fewer cost little, even with a draw call each


@dataclass(frozen=True, eq=False, slots=True)
class WantedLabel:
    """The text that one object shows, and what its place depends on."""

    text: str
    origin: Vector  # the object's, in the anchor frame
    items: Sequence[Item]  # it stands above these
    height: float  # of a line, in metres; 0 for the usual size in the picture
    opacity: float
    is_worn: bool


class LabelLayout:
    """Makes the items of a picture's labels. They are placed together, as there may be hundreds."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._atlas: dict[str, Label] = {}
        self._left_over: set[str] = set()  # the texts for which it had no room
        self._single: dict[str, Label] = {}  # the last picture's others, which may be more than `label` caches
        self._tops: dict[WantedLabel, float] = {}  # the last picture's. An object at rest gives the same label again

    def items(self, wanted: Sequence[WantedLabel], lens: Lens, anchor_from_camera: Pose) -> list[Item]:
        if not wanted:
            return []
        labels = self._labels_for([one.text for one in wanted])
        places, tops = np.array([one.origin for one in wanted]), self._tops_for(wanted)
        heights, is_worn = np.array([one.height for one in wanted]), np.array([one.is_worn for one in wanted])
        has_top = np.isfinite(tops)
        places[:, 1] = np.where(has_top, tops, places[:, 1] + ABOVE_HEAD * is_worn)
        distances = np.linalg.norm(places - anchor_from_camera.position, axis=1).clip(1e-3)
        sizes = np.where(heights, heights, LABEL_SHARE * min(lens.width, lens.height) * distances / lens.fy)
        matrices = np.repeat(matrix_of(anchor_from_camera)[None], len(wanted), axis=0)
        matrices[:, :3, :3] *= sizes[:, None, None]
        matrices[:, :3, 3] = places + GAP * has_top[:, None] * matrices[:, :3, 1]
        matrices[:, :3, :2] *= np.array([one.size for one in labels])[:, None]
        return [
            Item(drawn.model, matrix, (1, 1, 1, one.opacity), is_worn=one.is_worn, uv_area=drawn.uv_area)
            for one, drawn, matrix in zip(wanted, labels, matrices, strict=True)
        ]

    def _tops_for(self, wanted: Sequence[WantedLabel]) -> Floats:
        known = self._tops
        if new := [one for one in wanted if one not in known]:
            known.update(zip(new, _tops_of(new).tolist(), strict=True))
        self._tops = {one: known[one] for one in wanted}
        return np.array([known[one] for one in wanted])

    def _labels_for(self, texts: Sequence[str]) -> list[Label]:
        """An atlas is slow to make. So a new one needs many more labels, and not those whose text keeps changing."""
        atlas, before = self._atlas, self._single
        single = self._single = {text: before.get(text) or self._new_label(text) for text in texts if text not in atlas}
        labels = {text: atlas.get(text) or single[text] for text in texts}
        lasting = (single.keys() & before.keys() if atlas else single.keys()) - self._left_over
        if len(lasting) >= max(MIN_FOR_ATLAS, len(atlas) / 4):
            self._atlas = in_one_atlas(labels)
            self._left_over = labels.keys() - self._atlas.keys()
            labels |= self._atlas
        return [labels[text] for text in texts]

    def _new_label(self, text: str) -> Label:
        if missing := missing_letters(text):
            self._warn(f"No font on this system has '{printable(missing, 1)}'. Install one, such as Noto, and restart.")
        return label(text)


def _tops_of(wanted: Sequence[WantedLabel]) -> Floats:
    """Returns the height of the highest corner of each label's items, or minus infinity if none is visible."""
    draw_list, tops = DrawList([item for one in wanted for item in one.items]), np.full(len(wanted), -np.inf)
    owners = np.repeat(np.arange(len(wanted)), [len(one.items) for one in wanted])
    np.maximum.at(tops, owners[draw_list.item_numbers], draw_list.highs[:, 1])
    return tops
