"""Only the drawn parts of a live picture are converted for the encoder."""

import av
import numpy as np
from PIL import Image

from nreal_observer.bridge.encoding.drawn_frame import DrawnFrame, yuv_of
from nreal_observer.bridge.encoding.yuv import tag_bt709
from nreal_observer.bridge.imaging.layer import Layer, Rectangle
from nreal_observer.bridge.imaging.logo import Logo
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.pipeline.frame_pipeline import FramePipeline
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.media.frames import CameraFrame

SCENE = 'floor = -0.5\n[matte]\nmethod = "off"\n[object.Ball]\nmodel = "sphere"\nscale = 0.3\ncolor = "#f80"\n'


def test_content_shadow_and_logo_reach_the_encoder_and_all_else_is_the_cameras_own(shoot, tmp_path):
    shot = shoot(SCENE, Lens.centred(640, 360, 300)).put("Ball", Pose((0.013, 0, 0)))
    Image.new("RGBA", (31, 9), (0, 0, 255, 128)).save(tmp_path / "logo.png")
    pipeline = FramePipeline(shot.stages, shot.meshes._meshes.scene, Quality.LIVE, logo=Logo(tmp_path / "logo.png"))
    clean = np.vstack([np.random.default_rng(1).integers(120, 180, (360, 640)), np.full((180, 640), 128)]).astype("u1")
    tag_bt709(decoded := av.VideoFrame.from_ndarray(clean, format="yuv420p"))
    before = CameraFrame(decoded, 0).rgb
    composite = pipeline.composite(pipeline.locate(1, CameraFrame(decoded, 0), 0))
    frame, _ = pipeline.programme_frame(composite, wearer_view=False, inset=False)
    assert isinstance(frame, DrawnFrame) and composite.drawing.shadows and composite.drawing.layers

    ours = yuv_of(frame, (640, 360)).to_ndarray().astype(int)
    source = av.VideoFrame.from_ndarray(frame.rgb, format="rgb24")
    ffmpegs = source.reformat(format="yuv420p", dst_colorspace="ITU709", interpolation="AREA").to_ndarray()
    assert np.abs(ours - ffmpegs)[:360].max() <= 3
    assert np.percentile(np.abs(ours - ffmpegs)[360:], 99.5) <= 2
    is_untouched = (frame.rgb == before).all(axis=2)
    assert 0.01 < 1 - is_untouched.mean() < 0.1
    assert np.mean((ours[:360] != clean[:360])[is_untouched]) < 0.005  # a shadow's rim may round to no change
    assert np.array_equal(decoded.to_ndarray(), clean)


def test_no_box_shows_round_content_where_the_cameras_colour_is_too_bright_for_rgb():
    clean = np.repeat(np.uint8([200, 90, 190]), (48, 12, 12))[:, None].repeat(64, axis=1)  # its red would be 325
    tag_bt709(decoded := av.VideoFrame.from_ndarray(clean, format="yuv420p"))
    layer, rgb = Layer(Rectangle(5, 7, 36, 30), np.zeros((23, 31, 4), np.uint8)), CameraFrame(decoded, 0).rgb
    layer.rgba[4:9, 6:11] = (0, 0, 255, 255)  # the picture's rows and columns 11 to 15
    layer.blend_onto(rgb)
    ours = yuv_of(DrawnFrame(rgb, 0, decoded=decoded, drawn=[(layer.area, layer.rgba)]), (64, 48)).to_ndarray()

    y, (u, v) = ours[:48], ours[48:].reshape(2, 24, 32)
    assert (y[14, 14], u[7, 7], v[7, 7]) == (32, 240, 118)  # BT.709's blue
    assert np.argwhere(y != 200).tolist() == [[row, column] for row in range(11, 16) for column in range(11, 16)]
    for is_changed in (u != 90, v != 190):
        assert np.argwhere(is_changed).tolist() == [[row, column] for row in range(5, 8) for column in range(5, 8)]
