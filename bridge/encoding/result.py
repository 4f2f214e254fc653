"""The result of a recording. It is apart from the recorder, so that any process can import it without PyAV."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Recorded:
    """Describes a finished recording: its files, its length, and the frames that it lacks."""

    path: Path
    frames: int = 0
    seconds: float = 0.0
    repeated: int = 0  # frames that were added to keep the rate constant
    skipped: int = 0  # frames that were left out to keep the rate constant
    missing_s: float = 0.0  # the time at the end for which the camera sent nothing
    take: Path | None = None
    span_ns: tuple[int, int] | None = None  # on the timeline, from its start to its stop
