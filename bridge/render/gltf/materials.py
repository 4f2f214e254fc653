"""A glTF file's materials and textures."""

from collections.abc import Callable

import numpy as np

from nreal_observer.bridge.render.gltf.document import Document, Json
from nreal_observer.bridge.render.images import UNREADABLE, decode_image
from nreal_observer.bridge.render.model import Material, Texture
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens import Floats

CLAMP_TO_EDGE, NEAREST = 33071, 9728


class Materials:
    def __init__(self, document: Document, warn: Callable[[str], None]) -> None:
        self._document = document
        self._warn = warn
        self._textures: dict[int, Texture | None] = {}

    def texture_reference(self, index: int | None) -> Json:
        """Which texture gives the base colour, and by which coordinates. Empty if none does."""
        return dict(self._entry(index).get("pbrMetallicRoughness", {}).get("baseColorTexture", {}))

    def material(self, index: int | None) -> Material:
        entry, reference = self._entry(index), self.texture_reference(index)
        surface = entry.get("pbrMetallicRoughness", {})
        red, green, blue, alpha = map(float, surface.get("baseColorFactor", (1, 1, 1, 1)))
        # An emissive map is not drawn, and its factor alone would make the whole surface glow.
        glow = (0, 0, 0) if "emissiveTexture" in entry else entry.get("emissiveFactor", (0, 0, 0))
        mode = entry.get("alphaMode")
        return Material(
            color=(red, green, blue, alpha),
            texture=self._texture(reference["index"]) if reference else None,
            emissive=(float(glow[0]), float(glow[1]), float(glow[2])),
            roughness=float(surface.get("roughnessFactor", 1)),
            unlit="KHR_materials_unlit" in entry.get("extensions", {}),
            alpha_mode=mode if mode in ("MASK", "BLEND") else "OPAQUE",
            alpha_cutoff=float(entry.get("alphaCutoff", 0.5)),
            double_sided=bool(entry.get("doubleSided")),
        )

    def _entry(self, index: int | None) -> Json:
        return {} if index is None else self._document.entry("materials", index)

    def _texture(self, index: int) -> Texture | None:
        if index not in self._textures:
            try:
                self._textures[index] = self._read_texture(self._document.entry("textures", index))
            except (UserError, KeyError, *UNREADABLE) as error:
                reason = str(error) if isinstance(error, UserError) else "it is not a PNG or JPEG that can be read."
                self._warn(f"is drawn without texture {index}: {reason}")
                self._textures[index] = None
        return self._textures[index]

    def _read_texture(self, entry: Json) -> Texture:
        source = self._document.entry("images", entry["source"])
        data = self._document.resource(source["uri"]) if "uri" in source else self._document.view(source["bufferView"])
        sampler = self._document.entry("samplers", entry["sampler"]) if "sampler" in entry else {}
        repeats = (sampler.get("wrapS") != CLAMP_TO_EDGE, sampler.get("wrapT") != CLAMP_TO_EDGE)
        return Texture(decode_image(data), repeats, smooth=sampler.get("magFilter") != NEAREST)


def transformed_uvs(uvs: Floats, reference: Json) -> Floats:
    """Applies KHR_texture_transform, which is how exporters write a material's tiling and offset."""
    transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
    cosine, sine = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    turned = (uvs * transform.get("scale", (1, 1))) @ np.array([[cosine, -sine], [sine, cosine]])
    return np.asarray(turned + transform.get("offset", (0, 0)))
