"""Measures the real service while it records a phone, glasses and an open dashboard, and its Stop and its start."""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.clients import Client, call, crowd, dashboard, glasses, in_background, phone, status_when
from benchmarks.fake_webcam import plugged_in
from benchmarks.programs import COMMAND, Program, cpu_seconds, serving
from benchmarks.workspace import RATE, LoopedFootage, Row, Workspace

SETTLE_S, STARTS = 5, 5
MANY, CROWD, CROWDED_S = 400, 4000, 6


@dataclass(frozen=True)
class Recorded:
    """What became of the frames of one recording."""

    frames: int
    lost_from_video: int
    lost_from_take: int
    unlocated: int
    cores: float
    statuses: list[Any]  # one for each second

    @property
    def is_whole(self) -> bool:
        return self.lost_from_video == self.lost_from_take == self.unlocated == 0

    @property
    def levels(self) -> list[str]:
        return [status["quality"]["level"] for status in self.statuses]

    @property
    def outlined_s(self) -> int:
        return sum(one["camera"]["matte"] == "model" and one["camera"]["people"] > 0 for one in self.statuses)

    def __str__(self) -> str:
        qualities = ", ".join(f"{level} for {self.levels.count(level)} s" for level in dict.fromkeys(self.levels))
        return (
            f"{self.lost_from_video} of {self.frames} frames lost from the video and {self.lost_from_take} from the "
            f"take; {self.unlocated} not located; quality {qualities}; {self.cores:.2f} cores"
        )


@contextmanager
def busy_service(
    workspace: Workspace,
    footage: LoopedFootage,
    *options: str,
    app: Callable[[int], Client] = glasses,
    is_webcam: bool = False,
) -> Iterator[Program]:
    """Runs the service with a camera, an app and a dashboard, and gives it once it has settled."""
    options += ("--lens", str(footage.lens_file), "--scene", str(workspace.scene(shadow=True)))
    with ExitStack() as stack:
        with plugged_in(workspace.jpeg_folder(footage)) if is_webcam else nullcontext():
            service, port = stack.enter_context(serving(workspace.folder, *options, *["--camera", "0"] * is_webcam))
        for client in (app(port), dashboard(service), *([] if is_webcam else [phone(service, footage)])):
            stack.enter_context(in_background(client))
        status_when(service, lambda status: status["camera"]["pose"] and status["objects"])
        time.sleep(SETTLE_S)
        yield service


def take_of(workspace: Workspace, name: str) -> Path:
    return (workspace.folder / "recordings" / name).with_suffix(".take")


def record(workspace: Workspace, running: AbstractContextManager[Program], seconds: float) -> Recorded:
    with running as service:
        before, cpu_before = call(service, "status")["camera"], cpu_seconds(service.processes())
        call(service, "record/start", "POST")
        statuses, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(1)
            statuses.append(call(service, "status"))
        cores = (cpu_seconds(service.processes()) - cpu_before) / seconds
        take = take_of(workspace, call(service, "record/stop", "POST")["name"])
        repeated = int(service.expect(r"Recorded \S+ \d+ frames, [\d.]+ s(?:; )?(\d*)") or 0)
    info = json.loads(subprocess.run([*COMMAND, "info", str(take), "--json"], capture_output=True).stdout)
    (camera,), after = info["cameras"], statuses[-1]["camera"]
    shutil.rmtree(take.parent)
    missing = max(round(info["seconds"] * RATE) - camera["frames"], 0)
    unlocated = after["frames"] - before["frames"] - (after["located"] - before["located"])
    return Recorded(camera["frames"], repeated, missing, unlocated, cores, statuses)


def rows(workspace: Workspace, seconds: float) -> Iterator[Row]:
    for height, is_webcam in ((720, False), (1080, False), (1080, True)):
        footage = workspace.footage(height, has_person=True)
        done = record(workspace, busy_service(workspace, footage, is_webcam=is_webcam), seconds)
        latency_ms = statistics.median(status["camera"]["latency_ms"] for status in done.statuses)
        yield (
            f"Live {height}p30 from a {'webcam' if is_webcam else 'phone'}, with shadows, a person and a preview",
            f"{done}; the person outlined for {done.outlined_s} s; {latency_ms:.0f} ms from capture to composite",
            f"the camera's 30 fps for {seconds:.0f} s",
            done.is_whole
            and (height > 720 or "lowest" not in done.levels)  # lowest has no shadows
            and done.outlined_s == len(done.statuses),
        )


def many_objects_rows(workspace: Workspace, seconds: float) -> Iterator[Row]:
    one, many = (
        record(workspace, busy_service(workspace, workspace.footage(720), app=partial(crowd, objects=count)), seconds)
        for count in (1, MANY)
    )
    fps = RATE * (1 - many.lost_from_video / many.frames)
    work = f"Live 720p30 with {MANY} objects of distinct keys, each with its label"
    yield work, f"{fps:.1f} fps; {many}", f"one object: {one}", many.is_whole


def stop_rows(workspace: Workspace) -> Iterator[Row]:
    for height in (720, 1080):
        footage, answers_s = workspace.footage(height), []
        with (
            serving(workspace.folder) as (service, port),
            in_background(phone(service, footage)),
            ExitStack() as crowds,
        ):
            status_when(service, lambda status: status["camera"]["pose"])
            for is_crowded in (False, True):
                call(service, "record/start", "POST")
                if is_crowded:
                    crowds.enter_context(in_background(crowd(port, CROWD)))
                time.sleep(CROWDED_S)
                asked = time.perf_counter()
                recorded = call(service, "record/stop", "POST")
                answers_s.append(time.perf_counter() - asked)
        yield (
            f"Stop after {CROWDED_S} s of {height}p, with {CROWD:,} objects to draw",
            f"{answers_s[1]:.1f} s, for a video of {recorded['seconds']:.1f} s",
            f"{answers_s[0]:.1f} s with no object",
            answers_s[1] < 3 and recorded["seconds"] > CROWDED_S - 0.1,
        )


def start_rows(workspace: Workspace) -> Iterator[Row]:
    spans = []
    for _ in range(STARTS):
        started = time.perf_counter()
        with serving(workspace.folder):
            spans.append(time.perf_counter() - started)
    yield (
        "Start to the QR code",
        f"median {statistics.median(spans):.2f} s, at most {max(spans):.2f}",
        "2 s",
        max(spans) < 2,
    )
