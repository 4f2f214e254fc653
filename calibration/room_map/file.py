"""Encodes and reads `.room` files, which hold the keyframes of a room map."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import cv2
import msgspec
import numpy as np
from msgspec import Meta, Struct

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.text_files import read_bytes
from nreal_observer.calibration.base.user_files import error_context
from nreal_observer.calibration.geometry.camera_pose import CameraPose
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.room_map.keyframes import (
    MAX_KEYFRAMES,
    MIN_LANDMARKS,
    ROOM_LANDMARK,
    RoomKeyframe,
)

FORMAT_VERSION = 1
JPEG_QUALITY = 90
MAX_BYTES = 128 << 20
MAX_SIDE, MAX_LANDMARKS = 1000, 1000

Bounded = Annotated[float, Meta(ge=-1e4, le=1e4)]


class StoredKeyframe(Struct):
    """One keyframe of a `.room` file."""

    pose: tuple[Bounded, Bounded, Bounded, Bounded, Bounded, Bounded]  # as `CameraPose.vector`
    lens: Lens
    jpeg: bytes
    landmarks: Annotated[bytes, Meta(max_length=MAX_LANDMARKS * ROOM_LANDMARK.itemsize)]
    error: Annotated[float, Meta(gt=0, le=10)]
    is_anchored: bool


class RoomVersion(Struct):
    """The part of a `.room` file that every version has."""

    format_version: int


class StoredRoom(RoomVersion):
    """The content of a `.room` file, which is MessagePack."""

    keyframes: Annotated[list[StoredKeyframe], Meta(max_length=MAX_KEYFRAMES)]


def encode_room(room: Sequence[RoomKeyframe]) -> bytes:
    keyframes = [
        StoredKeyframe(
            tuple(one.pose.vector.tolist()),
            one.lens,
            cv2.imencode(".jpg", one.picture, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1].tobytes(),
            one.landmarks.tobytes(),
            one.error,
            one.is_anchored,
        )
        for one in room
        if len(one.landmarks) >= MIN_LANDMARKS
    ]
    return msgspec.msgpack.encode(StoredRoom(FORMAT_VERSION, keyframes), enc_hook=float)


def read_room(path: Path) -> tuple[RoomKeyframe, ...]:
    with error_context(path):
        data = read_bytes(path, MAX_BYTES)
        try:
            if (version := msgspec.msgpack.decode(data, type=RoomVersion).format_version) > FORMAT_VERSION:
                raise UserError(
                    f"has format version {version}, which a newer nreal-observer wrote. Upgrade to read it."
                )
            return tuple(map(_keyframe_of, msgspec.msgpack.decode(data, type=StoredRoom).keyframes))
        except (msgspec.DecodeError, ValueError, cv2.error):
            raise UserError("is damaged, or is not a room map.") from None


def _keyframe_of(stored: StoredKeyframe) -> RoomKeyframe:
    picture = cv2.imdecode(np.frombuffer(stored.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    landmarks, lens = np.frombuffer(stored.landmarks, ROOM_LANDMARK).copy(), stored.lens
    numbers = np.column_stack([landmarks[name] for name in ("pixel", "ray", "inverse_depth", "sigma")])
    if (
        picture is None
        or max(picture.shape) > MAX_SIDE
        or len(set(landmarks["id"].tolist())) < max(len(landmarks), MIN_LANDMARKS)
        or not (np.isfinite(numbers).all() and (numbers[:, -2:] > 0).all() and (landmarks["ray"][:, 2] > 0).all())
        or not all(0 < number < 1e6 for number in (lens.width, lens.height, lens.fx, lens.fy))
    ):
        raise ValueError
    pose = CameraPose.from_vector(np.array(stored.pose))
    return RoomKeyframe(pose, lens, np.asarray(picture, np.uint8), landmarks, stored.error, stored.is_anchored)
