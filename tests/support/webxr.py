"""A phone's own poses for known views, made with OpenCV and SciPy alone, and a fake WebXR that plays them."""

import base64
import json
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

BITS, BAND = 8, 20
# Two colours with the same luma, in BGR, so that the tracker sees no corners between them.
ZERO, ONE = (128, 128, 128), (228, 109, 128)


def rigid(degrees=(0, 0, 0), position=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), position
    return matrix


def camera_matrix_of(view):
    """Returns `anchor_from_camera` for OpenCV's rvec and tvec, with y up and the camera looking along -z."""
    opencv_from_anchor = np.eye(4)
    opencv_from_anchor[:3, :3], opencv_from_anchor[:3, 3] = cv2.Rodrigues(view[0])[0], view[1]
    return np.linalg.inv(opencv_from_anchor) @ np.diag([1, -1, -1, 1])


def numbers_of(matrix):
    """Returns x y z qx qy qz qw."""
    return [*matrix[:3, 3].tolist(), *Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist()]


def projection_of(camera, near=0.1, far=1000):
    """Returns OpenGL's frustum matrix for the camera, column by column."""
    (fx, _, cx), (_, fy, cy), _ = camera.matrix
    width, height = camera.size
    left, right, top, bottom = (-0.5 - cx) / fx, (width - 0.5 - cx) / fx, (cy + 0.5) / fy, (cy + 0.5 - height) / fy
    rows = [
        [2 / (right - left), 0, (right + left) / (right - left), 0],
        [0, 2 / (top - bottom), (top + bottom) / (top - bottom), 0],
        [0, 0, (far + near) / (near - far), 2 * far * near / (near - far)],
        [0, 0, -1, 0],
    ]
    return np.ravel(rows, "F").tolist()


def tinted(picture, number):
    """Returns a copy of the BGR picture with the number along its top edge, in colours alone."""
    picture = picture.copy()
    for bit, columns in enumerate(np.array_split(np.arange(picture.shape[1]), BITS)):
        picture[:BAND, columns] = ONE if number >> bit & 1 else ZERO
    return picture


def tint_of(rgb):
    """Reads the number that `tinted` drew."""
    blocks = rgb[BAND // 3, rgb.shape[1] // BITS // 2 :: rgb.shape[1] // BITS].astype(int)
    return int(np.sum((blocks[:, 2] - blocks[:, 1] > 60) << np.arange(BITS)))


def fake_webxr(camera, pictures, poses, idle):
    """Returns the page's script. Each pose is a `world_from_camera` matrix, or None while tracking is lost."""
    frames = [
        {
            "jpeg": base64.b64encode(cv2.imencode(".jpg", picture)[1]).decode(),
            "pose": None if pose is None else numbers_of(pose),
        }
        for picture, pose in zip(pictures, poses, strict=True)
    ]
    width, height = camera.size
    clip = {"width": width, "height": height, "projection": projection_of(camera), "idle": idle, "frames": frames}
    return f"{Path(__file__).with_name('fake_webxr.js').read_text('utf-8')}\ninstallFakeXr({json.dumps(clip)});"
