"""A render replays all that shaped the live picture, and its options change only what they name."""

import json
import shutil

import cv2
import numpy as np
import pytest
import trimesh
from msgspec import structs

from nreal_observer.bridge.take import records
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.trajectory.history import Sample
from support.footage import floor_picture, small_camera, view_from
from support.take_edits import append_to_log, damage_record
from support.takes import BALL_SCENE, MAGENTA, START_NS, log_of, make_take, misses, samples, swing, the_camera
from support.video import centre_of, frames_of

FRONT, GREEN = view_from((0, 0.9, 1.3)), (0, 255, 0)
NO_AIDS = "[head]\nglasses = false\ncone = false\n"
SECOND = 10**9


def at_frame(index):
    return START_NS + round(index * SECOND / 30)


def in_order(*entries):
    return sorted(entries, key=lambda entry: entry.t_ns)


def shown(path, color=MAGENTA):
    """Returns for each frame whether it shows the colour."""
    return [centre_of(frame, color) is not None for frame in frames_of(path)]


def ball_model(path, color):
    path.parent.mkdir(parents=True, exist_ok=True)
    ball = trimesh.creation.icosphere(radius=1)
    ball.visual.vertex_colors = (*color, 255)
    ball.export(path)


def test_scene_edits_are_replayed_at_their_times(run, write, tmp_path):
    take = make_take(tmp_path / "a.take", [[FRONT] * 6], samples(0.2))
    by_name = BALL_SCENE.replace('model = "sphere"\n', "").replace('color = "#f0f"\n', "")
    for name in ("scene-2", "scene-3"):
        ball_model(take / name / "models/Ball/Ball.glb", GREEN)
        (take / name / "scene.toml").write_text(by_name)
    (take / "scene-3/models/Ball/Ball.glb").write_bytes(b"half saved")  # which left the live model as it was
    for index, name in ((2, "scene-2"), (4, "scene-3"), (5, "../a.take/scene")):
        append_to_log(take, "SceneChanged", at_frame(index), name)

    assert "outside the take" in run("render", take, "--out", "plain.mp4")
    assert shown(tmp_path / "plain.mp4") == [True] * 2 + [False] * 4
    assert shown(tmp_path / "plain.mp4", GREEN) == [False] * 2 + [True] * 4
    run("render", take, "--out", "late.mp4", "--start", 0.13)
    assert shown(tmp_path / "late.mp4", GREEN) == [True] * 2
    assert "in place of the edits" in run("render", take, "--out", "one.mp4", "--scene", write("b.toml", BALL_SCENE))
    assert shown(tmp_path / "one.mp4") == [True] * 6
    ball_model(tmp_path / "models/Ball.glb", MAGENTA)
    run("render", take, "--out", "models.mp4", "--models", "models")
    assert shown(tmp_path / "models.mp4") == [True] * 6
    edits = json.loads(run("info", take, "--json"))["scene_edits"]
    assert edits[:2] == [{"at": 0.067, "folder": "scene-2"}, {"at": 0.133, "folder": "scene-3"}]


@pytest.fixture(scope="module")
def wearer(tmp_path_factory):
    """A wearer crouches on the anchor. A ball floats in front of their chest, and a green thing is in their hand."""
    head = samples(0.2, "head", lambda t: Pose((0, 0.55, 0), (0, 1, 0, 0)), object_id=8)
    held = [
        structs.replace(one, moves=[feed.Move(9, Sample(Pose((0.45, 0.3, 0.1)), 1, flags=3))])
        if isinstance(one, feed.Sampled)
        else one
        for one in samples(0.2, "Held", object_id=9)
    ]
    entries = in_order(*samples(0.2, motion=lambda t: (0, 0.45, 0.45)), *head, *held)
    switches = [records.MatteSwitched(0, True), records.MatteSwitched(at_frame(1), False)]
    switches.append(records.MatteSwitched(at_frame(3), True))
    scene = NO_AIDS + BALL_SCENE + BALL_SCENE.replace("Ball", "Held").replace("#f0f", "#0f0")
    scene = f'floor = -1.0\n[matte]\nmethod = "body"\nsmoothing = 0\n{scene}'
    return make_take(tmp_path_factory.mktemp("wearer") / "a.take", [[FRONT] * 6], [*switches, *entries], scene)


