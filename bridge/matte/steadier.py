"""Keeps outlines from flickering, without making them trail behind a person who moves."""

import math
from dataclasses import dataclass, replace

import cv2

from nreal_observer.bridge.matte.evidence import SQUARE_3, above, largest_channel, share_of
from nreal_observer.bridge.matte.people import Figure
from nreal_observer.bridge.matte.view import Pixels, u8
from nreal_observer.calibration.pose import lerp
from nreal_observer.calibration.units import MILLISECOND, SECOND

HOLD_NS = 150 * MILLISECOND  # a person who vanishes, or loses much of themselves, is believed only after this
COLLAPSE = 0.6
MOVED_LEVELS = 14
FEET_SECONDS = 0.12  # feet take turns to be the nearest
SAME_PERSON = 0.2  # of a matte, that lies on the one before


@dataclass(frozen=True)
class _Track:
    figure: Figure
    seen_ns: int
    area: int  # as it was found, before smoothing


class Steadier:
    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._last: tuple[int, Pixels] | None = None

    @property
    def mattes(self) -> list[Pixels]:
        return [track.figure.matte for track in self._tracks]

    def steady(self, figures: list[Figure], picture: Pixels | None, t_ns: int, seconds: float) -> list[Figure]:
        """`picture` is None if the figures were not found in it, and so have no noise to smooth."""
        last, self._last = self._last, None if picture is None else (t_ns, picture)
        shape = figures[0].matte.shape if figures else None if picture is None else picture.shape[:2]
        waiting = [
            track
            for track in self._tracks
            if seconds and 0 <= t_ns - track.seen_ns <= HOLD_NS and shape in (None, track.figure.matte.shape)
        ]
        moved = None
        if waiting and figures and last and picture is not None and last[1].shape == picture.shape:
            moved = u8(cv2.dilate(above(largest_channel(cv2.absdiff(picture, last[1])), MOVED_LEVELS), SQUARE_3))
        self._tracks = []
        for figure in figures:
            track = _Track(figure, t_ns, cv2.countNonZero(figure.matte))
            overlaps = [_overlap(figure, earlier.figure) for earlier in waiting]
            if overlaps and max(overlaps) > SAME_PERSON:
                track = _followed(waiting.pop(overlaps.index(max(overlaps))), track, moved, seconds)
            self._tracks.append(track)
        # One who has merged with another's outline is not lost.
        self._tracks += [track for track in waiting if all(_overlap(track.figure, figure) < 0.5 for figure in figures)]
        return [track.figure for track in self._tracks]


def _overlap(figure: Figure, other: Figure) -> float:
    return share_of(above(figure.matte, 127), above(other.matte, 127))


def _followed(earlier: _Track, track: _Track, moved: Pixels | None, seconds: float) -> _Track:
    old, new = earlier.figure, track.figure
    if track.area < COLLAPSE * earlier.area:
        return replace(earlier, figure=replace(old, matte=u8(cv2.max(old.matte, new.matte))))
    elapsed = (track.seen_ns - earlier.seen_ns) / SECOND
    if moved is not None:
        weight = 1 - math.exp(-elapsed / seconds)
        blended = u8(cv2.addWeighted(old.matte, 1 - weight, new.matte, weight, 0))
        # Rounding would leave the last few levels for ever.
        is_new = moved | ~above(u8(cv2.absdiff(blended, new.matte)), 1 / max(weight, 0.02))
        new = replace(new, matte=u8((new.matte & is_new) | (blended & ~is_new)))
    if not new.has_head:
        new = replace(new, standing_at=lerp(old.standing_at, new.standing_at, 1 - math.exp(-elapsed / FEET_SECONDS)))
    return replace(track, figure=new)
