"""`render` puts the content in the right place and time, with each of its options."""

import json
import math
from dataclasses import asdict

import cv2
import numpy as np
import pytest
import trimesh

from nreal_observer.bridge.take import records
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.axes import camera_from_opencv
from nreal_observer.calibration.geometry.lens import Lens
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.media.frames import Sound
from support.footage import floor_picture, small_camera, view_from, walk
from support.take_edits import append_to_log
from support.takes import BALL_SCENE, MAGENTA, START_NS, fingerprint, make_take, misses, samples, swing, the_camera
from support.video import centre_of, ffmpeg, frames_of, onsets, probe, sound_of

TIMES = [index / 30 for index in range(15)]
FRONT, SIDE = view_from((0, 0.9, 1.3)), view_from((1.3, 0.8, 0.3))


def test_a_render_is_registered_and_repeatable_and_leaves_the_take_alone(run, take, tmp_path):
    before = fingerprint(take)
    assert "15 frames" in run("render", take, "--out", "a.mp4")
    run("render", take.with_suffix(".mp4"), "--out", "b.mp4")
    frames = frames_of(tmp_path / "a.mp4")
    assert misses(frames, map(swing, TIMES), walk(15)).max() < 0.7
    assert np.array_equal(frames, frames_of(tmp_path / "b.mp4"))
    assert fingerprint(take) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mp4", "b.mp4"]


def test_poses_that_came_seconds_late_are_used(run, tmp_path):
    entries = samples(0.5, arrival=lambda t: t + 0.005 if t < 0 else 8 + t / 100)
    run("render", make_take(tmp_path / "late.take", [walk(15)], entries), "--out", "out.mp4")
    assert misses(frames_of(tmp_path / "out.mp4"), map(swing, TIMES), walk(15)).max() < 0.7


def test_an_object_that_a_new_connection_takes_over_later_stays_until_then(run, tmp_path):
    later = [feed.SenderJoined(START_NS + 10**9, 2, "glasses", 10**8), feed.ObjectAdded(START_NS + 10**9, 2, 7, "Ball")]
    run("render", make_take(tmp_path / "a.take", [walk(3)], [*samples(0.1), *later]), "--out", "out.mp4")
    assert misses(frames_of(tmp_path / "out.mp4"), map(swing, TIMES), walk(3)).max() < 0.7


@pytest.mark.parametrize(
    ("options", "place"),
    [
        (["--delay", 120], lambda t: swing(t - 0.12)),
        (["--delay", "1=-80"], lambda t: swing(t + 0.08)),
        (["--nudge", "glasses=0.1,0,0,90"], lambda t: (swing(t)[2] + 0.1, 0.3, -swing(t)[0])),
        (["--scene", "moved.toml"], lambda t: np.add(swing(t), (0, 0.1, -0.2))),
    ],
    ids=["delay", "negative delay", "nudge", "alignment"],
)
def test_what_was_wrong_can_be_changed_for_a_part_of_the_take(run, take, write, tmp_path, options, place):
    write("moved.toml", f"[headset]\nposition = [0, 0.1, -0.2]\n{BALL_SCENE}")
    run("render", take, "--out", "out.mp4", "--start", 0.2, "--end", 0.3, *options)
    frames = frames_of(tmp_path / "out.mp4")
    assert len(frames) == 3
    assert misses(frames, map(place, TIMES[6:]), walk(15)[6:]).max() < 0.7


def test_a_wrong_lens_in_the_take_can_be_replaced(run, tmp_path):
    take = make_take(tmp_path / "a.take", [walk(3)], samples(0.1))
    append_to_log(take, "LensUsed", START_NS, 1, asdict(Lens.centred(640, 360, 300)), True)  # it is 500
    run("render", take, "--out", "wrong.mp4")
    assert misses(frames_of(tmp_path / "wrong.mp4"), map(swing, TIMES), walk(3)).min() > 2
    run("render", take, "--out", "out.mp4", "--size", 720, "--lens", small_camera().write_lens(tmp_path / "lens.yml"))
    frames, larger = frames_of(tmp_path / "out.mp4"), small_camera()
    larger.matrix = np.array([[1000.0, 0, 639.5], [0, 1000, 359.5], [0, 0, 1]])
    assert frames.shape == (3, 720, 1280, 3)
    assert misses(frames, map(swing, TIMES), walk(3), larger).max() < 1
    larger.size = (720, 720)
    with pytest.raises(UserError, match="another shape"):
        run("render", take, "--out", "no.mp4", "--lens", larger.write_lens(tmp_path / "square.yml"))
    assert not list(tmp_path.glob("*no*"))


def test_a_missing_model_is_named_and_can_be_given_in_a_folder(run, tmp_path):
    take = make_take(tmp_path / "a.take", [walk(2)], samples(0.1), scene="")
    assert "No model for Ball" in run("render", take, "--out", "bare.mp4")
    (tmp_path / "models").mkdir()
    ball = trimesh.creation.icosphere(radius=0.06)
    ball.visual.vertex_colors = (*MAGENTA, 255)
    ball.export(tmp_path / "models/Ball.glb")
    assert "No model" not in run("render", take, "--out", "out.mp4", "--models", "models")
    assert misses(frames_of(tmp_path / "out.mp4"), map(swing, TIMES), walk(2)).max() < 8  # its shaded side is dull


