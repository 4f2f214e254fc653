"""Shadows, occlusion by furniture and people, the matched light, and anti-aliasing."""

import math

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from support.drawing import TWO_METRES_BACK
from support.footage import BARREL
from support.gltf import write_card

BALL = '[object.Ball]\nmodel = "sphere"\nscale = 0.2\ncolor = "#f0f"\nunlit = true\n'
SLANTED = "[light]\ndirection = [-1, 2, 0.5]\nshadow = 0.6\n"  # a shadow moves by (0.5, -0.25) for each metre down
TABLE = "[[furniture]]\nposition = [0, -0.02, 0]\nsize = [1, 0.04, 1]\n"
WALL = '[object.Wall]\nmodel = "cube"\nscale = [1.6, 1.6, 0.01]\ncolor = "#f0f"\nunlit = true\nshadow = false\n'
ABOVE = Pose((0, 3, 0), from_degrees(x=-90))
WIDE = Lens(400, 300, 300, 300, 199.5, 149.5)
DISTORTED = Lens(400, 300, 300, 300, 205, 145, "pinhole", BARREL)


def from_above(point, lens=WIDE):
    x, y, z = point
    pixel, _ = cv2.projectPoints(np.array([(x, z, 3.0 - y)]), np.zeros(3), np.zeros(3), lens.matrix, lens.distortion)
    return pixel.ravel()


def darkness_of(picture):
    """Returns the shadow's darkness on a white background, leaving out the magenta content."""
    return np.where(picture[..., 0] == picture[..., 1], 1 - picture[..., 0] / 255, 0)


def centre_of(weights):
    rows, columns = np.indices(weights.shape)
    return np.average(columns, weights=weights), np.average(rows, weights=weights)


def with_people(shot, *people):
    """Replaces the matte by rectangles, each given as its area, its alpha and where it stands."""
    cutouts = [Cutout(area, np.full(area.size[::-1], alpha, np.uint8), place) for area, alpha, place in people]
    shot.matte.cutouts = lambda *_: cutouts
    return shot


@pytest.mark.parametrize("quality", Quality)
def test_half_white_over_white_stays_white(shoot, quality):
    shot = shoot(BALL.replace("#f0f", "#fff").replace("0.2", "1") + "opacity = 0.5\nshadow = false").put("Ball")
    shot.pipeline.quality = quality
    assert shot.picture(background=255).min() >= 254
    assert shot.picture()[100, 100].tolist() == pytest.approx([128] * 3, abs=1)


@pytest.mark.parametrize("lens", [WIDE, DISTORTED], ids=["plain", "distorted"])
@pytest.mark.parametrize("quality", list(Quality)[1:])
def test_a_shadow_falls_where_the_geometry_says(shoot, lens, quality):
    shot = shoot("floor = -0.25\n" + SLANTED + BALL, lens, ABOVE).put("Ball", Pose((0.3, 0.75, 0.6)))
    shot.pipeline.quality = quality
    darkness = darkness_of(shot.picture(background=255))
    error = math.dist(centre_of(darkness), from_above((0.8, -0.25, 0.35), lens))
    print(f"{error:.2f} px")
    assert error < (1 if quality >= Quality.LIVE else 3)
    if lens is WIDE and quality >= Quality.LIVE:
        ellipse = math.pi * (0.1 * 300 / 3.25) ** 2 * math.hypot(1, 2, 0.5) / 2
        assert darkness.sum() / ellipse == pytest.approx(0.6 * (1 - 1.05 / 8) ** 2, rel=0.15)


def test_a_shadow_is_softer_and_paler_the_higher_its_caster(shoot):
    def shadow(height):
        shot = shoot(SLANTED + BALL, WIDE, ABOVE).put("Ball", Pose((-0.3, height, 0)))
        return darkness_of(shot.picture(background=255))

    low, high = shadow(0.4), shadow(1.5)
    assert low.max() > 1.3 * high.max() > 0.1
    assert np.sum(high > 0.02) > 1.5 * np.sum(low > 0.02)


@pytest.mark.parametrize(
    ("text", "height"),
    [(BALL + "shadow = false", 1), (BALL, -1), ("[light]\nshadow = 0\n" + BALL, 1), ('look = "hologram"\n' + BALL, 1)],
)
def test_no_shadow_is_cast_when_switched_off_from_below_the_floor_or_by_a_hologram(shoot, text, height):
    assert not darkness_of(shoot(text, WIDE, ABOVE).put("Ball", Pose((0.5, height, 0))).picture(background=255)).any()


