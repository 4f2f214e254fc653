"""Every conversion between our axes and anyone else's.

Ours are glTF's: right-handed, +Y up, with cameras and heads looking along -Z.
"""

from collections.abc import Sequence

from nreal_observer.calibration.geometry.pose import Pose, Vector, from_rotation_vector

# OpenCV's camera looks along +Z with +Y down: half a turn about X, which is its own inverse.
OPENCV_FROM_CAMERA = Pose(rotation=(1.0, 0.0, 0.0, 0.0))

# Unity's glTF exporters mirror X where we mirror Z, which leaves half a turn about Y.
OBJECT_FROM_GLTF = Pose(rotation=(0.0, 1.0, 0.0, 0.0))

# A print on a wall: its top, which is a board's -Z, becomes +Y, and it faces +Z.
UPRIGHT_FROM_WALL = Pose(rotation=(0.5**0.5, 0.0, 0.0, 0.5**0.5))

UNITY_MIRROR: Vector = (1.0, 1.0, -1.0)  # for a mesh's positions and normals
UNITY_UV_SCALE, UNITY_UV_SHIFT = (1.0, -1.0), (0.0, 1.0)  # Unity's UVs start at the bottom left, ours at the top


def from_unity(pose: Pose) -> Pose:
    (x, y, z), (qx, qy, qz, qw) = pose.position, pose.rotation
    return Pose((x, y, -z), (-qx, -qy, qz, qw))


def to_unity(pose: Pose) -> Pose:
    return from_unity(pose)  # a mirror is its own inverse


def camera_from_opencv(rvec: Sequence[float], tvec: Sequence[float]) -> Pose:
    """Returns `anchor_from_camera`, given what `cv2.solvePnP` returns for points in the anchor frame."""
    opencv_from_anchor = Pose((tvec[0], tvec[1], tvec[2]), from_rotation_vector(rvec))
    return opencv_from_anchor.inverse() @ OPENCV_FROM_CAMERA


def from_opencv_board(x: float, y: float, width: float, height: float) -> Vector:
    """Converts to the anchor frame a point of an OpenCV board, measured right and down from its top left corner."""
    return (x - width / 2, 0.0, y - height / 2)
