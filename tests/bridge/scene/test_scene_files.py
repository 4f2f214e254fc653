"""Finding models by name, watching a scene, and bundling one."""

import os
import pickle
import shutil
from dataclasses import replace

import pytest
from PIL import Image

from nreal_observer.bridge.scene.reader import read_scene
from nreal_observer.bridge.scene.watcher import SceneWatcher
from nreal_observer.bridge.scene.writer import bundle_scene
from nreal_observer.calibration.geometry.pose import Pose
from support.drawing import Shoot
from support.gltf import Gltf, write_card

SCENE = """
floor = -0.5
look = "solid"
[headset]
position = [1, 0, 2]
yaw = -135
[headset."10.0.0.2"]
[light]
direction = [1, 2, 0]
[matte]
method = "off"
[[furniture]]
model = "../elsewhere/screen.gltf"
position = [0.9, 0, 0.2]
[object."Odd.Kéy"]
fields = ["transform", "int score"]
model = "../elsewhere/poster.gltf"
label = "\\"Привет\\"\\n{score}"
[[object."Odd.Kéy".when]]
value = "score"
equals = 1e30
scale = [1, 2, 3]
[object.Card]
scale = 0.3
"""


def write_poster(path):
    gltf = Gltf()
    gltf.square({"pbrMetallicRoughness": {"baseColorTexture": gltf.texture([[(0, 0, 0)]])}, "doubleSided": True})
    gltf.json["images"][0]["uri"] = "maps/a%20b.png"
    (gltf.write(path).parent / "maps").mkdir()
    Image.new("RGB", (4, 4), "lime").save(path.parent / "maps/a b.png")


def test_models_are_found_by_their_keys(tmp_path, write, monkeypatch):
    names = ("A.GLB", "models/A.gltf", "models/B.gltf", "models/C/C.gltf", "Head.glb", "D.glb", "final/D.glb")
    paths = [str(write_card(tmp_path / name, (1, 1, 1))) for name in names]
    path = write("scene.toml", '[object.B]\nscale = 2\n[object.D]\nmodel = "cube"')
    scene = read_scene(path)
    assert [scene.style_of(key).model for key in ("A", "B", "C", "HEAD", "D")] == [paths[0], *paths[2:5], "cube"]
    assert (scene.style_of("B").scale, scene.style_of("a")) == (2, None)
    assert read_scene(path, [tmp_path / "final"]).style_of("D").model == paths[-1]
    monkeypatch.chdir(tmp_path)
    assert read_scene(None).style_of("D").model == paths[-2]


def test_the_watcher_sees_each_kind_of_edit_once(tmp_path, write):
    write_poster(tmp_path / "things/poster.gltf")
    text, warnings = '[object.A]\nmodel = "things/poster.gltf"', []
    watcher = SceneWatcher(write("scene.toml", text), warnings.append)
    for edit in (
        lambda: write("scene.toml", text + "\nscale = 2"),
        lambda: os.utime(tmp_path / "things/poster.gltf", (1, 1)),
        lambda: write("things/maps/a b.png", "another"),
        lambda: write("New.glb", "a model"),
        lambda: (tmp_path / "New.glb").unlink(),
    ):
        assert watcher.poll() is None
        edit()
        assert watcher.poll().style_of("A").scale == 2
    assert warnings == []


def test_a_half_written_scene_gives_one_warning(tmp_path, write):
    warnings = []
    watcher = SceneWatcher(write("scene.toml", "floor = -1"), warnings.append)
    write("scene.toml", "")
    assert watcher.poll() is None
    write("scene.toml", '[object.A]\nmodel = "things/a.gltf"')
    assert [watcher.poll() for _ in range(3)] == [None] * 3
    assert ["'things/a.gltf' was not found" in text for text in warnings] == [True]
    write_card(tmp_path / "things/a.gltf", (1, 1, 1))
    assert watcher.poll().style_of("A")


@pytest.mark.usefixtures("shoot")
def test_a_bundle_draws_the_same_when_moved_and_its_originals_are_gone(tmp_path):
    def picture(scene):
        shot = Shoot(scene).put("Odd.Kéy").put("Card", Pose((-0.7, 0, 0)))
        return shot.picture(background=200), shot.warnings

    write_poster(tmp_path / "old/elsewhere/poster.gltf")
    for name in ("elsewhere/screen", "app/Card", "app/Unused"):
        write_card(tmp_path / f"old/{name}.gltf", (1, 0, 0))
    (tmp_path / "old/app/scene.toml").write_text(SCENE, encoding="utf-8")
    scene = pickle.loads(pickle.dumps(read_scene(tmp_path / "old/app/scene.toml")))
    before, _ = picture(scene)
    for keys in ([], ["Card"]):
        bundle_scene(scene, tmp_path / "take", keys)
    shutil.rmtree(tmp_path / "old")
    again = read_scene((tmp_path / "take").rename(tmp_path / "moved") / "scene.toml")

    after, warnings = picture(again)
    assert (after == before).all()
    assert (warnings, again.style_of("Unused"), before[100, 30].tolist()) == ([], None, [255, 0, 0])
    assert again.style_of("Odd.Kéy").when == scene.style_of("Odd.Kéy").when
    assert again.common_alignment.rotation == pytest.approx(scene.common_alignment.rotation)
    with_same_paths = replace(again, objects=scene.objects, furniture=scene.furniture, picked_up=scene.picked_up)
    assert replace(with_same_paths, common_alignment=scene.common_alignment) == scene
