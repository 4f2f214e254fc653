"""Locating the camera from the markers in one picture."""

import math

import cv2
import numpy as np
import pytest

from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.board import MarkerBoard, default_anchor
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support.footage import BARREL, CENTRES, Camera, floor_picture, view_from

POSITION = (0.5, 0.9, 1.2)
VIEW = view_from(POSITION)
PLAIN = Camera()


@pytest.fixture
def tracker(tmp_path):
    def tracker(camera=PLAIN, anchor=None):
        return Tracker(anchor or default_anchor(), read_lens(str(camera.write_lens(tmp_path / "lens.yml"))), print)

    return tracker


@pytest.mark.parametrize(
    "camera", [PLAIN, Camera(distortion=BARREL), Camera(distortion=(0.05, -0.02, 0.01, 0), fisheye=True)]
)
def test_finds_the_camera_to_two_millimetres_through_each_kind_of_lens(tracker, camera):
    view = view_from(POSITION, target=(-0.35, 0.2, 0))  # the anchor lies off centre, where lenses bend most
    pose = tracker(camera).track(camera.shoot(view, floor_picture()), 0).anchor_from_camera
    assert math.dist(pose.position, POSITION) < 0.002
    assert math.dist(pose.apply((0, 0, -math.dist(POSITION, (-0.35, 0.2, 0)))), (-0.35, 0.2, 0)) < 0.002


def test_blur_and_noise_do_not_shrink_the_markers(tracker):
    picture = cv2.GaussianBlur(PLAIN.shoot(VIEW, floor_picture()), None, 1.5)
    picture = (picture + np.random.default_rng(1).normal(0, 3, picture.shape)).clip(0, 255).astype(np.uint8)
    assert math.dist(tracker().track(picture, 0).anchor_from_camera.position, POSITION) < 0.003


@pytest.mark.parametrize(
    ("markers", "used"),
    [
        ([*CENTRES.items(), (2, (-0.65, 0.0))], 4),  # a spare copy lies about
        ([*CENTRES.items(), (9, (0.0, 0.0))], 4),  # so does someone else's marker
        ((CENTRES | {1: (0.05, -0.45)}).items(), 3),  # one was kicked away
        ([(2, CENTRES[2])], 1),
    ],
)
def test_uses_only_the_markers_that_lie_where_they_should(tracker, markers, used):
    located = tracker().track(PLAIN.shoot(VIEW, floor_picture(markers)), 0)
    assert located.markers == used
    assert math.dist(located.anchor_from_camera.position, POSITION) < 0.01


def test_sheets_laid_a_centimetre_off_still_locate_the_camera(tracker):
    laid = {0: (-0.31, -0.2), 1: (0.3, -0.19), 2: (0.31, 0.2), 3: (-0.3, 0.19)}
    assert tracker().track(PLAIN.shoot(VIEW, floor_picture(laid.items())), 0).markers == 4


def test_markers_at_different_heights_locate_the_camera(tracker):
    raised = {
        marker: corners + np.array([0, 0.2 * (marker < 2), 0]) for marker, corners in default_anchor().corners.items()
    }
    picture = PLAIN.shoot(VIEW, floor_picture([(2, CENTRES[2]), (3, CENTRES[3])]))
    from_lower_down = view_from(np.add(POSITION, (0, -0.2, 0)), (0, -0.1, 0))
    shelf = PLAIN.shoot(from_lower_down, floor_picture([(0, CENTRES[0]), (1, CENTRES[1])]))
    np.copyto(picture, shelf, where=(picture == 150) | (picture == 110))
    located = tracker(anchor=MarkerBoard(default_anchor().dictionary, raised)).track(picture, 0)
    assert located.markers == 4
    assert math.dist(located.anchor_from_camera.position, POSITION) < 0.005


def test_finds_the_anchor_again_after_a_jump(tracker):
    following = tracker()
    following.track(PLAIN.shoot(view_from((0.5, 1.5, 2), target=(-0.8, 0, 0)), floor_picture()), 0)
    located = following.track(PLAIN.shoot(view_from((0.5, 1.5, 2), target=(0.8, 0, 0)), floor_picture()), 33_000_000)
    assert located.markers == 4


def test_says_why_it_is_not_located(tracker):
    def reason(markers):
        return tracker().track(PLAIN.shoot(VIEW, floor_picture(markers)), 0).reason

    assert "no marker is in view" in reason([])
    assert "(9) are not on the board" in reason([(9, (0, 0))])
    assert "do not lie as the board says" in reason([(0, (0.3, 0.3)), (1, (-0.3, 0)), (2, (0.1, -0.3))])
    assert "black" in tracker().track(np.zeros((720, 1280, 3), np.uint8), 0).reason


@pytest.mark.parametrize("legacy", [False, True])
def test_a_charuco_board_has_its_origin_at_its_centre(tracker, write, legacy):
    board = cv2.aruco.CharucoBoard((6, 4), 0.12, 0.084, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100))
    board.setLegacyPattern(legacy)
    floor = np.full((2000, 2000), 255, np.uint8)
    floor[760:1240, 640:1360] = board.generateImage((720, 480))
    text = 'dictionary = "DICT_5X5_100"\n[charuco]\ncolumns = 6\nrows = 4\nsquare = 0.12\nmarker = 0.084'
    picture = PLAIN.shoot(view_from((0.2, 0.8, 0.6)), floor)
    located = tracker(anchor=read_anchor(write("board.toml", text))).track(picture, 0)
    assert math.dist(located.anchor_from_camera.position, (0.2, 0.8, 0.6)) < 0.001


@pytest.mark.parametrize("photo", ["choriginal.jpg", "chocclusion_original.jpg"])
def test_real_charuco_photos_agree_with_plain_opencv(shared, photo):
    folder = shared / "data/calibration/charuco"
    picture, lens = cv2.imread(str(folder / photo)), folder / "tutorial_camera_charuco.yml"
    storage = cv2.FileStorage(str(lens), cv2.FILE_STORAGE_READ)
    board = cv2.aruco.CharucoBoard((5, 7), 0.04, 0.02, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_6X6_250))
    points, pixels = board.matchImagePoints(*cv2.aruco.CharucoDetector(board).detectBoard(picture)[:2])
    intrinsics = [storage.getNode(name).mat() for name in ("camera_matrix", "distortion_coefficients")]
    _, rvec, tvec = cv2.solvePnP(points, pixels, *intrinsics)
    right, down, into = (-cv2.Rodrigues(rvec)[0].T @ tvec).ravel()

    located = Tracker(read_anchor(folder / "board.toml"), read_lens(str(lens)), print).track(picture, 0)
    assert math.dist(located.anchor_from_camera.position, (right - 0.1, -into, down - 0.14)) < 0.004
