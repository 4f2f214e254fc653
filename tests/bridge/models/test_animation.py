"""Keyframe animation, skinning and morph targets, against the glTF specification."""

import json
import struct

import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation, Slerp

from nreal_observer.bridge.models.clips import PlayingClip
from nreal_observer.bridge.models.gltf.loader import load_rig
from nreal_observer.bridge.models.model import Item
from nreal_observer.calibration.geometry.pose import Pose
from support.drawing import draw, load_at_rest
from support.gltf import SQUARE, Gltf


def vertices(rig, clip, seconds):
    meshes, model_from_meshes = rig.posed((PlayingClip(rig.clips[clip], seconds),))
    matrices = Item(meshes, np.eye(4), model_from_meshes=model_from_meshes).matrices()
    return np.vstack([mesh.positions @ one[:3, :3].T + one[:3, 3] for mesh, one in zip(meshes, matrices, strict=True)])


class Reference:
    """Poses a model by the specification's formulas, a node and a joint at a time, with none of the product's code."""

    def __init__(self, path):
        data = path.read_bytes()
        if path.suffix == ".glb":
            (length,) = struct.unpack_from("<I", data, 12)
            self.json, self.data = json.loads(data[20 : 20 + length]), data[28 + length :]
        else:
            self.json = json.loads(data)
            self.data = (path.parent / self.json["buffers"][0]["uri"]).read_bytes()

    def read(self, index):
        accessor = self.json["accessors"][index]
        view = self.json["bufferViews"][accessor["bufferView"]]
        dtype = np.dtype({5121: "u1", 5123: "<u2", 5126: "<f4"}[accessor["componentType"]])
        width = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}[accessor["type"]]
        start, stride = view.get("byteOffset", 0) + accessor.get("byteOffset", 0), view.get("byteStride")
        strides = (stride or width * dtype.itemsize, dtype.itemsize)
        return np.ndarray((accessor["count"], width), dtype, self.data, start, strides).astype(float)

    def vertices(self, clip, t):
        nodes, animation = [dict(node) for node in self.json["nodes"]], self.json["animations"][clip]
        for channel in animation["channels"]:
            sampler, path = animation["samplers"][channel["sampler"]], channel["target"]["path"]
            times = self.read(sampler["input"])[:, 0]
            keys = self.read(sampler["output"]).reshape(len(times), -1)
            nodes[channel["target"]["node"]][path] = (
                Slerp(times, Rotation.from_quat(keys))(np.clip(t, times[0], times[-1])).as_quat()
                if path == "rotation"
                else [np.interp(t, times, column) for column in keys.T]
            )

        def placed(index):
            node, local = nodes[index], np.eye(4)
            local[:3, :3] = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix() * node.get("scale", 1)
            local[:3, 3] = node.get("translation", 0)
            local = np.reshape(node["matrix"], (4, 4)).T if "matrix" in node else local
            parents = [at for at, other in enumerate(nodes) if index in other.get("children", [])]
            return placed(parents[0]) @ local if parents else local

        found = []
        for index, node in enumerate(nodes):
            for primitive in self.json["meshes"][node["mesh"]]["primitives"] if "mesh" in node else ():
                points = self.read(primitive["attributes"]["POSITION"])
                for weight, target in zip(node.get("weights", ()), primitive.get("targets", ()), strict=True):
                    points += weight * self.read(target["POSITION"])
                points = np.column_stack([points, np.ones(len(points))])
                if "skin" not in node:
                    found.append(points @ placed(index).T)
                    continue
                skin = self.json["skins"][node["skin"]]
                joints, weights = (self.read(primitive["attributes"][name]) for name in ("JOINTS_0", "WEIGHTS_0"))
                weights /= weights.sum(axis=1, keepdims=True)  # some of CesiumMan's come to less than 1
                moved = np.zeros_like(points)
                for joint, bind in enumerate(self.read(skin["inverseBindMatrices"])):
                    share = (weights * (joints == joint)).sum(axis=1, keepdims=True)
                    moved += share * (points @ (placed(skin["joints"][joint]) @ bind.reshape(4, 4).T).T)
                found.append(moved)
        return np.vstack(found)[:, :3]


