"""Decodes the phone's frames, whichever codec and size each comes in."""

import av
from av.video.reformatter import ColorRange

from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.devices.media.decoding import RgbConverter
from nreal_observer.devices.media.frames import CameraFrame
from nreal_observer.devices.phone.packets import MAX_SIDE, Video

FFMPEG_CODECS = {"h264": "h264", "vp8": "vp8", "jpeg": "mjpeg"}
MATRICES = {"bt709": 1, "bt470bg": 5, "smpte170m": 6, "bt2020-ncl": 9}  # WebCodecs' names, and their codes
UNSPECIFIED = 2


def tag_colors(frame: av.VideoFrame, codec: str, matrix: str, full_range: bool) -> None:
    """Tags a frame with the colour space that the page reported, where the stream itself has no usable tags."""
    if matrix in MATRICES and (frame.colorspace == UNSPECIFIED or codec == "vp8"):
        frame.colorspace = MATRICES[matrix]
        frame.color_range = ColorRange.JPEG if full_range else ColorRange.MPEG


def open_codec(codec: str) -> av.VideoCodecContext:
    """Creates a decoder for one of the phone's codecs, which outputs each frame at once."""
    context = av.CodecContext.create(FFMPEG_CODECS[codec], "r")
    assert isinstance(context, av.VideoCodecContext)
    context.options = {"max_pixels": str(MAX_SIDE**2), "threads": "1"}  # more threads would hold frames back
    return context


class PhoneDecoder:
    """Decodes one phone's video packets in order. After an error or a change of codec, it waits for a key frame."""

    def __init__(self) -> None:
        self._context: av.VideoCodecContext | None = None
        self._codec = ""
        self._headers: BoundedDict[int, Video] = BoundedDict(17)  # of frames inside the decoder
        self._converter = RgbConverter()

    def decode(self, header: Video, payload: bytes) -> list[tuple[Video, av.VideoFrame]] | None:
        """Returns the decoded frames with their headers, or None if the packet cannot be decoded.

        Every packet must come here, even one that will not be shown, because later frames refer to it.
        """
        if header.key and (self._context is None or header.codec != self._codec):
            self._context, self._codec = open_codec(header.codec), header.codec
        if self._context is None or header.codec != self._codec or not payload:
            return None
        packet = av.Packet(payload)
        packet.pts = header.seq
        self._headers[header.seq] = header
        try:
            return [(self._headers.pop(frame.pts or 0, header), frame) for frame in self._context.decode(packet)]
        except av.FFmpegError:
            self._context = None  # until the next key frame
            return None

    def picture(self, header: Video, frame: av.VideoFrame, t_ns: int) -> CameraFrame:
        """Returns a decoded frame upright."""
        tag_colors(frame, header.codec, header.matrix, header.full_range)
        can_wait = self._converter.can_wait(frame, -header.rotation)
        return CameraFrame(frame if can_wait else self._converter.convert(frame, -header.rotation), t_ns)
