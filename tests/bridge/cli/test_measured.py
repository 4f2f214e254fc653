"""`--measured` gives `serve`, `track` and `render` the true size of a print."""

import math
import tomllib
from dataclasses import replace

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.cli.measured import print_scale
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.markers.board import (
    MarkerBoard,
    default_anchor,
    flat_marker,
    lens_sheet,
    printed_anchor,
)
from nreal_observer.calibration.markers.board_writer import write_board
from nreal_observer.calibration.markers.print_size import at_scale
from support.footage import CENTRES, floor_picture, small_camera, view_from, walk
from support.takes import make_take, misses, samples, swing
from support.video import frames_of

OWN_BOARD = MarkerBoard(default_anchor().dictionary, {0: flat_marker((1, 0, 0), 0.2)})


def last_position(path):
    return np.loadtxt(path, ndmin=2)[-1, 1:4]


def shrunk_floor(scale, markers=None):
    """Returns the floor with a poster that was printed at this scale."""
    warp = cv2.getRotationMatrix2D((999.5, 999.5), 0, scale)
    return cv2.warpAffine(floor_picture(markers), warp, (2000, 2000), borderValue=150)


@pytest.mark.parametrize(
    ("typed", "scale"),
    [
        *(
            (text, 0.94)
            for text in ("9.4", "9,4", "94mm", " 9.4 CM ", "0.094m", "3.7in", '3.7"', "94/100", "94mm/10cm")
        ),
        *((text, 0.7643) for text in ("22.7/29.7", "22,7 cm for 29,7", "227/297mm", "8.937in/29.7cm")),
        ("20/10", 2),
    ],
)
def test_a_size_is_read_as_people_type_it(typed, scale):
    assert print_scale(typed) == pytest.approx(scale, abs=0.0003)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("22.7", "give 22.7/29.7"),
        ("94", "as in 94mm"),
        ("0.094", "Check the unit"),
        ("9.4/0", "Check the unit"),
        *((text, "not a length") for text in ("-9.4", "nan", "94%", "9.4ft")),
        *((text, "or two lengths") for text in ("", "9.4/", "1/2/3")),
    ],
)
def test_a_size_that_may_be_a_mistake_is_refused(typed, message):
    with pytest.raises(ValueError, match=message):
        print_scale(typed)


@pytest.mark.parametrize(
    ("clip", "lens", "measured", "position"),
    [
        ("print-94", "lens-760", "9.4", (1.087, 0.983, 0.713)),
        ("tablet-anchor", "lens", "22.7/29.7", (0.169, 0.400, 0.450)),
    ],
)
def test_the_field_clips_give_their_cameras(run, shared, tmp_path, clip, lens, measured, position):
    field = shared / "data/field"
    said = run(
        "track", field / f"{clip}.mp4", "--lens", field / f"{lens}.yaml", "--measured", measured, "--out", "a.tum"
    )
    assert math.dist(last_position(tmp_path / "a.tum"), position) < 0.01
    assert "ruler" not in said


def test_shrunk_sheets_that_were_laid_by_the_guides_are_named_and_then_tracked(run, tmp_path):
    # At 90% on A4, a marker is 0.9 * 30 + 0.1 * (21 + 29.7) / 2 cm across, and 0.9 * 20 + 0.1 * 29.7 / 2 cm along.
    floor = shrunk_floor(0.9, [(marker, np.sign(place) * (0.2954, 0.1949) / 0.9) for marker, place in CENTRES.items()])
    camera, position = small_camera(), (0.3, 0.7, 0.8)
    video = camera.film(tmp_path / "a.avi", [view_from(position)] * 8, floor)
    options = [video, "--lens", camera.write_lens(tmp_path / "lens.yml"), "--out", "a.tum", "--force"]
    assert "printed too small" in run("track", *options)
    for way in ("--raw", "--live"):
        assert "ruler" not in run("track", *options, "--measured", 9, way)
        assert math.dist(np.loadtxt(tmp_path / "a.tum")[0, 1:4], position) < 0.005


@pytest.mark.parametrize("scale", [0.9, 0.7])
def test_a_scaled_poster_is_tracked_and_its_map_is_not_scaled_again(run, tmp_path, scale):
    camera, position = small_camera(), (0.3, 0.7, 0.8)
    video = camera.film(tmp_path / "a.avi", [view_from(position)] * 8, shrunk_floor(scale))
    options = [video, "--lens", camera.write_lens(tmp_path / "lens.yml"), "--measured", 10 * scale]
    run("track", *options, "--out", "first.tum", "--map", "map.toml")
    run("track", *options, "--out", "again.tum", "--board", "map.toml")
    for name in ("first.tum", "again.tum"):
        assert math.dist(last_position(tmp_path / name), position) < 0.01


def test_a_board_file_is_scaled_about_its_origin():
    assert at_scale(OWN_BOARD, 0.9, pytest.fail).corners[0] == pytest.approx(flat_marker((0.9, 0, 0), 0.18))
    sheet = at_scale(lens_sheet(), 0.8, pytest.fail)
    assert (sheet.square, sheet.marker) == pytest.approx((0.02, 0.0144))


def test_a_saved_room_is_never_used_at_a_wrong_scale():
    saved, warnings = replace(printed_anchor(0.94), loose=frozenset(), room=b"keyframes"), []
    assert at_scale(saved, 0.94, pytest.fail) is saved
    corrected = at_scale(saved, 0.47, warnings.append)
    assert corrected.room is None
    assert corrected.corners[1] == pytest.approx(saved.corners[1] / 2)
    assert "saved for a ruler of 9.4 cm" in warnings[0]
    with pytest.raises(UserError, match="cannot scale a saved map"):
        at_scale(replace(OWN_BOARD, room=b"keyframes"), 0.94, pytest.fail)


@pytest.mark.parametrize(("recorded", "options"), [(0.8, []), (0.9, ["--measured", 8])])
def test_render_uses_the_size_that_is_given_or_else_the_recorded_one(run, tmp_path, recorded, options):
    take = make_take(tmp_path / "a.take", [walk(3)], samples(0.1), floor=shrunk_floor(0.8))
    write_board(take / "board/board.toml", printed_anchor(recorded))
    run("render", take, "--out", "out.mp4", *options)
    assert misses(frames_of(tmp_path / "out.mp4"), [swing(index / 30) for index in range(3)], walk(3)).max() < 1.5


def test_render_does_not_guess_the_intended_size_of_a_recorded_board(run, tmp_path):
    take = make_take(tmp_path / "a.take", [walk(1)], samples(0.1))
    write_board(take / "board/board.toml", OWN_BOARD)
    with pytest.raises(UserError, match="--measured needs --board"):
        run("render", take, "--out", "out.mp4", "--measured", 9)


def test_serve_records_the_true_size_and_says_what_the_glasses_need(start, tmp_path):
    small_camera().film(tmp_path / "a.avi", walk(2))
    service = start("serve", "--camera", "a.avi", "--measured", "94mm", "--record", "a.mp4")
    service.finish()
    assert "picture is 0.241 m wide" in service.output
    corners = tomllib.loads((tmp_path / "a.take/board/board.toml").read_text())["marker"][0]["corners"]
    assert math.dist(*corners[:2]) == pytest.approx(0.1504, abs=1e-5)
