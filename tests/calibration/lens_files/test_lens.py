"""Reading and writing lens files, and fitting their lenses to a picture's size."""

import json
import pickle

import cv2
import numpy as np
import pytest

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens, LensReading, lens_for_picture
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.lens_files.writer import write_lens
from support.footage import BARREL, Camera

ROS = """\
image_width: 640
image_height: 480
camera_matrix:
  rows: 3
  cols: 3
  data: [500, 0, 321.5, 0, 510, 238, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.2, 0.1, 1e-05, 0, 0]
"""


def numbers_of(reading):
    return (reading.width, reading.height, reading.fx, reading.fy, reading.cx, reading.cy)


@pytest.mark.parametrize(
    ("name", "expected", "k1"),
    [
        ("lenses/opencv_out_camera_data.xml", (2200, 3200, 2675.586, 2675.586, 1099.5, 1599.5), -0.159),
        ("lenses/ros_usb_cam_camera_info.yaml", (640, 480, 438.783, 437.303, 305.593, 243.738), -0.362),
        ("lenses/oculus_cameracalibration_template.xml", (1280, 960, 1998.163, 2057.8, 640, 480), 0),
        ("lenses/kalibr_style_initial.yaml", (1280, 1024, 604.275, 603.477, 698.808, 573.422), -0.010),
        ("lenses/kalibr_style_initial.yaml#cam1", (352, 287, 157.04, 157.047, 172.749, 144.512), 0.037),
        ("lenses/cameras.txt", (2832, 2128, 2971.71, 2971.71, 1415.5, 1063.5), -0.164),
        ("footage/handheld/intrinsic.yaml", (800, 450, 632.633, 629.406, 401.168, 229.268), 0.079),
        ("calibration/chessboard/left_intrinsics.yml", (640, 480, 535.916, 535.916, 342.283, 235.571), -0.266),
    ],
)
def test_real_files_give_their_published_values(shared, name, expected, k1):
    reading = read_lens(str(shared / "data" / name))
    assert (*numbers_of(reading), reading.distortion[0]) == pytest.approx((*expected, k1), abs=1e-3)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_reads_each_format_that_opencv_writes(tmp_path, suffix):
    reading = read_lens(str(Camera(distortion=BARREL).write_lens(tmp_path / f"lens.{suffix}")))
    assert (*numbers_of(reading), *reading.distortion) == pytest.approx((1280, 720, 930, 925, 652, 349, *BARREL))


@pytest.mark.parametrize(
    "content",
    [
        ROS,
        "\ufeff" + ROS.replace("\n", "\r\n"),
        ROS.encode("utf-16"),
        ROS.upper(),
        ROS.partition("distortion")[0] + "k1: -0.2\nk2: 0.1\np1: 1e-5",
        ROS.partition("distortion")[0] + "distortion: -0.2 0.1 1e-5 0 0",
        ("# caméra\n" + ROS).encode("cp1252"),
        ROS + "projection_matrix:\n  data: [.nan, .NaN]\n",
        ROS.replace("  ", "\t"),
        ROS.replace("  ", "\t", 1).replace(": ", ":\xa0"),
        ROS + "---\n",
        ROS + "D: [.nan]\n",
        ROS + "note: one\nnote: another\nimage_width: 640\n",
        ROS.replace("image_w", "imageW").replace("image_h", "imageH").replace("camera_m", "Camera M"),
        ROS.replace("500, 0, 321.5, 0, 510, 238, 0, 0, 1", "500, 0, 0, 0, 510, 0, 321.5, 238, 1"),
        "size: &size [640, 480]\nresolution: *size\n" + ROS.partition("480\n")[2],
        '{"width": 640, "height": 480, "fx": 500, "fy": 510, "cx": 321.5, "cy": 238, "k1": -0.2, "k2": 0.1, '
        '"p1": 1e-5}',
        "# oST version 5.0 parameters\n\n[image]\n\nwidth\n640\n\nheight\n480\n\n[narrow_stereo]\n\ncamera matrix\n"
        "500 0 321.5\n0 510 238\n0 0 1\n\ndistortion\n-0.2 0.1 1e-05 0 0\n\nprojection\n9 0 9 0\n0 9 9 0\n0 0 1 0\n",
    ],
)
def test_reads_a_file_however_it_was_saved(write, content):
    reading = read_lens(str(write("lens.yaml", content)))
    assert (*numbers_of(reading), *reading.distortion) == (640, 480, 500, 510, 321.5, 238, -0.2, 0.1, 1e-5, 0, 0)


