"""What the scene file makes of an object: clips, rules, labels, hands, and edits while running."""

import os
import struct
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from nreal_observer.bridge.content import background_loader, model_cache, uploads
from nreal_observer.bridge.content.background_loader import BackgroundLoader
from nreal_observer.bridge.content.meshes import MeshContent
from nreal_observer.bridge.content.motion import Later
from nreal_observer.bridge.imaging.quality import Quality
from nreal_observer.bridge.models import fonts, labels
from nreal_observer.bridge.models.labels import label
from nreal_observer.bridge.scene.reader import Scene, read_scene
from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import Placement
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from nreal_observer.devices.shim.batches import PartLook, Surface
from nreal_observer.devices.shim.meshes import UnityMesh
from support.drawing import ns
from support.gltf import Gltf, write_card

BALL = '[object.Ball]\nmodel = "sphere"\ncolor = "#fff"\nunlit = true\nshadow = false\n'
FIELDS = 'fields = ["transform", "string name", "int score", "float size", "vector3 paint"]\n'
LIFT = "[object.Lift]\nscale = 0.1\nunlit = true\nshadow = false\n" + FIELDS


@pytest.fixture(autouse=True)
def lift(tmp_path):
    """Writes a model with two clips. In each second, Rise goes up 10 px and Sink goes down 20."""
    gltf = Gltf()
    node = gltf.square({"doubleSided": True})
    gltf.clip("Rise", node, "translation", [0, 4], [(0, 0, 0), (0, 4, 0)])
    gltf.clip("Armature|Sink", node, "translation", [0, 2], [(0, 0, 0), (0, -4, 0)])
    gltf.write(tmp_path / "models/Lift.gltf")


def height_at(shot, t):
    return round(99.5 - np.average(np.arange(200), weights=shot.picture(t)[..., 0].sum(axis=1)))


def send(shot, t, name=b"", score=0, size=1, paint=(1, 1, 1)):
    data = struct.pack("<7f", t, 0, 0, 0, 0, 0, 1) + bytes([1, len(name)]) + name
    shot.world.apply(feed.ValuesSent(ns(t), 1, data + struct.pack("<i4f", score, size, *paint)))
    return shot


@pytest.mark.parametrize(
    ("style", "heights"),
    [
        ("", [10, 30, 10]),
        ('clip = "sink"', [-20, -20, -20]),
        ('clip = 1\nplay = "hold"\nspeed = 1.5', [15, 40, 40]),
        ('play = "once"', [10, 30, 0]),
        ('clip = "None"', [0, 0, 0]),
    ],
)
def test_a_clip_runs_from_the_objects_creation(shoot, style, heights):
    shot = shoot(LIFT + style).put("Lift", t=7)
    assert ([height_at(shot, 7 + t) for t in (1, 3, 5)], shot.warnings) == (heights, [])


def test_an_rpc_plays_a_clip_once(shoot):
    shot = shoot(LIFT + '[[object.Lift.when]]\nrpc = "Drop"\nclip = "Sink"').put("Lift")
    shot.world.apply(feed.Called(ns(2), 1, "Drop"))
    assert [height_at(shot, t) for t in (1.9, 2.5, 3.5, 5)] == [19, -10, -30, 10]


def test_the_later_of_two_rpcs_decides(shoot):
    rules = '[[object.Ball.when]]\nrpc = "Show"\nvisible = true\n[[object.Ball.when]]\nrpc = "Hide"\nvisible = false\n'
    shot = shoot(BALL + rules + '[[object.Ball.when]]\nrpc = "Hit"\ncolor = "#f00"\nseconds = 0.5').put("Ball")
    for t, name in ((1, "Hide"), (2, "Show"), (3, "Hit")):
        shot.world.apply(feed.Called(ns(t), 1, name))
    seen = [shot.picture(t + 0.2)[100, 100].tolist() for t in range(5)]
    assert seen == [[255] * 3, [0] * 3, [255] * 3, [255, 0, 0], [255] * 3]