@pytest.mark.parametrize("shape", ["9:16", "1:1"])
def test_a_crop_follows_the_action(run, tmp_path, shape):
    entries = samples(0.2, motion=lambda t: (0.7, 0.2, 0))
    run(
        "render",
        make_take(tmp_path / "a.take", [[FRONT] * 6], entries),
        "--out",
        "out.mp4",
        "--crop",
        shape,
        "--size",
        360,
    )
    frames = frames_of(tmp_path / "out.mp4")
    assert frames.shape[:3] == (6, 360, 202 if shape == "9:16" else 360)
    assert small_camera().project((0.7, 0.2, 0), FRONT)[0][0] > 320 + 180  # a crop in the middle would miss it
    assert all(15 < centre_of(frame, MAGENTA)[0] < frame.shape[1] - 15 for frame in frames)


def test_the_layers_recombine_to_the_composite_and_the_motion_is_exported(run, tmp_path):
    scene = BALL_SCENE.replace("shadow = false", "opacity = 0.8").replace("0.07", "0.2")
    take = make_take(tmp_path / "a.take", [walk(2)], samples(0.1), scene)
    run("render", take, "--out", "out.mp4", "--layers", "layers", "--layer-format", "png", "--motion", "motion.glb")
    plate, content, matte = (
        cv2.imread(str(tmp_path / f"layers/{name}/{name}_000001.png"), cv2.IMREAD_UNCHANGED).astype(float)
        for name in ("plate", "content", "matte")
    )
    alpha = content[..., 3:] / 255
    recombined = (plate * (1 - alpha) + content[..., :3] * alpha)[..., ::-1]
    assert np.abs(recombined - frames_of(tmp_path / "out.mp4")[1]).mean() < 2.5  # FFmpeg rounds down
    assert np.abs(plate - the_camera().shoot(walk(2)[1], floor_picture())).mean() < 2
    assert np.sum((alpha[..., 0] > 0.05) & (content[..., :3].max(axis=2) == 0)) > 200  # the shadow
    assert not matte.any()

    data = (tmp_path / "motion.glb").read_bytes()
    document = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])
    nodes = {node["name"]: node for node in document["nodes"]}
    assert nodes["Ball"]["translation"] == pytest.approx(swing(0), abs=1e-3)
    assert nodes["Camera"]["translation"] == pytest.approx((1.3 * math.sin(-0.3), 0.92, 1.3 * math.cos(0.3)), abs=0.01)


def test_cuts_are_followed_and_any_camera_can_be_chosen(run, tmp_path):
    head = samples(0.2, "head", lambda t: Pose((0, 0.3, 1.0)), sender=2, object_id=8)
    cuts = [records.Cut(0, 1), records.Cut(START_NS + 40 * 10**6, 2), records.Cut(START_NS + 110 * 10**6, 0)]
    entries = sorted([*samples(0.2), *head], key=lambda entry: entry.t_ns)
    scene = f"[head]\nglasses = false\ncone = false\n{BALL_SCENE}"
    take = make_take(tmp_path / "a.take", [[FRONT] * 6, [SIDE] * 6], [*cuts, *entries], scene)
    run("render", take, "--out", "cut.mp4", "--matte", "off")
    frames = frames_of(tmp_path / "cut.mp4")
    assert misses(frames[:4], map(swing, TIMES), [FRONT, FRONT, SIDE, SIDE]).max() < 0.7
    focal = math.hypot(640, 360) / 2 / math.tan(math.radians(26))
    x, _, z = swing(TIMES[5])
    assert centre_of(frames[5], MAGENTA) == pytest.approx((319.5 + focal * x / (1 - z), 179.5), abs=1)
    assert np.median(frames[5]) < 2

    run("render", take, "--out", "side.mp4", "--camera", 2, "--inset", "--matte", "off")
    frames = frames_of(tmp_path / "side.mp4").copy()
    assert centre_of(frames[0, :125, 430:], MAGENTA) is not None
    frames[:, :125, 430:] = 0
    assert misses(frames, map(swing, TIMES), [SIDE] * 6).max() < 0.7


def test_a_gap_repeats_the_last_frame_so_that_the_rate_and_the_sound_keep_time(run, tmp_path):
    beep = (8000 * np.sin(np.arange(1600) * 0.4)).astype(np.int16)
    sounds = [Sound(beep * (index == 4), 16_000, START_NS + index * 10**8) for index in range(6)]
    views = [None if 3 <= index < 9 else view for index, view in enumerate(walk(18))]
    run("render", make_take(tmp_path / "a.take", [views], samples(0.6), sounds=sounds), "--out", "out.mp4")
    frames = frames_of(tmp_path / "out.mp4")
    assert [stream["codec_name"] for stream in probe(tmp_path / "out.mp4")["streams"]] == ["h264", "aac"]
    assert len(frames) == 18
    assert misses(frames[3:9], [swing(TIMES[2])] * 6, [views[2]] * 6).max() < 0.7
    assert misses(frames[9:15], map(swing, TIMES[9:]), views[9:]).max() < 0.7
    assert onsets(np.abs(sound_of(tmp_path / "out.mp4")) > 0.1, 48_000) == pytest.approx([0.4], abs=0.01)


