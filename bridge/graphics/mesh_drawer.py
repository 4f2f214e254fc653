"""Issues the OpenGL draw calls. One call draws all the instances of a mesh."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cv2
import moderngl
import numpy as np
from numpy.typing import ArrayLike, NDArray

from nreal_observer.bridge.graphics.draw_list import DrawList
from nreal_observer.bridge.graphics.shaders import (
    INSTANCE_BYTES,
    MAX_INSTANCES,
    SAMPLERS,
    Defines,
    Program,
    ShaderPass,
    Variant,
    defines_for,
)
from nreal_observer.bridge.imaging.quality import RenderSettings
from nreal_observer.bridge.models.model import MAPS, Mesh, Texture
from nreal_observer.calibration.base.arrays import Floats

MODES = {1: moderngl.POINTS, 2: moderngl.LINES, 3: moderngl.TRIANGLES}  # by the vertices of one element


class DrawCall(NamedTuple):
    """Everything that OpenGL needs to draw one mesh in one pass."""

    program: Program
    vertex_array: moderngl.VertexArray
    material: bytes
    glass: bytes
    textures: list[tuple[int, moderngl.Texture]]


@dataclass
class GpuMesh:
    """A mesh's vertex buffers, and the draw calls that use them."""

    # The arrays that were last uploaded, which change when the mesh is skinned or morphed.
    positions: Floats
    velocities: Floats | None
    buffers: dict[str, moderngl.Buffer] = field(default_factory=dict)
    draw_calls: dict[Variant, DrawCall] = field(default_factory=dict)


