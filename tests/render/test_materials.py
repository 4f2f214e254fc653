import math

import numpy as np
import pytest

from nreal_observer.bridge.render.gltf.loader import load_gltf
from nreal_observer.bridge.render.light import Light
from nreal_observer.bridge.render.model import Item, matrix_of
from nreal_observer.bridge.render.renderer import Setting
from nreal_observer.bridge.scene_styles import LightStyle
from nreal_observer.calibration.pose import Pose
from support.drawing import SMALL_LENS, TWO_METRES_BACK
from support.gltf import SQUARE_UVS, Gltf

RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)
QUADRANTS = [[RED, GREEN], [BLUE, YELLOW]]
UNLIT = {"extensions": {"KHR_materials_unlit": {}}}
MATT = {"pbrMetallicRoughness": {"metallicFactor": 0}}


@pytest.fixture
def gltf():
    return Gltf()


@pytest.fixture
def seen(renderer, gltf, tmp_path):
    def seen(material, background=0, light=None, scale=1, **more):
        gltf.json.pop("nodes", None)
        gltf.square(material, **more)
        model, warnings = load_gltf(gltf.write(tmp_path / "a.gltf"))
        assert warnings == []
        picture, setting = np.full((200, 200, 3), background, np.uint8), Setting(Light(LightStyle(**light or {})))
        items = [Item(model, matrix_of(Pose(), scale))]
        renderer.render(items, SMALL_LENS, TWO_METRES_BACK, setting).blend_onto(picture)
        return picture.astype(int)

    return seen


def quadrants(picture):
    return [[tuple(picture[row, column]) for column in (75, 125)] for row in (75, 125)]


def coloured(texture):
    return {"pbrMetallicRoughness": {"baseColorTexture": texture}} | UNLIT


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ({"offset": [0.5, 0]}, [[GREEN, RED], [YELLOW, BLUE]]),
        ({"scale": [0.5, 0.5]}, [[RED, RED], [RED, RED]]),
        # By the extension's matrix, (u, v) becomes (v, -u): the top left, (1/4, 1/4), reads (1/4, 3/4).
        ({"rotation": math.pi / 2}, [[BLUE, RED], [YELLOW, GREEN]]),
    ],
)
def test_texture_transforms(seen, gltf, transform, expected):
    assert (
        quadrants(seen(coloured(gltf.texture(QUADRANTS) | {"extensions": {"KHR_texture_transform": transform}})))
        == expected
    )


@pytest.mark.parametrize(("wrap", "row"), [(10497, [RED, GREEN]), (33071, [GREEN, GREEN]), (33648, [GREEN, RED])])
def test_a_texture_repeats_clamps_or_mirrors(seen, gltf, wrap, row):
    moved = {"extensions": {"KHR_texture_transform": {"offset": [1, 0]}}}
    assert quadrants(seen(coloured(gltf.texture(QUADRANTS, wrapS=wrap) | moved)))[0] == row


def test_an_emissive_map_glows_in_the_dark_by_its_own_coordinates(seen, gltf):
    glow = {"emissiveFactor": [1, 1, 1], "emissiveTexture": gltf.texture(QUADRANTS) | {"texCoord": 1}}
    glow["pbrMetallicRoughness"] = {"baseColorTexture": gltf.texture(QUADRANTS)}
    mirrored = gltf.accessor([(1 - u, v) for u, v in SQUARE_UVS])
    picture = seen(glow, light={"brightness": 0}, TEXCOORD_1=mirrored)
    assert quadrants(picture) == [[GREEN, RED], [YELLOW, BLUE]]


def test_colours_pass_through_linear_light_unchanged(seen, gltf):
    levels = np.arange(0, 256, 5)[:50]
    ramp = gltf.texture(np.tile(levels[None, :, None], (1, 1, 3)), zoom=2)
    picture = seen({"emissiveFactor": [1, 1, 1], "emissiveTexture": ramp}, light={"brightness": 0})
    assert picture[100, 50:150:2, 0] == pytest.approx(levels, abs=2)


def test_light_adds_up_in_linear_light(seen):
    dim, bright = (seen(MATT, light={"brightness": level})[100, 100, 0] / 255 for level in (0.5, 1))
    assert ((bright + 0.055) / (dim + 0.055)) ** 2.4 == pytest.approx(2, rel=0.03)


def test_vertex_colours_are_linear(seen, gltf):
    grey = gltf.accessor([(55, 55, 55, 255)] * 4, "u1", normalized=True)  # 21.6% of white is sRGB's 128
    assert seen(UNLIT, COLOR_0=grey)[100, 100].tolist() == [128] * 3


@pytest.mark.parametrize("has_tangents", [False, True])
@pytest.mark.parametrize("mirror", [1, -1])
def test_a_normal_map_leans_right_by_red_and_up_by_green(seen, gltf, has_tangents, mirror):
    leaning = [[(218, 128, 218), (38, 128, 218)], [(128, 218, 218), (128, 38, 218)]]  # right, left; up, down
    more = {"TANGENT": gltf.accessor([(1, 0, 0, 1)] * 4)} if has_tangents else {}
    material, light = MATT | {"normalTexture": gltf.texture(leaning)}, {"direction": (mirror, 1, 0.5)}
    picture = seen(material, light=light, scale=(mirror, 1, 1), **more)[:, ::mirror]
    (right, left), (up, down) = np.array(quadrants(picture))[..., 0]
    assert right > left + 40
    assert up > down + 40


def test_an_occlusion_map_shuts_out_the_room_but_not_the_key_light(seen, gltf):
    material = MATT | {"occlusionTexture": gltf.texture([[(0, 255, 255), (255, 0, 0)]])}
    shut, clear = seen(material, light={"direction": (0, 1, -1)})[100, [75, 125], 0]
    assert (shut, clear > 120) == (0, True)
    assert seen(material, light={"direction": (0, 1, 1)})[100, 75, 0] > 150


def test_a_surface_map_holds_roughness_in_green_and_metal_in_blue(seen, gltf):
    def of(**surface):
        material = {"pbrMetallicRoughness": {"baseColorFactor": [0.9, 0.5, 0.1, 1], **surface}}
        return np.array(quadrants(seen(material)))

    mapped = of(metallicRoughnessTexture=gltf.texture([[(0, 51, 0), (0, 51, 255)], [(0, 204, 0), (0, 204, 255)]]))
    for row, roughness in enumerate((0.2, 0.8)):
        for metallic in (0, 1):
            plain = of(roughnessFactor=roughness, metallicFactor=metallic)
            assert mapped[row, metallic] == pytest.approx(plain[row, metallic], abs=1)
    assert np.abs(mapped[0, 0] - mapped[0, 1]).max() > 20


@pytest.mark.parametrize("mode", ["BLEND", "MASK"])
@pytest.mark.parametrize("scale", [1, 0.1])
def test_clear_texels_leave_no_fringe(seen, gltf, mode, scale):
    white, nothing = (255, 255, 255, 255), (0, 0, 0, 0)
    material = coloured(gltf.texture([[white, nothing, white] * 3] * 3, zoom=3)) | {"alphaMode": mode}
    assert seen(material, background=255, scale=scale).min() >= 253
    assert seen(material, scale=scale).max() > 150
