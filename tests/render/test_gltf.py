import json

import numpy as np
import pytest
import trimesh
from PIL import Image

from nreal_observer.bridge.render.gltf.loader import load_gltf
from nreal_observer.bridge.render.model import Item
from nreal_observer.calibration.errors import UserError
from support.drawing import draw

QUADRANTS = [[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]]


@pytest.fixture
def poster(tmp_path):
    """Writes a 1 m square that faces +Z, with a colour in each quadrant, by the glTF specification."""
    corners = [(-0.5, 0.5, 0, 0, 0), (-0.5, -0.5, 0, 0, 1), (0.5, 0.5, 0, 1, 0), (0.5, -0.5, 0, 1, 1)]
    (tmp_path / "a b.bin").write_bytes(np.array(corners, "<f4").tobytes())
    Image.fromarray(np.array(QUADRANTS, np.uint8).repeat(16, 0).repeat(16, 1)).save(tmp_path / "colours.png")

    def poster(**changes):
        document = {
            "asset": {"version": "2.0"},
            "scenes": [{"nodes": [0]}],
            "nodes": [{"mesh": 0}],
            "meshes": [{"primitives": [{"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "mode": 5, "material": 0}]}],
            "materials": [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
            "textures": [{"source": 0}],
            "images": [{"uri": "colours.png"}],
            "accessors": [
                {"bufferView": 0, "componentType": 5126, "count": 4, "type": "VEC3"},
                {"bufferView": 0, "byteOffset": 12, "componentType": 5126, "count": 4, "type": "VEC2"},
            ],
            "bufferViews": [{"buffer": 0, "byteLength": 80, "byteStride": 20}],
            "buffers": [{"uri": "a%20b.bin", "byteLength": 80}],
        }
        (tmp_path / "poster.gltf").write_text(json.dumps(document | changes))
        return load_gltf(tmp_path / "poster.gltf")

    return poster


def quadrants_of(renderer, model):
    picture = draw(renderer, [Item(model, np.eye(4), unlit=True)])
    return [[tuple(picture[row, column]) for column in (75, 125)] for row in (75, 125)]


def bounds_of(model):
    points = np.concatenate([mesh.positions for mesh in model])
    return np.array([points.min(axis=0), points.max(axis=0)])


def test_a_texture_is_the_right_way_up_and_round(renderer, poster):
    model, warnings = poster()
    assert (quadrants_of(renderer, model), warnings) == (QUADRANTS, [])


def test_a_mirrored_node_keeps_its_front_face(renderer, poster):
    model, _ = poster(nodes=[{"children": [1], "scale": [-1, 1, 1]}, {"mesh": 0}])
    assert quadrants_of(renderer, model) == [row[::-1] for row in QUADRANTS]


@pytest.mark.parametrize("double_sided", [False, True])
def test_the_back_is_drawn_only_if_double_sided(renderer, poster, double_sided):
    model, _ = poster(nodes=[{"mesh": 0, "rotation": [0, 1, 0, 0]}], materials=[{"doubleSided": double_sided}])
    assert quadrants_of(renderer, model)[0][0] == (255 * double_sided,) * 3


@pytest.mark.parametrize(("mode", "level"), [("OPAQUE", 255), ("MASK", 0), ("BLEND", 102)])
def test_alpha_modes(renderer, poster, mode, level):
    model, _ = poster(materials=[{"alphaMode": mode, "pbrMetallicRoughness": {"baseColorFactor": [1, 1, 1, 0.4]}}])
    assert quadrants_of(renderer, model)[0][0] == (level,) * 3


@pytest.mark.parametrize("uri", ["gone.png", "../outside.png", "http://127.0.0.1:9/a.png", "a b.bin"])
def test_a_texture_that_cannot_be_had_is_named_and_the_rest_drawn(renderer, poster, tmp_path, uri):
    Image.new("RGB", (2, 2), "red").save(tmp_path.parent / "outside.png")
    model, (warning,) = poster(images=[{"uri": uri}])
    assert "without texture 0" in warning
    assert quadrants_of(renderer, model)[0][0] == (255, 255, 255)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"asset": None}, "not a glTF file"),
        ({"asset": {"version": "1.0"}}, "is glTF 1.0"),
        ({"buffers": [{"uri": "gone.bin"}]}, "gone.bin.*cannot be read"),
        ({"bufferViews": [{"buffer": 0, "byteLength": 40, "byteStride": 20}]}, "cut short"),
        ({"nodes": [{"children": [0]}]}, "under itself"),
        ({"nodes": [{"mesh": 3}]}, r"meshes\[3\]"),
        ({"nodes": [{"mesh": 0, "matrix": [1]}]}, "damaged"),
        ({"nodes": [{}]}, "no triangles"),
    ],
)
def test_a_broken_model_is_named_with_its_fault(poster, changes, complaint):
    with pytest.raises(UserError, match=f"poster.gltf: .*{complaint}"):
        poster(**changes)


@pytest.mark.parametrize(
    "name", ["Box", "BoxInterleaved", "BoxTextured", "CesiumMilkTruck", "OrientationTest", "AlphaBlendModeTest"]
)
def test_real_models_have_the_bounds_that_trimesh_finds(shared, name):
    path = shared / f"data/gltf/{name}.glb"
    assert bounds_of(load_gltf(path)[0]) == pytest.approx(trimesh.load(path).bounds, abs=1e-4)


def test_a_draco_box_looks_like_the_plain_one(shared, renderer):
    plain, packed = (
        draw(renderer, [Item(load_gltf(shared / f"data/gltf/{name}.glb")[0], np.eye(4))])
        for name in ("Box", "Box_Draco")
    )
    assert plain.any()
    assert np.abs(plain.astype(int) - packed).mean() < 0.5
