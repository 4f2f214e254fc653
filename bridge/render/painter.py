"""Draws single meshes with OpenGL, keeping their buffers and textures for as long as the meshes live."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cv2
import moderngl
import numpy as np
from numpy.typing import ArrayLike, NDArray

from nreal_observer.bridge.render.batch import Batch
from nreal_observer.bridge.render.model import MAPS, Mesh, Texture
from nreal_observer.bridge.render.programs import SAMPLERS, Job, Program, Switches, switches_for
from nreal_observer.bridge.render.quality import Effort
from nreal_observer.calibration.lens import Floats


class Recipe(NamedTuple):
    program: Program
    array: moderngl.VertexArray
    material: bytes
    textures: list[tuple[int, moderngl.Texture]]


@dataclass
class Uploaded:
    posed: Floats  # the positions that its buffers hold
    buffers: dict[str, moderngl.Buffer] = field(default_factory=dict)
    recipes: dict[tuple[Job, bool], Recipe] = field(default_factory=dict)


class Painter:
    def __init__(self, context: moderngl.Context, effort: Effort, anisotropy: float) -> None:
        self._context = context
        self._effort = effort
        self._anisotropy = anisotropy
        self._programs: dict[Switches, Program] = {}
        self._meshes: WeakKeyDictionary[Mesh, Uploaded] = WeakKeyDictionary()
        self._textures: WeakKeyDictionary[Texture, dict[bool, moderngl.Texture]] = WeakKeyDictionary()
        self._shared: dict[str, bytes] = {}
        self._lent: dict[str, moderngl.Texture] = {}

    def set_effort(self, effort: Effort) -> None:
        if effort != self._effort:
            self._effort = effort
            for uploaded in self._meshes.values():
                uploaded.recipes.clear()

    def share(self, **uniforms: ArrayLike) -> None:
        """For all that is painted from now on. Matrices are given by their rows."""
        self._shared = self._shared | {name: _bytes(np.transpose(value)) for name, value in uniforms.items()}

    def lend(self, sampler: str, pixels: NDArray[Any]) -> None:
        """A texture for one pass."""
        height, width, channels = np.atleast_3d(pixels).shape
        dtype = "f1" if pixels.dtype == np.uint8 else "f4"
        texture = self._context.texture((width, height), channels, np.ascontiguousarray(pixels), dtype=dtype)
        texture.repeat_x = texture.repeat_y = False
        texture.use(SAMPLERS.index(sampler))
        self._lent[sampler] = texture

    def paint_all(self, batch: Batch, indices: Iterable[int], job: Job) -> None:
        """Both faces of each, and in outline only if it is for a shadow."""
        for index in indices:
            self.paint(batch, index, job, mesh=batch.meshes[index].coarse if job is Job.CASTS else None)

    def paint(self, batch: Batch, index: int, job: Job, culled: str | None = None, mesh: Mesh | None = None) -> None:
        """`mesh` stands in for the batch's own."""
        context = self._context
        program, array, material, textures = self._recipe(mesh or batch.meshes[index], job, batch, index)
        if program.shared is not self._shared:
            program.shared = self._shared
            for name, value in self._shared.items():
                program.write(name, value)
        program.write("anchor_from_model", batch.uniforms[index, 0])
        program.write("instance", batch.uniforms[index, 1])
        program.write("material", material)
        for unit, texture in textures:
            texture.use(unit)
        if culled:
            context.enable(moderngl.CULL_FACE)
            context.cull_face = culled
        else:
            context.disable(moderngl.CULL_FACE)
        # The picture is drawn upside down, so that its top row is read first, and that reverses the winding.
        context.front_face = "ccw" if batch.is_mirrored[index] else "cw"
        array.render()

    def _recipe(self, mesh: Mesh, job: Job, batch: Batch, index: int) -> Recipe:
        rest, key = mesh.rest or mesh, (job, batch.items[index].unlit)
        uploaded = self._meshes.get(rest) or self._meshes.setdefault(rest, Uploaded(mesh.positions))
        if uploaded.posed is not mesh.positions:
            uploaded.posed = mesh.positions
            for name, values in (("position", mesh.positions), ("normal", mesh.normals), ("tangent", mesh.tangents)):
                if name in uploaded.buffers and values is not None:
                    uploaded.buffers[name].write(_bytes(values))
        if key not in uploaded.recipes:
            uploaded.recipes[key] = self._new_recipe(mesh, uploaded.buffers, switches_for(mesh, *key, self._effort))
        return uploaded.recipes[key]

    def _new_recipe(self, mesh: Mesh, buffers: dict[str, moderngl.Buffer], switches: Switches) -> Recipe:
        context, material = self._context, mesh.material
        if switches not in self._programs:
            self._programs[switches] = Program(context, switches)
        program = self._programs[switches]
        attributes = {"position": mesh.positions, "normal": mesh.normals, "tangent": mesh.tangents, "uv": mesh.uvs}
        attributes |= {"color": mesh.colors} | {f"{name}_uv": uvs for name, uvs in mesh.own_uvs.items()}
        content = []
        for name, values in attributes.items():
            if values is not None and name in program.members:
                buffers[name] = buffers.get(name) or context.buffer(_bytes(values), dynamic=mesh.rest is not None)
                content.append((buffers[name], f"{values.shape[1]}f", name))
        order = "outline_triangles" if switches == (Job.CASTS.value,) and not mesh.rest else "triangles"
        if order not in buffers:
            triangles = getattr(mesh, order)
            buffers[order] = context.buffer((triangles if len(triangles) else mesh.triangles).astype("u4").tobytes())
        numbers = [*material.color, *material.emissive, material.alpha_cutoff, material.roughness, material.metallic]
        numbers += [material.normal_scale, material.occlusion_strength, 0, 0, 0, 0]
        textures = [
            (unit, self._texture(texture, premultiplied=unit == 0 and material.alpha_mode != "OPAQUE"))
            for unit, name in enumerate(MAPS)
            if SAMPLERS[unit] in program.members and (texture := getattr(material, name))
        ]
        return Recipe(program, context.vertex_array(program.linked, content, buffers[order]), _bytes(numbers), textures)

    def _texture(self, texture: Texture, premultiplied: bool) -> moderngl.Texture:
        uploads = self._textures.setdefault(texture, {})
        if premultiplied not in uploads:
            rgba = cv2.cvtColor(texture.rgba, cv2.COLOR_RGBA2mRGBA) if premultiplied else texture.rgba
            uploaded = uploads[premultiplied] = self._context.texture(rgba.shape[1::-1], 4, np.ascontiguousarray(rgba))
            uploaded.build_mipmaps()
            uploaded.repeat_x, uploaded.repeat_y = texture.repeats
            uploaded.anisotropy = self._anisotropy
        shrunk = moderngl.LINEAR_MIPMAP_LINEAR if self._effort.blends_mipmaps else moderngl.LINEAR_MIPMAP_NEAREST
        uploads[premultiplied].filter = (shrunk, moderngl.LINEAR if texture.smooth else moderngl.NEAREST)
        return uploads[premultiplied]


def _bytes(values: ArrayLike) -> bytes:
    return np.asarray(values, dtype=np.float32).tobytes()
