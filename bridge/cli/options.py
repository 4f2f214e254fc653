"""Options that several commands share."""

import math
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, TypeVar

import click

from nreal_observer.bridge.settings import MAX_DELAY_MS, Addresses
from nreal_observer.calibration.decimal_commas import comma_hint
from nreal_observer.devices.network import LOOPBACK

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path, readable=False)  # the code that opens it has more to say about a bad one
CORNERS = ("top-left", "top-right", "bottom-left", "bottom-right")
PORT = click.IntRange(0, 65535)


def seconds(text: str | float) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"'{text}' is not a positive number of seconds.{comma_hint(str(text))}")


def milliseconds(text: str | float) -> float:
    with suppress(ValueError):
        if abs(number := float(str(text).lower().removesuffix("ms"))) <= MAX_DELAY_MS:
            if 0 < abs(number) < 0.5:
                raise click.BadParameter(f"{text} looks like seconds. Give milliseconds, such as {number * 1000:g}.")
            return number
    raise ValueError(
        f"'{text}' is not a number of milliseconds from -{MAX_DELAY_MS} to {MAX_DELAY_MS}.{comma_hint(str(text))}"
    )


def address(text: str) -> str:
    try:
        return LOOPBACK if text.lower() == "localhost" else str(IPv4Address(text))
    except ValueError:
        raise ValueError(f"'{text}' is not an IPv4 address such as 192.168.1.20.") from None


lens_option = click.option(
    "--lens", metavar="FILE", help="The camera's lens file.  [default: learned from the picture]"
)
board_option = click.option("--board", type=FILE, metavar="FILE", help="A board file.  [default: the printed anchor]")
logo_option = click.option("--logo", type=FILE, metavar="FILE.png", help="A picture to lay in a corner of the video.")
logo_corner_option = click.option(
    "--logo-corner", type=click.Choice(CORNERS, case_sensitive=False), default="bottom-right", help="Which corner."
)
force_option = click.option("--force", is_flag=True, help="Replace the output file if it exists.")


def address_options(command: Command) -> Command:
    """Adds an option for each field of `Addresses`."""
    ports = {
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
