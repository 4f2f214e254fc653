"""Where hindsight cannot locate a picture, what the live tracker knew stands in.

It may have learned it before the take began: a tripod whose anchor was taken away, or a room's spare markers.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

from nreal_observer.bridge.edit.locating import SAME_PICTURE_NS, CameraPath
from nreal_observer.bridge.edit.reels import Reel
from nreal_observer.calibration.tracking.solve import Located
from nreal_observer.calibration.tracking.tracker import Location
from nreal_observer.calibration.units import MILLISECOND, SECOND

STILL_FOR_NS = SECOND
LONGEST_BLEND_NS = 500 * MILLISECOND  # over pictures that the studio had no time for


def fill_from_live(path: CameraPath, reel: Reel, everywhere: bool = False) -> None:
    """With `everywhere`, the live poses also replace those that hindsight found."""
    times_ns, filled = path.times_ns, []
    if not reel.lenses() or (not everywhere and all(_is_sure(path.location(at)) for at in range(len(times_ns)))):
        return
    for (t_ns, live), (next_ns, following) in pairwise(chain(_live(reel), [(math.inf, None)])):
        if live is None:
            continue
        blends = following is not None and 0 < next_ns - t_ns <= LONGEST_BLEND_NS
        until_ns = next_ns if blends else t_ns + (STILL_FOR_NS if live.basis == "tripod" else SAME_PICTURE_NS)
        for index in range(bisect_left(times_ns, t_ns - SAME_PICTURE_NS), bisect_right(times_ns, until_ns)):
            if everywhere or not _is_sure(path.location(index)):
                pose = live.anchor_from_camera
                if following and blends:
                    pose = pose.towards(following.anchor_from_camera, (times_ns[index] - t_ns) / (next_ns - t_ns))
                path.mended[index] = replace(live, anchor_from_camera=pose)
                filled.append(index)
    _undo_fades(path, filled)


def _is_sure(location: Location) -> bool:
    return isinstance(location, Located) and location.basis != "fading"


def _live(reel: Reel) -> Iterator[tuple[float, Located | None]]:
    lenses = reel.lenses()
    for live in reel.tracked():
        pose = live.anchor_from_camera
        if pose is None or live.note == "fading" or not math.isfinite(sum(pose.position) + sum(pose.rotation)):
            yield live.t_ns, None
            continue
        lens = lenses[max(bisect_right(lenses, live.t_ns, key=lambda used: used.t_ns) - 1, 0)].lens
        opacity = min(max(live.opacity, 0), 1)
        yield live.t_ns, Located(pose, lens, 0.0, 0, opacity, "tripod" if live.note == "tripod" else "features")


def _undo_fades(path: CameraPath, filled: list[int]) -> None:
    """Hindsight fades the content out before a loss and in after it. Once the loss is mended, that is a flicker."""
    for index in filled:
        stand_in = path.mended[index]
        for step in (-1, 1):
            at = index + step
            while at not in path.mended and isinstance(found := path.location(at), Located):
                if found.opacity >= stand_in.opacity:
                    break
                path.mended[at] = replace(found, opacity=stand_in.opacity)
                at += step
