"""Projection, lens distortion, the built-in shapes, blending and levels of detail."""

import math

import numpy as np
import pytest

from nreal_observer.bridge.content.meshes import MeshContent
from nreal_observer.bridge.models import primitives, props
from nreal_observer.bridge.models.level_of_detail import simplified
from nreal_observer.bridge.models.model import Item, Material, Texture, linear_color, matrix_of
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.scene.styles import PRIMITIVES, HeadStyle, ObjectStyle
from nreal_observer.bridge.world.predictor import Placement
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from support.drawing import SMALL_LENS, TWO_METRES_BACK, draw
from support.footage import BARREL, Camera


def flat(shape, position=(0, 0, 0), scale=1, color="#fff", alpha=1):
    return Item(primitives.primitive(shape), matrix_of(Pose(position), scale), linear_color(color, alpha), unlit=True)


def centroid(picture):
    weights = picture[..., 0] / picture[..., 0].sum()
    return weights.sum(axis=0) @ np.arange(picture.shape[1]), weights.sum(axis=1) @ np.arange(picture.shape[0])


def draw_object(renderer, scene, key, pose):
    return draw(renderer, MeshContent(scene, print).items([Placement(key, pose)], {}, SMALL_LENS, TWO_METRES_BACK))


@pytest.mark.parametrize(
    "camera",
    [
        Camera(),
        Camera(distortion=BARREL),
        Camera(distortion=(0.2, 0.1, 0, 0)),
        Camera(distortion=(0.05, 0, 0, 0), fisheye=True),
    ],
)
def test_a_dot_lands_where_opencv_projects_it(renderer, camera):
    lens = Lens(1280, 720, 930, 925, 652, 349, "fisheye" if camera.fisheye else "pinhole", camera.distortion)
    for x, y in [(0, 0), (1.1, 0.6), (-1.15, -0.62), (0.3, -0.5)]:
        picture = draw(renderer, [flat("sphere", (x, y, 0), 0.03)], lens)
        (expected,) = camera.project([(x, -y, 2)], (np.zeros(3), np.zeros(3)))
        assert math.dist(centroid(picture), expected) < 0.15


def test_a_long_straight_edge_bends_with_the_lens(renderer):
    lens = Lens(1280, 720, 930, 925, 652, 349, "pinhole", BARREL)
    picture = draw(renderer, [flat("cube", (0, 0.65, 0), (6, 0.01, 0.001))], lens)
    points = [(x, -0.65, 2) for x in (-1.6, -0.8, 0, 1.4)]
    for column, row in Camera(distortion=BARREL).project(points, (np.zeros(3), np.zeros(3))):
        assert centroid(picture[:, [round(column)]])[1] == pytest.approx(row, abs=0.4)


@pytest.mark.parametrize(
    ("shape", "area"),
    [("sphere", math.pi / 4), ("cube", 1), ("cylinder", 1), ("cone", 0.5), ("capsule", 0.446), ("torus", 0.237)],
)
def test_each_primitive_has_its_outline_and_faces_outward(renderer, shape, area):
    far_lens = Lens(200, 200, 10_000, 10_000, 99.5, 99.5)
    picture = draw(renderer, [flat(shape)], far_lens, Pose((0, 0, 100)))
    assert picture[..., 0].sum() / 255 == pytest.approx(area * 100**2, rel=0.02)
    (mesh,) = primitives.primitive(shape)
    a, b, c = mesh.positions[mesh.indices].transpose(1, 0, 2)
    assert (np.sum(np.cross(b - a, c - a) * mesh.normals[mesh.indices[:, 0]], axis=1) > -1e-12).all()
    assert np.sum(a * np.cross(b, c)) > 0  # its signed volume


def test_every_primitive_that_a_scene_may_name_is_one_metre_across():
    for name in set(PRIMITIVES) - {"none"}:
        assert np.ptp(primitives.primitive(name)[0].positions, axis=0).max() == pytest.approx(1)


def test_edges_are_smooth_and_have_no_fringe(renderer):
    assert len(np.unique(draw(renderer, [flat("sphere")]))) >= 5
    assert draw(renderer, [flat("sphere"), flat("cube", alpha=0.5)], background=255).min() >= 254


def test_an_unlit_colour_is_exact_and_opacity_mixes_it(renderer):
    assert draw(renderer, [flat("sphere", color="#3c80f0")])[100, 100].tolist() == [0x3C, 0x80, 0xF0]
    mixed = draw(renderer, [flat("sphere", color="#f00", alpha=0.25)], background=100)
    assert mixed[100, 100].tolist() == pytest.approx((139, 75, 75), abs=1)


