"""How glTF materials are shaded: texture transforms, wrapping, linear light and each kind of map."""

import math

import numpy as np
import pytest

from nreal_observer.bridge.graphics.light import Light
from nreal_observer.bridge.graphics.renderer import Environment
from nreal_observer.bridge.models.model import Item, matrix_of
from nreal_observer.bridge.scene.styles import LightStyle
from nreal_observer.calibration.geometry.pose import Pose
from support.drawing import SMALL_LENS, TWO_METRES_BACK, load_at_rest
from support.gltf import SQUARE_UVS, Gltf

RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)
QUADRANTS = [[RED, GREEN], [BLUE, YELLOW]]
UNLIT = {"extensions": {"KHR_materials_unlit": {}}}
MATT = {"pbrMetallicRoughness": {"metallicFactor": 0}}


@pytest.fixture
def gltf():
    return Gltf()


@pytest.fixture
def render_square(renderer, gltf, tmp_path):
    def render_square(material, background=0, light=None, scale=1, **more):
        gltf.json.pop("nodes", None)
        gltf.square(material, **more)
        model, warnings = load_at_rest(gltf.write(tmp_path / "a.gltf"))
        assert warnings == []
        picture, environment = (
            np.full((200, 200, 3), background, np.uint8),
            Environment(Light(LightStyle(**light or {}))),
        )
        items = [Item(model, matrix_of(Pose(), scale))]
        renderer.render(items, SMALL_LENS, TWO_METRES_BACK, environment).blend_onto(picture)
        return picture.astype(int)

    return render_square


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
def test_a_texture_transform_offsets_scales_and_rotates(render_square, gltf, transform, expected):
    assert (
        quadrants(
            render_square(coloured(gltf.texture(QUADRANTS) | {"extensions": {"KHR_texture_transform": transform}}))
        )
        == expected
    )


@pytest.mark.parametrize(("wrap", "row"), [(10497, [RED, GREEN]), (33071, [GREEN, GREEN]), (33648, [GREEN, RED])])
def test_a_texture_repeats_clamps_or_mirrors(render_square, gltf, wrap, row):
    moved = {"extensions": {"KHR_texture_transform": {"offset": [1, 0]}}}
    assert quadrants(render_square(coloured(gltf.texture(QUADRANTS, wrapS=wrap) | moved)))[0] == row


def test_an_emissive_map_glows_in_the_dark_by_its_own_coordinates(render_square, gltf):
    glow = {"emissiveFactor": [1, 1, 1], "emissiveTexture": gltf.texture(QUADRANTS) | {"texCoord": 1}}
    glow["pbrMetallicRoughness"] = {"baseColorTexture": gltf.texture(QUADRANTS)}
    mirrored = gltf.accessor([(1 - u, v) for u, v in SQUARE_UVS])
    picture = render_square(glow, light={"brightness": 0}, TEXCOORD_1=mirrored)
    assert quadrants(picture) == [[GREEN, RED], [YELLOW, BLUE]]


def test_colours_pass_through_linear_light_unchanged(render_square, gltf):
    levels = np.arange(0, 256, 5)[:50]
    ramp = gltf.texture(np.tile(levels[None, :, None], (1, 1, 3)), zoom=2)
    picture = render_square({"emissiveFactor": [1, 1, 1], "emissiveTexture": ramp}, light={"brightness": 0})
    assert picture[100, 50:150:2, 0] == pytest.approx(levels, abs=2)


def test_light_adds_up_in_linear_light(render_square):
    dim, bright = (render_square(MATT, light={"brightness": level})[100, 100, 0] / 255 for level in (0.5, 1))
    assert ((bright + 0.055) / (dim + 0.055)) ** 2.4 == pytest.approx(2, rel=0.03)


def test_vertex_colours_are_linear(render_square, gltf):
    grey = gltf.accessor([(55, 55, 55, 255)] * 4, "u1", normalized=True)  # 21.6% of white is sRGB's 128
    assert render_square(UNLIT, COLOR_0=grey)[100, 100].tolist() == [128] * 3


