"""Decimal commas and wrong units are read rightly, or refused with the cause."""

import json

import pytest
from click.testing import CliRunner

from nreal_observer.bridge.cli.main import commands
from nreal_observer.bridge.cli.option_values import nudge
from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.lens_files.reader import read_lens
from nreal_observer.calibration.markers.board_reader import read_board
from nreal_observer.calibration.trajectory.tum import read_trace

SIZE = "width: 1280\nheight: 720\n"
LENS = f"{SIZE}fx: 900\nfy: 900\ncx: 640\ncy: 360\n"
JSON_LENS = '{"width": 1280, "height": 720, "fx": 900, "fy": 900, "cx": 640, "cy": 360, '


@pytest.mark.parametrize(
    "text",
    [
        "[headset]\nposition=[0,5, 1]",
        "[headset]\nposition = [ 1 , 0,5 ]",
        "[headset]\nposition = [\n  0,5,  # 'right' [x]\n  1,\n]",
        "[headset]\nposition = [0.25, 0,5]",
        "[headset]\nposition = [-0,5,1]",
        "[headset]\nposition = [0,5, 0,2, 1,5]",
        "[headset]\nposition = [0,5,0,1]",
        "[headset]\nposition = [0,05, 0, 1]",
        "[headset]\nposition = [0,5; 0; 1]",
        "[headset]\nyaw = 22,5",
        "headset = {position = [0,5, 1]}",
        'floor = "-0,75"',
        "[object.Ball]\nlabel = '''it's \"#1'''\nscale = [1,5, 2]",
        "[[furniture]]\nmodel = 'plane'\nsize = [1,5, 2]",
    ],
)
def test_a_decimal_comma_in_a_scene_is_named(write, text):
    with pytest.raises(UserError, match=r"\bcomma\b"):
        read_scene(write("scene.toml", text))


@pytest.mark.parametrize(
    "written", ["[0,1,0]", "[0, 5, 1]", "[0,5,1]", "[ 0,5,1, ]", "[0.5,0, 1]", "[0,-1, 2]", "[0,0, 1]", "[0, 1,0.5]"]
)
def test_unambiguous_lists_are_read(write, written):
    text = f'# not [0,5, 1]\n[object.Ball]\nlabel = "\\" [0,5, 1]"\n[headset]\nposition = {written}'
    position = read_scene(write("scene.toml", text)).common_alignment.position
    assert list(position) == json.loads(written.replace(", ]", "]"))


@pytest.mark.parametrize(
    "place", ["size = 0.16\ncenter = [0,5, 1]", "corners = [[0,0,0], [1,0,0], [1,0,1], [0,5, 1]]", "size = 0,16"]
)
def test_a_decimal_comma_in_a_board_is_named(write, place):
    with pytest.raises(UserError, match=r"line [45].*\bcomma\b"):
        read_board(write("board.toml", f'dictionary = "DICT_4X4_50"\n[[marker]]\nid = 1\n{place}\n'))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LENS + "distortion_coefficients: [-0,2, 0,1, 0,0, 0,0]", "decimal comma"),
        (LENS + "distortion_coefficients: [0,2,0,1,0,0,0,0]", "decimal comma"),
        (LENS + "distortion_coefficients: [-0,2, 0.1, 0, 0]", "decimal comma"),
        (LENS + "distortion_model: fisheye\nd: {rows: 1, cols: 4, data: [0,02, 0,01]}", "decimal comma"),
        (JSON_LENS + '"dist": [-0,2, 0,1, 0,0, 0,0]}', "decimal comma"),
        (JSON_LENS + '"k1": -0,2}', " comma"),
        ("cam0: {width: 1280, height: 720, fx: 900, fy: 900, cx: 640, cy: 360, k1: -0,2}", "decimal comma"),
        (SIZE + "camera_matrix: [900,5, 0, 640, 0, 900,5, 360, 0, 0, 1]", " comma"),
        (
            "pinhole: {fx: 900, fy: 900, cx: 640, cy: 360, width: 1280, height: 720}\n"
            "radial_tangential: {radial: [-0,2]}",
            "decimal comma",
        ),
        (SIZE + "fx: 900\nfy: 900\ncx: 0.5\ncy: 0.5", "normalised"),
        (SIZE + "fx: 900\nfy: 900\ncx: 640\ncy: 0.5", "normalised"),
        (SIZE + "fx: 0.7\nfy: 1.25\ncx: 0.5\ncy: 0.5", "normalised"),
        (SIZE + "fx: 0.7\nfy: 1.25\ncx: 640\ncy: 360", "normalised"),
        (SIZE + "fx: 900\nfy: 900\ncx: 3.2\ncy: 1.8", "not in pixels"),
        ("camera_matrix: [1.1, 0, 0.5, 0, 1.9, 0.5, 0, 0, 1]", "normalised"),
    ],
)
def test_a_lens_that_would_be_misread_is_refused_with_the_cause(write, text, cause):
    with pytest.raises(UserError, match=cause):
        read_lens(str(write("lens.yaml", text)))