def test_a_table_catches_a_shadow_and_the_floor_what_misses_it(shoot):
    def shadow_from(x):
        shot = shoot("floor = -1\n" + SLANTED + TABLE + BALL, WIDE, ABOVE).put("Ball", Pose((x, 0.6, 0.3)))
        return centre_of(darkness_of(shot.picture(background=255)))

    assert math.dist(shadow_from(0), from_above((0.3, 0, 0.15))) < 1
    assert math.dist(shadow_from(0.8), from_above((1.6, -1, -0.1))) < 1


@pytest.mark.parametrize(
    "piece",
    ["size = [1, 1, 0.1]", 'model = "plane"\nsize = [1, 1]\nrotation = [90, 0, 0]', 'model = "things/screen.gltf"'],
)
def test_furniture_hides_what_is_behind_it_and_is_not_seen(shoot, tmp_path, piece):
    write_card(tmp_path / "things/screen.gltf", (1, 1, 1))
    shot = shoot(f"floor = -9\n[[furniture]]\nposition = [0.5, 0, 0]\n{piece}\n{WALL}")
    behind = shot.put("Wall", Pose((0, 0, -0.3))).picture(background=90)
    assert behind[100, 98].tolist() == [255, 0, 255]
    assert (behind[52:148, 101:] == 90).all()
    assert shot.put("Wall", Pose((0, 0, 0.3)), 1).picture(1)[100, 130].tolist() == [255, 0, 255]


def test_what_lies_flat_on_a_table_shows_whole(shoot):
    shot = shoot(TABLE + BALL.replace("sphere", "plane"), WIDE, ABOVE).put("Ball")
    assert (shot.picture(background=255)[142:158, 192:208] == (255, 0, 255)).all()


@pytest.mark.parametrize("lens", [WIDE, DISTORTED], ids=["plain", "distorted"])
@pytest.mark.parametrize("quality", [Quality.BEST, Quality.LIVE, Quality.LOWEST])
def test_the_wearer_hides_the_part_that_is_behind_them(shoot, lens, quality):
    body, sleeve = Rectangle(130, 100, 290, 140), Rectangle(130, 160, 290, 180)
    shot = with_people(shoot(WALL, lens, TWO_METRES_BACK), (body, 255, (0, 0, 0)), (sleeve, 128, (0, 0, 0)))
    shot.pipeline.quality = quality
    red = shot.put("Wall", Pose(rotation=from_degrees(y=35))).picture()[..., 0]  # its right side is behind
    assert red[120, 135:190].min() == red[170, 150] == red[150, 250] == 255
    assert red[120, 220:280].max() == 0
    assert red[170, 250] == pytest.approx(127, abs=2)
    assert red[90:150, 250].sum() / 255 == pytest.approx(20, abs=1.5)
    assert len(np.unique(red[120, 190:220])) > 5  # it fades as it passes through


def test_each_wearer_has_their_own_depth(shoot):
    near, far = (Rectangle(40, 50, 80, 150), 255, (0, 0, 0.5)), (Rectangle(120, 50, 160, 150), 255, (0, 0, -0.5))
    assert with_people(shoot(WALL), far, near).put("Wall").picture()[100, [60, 100, 140], 0].tolist() == [0, 255, 255]


def test_a_shadow_on_the_floor_does_not_darken_the_wearer(shoot):
    shot = shoot(SLANTED + BALL, WIDE, Pose((0, 1, 2), from_degrees(x=-25))).put("Ball", Pose((-0.3, 0.6, 0)))
    column = round(centre_of(whole := darkness_of(shot.picture(background=255)))[0])
    cut = darkness_of(with_people(shot, (Rectangle(column, 0, 400, 300), 255, (0, 1, 1))).picture(background=255))
    assert whole[:, column:].max() > 0.3
    assert not cut[:, column:].any()
    assert (cut[:, :column] == whole[:, :column]).all()


def test_the_body_shape_hides_a_ball_only_when_it_is_behind(shoot):
    shot = shoot("floor = -1\n[head]\nglasses = false\ncone = false\n" + BALL).put("head", Pose((0, 0.6, 0)))
    for t, (x, z, is_seen) in enumerate([(0, 0.6, True), (0.6, 0, True), (0, -0.6, False), (-0.6, 0, True)]):
        picture = shot.put("Ball", Pose((x, 0, z)), t).picture(t)
        assert (picture[..., 0] > 127).any() == is_seen


