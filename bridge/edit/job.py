"""One render, from the take to the files. It reads no clock: the same take and options give the same frames."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from nreal_observer.bridge.edit.angle import Angle
from nreal_observer.bridge.edit.canvas import Canvas
from nreal_observer.bridge.edit.delivery import Delivery
from nreal_observer.bridge.edit.locating import CameraPath
from nreal_observer.bridge.edit.material import Listener, Material
from nreal_observer.bridge.edit.options import RenderOptions
from nreal_observer.bridge.edit.review import Review
from nreal_observer.bridge.edit.setting import SceneSchedule, alignments_for, logo_for, nudges_for, shown_headsets
from nreal_observer.bridge.outputs.framing import crop_path
from nreal_observer.bridge.render.layer import Rectangle
from nreal_observer.bridge.scene import is_head
from nreal_observer.bridge.studio.compositor import Compositor, Quality
from nreal_observer.bridge.take.damage import damage_lines
from nreal_observer.bridge.take.reader import Take
from nreal_observer.bridge.take.records import WEARER
from nreal_observer.bridge.take.replay import Replay
from nreal_observer.calibration.errors import printable
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.units import SECOND

LOOK_EVERY_NS = SECOND // 10  # for where the action is


@dataclass(frozen=True)
class Rendered:
    frames: int
    seconds: float
    size: tuple[int, int]
    faults: list[str]  # what makes it unfit to use, such as no content or frozen frames


class Job:
    """Everything that can be wrong with the options is found before the long work starts."""

    def __init__(self, take: Take, options: RenderOptions, listener: Listener) -> None:
        self._take, self._options, self._listener = take, options, listener
        for line in damage_lines(take.damage):
            listener.warn(line)
        self._schedule = SceneSchedule(take, options, listener.warn)
        self._alignments = alignments_for(take, options)
        self._nudges = nudges_for(take, options)
        self._logo = logo_for(take, options)
        self._material = Material(take, options, listener)
        self._canvas = Canvas.planned(self._material.size, options.size, options.crop)

    def run(self) -> Rendered:
        material = self._material
        with ExitStack() as stack:
            cameras = dict.fromkeys(material.cut_at(t_ns)[0] for t_ns in material.beats_ns)
            compositors = {camera: self._compositor(stack, Quality.BEST) for camera in cameras}
            material.locate()
            crops = self._crops()
            angles = {camera: self._angle(camera, compositor) for camera, compositor in compositors.items()}
            for camera, angle in angles.items():
                self._learn_background(camera, angle)
                angle.pipeline.whole_matte = self._options.layers is not None
            delivery = Delivery(
                stack, self._options, self._canvas, material.rate, material.sounds(), material.is_stereo
            )
            review = self._draw(angles, crops, delivery)
            delivery.finish()
        frames = len(material.beats_ns)
        return Rendered(frames, float(frames / material.rate), self._canvas.shown, list(review.faults()))

    def _compositor(self, stack: ExitStack, quality: Quality) -> Compositor:
        scene = self._schedule.scene_at(self._material.beats_ns[0])
        compositor = stack.enter_context(closing(Compositor(scene, self._listener.warn)))
        compositor.quality = quality
        return compositor

    def _replay(self, nudges: Mapping[str, Pose] | None = None) -> Replay:
        return Replay(self._take, self._alignments, self._options.without_headsets, nudges)

    def _angle(self, camera: int, compositor: Compositor) -> Angle:
        reel, path = self._material.reels[camera or 1], self._material.paths.get(camera, CameraPath())
        replay = self._replay(self._nudges)
        as_worn = self._replay() if self._nudges else replay
        return Angle(reel, path, compositor, self._canvas, schedule=self._schedule, replay=replay, as_worn=as_worn)

    def _learn_background(self, camera: int, angle: Angle) -> None:
        wearers, path = angle.pipeline.compositor.wearers, self._material.paths.get(camera, CameraPath())
        if kept := self._take.files.backgrounds.get(camera):
            # The first release learned it before pixels that are not square were stretched.
            glimpse = None if self._take.cameras[camera].has_square_pixels else next(iter(path.glimpses.values()), None)
            wearers.load(kept, None if glimpse is None else (glimpse.shape[1], glimpse.shape[0]))
        replay, glimpses = self._replay(), []
        for t_ns, rgb in path.glimpses.items():
            if isinstance(location := path.at(t_ns), Located):
                scene_ns = t_ns + self._material.reels[camera].scene_offset_ns
                placements = replay.advance_to(scene_ns).placements_at(scene_ns)
                glimpses.append((rgb, location, [one.pose for one in placements if is_head(one.key)]))
        beats_ns = self._material.beats_ns
        # The room is learned by the first scene that needs it, which an edit may bring only later.
        scenes = {id(scene): scene for scene in map(self._schedule.scene_at, beats_ns)}.values()
        first = self._schedule.scene_at(beats_ns[0])
        learning = next((scene for scene in scenes if scene.matte.chosen in ("auto", "background")), first)
        angle.pipeline.compositor.set_scene(learning)
        wearers.preview(glimpses, learning.floor)

    def _crops(self) -> Sequence[Rectangle]:
        material, canvas, beats_ns = self._material, self._canvas, self._material.beats_ns
        if canvas.shown == canvas.whole:
            return [Rectangle(0, 0, *canvas.whole)] * len(beats_ns)
        every = max(round(LOOK_EVERY_NS / material.beat_ns), 1)
        shots: list[tuple[int, dict[int, Rectangle | None]]] = []
        with ExitStack() as stack:
            compositor = self._compositor(stack, Quality.LOWEST)
            angles = {camera: self._angle(camera, compositor) for camera in (WEARER, *material.paths)}
            action: Rectangle | None = None
            for index, t_ns in enumerate(beats_ns):
                self._listener.progress("Following the action", index / len(beats_ns))
                camera = material.cut_at(t_ns)[0]
                if not shots or shots[-1][0] != camera:
                    shots.append((camera, {}))  # the crop jumps with a cut, and does not glide across it
                if len(shots[-1][1]) % every == 0:
                    action = angles[camera].action_at(t_ns)
                shots[-1][1][t_ns] = action
        shape = canvas.shown[0] / canvas.shown[1]
        paths = (crop_path(list(actions), list(actions.values()), canvas.whole, shape) for _, actions in shots)
        return [canvas.crop_from(crop.left, crop.top) for path in paths for crop in path]

    def _draw(self, angles: dict[int, Angle], crops: Sequence[Rectangle], delivery: Delivery) -> Review:
        material, canvas = self._material, self._canvas
        review = Review(material, shown_headsets(self._take, self._options))
        unmodelled: set[str] = set()
        for index, (t_ns, crop) in enumerate(zip(material.beats_ns, crops, strict=True)):
            self._listener.progress("Drawing", index / len(crops))
            camera, has_inset = material.cut_at(t_ns)
            angle, pipeline = angles[camera], angles[camera].pipeline
            shot = angle.wearers_view_at(t_ns) if camera == WEARER else angle.shot_at(t_ns, material.beat_ns)
            finished = None
            if delivery.wants_video:
                finished = np.ascontiguousarray(canvas.laid_out(shot.composite(), shot.place)[crop.slices])
                if has_inset and camera != WEARER:
                    angle.add_inset(finished[shot.area_in(crop)], shot)
                if self._logo:
                    self._logo.draw_onto(finished[shot.area_in(crop)])
            delivery.add(t_ns, shot, crop, finished, pipeline.stage)
            review.add(t_ns, camera, shot)
            if index % 30 == 0:
                unmodelled |= pipeline.compositor.unmodelled(pipeline.stage)
        for text in review.warnings():
            self._listener.warn(text)
        if unmodelled:
            keys = ", ".join(map(printable, sorted(unmodelled)))
            self._listener.warn(f"No model for {keys}, drawn as placeholders. Give --scene or --models.")
        return review
