"""How an app's layers are blended, moved, hidden and replaced by meshes. They come through the real decoder."""

import math

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.look.camera_look import CameraLook
from nreal_observer.bridge.look.grain import Grain, Noise
from nreal_observer.bridge.scene.reader import Scene, read_scene
from nreal_observer.bridge.studio.view_requests import request_for
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.geometry.axes import camera_from_opencv
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from nreal_observer.calibration.markers.board import default_anchor
from nreal_observer.devices.app_view.decoder import LayerDecoder
from nreal_observer.devices.app_view.layers import EncodedPicture, Frustum, LayerFlags, LayerHeader, LayerHistory
from nreal_observer.devices.media.frames import CameraFrame
from nreal_observer.devices.simulator.app_picture import Ball, draw_packed
from support.drawing import TWO_METRES_BACK, Shoot, edge_of, ns
from support.footage import BARREL, Camera, floor_picture, view_from
from support.packed_frames import as_h264, as_jpeg, packed
from support.takes import MAGENTA
from support.video import centre_of

LENS, FRUSTUM = Lens(256, 256, 256, 256, 127.5, 127.5), Frustum(0.5, 0.5, 0.5, 0.5)
LEFT, RIGHT, MIDDLE = np.s_[96:160, 32:96], np.s_[96:160, 160:224], np.s_[96:160, 96:160]
RED = (255, 0, 0, 255)


class AppShoot(Shoot):
    """A camera 2 m from the anchor, and an app whose head is far behind it unless the test moves it."""

    def __init__(self, scene=None, lens=LENS, camera=TWO_METRES_BACK, anchor=None):
        super().__init__(scene or Scene(), lens, camera, anchor=anchor)
        self.histories.append(LayerHistory(1, "glasses", "app view"))
        self.decoder, self.people = LayerDecoder("app view"), []
        self.matte.cutouts = lambda *_: self.people
        self.put("head", Pose((0, 0, 9)))

    def send(self, picture, t=0, pose=TWO_METRES_BACK, frustum=FRUSTUM, flags=0, codec="h264"):
        data = as_jpeg(picture) if codec == "mjpeg" else next(as_h264([picture]))
        self.decoder.add(LayerHeader(1, 0, ns(t), pose, frustum, flags, ns(t)))
        (layer,) = self.decoder.add(EncodedPicture(0, codec, data, True))
        self.histories[0].add(layer)
        return self

    def over(self, background, t=0):
        lens = self.located.lens
        frame = CameraFrame(np.full((lens.height, lens.width, 3), background, np.uint8), ns(t))
        self.put("head", self.world.objects[1].history.in_force(ns(t)).pose, t)
        return self.pipeline.composite(self.pipeline.locate(1, frame, ns(t))).rgb


def patches(*parts):
    """Packs squares, each given as its area, its premultiplied colour and its depth."""
    rgba, depth = np.zeros((256, 256, 4), np.uint8), np.zeros((256, 256))
    for area, colour, metres in parts:
        rgba[area], depth[area] = colour, metres
    return packed(1, rgba, depth)


def person_at(z):
    return Cutout(Rectangle(0, 0, 256, 256), np.full((256, 256), 255, np.uint8), (0, 0, z))


@pytest.mark.parametrize("codec", ["h264", "mjpeg"])
@pytest.mark.parametrize(("level", "flags"), [(128, 0), (188, LayerFlags.LINEAR)], ids=["gamma", "linear"])
def test_half_white_over_white_stays_white_and_over_black_is_what_the_app_drew(codec, level, flags):
    shoot = AppShoot().send(patches((MIDDLE, (level, level, level, 128), 0)), flags=flags, codec=codec)
    assert shoot.over(255)[104:152, 104:152].min() >= 253
    assert shoot.over(0)[128, 128].tolist() == pytest.approx([level] * 3, abs=2)


