"""The relay's end of the feed to the studio."""

from collections import deque

from nreal_observer.bridge import feed
from nreal_observer.bridge.broadcast import Broadcaster
from nreal_observer.bridge.relay.feed_buffer import FeedBuffer


class FeedPublisher:
    """While the studio's queue is full, it drops only what a newer entry replaces. The rest is sent later."""

    def __init__(self, socket: Broadcaster) -> None:
        self.socket = socket
        self._buffer = FeedBuffer()
        self._unsent: deque[feed.FeedEntry] = deque()  # drained from the buffer, and so older than what is in it

    @property
    def dropped(self) -> int:
        return self._buffer.replaced

    def send(self, entry: feed.FeedEntry) -> None:
        if not self._unsent and self._buffer.is_empty and self.socket.try_send(feed.encode_entry(entry)):
            self._buffer.mark_sent(entry)
        else:
            self._buffer.hold(entry)

    def retry(self, now_ns: int) -> None:
        """Sends as much of what was held back as there is room for."""
        while self._unsent or not self._buffer.is_empty:
            if not self._unsent:
                self._unsent.extend(self._buffer.drain(now_ns))
            elif self.socket.try_send(feed.encode_entry(self._unsent[0])):
                self._unsent.popleft()
            else:
                return
