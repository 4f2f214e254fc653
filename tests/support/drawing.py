"""Helpers that render a picture, either from bare items or through the whole frame pipeline."""

from dataclasses import replace

import numpy as np

from nreal_observer.bridge.content.app_view_source import AppViewSource
from nreal_observer.bridge.content.mesh_source import MeshSource
from nreal_observer.bridge.graphics.paper import Paper
from nreal_observer.bridge.graphics.renderer import Environment
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.look.camera_look import FrameLook
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.models.gltf.loader import load_rig
from nreal_observer.bridge.pipeline.frame_pipeline import FramePipeline
from nreal_observer.bridge.pipeline.stages import CameraStages
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import WorldPredictor, WorldSample
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.calibration.trajectory.history import Sample
from nreal_observer.devices.media.frames import CameraFrame

SMALL_LENS = Lens(200, 200, 200, 200, 99.5, 99.5)
TWO_METRES_BACK = Pose((0, 0, 2))  # so that a metre at the origin is 100 px
AT_ORIGIN = Pose()


def draw(renderer, items, lens=SMALL_LENS, camera=TWO_METRES_BACK, background=0):
    """Returns the items in the default light, on a plain background."""
    picture = np.full((lens.height, lens.width, 3), background, np.uint8)
    renderer.render(list(items), lens, camera, Environment()).blend_onto(picture)
    return picture


def load_at_rest(path):
    """Returns a glTF file's meshes in their rest pose, and its warnings."""
    rig, warnings = load_rig(path)
    meshes, matrices = rig.posed()
    if matrices is not None:
        meshes = tuple(mesh.transformed(matrix) for mesh, matrix in zip(meshes, matrices, strict=True))
    return meshes, warnings


class Shoot:
    """A frame pipeline with one fixed camera, and a world that is fed as by the relay. Times are in seconds."""

    def __init__(
        self,
        scene,
        lens=SMALL_LENS,
        camera=TWO_METRES_BACK,
        quality=Quality.BEST,
        exports_layers=False,
        loader=None,
        anchor=None,
    ):
        self.warnings, self.ids = [], {}
        self.located = Located(camera, lens, 0, 4)
        self.world = WorldState()
        self.world.apply(feed.SenderJoined(0, 1, "glasses", 0))
        self.predictor = WorldPredictor(self.world)
        self.meshes = MeshSource(scene, self.warnings.append, loader)
        self.matte = PersonMatte(scene.matte, self.warnings.append)
        self.histories, self.fallbacks = [], []
        content = AppViewSource(self.meshes, self.world, self.histories.copy, on_fallback=self.fallbacks.append)
        self.look, self.velocity = None, np.zeros(3)
        stages = CameraStages(self, self.predictor, self.matte, content, paper=anchor and Paper(anchor))
        self.stages = {1: stages}
        self.pipeline = FramePipeline(self.stages, scene, quality, exports_layers=exports_layers)

    def locate(self, frame):
        return self.located

    def filmed_with(self, look, velocity=(0, 0, 0)):
        """Gives the camera a look, and says that it slides at this velocity in the anchor frame."""
        self.look, self.velocity, self.stages[1] = look, velocity, replace(self.stages[1], look=self)
        return self

    def at(self, frame, scene_ns, is_upside_down):
        velocity_from_anchor = np.zeros((4, 4))
        velocity_from_anchor[:3, 3] = np.negative(self.velocity)
        return FrameLook(self.look, velocity_from_anchor, scene_ns), WorldPredictor(self.world).sample(scene_ns + 10**6)

    def show(self, placements, assets=None):
        """Replaces the world by these placements, at every time."""
        self.predictor.sample = lambda t_ns: WorldSample(placements, assets or {})
        return self

    def put(self, key, pose=AT_ORIGIN, t=0, flags=None):
        """Sends a pose for an object, and adds the object first if it is new."""
        if key not in self.ids:
            self.ids[key] = len(self.ids) + 1
            self.world.apply(feed.ObjectAdded(ns(t), 1, self.ids[key], key))
        self.world.apply(feed.Sampled(ns(t), 1, ns(t), [feed.Move(self.ids[key], Sample(pose, flags=flags))]))
        return self

    def composite(self, t=0, plate=None):
        self.world.apply(feed.Heartbeat(ns(t), 1))
        frame = CameraFrame(self.plate() if plate is None else plate.copy(), ns(t))
        return self.pipeline.composite(self.pipeline.locate(1, frame, ns(t)))

    def drawing(self, t=0, plate=None):
        return self.composite(t, plate).drawing

    def plate(self, level=0):
        return np.full((self.located.lens.height, self.located.lens.width, 3), level, np.uint8)

    def picture(self, t=0, background=0):
        return self.composite(t, background if np.ndim(background) == 3 else self.plate(background)).rgb

    def close(self):
        self.meshes.close()


def edge_of(levels):
    """Returns the middle and the standard deviation of the one rising edge in a row of pixels."""
    steps, places = np.diff(levels.astype(float)), np.arange(len(levels) - 1) + 0.5
    middle = np.average(places, weights=steps)
    return middle, np.sqrt(max(np.average((places - middle) ** 2, weights=steps), 0))


def ns(seconds):
    return round(seconds * 1e9)
