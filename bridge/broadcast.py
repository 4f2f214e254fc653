"""A ZeroMQ publisher on loopback that knows when someone subscribes, so that they can be sent the current state."""

import errno

import zmq

from nreal_observer.devices.network import LOOPBACK, bind_error

# Plain numbers, as arithmetic on pyzmq's enums takes longer than a send.
LAST_FRAME, MORE_FRAMES = int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)
EVENTS, READABLE = int(zmq.EVENTS), int(zmq.POLLIN)


class Broadcaster:
    """Keeps up to `backlog` messages for each subscriber.

    Past that, a slow subscriber loses messages alone with `send`, while `try_send` sends nothing to anyone.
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
        try:
            self._send(frames)
        except zmq.Again:
            return False
        return True

    def send(self, *frames: bytes) -> None:
        if not self.try_send(*frames):
            # Sent this way, it sets the slow subscriber aside until that has caught up.
            self._has_overflowed = True
            self._socket.setsockopt(zmq.XPUB_NODROP, 0)
            self._send(frames)
            self._socket.setsockopt(zmq.XPUB_NODROP, 1)

    def take_overflow(self) -> bool:
        """Whether a subscriber has begun to lose messages since the last call. ZeroMQ does not say how many."""
        has_overflowed, self._has_overflowed = self._has_overflowed, False
        return has_overflowed

    def new_subscriptions(self) -> tuple[bytes, ...]:
        """The topic prefixes subscribed to since the last call."""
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
