"""Reads a glTF file's materials and textures."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nreal_observer.bridge.models.gltf.document import MALFORMED, Document, Json, finite
from nreal_observer.bridge.models.images import MAX_SIDE, UNREADABLE, TooLargeError, decode_model_image
from nreal_observer.bridge.models.model import Material, Texture
from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.pose import Vector

CLAMP_TO_EDGE, MIRRORED_REPEAT, NEAREST = 33071, 33648, 9728
MAX_TEXELS = 36 << 20  # in one model; the more images it has, the smaller each may be
MAX_TEXTURES = 1000
IMAGE_EXTENSIONS = ("EXT_texture_webp", "EXT_texture_avif", "KHR_texture_basisu")


class UvTransform(NamedTuple):
    """Which of a primitive's UV sets a map uses, and the affine transform to apply to it."""

    uv_set: int
    matrix: Floats  # 2 by 3


class GltfMaterial(NamedTuple):
    """A material, with the UV transform of each of its maps."""

    material: Material
    uv_transforms: dict[str, UvTransform]  # by the map's name


class MaterialReader:
    """Reads each material and texture of a file once. A texture that cannot be read is warned of and left out."""

    def __init__(self, document: Document, warn: Callable[[str], None]) -> None:
        self._document = document
        self._warn = warn
        self._materials: dict[int | None, GltfMaterial] = {}
        self._textures: dict[tuple[object, ...], tuple[Texture, list[int]]] = {}
        self._texels = 0
        self._max_side = MAX_SIDE
        while self._max_side > 128 and len(document.json.get("images", [])) * self._max_side**2 > MAX_TEXELS:
            self._max_side //= 2

    def material(self, index: int | None) -> GltfMaterial:
        """Returns a material by its index, or the default material for None."""
        if index not in self._materials:
            # The default in glTF is fully metallic, which suits no model that was exported without materials.
            plain = {"pbrMetallicRoughness": {"metallicFactor": 0}}
            self._materials[index] = self._read_material(
                plain if index is None else self._document.entry("materials", index)
            )
        return self._materials[index]

    def _read_material(self, entry: Json) -> GltfMaterial:
        extensions = entry.get("extensions", {})
        pbr = entry.get("pbrMetallicRoughness", {})
        if specular_glossiness := not pbr and extensions.get("KHR_materials_pbrSpecularGlossiness"):
            pbr = {"baseColorFactor": specular_glossiness.get("diffuseFactor", (1, 1, 1, 1)), "metallicFactor": 0}
            pbr["baseColorTexture"] = specular_glossiness.get("diffuseTexture")
        glass = extensions.get("KHR_materials_transmission", {})
        references = {
            "texture": pbr.get("baseColorTexture"),
            "metallic_roughness_map": pbr.get("metallicRoughnessTexture"),
            "normal_map": entry.get("normalTexture"),
            "occlusion_map": entry.get("occlusionTexture"),
            "emissive_map": entry.get("emissiveTexture"),
            "transmission_map": glass.get("transmissionTexture"),
        }
        maps = {
            name: found for name, reference in references.items() if reference and (found := self._read_map(reference))
        }
        textures = {name: texture for name, (texture, _) in maps.items()}
        unreadable = {name for name, reference in references.items() if reference and name not in maps}
        strength = _number(extensions.get("KHR_materials_emissive_strength", {}), "emissiveStrength", 1, 0, 1e4)
        mode = entry.get("alphaMode")
        material = Material(
            color=tuple(finite(pbr.get("baseColorFactor", (1, 1, 1, 1)), 4).clip(0, 1).tolist()),
            # Without its map, a factor would make the whole surface glow, or turn it to metal.
            emissive=tuple(
                finite(entry.get("emissiveFactor", (0, 0, 0)), 3) * strength * ("emissive_map" not in unreadable)
            ),
            metallic=_number(pbr, "metallicFactor", 1) * ("metallic_roughness_map" not in unreadable),
            roughness=_number(pbr, "roughnessFactor", 1),
            unlit="KHR_materials_unlit" in extensions,
            alpha_mode=mode if mode in ("MASK", "BLEND") else "OPAQUE",
            alpha_cutoff=_number(entry, "alphaCutoff", 0.5, 0, 2),
            double_sided=bool(entry.get("doubleSided")),
            normal_scale=_number(references["normal_map"] or {}, "scale", 1, -100, 100),
            occlusion_strength=_number(references["occlusion_map"] or {}, "strength", 1),
            is_additive=False,
            is_black_clear=False,
            is_shaded=True,
            # An index of 0 stands for an infinite one.
            ior=max(_number(extensions.get("KHR_materials_ior", {}), "ior", 1.5, 0, 1e3) or 1e3, 1),
            transmission=_number(glass, "transmissionFactor", 0) * ("KHR_materials_unlit" not in extensions),
            transmittance=_transmittance(extensions.get("KHR_materials_volume", {})),
            **textures,
        )
        return GltfMaterial(material, {name: transform for name, (_, transform) in maps.items()})

    def _read_map(self, reference: Json) -> tuple[Texture, UvTransform] | None:
        index = int(reference["index"])
        try:
            texture, copies = self._first_readable(self._document.entry("textures", index))
        except (UserError, *MALFORMED, *UNREADABLE) as error:
            has_own_message = isinstance(error, UserError | TooLargeError)
            reason = str(error) if has_own_message else "it is not a PNG, JPEG, WebP, AVIF or KTX2 that can be read."
            self._warn(f"is drawn without texture {index}: {reason}")
            return None
        # KHR_texture_transform is how exporters write a material's tiling and offset.
        transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
        angle = _number(transform, "rotation", 0, -1e6, 1e6)
        rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        scale, offset = finite(transform.get("scale", (1, 1)), 2), finite(transform.get("offset", (0, 0)), 2)
        matrix = np.column_stack([rotation * scale, offset]) / np.reshape(copies, (2, 1))
        return texture, UvTransform(int(transform.get("texCoord", reference.get("texCoord", 0))), matrix)

    def _first_readable(self, entry: Json) -> tuple[Texture, list[int]]:
        """Reads a texture from the image that an extension names, or else from its fallback."""
        offers = [*(entry.get("extensions", {}).get(name, {}) for name in IMAGE_EXTENSIONS), entry]
        *preferred, last = (offer["source"] for offer in offers if "source" in offer)
        for image in preferred:
            with suppress(UserError, *UNREADABLE):
                return self._texture(entry, image)
        return self._texture(entry, last)

    def _texture(self, entry: Json, image: int) -> tuple[Texture, list[int]]:
        """Returns a texture, and how many copies of its image it holds along u and v.

        Mirrored repeat is done by adding the mirror image to the texture.
        """
        document = self._document
        sampler = document.entry("samplers", entry["sampler"]) if "sampler" in entry else {}
        wraps, smooth = (sampler.get("wrapS"), sampler.get("wrapT")), sampler.get("magFilter") != NEAREST
        name = (image, wraps, smooth)
        if name not in self._textures:
            if len(self._textures) >= MAX_TEXTURES or self._texels > 2 * MAX_TEXELS:
                raise UserError(f"the model has over {MAX_TEXTURES} textures, or they are too large. Combine some.")
            source = document.entry("images", image)
            data = document.resource(source["uri"]) if "uri" in source else document.buffer_view(source["bufferView"])
            copies = [2 if wrap == MIRRORED_REPEAT else 1 for wrap in wraps]
            rgba = decode_model_image(data, self._max_side // max(copies))
            for axis, count in zip((1, 0), copies, strict=True):
                rgba = rgba if count == 1 else np.concatenate([rgba, np.flip(rgba, axis)], axis)
            self._texels += rgba.size // 4
            repeats = (wraps[0] != CLAMP_TO_EDGE, wraps[1] != CLAMP_TO_EDGE)
            self._textures[name] = Texture(rgba, repeats, smooth), copies
        return self._textures[name]


def _transmittance(volume: Json) -> Vector:
    """Returns the light that is left after the volume's thickness, by the Beer-Lambert law."""
    lengths = _number(volume, "thicknessFactor", 0, 0, 1e9) / _number(volume, "attenuationDistance", 1e20, 1e-9, 1e20)
    red, green, blue = (finite(volume.get("attenuationColor", (1, 1, 1)), 3).clip(1e-4, 1) ** lengths).tolist()
    return red, green, blue


def _number(entry: Json, key: str, default: float, low: float = 0, high: float = 1) -> float:
    return float(finite(entry.get(key, default), 1).clip(low, high)[0])
