"""The entry point of `nreal-observer`: it sets up the process and its log, runs a command, and shows its error."""

import io
import logging
import os
import re
import sys
import time
from collections.abc import Mapping
from contextlib import nullcontext
from copy import copy
from importlib import import_module
from pathlib import Path

import click

from nreal_observer.bridge.cli.secret_arguments import (
    hide_from_process_list,
    register_secret_arguments,
    without_secret_arguments,
)
from nreal_observer.bridge.ipc.native_libraries import configure_native_libraries, load_video_libraries_quietly
from nreal_observer.bridge.storage.log_file import IN_EVERY_FILE, logging_to_file
from nreal_observer.calibration.base.errors import UserError

# Each command's module in this package.
MODULES = {
    "board": "board",
    "calibrate": "calibrate",
    "demo": "demo",
    "describe": "describe",
    "doctor": "doctor",
    "info": "info",
    "lens": "lens",
    "matte": "matte",
    "pair": "shim",
    "preview": "preview",
    "record": "remote",
    "render": "render",
    "serve": "serve",
    "shim": "shim",
    "simulate": "simulate",
    "status": "remote",
    "track": "track",
}
VIDEO_COMMANDS = ("calibrate", "demo", "describe", "info", "matte", "preview", "render", "serve", "track")
PACKAGES = ("nreal_observer", "ai_edge", "aiohttp", "av", "moderngl", "numpy", "opencv", "pillow", "pyzmq", "scipy")

logger = logging.getLogger(__name__)


class LazyCommandGroup(click.Group):
    """The group of all commands. It imports only the command that is run, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        original = getattr(import_module(f"{__package__}.{MODULES[cmd_name]}"), cmd_name)

        def log_and_run(**parameters: object) -> None:
            _log_command(cmd_name, parameters)  # not the raw arguments, in which a mistyped option may hold a secret
            original.callback(**parameters)

        command: click.Command = copy(original)
        command.callback = log_and_run
        return command


@click.group(
    cls=LazyCommandGroup,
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
    register_secret_arguments()
    logging.root.addHandler(logging.NullHandler())  # with no handler, `logging` would print to the terminal
    name = sys.argv[1] if sys.argv[1:] else ""
    with logging_to_file(name) if name in MODULES else nullcontext():
        _log_versions()
        status = _run_command()
        logger.info("The command has ended, with status %s.", status)
    sys.exit(status)


def _run_command() -> int:
    """Runs the command, shows and logs any error that the user can correct, and returns the exit status."""
    try:
        return commands.main(prog_name="nreal-observer", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "nreal-observer"
        message = without_secret_arguments(error.format_message())
        click.echo(f"Error: {message}\nSee '{command} --help'.", err=True)
        logger.error("%s", re.sub(r"(?s)(extra arguments?) \(.*", r"\1.", message))  # they may be parts of a token
        return 2
    except UserError as error:
        logger.error("%s", error)
        click.echo(f"Error: {without_secret_arguments(str(error))}", err=True)
        return 1
    except (click.Abort, KeyboardInterrupt):
        return 130


def _log_versions() -> None:
    """Logs the versions. It reads the packages' from their folders' names, as `importlib.metadata` is slow to load."""
    names = {path.stem for folder in sys.path for path in Path(folder).glob("*.dist-info")}
    logger.info("Packages: %s", ", ".join(sorted(n for n in names if n.startswith(PACKAGES))), extra=IN_EVERY_FILE)
    if sys.platform == "win32":  # the `platform` module starts a process to find out
        system = "Windows {}.{}.{}".format(*sys.getwindowsversion())
    else:
        system = "{0.sysname} {0.release} {0.machine}".format(os.uname())
    details = (sys.version, system, os.cpu_count(), time.strftime("%z"))
    logger.info("Python %s on %s, %s cores, time zone %s", *details, extra=IN_EVERY_FILE)


def _log_command(name: str, parameters: Mapping[str, object]) -> None:
    """Logs a command with its settings, the defaults included."""
    settings = [
        f"{key}={each}"
        for key, value in sorted(parameters.items())
        for each in (value if isinstance(value, tuple) else [value])
        if each is not None and each is not False
    ]
    logger.info("Command: %s %s", name, " ".join(settings), extra=IN_EVERY_FILE)
