"""An edit changes the stills and the video alike, and a take is solved only once."""

import json
import math
import os
import shutil
from contextlib import closing
from fractions import Fraction

import cv2
import numpy as np
import pytest
import trimesh
from msgspec import structs
from PIL import Image

from nreal_observer.bridge.offline import cache, seeking, solver
from nreal_observer.bridge.offline.canvas import OutputCanvas
from nreal_observer.bridge.offline.crop import framed_area
from nreal_observer.bridge.offline.preview import TakePreview
from nreal_observer.bridge.studio.source import BlankCamera
from nreal_observer.bridge.take import records
from nreal_observer.bridge.take.edit import (
    ClipEdit,
    CropPlace,
    Edit,
    InsetEdit,
    Move,
    ObjectEdit,
    edit_beside,
    write_edit,
)
from nreal_observer.bridge.take.writer import TakeWriter
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.axes import camera_from_opencv
from nreal_observer.calibration.geometry.pose import Pose, from_degrees
from nreal_observer.devices.app_view.layers import EncodedPicture, Frustum, LayerHeader, LayerHistory
from nreal_observer.devices.shim.batches import PartLook
from nreal_observer.devices.shim.downloads import hash_of
from nreal_observer.devices.shim.meshes import UnityMesh
from nreal_observer.devices.simulator.app_picture import Ball, draw_packed
from support.footage import Camera, floor_picture, small_camera, view_from, walk
from support.packed_frames import as_h264
from support.take_edits import append_to_log
from support.takes import BALL_SCENE, MAGENTA, START_NS, fingerprint, make_take, misses, samples, swing
from support.video import centre_of, frames_of

FRONT, AWAY = view_from((0, 0.9, 1.3)), view_from((0, 0.9, 9), (0, 0, 9.5))
GREEN = (0, 255, 0)
SMALL_SCENE = BALL_SCENE.replace("Ball", "Small").replace("#f0f", "#0f0").replace("0.07", "0.03")
BALL, SMALL, HEAD = (0.55, 0.2, 0), (-0.6, 0.2, 0), (0.3, 0.25, -0.6)


def in_order(*entries):
    return sorted(entries, key=lambda entry: entry.t_ns)


def of_stranger(entries):
    return [structs.replace(one, headset="stranger") if isinstance(one, feed.SenderJoined) else one for one in entries]


def pixel_of(point):
    return small_camera().project(point, FRONT)[0]


def png(path):
    return cv2.imread(str(path))[..., ::-1]


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """A tripod's take. A large ball turns on the right, beside the wearer, and a stranger has a small one."""
    entries = [
        *samples(0.2, motion=lambda t: Pose(BALL, from_degrees(y=900 * t))),
        *samples(0.2, "head", lambda t: Pose(HEAD, from_degrees(y=120)), object_id=8),
        *of_stranger(samples(0.2, "Small", lambda t: SMALL, sender=2, object_id=9)),
        feed.Called(START_NS + 10**8, 7, "Jump"),
    ]
    scene = f'[matte]\nmethod = "off"\n[head]\ncone = true\n[object.Title]\nlabel = "Hi"\n{BALL_SCENE}{SMALL_SCENE}'
    return make_take(tmp_path_factory.mktemp("room") / "room.take", [[FRONT] * 6], in_order(*entries), scene)


@pytest.fixture(scope="module")
def preview(room):
    with closing(TakePreview(room)) as preview:
        yield preview


@pytest.fixture
def solves(monkeypatch):
    """Counts the runs of the tracker."""
    runs, solve_path = [], solver.solve_path
    monkeypatch.setattr(solver, "solve_path", lambda *args, **named: runs.append(1) or solve_path(*args, **named))
    return runs


