"""The content source that shows the pixels which apps draw themselves, and meshes wherever there are none."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import cv2
import numpy as np

from nreal_observer.bridge.content.mesh_source import MeshSource
from nreal_observer.bridge.content.source import ContentView, PreparedContent
from nreal_observer.bridge.graphics.drawing import Drawing
from nreal_observer.bridge.graphics.light import PaperWhite
from nreal_observer.bridge.graphics.reprojection import ReprojectedLayer, reproject
from nreal_observer.bridge.graphics.shutter import Shutter
from nreal_observer.bridge.graphics.view import PinholeView
from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Layer, Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.look.camera_look import FrameLook
from nreal_observer.bridge.models.model import matrix_of
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.world.predictor import WorldSample
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.axes import OPENCV_FROM_CAMERA
from nreal_observer.calibration.geometry.pose import Pose, rotate
from nreal_observer.calibration.markers.pnp import Location
from nreal_observer.devices.app_view.layers import AppLayer, Frustum, LayerHistory, LayerImage, StreamKind

MAX_AGE_NS = 600 * MILLISECOND  # a layer stands in for later ones for this long, and then the meshes fade in
MAX_CAST_AGE_NS = 3 * SECOND  # a cast has no meshes to fall back to, and after a loss it must wait for a key frame
FADE_NS = 300 * MILLISECOND
MAX_BASELINE = 0.6  # metres between the layer's camera and the frame's. From farther away, reprojection tears
MIN_COVERAGE = 2 / 3  # the share of the picture that a layer's field of view must hold
IN_FRONT_OF_WEARER = (0.0, 0.0, -0.7)  # where content with no depth is taken to be, from the head
MIN_ASSUMED_DEPTH = 0.4


class ViewRequester(Protocol):
    """Asks the apps for one camera's layers. Only the live picture has one."""

    @property
    def is_on_air(self) -> bool: ...

    def request(self, scene_ns: int, size: tuple[int, int], location: Location) -> None: ...

    def delay_for(self, scene_ns: int) -> int: ...