def test_a_lens_typed_without_spaces_is_read(write):
    text = SIZE + "k: [900,0,640, 0,900,360, 0,0,1]\nd: [-0.2,1.0, 0,0, 0]\nroi: [0,8, 640,480]"
    lens = read_lens(str(write("lens.yaml", text)))
    assert (lens.fx, lens.cy, lens.distortion) == (900, 360, (-0.2, 1, 0, 0, 0))


def trace(first, step, count=20):
    return "".join(f"{first + index * step} 0.5 1.5 0 0 0 0 1\n" for index in range(count))


@pytest.mark.parametrize(
    ("first", "step", "count", "unit", "name"),
    [
        (1403636579758555392, 5_000_000, 2, "ns", "nanoseconds"),
        (0, 5_000_000, 2, "ns", "nanoseconds"),
        (1403636579758555, 5000, 20, "us", "microseconds"),
        (1403636579758, 5, 3, "ms", "milliseconds"),
        (0, 5, 20, "ms", "milliseconds"),
    ],
)
def test_a_trace_in_other_units_needs_them_named(write, first, step, count, unit, name):
    with pytest.raises(UserError, match=name):
        read_trace(write("a.tum", trace(first, step, count)))
    named = read_trace(write("a.tum", f"#timestamp [{unit}] x y z\n{trace(first, step, count)}"))
    assert [t_ns for t_ns, _ in named] == [index * 5_000_000 for index in range(count)]


@pytest.mark.parametrize(
    ("text", "end_s"),
    [
        (trace(0, 60, 2), 60),
        (trace(0, 1), 19),
        ("# time [s]\n" + trace(0, 5), 95),
        ("# time [ns], before it was converted\n" + trace(1403636579, 0.25), 4.75),
        (trace(0, 0.25).replace(" ", ", "), 4.75),
        (trace(0, 0.25).replace(".", ","), 4.75),
        (trace(0, 0.25).replace(".", ",").replace(" ", ";"), 4.75),
    ],
)
def test_a_trace_in_seconds_is_read_rightly(write, text, end_s):
    t_ns, pose = read_trace(write("a.tum", text))[-1]
    assert (t_ns, tuple(pose.position)) == (end_s * 10**9, (0.5, 1.5, 0))


@pytest.mark.parametrize(
    "option",
    [
        *(f"--nudge={value}" for value in ("0,02,0,0", "0,5, 0, 1", "-0,5,0,0", "0,5,0,0", "a=0,0,5,0", "0,1,0,2,0,3")),
        *("--delay=84,5", "--start=1,5", "--sync=-0,5"),
    ],
)
def test_a_decimal_comma_in_an_option_is_named(option):
    result = CliRunner().invoke(commands, ["render", "a.take", "--out", "a.mp4", option])
    assert result.exit_code == 2 and " comma" in result.output


@pytest.mark.parametrize("text", ["0,0,-1.1", "0,0,0,90", "0, 5, 1", "0.02,0,0,-1", "0,1,0", "1,0,2,90"])
def test_an_unambiguous_nudge_is_read(text):
    moved = nudge(text)[1]
    assert [moved.x, moved.y, moved.z, moved.yaw] == [*json.loads(f"[{text}]"), 0][:4]