def test_nearer_things_cover_farther_ones_in_any_order(renderer):
    items = [
        flat("cube", (0, 0, z), 0.2, color, alpha)
        for z, color, alpha in [(1, "#f00", 0.5), (0, "#0f0", 0.5), (-1, "#00f", 1), (-2, "#fff", 1)]
    ]
    for ordered in (items, items[::-1]):
        assert draw(renderer, ordered)[100, 100].tolist() == pytest.approx((128, 64, 64), abs=2)


def test_what_is_behind_the_camera_is_culled_and_what_crosses_the_near_plane_is_clipped(renderer):
    assert not draw(renderer, [flat("sphere", (0, 0, 4))]).any()
    floor = draw(renderer, [flat("plane", (0, -0.5, 0), 20)])
    assert floor[112:].min() == 255
    assert floor[:106].max() == 0


def test_offset_and_rotation_apply_in_the_objects_own_frame(renderer):
    style = ObjectStyle(
        model="cube", scale=(0.4, 0.1, 0.01), offset=(0.5, 0, 0), rotation=(0, 0, 90), color="#fff", unlit=True
    )
    picture = draw_object(renderer, Scene(objects={"Bar": style}), "Bar", Pose(rotation=from_degrees(z=90)))
    rows, columns = np.nonzero(picture[..., 0] > 127)
    assert (columns.min(), columns.max(), rows.min(), rows.max()) == (80, 119, 45, 54)


def test_an_unlisted_object_gets_a_placeholder_with_its_name_above(renderer):
    short, long = (draw_object(renderer, Scene(), key, Pose()).any(axis=2) for key in ("A", "AVeryLongClassName"))
    assert short[100, 100]
    assert long[:94].any(axis=0).sum() > 4 * short[:94].any(axis=0).sum() > 0


def test_the_view_cone_spans_52_degrees_ahead():
    corners = np.unique(props.view_cone()[1].positions, axis=0)
    far = corners[corners[:, 2] < 0]
    assert np.degrees(np.arctan2(np.hypot(far[:, 0], far[:, 1]), -far[:, 2])) == pytest.approx([26] * 4)


def test_the_glasses_and_the_cone_are_each_drawn_only_if_the_scene_asks(renderer):
    def covered(**switches):
        looking_left = Pose(rotation=from_degrees(y=90))
        picture = draw_object(renderer, Scene(head=HeadStyle(**switches)), "Head", looking_left)
        return picture[:, :80].any(), picture[:, 103:].any()

    assert covered() == (False, False)
    assert covered(glasses=True) == (False, True)
    assert covered(cone=True) == (True, False)


def test_a_lower_level_of_detail_looks_like_the_dense_mesh_and_has_no_cracks(renderer):
    ramp = np.full((1, 256, 4), 255, np.uint8)
    ramp[..., 0] = np.arange(256)
    ball = primitives.lathe(primitives.arc(0.5, (0, 0), -90, 90, 100), 200)
    ball = ball.made_of(Material(texture=Texture(ramp, (False, False)), unlit=True))  # its seam faces the camera
    simple = simplified(ball, 100, 4)
    whole, coarse = (draw(renderer, [Item((mesh,), np.eye(4))]).astype(int) for mesh in (ball, simple))
    assert len(simple.indices) < len(ball.indices) / 4
    assert coarse[70:130, 70:130, 1].min() == 255
    assert np.abs(whole - coarse)[50:150, 50:150].mean() < 2
    assert simplified(ball, 1000, 4) is simplified(ball, 100, 0) is ball


def test_many_instances_of_a_mesh_each_have_their_own_place_colour_and_side(renderer):
    square, cells = (primitives.quad(),), [(column, row) for column in range(15) for row in range(15)]
    items = [
        Item(
            square,
            matrix_of(Pose((column / 8 - 0.875, 0.875 - row / 8, 0)), (0.1 * (-1) ** row, 0.1, 1)),  # some are mirrored
            (column % 2, row % 3 == 0, 1, 1),
            unlit=True,
        )
        for column, row in cells
    ]
    picture = draw(renderer, items)
    seen = [picture[round(12 + 12.5 * row), round(12 + 12.5 * column)].tolist() for column, row in cells]
    assert seen == [[255 * (column % 2), 255 * (row % 3 == 0), 255] for column, row in cells]
