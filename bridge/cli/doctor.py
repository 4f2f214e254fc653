"""The `doctor` command, which checks this machine and can write a bug report."""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from nreal_observer.bridge.cli.options import FILE, address_options, force_option
from nreal_observer.bridge.ipc.native_libraries import load_video_libraries_quietly
from nreal_observer.bridge.ipc.settings import Addresses
from nreal_observer.bridge.storage.log_file import log_folder
from nreal_observer.calibration.base.output_files import Outputs

COLORS = {"ok": "green", "note": "yellow", "FAIL": "red"}

logger = logging.getLogger(__name__)


@click.command()
@click.option("--report", type=FILE, metavar="FILE.zip", help="Also gather the log and the versions, for a bug report.")
@force_option
@address_options
def doctor(report: Path | None, force: bool, **ports: Any) -> None:
    """Check graphics, encoders, cameras, live outputs, the disk, ports and addresses, and fetch the models."""
    from nreal_observer.bridge.cli.bug_report import CONTENTS, write_bug_report

    addresses = Addresses(**ports)
    lines = []
    with Outputs(force) as outputs:
        report_file = outputs.file(report, ".zip") if report else None
        for subject, verdict, text in _findings(addresses):
            click.echo(f"{click.style(f'{verdict:<5}', COLORS[verdict])}{subject:<11}{text}")
            lines.append(f"{verdict:<5}{subject:<11}{text}")
            logger.info("%s", lines[-1])
        click.echo(f"The log is in {log_folder()}.")
        if report_file:
            with report_file.writing() as draft:
                write_bug_report(draft, lines, addresses.local_port)
            click.echo(f"Wrote {report}. {CONTENTS}")
    sys.exit(1 if any(line.startswith("FAIL") for line in lines) else 0)


def _findings(addresses: Addresses) -> Iterator[tuple[str, str, str]]:
    """Runs the checks. A library that cannot be loaded is a finding too, and must not prevent the report."""
    try:
        load_video_libraries_quietly()
        from nreal_observer.bridge.cli.doctor_checks import check_machine
    except Exception as error:
        logger.exception("The checks cannot be loaded.")
        yield "Program", "FAIL", f"A library cannot be loaded ({error}). Install nreal-observer again."
    else:
        yield from check_machine(addresses)
