"""Points and lines, instancing, meshopt, and WebP, AVIF and KTX2 textures."""

import base64
import io
import sys

import cv2
import meshopt
import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from nreal_observer.bridge.models.gltf.loader import load_rig
from nreal_observer.bridge.models.model import Item
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from support.drawing import draw, load_at_rest
from support.gltf import SQUARE, Gltf

QUADRANTS = [[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]]
RING = [SQUARE[index] for index in (0, 1, 3, 2)]  # the top left corner, and then anticlockwise
SIDES = {"left": (100, 50), "bottom": (150, 100), "right": (100, 150), "top": (50, 100)}  # rows and columns


def picture_of(renderer, path, *view):
    model, warnings = load_at_rest(path)
    assert warnings == []
    return draw(renderer, [Item(model, np.eye(4))], *view).astype(int)


def blobs(mask):
    return cv2.connectedComponents(mask.astype(np.uint8))[0] - 1


@pytest.mark.parametrize(
    ("mode", "sides"), [(0, []), (1, ["left", "right"]), (2, list(SIDES)), (3, ["left", "bottom", "right"])]
)
def test_points_and_lines_are_joined_as_their_mode_says(renderer, tmp_path, mode, sides):
    gltf = Gltf()
    attributes = {"POSITION": gltf.accessor(RING), "COLOR_0": gltf.accessor([(0, 1, 0)] * 4)}
    gltf.add("nodes", mesh=gltf.add("meshes", primitives=[{"attributes": attributes, "mode": mode}]))
    picture = picture_of(renderer, gltf.write(tmp_path / "a.gltf"))

    def is_green(row, column):
        return picture[row - 2 : row + 2, column - 2 : column + 2, 1].max() > 100

    assert [side for side, place in SIDES.items() if is_green(*place)] == sides
    assert all(is_green(row, column) for row in (50, 150) for column in (50, 150))
    assert not (picture[..., [0, 2]].any() or picture[55:145, 55:145].any())


def test_points_grow_with_the_picture_and_are_not_cut_off(renderer, tmp_path):
    gltf = Gltf()
    points = {"attributes": {"POSITION": gltf.accessor(RING)}, "mode": 0}
    gltf.add("nodes", mesh=gltf.add("meshes", primitives=[points]))
    picture = picture_of(renderer, gltf.write(tmp_path / "a.gltf"), Lens.centred(1920, 1920, 200))
    assert (picture[..., 0] > 127).sum() == 4 * 8 * 8


def test_each_instance_is_scaled_turned_and_moved_within_its_node(tmp_path):
    moves, scales = [(1, 2, 3), (0, 0, 0), (-4, 0, 1)], [(1, 2, 3), (1, 1, 1), (-1, 1, 1)]
    turns, gltf = Rotation.from_euler("xyz", [(10, 20, 30), (0, 90, 0), (0, 0, 0)], degrees=True), Gltf()
    attributes = {"TRANSLATION": moves, "ROTATION": turns.as_quat(), "SCALE": scales, "_COLOR_0": np.eye(3)}
    extension = {"attributes": {name: gltf.accessor(rows) for name, rows in attributes.items()}}
    gltf.square(node={"scale": [2, 2, 2], "extensions": {"EXT_mesh_gpu_instancing": extension}})
    (mesh,), _ = load_at_rest(gltf.write(tmp_path / "a.gltf"))
    expected = [2 * (turns[at].apply(np.multiply(SQUARE, scales[at])) + moves[at]) for at in range(3)]
    assert mesh.positions == pytest.approx(np.vstack(expected), abs=1e-5)
    assert mesh.normals == pytest.approx(turns.apply((0, 0, 1)).repeat(4, axis=0), abs=1e-5)
    assert mesh.colors[:, :3].tolist() == np.eye(3).repeat(4, axis=0).tolist()
    a, b, c = mesh.positions[mesh.indices].transpose(1, 0, 2)
    assert (np.sum(np.cross(b - a, c - a) * mesh.normals[mesh.indices[:, 0]], axis=1) > 0).all()


def test_instances_count_against_the_limit_before_they_are_made(tmp_path):
    gltf = Gltf()
    many = {"attributes": {"TRANSLATION": gltf.add("accessors", componentType=5126, count=10**9, type="VEC3")}}
    gltf.square(node={"extensions": {"EXT_mesh_gpu_instancing": many}})
    with pytest.raises(UserError, match="over 2,000,000 triangles"):
        load_rig(gltf.write(tmp_path / "a.gltf"))


