"""The `demo` command, which runs the whole system with no hardware."""

import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
from rich.console import Console
from rich.progress import track as with_progress

from nreal_observer.bridge.cli import option_values, options
from nreal_observer.bridge.cli.terminal import Terminal
from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc.events import Event, RelayReady, StudioStatus
from nreal_observer.bridge.ipc.settings import Addresses, CameraChoice, RecordingPlan, Settings
from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.bridge.supervisor.service import Service
from nreal_observer.bridge.take.claim import check_recording
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.output_files import unused_path
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.devices.network.addresses import LOOPBACK


@click.command()
@click.option("--seconds", type=option_values.seconds, default=8, metavar="N", help="The video's length.")
@click.option("--out", type=options.FILE, metavar="FILE.mp4", help="[default: demo.mp4, or the next free name]")
@click.option("--hide-anchor", is_flag=True, help="Paint the printed sheets out of the picture.")
@options.force_option
def demo(seconds: float, out: Path | None, hide_anchor: bool, force: bool) -> None:
    """Run the whole system with simulated glasses and generated footage, on loopback."""
    from nreal_observer.bridge.demo import app, footage
    from nreal_observer.devices.media.frames import USUAL_RATE

    out = out or (Path("demo.mp4") if force else unused_path(Path("demo.mp4")))
    with tempfile.TemporaryDirectory(prefix="nreal-observer-") as temporary:
        take = Path(temporary) / "take"
        record = RecordingPlan(out, take, check_recording(out, take, force), is_the_whole_job=True)
        clip, lens = Path(temporary) / "room.mp4", Path(temporary) / "lens.json"
        frames, console = max(round(seconds * USUAL_RATE), 1), Console()
        console.print("Making footage of a room, to stand in for the camera.")
        quiet = not console.is_interactive
        with closing(footage.film(clip, frames)) as filming:
            list(with_progress(filming, "", frames, console=console, transient=True, disable=quiet))
        footage.write_lens(lens)
        scene = read_scene(app.write_scene(Path(temporary)))
        cameras, addresses = (CameraChoice(str(clip), str(lens)),), Addresses.any_free()
        settings = Settings(cameras=cameras, addresses=addresses, scene=scene, record=record, wait_for_headset=True)
        _serve(replace(settings, quality="best", hides_anchor=hide_anchor))  # a file can wait for a slow laptop


def _serve(settings: Settings) -> None:
    """Runs the service, and connects simulated glasses whose motion follows the footage's clock."""
    began_ns: int | None = None

    def footage_time() -> float:
        return 0.0 if began_ns is None else (time.perf_counter_ns() - began_ns) / SECOND

    def on_event(event: Event) -> None:
        nonlocal began_ns
        if isinstance(event, RelayReady):
            for has_app_view in (False, True):
                arguments = (event.sharing_port, footage_time, has_app_view)
                threading.Thread(target=_simulate_glasses, args=arguments, name="simulator", daemon=True).start()
        elif isinstance(event, StudioStatus):
            began_ns = event.began_ns
        elif isinstance(event, Recorded):
            event = replace(event, take=None)  # the take is about to be deleted
        terminal.show(event)

    with Terminal() as terminal:
        Service(settings, on_event).run()


def _simulate_glasses(port: int, footage_time: Callable[[], float], has_app_view: bool) -> None:
    """Plays one of two apps, so that the demo shows both ways: one sends poses for meshes, and the other pixels."""
    from nreal_observer.bridge.demo.app import STARTED_AT, motions
    from nreal_observer.bridge.demo.effects import effects_app
    from nreal_observer.devices.simulator.shim import simulate_shim
    from nreal_observer.devices.simulator.view_client import SimulatedLink, ViewClient

    moving, open_view = motions(footage_time), None
    if has_app_view:
        moving, open_view = {"head": moving["head"]}, partial(ViewClient, LOOPBACK, effects_app(), SimulatedLink())
    with suppress(OSError, UserError):  # the connection ends when the service stops
        simulate_shim((LOOPBACK, port), moving, None, STARTED_AT.inverse(), lambda _: None, open_view)