def test_the_equidistant_model_of_ros_is_read_as_a_fisheye(write):
    reading = read_lens(str(write("lens.yaml", ROS.replace("plumb_bob", "equidistant"))))
    assert (reading.model, reading.distortion) == ("fisheye", (-0.2, 0.1, 1e-5, 0))


def test_the_first_of_several_cameras_is_used_with_a_note(write):
    cameras = {name: {"K": [[focal, 0, 3], [0, focal, 2], [0, 0, 1]]} for name, focal in (("left", 7), ("right", 9))}
    path = write("rig.json", json.dumps(cameras))
    first = read_lens(str(path))
    assert (first.fx, read_lens(f"{path}#Right").fx) == (7, 9)
    assert "Using 'left'" in first.note
    with pytest.raises(UserError, match="no camera named 'top'"):
        read_lens(f"{path}#top")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no lens"),
        ("1 FOV 640 480 500 500 320 240 0.9", "FOV is not supported"),
        ("1 PINHOLE 640 480 500 320 240", "has 3 parameters"),
        ("fov=1.05", "in degrees"),
        (b"PK junk", "not a NumPy archive"),
        ("a: [1,\nb: }", "not valid YAML on line 2"),
        ("<opencv_storage><a>", "cannot be parsed"),
        (b"\x89PNG\0\0", "not a text file"),
        (ROS.replace("500, 0,", "500,"), "nine numbers"),
        (ROS.replace("500", "-500"), "nine numbers"),
        (ROS.replace("500", ".nan"), "NaN"),
        (ROS.replace("500", "five"), "only numbers"),
        (ROS.replace("1e-05, 0, 0", "0"), "has 3 numbers"),
        (ROS.replace("plumb_bob", "double_sphere"), "double_sphere"),
        (ROS.replace("image_height: 480\n", ""), "image_height"),
        (ROS.replace("640", "64"), "outside its 64x480"),
        (ROS.replace("distortion_coefficients", "distorsion_coefficients"), "distorsion"),
        (ROS.replace("camera_matrix", "camera_matirx"), "'camera_matirx'. Did you mean 'camera_matrix'"),
        (ROS.replace("image_", "imge_"), "'imge_width'. Did you mean 'image_width'"),
        (ROS.replace("_model: plumb_bob", "_modle: fisheye"), "'distortion_modle'. Did you mean"),
        (ROS.replace("500", "4.2").replace("510", "4.2"), "millimetres"),
        (ROS + "IMAGE_WIDTH: 1280", "'image_width' is given twice"),
        (ROS + "K: [400, 0, 320, 0, 400, 240, 0, 0, 1]", "'camera_matrix' and 'k' differ"),
        (ROS.partition("distortion")[0] + "D: [-0.04, 0.06, -0.09, 0.04]", "may be a fisheye's"),
        ("fov=60\nfov=45", "'fov' is given twice"),
        (pickle.dumps({"mtx": 1}), "pickle"),
    ],
)
def test_a_broken_file_is_named_with_its_fault(write, content, message):
    with pytest.raises(UserError, match=f"lens.yaml: .*{message}"):
        read_lens(str(write("lens.yaml", content)))