def test_a_nudge_stands_content_behind_the_wearer_and_the_matte_switch_is_replayed(run, wearer, tmp_path):
    run("render", wearer, "--out", "out.mp4", "--nudge", "0,-0.5,-1.1")
    assert shown(tmp_path / "out.mp4") == [False, False, True, True, False, False]
    frames = frames_of(tmp_path / "out.mp4")
    assert misses(frames[2:3], [(0, -0.05, -0.65)], [FRONT]).max() < 0.7
    assert centre_of(frames[2], GREEN) == pytest.approx(small_camera().project((0.45, -0.2, -1.0), FRONT)[0], abs=1)


def test_a_nudge_leaves_the_wearers_view_as_they_saw_it(run, wearer, tmp_path):
    run("render", wearer, "--out", "seen.mp4", "--camera", "wearer", "--end", 0.05)
    run("render", wearer, "--out", "nudged.mp4", "--camera", "wearer", "--end", 0.05, "--nudge", "0.1,0,-1.1")
    assert shown(tmp_path / "seen.mp4") == [True] * 2
    assert np.array_equal(frames_of(tmp_path / "seen.mp4"), frames_of(tmp_path / "nudged.mp4"))


def test_a_headset_that_leaves_fades_out_as_it_did_live_and_hiding_is_replayed(run, tmp_path):
    """Its poses stop at 0.5 s, and come again at 2.5 s. Live, its ball is gone 1.3 s after the last."""
    poses = [one for one in samples(3) if not 0.5 * SECOND < one.t_ns - START_NS < 2.5 * SECOND]
    hidden = [feed.ObjectHidden(at_frame(3), 7, True), feed.ObjectHidden(at_frame(9), 7, False)]
    views = [FRONT if index % 6 == 0 else None for index in range(85)]
    run("render", make_take(tmp_path / "a.take", [views], in_order(*poses, *hidden)), "--out", "out.mp4", "--size", 180)
    every_fifth_second = shown(tmp_path / "out.mp4")[::6]
    assert every_fifth_second[:8] == [True, False, *[True] * 6]
    assert every_fifth_second[9:] == [*[False] * 4, True, True]


def test_a_restarted_relay_and_a_measured_alignment_are_replayed(run, tmp_path):
    """The ids and the places are the same after the restart, but the sender and its world are new."""
    restart_ns, measured = at_frame(2) + 10**7, Pose((0.1, 0, 0))
    before = [one for one in samples(0.2) if one.t_ns < restart_ns]
    gone = [
        feed.Sampled(restart_ns, 1, restart_ns, [], [7]),
        feed.SenderLeft(restart_ns, 1),
        feed.WorldLeft(restart_ns, 1),
    ]
    after = [feed.SenderJoined(restart_ns, 2, "glasses", 10**8), feed.ObjectAdded(restart_ns, 2, 7, "Ball")]
    after += [feed.WorldAligned(0, 2, Pose()), feed.WorldAligned(restart_ns, 2, measured)]
    for one in samples(0.2, sender=2):
        if isinstance(one, feed.Sampled) and one.t_ns > restart_ns:
            after.append(structs.replace(one, moves=[feed.Move(7, Sample(one.moves[0].sample.pose, 2))]))
    entries = [
        *before,
        feed.WorldAligned(at_frame(1), 1, measured),
        *gone,
        *after,
        feed.ObjectHidden(at_frame(5), 7, True),
    ]
    run("render", make_take(tmp_path / "a.take", [[FRONT] * 6], entries), "--out", "out.mp4")
    places = [np.add(swing(index / 30), (0.1, 0, 0)) for index in range(6)]
    errors = misses(frames_of(tmp_path / "out.mp4"), places, [FRONT] * 6)
    assert (errors[:5].max() < 0.7, errors[5]) == (True, np.inf)


