"""The dashboard and the clean feed, driven by clicks."""

import re

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import write_y4m
from support.footage import floor_picture, small_camera, view_from
from support.gltf import Gltf
from support.service import wait_until
from support.video import centre_of, ffmpeg, frames_of
from support.wire import Glasses, rpc

LAPTOP = {"viewport": {"width": 1280, "height": 800}}
SCENE = '[object.Ball]\nmodel = "sphere"\nscale = 0.1\ncolor = "#f0f"\nunlit = true'
VIEW, MAGENTA = view_from((0, 0.9, 1.1)), (255, 0, 255)
MARKUP = "<img src=x onerror=alert(1)>[red]"


@pytest.fixture
def clip(tmp_path):
    return write_y4m(tmp_path / "still.y4m", [small_camera().shoot(VIEW, floor_picture())] * 30)


def screenshot_of(element):
    return cv2.imdecode(np.frombuffer(element.screenshot(), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


@pytest.mark.realtime
def test_clicks_lead_from_pairing_to_a_downloaded_recording(start, write, launch, clip, tmp_path):
    lens = small_camera().write_lens(tmp_path / "lens.yml")
    gltf = Gltf()
    gltf.clip(MARKUP, gltf.square(), "translation", [0, 1], [(0, 0, 0), (0, 1, 0)])
    gltf.write(tmp_path / "sign.gltf")
    scene = write("scene.toml", f'{SCENE}\n[object.Sign]\nmodel = "sign.gltf"\nheight = 0.3')
    service = start("serve", "--scene", scene, "--lens", lens)
    open_page = launch(clip)
    dashboard = open_page(service.dashboard_url, **LAPTOP)
    dashboard.get_by_role("heading", name="Objects").click()
    expect(dashboard.locator("#models")).to_be_hidden()
    dashboard.get_by_text("Models (1)").click()
    expect(dashboard.locator("#models")).to_have_text(f"Sign sign.gltf 30 cm high, 30 wide, 0 deep · clips: {MARKUP}")
    checklist = dashboard.locator("#checklist")
    expect(checklist).to_contain_text("No phone yet")
    expect(dashboard.get_by_role("button", name="Record")).to_be_disabled()

    scanned = wait_until(
        lambda: cv2.QRCodeDetectorAruco().detectAndDecode(screenshot_of(dashboard.locator("#qr")).copy())[0]
    )
    assert scanned == service.phone_url
    first = open_page(scanned)
    expect(checklist).to_contain_text("has not started")
    first.get_by_role("button", name="Start camera").click()
    expect(checklist).to_contain_text("The camera stands still, and is located")

    second = open_page(scanned)
    second.get_by_role("button", name="Start camera").click()
    expect(second.get_by_role("status")).to_contain_text("Approve this phone")
    dashboard.get_by_role("button", name="Approve").click()
    expect(first.get_by_role("alert")).to_contain_text("taken over")
    expect(second.locator("#screen")).to_have_class("screen live")

    Glasses(service.sharing_port).keep_sending({"Ball": [(0, 0.1, 0)]})
    expect(checklist).to_contain_text("Connected, but not aligned")
    dashboard.get_by_role("button", name="Nudge").click()
    dashboard.get_by_label("Size of a nudge").select_option("10")
    dashboard.get_by_role("button", name="Right").click()
    expect(dashboard.locator("#nudges")).to_contain_text("Saved: x 10, y 0, z 0 cm")
    expect(checklist).to_contain_text("Placed by eye, with nudges only")
    for screen in (dashboard.locator("#screen"), second.locator("#screen")):
        wait_until(lambda screen=screen: centre_of(screenshot_of(screen), MAGENTA) is not None)

    dashboard.get_by_role("button", name="Record").click()
    expect(dashboard.locator("#timer")).not_to_have_text("● 0:00")
    dashboard.get_by_role("button", name="Hide", exact=True).click()
    dashboard.get_by_role("button", name="Picture").click()
    dashboard.get_by_role("button", name="Hide anchor").click()
    expect(dashboard.get_by_role("button", name="Hide anchor")).to_have_attribute("aria-pressed", "true")
    expect(dashboard.get_by_role("button", name="Show")).to_be_visible()
    dashboard.wait_for_timeout(500)
    dashboard.get_by_role("button", name="Stop").click()
    with dashboard.expect_download() as download:
        dashboard.get_by_role("link", name="Download").click()
    frames = frames_of(download.value.path())
    assert download.value.suggested_filename.endswith(".mp4")
    assert centre_of(frames[0], MAGENTA) == pytest.approx(small_camera().project((0.1, 0.1, 0), VIEW)[0], abs=1)
    assert centre_of(frames[-1], MAGENTA) is None

    dashboard.get_by_role("button", name="Play").click()
    wait_until(lambda: dashboard.evaluate("document.querySelector('#player video').currentTime") > 0.2)


@pytest.mark.realtime
def test_names_from_the_network_stay_text_and_fit_a_phones_screen(start, launch):
    service = start("serve", "--camera", "none")
    glasses = Glasses(service.sharing_port)
    glasses.send(1100, rpc(glasses.create(MARKUP + "W" * 200), MARKUP), "Everyone")
    glasses.until(1101)  # its own RPC
    glasses.keep_sending({"Head": [(0, 0, 0)]})
    dashboard = launch()(service.dashboard_url, viewport={"width": 360, "height": 740})
    expect(dashboard.locator("#objects")).to_contain_text(f"RPCs: {MARKUP}")
    expect(dashboard.locator("#checklist")).to_contain_text(f"No model for {MARKUP}")
    assert dashboard.locator("img[src=x]").count() == 0
    assert dashboard.evaluate("document.documentElement.scrollWidth") <= 360
    assert MARKUP in service.output

    dashboard.get_by_role("heading", name="Objects").click()
    dashboard.once("dialog", lambda prompt: prompt.accept("Explode"))
    dashboard.locator("#objects").get_by_role("button", name="RPC").first.click()
    assert glasses.until(1101).endswith(b"Explode")

    dashboard.get_by_role("heading", name="Headsets").click()
    dashboard.get_by_role("button", name="Lock out new ones").click()
    service.status_when(lambda status: status["locked"])
    service.end()
    expect(dashboard.get_by_role("alert")).to_contain_text("not running")


@pytest.mark.realtime
def test_the_clean_feed_shows_the_picture_alone_or_a_holding_card(start, launch, clip):
    service = start("serve")
    open_page = launch(clip)
    feed = open_page(service.dashboard_url + "feed", viewport={"width": 640, "height": 360})
    card = feed.get_by_text("We will be right back")
    expect(card).to_be_visible()
    phone = open_page(service.phone_url)
    phone.get_by_role("button", name="Start camera").click()
    expect(card).to_be_hidden()
    assert cv2.absdiff(screenshot_of(feed).copy(), small_camera().shoot(VIEW, floor_picture())).mean() < 3
    phone.close()
    expect(card).to_be_visible()
    feed.add_init_script("window.locks = []; navigator.wakeLock.request = async (type) => locks.push(type)")
    feed.reload()
    assert feed.evaluate("locks") == ["screen"]
    feed.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # a hidden page loses its lock
    assert feed.evaluate("locks") == ["screen"] * 2


def test_the_dashboard_works_over_the_network_with_its_token(start, launch):
    service = start("serve", "--dashboard-token", "open sesame; é")
    dashboard = launch()(service.expect(r"another device: (\S+)")[1])
    expect(dashboard.locator("#checklist")).to_contain_text("No phone yet")


@pytest.mark.slow
def test_a_truncated_model_and_a_write_that_fails_are_shown(start, write, launch, clip, tmp_path):
    ffmpeg("-stream_loop", 600, "-i", clip, "-vf", "noise=alls=20:allf=t", "-t", 60, "-q:v", 8, tmp_path / "noisy.avi")
    gltf = Gltf()
    gltf.square()
    gltf.write(tmp_path / "Ball.gltf")
    whole = (tmp_path / "Ball.gltf").read_bytes()
    write("Ball.gltf", whole[: len(whole) // 2])
    write("scene.toml", "[headset]\nposition = [0, 0, 0]")
    service = start("serve", "--camera", "noisy.avi", "--scene", "scene.toml", prefix=["prlimit", "--fsize=900000"])
    Glasses(service.sharing_port).keep_sending({"Ball": [(0, 0.1, 0)]})
    dashboard = launch()(service.dashboard_url, **LAPTOP)
    expect(dashboard.locator("#checklist .todo", has_text="The model of Ball")).to_contain_text("Ball.gltf")
    write("Ball.gltf", whole)
    expect(dashboard.locator("#checklist")).to_contain_text("Every object has a model")

    dashboard.get_by_role("button", name="Record").click()
    expect(dashboard.locator("#outcome")).to_contain_text(re.compile(r"mp4 failed at .*cannot be written"))
