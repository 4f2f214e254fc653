"""The sending side's rules for what goes into a batch, as the C# shim has them."""

from collections.abc import Mapping
from dataclasses import dataclass

from nreal_observer.calibration.pose import Pose, Vector
from nreal_observer.devices.shim.batches import VISIBLE, Batch, Change, Color, Declaration, encode_pose

KEEP_ALIVE_US = 80_000


@dataclass(frozen=True)
class Thing:
    """An object or a part, as it is in one frame, in Unity's axes."""

    declaration: Declaration
    pose: Pose
    flags: int = VISIBLE
    scale: Vector = (1.0, 1.0, 1.0)
    color: Color = (255, 255, 255, 255)
    event: str | None = None  # that happened to it in this frame


class Batcher:
    def __init__(self) -> None:
        self.wants_key = True
        self._seq = 0
        self._epoch = 0
        self._sampled_us: int | None = None
        self._batched_us = 0
        self._sent: dict[int, tuple[Thing, int]] = {}  # with when

    def sample(self, time_us: int, epoch: int, things: Mapping[int, Thing]) -> Batch | None:
        """None if there is nothing to say yet."""
        is_key = self.wants_key or epoch != self._epoch
        candidates = (self._change(id, things.get(id), time_us, is_key) for id in sorted({*things, *self._sent}))
        changes = [change for change in candidates if change]
        since_us = 0 if self._sampled_us is None else min(time_us - self._sampled_us, 0xFFFFFFFF)
        self.wants_key, self._epoch, self._sampled_us = False, epoch, time_us
        if not (changes or is_key or time_us - self._batched_us >= KEEP_ALIVE_US):
            return None
        self._seq, self._batched_us = self._seq + 1, time_us
        return Batch(self._seq, time_us, since_us, epoch, is_key, changes)

    def _change(self, object_id: int, thing: Thing | None, time_us: int, is_key: bool) -> Change | None:
        if thing is None:
            del self._sent[object_id]
            return None if is_key else Change(object_id)
        last, last_us = self._sent.get(object_id, (None, 0))
        moved = last is not None and encode_pose(last.pose) != encode_pose(thing.pose)
        is_whole = is_key or last is None
        scale = thing.scale if is_whole or (last and last.scale != thing.scale) else None
        color = thing.color if is_whole or (last and last.color != thing.color) else None
        if last and not (moved or scale or color or thing.event or last.flags != thing.flags):
            return None
        self._sent[object_id] = (thing, time_us)
        rested = moved and last_us != self._sampled_us
        declaration = thing.declaration if is_whole else None
        return Change(object_id, thing.pose, thing.flags, rested, scale, color, declaration, thing.event)
