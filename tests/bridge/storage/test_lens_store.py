"""Lenses are remembered for each camera, zoom and shape of picture."""

from dataclasses import replace

import pytest

from nreal_observer.bridge.storage.lens_store import LensStore
from nreal_observer.calibration.geometry.lens import Lens

LENS = Lens(1920, 1080, 1500, 1503, 959.5, 545.5, "pinhole", (0.1, -0.2, 0.001, 0, 0))
OTHER = replace(LENS, fx=1400)


def test_a_lens_is_recalled_for_its_camera_zoom_and_shape_only(tmp_path):
    LensStore(tmp_path).remember("Rückkamera/0", "1", LENS, "board")
    store = LensStore(tmp_path)
    small, turned = (store.recall("Rückkamera/0", "1", *size) for size in ((1280, 720), (1080, 1920)))
    assert (small.width, small.fx, small.cy, small.distortion) == (1280, 1000, pytest.approx(363.5), LENS.distortion)
    assert (turned.width, turned.fx, turned.fy) == (1080, 1503, 1500)
    assert store.recall("Rückkamera/0", "1", 640, 480) is None
    assert store.recall("Rückkamera/0", "2", 1920, 1080) is None
    assert store.recall("webcam", "1", 1920, 1080) is None


def test_a_boards_lens_is_preferred_to_one_from_movement(tmp_path):
    store, another_process = LensStore(tmp_path), LensStore(tmp_path)
    store.remember("a", "", OTHER, "movement")
    another_process.remember("a", "", LENS.resized(1280, 720), "board")
    store.remember("a", "", replace(OTHER, fx=1300), "movement")
    assert store.recall("a", "", 1920, 1080).fx == pytest.approx(1500)
    assert sorted(entry.lens.fx for entry in another_process.all()) == [1000, 1400]


@pytest.mark.parametrize(
    ("content", "message"), [(b'{"format_version": 1, "cam', "damaged"), (b'{"format_version": 2}', "a later")]
)
def test_an_unreadable_file_is_warned_of_once_and_kept(tmp_path, content, message):
    warnings = []
    store = LensStore(tmp_path, warnings.append)
    store.remember("a", "", LENS, "board")
    store.remember("b", "", LENS, "board")
    path = store.all()[0].path
    path.write_bytes(content)
    assert store.recall("a", "", 1920, 1080) is None and store.recall("b", "", 1920, 1080).fx == 1500
    assert len(warnings) == 1 and message in warnings[0]
    store.remember("a", "", OTHER, "board")
    assert store.recall("a", "", 1920, 1080).fx == 1400
    assert path.with_suffix(".unread").read_bytes() == content and "is kept as" in warnings[1]


def test_a_folder_that_cannot_be_written_is_a_warning(write):
    warnings = []
    LensStore(write("home", ""), warnings.append).remember("a", "", LENS, "board")
    assert "cannot be written" in warnings[0]
