"""What `render` can write besides the plain MP4: layers, motion and a crop."""

import json
import math
import struct
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from nreal_observer.bridge.offline.crop import crop_path
from nreal_observer.bridge.offline.layers import LayerWriter, _ProResClip
from nreal_observer.bridge.offline.motion_gltf import MotionExport
from nreal_observer.bridge.offline.timecode import Timecode
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from support.video import ffmpeg, probe


def over(plate, straight):
    alpha = straight[..., 3:] / 255
    return plate * (1 - alpha) + straight[..., :3] * alpha


def test_png_layers_recombine_even_where_content_adds_light(tmp_path):
    random = np.random.default_rng(1)
    plate, content = random.integers(0, 256, (99, 65, 3), np.uint8), random.integers(0, 256, (99, 65, 4), np.uint8)
    content[:50, :, :3] = content[:50, :, :3] * (content[:50, :, 3:] / 255)  # the rest is brighter than its alpha
    content[:5], content[-5:, :, 3] = 0, 0
    with closing(LayerWriter(tmp_path / "läyers", Fraction(30000, 1001), "png")) as writer:
        writer.write(plate, content, plate[..., 0])
    back = {path.parent.name: np.array(Image.open(path)) for path in tmp_path.glob("*/*/*.png")}
    composite = np.minimum(plate * (1 - content[..., 3:] / 255) + content[..., :3], 255)
    assert np.abs(over(back["plate"], back["content"]) - composite).max() <= 0.51
    assert (back["content"][:50, :, 3] == content[:50, :, 3]).all() and (back["matte"] == plate[..., 0]).all()
    assert len(list(tmp_path.glob("*/*/*.png"))) == 3
    assert json.loads((tmp_path / "läyers/layers.json").read_bytes())["rate"] == "30000/1001"


def test_prores_layers_keep_their_colours_and_alpha(tmp_path):
    plate = np.full((49, 65, 3), (200, 60, 30), np.uint8)
    content = np.zeros((49, 65, 4), np.uint8)
    content[:, 16:], content[:, 48:] = (20, 100, 50, 128), (0, 0, 255, 255)
    with closing(LayerWriter(tmp_path, Fraction(25), "prores")) as writer:
        for _ in range(3):
            writer.write(plate, content, content[..., 3])
    back = {}
    for name in ("plate", "content", "matte"):
        stream = probe(tmp_path / f"{name}.mov")["streams"][0]
        assert [stream[key] for key in ("profile", "nb_frames", "avg_frame_rate")] == ["4444", "3", "25/1"]
        raw = ffmpeg("-i", tmp_path / f"{name}.mov", "-f", "rawvideo", "-pix_fmt", "rgba", "-")
        back[name] = np.frombuffer(raw, np.uint8).reshape(3, 48, 64, 4)[2, 24, [8, 32, 56]].astype(int)
    assert back["content"][:, 3].tolist() == [0, pytest.approx(128, abs=1), 255]
    assert back["matte"][:, 0] == pytest.approx([0, 128, 255], abs=1)
    expected = np.array([(200, 60, 30), (120, 130, 65), (0, 0, 255)])
    assert over(back["plate"][:, :3], back["content"]) == pytest.approx(expected, abs=2)


def test_layers_that_cannot_be_written_say_so(write):
    with pytest.raises(UserError, match="taken: cannot be written"):
        LayerWriter(write("taken", ""), Fraction(25), "png")


@pytest.fixture
def motion():
    export = MotionExport()
    for frame in range(8):
        turn = tuple(number * (-1) ** frame for number in from_degrees(y=10 * frame))
        export.add_camera(frame / 4, Pose((frame, 1, 2), turn), Lens.centred(1920, 1080, 540))
        export.add_object(frame / 4, 1, "still", Pose((1, 2, 3)), (2, 2, 2))
        if frame in (2, 3, 6):
            export.add_object(frame / 4, ("glasses", 2), "bäll", Pose((0, frame, 0)), (1, 1, 1))
    return export


@pytest.mark.parametrize("name", ["a.glb", "a.gltf"])
def test_another_reader_finds_the_camera_and_the_objects(motion, tmp_path, name):
    motion.write(tmp_path / name)
    scene = trimesh.load_scene(tmp_path / name)
    assert scene.camera.fov[1] == pytest.approx(90)
    assert scene.graph["still"][0].tolist() == [[2, 0, 0, 1], [0, 2, 0, 2], [0, 0, 2, 3], [0, 0, 0, 1]]


