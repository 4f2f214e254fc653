"""What `simulate --app-view` draws reaches the video, the take and a render, in place and in time."""

import numpy as np
import pytest

from support.footage import BARREL, Camera, small_camera, walk
from support.http import request
from support.takes import MAGENTA, log_of, misses
from support.video import centre_of, ffmpeg, frames_of, onsets, probe, sound_of

BALL, GREEN = (0.1, 0.5, -0.1), (0, 255, 0)


@pytest.fixture
def still(tmp_path):
    camera = small_camera()
    ffmpeg("-stream_loop", 3000, "-i", camera.film(tmp_path / "one.avi", walk(1)), "-c", "copy", tmp_path / "still.avi")
    return ["--camera", "still.avi", "--lens", camera.write_lens(tmp_path / "lens.yml")]


def simulate(start, service, *options):
    return start("simulate", "--app-view", "--connect", f"127.0.0.1:{service.sharing_port}", *options)


def view_when(service, condition):
    """Waits until the status of the first headset's pictures meets a condition, and returns the headset's status."""
    status = service.status_when(lambda status: any(any(map(condition, one["views"])) for one in status["headsets"]))
    return status["headsets"][0]


@pytest.mark.realtime
def test_the_ball_lands_where_opencv_projects_it_live_and_in_a_render(start, tmp_path):
    camera, views = Camera(distortion=BARREL), walk(45)  # at 720p, and 0.7 m/s
    options = ["--camera", camera.film(tmp_path / "in.avi", views), "--lens", camera.write_lens(tmp_path / "lens.yml")]
    service = start("serve", *options, "--record", "out.mp4", "--wait-for-headset")
    simulate(start, service)
    service.finish()
    start("render", "out.take", "--out", "render.mp4").finish()
    for name in ("out.mp4", "render.mp4"):
        errors = misses(frames_of(tmp_path / name), [BALL] * len(views), views, camera)
        print(f"{name}: median {np.median(errors):.2f} px, p95 {np.percentile(errors, 95):.2f} px")
        assert len(errors) == len(views) and np.percentile(errors, 95) < 2


@pytest.mark.realtime
@pytest.mark.slow
def test_a_beep_lies_within_a_frame_of_its_flash_and_a_render_can_use_the_meshes(start, still, tmp_path):
    service = start("serve", *still, "--record", "out.mp4", "--wait-for-headset", "--duration", 2.8)
    simulate(start, service)
    service.finish()
    start("render", "out.take", "--out", "render.mp4").finish()
    for name in ("out.mp4", "render.mp4"):
        flashes = onsets([centre_of(frame, GREEN) is not None for frame in frames_of(tmp_path / name)], 30)
        beeps = onsets(np.abs(sound_of(tmp_path / name)) > 0.1, 2 * 48_000)  # the two channels are interleaved
        offsets = [min(beeps - flash, key=abs) for flash in flashes]
        print(f"{name}: the beeps are {np.round(offsets, 3)} s after their flashes")
        assert len(offsets) >= 2 and np.abs(offsets).max() <= 1 / 30
    assert [stream["codec_name"] for stream in probe(tmp_path / "out.take/app-1-sound.mka")["streams"]] == ["pcm_s16le"]

    start("render", "out.take", "--content", "meshes", "--end", 0.1, "--out", "meshes.mp4").finish()
    frame = frames_of(tmp_path / "meshes.mp4")[-1]
    assert centre_of(frame, MAGENTA) is None and np.ptp(frame, axis=2).max() > 60  # the gems have colour


@pytest.mark.realtime
@pytest.mark.slow
def test_the_wearers_view_and_the_inset_come_from_the_app_and_lost_packets_bring_jpeg(start, still, tmp_path):
    service = start("serve", *still, "--inset", "--record", "out.mp4")
    simulate(start, service, "--loss", 10)
    headset = view_when(service, lambda view: view["is_shown"] and view["transport"] == "jpeg")
    assert headset["view_text"].startswith("App view: 960x576 at ") and "as JPEG, costs the app" in headset["view_text"]
    hide = f"{service.dashboard_url}api/objects/{service.api('status')['objects'][-1]['id']}"
    assert request(hide, "POST", {"hidden": True}).status == 409
    seconds = service.wait_for_recording(service.wait_for_recording(0) + 1.5)
    service.api("programme", "POST", {"camera": "wearer"})
    service.wait_for_recording(seconds + 2.5)
    service.api("record/stop", "POST")
    frames = frames_of(tmp_path / "out.mp4")
    ((began_ns,),), (_, (cut_ns, *_)) = log_of(tmp_path / "out.take", "Began"), log_of(tmp_path / "out.take", "Cut")
    inset = frames[round((cut_ns - began_ns) * 30e-9) - 3][10:120, -205:-10]
    assert ((inset[..., 0] > 180) & (inset[..., 1] < 90) & (inset[..., 2] > 180)).any()
    from_head = [frame for frame in frames if np.median(frame) < 10]
    assert len(from_head) > 15 and all(centre_of(frame, MAGENTA) is not None for frame in from_head)
