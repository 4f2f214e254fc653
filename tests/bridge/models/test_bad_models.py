"""A damaged or huge glTF file is drawn or refused with a clear error, and never crashes the program."""

import base64
import copy
import json
import struct
import zlib
from contextlib import suppress

import DracoPy
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nreal_observer.bridge.models.clips import PlayingClip
from nreal_observer.bridge.models.gltf.loader import load_rig
from nreal_observer.bridge.models.model import Item
from nreal_observer.bridge.scene.files import resources_of
from nreal_observer.calibration.base.errors import UserError
from support.drawing import draw
from support.gltf import SQUARE, Gltf

ODD_VALUES = [None, -1, 0, 1, 3, 2**31, 10**30, 0.5, 1e308, float("nan"), True, "", "VEC4", "../a", [], [0], [[1]], {}]


def model_with_every_feature():
    gltf = Gltf()
    texture = gltf.texture([[(9, 99, 200, 128)]], 2, wrapS=33648)
    texture["extensions"] = {"KHR_texture_transform": {"offset": [0, 1], "rotation": 1, "scale": [1, 2]}}
    material = {"pbrMetallicRoughness": {"baseColorTexture": texture, "baseColorFactor": [1] * 4}}
    material |= {"normalTexture": {"index": 0, "scale": 1}, "emissiveFactor": [0, 0, 1], "alphaMode": "BLEND"}
    joint = gltf.add("nodes", rotation=[0, 0, 0, 1])
    skin = gltf.add("skins", joints=[joint], inverseBindMatrices=gltf.accessor([np.eye(4).ravel()]))
    bound = {"JOINTS_0": gltf.accessor([(0,) * 4] * 4, "u1"), "WEIGHTS_0": gltf.accessor([(1, 0, 0, 0)] * 4)}
    sparse = {"count": 1, "indices": {"bufferView": gltf.view([1], "u1"), "componentType": 5121}}
    target = {"POSITION": gltf.accessor(SQUARE, sparse=sparse | {"values": {"bufferView": gltf.view(SQUARE)}})}
    node = gltf.square(material, {"skin": skin, "weights": [0.5]}, [target], COLOR_0=target["POSITION"], **bound)
    volume = {"thicknessFactor": 1, "attenuationDistance": 2, "attenuationColor": [1, 0.5, 1]}
    glass = {"KHR_materials_transmission": {"transmissionFactor": 1, "transmissionTexture": {"index": 0}}}
    glass |= {"KHR_materials_volume": volume, "KHR_materials_ior": {"ior": 2}}
    instances = {
        "EXT_mesh_gpu_instancing": {"attributes": dict.fromkeys(["TRANSLATION", "_COLOR_0"], target["POSITION"])}
    }
    copies = gltf.square({"extensions": glass}, {"extensions": instances})
    gltf.add("scenes", nodes=[gltf.add("nodes", children=[joint, node, copies], matrix=np.eye(4).ravel().tolist())])
    gltf.clip("A", joint, "rotation", [0, 1], [(0, 0, 0, 1), (0, 1, 0, 0)])
    gltf.clip("B", node, "weights", [0, 1], [0] * 6, "CUBICSPLINE")
    return json.loads(json.dumps(gltf.json))


def json_paths(value, path=()):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key)
        yield from json_paths(child, (*path, key))


def is_drawn_or_refused(renderer, path):
    resources_of(path)
    with suppress(UserError):
        rig, _ = load_rig(path)
        meshes, model_from_meshes = rig.posed(tuple(PlayingClip(clip, 0.4, 0.5) for clip in rig.clips))
        return draw(renderer, [Item(meshes, np.eye(4), model_from_meshes=model_from_meshes)]).any()


WHOLE = model_with_every_feature()


@settings(max_examples=150)
@example(changes=[])
@given(st.lists(st.tuples(st.sampled_from(list(json_paths(WHOLE))), st.sampled_from([..., *ODD_VALUES])), max_size=2))
def test_odd_values_anywhere_are_drawn_or_refused(renderer, tmp_path, changes):
    document = copy.deepcopy(WHOLE)
    for path, value in changes:
        with suppress(LookupError, TypeError):  # the first change may have removed the place
            parent = document
            for key in path[:-1]:
                parent = parent[key]
            parent.__delitem__(path[-1]) if value is ... else parent.__setitem__(path[-1], copy.deepcopy(value))
    (tmp_path / "a.gltf").write_text(json.dumps(document), encoding="utf-8-sig")
    assert is_drawn_or_refused(renderer, tmp_path / "a.gltf") or changes


