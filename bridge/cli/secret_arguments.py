"""Keeps the passwords, keys and tokens in our own command line out of messages and out of the list of processes."""

import os
import re
import sys
from pathlib import Path

from nreal_observer.calibration.errors import UserError
from nreal_observer.devices.urls import HIDDEN, SCHEME, shown_url, without_url

TOKEN_OPTIONS = ("--token", "--dashboard-token")


def url_from(value: str, option: str) -> str:
    """`@FILE` stands for the URL in that file, which is then on no command line. Any other value is returned."""
    if not value.startswith("@") or Path(value).is_file():
        return value
    from nreal_observer.calibration.text_files import read_text
    from nreal_observer.calibration.user_files import blaming

    path = Path(value[1:]).expanduser()
    with blaming(path):
        lines = [line.strip().strip("\"'") for line in read_text(path).splitlines() if line.strip()]
        if len(lines) != 1 or not SCHEME.match(lines[0]):
            raise UserError(f"should hold one line, with the URL for {option}.")
    return lines[0]


def hide_from_process_list() -> None:
    """Windows does not allow it, and there this does nothing."""
    arguments = ["nreal-observer", *sys.argv[1:]]
    shown = [_shown(argument, before) for before, argument in zip(["", *arguments], arguments, strict=False)]
    if shown != arguments:
        os.environ["SPT_NOENV"] = "1"  # or it overwrites the environment too
        from setproctitle import setproctitle

        setproctitle(" ".join(shown))


def without_secret_arguments(message: str) -> str:
    """For an error that may quote any argument, such as a URL that was given where a file belongs."""
    for argument in sys.argv[1:]:
        url = _option_and_value(argument)[1].strip()
        if "://" in url.rstrip("/"):
            message = without_url(message, url)
            # A key that was typed after a space is an argument of its own.
            message = re.sub(
                r"(unexpected extra arguments?) \(.*\)", r"\1 after the URL. A URL has no spaces.", message
            )
    return message


def _shown(argument: str, before: str) -> str:
    prefix, value = _option_and_value(argument)
    if (prefix.removesuffix("=") or before) in TOKEN_OPTIONS:
        return prefix + HIDDEN
    return prefix + shown_url(value.strip()) if "://" in value else argument


def _option_and_value(argument: str) -> tuple[str, str]:
    option = re.match(r"--[\w-]+=", argument)
    return (option[0], argument[option.end() :]) if option else ("", argument)