class AppViewSource:
    """A `ContentSource` for one camera. It uses any layer that was drawn near a frame's time and pose."""

    def __init__(
        self,
        meshes: MeshSource,
        world: WorldState,
        histories: Callable[[], Sequence[LayerHistory]],
        *,
        requester: ViewRequester | None = None,
        nudges: Mapping[str, Pose] | None = None,
        on_fallback: Callable[[str], None] = lambda _: None,
    ) -> None:
        """`on_fallback` gets a headset's name when its meshes have taken the place of its layers."""
        self._on_fallback = on_fallback
        self.shares: dict[str, float] = {}  # by headset: 1 if the last frame showed its layer, and 0 for its meshes
        self.lacks_wearer_layer = False  # the last wearer's view showed meshes, although an app draws itself
        self._was_on_air = False
        self._meshes, self._world, self._histories = meshes, world, histories
        self._requester = requester
        self._nudges = nudges or {}
        self._last_ns = 0

    def request(self, scene_ns: int, size: tuple[int, int], location: Location) -> None:
        if self._requester:
            self._requester.request(scene_ns, size, location)

    def delay_for(self, scene_ns: int) -> int:
        return self._requester.delay_for(scene_ns) if self._requester else 0

    def measure_light(self, rgb: Image, scene_ns: int, paper: PaperWhite | None) -> None:
        self._meshes.measure_light(rgb, scene_ns, paper)

    def prepare(self, view: ContentView) -> PreparedContent:
        chosen = list(self._choose_layers(view))
        if not chosen:
            return self._meshes.prepare(view)
        # Each is at full strength for half of a fade, so that an object that is in both never turns translucent.
        meshes = self._meshes.prepare(view, {headset: min(2 - 2 * self.shares[headset], 1) for headset, *_ in chosen})
        pinhole = self._meshes.view_of(view.located)
        shutter = Shutter.of(view.look, pinhole)
        placed = [
            (layer, min(2 * self.shares[headset], 1) * view.located.opacity)
            for headset, drawn, anchor_from_layer in chosen
            if (layer := _reprojected(drawn, anchor_from_layer, pinhole, _assumed_place(view.world, headset), shutter))
        ]
        areas = [*filter(None, [meshes.area]), *(layer.area for layer, _ in placed)]
        return PreparedContent(
            Rectangle.around(areas) if areas else None, partial(self._draw, meshes, placed, view.look)
        )

    def draw_overlay(self, world: WorldSample, size: tuple[int, int]) -> Drawing | None:
        layers = [
            Layer(Rectangle(0, 0, *size), np.asarray(cv2.resize(layer.image.rgba, size), np.uint8))
            for history in self._present("observer cast", world)
            if (layer := _nearest(history.layers, world.t_ns, MAX_CAST_AGE_NS))
        ]
        return Drawing(size, layers) if layers else None

    def draw_aids(self, view: ContentView) -> Drawing | None:
        return self._meshes.draw_aids(view)

    def draw_wearer_view(self, world: WorldSample, size: tuple[int, int], quality: Quality) -> Image | None:
        self.lacks_wearer_layer = False
        for history in self._present("first-person cast", world):
            if cast := _nearest(history.layers, world.t_ns, MAX_CAST_AGE_NS):
                return _on_black(cast.image, size, cast.image.size[0] / cast.image.size[1])
        for history in self._present("app view", world):
            own = [layer for layer in history.layers if layer.is_from_head]
            if (layer := _nearest(own, world.t_ns, MAX_AGE_NS)) and layer.header:
                left, right, top, bottom = layer.header.frustum
                return _on_black(layer.image, size, (left + right) / (top + bottom))
        self.lacks_wearer_layer = any(self._present("app view", world))
        return self._meshes.draw_wearer_view(world, size, quality)

    def preload(self, scene: Scene) -> None:
        self._meshes.preload(scene)

    def set_scene(self, scene: Scene) -> None:
        self._meshes.set_scene(scene)

    def _present(self, kind: StreamKind, world: WorldSample) -> Iterator[LayerHistory]:
        """Yields the layers of the senders of one kind that were on air at this sample's time, and belong in it."""
        for history in self._histories():
            stream = self._world.streams.get(history.sender)
            is_wanted = history.kind == kind and world.headset in (None, history.headset)
            if is_wanted and stream and stream.joined_ns <= world.t_ns < (stream.left_ns or math.inf):
                yield history

    def _choose_layers(self, view: ContentView) -> Iterator[tuple[str, AppLayer, Pose]]:
        """Yields each headset's layer for a frame, with its camera's pose, and moves the fades on."""
        scene_ns, before, self.shares = view.scene_ns, self.shares, {}
        # The first frame, and one after a cut or a pause, has no earlier picture to fade from.
        is_on_air = self._requester is None or self._requester.is_on_air
        goes_on = is_on_air and self._was_on_air
        step = abs(scene_ns - self._last_ns) / FADE_NS if goes_on else math.inf
        self._last_ns, self._was_on_air = scene_ns, is_on_air
        for history in self._present("app view", view.world):
            layers = sorted(history.layers, key=lambda layer: abs(layer.t_ns - scene_ns))
            posed = ((layer, self._usable_pose(history, layer, view)) for layer in layers)
            layer, pose = next(((layer, pose) for layer, pose in posed if pose), (None, None))
            share = 0.0
            if layer and pose:
                wanted = 1 - max(abs(layer.t_ns - scene_ns) - MAX_AGE_NS, 0) / FADE_NS
                share = max(min(wanted, before.get(history.headset, 0) + step), 0)
            self.shares[history.headset] = share
            if layer and pose and share:
                yield history.headset, layer, pose
            elif goes_on and step < 1 and before.get(history.headset):
                self._on_fallback(history.headset)

    def _usable_pose(self, history: LayerHistory, layer: AppLayer, view: ContentView) -> Pose | None:
        """Returns `anchor_from_camera` for a layer, unless it was drawn for too different a view."""
        header, located = layer.header, view.located
        if header is None or layer.is_from_head or abs(layer.t_ns - view.scene_ns) > MAX_AGE_NS + FADE_NS:
            return None
        if (anchor_from_world := self._world.alignment_of(history.sender, header.drawn_ns, view.scene_ns)) is None:
            return None
        pose = self._nudges.get(history.headset, Pose()) @ anchor_from_world @ header.world_from_camera
        layer_from_camera = pose.inverse() @ located.anchor_from_camera
        is_near = math.hypot(*layer_from_camera.position) < MAX_BASELINE
        covered = _coverage(Frustum.of(located.lens), header.frustum, layer_from_camera)
        return pose if is_near and covered >= MIN_COVERAGE else None

    def _draw(
        self,
        meshes: PreparedContent,
        placed: list[tuple[ReprojectedLayer, float]],
        look: FrameLook | None,
        people: Sequence[Cutout],
    ) -> Drawing:
        drawing, layers = meshes.draw(people), []
        for reprojected, opacity in sorted(placed, key=lambda pair: -pair[0].distance):
            for layer in reprojected.draw(people, self._meshes.furniture_depth(reprojected.view, reprojected.lowest)):
                self._meshes.match_white(layer)
                if look:
                    layer = look.finish(layer, reprojected.view.picture, reprojected.own_variance)
                if self._meshes.is_hologram:
                    layer.rgba[..., 3] = 0
                if opacity < 1:
                    layer.rgba[:] = cv2.convertScaleAbs(layer.rgba, alpha=max(opacity, 0))
                layers.append(layer)
        return replace(drawing, layers=[*drawing.layers, *layers])


