import json
import sys
from dataclasses import replace

import huggingface_hub.constants
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from nreal_observer.bridge.matte.style import MatteStyle, read_matte
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.pose import Pose
from support.wearer import Person, Room, Studio

needs_onnxruntime = pytest.mark.skipif(sys.version_info >= (3, 15), reason="onnxruntime has no wheel for this Python")
RED = Person(0.3, shirt=(220, 40, 40), trousers=(210, 50, 40))


@pytest.mark.parametrize(("screen", "color"), [((30, 170, 70), None), ((30, 70, 190), None), ((30, 170, 70), "#0f0")])
def test_a_screen_is_keyed_and_the_room_around_it_is_not(screen, color):
    studio = Studio(MatteStyle("chroma", color))
    studio.room.empty[30:330, 180:520] = screen * np.linspace(1, 0.6, 340)[:, None]
    assert studio.show([RED]) > 0.93
    assert studio.show([RED], [], step=9) > 0.93
    assert studio.show([RED], []) > 0.93
    assert studio.cutouts[0].standing_at[::2] == pytest.approx((0.3, 0), abs=0.25)


def test_with_no_screen_in_view_the_body_shape_stands_in():
    studio = Studio(MatteStyle(color="#00b140"), Room(plain=(150, 150, 150)))
    assert 0.55 < studio.show([RED]) < 0.8
    assert "screen" in studio.wearers.status.hint


def test_the_body_shape_lies_on_the_person_through_a_strong_lens():
    studio = Studio(MatteStyle("body"))
    studio.show([RED])
    assert np.mean(studio.labels[studio.alpha > 127] > 0) > 0.8
    assert np.count_nonzero((studio.alpha > 20) & (studio.alpha < 235)) > 500  # its edge is soft
    located = studio.room.located
    barrel = replace(located, lens=replace(located.lens, distortion=(-0.3, 0, 0, 0, 0)))
    studio.wait(0.5, heads=[Person(6).head], located=barrel)  # out of shot, where the polynomial folds back in
    assert not studio.cutouts


@pytest.mark.parametrize("place", [(0, 0.03, 0), (1, 0.3, 0), (0, 1.6, 5), (0, 1.5, 3.5)])
def test_glasses_that_are_laid_down_or_not_before_the_camera_have_no_body(place):
    studio = Studio(MatteStyle("body"))
    studio.show(heads=[Pose(place)])
    assert not studio.cutouts


def test_off_is_off_and_a_new_style_keeps_the_room(studio):
    studio.wait(1)
    studio.wearers.restyle(MatteStyle("off"))
    assert (studio.show([RED]), studio.wearers.status.method) == (0, "off")
    studio.wearers.restyle(MatteStyle())
    assert studio.show([RED]) > 0.9


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"method": "green"}, "'method' should be"),
        ({"method": "model"}, "needs 'model'"),
        ({"model": "models/people.onnx"}, "not found"),
        ({"color": "#888"}, "too grey"),
        ({"smoothing": -1}, "seconds"),
    ],
)
def test_a_wrong_table_is_explained(tmp_path, table, complaint):
    with pytest.raises(UserError, match=complaint):
        read_matte(table, tmp_path)


def write_model(path, shape, weights, bias, last=None, kind=TensorProto.FLOAT):
    """Each output channel is a weighted sum of one pixel's colours."""
    is_last = shape[-1] == 3
    nodes = [
        helper.make_node("Cast", ["picture"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2] if is_last else [0, 1, 2, 3]),
        helper.make_node("Conv", ["planes", "weights", "bias"], ["sums"]),
        helper.make_node(
            last or "Identity", ["sums"], ["scores"], **({"axis": 1} if last in ("ArgMax", "Softmax") else {})
        ),
        helper.make_node("Transpose", ["scores"], ["mask"], perm=[0, 2, 3, 1] if is_last else [0, 1, 2, 3]),
    ]
    constants = [
        numpy_helper.from_array(np.float32(weights).reshape(-1, 3, 1, 1), "weights"),
        numpy_helper.from_array(np.float32(bias), "bias"),
    ]
    output = helper.make_tensor_value_info("mask", TensorProto.INT64 if last == "ArgMax" else TensorProto.FLOAT, None)
    graph = helper.make_graph(
        nodes, "red", [helper.make_tensor_value_info("picture", kind, shape)], [output], constants
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)


