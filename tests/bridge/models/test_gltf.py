"""Reading glTF files: orientation, alpha modes, error messages and Khronos's sample models."""

import json

import numpy as np
import pytest
import trimesh
from PIL import Image

from nreal_observer.bridge.models.model import Item
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from support.drawing import draw, load_at_rest
from support.gltf import Gltf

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
        return load_at_rest(tmp_path / "poster.gltf")

    return poster


def quadrants_of(renderer, model):
    picture = draw(renderer, [Item(model, np.eye(4), unlit=True)])
    return [[tuple(picture[row, column]) for column in (75, 125)] for row in (75, 125)]


def bounds_of(model):
    points = np.concatenate([mesh.positions for mesh in model])
    return np.array([points.min(axis=0), points.max(axis=0)])


def test_a_texture_is_neither_flipped_nor_mirrored(renderer, poster):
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
def test_each_alpha_mode_applies_the_base_colours_alpha(renderer, poster, mode, level):
    model, _ = poster(materials=[{"alphaMode": mode, "pbrMetallicRoughness": {"baseColorFactor": [1, 1, 1, 0.4]}}])
    assert quadrants_of(renderer, model)[0][0] == (level,) * 3


@pytest.mark.parametrize("uri", ["gone.png", "../outside.png", "http://127.0.0.1:9/a.png", "a b.bin"])
def test_an_unreadable_texture_is_named_and_the_rest_drawn(renderer, poster, tmp_path, uri):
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
        ({"nodes": [{}]}, "nothing to draw"),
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
    assert bounds_of(load_at_rest(path)[0]) == pytest.approx(trimesh.load(path).bounds, abs=1e-4)


def test_a_draco_box_looks_like_the_plain_one(shared, renderer):
    plain, packed = (
        draw(renderer, [Item(load_at_rest(shared / f"data/gltf/{name}.glb")[0], np.eye(4))])
        for name in ("Box", "Box_Draco")
    )
    assert plain.any()
    assert np.abs(plain.astype(int) - packed).mean() < 0.5


@pytest.mark.parametrize("axis", range(6))
def test_each_arrow_of_the_orientation_test_points_at_its_target(shared, renderer, axis):
    """An arrow and its target share a colour, and the arrow turns about the middle of its face."""
    turn = [{"y": 90}, {"x": -90}, {}, {"y": -90}, {"x": 90}, {"y": 180}][axis]
    model, _ = load_at_rest(shared / "data/gltf/OrientationTest.glb")
    camera = Pose(rotation=from_degrees(**turn)) @ Pose((0, 0, 100))
    picture = draw(renderer, [Item(model, np.eye(4), unlit=True)], Lens.centred(400, 400, 3200), camera).astype(int)
    channels = (np.arange(3) == axis % 3) == (axis < 3)  # red, green, blue; then cyan, magenta, yellow
    coloured = (picture[..., channels].min(axis=2) > 150) & (picture[..., ~channels].max(axis=2) < 60)
    coloured[:35] = coloured[-35:] = coloured[:, :35] = coloured[:, -35:] = False
    rows, columns = np.nonzero(coloured)
    points = (columns - 199.5) + 1j * (rows - 199.5)
    arrow, target = points[np.abs(points) < 95], points[np.abs(points) > 105]
    error = np.degrees(np.angle(arrow.mean() / target.mean()))
    print(f"{error:.2f} degrees")
    assert abs(error) < 1.5


def test_the_alpha_test_shows_its_ticks_and_cuts_each_card_at_its_arrow(shared, renderer):
    """Each card's alpha runs from 0 at row 110 to 1 at row 347."""
    model, _ = load_at_rest(shared / "data/gltf/AlphaBlendModeTest.glb")
    view = Lens.centred(1400, 450, 15_000), Pose((0, 1.1, 100))
    red, green, blue = draw(renderer, [Item(model, np.eye(4), unlit=True)], *view).astype(int).transpose(2, 0, 1)
    assert not (red > green + 80).any()  # no cross, and no arrow that marks a wrong cut
    assert all((green > red + 60)[380:400, left : left + 40].any() for left in (290, 515))

    opaque, blended, *cut = ((blue - red)[:, left : left + 90].max(axis=1) for left in (225, 450, 675, 900, 1125))
    assert opaque[115:345].min() > 100
    for column, cutoff in zip(cut, (0.25, 0.5, 0.75), strict=True):
        assert np.argmax(column > 100) == pytest.approx(110 + 237 * cutoff, abs=2)
    assert blended[[169, 228, 288]] / opaque[228] == pytest.approx([0.25, 0.5, 0.75], abs=0.12)


def test_a_node_that_is_not_visible_hides_its_children_too(tmp_path):
    gltf = Gltf()
    child = gltf.square(node={"translation": [5, 0, 0], "extensions": {"KHR_node_visibility": {"visible": True}}})
    gltf.square(node={"children": [child], "extensions": {"KHR_node_visibility": {"visible": False}}})
    gltf.square(node={"translation": [0, 2, 0]})
    gltf.json["extensionsUsed"] = ["KHR_node_visibility"]
    (mesh,), warnings = load_at_rest(gltf.write(tmp_path / "a.gltf"))
    assert (mesh.positions.mean(axis=0).tolist(), warnings) == ([0, 2, 0], [])


def test_counts_and_indices_may_be_written_with_a_decimal_point(tmp_path):
    gltf = Gltf()
    gltf.square()
    gltf.json = json.loads(json.dumps(gltf.json), parse_int=float)
    (mesh,), warnings = load_at_rest(gltf.write(tmp_path / "a.gltf"))
    assert (len(mesh.indices), warnings) == (2, [])