def test_a_flag_changes_colour_and_scale_while_it_is_set(shoot):
    shot = shoot(BALL + '[[object.Ball.when]]\nflag = "Grabbed"\ncolor = "#0f0"\nscale = 0.5')
    rows = [shot.put("Ball", t=t, flags=flags).picture(t)[100] for t, flags in enumerate((1, 3, 1))]
    assert [(row[100, 0], np.sum(row[:, 1] > 127)) for row in rows] == [(255, 104), (0, 50), (255, 104)]


def test_values_set_colour_scale_and_visibility(shoot):
    rule = '[[object.Ball.when]]\nvalue = "Score"\nbelow = 0\nvisible = false'
    shot = shoot(BALL + FIELDS + 'color_from = "paint"\nscale_from = 4\n' + rule).put("Ball")
    row = send(shot, 1, size=0.5, paint=(1, 0.2, 0)).picture(1)[100]
    assert (row[100].tolist(), np.sum(row[:, 0] > 127)) == ([255, 51, 0], 50)
    assert not send(shot, 2, score=-1).picture(2).any()
    assert not send(shot, 3, size=float("nan")).picture(3).any()


@pytest.mark.parametrize("cause", ['value = "score"\nequals = 2', 'value = "name"\nequals = "go"', "flag = 16"])
def test_forgetting_old_events_does_not_restart_a_clip(shoot, cause):
    shot = shoot(LIFT + f'[[object.Lift.when]]\n{cause}\nclip = "Rise"')
    for t in np.arange(0, 30, 0.5):
        is_on = t >= 3
        shot.put("Lift", t=t, flags=1 | int(is_on) << 16 | int(t) % 2 << 4)
        send(shot, t, b"go" if is_on else b"no", 2 * int(is_on), size=t).world.forget_before(ns(t))
    assert height_at(shot, 30) == 30  # 27 s into a loop of 4
    assert len(shot.world.objects[1].events.values) < 8


def test_an_unknown_clip_and_a_model_in_centimetres_are_named(shoot):
    shot = shoot('[object.Lift]\nclip = "Ride"\nscale = 100').put("Lift")
    shot.picture()
    assert "no clip 'Ride'. It has: Rise, Armature|Sink" in shot.warnings[0]
    assert "[object.Lift]: Lift.gltf is drawn 100 m across. If it was meant in centimetres" in shot.warnings[1]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("tiny", "1.6 mm across, which is too small to see"), ("centimetres-8", "8 m across, and the camera is inside")],
)
def test_a_model_that_cannot_be_seen_is_named_with_a_fix_that_works(shoot, shared, name, complaint):
    table = f"[object.Toy]\nunlit = true\nshadow = false\nmodel = '{shared}/data/field/{name}.glb'\n"
    shot = shoot(table).put("Toy")
    assert max(shot.picture(t).max() for t in (0, 0.1)) < 100
    (warning,) = shot.warnings
    assert f"[object.Toy]: {name}.glb is drawn {complaint}" in warning
    fixed = shoot(table + warning.rpartition("as in ")[2].rstrip(".")).put("Toy")
    assert ((fixed.picture()[:, 100, 1] > 100).sum(), fixed.warnings) == (pytest.approx(60 / 1.85, abs=1), [])


def test_a_large_model_beside_the_camera_is_not_named(shoot, shared):
    shot = shoot(f"[object.Toy]\nmodel = '{shared}/data/field/centimetres-8.glb'")
    assert (shot.put("Toy", Pose((0, 0, -2.1))).picture().any(), shot.warnings) == (True, [])


def test_height_is_measured_after_the_rotation_and_the_summary_gives_the_size(shoot):
    shot = shoot("[object.Lift]\nheight = 0.5\nrotation = [0, 0, 45]\noffset = [0, 0.2, 0]").put("Lift")
    rows = np.flatnonzero(shot.picture()[:, 100, 0])
    assert (rows[0], rows[-1]) == pytest.approx((55, 104), abs=1)
    (summary,) = shot.meshes.summaries()
    assert (summary.key, summary.file, summary.clips) == ("Lift", "Lift.gltf", ("Rise", "Armature|Sink"))
    assert summary.size_m == pytest.approx((0.5, 0.5, 0))


