"""Turns the meshes and textures that the shim uploads into models."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from weakref import WeakValueDictionary

import numpy as np

from nreal_observer.bridge.content.background_loader import BackgroundLoader
from nreal_observer.bridge.models.images import UNREADABLE, decode_image
from nreal_observer.bridge.models.level_of_detail import precompute
from nreal_observer.bridge.models.model import AlphaMode, Material, Mesh, Model, Texture, flat_shaded
from nreal_observer.calibration.base.errors import printable
from nreal_observer.calibration.geometry.axes import UNITY_MIRROR, UNITY_UV_SCALE, UNITY_UV_SHIFT
from nreal_observer.devices.shim.batches import PartLook, Surface
from nreal_observer.devices.shim.frames import MalformedError
from nreal_observer.devices.shim.meshes import UnityMesh

MAX_MODELS = 8192
SMALL_MESH_BYTES = 128 << 10  # a mesh up to this size is decoded at once, so that swapping it leaves no gap
ALPHA_MODES: dict[int, AlphaMode] = {Surface.CUT_OUT: "MASK", Surface.BLENDED: "BLEND"}

TextureName = tuple[bytes, tuple[bool, bool]]  # its hash, and whether it repeats along u and v


class UploadCache:
    """Decodes each uploaded mesh and texture when it is first drawn, and keeps the result."""

    def __init__(self, warn: Callable[[str], None], loader: BackgroundLoader | None) -> None:
        self._warn = warn
        self._loader = loader
        self._models: dict[tuple[PartLook, bool], Model] = {}  # by the look, and by whether its texture had arrived
        self._textures: WeakValueDictionary[TextureName, Texture] = WeakValueDictionary()

    def model(self, key: str, look: PartLook, assets: Mapping[bytes, bytes]) -> Model:
        """Returns a part's model. It is empty until the mesh has been decoded, and untextured until the texture has."""
        if look.mesh not in assets:
            return ()
        name = (look, look.texture in assets)
        if name not in self._models:
            mesh_data, texture_data = assets[look.mesh], assets.get(look.texture)

            def decode() -> None:
                self._evict(assets)
                self._models[name] = self._build(printable(key), look, mesh_data, texture_data)

            is_slow = len(mesh_data) > SMALL_MESH_BYTES or (name[1] and _texture_name(look) not in self._textures)
            if self._loader and is_slow:
                self._loader.start(name, decode)
            else:
                decode()
        return self._models.get(name) or self._models.get((look, False), ())

    def _evict(self, assets: Mapping[bytes, bytes]) -> None:
        """Drops the models whose meshes are gone, and the oldest one if the cache is full."""
        names = list(self._models)  # a copy, as two threads change the cache
        stale = [name for name in names if name[0].mesh not in assets]
        for name in stale or names[: 1 - MAX_MODELS]:
            self._models.pop(name, None)

    def _build(self, key: str, look: PartLook, mesh_data: bytes, texture_data: bytes | None) -> Model:
        try:
            unity_mesh = UnityMesh.decode(mesh_data)
        except MalformedError as error:
            self._warn(f"The uploaded mesh of '{key}' is not drawn: {error}.")
            return ()
        mesh = _from_unity(unity_mesh)
        has_uvs = mesh.uvs is not None
        material = Material(
            texture=self._texture(key, look, texture_data) if has_uvs and texture_data is not None else None,
            unlit=bool(look.surface & Surface.UNLIT),
            alpha_mode=next((mode for flag, mode in ALPHA_MODES.items() if look.surface & flag), "OPAQUE"),
            double_sided=bool(look.surface & Surface.DOUBLE_SIDED),
            alpha_cutoff=unity_mesh.alpha_cutoff,
            is_additive=bool(look.surface & Surface.ADDITIVE),
            is_black_clear=bool(look.surface & Surface.BLACK_IS_CLEAR),
        )
        model = (mesh.made_of(material),)
        if self._loader and len(mesh_data) > SMALL_MESH_BYTES:
            precompute(model)
        return model

    def _texture(self, key: str, look: PartLook, data: bytes) -> Texture | None:
        name = _texture_name(look)
        try:
            texture = self._textures[name] = self._textures.get(name) or Texture(decode_image(data), name[1])
        except UNREADABLE:
            self._warn(f"The uploaded texture of '{key}' is not a PNG or JPEG that can be read, or is too large.")
            return None
        return texture


def _texture_name(look: PartLook) -> TextureName:
    return look.texture, (not look.surface & Surface.CLAMP_U, not look.surface & Surface.CLAMP_V)


def _from_unity(unity: UnityMesh) -> Mesh:
    # After the mirroring, the faces are still clockwise from the front, and ours are anticlockwise.
    positions, triangles = unity.positions * UNITY_MIRROR, unity.triangles[:, ::-1]
    if unity.normals is None:
        mesh, rows = flat_shaded(positions, triangles), triangles.ravel()
    else:
        mesh, rows = Mesh(positions, unity.normals * UNITY_MIRROR, triangles), np.arange(len(positions))
    uvs = None if unity.uvs is None else unity.uvs[rows] * UNITY_UV_SCALE + UNITY_UV_SHIFT
    return replace(mesh, uvs=uvs, colors=None if unity.colors is None else unity.colors[rows] / 255)
