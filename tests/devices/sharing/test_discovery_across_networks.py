"""Real broadcasts, inside network namespaces that the test makes: a laptop on two networks, with glasses on each."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from nreal_observer.bridge.ipc.settings import Addresses
from support.relay import RelayProcess
from support.service import wait_until

ASK = """
import socket
asker = socket.socket(type=socket.SOCK_DGRAM)
asker.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
asker.settimeout(0.3)
asker.sendto(b"RequestForServerIP", ("255.255.255.255", 1989))
host, port = asker.recv(100).decode().split(":")
socket.create_connection((host, int(port)), timeout=0.5)
print(f"{host}:{port}", end="")
"""
SUBNETS = ["10.77.0", "172.20.5"]  # neither has the 192.168 that Nreal's server insists on


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@pytest.fixture
def hosts():
    laptop, *glasses = names = [f"observer-{os.getpid()}-{index}" for index in range(3)]
    made = []
    try:
        for name in names:
            try:
                ip(f"netns add {name}")
            except (OSError, subprocess.CalledProcessError):
                pytest.skip("network namespaces need Linux, iproute2 and root")
            made.append(name)
        ip(f"-n {laptop} link set lo up")
        for index, (name, subnet) in enumerate(zip(glasses, SUBNETS, strict=True)):
            ip(f"-n {laptop} link add net{index} type veth peer name wifi netns {name}")
            for host, link, number in ((laptop, f"net{index}", 1), (name, "wifi", 2)):
                ip(f"-n {host} address add {subnet}.{number}/24 dev {link}")
                ip(f"-n {host} link set {link} up")
            ip(f"-n {name} route add default dev wifi")
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in made:
            ip(f"netns delete {name}")


def ask(inside):
    return wait_until(lambda: try_asking(inside), "an answer")


def try_asking(inside):
    """The answer, if the server can be reached there."""
    return subprocess.run([*inside, sys.executable, "-Sc", ASK], capture_output=True, text=True).stdout


def test_each_asker_gets_the_address_on_its_own_network_even_after_that_changes(hosts, start):
    laptop, *glasses = hosts
    start("serve", "--camera", "none", prefix=laptop, loopback=False).expect("Ready")
    assert [ask(inside) for inside in glasses] == ["10.77.0.1:1024", "172.20.5.1:1024"]

    for host, link, address in ((laptop, "net0", "10.88.0.9"), (glasses[0], "wifi", "10.88.0.2")):  # another network
        ip(f"-n {host[-1]} address flush dev {link}")
        ip(f"-n {host[-1]} address add {address}/24 dev {link}")
    ip(f"-n {glasses[0][-1]} route replace default dev wifi")
    assert ask(glasses[0]) == "10.88.0.9:1024"

    ip(f"-n {laptop[-1]} address add 172.20.5.7/25 dev net1")  # another lease on the same one
    ip(f"-n {laptop[-1]} address delete 172.20.5.1/24 dev net1")
    assert ask(glasses[1]) == "172.20.5.7:1024"


def test_bound_to_one_address_it_still_hears_broadcasts_but_only_answers_there(hosts):
    laptop, elsewhere, here = hosts
    with closing(RelayProcess(laptop, addresses=Addresses("172.20.5.1"))) as relay:
        assert relay.ports.sharing_port == 1024
        assert ask(here) == "172.20.5.1:1024"
        relay.status_when(lambda status: try_asking(elsewhere) == "" and any(one.refusal for one in status.attempts))
        relay.expect("10.77.0.2 was refused: it is not on the network of --bind")