@pytest.mark.parametrize("has_tangents", [False, True])
@pytest.mark.parametrize("mirror", [1, -1])
def test_a_normal_map_leans_right_by_red_and_up_by_green(render_square, gltf, has_tangents, mirror):
    leaning = [[(218, 128, 218), (38, 128, 218)], [(128, 218, 218), (128, 38, 218)]]  # right, left; up, down
    more = {"TANGENT": gltf.accessor([(1, 0, 0, 1)] * 4)} if has_tangents else {}
    material, light = MATT | {"normalTexture": gltf.texture(leaning)}, {"direction": (mirror, 1, 0.5)}
    picture = render_square(material, light=light, scale=(mirror, 1, 1), **more)[:, ::mirror]
    (right, left), (up, down) = np.array(quadrants(picture))[..., 0]
    assert right > left + 40
    assert up > down + 40


def test_an_occlusion_map_darkens_the_ambient_light_but_not_the_key_light(render_square, gltf):
    material = MATT | {"occlusionTexture": gltf.texture([[(0, 255, 255), (255, 0, 0)]])}
    shut, clear = render_square(material, light={"direction": (0, 1, -1)})[100, [75, 125], 0]
    assert (shut, clear > 120) == (0, True)
    assert render_square(material, light={"direction": (0, 1, 1)})[100, 75, 0] > 150


def test_a_metallic_roughness_map_has_roughness_in_green_and_metalness_in_blue(render_square, gltf):
    def of(**surface):
        material = {"pbrMetallicRoughness": {"baseColorFactor": [0.9, 0.5, 0.1, 1], **surface}}
        return np.array(quadrants(render_square(material)))

    mapped = of(metallicRoughnessTexture=gltf.texture([[(0, 51, 0), (0, 51, 255)], [(0, 204, 0), (0, 204, 255)]]))
    for row, roughness in enumerate((0.2, 0.8)):
        for metallic in (0, 1):
            plain = of(roughnessFactor=roughness, metallicFactor=metallic)
            assert mapped[row, metallic] == pytest.approx(plain[row, metallic], abs=1)
    assert np.abs(mapped[0, 0] - mapped[0, 1]).max() > 20


@pytest.mark.parametrize("mode", ["BLEND", "MASK"])
@pytest.mark.parametrize("scale", [1, 0.1])
def test_transparent_texels_leave_no_fringe(render_square, gltf, mode, scale):
    white, nothing = (255, 255, 255, 255), (0, 0, 0, 0)
    material = coloured(gltf.texture([[white, nothing, white] * 3] * 3, zoom=3)) | {"alphaMode": mode}
    assert render_square(material, background=255, scale=scale).min() >= 253
    assert render_square(material, scale=scale).max() > 150


def glass(color=(1, 1, 1), volume=None, surface=None, **transmission):
    extensions = {"KHR_materials_transmission": {"transmissionFactor": 1} | transmission}
    surface = {"baseColorFactor": [*color, 1], "metallicFactor": 0, "roughnessFactor": 0} | (surface or {})
    return {"pbrMetallicRoughness": surface, "extensions": extensions | {"KHR_materials_volume": volume or {}}}


def contrast_through(render_square, material):
    """Returns the share of the background's contrast that is left in each quadrant."""
    dark, pale = (np.array(quadrants(render_square(material, background=level)))[..., 1] for level in (0, 200))
    return (pale - dark) / 200


def test_glass_lets_the_picture_through_unless_it_is_metal_or_its_map_is_dark(render_square, gltf):
    assert contrast_through(render_square, glass()) == pytest.approx(0.96 ** (1 / 2.2), abs=0.02)
    assert not contrast_through(render_square, glass(surface={"metallicFactor": 1})).any()
    mapped = contrast_through(render_square, glass(transmissionTexture=gltf.texture(QUADRANTS)))
    assert mapped.round(1).tolist() == [[1, 0], [0, 1]]  # red and yellow have red in them


def test_glass_is_tinted_by_its_colour_and_by_its_volume(render_square):
    tinted = render_square(glass((1, 0.25, 0.25)), background=150)[100, 100]
    assert tinted == pytest.approx([150, 78, 78], abs=10)  # a quarter of the light of sRGB's 150 is 78
    volume = {"thicknessFactor": 0.2, "attenuationDistance": 0.1, "attenuationColor": [1, 0.5, 0.5]}
    assert render_square(glass(volume=volume), background=150)[100, 100] == pytest.approx(tinted, abs=1)
