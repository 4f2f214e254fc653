"""The printed sheets are painted out. The truth is the same shot of the same table with no paper on it."""

from functools import cache

import cv2
import numpy as np
import pypdfium2
import pytest

from nreal_observer.bridge.imaging.cutout import Cutout
from nreal_observer.bridge.imaging.layer import Rectangle
from nreal_observer.bridge.paint_out.anchor_hider import AnchorHider
from nreal_observer.bridge.printing.documents import poster_pdf, sheets_pdf
from nreal_observer.calibration.geometry.lens import Lens, LensReading
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.board import CharucoBoard, default_anchor
from nreal_observer.calibration.markers.board_reader import read_anchor
from nreal_observer.calibration.tracking.online.tracker import Tracker
from support.footage import CENTRES, small_camera, view_from, walk
from support.room import frames_in
from support.takes import make_take, misses, samples, swing
from support.video import frames_of

CAMERA, READING = small_camera(), LensReading.of(Lens.centred(640, 360, 500), "the true lens")
VIEW = view_from((0.1, 1.0, 1.0), (0, 0, 0))
CHARUCO = CharucoBoard(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100), 6, 4, 0.12, 0.084)


@cache
def table(kind="wood"):
    """Returns a surface 2 m square, at 1 px for each millimetre. The wood has planks that run at an angle."""
    random = np.random.default_rng(0)
    grain = cv2.resize(random.normal(0, 1, (300, 8)), (2000, 2000), interpolation=cv2.INTER_CUBIC)
    grain[np.arange(2000) % 170 < 6] = -5
    grain = cv2.warpAffine(grain, cv2.getRotationMatrix2D((1000, 1000), 20, 1.3), (2000, 2000))
    colour, contrast = ((150, 105, 70), 0.06) if kind == "wood" else ((226, 226, 226), 0.004)
    return (np.multiply.outer(1 + contrast * grain, colour)).astype(np.uint8)


@cache
def pages(poster=False):
    pdf = pypdfium2.PdfDocument(poster_pdf("a4") if poster else sheets_pdf("a4", 1))
    return [page.render(25.4 / 72, rev_byteorder=True).to_numpy()[..., :3].copy() for page in pdf]


def laid(surface, sheets):
    surface = surface.copy()
    for page, (x, z) in sheets:
        top, left = round(1000 + 1000 * z - len(page) / 2), round(1000 + 1000 * x - page.shape[1] / 2)
        surface[top : top + len(page), left : left + page.shape[1]] = 25 + 0.8 * page
    return surface


def by_guides():
    printed = pages()
    guides = [(printed[5], (-0.25, 0)), (printed[6], (0.25, 0)), (printed[4], (0, 0))]
    return [*guides, *((printed[marker], place) for marker, place in CENTRES.items())]


def inverted_charuco():
    board = cv2.aruco.CharucoBoard((6, 4), 0.12, 0.084, CHARUCO.dictionary)
    board.setLegacyPattern(True)
    return [
        (
            cv2.cvtColor(255 - np.pad(board.generateImage((720, 480)), 40, constant_values=255), cv2.COLOR_GRAY2RGB),
            (0, 0),
        )
    ]


def shot(surface, view=VIEW):
    return np.dstack([CAMERA.shoot(view, np.ascontiguousarray(surface[..., channel]))[..., 0] for channel in range(3)])


def hidden(frames, anchor=None, reading=READING, people=()):
    anchor = anchor or default_anchor()
    tracker, hider, results = Tracker(anchor, reading, print), AnchorHider(anchor), []
    for t_ns, rgb in frames:
        location = tracker.track(rgb, t_ns)
        hider.prepare(tracker.marker_layout().view(location, tracker.places.in_camera, rgb.shape[1::-1]))
        hider.clean(rgb := rgb.copy(), t_ns, people)
        results.append(rgb)
    return results


def timed(*pictures):
    return [(index * 10**8, picture) for index, picture in enumerate(pictures)]


def wrong_share(picture, truth, levels=40):
    return np.mean(cv2.blur(cv2.absdiff(picture, truth), (3, 3)).max(axis=2) > levels)


@pytest.mark.parametrize(
    ("kind", "sheets", "anchor"),
    [
        ("wood", by_guides, None),
        ("white", by_guides, None),
        ("wood", lambda: [(pages(poster=True)[0], (0, 0))], None),
        ("wood", lambda: [(pages()[4], (0, 0)), (pages()[0], CENTRES[0]), (pages()[9], (0.55, -0.1))], None),
        ("wood", inverted_charuco, CHARUCO),
    ],
    ids=["guides", "white table", "poster", "some sheets and a spare", "inverted ChArUco"],
)
def test_the_table_looks_as_it_would_with_no_paper(kind, sheets, anchor):
    picture, truth = shot(laid(table(kind), sheets())), shot(table(kind))
    assert wrong_share(picture, truth) > 0.03
    result = hidden(timed(*[picture] * 4), anchor)[-1]
    assert wrong_share(result, truth) < 0.0002
    assert cv2.absdiff(result, truth)[cv2.absdiff(picture, truth) > 0].mean() < 10


