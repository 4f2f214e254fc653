"""The `matte` command on real footage, and the learned matte in a render."""

from itertools import islice

import av
import cv2
import numpy as np
import pytest

from nreal_observer.calibration.base.errors import UserError


def pictures_of(path, step=1):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in islice(container.decode(video=0), 0, None, step)]


@pytest.fixture(scope="module")
def man(shared, tmp_path_factory):
    """Every fifth frame of the real clip, at half its size, as a video and as pictures."""
    path = tmp_path_factory.mktemp("man") / "man.avi"
    pictures = [cv2.pyrDown(rgb) for rgb in pictures_of(shared / "data/footage/person/pose2sim_cam01.mp4", 5)]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 12, (540, 960))
    for rgb in pictures:
        writer.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    writer.release()
    return path, pictures


@pytest.mark.parametrize("options", [[], ["--live"]], ids=["render", "live"])
def test_each_frame_has_a_mask_of_the_whole_man_from_his_cap_to_his_feet(run, models, man, tmp_path, options):
    run("matte", man[0], "--out", tmp_path / "masks", *options)
    masks = [cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in sorted((tmp_path / "masks").iterdir())]
    assert [mask.shape for mask in masks] == [(960, 540)] * 20
    for rgb, mask in zip(man[1], masks, strict=True):
        cap = cv2.erode(cv2.inRange(cv2.cvtColor(rgb[:400], cv2.COLOR_RGB2HSV), (88, 170, 60), (104, 255, 255)), None)
        assert cap.any() and np.mean(mask[:400][cap > 0] > 127) > 0.95
        _, _, stats, _ = cv2.connectedComponentsWithStats((mask > 127).astype(np.uint8))
        _, top, _, height, area = max(stats[1:].tolist(), key=lambda piece: piece[4])
        assert 560 < top + height < 700  # the rows where he stands, as a model read them from the frames
        assert 25_000 < area < 45_000
        assert not mask[720:].any()


def test_the_command_says_how_to_get_the_models_and_leaves_no_folder(run, take, tmp_path):
    with pytest.raises(UserError, match=r"tflite, is missing"):
        run("matte", next(take.glob("*.mkv")), "--out", tmp_path / "masks")
    assert not list(tmp_path.iterdir())


def test_content_does_not_show_through_dark_glasses_before_a_dark_wall(run, models, shared, tmp_path):
    run("render", shared / "data/field/dark-glasses.take", "--out", tmp_path / "out.mp4", "--start", 4.3)
    for rgb in pictures_of(tmp_path / "out.mp4"):
        is_content = (rgb[..., 0] > 120) & (rgb[..., 2] > 120) & (rgb[..., 1] < 80)
        ys, xs = np.nonzero(cv2.inRange(rgb[:130, 500:800], (190, 140, 110), (230, 180, 150)))  # his face
        x, y = 500 + round(np.median(xs)), ys.min()
        assert not is_content[y - 24 : y + 8, x - 8 : x + 8].any()
        assert is_content[y - 24 : y + 8, x - 60 : x - 40].all()
