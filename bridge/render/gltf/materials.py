"""A glTF file's materials and textures."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nreal_observer.bridge.render.gltf.document import MALFORMED, Document, Json, finite
from nreal_observer.bridge.render.images import MAX_SIDE, UNREADABLE, TooLargeError, decode_image
from nreal_observer.bridge.render.model import Material, Texture
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens import Floats

CLAMP_TO_EDGE, MIRRORED_REPEAT, NEAREST = 33071, 33648, 9728
MAX_TEXELS = 36 << 20  # in one model; the more images it has, the smaller each may be
MAX_TEXTURES = 1000


class Placing(NamedTuple):
    uv_set: int
    matrix: Floats  # 2 by 3


class Finish(NamedTuple):
    material: Material
    placings: dict[str, Placing]  # for each of its maps


class Materials:
    def __init__(self, document: Document, warn: Callable[[str], None]) -> None:
        self._document = document
        self._warn = warn
        self._finishes: dict[int | None, Finish] = {}
        self._textures: dict[tuple[object, ...], tuple[Texture, list[int]]] = {}
        self._texels = 0
        self._side = MAX_SIDE
        while self._side > 128 and len(document.json.get("images", [])) * self._side**2 > MAX_TEXELS:
            self._side //= 2

    def finish(self, index: int | None) -> Finish:
        if index not in self._finishes:
            # glTF's default is all metal, which suits no model that has been exported without materials.
            plain = {"pbrMetallicRoughness": {"metallicFactor": 0}}
            self._finishes[index] = self._finish(plain if index is None else self._document.entry("materials", index))
        return self._finishes[index]

    def _finish(self, entry: Json) -> Finish:
        extensions = entry.get("extensions", {})
        surface = entry.get("pbrMetallicRoughness", {})
        if older := not surface and extensions.get("KHR_materials_pbrSpecularGlossiness"):
            surface = {"baseColorFactor": older.get("diffuseFactor", (1, 1, 1, 1)), "metallicFactor": 0}
            surface["baseColorTexture"] = older.get("diffuseTexture")
        references = {
            "texture": surface.get("baseColorTexture"),
            "surface_map": surface.get("metallicRoughnessTexture"),
            "normal_map": entry.get("normalTexture"),
            "occlusion_map": entry.get("occlusionTexture"),
            "emissive_map": entry.get("emissiveTexture"),
        }
        maps = {name: found for name, reference in references.items() if reference and (found := self._map(reference))}
        textures = {name: texture for name, (texture, _) in maps.items()}
        lost = {name for name, reference in references.items() if reference and name not in maps}
        strength = _number(extensions.get("KHR_materials_emissive_strength", {}), "emissiveStrength", 1, 0, 1e4)
        mode = entry.get("alphaMode")
        material = Material(
            color=tuple(finite(surface.get("baseColorFactor", (1, 1, 1, 1)), 4).clip(0, 1).tolist()),
            # Without its map, a factor would make the whole surface glow, or turn it to metal.
            emissive=tuple(finite(entry.get("emissiveFactor", (0, 0, 0)), 3) * strength * ("emissive_map" not in lost)),
            metallic=_number(surface, "metallicFactor", 1) * ("surface_map" not in lost),
            roughness=_number(surface, "roughnessFactor", 1),
            unlit="KHR_materials_unlit" in extensions,
            alpha_mode=mode if mode in ("MASK", "BLEND") else "OPAQUE",
            alpha_cutoff=_number(entry, "alphaCutoff", 0.5, 0, 2),
            double_sided=bool(entry.get("doubleSided")),
            normal_scale=_number(references["normal_map"] or {}, "scale", 1, -100, 100),
            occlusion_strength=_number(references["occlusion_map"] or {}, "strength", 1),
            texture=textures.get("texture"),
            surface_map=textures.get("surface_map"),
            normal_map=textures.get("normal_map"),
            occlusion_map=textures.get("occlusion_map"),
            emissive_map=textures.get("emissive_map"),
        )
        return Finish(material, {name: placing for name, (_, placing) in maps.items()})

    def _map(self, reference: Json) -> tuple[Texture, Placing] | None:
        index = int(reference["index"])
        try:
            texture, copies = self._texture(self._document.entry("textures", index))
        except (UserError, *MALFORMED, *UNREADABLE) as error:
            is_plain = isinstance(error, UserError | TooLargeError)
            reason = str(error) if is_plain else "it is not a PNG, JPEG or WebP that can be read."
            self._warn(f"is drawn without texture {index}: {reason}")
            return None
        # KHR_texture_transform is how exporters write a material's tiling and offset.
        transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
        angle = _number(transform, "rotation", 0, -1e6, 1e6)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        scale, offset = finite(transform.get("scale", (1, 1)), 2), finite(transform.get("offset", (0, 0)), 2)
        matrix = np.column_stack([turn * scale, offset]) / np.reshape(copies, (2, 1))
        return texture, Placing(int(transform.get("texCoord", reference.get("texCoord", 0))), matrix)

    def _texture(self, entry: Json) -> tuple[Texture, list[int]]:
        """And how many times it holds its image, across and down: one that mirrors holds the mirror image too."""
        document = self._document
        image = entry.get("extensions", {}).get("EXT_texture_webp", entry)["source"]
        sampler = document.entry("samplers", entry["sampler"]) if "sampler" in entry else {}
        wraps, smooth = (sampler.get("wrapS"), sampler.get("wrapT")), sampler.get("magFilter") != NEAREST
        name = (image, wraps, smooth)
        if name not in self._textures:
            if len(self._textures) >= MAX_TEXTURES or self._texels > 2 * MAX_TEXELS:
                raise UserError(f"the model has over {MAX_TEXTURES} textures, or they are too large. Combine some.")
            source = document.entry("images", image)
            data = document.resource(source["uri"]) if "uri" in source else document.view(source["bufferView"])
            copies = [2 if wrap == MIRRORED_REPEAT else 1 for wrap in wraps]
            rgba = decode_image(data, self._side // max(copies))
            for axis, count in zip((1, 0), copies, strict=True):
                rgba = rgba if count == 1 else np.concatenate([rgba, np.flip(rgba, axis)], axis)
            self._texels += rgba.size // 4
            repeats = (wraps[0] != CLAMP_TO_EDGE, wraps[1] != CLAMP_TO_EDGE)
            self._textures[name] = Texture(rgba, repeats, smooth), copies
        return self._textures[name]


def _number(entry: Json, key: str, default: float, low: float = 0, high: float = 1) -> float:
    return float(finite(entry.get(key, default), 1).clip(low, high)[0])
