"""One stock net object, and what its bytes say about where it is."""

import math
from collections import deque
from dataclasses import dataclass, field

from nreal_observer.bridge.reports import ObjectStatus, RpcCall
from nreal_observer.bridge.scene import ObjectStyle, is_head
from nreal_observer.calibration.axes import from_unity
from nreal_observer.calibration.errors import printable
from nreal_observer.calibration.pose import Pose, checked_pose
from nreal_observer.calibration.send_times import SendTimes
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.sharing.values import Value, decode_fields

LEAP_METRES = 1.0  # a stock app cannot flag a teleport
RPCS_KEPT = 5
TRANSFORM_BYTES = 28
BAD_SAMPLES_ALLOWED = 15  # Nreal's own sample starts with a few zero quaternions


@dataclass
class SharedObject:
    id: int
    key: str
    style: ObjectStyle | None
    created_ns: int
    pose: tuple[int, Pose] | None = None  # the latest, in its headset's world
    values: tuple[int, list[Value]] | None = None
    data: tuple[int, bytes] | None = None  # the latest, if it is more than a bare transform
    hidden: bool = False  # by the user
    rpcs: deque[tuple[int, str]] = field(default_factory=lambda: deque(maxlen=RPCS_KEPT))
    leapt: bool = False  # to its latest pose
    send_times: SendTimes[bytes] = field(default_factory=SendTimes)
    _bad_in_a_row: int = 0

    @property
    def has_model(self) -> bool:
        """Or needs none."""
        return is_head(self.key) or bool(self.style and (self.style.model or "transform" not in self.style.fields))

    def status(self, headset: str, anchor_from_world: Pose | None, now_ns: int) -> ObjectStatus:
        return ObjectStatus(
            self.id,
            self.key,
            headset,
            hidden=self.hidden,
            has_model=self.has_model,
            pose=(anchor_from_world or Pose()) @ self.pose[1] if self.pose else None,
            fields=self.style.fields if self.style else (),
            values=self.values[1] if self.values else [],
            rpcs=[RpcCall(name, (now_ns - t_ns) / SECOND) for t_ns, name in reversed(self.rpcs)],
        )

    def complaint_at_creation(self) -> str | None:
        if self.has_model:
            return None
        key = printable(self.key)
        fix = f"Add a model under [object.{key}]" if self.style else f"Add [object.{key}] with its fields and model"
        return f"The scene has no model for '{key}', so it is drawn as a placeholder. {fix} in the scene file."

    def read(self, t_ns: int, data: bytes) -> tuple[Pose | None, str | None]:
        """Takes the owner's values. Returns the pose in them, if it is sound, and any complaint."""
        fields = self.style.fields if self.style else ("transform",)
        decoded = decode_fields(fields, data)
        if len(data) != TRANSFORM_BYTES or fields != ("transform",):
            self.data = (t_ns, data)
        if self.style:
            self.values = (t_ns, decoded.values)
        pose = checked_pose(decoded.transform) if decoded.transform else None
        if pose and decoded.transform and not self.style and abs(math.hypot(*decoded.transform[3:]) - 1) > 0.02:
            pose = None  # we only guessed that a transform comes first, and these bytes are something else
        if pose:
            pose = from_unity(pose)
            self.leapt = self.pose is not None and math.dist(self.pose[1].position, pose.position) > LEAP_METRES
            self.pose = (t_ns, pose)
        self._bad_in_a_row = 0 if pose or "transform" not in fields else self._bad_in_a_row + 1

        key = printable(self.key)
        if self.style and not decoded.complete:
            missing = len(decoded.values)
            return pose, (
                f"The values of '{key}' end before field {missing + 1} ({fields[missing]}). "
                f"Check 'fields' under [object.{key}]; a field that is null in the app is not sent."
            )
        if self._bad_in_a_row > BAD_SAMPLES_ALLOWED:
            return None, (
                f"'{key}' sends no usable pose: its transform is missing, NaN or has a zero quaternion. "
                f"Check that the app sets its rotation, and 'fields' under [object.{key}]."
            )
        return pose, None
