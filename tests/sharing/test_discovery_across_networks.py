"""Real broadcasts, inside network namespaces that the test makes: a laptop on two networks, with glasses on each."""

import os
import subprocess
import sys

import pytest

ASK = """
import socket, sys
asker = socket.socket(type=socket.SOCK_DGRAM)
asker.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
asker.settimeout(float(sys.argv[1]))
asker.sendto(b"RequestForServerIP", ("255.255.255.255", 1989))
host, port = asker.recv(100).decode().split(":")
socket.create_connection((host, int(port)))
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


def ask(inside, patience_s=20):
    return subprocess.run([*inside, sys.executable, "-c", ASK, str(patience_s)], capture_output=True, text=True).stdout


def test_each_asker_gets_the_address_on_its_own_network(hosts, start):
    laptop, *glasses = hosts
    start("serve", "--camera", "none", prefix=laptop, loopback=False).expect("Ready")
    assert [ask(inside) for inside in glasses] == ["10.77.0.1:1024", "172.20.5.1:1024"]


def test_bound_to_one_address_it_still_hears_broadcasts_but_only_answers_there(hosts, start):
    laptop, elsewhere, here = hosts
    start("serve", "--camera", "none", "--bind", "172.20.5.1", prefix=laptop, loopback=False).expect("Ready")
    assert (ask(here), ask(elsewhere, patience_s=1)) == ("172.20.5.1:1024", "")