def test_a_correction_after_a_relay_restart_holds_for_the_same_origin_before_it(run, tmp_path):
    entries = [one for one in samples(0.1) if not isinstance(one, feed.WorldAligned)]
    aligned = [feed.WorldAligned(0, 1, Pose(), "origin"), feed.WorldAligned(0, 2, Pose((0.1, 0, 0)), "origin")]
    aligned.append(feed.WorldAligned(0, 3, Pose((0.5, 0, 0)), "another"))
    run("render", make_take(tmp_path / "a.take", [[FRONT] * 3], [*aligned, *entries]), "--out", "out.mp4")
    places = [np.add(swing(index / 30), (0.1, 0, 0)) for index in range(3)]
    assert misses(frames_of(tmp_path / "out.mp4"), places, [FRONT] * 3).max() < 0.7


def test_a_phone_that_takes_a_camera_over_does_not_give_its_delay_to_the_first(run, tmp_path):
    """The second phone's frames are stamped 200 ms late, and the first one's on time."""
    take = make_take(tmp_path / "a.take", [[FRONT] * 3], samples(0.4))
    delays = [records.Delay(0, 1, 0, "first"), records.Delay(at_frame(9), 1, at_frame(6) - START_NS, "second")]
    second = make_take(tmp_path / "b.take", [[None] * 9 + [FRONT] * 3], [])
    shutil.copy(second / "camera-1-1.mkv", take / "camera-1-2.mkv")
    for delay in delays:
        append_to_log(take, "Delay", *structs.astuple(delay))
    append_to_log(take, "Segment", at_frame(9), 1, "camera-1-2.mkv")
    for frame in log_of(second, "Frame"):
        append_to_log(take, "Frame", *frame)
    append_to_log(take, "Ended", at_frame(5), 0, 0, 6)
    assert "frozen" not in run("render", take, "--out", "out.mp4")
    errors = misses(frames_of(tmp_path / "out.mp4"), [swing(index / 30) for index in range(6)], [FRONT] * 6)
    assert (len(errors), errors.max() < 0.7) == (6, True)


def test_a_still_objects_only_pose_survives_damage(run, tmp_path):
    joined, aligned, added, pose, *_ = sorted(samples(0.1), key=lambda one: isinstance(one, feed.Sampled))
    heartbeats = [feed.Heartbeat(at_frame(index), 1) for index in range(3)]
    take = make_take(tmp_path / "a.take", [[FRONT] * 3], [joined, aligned, added, pose, *heartbeats])
    damage_record(take, "Sampled", 4)
    run("render", take, "--out", "out.mp4")
    assert shown(tmp_path / "out.mp4") == [True] * 3


@pytest.fixture(scope="module")
def two_headsets(tmp_path_factory):
    stranger = samples(0.1, "Advert", lambda t: (0.4, 0.2, 0), sender=2, object_id=8)
    stranger = [
        structs.replace(one, headset="stranger") if isinstance(one, feed.SenderJoined) else one for one in stranger
    ]
    for one in stranger:
        if isinstance(one, feed.Sampled):
            one.moves[0] = feed.Move(8, structs.replace(one.moves[0].sample, world=2))
    scene = BALL_SCENE + BALL_SCENE.replace("Ball", "Advert").replace("#f0f", "#0f0")
    folder = tmp_path_factory.mktemp("two") / "a.take"
    return make_take(folder, [[FRONT]], in_order(*samples(0.1), *stranger), scene)


def test_a_headset_can_be_left_out(run, two_headsets, tmp_path):
    run("render", two_headsets, "--out", "both.mp4")
    assert shown(tmp_path / "both.mp4") == shown(tmp_path / "both.mp4", GREEN) == [True]
    assert "Warning" not in run("render", two_headsets, "--out", "own.mp4", "--without-headset", "stranger")
    assert (shown(tmp_path / "own.mp4"), shown(tmp_path / "own.mp4", GREEN)) == ([True], [False])
    with pytest.raises(UserError, match=r"'strange', which is not in the take\. Its headsets: glasses, stranger"):
        run("render", two_headsets, "--out", "no.mp4", "--without-headset", "strange")


