"""The lock against new headsets, with the real relay."""

import socket
import threading
from contextlib import closing

import pytest
from click.testing import CliRunner

from nreal_observer.bridge.cli.simulate import simulate
from nreal_observer.bridge.ipc.commands import SetLock
from nreal_observer.bridge.ipc.relay_memory import RelayMemory
from support.relay import RelayProcess
from support.wire import Glasses


def failure_of(port, *options):
    result = CliRunner().invoke(simulate, ["--connect", f"127.0.0.1:{port}", "--duration", "0.1", *options])
    return str(result.exception)


def test_a_restored_lock_lets_its_headsets_in_and_tells_the_simulator_and_unlocking_clears_the_refusal():
    with closing(RelayProcess(relay_memory=RelayMemory(locked_in={"127.0.0.2"}))) as relay:
        port = relay.ports.sharing_port
        with Glasses(port, source="127.0.0.2").socket:
            for options in ([], ["--stock"]):
                assert "refused this headset. Either new headsets are locked out" in failure_of(port, *options)
            status = relay.status_when(lambda status: status.attempts)
            assert (status.locked, [one.refusal for one in status.attempts]) == (True, ["new headsets are locked out"])
            relay.request(SetLock(False))
            assert relay.status_when(lambda status: not status.locked).attempts == ()
            assert relay.events_when(RelayMemory, 1)[-1].locked_in is None


@pytest.mark.slow
def test_a_server_of_another_kind_is_not_taken_for_a_refusal():
    def hang_up_at_nonsense():
        for _ in range(2):
            with server.accept()[0] as connection:
                connection.recv(4096)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=hang_up_at_nonsense, daemon=True).start()
        assert "Check the port" in failure_of(server.getsockname()[1])
