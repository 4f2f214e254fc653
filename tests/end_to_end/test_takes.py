"""Takes from the real service render well after a kill, on a full disk, with wrong settings, and with two cameras."""

import json
import os
import shutil
import signal
import subprocess
from bisect import bisect

import numpy as np
import pytest

from support.footage import small_camera, view_from, walk
from support.takes import BALL_SCENE, SwingingBall, capture_times, fingerprint, log_of, misses
from support.video import centre_of, ffmpeg, frames_of
from support.wire import Glasses

SWAY = [*walk(20), *walk(20)[::-1]]
SIDE = view_from((1.3, 0.8, 0.3))


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder, camera = tmp_path_factory.mktemp("clips"), small_camera()
    ffmpeg("-stream_loop", 60, "-i", camera.film(folder / "a.avi", SWAY), "-c", "copy", folder / "sway.avi")
    side = camera.film(folder / "b.avi", [SIDE] * 30)
    ffmpeg("-i", side, "-preset", "ultrafast", "-pix_fmt", "yuv420p", folder / "b.mp4")
    ffmpeg("-stream_loop", 80, "-i", folder / "b.mp4", "-c", "copy", folder / "side.mp4")
    camera.write_lens(folder / "lens.yml")
    return folder


@pytest.fixture
def inputs(clips, tmp_path):
    """The options for a clip, its lens and a scene. The files are copies, so that a test can delete them."""
    folder = tmp_path / "inputs"
    folder.mkdir()
    for name in ("sway.avi", "lens.yml"):
        shutil.copy(clips / name, folder)
    (folder / "scene.toml").write_text(BALL_SCENE)
    return ["--camera", "inputs/sway.avi", "--lens", "inputs/lens.yml", "--scene", "inputs/scene.toml"]


def check_render(start, tmp_path, take, ball, seconds):
    """Deletes the inputs, and checks that the take renders with the ball in place and is not changed by that."""
    shutil.rmtree(tmp_path / "inputs")
    before = fingerprint(take)
    start("render", take, "--out", "again.mp4").finish()
    frames = frames_of(tmp_path / "again.mp4")
    assert len(frames) >= 30 * (seconds - 1)
    first_s = capture_times(take)[0]
    shown = frames[: len(frames) - 15]  # the picture may freeze at the very end, where the video was cut short
    errors = misses(shown, [ball.place_at(first_s + index / 30) for index in range(len(shown))], SWAY * 60)
    print(f"{len(frames)} frames of {seconds:.2f} s: median {np.median(errors):.2f} px, worst {errors.max():.2f} px")
    assert np.percentile(errors, 90) < 1.5
    assert fingerprint(take) == before


@pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")
@pytest.mark.realtime
def test_a_kill_leaves_a_video_that_plays_and_a_take_that_renders_without_its_inputs(start, inputs, tmp_path):
    service = start("serve", *inputs, "--record", "out.mp4", "--wait-for-headset")
    ball = SwingingBall(service.sharing_port)
    seconds = service.wait_for_recording(2)
    service.signal_all(signal.SIGKILL)
    service.process.wait()
    assert len(frames_of(tmp_path / "out.mp4")) >= 30 * (seconds - 1)
    check_render(start, tmp_path, tmp_path / "out.take", ball, seconds)
    assert "cut short" in start("info", "out.take").finish()


