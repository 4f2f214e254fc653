"""The `nreal-observer` command."""

import io
import sys

import click

from nreal_observer.bridge.cli.board import board
from nreal_observer.bridge.cli.demo import demo
from nreal_observer.bridge.cli.doctor import doctor
from nreal_observer.bridge.cli.lens import lens
from nreal_observer.bridge.cli.remote import record, status
from nreal_observer.bridge.cli.serve import serve
from nreal_observer.bridge.cli.shim import shim
from nreal_observer.bridge.cli.simulate import simulate
from nreal_observer.bridge.cli.track import track
from nreal_observer.calibration.errors import UserError


@click.group(
    commands=[board, demo, doctor, lens, record, serve, shim, simulate, status, track],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(package_name="nreal-observer")
def commands() -> None:
    """Spectator video for Nreal Light: what the wearer sees, drawn over a camera's picture."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)  # a Windows pipe cannot take every name
    try:
        sys.exit(commands.main(prog_name="nreal-observer", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "nreal-observer"
        click.echo(f"Error: {error.format_message()}\nSee '{command} --help'.", err=True)
        sys.exit(2)
    except UserError as error:
        sys.exit(f"Error: {error}")
    except click.Abort:
        sys.exit(130)
