"""Checks a phone's stream as it arrives: whether it can be decoded, and what size its pictures truly have."""

from typing import NamedTuple

import av
from msgspec import structs

from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.geometry.encoder_crop import EncoderCrop, encoder_crop
from nreal_observer.devices.phone.decodability import DecodeMonitor
from nreal_observer.devices.phone.decoder import open_codec
from nreal_observer.devices.phone.packets import Video

CHECK_EVERY_NS = 400 * MILLISECOND  # every JPEG is a key frame, and to decode them all twice would cost too much


class CheckedFrame(NamedTuple):
    """The header of a frame that can be decoded, and what its encoder cut off."""

    header: Video  # with the true size
    crop: EncoderCrop


class StreamCheck:
    """Checks a stream by decoding only its key frames, which is quick enough to do before each frame is stored."""

    def __init__(self) -> None:
        self.monitor = DecodeMonitor()
        self._context: av.VideoCodecContext | None = None
        self._checked: Video | None = None  # the last key frame that was decoded, or failed to
        self._size: tuple[int, int] | None = None

    def check(self, header: Video, payload: bytes) -> CheckedFrame | None:
        """Returns the frame's true size and crop, or None if it or its key frame cannot be decoded."""
        if header.key and payload and self._is_due(header):
            self._size, self._checked = self._decoded_size(header, payload), header
            if self._size is None:
                self.monitor.add_rejected_key_frame(header)
                return None
        size = self._size if payload and self._checked and self._checked.codec == header.codec else None
        self.monitor.add(header, is_decoded=size is not None)
        if size is None:
            return None
        crop = encoder_crop((header.width, header.height), size, header.rotation)
        return CheckedFrame(structs.replace(header, width=size[0], height=size[1]), crop)

    def _is_due(self, header: Video) -> bool:
        last = self._checked
        if last is None or self._size is None or header.codec != "jpeg":
            return True
        is_alike = (last.codec, last.width, last.height) == (header.codec, header.width, header.height)
        return not (is_alike and 0 <= header.t_ns - last.t_ns < CHECK_EVERY_NS)

    def _decoded_size(self, header: Video, payload: bytes) -> tuple[int, int] | None:
        if self._context is None or self._checked is None or self._checked.codec != header.codec:
            self._context = open_codec(header.codec)
        try:
            frames = [*self._context.decode(av.Packet(payload)), *self._context.decode(None)]
        except av.FFmpegError:
            frames = []
        self._context.flush_buffers()
        return (frames[-1].width, frames[-1].height) if frames else None