def test_a_height_that_cannot_apply_is_named(shoot):
    (flat, bare) = shoot('[object.Mat]\nmodel = "plane"\nheight = 1\n[object.Bare]\nheight = 1').warnings
    assert ("its model is flat" in flat, "it has no model file" in bare) == (True, True)
    with pytest.raises(UserError, match="both 'height' and 'scale'"):
        shoot(BALL + "height = 1\nscale = 2")


def test_a_label_stands_above_its_object_and_shows_values(shoot):
    text = BALL + "label_size = 0.2\n"
    shown = send(shoot(text + FIELDS + 'label = "{name}: {score}"').put("Ball"), 0, b"Ann", 12).picture()
    assert (shown == shoot(text + 'label = "Ann: 12"').put("Ball").picture()).all()
    assert shown[20:45].max() > 200


@pytest.mark.parametrize("pair", ["ЖЩ", "αβ", "אב", "بح", "कख", "กข", "你好"])
def test_labels_use_any_font_that_the_system_has(shoot, pair):
    shot = shoot(f'[object.Sign]\nmodel = "none"\nlabel = "A {pair}"').put("Sign")
    assert shot.picture().any()
    if fonts.missing_letters(pair):
        assert f"No font on this system has '{pair[0]}" in shot.warnings[0]
    else:  # two letters that a font lacked would be the same box
        assert not np.array_equal(*(label(letter).rgba for letter in pair))


def test_hands_and_the_ray_are_drawn_when_asked_for(shoot):
    def drawn(text, flags=1):
        shot = shoot(text).put("controller.right", Pose((0, -0.5, 0), from_degrees(y=90)), flags=flags)
        shot.put("hand.left.wrist", Pose((0, 0, 1.5)), flags=flags)
        picture = shot.put("hand.left.indexproximal", Pose((0.1, 0, 1.5)), flags=flags).picture()
        return picture[100, 120].any(), picture[140:160, 60].any()

    assert drawn("") == drawn("[input]\nhands = true\nray = true", flags=5) == (False, False)
    assert (drawn("[input]\nhands = true"), drawn("[input]\nray = true")) == ((True, False), (False, True))


def test_an_edited_model_is_read_again_and_a_broken_one_stays_as_it_was(shoot, tmp_path):
    def after_edit():
        os.utime(path, ns=(next(times),) * 2)
        shot.pipeline.set_scene(read_scene(tmp_path / "scene.toml"))
        return shot.picture()[100, 100].tolist()

    path, times = write_card(tmp_path / "Card.gltf", (1, 0, 0)), iter(range(0, 10**12, 10**10))
    shot = shoot("").put("Card").put("Other", Pose((0, 5, 0)))
    assert after_edit() == [255, 0, 0]
    assert set(filter(shot.meshes.is_placeholder, shot.world.keys_without_uploads())) == {"Other"}
    path.write_text("{")
    assert after_edit() == [255, 0, 0]
    assert ["Card.gltf: is not a glTF" in text for text in shot.warnings] == [True]
    write_card(path, (0, 0, 1))
    assert after_edit() == [0, 0, 255]


def test_a_broken_model_stops_the_start_only_if_the_scene_names_it(shoot, write):
    write("Junk.glb", "junk")
    shot = shoot("")
    assert shot.warnings == []
    assert shot.put("Junk").picture().any()
    assert len(shot.warnings) == 1
    with pytest.raises(UserError, match=r"Junk\.glb"):
        shoot('[object.Ball]\nmodel = "Junk.glb"')


def test_a_preloaded_model_is_not_read_again_when_its_scene_is_set(shoot, write, tmp_path, monkeypatch):
    write_card(tmp_path / "red.gltf", (1, 0, 0))
    shot, scene = shoot(""), read_scene(write("edited.toml", '[object.Card]\nmodel = "red.gltf"'))
    shot.pipeline.preload(scene)
    monkeypatch.delattr(model_cache, "load_rig")
    shot.pipeline.set_scene(scene)
    assert shot.put("Card").picture()[100, 100].tolist() == [255, 0, 0]


