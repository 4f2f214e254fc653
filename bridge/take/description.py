"""What the dashboard's library shows of a recording, beyond its file's name and size."""

from msgspec import Struct

from nreal_observer.bridge.take.verdict import Verdict


class Description(Struct, frozen=True):
    """The `describe` command prints one for each recording, as a line of JSON."""

    seconds: float | None = None
    take_bytes: int = 0
    verdict: Verdict | None = None  # None for a video that has no take, such as a render
    thumbnail: bytes = b""  # a JPEG
