"""The tests leave nothing on the machine: not in the user's home, and no network namespace."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from nreal_observer.bridge.storage.home import home
from support.namespaces import NetworkNamespace
from support.service import is_running, wait_until, with_python_path

IN_A_NAMESPACE = """
import subprocess, time
from support.namespaces import NetworkNamespace
namespace = NetworkNamespace()
subprocess.Popen([*namespace.prefix, "sh", "-c", "echo ready; exec sleep 200"], start_new_session=True)
time.sleep(200)
"""


@pytest.fixture(scope="module")
def module_home():
    return home()


@pytest.mark.parametrize("turn", [1, 2])
def test_each_test_has_an_empty_home_and_wider_fixtures_have_a_temporary_one(module_home, turn):
    assert home().parent == Path.home() and list(Path.home().iterdir()) == []
    assert module_home.parent == Path.home().parent and module_home.parent.name.startswith("home-")
    (Path.home() / "left over").touch()


def test_a_kill_ends_every_process_that_keeps_a_network_namespace_alive():
    NetworkNamespace().close()  # this skips the test where none can be made
    command, environment = (
        [sys.executable, "-c", IN_A_NAMESPACE],
        os.environ | with_python_path(Path(__file__).parents[1]),
    )
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE) as tests:
        ready, inside = tests.stdout.readline(), tests.children()
        tests.kill()
    assert (ready, len(inside)) == (b"ready\n", 2)
    wait_until(lambda: not any(map(is_running, inside)))
