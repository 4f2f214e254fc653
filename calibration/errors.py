"""The error that users see."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix, and is shown without a traceback."""


def os_reason(error: Exception) -> str:
    """The system's own words for a failure, without the errno and path that `str` adds."""
    return str(getattr(error, "strerror", None) or error).rstrip(".")


def cannot_write(path: object, error: Exception) -> UserError:
    return UserError(f"{path}: cannot be written ({os_reason(error)}). Check the folder and the free space.")


def printable(text: str, limit: int = 80) -> str:
    """Text from the network, made safe to put in a message."""
    shown = "".join(letter if letter.isprintable() else "?" for letter in text[:limit])
    return shown + "…" if len(text) > limit else shown


def cell_text(text: str) -> str:
    """The same for a CSV file. The leading space keeps a spreadsheet from reading it as a formula."""
    return " " * text.startswith(("=", "+", "-", "@")) + printable(text, 255)
