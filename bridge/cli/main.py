"""The `nreal-observer` command."""

import io
import sys
from importlib import import_module

import click

from nreal_observer.bridge.cli.secret_arguments import hide_from_process_list, without_secret_arguments
from nreal_observer.bridge.native_libraries import configure_native_libraries, load_video_libraries_quietly
from nreal_observer.calibration.errors import UserError

# Each command's module in this package.
MODULES = {
    "board": "board",
    "calibrate": "calibrate",
    "demo": "demo",
    "doctor": "doctor",
    "info": "info",
    "lens": "lens",
    "pair": "shim",
    "record": "remote",
    "render": "render",
    "serve": "serve",
    "shim": "shim",
    "simulate": "simulate",
    "status": "remote",
    "track": "track",
}
VIDEO_COMMANDS = ("calibrate", "demo", "doctor", "info", "render", "serve", "track")


class Commands(click.Group):
    """Imports only the command that is run, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        command: click.Command = getattr(import_module(f"{__package__}.{MODULES[cmd_name]}"), cmd_name)
        return command


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(package_name="nreal-observer")
@click.pass_context
def commands(context: click.Context) -> None:
    """Spectator video for Nreal Light: what the wearer sees, drawn over a camera's picture."""
    if context.invoked_subcommand in VIDEO_COMMANDS:
        load_video_libraries_quietly()


def main() -> None:
    hide_from_process_list()
    configure_native_libraries()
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
        message = without_secret_arguments(error.format_message())
        click.echo(f"Error: {message}\nSee '{command} --help'.", err=True)
        sys.exit(2)
    except UserError as error:
        sys.exit(f"Error: {without_secret_arguments(str(error))}")
    except (click.Abort, KeyboardInterrupt):
        sys.exit(130)
