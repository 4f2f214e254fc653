"""The real relay process on its own, which starts in a fraction of the whole service's time."""

import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import count

import zmq

from nreal_observer.bridge.ipc.events import Failed, Notice, RelayReady, RelayStatus, Reply
from nreal_observer.bridge.ipc.settings import Addresses, Settings
from nreal_observer.bridge.supervisor.recovery import Recovery
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.bridge.world.state import WorldState
from support.service import Running, wait_until

RUN = """
import sys
from multiprocessing.connection import Connection
from nreal_observer.bridge.ipc.processes import Parent
from nreal_observer.bridge.relay.process import run
pipe = Connection(int(sys.argv[1]))
run(Parent(pipe), *pipe.recv())
"""


class RelayProcess:
    def __init__(self, prefix=(), **settings):
        self._settings = Settings(**{"addresses": Addresses.any_free()} | settings)
        self._prefix = prefix
        self._generation = 0
        self._ids = count(1)
        self._start(feed_port=0)

    @cached_property
    def ports(self):
        def ready():
            assert not self._received(Failed), self._received(Failed)
            return self._received(RelayReady)

        return wait_until(ready, "the relay to start")[0]

    def request(self, command):
        """Sends a command, and waits until the relay has carried it out."""
        request_id = next(self._ids)
        self._pipe.send((request_id, command))
        (reply,) = wait_until(lambda: [one for one in self._received(Reply) if one.id == request_id], "the reply")
        assert not reply.refusal, reply.refusal

    def expect(self, words):
        def notices():
            return [notice.text for notice in self._received(Notice)]

        wait_until(lambda: any(words in text for text in notices()), lambda: f"{words!r} in {notices()}")

    def status_when(self, condition):
        def latest():
            return self._received(RelayStatus)[-1:]

        return wait_until(lambda: list(filter(condition, latest())), lambda: f"another status than {latest()}")[0]

    def events_when(self, kind, count):
        wait_until(lambda: len(self._received(kind)) >= count, lambda: f"{count} of them in {self._received(kind)}")
        return self._received(kind)

    def restart(self):
        """Kills it, and starts the next generation on the same ports."""
        ports = self.ports
        self.close()
        addresses = Addresses("127.0.0.1", ports.sharing_port, ports.discovery_port, bus_port=ports.bus_port)
        recovery = Recovery(self._settings)
        for event in self._events:
            recovery.on_event(event)
        self._settings, self._generation = replace(recovery.settings, addresses=addresses), self._generation + 1
        del self.ports
        self._start(ports.feed_port)
        assert self.ports == ports

    def close(self):
        status = self._process.poll()
        self._process.kill()
        self._process.wait()
        assert status in (None, -signal.SIGKILL), "the relay had ended by itself"

    def _start(self, feed_port):
        self._pipe, theirs = multiprocessing.Pipe()
        self._events = []
        with theirs:
            command = [*self._prefix, sys.executable, "-c", RUN, str(theirs.fileno())]
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        self._pipe.send((self._settings, self._generation, feed_port))
        threading.Thread(target=self._read, args=(self._pipe, self._events), daemon=True).start()

    def _received(self, kind):
        return [event for event in self._events[:] if isinstance(event, kind)]

    @staticmethod
    def _read(pipe, events):
        with suppress(EOFError, OSError), pipe:
            while True:
                events.append(pipe.recv())


class Watcher:
    """Reads the feed onto a world, as the studio does."""

    def __init__(self, port, queue=1000):
        self.world, self.entries = WorldState(), []
        self.predictor = WorldPredictor(self.world)
        self._socket = zmq.Context.instance().socket(zmq.SUB)
        self._socket.rcvhwm = queue
        self._socket.subscribe(b"")
        self._socket.connect(f"tcp://127.0.0.1:{port}")

    def placed(self):
        """What a picture taken now would show, by key."""
        while self._socket.poll(0):
            self.entries.append(feed.decode_entry(self._socket.recv()))
            self.world.apply(self.entries[-1])
        return {placement.key: placement for placement in self.predictor.sample(time.perf_counter_ns()).placements}

    def until(self, condition):
        def met():
            placed = self.placed()
            return condition(placed) and [placed]

        return wait_until(met, lambda: f"another picture than {self.placed()}")[0]

    def of(self, kind):
        return [entry for entry in self.entries if isinstance(entry, kind)]

    def close(self):
        self._socket.close(linger=0)


@contextmanager
def serving_without_camera(folder, *arguments):
    """The whole service, for the tests of one file to share."""
    service = Running(["serve", "--camera", "none", *arguments], cwd=folder)
    try:
        yield service
        assert "Traceback" not in service.output, service.output
    finally:
        service.end()
