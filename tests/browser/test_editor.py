"""The page on which a take is put right by eye, and the dashboard's list that leads to it."""

import base64
import re
import shutil
import threading
import time
import tomllib
from contextlib import suppress

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from nreal_observer.bridge.world import feed
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.simulator.shim import simulate_shim
from support.browser import write_wav
from support.footage import small_camera, view_from, walk
from support.service import is_running, wait_until
from support.takes import MAGENTA, START_NS, fingerprint, make_take, misses, samples
from support.video import centre_of, ffmpeg, frames_of, probe, sound_of

MARKUP = "<b>stranger</b>"
LAPTOP = {"viewport": {"width": 1366, "height": 650}}
GREEN = (0, 255, 0)
TWO_OBJECTS = """
[object.Ball]
model = "sphere"
scale = 0.05
color = "#f0f"
unlit = true

[object.Box]
model = "cube"
scale = 0.04
color = "#0f0"
unlit = true
"""


def edit(dashboard, name):
    dashboard.locator("#recordings li", has_text=name).get_by_role("link", name="Edit").click()
    picture(dashboard)


def open_group(page, title):
    page.locator("summary", has_text=title).click()


def picture(page):
    """Waits until the picture shows every change so far, and returns it."""
    expect(page.locator("#stage")).to_have_attribute("aria-busy", "false", timeout=180_000)
    expect(page.locator("#cover")).to_be_hidden()
    png = base64.b64decode(page.locator("canvas").evaluate("canvas => canvas.toDataURL()").partition(",")[2])
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def choose(page, button, path):
    with page.expect_file_chooser() as chooser, page.expect_response(lambda reply: reply.request.method == "PATCH"):
        page.get_by_role("button", name=button).click()
        chooser.value.set_files(path)


def type_into(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def drag(page, selector, across):
    picture(page)
    box = page.locator(selector).bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + across, y, steps=3)
    page.mouse.up()


def click_frame(page, frame, count):
    box = page.locator("#track").bounding_box()
    page.mouse.click(box["x"] + box["width"] * (frame + 0.5) / count, box["y"] + box["height"] / 2)
    expect(page.locator("#playhead")).to_have_attribute("aria-valuenow", str(frame))


def test_each_take_has_its_own_choices_and_trouble_is_shown_where_it_happens(start, launch, tmp_path):
    (folder := tmp_path / "recordings").mkdir()
    views, away = [view_from((0, 0.9, 1.3))] * 3, [view_from((9, 0.9, 1.3), (20, 0, 0))] * 3
    entries = [feed.SenderJoined(0, 2, MARKUP, 0), *samples(0.1), feed.Called(START_NS + 66_000_000, 7, MARKUP)]
    make_take(folder / "a.take", [views, views], entries)
    make_take(folder / "b.take", [away], samples(0.1))
    for name in "abcd":
        (folder / f"{name}.mp4").write_bytes(b"no video")
    service = start("serve", "--camera", "none")
    page = launch()(service.dashboard_url, **LAPTOP)

    page.locator("#recordings li", has_text="a.mp4").get_by_role("button", name="Play").click()
    expect(page.locator("#player-problem")).to_contain_text("This video is damaged")
    page.keyboard.press("Escape")

    edit(page, "a.mp4")
    page.keyboard.press("m")
    expect(page.locator("#mark-text")).to_contain_text(MARKUP)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#time")).to_have_text("0:00.03 / 0:00.10")
    open_group(page, "Shape and size")
    page.get_by_label("Shape", exact=True).select_option("9:16")
    open_group(page, "Camera and delay")
    expect(page.locator("#camera option")).to_have_count(4)
    type_into(page, "Delay of camera 1", "500")
    expect(page.locator("#camera-group summary")).to_contain_text("500 ms")
    type_into(page, "Delay of camera 1", "5000")
    expect(page.locator("#notice")).to_contain_text("should be a number from -2000 to 2000")
    expect(page.locator("#delay")).to_have_value("500")
    stored = tomllib.loads((folder / "a.edit.toml").read_text())
    assert stored == {"format_version": 1, "shape": "9:16", "delays_ms": {"1": 500}}

    page.get_by_role("link", name="Back to the dashboard").click()
    edit(page, "b.mp4")
    expect(page.locator("#shape")).to_have_value("")
    expect(page.locator("#delay")).to_have_value("0")
    expect(page.locator("#camera option")).to_have_count(3)
    expect(page.locator("#mark-text")).to_contain_text("Trouble")
    page.get_by_role("button", name="Render", exact=True).dblclick()
    expect(page.locator("#renders")).to_contain_text("b-render.mp4 is ready, with warnings", timeout=180_000)
    expect(page.locator("#renders")).to_contain_text("3 of 3 frames stay plain")
    assert [path.name for path in folder.glob("b-*")] == ["b-render.mp4"]

    page.get_by_role("link", name="Back to the dashboard").click()
    page.get_by_label("Search the recordings").fill("BAD a.mp4")
    expect(page.locator("#recordings li")).to_have_count(1)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#toast")).to_contain_text("Moved a.mp4, a.take and a.edit.toml to")
    assert not (folder / "a.take").exists()
    service.assert_no_crash()


