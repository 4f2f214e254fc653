"""Measures how long `render` takes for a take of real footage, beside FFmpeg with the same encoder settings."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path

from benchmarks.clients import glasses, in_background
from benchmarks.programs import COMMAND, Program, serving
from benchmarks.real_footage import real_shot
from benchmarks.throughput import ffmpeg_overlay, run_pipeline
from benchmarks.workspace import Row, Shot, Workspace
from nreal_observer.bridge.encoding.encoders import best_encoder

TARGET = 1.7


def rows(workspace: Workspace, data: Path) -> Iterator[Row]:
    shot, out = real_shot(workspace, data, shadow=True), workspace.folder / "out.mp4"
    take, (_, content) = record(workspace, shot), run_pipeline(shot, out)
    encoder = best_encoder(Fraction(shot.rate))
    before_s = ffmpeg_overlay(shot, content, encoder, out).wall_s
    plain_s, with_look_s = (render_seconds(take, *options) for options in (["--no-camera-look"], []))
    ffmpeg_s = (before_s + ffmpeg_overlay(shot, content, encoder, out).wall_s) / 2
    yield (
        "`render` of the real clip's take, with shadows and without the camera's look",
        f"{plain_s:.1f} s, {plain_s / ffmpeg_s:.2f} times; with the look {with_look_s / ffmpeg_s:.2f} times",
        f"ffmpeg's {ffmpeg_s:.1f} s",
        plain_s <= TARGET * ffmpeg_s,
    )


def record(workspace: Workspace, shot: Shot) -> Path:
    """Plays the clip through the real service, and returns its take."""
    video = workspace.folder / "real" / "shot.mp4"
    shutil.rmtree(video.parent, ignore_errors=True)
    video.parent.mkdir()
    files = {"camera": shot.clip, "lens": shot.lens_file, "board": shot.board, "scene": shot.scene, "record": video}
    options = [f"--{name}={path.absolute()}" for name, path in files.items() if path]
    with (
        serving(workspace.folder, *options, "--wait-for-headset") as (service, port),
        in_background(glasses(port, {shot.key: shot.motion}, has_globe=False)),
    ):
        service.expect("Recorded")
        service.process.wait()
    return video.with_suffix(".take")


def render_seconds(take: Path, *options: str) -> float:
    """Times the whole command. It has a home folder of its own, so no earlier solve helps it."""
    folder = take.with_name("render")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    started = time.perf_counter()
    with closing(Program([*COMMAND, "render", str(take), "--out", "again.mp4", *options], folder)) as render:
        render.process.wait()
        seconds = time.perf_counter() - started
        render.expect("Rendered")
    return seconds
