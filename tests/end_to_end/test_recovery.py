"""The real processes survive crashes, lost cameras and bad networks in the middle of a recording."""

import csv
import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

import cv2
import numpy as np
import pytest

from support import lossy_link
from support.camera_servers import Answering, serving
from support.footage import floor_picture, small_camera, walk
from support.namespaces import NetworkNamespace
from support.service import wait_until, with_python_path
from support.takes import BALL_SCENE, MAGENTA, SwingingBall, capture_times, log_of, misses
from support.video import centre_of, ffmpeg, frames_of, probe
from support.wire import Glasses

(VIEW,) = walk(1)


@pytest.fixture(scope="module")
def still(tmp_path_factory):
    """The options for a long clip from a camera that stands still, with its lens and a scene."""
    folder, camera = tmp_path_factory.mktemp("still"), small_camera()
    ffmpeg("-stream_loop", 3000, "-i", camera.film(folder / "one.avi", [VIEW]), "-c", "copy", folder / "still.avi")
    (folder / "scene.toml").write_text(BALL_SCENE)
    lens = camera.write_lens(folder / "lens.yml")
    return ["--camera", folder / "still.avi", "--lens", lens, "--scene", folder / "scene.toml"]


def record_more(service, seconds, name="out.mp4"):
    """Waits until the named recording has grown by so many seconds, and returns the status."""

    def so_far(status):
        return status["recording"]["seconds"] if status["recording"] and status["recording"]["name"] == name else 0

    before = so_far(service.api("status"))
    return service.status_when(lambda status: so_far(status) >= before + seconds)


def child_with(service, condition):
    return next(filter(condition, service.children()))


@pytest.mark.realtime
def test_the_studio_and_then_the_relay_crash_and_the_recording_goes_on(start, still, tmp_path):
    service = start("serve", *still, "--record", "out.mp4", "--wait-for-headset", "--delay", 20)
    port = service.sharing_port
    ball, stock = SwingingBall(port), Glasses(port)
    seconds = record_more(service, 1.2)["recording"]["seconds"]
    service.api("cameras/1/delay", "POST", {"ms": 0})
    child_with(service, lambda child: any(file.path.endswith("out.mp4") for file in child.open_files())).kill()
    service.expect("studio process ended unexpectedly .* goes on in out-2.mp4")
    record_more(service, 0.5, "out-2.mp4")
    assert [(one["name"], one["has_take"]) for one in service.api("recordings")] == [("out.mp4", True)]
    assert stock.create("Cube") > 0  # the glasses are still connected. A refusal would give -1
    assert len(frames_of(tmp_path / "out.mp4")) >= 30 * (seconds - 1)

    child_with(service, lambda child: any(link.laddr.port == port for link in child.net_connections())).kill()
    service.expect(r"(?s)relay process ended unexpectedly.*Headset \S+ connected")
    service.status_when(lambda status: [one["key"] for one in status["objects"]] == ["Ball"])
    back_s = time.perf_counter()
    take = tmp_path / "out-2.take"
    wait_until(lambda: record_more(service, 0.3, "out-2.mp4") and max(capture_times(take)) > back_s + 0.6)
    service.api("record/stop", "POST")
    frames, times = frames_of(tmp_path / "out-2.mp4"), capture_times(take)
    errors = misses(frames, map(ball.place_at, times), [VIEW] * len(times))
    assert np.median(errors[5:14]) < 2
    assert np.median(errors[-10:]) < 2
    service.assert_no_crash()


@pytest.mark.realtime
def test_after_an_exception_in_the_studio_the_recording_goes_on_in_a_new_file(start, write, still, tmp_path):
    fault = """
import os
from nreal_observer.bridge.studio.adaptive_quality import AdaptiveQuality
def on_frame(*_, **__):
    if os.path.exists("break"):
        os.remove("break")
        raise ZeroDivisionError
AdaptiveQuality.on_frame = on_frame
"""
    write("sitecustomize.py", fault)
    service = start("serve", *still, "--record", "out.mp4", env=with_python_path(tmp_path))
    record_more(service, 0.2)
    write("break", "")
    record_more(service, 0.2, "out-2.mp4")
    frames = int(service.expect(r"Recorded out.mp4: (\d+)")[1])
    assert frames == len(frames_of(tmp_path / "out.mp4")) > 5


