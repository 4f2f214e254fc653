"""Keeps each phone's own delay when one phone has taken a camera over from another in mid-take.

A render uses one delay for each camera. So the stamps of a later phone are moved by the difference between its delay
and the first phone's, after which that one delay fits them all.
"""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import groupby
from typing import TypeVar

from msgspec import structs

from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.index import CameraIndex

Entry = TypeVar("Entry", bound=records.CameraEntry)


class Takeovers:
    """It is false if no camera needs its stamps moved."""

    def __init__(self, cameras: Iterable[CameraIndex]) -> None:
        # By camera: the stamp from which each phone has it, and how much later that phone's stamps are.
        self._shifts: dict[int, list[tuple[int, int]]] = {}
        for camera in cameras:
            named = [delay for delay in camera.delays if delay.device]
            turns = [list(delays) for _, delays in groupby(named, key=lambda delay: delay.device)]
            last_ns = {delay.device: delay.delay_ns for delay in named}
            shifts = [(first.t_ns, last_ns[first.device] - last_ns[named[0].device]) for first, *_ in turns]
            if any(shift_ns for _, shift_ns in shifts):
                self._shifts[camera.number] = shifts

    def __bool__(self) -> bool:
        return bool(self._shifts)

    def restamped(self, record: Entry) -> Entry:
        shifts = self._shifts.get(record.camera, [])
        at = bisect_right(shifts, record.t_ns, key=lambda shift: shift[0])
        if not (shift_ns := shifts[at - 1][1] if at else 0):
            return record
        if isinstance(record, records.Delay):
            record = structs.replace(record, delay_ns=record.delay_ns - shift_ns)
        return record.earlier_by(shift_ns)
