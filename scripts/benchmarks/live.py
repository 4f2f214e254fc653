"""Measures the real service while it records a phone, glasses and an open dashboard, and its Stop and its start."""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.clients import call, crowd, dashboard, glasses, in_background, phone, status_when
from benchmarks.programs import COMMAND, Program, cpu_seconds, serving
from benchmarks.workspace import RATE, Row, Workspace

SETTLE_S, STARTS = 5, 5
CROWD, CROWDED_S = 4000, 6


@contextmanager
def busy_service(workspace: Workspace, height: int, has_person: bool = False) -> Iterator[Program]:
    """Runs the service with a phone, glasses and a dashboard, and gives it once it has settled."""
    footage = workspace.footage(height, has_person)
    options = ["--lens", str(footage.lens_file), "--scene", str(workspace.scene(shadow=True))]
    with ExitStack() as stack:
        service, port = stack.enter_context(serving(workspace.folder, *options))
        for client in (glasses(port), phone(service, footage), dashboard(service)):
            stack.enter_context(in_background(client))
        status_when(service, lambda status: status["camera"]["pose"] and status["objects"])
        time.sleep(SETTLE_S)
        yield service


def take_of(workspace: Workspace, name: str) -> Path:
    return (workspace.folder / "recordings" / name).with_suffix(".take")


def rows(workspace: Workspace, seconds: float) -> Iterator[Row]:
    for height, has_person in ((720, True), (720, False), (1080, False)):
        with busy_service(workspace, height, has_person) as service:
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
        missing = round(info["seconds"] * RATE) - camera["frames"]
        shutil.rmtree(take.parent)
        levels = [status["quality"]["level"] for status in statuses]
        qualities = ", ".join(f"{level} for {levels.count(level)} s" for level in dict.fromkeys(levels))
        unlocated = after["frames"] - before["frames"] - (after["located"] - before["located"])
        mattes = [status["camera"] for status in statuses]
        outlined = sum(one["matte"] == "model" and one["people"] > 0 for one in mattes)
        matte_ms = statistics.median(one["matte_ms"] or 0 for one in mattes)
        matte = f"the models outlined someone for {outlined} s, with {matte_ms:.0f} ms a frame on their thread"
        yield (
            f"Live {height}p30 with {'a person, ' * has_person}shadows and a preview, recording for {seconds:.0f} s",
            f"{repeated} of {camera['frames']} frames lost from the video and {missing} from the take; {unlocated} not "
            f"located; quality {qualities}; {matte}; {cores:.2f} cores",
            "the camera's 30 fps",
            repeated == missing == unlocated == 0
            and (height > 720 or "lowest" not in levels)  # lowest has no shadows
            and outlined == len(statuses) * has_person,
        )
        if height == 720 and not has_person:
            latency = statistics.median(status["camera"]["latency_ms"] for status in statuses)
            figure = f"median {latency:.0f} ms, {latency * RATE / 1000:.2f} periods"
            yield "Capture to composite at 720p", figure, f"one period, {1000 / RATE:.0f} ms", latency <= 2000 / RATE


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