def record_real_footage(start, shared, tmp_path):
    """Records 5 s of a handheld camera, with a microphone that hears 300 Hz, and two objects that stand still."""
    footage = shared / "data/footage/handheld"
    sources = ["-i", footage / "movie.mp4", "-f", "lavfi", "-i", "sine=300:r=48000"]
    ffmpeg(*sources, "-t", 5, "-crf", 14, "-preset", "ultrafast", tmp_path / "camera.mp4")
    (tmp_path / "scene.toml").write_text(TWO_OBJECTS)
    options = ["--camera", "camera.mp4", "--lens", footage / "intrinsic.yaml", "--board", footage / "board.toml"]
    service = start("serve", *options, "--scene", "scene.toml", "--record", "recordings/real.mp4", "--wait-for-headset")

    def wear(port):
        objects = {"Ball": lambda _: Pose((0, 0.03, 0)), "Box": lambda _: Pose((0.08, 0.02, 0))}
        with suppress(OSError, UserError):
            simulate_shim(("127.0.0.1", port), objects, None, Pose(), lambda _: None)

    threading.Thread(target=wear, args=(service.sharing_port,), daemon=True).start()
    service.finish()


def loudness(sound, hertz, from_s, until_s):
    """Returns the amplitude of one tone in a part of a sound."""
    part = sound[round(from_s * 48_000) : round(until_s * 48_000)]
    return 2 * abs(np.mean(part * np.exp(-2j * np.pi * hertz * np.arange(len(part)) / 48_000)))


