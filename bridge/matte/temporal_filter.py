"""Smooths mattes over time, so that they neither flicker nor trail behind a person who moves."""

import math
from dataclasses import dataclass, replace

import cv2

from nreal_observer.bridge.matte.foreground import SQUARE_3, above, coverage, largest_channel
from nreal_observer.bridge.matte.people import PersonMask
from nreal_observer.bridge.matte.view import u8
from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.pose import lerp

HOLD_NS = 150 * MILLISECOND  # a matte that vanishes, or shrinks suddenly, is held for this long
MIN_AREA_RATIO = 0.6
MOVED_LEVELS = 14
FEET_TIME_CONSTANT_S = 0.12  # smooths the depth, as the feet take turns to be the nearest
MIN_OVERLAP = 0.2  # a matte that overlaps an earlier one by this fraction is the same person's


@dataclass(frozen=True)
class _Track:
    person: PersonMask
    seen_ns: int
    area: int  # as it was found, before smoothing


class TemporalFilter:
    """Matches each person to the last picture's, and blends their mattes wherever the picture has not changed."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._last: tuple[int, Image] | None = None

    @property
    def mattes(self) -> list[Image]:
        return [track.person.matte for track in self._tracks]

    def forget(self, regions: list[Image]) -> None:
        """Drops the people who lie mostly within one of these masks, so that they are not held there."""
        for region in regions:
            self._tracks = [
                track
                for track in self._tracks
                if track.person.matte.shape != region.shape or coverage(above(track.person.matte, 127), region) < 0.5
            ]

    def smooth(
        self, people: list[PersonMask], picture: Image | None, t_ns: int, time_constant_s: float
    ) -> list[PersonMask]:
        """Returns the smoothed people. `picture` is None for guessed body shapes, which have no noise to smooth."""
        last, self._last = self._last, None if picture is None else (t_ns, picture)
        shape = people[0].matte.shape if people else None if picture is None else picture.shape[:2]
        unmatched = [
            track
            for track in self._tracks
            if time_constant_s and 0 <= t_ns - track.seen_ns <= HOLD_NS and shape in (None, track.person.matte.shape)
        ]
        moved = None
        if unmatched and people and last and picture is not None and last[1].shape == picture.shape:
            moved = u8(cv2.dilate(above(largest_channel(cv2.absdiff(picture, last[1])), MOVED_LEVELS), SQUARE_3))
        self._tracks = []
        for person in people:
            track = _Track(person, t_ns, cv2.countNonZero(person.matte))
            overlaps = [_overlap(person, earlier.person) for earlier in unmatched]
            if overlaps and max(overlaps) > MIN_OVERLAP:
                track = _blend_with_earlier(unmatched.pop(overlaps.index(max(overlaps))), track, moved, time_constant_s)
            self._tracks.append(track)
        # A person who was not found is held, unless they have merged into another's matte.
        self._tracks += [track for track in unmatched if all(_overlap(track.person, person) < 0.5 for person in people)]
        return [track.person for track in self._tracks]


def _overlap(person: PersonMask, other: PersonMask) -> float:
    return coverage(above(person.matte, 127), above(other.matte, 127))


def _blend_with_earlier(earlier: _Track, track: _Track, moved: Image | None, time_constant_s: float) -> _Track:
    old, new = earlier.person, track.person
    if track.area < MIN_AREA_RATIO * earlier.area:
        return replace(earlier, person=replace(old, matte=u8(cv2.max(old.matte, new.matte))))
    elapsed = (track.seen_ns - earlier.seen_ns) / SECOND
    if moved is not None:
        weight = 1 - math.exp(-elapsed / time_constant_s)
        blended = u8(cv2.addWeighted(old.matte, 1 - weight, new.matte, weight, 0))
        # Rounding would keep the last few levels for ever, so a small difference is dropped.
        is_new = moved | ~above(u8(cv2.absdiff(blended, new.matte)), 1 / max(weight, 0.02))
        new = replace(new, matte=u8((new.matte & is_new) | (blended & ~is_new)))
    if not new.has_head:
        weight = 1 - math.exp(-elapsed / FEET_TIME_CONSTANT_S)
        new = replace(new, standing_at=lerp(old.standing_at, new.standing_at, weight))
    return replace(track, person=new)