@pytest.mark.parametrize("codec", ["h264", "mjpeg"])
@pytest.mark.parametrize("flags", [0, LayerFlags.LINEAR])
def test_an_additive_glow_never_darkens_and_black_is_clear(codec, flags):
    rgba = np.zeros((256, 256, 4), np.uint8)
    rgba[..., :3] = np.exp(-np.add.outer(*[(np.arange(256) - 128) ** 2 / 1500] * 2))[..., None] * (250, 150, 30)
    rgba[:40, :, 3] = 255  # an opaque black panel
    shoot = AppShoot().send(packed(1, rgba), flags=flags, codec=codec)
    for level in (30, 128, 255):
        assert shoot.over(level).min() == level
    assert shoot.over(30)[128, 128].tolist() == pytest.approx([255, 180, 60], abs=5)


def test_a_person_hides_far_content_and_not_near_content():
    shoot = AppShoot().send(patches((LEFT, RED, 1.6), (RIGHT, RED, 2.4)))
    assert [shoot.over(90)[128, x, 0] > 240 for x in (64, 192)] == [True, True]
    shoot.people = [person_at(0)]
    picture = shoot.over(90)
    assert picture[100:156, 36:92, 0].min() > 240 and (picture[:, 128:] == 90).all()


@pytest.mark.parametrize(("yaw", "is_hidden"), [(0, True), (180, False)], ids=["back to us", "facing us"])
def test_content_with_no_depth_is_in_front_of_the_wearers_face(yaw, is_hidden):
    shoot = AppShoot().send(patches((MIDDLE, RED, 0)))
    shoot.put("head", Pose(rotation=from_degrees(y=yaw)))
    shoot.people = [person_at(0)]
    assert (shoot.over(90)[128, 128, 0] == 90) == is_hidden


def test_furniture_hides_what_is_behind_it_and_nothing_beside_or_before_it(write):
    scene = read_scene(write("scene.toml", "floor = -5\n[[furniture]]\nposition = [0, -1, 0]\nsize = [4, 2, 0.02]"))
    picture = AppShoot(scene).send(patches((LEFT, RED, 1.6), (RIGHT, RED, 2.4))).over(90)
    assert [picture[y, x, 0] > 240 for x in (64, 192) for y in (124, 132)] == [True, True, True, False]
    guessed = AppShoot(scene).send(patches((LEFT, RED, 0), (RIGHT, RED, 2.4)))
    guessed.put("head", Pose((0, 0, -1)))
    assert [guessed.over(90)[140, x, 0] > 240 for x in (64, 192)] == [True, False]


@pytest.mark.parametrize("portrait", [False, True])
@pytest.mark.parametrize("distortion", [(), BARREL], ids=["plain", "distorted"])
def test_a_layer_from_10_cm_away_and_3_degrees_off_lands_where_opencv_projects_it(portrait, distortion):
    size, centre = ((360, 640), (170, 330)) if portrait else ((640, 360), (330, 170))
    camera = Camera(size, np.array([[460.0, 0, centre[0]], [0, 460, centre[1]], [0, 0, 1]]), distortion or (0,) * 5)
    lens, view = Lens(*size, 460, 460, *centre, distortion=distortion), view_from((0.2, 0.9, 1.3))
    pose = camera_from_opencv(view[0].ravel(), view[1])
    request = request_for(pose @ Pose((0.1, 0, 0.02), from_degrees(y=3)), lens, margin=0.1)
    near, far = Ball((0.3, 0.5, 0.7), 0.02, MAGENTA), Ball((-0.8, 0.1, -1.2), 0.08, (0, 255, 0))
    picture = draw_packed(1, [near, far], request.world_from_camera, request.frustum.lens(960, 576)).to_rgb()
    seen = AppShoot(lens=lens, camera=pose).send(picture, 0, request.world_from_camera, request.frustum).over(100)
    assert request.frustum.left > request.frustum.top
    for ball in (near, far):
        assert math.dist(centre_of(seen, ball.color), camera.project(ball.position, view)[0]) < 2


