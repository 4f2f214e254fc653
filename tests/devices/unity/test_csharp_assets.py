"""What becomes of meshes and materials that change, go, or cannot be sent as they are?"""

import io
import struct

import pytest
from PIL import Image

from support import shim_listener as wire
from support.service import wait_until

MRTK = "Mixed_Reality_Toolkit/Standard"
BOTH_SDKS = pytest.mark.parametrize("sdk", ["1.2", "2.x"])  # which stand for an old and a new Unity too


@pytest.fixture
def sdk():
    return "2.x"


@pytest.fixture
def app(launch, listener, sdk):
    app = launch(sdk)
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


@pytest.mark.realtime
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


@pytest.mark.parametrize(("edit", "last_corner_x"), [("AddVertex Bubble", 0), ("Stretch Bubble 2", 2)])
def test_a_mesh_that_is_edited_in_place_is_sent_again_with_a_note(app, listener, edit, last_corner_x):
    app.do(*thing("Bubble"))
    first = listener.until("Bubble/Bubble")["mesh"]
    app.do(edit)
    listener.until_note("Bubble: its mesh is edited in place")
    wait_until(lambda: listener.until("Bubble/Bubble")["mesh"] != first, "the new mesh")
    content = listener.download(listener.until("Bubble/Bubble")["mesh"])
    assert struct.unpack_from("<f", content, 9 + 24) == (last_corner_x,)


def test_what_is_sent_differently_is_noted_and_the_notes_outlast_it(app, listener):
    app.do(*thing("Film", "SetTexture Film 1,0,0,1"), *thing("Map", "SetTexture Map 1,0,0,1 map"))
    app.do(
        *thing("Lamp"), *thing("Off", "Emit Off false"), *thing("Button", f"Shade Button {MRTK}", "Emit Button true")
    )
    for name in ("Film", "Map", "Lamp", "Button"):
        listener.until(f"{name}/{name}")
    app.do("Emit Lamp true", "RepaintTexture", "RunFrames 1", "Spawn Birds", "AddFlock Birds", "Tag Birds")
    listener.until_note("Birds")
    app.do("Destroy Birds", "Destroy Lamp", "Spawn Panel", "AddCanvas Panel", "Tag Panel")
    assert listener.until_note("Panel") == [
        "Birds: a script seems to use Graphics.DrawMeshInstanced, which is not sent.",
        "Button: its custom shader 'Mixed Reality Toolkit/Standard' is drawn as a plain colour and texture.",
        "Button: its material's emission is not sent.",
        "Film: its texture is sent as one still.",
        "Lamp: its material's emission is not sent.",
        "Map: its texture is edited in place, and is sent as one still.",
        "Panel: its UI canvas is not sent.",
    ]


def test_each_kind_of_material_has_its_flags_and_colour(app, listener):
    white, particles = (255, 255, 255, 255), wire.UNLIT | wire.DOUBLE_SIDED | wire.BLENDED
    kinds = {
        "Plate": (f"Shade @ {MRTK};Paint @ 0,0,0,1", wire.UNLIT, (0, 0, 0, 255)),
        "Lit": (f"Shade @ {MRTK};EnableKeyword @ _DIRECTIONAL_LIGHT", 0, white),
        "Cage": (
            f"Shade @ {MRTK};SetQueue @ 3000;SetFloat @ _SrcBlend 1;BlendAdditively @",
            wire.UNLIT | wire.ADDITIVE,
            white,
        ),
        "Halo": ("SetQueue @ 3000;BlendAdditively @", wire.BLENDED | wire.ADDITIVE, white),
        "Beam": ("Shade @ Mobile/Particles/Additive", particles | wire.ADDITIVE, white),
        "Smoke": (
            "Shade @ Legacy_Shaders/Particles/Alpha_Blended;SetColor @ _TintColor 0.5,0.2,0,0.3",
            particles,
            (255, 102, 0, 153),
        ),
        "Decal": ("SetTexture @ 1,1,1,1 decal;ClampTextureAlongV", wire.CLAMP_V, white),
    }
    app.do(*(";".join(thing(name, commands.replace("@", name))) for name, (commands, _, _) in kinds.items()))
    for name, (_, flags, color) in kinds.items():
        listener.until(f"{name}/{name}", material=flags | wire.BLACK_IS_CLEAR, color=color)


