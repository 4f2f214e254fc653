"""The phone page's screens in real Chromium, with a laptop that is only a script inside the page."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from nreal_observer.bridge.web.replies import STATIC

# It answers each ping with `laptop`, unless `isCut` is set. `pings` lists them.
LAPTOP = """
    window.laptop = { run: "a", standing: "paired", ready: true, camera: 2, is_on_air: true, size: [160, 90] };
    window.pings = [];
    WebSocket = class {
        static OPEN = 1;
        readyState = 1;
        bufferedAmount = 0;
        constructor() { setTimeout(() => this.onopen?.()); }
        close() {}
        send(bytes) {
            const size = new DataView(bytes.buffer).getUint32(0, true);
            const header = JSON.parse(new TextDecoder().decode(bytes.slice(8, 8 + size)));
            if (window.isCut) return;
            if (header.kind === "ping") pings.push(header);
            const reply = { ...laptop, ping: header.sent_ms ?? null, now_ms: performance.now(), ack: 1e9 };
            setTimeout(() => this.onmessage?.({ data: JSON.stringify(reply) }));
        }
    };
    window.beginTake = (id) => (laptop.recording = { id, from_ms: performance.now() - 5000 });"""
REFUSES = """
    const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = (wanted) =>
        wanted[window.refused] ? Promise.reject(new DOMException("", "NotAllowedError")) : getUserMedia(wanted);"""
SIZES = [(802, 293), (750, 340), (844, 390), (390, 844), (320, 568)]
# Lists what is shown but is cut off by the screen, by its own box, or by something that covers it.
CUT_OFF = """(selector) => [...document.querySelectorAll(selector)].filter((node) => {
    const { left, top, right, bottom, width } = node.getBoundingClientRect();
    const isOnTop = (y) => node.contains(document.elementFromPoint((left + right) / 2, y));
    const fits = left >= 0 && right <= innerWidth && node.scrollHeight <= node.clientHeight + 2;
    return width && !(fits && isOnTop(top + 2) && isOnTop(bottom - 2));
}).map((node) => node.id || node.tagName)"""


@pytest.fixture
def phone(launch):
    """The phone page. Its `starts` lists the requests to record, which are answered when the test says so."""
    starts = []

    def answer(route):
        path = urlsplit(route.request.url).path
        if path == "/phone/record/start":
            starts.append(route)
        elif path == "/phone" or path.startswith("/static/"):
            route.fulfill(path=STATIC / ("phone.html" if path == "/phone" else path.removeprefix("/static/")))
        else:
            route.abort()

    page = launch()("https://127.0.0.1/phone?token=t", LAPTOP + REFUSES, answer)
    page.starts = starts
    return page


def check_every_size(page, selector):
    for width, height in SIZES:
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate(CUT_OFF, selector) == [], (width, height)


def contrast_of(locator):
    """WCAG 2's contrast ratio between an element's text and its own background, which must be opaque."""

    def luminance(name):
        colour = locator.evaluate("(node, name) => getComputedStyle(node)[name]", name)
        levels = [int(level) / 255 for level in re.fullmatch(r"rgb\((\d+), (\d+), (\d+)\)", colour).groups()]
        red, green, blue = (one / 12.92 if one <= 0.04045 else ((one + 0.055) / 1.055) ** 2.4 for one in levels)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue

    dark, light = sorted(map(luminance, ("color", "backgroundColor")))
    return (light + 0.05) / (dark + 0.05)


def test_everything_can_be_read_on_small_screens_and_no_hint_hides_the_tally(phone):
    start, tally, timer = phone.locator("#start"), phone.locator("#tally"), phone.get_by_role("timer")
    check_every_size(phone, "#welcome > *")
    phone.evaluate("window.refused = 'video'")
    start.click()
    expect(phone.get_by_role("alert")).to_contain_text("Allow the camera")
    check_every_size(phone, "#welcome > *")

    phone.evaluate("window.refused = 'audio'; laptop.hint = 'Point at the anchor'; beginTake(1)")
    start.click()
    expect(tally).to_have_text("Camera 2: ON AIR")
    on_air = tally.evaluate("(node) => getComputedStyle(node).backgroundColor")
    assert min(contrast_of(timer), contrast_of(tally)) >= 4.5
    outcome = {"number": 1, "state": "saved", "seconds": 70, "ended_by": "laptop", "gaps_s": 11, "unsent_s": 10}
    phone.evaluate("(outcome) => Object.assign(laptop, { is_on_air: false, last_recording: outcome })", outcome)
    expect(tally).to_have_text("Camera 2: off air")
    expect(tally).not_to_have_css("background-color", on_air)
    expect(phone.get_by_role("status")).to_contain_text(re.compile("are lost.*Point at the anchor.*No sound", re.S))
    assert contrast_of(tally) >= 4.5
    check_every_size(phone, "#tally, #timer, #result, #advice, #silence, footer button")
    phone.get_by_role("button", name="Dismiss").click()
    expect(phone.locator("#result")).to_be_hidden()


def test_a_double_tap_acts_once_and_the_timer_and_stop_work_with_no_connection(phone):
    button, timer, status = phone.locator("#record"), phone.get_by_role("timer"), phone.get_by_role("status")
    # It taps as soon as the button has changed, which is when a second tap does the most harm.
    tap_at_next_change = """() => {
        const button = document.getElementById("record"), label = button.ariaLabel;
        const tap = () => (observer.disconnect(), button.click());
        const observer = new MutationObserver(() => button.ariaLabel === label || tap());
        observer.observe(button, { attributes: true });
    }"""
    phone.locator("#start").click()
    button.dblclick()
    expect(status).to_contain_text("Starting the recording")
    phone.evaluate(tap_at_next_change)
    phone.evaluate("beginTake(1)")
    phone.starts[0].fulfill(json={})
    expect(button).to_have_accessible_name("Stop")
    expect(timer).to_contain_text("●")

    phone.evaluate("window.isCut = true")
    expect(status).to_contain_text("Keep filming")
    expect(phone.locator("#tally")).to_have_text("Camera 2")  # it cannot know whether it is still on air
    expect(timer).not_to_have_text(timer.text_content())
    button.click()
    tapped_ms = phone.evaluate("performance.now()")
    expect(status).to_contain_text("Keep this page open")
    phone.evaluate("window.isCut = false")
    expect(status).to_contain_text("Finishing")
    stop = phone.evaluate("pings.at(-1).stop")
    assert stop["take"] == 1 and stop["at_ms"] < tapped_ms + 100

    phone.evaluate(tap_at_next_change)
    phone.evaluate("laptop.recording = null")
    expect(timer).to_be_hidden()
    expect(button).to_be_enabled()
    assert len(phone.starts) == 1
