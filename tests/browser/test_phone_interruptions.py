"""What the phone page says and keeps when a take is interrupted, in real Chromium against the real service."""

import re
import signal
import sys
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import LIKE_SAFARI, start_camera, write_y4m
from support.takes import log_of
from support.video import frames_of

pytestmark = [pytest.mark.realtime, pytest.mark.slow]

NO_SOCKET = "WebSocket = class extends WebSocket { constructor(url) { super(url.replace('socket', 'refused')); } };"
NOTE_TAPS = "addEventListener('click', () => (window.tappedAt = Date.now()), true);"


@pytest.fixture
def recording(launch, tmp_path):
    """Opens the phone page, taps Record, and returns the page once the take is a second long."""

    def recording(service, url=None, script=""):
        noise = np.random.default_rng(1).integers(0, 255, (30, 180, 320, 3), np.uint8)
        page = start_camera(launch(write_y4m(tmp_path / "noise.y4m", noise))(url or service.phone_url, script))
        page.locator("#record").click()
        service.wait_for_recording(1)
        return page

    return recording


def seconds_in(page, pattern):
    result = page.locator("#result")
    expect(result).to_contain_text(re.compile(pattern))
    return int(re.search(pattern, result.text_content())[1])


@pytest.mark.parametrize("token", ["same", "other"])
def test_a_killed_and_restarted_service_is_announced_with_what_was_lost(start, recording, token):
    first = start("serve", "--token", "same")
    page = recording(first)
    first.end()
    expect(page.get_by_role("status")).to_contain_text("if the laptop is still recording")
    again = start("serve", "--token", token, "--web-port", urlsplit(first.phone_url).port)
    words = re.compile(r"The laptop restarted\. The take ended at about 0:0\d\. The \d+ s filmed after that are lost")
    expect(page.get_by_role("status" if token == "same" else "alert")).to_contain_text(words)
    expect(page.get_by_role("timer")).to_be_hidden()
    if token == "same":
        again.status_when(lambda status: status["camera"]["has_picture"])
        expect(page.locator("#record")).to_be_enabled()


def test_ctrl_c_is_announced_with_the_take_that_it_saved(start, recording):
    service = start("serve")
    page = recording(service)
    service.signal_all(signal.SIGINT)
    service.finish()
    expect(page.locator("#result")).to_contain_text("The laptop ended the take. Saved on the laptop: 0:0")
    expect(page.locator("body")).to_have_class("offline")
    expect(page.locator("#advice")).to_contain_text("The laptop has stopped")
    expect(page.locator("#record")).to_be_disabled()


def test_stop_from_the_laptop_in_a_network_cut_is_announced_with_what_was_lost(start, recording, wifi):
    service = start("serve")
    proxy, url = wifi(service)
    page = recording(service, url)
    proxy.cut()
    cut_s = time.monotonic()
    time.sleep(3)
    lost_s = time.monotonic() - cut_s
    service.api("record/stop", "POST")
    proxy.mend()
    assert seconds_in(page, r"stopped on the laptop.* last (\d+) s did not reach") == pytest.approx(lost_s, abs=1.2)


@pytest.mark.parametrize(
    ("how", "script"), [("cut", ""), ("stall", ""), ("cut", NO_SOCKET)], ids=["cut", "stall", "posts"]
)
def test_stop_with_no_connection_ends_the_take_at_the_tap(start, recording, wifi, tmp_path, how, script):
    service = start("serve")
    proxy, url = wifi(service)
    page = recording(service, url, NOTE_TAPS + script)
    getattr(proxy, how)()
    time.sleep(1)
    page.locator("#record").click()
    tapped_s = page.evaluate("tappedAt") / 1000 - time.time() + time.perf_counter()
    time.sleep(2)
    proxy.mend()
    expect(page.locator("#result-text")).to_have_text(re.compile(r"^Saved on the laptop: 0:0\d\.$"))
    (path,) = (tmp_path / "recordings").glob("*.mp4")
    times_s = [t_ns / 1e9 for t_ns, *_ in log_of(path.with_suffix(".take"), "Frame")]
    ((began_ns,),) = log_of(path.with_suffix(".take"), "Began")
    print(f"the last frame is {(times_s[-1] - tapped_s) * 1000:.0f} ms after the tap")
    assert times_s[-1] == pytest.approx(tapped_s, abs=0.25)
    assert len(frames_of(path)) / 30 == pytest.approx(tapped_s - began_ns / 1e9, abs=0.25)


@pytest.mark.parametrize("script", ["", LIKE_SAFARI], ids=["chrome", "like-safari"])
def test_a_reload_in_mid_take_films_on_or_asks_for_a_tap(start, recording, script):
    service = start("serve")
    page = recording(service, script=script)
    page.context.grant_permissions(["camera", "microphone"])
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    if script:
        expect(page.locator("#missed")).to_contain_text("The laptop is still recording (0:0")
        time.sleep(2)
        page.get_by_role("button", name="Start camera again").click()
    expect(page.get_by_role("timer")).to_contain_text("●")
    service.wait_for_recording(service.api("status")["recording"]["seconds"] + 1)
    page.locator("#record").click()
    expect(page.locator("#result")).to_contain_text("Saved on the laptop")
    if script:
        assert seconds_in(page, r"(\d+) s of this phone's video are missing") >= 2


@pytest.mark.skipif(sys.platform == "win32", reason="it needs ulimit")
def test_a_write_that_fails_in_mid_take_is_shown_without_the_laptops_path(start, recording, tmp_path):
    service = start("serve", prefix=["sh", "-c", 'ulimit -f 6000; exec "$@"', "sh"])
    result = recording(service).locator("#result")
    expect(result).to_contain_text(
        re.compile(r"The take failed at 0:\d\d\. spectator-.*cannot be written"), timeout=90_000
    )
    assert "/" not in result.text_content()
