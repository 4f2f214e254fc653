"""The printed sheets, rasterised by PDFium and measured by plain OpenCV."""

import tomllib
from functools import cache

import cv2
import numpy as np
import pypdfium2
import pytest
from click.testing import CliRunner

from nreal_observer.bridge.cli.board import board
from nreal_observer.bridge.printing.documents import picture_jpeg, poster_pdf, sheets_pdf
from nreal_observer.bridge.printing.picture import printed_picture
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.markers.board import default_anchor, laid_by_guides

PX_PER_CM = 30
SIZES = {"a4": (21, 29.7), "letter": (21.59, 27.94)}
SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
LARGE = {0: (-30, -20), 1: (30, -20), 2: (30, 20), 3: (-30, 20)}
SMALL = {4: (-11, -7), 5: (11, -7), 6: (11, 7), 7: (-11, 7)}
ANCHOR = {marker: SQUARE * (16 if marker in LARGE else 3.6) + place for marker, place in (LARGE | SMALL).items()}
PICTURE, LEFT_GUIDE, RIGHT_GUIDE, LENS_SHEET = 4, 5, 6, 7


def rasterised(pdf, printer_scale=1.0):
    scale = printer_scale * PX_PER_CM * 2.54 / 72
    return [page.render(scale, grayscale=True).to_numpy().squeeze().copy() for page in pypdfium2.PdfDocument(pdf)]


@cache
def pages_of(paper):
    return rasterised(sheets_pdf(paper, spares=2))


def markers_in(page, dictionary=cv2.aruco.DICT_4X4_50):
    """Returns the corners of each marker, in cm from the page's centre."""
    corners, ids, _ = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(dictionary)).detectMarkers(page)
    places = (np.reshape(corners, (-1, 4, 2)) + 0.5 - np.array(page.shape[1::-1]) / 2) / PX_PER_CM
    assert ids is None or len(np.unique(ids)) == len(ids)
    return dict(zip([] if ids is None else np.ravel(ids).tolist(), places, strict=True))


def assert_markers(page, expected, cm=0.06):
    found = markers_in(page)
    assert sorted(found) == sorted(expected)
    for marker, corners in expected.items():
        assert found[marker] == pytest.approx(corners, abs=cm)


def ruler_cm(page):
    """Measures the ruler's base, which is the lowest unbroken thin line of about that length."""
    lines = cv2.morphologyEx((page < 200).astype(np.uint8), cv2.MORPH_OPEN, np.ones((1, 8 * PX_PER_CM + 1)))
    boxes = cv2.connectedComponentsWithStats(lines)[2][1:]
    return max((y, width) for _, y, width, height, _ in boxes if height < 4 and width < 12 * PX_PER_CM)[1] / PX_PER_CM


@pytest.mark.parametrize("paper", SIZES)
def test_every_sheet_holds_its_markers_upright_and_at_true_size_and_a_ruler(paper):
    alone = [{marker: 16 * SQUARE} for marker in LARGE]
    others = [{}, {}, {}, {49: 5 * SQUARE}, {10: 16 * SQUARE}, {11: 16 * SQUARE}]
    for page, expected in zip(pages_of(paper), [*alone, {m: ANCHOR[m] for m in SMALL}, *others], strict=True):
        assert np.sort(page.shape) / PX_PER_CM == pytest.approx(SIZES[paper], abs=0.05)
        assert_markers(page, expected)
        assert ruler_cm(page) == pytest.approx(10, abs=0.08)
        margin = PX_PER_CM * 6 // 10  # printers cannot reach the paper's edge
        assert (page < 255).sum() == (page[margin:-margin, margin:-margin] < 255).sum()


@pytest.mark.parametrize(("paper", "size"), [("a4", (59.4, 84.1)), ("letter", (60.96, 91.44))])
def test_the_poster_is_the_anchor_that_is_tracked(paper, size):
    (page,) = rasterised(poster_pdf(paper))
    assert np.array(page.shape) / PX_PER_CM == pytest.approx(size, abs=0.05)
    assert_markers(page, ANCHOR)
    assert_markers(page, {marker: 100 * corners[:, ::2] for marker, corners in default_anchor().corners.items()})
    assert default_anchor().loose == set(LARGE)


