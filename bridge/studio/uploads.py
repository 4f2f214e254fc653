"""Turns the shim's meshes and textures into models."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import replace
from weakref import WeakValueDictionary

import numpy as np

from nreal_observer.bridge.render.images import UNREADABLE, decode_image
from nreal_observer.bridge.render.model import Material, Mesh, Model, Texture, faceted
from nreal_observer.calibration.axes import UNITY_MIRROR, UNITY_UV_SCALE, UNITY_UV_SHIFT
from nreal_observer.calibration.errors import printable
from nreal_observer.devices.shim.batches import NO_TEXTURE, Look, Surface
from nreal_observer.devices.shim.frames import MalformedError
from nreal_observer.devices.shim.meshes import UnityMesh

KEPT = 8192


class Uploads:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._models: OrderedDict[tuple[Look, bool], Model] = OrderedDict()
        self._textures: WeakValueDictionary[bytes, Texture] = WeakValueDictionary()

    def model(self, key: str, look: Look, assets: Mapping[bytes, bytes]) -> Model:
        """Nothing until the mesh has come, and plain until the texture has."""
        if look.mesh not in assets:
            return ()
        name = (look, look.texture in assets)
        if name not in self._models:
            for stale in [old for old in self._models if old[0].mesh not in assets]:
                del self._models[stale]
            self._models[name] = self._build(printable(key), look, assets)
            if len(self._models) > KEPT:
                self._models.popitem(last=False)
        return self._models[name]

    def _build(self, key: str, look: Look, assets: Mapping[bytes, bytes]) -> Model:
        try:
            mesh = _from_unity(UnityMesh.decode(assets[look.mesh]))
        except MalformedError as error:
            self._warn(f"The uploaded mesh of '{key}' is not drawn: {error}.")
            return ()
        material = Material(
            texture=self._texture(key, look.texture, assets) if mesh.uvs is not None else None,
            unlit=bool(look.surface & Surface.UNLIT),
            alpha_mode="MASK"
            if look.surface & Surface.CUT_OUT
            else "BLEND"
            if look.surface & Surface.BLENDED
            else "OPAQUE",
            double_sided=bool(look.surface & Surface.DOUBLE_SIDED),
        )
        return (mesh.made_of(material),)

    def _texture(self, key: str, name: bytes, assets: Mapping[bytes, bytes]) -> Texture | None:
        if name == NO_TEXTURE or name not in assets:
            return None
        try:
            texture = self._textures[name] = self._textures.get(name) or Texture(decode_image(assets[name]))
        except UNREADABLE:
            self._warn(f"The uploaded texture of '{key}' is not a PNG or JPEG that can be read, or is too large.")
            return None
        return texture


def _from_unity(unity: UnityMesh) -> Mesh:
    # The mirror leaves the faces clockwise from the front, and ours go the other way.
    positions, triangles = unity.positions * UNITY_MIRROR, unity.triangles[:, ::-1]
    if unity.normals is None:
        mesh, rows = faceted(positions, triangles), triangles.ravel()
    else:
        mesh, rows = Mesh(positions, unity.normals * UNITY_MIRROR, triangles), np.arange(len(positions))
    uvs = None if unity.uvs is None else unity.uvs[rows] * UNITY_UV_SCALE + UNITY_UV_SHIFT
    return replace(mesh, uvs=uvs, colors=None if unity.colors is None else unity.colors[rows] / 255)
