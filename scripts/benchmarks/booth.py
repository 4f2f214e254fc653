"""Measures the frames that a booth loses while it runs by itself, with viewers, downloads and social cuts."""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.clients import (
    call,
    dashboard,
    download,
    feed_page,
    in_background,
    phone,
    status_when,
    visited_glasses,
)
from benchmarks.programs import COMMAND, Program, cpu_seconds, serving
from benchmarks.workspace import RATE, Row, Workspace
from nreal_observer.devices.simulator.visitors import Visitors
from support.viewer import Viewer

VISITORS, BASELINE_VISITORS, VIEWERS = 10, 5, 10
STAY_S, GAP_S, SETTLE_S = 7.0, 4.0, 3.0
LAST_CODE_S = 15.0  # a busy machine saves the last take late


@dataclass
class _Day:
    """The figures of one run. The lists have one entry for each take."""

    frames: int = 0
    lost_from_video: list[int] = field(default_factory=list)
    lost_from_take: list[int] = field(default_factory=list)
    own_clips: int = 0  # links that gave the right file
    undrawn: int = 0  # frames of the live picture, between the takes too
    cuts: dict[str, Any] = field(default_factory=dict)  # as in /api/booth
    viewer_fps: list[float] = field(default_factory=list)
    cores: float = 0.0

    def losses(self) -> str:
        video, take = (" ".join(map(str, lost)) for lost in (self.lost_from_video, self.lost_from_take))
        return (
            f"{len(self.lost_from_video)} takes with {self.frames} frames; lost from each video: {video}; from each "
            f"take: {take}; {self.cores:.2f} cores"
        )


def rows(workspace: Workspace) -> Iterator[Row]:
    plain = _run(workspace, "plain", BASELINE_VISITORS, viewers=0, cut="none")
    busy = _run(workspace, "busy", VISITORS, viewers=VIEWERS, cut="9:16")
    yield (
        f"A booth at 720p30 with {VISITORS} visitors, {VIEWERS} viewers and 9:16 cuts",
        busy.losses(),
        f"{BASELINE_VISITORS} visitors with no viewers and no cuts: {plain.losses()}",
        len(busy.lost_from_video) == VISITORS and not any(busy.lost_from_video + busy.lost_from_take),
    )
    yield (
        "Frames that the live picture skipped, during and between those takes",
        f"{busy.undrawn} in {VISITORS} visits",
        f"{plain.undrawn} in {BASELINE_VISITORS} visits with no viewers and no cuts",
        busy.undrawn / VISITORS <= plain.undrawn / BASELINE_VISITORS,
    )
    yield "Visitors whose link gave their own clip", str(busy.own_clips), str(VISITORS), busy.own_clips == VISITORS
    cuts = "{done} done, {waiting} waiting, {failed} failed".format(**busy.cuts)
    failure = f" ({busy.cuts['last_failure']})" if busy.cuts["failed"] else ""
    yield "Social cuts when the last visitor has left", cuts + failure, "none failed", not failure
    slowest = min(busy.viewer_fps)
    yield "The slowest viewer", f"{slowest:.1f} fps", f"the camera's {RATE} fps", slowest >= 0.9 * RATE


def _run(workspace: Workspace, name: str, visitors: int, viewers: int, cut: str) -> _Day:
    footage, folder, day = workspace.footage(720), workspace.folder / f"booth-{name}", _Day()
    folder.mkdir()
    options = ["--lens", str(footage.lens_file), "--scene", str(workspace.scene(shadow=True))]
    options += ["--viewer-token", "bench-viewers-token"] if viewers else []
    with ExitStack() as stack:
        service, port = stack.enter_context(serving(folder, *options))
        for client in (phone(service, footage), dashboard(service)):
            stack.enter_context(in_background(client))
        status_when(service, lambda status: status["camera"]["pose"])
        settings = {"auto_takes": True, "share_links": True, "replays": True, "social_cut": cut}
        url = call(service, "booth", "POST", settings)["links"]["viewers"]
        watching = [stack.enter_context(closing(Viewer(url))) for _ in range(viewers)]
        for _ in watching:
            stack.enter_context(in_background(feed_page(url)))
        time.sleep(SETTLE_S)

        timetable, processes = Visitors(visitors, STAY_S, GAP_S), service.processes()
        began, cpu_before = time.monotonic(), cpu_seconds(processes)
        dropped, pictures = call(service, "status")["camera"]["dropped"], [one.pictures for one in watching]
        with in_background(visited_glasses(port, timetable)):
            links = _scan_codes(service, visitors, began + timetable.duration_s + LAST_CODE_S)
        seconds = time.monotonic() - began
        day.cores = (cpu_seconds(processes) - cpu_before) / seconds  # the renders' processes are not among them
        day.undrawn = call(service, "status")["camera"]["dropped"] - dropped
        day.viewer_fps = [(one.pictures - then) / seconds for one, then in zip(watching, pictures, strict=True)]
        day.cuts = call(service, "booth")["cuts"]
        # The last file may be replaced by its copy with the index first, between the two readings.
        for _ in range(2):
            clips = {link: folder / "recordings" / clip for link, clip in links.items()}
            own = sum(download(f"{link}/video") == path.read_bytes() for link, path in clips.items())
            day.own_clips = max(day.own_clips, own)
        output = service.output
    for video, frames, repeated in re.findall(r"Recorded (.+?\.mp4): (\d+) frames, [\d.]+ s(?:; )?(\d*)", output):
        day.frames += int(frames)
        due, stored = _frames_of((folder / video).with_suffix(".take"))
        day.lost_from_video.append(int(repeated or 0) + max(stored - int(frames), 0))
        day.lost_from_take.append(due - stored)
    return day


def _scan_codes(service: Program, visitors: int, until: float) -> dict[str, str]:
    """Downloads each clip when its code appears, as its visitor would. Returns the recordings' names by their links."""
    links: dict[str, str] = {}
    while len(links) < visitors and time.monotonic() < until:
        if (code := call(service, "booth")["code"]) and code["url"] not in links:
            links[code["url"]] = code["name"]
            download(code["url"])
            download(f"{code['url']}/video?download")
        time.sleep(0.5)
    return links


def _frames_of(take: Path) -> tuple[int, int]:
    """Returns how many frames the phone sent during a take, and how many the take has."""
    info = json.loads(subprocess.run([*COMMAND, "info", str(take), "--json"], capture_output=True).stdout)
    return round(info["seconds"] * RATE), info["cameras"][0]["frames"]
