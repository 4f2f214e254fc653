"""Markers as people really film them: out of focus, overexposed, cut out, or printed white on black."""

import math
from contextlib import closing
from functools import cache

import cv2
import numpy as np
import pytest

from nreal_observer.calibration.geometry.lens import Lens, LensReading
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.board import CharucoBoard, default_anchor
from nreal_observer.calibration.markers.detection import Detector
from nreal_observer.calibration.markers.pnp import Located
from nreal_observer.calibration.tracking.frontend.marker_search import MarkerSearch
from nreal_observer.calibration.tracking.map.observations import Observations
from nreal_observer.calibration.tracking.online.tracker import Tracker
from nreal_observer.devices.media.video_file import VideoFile
from support.footage import CENTRES, floor_picture, small_camera, view_from
from support.room import clutter
from support.trials import run_tracker

CAMERA, LENS = small_camera(), Lens.centred(640, 360, 500)
READING = LensReading.of(LENS, "the true lens")
POSITION, AIM = (0.15, 0.85, 0.7), (0, 0, 0.07)
SQUARE = np.array([(-1, 0, -1), (1, 0, -1), (1, 0, 1), (-1, 0, 1)]) * 0.08
CHARUCO = CharucoBoard(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100), 6, 4, 0.12, 0.084)


@cache
def sharp_picture():
    return CAMERA.shoot(view_from(POSITION, AIM), floor_picture())


def exposed(picture, blur, gain=1.0):
    """Blurs the light as a lens does, and then clips it and applies gamma as a camera does."""
    light = cv2.GaussianBlur((picture / 255) ** 2.2, (0, 0), blur[0], sigmaY=blur[1])
    noise = np.random.default_rng(0).normal(0, 1.5, picture.shape[:2])[..., None]
    return (255 * np.minimum(gain * light, 1) ** (1 / 2.2) + noise).clip(0, 255).astype(np.uint8)


def corner_errors(picture):
    """Returns how far each corner is from its true pixel, and its stated noise."""
    seen = MarkerSearch(Detector(default_anchor())).everywhere(picture[..., 0].copy(), LENS, Observations())
    corners = [SQUARE + np.insert(CENTRES[marker], 1, 0) for marker in seen.markers]
    return np.linalg.norm(seen.pixels - CAMERA.project(corners, view_from(POSITION, AIM)), axis=1), seen.noise


def track(pictures, anchor=None):
    return run_tracker([(index * 33_333_333, picture) for index, picture in enumerate(pictures)], READING, anchor)


def distance(location, position):
    return math.dist(location.anchor_from_camera.position, position)


@pytest.mark.parametrize(
    ("blur", "gain"),
    [((1.3, 1.3), 1), ((0.7, 0.7), 3), ((1.2, 1.2), 3), ((2, 0.5), 1.5)],
    ids=["soft", "overexposed", "both", "moving"],
)
def test_blur_and_overexposure_move_neither_the_corners_nor_the_camera(blur, gain):
    picture = exposed(sharp_picture(), blur, gain)
    errors, _ = corner_errors(picture)
    assert len(errors) == 16
    assert errors.mean() < 0.25  # the outlines' corners are 0.9 to 2 px off
    run = track([picture] * 7)
    assert max(distance(location, POSITION) for location in [*run.live, *run.offline]) < 0.005


def test_the_stated_noise_covers_what_remains_of_a_large_bias():
    errors, noise = corner_errors(exposed(sharp_picture(), (1.7, 1.7), 3))
    _, usual_noise = corner_errors(sharp_picture())
    assert len(errors)
    assert noise[errors.argmax()] > 2 * usual_noise.max()
    assert (errors < 3 * noise).all()


def cut_out_floor(table):
    floor, sheets = np.full((2000, 2000), table, np.uint8), floor_picture()
    for x, z in CENTRES.values():
        square = np.s_[round(920 + 1000 * z) :, round(920 + 1000 * x) :]
        floor[square][:160, :160] = sheets[square][:160, :160]
    return floor


