"""Locates every frame of a finished recording, better than could be done while it was made."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import BinaryIO, TypeVar, overload

import numpy as np

from nreal_observer.calibration.board import Anchor
from nreal_observer.calibration.errors import UserError, os_reason
from nreal_observer.calibration.lens import LensReading
from nreal_observer.calibration.tracking.detection import Image
from nreal_observer.calibration.tracking.fading import FADE_IN_SECONDS, FADE_OUT_SECONDS
from nreal_observer.calibration.tracking.imaging import Optics
from nreal_observer.calibration.tracking.journal import Journal, State
from nreal_observer.calibration.tracking.revision import Revision
from nreal_observer.calibration.tracking.smoothing import smoothed
from nreal_observer.calibration.tracking.solve import Basis, Located, Location, NotLocated
from nreal_observer.calibration.tracking.tracker import Tracker
from nreal_observer.calibration.tracking.view import View
from nreal_observer.calibration.units import MILLISECOND, SECOND

Result = TypeVar("Result")

LONGEST_BRIDGE_NS = 450 * MILLISECOND
FASTEST_BRIDGED = np.array([2.5, 2.5])  # radians and metres a second; beyond that there was a cut
PINNED = 1e12 * np.eye(6)
BRIDGE_DOUBT = 0.01  # radians by which a hand strays from a smooth path, in a gap of the longest


def locate_with_hindsight(
    frames: Callable[[], Iterable[tuple[int, Image]]],
    anchor: Anchor,
    reading: LensReading | None,
    note: Callable[[str], None],
    lens_must_fit: bool = False,
) -> Sequence[Location]:
    """One location for each of the `(t_ns, rgb)` that `frames()` gives. They are read once."""
    return track_with_hindsight(Tracker(anchor, reading, note, lens_must_fit=lens_must_fit), frames())


def track_with_hindsight(tracker: Tracker, frames: Iterable[tuple[int, Image]]) -> "Locations":
    """The same with a new tracker of the caller's, which has the lens and the map afterwards."""
    with _temporary_file() as file:
        journal = Journal(file)
        for t_ns, rgb in frames:
            location = tracker.track(rgb, t_ns)
            assert tracker.step is not None and tracker.follower is not None
            tracker.follower.is_thorough = True
            _blaming_the_disk(partial(journal.add, t_ns, location, tracker.step, tracker.follower))
        optics = _final_optics(journal)
        if tracker.follower:
            shared = _shared_errors(journal.frames)
            _blaming_the_disk(Revision(journal, tracker.follower.scene.markers, optics).run)
            _add_errors(journal.frames, shared)
    rows = journal.frames
    _bridge(rows, optics)
    for first, end in _runs(rows["state"] != State.LOST):
        _smooth(rows[first:end], optics)
        _fade(rows, first, end)
    return Locations(rows, optics, list(journal.reasons))


class Locations(Sequence[Location]):
    """Makes each when it is asked for, so that an hour takes 30 MB."""

    def __init__(self, frames: np.ndarray, optics: list[Optics], reasons: list[str]) -> None:
        self._frames, self._optics, self._reasons = frames, optics, reasons

    @property
    def times_ns(self) -> list[int]:
        return list(self._frames["t_ns"].tolist())

    def __len__(self) -> int:
        return len(self._frames)

    @overload
    def __getitem__(self, index: int) -> Location: ...
    @overload
    def __getitem__(self, index: slice) -> "Locations": ...
    def __getitem__(self, index: int | slice) -> "Location | Locations":
        if isinstance(index, slice):
            return Locations(self._frames[index], self._optics, self._reasons)
        frame = self._frames[index]
        if frame["state"] == State.LOST:
            return NotLocated(self._reasons[frame["reason"]])
        lens, markers = self._optics[frame["lens"]].lens, int(frame["markers"])
        if frame["state"] == State.ZOOMING:
            lens = replace(lens, fx=float(frame["focal"]), fy=float(frame["focal"]) * lens.fy / lens.fx)
        bases: dict[int, Basis] = {State.STILL: "tripod", State.BRIDGED: "fading"}
        basis = bases.get(int(frame["state"]), "markers" if markers else "features")
        pose, expected = View.at(frame["place"]).pose, (float(frame["expected_px"]), float(frame["expected_cm"]))
        return Located(pose, lens, float(frame["error_px"]), markers, float(frame["opacity"]), basis, *expected)


@contextmanager
def _temporary_file() -> Iterator[BinaryIO]:
    file = _blaming_the_disk(tempfile.TemporaryFile)
    try:
        yield file
    finally:
        with suppress(OSError):  # on a full disk, closing fails again to write what nobody needs any more
            file.close()