def test_the_picture_goes_on_while_a_recording_is_completed(start, write, still, tmp_path):
    endless_work = """
import pathlib, threading
from nreal_observer.bridge.studio.recording import Recording
Recording.finish = lambda _: pathlib.Path("finishing").touch() or threading.Event().wait()
"""
    write("sitecustomize.py", endless_work)
    scene = write("scene.toml", BALL_SCENE)
    service = start("serve", *still[:4], "--scene", scene, "--record", "out.mp4", env=with_python_path(tmp_path))
    record_more(service, 0.2)
    stop = start("record", "stop")
    wait_until((tmp_path / "finishing").exists)
    drawn = service.api("status")["cameras"][0]["frames"]
    service.status_when(lambda status: status["cameras"][0]["frames"] > drawn + 15)
    assert stop.process.poll() is None  # its reply waits for the complete file


@pytest.mark.realtime
def test_a_studio_that_keeps_crashing_ends_the_service(start):
    service, killed = start("serve", "--camera", "none"), set()
    port = service.sharing_port

    def is_studio(child):
        is_relay = any(link.laddr.port == port for link in child.net_connections())
        return child.pid not in killed and "spawn_main" in " ".join(child.cmdline()) and not is_relay

    for count in range(4):
        studio = wait_until(lambda: next(filter(is_studio, service.children()), None))
        killed.add(studio.pid)
        studio.kill()
        wait_until(lambda count=count: service.output.count("ended unexpectedly") > count)
    assert "studio process ended unexpectedly" in service.error()


@pytest.mark.realtime
def test_a_camera_that_is_unplugged_and_comes_back_faster_than_the_studio_leaves_one_file(start, write, tmp_path):
    jpeg = cv2.imencode(".jpg", small_camera().shoot(VIEW, floor_picture()))[1].tobytes()
    unplugged, state = threading.Event(), {"gap_s": 1 / 30}

    class Camera(Answering):
        def handle(self):
            self.read_request()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
            while not unplugged.wait(state["gap_s"]):
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                self.wfile.write(head + jpeg + b"\r\n")

    scene = write("scene.toml", BALL_SCENE.replace("0.07", "0.6").replace("shadow = false", ""))
    with serving(Camera) as port:
        options = ["--scene", scene, "--record", "out.mp4", "--wait-for-headset", "--quality", "best"]
        service = start("serve", "--camera", f"http://127.0.0.1:{port}/video", *options)
        Glasses(service.sharing_port).keep_sending({"Ball": [(0, 0.5, 0.6)]})
        record_more(service, 0.3)
        unplugged.set()
        service.expect("was lost")
        # The status lags behind the notice, and frames may have been dropped before the loss. So count from a status
        # that shows the loss, or an older one could pass for the camera's return.
        lost = service.status_when(lambda status: (status["camera"]["problem"] or "").startswith("lost"))
        dropped = lost["camera"]["dropped"]
        state["gap_s"] = 0.003
        unplugged.clear()
        service.status_when(
            lambda status: status["camera"]["dropped"] > dropped + 10 and not status["camera"]["problem"]
        )
        record_more(service, 0.3)
        recorded = service.api("record/stop", "POST")
        unplugged.set()
    times, take = capture_times(tmp_path / "out.take"), tmp_path / "out.take"
    assert np.diff(times).max() > 0.9
    assert recorded["seconds"] == pytest.approx(times[-1] - times[0], abs=0.3)
    assert len(times) > len(log_of(take, "Tracked"))  # the take also holds the frames that were not drawn
    assert all(centre_of(frame, MAGENTA) is not None for frame in frames_of(tmp_path / "out.mp4")[-3:])