def run_all(jobs):
    while jobs:
        jobs.pop(0)()


def test_live_a_picked_up_model_is_left_out_until_the_loader_has_read_it(shoot, tmp_path, monkeypatch):
    write_card(tmp_path / "Card.gltf", (1, 0, 0))
    jobs = []
    shot = shoot("", loader=BackgroundLoader(jobs.append)).put("Card")
    assert ([shot.picture().any(), shot.picture().any()], len(jobs)) == ([False, False], 1)
    run_all(jobs)
    monkeypatch.delattr(model_cache, "load_rig")
    assert shot.picture()[100, 100].tolist() == [255, 0, 0]


def test_live_a_broken_picked_up_model_is_warned_of_once_and_drawn_as_a_placeholder(shoot, write):
    write("Junk.glb", "junk")
    jobs = []
    shot = shoot("", loader=BackgroundLoader(jobs.append)).put("Junk")
    shot.picture()
    run_all(jobs)
    assert (shot.picture().any(), jobs) == (True, [])
    assert ["Junk.glb: is not a glTF" in text for text in shot.warnings] == [True]


def test_live_a_model_that_finds_the_queue_full_is_read_later(shoot, tmp_path, monkeypatch):
    monkeypatch.setattr(background_loader, "MAX_PENDING", 1)
    write_card(tmp_path / "Red.gltf", (1, 0, 0))
    write_card(tmp_path / "Blue.gltf", (0, 0, 1))
    jobs, seen = [], []
    shot = shoot("", loader=BackgroundLoader(jobs.append)).put("Red", Pose((-0.6, 0, 0))).put("Blue", Pose((0.6, 0, 0)))
    for _ in range(3):
        seen.append((shot.picture()[100, [40, 160]].any(axis=1).sum(), len(jobs)))
        run_all(jobs)
    assert seen == [(0, 1), (1, 1), (2, 0)]


@pytest.mark.parametrize(("small_bytes", "first"), [(1000, [255, 255, 255]), (10, [0, 0, 0])], ids=["small", "large"])
def test_live_a_large_upload_and_any_texture_wait_for_the_loader(shoot, monkeypatch, small_bytes, first):
    monkeypatch.setattr(uploads, "SMALL_MESH_BYTES", small_bytes)
    mesh = UnityMesh(np.array([(-1, -1, 0), (0, 1, 0), (1, -1, 0)]), np.array([(0, 1, 2)]), uvs=np.zeros((3, 2)))
    part = Placement("Part", Pose(), look=PartLook(Surface.UNLIT | Surface.DOUBLE_SIDED, b"mesh", b"texture"))
    jobs, assets = [], {b"mesh": mesh.encode()}
    shot = shoot("", loader=BackgroundLoader(jobs.append)).show([Placement("Thing", Pose(), parts=(part,))], assets)
    assert shot.picture()[100, 100].tolist() == first
    run_all(jobs)
    assets[b"texture"] = cv2.imencode(".png", np.array([[(0, 255, 0)]], np.uint8))[1].tobytes()
    assert shot.picture()[100, 100].tolist() == [255, 255, 255]
    run_all(jobs)
    assert shot.picture()[100, 100].tolist() == [0, 255, 0]


def test_the_wearers_view_spans_52_degrees_without_their_glasses(shoot):
    shot = shoot(BALL + "scale = 0.05").put("Ball", Pose((-2, 0, -2 * np.tan(np.radians(15)))))
    assert shot.meshes.draw_wearer_view(shot.predictor.sample(0), (320, 180), Quality.BEST) is None
    shot.put("head", Pose(rotation=from_degrees(y=90)), 0.1)
    rows, columns = np.nonzero(
        shot.meshes.draw_wearer_view(shot.predictor.sample(ns(0.1)), (320, 180), Quality.BEST)[..., 2]
    )
    across = np.hypot(160, 90) * np.tan(np.radians(15)) / np.tan(np.radians(26))
    assert (columns.mean(), rows.mean()) == pytest.approx((159.5 + across, 89.5), abs=0.5)


