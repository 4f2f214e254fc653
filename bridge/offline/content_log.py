"""Notes where each object is through a take, before any edit. A crop is planned from it without drawing a frame."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import Struct
from scipy.spatial.transform import Rotation

from nreal_observer.bridge.content.appearance import Behaviour
from nreal_observer.bridge.content.meshes import MeshContent
from nreal_observer.bridge.offline.cache import cached, file_stamps, key_of
from nreal_observer.bridge.offline.model_fit import drawn_box
from nreal_observer.bridge.scene.reader import Scene, style_key
from nreal_observer.bridge.scene.styles import ObjectStyle
from nreal_observer.bridge.take.app_streams import LayerReplay
from nreal_observer.bridge.take.folder import app_layers_name
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import AppStream
from nreal_observer.bridge.take.replay import Replay
from nreal_observer.bridge.world.predictor import Placement, WorldPredictor
from nreal_observer.calibration.base.arrays import Floats, Ints
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.pose import Pose, Vector
from nreal_observer.devices.app_view.layers import AppLayer
from nreal_observer.devices.shim.batches import is_input

STEP_NS = SECOND // 10
OBJECTS_PER_STEP = 20  # with more, the steps are longer, which bounds the time and the memory
MEASURE_UPLOADS_EVERY_NS = SECOND
USUAL_DEPTH_M = 1.5  # of an app's picture that has no depth
NO_BOX = np.full((2, 3), np.nan)
PROGRESS_STEP = "Following the action"


@dataclass(frozen=True)
class Track:
    """One object at the steps in which it is visible. With no key, it is all that an app drew itself."""

    key: str | None
    headset: str
    steps: Ints
    positions: Floats
    rotations: Floats  # 3 by 3
    app_scales: Floats  # the app's own, which apply to a model
    rule_scales: Floats  # those of the scene's rules and fields
    boxes: Floats  # of the app's own meshes or picture, in the object's frame; NaN if there are none


@dataclass(frozen=True)
class ContentLog:
    """The tracks of a take's objects, and the scene time of each of their steps."""

    times_ns: Ints
    tracks: list[Track]

    def upload_of(self, key: str) -> tuple[Floats | None, float]:
        """Returns the usual box of a key's uploaded meshes, and the usual scale that its app gives it."""
        tracks = [track for track in self.tracks if track.key == key]
        boxes = np.concatenate([NO_BOX[None], *(track.boxes for track in tracks)])
        boxes = boxes[np.isfinite(boxes).all(axis=(1, 2))]
        scales = np.concatenate([[], *(np.abs(track.app_scales[:, 1]) for track in tracks)])
        scales = scales[scales > 0]
        return np.median(boxes, axis=0) if len(boxes) else None, float(np.median(scales)) if len(scales) else 1.0


class _Picture(Struct, frozen=True, array_like=True):
    """The part of an app's picture that holds content, as a flat box before the camera that it was drawn for."""

    drawn_ns: int
    world_from_camera: Pose
    box: tuple[Vector, Vector]


_Row = tuple[int, Pose, Vector, Floats, Floats]


