"""Measures how fast 1080p goes through decoding, tracking, drawing, blending and encoding when nothing paces it."""

import os
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.real_footage import real_shot
from benchmarks.workspace import GLOBE, RATE, Row, Shot, Workspace, globe_at
from nreal_observer.bridge.content.app_view_source import AppViewSource
from nreal_observer.bridge.content.mesh_source import MeshSource
from nreal_observer.bridge.encoding.encoders import Encoder, live_encoder
from nreal_observer.bridge.encoding.recorder import Recorder
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.matte.person_matte import PersonMatte
from nreal_observer.bridge.pipeline.frame_pipeline import FramePipeline, LocatedFrame
from nreal_observer.bridge.pipeline.stages import CameraStages
from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.bridge.studio.frame_processor import MAX_AHEAD
from nreal_observer.bridge.studio.tracking_thread import TrackingThread
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.lens import LensReading
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.pnp import Location
from nreal_observer.calibration.tracking.online.tracker import Tracker
from nreal_observer.calibration.trajectory.history import Sample
from nreal_observer.devices.capture.reader import Capture
from nreal_observer.devices.media.frames import CameraFrame
from nreal_observer.devices.media.video_file import VideoFile

FRAMES, ROUNDS = 360, 3


class Cost(NamedTuple):
    """The time that some work has taken, on the clock and on all cores together."""

    wall_s: float
    cpu_s: float


class UnpacedFile:
    """A camera that gives a file's frames as fast as they are read."""

    name, rate, is_live = "clip", Fraction(RATE), False

    def __init__(self, path: Path) -> None:
        self._pictures = VideoFile(path).pictures()

    def read(self) -> CameraFrame | None:
        return next(self._pictures, None)

    def close(self) -> None:
        pass


def world_of(shot: Shot) -> WorldState:
    world = WorldState()
    world.apply(feed.SenderJoined(0, 1, "bench", SECOND))
    world.apply(feed.ObjectAdded(0, 1, 1, shot.key))
    for t_ns in range(0, (shot.frames // shot.rate + 2) * SECOND, SECOND // 60):
        world.apply(feed.Sampled(t_ns, 1, t_ns, [feed.Move(1, Sample(shot.motion(t_ns / SECOND)))]))
    return world


class TrackerLocator:
    """The live tracker as a `CameraLocator`, without the studio's statistics."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def markers_in(self, frame: CameraFrame, location: Location) -> None:
        return None

    def locate(self, frame: CameraFrame) -> Location:
        return self._tracker.track(frame.rgb, frame.t_ns)


def run_pipeline(shot: Shot, out: Path) -> tuple[Cost, Image]:
    """Runs the studio's parts on their usual threads. Returns the cost, and the last frame's content."""
    tracker = Tracker(read_anchor(shot.board), LensReading.of(shot.lens, "bench"), lambda _: None)
    style = read_scene(shot.scene)
    with (
        closing(MeshSource(style, print)) as meshes,
        closing(Capture(lambda: UnpacedFile(shot.clip))) as camera,
        closing(TrackingThread()) as tracking,
    ):
        world, matte = world_of(shot), PersonMatte(style.matte, print)
        stages = CameraStages(TrackerLocator(tracker), WorldPredictor(world), matte, AppViewSource(meshes, world, list))
        pipeline, ahead = FramePipeline({1: stages}, style, Quality.LIVE), deque[Future[LocatedFrame]]()
        started, cpu_before = time.perf_counter(), time.process_time()
        recorder = Recorder(out, Fraction(shot.rate))
        camera.start()
        for index in range(shot.frames):
            while len(ahead) < min(MAX_AHEAD, shot.frames - index):
                picture = camera.next(60)
                assert picture
                ahead.append(tracking.submit(partial(pipeline.locate, 1, picture, picture.t_ns)))
            composite = pipeline.composite(ahead.popleft().result())
            drawing = composite.drawing
            assert drawing, "every frame must be located, or there would be less work"
            recorder.add(pipeline.programme_frame(composite, wearer_view=False, inset=False)[0])
        assert recorder.finish().frames == shot.frames
        assert drawing
        return Cost(time.perf_counter() - started, time.process_time() - cpu_before), drawing.content_rgba()


def ffmpeg_overlay(shot: Shot, content: Image, encoder: Encoder, out: Path) -> Cost:
    """Returns what it costs FFmpeg to lay one still picture over the clip, with our encoder's settings."""
    left, top, width, height = cv2.boundingRect(content[..., 3].copy())
    still = out.with_name("still.png")
    cv2.imwrite(str(still), cv2.cvtColor(content[top : top + height, left : left + width], cv2.COLOR_RGBA2BGRA))
    settings = encoder.ffmpeg_arguments((shot.lens.width, shot.lens.height), Fraction(shot.rate))
    inputs = ["-i", str(shot.clip), "-i", str(still), "-filter_complex", f"overlay={left}:{top}"]
    started, before = time.perf_counter(), os.times()
    subprocess.run(["ffmpeg", "-v", "error", "-y", *inputs, *settings, str(out)], check=True)
    after = os.times()
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(time.perf_counter() - started, cpu_s)


def compare(shot: Shot, out: Path) -> tuple[Cost, Cost, float]:
    """Returns our median cost for a frame, FFmpeg's, and the share of the picture that the content covers."""
    rounds = []
    for _ in range(ROUNDS):  # interleaved, so that both meet the same noise
        cost, content = run_pipeline(shot, out)
        rounds.append((cost, ffmpeg_overlay(shot, content, live_encoder(), out)))
    ours, theirs = np.median(rounds, axis=0) / shot.frames
    return Cost(*ours), Cost(*theirs), float(np.mean(content[..., 3] > 127))


def generated_shot(workspace: Workspace) -> Shot:
    footage, scene = workspace.footage(1080), workspace.scene(shadow=False)
    clip = footage.write(workspace.folder / "clip.mp4", FRAMES)
    return Shot(clip, FRAMES, RATE, footage.lens, footage.lens_file, None, scene, "Globe", globe_at)


def rows(workspace: Workspace, data: Path) -> Iterator[Row]:
    out = workspace.folder / "out.mp4"
    ours, theirs, share = compare(generated_shot(workspace), out)
    yield (
        f"1080p, {len(GLOBE.indices):,} triangles over {share:.1%} of it",
        f"{1 / ours.wall_s:.1f} fps, {theirs.wall_s / ours.wall_s:.2f} times, with {1000 * ours.cpu_s:.0f} ms of CPU",
        f"ffmpeg's {1 / theirs.wall_s:.1f} fps",
        theirs.wall_s >= 0.6 * ours.wall_s,
    )
    ours, theirs, _ = compare(real_shot(workspace, data, shadow=False), out)
    yield (
        "The same on real footage, with its lens and a truck",
        f"{1000 * ours.cpu_s:.0f} ms of CPU a frame, {theirs.cpu_s / ours.cpu_s:.2f} times its speed",
        f"ffmpeg's {1000 * theirs.cpu_s:.0f} ms",
        theirs.cpu_s >= 0.5 * ours.cpu_s,
    )
