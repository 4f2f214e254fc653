"""The video and the take have their full length and all their sound, whatever the drawing or a microphone does."""

import json
import threading
import time
from contextlib import closing, suppress

import pytest

from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.shim.batches import Declaration
from nreal_observer.devices.simulator.batcher import SimulatedObject
from nreal_observer.devices.simulator.shim_client import ShimClient
from support.filming_phone import FilmingPhone, tones_of
from support.service import wait_until, with_python_path
from support.takes import capture_times, log_of
from support.video import probe, sound_of
from support.wire import Glasses

pytestmark = pytest.mark.realtime

# The studio's drawing stands still for as long as a file named "stall" exists. Each fsync is noted by its inode.
HOOKS = """
import os, sys, time
if "--multiprocessing-fork" in sys.argv or "--multiprocessing-fork" in sys.orig_argv:
    import moderngl
    render, fsync = moderngl.VertexArray.render, os.fsync

    def slow_render(*arguments, **options):
        while os.path.exists("stall"):
            open("stalled", "w").close()
            time.sleep(0.05)
        return render(*arguments, **options)

    def noted_fsync(descriptor):
        with open("synced", "a") as file:
            print(os.fstat(descriptor).st_ino, file=file)
        fsync(descriptor)

    moderngl.VertexArray.render, os.fsync = slow_render, noted_fsync
"""


@pytest.fixture
def hooks_env(tmp_path):
    """The environment that makes the child processes run `HOOKS`."""
    (tmp_path / "hooks").mkdir()
    (tmp_path / "hooks/sitecustomize.py").write_text(HOOKS)
    return with_python_path(tmp_path / "hooks")


def wait_for_pictures(service):
    return service.status_when(lambda status: all(camera["has_picture"] for camera in status["cameras"]))


def record(service, tmp_path, meanwhile):
    """Records while `meanwhile` runs. Returns the video's path, and the least and the most seconds it may last."""
    asked = time.perf_counter()
    name = service.api("record/start", "POST")["name"]
    started = time.perf_counter()
    meanwhile()
    ended = time.perf_counter()
    service.api("record/stop", "POST")
    return tmp_path / "recordings" / name, ended - started - 0.1, time.perf_counter() - asked


def check_full_length(start, path, least_s, most_s, tone_hz=440):
    """Checks that the video, its take and its sound all have the full length."""
    take = path.with_suffix(".take")
    video_s = float(probe(path)["streams"][0]["duration"])
    assert least_s < video_s < most_s
    assert len(capture_times(take)) == pytest.approx(30 * video_s, abs=2)
    assert json.loads(start("info", take, "--json").finish())["seconds"] == pytest.approx(video_s, abs=0.07)
    if tone_hz:
        tones = tones_of(sound_of(path))
        assert len(tones) >= 10 * video_s - 1
        assert set(tones[1:-1]) == {tone_hz}


def send_many_objects(port, objects):
    """Acts as an app with this many objects, until the service ends."""
    things = {
        number: SimulatedObject(
            Declaration(f"Thing{number}"), Pose((number % 64 / 80 - 0.4, 0.1, number // 64 / 80 - 0.4))
        )
        for number in range(1, objects + 1)
    }
    with suppress(OSError), closing(ShimClient("127.0.0.1", port, [], print)) as client:
        while True:
            client.sample(client.now_us(), things)
            client.serve(0.1)


@pytest.mark.slow
def test_thousands_of_objects_shorten_neither_the_recording_nor_its_sound(start, tmp_path):
    service = start("serve")
    FilmingPhone(service)
    wait_for_pictures(service)

    def many_objects_appear():
        threading.Thread(target=send_many_objects, args=(service.sharing_port, 4000), daemon=True).start()
        service.status_when(lambda status: len(status["objects"]) == 4000)
        time.sleep(3)

    path, *span = record(service, tmp_path, many_objects_appear)
    service.expect("could not be drawn in time")
    service.end()
    assert "never came" not in service.output
    check_full_length(start, path, *span)
    assert len(log_of(path.with_suffix(".take"), "ObjectAdded")) == 4000


def test_a_recording_starts_and_ends_while_the_drawing_stands_still_and_is_synced_to_the_disk(
    start, hooks_env, tmp_path
):
    service = start("serve", env=hooks_env)
    FilmingPhone(service)
    Glasses(service.sharing_port).keep_sending({"Ball": [(0, 0.2, 0)]})
    wait_for_pictures(service)
    (tmp_path / "stall").touch()
    wait_until((tmp_path / "stalled").exists)

    def each_file_is_synced_twice():
        def is_synced(pattern):
            synced = (tmp_path / "synced").read_text().split() if (tmp_path / "synced").exists() else []
            return any(synced.count(str(file.stat().st_ino)) >= 2 for file in tmp_path.glob(f"recordings/{pattern}"))

        wait_until(lambda: all(map(is_synced, ("*.mp4", "*.take/log.msgpack", "*.take/camera-1-1.mkv"))))

    path, *span = record(service, tmp_path, each_file_is_synced_twice)
    service.end()
    check_full_length(start, path, *span)
    take = path.with_suffix(".take")
    poses_s = [t_ns / 1e9 for t_ns, *_ in log_of(take, "Sampled")]
    assert max(poses_s) > capture_times(take)[-1] - 0.2
    assert log_of(take, "LensUsed")


def test_stop_waits_for_sound_that_runs_behind_the_picture(start, tmp_path):
    service = start("serve")
    FilmingPhone(service, sound_lag_ms=2200)
    wait_for_pictures(service)
    time.sleep(2.3)
    path, *span = record(service, tmp_path, lambda: time.sleep(1))
    service.expect("No headset was on air")
    service.end()
    check_full_length(start, path, *span)
    take = path.with_suffix(".take")
    assert set(tones_of(sound_of(take / "camera-1-1.mkv"))[1:]) == {440}
    assert len(sound_of(take / "camera-1-1.mkv")) / 48_000 > len(capture_times(take)) / 30 - 0.05


def test_the_second_phone_gives_the_sound_whenever_the_first_has_none(start, tmp_path):
    service = start("serve", "--camera", "phone", "--camera", "phone")
    first = FilmingPhone(service, "first-phone", tone_hz=440, has_sound=False)
    service.status_when(lambda status: status["cameras"][0]["has_picture"])
    FilmingPhone(service, "second-phone", tone_hz=1000)
    wait_for_pictures(service)
    service.api("programme", "POST", {"camera": 2})

    def the_first_microphone_comes_and_goes():
        for has_sound in (False, True, False):
            first.has_sound = has_sound
            time.sleep(0.8)

    service.api("cameras/2/delay", "POST", {"ms": 400})  # so that the frames of the camera off air come first
    path, *span = record(service, tmp_path, the_first_microphone_comes_and_goes)
    service.end()
    ((began_ns,),) = log_of(path.with_suffix(".take"), "Began")
    assert capture_times(path.with_suffix(".take"), camera=1)[0] < began_ns / 1e9 + 0.04
    start("render", path.with_suffix(".take"), "--out", "again.mp4", "--size", 90).finish()
    for video in (path, tmp_path / "again.mp4"):
        tones = tones_of(sound_of(video))[1:-1]
        assert len(tones) > 10 * span[0] - 3
        assert (tones[0], tones[-1], set(tones)) == (1000, 1000, {440, 1000})
