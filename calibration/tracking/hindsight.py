"""Locates every frame of a finished recording."""

from collections.abc import Callable, Iterable, Sequence

from nreal_observer.calibration.board import Anchor
from nreal_observer.calibration.lens import LensReading
from nreal_observer.calibration.tracking.detection import Image
from nreal_observer.calibration.tracking.tracker import Location, Tracker


def locate_with_hindsight(
    frames: Callable[[], Iterable[tuple[int, Image]]],
    anchor: Anchor,
    reading: LensReading | None,
    note: Callable[[str], None],
    lens_must_fit: bool = False,
) -> Sequence[Location]:
    """One location for each of the `(t_ns, rgb)` that `frames()` gives."""
    tracker = Tracker(anchor, reading, note, lens_must_fit=lens_must_fit)
    return [tracker.track(rgb, t_ns) for t_ns, rgb in frames()]
