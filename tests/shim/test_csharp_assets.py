"""What becomes of meshes and materials that change, go, or cannot be sent as they are?"""

import struct

import pytest

from support.service import wait_until


@pytest.fixture
def app(launch, listener):
    app = launch()
    app.do(f"Connect {listener.address}")
    return app


def thing(name, *more):
    return [f"Spawn {name}", f"AddTriangle {name}", f"Tag {name}", *more]


def test_of_many_unused_meshes_the_oldest_go_but_not_one_whose_twin_is_in_use(app, listener):
    app.do(*thing("Old", "Remesh Old 7"), *thing("Twin"), *thing("Kept"))
    old, twin, kept = (listener.until(f"{name}/{name}")["mesh"] for name in ("Old", "Twin", "Kept"))
    assert twin == kept
    app.do("Destroy Old", "Destroy Twin", "Spawn Heap", "AddShards Heap 256", "Tag Heap")
    shard = listener.until("Heap/Shard255")["mesh"]
    assert listener.has(old)
    app.do("Destroy Heap")
    wait_until(lambda: not listener.has(old), "the oldest to go")
    assert listener.has(kept)
    assert listener.has(shard)


def test_an_unused_mesh_goes_when_the_store_is_large(app, listener):
    app.do(*thing("Rock"))
    meshes = [listener.until("Rock/Rock")["mesh"]]
    for width in (2, 3, 4):  # of 22 MB each
        app.do(f"Remesh Rock {width} 1800000")
        wait_until(lambda: listener.until("Rock/Rock")["mesh"] not in meshes, "the next mesh", timeout=30)
        meshes.append(listener.until("Rock/Rock")["mesh"])
    wait_until(lambda: not listener.has(meshes[1]), "the oldest to go")
    assert listener.has(meshes[3])


def test_a_mesh_that_is_new_in_every_frame_is_sent_four_times_a_second_and_ends_right(app, listener):
    def width():
        return struct.unpack_from("<f", listener.download(listener.until("Blob/Blob")["mesh"]), 9 + 24)[0]

    app.do(*thing("Blob", "KeepRemeshing Blob"))
    listener.until_note("Blob: its mesh or material changes too often")
    app.do("StopRemeshing", "Remesh Blob 1")
    wait_until(lambda: width() == 1, "the last mesh")
    batches = listener.batches()
    looks = {sample["mesh"] for batch in batches for sample in batch.samples.values() if "mesh" in sample}
    assert 6 <= len(looks) <= 7 + 4 * (batches[-1].time - batches[0].time) / 1e6


def test_a_mesh_whose_vertex_count_changes_in_place_is_sent_again_with_a_note(app, listener):
    app.do(*thing("Trail"))
    first = listener.until("Trail/Trail")["mesh"]
    app.do("AddVertex Trail")
    listener.until_note("Trail: its mesh is edited in place")
    wait_until(lambda: listener.until("Trail/Trail")["mesh"] != first, "the new mesh")


def test_emission_and_additive_materials_are_noted_and_the_notes_outlast_them(app, listener):
    app.do(*thing("Beam", "Shade Beam Mobile/Particles/Additive"), *thing("Halo", "BlendAdditively Halo"))
    app.do(*thing("Lamp"), *thing("Off", "Emit Off false"))
    listener.until("Lamp/Lamp")
    app.do("Emit Lamp true")
    listener.until_note("Lamp")
    app.do("Destroy Beam", "Destroy Lamp", "Spawn Panel", "AddCanvas Panel", "Tag Panel")
    assert listener.until_note("Panel") == [
        "Beam: its additive material is drawn as an ordinary one, so its dark areas show.",
        "Halo: its additive material is drawn as an ordinary one, so its dark areas show.",
        "Lamp: its material's emission is not sent.",
        "Panel: its UI canvas is not sent.",
    ]