def test_a_lens_is_rescaled_about_pixel_edges():
    lens, note = lens_for_picture(LensReading("a.yml", 1920, 1080, 1500, 1500, 959.5, 539.5), 1280, 720)
    assert numbers_of(lens) == pytest.approx((1280, 720, 1000, 1000, 639.5, 359.5))
    assert "rescaled" in note


@pytest.mark.parametrize("size", [(640, 480), (None, None)])
def test_a_lens_for_another_shape_of_picture_is_refused(size):
    with pytest.raises(UserError, match=r"a.yml: .*1280x720"):
        lens_for_picture(LensReading("a.yml", *size, 500, 500, 320, 240), 1280, 720)


def test_unprojecting_is_exact_out_to_the_corners_of_a_strong_lens():
    camera = Camera(distortion=BARREL)
    rays = np.array([(-0.85, -0.45), (0.8, 0.46), (0.1, 0.0)])
    pixels = camera.project(np.column_stack([rays, np.ones(3)]), (np.zeros(3), np.zeros(3)))
    assert Lens(1280, 720, 930, 925, 652, 349, "pinhole", BARREL).unproject(pixels) == pytest.approx(rays, abs=1e-5)


def test_a_pixel_that_no_ray_reaches_is_nan():
    rays = Lens(640, 480, 400, 400, 320, 240, "pinhole", (-0.5, 0, 0, 0)).unproject(np.array([(0, 0), (320, 240)]))
    assert np.isnan(rays).tolist() == [[True, True], [False, False]]


def test_a_lens_is_turned_for_a_camera_on_its_side():
    reading = LensReading("a.yml", 1280, 720, 930, 925, 652, 349, distortion=BARREL)
    lens, note = lens_for_picture(reading, 360, 640)
    assert (*numbers_of(lens), *lens.distortion) == (360, 640, 462.5, 465, 179.5, 319.5, -0.28, 0.09, 0, 0, -0.01)
    assert "turned" in note


def test_files_that_give_no_picture_size_are_read(shared):
    archive, steamvr = (
        read_lens(str(shared / "data/lenses" / name)) for name in ("phone_calibration_data.npz", "externalcamera.cfg")
    )
    assert numbers_of(archive) == pytest.approx((None, None, 3268.675, 3273.359, 2037.159, 1526.511), abs=1e-3)
    assert len(archive.distortion) == 5
    assert (*numbers_of(steamvr), steamvr.vertical_fov) == (*[None] * 6, 60)
    assert lens_for_picture(steamvr, 1280, 720)[0].fy == pytest.approx(360 * 3**0.5)


def test_colmaps_models_keep_their_order_of_terms(write):
    path = write(
        "cameras.txt",
        "1 OPENCV_FISHEYE 64 48 50 51 32 24 .1 .2 .3 .4\r\n2 FULL_OPENCV 64 48 50 51 32 24 1 2 3 4 5 6 7 8",
    )
    first, second = read_lens(str(path)), read_lens(f"{path}#2")
    assert (first.model, first.distortion) == ("fisheye", (0.1, 0.2, 0.3, 0.4))
    assert (second.model, second.distortion) == ("pinhole", (1, 2, 3, 4, 5, 6, 7, 8))


def test_python_objects_in_an_archive_are_never_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "was loaded").touch, ()

    np.savez(tmp_path / "lens.npz", mtx=[[9, 0, 3], [0, 9, 2], [0, 0, 1]], rvecs=np.array([Marker()]))
    assert read_lens(str(tmp_path / "lens.npz")).fx == 9
    assert not (tmp_path / "was loaded").exists()


def test_an_archive_may_say_that_it_is_a_fisheye_and_is_asked_to_if_it_does_not(tmp_path):
    arrays = {"K": [[9, 0, 3], [0, 9, 2], [0, 0, 1]], "D": [0.1, 0.01, 0.001, 0], "DIM": (6, 4)}
    np.savez(tmp_path / "said.npz", **arrays, fisheye=True)
    np.savez_compressed(tmp_path / "unsaid.npz", **arrays)
    labelled, unlabelled = (read_lens(str(tmp_path / name)) for name in ("said.npz", "unsaid.npz"))
    assert (labelled.model, labelled.width, labelled.note) == ("fisheye", 6, None)
    assert unlabelled.model == "pinhole" and "names no model" in unlabelled.note


