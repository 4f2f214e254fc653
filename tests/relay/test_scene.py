import pytest

from nreal_observer.bridge.scene import read_scene
from nreal_observer.calibration.errors import UserError

BALL = '[object.Ball]\nmodel = "sphere"\n'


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
    ("text", "complaint"),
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
        (BALL + 'Model = "cube"', "given twice"),
        (BALL.replace("sphere", "shpere"), "Did you mean 'sphere'"),
        (BALL.replace("sphere", r"C:\temp\new.glb"), "Windows paths"),
        (BALL.replace("sphere", "~nobody-here/a.glb"), "was not found"),
        (BALL.replace("sphere", "gone.glb"), "'gone.glb' was not found"),
        (BALL.replace("sphere", r"C:\models\a.glb"), "Windows paths"),
    ],
)
def test_a_broken_file_is_named_with_its_fault(write, text, complaint):
    with pytest.raises(UserError, match=f"scene.toml: .*{complaint}"):
        read_scene(write("scene.toml", text))