@pytest.mark.slow
def test_real_footage_becomes_a_trimmed_tall_clip_by_clicks_and_matches_its_preview(start, launch, shared, tmp_path):
    record_real_footage(start, shared, tmp_path)
    before = fingerprint(take := tmp_path / "recordings/real.take")
    seconds = np.arange(4 * 48_000) / 48_000
    music = write_wav(
        tmp_path / "Zoë's tune.wav", 0.4 * np.sin(2 * np.pi * np.where(seconds < 1, 1000, 2000) * seconds)
    )
    service = start("serve", "--camera", "none")
    page = launch()(service.dashboard_url, **LAPTOP)
    edit(page, "real.mp4")

    for frame, button in ((39, "End here"), (20, "Start here")):
        click_frame(page, frame, 50)
        page.get_by_role("button", name=button).click()
    unmoved = picture(page)
    open_group(page, "Content")
    page.get_by_label("Change").select_option(label="Ball")
    page.get_by_label("Move by").select_option(index=0)
    waits_s = []
    for _ in range(5):
        began_s = time.perf_counter()
        page.get_by_role("button", name="Left").click()
        moved = picture(page)
        waits_s.append(time.perf_counter() - began_s)
    print(f"From a click to its picture: {np.round(waits_s, 2)} s")
    across, down = centre_of(moved, MAGENTA) - centre_of(unmoved, MAGENTA)
    assert across < -20 and abs(down) < -across / 3
    assert centre_of(moved, GREEN) == pytest.approx(centre_of(unmoved, GREEN), abs=3)

    open_group(page, "Shape and size")
    page.get_by_label("Shape", exact=True).select_option("9:16")
    open_group(page, "Sound")
    choose(page, "Choose a sound", music)
    page.locator("#microphone-level").fill("0.5")
    expect(page.locator("#result-facts")).to_have_text("2.0 s · 1080×1920")
    previews = {}
    for frame in (20, 30, 39):
        click_frame(page, frame, 50)
        previews[frame - 20] = picture(page)
    page.get_by_role("button", name="Render", exact=True).click()
    expect(page.locator("#renders")).to_contain_text("real-render.mp4 is ready", timeout=400_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    result = shutil.copy(download.value.path(), tmp_path / "result.mp4")

    frames = frames_of(result)
    assert frames.shape == (20, 1920, 1080, 3)
    assert [float(stream["duration"]) for stream in probe(result)["streams"]] == pytest.approx([2, 2], abs=0.03)
    for index, preview in previews.items():
        small = [cv2.resize(frame, preview.shape[1::-1], interpolation=cv2.INTER_AREA) for frame in frames]
        errors = [cv2.absdiff(frame, preview).mean() for frame in small]
        shifts = [np.linalg.norm(centre_of(small[index], one) - centre_of(preview, one)) for one in (MAGENTA, GREEN)]
        print(
            f"Frame {index}: {errors[index]:.2f} levels (next best {sorted(errors)[1]:.2f}), {np.round(shifts, 2)} px"
        )
        assert np.argmin(errors) == index and errors[index] < 4
        assert max(shifts) < 1.5
    sound = sound_of(result)[:: probe(result)["streams"][1]["channels"]]
    tones = [[loudness(sound, hertz, *span) for hertz in (300, 1000, 2000)] for span in ((0.1, 0.9), (1.1, 1.9))]
    assert np.array(tones) == pytest.approx(np.array([[0.0625, 0.4, 0], [0.0625, 0, 0.4]]), abs=0.015)
    assert fingerprint(take) == before
    service.assert_no_crash()


@pytest.mark.slow
def test_each_control_changes_the_picture_and_is_reset(start, launch, tmp_path):
    (folder := tmp_path / "recordings").mkdir()
    make_take(folder / "a.take", [walk(30)], samples(1, motion=lambda t: (0.3 * t - 0.2, 0.2, 0)))
    (folder / "a.mp4").touch()
    service = start("serve", "--camera", "none")
    page = launch()(service.dashboard_url, **LAPTOP)
    edit(page, "a.mp4")

    def stored():
        picture(page)
        return tomllib.loads((folder / "a.edit.toml").read_text())

    width = page.locator("#track").bounding_box()["width"]
    drag(page, "#start-handle", width * 6 / 30)
    drag(page, "#end-handle", -width * 3 / 30)
    expect(page.locator("#trim summary")).to_contain_text("0.2 s to 0.9 s")
    type_into(page, "End", "0.1")
    expect(page.locator("#notice")).to_contain_text("The end should be later than the start")
    click_frame(page, 28, 30)
    expect(page.locator("#left-out")).to_be_visible()
    click_frame(page, 15, 30)
    plain = picture(page)
    ball = centre_of(plain, MAGENTA)

    open_group(page, "Camera and delay")
    type_into(page, "Delay", "300")
    assert centre_of(picture(page), MAGENTA)[0] < ball[0] - 10  # it is where it was earlier
    type_into(page, "Delay", "")
    assert np.array_equal(picture(page), plain)

    open_group(page, "Content")
    for _ in range(2):
        page.get_by_role("button", name="Up", exact=True).click()
    assert centre_of(picture(page), MAGENTA)[1] < ball[1] - 20
    assert stored()["move"] == {"y": 0.2}
    page.get_by_role("button", name="Reset all the content").click()
    page.get_by_label("Change").select_option(label="Ball")
    page.get_by_label("Hide it").check()
    assert centre_of(picture(page), MAGENTA) is None
    page.get_by_label("Hide it").uncheck()
    (tmp_path / "broken.glb").write_bytes(b"no model")
    choose(page, "Choose a model file", tmp_path / "broken.glb")
    expect(page.locator("#cover")).to_contain_text("broken.glb")
    page.get_by_label("Model", exact=True).select_option("cube")
    assert not np.array_equal(picture(page), plain)
    page.get_by_role("button", name="Reset Ball").click()
    assert np.array_equal(picture(page), plain)

    open_group(page, "Shape and size")
    page.get_by_label("Size", exact=True).select_option(label="360p")
    page.get_by_label("Shape", exact=True).select_option("1:1")
    page.get_by_role("button", name="Place by hand").click()
    drag(page, "#crop", -600)
    page.get_by_role("button", name="Done").click()
    assert stored()["crop"]["x"] == 0
    assert cv2.absdiff(picture(page), plain[:, :360]).mean() < 1.5

    open_group(page, "Sound")
    (tmp_path / "notes.mp3").write_text("no sound")
    choose(page, "Choose a sound", tmp_path / "notes.mp3")
    expect(page.locator("#cover")).to_contain_text("notes.mp3")
    page.get_by_role("button", name="Remove the music").click()
    expect(page.get_by_label("Microphone")).to_be_disabled()  # this take has no sound
    type_into(page, "Fade out", "0.5")
    assert stored()["sound"] == {"fade_out_s": 0.5}

    (folder / "a.edit.toml").write_text("start_s = 'soon'")
    page.reload()
    expect(page.locator("#cover")).to_contain_text("'start_s' should be a number")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Reset all").click()
    expect(page.locator("#picture")).to_be_visible()
    click_frame(page, 15, 30)
    assert np.array_equal(picture(page), plain)

    helpers = service.children()
    service.assert_no_crash()
    service.process.kill()
    expect(page.locator("#offline")).to_be_in_viewport()
    page.get_by_role("button", name="Start here").click()
    expect(page.locator("#notice")).to_contain_text("That change was not saved")
    wait_until(lambda: not any(map(is_running, helpers)))


@pytest.mark.slow
def test_the_camera_the_headset_the_inset_and_a_better_cameras_clip_are_chosen(start, launch, tmp_path):
    (folder := tmp_path / "recordings").mkdir()
    front, side, place = view_from((0, 0.9, 1.3)), view_from((1.3, 0.8, 0.3)), (0.2, 0.2, 0)
    head = samples(1, key="Head", object_id=8, motion=lambda _: (0.2, 0.2, 1))[2:]
    entries = [feed.SenderJoined(0, 2, MARKUP, 0), *samples(1, motion=lambda _: place), *head]
    make_take(folder / "a.take", [[front] * 30, [side] * 30], sorted(entries, key=lambda entry: entry.t_ns))
    (folder / "a.mp4").touch()
    camera, views = small_camera(), walk(12)
    service = start("serve", "--camera", "none")
    page = launch()(service.dashboard_url, **LAPTOP)
    edit(page, "a.mp4")

    def assert_ball_is_seen_from(view):
        assert centre_of(picture(page), MAGENTA) == pytest.approx(camera.project(place, view)[0], abs=1.5)

    open_group(page, "Content")
    page.get_by_label("Headset", exact=True).select_option(label=f"Only {MARKUP}")
    assert centre_of(picture(page), MAGENTA) is None
    page.get_by_label("Headset", exact=True).select_option(label="All headsets")
    assert_ball_is_seen_from(front)
    page.get_by_label("Headset", exact=True).select_option(label="Only glasses")
    assert_ball_is_seen_from(front)

    plain = picture(page)
    open_group(page, "Shape and size")
    page.get_by_label("Inset", exact=True).select_option("bottom-left")
    page.get_by_label("Inset’s width").fill("0.25")
    rows, columns = np.nonzero(cv2.absdiff(picture(page), plain).max(axis=2) > 60)
    assert columns.min() < 20 and rows.max() > 340 and np.ptp(columns) == pytest.approx(0.25 * 640, abs=5)
    page.get_by_role("button", name="Reset the shape and size").click()

    open_group(page, "Camera and delay")
    page.get_by_label("Camera", exact=True).select_option("2")
    assert_ball_is_seen_from(side)
    choose(page, "Choose a clip", camera.film(tmp_path / "DSC 1.avi", views))
    refusal = re.compile(r"^\s*DSC 1.avi: cannot be synced.*It starts at", re.DOTALL)
    expect(page.locator("#cover.warn")).to_contain_text(refusal, timeout=180_000)
    camera.write_lens(tmp_path / "lens.yml")
    choose(page, "Choose a lens file", tmp_path / "lens.yml")
    type_into(page, "It starts at", "0.21")
    assert_ball_is_seen_from(views[0])
    expect(page.locator("#result-facts")).to_contain_text("0.4 s")
    for _ in range(5):
        page.get_by_role("button", name="Next frame").click()
    assert_ball_is_seen_from(views[5])
    open_group(page, "Trim")
    page.get_by_role("button", name="Start here").click()
    page.get_by_role("button", name="Render", exact=True).click()
    expect(page.locator("#renders")).to_contain_text("a-render.mp4 is ready", timeout=180_000)
    frames = frames_of(folder / "a-render.mp4")
    assert len(frames) == 7 and misses(frames, [place] * 7, views[5:]).max() < 1.5
    service.assert_no_crash()
