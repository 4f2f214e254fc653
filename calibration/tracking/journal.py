"""What the tracker saw in each frame of a recording. The sights go to a temporary file, about 2 kB a frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import IO

import numpy as np

from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.tracking.follower import Follower, Step
from nreal_observer.calibration.tracking.lens_learning import LensLearning
from nreal_observer.calibration.tracking.sights import Sights
from nreal_observer.calibration.tracking.solve import Located, Location
from nreal_observer.calibration.tracking.tripod import Spell
from nreal_observer.calibration.tracking.view import View


class State(IntEnum):
    LOST = 0
    MIRRORED = 1  # located with a lone marker's wrong tilt
    BRIDGED = 2
    ZOOMING = 3
    MOVING = 4
    STILL = 5


FRAME = np.dtype(
    [
        *[("t_ns", "i8"), ("state", "u1"), ("is_keyframe", "?"), ("is_fresh", "?"), ("markers", "u1")],
        *[("lens", "i4"), ("reason", "i4"), ("focal", "f8"), ("place", "f8", 6), ("twist", "f4", 6)],
        *[("information", "f4", (6, 6)), ("error_px", "f4"), ("expected_px", "f4"), ("expected_cm", "f4")],
        ("opacity", "f4"),
    ]
)
SIGHT = np.dtype([("id", "i8"), ("pixel", "f4", 2), ("noise", "f2")])


@dataclass
class Rest:
    """A spell on a tripod."""

    first: int
    last: int
    spell: Spell
    features: Sights  # at its end, which may be others than at its start


class Journal:
    def __init__(self, file: IO[bytes]) -> None:
        self.lenses: list[LensLearning] = []
        self.reasons: dict[str, int] = {"the camera was lost": 0}
        self.rests: dict[int, Rest] = {}  # by their keyframes
        self.leaps: dict[int, View] = {}  # where the features had the camera when a marker put it far elsewhere
        self.moves: list[tuple[int, int, Floats]] = []  # the frame, the marker, and where it lay until then
        self._file = file
        self._frames = np.zeros(0, FRAME)
        self._count = 0
        self._tilt_since = 0
        self._rest: Rest | None = None

    @property
    def frames(self) -> np.ndarray:
        return self._frames[: self._count]

    def add(self, t_ns: int, location: Location, step: Step, follower: Follower) -> None:
        index, self._count = self._count, self._count + 1
        if index == len(self._frames):
            self._frames = np.concatenate([self._frames, np.zeros(max(index // 4, 1024), FRAME)])
        if not self.lenses or self.lenses[-1] is not follower.window.learning:
            self.lenses.append(follower.window.learning)
        frame, fix = self._frames[index], step.fix
        frame["t_ns"], frame["lens"], frame["opacity"] = t_ns, len(self.lenses) - 1, 1
        if not isinstance(location, Located):
            frame["reason"] = self.reasons.setdefault(location.reason, len(self.reasons))
        if located := step.located:
            frame["state"], frame["markers"], frame["error_px"] = State.STILL, located.markers, located.error_px
            frame["expected_px"], frame["expected_cm"] = located.expected_px, located.expected_cm
        if fix:
            frame["state"] = State.ZOOMING if follower.odometry.zoom.optics else State.MOVING
            frame["is_keyframe"], frame["is_fresh"] = step.is_keyframe, fix.is_fresh
            frame["place"], frame["twist"] = fix.fit.view.place, fix.fit.twist
            frame["information"], frame["focal"] = fix.fit.information, fix.fit.optics.lens.fx
            frame["markers"] = fix.markers
            self.moves += [(index, marker, corners) for marker, corners in follower.odometry.dropped.items()]
            if fix.was_mirrored:
                self._disown(index)
            elif fix.instead_of:
                self.leaps[index] = fix.instead_of
            if fix.is_fresh or fix.markers > 1:
                self._tilt_since = index
        self._follow_rest(index, step.spell, follower.eyes.features)
        self._write(fix.sights if fix else step.printed)

    def sights(self) -> Iterator[Sights]:
        """Each frame's, in order."""
        self._file.seek(0)
        for _ in range(self._count):
            rows = np.frombuffer(self._file.read(SIGHT.itemsize * int.from_bytes(self._file.read(4))), SIGHT)
            yield Sights(rows["id"].copy(), rows["pixel"].astype(np.float64), rows["noise"].astype(np.float64))

    def _write(self, sights: Sights) -> None:
        rows = np.empty(len(sights), SIGHT)
        rows["id"], rows["pixel"], rows["noise"] = sights.ids, sights.pixels, sights.noise
        self._file.write(len(rows).to_bytes(4) + rows.tobytes())

    def _follow_rest(self, index: int, spell: Spell | None, features: Sights) -> None:
        if spell is None:
            return
        if self._rest is None or self._rest.spell is not spell:
            first = index
            while first > 0 and self._frames["t_ns"][first] > spell.since_ns:
                first -= 1
            self._rest = self.rests[index] = Rest(first, index, spell, features)
        self._rest.last, self._rest.features = index, features

    def _disown(self, index: int) -> None:
        """The frames since the lone marker was first followed had its wrong tilt. This one has the right one."""
        frames = self._frames[self._tilt_since : index]
        frames["state"][frames["state"] != State.LOST] = State.MIRRORED
        frames["place"] = self._frames["place"][index]
        self.rests = {keyframe: rest for keyframe, rest in self.rests.items() if keyframe < self._tilt_since}
