"""Joins a phone's own poses with the tracker's for a whole recording, so that later markers correct earlier drift."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.geometry.sensors import XrPose
from nreal_observer.calibration.markers.pnp import Located, Location
from nreal_observer.calibration.xr.fusion import XrFusion

NONE = -1
REPORTED = np.dtype([("lens", "i4"), ("world", "i8"), ("pose", "f8", 7), ("rotation", "i2")])
FUSED = np.dtype([("lens", "i4"), ("is_by_phone", "?"), ("pose", "f8", 7), ("values", "f4", 5)])


class XrPath:
    """Runs `XrFusion` forward and backward over a recording, and weights the two by their expected errors.

    `tracked` gives our tracker's location for a frame's index, and `reported` has the phone's pose and lens by index.
    The results stay packed, because a take may last hours.
    """

    def __init__(
        self,
        times_ns: list[int],
        tracked: Callable[[int], Location],
        reported: Iterable[tuple[int, XrPose | None, Lens]],
    ) -> None:
        self._tracked = tracked
        self._lenses: list[Lens] = []
        self._reported = np.full(len(times_ns), NONE, REPORTED)
        self._fused = np.full(len(times_ns), NONE, FUSED)
        for index, xr, lens in reported:
            row = (xr.world, _numbers(xr.world_from_camera), xr.rotation) if xr else (NONE, (0,) * 7, 0)
            self._reported[index] = (self._number_of(lens), *row)
        forward, backward = XrFusion(), XrFusion()
        follows_markers = np.zeros(len(times_ns), bool)
        for index, t_ns in enumerate(times_ns):
            own = tracked(index)
            if (fused := forward.locate(t_ns, own, *self._reported_at(index))) is not own:
                self._store(index, fused)
            follows_markers[index] = forward.has_seen_markers
        for index in reversed(range(len(times_ns))):
            own = tracked(index)
            fused = backward.locate(times_ns[index], own, *self._reported_at(index))
            if (earlier := self.location(index)) or fused is not own:
                self._store(index, _combined(earlier or own, fused, follows_markers[index], backward.has_seen_markers))

    def location(self, index: int) -> Located | None:
        """Returns a frame's location, or None where the tracker's own holds."""
        if not 0 <= index < len(self._fused) or (row := self._fused[index])["lens"] == NONE:
            return None
        error_px, markers, opacity, *expected = row["values"].tolist()
        own = None if row["is_by_phone"] else self._tracked(index)
        basis = own.basis if isinstance(own, Located) else "webxr"
        return Located(
            _pose(row["pose"]), self._lenses[row["lens"]], error_px, round(markers), opacity, basis, *expected
        )

    def _reported_at(self, index: int) -> tuple[XrPose | None, Lens | None]:
        row = self._reported[index]
        xr = None if row["world"] == NONE else XrPose(int(row["world"]), _pose(row["pose"]), int(row["rotation"]))
        return xr, None if row["lens"] == NONE else self._lenses[row["lens"]]

    def _store(self, index: int, found: Location) -> None:
        assert isinstance(found, Located)  # the fusion changes no other location
        values = (found.error_px, found.markers, found.opacity, found.expected_px, found.expected_cm)
        pose = _numbers(found.anchor_from_camera)
        self._fused[index] = (self._number_of(found.lens), found.basis == "webxr", pose, values)

    def _number_of(self, lens: Lens) -> int:
        recent = self._lenses[-2:]  # the phone's and the tracker's take turns
        if lens in recent:
            return len(self._lenses) - len(recent) + recent.index(lens)
        self._lenses.append(lens)
        return len(self._lenses) - 1


def _combined(a: Location, b: Location, a_has_markers: bool, b_has_markers: bool) -> Location:
    """Returns the mean of two estimates. It is taken of the anchor's pose, which keeps content there in its place."""
    if not isinstance(a, Located) or (a.basis == "fading" and isinstance(b, Located)):
        return b
    if not isinstance(b, Located) or b.basis == "fading":
        return a
    variance_a, variance_b = max(a.expected_cm, 0.01) ** 2, max(b.expected_cm, 0.01) ** 2
    # An alignment with no markers only repeats the drift of the tracker.
    share = variance_a / (variance_a + variance_b) if a_has_markers == b_has_markers else float(b_has_markers)
    pose = a.anchor_from_camera.inverse().towards(b.anchor_from_camera.inverse(), share).inverse()
    return replace(a if share < 0.5 else b, anchor_from_camera=pose, opacity=max(a.opacity, b.opacity))


def _numbers(pose: Pose) -> tuple[float, ...]:
    return (*pose.position, *pose.rotation)


def _pose(numbers: np.ndarray) -> Pose:
    x, y, z, qx, qy, qz, qw = numbers.tolist()
    return Pose((x, y, z), (qx, qy, qz, qw))