def test_motion_is_keyed_and_an_absent_object_is_hidden(motion, tmp_path):
    motion.write(tmp_path / "a.glb")
    data = (tmp_path / "a.glb").read_bytes()
    (length,) = struct.unpack_from("<I", data, 12)
    document, (animation,) = json.loads(data[20 : 20 + length]), json.loads(data[20 : 20 + length])["animations"]

    def values(index):
        view = document["bufferViews"][document["accessors"][index]["bufferView"]]
        floats = np.frombuffer(data, "<f4", view["byteLength"] // 4, 28 + length + view["byteOffset"])
        return floats.reshape(document["accessors"][index]["count"], -1)

    keys = {}
    for channel in animation["channels"]:
        sampler, node = animation["samplers"][channel["sampler"]], document["nodes"][channel["target"]["node"]]
        keys[node["name"], channel["target"]["path"]] = np.hstack([values(sampler["input"]), values(sampler["output"])])
    assert keys["Camera", "translation"].tolist() == [[frame / 4, frame, 1, 2] for frame in range(8)]
    assert keys["Camera", "rotation"][:, 2] == pytest.approx([math.sin(math.radians(5 * n)) for n in range(8)])
    assert keys["bäll", "scale"][:, :2].tolist() == [[0, 0], [0.5, 1], [0.75, 1], [1, 0], [1.5, 1], [1.75, 0]]
    assert keys["still", "scale"][:, 0].tolist() == [0, 1.75]


def test_a_motion_file_with_nothing_in_it_is_refused(tmp_path):
    with pytest.raises(UserError, match="no motion"):
        MotionExport().write(tmp_path / "a.glb")


SECONDS = np.arange(600) / 30


def crop_centres(centres, half_width=100):
    action = [None if np.isnan(x) else (x - half_width, 400, x + half_width, 700) for x in centres]
    crops = np.array(crop_path([round(t * 1e9) + 5 * 10**12 for t in SECONDS], action, (1920, 1080), Fraction(9, 16)))
    assert (crops[:, 2:] - crops[:, :2] == (608, 1080)).all() and crops.min() >= 0 and crops[:, 2].max() <= 1920
    return crops[:, 0] + 304


@pytest.mark.parametrize("half_width", [100, 300, 500])
def test_the_crop_holds_still_while_the_action_only_jitters(half_width):
    centres = crop_centres(700 + np.random.default_rng(1).uniform(-15, 15, 600), half_width)
    assert np.ptp(centres) == 0 and abs(centres[0] - 700) < 15


@pytest.mark.parametrize("period_s", [20 / 3, 20 / 7])
def test_the_crop_keeps_moving_action_inside_smoothly_and_without_lag(period_s):
    phase = 2 * np.pi * SECONDS / period_s
    action = 960 + 700 * np.cos(phase)
    centres = crop_centres(action)
    assert np.abs(centres - action).max() <= 204 + 1
    lag_s = math.atan2((centres - 960) @ np.sin(phase), (centres - 960) @ np.cos(phase)) / 2 / np.pi * period_s
    assert abs(lag_s) < 1 / 30
    assert np.abs(np.diff(centres, 2)).max() < 2 + 2 * np.abs(np.diff(action, 2)).max()


def test_the_crop_rests_moves_ahead_of_the_action_and_rests_again():
    action = np.where(SECONDS < 9, 150.0, np.where(SECONDS < 11, np.nan, 1500))
    centres = crop_centres(action)
    assert np.ptp(centres[:230]) == np.ptp(centres[370:]) == 0 and np.diff(centres).min() >= 0
    assert np.nanmax(np.abs(centres - action)) <= 204


def test_a_crop_with_no_action_is_central_and_an_upright_picture_is_followed_up_and_down():
    assert crop_path([0], [None], (1920, 1080), 1) == [(420, 0, 1500, 1080)]
    assert crop_path([0], [(0, 1700, 50, 2500)], (1081, 1920), 1) == [(0, 840, 1080, 1920)]
    assert crop_path([], [], (1920, 1080), 1) == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has /dev/full")
def test_a_layer_on_a_disk_with_no_room_for_its_header_gives_an_error(tmp_path):
    (tmp_path / "plate.mov").symlink_to("/dev/full")
    with (
        pytest.raises(OSError, match="No space left"),
        closing(_ProResClip(tmp_path / "plate", Timecode(0, Fraction(30)))) as clip,
    ):
        for number in range(5):
            clip.write(np.zeros((90, 160, 3), np.uint8), number)