@pytest.mark.parametrize(
    ("name", "clip"),
    [
        ("CesiumMan.glb", 0),
        ("Fox.glb", 0),
        ("Fox.glb", 1),
        ("Fox.glb", 2),
        ("CesiumMilkTruck.glb", 0),
        ("AnimatedMorphCube/AnimatedMorphCube.gltf", 0),
    ],
)
def test_real_models_move_as_the_specification_says(shared, name, clip):
    path = shared / "data/gltf" / name
    rig, warnings = load_rig(path)
    assert warnings == []
    for share in (0.31, 0.77):
        t = share * rig.clips[clip].seconds
        expected, found = Reference(path).vertices(clip, t), vertices(rig, clip, t)
        size, errors = np.ptp(expected, axis=0).max(), KDTree(found).query(expected)[0]
        print(f"{name}: worst {errors.max() / size:.1e} of its size")
        assert len(found) == len(expected)
        assert errors.max() < 1e-5 * size
        assert np.abs(found - vertices(rig, clip, 0)).max() > 0.01 * size


@pytest.mark.parametrize("t", [0, 1.5, 2.2, 9])
def test_step_and_cubic_spline_keys_are_interpolated_as_specified(tmp_path, t):
    gltf, times, heights, slopes = Gltf(), [1, 2, 4], [0, 3, 1], [2, -1, 0.5]
    node = gltf.square()
    gltf.clip("", node, "translation", times, [(0, y, 0) for y in heights], "STEP")
    keys = [(0, y, 0) for height, slope in zip(heights, slopes, strict=True) for y in (slope, height, slope)]
    gltf.clip("", node, "translation", times, keys, "CUBICSPLINE")
    rig, _ = load_rig(gltf.write(tmp_path / "a.gltf"))
    stepped, curved = (vertices(rig, clip, t)[:, 1].mean() for clip in (0, 1))
    assert stepped == {0: 0, 1.5: 0, 2.2: 3, 9: 1}[t]
    assert curved == pytest.approx(CubicHermiteSpline(times, heights, slopes)(np.clip(t, 1, 4)))


def test_a_sparse_morph_target_is_drawn_at_each_time_in_one_picture(renderer, tmp_path):
    gltf = Gltf()
    sparse = {"count": 2, "indices": {"bufferView": gltf.view([0, 2], "u1"), "componentType": 5121}}
    sparse["values"] = {"bufferView": gltf.view([(0, 0.4, 0)] * 2)}
    taller = gltf.add("accessors", componentType=5126, count=4, type="VEC3", sparse=sparse)
    gltf.clip("", gltf.square(targets=[{"POSITION": taller}]), "weights", [0, 1], [0, 1])
    rig, _ = load_rig(gltf.write(tmp_path / "a.gltf"))
    items = [
        Item(rig.posed((PlayingClip(rig.clips[0], t),))[0], np.array(Pose((x, 0, 0)).rows()), unlit=True)
        for t, x in ((0.25, -0.5), (1, 0.5))
    ]
    assert (draw(renderer, items)[:, [50, 150], 0] > 127).sum(axis=0).tolist() == [110, 140]


def test_a_skin_is_placed_by_its_joints_and_not_by_its_node(tmp_path):
    gltf = Gltf()
    joints = [gltf.add("nodes"), gltf.add("nodes", translation=[0, 1, 0])]
    bound = {"JOINTS_0": gltf.accessor([(0, 1, 0, 0)] * 4, "u1")}
    bound["WEIGHTS_0"] = gltf.accessor([(0, 255, 0, 0), (204, 51, 0, 0)] * 2, "u1", normalized=True)
    gltf.square(node={"skin": gltf.add("skins", joints=joints), "translation": [9, 9, 9]}, **bound)
    (mesh,), _ = load_at_rest(gltf.write(tmp_path / "a.gltf"))
    assert mesh.positions == pytest.approx(np.add(SQUARE, [(0, 1, 0), (0, 0.2, 0)] * 2))


def test_a_damaged_clip_is_named_and_the_rest_plays(tmp_path):
    gltf = Gltf()
    node = gltf.square()
    gltf.clip("Bad", node, "rotation", [0, 1], [(0, 0, 0)] * 2)
    gltf.clip("Good", node, "translation", [0, 1], [(0, 0, 0), (2, 0, 0)])
    rig, (warning,) = load_rig(gltf.write(tmp_path / "a.gltf"))
    assert "damaged clip, number 1" in warning
    assert vertices(rig, 1, 0.5)[:, 0].mean() == pytest.approx(1)