def test_warming_up_compiles_what_is_needed_and_changes_no_picture(shoot):
    cold, warm = (shoot('[object.Ball]\nmodel = "sphere"').put("Ball", Pose((0, 0.6, 0))) for _ in range(2))
    warm.meshes.warm_up(Quality.BEST)
    programs = warm.meshes._renderer._drawer._programs
    compiled = set(programs)
    assert np.array_equal(cold.picture(background=99), warm.picture(background=99))
    assert set(programs) == compiled


def test_the_labels_of_many_placeholders_are_made_only_once():
    content, lens = MeshContent(Scene(), print), Lens.centred(64, 48, 50)
    placements = [Placement(f"Thing{number}", Pose()) for number in range(300)]
    first, second = ([item.model for item in content.items(placements, {}, lens, Pose((0, 0, 1)))] for _ in range(2))
    assert len(first) == 600
    assert all(a[0] is b[0] for a, b in zip(first, second, strict=True))


def test_a_label_rises_with_an_object_that_grows_while_another_rests(write):
    text = '[object.T]\nmodel = "cube"\nscale = 1\nlabel = "a"\nlabel_size = 0.04\n'
    content = MeshContent(read_scene(write("scene.toml", text)), print)
    for height in (0.2, 0.2, 0.6):
        placements = [Placement("T", Pose(), (0.2, 0.2, 0.2), id=1), Placement("T", Pose(), (0.2, height, 0.2), id=2)]
        *_, resting, growing = content.items(placements, {}, Lens.centred(64, 48, 50), Pose((0, 0, 2)))
        bottoms = [one.anchor_from_model[1, 3] for one in (resting, growing)]
        assert bottoms == pytest.approx([0.1 + 0.01, height / 2 + 0.01])


def test_a_label_whose_text_is_about_to_change_moves_only_with_its_object(write):
    text = '[object.T]\nlabel = "{1}"\nlabel_size = 0.02\nfields = ["int score"]\n'
    content = MeshContent(read_scene(write("scene.toml", text)), pytest.fail)

    def placed(number, score, x):
        state = Mock(data=struct.pack("<i", score), age=0.0)
        return Placement(id=number, key="T", headset="glasses", pose=Pose((x, 0, 0)), state=state)

    now = [placed(number, number, 0) for number in range(40)]  # enough for an atlas, in which all share one mesh
    later = Later({number: placed(number, (number + 1) % 40, 0.001) for number in range(40)}, 0.001)
    items = content.items(now, {}, Lens.centred(200, 200, 200), Pose((0, 0, 2)), later)
    assert len(items) == 40 and len({item.model for item in items}) == 1
    one_metre_a_second = np.outer((1, 0, 0, 0), (0, 0, 0, 1))
    assert all(np.allclose(item.velocity_from_meshes, one_metre_a_second, atol=1e-6) for item in items)


def test_labels_in_an_atlas_look_as_they_do_alone_and_those_beyond_its_room_are_still_drawn(shoot, monkeypatch):
    monkeypatch.setattr(labels, "ATLAS_SIDE", 1024)  # it has room for 16 rows of 3
    styles = "".join(f'[object.T{n}]\nlabel = "Label {n}"\nlabel_size = 0.7\nfields = []\n' for n in range(60))
    crowded = shoot(styles)
    for shown in (0, 20, 59):
        for number in range(60):
            crowded.put(f"T{number}", Pose((0, 0, 0 if number == shown else 50)), t=shown)  # or behind the camera
        ours, alone = crowded.picture(shown, 90), shoot(styles).put(f"T{shown}", Pose()).picture(0, 90)
        assert alone.max() == 255  # its letters are enlarged, so no mipmap is used
        assert np.percentile(np.abs(ours.astype(int) - alone), 99.9) <= 2
