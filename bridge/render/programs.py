"""Shader programs, each with only what one material needs for one job."""

from enum import Enum
from importlib.resources import files
from typing import Any

import moderngl

from nreal_observer.bridge.render.model import MAPS, Mesh
from nreal_observer.bridge.render.quality import Effort

SAMPLERS = ("base_texture", *MAPS[1:], "wearers", "shadow_map")  # in the order of their texture units
MATT_FROM, SHARP_BELOW = 0.9, 0.35  # roughness

Switches = tuple[str, ...]


class Job(Enum):
    COLOURS = "COLOURS"
    BEHIND_WEARERS = "BEHIND_WEARERS"  # colours, where a wearer may hide them
    HIDES = "HIDES"  # real furniture
    CASTS = "CASTS"  # content, seen from the light
    STOPS_LIGHT = "STOPS_LIGHT"  # real furniture, seen from the light
    CATCHES = "CATCHES"  # the shadow on a real surface


class Program:
    def __init__(self, context: moderngl.Context, switches: Switches) -> None:
        common, vertex, fragment = (
            files(__package__).joinpath(f"{name}.glsl").read_text("utf-8") for name in ("common", "vertex", "fragment")
        )
        head = "#version 330\n" + "".join(f"#define {switch}\n" for switch in switches) + common
        self.linked = context.program(vertex_shader=head + vertex, fragment_shader=head + fragment)
        self.members: dict[str, Any] = {name: self.linked[name] for name in self.linked}
        self.shared: object = None  # the uniforms of a whole pass that it was last given
        for unit, name in enumerate(SAMPLERS):
            if name in self.members:
                self.members[name].value = unit

    def write(self, name: str, value: object) -> None:
        if uniform := self.members.get(name):
            uniform.write(value)


def switches_for(mesh: Mesh, job: Job, unlit: bool, effort: Effort) -> Switches:
    material = mesh.material
    has_alpha, shows = material.alpha_mode != "OPAQUE", job in (Job.COLOURS, Job.BEHIND_WEARERS)
    if not shows and not (job is Job.CASTS and has_alpha):
        return (job.value,)
    is_lit = shows and not (unlit or material.unlit)
    wanted = [name for name in (MAPS if is_lit else MAPS[:1]) if mesh.uvs is not None and getattr(material, name)]
    if not effort.detail_maps:
        wanted = [name for name in wanted if name not in ("normal_map", "occlusion_map")]
    if mesh.tangents is None and "normal_map" in wanted:
        wanted.remove("normal_map")
    maps = {name: f"{name}_texel" if name in mesh.own_uvs else "texel" for name in wanted}
    is_even = maps.keys() <= {"texture", "emissive_map"} and not material.double_sided
    is_fine = len(mesh.triangles) >= effort.lit_by_vertex_from
    switches = {
        "PAINTED": mesh.colors is not None,
        "MASKED": material.alpha_mode == "MASK",
        "BLENDED": material.alpha_mode == "BLEND",
        "LIT": is_lit,
        "LIT_BY_VERTEX": is_lit and is_even and is_fine and material.roughness >= SHARP_BELOW,
        "DOUBLE_SIDED": is_lit and material.double_sided,
        "GLOSSY": is_lit and (material.roughness < MATT_FROM or material.metallic > 0 or "surface_map" in maps),
        "GLOWING": is_lit and any(material.emissive),
        "OCCLUSION_IN_SURFACE_MAP": "occlusion_map" in maps
        and material.occlusion_map is material.surface_map
        and maps["occlusion_map"] == maps["surface_map"] == "texel",
    }
    named = (name for name, is_on in switches.items() if is_on)
    return (job.value, *named, *(f"{name.upper()} {texel}" for name, texel in maps.items()))
