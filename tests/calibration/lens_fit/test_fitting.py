"""Calibrating a lens from generated photos through known lenses."""

from functools import cache

import cv2
import numpy as np
import pytest

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.lens_fit.finder import BoardFinder
from nreal_observer.calibration.lens_fit.fitting import fit_lens
from nreal_observer.calibration.lens_fit.models import is_invertible
from nreal_observer.calibration.lens_fit.patterns import Corners
from nreal_observer.calibration.lens_fit.session import LensSession
from nreal_observer.calibration.lens_fit.views import MAX_VIEWS, BoardView, with_view
from nreal_observer.calibration.markers.board import CharucoBoard, Chessboard, lens_sheet
from support import lens_photos as made
from support.footage import Camera
from support.lens_photos import FISHEYE, PLAIN, WIDE, board_pose, misplacement_px, photos, stances

CHESSBOARD = Chessboard(9, 6, made.SQUARE)
NEAR = {"distance": (1.9, 2.2)}
WHOLE = {"roll": 0, "reach": 0.4, "distance": (2.9, 3.5)}
sheet = cache(made.charuco)


@cache
def sheet_photos():
    return list(photos(WIDE, sheet(), stances(WIDE, 18, **NEAR)))


def session_of(pictures, board=None):
    session = LensSession(board)
    for number, picture in enumerate(pictures):
        session.add_photo(picture, f"photo {number}")
    return session


def assert_right(fit, camera, focal=0.005, px=1.0):
    assert (fit.lens.fx, fit.lens.fy) == pytest.approx(np.diag(camera.matrix)[:2], rel=focal)
    assert fit.lens.model == ("fisheye" if camera.fisheye else "pinhole")
    assert misplacement_px(camera, fit.lens) < px


def test_a_live_session_leads_to_enough_views_and_the_right_lens():
    session, hints = LensSession(None), []
    assert (session.progress().views, session.progress().is_enough) == (0, False)
    session.add(np.full((360, 640, 3), 90, np.uint8), 0)
    assert "Show the camera the chessboard" in session.progress().hint
    for number, picture in enumerate(sheet_photos(), 1):
        session.add(picture, number * SECOND)
        session.add(None, number * SECOND + 33 * MILLISECOND)  # the next frame is not even looked at
        hints.append(session.progress().hint)
    progress = session.progress()
    assert "corner" in hints[0] and hints[-1] == "That is enough." and progress.is_enough
    assert np.shape(progress.coverage) == (4, 8) and np.mean(progress.coverage) > 0.8
    fit = session.fit()
    assert_right(fit, WIDE)
    assert fit.rms_px < 0.2 and not fit.is_rough


def test_coverage_is_where_the_board_was_seen():
    session = session_of(photos(WIDE, sheet(), [board_pose(WIDE, (0.6, -0.7), distance=2.2)]))
    cells = np.array(session.progress().coverage)
    assert cells[0, 6] == 0.5 and not cells[3].any() and not cells[:, :4].any()


def test_a_fisheye_is_chosen_where_it_fits_better_and_otherwise_on_request():
    assert_right(
        session_of(photos(FISHEYE, sheet(), stances(FISHEYE, 10, reach=0.9, distance=(1.6, 1.9)))).fit(), FISHEYE
    )
    assert session_of(sheet_photos()[:6]).fit("fisheye").lens.model == "fisheye"


def test_blurred_zoomed_and_repeated_photos_do_not_count():
    zoomed = Camera(WIDE.size, WIDE.matrix * [[1.25], [1.25], [1]] - [[0, 0, 81], [0, 0, 43], [0, 0, 0]])
    (zoomed_photo,) = photos(zoomed, sheet(), [board_pose(zoomed, (0.2, 0), (35, 25), distance=2)])
    (shaken,) = (
        cv2.blur(each, (6, 1)) for each in photos(WIDE, sheet(), [board_pose(WIDE, tilt=(9, 0), distance=1.2)])
    )
    fit = session_of([zoomed_photo, shaken, *sheet_photos()[:10], *sheet_photos()[:3]]).fit()
    assert (fit.views, fit.left_out) == (10, (("photo 0", "disagreeing"), ("photo 1", "blurred")))
    assert_right(fit, WIDE)


def test_an_inverted_board_in_the_legacy_pattern_is_recognised():
    pictures = photos(PLAIN, 255 - sheet(7, 8, legacy=True), stances(PLAIN, 6, reach=0.4, **NEAR))
    session = session_of(pictures, CharucoBoard(lens_sheet().dictionary, 7, 8, 0.025, 0.018))
    assert_right(session.fit(), PLAIN, px=2)
    assert session.is_inverted


def test_an_inverted_chessboard_is_found_too():
    pictures = photos(WIDE, 255 - made.chessboard(), stances(WIDE, 8, **WHOLE))
    assert_right(session_of(pictures, CHESSBOARD).fit(), WIDE, px=3)


def test_the_anchor_calibrates_a_lens_even_when_laid_1_cm_and_2_degrees_off():
    pictures = photos(WIDE, made.mislaid_anchor(1), stances(WIDE, 12, **WHOLE | {"distance": (2.2, 2.8)}))
    assert_right(session_of(pictures).fit(), WIDE, px=2)


