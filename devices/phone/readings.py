"""Reads the motion samples and the WebXR pose and lens in a frame's header. What makes no sense is left out."""

import math
from dataclasses import replace
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.geometry.encoder_crop import EncoderCrop
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, Vector, checked_pose, from_degrees
from nreal_observer.calibration.geometry.sensors import SensorSample, XrPose, checked_sample
from nreal_observer.devices.phone.packets import Video

MAX_BEFORE_MS, MAX_AFTER_MS = 5000, 100  # how far a sample's time may be from that of the frame that carries it
MIN_SPACING_NS = 2 * MILLISECOND
MIN_FOCAL, MAX_FOCAL = 0.2, 5.0  # in lengths of the picture's longer side
MAX_PIXEL_ASPECT = 1.1

Value = TypeVar("Value")


class _Sample(Struct, array_like=True):
    after_ms: Annotated[float, Meta(ge=-MAX_BEFORE_MS, le=MAX_AFTER_MS)]  # from the frame's time
    angular_velocity: Raw
    gravity: Raw


class _Xr(Struct):
    world: Annotated[int, Meta(ge=0, lt=1 << 53)]
    pose: Raw  # x y z qx qy qz qw, or null
    lens: tuple[float, float, float, float]  # fx fy cx cy. Like the pose, it is for the picture before it is turned


_decode_list = msgspec.json.Decoder(list[Raw])
_decode_sample = msgspec.json.Decoder(_Sample)
_decode_vector: msgspec.json.Decoder[Vector] = msgspec.json.Decoder(Vector)
_decode_numbers = msgspec.json.Decoder(list[float])
_decode_xr = msgspec.json.Decoder(_Xr)


class MotionReader:
    """Reads one phone's motion samples. Their times always rise, unless the frames' own clock goes back."""

    def __init__(self) -> None:
        self._last_ns = 0

    def read(self, header: Video) -> list[SensorSample]:
        if self._last_ns > header.t_ns + 2 * MAX_AFTER_MS * MILLISECOND:
            self._last_ns = 0
        samples = []
        for raw in _decoded(header.motion, _decode_list) or ():
            if (sent := _decoded(raw, _decode_sample)) is None:
                continue
            t_ns = header.t_ns + round(sent.after_ms * MILLISECOND)
            vectors = _decoded(sent.angular_velocity, _decode_vector), _decoded(sent.gravity, _decode_vector)
            if t_ns >= self._last_ns + MIN_SPACING_NS and (sample := checked_sample(t_ns, *vectors)):
                samples.append(sample)
                self._last_ns = t_ns
        return samples


def read_xr(header: Video, size: tuple[int, int], crop: EncoderCrop) -> tuple[XrPose | None, Lens | None]:
    """Returns the pose and the lens of the upright picture. `size` is what the encoder made of the header's size."""
    if (sent := _decoded(header.xr, _decode_xr)) is None:
        return None, None
    lens = Lens(header.width, header.height, *sent.lens)
    if not _is_plausible(lens):
        return None, None
    lens = replace(lens, width=size[0], height=size[1]) if any(crop) else lens.resized(*size)
    for _ in range(header.rotation // 90):
        lens = Lens(lens.height, lens.width, lens.fy, lens.fx, lens.height - 1 - lens.cy, lens.cx)
    numbers = _decoded(sent.pose, _decode_numbers)
    if numbers is None or len(numbers) != 7 or (pose := checked_pose(numbers)) is None:
        return None, lens
    return XrPose(sent.world, pose @ Pose(rotation=from_degrees(z=header.rotation)), header.rotation), lens


def _is_plausible(lens: Lens) -> bool:
    side = max(lens.width, lens.height)
    return (
        all(MIN_FOCAL < focal / side < MAX_FOCAL for focal in (lens.fx, lens.fy))
        and abs(math.log(lens.fx / lens.fy)) < math.log(MAX_PIXEL_ASPECT)
        and max(abs(lens.cx / lens.width - 0.5), abs(lens.cy / lens.height - 0.5)) < 0.25
    )


def _decoded(raw: Raw, decoder: msgspec.json.Decoder[Value]) -> Value | None:
    try:
        return decoder.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
