"""Lens and board files are read or refused in a line or two, whatever is in them."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens, lens_for_picture
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.lens_files.writer import lens_text
from nreal_observer.calibration.lens_fit.session import LensSession
from nreal_observer.calibration.markers.board import Chessboard
from nreal_observer.calibration.markers.board_reader import read_board

MATRIX = [500, 0, 320, 0, 500, 240, 0, 0, 1]
PINHOLE = {"fx": 500, "fy": 500, "cx": 320, "cy": 240, "width": 640, "height": 480}
CAMERAS = [
    {"camera_matrix": MATRIX, "d": [0.1, 0, 0, 0, 0], "width": 640, "height": 480, "distortion_model": "plumb_bob"},
    {
        "camera_model": "omni",
        "intrinsics": [1, 600, 600, 320, 240],
        "distortion_coeffs": [0] * 4,
        "resolution": [640, 480],
    },
    {"pinhole": PINHOLE, "model": "kannala_brandt", "symmetric": [1, 0.1], "radial": []},
    {"pinhole": PINHOLE, "model": "omnidirectional_universal", "mirror_offset": 1, "radial_tangential": {"t1": 0}},
    PINHOLE | {"k1": 0.1, "k2": 0, "fisheye": 0, "camera_name": "a"},
]


def archive(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in members.items():
            zipped.writestr(zipfile.ZipInfo(f"{name}.npy"), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def array(values=None, **header):
    file = io.BytesIO()
    if header:
        np.lib.format.write_array_header_1_0(file, {"fortran_order": False} | header)
    else:
        np.save(file, values)
    return file.getvalue()


LENSES = [
    lens_text(Lens(640, 480, 500, 500, 320, 240, "fisheye", (0.1, 0, 0, 0))).encode(),
    b"<a><width>64</width><height>48</height><K><data>50 0 32 0 50 24 0 0 1</data></K><D>0 0 0 0 0</D></a>",
    b"1 OPENCV 64 48 50 50 32 24 0.1 0 0 0\n2 PINHOLE 64 48 50 50 32 24\n",
    b"x=0\nfov=60\n",
    b"[image]\nwidth\n64\nheight\n48\n[a]\ncamera matrix\n50 0 32\n0 50 24\n0 0 1\ndistortion\n0 0 0 0 0\n",
    archive(mtx=array(MATRIX), dist=array([0.0] * 5)),
]
DICTIONARY = b'nmarkers: 2\nmarkersize: 3\nmaxCorrectionBits: 0\nmarker_0: "101001100"\nmarker_1: "011100001"\n'
BOARDS = [
    b'dictionary = "own.yml"\n[[marker]]\nid = 1\nsize = 0.2\ncenter = [1, 0, 2]\n',
    b'dictionary = "4x4_50"\n[[marker]]\nid = 1\ncorners = [[0, 0, 0], [1, 0, 0], [1, 0, 1], [0, 0, 1]]\n',
    b'dictionary = "DICT_4X4_50"\n[charuco]\ncolumns = 5\nrows = 4\nsquare = 0.04\nmarker = 0.02\n',
    b"[chessboard]\ncolumns = 9\nrows = 6\nsquare = 0.025\n",
]
FRAGMENTS = [*b"nan inf 1e999 - 0 9 [ ] { } : , . \" ' &a *a !! # = < > \\".split(), b"\n", b" ", b"\0", b"9" * 5000]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["data", "fx", "radial"]), inner),
    max_leaves=6,
)


@st.composite
def damaged(draw, samples):
    content = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(1, 3))):
        at, cut = draw(st.integers(0, len(content))), draw(st.integers(0, 3))
        content = (
            content[:at]
            + draw(st.sampled_from(FRAGMENTS) | st.binary(min_size=cut, max_size=cut))
            + content[at + cut :]
        )
    return content


@st.composite
def with_a_wrong_value(draw):
    camera = draw(st.sampled_from(CAMERAS))
    return json.dumps(camera | {draw(st.sampled_from(sorted(camera))): draw(VALUES)}).encode()


def read_or_refused(read, path):
    try:
        return read(path)
    except UserError as error:
        assert str(error).startswith(str(path)) and len(str(error)) < 1000 and "\n" not in str(error)
        return None


@settings(max_examples=250)
@given(content=damaged(LENSES) | with_a_wrong_value())
def test_any_lens_file_gives_finite_numbers_or_a_short_message(write, content):
    if reading := read_or_refused(read_lens, str(write("lens", content))):
        assert reading.vertical_fov or reading.fx >= 1
        if reading.width:
            lens, _ = lens_for_picture(reading, reading.width, reading.height)
            assert np.isfinite(lens.project(np.array([0.1, 0.1]))).all()


@settings(max_examples=250)
@given(files=st.tuples(damaged(BOARDS), st.just(DICTIONARY)) | st.tuples(st.just(BOARDS[0]), damaged([DICTIONARY])))
def test_any_board_file_gives_a_board_that_can_be_looked_for_or_a_short_message(write, files):
    write("own.yml", files[1])
    if board := read_or_refused(read_board, write("board.toml", files[0])):
        assert isinstance(board, Chessboard) or len(board.dictionary.bytesList)
        assert LensSession(board).add_photo(np.zeros((48, 64), np.uint8), "black") == "missing"


def billion_laughs():
    return "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30)) + "k: *a30"


def understated():
    """An archive whose member says that it is small."""
    content = bytearray(archive(mtx=bytes(40 << 20)))
    content[content.rindex(b"PK\x01\x02") + 24 : content.rindex(b"PK\x01\x02") + 28] = (100).to_bytes(4, "little")
    return bytes(content)


BOMBS = {
    "aliases": (billion_laughs, "over 500,000 values"),
    "a long text by many aliases": (lambda: f"a: &a {'1 ' * 100_000}\nk: [{'*a, ' * 100_000}]", "over 500,000 values"),
    "an alias of itself": (lambda: "k: &a [*a]", "nine numbers"),
    "deep YAML": (lambda: "k: " + "[" * 200_000, "32 levels|nesting"),
    "deep JSON": (lambda: '{"k": ' + "[" * 200_000, "32 levels"),
    "deep XML": (lambda: "<a>" * 20_000 + "</a>" * 20_000, "32 levels"),
    "entities": (lambda: '<!DOCTYPE a [<!ENTITY b "1">]><a>&b;</a>', "XML entities"),
    "blank lines": (lambda: "a: 1" + "\n" * 300_000 + "?", "holds no lens"),
    "a long matrix": (lambda: "k: " + "1 " * 500_000, "over 1000 numbers"),
    "a large file": (lambda: " " * (9 << 20), "over 8 MB"),
    "a large array": (lambda: archive(mtx=bytes(40 << 20)), "holds no lens"),
    "an understated array": (understated, "not a NumPy archive"),
    "an overstated array": (lambda: archive(mtx=array(descr="<f8", shape=(10**15,))), "not a NumPy archive"),
    "an array of nothings": (lambda: archive(mtx=array(descr="|V0", shape=(10**12,))), "holds no lens"),
    "many arrays": (lambda: archive(**{f"a{n}": b"" for n in range(1001)}), "over 1000 arrays"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_lens_file_that_expands_without_bound_is_refused_in_little_memory(write, name):
    make, message = BOMBS[name]
    path = str(write("lens", make()))
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=message):
            read_lens(path)
        assert tracemalloc.get_traced_memory()[1] < 25 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a" + ".a" * 200_000 + " = 1", "too deeply nested"),
        ("a = " + "[" * 200_000, "too deeply nested"),
        ("dictionary = 0x" + "f" * 9000, "a number that long"),
        ("#" * (2 << 20), "over 1 MB"),
    ],
    ids=["dotted", "nested", "long", "large"],
)
def test_a_board_file_that_is_too_deep_or_too_large_is_refused(write, content, message):
    with pytest.raises(UserError, match=message):
        read_board(write("board.toml", content))
