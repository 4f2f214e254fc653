"""How many bytes one headset may add to a take each second."""

from nreal_observer.bridge import feed
from nreal_observer.calibration.units import SECOND
from nreal_observer.devices.allowance import Allowance

FEED_BYTES_PER_SECOND, FEED_BURST_BYTES = 900_000, 1_200_000
UPLOAD_BYTES_PER_SECOND, UPLOAD_FIRST_BURST_BYTES, UPLOAD_BURST_BYTES = 400_000, 2_000_000, 128_000_000
FIRST_UPLOAD_NS = 2 * SECOND  # the shim declares its parts as it copies them, a few in each frame
SHIM_BACKLOG_NS = 70 * SECOND  # what an app that was started before the service has stored, at 60 Hz
RECORD_OVERHEAD_BYTES, MAX_BACKUP_BYTES = 16, 1 << 16
STORED_ONCE = (feed.Heartbeat, feed.ClockFitted, feed.ValuesSent)


class Quota:
    """One headset's rate limits. They outlast its connections, so that reconnecting does not renew them."""

    def __init__(self, now_ns: int, has_shim: bool) -> None:
        self._feed = Allowance(FEED_BYTES_PER_SECOND, FEED_BURST_BYTES)
        # The feed is charged at the time of its samples, so that the backlog after a gap in the Wi-Fi passes whole.
        self._feed_clock_ns = max(now_ns - SHIM_BACKLOG_NS, 0) if has_shim else now_ns
        self._uploads = Allowance(UPLOAD_BYTES_PER_SECOND, UPLOAD_BURST_BYTES)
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
        """Whether an asset that the headset lacks now is among those with which it came on air."""
        if self._first_upload_ends_ns is None:
            self._first_upload_ends_ns = now_ns + FIRST_UPLOAD_NS
        return now_ns < self._first_upload_ends_ns

    def charge_upload(self, now_ns: int, size: int, bytes_in_use: int, may_grow: bool) -> None:
        """With `may_grow`, what adds to the assets in use is free, and only what replaces them is charged."""
        growth = min(max(bytes_in_use - self._peak_asset_bytes, 0), size)
        self._peak_asset_bytes += growth
        self._uploads.spend(now_ns, _stored_size(size - growth if may_grow else size, is_state=True))


def _stored_size(size: int, is_state: bool) -> int:
    """A take's log has a backup of each short record that later ones depend on."""
    return (size + RECORD_OVERHEAD_BYTES) * (2 if is_state and size <= MAX_BACKUP_BYTES else 1)
