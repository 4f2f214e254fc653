"""What a program that subscribes to the bus gets from the real service."""

import math
import re
import socket
import struct
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import msgpack
import psutil
import pytest
import zmq

from nreal_observer.bridge.bus import BusClient, Created, Headset, Poses, Removed, Rpc, Values
from support.busy_headsets import BusyHeadsets
from support.relay import serving_without_camera
from support.wire import Glasses, rpc

SCENE = """
[headset."127.0.0.1"]
position = [0.5, 0, 1]
yaw = 90

[object.Ball]
fields = ["transform", "int"]
model = "sphere"
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bus")
    (folder / "scene.toml").write_text(SCENE, "utf-8")
    with serving_without_camera(folder, "--scene", "scene.toml") as service:
        yield service


@pytest.fixture
def connect(service):
    """Connects stock glasses. After the test it waits until they have left, so that their names are free again."""
    connected = []
    yield lambda: connected.append(Glasses(service.sharing_port)) or connected[-1]
    for glasses in connected:
        with suppress(OSError):  # if the test has closed it
            glasses.socket.shutdown(socket.SHUT_WR)
            while glasses.socket.recv(65536):
                pass
        glasses.socket.close()


def next_of(client, kind, where=lambda message: True):
    """Returns the next message of this kind. Give `where`, as the current state may repeat earlier messages."""
    while not (isinstance(message := client.receive(30), kind) and where(message)):
        assert message, f"no {kind} came"
    return message


def test_a_late_plain_subscriber_gets_the_pose_in_the_anchor_frame(service, connect):
    glasses = connect()
    ball = glasses.create("Ball")
    glasses.move(ball, (0, 0.2, 1), rest=bytes(4))
    glasses.create("Later")  # its reply shows that the move was handled

    for _ in range(2):  # the second subscriber is as late as the first
        subscriber = zmq.Context.instance().socket(zmq.SUB)
        subscriber.subscribe("poses")
        subscriber.connect(f"tcp://127.0.0.1:{service.bus_port}")
        assert subscriber.poll(30_000)
        topic, body = subscriber.recv_multipart()
        subscriber.close()
        message = msgpack.unpackb(body)
        assert (topic, type(message.pop("t_ns"))) == (b"poses", int)
        position, rotation = pytest.approx([-0.5, 0.2, 1]), pytest.approx([0, math.sqrt(0.5), 0, math.sqrt(0.5)])
        objects = [{"id": ball, "key": "Ball", "position": position, "rotation": rotation}]
        assert message == {"headset": "127.0.0.1", "objects": objects}


def test_only_the_headset_that_the_scene_names_is_aligned_and_both_are_published(service, connect):
    with BusClient(service.bus_port) as client:
        first, second = connect(), connect()
        assert next_of(client, Headset, lambda message: message.headset == "127.0.0.1").aligned
        assert not next_of(client, Headset, lambda message: message.headset == "127.0.0.1#2").aligned
        service.expect("Headset 127.0.0.1#2 is not aligned")

        for glasses, expected in ((first, (-0.5, 0.2, 1)), (second, (0, 0.2, -1))):
            ball = glasses.create("Ball")
            glasses.move(ball, (0, 0.2, 1), rest=struct.pack("<i", 42))
            assert next_of(client, Created, lambda created, ball=ball: created.id == ball).key == "Ball"
            poses = next_of(client, Poses, lambda poses, ball=ball: poses.objects[0].id == ball)
            assert poses.objects[0].position == pytest.approx(expected)
            assert next_of(client, Values, lambda values, ball=ball: values.id == ball).values[1] == 42

        first.send(1100, rpc(ball, "Hello"), "Everyone")
        called = next_of(client, Rpc)
        assert (called.headset, called.id, called.name) == ("127.0.0.1", ball, "Hello")
        second.socket.shutdown(socket.SHUT_RDWR)
        assert next_of(client, Removed).id == ball
        assert not next_of(client, Headset, lambda message: message.headset == "127.0.0.1#2").connected


@pytest.mark.realtime
def test_the_simulator_moves_its_head_along_a_trace(service, connect, start, write):
    trace = write("head.tum", "".join(f"{100 + x / 8} {1 + x} 1.6 2 0 0.6 0 0.8\n" for x in range(9)))
    connect()  # these glasses get the name that the scene aligns, so the simulator's poses stay as they are
    with BusClient(service.bus_port) as client:
        next_of(client, Headset)  # so the subscription is in place
        start("simulate", "--stock", "--connect", f"127.0.0.1:{service.sharing_port}", "--trace", trace).finish()
        messages = []
        while isinstance(message := next_of(client, Poses | Removed), Poses):
            messages.append(message)
    heads = [(message.t_ns, pose) for message in messages for pose in message.objects if pose.key == "head"]
    times, xs = [t_ns for t_ns, _ in heads], [pose.position[0] for _, pose in heads]
    assert len({pose.key for message in messages for pose in message.objects}) >= 3
    assert (times, xs) == (sorted(times), sorted(xs))
    assert 1 <= xs[0] < xs[-1] < 9
    assert (*heads[-1][1].position[1:], *heads[-1][1].rotation) == pytest.approx((1.6, 2, 0, 0.6, 0, 0.8))


@pytest.mark.realtime
def test_four_headsets_of_fifty_objects_lose_nothing_on_the_way_to_the_bus(start):
    service = start("serve", "--camera", "none")
    with closing(BusyHeadsets(service.sharing_port, service.bus_port, objects=50)) as headsets:
        sent, published = headsets.send_for(0.5)
    assert published == sent == 4 * 50 * 30


def test_the_example_in_the_docs_runs(service, connect):
    page = (Path(__file__).parents[2] / "docs/reference/bus.md").read_text("utf-8")
    example = re.search(r"```python\n(.*?)```", page, re.S)[1]
    glasses = connect()
    glasses.move(glasses.create("Ball"), (0, 0.2, 1), rest=bytes(4))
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