def _nearest(layers: Sequence[AppLayer], t_ns: int, max_age_ns: int) -> AppLayer | None:
    """Returns the layer whose time is nearest. In a gap, the earlier layer holds until the later one is due."""
    due = [layer for layer in layers if layer.t_ns < t_ns + 100 * MILLISECOND] or layers
    layer = min(due, key=lambda layer: abs(layer.t_ns - t_ns), default=None)
    return layer if layer and -MAX_AGE_NS < t_ns - layer.t_ns < max_age_ns else None


def _coverage(wanted: Frustum, drawn: Frustum, layer_from_camera: Pose) -> float:
    """Returns the share of nine rays across a picture that a layer's field of view holds."""
    rays = [
        rotate(layer_from_camera.rotation, (0.7 * x, 0.7 * y, -1.0))
        for x in (-wanted.left, 0, wanted.right)
        for y in (-wanted.bottom, 0, wanted.top)
    ]
    inside = (z < 0 and -drawn.left < x / -z < drawn.right and -drawn.bottom < y / -z < drawn.top for x, y, z in rays)
    return sum(inside) / len(rays)


def _assumed_place(world: WorldSample, headset: str) -> Pose:
    """Text and particles have no depth. They are most often in front of the wearer, and otherwise at the anchor."""
    head = next((head for head in world.heads if head.headset == headset), None)
    return Pose(head.pose.apply(IN_FRONT_OF_WEARER)) if head else Pose()


def _reprojected(
    layer: AppLayer, anchor_from_layer: Pose, view: PinholeView, place: Pose, shutter: Shutter | None
) -> ReprojectedLayer | None:
    assert layer.header
    camera_from_layer = view.matrix @ matrix_of(anchor_from_layer @ OPENCV_FROM_CAMERA)
    depth = max(-(anchor_from_layer.inverse() @ place).position[2], MIN_ASSUMED_DEPTH)
    return reproject(
        layer.image,
        layer.header.frustum.lens(*layer.image.size),
        camera_from_layer,
        view,
        assumed_depth=depth,
        shutter=shutter,
    )


def _on_black(image: LayerImage, size: tuple[int, int], aspect: float) -> Image:
    """Fits a layer, whose picture has this true aspect ratio, into a black picture."""
    whole = np.zeros((*image.size[::-1], 3), np.uint8)
    height, width = image.rgba.shape[:2]
    if image.rgba.size:
        whole[image.top : image.top + height, image.left : image.left + width] = cv2.cvtColor(
            image.rgba, cv2.COLOR_RGBA2RGB
        )
    width, height = max(min(size[0], round(size[1] * aspect)), 1), max(min(size[1], round(size[0] / aspect)), 1)
    method = cv2.INTER_AREA if 2 * width <= image.size[0] else cv2.INTER_LINEAR
    rgb, left, top = np.zeros((*size[::-1], 3), np.uint8), (size[0] - width) // 2, (size[1] - height) // 2
    rgb[top : top + height, left : left + width] = cv2.resize(whole, (width, height), interpolation=method)
    return rgb
