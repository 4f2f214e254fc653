"""Locates the frames before the anchor is first seen, by tracking backward in time from there."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from nreal_observer.bridge.offline.camera_path import CameraPath
from nreal_observer.bridge.offline.clips import SourceClip
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.lens import LensReading
from nreal_observer.calibration.markers.board import Anchor
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.calibration.tracking.offline.solve import Frame, track_offline
from nreal_observer.calibration.tracking.online.mounting import AnchorMounting
from nreal_observer.calibration.tracking.online.tracker import Tracker

RUN_UP_NS = 700 * MILLISECOND  # the tracker starts this long after the first sighting, to learn the scene's depth
CHUNK_BYTES = 200 << 20  # of decoded frames, which are held to be reversed
MAX_CHUNK_FRAMES = 30
MAX_LEAD_IN_NS = 60 * SECOND


def locate_lead_in(
    path: CameraPath, clip: SourceClip, anchor: Anchor, *, from_ns: int, is_on_wall: bool, on_chunk: Callable[[], None]
) -> None:
    """Fills in the path from `from_ns` to its first located frame, as far back as the pictures can be followed."""
    times_ns = path.times_ns
    first_ns, first = next(path.located(), (from_ns, None))
    # Where earlier poses were rejected, as for a screen that shows the anchor, the tracker would be misled again.
    if first is None or not first.markers or path.has_rejections:
        return
    start, known = path.index_at(max(from_ns, first_ns - MAX_LEAD_IN_NS)), path.index_at(first_ns)
    if start >= known:
        return
    lens, end = first.lens, path.index_at(first_ns + RUN_UP_NS)
    reading, mounting = LensReading.of(lens, "the solved lens"), AnchorMounting(is_on_wall)
    tracker = Tracker(anchor, reading, lambda _: None, lens_must_fit=False, name="the reversed clip", mounting=mounting)
    chunk = min(max(CHUNK_BYTES // (3 * lens.width * lens.height), 1), MAX_CHUNK_FRAMES)

    def reversed_frames() -> Iterator[Frame]:
        for last in range(end, start - 1, -chunk):
            if last < known - 1 and not (tracker.last_result and tracker.last_result.located):
                return
            on_chunk()
            low_ns, high_ns = times_ns[max(last - chunk + 1, start)], times_ns[last]
            frames = [one for one in clip.frames(low_ns, high_ns) if one.t_ns >= low_ns]
            yield from ((-frame.t_ns, frame.rgb) for frame in reversed(frames))

    solved = track_offline(tracker, reversed_frames())
    by_time = dict(zip(solved.times_ns, solved, strict=True))
    for index in reversed(range(start, known)):
        if not isinstance(found := by_time.get(-times_ns[index]), Located):
            return
        path.replacements[index] = replace(found, opacity=1.0)
