"""Collects the output of the relay's logic, so that the logic does no I/O, and limits what each headset may send."""

from collections.abc import Iterable
from itertools import count

import msgspec

from nreal_observer.bridge.bus import messages as bus
from nreal_observer.bridge.ipc.events import HeadsetVerdict, Notice, NoticeFilter, RecordingRequested
from nreal_observer.bridge.relay.feed_buffer import FeedBuffer
from nreal_observer.bridge.relay.take_requests import TakeRequests
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.snapshot import FeedSnapshot
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.token_bucket import TokenBucket
from nreal_observer.calibration.base.units import SECOND

# Each start of the relay has its own range of numbers. The largest object id made from them still fits a double.
NUMBERS_PER_GENERATION, GENERATIONS = 1 << 20, 256
MAX_HELD_WARNINGS = 16

FEED_BYTES_PER_SECOND, FEED_BURST_BYTES = 900_000, 1_200_000
UPLOAD_BYTES_PER_SECOND, UPLOAD_FIRST_BURST_BYTES, UPLOAD_BURST_BYTES = 400_000, 2_000_000, 128_000_000
FIRST_UPLOAD_NS = 2 * SECOND  # the shim declares its parts as it copies them, a few in each frame
SHIM_BACKLOG_NS = 70 * SECOND  # an app that was started before the service has stored this much, at 60 Hz
RECORD_OVERHEAD_BYTES, MAX_BACKUP_BYTES = 16, 1 << 16
STORED_ONCE = (feed.Heartbeat, feed.ClockFitted, feed.ValuesSent)


class ToShim(msgspec.Struct, frozen=True):
    """Tells the Sharing server to send a frame to a shim."""

    guid: str
    kind: int
    body: bytes


class StockCall(msgspec.Struct, frozen=True):
    """Tells the Sharing server to send an RPC to a stock object."""

    id: int
    name: str


class SetWaiting(msgspec.Struct, frozen=True):
    """Tells the Sharing server whether a connection is waiting or on air."""

    guid: str
    is_waiting: bool


class Disconnect(msgspec.Struct, frozen=True):
    """Tells the Sharing server to close a connection."""

    guid: str


Outgoing = (
    feed.FeedEntry
    | bus.Message
    | Notice
    | HeadsetVerdict
    | RecordingRequested
    | ToShim
    | StockCall
    | SetWaiting
    | Disconnect
)


class RelayOutbox(list[Outgoing]):
    """Lists what the relay's loop must send next. Feed entries go through `add_entry`, which keeps their snapshot."""

    def __init__(self, generation: int = 0) -> None:
        super().__init__()
        self._snapshot = FeedSnapshot()
        self._warnings = NoticeFilter()
        self._numbers = count(generation % GENERATIONS * NUMBERS_PER_GENERATION + 1)

    def new_number(self) -> int:
        """Returns an unused number for a sender or a world."""
        return next(self._numbers)

    def add_entry(self, entry: feed.FeedEntry) -> None:
        self._snapshot.add(entry)
        self.append(entry)

    def feed_state(self) -> list[feed.FeedEntry]:
        """Returns the entries that a new subscriber of the feed needs."""
        return self._snapshot.entries()

    def warn(self, text: str | None) -> None:
        """Shows a warning to the user, unless it has been shown before."""
        if text and self._warnings.is_new(text):
            self.append(Notice(text))


class Quota:
    """Limits the bytes that one headset adds to a take, and its requests for takes. It outlasts its connections."""

    def __init__(self, now_ns: int, has_shim: bool) -> None:
        self.take_requests = TakeRequests()
        self._feed = TokenBucket(FEED_BYTES_PER_SECOND, FEED_BURST_BYTES)
        # The feed is charged at the time of its samples, so that the backlog after a gap in the Wi-Fi passes whole.
        self._feed_clock_ns = max(now_ns - SHIM_BACKLOG_NS, 0) if has_shim else now_ns
        self._uploads = TokenBucket(UPLOAD_BYTES_PER_SECOND, UPLOAD_BURST_BYTES)
        self._uploads.spend(now_ns, UPLOAD_BURST_BYTES - UPLOAD_FIRST_BURST_BYTES)  # the rest is earned with time
        self._peak_asset_bytes = 0
        self._first_upload_ends_ns: int | None = None

    @property
    def has_feed_room(self) -> bool:
        return not self._feed.is_spent(self._feed_clock_ns)

    def advance_feed(self, t_ns: int) -> None:
        self._feed_clock_ns = max(self._feed_clock_ns, t_ns)

    def charge_feed(self, entry: feed.FeedEntry) -> None:
        is_state = bool(entry.removed) if isinstance(entry, feed.Sampled) else not isinstance(entry, STORED_ONCE)
        self._feed.spend(self._feed_clock_ns, _stored_size(len(feed.encode_entry(entry)), is_state))

    def may_upload(self, now_ns: int) -> bool:
        return not self._uploads.is_spent(now_ns)

    def is_first_upload(self, now_ns: int) -> bool:
        """Tells whether an asset that is missing now is one of those with which the headset came on air."""
        if self._first_upload_ends_ns is None:
            self._first_upload_ends_ns = now_ns + FIRST_UPLOAD_NS
        return now_ns < self._first_upload_ends_ns

    def charge_upload(self, now_ns: int, *, size: int, bytes_in_use: int, may_grow: bool) -> None:
        """Charges an asset. With `may_grow`, only the bytes that replace other assets count, not those that add."""
        growth = min(max(bytes_in_use - self._peak_asset_bytes, 0), size)
        self._peak_asset_bytes += growth
        self._uploads.spend(now_ns, _stored_size(size - growth if may_grow else size, is_state=True))


