"""The feed page on another device, and the pages that say why a link does not work."""

from contextlib import ExitStack, closing

import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import number_of
from support.programme import FPS, TONE_HZ, Programme
from support.service import wait_until
from support.video import ffmpeg
from support.viewer import Viewer
from support.web_server import web_server

LAPTOP = {"viewport": {"width": 640, "height": 360}}
UPRIGHT_PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
TOP_ROWS = """() => {
    const video = document.querySelector("video");
    const context = new OffscreenCanvas(160, 8).getContext("2d");
    context.drawImage(video, 0, 0, 160, (160 * video.videoHeight) / (video.videoWidth || 1));
    return [...context.getImageData(0, 0, 160, 8).data];
}"""
# It listens to what the element gives the loudspeaker, so a muted one is silent here too.
LISTEN = """() => {
    const context = new AudioContext({ sampleRate: 48000 });
    window.analyser = new AnalyserNode(context, { fftSize: 2048, smoothingTimeConstant: 0 });
    context.createMediaElementSource(document.querySelector("video")).connect(analyser).connect(context.destination);
}"""
LOUDEST_HZ = """() => {
    const levels = new Float32Array(1024);
    analyser.getFloatFrequencyData(levels);
    return Math.max(...levels) > -50 ? (levels.indexOf(Math.max(...levels)) * 48000) / 2048 : null;
}"""


def shown_number(page):
    return number_of(np.reshape(page.evaluate(TOP_ROWS), (8, 160, 4))[..., :3])


def wait_for_live_picture(page, programme):
    """Waits until the page shows a picture that did not exist yet, and less than a second after it was made."""
    since = programme.number
    wait_until(lambda: max(since, programme.number - FPS) < shown_number(page) <= programme.number, "a new picture")
    expect(page.get_by_text("We will be right back")).to_be_hidden()


@pytest.fixture
def programme():
    with closing(Programme()) as programme:
        yield programme


def test_a_viewer_sees_moving_pictures_and_hears_sound_after_a_tap(launch, programme, tmp_path):
    with web_server(tmp_path, programme) as programme.server:
        page = launch()(programme.server.links.viewer("127.0.0.1"))
        wait_for_live_picture(page, programme)
        assert page.evaluate("document.querySelector('video').muted")
        page.get_by_role("button", name="Tap for sound").tap()
        page.evaluate(LISTEN)
        wait_until(lambda: page.evaluate(LOUDEST_HZ) == TONE_HZ, "the tone")
        wait_for_live_picture(page, programme)
        page.get_by_role("button", name="Mute").tap()
        wait_until(lambda: page.evaluate(LOUDEST_HZ) is None, "silence")


def test_a_wrong_link_gives_a_readable_page_that_says_what_to_do(launch, tmp_path):
    advice = {
        "/phone?token=old": "Scan the QR code on the laptop again",
        "/feed?token=old": "Ask the person at the laptop for a new one",
        "/feed": "ask the person at the laptop for the viewers' link",
        "/": "To film, scan the QR code",
        "/?token=viewer": "The dashboard is on the laptop itself",
    }
    with web_server(tmp_path, dashboard_token=None) as server:
        page = launch()(server.url.replace("https:", "http:"), **UPRIGHT_PHONE)  # as when the address is typed
        expect(page.get_by_text(advice["/"])).to_be_visible()
        for path, text in advice.items():
            assert page.goto(server.url + path).status == 403
            expect(page.get_by_text(text)).to_be_in_viewport(ratio=1)
            assert page.get_by_text(text).evaluate("node => parseFloat(getComputedStyle(node).fontSize)") >= 16
            assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [390, 390]
            assert "--" not in page.inner_text("body")


def test_a_second_double_click_leaves_full_screen_and_the_laptops_page_has_no_sound(launch, programme, tmp_path):
    with web_server(tmp_path, programme) as programme.server:
        page = launch()(programme.server.links.dashboard + "feed", **LAPTOP)
        for is_full in (True, False):
            page.locator("#screen").dblclick()
            wait_until(lambda: page.evaluate("Boolean(document.fullscreenElement)") == is_full)  # noqa: B023
        assert page.evaluate("document.querySelector('main > video').src") == ""


@pytest.mark.slow
def test_the_page_outlasts_a_full_house_a_new_size_a_pause_a_stall_and_a_restart(launch, programme, tmp_path):
    with web_server(tmp_path, programme) as programme.server, ExitStack() as stack:
        links = programme.server.links
        others = [stack.enter_context(closing(Viewer(links.viewer("127.0.0.1")))) for _ in range(12)]
        page = launch()(links.viewer("127.0.0.1"))
        expect(page.get_by_text("12 devices are watching already")).to_be_in_viewport(ratio=1)
        others[0].close()
        wait_for_live_picture(page, programme)
        page.get_by_role("button", name="Tap for sound").tap()
        page.evaluate(LISTEN)

        programme.size = (180, 320)
        wait_until(lambda: page.evaluate("document.querySelector('video').videoHeight") == 320)
        wait_for_live_picture(page, programme)

        programme.is_paused = True
        expect(page.get_by_text("We will be right back")).to_be_visible()
        programme.is_paused = False
        wait_for_live_picture(page, programme)

        page.evaluate("() => { for (const end = performance.now() + 3000; performance.now() < end; ); }")
        wait_for_live_picture(page, programme)
    expect(page.get_by_text("We will be right back")).to_be_visible()
    with web_server(tmp_path, programme, links.web_port, viewer_token="new") as programme.server:
        expect(page.get_by_text("This link is wrong or out of date")).to_be_visible()
    with web_server(tmp_path, programme, links.web_port) as programme.server:
        wait_for_live_picture(page, programme)
        wait_until(lambda: page.evaluate(LOUDEST_HZ) == TONE_HZ, "the tone, with no new tap")


@pytest.mark.slow
def test_the_real_service_gives_a_cameras_picture_and_sound_also_after_its_studio_is_killed(start, launch, tmp_path):
    sources = ["-f", "lavfi", "-i", "testsrc2=320x180:15", "-f", "lavfi", "-i", f"sine={TONE_HZ}:sample_rate=48000"]
    ffmpeg(*sources, "-t", "150", "-preset", "ultrafast", "-pix_fmt", "yuv420p", tmp_path / "clip.mp4")
    service = start("serve", "--camera", tmp_path / "clip.mp4", "--viewer-token", "v")
    page = launch()(service.expect(r"Viewers: (\S+)")[1])
    page.get_by_role("button", name="Tap for sound").tap()
    page.evaluate(LISTEN)

    def check_picture_and_sound():
        expect(page.get_by_text("We will be right back")).to_be_hidden(timeout=90_000)
        first = page.evaluate(TOP_ROWS)
        wait_until(lambda: page.evaluate(TOP_ROWS) != first, "another picture")
        wait_until(lambda: page.evaluate(LOUDEST_HZ) == TONE_HZ, "the tone")

    check_picture_and_sound()
    studio = max(service.children(), key=lambda child: child.memory_info().rss)
    studio.suspend()  # a new studio can start before the page has noticed any gap
    expect(page.get_by_text("We will be right back")).to_be_visible()
    studio.kill()
    service.expect("The studio process ended unexpectedly")
    check_picture_and_sound()
    service.process.terminate()
    service.finish()