def grey_areas(guide):
    """Returns the left, top, right and bottom of the picture's strip, the far corner and the near corner."""
    grey = cv2.morphologyEx((np.abs(guide - 217.0) < 6).astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5)))
    boxes = [(x, y, x + w, y + h) for x, y, w, h, area in cv2.connectedComponentsWithStats(grey)[2][1:] if area > 9000]
    strip, *corners = sorted(boxes, key=lambda box: box[2] - box[0])
    return strip, *sorted(corners, key=lambda box: box[1])


def lay_out(pages):
    """Lays the sheets on a floor as the guides say, going only by the grey areas and the paper's edges."""
    floor = np.full((76 * PX_PER_CM, 90 * PX_PER_CM), 120, np.uint8)
    (height, width), (tall, wide) = pages[PICTURE].shape, pages[0].shape
    left, top = (floor.shape[1] - width) // 2, (floor.shape[0] - height) // 2
    sheets = []
    for guide, is_left, far, near in ((LEFT_GUIDE, True, 0, 3), (RIGHT_GUIDE, False, 1, 2)):
        strip, far_corner, near_corner = grey_areas(pages[guide])
        guide_left = left - strip[0] if is_left else left + width - strip[2]
        x = guide_left + (far_corner[2] - wide if is_left else far_corner[0])
        sheets += [(guide, guide_left, top), (far, x, top + far_corner[3] - tall), (near, x, top + near_corner[1])]
    for index, x, y in [*sheets, (PICTURE, left, top)]:
        floor[y : y + pages[index].shape[0], x : x + pages[index].shape[1]] = pages[index]
    return floor


@pytest.mark.parametrize("paper", SIZES)
def test_sheets_laid_by_the_guides_alone_make_the_anchor(paper):
    assert_markers(lay_out(pages_of(paper)), ANCHOR, cm=0.15)


