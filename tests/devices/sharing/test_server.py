"""The server on real sockets."""

import socket
import subprocess
import sys
from contextlib import ExitStack, closing

import numpy as np
import pytest

from support.relay import RelayProcess
from support.stepped_server import MS, SteppedServer
from support.wire import as_nreal_sees, frame, parse, rpc

CALLS = [rpc(7, f"Call{index:03}") for index in range(200)]
BURST = b"".join(frame(1100, call, "Others") for call in CALLS)


def test_nreals_recorded_traffic(shared):
    """Each transcript needs a fresh server, and is mostly pauses, so they are replayed side by side."""
    names = ["one-headset", "late-joiner", "rooms"]
    with ExitStack() as stack:
        relays = [stack.enter_context(closing(RelayProcess())) for _ in names]
        ports, replays = [str(relay.ports.sharing_port) for relay in relays], {}
        for name, port in zip(names, ports, strict=True):
            replay = [shared / "tools/replay_sharing.py", port, shared / f"sharing/transcripts/{name}.jsonl"]
            replays[name] = subprocess.Popen([sys.executable, *replay], stdout=subprocess.PIPE, text=True)
        printed = {name: replay.communicate()[0] for name, replay in replays.items()}
    assert printed == dict.fromkeys(names, "replies match\n")


def test_discovery_answers_only_the_request(monkeypatch):
    with closing(SteppedServer(monkeypatch)) as stepped, socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.settimeout(30)
        for datagram in (b"hello", bytes(5000), b"RequestForServerIP"):
            asker.sendto(datagram, ("127.0.0.1", stepped.server.discovery.port))
        stepped.run_until(lambda: stepped.events)
        assert asker.recv(100) == f"127.0.0.1:{stepped.server.port}".encode()
        asker.setblocking(False)
        with pytest.raises(BlockingIOError):
            asker.recv(100)


@pytest.mark.parametrize("tick_ms", [1, 15.625])
def test_a_client_with_nreals_fault_gets_a_burst_whole_as_each_write_is_one_frame_5_ms_after_the_last(
    monkeypatch, tick_ms
):
    """The longer tick is Windows', to which its socket waits are rounded up."""
    with closing(SteppedServer(monkeypatch, tick_ms)) as stepped:
        sender, fragile = stepped.connect(), stepped.connect()
        sender.unsent += BURST
        stepped.run_until(lambda: len(fragile.reads) == len(CALLS))
    assert [parse(data)[2] for data in as_nreal_sees(fragile.reads)] == CALLS
    gaps_ms = np.diff(fragile.read_times[-len(CALLS) :]) / MS
    assert 4.99 < gaps_ms.min() <= gaps_ms.max() < 5.1


def test_a_client_with_nreals_fault_loses_a_burst_that_is_not_paced():
    reads = [BURST[at : at + 4096] for at in range(0, len(BURST), 4096)]
    assert len({parse(data)[2] for data in as_nreal_sees(reads)} & set(CALLS)) < 10
