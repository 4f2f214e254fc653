"""The pieces of the viewers' feed, as they pass from the studio to the web server."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeedFragment:
    """One fragment of a fragmented MP4, with H.264 and AAC."""

    data: bytes
    stream: int  # a random number, which changes whenever the encoder starts again
    header: bytes | None  # the initialization segment, if this fragment starts with a key frame
