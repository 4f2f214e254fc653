"""`nreal-observer demo`."""

import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import click
from rich.console import Console
from rich.progress import track as with_progress

from nreal_observer.bridge.cli import options
from nreal_observer.bridge.cli.terminal import Terminal
from nreal_observer.bridge.orders import StartRecording
from nreal_observer.bridge.reports import Recorded, RelayReady, Report, StudioStatus
from nreal_observer.bridge.scene import read_scene
from nreal_observer.bridge.service import Service
from nreal_observer.bridge.settings import Addresses, Settings
from nreal_observer.bridge.take.claim import check_recording
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.output_files import unused_path
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.network import LOOPBACK


@click.command()
@click.option("--seconds", type=options.seconds, default=8, metavar="N", help="The video's length.")
@click.option("--out", type=options.FILE, metavar="FILE.mp4", help="[default: demo.mp4, or the next free name]")
@options.force_option
def demo(seconds: float, out: Path | None, force: bool) -> None:
    """Run the whole system with simulated glasses and generated footage, on loopback."""
    from nreal_observer.bridge.demo import app, footage
    from nreal_observer.devices.cameras.camera import USUAL_RATE

    out = out or (Path("demo.mp4") if force else unused_path(Path("demo.mp4")))
    with tempfile.TemporaryDirectory(prefix="nreal-observer-") as temporary:
        take = Path(temporary) / "take"
        record = StartRecording(out, take, check_recording(out, take, force), is_the_whole_job=True)
        clip, lens = Path(temporary) / "room.mp4", Path(temporary) / "lens.json"
        frames, console = max(round(seconds * USUAL_RATE), 1), Console()
        console.print("Making footage of a room, to stand in for the camera.")
        quiet = not console.is_interactive
        with closing(footage.film(clip, frames)) as filming:
            list(with_progress(filming, "", frames, console=console, transient=True, disable=quiet))
        footage.write_lens(lens)
        scene = read_scene(app.write_scene(Path(temporary)))
        settings = Settings(str(clip), Addresses.any_free(), scene, str(lens), record=record, wait_for_headset=True)
        _serve(replace(settings, quality="best"))  # a file can wait for a slow laptop


def _serve(settings: Settings) -> None:
    began_ns: int | None = None

    def footage_time() -> float:
        return 0.0 if began_ns is None else (time.perf_counter_ns() - began_ns) / SECOND

    def show(report: Report) -> None:
        nonlocal began_ns
        if isinstance(report, RelayReady):
            threading.Thread(target=_wear_glasses, args=(report.sharing_port, footage_time), daemon=True).start()
        elif isinstance(report, StudioStatus):
            began_ns = report.began_ns
        elif isinstance(report, Recorded):
            report = replace(report, take=None)  # it is about to be deleted
        terminal.show(report)

    with Terminal() as terminal:
        Service(settings, show).run()


def _wear_glasses(port: int, footage_time: Callable[[], float]) -> None:
    from nreal_observer.bridge.demo.app import STARTED_AT, motions
    from nreal_observer.devices.shim_simulator import simulate_shim

    with suppress(OSError, UserError):  # until the service stops
        simulate_shim((LOOPBACK, port), motions(footage_time), None, STARTED_AT.inverse(), say=lambda _: None)
