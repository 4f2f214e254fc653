import math
import re
import socket
import struct
import subprocess
import sys
from pathlib import Path

import msgpack
import psutil
import pytest
import zmq

from nreal_observer.bridge.bus import BusClient, Created, Headset, Poses, Removed, Rpc, Values
from support.wire import Glasses, rpc

SCENE = """
[headset."127.0.0.1"]
position = [0.5, 0, 1]
yaw = 90

[object.Ball]
fields = ["transform", "int"]
model = "sphere"
"""


@pytest.fixture
def service(start, write):
    return start("serve", "--camera", "none", "--scene", write("scene.toml", SCENE))


def next_of(client, kind, where=lambda message: True):
    while not (isinstance(message := client.receive(30), kind) and where(message)):
        assert message, f"no {kind.__name__} came"
    return message


def test_a_late_plain_subscriber_gets_the_pose_in_the_anchor_frame(service):
    glasses = Glasses(service.sharing_port)
    ball = glasses.create("Ball")
    glasses.move(ball, (0, 0.2, 1), rest=bytes(4))
    glasses.create("Later")  # its reply shows that the move was handled

    for _ in range(2):  # the second subscriber is as late as the first
        subscriber = zmq.Context.instance().socket(zmq.SUB)
        subscriber.subscribe("poses")
        subscriber.connect(f"tcp://127.0.0.1:{service.bus_port}")
        assert subscriber.poll(30_000)
        topic, body = subscriber.recv_multipart()
        message = msgpack.unpackb(body)
        assert (topic, type(message.pop("t_ns"))) == (b"poses", int)
        position, rotation = pytest.approx([-0.5, 0.2, 1]), pytest.approx([0, math.sqrt(0.5), 0, math.sqrt(0.5)])
        objects = [{"id": ball, "key": "Ball", "position": position, "rotation": rotation}]
        assert message == {"headset": "127.0.0.1", "objects": objects}


def test_two_headsets_each_have_their_own_alignment_or_none(service):
    with BusClient(service.bus_port) as client:
        first, second = Glasses(service.sharing_port), Glasses(service.sharing_port)
        assert next_of(client, Headset, lambda message: message.headset == "127.0.0.1").aligned
        assert not next_of(client, Headset, lambda message: message.headset == "127.0.0.1#2").aligned
        service.expect("Headset 127.0.0.1#2 is not aligned")

        for glasses, expected in ((first, (-0.5, 0.2, 1)), (second, (0, 0.2, -1))):
            ball = glasses.create("Ball")
            glasses.move(ball, (0, 0.2, 1), rest=struct.pack("<i", 42))
            assert next_of(client, Created).id == ball
            assert next_of(client, Poses).objects[0].position == pytest.approx(expected)
            assert next_of(client, Values).values[1] == 42

        first.send(1100, rpc(ball, "Hello"), "Everyone")
        called = next_of(client, Rpc)
        assert (called.headset, called.id, called.name) == ("127.0.0.1", ball, "Hello")
        second.socket.shutdown(socket.SHUT_RDWR)
        assert next_of(client, Removed).id == ball
        assert not next_of(client, Headset, lambda message: message.headset == "127.0.0.1#2").connected


def test_the_simulator_moves_its_head_along_a_trace(service, start, write):
    trace = write(
        "head.tum",
        "100 1 1.6 2 0 0.6 0 0.8\n" + "".join(f"{100 + x / 4} {1 + x} 1.6 2 0 0.6 0 0.8\n" for x in range(1, 9)),
    )
    occupying_the_aligned_name = Glasses(service.sharing_port)
    with occupying_the_aligned_name.socket, BusClient(service.bus_port, "poses") as client:
        start("simulate", "--stock", "--connect", f"127.0.0.1:{service.sharing_port}", "--trace", trace).finish()
        messages = list(iter(lambda: client.receive(1), None))
    heads = [(message.t_ns, pose) for message in messages for pose in message.objects if pose.key == "head"]
    assert len({pose.key for message in messages for pose in message.objects}) >= 3
    assert [t_ns for t_ns, _ in heads] == sorted(t_ns for t_ns, _ in heads)
    assert heads[0][1].position[0] + 4 < heads[-1][1].position[0] <= 9
    assert (*heads[-1][1].position[1:], *heads[-1][1].rotation) == pytest.approx((1.6, 2, 0, 0.6, 0, 0.8))


def test_the_example_in_the_docs_runs(service):
    example = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/bus.md").read_text("utf-8"), re.S)[1]
    Glasses(service.sharing_port).keep_sending({"Ball": [(0, 0.2, 1)]})
    command = [sys.executable, "-u", "-c", example.replace("5570", str(service.bus_port))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        process.kill()
    assert line.startswith("127.0.0.1 Ball (-0.")


@pytest.mark.skipif(not hasattr(psutil.Process, "memory_maps"), reason="this system does not list loaded libraries")
def test_the_relay_process_loads_no_heavy_library(service):
    port = service.sharing_port
    (relay,) = [
        child for child in service.children() if any(link.laddr.port == port for link in child.net_connections())
    ]
    assert not [mapped.path for mapped in relay.memory_maps() if re.search("cv2|scipy|numpy", mapped.path)]
