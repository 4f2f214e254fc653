"""Reads a glTF file's node hierarchy, and the animations that move it."""

from collections import defaultdict

import numpy as np

from nreal_observer.bridge.models.clips import Clip, LocalPose, Track
from nreal_observer.bridge.models.gltf.document import Document, Json, finite
from nreal_observer.bridge.models.rig import Skeleton
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.errors import UserError

MAX_NODES, MAX_DEPTH = 20_000, 256
DEFAULT_TRS = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


def read_skeleton(document: Document) -> Skeleton:
    """Reads the nodes, and checks that they form trees within the limits."""
    nodes: list[Json] = document.json.get("nodes", [])
    if len(nodes) > MAX_NODES:
        raise UserError(f"has {len(nodes):,} nodes, and the limit is {MAX_NODES:,}. Join some of its parts.")
    parents = np.full(len(nodes), -1)
    for index, node in enumerate(nodes):
        for child in node.get("children", []):
            document.entry("nodes", child)
            if parents[child] >= 0:
                raise UserError(f"has node {child} under two parents. Export the model again.")
            parents[child] = index
    levels = [np.flatnonzero(parents < 0)]
    while len(children := np.flatnonzero(np.isin(parents, levels[-1]))):
        levels.append(children)
        if len(levels) > MAX_DEPTH:
            raise UserError(f"has nodes nested more than {MAX_DEPTH} deep. Flatten its hierarchy.")
    if looped := set(range(len(nodes))) - set(np.concatenate(levels).tolist()):
        raise UserError(f"has node {min(looped)} under itself. Export the model again.")

    rest: LocalPose = {
        name: finite([node.get(name, default) for node in nodes], len(nodes), len(default))
        for name, default in DEFAULT_TRS.items()
    }
    for index, node in enumerate(nodes):
        mesh = document.entry("meshes", node["mesh"]) if "mesh" in node else {}
        if count := max((len(primitive.get("targets", [])) for primitive in mesh.get("primitives", [])), default=0):
            document.count_numbers(count)
            rest[index] = finite(node.get("weights") or mesh.get("weights") or [0] * count, 1, count)
    fixed = {index: finite(node["matrix"], 4, 4).T for index, node in enumerate(nodes) if "matrix" in node}
    return Skeleton(parents, levels[1:], rest, fixed)


def visible_nodes(document: Document, skeleton: Skeleton) -> list[int]:
    """Returns the nodes of the default scene that KHR_node_visibility does not hide."""
    is_shown = np.ones(len(skeleton.parents), bool)
    if document.json.get("scenes"):
        is_shown[:] = False
        for root in document.entry("scenes", document.json.get("scene", 0)).get("nodes", []):
            document.entry("nodes", root)
            is_shown[root] = True
        for nodes in skeleton.levels:
            is_shown[nodes] |= is_shown[skeleton.parents[nodes]]
    extensions = [node.get("extensions", {}) for node in document.json.get("nodes", [])]
    is_visible = np.array([one.get("KHR_node_visibility", {}).get("visible", True) for one in extensions], bool)
    for nodes in skeleton.levels:
        is_visible[nodes] &= is_visible[skeleton.parents[nodes]]
    return list(np.flatnonzero(is_shown & is_visible).tolist())


def read_clip(document: Document, entry: Json, rest: LocalPose) -> Clip:
    """Reads an animation. Channels of one property that share their times become one track."""
    grouped: dict[tuple[str | int, int, str], dict[int, Floats]] = defaultdict(dict)
    for channel in entry["channels"]:
        node, path = channel["target"].get("node"), str(channel["target"]["path"])
        target, row = (node, 0) if path == "weights" else (path, node)
        if node is None or target not in rest:
            continue  # the channel belongs to an extension, which has been warned of
        document.entry("nodes", node)
        sampler = entry["samplers"][channel["sampler"]]
        interpolation, keys = sampler.get("interpolation", "LINEAR"), len(document.accessor(sampler["input"]))
        shape = (keys, 3 if interpolation == "CUBICSPLINE" else 1, rest[target].shape[1])
        values = document.accessor(sampler["output"]).reshape(shape)
        document.count_numbers(values.size)
        grouped[target, sampler["input"], interpolation][int(row)] = values
    tracks = []
    for (target, accessor, interpolation), rows in grouped.items():
        times = document.accessor(accessor).reshape(-1)
        if not len(times) or len(times) != len(next(iter(rows.values()))) or (np.diff(times) < 0).any():
            raise ValueError("its keys are out of order")
        values = np.stack(list(rows.values()), axis=2)
        tracks.append(Track(target, np.array(list(rows)), times, values, is_stepped=interpolation == "STEP"))
    return Clip(str(entry.get("name", "")), tuple(tracks), max([0.0, *(float(track.times[-1]) for track in tracks)]))
