"""Decodes the pictures of one app or one cast, for the live picture and for `render` alike."""

from dataclasses import replace

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from nreal_observer.calibration.base.arrays import Image
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.devices.app_view.layers import (
    AppLayer,
    EncodedPicture,
    LayerCodec,
    LayerFlags,
    LayerHeader,
    LayerImage,
    StreamKind,
)
from nreal_observer.devices.app_view.packed_frame import MAX_HEIGHT, MAX_WIDTH, clear_where_black, unpack
from nreal_observer.devices.media.colour import rgb_of
from nreal_observer.devices.shim.frames import MalformedError

MAX_WAITING_HEADERS, MAX_WAITING_IMAGES = 600, 8
MIN_TINT = 20  # a pixel whose channels differ by more than this is not grey, even after compression

_LINEAR = np.arange(256) / 255
_SRGB_FROM_LINEAR = (255 * (1.055 * _LINEAR ** (1 / 2.4) - 0.055).clip(0)).round().astype(np.uint8)


class LayerDecoder:
    """Decodes a stream's items in order.

    A picture of app view is joined to its header by the number in its pixels. The two take different ways through the
    network, so either may come first.
    """

    def __init__(self, kind: StreamKind) -> None:
        self._kind = kind
        self._contexts: dict[LayerCodec, av.VideoCodecContext] = {}
        self._headers: BoundedDict[int, LayerHeader] = BoundedDict(MAX_WAITING_HEADERS)
        self._images: BoundedDict[int, LayerImage] = BoundedDict(MAX_WAITING_IMAGES)
        self._reformatter = VideoReformatter()
        self._is_alpha_on_top = True

    def add(self, item: LayerHeader | EncodedPicture) -> list[AppLayer]:
        """Returns the layers that an item completes. Raises MalformedError for a picture that cannot be used."""
        if isinstance(item, LayerHeader):
            if image := self._images.pop(item.number, None):
                return [_joined(item, image)]
            self._headers[item.number] = item
            return []
        try:
            # An empty packet would end the stream.
            frames = self._context(item.codec).decode(av.Packet(item.data)) if item.data else []
        except av.FFmpegError as error:
            raise MalformedError("a picture cannot be decoded") from error
        if self._kind != "app view":
            return [AppLayer(item.t_ns, self._cast_image(frame)) for frame in frames]
        layers = []
        for number, image in map(unpack, frames):
            if header := self._headers.pop(number, None):
                layers.append(_joined(header, image))
            else:
                self._images[number] = image
        return layers

    def _cast_image(self, frame: av.VideoFrame) -> LayerImage:
        rgb = rgb_of(frame, self._reformatter)
        if self._kind == "first-person cast":
            return LayerImage(
                (frame.width, frame.height), 0, 0, np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), np.uint8)
            )
        if not (half := frame.height // 2):
            raise MalformedError("a picture is too small to hold colour and alpha")
        top, bottom = rgb[:half], rgb[half : 2 * half]
        # Nobody has seen which half the SDK puts on top. But the alpha is grey, so a half with any colour is not it.
        if _has_colour(top) != _has_colour(bottom):
            self._is_alpha_on_top = _has_colour(bottom)
        alpha, colour = (top, bottom) if self._is_alpha_on_top else (bottom, top)
        red, green, blue = cv2.split(colour)
        return LayerImage((frame.width, half), 0, 0, clear_where_black(red, green, blue, cv2.extractChannel(alpha, 1)))

    def _context(self, codec: LayerCodec) -> av.VideoCodecContext:
        if codec not in self._contexts:
            context = av.CodecContext.create(codec, "r")
            assert isinstance(context, av.VideoCodecContext)
            # More threads would hold frames back. FFmpeg counts the padding of each row in `max_pixels`.
            context.options = {"max_pixels": str((MAX_WIDTH + 64) * MAX_HEIGHT), "threads": "1"}
            self._contexts[codec] = context
        return self._contexts[codec]


def _has_colour(rgb: Image) -> bool:
    return bool(np.count_nonzero(np.ptp(rgb[::8, ::8], axis=2) > MIN_TINT) > 2)


def _joined(header: LayerHeader, image: LayerImage) -> AppLayer:
    if header.flags & LayerFlags.LINEAR and image.rgba.size:
        # We blend sRGB bytes. A translucent colour that was premultiplied in linear light is brighter in those than
        # its alpha says, so it needs more alpha. Additive light has none, and gets none.
        red, green, blue, alpha = cv2.split(image.rgba)
        needed = cv2.min(cv2.LUT(alpha, _SRGB_FROM_LINEAR), cv2.max(cv2.max(red, green), blue))
        image = replace(image, rgba=np.asarray(cv2.merge([red, green, blue, cv2.max(alpha, needed)]), np.uint8))
    return AppLayer(header.t_ns, image, header)
