"""The server on real sockets."""

import math
import selectors
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

from nreal_observer.devices.sharing.admission import Admission
from nreal_observer.devices.sharing.server import SharingServer
from support.wire import Glasses, frame, parse, read_as_nreal_does, rpc

CALLS = [rpc(7, f"Call{index:03}") for index in range(200)]
BURST = b"".join(frame(1100, call, "Others") for call in CALLS)


@contextmanager
def serving(**options):
    server, stop = SharingServer("127.0.0.1", 0, 0, Admission(), **options), threading.Event()

    def run():
        while not stop.is_set():
            server.poll(20_000_000)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield server
    finally:
        stop.set()
        thread.join()
        server.close()


@pytest.mark.parametrize("name", ["one-headset", "late-joiner", "rooms"])
def test_nreals_recorded_traffic(shared, start, name):
    port = start("serve", "--camera", "none").sharing_port
    replay = [
        sys.executable,
        shared / "tools/replay_sharing.py",
        str(port),
        shared / f"sharing/transcripts/{name}.jsonl",
    ]
    assert subprocess.run(replay, capture_output=True, text=True).stdout == "replies match\n"


def test_discovery_answers_only_the_request():
    with serving() as server, socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.settimeout(30)
        for datagram in (b"hello", bytes(5000), b"RequestForServerIP"):
            asker.sendto(datagram, ("127.0.0.1", server.discovery.port))
        assert asker.recv(100) == f"127.0.0.1:{server.port}".encode()
        asker.settimeout(0.3)
        with pytest.raises(TimeoutError):
            asker.recv(100)


@pytest.mark.parametrize("tick_ms", [1, 15.625])
def test_each_write_is_one_frame_five_milliseconds_after_the_last(monkeypatch, tick_ms):
    """The longer tick is Windows', to which its socket waits are rounded up."""
    writes = []
    send, select = socket.socket.send, selectors.DefaultSelector.select

    def noting_send(self, data):
        writes.append((time.perf_counter() * 1000, data))
        return send(self, data)

    monkeypatch.setattr(socket.socket, "send", noting_send)
    monkeypatch.setattr(
        selectors.DefaultSelector,
        "select",
        lambda self, s: select(self, math.ceil(s * 1000 / tick_ms) * tick_ms / 1000),
    )
    with serving(wait_tick_ns=math.ceil(tick_ms) * 1_000_000) as server:
        sender, listener = Glasses(server.port), Glasses(server.port)
        sender.socket.sendall(BURST)
        assert [listener.receive()[2] for _ in CALLS] == CALLS
    relayed = [t for t, data in writes if parse(data)[0] == 1101]
    assert len(relayed) == len(CALLS)
    assert np.diff(relayed).min() >= 5
    assert np.percentile(np.diff(relayed), 10) < 7  # a busy machine only lengthens gaps, so this is steady


def intact(connection):
    return len({parse(data)[2] for data in read_as_nreal_does(connection)} & set(CALLS))


def test_a_client_with_nreals_fault_loses_a_burst_that_is_not_paced():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(BURST)
        assert intact(theirs) < 10


def test_a_client_with_nreals_fault_gets_a_burst_through_us(start):
    port = start("serve", "--camera", "none").sharing_port

    def trial():
        sender, fragile = Glasses(port), Glasses(port)
        with sender.socket, fragile.socket:
            sender.socket.sendall(BURST)
            return intact(fragile.socket)

    # If this machine keeps the client from reading for 5 ms, no server can help it. So it gets a few tries.
    assert any(trial() >= 0.95 * len(CALLS) for _ in range(8))


def test_a_client_that_stops_reading_is_disconnected_and_the_rest_go_on():
    with serving() as server:
        sender, stuck = Glasses(server.port), Glasses(server.port)
        own = stuck.create("Thing")
        sender.socket.sendall(frame(1100, rpc(own, "x" * 3000), "Others") * 4000)
        sender.until(1045)
        assert sender.create("Another") > 0
        with pytest.raises(ConnectionError):
            stuck.until(1045)
