"""Lets other commands find the running service, whose local port moves if the usual one is taken."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nreal_observer.bridge.storage import home


@contextmanager
def registered(port: int) -> Iterator[None]:
    note = home() / "running" / str(port)
    with suppress(OSError):  # --local-port still finds us
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()
    try:
        yield
    finally:
        with suppress(OSError):
            note.unlink()


def registered_ports() -> list[int]:
    """The latest started first. A service that was killed stays listed."""
    with suppress(OSError):
        notes = sorted((home() / "running").iterdir(), key=lambda note: -note.stat().st_mtime)
        return [int(note.name) for note in notes if note.name.isdigit()]
    return []
