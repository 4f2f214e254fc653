"""Locates every picture of a reel with hindsight. Where that fails, what the live tracker knew stands in."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

import cv2
import numpy as np

from nreal_observer.bridge.edit.reels import Reel
from nreal_observer.bridge.studio.pipeline import Image
from nreal_observer.bridge.take.records import LensUsed
from nreal_observer.calibration.board import Anchor
from nreal_observer.calibration.lens import LensReading
from nreal_observer.calibration.tracking.hindsight import locate_with_hindsight
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Location, NotLocated
from nreal_observer.calibration.units import MILLISECOND, SECOND

SAME_PICTURE_NS, STILL_FOR_NS = MILLISECOND, SECOND
GLIMPSES, GLIMPSE_SIDE = 32, 640
NO_PICTURE = NotLocated("there is no picture")


@dataclass
class CameraPath:
    times_ns: list[int] = field(default_factory=list)
    locations: list[Location] = field(default_factory=list)
    glimpses: dict[int, Image] = field(default_factory=dict)  # small pictures from all through it, by time

    def at(self, t_ns: int) -> Location:
        """Of the picture that is showing then."""
        at = max(bisect_right(self.times_ns, t_ns + SAME_PICTURE_NS) - 1, 0)
        return self.locations[at] if self.locations else NO_PICTURE

    def located(self) -> Iterator[tuple[int, Located]]:
        pairs = zip(self.times_ns, self.locations, strict=True)
        return ((t_ns, location) for t_ns, location in pairs if isinstance(location, Located))


def locate_reel(
    reel: Reel,
    span: tuple[int, int],
    anchor: Anchor,
    given: LensReading | None,
    warn: Callable[[str], None],
    on_picture: Callable[[int], None],
) -> CameraPath:
    path, lenses = CameraPath(), reel.lenses()
    glimpse_every_ns = max((span[1] - span[0]) // GLIMPSES, 1)
    for from_ns, until_ns, kept in _views(lenses, *span):
        times_ns: list[int] = []

        def frames(
            span: tuple[int, int] = (from_ns, until_ns), times_ns: list[int] = times_ns
        ) -> Iterator[tuple[int, Image]]:
            for index, picture in enumerate(reel.pictures(*span)):
                if index == len(times_ns):
                    times_ns.append(picture.t_ns)
                    if not path.glimpses or picture.t_ns - next(reversed(path.glimpses)) >= glimpse_every_ns:
                        path.glimpses[picture.t_ns] = _small(picture.rgb)
                on_picture(picture.t_ns)
                yield picture.t_ns, picture.rgb

        path.locations += locate_with_hindsight(frames, anchor, given or kept, warn, lens_must_fit=given is not None)
        path.times_ns += times_ns
    _fill_from_live(path, reel, lenses)
    return path


def _views(lenses: list[LensUsed], from_ns: int, until_ns: int) -> Iterator[tuple[int, int, LensReading | None]]:
    """Each stretch through one lens and zoom, with the last that was known of that lens."""
    runs = [list(run) for _, run in groupby(lenses, lambda used: used.view)] or [[]]
    starts = [from_ns, *(run[0].t_ns for run in runs[1:]), until_ns + 1]
    for run, start_ns, next_ns in zip(runs, starts, starts[1:], strict=False):
        known = [used for used in run if used.is_known]
        if max(start_ns, from_ns) < min(next_ns, until_ns + 1):
            reading = LensReading.of(known[-1].lens, "the take's lens") if known else None
            yield max(start_ns, from_ns), min(next_ns - 1, until_ns), reading


def _fill_from_live(path: CameraPath, reel: Reel, lenses: list[LensUsed]) -> None:
    """The live tracker may have seen the anchor before the take began, as for a tripod whose anchor was taken away."""
    if not lenses or all(isinstance(one, Located) and one.basis != "fading" for one in path.locations):
        return
    for live in reel.tracked():
        pose = live.anchor_from_camera
        if pose is None or live.note == "fading" or not math.isfinite(sum(pose.position) + sum(pose.rotation)):
            continue
        lens = lenses[max(bisect_right(lenses, live.t_ns, key=lambda used: used.t_ns) - 1, 0)].lens
        is_still = live.note == "tripod"
        stand_in = Located(pose, lens, 0.0, 0, min(max(live.opacity, 0), 1), "tripod" if is_still else "features")
        first = bisect_left(path.times_ns, live.t_ns - SAME_PICTURE_NS)
        last = bisect_right(path.times_ns, live.t_ns + (STILL_FOR_NS if is_still else SAME_PICTURE_NS))
        for index in range(first, last):
            found = path.locations[index]
            if not isinstance(found, Located) or found.basis == "fading":
                path.locations[index] = stand_in


def _small(rgb: Image) -> Image:
    scale = min(GLIMPSE_SIDE / max(rgb.shape), 1)
    return np.asarray(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), dtype=np.uint8)
