"""Keeps the command line's passwords, keys and tokens out of messages, the log and the list of processes."""

import os
import re
import sys
from itertools import pairwise
from pathlib import Path

from nreal_observer.bridge.storage.redaction import register_secrets
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.devices.network.urls import HIDDEN, SCHEME, shown_url, without_url

TOKEN_OPTIONS = ("--token", "--dashboard-token", "--viewer-token")
# A URL with its scheme missing or mistyped: it has a login or a parameter, or starts with a scheme or a host.
BROKEN_URL = re.compile(r":.*@|[?&;]\w+=|password=|^[\w.-]{2,}:|^(rts|rtm|htt)ps?\W|^\d+(\.\d+){3}/", re.I)


def is_broken_url(text: str) -> bool:
    """Returns whether the text looks like a mistyped URL, and names no file."""
    return bool(BROKEN_URL.search(os.path.splitdrive(text)[1])) and not os.path.exists(text)  # noqa: PTH110


def register_secret_arguments() -> None:
    """Keeps the command line's tokens and URLs out of the log. A stream key may also have been given with no URL."""
    for previous, argument in pairwise(sys.argv):
        prefix, value = _option_and_value(argument)
        option = prefix.removesuffix("=") or previous
        is_address = option == "--stream" or (option == "--camera" and is_broken_url(value))
        if option in TOKEN_OPTIONS or "://" in value or (is_address and not value.startswith("@")):
            register_secrets(value.strip())


def resolve_url_file(value: str, option: str) -> str:
    """Returns the URL in the file that `@FILE` names, or any other value unchanged.

    `@FILE` keeps a URL with a secret off the command line.
    """
    if not value.startswith("@") or Path(value).is_file():
        return value
    from nreal_observer.calibration.base.text_files import read_text
    from nreal_observer.calibration.base.user_files import error_context

    path = Path(value[1:]).expanduser()
    with error_context(path):
        lines = [line.strip().strip("\"'") for line in read_text(path).splitlines() if line.strip()]
        if len(lines) != 1 or not SCHEME.match(lines[0]):
            raise UserError(f"should hold one line, with the URL for {option}.")
    register_secrets(lines[0])
    return lines[0]


def hide_from_process_list() -> None:
    """Rewrites this process's title without its secrets. It does nothing on Windows, which does not allow that."""
    arguments = ["nreal-observer", *sys.argv[1:]]
    shown = [_without_secret(argument, previous) for previous, argument in pairwise(["", *arguments])]
    if shown != arguments:
        os.environ["SPT_NOENV"] = "1"  # without this, setproctitle overwrites the environment too
        from setproctitle import setproctitle

        setproctitle(" ".join(shown))


def without_secret_arguments(message: str) -> str:
    """Removes the command line's URLs from an error, which may quote one that was given in place of a file."""
    for argument in sys.argv[1:]:
        url = _option_and_value(argument)[1].strip()
        if "://" in url.rstrip("/"):
            message = without_url(message, url)
            # A key that was typed after a space is an argument of its own.
            message = re.sub(
                r"(unexpected extra arguments?) \(.*\)", r"\1 after the URL. A URL has no spaces.", message
            )
    return message


def _without_secret(argument: str, previous: str) -> str:
    prefix, value = _option_and_value(argument)
    if (prefix.removesuffix("=") or previous) in TOKEN_OPTIONS:
        return prefix + HIDDEN
    return prefix + shown_url(value.strip()) if "://" in value else argument


def _option_and_value(argument: str) -> tuple[str, str]:
    """Splits `--option=value` after its equals sign. For any other argument, the first part is empty."""
    option = re.match(r"--[\w-]+=", argument)
    return (option[0], argument[option.end() :]) if option else ("", argument)
