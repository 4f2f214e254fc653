"""A ZeroMQ publisher on loopback that knows when someone subscribes, so that they can be sent the current state."""

import errno

import zmq

from nreal_observer.devices.network import LOOPBACK, bind_error


class Broadcaster:
    """Keeps up to `backlog` messages for each subscriber.

    Past that, a slow subscriber loses messages alone and unseen; or, if `counted`, all lose them and `dropped` says so.
    """

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], port: int, backlog: int, counted: bool = False) -> None:
        self.dropped = 0
        self._socket = context.socket(zmq.XPUB)
        self._socket.setsockopt(zmq.XPUB_VERBOSE, 1)
        self._socket.setsockopt(zmq.XPUB_NODROP, int(counted))
        self._socket.setsockopt(zmq.SNDHWM, backlog)
        self._socket.setsockopt(zmq.LINGER, 200)
        try:
            self._socket.bind(f"tcp://{LOOPBACK}:{port or '*'}")
        except zmq.ZMQError as error:
            if error.errno == zmq.EADDRINUSE:
                error.errno = errno.EADDRINUSE  # ZeroMQ has a number of its own on Windows
            raise bind_error(error, LOOPBACK, port, "--bus-port") from None
        self.port = int(self._socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])

    def send(self, *frames: bytes) -> None:
        try:
            self._socket.send_multipart(frames, zmq.NOBLOCK)
        except zmq.Again:
            self.dropped += 1

    def new_subscriptions(self) -> tuple[bytes, ...]:
        """The topic prefixes subscribed to since the last call."""
        prefixes = []
        while self._socket.poll(0):
            message = self._socket.recv()
            if message.startswith(b"\x01"):
                prefixes.append(message[1:])
        return tuple(prefixes)
