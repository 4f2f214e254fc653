"""Measures how fast 1080p goes through decoding, tracking, drawing, blending and encoding when nothing paces it."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from benchmarks.plain_renderer import PlainRenderer
from benchmarks.workspace import GLOBE, GLOBE_SIZE, RATE, LoopedFootage, Row, Workspace, globe_at
from nreal_observer.bridge.content.app_view_source import AppViewSource
from nreal_observer.bridge.content.mesh_source import MeshSource
from nreal_observer.bridge.encoding.encoders import live_encoder
from nreal_observer.bridge.encoding.mp4 import Mp4Writer
from nreal_observer.bridge.encoding.recorder import Recorder
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.pipeline.frame_pipeline import FramePipeline
from nreal_observer.bridge.pipeline.stages import CameraStages
from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.lens import LensReading
from nreal_observer.calibration.markers.board import default_anchor
from nreal_observer.calibration.markers.pnp import Located, Location
from nreal_observer.calibration.tracking.online.tracker import Tracker
from nreal_observer.calibration.trajectory.history import Sample
from nreal_observer.devices.capture.reader import Capture
from nreal_observer.devices.media.frames import CameraFrame
from nreal_observer.devices.media.video_file import VideoFile

FRAMES, PLAIN_FRAMES, ROUNDS = 360, 60, 3


class UnpacedFile:
    """A camera that gives a file's frames as fast as they are read."""

    name, rate, is_live = "clip", Fraction(RATE), False

    def __init__(self, path: Path) -> None:
        self._pictures = VideoFile(path).pictures()

    def read(self) -> CameraFrame | None:
        return next(self._pictures, None)

    def close(self) -> None:
        pass


def turning_globe() -> WorldState:
    world = WorldState()
    world.apply(feed.SenderJoined(0, 1, "bench", SECOND))
    world.apply(feed.ObjectAdded(0, 1, 1, "Globe"))
    for t_ns in range(0, (FRAMES // RATE + 1) * SECOND, SECOND // 60):
        world.apply(feed.Sampled(t_ns, 1, t_ns, [feed.Move(1, Sample(globe_at(t_ns / SECOND)))]))
    return world


class TrackerLocator:
    """The live tracker as a `CameraLocator`, without the studio's statistics."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def markers_in(self, frame: CameraFrame, location: Location) -> None:
        return None

    def locate(self, frame: CameraFrame) -> Location:
        return self._tracker.track(frame.rgb, frame.t_ns)


def pipeline_fps(clip: Path, footage: LoopedFootage, scene: Path, out: Path) -> tuple[float, np.ndarray]:
    """Runs the studio's parts on their usual threads. Returns the frames a second, and the last frame's content."""
    tracker = Tracker(default_anchor(), LensReading.of(footage.lens, "bench"), print)
    style = read_scene(scene)
    with closing(MeshSource(style, print)) as meshes, closing(Capture(lambda: UnpacedFile(clip))) as camera:
        world, matte = turning_globe(), PersonMatte(style.matte, print)
        stages = CameraStages(TrackerLocator(tracker), WorldPredictor(world), matte, AppViewSource(meshes, world, list))
        pipeline, started = FramePipeline({1: stages}, style, Quality.LIVE), time.perf_counter()
        recorder = Recorder(out, Fraction(RATE))
        camera.start()
        for _ in range(FRAMES):
            picture = camera.next(60)
            assert picture
            composite = pipeline.composite(pipeline.locate(1, picture, picture.t_ns))
            drawing = composite.drawing
            assert drawing, "every frame must be located, or there would be less work"
            rgb, _ = pipeline.make_programme(composite, wearer_view=False, inset=False)
            recorder.add(CameraFrame(rgb, picture.t_ns))
        assert recorder.finish().frames == FRAMES
        assert drawing
        return FRAMES / (time.perf_counter() - started), drawing.content_rgba()


def ffmpeg_overlay_fps(clip: Path, footage: LoopedFootage, content: np.ndarray, out: Path) -> float:
    """Returns the frames a second at which FFmpeg lays one still picture over the clip, with our encoder settings."""
    left, top, width, height = cv2.boundingRect(content[..., 3].copy())
    still = clip.with_name("still.png")
    cv2.imwrite(str(still), cv2.cvtColor(content[top : top + height, left : left + width], cv2.COLOR_RGBA2BGRA))
    settings = live_encoder().ffmpeg_arguments((footage.lens.width, footage.lens.height), Fraction(RATE))
    inputs = ["-i", str(clip), "-i", str(still), "-filter_complex", f"overlay={left}:{top}"]
    started = time.perf_counter()
    subprocess.run(["ffmpeg", "-v", "error", "-y", *inputs, *settings, str(out)], check=True)
    return FRAMES / (time.perf_counter() - started)


def plain_loop_fps(clip: Path, footage: LoopedFootage, out: Path) -> float:
    """Returns the frames a second of a plain loop, with no threads but those that the libraries start."""
    tracker = Tracker(default_anchor(), LensReading.of(footage.lens, "bench"), print, raw=True)
    with closing(PlainRenderer(GLOBE, footage.lens)) as renderer:
        writer, started = None, time.perf_counter()
        for _, picture in zip(range(PLAIN_FRAMES), VideoFile(clip).pictures(), strict=False):
            located = tracker.track(picture.rgb, picture.t_ns)
            assert isinstance(located, Located)
            rgba = renderer.draw(globe_at(picture.t_ns / SECOND), GLOBE_SIZE, located.anchor_from_camera)
            alpha = rgba[..., 3:].astype(np.float32) / 255
            blended = (rgba[..., :3] + picture.rgb * (1 - alpha)).astype(np.uint8)
            writer = writer or Mp4Writer(out, Fraction(RATE), picture)
            writer.write(blended, picture.t_ns)
        assert writer
        writer.close()
        return PLAIN_FRAMES / (time.perf_counter() - started)


def rows(workspace: Workspace) -> Iterator[Row]:
    footage, scene, out = workspace.footage(1080), workspace.scene(shadow=False), workspace.folder / "out.mp4"
    clip, rounds = footage.write(workspace.folder / "clip.mp4", FRAMES), []
    for _ in range(ROUNDS):  # interleaved, so that all three meet the same noise
        fps, content = pipeline_fps(clip, footage, scene, out)
        rounds.append((fps, ffmpeg_overlay_fps(clip, footage, content, out), plain_loop_fps(clip, footage, out)))
    fps, ffmpeg_fps, plain_fps = np.median(rounds, axis=0)
    work = f"1080p, {len(GLOBE.indices):,} triangles over {np.mean(content[..., 3] > 127):.1%} of it"
    yield work, f"{fps:.1f} fps, {fps / ffmpeg_fps:.2f} times", f"ffmpeg's {ffmpeg_fps:.1f}", fps >= 0.5 * ffmpeg_fps
    yield "The same", f"{fps / plain_fps:.2f} times", f"the plain way's {plain_fps:.1f} fps", fps >= 3 * plain_fps