@pytest.mark.parametrize(("extension", "version"), [("EXT_meshopt_compression", 0), ("KHR_meshopt_compression", 1)])
def test_meshopt_is_decoded_and_refused_when_damaged(tmp_path, extension, version):
    gltf = Gltf()
    data = meshopt.encode_gltf_buffer(np.array(SQUARE, "f4"), "ATTRIBUTES", version)
    gltf.view(list(data), "u1")
    packed = gltf.json["bufferViews"][0] | {"byteStride": 12, "count": 4, "mode": "ATTRIBUTES"}
    fallback = gltf.add("buffers", byteLength=48)
    view = gltf.add("bufferViews", buffer=fallback, byteLength=48, extensions={extension: packed})
    gltf.square(POSITION=gltf.add("accessors", bufferView=view, componentType=5126, count=4, type="VEC3"))
    gltf.json["extensionsRequired"] = [extension]
    (mesh,), warnings = load_at_rest(gltf.write(tmp_path / "a.gltf"))
    assert (mesh.positions.tolist(), warnings) == (np.array(SQUARE).tolist(), [])
    for damage, complaint in [({"byteLength": len(data) - 9}, "is damaged"), ({"count": 10**12}, "50,000,000")]:
        packed |= damage
        with pytest.raises(UserError, match=complaint):
            load_rig(gltf.write(tmp_path / "a.gltf"))


@pytest.mark.parametrize("kind", ["webp", "avif"])
def test_an_extensions_image_comes_before_the_fallback(tmp_path, kind):
    gltf, file = Gltf(), io.BytesIO()
    gltf.square({"pbrMetallicRoughness": {"baseColorTexture": gltf.texture([[(9, 9, 9)]])}})
    Image.fromarray(np.array(QUADRANTS, np.uint8).repeat(16, 0).repeat(16, 1)).save(file, kind, quality=95)
    image = gltf.add("images", uri=f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}")
    gltf.json["textures"][0]["extensions"] = {f"EXT_texture_{kind}": {"source": image}}
    gltf.json["extensionsUsed"] = [f"EXT_texture_{kind}"]
    (mesh,), warnings = load_at_rest(gltf.write(tmp_path / "a.gltf"))
    assert (mesh.material.texture.rgba[8::16, 8::16, :3], warnings) == (pytest.approx(np.array(QUADRANTS), abs=8), [])
    gltf.json["images"][image]["uri"] = gltf.json["images"][image]["uri"][:120]
    (mesh,), _ = load_at_rest(gltf.write(tmp_path / "a.gltf"))
    assert mesh.material.texture.rgba[0, 0].tolist() == [9, 9, 9, 255]


@pytest.fixture
def field_picture(shared, renderer):
    """Draws one of the reference models from the front and a little above, and returns its channels."""
    view = Lens.centred(240, 240, 450), Pose((0, 0.1, 0), from_degrees(x=-10)) @ Pose((0, 0, 1))
    return lambda name: picture_of(renderer, shared / "data/field" / name, *view).transpose(2, 0, 1)


@pytest.mark.parametrize("name", ["glass.glb", "meshopt.glb", "cube-and-line.glb"])
def test_the_red_cube_shows_at_its_size(field_picture, name):
    red, green, _ = field_picture(name)
    assert np.sqrt((red > green + 60).sum()) == pytest.approx(450 * 0.13 / (1 - 0.065), rel=0.1)


def test_the_reference_instances_and_points_are_drawn(renderer, shared):
    assert blobs(picture_of(renderer, shared / "data/field/instanced.glb", Lens.centred(99, 99, 800))[..., 1] > 60) == 9
    picture = picture_of(renderer, path := shared / "data/field/points.glb", Lens.centred(400, 400, 900))
    x, y, z = trimesh.load(path).geometry["geometry_0"].vertices.T
    columns, rows = (np.rint(199.5 + 900 * side / (2 - z)).astype(int) for side in (x, -y))
    assert (picture[rows, columns] > 200).tolist() == [[True, False, True]] * 1500
    assert (picture[..., 0] > 127).sum() < 1500 * 5


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="the transcoder has no wheel for this Python")
def test_the_ktx2_square_is_chequered_red_and_blue(shared):
    (mesh,), warnings = load_at_rest(shared / "data/field/ktx2/square.gltf")
    rgba = mesh.material.texture.rgba
    quarters = rgba[len(rgba) // 4 :: len(rgba) // 2, len(rgba) // 4 :: len(rgba) // 2, :3]
    assert (quarters.argmax(axis=2).tolist(), warnings) == ([[0, 2], [2, 0]], [])


def test_without_the_transcoder_the_command_that_converts_ktx2_is_given(shared, monkeypatch):
    monkeypatch.setitem(sys.modules, "opengl_basisu", None)
    _, (warning,) = load_at_rest(shared / "data/field/ktx2/square.gltf")
    assert "ktxdecompress IN.glb OUT.glb" in warning


def test_a_damaged_ktx2_texture_is_named(shared, tmp_path):
    (tmp_path / "t.ktx2").write_bytes((shared / "data/field/ktx2/t.ktx2").read_bytes()[:-20])
    (tmp_path / "a.gltf").write_bytes((shared / "data/field/ktx2/square.gltf").read_bytes())
    _, (warning,) = load_at_rest(tmp_path / "a.gltf")
    assert "without texture 0" in warning
