"""`nreal-observer doctor`."""

import sys
from typing import Any

import click

from nreal_observer.bridge.cli.options import address_options
from nreal_observer.bridge.settings import Addresses

COLORS = {"ok": "green", "note": "yellow", "FAIL": "red"}


@click.command()
@address_options
def doctor(**addresses: Any) -> None:
    """Check graphics, encoders, cameras, live outputs, the disk, ports and addresses, and say what to do."""
    from nreal_observer.bridge.checkup import check_machine

    failed = False
    for finding in check_machine(Addresses(**addresses)):
        click.echo(
            f"{click.style(f'{finding.verdict:<5}', COLORS[finding.verdict])}{finding.subject:<11}{finding.text}"
        )
        failed |= finding.verdict == "FAIL"
    sys.exit(1 if failed else 0)