class MeshDrawer:
    """Draws meshes, and caches their shader programs, buffers and textures.

    A buffer or texture is kept for as long as its mesh or `Texture` object lives.
    """

    def __init__(self, context: moderngl.Context, settings: RenderSettings, anisotropy: float) -> None:
        self._context = context
        self._settings = settings
        self._anisotropy = anisotropy
        with context:
            self._instances = context.buffer(reserve=MAX_INSTANCES * INSTANCE_BYTES, dynamic=True)
            self._instances.bind_to_uniform_block(0)
        self._programs: dict[Defines, Program] = {}
        self._meshes: WeakKeyDictionary[Mesh, GpuMesh] = WeakKeyDictionary()
        self._textures: WeakKeyDictionary[Texture, dict[bool, moderngl.Texture]] = WeakKeyDictionary()
        self._pass_uniforms: dict[str, bytes] = {}
        self._pass_textures: dict[str, moderngl.Texture] = {}  # held so that they are not released while bound

    def set_settings(self, settings: RenderSettings) -> None:
        if settings != self._settings:
            self._settings = settings
            for uploaded in self._meshes.values():
                uploaded.draw_calls.clear()

    def set_uniforms(self, **uniforms: ArrayLike) -> None:
        """Sets uniforms for all the draw calls that follow. Matrices are given in row-major order."""
        packed = {name: _packed(np.transpose(value)) for name, value in uniforms.items()}
        self._pass_uniforms = self._pass_uniforms | packed  # a new dictionary, so that each program sees the change

    def upload(self, pixels: NDArray[Any]) -> moderngl.Texture:
        """Makes a texture that is clamped at its edges, and has no mipmaps."""
        height, width, channels = np.atleast_3d(pixels).shape
        dtype = "f1" if pixels.dtype == np.uint8 else "f4"
        texture = self._context.texture((width, height), channels, np.ascontiguousarray(pixels), dtype=dtype)
        texture.repeat_x = texture.repeat_y = False
        return texture

    def bind_texture(self, sampler: str, texture: moderngl.Texture) -> None:
        """Binds a texture to a sampler for the draw calls that follow."""
        texture.use(SAMPLERS.index(sampler))
        self._pass_textures[sampler] = texture

    def draw_all(self, draw_list: DrawList, indices: Iterable[int], shader_pass: ShaderPass) -> None:
        """Draws meshes with no face culling. A shadow caster is drawn as its coarse mesh, if it has one."""
        groups: dict[tuple[Mesh, bool], list[int]] = defaultdict(list)
        for index in indices:
            groups[draw_list.meshes[index], draw_list.is_mirrored[index]].append(index)
        for (mesh, _), group in groups.items():
            coarse = mesh.coarse if shader_pass is ShaderPass.SHADOW_CASTER else None
            self.draw(draw_list, group, Variant(shader_pass), cull=None, mesh=coarse)

    def draw(
        self, draw_list: DrawList, indices: list[int], variant: Variant, cull: str | None, mesh: Mesh | None = None
    ) -> None:
        """Draws instances of one mesh of the list, or else of `mesh` in their places. Either all are mirrored, or none.

        `cull` is "front", "back" or None.
        """
        context, mesh = self._context, mesh or draw_list.meshes[indices[0]]
        program, vertex_array, material, glass, textures = self._draw_call(mesh, variant)
        if program.pass_uniforms is not self._pass_uniforms:
            program.pass_uniforms = self._pass_uniforms
            for name, value in self._pass_uniforms.items():
                program.write(name, value)
        program.write("material", material)
        program.write("glass", glass)
        for unit, texture in textures:
            texture.use(unit)
        if cull:
            context.enable(moderngl.CULL_FACE)
            context.cull_face = cull
        else:
            context.disable(moderngl.CULL_FACE)
        # The picture is drawn upside down, so that its top row is read first, and that reverses the winding.
        context.front_face = "ccw" if draw_list.is_mirrored[indices[0]] else "cw"
        for first in range(0, len(indices), MAX_INSTANCES):
            uniforms = draw_list.uniforms.take(indices[first : first + MAX_INSTANCES], axis=0)
            self._instances.orphan()  # or the write would wait for the last draw call
            self._instances.write(uniforms)
            vertex_array.render(instances=len(uniforms))

    def _draw_call(self, mesh: Mesh, variant: Variant) -> DrawCall:
        rest = mesh.rest or mesh
        uploaded = self._meshes.get(rest) or self._meshes.setdefault(rest, GpuMesh(mesh.positions, mesh.velocities))
        if uploaded.positions is not mesh.positions:
            uploaded.positions = mesh.positions
            for name, values in (("position", mesh.positions), ("normal", mesh.normals), ("tangent", mesh.tangents)):
                if name in uploaded.buffers and values is not None:
                    uploaded.buffers[name].write(_packed(values))
        if uploaded.velocities is not mesh.velocities:
            uploaded.velocities = mesh.velocities
            if "velocity" in uploaded.buffers:
                uploaded.buffers["velocity"].write(_packed(_velocities_of(mesh)))
        if variant not in uploaded.draw_calls:
            defines = defines_for(mesh, variant, self._settings)
            uploaded.draw_calls[variant] = self._new_draw_call(mesh, uploaded.buffers, defines)
        return uploaded.draw_calls[variant]

    def _new_draw_call(self, mesh: Mesh, buffers: dict[str, moderngl.Buffer], defines: Defines) -> DrawCall:
        context, material = self._context, mesh.material
        if defines not in self._programs:
            self._programs[defines] = Program(context, defines)
        program = self._programs[defines]
        attributes = {"position": mesh.positions, "normal": mesh.normals, "tangent": mesh.tangents, "uv": mesh.uvs}
        attributes |= {"color": mesh.colors} | {f"{name}_uv": uvs for name, uvs in mesh.map_uvs.items()}
        attributes["velocity"] = _velocities_of(mesh) if "DEFORMING" in defines else None
        content = []
        for name, values in attributes.items():
            if values is not None and name in program.members:
                buffers[name] = buffers.get(name) or context.buffer(_packed(values), dynamic=mesh.rest is not None)
                content.append((buffers[name], f"{values.shape[1]}f", name))
        indices = "shadow_indices" if defines == (ShaderPass.SHADOW_CASTER.value,) and not mesh.rest else "indices"
        if indices not in buffers:
            rows = getattr(mesh, indices)
            buffers[indices] = context.buffer((rows if len(rows) else mesh.indices).astype("u4").tobytes())
        factors = [*material.color, *material.emissive, material.alpha_cutoff, material.roughness, material.metallic]
        reflectance = ((material.ior - 1) / (material.ior + 1)) ** 2
        factors += [material.normal_scale, material.occlusion_strength, reflectance, 0, 0, 0]
        textures = [
            (unit, self._texture(texture, premultiplied=unit == 0 and material.alpha_mode != "OPAQUE"))
            for unit, name in enumerate(MAPS)
            if SAMPLERS[unit] in program.members and (texture := getattr(material, name))
        ]
        vertex_array = context.vertex_array(
            program.linked, content, buffers[indices], mode=MODES[mesh.indices.shape[1]]
        )
        glass = [*material.transmittance, material.transmission]
        return DrawCall(program, vertex_array, _packed(factors), _packed(glass), textures)

    def _texture(self, texture: Texture, premultiplied: bool) -> moderngl.Texture:
        uploads = self._textures.setdefault(texture, {})
        if premultiplied not in uploads:
            rgba = cv2.cvtColor(texture.rgba, cv2.COLOR_RGBA2mRGBA) if premultiplied else texture.rgba
            uploaded = uploads[premultiplied] = self._context.texture(rgba.shape[1::-1], 4, np.ascontiguousarray(rgba))
            uploaded.build_mipmaps()
            uploaded.repeat_x, uploaded.repeat_y = texture.repeats
            uploaded.anisotropy = self._anisotropy
        min_filter = moderngl.LINEAR_MIPMAP_LINEAR if self._settings.is_trilinear else moderngl.LINEAR_MIPMAP_NEAREST
        uploads[premultiplied].filter = (min_filter, moderngl.LINEAR if texture.smooth else moderngl.NEAREST)
        return uploads[premultiplied]


def _velocities_of(mesh: Mesh) -> Floats:
    return np.zeros_like(mesh.positions) if mesh.velocities is None else mesh.velocities


def _packed(values: ArrayLike) -> bytes:
    return np.asarray(values, dtype=np.float32).tobytes()
