"""The offline solve: locates every frame of a finished recording, using what later frames revealed."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import BinaryIO, overload

import numpy as np

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.errors import UserError, os_reason
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.geometry.sensors import SensorSample
from nreal_observer.calibration.markers.pnp import Basis, Located, Location, NotLocated
from nreal_observer.calibration.tracking.map.projection import Intrinsics
from nreal_observer.calibration.tracking.offline.observation_log import FrameState, ObservationLog
from nreal_observer.calibration.tracking.offline.refine import PathRefiner
from nreal_observer.calibration.tracking.offline.smoothing import smoothed
from nreal_observer.calibration.tracking.online.fading import FADE_IN_SECONDS, FADE_OUT_SECONDS
from nreal_observer.calibration.tracking.online.tracker import Tracker

logger = logging.getLogger(__name__)

LONGEST_BRIDGE_NS = 450 * MILLISECOND
FASTEST_BRIDGED = np.array([2.5, 2.5])  # in radians and metres a second; faster motion is a cut
PINNED = 1e12 * np.eye(6)  # the information of a pose that smoothing must not move
BRIDGE_SIGMA = 0.01  # the radians by which a hand strays from a smooth path in the longest gap

Frame = tuple[int, Image] | tuple[int, Image, Sequence[SensorSample]]  # its time, its RGB pixels and any readings


def track_offline(tracker: Tracker, frames: Iterable[Frame]) -> "SolvedPath":
    """Returns a location for each frame. `tracker` must be new; afterwards it has the lens and the map."""
    with _temporary_file() as file, tracker.holding_notes():
        log, rejections = ObservationLog(file), 0
        for t_ns, rgb, *sensors in frames:
            location = tracker.track(rgb, t_ns, sensors[0] if sensors else ())
            assert tracker.last_result is not None and tracker.slam is not None
            tracker.slam.searches_every_frame = True
            if len(tracker.rejections) > rejections:
                rejections = len(tracker.rejections)
                log.reject_all(tracker.rejections[-1])
            with _disk_errors():
                log.add(t_ns, location, tracker.last_result, tracker.is_mirrored)
        if tracker.misfit:
            log.reject_all(tracker.misfit)
        intrinsics = _final_intrinsics(log)
        if tracker.slam:
            shared = _shared_errors(log.frames)
            with _disk_errors():
                PathRefiner(log, tracker.slam.markers, intrinsics, tracker.slam.saved_keyframes, tracker.content).run()
            _add_errors(log.frames, shared)
    rows = log.frames
    _bridge(rows, intrinsics)
    for first, end in _runs(rows["state"] != FrameState.LOST):
        _smooth(rows[first:end], intrinsics)
        _fade(rows, first, end)
    return SolvedPath(rows, intrinsics, list(log.reasons), tracker.anchor_from_board)


class SolvedPath(Sequence[Location]):
    """The locations of a recording's frames. Each is built when it is asked for, so that an hour takes 30 MB."""

    def __init__(
        self, frames: np.ndarray, intrinsics: list[Intrinsics], reasons: list[str], anchor_from_board: Pose
    ) -> None:
        self._anchor_from_board = anchor_from_board
        self._frames, self._intrinsics, self._reasons = frames, intrinsics, reasons

    @property
    def times_ns(self) -> list[int]:
        return list(self._frames["t_ns"].tolist())

    def __len__(self) -> int:
        return len(self._frames)

    @overload
    def __getitem__(self, index: int) -> Location: ...
    @overload
    def __getitem__(self, index: slice) -> "SolvedPath": ...
    def __getitem__(self, index: int | slice) -> "Location | SolvedPath":
        if isinstance(index, slice):
            return SolvedPath(self._frames[index], self._intrinsics, self._reasons, self._anchor_from_board)
        frame = self._frames[index]
        if frame["state"] == FrameState.LOST:
            return NotLocated(self._reasons[frame["reason"]])
        lens, markers = self._intrinsics[frame["lens"]].lens, int(frame["markers"])
        if frame["state"] == FrameState.ZOOMING:
            lens = replace(lens, fx=float(frame["focal"]), fy=float(frame["focal"]) * lens.fy / lens.fx)
        bases: dict[int, Basis] = {FrameState.STILL: "tripod", FrameState.BRIDGED: "fading"}
        basis = bases.get(int(frame["state"]), "markers" if markers else "features")
        return Located(
            self._anchor_from_board @ CameraPose.from_vector(frame["pose"]).anchor_from_camera,
            lens,
            error_px=float(frame["error_px"]),
            markers=markers,
            opacity=float(frame["opacity"]),
            basis=basis,
            expected_px=float(frame["expected_px"]),
            expected_cm=float(frame["expected_cm"]),
            is_mirrored=bool(frame["is_mirrored"]),
        )