def test_meshes_take_over_without_a_jump_when_layers_stop_and_give_way_when_they_return(write):
    scene = read_scene(write("scene.toml", "[object.Box]\nmodel = 'cube'\nscale = 0.4\ncolor = '#0f0'\nunlit = true"))
    shoot, picture, colours = AppShoot(scene).send(patches((MIDDLE, RED, 2))), patches((MIDDLE, RED, 2)), []
    shoot.put("Box")
    for frame in range(60):
        if frame == 40:
            shoot.send(picture, frame / 30)
        colours.append(shoot.over((0, 0, 255), frame / 30)[128, 128].astype(int))
    assert [np.argmax(colours[frame]) for frame in (0, 15, 35, 55)] == [0, 0, 1, 0]
    assert np.abs(np.diff(colours, axis=0)).max() < 70 and np.max(colours, axis=0)[2] < 10
    assert shoot.fallbacks == ["glasses"]


def test_a_tagged_mesh_casts_its_shadow_and_is_not_drawn(write):
    scene = read_scene(write("scene.toml", "floor = -0.6\n[object.Box]\nmodel = 'cube'\nscale = 0.4\ncolor = '#0f0'"))
    with_layer, without = AppShoot(scene).send(patches()), AppShoot(scene)
    for shoot in (with_layer, without):
        shoot.put("Box")
    shown, plain = with_layer.over(150), without.over(150)
    assert np.ptp(plain, axis=2).max() > 50 and np.ptp(shown, axis=2).max() == 0
    assert shown.min() < 130 and cv2.absdiff(shown, plain)[170:].max() <= 1


@pytest.mark.parametrize("pose", [Pose((1, 0, 2)), Pose((0, 0, 2), from_degrees(y=50))], ids=["moved", "turned"])
def test_a_layer_that_was_drawn_for_another_camera_is_not_used(pose):
    assert (AppShoot().send(patches((np.s_[:, :], RED, 2)), pose=pose).over(90) == 90).all()


def test_an_app_that_a_replay_has_read_ahead_to_does_not_displace_the_run_before_it():
    shoot = AppShoot().send(patches((MIDDLE, RED, 2)))
    shoot.world.apply(feed.SenderJoined(ns(2), 2, "glasses", 0))
    shoot.histories.append(LayerHistory(2, "glasses", "app view"))
    assert shoot.over(90)[128, 128, 0] > 240


@pytest.mark.parametrize("depth", [1, 2])
def test_a_layer_gets_the_cameras_blur_shear_softness_and_grain_by_its_depth(depth):
    shoot = AppShoot().send(patches((MIDDLE, (200, 200, 200, 255), depth)))
    own = edge_of(shoot.over(0)[128, :128, 1])[1]
    picture = shoot.filmed_with(CameraLook(0.02, (0, 0.03), softness_px=2), velocity=(3, 0, 0)).over(0)[..., 1]
    speed_px = 256 * 3 / depth
    for row in (104, 152):
        middle, sigma = edge_of(picture[row, :128])
        assert middle == pytest.approx(95.5 - speed_px * 0.03 * (row - 127.5) / 256, abs=0.4)
        assert sigma == pytest.approx(math.hypot(own, 2, speed_px * 0.02 / math.sqrt(12)), abs=0.35)
    grainy = shoot.filmed_with(CameraLook(grain=Grain(Noise(4.0)))).over(0)
    assert grainy[104:152, 104:152, 1].std() == pytest.approx(4, abs=0.4)


def test_a_layers_white_is_the_papers():
    rvec, tvec = view = view_from((0, 1.2, 0.5), (0, 0, 0))
    pose = camera_from_opencv(rvec.ravel().tolist(), tvec.tolist())
    plate = (Camera((256, 256), LENS.matrix).shoot(view, floor_picture()) * (0.8, 0.7, 0.6)).astype(np.uint8)
    shoot = AppShoot(camera=pose, anchor=default_anchor()).send(patches((MIDDLE, (255,) * 4, 1)), pose=pose)
    assert shoot.over(plate)[128, 128] == pytest.approx(235 * np.array((0.8, 0.7, 0.6)), abs=5)
