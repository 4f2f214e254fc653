"""One stock net object, and what its bytes say about where it is."""

import math
from dataclasses import dataclass, field

from nreal_observer.bridge.feed import TRANSFORM_BYTES
from nreal_observer.bridge.relay.calls import Calls
from nreal_observer.bridge.reports import ObjectStatus
from nreal_observer.bridge.scene import ObjectStyle, is_head
from nreal_observer.calibration.axes import from_unity
from nreal_observer.calibration.errors import printable
from nreal_observer.calibration.pose import Pose, checked_pose
from nreal_observer.calibration.send_times import SendTimes
from nreal_observer.devices.sharing.values import Value, decode_fields

LEAP_METRES = 1.0  # a stock app cannot flag a teleport
BAD_SAMPLES_ALLOWED = 15  # Nreal's own sample starts with a few zero quaternions


@dataclass
class SharedObject:
    id: int
    key: str
    style: ObjectStyle | None
    created_ns: int
    calls: Calls
    ordinal: int  # tells it from its owner's other objects with the same key
    pose: tuple[int, Pose] | None = None  # the latest, in its headset's world
    values: tuple[int, list[Value]] | None = None
    data: tuple[int, bytes] | None = None  # the latest
    is_bare: bool = True  # its data is its pose, and no more
    hidden: bool = False  # by the user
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
            rpcs=self.calls.statuses(now_ns),
        )

    def restyle(self, style: ObjectStyle | None) -> bool:
        """Says whether its data now reads differently."""
        before, self.style = self.style, style
        if (before and before.fields) == (style and style.fields):
            return False
        self.pose, self.values, self._bad_in_a_row = None, None, 0
        return True

    def complaint_about_model(self) -> str | None:
        if self.has_model:
            return None
        key = printable(self.key)
        fix = f"Add a model under [object.{key}]" if self.style else f"Add [object.{key}] with its fields and model"
        return f"The scene has no model for '{key}', so it is drawn as a placeholder. {fix} in the scene file."

    def read(self, t_ns: int, data: bytes) -> tuple[Pose | None, str | None]:
        """Takes the owner's values. Returns the pose in them, if it is sound, and any complaint."""
        fields = self.style.fields if self.style else ("transform",)
        decoded = decode_fields(fields, data)
        if self.style:
            self.values = (t_ns, decoded.values)
        pose = checked_pose(decoded.transform) if decoded.transform else None
        if pose and decoded.transform and not self.style and abs(math.hypot(*decoded.transform[3:]) - 1) > 0.02:
            pose = None  # we only guessed that a transform comes first, and these bytes are something else
        if pose:
            pose = from_unity(pose)
            self.leapt = self.pose is not None and math.dist(self.pose[1].position, pose.position) > LEAP_METRES
            self.pose = (t_ns, pose)
        self.data, self.is_bare = (t_ns, data), pose is not None and len(data) == TRANSFORM_BYTES
        self._bad_in_a_row = 0 if pose or "transform" not in fields else self._bad_in_a_row + 1

        if self.style and not decoded.complete:
            key, missing = printable(self.key), len(decoded.values)
            return pose, (
                f"The values of '{key}' end before field {missing + 1} ({fields[missing]}). "
                f"Check 'fields' under [object.{key}]; a field that is null in the app is not sent."
            )
        if self._bad_in_a_row > BAD_SAMPLES_ALLOWED:
            key = printable(self.key)
            return None, (
                f"'{key}' sends no usable pose: its transform is missing, NaN or has a zero quaternion. "
                f"Check that the app sets its rotation, and 'fields' under [object.{key}]."
            )
        return pose, None