def test_the_fill_stays_on_the_table_and_follows_the_exposure_and_a_shadow():
    surface, views = laid(table(), by_guides()), [view_from((x, 1.0, 1.0), (0, 0, 0)) for x in np.arange(8) * 0.03]
    lights = [np.full((1, 640, 1), 1.0)] * 7 + [np.interp(np.arange(640), (220, 420), (0.6, 0.85))[None, :, None]]
    results = hidden(
        timed(*((shot(surface, view) * light).astype(np.uint8) for view, light in zip(views, lights, strict=True)))
    )
    assert wrong_share(results[-1], (shot(table(), views[-1]) * lights[-1]).astype(np.uint8), 30) < 0.0005
    corners, square = [(x, 0, z) for x, z in CENTRES.values()], np.float32([(0, 0), (240, 0), (240, 160), (0, 160)])
    first, later = (
        cv2.warpPerspective(
            results[at], cv2.getPerspectiveTransform(np.float32(CAMERA.project(corners, views[at])), square), (240, 160)
        )
        for at in (2, 6)
    )
    assert np.corrcoef(first[..., 0].ravel(), later[..., 0].ravel())[0, 1] > 0.9
    assert abs(first.mean() - later.mean()) < 1


@pytest.mark.parametrize("change", ["a spare is put down", "a sheet is moved"])
def test_a_change_before_a_tripod_is_painted_out_too(change):
    sheets = [(pages()[marker], place) for marker, place in CENTRES.items()]
    after = [*sheets, (pages()[9], (0.6, 0))] if "spare" in change else [*sheets[:3], (sheets[3][0], (0, 0.3))]
    result = hidden(timed(*[shot(laid(table(), sheets))] * 8, *[shot(laid(table(), after))] * 30))[-1]
    assert wrong_share(result, shot(table())) < 0.0005


THINGS = {
    "an arm": ((200, 150, 125), [(0.2, 0.6), (0.28, 0.6), (0.33, 0.15), (0.25, 0.15)]),
    "a phone": ((22, 22, 26), [(-0.36, -0.04), (-0.22, -0.04), (-0.22, 0.04), (-0.36, 0.04)]),
    "a box on the picture": ((120, 125, 135), [(-0.07, -0.05), (0.06, -0.05), (0.06, 0.06), (-0.07, 0.06)]),
}


@pytest.mark.parametrize("from_frame", [0, 3], ids=["there from the start", "put down later"])
def test_things_on_the_sheets_stay(from_frame):
    bare = shot(laid(table(), by_guides()))
    covered, truth, insides = bare.copy(), shot(table()), []
    for colour, corners in THINGS.values():
        outline = CAMERA.project([(x, 0, z) for x, z in corners], VIEW).round().astype(np.int32)
        for picture in (covered, truth):
            cv2.fillPoly(picture, [outline], colour)
        insides.append(cv2.erode(cv2.fillPoly(np.zeros((360, 640), np.uint8), [outline], 1), np.ones((5, 5))) > 0)
    result = hidden(timed(*[bare] * from_frame, *[covered] * 3))[-1]
    kept = {
        name: np.mean(cv2.absdiff(result, covered).max(axis=2)[inside] < 12)
        for name, inside in zip(THINGS, insides, strict=True)
    }
    assert min(kept.values()) > 0.9, kept
    assert wrong_share(result, truth) < 0.004


def test_a_person_in_white_stays_by_their_matte_and_a_table_that_is_cleared_is_left_alone():
    picture, area = shot(laid(table(), by_guides())), Rectangle(400, 0, 450, 360)
    picture[area.slices] = 229
    person = Cutout(area, np.full((360, 50), 255, np.uint8), (0, 0, 0))
    cleared = shot(table())
    cleared[150:200, 200:260] = 229
    results = hidden(timed(*[picture] * 8, *[cleared] * 14), people=[person])
    assert results[7][:, 406:444].min() > 220
    assert np.array_equal(results[-1], cleared)


@pytest.mark.parametrize(
    ("folder", "video", "lens"),
    [("handheld", "movie.mp4", "intrinsic.yaml"), ("table-board", "chessboard.avi", "intrinsics.yml")],
)
def test_opencv_finds_no_marker_in_real_footage(shared, folder, video, lens):
    folder = shared / "data/footage" / folder
    anchor, frames = read_anchor(folder / "board.toml"), list(frames_in(folder / video))[:90:3]
    detector = cv2.aruco.ArucoDetector(anchor.dictionary)
    assert len(detector.detectMarkers(frames[-1][1])[0]) >= 3
    assert not any(detector.detectMarkers(rgb)[0] for rgb in hidden(frames, anchor, read_lens(str(folder / lens))))


def test_a_render_hides_the_anchor_and_keeps_the_content_in_place(run, tmp_path):
    views, detector = walk(6), cv2.aruco.ArucoDetector(default_anchor().dictionary)
    run("render", make_take(tmp_path / "a.take", [views], samples(0.2)), "--hide-anchor", "--out", "a.mp4")
    frames = frames_of(tmp_path / "a.mp4")
    assert not any(detector.detectMarkers(frame)[0] for frame in frames)
    assert misses(frames, [swing(index / 30) for index in range(6)], views).max() < 1
