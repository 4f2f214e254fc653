"""`nreal-observer simulate`."""

from contextlib import closing
from pathlib import Path

import click

from nreal_observer.bridge.cli.options import FILE, seconds
from nreal_observer.bridge.settings import Addresses
from nreal_observer.calibration.pose import Pose
from nreal_observer.calibration.tum import read_trace
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.network import LOOPBACK


def endpoint(text: str) -> tuple[str, int]:
    host, _, port = text.partition(":")
    port = port or str(Addresses.sharing_port)
    if not (host and port.isascii() and port.isdigit() and 0 < int(port) < 65536) or "" in host.split("."):
        raise ValueError(f"'{text}' should be HOST:PORT, such as {LOOPBACK}:{Addresses.sharing_port}.")
    return host, int(port)


@click.command()
@click.option("--connect", type=endpoint, default=f"{LOOPBACK}:{Addresses.sharing_port}", metavar="HOST:PORT")
@click.option("--stock", is_flag=True, help="Play an unchanged NRSDK app, not one with the shim.")
@click.option("--trace", type=FILE, metavar="FILE.tum", help="Move the head along this trace (right-handed, Y up).")
@click.option(
    "--duration", type=seconds, metavar="S", help="Stop after this long.  [default: the trace's end, or never]"
)
def simulate(connect: tuple[str, int], stock: bool, trace: Path | None, duration: float | None) -> None:
    """Play a pair of glasses, on the real protocol."""
    from nreal_observer.devices import simulator
    from nreal_observer.devices.sharing.client import SharingClient
    from nreal_observer.devices.shim_simulator import simulate_shim

    motions = simulator.tabletop_motions()
    if trace:
        samples = read_trace(trace)
        motions["head"] = simulator.traced_motion(samples)
        duration = duration or samples[-1][0] / SECOND
    try:
        if stock:
            with closing(SharingClient(*connect)) as client:
                click.echo(f"Connected to {connect[0]}:{connect[1]}, sending {', '.join(motions)}. Ctrl-C stops.")
                simulator.simulate(client, motions, duration)
        else:
            simulate_shim(connect, motions, duration, Pose(), click.echo)
    except OSError:
        click.echo("The server closed the connection.")
    except KeyboardInterrupt:
        pass
