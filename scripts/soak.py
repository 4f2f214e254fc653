"""Runs the real service on loopback while its clients and visitors come and go, and shows whether anything grows.

usage: .venv/bin/python scripts/soak.py [MINUTES]
"""

import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import npm_models
from benchmarks.clients import (
    call,
    dashboard,
    download,
    feed_page,
    glasses,
    in_background,
    phone,
    status_when,
    visited_glasses,
)
from benchmarks.drawn_app import drawn_app
from benchmarks.programs import COMMAND, LOOPBACK, Program, megabytes, serving
from benchmarks.workspace import Workspace

from nreal_observer.devices.simulator.visitors import Visitors

ROUND_S, VIEWERS = 20, 3
# A shim that is away is remembered for five minutes, so the figures settle only after that.
SETTLED_SHARE = 0.3
ALLOWED_GROWTH = {"MB": 0.05, "threads": 0.0, "file handles": 0.0}


def usage(service: Program) -> tuple[float, int, int]:
    """Returns the service's megabytes, threads and file handles."""
    processes = service.processes()
    handles = sum(one.num_handles() if sys.platform == "win32" else one.num_fds() for one in processes)
    return megabytes(service), sum(one.num_threads() for one in processes), handles


def clear_recordings(workspace: Workspace) -> None:
    """Keeps the disk from filling. The last file may still be being rewritten, and then goes in the next round."""
    time.sleep(2)
    shutil.rmtree(workspace.folder / "recordings", ignore_errors=True)


def shows_app_view(status: Any) -> bool:
    return any(view["is_shown"] for headset in status["headsets"] for view in headset["views"])


def one_round(service: Program, port: int, workspace: Workspace, number: int) -> None:
    """Records meshes and then app view. The stock app is killed, and every third round has a new phone."""
    generator = random.Random(number)
    with ExitStack() as stack:
        secret = f"soak-phone-{number // 3}"
        if number and number % 3 == 0:
            with in_background(phone(service, workspace.footage(360), secret)):
                (waiting,) = status_when(service, lambda status: status["waiting_phones"])["waiting_phones"]
                call(service, f"phones/{waiting['number']}/approve", "POST")
        stack.enter_context(in_background(phone(service, workspace.footage(generator.choice((360, 720))), secret)))
        stack.enter_context(in_background(dashboard(service)))
        stock = [*COMMAND, "simulate", "--stock", "--connect", f"{LOOPBACK}:{port}"]
        stack.enter_context(closing(Program(stock, workspace.folder)))
        status_when(service, lambda status: status["camera"]["pose"])
        call(service, "record/start", "POST")
        with in_background(glasses(port)):
            time.sleep(ROUND_S / 2 - 2)
        with in_background(drawn_app(port)):
            status_when(service, shows_app_view)
            time.sleep(ROUND_S / 2 - 2)
        recorded = call(service, "record/stop", "POST")
        assert recorded.get("frames"), recorded
    clear_recordings(workspace)


def unattended_round(service: Program, port: int, workspace: Workspace, number: int) -> None:
    """Lets the booth record two visitors, who download their clips, while viewers watch."""
    from support.viewer import Viewer

    settings = {"auto_takes": True, "share_links": True, "replays": True}
    url = call(service, "booth", "POST", settings)["links"]["viewers"]
    with ExitStack() as stack:
        stack.enter_context(in_background(phone(service, workspace.footage(360), f"soak-phone-{number // 3}")))
        status_when(service, lambda status: status["camera"]["pose"])
        for _ in range(VIEWERS):
            stack.enter_context(closing(Viewer(url)))
            stack.enter_context(in_background(feed_page(url)))
        stack.enter_context(in_background(visited_glasses(port, Visitors(2, stay_s=5, gap_s=3))))
        for _ in range(2):
            status_when(service, lambda status: status["recording"])
            status_when(service, lambda status: not status["recording"])
            time.sleep(0.5)
            link = call(service, "booth")["code"]["url"]
            download(link)  # its code then gives way to a replay
            assert download(f"{link}/video")[4:8] == b"ftyp"
        time.sleep(10)
    call(service, "booth", "POST", {"auto_takes": False})
    clear_recordings(workspace)


def main(minutes: float) -> int:
    if npm_models.FOLDER.is_dir():  # the service has an empty home folder
        os.environ.setdefault("NREAL_OBSERVER_MODELS", str(npm_models.FOLDER))
    with tempfile.TemporaryDirectory(prefix="nreal-observer-") as temporary:
        workspace, samples = Workspace(Path(temporary), Path(temporary)), list[tuple[float, int, int]]()
        for height in (360, 720):  # made now, so that no round waits for it
            workspace.footage(height)
        options = ["--scene", str(workspace.scene(shadow=True)), "--viewer-token", "soak-viewers-token"]
        with serving(workspace.folder, *options) as (service, port):
            started, pids = time.monotonic(), {one.pid for one in service.processes()}
            while (elapsed := time.monotonic() - started) < 60 * minutes:
                one_round(service, port, workspace, len(samples))
                unattended_round(service, port, workspace, len(samples))
                samples.append(now := usage(service))
                print(f"{elapsed / 60:5.1f} min: {now[0]:4.0f} MB, {now[1]} threads, {now[2]} file handles", flush=True)
            is_flat = pids == {one.pid for one in service.processes()}
            print("No process was restarted." if is_flat else "A process was restarted.")
    settled = samples[int(SETTLED_SHARE * len(samples)) :]
    third = max(len(settled) // 3, 1)
    for column, (unit, allowed) in enumerate(ALLOWED_GROWTH.items()):
        early, late = (statistics.median(row[column] for row in part) for part in (settled[:third], settled[-third:]))
        is_flat &= late <= early * (1 + allowed)
        print(f"{unit}: {early:.0f} early, {late:.0f} late")
    print("Flat." if is_flat else "NOT flat.")
    return 0 if is_flat else 1


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))  # for tests/support
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 20))