def test_the_video_is_the_preview_and_the_take_is_solved_once_and_left_alone(run, take, tmp_path, solves):
    take = shutil.copytree(take, tmp_path / "a.take")
    before, moves = fingerprint(take), {"Ball": ObjectEdit(y=0.05)}
    edit = Edit(start_s=0.2, end_s=0.3, delays_ms={1: 50}, move=Move(z=0.1), objects=moves)
    write_edit(edit_beside(take), edit)
    assert "a.edit.toml is used" in run("render", take, "--out", "out.mp4")
    frames, order = frames_of(tmp_path / "out.mp4"), (14, 8, 0, 6, 7)
    with closing(TakePreview(take)) as preview:
        preview.still(Edit(), 0)
        stills = {index: preview.still(edit, index / 30).rgb for index in order}
    places = [np.add(swing(index / 30 - 0.05), (0, 0.05, 0.1)) for index in order]
    assert misses(stills.values(), places, [walk(15)[index] for index in order]).max() < 0.7
    assert len(frames) == 3
    assert misses(frames, [places[at] for at in (3, 4, 1)], walk(15)[6:]).max() < 0.7
    assert max(np.abs(frames[at] - stills[6 + at].astype(int)).mean() for at in range(3)) < 2.5  # the encoder's loss

    run("render", take, "--at", 7 / 30, "--out", "still.png")
    assert np.array_equal(png(tmp_path / "still.png"), stills[7])
    assert "edit" not in run("render", take, "--at", 7 / 30, "--out", "plain.png", "--no-edit")
    assert misses([png(tmp_path / "plain.png")], [swing(7 / 30)], walk(15)[7:]).max() < 0.7
    assert (len(solves), fingerprint(take)) == (1, before)


def test_a_damaged_or_stale_solve_is_done_again_with_the_same_result(run, tmp_path, solves):
    take = make_take(tmp_path / "a.take", [walk(2)], samples(0.1))

    def still(*options):
        run("render", take, "--at", 0.04, "--out", "a.png", "--force", "--hide-anchor", *options)
        return (tmp_path / "a.png").read_bytes()

    first = still()
    assert (still(), len(solves)) == (first, 1)
    (entry,) = cache.cache_folder().iterdir()
    entry.write_bytes(entry.read_bytes()[:-1] + b"\1")
    assert (still(), len(solves)) == (first, 2)
    assert (still("--measured", 5) != first, len(solves)) == (True, 3)
    append_to_log(take, "Heartbeat", START_NS, 1)
    assert (still(), len(solves)) == (first, 4)