@pytest.mark.realtime
@pytest.mark.slow
def test_a_full_disk_is_warned_of_and_leaves_a_video_and_a_take(start, inputs, tmp_path):
    (tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=1500k tmpfs small && "$@"; status=$?; cp -r small kept; exit $status'
    prefix = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    trial = [*prefix, "mount -t tmpfs tmpfs small"]
    if not shutil.which("unshare") or subprocess.run(trial, cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("it needs a mount namespace of its own")
    options = ["--record", "small/out.mp4", "--wait-for-headset"]
    service = start("serve", *inputs, *options, prefix=[*prefix, script, "sh"])
    ball = SwingingBall(service.sharing_port)
    assert "No space left" in service.error()
    assert service.output.index("The disk is nearly full") < service.output.index("No space left")
    seconds = len(frames_of(tmp_path / "kept/out.mp4")) / 30
    assert seconds > 1
    assert len(capture_times(tmp_path / "kept/out.take")) / 30 - seconds < 1
    check_render(start, tmp_path, tmp_path / "kept/out.take", ball, seconds)


@pytest.mark.realtime
@pytest.mark.slow
def test_a_wrong_delay_and_a_missing_model_are_corrected_by_render_alone(start, write, inputs, tmp_path):
    options = ["--record", "out.mp4", "--wait-for-headset", "--duration", 1, "--delay", 150]
    service = start("serve", *inputs, *options)
    ball = SwingingBall(service.sharing_port)
    Glasses(service.sharing_port).keep_sending({"Lamp": [(0.4, 0.05, -0.3)]})
    service.finish()
    places = [ball.place_at(seconds) for seconds in capture_times(tmp_path / "out.take")]
    assert np.median(misses(frames_of(tmp_path / "out.mp4"), places, SWAY)) > 5
    assert json.loads(start("info", "out.take", "--json").finish())["objects_without_model"] == ["Lamp"]

    scene = write(
        "fixed.toml", f'{BALL_SCENE}[object.Lamp]\nmodel = "sphere"\nscale = 0.07\ncolor = "#0f0"\nunlit = true'
    )
    start("render", "out.take", "--out", "fixed.mp4", "--delay", 0, "--scene", scene).finish()
    frames = frames_of(tmp_path / "fixed.mp4")
    errors = misses(frames, places, SWAY)
    print(f"median {np.median(errors):.2f} px, worst {errors.max():.2f} px")
    assert len(frames) == 30
    assert np.percentile(errors, 90) < 1.5
    assert centre_of(frames[-1], (0, 255, 0)) == pytest.approx(
        small_camera().project((0.4, 0.05, 0.3), SWAY[29])[0], abs=1
    )


@pytest.mark.realtime
@pytest.mark.slow
def test_two_cameras_show_a_moving_ball_at_one_place_and_the_cuts_are_kept(start, inputs, clips, tmp_path):
    second = ["--camera", clips / "side.mp4", "--lens", "inputs/lens.yml"]
    service = start("serve", *inputs, *second, "--record", "out.mp4", "--wait-for-headset")
    ball, take = SwingingBall(service.sharing_port), tmp_path / "out.take"
    service.wait_for_recording(0.5)
    assert service.api("programme", "POST", {"camera": 2}) == {"camera": 2, "inset": False, "headset": None}
    service.wait_for_recording(service.api("status")["recording"]["seconds"] + 0.7)
    service.api("record/stop", "POST")
    service.end()
    ((began_ns,),) = log_of(take, "Began")
    for camera, views in ((1, SWAY * 60), (2, [SIDE] * 2400)):
        start("render", take, "--camera", camera, "--out", f"{camera}.mp4", "--end", 1).finish()
        frames = frames_of(tmp_path / f"{camera}.mp4")
        times = sorted(t_ns / 1e9 for t_ns, number, *_ in log_of(take, "Frame") if number == camera)
        # The second camera's frames lie between the video's frame times. A render starts with the last frame that is
        # at most 3/8 of a period late, and each frame must show the ball where it was at that frame's own time.
        times = times[max(bisect(times, began_ns / 1e9 + 0.375 / 30) - 1, 0) :]
        errors = misses(frames[2:-3], [ball.place_at(t) for t in times[2:]], views[2:])
        print(f"camera {camera}: median {np.median(errors):.2f} px, worst {errors.max():.2f} px")
        assert np.percentile(errors, 90) < 2

    cuts = log_of(take, "Cut")
    assert [camera for _, camera, *_ in cuts] == [1, 2]
    cut = round((cuts[1][0] - began_ns) * 30 / 1e9)
    live, side = frames_of(tmp_path / "out.mp4").astype(int), frames_of(tmp_path / "2.mp4")[0]
    is_side = [np.abs(frame - side).mean() < 3 for frame in live]
    assert not any(is_side[: cut + 1])
    assert all(is_side[cut + 3 :])
    assert len(is_side) > cut + 10


def test_a_take_shot_with_the_wrong_board_keeps_its_lens(start, write, inputs, tmp_path):
    board = write("wrong.toml", 'dictionary = "DICT_5X5_50"\n[[marker]]\nid = 0\nsize = 0.1\ncenter = [0, 0, 0]')
    output = start("serve", *inputs, "--board", board, "--record", "o.mp4", "--duration", 0.1).finish()
    assert "located in 0 of 3" in output
    ((_, _, lens, is_known, *_),) = log_of(tmp_path / "o.take", "LensUsed")
    assert (lens["fx"], is_known) == (500, True)
