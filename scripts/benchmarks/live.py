"""The real service with a phone, glasses and an open preview, recording; and how long it takes to start."""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.programs import COMMAND, Program, cpu_seconds, serving
from benchmarks.stage import RATE, Row, Stagehand
from benchmarks.visitors import call, crowd, glasses, phone, status_when, visiting, watcher

SETTLE_S, STARTS = 5, 5
CROWD, CROWDED_S = 4000, 6


@contextmanager
def shoot(stagehand: Stagehand, height: int) -> Iterator[Program]:
    loop = stagehand.loop(height)
    options = ["--lens", str(loop.lens_file), "--scene", str(stagehand.scene(shadow=True))]
    with ExitStack() as stack:
        service, port = stack.enter_context(serving(stagehand.folder, *options))
        for visit in (glasses(port), phone(service, loop), watcher(service)):
            stack.enter_context(visiting(visit))
        status_when(service, lambda status: status["camera"]["pose"] and status["objects"])
        time.sleep(SETTLE_S)
        yield service


def take_of(stagehand: Stagehand, name: str) -> Path:
    return (stagehand.folder / "recordings" / name).with_suffix(".take")


def rows(stagehand: Stagehand, seconds: float) -> Iterator[Row]:
    for height in (720, 1080):
        with shoot(stagehand, height) as service:
            before, cpu_before = call(service, "status")["camera"], cpu_seconds(service.family())
            call(service, "record/start", "POST")
            statuses, end = [], time.monotonic() + seconds
            while time.monotonic() < end:
                time.sleep(1)
                statuses.append(call(service, "status"))
            cores = (cpu_seconds(service.family()) - cpu_before) / seconds
            take = take_of(stagehand, call(service, "record/stop", "POST")["name"])
            repeated = int(service.printed(r"Recorded \S+ \d+ frames, [\d.]+ s(?:; )?(\d*)") or 0)
        kept = json.loads(subprocess.run([*COMMAND, "info", str(take), "--json"], capture_output=True).stdout)
        (camera,), after = kept["cameras"], statuses[-1]["camera"]
        missing = round(kept["seconds"] * RATE) - camera["frames"]
        shutil.rmtree(take.parent)
        levels = [status["quality"]["level"] for status in statuses]
        qualities = ", ".join(f"{level} for {levels.count(level)} s" for level in dict.fromkeys(levels))
        unlocated = after["frames"] - before["frames"] - (after["located"] - before["located"])
        yield (
            f"Live {height}p30 with shadows and a preview, recording for {seconds:.0f} s",
            f"{repeated} of {camera['frames']} frames lost from the video and {missing} from the take; {unlocated} not "
            f"located; quality {qualities}; {cores:.2f} cores",
            "the camera's 30 fps",
            repeated == missing == unlocated == 0 and (height > 720 or "lowest" not in levels),  # that has no shadows
        )
        if height == 720:
            latency = statistics.median(status["camera"]["latency_ms"] for status in statuses)
            figure = f"median {latency:.0f} ms, {latency * RATE / 1000:.2f} periods"
            yield "Capture to composite at 720p", figure, f"one period, {1000 / RATE:.0f} ms", latency <= 2000 / RATE


def stop_rows(stagehand: Stagehand) -> Iterator[Row]:
    for height in (720, 1080):
        loop, answers_s = stagehand.loop(height), []
        with serving(stagehand.folder) as (service, port), visiting(phone(service, loop)), ExitStack() as crowds:
            status_when(service, lambda status: status["camera"]["pose"])
            for is_crowded in (False, True):
                call(service, "record/start", "POST")
                if is_crowded:
                    crowds.enter_context(visiting(crowd(port, CROWD)))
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


def start_rows(stagehand: Stagehand) -> Iterator[Row]:
    spans = []
    for _ in range(STARTS):
        started = time.perf_counter()
        with serving(stagehand.folder):
            spans.append(time.perf_counter() - started)
    yield (
        "Start to the QR code",
        f"median {statistics.median(spans):.2f} s, at most {max(spans):.2f}",
        "2 s",
        max(spans) < 2,
    )
