"""Reading board files, and the errors for broken ones."""

import cv2
import pytest

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.markers.board_reader import read_anchor

MARKER = 'dictionary = "DICT_4X4_50"\n[[marker]]\nid = 7\nsize = 0.2\ncenter = [1, 0, 2]\n'
CORNERS = [[0.9, 0, 1.9], [1.1, 0, 1.9], [1.1, 0, 2.1], [0.9, 0, 2.1]]
CHARUCO = 'dictionary = "DICT_4X4_50"\n[charuco]\ncolumns = 5\nrows = 7\nsquare = 0.04\nmarker = 0.02\n'


def with_corners(corners):
    return MARKER.partition("size")[0] + f"corners = {corners}"


@pytest.mark.parametrize(
    "content",
    [
        MARKER,
        MARKER.upper(),
        MARKER.replace("DICT_4X4", "4x4"),
        "\ufeff" + MARKER.replace("\n", "\r\n"),
        with_corners(CORNERS),
    ],
)
def test_a_marker_lies_flat_with_its_top_toward_minus_z(write, content):
    corners = read_anchor(write("board.toml", content)).corners
    assert {marker: points.round(9).tolist() for marker, points in corners.items()} == {7: CORNERS}


def test_reads_a_dictionary_that_opencv_wrote(write, tmp_path):
    dictionary = cv2.aruco.extendDictionary(8, 5)
    storage = cv2.FileStorage(str(tmp_path / "own.yml"), cv2.FILE_STORAGE_WRITE)
    dictionary.writeDictionary(storage)
    storage.release()
    board = read_anchor(write("board.toml", MARKER.replace("DICT_4X4_50", "own.yml")))
    assert (board.dictionary.generateImageMarker(7, 7) == dictionary.generateImageMarker(7, 7)).all()


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "exactly one of"),
        ("[[marker]\n", "not valid TOML.*line 1"),
        (MARKER.replace("0.2", "16"), "'size' should be in metres.*not 16"),
        (MARKER.replace("0.2", "nan"), "'size' should be in metres"),
        (MARKER.replace("center", "centre"), "unknown key 'centre'. Did you mean 'center'"),
        (MARKER.replace("[1, 0, 2]", "[1, 2]"), r"'center' should be \[x, y, z\]"),
        (MARKER.replace("size = 0.2\n", ""), "either 'size' and 'center', or 'corners'"),
        (MARKER.replace("id = 7\n", ""), "'id' is missing"),
        (MARKER.replace("id = 7", "id = 50"), "no id 50"),
        (MARKER + MARKER.partition("\n")[2], "number 2: id 7 is listed twice"),
        (MARKER.replace("[[marker]]", "[marker]"), r"written \[\[marker\]\]"),
        (MARKER.replace("4X4_50", "4X4_5O"), "Did you mean 'DICT_4X4_50'"),
        (MARKER.replace("DICT_4X4_50", "gone.yml"), "gone.yml: cannot be read"),
        (MARKER.replace("DICT_4X4_50", "board.toml"), "dictionary .*board.toml"),
        (MARKER.partition("\n")[2], "'dictionary' is missing"),
        (with_corners([CORNERS[index] for index in (0, 2, 1, 3)]), "round a square"),
        (CHARUCO.replace("0.02", "0.05"), "smaller than 'square'"),
        (CHARUCO.replace("rows = 7", "rows = 30"), "needs 75 markers"),
        ("[chessboard]\ncolumns = 9\nrows = 6\nsquare = 0.025", "cannot be an anchor"),
        ("[chessboard]\ncolumns = 9\nrows = 2\nsquare = 0.025", "at least 3"),
        (MARKER.replace("[1, 0, 2]", "[-30, 0, 20]"), "'center' of marker 7 is 36.1 m .* centimetres"),
        (MARKER.replace("0.2", "0.03") + "[[marker]]\nid = 1\nsize = 0.03\ncenter = [5, 0, 2]", "centimetres"),
        (
            with_corners([[100 * length for length in corner] for corner in CORNERS]),
            "'corners' make a marker 20 m wide",
        ),
        (CHARUCO.replace("0.04", "1.2").replace("0.02", "0.9"), "'square' makes the board 8.4 m long"),
        (MARKER.replace('"DICT_4X4_50"', "“DICT_4X4_50”"), "straight quotes"),
        (MARKER.replace("= ", "=\xa0"), "plain spaces"),
        (MARKER.replace("0.2", '"0.2"'), "without quotes"),
    ],
)
def test_a_broken_file_is_named_with_its_fault(write, content, complaint):
    with pytest.raises(UserError, match=f"board.toml: .*{complaint}"):
        read_anchor(write("board.toml", content))
