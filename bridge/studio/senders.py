"""What the studio knows of one sender: its clock, how far its samples have come, and how late they tend to be."""

from collections import deque

from nreal_observer.bridge import feed
from nreal_observer.calibration.follower import MAX_GUESS_NS
from nreal_observer.calibration.history import Timeline
from nreal_observer.calibration.units import MILLISECOND, SECOND

FADE_NS = 300 * MILLISECOND
HEARTBEAT_LASTS_NS = 1500 * MILLISECOND  # the next is due in a second
CLOCK_HINDSIGHT_NS = 3 * SECOND  # a fit that was made a little later has had more pings
# The wait covers this share of recent samples. Longer stalls are bridged by guessing, and do not delay every picture.
COVERED, MARGIN_NS, MAX_DELAY_NS = 0.9, 5 * MILLISECOND, 150 * MILLISECOND
SAME_FRAME_NS = 4 * MILLISECOND
SLOT_NS = 100 * MILLISECOND  # sample times are noted by slot, so that their number does not grow with the objects


class Sender:
    def __init__(self, joined: feed.SenderJoined) -> None:
        self.headset = joined.headset
        self.left_ns: int | None = None
        self.offsets: Timeline[int] = Timeline()
        self._rest_after_ns = joined.rest_after_ns
        self._sampled_ns: int | None = None  # the newest, on its own clock
        self._heartbeat_ns: int | None = None
        self._slots: Timeline[int] = Timeline()  # the newest sample time in each, on its own clock
        self._heartbeats: Timeline[int] = Timeline()
        self._waits: deque[int] = deque(maxlen=150)

    def offset_at(self, t_ns: int) -> int:
        """Our time less the sender's. A stock app's samples are on our clock already."""
        return self.offsets.in_force_or_first(t_ns + CLOCK_HINDSIGHT_NS) or 0

    def hear_samples(self, arrived_ns: int, sampled_ns: int) -> None:
        if self._sampled_ns is not None and sampled_ns > self._sampled_ns + SAME_FRAME_NS:
            # A picture taken just after the samples before had to wait until now.
            self._waits.append(arrived_ns - self._sampled_ns - self.offset_at(arrived_ns))
        self._sampled_ns = sampled_ns if self._sampled_ns is None else max(self._sampled_ns, sampled_ns)
        slot_ns = sampled_ns - sampled_ns % SLOT_NS
        self._slots.add(slot_ns, max(self._slots.in_force(slot_ns) or sampled_ns, sampled_ns))

    def hear_heartbeat(self, t_ns: int) -> None:
        self._heartbeat_ns = t_ns
        self._heartbeats.add(t_ns, t_ns)

    def forget_before(self, t_ns: int) -> None:
        self._slots.forget_before(t_ns - self.offset_at(t_ns))
        self._heartbeats.forget_before(t_ns)
        self.offsets.forget_before(t_ns)

    def is_moving(self, last_sample_ns: int) -> bool:
        heard_ns = max(self._sampled_ns or 0, self._heartbeat_ns or 0)
        return heard_ns - last_sample_ns <= self._rest_after_ns

    def opacity_at(self, t_ns: int) -> float:
        """Only what was sampled by this time counts. So a gap fades in a render too, unless late samples fill it."""
        offset_ns = self.offset_at(t_ns)
        trusted_ns = (self._slots.in_force_or_first(t_ns - offset_ns) or 0) + offset_ns + MAX_GUESS_NS
        if (heartbeat_ns := self._heartbeats.in_force_or_first(t_ns)) is not None:
            trusted_ns = max(trusted_ns, heartbeat_ns + HEARTBEAT_LASTS_NS)
        return min(max(1 - (t_ns - trusted_ns) / FADE_NS, 0.0), 1.0)

    def delay_for(self, t_ns: int) -> int:
        """How long a picture should wait from its capture: not at all, if later samples are here or will not come."""
        if self._sampled_ns is None or not self._waits or self.left_ns is not None:
            return 0
        if not 0 < t_ns - self.offset_at(t_ns) - self._sampled_ns < MAX_GUESS_NS:
            return 0
        return min(sorted(self._waits)[int(COVERED * (len(self._waits) - 1))] + MARGIN_NS, MAX_DELAY_NS)