@pytest.mark.realtime
def test_streams_arrive_and_the_recording_loses_no_frame_when_they_end(start, still, tmp_path):
    urls, listeners = [], []
    for kind, listening in (
        ("rtmp://127.0.0.1:%d/live/hunter2", ["-listen", "1"]),
        ("srt://127.0.0.1:%d", ["-mode", "listener"]),
    ):
        with socket.socket(type=socket.SOCK_STREAM if kind.startswith("rtmp") else socket.SOCK_DGRAM) as free:
            free.bind(("127.0.0.1", 0))
            urls.append(kind % free.getsockname()[1])
        probing = ["-analyzeduration", "300000", "-i", urls[-1], "-t", "0.7", "-c", "copy"]
        command = ["ffmpeg", "-v", "fatal", *listening, *probing, tmp_path / f"{kind[:3]}.mkv"]
        listeners.append(subprocess.Popen(command, stdin=subprocess.DEVNULL))
    try:
        cv2.imwrite(str(tmp_path / "logo.png"), np.full((40, 40, 3), (0, 255, 0), np.uint8))
        options = ["--stream", urls[0], "--stream", urls[1], "--logo", "logo.png", "--logo-corner", "top-left"]
        service = start("serve", *still, *options, "--stream-bitrate", "2,4 Mbit/s", "--record", "out.mp4")
        assert [listener.wait(90) for listener in listeners] == [0, 0]
    finally:
        for listener in listeners:
            listener.kill()
    record_more(service, 1)
    recorded = service.api("record/stop", "POST")
    assert "repeated" not in service.expect("Recorded out.mp4.*")[0]
    times = capture_times(tmp_path / "out.take")
    # The studio goes on tracking until the take is closed, so the log may also have frames from after the stop.
    tracked = [t_ns / 1e9 for t_ns, *_ in log_of(tmp_path / "out.take", "Tracked")]
    assert recorded["frames"] == len(times) and [t for t in tracked if t <= times[-1]] == times
    assert "hunter2" not in json.dumps(service.api("status")["outputs"])
    for name in ("rtm.mkv", "srt.mkv"):
        assert sorted(stream["codec_name"] for stream in probe(tmp_path / name)["streams"]) == ["aac", "h264"]
        frames = frames_of(tmp_path / name)
        assert max(centre_of(frames[-1], (0, 255, 0))) < 60
        assert 8 * (tmp_path / name).stat().st_size / (len(frames) / 30) > 2e6  # by default it would be 1 Mbit/s


@pytest.fixture
def namespaces():
    """Two hosts that are not yet connected: the laptop and the glasses."""
    with closing(NetworkNamespace()) as laptop, closing(NetworkNamespace()) as glasses:
        if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
            pytest.skip("this system has no /dev/net/tun")
        yield laptop, glasses


@pytest.mark.realtime
@pytest.mark.slow
def test_a_take_is_whole_through_packet_loss_and_a_partition(start, write, namespaces, still, tmp_path):
    laptop, glasses = namespaces
    command = [*laptop.prefix, sys.executable, lossy_link.__file__, str(glasses.pid), "0.05"]
    link = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
    take = tmp_path / "out.take"

    def head_x():
        """Returns how far the head has come in the take so far. It moves at 1 m/s."""
        with suppress(OSError, ValueError):
            return max(move[1]["pose"]["position"][0] for entry in log_of(take, "Sampled") for move in entry[3])
        return -1

    try:
        assert link.stdout.readline() == "ready\n"
        service = start(
            "serve", *still, "--record", "out.mp4", "--wait-for-headset", prefix=laptop.prefix, loopback=False
        )
        service.expect("Ready")
        trace = write("head.tum", "".join(f"{step / 10} {step / 10} 5 0 0 0 0 1\n" for step in range(900)))  # 1 m/s
        start("simulate", "--connect", f"{lossy_link.NEAR}:1024", "--trace", trace, prefix=glasses.prefix)
        wait_until(lambda: (take / "log.msgpack").exists() and len(log_of(take, "Frame")) > 15)
        link.stdin.write("cut\n")
        service.expect("not responding")
        time.sleep(1)
        link.stdin.write("restore\n")
        restored_ns, reached = time.perf_counter_ns(), head_x()
        wait_until(lambda: time.sleep(0.2) or head_x() > reached + 3)
        laptop.ip("address add 10.66.1.9/24 dev near")
        service.expect("(?s)address has changed.*Sharing is on .*10.66.1.9")
        service.process.terminate()
        service.finish()
    finally:
        dropped = int(link.communicate("")[0])
    start("info", "out.take", "--poses", "poses.csv").finish()
    with (tmp_path / "poses.csv").open() as file:
        heads = sorted(
            (int(row["t_ns"]) / 1e9, float(row["x"])) for row in csv.DictReader(file) if row["key"] == "head"
        )
    times, xs = np.transpose(heads)
    print(f"{dropped} packets lost; the longest step is {np.diff(times).max() * 1000:.0f} ms")
    assert dropped > 5
    assert times[-1] > (restored_ns - log_of(take, "Began")[0][0]) / 1e9
    assert np.diff(times).max() < 0.5  # the partition lasted 2 s
    assert np.median(np.abs(times - xs - np.median(times - xs))) < 0.01