def test_the_dashboard_leaves_headsets_out_and_shows_a_renders_warnings(start, two_headsets, tmp_path):
    shutil.copytree(two_headsets, tmp_path / "recordings/a.take")
    (tmp_path / "recordings/a.mp4").touch()
    (tmp_path / "recordings/a.take/board/board.toml").unlink()
    service = start("serve")
    service.api("recordings/a.mp4/render", "POST", {"without_headsets": ["glasses", "stranger"]})
    render = service.status_when(lambda status: status["render"]["state"] != "running")["render"]
    assert (render["state"], render["text"]) == ("done", "The render has no content: every headset is left out.")
    assert render["warnings"][0] == render["text"]
    assert "board/board.toml is missing" in render["warnings"][1]


def test_a_scene_or_models_that_match_nothing_or_take_a_model_away_say_so(run, two_headsets, write, tmp_path):
    ball_model(tmp_path / "models/Bal.glb", GREEN)
    scene = tmp_path / "elsewhere/head.toml"
    scene.parent.mkdir()
    scene.write_text(NO_AIDS + BALL_SCENE.replace("Ball", "ball"))
    output = run("render", two_headsets, "--out", "out.mp4", "--scene", scene, "--models", "models")
    assert "takes the model away from Advert, Ball" in output
    assert "no object in the take matches ball. The take's keys are: Advert, Ball." in output
    assert "no object in the take matches Bal.glb, so it changes nothing" in output


def test_a_render_with_no_headset_or_no_anchor_says_so_first_with_advice_that_fits(run, tmp_path):
    output = run("render", make_take(tmp_path / "a.take", [[FRONT]], []), "--out", "a.mp4")
    assert output.startswith("Warning: The render has no content: no headset")
    take = make_take(tmp_path / "b.take", [[FRONT]], samples(0.1), floor=floor_picture([]))
    output = run("render", take, "--out", "b.mp4")
    assert output.startswith("Warning: The render has no content: the camera could not be located")
    assert "1 of 1 frames stay plain: no marker is in view." in output
    assert "Point the camera" not in output


def tripod_pictures(seconds, rate):
    """A still camera on a patterned floor. The anchor is in view for the first second, and is then taken away."""
    speckles = cv2.resize(np.random.default_rng(0).integers(60, 200, (40, 40), np.uint8), (2000, 2000), interpolation=0)
    with_anchor = np.where(floor_picture() == 150, speckles, floor_picture())
    before, after = (the_camera().shoot(FRONT, floor) for floor in (with_anchor, speckles))
    return [before if index < rate else after for index in range(seconds * rate)]


def test_a_clip_is_tracked_from_where_it_shows_the_anchor_before_the_take(run, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 360))
    for picture in tripod_pictures(3, 10):
        writer.write(picture)
    writer.release()
    take = make_take(tmp_path / "a.take", [[FRONT] * 4], samples(0.2))
    lens = the_camera().write_lens(tmp_path / "l.yml")
    run("render", take, "--out", "out.mp4", "--clip", "clip.avi", "--sync", -2.5, "--lens", lens)
    assert misses(frames_of(tmp_path / "out.mp4"), [swing(0), swing(0.1)], [FRONT] * 2).max() < 1


def test_a_part_of_a_take_is_tracked_from_where_the_take_shows_the_anchor(run, tmp_path, monkeypatch):
    pictures = tripod_pictures(7, 6)
    views = [picture if step == 0 else None for picture in pictures for step in range(5)]
    monkeypatch.setattr(the_camera(), "shoot", lambda picture, _: picture, raising=False)
    take = make_take(tmp_path / "a.take", [views], samples(7))
    run("render", take, "--out", "out.mp4", "--start", 6.5, "--end", 6.52)
    assert misses(frames_of(tmp_path / "out.mp4"), [swing(6.5)], [FRONT]).max() < 1