def _blaming_the_disk(action: Callable[[], Result]) -> Result:
    try:
        return action()
    except OSError as error:
        raise UserError(
            f"The tracker's notes cannot be kept in the temporary folder ({os_reason(error)}). "
            "Free 300 MB there for each hour of video, or name another folder in the variable TMPDIR."
        ) from None


def _final_optics(journal: Journal) -> list[Optics]:
    """A lens that the pictures never confirmed was wrong from the start, so its frames take the next one."""
    optics, frames = [learning.optics for learning in journal.lenses], journal.frames
    for index in reversed(range(len(optics) - 1)):
        own, later = optics[index].lens, optics[index + 1].lens
        if not journal.lenses[index].has_fitted and (own.width, own.height) == (later.width, later.height):
            optics[index] = optics[index + 1]
            frames["state"][(frames["lens"] == index) & (frames["state"] == State.ZOOMING)] = State.MOVING
    return optics


def _shared_errors(frames: np.ndarray) -> dict[int, float]:
    """For each lens, the centimetres that stay in doubt even with markers in view: the map's and the lens's own."""
    shared = {}
    for lens in np.unique(frames["lens"]).tolist():
        held = frames["expected_cm"][(frames["lens"] == lens) & (frames["markers"] > 0) & (frames["expected_cm"] > 0)]
        shared[lens] = float(held.min()) if len(held) else 0.0
    return shared


def _add_errors(frames: np.ndarray, shared: dict[int, float]) -> None:
    total = np.hypot(frames["expected_cm"], [shared[lens] for lens in frames["lens"].tolist()])
    frames["expected_px"] *= total / np.maximum(frames["expected_cm"], 1e-6)
    frames["expected_cm"] = total


def _runs(flags: np.ndarray) -> Iterator[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return zip(edges[::2], edges[1::2], strict=True)


def _bridge(frames: np.ndarray, optics: list[Optics]) -> None:
    for first, end in _runs(frames["state"] == State.LOST):
        if first == 0 or end == len(frames) or optics[frames["lens"][first - 1]] is not optics[frames["lens"][end]]:
            continue
        before, gap, span_ns = frames[first - 1], frames[first:end], frames["t_ns"][end] - frames["t_ns"][first - 1]
        start = View.at(before["place"])
        step = View.at(frames["place"][end]).step_from(start)
        is_cut = (np.linalg.norm(step.reshape(2, 3), axis=1) > FASTEST_BRIDGED * span_ns / SECOND).any()
        if 0 < span_ns <= LONGEST_BRIDGE_NS and not is_cut:
            gap["place"] = [start.moved(step * share).place for share in (gap["t_ns"] - before["t_ns"]) / span_ns]
            gap["state"], gap["information"], gap["markers"] = State.BRIDGED, np.eye(6), 0
            stray_px = BRIDGE_DOUBT * span_ns / LONGEST_BRIDGE_NS * optics[before["lens"]].lens.fx
            gap["expected_px"] = before["expected_px"] + stray_px
            gap["expected_cm"] = before["expected_cm"] * gap["expected_px"] / max(before["expected_px"], 1e-6)


def _smooth(frames: np.ndarray, optics: list[Optics]) -> None:
    """A change of lens makes a step in the path that is not motion, so nothing is smoothed across one."""
    lenses = np.array([optics.index(one) for one in optics])[frames["lens"]]
    for part in np.split(frames, np.flatnonzero(np.diff(lenses)) + 1):
        is_pinned = np.isin(part["state"], (State.STILL, State.ZOOMING))
        for first, end in _runs(~is_pinned):
            around = slice(max(first - 2, 0), end + 2)
            information = np.where(is_pinned[around, None, None], PINNED.astype("f4"), part["information"][around])
            places = smoothed((part["t_ns"][around] - part["t_ns"][first]) / SECOND, part["place"][around], information)
            part["place"][first:end] = places[first - around.start :][: end - first]


def _fade(frames: np.ndarray, first: int, end: int) -> None:
    """A loss is known to be coming, so content fades while it is still in its place."""
    t_ns, opacity = frames["t_ns"], frames["opacity"][first:end]
    if first > 0:
        np.minimum(opacity, (t_ns[first:end] - t_ns[first - 1]) / SECOND / FADE_IN_SECONDS, out=opacity)
    if end < len(frames):
        np.minimum(opacity, (t_ns[end] - t_ns[first:end]) / SECOND / FADE_OUT_SECONDS, out=opacity)
