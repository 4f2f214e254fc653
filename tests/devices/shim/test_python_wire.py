"""The extension's bytes, as the simulator writes them and the service reads them."""

import math
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from nreal_observer.calibration.geometry.pose import Pose, normalised
from nreal_observer.devices.shim.batches import (
    Declaration,
    PartLook,
    decode_batch,
    decode_pose,
    encode_batch,
    encode_pose,
)
from nreal_observer.devices.shim.downloads import Downloads, hash_of
from nreal_observer.devices.shim.frames import CHUNK, WANT, Hello, MalformedError
from nreal_observer.devices.shim.meshes import UnityMesh
from nreal_observer.devices.simulator.batcher import Batcher, SimulatedObject
from nreal_observer.devices.simulator.shim_client import encode_sighting

GOLDEN = tomllib.loads(Path(__file__).with_name("golden.toml").read_text("utf-8"))


def test_the_simulator_writes_the_golden_bytes():
    turn = (0, -0.8, 0, 0.6)
    things = {
        1: SimulatedObject(Declaration("head"), Pose((0.5, 1.6, -2))),
        2: SimulatedObject(
            Declaration("Cafés"), Pose((-99.9999, 0.0001, 1), turn), 0x80010001, (1, 2, 0.5), (255, 128, 0, 255)
        ),
        3: SimulatedObject(Declaration("Lid", 2, PartLook(2, bytes(range(16)))), Pose((0, 0.25, 0))),
    }
    changes = {40: {"pose": Pose((-99.9999, 0.0001, 1.25), turn)}, 60: {"flags": 3}}
    changes[80] = {"scale": (2, 2, 2), "color": (0, 0, 255, 128)}
    batcher, written = Batcher(), []
    for ms in range(0, 200, 20):
        things[2] = replace(things[2], **changes.get(ms, {}))
        living = {number: thing for number, thing in things.items() if number != 3 or ms < 80}
        if batch := batcher.sample(1_000_000 + 1000 * ms, int(ms >= 180), living):
            written.append(encode_batch(batch).hex())
    assert written == GOLDEN["batches"]
    assert Hello(1, 0x0102030405060708, "light-01").encode().hex() == GOLDEN["hello"]
    assert encode_sighting(2_000_000, 1, Pose((1, -0.5, 2), (0, 0.6, 0, 0.8))).hex() == GOLDEN["sighting"]


def test_the_service_reads_the_golden_bytes():
    first, moved, _, changed, quiet, _ = (decode_batch(bytes.fromhex(text)) for text in GOLDEN["batches"])
    _, cafes, lid = first.changes
    assert (cafes.declaration.key, cafes.flags, cafes.scale, cafes.color) == (
        "Cafés",
        0x80010001,
        (1, 2, 0.5),
        (255, 128, 0, 255),
    )
    assert (*cafes.pose.position, *cafes.pose.rotation) == pytest.approx(
        (-99.9999, 0.0001, 1, 0, 0.8, 0, -0.6), abs=5e-5
    )
    assert lid.declaration == ("Lid", 2, (2, bytes(range(16)), bytes(16)))
    assert (moved.time_us, moved.changes[0].rested, changed.changes[1].pose, quiet.changes) == (
        1_040_000,
        True,
        None,
        [],
    )
    assert len(bytes.fromhex(GOLDEN["batches"][1])) - len(bytes.fromhex(GOLDEN["batches"][4])) == 23


@given(
    st.tuples(*[st.floats(-100, 100)] * 3), st.tuples(*[st.floats(-1, 1)] * 4).filter(lambda q: math.hypot(*q) > 0.1)
)
def test_poses_are_kept_to_a_tenth_of_a_millimetre_and_a_hundredth_of_a_degree(position, rotation):
    pose = decode_pose(encode_pose(Pose(position, normalised(rotation))))
    assert math.dist(pose.position, position) < 1e-4
    assert np.degrees((Rotation.from_quat(pose.rotation).inv() * Rotation.from_quat(rotation)).magnitude()) < 0.01


@given(st.binary(max_size=120), st.integers(0, 120))
def test_any_bytes_are_a_batch_or_a_mesh_or_are_refused(junk, kept):
    data = bytes.fromhex(GOLDEN["batches"][0])[:kept] + junk
    try:
        poses = [change.pose for change in decode_batch(data).changes if change.pose]
        assert all(math.hypot(*pose.rotation) == pytest.approx(1) for pose in poses)
        UnityMesh.decode(data)
    except MalformedError as error:
        assert str(error)


def test_a_download_goes_on_where_it_stopped_and_is_checked_against_its_hash():
    downloads, asset, forged = Downloads(), bytes(range(200)), bytes(16)
    name = hash_of(asset)
    assert downloads.request(name) == WANT.pack(name, 0)
    assert downloads.receive(CHUNK.pack(name, 200, 0) + asset[:150]) is None
    assert [downloads.request(name), downloads.request(name)] == [WANT.pack(name, 150), None]
    downloads.on_reconnect()
    assert downloads.request(name) == WANT.pack(name, 150)
    assert downloads.receive(CHUNK.pack(name, 200, 150) + asset[150:]) == (name, asset)
    downloads.request(forged)
    assert downloads.receive(CHUNK.pack(forged, 200, 0) + asset) is None
    assert (downloads.request(forged), list(downloads.failed)) == (None, [forged])