class HeadsetOutbox:
    """Passes one headset's output to the relay's outbox. It is the headset's only way to the feed and the bus.

    While the headset waits to be accepted, or is over its quota, the feed's state is held in a buffer.
    """

    def __init__(self, name: str, outbox: RelayOutbox, quota: Quota, *, is_on_air: bool) -> None:
        self.is_on_air = is_on_air
        self.quota = quota
        self._name = name
        self._outbox = outbox
        self._buffer = FeedBuffer()
        self._warnings: BoundedDict[str, None] = BoundedDict(MAX_HELD_WARNINGS)

    def new_number(self) -> int:
        return self._outbox.new_number()

    def add_entry(self, entry: feed.FeedEntry) -> None:
        if self.is_on_air and self._buffer.is_empty and self.quota.has_feed_room:
            self._buffer.mark_sent(entry)
            self._send(entry)
        else:
            self._buffer.hold(entry)

    def add_samples(self, entry: feed.Sampled, offset_ns: int = 0) -> None:
        """Adds samples, which also move the quota's clock on. `offset_ns` converts their time to the laptop's clock."""
        self.quota.advance_feed(min(entry.sampled_ns + offset_ns, entry.t_ns))
        self.add_entry(entry)

    def publish(self, messages: Iterable[bus.Message | Notice]) -> None:
        """Passes bus messages and notices on. They are dropped while the headset waits."""
        if self.is_on_air:
            self._outbox += messages

    def request_take(self, now_ns: int, request: RecordingRequested) -> None:
        """Passes an app's request on, within its rate. A request is never kept for when the headset is accepted."""
        if self.is_on_air:
            self.quota.take_requests.add(request)
            self._outbox += self.quota.take_requests.pop_allowed(now_ns)

    def send_to_app(self, command: ToShim | StockCall) -> None:
        self._outbox.append(command)

    def warn(self, text: str | None) -> None:
        """Shows a warning once. While the headset waits, the latest warnings are held."""
        if self.is_on_air:
            self._outbox.warn(text)
        elif text:
            self._warnings[text] = None

    def inform(self, text: str) -> None:
        self.publish([Notice(text, is_warning=False)])

    def open(self, now_ns: int) -> None:
        """Puts the headset on air, with the state that it has now."""
        self.is_on_air = True
        self.quota.advance_feed(now_ns)
        self._buffer.start_at(now_ns)
        self.flush(now_ns)
        while self._warnings:
            self.warn(self._warnings.popitem(last=False)[0])

    def tick(self, now_ns: int) -> None:
        self._outbox += self.quota.take_requests.pop_allowed(now_ns)
        if not self._buffer.is_empty:
            self.quota.advance_feed(now_ns)
            if self.quota.has_feed_room:
                self.flush(now_ns)

    def flush(self, now_ns: int) -> None:
        """Sends what the quota has held back."""
        if not self.is_on_air:
            return
        for entry in self._buffer.drain(now_ns):
            self._send(entry)
        if self._buffer.replaced:
            self.warn(
                f"Headset {self._name} sends more than the {FEED_BYTES_PER_SECOND // 1000} KB a second that one "
                "headset may add to a take, so some of its poses, values and RPCs are skipped. Send fewer of them."
            )

    def _send(self, entry: feed.FeedEntry) -> None:
        self.quota.charge_feed(entry)
        self._outbox.add_entry(entry)


def _stored_size(size: int, is_state: bool) -> int:
    """Returns an entry's size in a take, whose log has a backup of each short record that later ones depend on."""
    return (size + RECORD_OVERHEAD_BYTES) * (2 if is_state and size <= MAX_BACKUP_BYTES else 1)
