"""Measures the real service while it records a moving phone and an app that draws the spectator's view itself."""

import math
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.clients import call, dashboard, in_background, phone, status_when
from benchmarks.drawn_app import drawn_app, layers
from benchmarks.live import SETTLE_S, take_of
from benchmarks.programs import COMMAND, LOOPBACK, Program, cpu_seconds, serving
from benchmarks.workspace import LOOP_FRAMES, Row, Workspace, camera_at
from nreal_observer.calibration.geometry.lens import Lens
from support.takes import log_of
from support.video import centre_of

BALL, MAGENTA = (0.1, 0.5, -0.1), (255, 0, 255)
LINKS = {
    "a perfect link": [],
    "a round trip of 100 ms, 2% loss and 15 layers a second": [
        "--round-trip",
        "100",
        "--loss",
        "2",
        "--view-fps",
        "15",
    ],
}
RENDER_S = 8  # two turns of the camera's loop


def rows(workspace: Workspace, seconds: float) -> Iterator[Row]:
    bit_rate = 8 * sum(map(len, layers())) / 1e6
    _, figure, lost = _record(workspace, seconds, lambda port: in_background(drawn_app(port)))
    yield f"Live 720p30 with a preview, and app view at {bit_rate:.1f} Mbit/s", figure, "the camera's 30 fps", not lost
    for name, link in LINKS.items():
        take, figure, _ = _record(workspace, seconds, partial(_simulator, workspace, link))
        print(f"       With `simulate --app-view` on the same cores, over {name}: {figure}", flush=True)
        rendered = workspace.folder / "app-view.mp4"
        render = [*COMMAND, "render", str(take), "--end", str(RENDER_S), "--out", str(rendered), "--force"]
        subprocess.run(render, capture_output=True, check=True)
        for which, video in (("live", take.with_suffix(".mp4")), ("in a render", rendered)):
            errors = sorted(_errors_px(video, take, workspace.footage(720).lens))
            median, p95 = (errors[round(share * (len(errors) - 1))] for share in (0.5, 0.95))
            figure = f"median {median:.2f} px, p95 {p95:.2f} px, missing from {errors.count(math.inf)} of {len(errors)}"
            yield f"Its ball, {which}", figure, "2 px from OpenCV's projection", p95 < 2


def _simulator(workspace: Workspace, link: list[str], port: int) -> AbstractContextManager[object]:
    command = [*COMMAND, "simulate", "--app-view", "--connect", f"{LOOPBACK}:{port}", *link]
    return closing(Program(command, workspace.folder))


def _record(
    workspace: Workspace, seconds: float, start_app: Callable[[int], AbstractContextManager[object]]
) -> tuple[Path, str, int]:
    """Returns the take, the figures of the recording in words, and how many frames its video lost."""
    footage = workspace.footage(720)
    with ExitStack() as stack:
        service, port = stack.enter_context(serving(workspace.folder, "--lens", str(footage.lens_file)))
        stack.enter_context(start_app(port))
        for client in (phone(service, footage), dashboard(service)):
            stack.enter_context(in_background(client))
        status_when(service, lambda status: status["camera"]["pose"] and status["objects"])
        time.sleep(SETTLE_S)
        cpu_before = cpu_seconds(service.processes())
        call(service, "record/start", "POST")
        views, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(1)
            views += call(service, "status")["headsets"][0]["views"]
        cores = (cpu_seconds(service.processes()) - cpu_before) / seconds
        recorded = call(service, "record/stop", "POST")
        lost = int(service.expect(r"Recorded \S+ \d+ frames, [\d.]+ s(?:; )?(\d*)") or 0)
    figure = (
        f"{lost} of {recorded['frames']} frames lost, on {cores:.2f} cores; "
        f"{np.mean([view['fps'] for view in views]):.1f} layers a second by {views[-1]['transport']}, "
        f"shown in {sum(view['is_shown'] for view in views)} of {len(views)} s"
    )
    return take_of(workspace, recorded["name"]), figure, lost


def _errors_px(video: Path, take: Path, lens: Lens) -> Iterator[float]:
    """Yields how far the ball in each frame is from its projection by the pose that the footage was made with."""
    ((began_ns,),) = log_of(take, "Began")
    first = next(number for t_ns, _, _, number in log_of(take, "Frame") if t_ns >= began_ns - 1_000_000) - 1
    with av.open(str(video)) as file:
        for index, frame in enumerate(file.decode(video=0)):
            x, y, z = camera_at((first + index) % LOOP_FRAMES).inverse().apply(BALL)
            expected, _ = cv2.projectPoints(np.array([[x, -y, -z]]), np.zeros(3), np.zeros(3), lens.matrix, np.zeros(5))
            seen = centre_of(frame.to_ndarray(format="rgb24"), MAGENTA)
            yield math.inf if seen is None else math.dist(seen, expected.ravel())
