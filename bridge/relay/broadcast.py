"""Publishes the bus and the feed on ZeroMQ sockets on loopback."""

import errno
from collections import deque

import zmq

from nreal_observer.bridge.relay.feed_buffer import FeedBuffer
from nreal_observer.bridge.world import feed
from nreal_observer.devices.network.addresses import LOOPBACK, bind_error

# These are plain numbers, because arithmetic on pyzmq's enums takes longer than a send.
LAST_FRAME, MORE_FRAMES = int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)
EVENTS, READABLE = int(zmq.EVENTS), int(zmq.POLLIN)


class Broadcaster:
    """A ZeroMQ publisher that reports new subscribers, so that they can be sent the current state.

    It queues up to `backlog` messages for each subscriber.
    """

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], port: int, backlog: int) -> None:
        self._has_overflowed = False
        self._socket = context.socket(zmq.XPUB)
        self._socket.setsockopt(zmq.XPUB_VERBOSE, 1)
        self._socket.setsockopt(zmq.XPUB_NODROP, 1)
        self._socket.setsockopt(zmq.SNDHWM, backlog)
        self._socket.setsockopt(zmq.LINGER, 200)
        try:
            self._socket.bind(f"tcp://{LOOPBACK}:{port or '*'}")
        except zmq.ZMQError as error:
            if error.errno == zmq.EADDRINUSE:
                error.errno = errno.EADDRINUSE  # ZeroMQ has a number of its own on Windows
            raise bind_error(error, LOOPBACK, port, "--bus-port") from None
        self.port = int(self._socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])

    def try_send(self, *frames: bytes) -> bool:
        """Sends a message to all subscribers, or returns False and sends nothing if any queue is full."""
        try:
            self._send(frames)
        except zmq.Again:
            return False
        return True

    def send(self, *frames: bytes) -> None:
        """Sends a message. A subscriber whose queue is full loses it, and the others still get it."""
        if not self.try_send(*frames):
            # Without XPUB_NODROP, ZeroMQ skips the slow subscriber until it has caught up.
            self._has_overflowed = True
            self._socket.setsockopt(zmq.XPUB_NODROP, 0)
            self._send(frames)
            self._socket.setsockopt(zmq.XPUB_NODROP, 1)

    def take_overflow(self) -> bool:
        """Tells whether a subscriber has begun to lose messages since the last call. ZeroMQ gives no count."""
        has_overflowed, self._has_overflowed = self._has_overflowed, False
        return has_overflowed

    def new_subscriptions(self) -> tuple[bytes, ...]:
        """Returns the topic prefixes that have been subscribed to since the last call."""
        prefixes = []
        while int(self._socket.getsockopt(EVENTS)) & READABLE:
            message = self._socket.recv()
            if message.startswith(b"\x01"):
                prefixes.append(message[1:])
        return tuple(prefixes)

    def _send(self, frames: tuple[bytes, ...]) -> None:
        for frame in frames[:-1]:
            self._socket.send(frame, MORE_FRAMES)
        self._socket.send(frames[-1], LAST_FRAME)


class FeedPublisher:
    """Sends the feed to the studio. While the studio's queue is full, it drops only what a newer entry replaces."""

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], port: int, backlog: int) -> None:
        self._socket = Broadcaster(context, port, backlog)
        self.port = self._socket.port
        self._buffer = FeedBuffer()
        self._unsent: deque[feed.FeedEntry] = deque()  # drained from the buffer, and so older than what is in it

    @property
    def dropped(self) -> int:
        return self._buffer.replaced

    def has_new_subscriber(self) -> bool:
        """Tells whether a studio has subscribed since the last call."""
        return bool(self._socket.new_subscriptions())

    def send(self, entry: feed.FeedEntry) -> None:
        if not self._unsent and self._buffer.is_empty and self._socket.try_send(feed.encode_entry(entry)):
            self._buffer.mark_sent(entry)
        else:
            self._buffer.hold(entry)

    def retry(self, now_ns: int) -> None:
        """Sends as much of what was held back as there is room for."""
        while self._unsent or not self._buffer.is_empty:
            if not self._unsent:
                self._unsent.extend(self._buffer.drain(now_ns))
            elif self._socket.try_send(feed.encode_entry(self._unsent[0])):
                self._unsent.popleft()
            else:
                return
