"""The `simulate` command, which connects simulated glasses to a service."""

from contextlib import closing
from functools import partial
from pathlib import Path

import click

from nreal_observer.bridge.cli.option_values import seconds
from nreal_observer.bridge.cli.options import FILE
from nreal_observer.bridge.ipc.settings import Addresses
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.trajectory.tum import read_trace
from nreal_observer.devices.network.addresses import LOOPBACK


def endpoint(text: str) -> tuple[str, int]:
    host, _, port = text.partition(":")
    port = port or str(Addresses.sharing_port)
    if not (host and port.isascii() and port.isdigit() and 0 < int(port) < 65536) or "" in host.split("."):
        raise ValueError(f"'{text}' should be HOST:PORT, such as {LOOPBACK}:{Addresses.sharing_port}.")
    return host, int(port)


@click.command()
@click.option("--connect", type=endpoint, default=f"{LOOPBACK}:{Addresses.sharing_port}", metavar="HOST:PORT")
@click.option("--stock", is_flag=True, help="Play an unchanged NRSDK app, not one with the shim.")
@click.option("--app-view", is_flag=True, help="Play an app that draws the spectator's view itself, with sound.")
@click.option("--round-trip", type=click.IntRange(0, 2000), default=0, metavar="MS", help="Delay the app view's link.")
@click.option("--loss", type=click.FloatRange(0, 50), default=0, metavar="PERCENT", help="Lose some of its packets.")
@click.option("--view-fps", type=click.IntRange(1, 60), default=30, metavar="N", help="Draw at most so many layers.")
@click.option("--trace", type=FILE, metavar="FILE.tum", help="Move the head along this trace (right-handed, Y up).")
@click.option(
    "--duration", type=seconds, metavar="S", help="Stop after this long.  [default: the trace's end, or never]"
)
def simulate(
    connect: tuple[str, int],
    stock: bool,
    app_view: bool,
    round_trip: int,
    loss: float,
    view_fps: int,
    trace: Path | None,
    duration: float | None,
) -> None:
    """Play a pair of glasses, on the real protocol."""
    from nreal_observer.devices.simulator import stock as simulator
    from nreal_observer.devices.simulator.sharing_client import SharingClient
    from nreal_observer.devices.simulator.shim import simulate_shim

    if stock and app_view:
        raise UserError("--app-view needs the shim, so it cannot go with --stock.")
    if (round_trip, loss, view_fps) != (0, 0, 30) and not app_view:
        raise UserError("--round-trip, --loss and --view-fps change only app view. Add --app-view.")
    motions, open_view = simulator.tabletop_motions(), None
    if trace:
        samples = read_trace(trace)
        motions["head"] = simulator.traced_motion(samples)
        duration = duration or samples[-1][0] / SECOND
    if app_view:
        from nreal_observer.devices.simulator.sample_app import sample_app
        from nreal_observer.devices.simulator.view_client import SimulatedLink, ViewClient

        link = SimulatedLink(round_trip / 1000, loss / 100, view_fps)
        open_view = partial(ViewClient, connect[0], sample_app(motions), link)
    try:
        if stock:
            with closing(SharingClient(*connect)) as client:
                click.echo(f"Connected to {connect[0]}:{connect[1]}, sending {', '.join(motions)}. Ctrl-C stops.")
                simulator.simulate(client, motions, duration)
        else:
            simulate_shim(connect, motions, duration, Pose(), click.echo, open_view)
    except OSError:
        click.echo("The server closed the connection.")
    except KeyboardInterrupt:
        pass
