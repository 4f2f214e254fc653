"""The form in which a solved camera path is cached. It holds plain data only, and loses nothing."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import get_args, overload

import cv2
import numpy as np
from msgspec import Struct

from nreal_observer.bridge.offline.camera_path import CameraPath, MeasuredLook
from nreal_observer.bridge.offline.marker_log import MarkerLog, StoredMarkers
from nreal_observer.calibration.base.errors import readable
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.markers.pnp import Basis, Located, Location, NotLocated

BASES: tuple[Basis, ...] = get_args(Basis)
NOT_LOCATED = -1
ROW = np.dtype(
    [
        ("basis", "<i1"),  # its index in BASES, or NOT_LOCATED
        ("entry", "<i4"),  # the index of its lens, or of the reason why it is not located
        ("markers", "<i4"),
        ("is_mirrored", "?"),
        ("numbers", "<f8", 11),  # the pose, the error, the opacity, and the two expected errors
    ]
)


class StoredPath(Struct, frozen=True):
    """A `CameraPath`, with the warnings that its solve gave."""

    times_ns: list[int]
    rows: bytes  # of ROW, one for each frame
    lenses: list[Lens]
    reasons: list[str]
    part_lengths: list[int]
    readouts_s: list[tuple[tuple[int, int], tuple[float, float]]]
    thumbnails: dict[int, bytes]  # PNG files
    markers: StoredMarkers | None
    look: MeasuredLook | None
    warnings: list[str]

    @staticmethod
    def of(path: CameraPath, warnings: Iterable[str]) -> "StoredPath":
        rows = np.zeros(len(path.times_ns), ROW)
        lenses: dict[Lens, int] = {}
        reasons: dict[str, int] = {}
        for index in range(len(rows)):
            if isinstance(one := path.location(index), NotLocated):
                rows[index] = (NOT_LOCATED, reasons.setdefault(one.reason, len(reasons)), 0, False, 0)
                continue
            pose, lens = one.anchor_from_camera, lenses.setdefault(one.lens, len(lenses))
            numbers = (*pose.position, *pose.rotation, one.error_px, one.opacity, one.expected_px, one.expected_cm)
            rows[index] = (BASES.index(one.basis), lens, one.markers, one.is_mirrored, numbers)
        return StoredPath(
            times_ns=path.times_ns,
            rows=rows.tobytes(),
            lenses=list(lenses),
            reasons=list(reasons),
            part_lengths=list(map(len, path.parts)),
            readouts_s=path.readouts_s,
            thumbnails={t_ns: cv2.imencode(".png", rgb)[1].tobytes() for t_ns, rgb in path.thumbnails.items()},
            markers=path.markers.stored() if path.markers else None,
            look=path.look,
            warnings=list(map(readable, warnings)),
        )

    def opened(self) -> CameraPath:
        locations = _PackedLocations(np.frombuffer(self.rows, ROW), self.lenses, self.reasons)
        return CameraPath(
            times_ns=self.times_ns,
            parts=[locations[start:end] for start, end in pairwise(accumulate(self.part_lengths, initial=0))],
            thumbnails={
                t_ns: np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR), np.uint8)
                for t_ns, png in self.thumbnails.items()
            },
            markers=MarkerLog.of(self.markers) if self.markers else None,
            look=self.look,
            readouts_s=self.readouts_s,
        )


class _PackedLocations(Sequence[Location]):
    """Builds each location when it is asked for, because a take may last hours."""

    def __init__(self, rows: np.ndarray, lenses: list[Lens], reasons: list[str]) -> None:
        self._rows, self._lenses, self._reasons = rows, lenses, reasons

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Location: ...
    @overload
    def __getitem__(self, index: slice) -> "_PackedLocations": ...
    def __getitem__(self, index: int | slice) -> "Location | _PackedLocations":
        if isinstance(index, slice):
            return _PackedLocations(self._rows[index], self._lenses, self._reasons)
        basis, entry, markers, is_mirrored, numbers = self._rows[index].item()
        if basis == NOT_LOCATED:
            return NotLocated(self._reasons[entry])
        x, y, z, qx, qy, qz, qw, error_px, opacity, expected_px, expected_cm = numbers.tolist()
        return Located(
            Pose((x, y, z), (qx, qy, qz, qw)),
            self._lenses[entry],
            error_px=error_px,
            markers=markers,
            opacity=opacity,
            basis=BASES[basis],
            expected_px=expected_px,
            expected_cm=expected_cm,
            is_mirrored=is_mirrored,
        )
