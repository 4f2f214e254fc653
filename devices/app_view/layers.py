"""The types for what an app draws itself: its compressed pictures, their headers, and the decoded layers."""

import math
from dataclasses import dataclass
from enum import IntFlag
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, angle_between
from nreal_observer.devices.media.frames import Sound

StreamKind = Literal["app view", "first-person cast", "observer cast"]
LayerCodec = Literal["h264", "mjpeg"]

HISTORY_NS, MAX_HISTORY_BYTES = 1500 * MILLISECOND, 128 << 20
CUT_METRES, CUT_RADIANS, CUT_TANGENT = 0.3, 0.3, 0.3  # no one camera's pose or field of view changes so much in a frame


class LayerFlags(IntFlag):
    """How a layer was drawn. A request uses only FROM_HEAD."""

    FROM_HEAD = 1  # it is the wearer's own view, and not a spectator's
    LINEAR = 2  # the app blends in linear light
    HAS_DEPTH = 4


class Frustum(NamedTuple):
    """A pinhole field of view, as the tangent of the angle from the optical axis to each edge of the picture."""

    left: float
    right: float
    top: float
    bottom: float

    @staticmethod
    def of(lens: Lens) -> "Frustum":
        """Returns the field of view that a lens would have without its distortion."""
        x, y = lens.cx + 0.5, lens.cy + 0.5
        return Frustum(x / lens.fx, (lens.width - x) / lens.fx, y / lens.fy, (lens.height - y) / lens.fy)

    def lens(self, width: int, height: int) -> Lens:
        """Returns the lens of a picture of this size that fills the frustum. Its pixels need not be square."""
        fx, fy = width / (self.left + self.right), height / (self.top + self.bottom)
        return Lens(width, height, fx, fy, self.left * fx - 0.5, self.top * fy - 0.5)


@dataclass(frozen=True)
class LayerHeader:
    """Says when and from where one layer was drawn. Takes store it, so add a field only with a default."""

    number: int  # it is also drawn into the layer's pixels
    tag: int
    drawn_ns: int  # on the sender's clock
    world_from_camera: Pose  # in the world that the headset was in at that time
    frustum: Frustum
    flags: int = 0  # LayerFlags
    t_ns: int = 0  # the scene time at which it is shown


class EncodedPicture(NamedTuple):
    """One JPEG file or H.264 access unit. A cast's `t_ns` is its scene time, and app view's is that of its arrival."""

    t_ns: int
    codec: LayerCodec
    data: bytes
    is_key: bool


StreamItem = LayerHeader | EncodedPicture | Sound


@dataclass(frozen=True)
class LayerImage:
    """The pixels of one layer. `rgba` is cropped to the part that holds any content, so it may be empty."""

    size: tuple[int, int]  # of the whole layer
    left: int
    top: int
    rgba: Image  # premultiplied. A colour that is brighter than its alpha adds light
    # Coarse, and of the whole layer. It is in metres along the optical axis, and 0 where it is not known.
    depth: NDArray[np.float32] | None = None


@dataclass(frozen=True)
class AppLayer:
    """One picture that an app drew. A cast has no header, as the glasses do not say from where they drew it."""

    t_ns: int
    image: LayerImage
    header: LayerHeader | None = None

    @property
    def is_from_head(self) -> bool:
        return self.header is not None and bool(self.header.flags & LayerFlags.FROM_HEAD)


class LayerHistory:
    """Keeps one sender's recent layers in time order. One thread may add to it while others read `layers`."""

    def __init__(self, sender: int, headset: str, kind: StreamKind) -> None:
        self.sender, self.headset, self.kind = sender, headset, kind
        self.layers: tuple[AppLayer, ...] = ()

    def add(self, layer: AppLayer) -> None:
        """Adds a layer. It replaces those with a later time, which were drawn for poses that were only predicted."""
        kept, size = [layer], layer.image.rgba.nbytes
        for older in reversed(self.layers):
            size += older.image.rgba.nbytes
            if size > MAX_HISTORY_BYTES or (len(kept) > 1 and layer.t_ns - kept[-1].t_ns > HISTORY_NS):
                break
            if older.t_ns < layer.t_ns or older.is_from_head != layer.is_from_head:
                kept.append(older)
        self.layers = tuple(sorted(kept, key=lambda one: one.t_ns))

    def forget_before(self, t_ns: int) -> None:
        """Drops the earlier layers, except the last of each view: the wearer's, and each camera's before a cut."""
        last: list[AppLayer] = []
        for is_from_head in (False, True):
            earlier = [one for one in self.layers if one.t_ns < t_ns and one.is_from_head == is_from_head]
            last += [one for one, after in pairwise(earlier) if not is_from_head and _is_cut(one, after)] + earlier[-1:]
        self.layers = tuple(one for one in self.layers if one.t_ns >= t_ns or any(one is kept for kept in last))


def _is_cut(layer: AppLayer, after: AppLayer) -> bool:
    """Tells whether two layers that follow each other were drawn for different cameras."""
    if not (layer.header and after.header):
        return False
    first, second = layer.header.world_from_camera, after.header.world_from_camera
    return (
        math.dist(first.position, second.position) > CUT_METRES
        or angle_between(first.rotation, second.rotation) > CUT_RADIANS
        or math.dist(layer.header.frustum, after.header.frustum) > CUT_TANGENT
    )