@contextmanager
def _temporary_file() -> Iterator[BinaryIO]:
    with _disk_errors():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):  # on a full disk, closing fails to flush data that is no longer needed
            file.close()


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        logger.exception("The observation log's temporary file failed")
        raise UserError(
            f"The tracker's notes cannot be kept in the temporary folder ({os_reason(error)}). "
            "Free 300 MB there for each hour of video, or name another folder in the variable TMPDIR."
        ) from None


def _final_intrinsics(log: ObservationLog) -> list[Intrinsics]:
    """Returns the intrinsics for each logged lens.

    A lens that the frames never confirmed is replaced by the next one.
    """
    intrinsics, frames = [calibration.intrinsics for calibration in log.lenses], log.frames
    for index in reversed(range(len(intrinsics) - 1)):
        own, later = intrinsics[index].lens, intrinsics[index + 1].lens
        if not log.lenses[index].has_fitted and (own.width, own.height) == (later.width, later.height):
            intrinsics[index] = intrinsics[index + 1]
            frames["state"][(frames["lens"] == index) & (frames["state"] == FrameState.ZOOMING)] = FrameState.MOVING
    return intrinsics


def _shared_errors(frames: np.ndarray) -> dict[int, float]:
    """Returns for each lens the centimetres of error that remain with markers in view: the map's and the lens's own."""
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
    """Returns the start and the end of each run of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return zip(edges[::2], edges[1::2], strict=True)


def _bridge(frames: np.ndarray, intrinsics: list[Intrinsics]) -> None:
    """Interpolates the pose across each short loss that is not a cut."""
    for first, end in _runs(frames["state"] == FrameState.LOST):
        if (
            first == 0
            or end == len(frames)
            or intrinsics[frames["lens"][first - 1]] is not intrinsics[frames["lens"][end]]
        ):
            continue
        before, gap, span_ns = frames[first - 1], frames[first:end], frames["t_ns"][end] - frames["t_ns"][first - 1]
        start = CameraPose.from_vector(before["pose"])
        step = CameraPose.from_vector(frames["pose"][end]).step_from(start)
        is_cut = (np.linalg.norm(step.reshape(2, 3), axis=1) > FASTEST_BRIDGED * span_ns / SECOND).any()
        if 0 < span_ns <= LONGEST_BRIDGE_NS and not is_cut:
            gap["pose"] = [start.moved(step * share).vector for share in (gap["t_ns"] - before["t_ns"]) / span_ns]
            gap["state"], gap["information"], gap["markers"] = FrameState.BRIDGED, np.eye(6), 0
            stray_px = BRIDGE_SIGMA * span_ns / LONGEST_BRIDGE_NS * intrinsics[before["lens"]].lens.fx
            gap["expected_px"] = before["expected_px"] + stray_px
            gap["expected_cm"] = before["expected_cm"] * gap["expected_px"] / max(before["expected_px"], 1e-6)


def _smooth(frames: np.ndarray, intrinsics: list[Intrinsics]) -> None:
    """Smooths the moving frames of each lens apart, because a change of lens makes a step that is not motion."""
    lenses = np.array([intrinsics.index(one) for one in intrinsics])[frames["lens"]]
    for part in np.split(frames, np.flatnonzero(np.diff(lenses)) + 1):
        is_pinned = np.isin(part["state"], (FrameState.STILL, FrameState.ZOOMING))
        for first, end in _runs(~is_pinned):
            around = slice(max(first - 2, 0), end + 2)
            information = np.where(is_pinned[around, None, None], PINNED.astype("f4"), part["information"][around])
            poses = smoothed((part["t_ns"][around] - part["t_ns"][first]) / SECOND, part["pose"][around], information)
            part["pose"][first:end] = poses[first - around.start :][: end - first]


def _fade(frames: np.ndarray, first: int, end: int) -> None:
    """Fades the content in after a loss and out before one, while its pose is still known."""
    t_ns, opacity = frames["t_ns"], frames["opacity"][first:end]
    if first > 0:
        np.minimum(opacity, (t_ns[first:end] - t_ns[first - 1]) / SECOND / FADE_IN_SECONDS, out=opacity)
    if end < len(frames):
        np.minimum(opacity, (t_ns[end] - t_ns[first:end]) / SECOND / FADE_OUT_SECONDS, out=opacity)