@pytest.mark.parametrize("paper", SIZES)
def test_sheets_that_a_printer_has_shrunk_lie_where_tracking_expects_them(paper):
    def on_paper(shrunk, whole):
        spare = np.subtract(whole.shape, shrunk.shape)
        return np.pad(shrunk, np.column_stack([spare // 2, spare - spare // 2]), constant_values=255)

    pages = list(map(on_paper, rasterised(sheets_pdf(paper, spares=2), 0.9), pages_of(paper)))
    expected = {marker: 100 * corners[:, ::2] for marker, corners in laid_by_guides(0.9).corners.items()}
    assert_markers(lay_out(pages), expected, cm=0.2)


@pytest.mark.parametrize(("typed", "shrinking"), [("9,2", 0.92), ("104 mm", 1.04)])
def test_a_typed_measurement_undoes_a_printers_scaling(tmp_path, typed, shrinking):
    arguments = ["--out", str(tmp_path / "a.pdf"), "--paper", "letter", "--spares", "0", "--measured", typed]
    assert CliRunner().invoke(board, arguments).exit_code == 0
    pages = [np.pad(page, 30, constant_values=255) for page in rasterised(tmp_path / "a.pdf", shrinking)]
    assert_markers(pages[0], {0: 16 * SQUARE})
    assert_markers(pages[PICTURE], {marker: ANCHOR[marker] for marker in SMALL})
    assert ruler_cm(pages[0]) == pytest.approx(10, abs=0.08)


@pytest.mark.parametrize(("typed", "message"), [("97", "97 cm is too far"), ("nan", "not a length")])
def test_an_implausible_measurement_is_refused(tmp_path, typed, message):
    assert message in CliRunner().invoke(board, ["--out", str(tmp_path / "a.pdf"), "--measured", typed]).output
    assert not list(tmp_path.iterdir())


def test_the_lens_sheet_is_opencvs_charuco_board_at_true_size():
    page, dictionary = pages_of("a4")[LENS_SHEET], cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100)
    corners, ids, _, _ = cv2.aruco.CharucoDetector(cv2.aruco.CharucoBoard((7, 9), 2.5, 1.8, dictionary)).detectBoard(
        page
    )
    places = np.reshape(corners, (-1, 2))[np.argsort(np.ravel(ids))] / PX_PER_CM
    assert places - places[0] == pytest.approx(2.5 * np.array(list(np.ndindex(8, 6)))[:, ::-1], abs=0.04)
    assert not any(markers_in(page, cv2.aruco.DICT_5X5_100) for page in pages_of("a4")[:LEFT_GUIDE])


def random_views(picture, count):
    """Yields the picture on a white sheet, seen from near and far, at an angle and out of focus."""
    random, (height, width) = np.random.default_rng(3), picture.shape
    outline = (SQUARE + 0.5) * (width, height)
    for _ in range(count):
        turn, side = random.uniform(0, 2 * np.pi), random.uniform(90, 400)
        rotation = np.array([(np.cos(turn), np.sin(turn)), (-np.sin(turn), np.cos(turn))])
        seen = (SQUARE + random.normal(0, 0.04, (4, 2))) @ rotation * (side, side * random.uniform(0.5, 1)) + 300
        warp = cv2.getPerspectiveTransform(np.float32(outline), np.float32(seen))
        smooth = cv2.GaussianBlur(picture, (0, 0), width / side * random.uniform(0.4, 0.9))
        yield cv2.warpPerspective(smooth, warp, (600, 600), borderValue=255)


def picture_file():
    picture = cv2.imdecode(np.frombuffer(picture_jpeg(), np.uint8), cv2.IMREAD_GRAYSCALE)
    return cv2.resize(picture, (768, 528), interpolation=cv2.INTER_AREA)  # 25.6 x 17.6 cm


def test_neither_the_picture_nor_the_lens_sheet_is_mistaken_for_a_marker():
    assert not any(map(markers_in, random_views(picture_file(), 30)))
    by_chance = [marker for found in map(markers_in, random_views(pages_of("a4")[LENS_SHEET], 30)) for marker in found]
    assert len(by_chance) <= 1  # the views hold 930 markers of another dictionary, some only a few pixels wide
    assert not ANCHOR.keys() & by_chance


def test_the_pictures_file_is_found_on_the_print_at_its_stated_width_and_has_features_all_over(tmp_path):
    assert "0.256 m" in CliRunner().invoke(board, ["--out", str(tmp_path / "a.pdf")]).output
    assert (tmp_path / "a-picture.jpg").read_bytes() == picture_jpeg()
    width = 100 * tomllib.loads((tmp_path / "a-picture.txt").read_text(encoding="utf-8"))["width"]
    orb, page = cv2.ORB.create(3000, edgeThreshold=16), pages_of("letter")[PICTURE]
    (ours, our_descriptors), (printed, printed_descriptors) = (
        orb.detectAndCompute(each, None) for each in (picture_file(), page)
    )
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(our_descriptors, printed_descriptors)
    pairs = np.array([(ours[match.queryIdx].pt, printed[match.trainIdx].pt) for match in matches], np.float32)
    warp, inliers = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC, 2.0)
    outline = cv2.perspectiveTransform((SQUARE[None] + 0.5) * (768, 528), warp)[0] - np.array(page.shape[::-1]) / 2
    assert outline / PX_PER_CM == pytest.approx(SQUARE * (width, 17.6), abs=0.08)
    counts = np.histogram2d(*pairs[np.ravel(inliers) > 0, 0].T, (6, 4), ((0, 768), (0, 528)))[0]
    assert np.sort(counts, axis=None)[4] >= 8  # four cells are the white corners


def test_the_picture_is_the_one_that_apps_and_prints_already_have():
    brightness = cv2.resize(picture_file(), (6, 2), interpolation=cv2.INTER_AREA)
    assert brightness == pytest.approx(
        np.array([[207, 162, 157, 156, 154, 221], [211, 168, 179, 174, 172, 216]]), abs=2
    )


def test_the_picture_for_drawing_has_its_markers_in_place():
    rgb, size = printed_picture()
    pixels = [round(100 * side * PX_PER_CM) for side in size]
    assert_markers(cv2.resize(rgb, pixels, interpolation=cv2.INTER_AREA), {marker: ANCHOR[marker] for marker in SMALL})


@pytest.mark.parametrize("name", ["a.pdf", "a-picture.jpg", "a-picture.txt"])
def test_board_replaces_no_file_without_force(tmp_path, write, name):
    precious, arguments = write(name, "precious"), ["--out", str(tmp_path / "a.pdf"), "--poster"]
    with pytest.raises(UserError, match=f"{name}: exists already"):
        CliRunner().invoke(board, arguments, catch_exceptions=False)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"precious"]
    precious.unlink()
    assert [CliRunner().invoke(board, arguments + more).exit_code for more in ([], [], ["--force"])] == [0, 1, 0]