def with_model(folder, name="."):
    """The tiny models take anything red for a person, so the room is not."""
    return Studio(read_matte({"model": name}, folder), Room(plain=(120, 150, 150), shadow=1))


REDNESS = [60, -60, 0]  # for colours from 0 to 1
ANY_SIZE = ["batch", 3, "height", "width"]


@pytest.mark.parametrize(
    ("model", "files"),
    [
        (([1, 3, 256, 256], REDNESS, [-9], "Sigmoid"), {}),
        (([1, 3, 256, 256], [900, -900, 0], [0], "Relu"), {}),
        (([1, 144, 256, 3], REDNESS, [-9]), {}),
        (([1, 256, 256, 3], np.divide(REDNESS, 255), [-9], "Sigmoid", TensorProto.UINT8), {}),
        ((ANY_SIZE, [[0] * 3, REDNESS], [0, -9]), {}),
        (([1, 256, 256, 3], [[0] * 3, REDNESS], [0, -9], "Softmax"), {}),
        ((ANY_SIZE, [[0] * 3, REDNESS], [0, -9], "ArgMax"), {}),
        ((ANY_SIZE, [[0] * 3, [0] * 3, REDNESS], [-9, 0, -9]), {"config": {"id2label": {"1": "wall", "2": "Person"}}}),
        (
            (ANY_SIZE, [30, -30, 0], [39], "Sigmoid"),  # right only if the red has had its own mean taken off
            {"preprocessor_config": {"image_mean": [0.9, 0.1, 0.1], "image_std": 0.5, "size": {"shortest_edge": 300}}},
        ),
    ],
    ids=[
        "matte",
        "0 to 255",
        "logits last",
        "bytes",
        "two logits",
        "softmax last",
        "labels",
        "named class",
        "normalised",
    ],
)
@needs_onnxruntime
def test_models_of_the_usual_layouts(tmp_path, model, files):
    write_model(tmp_path / "onnx/model.onnx", *model)
    (tmp_path / "onnx/model_q4.onnx").write_bytes(b"")
    for name, settings in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(settings), "utf-8")
    studio = with_model(tmp_path)
    assert studio.show([RED], []) > 0.88
    assert (studio.warnings, studio.wearers.status.method) == ([], "model")


@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        ("model.onnx", None, "no .onnx file"),
        ("model.onnx", b"version https://git-lfs", "cannot be loaded"),
        ("preprocessor_config.json", b"{", "not a JSON object"),
        ("preprocessor_config.json", b'{"image_mean": 0, "image_std": 0}', "cannot be used"),
        ("preprocessor_config.json", b'{"size": 2}', "not a mask"),
    ],
)
@needs_onnxruntime
def test_a_model_that_is_of_no_use_is_named_and_the_default_stands_in(tmp_path, file, content, complaint):
    write_model(tmp_path / "model.onnx", ANY_SIZE, REDNESS, [-9])
    (tmp_path / file).write_bytes(content) if content else (tmp_path / file).unlink()
    studio = with_model(tmp_path)
    studio.wait(1)
    assert studio.show([RED]) > 0.9
    (warning,) = studio.warnings
    assert complaint in warning
    assert studio.wearers.status.hint == warning


@pytest.mark.parametrize(("package", "name"), [("onnxruntime", "."), ("huggingface_hub", "some/model")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, package, name):
    monkeypatch.setitem(sys.modules, package, None)
    assert "nreal-observer[matte]" in with_model(tmp_path, name).warnings[0]


@needs_onnxruntime
def test_a_hub_model_is_fetched_once_and_then_needs_no_network(tmp_path, monkeypatch):
    cached, fetched = tmp_path / "hub/models--some--model", []

    def download(repo, file):
        fetched.append(file)
        write_model(path := cached / "snapshots" / ("0" * 40) / file, ANY_SIZE, REDNESS, [-9])
        (cached / "refs").mkdir()
        (cached / "refs/main").write_text("0" * 40, "ascii")
        return str(path)

    def unreachable(repo):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", unreachable)
    assert "could not be downloaded" in with_model(tmp_path, "some/model").warnings[0]
    for listing in (lambda repo: ["README.md", "onnx/model_fp16.onnx", "onnx/model.onnx"], unreachable):
        monkeypatch.setattr(huggingface_hub, "list_repo_files", listing)
        assert with_model(tmp_path, "some/model").show([RED]) > 0.88
    assert fetched == ["onnx/model.onnx"]
