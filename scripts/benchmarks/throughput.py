"""How fast 1080p goes through decoding, tracking, drawing, blending and encoding when nothing paces it."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from benchmarks.plain_renderer import PlainRenderer
from benchmarks.stage import GLOBE, GLOBE_SIZE, RATE, Loop, Row, Stagehand, globe_at
from nreal_observer.bridge import feed
from nreal_observer.bridge.outputs.encoders import live_encoder
from nreal_observer.bridge.outputs.mp4 import Mp4Writer
from nreal_observer.bridge.outputs.recorder import Recorder
from nreal_observer.bridge.scene import read_scene
from nreal_observer.bridge.studio.compositor import Compositor
from nreal_observer.bridge.studio.pipeline import Pipeline
from nreal_observer.bridge.studio.stage import Stage
from nreal_observer.calibration.board import default_anchor
from nreal_observer.calibration.history import Sample
from nreal_observer.calibration.lens import LensReading
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Tracker
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.cameras.camera import Picture
from nreal_observer.devices.cameras.capture import Capture
from nreal_observer.devices.cameras.video_file import VideoFile

FRAMES, PLAIN_FRAMES, ROUNDS = 360, 60, 3


class UnpacedFile:
    name, rate, is_live = "clip", Fraction(RATE), False

    def __init__(self, path: Path) -> None:
        self._pictures = VideoFile(path).pictures()

    def read(self) -> Picture | None:
        return next(self._pictures, None)

    def close(self) -> None:
        pass


def turning_globe() -> Stage:
    stage = Stage()
    stage.apply(feed.SenderJoined(0, 1, "bench", SECOND))
    stage.apply(feed.ObjectAdded(0, 1, 1, "Globe"))
    for t_ns in range(0, (FRAMES // RATE + 1) * SECOND, SECOND // 60):
        stage.apply(feed.Sampled(t_ns, 1, t_ns, [feed.Move(1, Sample(globe_at(t_ns / SECOND)))]))
    return stage


def ours(clip: Path, loop: Loop, scene: Path, out: Path) -> tuple[float, np.ndarray]:
    """The studio's own parts, on its own threads. Returns the frames a second, and the last frame's content."""
    tracker = Tracker(default_anchor(), LensReading.of(loop.lens, "bench"), print)
    with (
        closing(Compositor(read_scene(scene), print)) as compositor,
        closing(Capture(lambda: UnpacedFile(clip))) as camera,
    ):
        pipeline, started = Pipeline(compositor, turning_globe()), time.perf_counter()
        recorder = Recorder(out, Fraction(RATE))
        camera.start()
        for _ in range(FRAMES):
            picture = camera.next(60)
            assert picture
            drawing = pipeline.draw(picture.rgb, picture.t_ns, tracker.track(picture.rgb, picture.t_ns))
            assert drawing, "every frame must be located, or there would be less work"
            drawing.blend_onto(picture.rgb)
            recorder.add(picture)
        assert recorder.finish().frames == FRAMES
        assert drawing
        return FRAMES / (time.perf_counter() - started), drawing.content_rgba()


def by_ffmpeg(clip: Path, loop: Loop, content: np.ndarray, out: Path) -> float:
    left, top, width, height = cv2.boundingRect(content[..., 3].copy())
    still = clip.with_name("still.png")
    cv2.imwrite(str(still), cv2.cvtColor(content[top : top + height, left : left + width], cv2.COLOR_RGBA2BGRA))
    settings = live_encoder().ffmpeg_arguments((loop.lens.width, loop.lens.height), Fraction(RATE))
    inputs = ["-i", str(clip), "-i", str(still), "-filter_complex", f"overlay={left}:{top}"]
    started = time.perf_counter()
    subprocess.run(["ffmpeg", "-v", "error", "-y", *inputs, *settings, str(out)], check=True)
    return FRAMES / (time.perf_counter() - started)


def plainly(clip: Path, loop: Loop, out: Path) -> float:
    """One step after another. The libraries keep whatever threads they start by themselves."""
    tracker = Tracker(default_anchor(), LensReading.of(loop.lens, "bench"), print, raw=True)
    with closing(PlainRenderer(GLOBE, loop.lens)) as renderer:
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


def rows(stagehand: Stagehand) -> Iterator[Row]:
    loop, scene, out = stagehand.loop(1080), stagehand.scene(shadow=False), stagehand.folder / "out.mp4"
    clip, rounds = loop.write(stagehand.folder / "clip.mp4", FRAMES), []
    for _ in range(ROUNDS):  # by turns, so that a noisy spell falls on all three
        fps, content = ours(clip, loop, scene, out)
        rounds.append((fps, by_ffmpeg(clip, loop, content, out), plainly(clip, loop, out)))
    fps, ffmpeg_fps, plain_fps = np.median(rounds, axis=0)
    work = f"1080p, {len(GLOBE.triangles):,} triangles over {np.mean(content[..., 3] > 127):.1%} of it"
    yield work, f"{fps:.1f} fps, {fps / ffmpeg_fps:.2f} times", f"ffmpeg's {ffmpeg_fps:.1f}", fps >= 0.5 * ffmpeg_fps
    yield "The same", f"{fps / plain_fps:.2f} times", f"the plain way's {plain_fps:.1f} fps", fps >= 3 * plain_fps