def test_opencvs_stereo_sample_holds_two_cameras(write):
    path = write(
        "pair.yml", "".join(f"M{n}: [{n}0, 0, 3, 0, 9, 2, 0, 0, 1]\nD{n}: [0.{n}, 0, 0, 0, 0]\n" for n in "12")
    )
    assert [(each.fx, each.distortion[0]) for each in map(read_lens, (str(path), f"{path}#2"))] == [
        (10, 0.1),
        (20, 0.2),
    ]


def unified(angle):
    radius = np.sin(angle) / (np.cos(angle) + 1.2)
    return radius * (1 - 0.1 * radius**2 + 0.02 * radius**4)


BOOFCV = "pinhole: {fx: 900, fy: 905, cx: 640, cy: 400, width: 1280, height: 800}\nmodel: "


@pytest.mark.parametrize(
    ("content", "radius_at"),
    [
        (BOOFCV + "kannala_brandt\nsymmetric: [0.5, -0.02, 0.004]", lambda a: 0.5 * a - 0.02 * a**3 + 0.004 * a**5),
        (BOOFCV + "omnidirectional_universal\nmirror_offset: 1.2\nradial_tangential: {radial: [-0.1, 0.02]}", unified),
        (
            "cam0: {camera_model: omni, intrinsics: [1.2, 900, 905, 640, 400], distortion_model: radtan,\n"
            "  distortion_coeffs: [-0.1, 0.02, 0, 0], resolution: [1280, 800]}",
            unified,
        ),
    ],
)
def test_other_fisheye_models_put_rays_where_their_own_formulas_do(write, content, radius_at):
    lens, _ = lens_for_picture(read_lens(str(write("lens.yaml", content))), 1280, 800)
    angles, direction = np.radians([5, 30, 60, 80])[:, None], np.array([0.8, 0.6])
    expected = radius_at(angles) * direction * (900, 905) + (640, 400)
    assert lens.project(np.tan(angles) * direction) == pytest.approx(expected, abs=0.05)


def test_corners_are_unprojected_where_opencvs_iteration_diverges():
    camera = Camera((640, 480), np.array([[452.0, 0, 318], [0, 457, 278], [0, 0, 1]]), (0.12, -1.09, 1e-4, -5e-4, 2.95))
    rays = np.array([(-0.58, -0.5), (0.6, 0.4), (0.0, 0.0)])
    pixels = camera.project(np.column_stack([rays, np.ones(3)]), (np.zeros(3), np.zeros(3)))
    lens = Lens(640, 480, 452, 457, 318, 278, "pinhole", camera.distortion)
    assert lens.unproject(pixels) == pytest.approx(rays, abs=1e-5)


@pytest.mark.parametrize(("model", "terms"), [("pinhole", BARREL), ("fisheye", (0.1, -1e-05, 0.0, 3e-20))])
def test_a_written_lens_is_read_back_exactly_here_and_by_opencv(tmp_path, model, terms):
    lens, path = Lens(1280, 720, 930.1, 925 + 1 / 3, 652, 349, model, terms), str(tmp_path / "new/lens.yaml")
    write_lens(tmp_path / "new/lens.yaml", lens, {"rms_px": 0.2})
    assert read_lens(path) == LensReading.of(lens, path)
    storage = cv2.FileStorage(path, cv2.FILE_STORAGE_READ)
    assert storage.getNode("camera_matrix").mat().tolist() == [[930.1, 0, 652], [0, 925 + 1 / 3, 349], [0, 0, 1]]
    assert tuple(storage.getNode("distortion_coefficients").mat().ravel()) == terms
    assert storage.getNode("fisheye_model").real() == (model == "fisheye")