def test_a_cut_off_and_mrtks_vertex_colours_go_with_the_mesh(app, listener):
    app.do(
        *thing("Leaf", f"Shade Leaf {MRTK}", "PaintVertices Leaf", "SetQueue Leaf 2450", "SetFloat Leaf _Cutoff 0.25")
    )
    plain = listener.until("Leaf/Leaf")["mesh"]
    content = listener.download(plain)
    assert (content[8], content[-16:]) == (8, struct.pack("<3If", 0, 1, 2, 0.25))
    app.do("EnableKeyword Leaf _VERTEX_COLORS")
    wait_until(lambda: listener.until("Leaf/Leaf")["mesh"] != plain)
    content = listener.download(listener.until("Leaf/Leaf")["mesh"])
    assert (content[8], content[45:57]) == (4 | 8, bytes([1, 2, 3, 4] * 3))


@BOTH_SDKS
def test_a_property_block_sets_the_texture_and_may_fade_to_nothing(app, listener, sdk):
    app.do(*thing("Icon", "SetTexture Icon 1,0,0,1 default", "SetIcon Icon 0,0,1,1"))
    texture = Image.open(io.BytesIO(listener.download(listener.until("Icon/Icon")["texture"])))
    assert texture.getpixel((8, 8)) == pytest.approx((0, 0, 255), abs=3)
    assert app.do("HasStalled") == app.do("HasCompressedOnMainThread") == str(sdk == "1.2")
    for command, color in [("Tint Icon 0,0,0,0.2", (0, 0, 0, 51)), ("Tint Icon 0,0,0,0", (0, 0, 0, 0))]:
        app.do(command)
        listener.until("Icon/Icon", color=color)
    app.do("ClearOverrides Icon")
    listener.until("Icon/Icon", color=(255, 255, 255, 255))


def test_a_further_material_redraws_the_last_submesh_with_its_own_property_block(app, listener):
    def parts():
        samples = [sample for batch in listener.batches() for sample in batch.samples.values()]
        return sorted({(sample["color"], sample["mesh"]) for sample in samples if "mesh" in sample})

    app.do(*thing("Gem", "AddMaterial Gem 0,1,0,1", "Tint Gem 1,0,0,1", "Tint Gem 0,0,1,1 1"))
    wait_until(lambda: len(parts()) == 2)
    (blue, mesh), (red, same_mesh) = parts()
    assert (blue, red, mesh) == ((0, 0, 255, 255), (255, 0, 0, 255), same_mesh)


def test_what_the_wearer_or_the_spectators_cannot_see_is_hidden(app, listener):
    hiders = {
        "Culled": "PutOnLayer @ 10;BlindWearerTo 10",
        "Private": "PutOnLayer @ 8;HideLayer 8",
        "Forced": "ForceOff @",
        "Shadow": "CastOnlyShadows @",
        "Masked": f"Shade @ {MRTK};SetFloat @ _ColorWriteMask 0",
        "Occluder": "Shade @ Custom/DepthMask",
        "Scrolled": "Clip @ 0,0.6,0 -1",
        "Cored": "Clip @ 0,0.4,0 1",
    }
    app.do(*(";".join(thing(name)) for name in [*hiders, "Listed"]), "Clip Listed 0,0.4,0 -1")
    for name, commands in hiders.items():
        listener.until(f"{name}/{name}", flags=wire.VISIBLE)
        app.do(commands.replace("@", name))
        wait_until(lambda name=name: listener.until(f"{name}/{name}")["flags"] == 0, name)
    listener.until("Listed/Listed", flags=wire.VISIBLE)
    listener.until("Private", flags=0)  # so a model from the scene file is hidden too
