"""Measures the peak memory at 1080p, live and in `render`, for a take and for one ten times as long.

A person is outlined, the anchor is hidden, the inset is shown, an app draws itself, and a viewer watches.
"""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.clients import Client, call, glasses, in_background
from benchmarks.drawn_app import drawn_app
from benchmarks.live import busy_service, take_of
from benchmarks.programs import COMMAND, Program, megabytes
from benchmarks.workspace import Row, Workspace
from nreal_observer.calibration.geometry.pose import Pose
from support.viewer import Viewer

LIMIT_MB, MAX_GROWTH = 900, 1.1
VIEWER_TOKEN = "bench-viewers-token"


def peak_for(program: Program, seconds: float) -> float:
    peak, end = 0.0, time.monotonic() + seconds
    while time.monotonic() < end and program.process.poll() is None:
        peak = max(peak, megabytes(program))
        time.sleep(0.2)
    return peak


def render_peak(take: Path) -> float:
    with closing(Program([*COMMAND, "render", str(take), "--out", "again.mp4", "--force"], take.parent)) as render:
        peak = peak_for(render, float("inf"))
        render.expect("Rendered")
        return peak


def _both_apps(port: int) -> Client:
    """One app with meshes and a head, and one that draws itself."""

    def run(stopping: threading.Event) -> None:
        with in_background(glasses(port, {"head": lambda _: Pose((0, 1, -0.8))})):
            drawn_app(port)(stopping)

    return run


def rows(workspace: Workspace, seconds: float) -> Iterator[Row]:
    lengths, live, takes = (seconds / 10, seconds), [], []
    footage, switches = workspace.footage(1080, has_person=True), ("--hide-anchor", "--inset")
    with busy_service(workspace, footage, *switches, "--viewer-token", VIEWER_TOKEN, app=_both_apps) as service:
        viewer = Viewer(call(service, "booth")["links"]["viewers"])
        for length in lengths:
            call(service, "record/start", "POST")
            live.append(peak_for(service, length))
            takes.append(take_of(workspace, call(service, "record/stop", "POST")["name"]))
        viewer.close()
    for work, (short, long) in (("live", live), ("in render", [render_peak(take) for take in takes])):
        yield (
            f"Peak memory at 1080p with everything on, {work}",
            f"{long:.0f} MB for a take of {lengths[1]:.0f} s, {long / short:.2f} times",
            f"{short:.0f} MB for {lengths[0]:.0f} s",
            long < min(LIMIT_MB, MAX_GROWTH * short),
        )
    shutil.rmtree(takes[0].parent)