def test_the_editors_layers_add_up_to_the_picture(shoot):
    glass = '[object.Glass]\nmodel = "torus"\nopacity = 0.6\n'
    plate = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    for look in ("solid", "hologram"):
        shot = shoot(f'look = "{look}"\n' + SLANTED + BALL + glass, DISTORTED, ABOVE)
        with_people(shot, (Rectangle(150, 100, 200, 200), 200, (0, 1, -0.2)))
        drawing = shot.put("Ball", Pose((1, 0.5, 0.8))).put("Glass", Pose((0, 0.3, 0))).drawing(0, plate)
        rgba, picture = drawing.content_rgba().astype(float), plate.copy()
        drawing.blend_onto(picture)
        assert np.abs((plate * (1 - rgba[..., 3:] / 255) + rgba[..., :3]).clip(0, 255) - picture).max() <= 1
        assert drawing.matte().sum() == 200 * 50 * 100
        assert rgba[..., :3].any()
        assert rgba[..., 3].any() == (look == "solid")


def test_a_hologram_only_adds_light(shoot):
    picture = shoot('look = "Hologram"\n' + BALL.replace("#f0f", "#004080")).put("Ball").picture(background=100)
    assert picture[100, 100].tolist() == [100, 164, 228]


def test_the_light_follows_the_pictures_brightness_and_colour(shoot):
    def lit(room, more=""):
        shot = shoot(more + '[object.Ball]\nmodel = "sphere"\ncolor = "#ccc"').put("Ball")
        return shot.picture(background=room)[100, 100].astype(int)

    usual, dim, warm = lit(150), lit(45), lit((170, 140, 100))
    assert np.ptp(usual) <= 1
    assert dim[0] < 0.65 * usual[0]
    assert warm[0] > warm[2] + 30
    assert (lit(45, "[light]\nmatch = false\n") == lit((170, 140, 100), "[light]\nmatch = false\n")).all()


def test_the_light_does_not_flicker_with_one_picture(shoot):
    shot = shoot('[object.Ball]\nmodel = "sphere"\ncolor = "#ccc"').put("Ball")
    before, during = shot.picture(0, 150), shot.picture(1 / 30, 20)
    assert 0 < int(before[100, 100, 0]) - during[100, 100, 0] < 8


def test_content_and_shadow_fade_with_the_tracking(shoot):
    shot = shoot(SLANTED + BALL, WIDE, ABOVE).put("Ball", Pose((0, 1, 0)))
    whole = shot.drawing().content_rgba()
    shot.located = type(shot.located)(ABOVE, WIDE, 0, 4, 0.5)
    assert np.abs(shot.drawing().content_rgba() - whole / 2).max() <= 1


def test_scattered_things_are_drawn_in_small_tiles(shoot):
    shot = shoot(BALL + BALL.replace("Ball", "Far"), Lens.centred(1280, 720, 600), TWO_METRES_BACK)
    drawing = shot.put("Ball", Pose((-1.8, 1, 0))).put("Far", Pose((1.8, -1, 0))).drawing()
    assert sum(layer.rgba[..., 0].size for layer in drawing.layers) < 0.03 * 1280 * 720
    assert drawing.area.size > (1100, 600)


@pytest.mark.parametrize("quality", [Quality.BEST, Quality.LIVE])
def test_antialiased_edges_are_near_the_true_coverage(shoot, quality):
    shot = shoot(WALL.replace("0.01", "0.00001"), Lens.centred(400, 400, 400), TWO_METRES_BACK)
    shot.pipeline.quality = quality
    drawn = shot.put("Wall", Pose(rotation=from_degrees(z=12))).picture()[..., 0] / 255
    y, x = (np.mgrid[:1600, :1600] + 0.5) / 800 - 1
    cosine, sine = math.cos(math.radians(12)), math.sin(math.radians(12))
    inside = np.maximum(np.abs(x * cosine - y * sine), np.abs(x * sine + y * cosine)) < 0.8
    truth = inside.reshape(400, 4, 400, 4).mean(axis=(1, 3))
    edge = (truth > 0) & (truth < 1)
    errors = [np.sqrt(np.mean((picture - truth)[edge] ** 2)) for picture in (drawn, truth.round())]
    print(f"{quality.name}: {errors[0]:.3f} RMS, against {errors[1]:.3f} with no anti-aliasing")
    assert errors[0] < errors[1] / 2.5
