"""Lens files of Gyroflow, COLMAP and MATLAB, against their makers' definitions, and files that we do not know."""

import json
import struct

import cv2
import numpy as np
import pytest

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.detection import CharucoCorners

PROFILE = {
    "camera_model": "HERO9 Black",
    "calib_dimension": {"w": 1920, "h": 1080},
    "orig_dimension": {"w": 3840, "h": 2160},
    "fisheye_params": {"camera_matrix": [[900, 0, 961], [0, 901, 533], [0, 0, 1]], "distortion_coeffs": [0.001] * 4},
    "distortion_model": None,
    "digital_lens": None,
    "crop": None,
}
COLMAP = "1 FOV 640 480 500 500 320 240 0.9\n2 SIMPLE_FISHEYE 640 480 300 321 241\n3 FISHEYE 640 480 300 301 321 241\n"
BY_COLUMNS = [[800.5, 0, 0], [0, 801.5, 0], [641, 361, 1]]


def lens_in(path):
    lens = read_lens(str(path))
    return lens.model, lens.width, lens.height, lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion


def test_a_real_gyroflow_profile_gives_its_values(shared):
    expected = ("fisheye", 1920, 1080, 900, 901, 961, 533, 0.03, 0.06, -0.07, 0.03)
    assert lens_in(shared / "data/field/gyroflow-profile.json") == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ("fisheye", 1920, 1080, 900, 901)),
        ({"distortion_model": "opencv_standard"}, ("pinhole", 1920, 1080, 900, 901)),
        ({"crop": 0.5}, ("fisheye", 1920, 1080, 1800, 1802)),
    ],
)
def test_a_gyroflow_profile_gives_its_model_and_its_crop(write, changes, expected):
    assert lens_in(write("a.json", json.dumps(PROFILE | changes))) == (*expected, 961, 533, *[0.001] * 4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"distortion_model": "poly5"}, "poly5"),
        ({"digital_lens": "gopro_superview"}, "SuperView"),
        ({"interpolations": {"24": {}}}, "zoom lens"),
        ({"calib_dimension": None}, "calib_dimension"),
    ],
)
def test_a_gyroflow_profile_that_no_lens_of_ours_describes_is_refused(write, changes, cause):
    with pytest.raises(UserError, match=cause):
        read_lens(str(write("a.json", json.dumps(PROFILE | changes))))


def test_colmap_cameras_are_read_beside_an_unsupported_one(write):
    path = write("cameras.txt", COLMAP)
    assert lens_in(f"{path}#2") == ("fisheye", 640, 480, 300, 300, 320.5, 240.5)
    assert lens_in(f"{path}#3") == ("fisheye", 640, 480, 300, 301, 320.5, 240.5)
    with pytest.raises(UserError, match="FOV is not supported"):
        read_lens(str(path))


def test_colmaps_binary_file_is_named_with_the_command_that_converts_it(write):
    with pytest.raises(UserError, match=r"COLMAP's binary.*model_converter"):
        read_lens(str(write("cameras.bin", struct.pack("<QIiQQ4d", 1, 1, 1, 640, 480, 500, 500, 320, 240))))


@pytest.mark.parametrize(
    "matrix", [{"IntrinsicMatrix": BY_COLUMNS}, {"K": np.transpose(BY_COLUMNS).tolist()}], ids=["old", "since R2022b"]
)
def test_matlabs_centre_counts_from_one(write, matrix):
    rest = {"ImageSize": [720, 1280], "RadialDistortion": [-0.2, 0.1], "TangentialDistortion": [0.001, 0.002]}
    expected = ("pinhole", 1280, 720, 800.5, 801.5, 640, 360, -0.2, 0.1, 0.001, 0.002, 0)
    assert lens_in(write("a.json", json.dumps(matrix | rest))) == expected


@pytest.mark.parametrize(("key", "centre"), [("IntrinsicMatrix", (640, 360)), ("intrinsic_matrix", (641, 361))])
def test_open3ds_centre_counts_from_zero(write, key, centre):
    lens = {key: np.ravel(BY_COLUMNS).tolist(), "width": 1280, "height": 720}
    assert lens_in(write("a.json", json.dumps(lens)))[5:] == centre


@pytest.mark.parametrize(
    "content",
    [
        "<calibration><width>4000</width><height>3000</height><f>2900.5</f></calibration>",
        '{"lens": {"name": "wide", "coefficients": [1, 2]}}',
        "[Lens]\nfocal = 24\nname: a: b",
        b"MATLAB 5.0 MAT-file\0\0\0\0\1IM\x0f\0\0\0",
    ],
)
def test_an_unknown_format_gets_the_list_of_known_ones(write, content):
    with pytest.raises(UserError, match=r"OpenCV, ROS, .*Gyroflow"):
        read_lens(str(write("lens.dat", content)))


def test_the_trackers_charuco_corners_are_where_they_were_drawn(write):
    """OpenCV before 5.0 puts them half a pixel off."""
    text = 'dictionary = "DICT_4X4_50"\n[charuco]\ncolumns = 5\nrows = 4\nsquare = 0.05\nmarker = 0.03'
    anchor = read_anchor(write("board.toml", text))
    drawn = cv2.aruco.CharucoBoard((5, 4), 0.05, 0.03, anchor.dictionary).generateImage((400, 320))
    gray = cv2.GaussianBlur(np.pad(drawn, 40, constant_values=255), (0, 0), 1)
    quads, ids, _ = cv2.aruco.ArucoDetector(anchor.dictionary).detectMarkers(gray)
    _, pixels = CharucoCorners(anchor).find(gray, list(zip(np.ravel(ids), quads, strict=True)))
    assert np.abs(pixels - [(119.5 + 80 * x, 119.5 + 80 * y) for y in range(3) for x in range(4)]).max() < 0.1
