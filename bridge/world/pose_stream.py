"""Tracks one sender's timing: its clock, how far its samples have come, and how late they tend to be."""

from collections import deque

from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.trajectory.history import Timeline
from nreal_observer.calibration.trajectory.predictor import MAX_EXTRAPOLATION_NS

FADE_NS = 300 * MILLISECOND
HEARTBEAT_LASTS_NS = 1500 * MILLISECOND  # the next is due in a second
CLOCK_LOOKAHEAD_NS = 3 * SECOND  # a fit that was made a little later has had more pings
# A frame's wait covers this share of recent samples. Longer stalls are extrapolated, and do not delay every frame.
COVERED, MARGIN_NS, MAX_DELAY_NS = 0.9, 5 * MILLISECOND, 150 * MILLISECOND
SAME_FRAME_NS = 4 * MILLISECOND
SLOT_NS = 100 * MILLISECOND  # sample times are noted by slot, so that their number does not grow with the objects


class PoseStream:
    """The timing of one sender's samples. It decides how long a frame waits for them, and when its objects fade out."""

    def __init__(self, joined: feed.SenderJoined) -> None:
        self.headset = joined.headset
        self.joined_ns = joined.t_ns
        self.left_ns: int | None = None
        self.worlds: Timeline[int] = Timeline()  # which world its samples are in, by the time on its own clock
        self._offsets: Timeline[int] = Timeline()
        self._rest_after_ns = joined.rest_after_ns
        self._sampled_ns: int | None = None  # the time of the newest sample, on the sender's clock
        self._heartbeat_ns: int | None = None
        self._slots: Timeline[int] = Timeline()  # the newest sample time in each slot, on the sender's clock
        self._heartbeats: Timeline[int] = Timeline()
        self._waits: deque[int] = deque(maxlen=150)

    def offset_at(self, t_ns: int) -> int:
        """Returns our time less the sender's. It is 0 for a stock app, whose samples are on our clock already."""
        return self._offsets.in_force_or_first(t_ns + CLOCK_LOOKAHEAD_NS) or 0

    def on_samples(self, arrived_ns: int, sampled_ns: int) -> None:
        if self._sampled_ns is not None and sampled_ns > self._sampled_ns + SAME_FRAME_NS:
            # A frame that was captured just after the previous samples had to wait until now.
            self._waits.append(arrived_ns - self._sampled_ns - self.offset_at(arrived_ns))
        self._sampled_ns = sampled_ns if self._sampled_ns is None else max(self._sampled_ns, sampled_ns)
        slot_ns = sampled_ns - sampled_ns % SLOT_NS
        self._slots.add(slot_ns, max(self._slots.in_force(slot_ns) or sampled_ns, sampled_ns))

    def on_clock_fit(self, t_ns: int, offset_ns: int) -> None:
        self._offsets.add(t_ns, offset_ns)

    def on_heartbeat(self, t_ns: int) -> None:
        self._heartbeat_ns = t_ns
        self._heartbeats.add(t_ns, t_ns)

    def forget_before(self, t_ns: int) -> None:
        self._slots.forget_before(t_ns - self.offset_at(t_ns))
        self.worlds.forget_before(t_ns - self.offset_at(t_ns))
        self._heartbeats.forget_before(t_ns)
        self._offsets.forget_before(t_ns)

    def is_moving(self, last_sample_ns: int) -> bool:
        """Returns whether an object may still be moving. It is at rest if its sender goes on without it."""
        newest_ns = max(self._sampled_ns or 0, self._heartbeat_ns or 0)
        return newest_ns - last_sample_ns <= self._rest_after_ns

    def opacity_at(self, t_ns: int) -> float:
        """Returns the opacity of the sender's objects, which fade out when its samples and heartbeats stop.

        Only what was sampled by this time counts. So a gap fades in a render too, unless late samples fill it.
        """
        offset_ns = self.offset_at(t_ns)
        trusted_ns = (self._slots.in_force_or_first(t_ns - offset_ns) or 0) + offset_ns + MAX_EXTRAPOLATION_NS
        if (heartbeat_ns := self._heartbeats.in_force_or_first(t_ns)) is not None:
            trusted_ns = max(trusted_ns, heartbeat_ns + HEARTBEAT_LASTS_NS)
        return min(max(1 - (t_ns - trusted_ns) / FADE_NS, 0.0), 1.0)

    def delay_for(self, t_ns: int) -> int:
        """Returns how long a frame of this time should wait. It is 0 if later samples are here, or will not come."""
        if self._sampled_ns is None or not self._waits or self.left_ns is not None:
            return 0
        if not 0 < t_ns - self.offset_at(t_ns) - self._sampled_ns < MAX_EXTRAPOLATION_NS:
            return 0
        return min(sorted(self._waits)[int(COVERED * (len(self._waits) - 1))] + MARGIN_NS, MAX_DELAY_NS)
