"""Mapping markers, and solving the lens, from a walk round the anchor."""

import math
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from nreal_observer.bridge.cli.track import track
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.board import WEARER_MARKER, MarkerBoard, default_anchor
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.markers.board_writer import write_board
from support import trials
from support.room import corners_of, frames_in, laid_anchor, room, sheet
from support.trials import errors_px, run_tracker, true_lens

SMALL = (640, 360)
EXTRA = {
    11: sheet(11, (0.9, 0.6, -1.0), 0.3, (90, -20, 0)),  # upright
    12: sheet(12, (-0.65, 0.2, 0.1), 0.12, (40, 10, 15)),
}
ON_THE_GLASSES = sheet(WEARER_MARKER, (-0.1, 0.55, -0.3), 0.12, (90, 0, 0))
CARRIED = sheet(13, (-0.7, 0.6, -0.7), 0.2, (90, 0, 0), shift=lambda t: (0.1 * t, 0.1 * math.sin(2 * t), 0))


@pytest.fixture(scope="module")
def walked(tmp_path_factory):
    """Runs `track` without a lens, on a walk round the anchor that was filmed with barrel distortion."""
    folder, extra = tmp_path_factory.mktemp("walk"), [*EXTRA.values(), CARRIED, ON_THE_GLASSES]
    clip = trials.orbit(extra=extra, seconds=5, size=SMALL, focal=0.62, distortion=(-0.15, 0.04, 0, 0))
    outputs = ["--out", folder / "path.tum", "--map", folder / "map.toml", "--save-lens", folder / "lens.yaml"]
    result = CliRunner().invoke(track, map(str, [clip.film(folder / "walk.mp4"), *outputs]), catch_exceptions=False)
    return clip, folder, result.output


def test_the_lens_is_solved_and_applied_to_the_first_frames_too(walked):
    clip, folder, _ = walked
    lens = read_lens(str(folder / "lens.yaml"))
    assert lens.fx == pytest.approx(0.62 * 640, rel=0.02)
    assert lens.distortion[0] == pytest.approx(-0.15, abs=0.03)
    rows = np.loadtxt(folder / "path.tum")
    assert len(rows) == 150
    assert max(math.dist(row[1:4], clip.path(row[0])[1]) for row in rows) < 0.04  # a typical lens gives 0.4


def test_extra_markers_of_any_size_and_tilt_are_mapped_unless_they_move(walked):
    _, folder, output = walked
    corners = read_anchor(folder / "map.toml").corners
    assert sorted(set(corners) - set(default_anchor().corners)) == [11, 12]
    assert "Seen but not mapped: 13." in output
    for marker, placed in EXTRA.items():
        assert np.abs(corners[marker] - corners_of(placed)).max() < 0.03


def test_sheets_laid_by_hand_are_measured_and_the_frame_stays_their_best_fit(walked):
    corners = np.array([read_anchor(walked[1] / "map.toml").corners[marker] for marker in range(4)])
    truth = np.array([corners_of(one) for one in laid_anchor(0)])

    def distances(points):
        return np.linalg.norm(points.reshape(-1, 1, 3) - points.reshape(-1, 3), axis=2)

    assert np.abs(distances(corners) - distances(truth)).max() < 0.005  # as laid, 0.02
    assert np.abs(corners.mean(axis=(0, 1))).max() < 0.001


def test_a_saved_map_locates_the_camera_from_an_extra_marker_alone(walked):
    clip, folder, _ = walked
    board = read_anchor(folder / "map.toml")
    board = MarkerBoard(board.dictionary, {11: board.corners[11], 12: board.corners[12]})
    first = [next(frames_in(folder / "walk.mp4"))]
    run = run_tracker(first, read_lens(str(folder / "lens.yaml")), board)
    assert errors_px(replace(clip, seconds=1 / 30), run.offline, (0, 0, 0))[0] < 4


def test_a_sheet_that_is_kicked_is_left_out_and_mapped_again(filmed):
    sheets = laid_anchor()
    sheets[2].shift = lambda t: (np.interp(t, [1, 1.3], [0, 0.12]), 0, 0)
    clip = replace(trials.orbit(seconds=3.5, size=SMALL), panels=[*room(), *sheets])
    run = run_tracker(filmed(clip), true_lens(clip))
    assert [note.split(" does")[0] for note in run.notes] == ["Marker 2"]
    assert run.tracker.marker_map().corners[2].mean(axis=0) == pytest.approx((0.42, 0, 0.2), abs=0.01)
    assert errors_px(clip, run.live).max() < 2.5
    assert errors_px(clip, run.offline).max() < 2.5


def test_a_board_files_markers_are_measured_too_if_they_lie_off_their_places(walked):
    clip, folder, _ = walked
    board = MarkerBoard(default_anchor().dictionary, {marker: default_anchor().corners[marker] for marker in range(4)})
    run = run_tracker(islice(frames_in(folder / "walk.mp4"), 30), true_lens(clip), board)
    assert ["being measured" in note for note in run.notes] == [True]
    assert min(one.markers for one in run.live[10:]) >= 4
    assert errors_px(replace(clip, seconds=1), run.live).max() < 2.5


def test_a_dictionary_of_the_users_own_is_written_beside_the_map(tmp_path):
    board = MarkerBoard(cv2.aruco.extendDictionary(3, 5), {2: corners_of(EXTRA[12])})
    write_board(tmp_path / "my room.toml", board)
    again = read_anchor(tmp_path / "my room.toml")
    assert np.array_equal(again.dictionary.bytesList, board.dictionary.bytesList)
    assert again.corners[2] == pytest.approx(board.corners[2], abs=1e-6)
