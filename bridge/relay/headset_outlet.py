"""The one way from a headset to the feed and the bus. It is closed while the headset waits, and has a rate limit."""

from collections.abc import Iterable

from nreal_observer.bridge import feed
from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.relay.feed_buffer import FeedBuffer
from nreal_observer.bridge.relay.outlet import Outgoing, Outlet
from nreal_observer.bridge.relay.quota import FEED_BYTES_PER_SECOND, Quota
from nreal_observer.bridge.reports import Notice
from nreal_observer.devices.recent import Recent

MAX_HELD_WARNINGS = 16


class HeadsetOutlet:
    """Passes one headset's output on to the relay's outlet. Of what it cannot pass yet, it holds the latest state."""

    def __init__(self, name: str, outlet: Outlet, quota: Quota, is_on_air: bool) -> None:
        self.is_on_air = is_on_air
        self.quota = quota
        self._name = name
        self._outlet = outlet
        self._buffer = FeedBuffer()
        self._offsets_ns: dict[int, int] = {}  # of the senders that have a clock of their own
        self._warnings: Recent[str, None] = Recent(MAX_HELD_WARNINGS)

    def new_number(self) -> int:
        return self._outlet.new_number()

    def append(self, item: Outgoing) -> None:
        if isinstance(item, feed.Entry):
            self._append_entry(item)
        elif self.is_on_air or not isinstance(item, bus.Message | Notice):
            self._outlet.append(item)

    def extend(self, items: Iterable[Outgoing]) -> None:
        for item in items:
            self.append(item)

    def warn(self, text: str | None) -> None:
        if self.is_on_air:
            self._outlet.warn(text)
        elif text:
            self._warnings[text] = None

    def tell(self, text: str) -> None:
        self.append(Notice(text, is_warning=False))

    def open(self, now_ns: int) -> None:
        """Puts the headset on air, as it is now."""
        self.is_on_air = True
        self.quota.advance_feed(now_ns)
        self._buffer.start_at(now_ns)
        self._buffer.replaced = 0
        self.flush(now_ns)
        while self._warnings:
            self.warn(self._warnings.popitem(last=False)[0])

    def tick(self, now_ns: int) -> None:
        if not self._buffer.is_empty:
            self.quota.advance_feed(now_ns)
            if self.quota.has_feed_room:
                self.flush(now_ns)

    def flush(self, now_ns: int) -> None:
        """Sends what the rate limit has held back."""
        if not self.is_on_air:
            return
        for entry in self._buffer.drain(now_ns):
            self._send(entry)
        if self._buffer.replaced:
            self._buffer.replaced = 0
            self.warn(
                f"Headset {self._name} sends more than the {FEED_BYTES_PER_SECOND // 1000} KB a second that one "
                "headset may add to a take, so some of its poses, values and RPCs are skipped. Send fewer of them."
            )

    def _append_entry(self, entry: feed.FeedEntry) -> None:
        match entry:
            case feed.Sampled():
                self.quota.advance_feed(min(entry.sampled_ns + self._offsets_ns.get(entry.sender, 0), entry.t_ns))
            case feed.ClockFitted():
                self._offsets_ns[entry.sender] = entry.offset_ns
            case feed.SenderLeft():
                self._offsets_ns.pop(entry.sender, None)
        if self.is_on_air and self._buffer.is_empty and self.quota.has_feed_room:
            self._buffer.mark_sent(entry)
            self._send(entry)
        else:
            self._buffer.hold(entry)

    def _send(self, entry: feed.FeedEntry) -> None:
        self.quota.charge_feed(entry)
        self._outlet.append(entry)
