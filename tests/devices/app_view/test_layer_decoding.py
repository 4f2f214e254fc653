import struct

import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace

from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.app_view import wire
from nreal_observer.devices.app_view.decoder import LayerDecoder
from nreal_observer.devices.app_view.layers import EncodedPicture, Frustum, LayerHeader
from nreal_observer.devices.shim.frames import MalformedError
from support.packed_frames import as_h264, as_jpeg, packed

PATCHES = {  # each with its premultiplied colour as drawn, and as it should be composited
    "magenta": ((255, 0, 255, 255), (255, 0, 255, 255)),
    "half white": ((128, 128, 128, 128), (128, 128, 128, 128)),
    "additive": ((200, 120, 20, 0), (200, 120, 20, 0)),
    "black panel": ((0, 0, 0, 255), (0, 0, 0, 0)),
    "dark green": ((10, 70, 20, 255), (10, 70, 20, 255)),
}
ENCODINGS = {
    "jpeg": lambda picture: ("mjpeg", as_jpeg(picture)),
    "jpeg 4:4:4": lambda picture: ("mjpeg", as_jpeg(picture, subsampling="4:4:4")),
    "jpeg upside down": lambda picture: ("mjpeg", as_jpeg(picture[::-1])),
    "601 limited": lambda picture: ("h264", *as_h264([picture])),
    "709 limited": lambda picture: ("h264", *as_h264([picture], Colorspace.ITU709)),
    "709 full upside down": lambda picture: ("h264", *as_h264([picture[::-1]], Colorspace.ITU709, ColorRange.JPEG)),
}


def header(number):
    return LayerHeader(number, 0, 0, Pose(), Frustum(1, 1, 1, 1))


def add_picture(decoder, codec, data):
    return decoder.add(EncodedPicture(0, codec, data, is_key=True))


def empty_layer(number):
    return as_jpeg(packed(number, np.zeros((128, 128, 4), np.uint8)))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_colour_alpha_and_depth_survive_any_range_matrix_and_row_order(encoding):
    rgba, depth = np.zeros((384, 640, 4), np.uint8), np.zeros((384, 640))
    for index, (drawn, _) in enumerate(PATCHES.values()):
        area = np.s_[50:110, 70 + 100 * index : 130 + 100 * index]
        rgba[area], depth[area] = drawn, 0.5 * (index + 1)
    decoder = LayerDecoder("app view")
    decoder.add(header(0xA1B2C3D4))
    [layer] = add_picture(decoder, *ENCODINGS[encoding](packed(0xA1B2C3D4, rgba, depth)))
    image = layer.image
    assert image.size == (640, 384)
    assert image.rgba.shape[0] < 100
    for index, (_, expected) in enumerate(PATCHES.values()):
        x = 100 + 100 * index
        assert image.rgba[80 - image.top, x - image.left].tolist() == pytest.approx(expected, abs=3)
        assert image.depth[20, x // 4] == pytest.approx(0.5 * (index + 1), rel=0.05)
    assert not image.depth[40:].any()


def test_a_picture_finds_its_header_whichever_comes_first():
    decoder = LayerDecoder("app view")
    assert add_picture(decoder, "mjpeg", empty_layer(7)) == decoder.add(header(8)) == []
    assert [layer.header.number for layer in decoder.add(header(7))] == [7]
    [layer] = add_picture(decoder, "mjpeg", empty_layer(8))
    assert (layer.header.number, layer.image.rgba.size) == (8, 0)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"not a picture", "cannot be decoded"),
        (as_jpeg(np.zeros((720, 1000, 3), np.uint8)), "1000x720 is not the size"),
        (as_jpeg(np.zeros((288, 128, 3), np.uint8)), "no layer number"),
        (as_jpeg(np.zeros((288, 128), np.uint8)), "pixel format gray"),
        (as_jpeg(np.zeros((4032, 4096), np.uint8)), "cannot be decoded"),
    ],
    ids=["text", "size", "black", "grey", "huge"],
)
def test_another_picture_is_refused_with_its_cause_and_the_next_is_read(data, cause):
    decoder = LayerDecoder("app view")
    decoder.add(header(1))
    with pytest.raises(MalformedError, match=cause):
        add_picture(decoder, "mjpeg", data)
    assert len(add_picture(decoder, "mjpeg", empty_layer(1))) == 1


def test_a_request_and_a_layer_have_the_documented_bytes_and_axes():
    ours, unity = Pose((1, 2, 3), (0.5, 0.5, 0.5, 0.5)), struct.pack("<7f", 1, 2, -3, -0.5, -0.5, 0.5, 0.5)
    frustum, tangents = Frustum(0.5, 0.75, 0.25, 1), struct.pack("<4f", 0.5, 0.75, 0.25, 1)
    tag = (2**62 + 1).to_bytes(8, "little")
    request = wire.ViewRequest(ours, frustum, 1280, tag=2**62 + 1).encode()
    assert request == bytes([55, 0, 0, 0, 3]) + tag + unity + tangents + b"\x00\x05\x00"
    body = b"\x09\0\0\0" + tag + (1500).to_bytes(8, "little") + unity + tangents + b"\x06JPEG"
    assert wire.decode_layer(body) == (LayerHeader(9, 2**62 + 1, 1_500_000, ours, frustum, 6), b"JPEG")


def test_messages_are_split_wherever_the_bytes_are_cut_and_a_long_one_is_refused():
    splitter, data = wire.MessageSplitter(10), b"\x02\0\0\0\x07ab\0\0\0\0\x63"
    assert [one for byte in data for one in splitter.feed(bytes([byte]))] == [(7, b"ab"), (99, b"")]
    with pytest.raises(MalformedError, match="11 bytes"):
        list(splitter.feed(b"\x0b\0\0\0\x05"))


@pytest.mark.parametrize("tangents", [(1, -1, 1, 1), (1, 1, float("nan"), 1), (1, 1, 1, 1e9)])
def test_a_layer_with_an_impossible_field_of_view_is_refused(tangents):
    with pytest.raises(MalformedError, match="field of view"):
        wire.decode_layer(struct.pack("<IqQ7f4fB", 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, *tangents, 0))
