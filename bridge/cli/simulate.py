"""The `simulate` command, which connects simulated glasses to a service."""

import re
from contextlib import closing
from functools import partial
from pathlib import Path

import click

from nreal_observer.bridge.cli.option_values import seconds
from nreal_observer.bridge.cli.options import FILE
from nreal_observer.bridge.ipc.settings import Addresses
from nreal_observer.calibration.base.errors import UserError, printable
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.trajectory.tum import read_trace
from nreal_observer.devices.network.addresses import LOOPBACK
from nreal_observer.devices.shim.frames import DEVICE_ID

MAX_KEY_BYTES, MAX_RPC_BYTES = 128, 64  # as in the shim
MAX_OBJECTS = 100


def endpoint(text: str) -> tuple[str, int]:
    host, _, port = text.partition(":")
    port = port or str(Addresses.sharing_port)
    if not (host and port.isascii() and port.isdigit() and 0 < int(port) < 65536) or "" in host.split("."):
        raise ValueError(f"'{text}' should be HOST:PORT, such as {LOOPBACK}:{Addresses.sharing_port}.")
    return host, int(port)


def device_id(text: str) -> str:
    if not re.fullmatch(DEVICE_ID, text):
        raise ValueError(f"'{printable(text)}' should be 1 to 36 letters from A to Z, digits, - and _.")
    return text


def object_key(text: str) -> str:
    if text.lower() == "head":
        raise ValueError("'head' is the wearer's head, which is always sent.")
    return _short_text(text, MAX_KEY_BYTES)


def rpc_name(text: str) -> str:
    return _short_text(text, MAX_RPC_BYTES)


def _short_text(text: str, max_bytes: int) -> str:
    if not (text.isprintable() and 0 < len(text.encode()) <= max_bytes):
        raise ValueError(f"'{printable(text)}' should be printable text of 1 to {max_bytes} bytes.")
    return text


@click.command()
@click.option("--connect", type=endpoint, default=f"{LOOPBACK}:{Addresses.sharing_port}", metavar="HOST:PORT")
@click.option("--stock", is_flag=True, help="Play an unchanged NRSDK app, not one with the shim.")
@click.option("--app-view", is_flag=True, help="Play an app that draws the spectator's view itself, with sound.")
@click.option("--round-trip", type=click.IntRange(0, 2000), default=0, metavar="MS", help="Delay the app view's link.")
@click.option("--loss", type=click.FloatRange(0, 50), default=0, metavar="PERCENT", help="Lose some of its packets.")
@click.option("--view-fps", type=click.IntRange(1, 60), default=30, metavar="N", help="Draw at most so many layers.")
@click.option("--trace", type=FILE, metavar="FILE.tum", help="Move the head along this trace (right-handed, Y up).")
@click.option("--name", type=device_id, metavar="NAME", help="The headset's name.  [default: a new one each time]")
@click.option(
    "--object",
    "keys",
    type=object_key,
    multiple=True,
    metavar="KEY",
    help="Send this object, and not the sample ones. Repeat it for more.",
)
@click.option(
    "--trigger",
    "triggers",
    type=(str, rpc_name, seconds),
    multiple=True,
    metavar="KEY NAME S",
    help="Send this RPC to an object every S seconds. Repeat it for more.",
)
@click.option(
    "--visitors",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Play N visitors, who each put the glasses on and down.",
)
@click.option("--stay", type=seconds, metavar="S", help="How long each visitor wears the glasses.  [default: 10]")
@click.option(
    "--gap", type=seconds, metavar="S", help="How long they lie on the table between visitors.  [default: 10]"
)
@click.option(
    "--duration",
    type=seconds,
    metavar="S",
    help="Stop after this long.  [default: the end of the visits or of the trace, or never]",
)
def simulate(
    connect: tuple[str, int],
    stock: bool,
    app_view: bool,
    round_trip: int,
    loss: float,
    view_fps: int,
    trace: Path | None,
    name: str | None,
    keys: tuple[str, ...],
    triggers: tuple[tuple[str, str, float], ...],
    visitors: int | None,
    stay: float | None,
    gap: float | None,
    duration: float | None,
) -> None:
    """Play a pair of glasses, on the real protocol."""
    from nreal_observer.devices.simulator import stock as simulator
    from nreal_observer.devices.simulator.sharing_client import SharingClient
    from nreal_observer.devices.simulator.shim import simulate_shim
    from nreal_observer.devices.simulator.triggers import Trigger
    from nreal_observer.devices.simulator.visitors import Visitors

    if stock and app_view:
        raise UserError("--app-view needs the shim, so it cannot go with --stock.")
    if (round_trip, loss, view_fps) != (0, 0, 30) and not app_view:
        raise UserError("--round-trip, --loss and --view-fps change only app view. Add --app-view.")
    if stock and name:
        raise UserError("A stock app is named by its address, so --name cannot go with --stock.")
    if (stay or gap) and not visitors:
        raise UserError("--stay and --gap change only visits. Add --visitors.")
    if len(keys) > MAX_OBJECTS:
        raise UserError(f"--object can be given at most {MAX_OBJECTS} times.")
    motions, open_view = simulator.tabletop_motions(), None
    if keys:
        motions = {"head": motions["head"]} | simulator.row_motions(list(dict.fromkeys(keys)))
    rpcs = [Trigger(*trigger) for trigger in triggers]
    if unknown := [rpc.key for rpc in rpcs if rpc.key not in motions]:
        raise UserError(
            f"--trigger names '{printable(unknown[0])}', which is none of {', '.join(motions)}. Add it with --object."
        )
    visits = Visitors(visitors, stay or Visitors.stay_s, gap or Visitors.gap_s) if visitors else None
    duration = duration or (visits.duration_s if visits else None)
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
            if visits:
                motions["head"] = visits.head(motions["head"])
            with closing(SharingClient(*connect)) as client:
                click.echo(f"Connected to {connect[0]}:{connect[1]}, sending {', '.join(motions)}. Ctrl-C stops.")
                simulator.simulate(client, motions, duration, rpcs)
        else:
            simulate_shim(
                connect, motions, duration, Pose(), click.echo, open_view, name=name, triggers=rpcs, visitors=visits
            )
    except OSError:
        click.echo("The server closed the connection.")
    except KeyboardInterrupt:
        pass