@pytest.mark.parametrize("table", [8, 20, 45])
def test_markers_with_no_margin_are_tracked_on_a_table_as_dark_as_their_ink(table):
    floor = cut_out_floor(table)
    positions = [np.add(POSITION, (0.01 * index, 0, 0)) for index in range(5)]
    run = track([exposed(CAMERA.shoot(view_from(position, AIM), floor), (0.6, 0.6)) for position in positions])
    assert [location.markers for location in run.live] == [4] * 5
    assert max(map(distance, run.offline, positions)) < 0.01


def test_cut_out_markers_are_found_again_after_their_faint_outlines_have_gone():
    search = MarkerSearch(Detector(default_anchor()))
    faint, gone = (CAMERA.shoot(view_from(POSITION, AIM), cut_out_floor(table))[..., 0].copy() for table in (70, 20))
    assert len(search.everywhere(faint, LENS, Observations()).markers) == 4
    assert max(len(search.everywhere(gone, LENS, Observations()).markers) for _ in range(3)) == 4


def test_bright_shapes_on_a_dark_table_are_not_taken_for_markers():
    for seed in range(4):
        shapes = np.where(clutter(seed) > 150, 230, 20).astype(np.uint8)
        assert not set(Detector(default_anchor()).find(shapes)[0]) & set(CENTRES)


def charuco_floor(legacy, inverted):
    board = cv2.aruco.CharucoBoard((6, 4), 0.12, 0.084, CHARUCO.dictionary)
    board.setLegacyPattern(legacy)
    floor = np.full((2000, 2000), 255, np.uint8)
    floor[760:1240, 640:1360] = board.generateImage((720, 480))
    return 255 - floor if inverted else floor


@pytest.mark.parametrize("legacy", [False, True])
def test_an_inverted_charuco_board_is_tracked_and_so_is_its_map(legacy):
    positions = [(0.1 + 0.01 * index, 0.7, 0.4) for index in range(4)]
    pictures = [CAMERA.shoot(view_from(position), charuco_floor(legacy, inverted=True)) for position in positions]
    run = track([np.full_like(pictures[0], 90), *pictures], CHARUCO)
    assert distance(run.live[-1], positions[-1]) < 0.003
    assert distance(run.offline[-1], positions[-1]) < 0.003
    assert run.notes == []
    assert distance(Tracker(run.tracker.marker_map(), READING, print).track(pictures[0], 0), positions[0]) < 0.003


@pytest.mark.parametrize("legacy", [False, True])
def test_a_board_that_comes_into_view_row_by_row_is_never_a_square_off(legacy):
    whole, position = charuco_floor(legacy, inverted=False), (0.1, 0.8, 0.5)
    one_row = np.where(np.arange(2000)[:, None] >= 1118, whole, 255).astype(np.uint8)
    first, later = (CAMERA.shoot(view_from(position), floor) for floor in (one_row, whole))
    run = track([first] * 2 + [later] * 3, CHARUCO)
    assert isinstance(run.live[-1], Located)
    assert max(distance(one, position) for one in [*run.live, *run.offline] if isinstance(one, Located)) < 0.003


def track_field_clip(shared, name, lens):
    field = shared / "data/field"
    with closing(VideoFile(field / name)) as file:
        frames = ((picture.t_ns, picture.rgb) for picture in file.pictures())
        return run_tracker(frames, lens and read_lens(str(field / lens)))


@pytest.mark.parametrize(
    ("name", "lens", "position", "metres"),
    [
        ("soft-focus.mp4", "lens-760.yaml", (0.827, 0.958, 1.003), 0.01),
        ("anamorphic.mp4", None, (1.087, 0.983, 0.713), 0.015),  # a lens that is 1% off puts it 1.5 cm off
    ],
)
def test_a_field_clip_gives_its_last_camera(shared, name, lens, position, metres):
    run = track_field_clip(shared, name, lens)
    assert distance(run.live[-1], position) < metres
    assert distance(run.offline[-1], position) < metres


@pytest.mark.parametrize(("name", "lens"), [("cut-out-markers.mp4", "lens.yaml"), ("pillarbox.mp4", None)])
def test_a_field_clip_is_tracked_in_every_frame(shared, name, lens):
    run = track_field_clip(shared, name, lens)
    assert all(one.markers >= 4 and one.error_px < 0.6 for one in run.offline)