def test_the_cache_drops_what_was_used_longest_ago_and_works_without_a_folder(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    for age, key in enumerate("ab"):
        cache.cached(key, bytes, lambda: bytes(1000))
        os.utime(cache.cache_folder() / f"{key}.solve", (age, age))
    assert cache.cached("a", bytes, lambda: b"again") == bytes(1000)
    cache.cached("c", bytes, lambda: bytes(1000))
    assert sorted(path.stem for path in cache.cache_folder().iterdir()) == ["a", "c"]
    shutil.rmtree(cache.cache_folder())
    cache.cache_folder().touch()
    assert cache.cached("a", bytes, lambda: b"again") == b"again"


def test_a_turning_object_is_moved_in_the_room_and_the_others_stay(preview):
    for at_s in (0, 0.1, 0.17):
        rgb = preview.still(Edit(objects={"Ball": ObjectEdit(x=-0.4, z=0.2, yaw=30)}), at_s).rgb
        assert math.dist(centre_of(rgb, MAGENTA), pixel_of((0.15, 0.2, 0.2))) < 0.7
        assert math.dist(centre_of(rgb, GREEN), pixel_of(SMALL)) < 0.7


def test_an_object_can_be_hidden_and_a_headset_chosen(preview):
    for edit in (Edit(objects={"Ball": ObjectEdit(hidden=True)}), Edit(headset="stranger")):
        rgb = preview.still(edit, 0).rgb
        assert (centre_of(rgb, MAGENTA), centre_of(rgb, GREEN) is not None) == (None, True)


def test_a_swapped_model_takes_the_size_and_the_base_of_the_old_one(preview, run, room, tmp_path):
    giant = trimesh.creation.box((40, 80, 40)).apply_translation((0, 300, 0))
    giant.visual.vertex_colors = (*MAGENTA, 255)
    giant.export(model := tmp_path / "Ball.glb")
    for height, drawn in ((None, 0.07), (0.2, 0.2)):
        edit = Edit(objects={"Ball": ObjectEdit(model=str(model), height=height)})
        assert preview.facts(edit).objects[0].size == pytest.approx((drawn / 2, drawn, drawn / 2))
        middle = np.add(BALL, (0, drawn / 2 - 0.035, 0))
        assert math.dist(centre_of(preview.still(edit, 0).rgb, MAGENTA), pixel_of(middle)) < 2
    assert "as large as the one" in run("render", room, "--at", 0, "--out", "a.png", "--models", ".")
    assert math.dist(centre_of(png(tmp_path / "a.png"), MAGENTA), pixel_of(BALL)) < 2


def test_a_model_that_replaces_an_upload_or_a_placeholder_gets_a_sensible_size(tmp_path):
    mesh = UnityMesh(np.array([(-0.1, 0, 0), (0, 0.3, 0), (0.1, 0, 0)]), np.array([(0, 1, 2)])).encode()
    part = samples(0.1, "Part", lambda t: (0, 0, 0), object_id=8)
    look = PartLook(0, hash_of(mesh))
    part = [structs.replace(one, parent=7, look=look) if isinstance(one, feed.ObjectAdded) else one for one in part]
    entries = in_order(feed.Asset(0, hash_of(mesh), mesh), *samples(0.1), *part, *samples(0.1, "Bare", object_id=9))
    trimesh.creation.box((40, 80, 40)).export(model := tmp_path / "giant.glb")
    swap = ObjectEdit(model=str(model))
    with closing(TakePreview(make_take(tmp_path / "a.take", [[FRONT]], entries, scene=""))) as preview:
        before, after = (preview.facts(Edit(objects=one)).objects for one in ({}, {"Ball": swap, "Bare": swap}))
    assert [(one.size, one.is_placeholder) for one in before] == [((0.2, 0.3, 0), False), (None, True)]
    assert [one.size for one in after] == [(0.15, 0.3, 0.15), (0.25, 0.5, 0.25)]


def test_a_bad_edit_is_named_and_the_preview_goes_on(preview, write):
    broken = ObjectEdit(model=str(write("broken.glb", "no model")))
    for edit, complaint in [
        (Edit(objects={"Ball": broken}), "broken.glb"),
        (Edit(camera=2), "names camera 2, and the take has 1"),
        (Edit(headset="nobody"), "glasses, stranger"),
        (Edit(start_s=5), "leave no frame"),
    ]:
        with pytest.raises(UserError, match=complaint):
            preview.still(edit, 0)
    assert centre_of(preview.still(Edit(), 0).rgb, MAGENTA) is not None


def test_the_facts_name_the_objects_the_triggers_and_what_the_app_never_sent(preview):
    facts = preview.facts(Edit(delays_ms={1: 30}, objects={"Ghost": ObjectEdit(x=1)}))
    assert (facts.seconds, facts.rate, facts.headsets) == (pytest.approx(0.2), 30, ["glasses", "stranger"])
    assert [(one.key, one.model, one.size[1]) for one in facts.objects] == [
        ("Ball", "sphere", 0.07),
        ("Small", "sphere", 0.03),
    ]
    assert [(one.kind, one.start_s, one.text) for one in facts.marks] == [("trigger", 0.13, "Ball: Jump")]
    assert all(words in " ".join(facts.warnings) for words in ("changes Ghost", "Nothing is drawn for [object.Title]"))
    assert "nothing is moved" in preview.facts(Edit(camera=0, move=Move(x=1))).warnings[0]


def test_a_tall_crop_holds_the_main_object_and_the_head_and_not_the_cone_or_a_small_object(preview):
    still = preview.still(Edit(shape="9:16", height=360), 0.1)
    left, right = 640 * still.crop[0], 640 * (still.crop[0] + still.crop[2])
    assert pixel_of(BALL)[0] > 320 + 101  # a crop in the middle would miss it
    assert left < pixel_of(np.add(HEAD, (-0.12, 0, 0)))[0] < pixel_of(np.add(BALL, (0.035, 0, 0)))[0] < right
    assert centre_of(still.rgb, MAGENTA) == pytest.approx(pixel_of(BALL) - (left, 0), abs=0.7)


def test_a_wide_crop_keeps_the_head_where_it_fits_with_the_content(preview):
    _, top, _, height = preview.still(Edit(shape="3:1", height=214), 0.1).crop
    crown = pixel_of(np.add(HEAD, (0, 0.13, 0)))[1]
    assert crown < pixel_of(BALL)[1] - 107  # a crop round the content alone would cut it off
    assert 360 * top < crown < pixel_of(np.add(BALL, (0, -0.035, 0)))[1] < 360 * (top + height)


def test_a_subject_that_fits_for_a_moment_does_not_pull_the_crop_and_a_tall_one_keeps_its_top():
    times_ns, main, passing = np.arange(40) * 10**8, np.tile((500.0, 100, 600, 900), (40, 1)), np.full((40, 4), 0.0)
    passing[:] = (900, 300, 920, 320)
    passing[20] = (640, 300, 660, 320)
    assert framed_area(times_ns, np.array([main, passing]), (200, 400)).tolist() == [[500, 100, 600, 500]] * 40
    passing[:] = (640, 850, 660, 870)
    assert framed_area(times_ns, np.array([main, passing]), (200, 400))[0, [0, 2]].tolist() == [500, 660]


def test_a_crop_that_follows_stays_between_the_cameras_black_bars(tmp_path, monkeypatch):
    picture = small_camera().shoot(FRONT, floor_picture())
    picture[:, :80] = picture[:, -80:] = 0
    monkeypatch.setattr(Camera, "shoot", lambda *_: picture)
    take = make_take(tmp_path / "a.take", [[FRONT] * 2], samples(0.1, motion=lambda t: BALL))
    with closing(TakePreview(take)) as preview:
        still = preview.still(Edit(shape="9:16", height=360), 0)
    assert np.median(still.rgb, axis=0).max(axis=1).min() > 100  # no column is black
    assert centre_of(still.rgb, MAGENTA)[0] == pytest.approx(pixel_of(BALL)[0] - (560 - 202), abs=1)


def test_a_tall_crop_of_the_wearers_view_holds_what_they_see_to_one_side(tmp_path):
    head = samples(0.1, "head", lambda t: Pose((2, 0.3, 0), from_degrees(y=90)), object_id=8)
    entries = in_order(*samples(0.1, motion=lambda t: (0, 0.3, -0.6)), *head)
    with closing(TakePreview(make_take(tmp_path / "a.take", [[None] * 2], [records.Cut(0, 0), *entries]))) as preview:
        whole = preview.still(Edit(), 0).rgb
        tall = preview.still(Edit(shape="9:16", height=360, move=Move(z=1.2)), 0).rgb
    assert centre_of(whole, MAGENTA)[0] > 320 + 150  # a crop in the middle would miss it
    assert np.count_nonzero(tall[..., 0]) == pytest.approx(np.count_nonzero(whole[..., 0]), rel=0.02)


def test_a_photo_is_no_clip_and_a_trim_beside_a_clip_is_explained(preview, tmp_path):
    cv2.imwrite(str(photo := tmp_path / "photo.png"), np.zeros((36, 64), np.uint8))
    with pytest.raises(UserError, match=r"photo\.png: is a single picture"):
        preview.facts(Edit(clip=ClipEdit(str(photo))))
    clip = small_camera().film(tmp_path / "clip.avi", [FRONT] * 2)
    with pytest.raises(UserError, match=r"clip covers only 0\.10 s to 0\.13 s"):
        preview.facts(Edit(end_s=0.05, clip=ClipEdit(str(clip), sync=0.1)))


def test_a_crop_is_placed_by_hand(preview):
    still = preview.still(Edit(shape="1:1", height=360, crop=CropPlace(x=0)), 0)
    assert (still.crop, centre_of(still.rgb, MAGENTA)) == ((0, 0, 360 / 640, 1), None)
    assert math.dist(centre_of(still.rgb, GREEN), pixel_of(SMALL)) < 0.7


@pytest.mark.parametrize("source", [(640, 480), (1920, 1080), (2160, 3840)])
def test_a_shape_has_the_size_that_sites_expect(source):
    shapes = [Fraction(9, 16), Fraction(1), Fraction(16, 9), Fraction(4, 5)]
    sizes = [OutputCanvas.planned(source, None, shape).shown for shape in shapes]
    assert sizes == [(1080, 1920), (1080, 1080), (1920, 1080), (1080, 1350)]
    assert OutputCanvas.planned(source, None, None).shown == source


def test_the_inset_avoids_the_head_unless_its_corner_is_chosen(preview):
    assert (pixel_of(HEAD)[0] > 640 - 320, pixel_of(HEAD)[1] < 180) == (True, True)
    assert preview.facts(Edit(inset=InsetEdit(True, size=0.45))).inset_corner == "bottom-left"
    edit = Edit(shape="9:16", height=640, inset=InsetEdit(True, "bottom-right", 0.5))
    rows, columns = np.nonzero((preview.still(edit, 0).rgb == (233, 238, 244)).all(axis=2))  # its border
    assert (np.ptp(columns), columns.max(), rows.max()) == pytest.approx((180, 349, 629), abs=2)


def test_a_choice_that_the_wearers_view_cannot_follow_is_named(preview, room, tmp_path):
    assert "wearer's view" not in str(preview.facts(Edit(inset=InsetEdit(shown=True), move=Move(x=1))).warnings)
    assert "no wearer's view" in preview.facts(Edit(headset="stranger", inset=InsetEdit(shown=True))).warnings[0]
    append_to_log(take := shutil.copytree(room, tmp_path / "a.take"), "Cut", 0, 0)  # as with no camera
    with closing(TakePreview(take)) as recorded:
        assert "nothing is moved" in recorded.facts(Edit(move=Move(x=1))).warnings[0]


def test_cuts_and_trouble_are_marked_and_a_recorded_headset_is_followed(tmp_path):
    views = [*[FRONT] * 3, *[None] * 9, *[FRONT] * 3, *[None] * 27]
    cuts = [records.Cut(0, 1), records.Cut(START_NS + 5 * 10**8, 2, headset="stranger")]
    entries = in_order(*samples(0.3), *of_stranger(samples(1.4, "Small", lambda t: SMALL, sender=2, object_id=9)))
    take = make_take(tmp_path / "a.take", [views, [AWAY, None, None] * 14], [*cuts, *entries], BALL_SCENE + SMALL_SCENE)
    with closing(TakePreview(take)) as preview:
        marks = {one.text[:16]: (one.kind, one.start_s, one.end_s) for one in preview.facts(Edit()).marks}
        assert "stays plain" in preview.still(Edit(), 1).warnings[0]
        early = Edit(camera=1, delays_ms={1: 500})
        assert [centre_of(preview.still(early, at_s).rgb, MAGENTA) is None for at_s in (0.4, 0.6)] == [False, True]
    assert marks == {
        "The picture is f": ("trouble", 0.1, 0.4),
        "No poses came fr": ("trouble", pytest.approx(0.48, abs=0.04), pytest.approx(1.38, abs=0.03)),
        "Cut to camera 2": ("cut", 0.5, 0.5),
        "Content of stran": ("cut", 0.5, 0.5),
        "No content is dr": ("trouble", 0.5, 1.4),
    }


def test_an_edit_shows_all_headsets_where_one_was_on_air(room, tmp_path):
    append_to_log(take := shutil.copytree(room, tmp_path / "a.take"), "Cut", 0, 1, False, "stranger")
    with closing(TakePreview(take)) as preview:
        recorded, both = (preview.still(Edit(headset=one), 0).rgb for one in (None, "all"))
    assert centre_of(recorded, MAGENTA) is None
    assert math.dist(centre_of(both, MAGENTA), pixel_of(BALL)) < 1
    assert math.dist(centre_of(both, GREEN), pixel_of(SMALL)) < 1


def test_a_take_too_long_to_hold_is_read_again_for_a_far_still(tmp_path, monkeypatch):
    monkeypatch.setattr(seeking, "MAX_SAMPLES", 100)
    views = [FRONT if index % 300 == 0 else None for index in range(901)]
    with closing(TakePreview(make_take(tmp_path / "a.take", [views], samples(30)))) as preview:
        stills = [preview.still(Edit(), at_s).rgb for at_s in (0, 30, 10)]
    assert misses(stills, map(swing, (0, 30, 10)), [FRONT] * 3).max() < 0.7


def test_a_crop_follows_an_apps_own_picture_and_an_edited_object_is_drawn_as_a_mesh(tmp_path, monkeypatch):
    pose, frustum = camera_from_opencv(FRONT[0].ravel().tolist(), FRONT[1].tolist()), Frustum(0.75, 0.75, 0.45, 0.45)
    (data,) = as_h264([draw_packed(0, [Ball(SMALL, 0.04, GREEN)], pose, frustum.lens(640, 384)).to_rgb()])
    items = LayerHeader(0, 0, START_NS, pose, frustum, 0, START_NS), EncodedPicture(START_NS, "h264", data, True)

    def add_layer_and_close(writer, close=TakeWriter.close):
        for item in items:
            writer.add_app_item(LayerHistory(1, "glasses", "app view"), item, START_NS - 10**9)
        close(writer)

    monkeypatch.setattr(TakeWriter, "close", add_layer_and_close)
    take = make_take(tmp_path / "a.take", [[FRONT] * 2], samples(0.1, motion=lambda t: (0, 5, 0)))
    with closing(TakePreview(take)) as preview:
        assert pixel_of(SMALL)[0] < 320 - 101  # a crop in the middle would miss it
        assert 20 < centre_of(preview.still(Edit(shape="9:16", height=360), 0).rgb, GREEN)[0] < 182
        edit = Edit(objects={"Ball": ObjectEdit(y=-4.8)})
        assert "drawn as meshes" in preview.facts(edit).warnings[0]
        assert math.dist(centre_of(preview.still(edit, 0).rgb, MAGENTA), pixel_of((0, 0.2, 0))) < 0.7


def test_a_take_with_no_frame_of_any_camera_shows_the_wearers_view(run, tmp_path):
    head = samples(0.1, "head", lambda t: Pose((0, 0.3, 1.0)), object_id=8)
    take = make_take(tmp_path / "a.take", [[None] * 3], [records.Cut(0, 0), *in_order(*samples(0.1), *head)])
    assert "3 frames" in run("render", take, "--out", "out.mp4", "--crop", "1:1", "--size", 180)
    with closing(TakePreview(take)) as preview:
        assert preview.facts(Edit()).cameras[0].has_frames is False
        assert centre_of(preview.still(Edit(), 0).rgb, MAGENTA) == pytest.approx((319.5, 179.5), abs=1)


def test_the_black_frames_of_a_take_with_no_camera_are_not_offered_as_a_camera(tmp_path):
    take = make_take(tmp_path / "a.take", [[FRONT]], [records.Cut(0, 0), *samples(0.1)], name=BlankCamera.name)
    with closing(TakePreview(take)) as preview:
        assert preview.facts(Edit()).cameras[0].has_frames is False


def test_a_models_warning_stays_while_that_model_is_chosen(preview, tmp_path):
    box = trimesh.creation.box()
    box.visual = trimesh.visual.TextureVisuals(uv=box.vertices[:, :2], image=Image.new("RGB", (2, 2)))
    files = trimesh.exchange.gltf.export_gltf(box, embed_buffers=True)
    (model := tmp_path / "box.gltf").write_text(
        json.dumps(json.loads(files["model.gltf"]) | {"images": [{"uri": "lost.png"}]})
    )
    edit = Edit(objects={"Ball": ObjectEdit(model=str(model))})
    assert ["lost.png" in str(preview.still(edit, at_s).warnings) for at_s in (0, 0.1)] == [True, True]
    assert "lost.png" not in str(preview.still(Edit(), 0).warnings)


def test_nudges_saved_after_the_take_are_not_ignored_in_silence(run, write, tmp_path):
    take = make_take(tmp_path / "a.take", [[FRONT]], samples(0.1))
    nudges = write("a.nudges.json", '{"format_version": 1, "headsets": {"glasses": {"x": 0.1}}}')
    for saved_s, is_warned in ((1_767_323_000, False), (1_767_324_000, True)):  # the take is from 1_767_323_045
        os.utime(nudges, (saved_s, saved_s))
        output = run("render", take, "--at", 0, "--out", "a.png", "--force", "--scene", "a.toml")
        assert ("Warning: The nudges that were made after this take" in output) == is_warned


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--out", "a.png"], "--at 2.5"),
        (["--out", "a.mp4", "--at", 0], "FILE.png"),
        (["--out", "a.png", "--at", 9], "after the end"),
        (["--out", "a.mp4", "--edit", "absent.toml"], "absent.toml: cannot be read"),
        (["--out", "a.mp4", "--edit", "a.toml", "--no-edit"], "Leave one"),
        (["--out", "a.mp4", "--headset", "other"], "Its headsets: glasses"),
    ],
)
def test_bad_options_for_a_still_or_an_edit_are_named(run, take, tmp_path, options, complaint):
    with pytest.raises(UserError, match=complaint):
        run("render", take, *options)
    assert not list(tmp_path.iterdir())
