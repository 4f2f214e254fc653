"""Decides what goes into each batch, by the same rules as the C# shim."""

from collections.abc import Mapping
from dataclasses import dataclass

from nreal_observer.calibration.geometry.pose import Pose, Vector
from nreal_observer.devices.shim.batches import VISIBLE, Batch, Change, Color, Declaration, encode_pose

KEEP_ALIVE_US = 80_000


@dataclass(frozen=True)
class SimulatedObject:
    """An object or a part, as it is in one frame, in Unity's axes."""

    declaration: Declaration
    pose: Pose
    flags: int = VISIBLE
    scale: Vector = (1.0, 1.0, 1.0)
    color: Color = (255, 255, 255, 255)
    event: str | None = None  # the name of an event in this frame


class Batcher:
    """Compares each frame's objects with what was last sent, and makes batches of the changes."""

    def __init__(self) -> None:
        self.wants_key = True
        self._seq = 0
        self._epoch = 0
        self._sampled_us: int | None = None
        self._batched_us = 0
        self._sent: dict[int, tuple[SimulatedObject, int]] = {}  # with the time at which it was sent

    def sample(self, time_us: int, epoch: int, objects: Mapping[int, SimulatedObject]) -> Batch | None:
        """Returns the batch for a frame, or None if nothing has changed and no keep-alive is due."""
        is_key = self.wants_key or epoch != self._epoch
        candidates = (self._change(id, objects.get(id), time_us, is_key) for id in sorted({*objects, *self._sent}))
        changes = [change for change in candidates if change]
        since_us = 0 if self._sampled_us is None else min(time_us - self._sampled_us, 0xFFFFFFFF)
        self.wants_key, self._epoch, self._sampled_us = False, epoch, time_us
        if not (changes or is_key or time_us - self._batched_us >= KEEP_ALIVE_US):
            return None
        self._seq, self._batched_us = self._seq + 1, time_us
        return Batch(self._seq, time_us, since_us, epoch, is_key, changes)

    def _change(self, object_id: int, current: SimulatedObject | None, time_us: int, is_key: bool) -> Change | None:
        if current is None:
            del self._sent[object_id]
            return None if is_key else Change(object_id)
        last, last_us = self._sent.get(object_id, (None, 0))
        moved = last is not None and encode_pose(last.pose) != encode_pose(current.pose)
        is_whole = is_key or last is None
        scale = current.scale if is_whole or (last and last.scale != current.scale) else None
        color = current.color if is_whole or (last and last.color != current.color) else None
        if last and not (moved or scale or color or current.event or last.flags != current.flags):
            return None
        self._sent[object_id] = (current, time_us)
        rested = moved and last_us != self._sampled_us
        declaration = current.declaration if is_whole else None
        return Change(object_id, current.pose, current.flags, rested, scale, color, declaration, current.event)
