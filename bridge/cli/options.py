"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from nreal_observer.bridge.cli.option_values import address
from nreal_observer.bridge.ipc.settings import Addresses

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path, readable=False)  # the code that opens the file gives a better error than click
PORT = click.IntRange(0, 65535)


board_option = click.option("--board", type=FILE, metavar="FILE", help="A board file.  [default: the printed anchor]")
anchor_on_option = click.option(
    "--anchor-on",
    "is_anchor_on_wall",
    type=click.Choice(["table", "wall"], case_sensitive=False),
    callback=lambda _context, _option, place: None if place is None else place == "wall",
    help="Whether the anchor lies flat or hangs upright.  [default: found out]",
)
force_option = click.option("--force", is_flag=True, help="Replace the output file if it exists.")


content_option = click.option(
    "--content",
    type=click.Choice(["app-view", "meshes"], case_sensitive=False),
    default="app-view",
    help="Show what an app draws itself where there is any, or always meshes and the scene's models.",
)


def address_options(command: Command) -> Command:
    """Adds an option for each field of `Addresses` that every run uses."""
    ports = {
        "view_port": "TCP port for app view, and the first of its UDP ports. 0 takes any that are free.",
        "local_port": "HTTP port of the dashboard and the clean feed, on loopback. It moves if taken.",
        "bus_port": "ZeroMQ port of the bus, on loopback.",
        "web_port": "HTTPS port of the phone's page.",
        "discovery_port": "UDP port on which the glasses look for us.",
        "sharing_port": "TCP port that the glasses connect to.",
    }
    for name, meaning in ports.items():
        flag = f"--{name.replace('_', '-')}"
        command = click.option(flag, type=PORT, default=getattr(Addresses, name), metavar="PORT", help=meaning)(command)
    bind = click.option(
        "--bind", type=address, default=Addresses.bind, metavar="ADDR", help="Serve on one address only."
    )
    return bind(command)
