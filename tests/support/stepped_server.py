"""The Sharing server on real sockets but a made-up clock, which moves only when the server waits."""

import math
import selectors
import socket
import uuid
from contextlib import suppress

from nreal_observer.devices.sharing import events, server
from nreal_observer.devices.sharing.admission import Admission
from support.wire import HEADER, field, frame, parse

MS = 1_000_000


class SteppedServer:
    def __init__(self, monkeypatch, tick_ms=1):
        """Socket waits are rounded up to `tick_ms`, as the system's are."""
        self.now_ns, self.events, self.clients = 1000 * MS, [], []
        select = selectors.DefaultSelector.select

        def made_up_select(selector, seconds):
            ready = select(selector, 0)
            self.sleep(0 if ready else math.ceil(seconds * 1000 / tick_ms) * tick_ms / 1000)
            return ready

        monkeypatch.setattr(selectors.DefaultSelector, "select", made_up_select)
        monkeypatch.setattr(server, "time", self)
        self.server = server.SharingServer("127.0.0.1", 0, 0, Admission(), math.ceil(tick_ms) * MS)

    def perf_counter_ns(self):
        self.now_ns += 1000
        return self.now_ns

    def sleep(self, seconds):
        self.now_ns += round(seconds * 1e9)

    def connect(self, source="127.0.0.1", greeting=b"", logs_in=True):
        client = SteppedClient(self.server.port, source)
        self.clients.append(client)
        if logs_in:
            client.unsent += greeting + frame(1, field(1, client.guid)) + frame(111)
            self.run_until(lambda: client.reads or client.is_closed)
            client.reads.clear()
        else:
            self.step()
        return client

    def step(self):
        for client in self.clients:
            client.exchange(self.now_ns)
        self.events += [event for _, event in self.server.poll(20 * MS)]

    def run_until(self, condition, seconds=60):
        """Returns how long that took, in made-up seconds."""
        start_ns = self.now_ns
        while not condition():
            assert self.now_ns - start_ns < seconds * 1000 * MS, "it did not happen"
            self.step()
        return (self.now_ns - start_ns) / 1e9

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def troubles(self):
        return " ".join(trouble.text for trouble in self.of(events.ServerWarning))

    def close(self):
        self.server.close()
        for client in self.clients:
            client.socket.close()


class SteppedClient:
    def __init__(self, port, source):
        self.guid, self.unsent, self.is_reading, self.is_closed = str(uuid.uuid4()), b"", True, False
        self.reads, self.read_times = [], []
        self.socket = socket.create_connection(("127.0.0.1", port), source_address=(source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)

    def exchange(self, now_ns):
        try:
            with suppress(BlockingIOError):
                self.unsent = self.unsent[self.socket.send(self.unsent[:65536]) :] if self.unsent else b""
            while self.is_reading and not self.is_closed:
                data = self.socket.recv(4096)
                self.is_closed = not data
                self.reads += [data] * bool(data)
                self.read_times.append(now_ns)
        except BlockingIOError:
            pass
        except ConnectionError:
            self.is_closed = True

    def frames(self):
        data, at, found = b"".join(self.reads), 0, []
        while at < len(data):
            end = at + HEADER.size + HEADER.unpack_from(data, at)[1]
            found.append(parse(data[at:end]))
            at = end
        return found
