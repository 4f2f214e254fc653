"""What one app with the shim may send, and what happens past that."""

import io
import struct

import pytest
from PIL import Image

from nreal_observer.bridge import bus
from nreal_observer.bridge.ipc.events import Notice
from nreal_observer.bridge.relay import uploads
from nreal_observer.bridge.world import feed
from nreal_observer.devices.sharing import events
from nreal_observer.devices.shim.asset_sizes import refusal_of
from nreal_observer.devices.shim.batches import Batch, Change, encode_batch
from nreal_observer.devices.shim.frames import Hello
from support.shim_rig import AHEAD_MS, BATCH, CHUNK, Rig, ball, name_of, part


@pytest.fixture
def rig():
    return Rig().connect()


def mesh(triangles, seed=0):
    return struct.pack("<IIB9f", 3, 3 * triangles, 0, *[seed] * 9) + bytes(12 * triangles)


def picture(size, kind, **options):
    file = io.BytesIO()
    Image.new("L", size).save(file, kind, **options)
    return file.getvalue()


def warnings(rig):
    return " ".join(notice.text for notice in rig.of(Notice))


def notes(rig):
    return rig.status(0).headsets[0].shim.notes


@pytest.mark.parametrize(
    ("kind", "options"), [("PNG", {}), ("JPEG", {}), ("JPEG", {"progressive": True, "comment": b"\xff\xc0" * 50})]
)
def test_a_textures_size_is_read_from_its_header(kind, options):
    assert refusal_of(picture((4096, 8), kind, **options)) is None
    for size in ((4097, 8), (8, 4097)):
        assert refusal_of(picture(size, kind, **options)) == "is 4,097 pixels across, and the limit is 4,096"


def test_an_outsize_mesh_or_texture_is_named_and_never_reaches_the_studio(rig):
    fine, dense, wide, webp = mesh(500_000), mesh(500_001), picture((5000, 8), "PNG"), picture((5000, 8), "WEBP")
    rig.frame(100, ball(0), part("Dense", dense), part("Wide", fine, wide), part("Odd", fine, webp))
    rig.upload(200, fine, dense, wide, webp)
    assert [asset.hash for asset in rig.of(feed.Asset)] == [name_of(fine)]
    assert notes(rig) == [
        "Dense: a mesh or texture has 500,001 triangles, and the limit is 500,000.",
        "Odd: a mesh or texture is not a PNG or JPEG that can be read.",
        "Wide: a mesh or texture is 5,000 pixels across, and the limit is 4,096.",
    ]


def test_an_asset_of_too_many_bytes_is_given_up_at_its_first_chunk(rig):
    rig.frame(100, ball(0), part("Rock", b"rock"))
    rig.at(200)
    rig.send(210, CHUNK, struct.pack("<16sII", name_of(b"rock"), 40 << 20, 0) + bytes(100))
    assert notes(rig) == ["Rock: a mesh or texture is 40 MB, and the limit is 32."]


def test_the_newest_parts_are_left_out_while_a_headset_has_too_many_triangles(rig):
    rock = mesh(450_000)
    parts = [part(f"Rock{index}", rock) for index in range(5)]
    rig.frame(100, ball(0), *parts)
    rig.upload(200, rock)
    assert [one.key for one in rig.placed(250)[0].parts] == ["Rock0", "Rock1", "Rock2", "Rock3"]
    assert notes(rig) == ["Rock4: it is not drawn, as the headset has over 2,000,000 triangles."]
    rig.send(305, BATCH, encode_batch(Batch(9, (300 + AHEAD_MS) * 1000, 0, 0, False, [Change(2)])))
    assert ([one.key for one in rig.placed(350)[0].parts], notes(rig)) == (["Rock1", "Rock2", "Rock3", "Rock4"], [])


def test_one_headset_cannot_take_all_the_room_for_assets_and_unused_ones_make_way(rig, monkeypatch):
    meshes = [mesh(10, seed) for seed in range(5)]
    monkeypatch.setattr(uploads, "MAX_OWN_BYTES", 2 * len(meshes[0]))
    monkeypatch.setattr(uploads, "MAX_TOTAL_BYTES", 3 * len(meshes[0]))
    rig.frame(100, ball(0), *(part(f"Rock{index}", meshes[index]) for index in range(3)))
    rig.upload(200, *meshes)
    assert [note.partition(" in the")[0] for note in notes(rig)] == ["Rock2: a mesh or texture does not fit"]

    rig.connect(300, run=2)
    rig.batcher.__init__()
    rig.frame(400, ball(0), part("New", meshes[3]), part("Newer", meshes[4]))
    rig.upload(500, *meshes)
    assert (set(rig.world.assets), notes(rig)) == ({name_of(meshes[index]) for index in (1, 3, 4)}, [])


def test_objects_past_the_limit_are_left_out_until_there_is_room(rig):
    rig.frame(100, *[ball(0)] * 4100)
    assert (len(rig.of(bus.Created)), "over 4,096 objects" in warnings(rig)) == (4096, True)
    swap = [Change(1), Change(5000, ball(1).pose, 1, declaration=ball(1).declaration)]
    rig.send(205, BATCH, encode_batch(Batch(9, (200 + AHEAD_MS) * 1000, 0, 0, False, swap)))
    assert (len(rig.of(bus.Created)), len(rig.of(bus.Removed))) == (4097, 1)


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        (Batch(9, AHEAD_MS * 1000, 0, 0, False, [Change(1)] * 8193), "over 8,192 samples"),
        (Batch(9, (AHEAD_MS + 61_000) * 1000, 0, 0, False, [Change(1, ball(5).pose, 1)]), "in the future"),
    ],
)
def test_an_outlandish_batch_is_skipped_and_spoils_no_later_one(rig, batch, words):
    rig.send(50, BATCH, encode_batch(batch))
    rig.frame(100, ball(1))
    assert (words in warnings(rig), [poses.objects[0].position[0] for poses in rig.of(bus.Poses)]) == (True, [1])


def test_parts_do_not_nest(rig):
    rig.frame(100, ball(0), part("Lid", b"mesh"), part("Knob", b"mesh", parent=2), part("Loop", b"mesh", parent=4))
    assert [added.key for added in rig.of(feed.ObjectAdded)] == ["Ball", "Lid"]
    assert "Parts do not nest" in warnings(rig)


def test_only_the_latest_absent_shims_are_waited_for():
    rig = Rig()
    for index in range(20):
        rig.at(index, events.Joined("guid", "10.0.0.2", Hello(1, 1, f"light{index}")), events.Left("guid", "gone"))
    assert [headset.name for headset in rig.status(20).headsets] == [f"light{index}" for index in range(4, 20)]
