"""Lets other commands find the running service, whose local port moves if the usual one is taken."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nreal_observer.bridge.storage.home import home


@contextmanager
def registered(port: int) -> Iterator[None]:
    """Lists a service's local port, as an empty file, for the length of the block."""
    marker = home() / "running" / str(port)
    with suppress(OSError):  # the user can still give --local-port
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    try:
        yield
    finally:
        with suppress(OSError):
            marker.unlink()


def registered_ports() -> list[int]:
    """Returns the services' local ports, the latest started first. A service that was killed stays listed."""
    with suppress(OSError):
        markers = sorted((home() / "running").iterdir(), key=lambda marker: -marker.stat().st_mtime)
        return [int(marker.name) for marker in markers if marker.name.isdigit()]
    return []
