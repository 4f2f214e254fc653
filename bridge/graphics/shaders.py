"""Compiles shader variants, each with only the features that one material needs in one pass."""

from enum import Enum
from importlib.resources import files
from typing import Any, NamedTuple

import moderngl

from nreal_observer.bridge.imaging.quality import RenderSettings
from nreal_observer.bridge.models.model import MAPS, Mesh

SAMPLERS = ("base_texture", *MAPS[1:], "people_mattes", "shadow_map")  # in the order of their texture units
MATT_ROUGHNESS = 0.9  # a rougher surface gets no highlight
MIN_VERTEX_LIT_ROUGHNESS = 0.35  # a smoother surface's highlight is too small for its vertices
MAX_INSTANCES, INSTANCE_BYTES = 64, 13 * 16  # in one draw call. Every driver has 16 KB for a block of uniforms

Defines = tuple[str, ...]  # the `#define` lines of one variant


class ShaderPass(Enum):
    """The purpose of a draw call. Each value is also a `#define` in the shaders."""

    COLOR = "COLOR"
    COLOR_BEHIND_PEOPLE = "COLOR_BEHIND_PEOPLE"  # the same, for content that a person may hide
    OCCLUDER = "OCCLUDER"  # the depth of real furniture, which hides content
    SHADOW_CASTER = "SHADOW_CASTER"  # content, into the shadow map
    SHADOW_BLOCKER = "SHADOW_BLOCKER"  # real furniture, into the shadow map
    SHADOW_CATCHER = "SHADOW_CATCHER"  # a real surface, which shows only the shadow that falls on it


class Variant(NamedTuple):
    """What one draw call needs besides its mesh's material."""

    shader_pass: ShaderPass
    unlit: bool = False
    in_shadow: bool = False  # other content casts a shadow on it
    is_moving: bool = False  # it is drawn as the camera's shutter finds it


class Program:
    """One linked shader variant."""

    def __init__(self, context: moderngl.Context, defines: Defines) -> None:
        common, vertex, fragment = (
            files(__package__).joinpath(f"{name}.glsl").read_text("utf-8") for name in ("common", "vertex", "fragment")
        )
        defines = (*defines, f"MAX_INSTANCES {MAX_INSTANCES}")
        header = "#version 330\n" + "".join(f"#define {define}\n" for define in defines) + common
        self.linked = context.program(vertex_shader=header + vertex, fragment_shader=header + fragment)
        self.members: dict[str, Any] = {name: self.linked[name] for name in self.linked}
        self.pass_uniforms: object = None  # the dictionary of pass uniforms that was last written to it
        for unit, name in enumerate(SAMPLERS):
            if name in self.members:
                self.members[name].value = unit

    def write(self, name: str, value: object) -> None:
        """Sets a uniform, unless this variant does not use it."""
        if uniform := self.members.get(name):
            uniform.write(value)


def defines_for(mesh: Mesh, variant: Variant, settings: RenderSettings) -> Defines:
    """Chooses the shader variant that draws a mesh in a pass."""
    material, shader_pass = mesh.material, variant.shader_pass
    has_alpha = material.alpha_mode != "OPAQUE" or material.transmission > 0
    is_color_pass = shader_pass in (ShaderPass.COLOR, ShaderPass.COLOR_BEHIND_PEOPLE)
    if not is_color_pass and not (shader_pass is ShaderPass.SHADOW_CASTER and has_alpha):
        return (shader_pass.value, "MOVING") if variant.is_moving else (shader_pass.value,)
    is_lit = is_color_pass and not (variant.unlit or material.unlit)
    wanted = [name for name in (MAPS if is_lit else MAPS[:1]) if mesh.uvs is not None and getattr(material, name)]
    if not settings.uses_detail_maps:
        wanted = [name for name in wanted if name not in ("normal_map", "occlusion_map")]
    if mesh.tangents is None and "normal_map" in wanted:
        wanted.remove("normal_map")
    maps = {name: f"v_{name}_uv" if name in mesh.map_uvs else "v_uv" for name in wanted}
    is_uniform = maps.keys() <= {"texture", "emissive_map"} and not (material.double_sided or material.transmission)
    is_dense = len(mesh.indices) >= settings.min_vertex_lit_triangles
    is_glossy = material.roughness < MATT_ROUGHNESS or material.metallic > 0 or "metallic_roughness_map" in maps
    defines = {
        "VERTEX_COLORS": mesh.colors is not None,
        "MASKED": material.alpha_mode == "MASK",
        "BLENDED": material.alpha_mode == "BLEND",
        "ADDITIVE": material.is_additive,
        "BLACK_IS_CLEAR": material.is_black_clear and not material.is_additive,
        "POINTS": is_color_pass and mesh.indices.shape[1] == 1,
        "MOVING": variant.is_moving,
        "DEFORMING": variant.is_moving and mesh.rest is not None,
        "IN_SHADOW": is_lit and variant.in_shadow,
        "GLASS": material.transmission > 0,
        "LIT": is_lit,
        "UNSHADED": is_lit and not material.is_shaded,
        "LIT_BY_VERTEX": is_lit and is_uniform and is_dense and material.roughness >= MIN_VERTEX_LIT_ROUGHNESS,
        "DOUBLE_SIDED": is_lit and material.double_sided,
        "GLOSSY": is_lit and (is_glossy or material.transmission > 0),
        "EMITS_LIGHT": is_lit and any(material.emissive),
        "PACKED_OCCLUSION": "occlusion_map" in maps
        and material.occlusion_map is material.metallic_roughness_map
        and maps["occlusion_map"] == maps["metallic_roughness_map"] == "v_uv",
    }
    enabled = (name for name, is_on in defines.items() if is_on)
    return (shader_pass.value, *enabled, *(f"{name.upper()} {varying}" for name, varying in maps.items()))
