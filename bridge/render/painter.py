"""Draws single meshes with OpenGL, keeping their buffers and textures for as long as the meshes live."""

from importlib.resources import files
from typing import Any
from weakref import WeakKeyDictionary

import moderngl
import numpy as np

from nreal_observer.bridge.render.model import Item, Mesh, Texture
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import Vector

Variant = tuple[str, ...]


class Painter:
    def __init__(self, context: moderngl.Context) -> None:
        self._context = context
        self._programs: dict[Variant, moderngl.Program] = {}
        self._arrays: WeakKeyDictionary[Mesh, dict[Variant, moderngl.VertexArray]] = WeakKeyDictionary()
        self._textures: WeakKeyDictionary[Texture, moderngl.Texture] = WeakKeyDictionary()

    def paint(self, item: Item, mesh: Mesh, clip_from_anchor: Floats, eye: Vector) -> None:
        material = mesh.material
        features = {
            "TEXTURED": material.texture is not None,
            "PAINTED": mesh.colors is not None,
            "LIT": not (material.unlit or item.unlit),
            "MASKED": material.alpha_mode == "MASK",
        }
        array = self._array(mesh, tuple(name for name, used in features.items() if used))
        linear = item.anchor_from_model[:3, :3]
        uniforms = {
            "anchor_from_model": item.anchor_from_model.T,
            "normal_matrix": np.linalg.pinv(linear),  # OpenGL reads columns first, which transposes it
            "clip_from_anchor": clip_from_anchor.T,
            "base_color": np.multiply(material.color, (*item.tint[:3], 1)),
            "emissive": material.emissive,
            "roughness": material.roughness,
            "opacity": item.tint[3],
            "own_alpha": material.alpha_mode == "BLEND",
            "alpha_cutoff": material.alpha_cutoff,
            "eye": eye,
        }
        for name, value in uniforms.items():
            uniform: Any = array.program.get(name, None)
            if uniform is not None:
                uniform.write(np.asarray(value, dtype=np.float32).tobytes())
        if material.texture:
            self._texture(material.texture).use()
        (self._context.disable if material.double_sided else self._context.enable)(moderngl.CULL_FACE)
        # The picture is drawn upside down, so that its top row is read first, and that reverses the winding.
        self._context.front_face = "cw" if np.linalg.det(linear) > 0 else "ccw"
        array.render()

    def _program(self, variant: Variant) -> moderngl.Program:
        if variant not in self._programs:
            vertex, fragment = (
                files(__package__).joinpath(name).read_text() for name in ("vertex.glsl", "fragment.glsl")
            )
            defines = "".join(f"#define {name}\n" for name in variant)
            fragment = fragment.replace("// VARIANT", f"{defines}// VARIANT")
            self._programs[variant] = self._context.program(vertex_shader=vertex, fragment_shader=fragment)
        return self._programs[variant]

    def _array(self, mesh: Mesh, variant: Variant) -> moderngl.VertexArray:
        arrays = self._arrays.setdefault(mesh, {})
        if variant not in arrays:
            program, count = self._program(variant), len(mesh.positions)
            attributes = {
                "position": mesh.positions,
                "normal": mesh.normals,
                "uv": np.zeros((count, 2)) if mesh.uvs is None else mesh.uvs,
                "color": np.ones((count, 4)) if mesh.colors is None else mesh.colors,
            }
            content = [
                (self._context.buffer(values.astype(np.float32).tobytes()), f"{values.shape[1]}f", name)
                for name, values in attributes.items()
                if program.get(name, None) is not None
            ]
            indices = self._context.buffer(mesh.triangles.astype(np.uint32).tobytes())
            arrays[variant] = self._context.vertex_array(program, content, indices)
        return arrays[variant]

    def _texture(self, texture: Texture) -> moderngl.Texture:
        if texture not in self._textures:
            height, width, _ = texture.rgba.shape
            uploaded = self._context.texture((width, height), 4, texture.rgba.tobytes())
            uploaded.build_mipmaps()
            uploaded.filter = (moderngl.LINEAR_MIPMAP_LINEAR, moderngl.LINEAR if texture.smooth else moderngl.NEAREST)
            uploaded.repeat_x, uploaded.repeat_y = texture.repeats
            self._textures[texture] = uploaded
        return self._textures[texture]