def test_a_tripod_whose_anchor_was_taken_away_before_the_take_is_still_located(run, tmp_path):
    pose = camera_from_opencv(FRONT[0].ravel().tolist(), FRONT[1].tolist())
    live = [records.Tracked(START_NS, 1, pose, "tripod")]
    take = make_take(tmp_path / "a.take", [[FRONT] * 3], [*live, *samples(0.1)], floor=floor_picture([]))
    run("render", take, "--out", "out.mp4")
    assert misses(frames_of(tmp_path / "out.mp4"), map(swing, TIMES), [FRONT] * 3).max() < 0.7


def test_a_clip_from_another_camera_is_placed_by_its_sound(run, tmp_path):
    noise = np.random.default_rng(1).normal(0, 3000, 16_000 * 5)
    room = (noise * np.repeat(np.random.default_rng(2).uniform(0, 1, 100) ** 2, 800)).astype(np.int16)
    sounds = [Sound(room[index * 1600 : (index + 1) * 1600], 16_000, START_NS + index * 10**8) for index in range(40)]
    views = [FRONT if index % 3 == 0 else None for index in range(121)]
    take = make_take(tmp_path / "a.take", [views], samples(4), sounds=sounds)
    (tmp_path / "sound.raw").write_bytes(room[round(0.7 * 16_000) :].tobytes())
    cv2.imwrite(str(tmp_path / "still.png"), the_camera().shoot(SIDE, floor_picture()))
    picture = ["-loop", 1, "-framerate", 5, "-i", tmp_path / "still.png"]
    sound = ["-f", "s16le", "-ar", 16_000, "-i", tmp_path / "sound.raw"]
    ffmpeg(*picture, *sound, "-t", 4, "-preset", "ultrafast", "-pix_fmt", "yuv420p", tmp_path / "better clip.mp4")
    lens = small_camera().write_lens(tmp_path / "lens.yml")
    output = run("render", take, "--out", "out.mp4", "--clip", "better clip.mp4", "--lens", lens, "--end", 1.6)
    assert "By its sound, the clip starts +0.70" in output
    frames = frames_of(tmp_path / "out.mp4")
    assert len(frames) == 5
    assert misses(frames, [swing(0.7 + index / 5) for index in range(5)], [SIDE] * 5).max() < 0.8


def test_a_clip_from_the_same_rig_is_placed_by_its_motion(run, tmp_path):
    def view(t, beside=0.0):
        angle = 0.4 * math.sin(1.3 * t) + 0.12 * math.sin(3.1 * t + 1)
        rvec, tvec = view_from((1.3 * math.sin(angle), 0.9 + 0.15 * math.sin(0.8 * t * t), 1.3 * math.cos(angle)))
        return rvec, tvec + np.array([beside, 0, 0])

    def tracked(t):
        rvec, tvec = view(t)
        return records.Tracked(START_NS + round(t * 1e9), 1, camera_from_opencv(rvec.ravel().tolist(), tvec.tolist()))

    live = [tracked(index / 30) for index in range(180)]
    take = make_take(tmp_path / "a.take", [[view(0), *[None] * 179]], [*live, *samples(6)])
    times = [1.234 + index / 10 for index in range(40)]
    camera = the_camera()
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, camera.size)
    floor = floor_picture()
    for t in times:
        writer.write(camera.shoot(view(t, 0.1), floor))
    writer.release()
    lens = camera.write_lens(tmp_path / "lens.yml")
    assert "By its motion" in run(
        "render", take, "--out", "out.mp4", "--clip", "clip.avi", "--lens", lens, "--end", 1.7
    )
    assert misses(frames_of(tmp_path / "out.mp4"), map(swing, times), [view(t, 0.1) for t in times]).max() < 2


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ([], "nothing to write"),
        (["--out", "precious.mp4"], "--force"),
        (["--out", "TAKE/out.mp4"], "never changed"),
        (["--layers", "."], "not empty"),
        (["--out", "o.mp4", "--camera", 3], "--camera names camera 3"),
        (["--out", "o.mp4", "--start", 9], "leave no frame"),
        (["--out", "o.mp4", "--nudge", "other=0,0,0"], "Its headsets: glasses"),
        (["--out", "o.mp4", "--size", "640x360", "--crop", "1:1"], "is not 1:1"),
        (["--out", "o.mp4", "--sync", "sound"], "--clip"),
        (["--out", "precious.mp4", "--force", "--scene", "absent.toml"], "absent.toml"),
    ],
)
def test_bad_options_are_named_and_cost_nothing(run, take, write, tmp_path, options, complaint):
    precious = write("precious.mp4", "precious")
    with pytest.raises(UserError, match=complaint):
        run("render", take, *(str(option).replace("TAKE", str(take)) for option in options))
    assert list(tmp_path.iterdir()) == [precious]
    assert precious.read_text() == "precious"