@settings(max_examples=80)
@example(changes=[], cut=0)
@given(st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 255)), max_size=3), st.integers(0, 30))
def test_a_damaged_draco_glb_is_drawn_or_refused(renderer, tmp_path, changes, cut):
    packed = DracoPy.encode(np.array(SQUARE), np.array([(0, 1, 2), (2, 1, 3)]))
    draco = {"KHR_draco_mesh_compression": {"bufferView": 0, "attributes": {"POSITION": 0}}}
    gltf = Gltf()
    gltf.add("bufferViews", buffer=0, byteLength=len(packed))
    points = gltf.add("accessors", componentType=5126, count=4, type="VEC3")
    gltf.add("nodes", mesh=gltf.add("meshes", primitives=[{"attributes": {"POSITION": points}, "extensions": draco}]))
    text = json.dumps(gltf.json).encode()
    data = bytearray(struct.pack("<4sIII4s", b"glTF", 2, 0, len(text), b"JSON") + text)
    data += struct.pack("<I4s", len(packed), b"BIN\0") + packed
    for at, byte in changes:
        data[-1 - at % (len(packed) + 8) if at % 4 else at % 20] = byte
    (tmp_path / "a.glb").write_bytes(data[: len(data) - cut * (cut > 20)])
    assert is_drawn_or_refused(renderer, tmp_path / "a.glb") or changes or cut > 20


def exceed_limit(gltf, what):
    if what == "triangles":
        gltf.json["accessors"][0] = {"componentType": 5126, "count": 3_000_000, "type": "VEC3"}
    elif what == "numbers":
        gltf.json["accessors"][1] = {"componentType": 5126, "count": 10**12, "type": "VEC3"}
    elif what == "nodes":
        gltf.json["nodes"] += [{}] * 20_000
    else:
        gltf.json["nodes"] += [{"children": [index]} for index in range(300)]


@pytest.mark.parametrize(
    ("what", "complaint"),
    [("triangles", "2,000,000"), ("numbers", "50,000,000"), ("nodes", "20,000"), ("deep", "256")],
)
def test_a_model_past_a_limit_is_refused_before_it_is_decoded(tmp_path, what, complaint):
    gltf = Gltf()
    gltf.square()
    exceed_limit(gltf, what)
    with pytest.raises(UserError, match=f"a.gltf: .*{complaint}"):
        load_rig(gltf.write(tmp_path / "a.gltf"))


@pytest.mark.parametrize("side", [9000, 60_000])
def test_a_huge_texture_is_named_and_never_decoded(tmp_path, side):
    gltf = Gltf()
    gltf.square({"emissiveTexture": gltf.texture([[(1, 2, 3)]]), "emissiveFactor": [1, 1, 1]})
    png = bytearray(base64.b64decode(gltf.json["images"][0]["uri"].partition(",")[2]))
    struct.pack_into(">II", png, 16, side, side)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    gltf.json["images"][0]["uri"] = "huge.png"
    rig, (warning,) = load_rig(gltf.write(tmp_path / "a.gltf"))
    assert "without texture 0: it has more pixels than 8192x8192" in warning
    assert rig.static_meshes[0].material.emissive == (0, 0, 0)


def test_an_unsupported_extension_is_named_and_the_rest_drawn(tmp_path):
    gltf = Gltf()
    gltf.square()
    gltf.square(
        POSITION=gltf.add("accessors", componentType=5126, count=4, type="VEC3", bufferView=gltf.add("bufferViews"))
    )
    gltf.json |= {"extensionsRequired": ["EXT_other_compression"], "extensionsUsed": ["EXT_other_compression"]}
    rig, (warning,) = load_rig(gltf.write(tmp_path / "a.gltf"))
    assert ("EXT_other_compression" in warning, len(rig.static_meshes[0].indices)) == (True, 2)
    del gltf.json["nodes"][0]
    with pytest.raises(UserError, match="needs EXT_other_compression"):
        load_rig(gltf.write(tmp_path / "a.gltf"))


def test_a_link_out_of_the_models_folder_is_not_followed(tmp_path):
    gltf = Gltf()
    gltf.square()
    (tmp_path / "outside.bin").write_bytes(np.array(SQUARE, "f4").tobytes())
    gltf.json["buffers"][0]["uri"] = "link.bin"
    path = gltf.write(tmp_path / "model/a.gltf")
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "outside.bin")
    assert resources_of(path) == []
    with pytest.raises(UserError, match="outside the model's folder"):
        load_rig(path)