def log_content(
    take: Take,
    replay: Replay,
    scene_at: Callable[[int], Scene],
    span: tuple[int, int],
    progress: Callable[[str, float], None],
) -> ContentLog:
    """Samples a new replay through a span of scene time. The steps do not depend on where the span starts."""
    times_ns = np.arange(span[0] // STEP_NS, span[1] // STEP_NS + 2) * STEP_NS
    streams = [stream for stream in take.app_streams if stream.kind == "app view"]
    pictures = [(stream, _pictures_of(take, stream, times_ns.tolist(), progress)) for stream in streams]
    predictor, uploads = WorldPredictor(replay.world), _UploadBoxes()
    rows: dict[tuple[int, str | None, str], list[_Row]] = {}
    sampled_ns, stride = list[int](), 1
    for index, t_ns in enumerate(times_ns.tolist()):
        if t_ns // STEP_NS % stride:
            continue
        progress(PROGRESS_STEP, index / len(times_ns))
        replay.advance_to(t_ns)
        world, scene, step = predictor.sample(t_ns), scene_at(t_ns), len(sampled_ns)
        sampled_ns.append(t_ns)
        placements = [one for one in world.placements if not is_input(one.key)]
        stride = 1 + len(placements) // OBJECTS_PER_STEP
        for one in placements:
            appearance = Behaviour(scene.style_of(one.key) or ObjectStyle(), ()).at(one.state, one.flags)
            if appearance.visible and appearance.opacity:
                scale = np.prod([np.broadcast_to(factor, 3) for factor in (1.0, *appearance.scales)], axis=0)
                row = (step, one.pose, one.scale, scale, uploads.box_of(one, world.assets, t_ns))
                rows.setdefault((one.id, style_key(one.key), one.headset), []).append(row)
        for stream, own in pictures:
            picture = own[index]
            if picture and (alignment := replay.world.alignment_of(stream.sender, picture.drawn_ns, t_ns)):
                row = (step, alignment @ picture.world_from_camera, (1, 1, 1), np.ones(3), np.array(picture.box))
                rows.setdefault((stream.number, None, stream.headset), []).append(row)
    return ContentLog(np.array(sampled_ns), [_track(key, headset, own) for (_, key, headset), own in rows.items()])


class _UploadBoxes:
    """Measures the meshes that apps have sent. That is slow, so each object is measured only now and then."""

    def __init__(self) -> None:
        self._content = MeshContent(Scene(), lambda _: None)
        self._last: dict[int, tuple[int, int, Floats]] = {}  # by object: when, its number of parts, and its box

    def box_of(self, one: Placement, assets: Mapping[bytes, bytes], t_ns: int) -> Floats:
        if one.parts is None:
            return NO_BOX
        stamp = (t_ns // MEASURE_UPLOADS_EVERY_NS, len(one.parts))
        if one.id not in self._last or self._last[one.id][:2] != stamp:
            box = drawn_box(self._content, one, assets)
            self._last[one.id] = (*stamp, NO_BOX if box is None else box)
        return self._last[one.id][2]


def _track(key: str | None, headset: str, rows: list[_Row]) -> Track:
    steps, poses, app_scales, rule_scales, boxes = zip(*rows, strict=True)
    return Track(
        key,
        headset,
        steps=np.array(steps),
        positions=np.array([pose.position for pose in poses], np.float64),
        rotations=Rotation.from_quat([pose.rotation for pose in poses]).as_matrix(),
        app_scales=np.array(app_scales, np.float64),
        rule_scales=np.array(rule_scales),
        boxes=np.array(boxes),
    )


def _pictures_of(
    take: Take, stream: AppStream, times_ns: list[int], progress: Callable[[str, float], None]
) -> list[_Picture | None]:
    """Decodes all of an app's pictures, which is as slow as a solve, and so is cached too."""

    def decoded(on_share: Callable[[float], None]) -> Iterator[_Picture | None]:
        layers = LayerReplay(take.folder, stream)
        for index, t_ns in enumerate(times_ns):
            on_share(index / len(times_ns))
            layers.advance_to(t_ns)
            near = [one for one in layers.history.layers if not one.is_from_head and abs(one.t_ns - t_ns) < SECOND / 2]
            yield _picture(min(near, key=lambda one: abs(one.t_ns - t_ns))) if near else None

    key = key_of(file_stamps([take.folder / app_layers_name(stream.number)]), times_ns[0], times_ns[-1])
    return cached(key, list[_Picture | None], lambda: list(decoded(partial(progress, "Reading the app's pictures"))))


def _picture(layer: AppLayer) -> _Picture | None:
    image, header = layer.image, layer.header
    if header is None or not image.rgba.size:
        return None
    known = np.zeros(0) if image.depth is None else image.depth[image.depth > 0]
    depth = float(np.median(known)) if known.size else USUAL_DEPTH_M
    ends = np.array([(0, 0), image.rgba.shape[1::-1]]) + np.array((image.left, image.top)) - 0.5
    (left, top), (right, bottom) = (depth * header.frustum.lens(*image.size).unproject(ends)).tolist()
    return _Picture(header.drawn_ns, header.world_from_camera, ((left, -bottom, -depth), (right, -top, -depth)))
