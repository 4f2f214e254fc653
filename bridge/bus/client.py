"""Reads the bus from another program."""

import math
import time
from collections.abc import Iterable, Iterator
from typing import Self

import zmq

from nreal_observer.bridge.bus.messages import TOPICS, Message, decode


class BusClient:
    """Receives the current state, then every change. It may start before the service, and survives its restart."""

    def __init__(self, port: int = 5570, topics: Iterable[str] | None = None) -> None:
        wanted = [""] if topics is None else [topics] if isinstance(topics, str) else list(topics)
        if unknown := [topic for topic in wanted if topic and topic not in TOPICS]:
            raise ValueError(f"unknown topic '{unknown[0]}'; the topics are {', '.join(TOPICS)}")
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        for topic in wanted:
            self._socket.subscribe(topic)
        self._socket.connect(f"tcp://127.0.0.1:{port}")

    def receive(self, timeout: float | None = None) -> Message | None:
        """Returns the next message, or None if none comes within `timeout` seconds."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            # Each wait is short, because Ctrl-C does not interrupt a wait on Windows.
            if self._socket.poll(math.ceil(1000 * min(max(deadline - time.monotonic(), 0), 0.2))):
                if message := decode(*self._socket.recv_multipart()):
                    return message
            elif time.monotonic() >= deadline:
                return None

    def __iter__(self) -> Iterator[Message]:
        while message := self.receive():
            yield message

    def close(self) -> None:
        self._socket.close(linger=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
