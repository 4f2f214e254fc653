"""Content lands where it should in the recorded file. The truth comes from OpenCV and from sums done by hand."""

import json
import math

import cv2
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from support.footage import BARREL, Camera, walk
from support.video import centre_of, frames_of
from support.wire import Glasses

SCENE = """
[headset]
position = [0.5, 0.1, 1]
yaw = 90

[object.Ball]
model = "sphere"
scale = 0.05
color = "#ff00ff"
unlit = true

[object.Jack]
model = "jack.glb"
scale = 0.1
unlit = true
"""
# Worked out by hand. The headset's forward (Unity +Z) is the anchor's -X, and its right (+X) is the anchor's -Z.
BALL_IN_UNITY, BALL = (0.9, 0.25, 1.05), (-0.55, 0.35, 0.1)
JACK_IN_UNITY = (1.0, 0.1, 0.3)  # (0.2, 0.2, 0) in the anchor frame
TURNED_RIGHT = (0, math.sqrt(0.5), 0, math.sqrt(0.5))  # so its forward is the anchor's -Z, and its left is -X
JACK_TIPS = {  # colour: the place in the glTF, whose +Z is the front and +X the left; then in the anchor frame
    (255, 0, 0): ((1.5, 0, 0), (0.05, 0.2, 0)),
    (0, 255, 0): ((0, 2, 0), (0.2, 0.4, 0)),
    (0, 0, 255): ((0, 0, 2.5), (0.2, 0.2, -0.25)),
}


def write_jack(path):
    """Writes a model with a ball of another colour on each axis, so that any wrong turn or mirror shows."""
    tips = []
    for color, (place, _) in JACK_TIPS.items():
        tips.append(trimesh.creation.icosphere(radius=0.2).apply_translation(place))
        tips[-1].visual.vertex_colors = (*color, 255)
    trimesh.Scene(tips).export(path)


@pytest.mark.parametrize(
    "distortion", [pytest.param((0, 0, 0, 0, 0), marks=pytest.mark.slow), BARREL], ids=["plain", "distorted"]
)
@pytest.mark.realtime
def test_a_ball_and_an_asymmetric_model_land_where_opencv_projects_them(start, write, tmp_path, distortion):
    camera, views = Camera(distortion=distortion), walk(30)
    write_jack(tmp_path / "jack.glb")
    inputs = ["--camera", camera.film(tmp_path / "in.avi", views), "--lens", camera.write_lens(tmp_path / "lens.yml")]
    service = start(
        "serve", *inputs, "--scene", write("scene.toml", SCENE), "--record", "out.mp4", "--wait-for-headset"
    )
    Glasses(service.sharing_port).keep_sending({"Ball": [BALL_IN_UNITY], "Jack": [JACK_IN_UNITY, TURNED_RIGHT]})
    service.finish()

    frames = frames_of(tmp_path / "out.mp4")
    assert len(frames) == len(views)
    for color, point in [((255, 0, 255), BALL), *((color, tip) for color, (_, tip) in JACK_TIPS.items())]:
        found = [(centre_of(frame, color), view) for frame, view in zip(frames, views, strict=True)]
        errors = [math.inf if seen is None else math.dist(seen, camera.project(point, view)[0]) for seen, view in found]
        print(f"{color}: median {np.median(errors):.2f} px, worst {max(errors):.2f} px")
        assert np.median(errors) < 0.6


def test_track_writes_each_frames_pose_looking_along_minus_z(start, tmp_path):
    camera, views = Camera(distortion=BARREL), walk(6)
    inputs = [camera.film(tmp_path / "in.avi", views), "--lens", camera.write_lens(tmp_path / "lens.yml")]
    for options in ([], ["--raw", "--force"]):
        start("track", *inputs, "--out", "path.tum", *options).finish()
        for index, (row, (rvec, tvec)) in enumerate(zip(np.loadtxt(tmp_path / "path.tum"), views, strict=True)):
            right, down, forward = rotation = cv2.Rodrigues(rvec)[0]
            assert row[0] == pytest.approx(index / 30, abs=1e-5)
            assert row[1:4] == pytest.approx(-rotation.T @ tvec, abs=0.002)
            axes = Rotation.from_quat(row[4:]).as_matrix().T
            assert axes == pytest.approx(np.array([right, -down, -forward]), abs=0.002)


def test_lens_prints_what_it_read(start, tmp_path):
    printed = json.loads(start("lens", Camera(distortion=BARREL).write_lens(tmp_path / "lens.xml"), "--json").finish())
    assert printed == {
        **{"width": 1280, "height": 720, "fx": 930, "fy": 925, "cx": 652, "cy": 349},
        **{"vertical_fov": pytest.approx(42.53, abs=0.01), "model": "pinhole", "distortion": pytest.approx(BARREL)},
    }


@pytest.fixture
def table(shared):
    """The folder with real footage of a board on a table, and the options for its lens and board."""
    folder = shared / "data/footage/table-board"
    return folder, ["--lens", folder / "intrinsics.yml", "--board", folder / "board.toml"]


def test_the_real_still_gives_the_published_camera_position(table, start, tmp_path):
    folder, options = table
    start("track", folder / "chessboard_frame.png", *options, "--out", "still.tum").finish()
    error = math.dist(np.loadtxt(tmp_path / "still.tum")[1:4], (0.128, 0.351, 0.085))
    print(f"{error * 1000:.1f} mm")
    assert error < 0.005


@pytest.mark.realtime
@pytest.mark.slow
def test_the_simulators_content_stands_on_the_board_in_real_footage(table, start, write, tmp_path):
    folder, options = table
    # The simulator spins this object 25 mm above the origin, so the offset puts the dot on the paper.
    dot = 'model = "sphere"\nscale = 0.008\noffset = [0, -0.025, 0]\ncolor = "#f0f"\nunlit = true\n'
    scene = write("scene.toml", f'[object.TestNetBehaviour]\n{dot}[object.Orbiter]\nmodel = "none"')
    options = [*options, "--scene", scene, "--record", "out.mp4", "--wait-for-headset"]
    service = start("serve", "--camera", folder / "chessboard.avi", *options)
    start("simulate", "--stock", "--connect", f"127.0.0.1:{service.sharing_port}")
    service.finish()
    frames, plain = frames_of(tmp_path / "out.mp4"), frames_of(folder / "chessboard.avi")
    assert len(frames) == 149
    assert int(service.expect(r"located in (\d+) of 149")[1]) >= 145

    # The board's centre lies midway between markers 32 and 36, which plain OpenCV finds without any lens or pose.
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_ARUCO_ORIGINAL))
    errors = []
    for frame, original in zip(frames, plain, strict=True):
        corners, ids, _ = detector.detectMarkers(original)
        seen = {} if ids is None else dict(zip(np.ravel(ids), np.reshape(corners, (-1, 4, 2)), strict=True))
        if 32 in seen and 36 in seen:
            middle = np.mean([*seen[32][1:3], *seen[36][[0, 3]]], axis=0)
            errors.append(math.dist(centre_of(frame, (255, 0, 255)), middle))
    print(f"{len(errors)} frames, median {np.median(errors):.2f} px")
    assert len(errors) > 40
    assert np.median(errors) < 2
