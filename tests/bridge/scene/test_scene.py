"""Reading a scene file, and the errors that a broken one gives."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.calibration.base.errors import UserError

BALL = '[object.Ball]\nmodel = "sphere"\n'
RULE = BALL + 'fields = ["transform", "int score"]\n[[object.Ball.when]]\n'
FULL_SCENE = """format_version = 1
look = "hologram"
[headset]
yaw = 90
[input]
ray = true
[light]
direction = [0, 1, 0]
[matte]
method = "chroma"
[[furniture]]
model = "plane"
size = [1, 2]
[object.Ball]
fields = ["transform", "int score"]
model = "sphere"
scale = 2
play = "hold"
label = "{score}"
scale_from = "score"
[[object.Ball.when]]
flag = "grabbed"
visible = false
[[object.Ball.when]]
value = "score"
equals = 3
clip = 1
"""
ODD_VALUES = [
    "nan",
    "-inf",
    "1e308",
    "-1",
    "0",
    "9" * 30,
    "true",
    '""',
    '"{²}"',
    '"\\u0000"',
    "[]",
    "[[1]]",
    "[1, 2, 3]",
    "{}",
    "[{}]",
]
ODD_VALUES += ["1979-05-27", '"int int"', '["skip:9 x", " "]', '"' + "9" * 5000 + '"']


def test_keys_may_be_in_any_case_but_object_keys_are_exact(write):
    text = (
        '\ufeffFloor = -0.75\r\n[OBJECT.Ball]\r\nModel = "Sphere"\r\nFields = ["SynTransform"]\r\nScale = [1, 2, 3]\r\n'
    )
    scene = read_scene(write("scene.toml", text + "[object.HEAD]\r\nscale = 2"))
    ball = scene.style_of("Ball")
    assert (scene.floor, ball.model, ball.fields, ball.scale) == (-0.75, "sphere", ("transform",), (1, 2, 3))
    assert scene.style_of("ball") is None
    assert scene.style_of("Head").scale == 2


def test_a_model_is_found_beside_the_scene_file(write):
    model = write("thing.glb", "")
    assert read_scene(write("scene.toml", BALL.replace("sphere", "thing.glb"))).style_of("Ball").model == str(model)


@pytest.mark.parametrize(
    ("text", "own", "other"),
    [
        ("", None, None),
        ("[headset]", 0, 0),
        ('[headset."10.0.0.2"]\nposition = [2, 0, 0]', 2, None),
        ('[headset]\nposition = [1, 0, 0]\n[headset."10.0.0.2"]\nposition = [2, 0, 0]', 2, 1),
    ],
)
def test_a_headsets_own_alignment_comes_before_the_common_one(write, text, own, other):
    scene = read_scene(write("scene.toml", text))
    poses = [scene.anchor_from_world(name) for name in ("10.0.0.2", "10.0.0.3")]
    assert [pose and pose.position[0] for pose in poses] == [own, other]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("floor = ", "not valid TOML"),
        ("floor = -75", "'floor' should be a height in metres"),
        ("[objects.Ball]", "unknown key 'objects'. Did you mean 'object'"),
        ('[object]\nmodel = "cube"', r"under \[object.KEY\]"),
        ("[headset]\nyaw = nan", r"\[headset\]: 'yaw' should be a number of degrees"),
        ("[headset]\nposition = [1, 2]", r"'position' should be \[x, y, z\]"),
        ("[headset.10.0.0.2]\nyaw = 1", "needs quotes"),
        (BALL + 'colour = "#fff"', r"\[object.Ball\]: unknown key 'colour'. Did you mean 'color'"),
        (BALL + 'color = "#ff00f"', "'color' should be a colour"),
        (BALL + "opacity = 50", "from 0 to 1"),
        (BALL + "scale = 0", "'scale' should be positive"),
        (BALL + "scale = [1, nan, 1]", "'scale' should be positive"),
        (BALL + 'scale = "big"', "'scale' should be a positive number"),
        (BALL + 'unlit = "yes"', "true or false"),
        (BALL + 'fields = ["transfrom"]', "Did you mean 'transform'"),
        (BALL + 'fields = ["transform", "skip"]', "skip:12"),
        (BALL + 'fields = ["int"]', "no 'transform'"),
        ("[headset]\nposition = [50, 0, 100]", r"'position' should be .* \(50 cm is 0.5\)"),
        ("[[furniture]]\nsize = [120, 75, 60]", r"number 1: 'size' .* \(75 cm is 0.75\)"),
        ("[[furniture]]\nsise = [1, 1, 1]", "Did you mean 'size'"),
        ("[furniture]\nsize = [1, 1, 1]", r"written \[\[furniture\]\]"),
        ("[light]\ndirection = [0, -1, 0]", "should point up"),
        ("[light]\nshadows = 0.5", "Did you mean 'shadow'"),
        ("format_version = 2", "newer release"),
        (BALL + "label_size = 5", "5 cm is 0.05"),
        (BALL + "[object.Ball.when]", "double brackets"),
        (RULE + 'color = "#fff"', "'when' number 1: needs one cause"),
        (RULE + 'rpc = "Hit"', "changes nothing"),
        (RULE + 'flag = "grabed"\nscale = 2', "Did you mean 'grabbed'"),
        (RULE + 'value = "scor"\nscale = 2', "Did you mean 'score'"),
        (RULE + "value = 1\nabove = 2\nscale = 2", "cannot use field '1', a transform"),
        (BALL + 'label = "{score}"', "'label' asks for field 'score'"),
        (BALL + 'Model = "cube"', "given twice"),
        (BALL.replace("sphere", "shpere"), "Did you mean 'sphere'"),
        (BALL.replace("sphere", r"C:\temp\new.glb"), "Windows paths"),
        (BALL.replace("sphere", "~nobody-here/a.glb"), "was not found"),
        (BALL.replace("sphere", "gone.glb"), "'gone.glb' was not found"),
        (BALL.replace("sphere", r"C:\models\a.glb"), "Windows paths"),
    ],
)
def test_a_broken_file_is_named_with_its_fault(write, text, message):
    with pytest.raises(UserError, match=f"scene.toml: .*{message}"):
        read_scene(write("scene.toml", text))


def test_another_letter_case_a_bom_and_crlf_read_the_same(write):
    upper_case = FULL_SCENE.upper().replace("BALL", "Ball").replace("TRUE", "true").replace("FALSE", "false")
    assert read_scene(write("a.toml", "\ufeff" + upper_case.replace("\n", "\r\n"))) == read_scene(
        write("b.toml", FULL_SCENE)
    )


@settings(max_examples=150)
@given(st.dictionaries(st.integers(0, FULL_SCENE.count("\n") - 1), st.sampled_from(["", *ODD_VALUES]), max_size=2))
def test_odd_values_anywhere_are_read_or_refused(write, changes):
    lines = FULL_SCENE.splitlines()
    for at, value in changes.items():
        lines[at] = value and f"{lines[at].partition('=')[0].strip('[]')} = {value}"
    with suppress(*[UserError] * bool(changes)):
        assert read_scene(write("scene.toml", "\n".join(lines))).floor == 0