@pytest.mark.parametrize("is_anchor", [False, True])
def test_a_mirrored_picture_is_named(is_anchor):
    floor, session = made.mislaid_anchor(1) if is_anchor else sheet(), LensSession(None)
    for number, picture in enumerate(photos(WIDE, floor, stances(WIDE, 5, reach=0.2, roll=0, distance=(2.3, 2.4)))):
        session.add(picture[:, ::-1], number * SECOND)
    assert "mirrored" in session.progress().hint
    with pytest.raises(UserError, match="mirrored"):
        session.fit()


AIMS = [(x, y) for x in (-0.5, 0, 0.5) for y in (-0.3, 0.3)]


@pytest.mark.parametrize(
    ("camera", "views", "complaint"),
    [
        (WIDE, [board_pose(WIDE, tilt=(20, 20), distance=2)] * 4, "at least 3 sharp and different views .* there is 1"),
        (WIDE, [board_pose(WIDE, aim, distance=2 + aim[0] / 2) for aim in AIMS], "cannot determine"),
        (PLAIN, [board_pose(PLAIN, aim, roll=90 + 40 * aim[0], distance=2) for aim in AIMS], "cannot determine"),
        (PLAIN, [board_pose(PLAIN, aim, (25, 0), distance=2 + aim[0] / 2) for aim in AIMS], "cannot determine"),
        (PLAIN, [board_pose(PLAIN, distance=30)], "not found in any picture"),
    ],
    ids=["one view", "square on", "square on and turning", "all at one tilt", "too far"],
)
def test_views_that_cannot_determine_the_lens_are_refused(camera, views, complaint):
    with pytest.raises(UserError, match=complaint):
        session_of(photos(camera, sheet(), views)).fit()


def test_a_miscounted_board_is_named():
    with pytest.raises(UserError, match="inner corners: give columns = 9 and rows = 6"):
        session_of(photos(PLAIN, made.chessboard(), [board_pose(PLAIN, roll=0)]), Chessboard(10, 7, 0.02)).fit()
    with pytest.raises(UserError, match="columns = 7 and rows = 9"):
        session_of(sheet_photos()[:1], CharucoBoard(lens_sheet().dictionary, 9, 7, 0.025, 0.018)).fit()


def fit_of_projections(camera, true_points, views, noise, seed, board=CHESSBOARD):
    """Fits projected points without drawing pictures, which is quick enough for many fits."""
    random, ids = np.random.default_rng(seed), np.arange(len(true_points))
    seen = [camera.project(true_points, view) + random.normal(0, noise, (len(ids), 2)) for view in views]
    sightings = [BoardView("", Corners(ids, pixels, None), 1.0, None, None) for pixels in seen]
    return fit_lens(BoardFinder(board), sightings, camera.size, "pinhole")


GRID = made.SQUARE * np.array([(x - 4, 0, z - 2.5) for z, x in np.ndindex(6, 9)])


def test_the_stated_uncertainty_is_the_real_scatter():
    fits = [fit_of_projections(WIDE, GRID, stances(WIDE, 8, seed, **WHOLE), 0.3, seed) for seed in range(16)]
    errors = [(fit.lens.fx - WIDE.matrix[0, 0]) / fit.deviations[0] for fit in fits]
    assert 0.5 < np.sqrt(np.mean(np.square(errors))) < 1.6


def test_dropping_a_term_does_not_understate_the_uncertainty_of_views_at_one_tilt():
    views = [board_pose(WIDE, (0.6 * x, y), (25, 10), 0, 3 + y) for x, y in AIMS]
    fit = fit_of_projections(WIDE, GRID, views, 0.03, 0)
    assert abs(fit.lens.fx - WIDE.matrix[0, 0]) < 3 * fit.deviations[0]


def test_a_curled_sheet_does_not_bend_the_lens():
    curled = GRID + np.outer((GRID[:, 0] / 0.36) ** 2, (0, 0.01, 0))
    fit = fit_of_projections(WIDE, curled, stances(WIDE, 12, **WHOLE), 0.05, 0)
    assert_right(fit, WIDE, focal=0.003, px=3)
    assert fit.rms_px < 0.08


def test_terms_are_fitted_only_where_the_lens_has_them():
    squeezed = Camera(PLAIN.size, PLAIN.matrix * [[1.1], [1], [1]], (0.1, 0, 0.004, -0.003, 0))
    plain, odd = (fit_of_projections(each, GRID, stances(each, 12, **WHOLE), 0.1, 0) for each in (PLAIN, squeezed))
    assert plain.lens.fx == plain.lens.fy and not any(plain.lens.distortion[1:])
    assert_right(odd, squeezed)
    assert odd.lens.distortion == pytest.approx(squeezed.distortion, rel=0.2)


@pytest.mark.parametrize(("k1", "expected"), [(-0.2, True), (-0.25, False)])
def test_a_lens_that_folds_before_the_corners_is_not_invertible(k1, expected):
    """r + k1 r^3 peaks at 0.86 and at 0.77, and the corners are at 0.8."""
    assert is_invertible(Lens(641, 481, 500, 500, 320, 240, "pinhole", (k1, 0, 0, 0, 0))) == expected


def test_a_long_video_keeps_a_bounded_and_varied_set():
    kept, corners = (), Corners(np.arange(9), None, None)
    for place in np.linspace(0, 10, 200):
        kept = with_view(BoardView("", corners, 1.0, None, np.array([place])), kept)
    places = np.sort([view.descriptor[0] for view in kept])
    assert len(kept) == MAX_VIEWS and np.diff([0, *places, 10]).max() < 0.7
