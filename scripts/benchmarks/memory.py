"""Measures the peak memory at 1080p, live and in `render`, for a take and for one ten times as long."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import psutil  # type: ignore[import-untyped, unused-ignore]

from benchmarks.clients import call
from benchmarks.live import busy_service, take_of
from benchmarks.programs import COMMAND, Program
from benchmarks.workspace import Row, Workspace

LIMIT_MB, MAX_GROWTH = 800, 1.1


def megabytes(program: Program) -> float:
    """Returns the resident memory of all the program's processes. A library that they share counts for each."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in program.processes():
            total += process.memory_info().rss
    return total / 1e6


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


def rows(workspace: Workspace, seconds: float) -> Iterator[Row]:
    lengths, live, takes = (seconds / 10, seconds), [], []
    with busy_service(workspace, 1080) as service:
        for length in lengths:
            call(service, "record/start", "POST")
            live.append(peak_for(service, length))
            takes.append(take_of(workspace, call(service, "record/stop", "POST")["name"]))
    for work, (short, long) in (("live", live), ("in render", [render_peak(take) for take in takes])):
        yield (
            f"Peak memory at 1080p, {work}",
            f"{long:.0f} MB for a take of {lengths[1]:.0f} s, {long / short:.2f} times",
            f"{short:.0f} MB for {lengths[0]:.0f} s",
            long < min(LIMIT_MB, MAX_GROWTH * short),
        )
    shutil.rmtree(takes[0].parent)
