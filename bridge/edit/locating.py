"""Locates every picture of a reel with hindsight."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import cv2
import numpy as np

from nreal_observer.bridge.edit.reels import Reel
from nreal_observer.bridge.studio.pipeline import Image
from nreal_observer.bridge.take.records import LensUsed
from nreal_observer.calibration.board import Anchor
from nreal_observer.calibration.encoder_crop import NO_CROP
from nreal_observer.calibration.lens import LensReading
from nreal_observer.calibration.tracking.hindsight import locate_with_hindsight
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Location, NotLocated
from nreal_observer.calibration.units import MILLISECOND

SAME_PICTURE_NS = MILLISECOND
GLIMPSES, GLIMPSE_SIDE = 32, 640
NO_PICTURE = NotLocated("there is no picture")


@dataclass
class CameraPath:
    times_ns: list[int] = field(default_factory=list)
    parts: list[Sequence[Location]] = field(default_factory=list)  # left packed, as a take may be hours long
    mended: dict[int, Located] = field(default_factory=dict)  # by index
    glimpses: dict[int, Image] = field(default_factory=dict)  # small pictures from all through it, by time

    def at(self, t_ns: int) -> Location:
        """Of the picture that is showing then."""
        at = max(bisect_right(self.times_ns, t_ns + SAME_PICTURE_NS) - 1, 0)
        return self.location(at)

    def location(self, index: int) -> Location:
        if index in self.mended:
            return self.mended[index]
        for part in self.parts:
            if 0 <= index < len(part):
                return part[index]
            index -= len(part)
        return NO_PICTURE

    def located(self) -> Iterator[tuple[int, Located]]:
        pairs = ((t_ns, self.location(index)) for index, t_ns in enumerate(self.times_ns))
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
    for from_ns, until_ns, reading in _views(lenses, given, *span):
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

        path.parts.append(locate_with_hindsight(frames, anchor, reading, warn, lens_must_fit=given is not None))
        path.times_ns += times_ns
    _appear_at_once(path)
    return path


def _appear_at_once(path: CameraPath) -> None:
    """As it does live, content fades in only when it comes back."""
    first = next((at for at in range(len(path.times_ns)) if isinstance(path.location(at), Located)), 0)
    before = 0.0
    for at in range(first, len(path.times_ns)):
        found = path.location(at)
        if not isinstance(found, Located) or not before < found.opacity < 1:
            return
        path.mended[at], before = replace(found, opacity=1.0), found.opacity


def _views(
    lenses: list[LensUsed], given: LensReading | None, from_ns: int, until_ns: int
) -> Iterator[tuple[int, int, LensReading | None]]:
    """Each stretch through one lens, zoom and crop, with the given lens or else the last that was known."""
    runs = [list(run) for _, run in groupby(lenses, lambda used: (used.view, used.crop))] or [[]]
    starts = [from_ns, *(run[0].t_ns for run in runs[1:]), until_ns + 1]
    for run, start_ns, next_ns in zip(runs, starts, starts[1:], strict=False):
        known = [used for used in run if used.is_known]
        if max(start_ns, from_ns) < min(next_ns, until_ns + 1):
            reading = LensReading.of(known[-1].lens, "the take's lens") if known else None
            if given:
                reading = replace(given, crop=run[0].crop if run else NO_CROP)
            yield max(start_ns, from_ns), min(next_ns - 1, until_ns), reading


def _small(rgb: Image) -> Image:
    scale = min(GLIMPSE_SIDE / max(rgb.shape), 1)
    return np.asarray(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), dtype=np.uint8)
