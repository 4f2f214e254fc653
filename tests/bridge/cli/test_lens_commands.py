"""The `calibrate` and `lens` commands, run in this process."""

import json
from functools import cache

import cv2
import numpy as np
import pillow_heif
import pytest
from click.testing import CliRunner
from PIL import Image

from nreal_observer.bridge.cli.calibrate import calibrate
from nreal_observer.bridge.cli.lens import lens
from nreal_observer.bridge.storage.lens_store import LensStore
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens
from support.lens_photos import WIDE, charuco, photos, stances


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NREAL_OBSERVER_HOME", str(tmp_path / "home"))


def run(command, *arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def written_lens(name="lens.yaml"):
    """Returns the width, height, fx, fy, cx and cy, as OpenCV reads them."""
    storage = cv2.FileStorage(name, cv2.FILE_STORAGE_READ)
    size = [storage.getNode(key).real() for key in ("image_width", "image_height")]
    return (*size, *storage.getNode("camera_matrix").mat()[[0, 1, 0, 1], [0, 1, 2, 2]])


@cache
def pictures():
    return list(photos(WIDE, charuco(), stances(WIDE, 8, distance=(1.9, 2.2))))


@pytest.mark.parametrize(
    ("name", "pattern", "published", "within", "is_rough"),
    [("chessboard", "", (535.92, 535.92), 0.01, False), ("charuco", "img_0*.jpg", (452.51, 456.77), 0.02, True)],
)
def test_real_photos_give_their_published_focal_lengths(shared, name, pattern, published, within, is_rough):
    folder = shared / "data/calibration" / name
    output = run(calibrate, folder / pattern, "--board", folder / "board.toml")
    assert written_lens()[2:4] == pytest.approx(published, rel=within)
    assert ("That is rough" in output) == is_rough


def test_photos_in_mixed_orientations_give_the_lens_for_the_commonest(tmp_path, write):
    for number, (picture, orientation) in enumerate(zip(pictures(), [6, 6, 1, 6, 3, 8, 6, 6], strict=True)):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(picture).save(f"é {number}.JPG", exif=exif, quality=95)
    Image.fromarray(pictures()[0][:, :480]).save("cropped.png")
    Image.fromarray(pictures()[1][:, ::-1]).save("selfie.png")
    Image.new("L", (640, 360)).save("pocket.png")
    write("torn.jpg", (tmp_path / "é 0.JPG").read_bytes()[:3000])
    output = run(calibrate, tmp_path)
    assert written_lens() == pytest.approx((360, 640, 465, 465, 359 - 174, 326), abs=2)  # a quarter turn clockwise
    for note in ("from 8 views", "cropped.png: the size is 480x360", "mirrored: selfie.png", "not found in pocket.png"):
        assert note in output
    assert "torn.jpg: is not a photo" in output


def test_heic_photos_in_mixed_orientations_give_the_same_lens_as_jpeg(tmp_path):
    for number, (picture, orientation) in enumerate(zip(pictures(), [6, 6, 1, 6, 3, 8, 6, 6], strict=True)):
        exif = Image.Exif()
        exif[0x0112] = orientation
        pillow_heif.from_pillow(Image.fromarray(picture)).save(
            f"IMG_{number}.HEIC", exif=exif.tobytes(), enc_params={"preset": "ultrafast"}
        )
    assert "from 8 views" in run(calibrate, tmp_path)
    assert written_lens() == pytest.approx((360, 640, 465, 465, 359 - 174, 326), abs=2)


def test_a_phones_heic_photos_give_their_lens(shared):
    run(calibrate, shared / "data/field/heic", "--board", shared / "data/field/heic/board.toml")
    assert written_lens() == pytest.approx((960, 540, 760, 760, 492, 262), abs=2)


def test_large_16_bit_photos_give_a_lens_at_their_full_size():
    for number, picture in enumerate(pictures()[:4]):
        large = cv2.resize(picture[..., 0].astype(np.uint16) * 257, (2560, 1440), interpolation=cv2.INTER_CUBIC)
        Image.fromarray(large).save(f"{number}.tif")
    run(calibrate, "*.tif")
    assert written_lens() == pytest.approx((2560, 1440, 1860, 1860, 4 * 326 + 1.5, 4 * 174 + 1.5), rel=0.01)


def test_a_video_gives_the_lens_and_an_earlier_file_is_kept(write):
    writer = cv2.VideoWriter("sheet.avi", cv2.VideoWriter.fourcc(*"MJPG"), 30, WIDE.size)
    for picture in pictures():
        writer.write(cv2.blur(picture, (7, 1)))
        writer.write(picture)
    writer.release()
    earlier = write("lens.yaml", "earlier")
    with pytest.raises(UserError, match="--force"):
        run(calibrate, "sheet.avi")
    assert earlier.read_bytes() == b"earlier"
    assert "from 8 views" in run(calibrate, "sheet.avi", "--force")
    assert written_lens() == pytest.approx((640, 360, 465, 465, 326, 174), abs=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone*.jpg"], "no such file"),
        (["empty"], "holds no photos or videos"),
        (["a.heic"], "is not a photo"),
        (["a.txt"], "a.txt: is not a video"),
        (["dot.png"], "not found in any picture"),
        (["dot.png", "--out", "dot.png", "--force"], "should end in .yaml"),
    ],
)
def test_what_cannot_be_used_is_named_and_nothing_is_written(tmp_path, write, arguments, message):
    (tmp_path / "empty").mkdir()
    write("a.heic", "?"), write("a.txt", "?"), Image.new("RGB", (1, 1)).save("dot.png")
    with pytest.raises(UserError, match=message):
        run(calibrate, *arguments)
    assert not (tmp_path / "lens.yaml").exists()


def test_remembered_lenses_are_listed_and_forgotten():
    assert "No lens" in run(lens, "--list")
    for camera, zoom in (("Back Camera", "1"), ("Back Camera", "2"), ("webcam", "")):
        LensStore().remember(camera, zoom, Lens.centred(640, 360, 500), "board")
    assert "2. webcam\n   640x360, fx 500.0, by board" in run(lens, "--list")
    assert "only a guess" in run(lens, "--list")
    assert "Forgot 2 lenses" in run(lens, "--forget", "back camera")
    (left,) = json.loads(run(lens, "--list", "--json"))
    assert (left["camera"], json.loads(run(lens, left["file"], "--json"))["fx"]) == ("webcam", 500)
    with pytest.raises(UserError, match="no lens is remembered for '2'"):
        run(lens, "--forget", "2")
    assert "Forgot 1 lens of webcam" in run(lens, "--forget", "1")
