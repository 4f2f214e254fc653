"""The phone page's microphone, in real Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import LIKE_SAFARI, write_wav, write_y4m
from support.service import wait_until
from support.video import sound_of

pytestmark = pytest.mark.realtime

# This lists each stream in `streams`, and fails a request for sound while `failure` names an error.
MICROPHONE = """
    const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    window.streams = [];
    navigator.mediaDevices.getUserMedia = async (wanted) => {
        if (wanted.audio && window.failure) throw new DOMException("", failure);
        streams.push(await getUserMedia(wanted));
        return streams.at(-1);
    };"""
# While `busy` is set, the page has time for only a few tasks a second, as on an overloaded phone.
CAN_BE_BUSY = """
    const channel = new MessageChannel();
    channel.port1.onmessage = () => {
        for (const end = performance.now() + 40; performance.now() < end; );
        if (window.busy) channel.port2.postMessage(0);
    };
    window.beBusy = () => ((window.busy = true), channel.port2.postMessage(0));"""
LIST_CONTEXTS = """
    window.contexts = [];
    AudioContext = class extends AudioContext { constructor() { super(); contexts.push(this); } };"""
# This interrupts the sound as an iPhone does for a call. Only a new context, made in a tap, works afterwards.
INTERRUPT_FOR_GOOD = """async () => {
    const context = contexts.at(-1);
    context.resume = () => new Promise(() => {});
    await context.suspend();
    Object.defineProperty(context, "state", { value: "interrupted" });
}"""


@pytest.fixture
def open_phone(launch, tmp_path):
    """Opens the phone page with a steady tone for its microphone, and starts the camera."""

    def open_phone(service, script):
        tone = write_wav(tmp_path / "tone.wav", 0.5 * np.sin(np.arange(48_000) * 2 * np.pi / 48))
        clip = write_y4m(tmp_path / "grey.y4m", [np.full((180, 320, 3), 90, np.uint8)] * 30)
        page = launch(clip, tone)(service.phone_url, script)
        page.get_by_role("button", name="Start camera").click()
        service.status_when(lambda status: status["camera"]["has_picture"])
        return page

    return open_phone


def record(service, seconds):
    service.api("record/start", "POST")
    service.wait_for_recording(seconds)
    return service.api("record/stop", "POST")


@pytest.mark.parametrize(
    "script", ["", pytest.param(LIKE_SAFARI, marks=pytest.mark.slow)], ids=["chrome", "like-safari"]
)
def test_a_refused_or_lost_microphone_is_announced_until_it_is_back(start, open_phone, tmp_path, script):
    service = start("serve")
    page = open_phone(service, f"{script}{MICROPHONE}{LIST_CONTEXTS} window.failure = 'NotAllowedError';")
    notice = page.get_by_role("button", name="No sound")
    expect(page.get_by_role("status")).to_contain_text("microphone")
    if not script:
        page.wait_for_timeout(4500)  # longer than a passing hint lasts
    expect(notice).to_contain_text("not allowed", timeout=1000)
    service.status_when(lambda status: any("microphone is not allowed" in text for text in status["warnings"]))
    page.screenshot(path=tmp_path / "refused.png")
    page.evaluate("window.failure = null; document.getElementById('silence').click()")
    expect(notice).to_be_hidden()

    page.evaluate("window.failure = 'NotReadableError'; streams.at(-1).getAudioTracks()[0].stop()")
    expect(notice).to_contain_text("does not work")
    service.expect("microphone does not work")
    page.evaluate("window.failure = null")
    expect(notice).to_be_hidden()
    if script:
        page.evaluate("contexts.at(-1).suspend()")
        wait_until(lambda: page.evaluate("contexts.at(-1).state") == "running")
        page.evaluate(INTERRUPT_FOR_GOOD)
        expect(notice).to_contain_text("interrupted")
        service.expect("another app interrupted it")
        notice.click()
        expect(notice).to_be_hidden()
    sound = sound_of(tmp_path / "recordings" / record(service, 1)["name"])
    assert np.mean(np.abs(sound) > 0.1) > 0.5
    assert page.evaluate("streams.flatMap((each) => each.getVideoTracks()).map((each) => each.readyState)") == ["live"]


@pytest.mark.slow
def test_sound_does_not_fall_behind_on_a_busy_page(start, open_phone):
    service = start("serve")
    page = open_phone(service, CAN_BE_BUSY)
    page.evaluate("""async () => {
        const { Link } = await import("/static/phone/link.js"), send = Link.prototype.send;
        window.sentMs = 0;
        Link.prototype.send = function (header, payload) {
            if (header.kind === "audio") window.sentMs += (payload.length * 500) / header.rate;
            send.call(this, header, payload);
        };
    }""")
    service.api("record/start", "POST")
    wait_until(lambda: page.evaluate("sentMs"))
    share = page.evaluate("""async () => {
        const [before, began] = [sentMs, performance.now()];
        beBusy();
        await new Promise((resolve) => setTimeout(resolve, 3000));
        window.busy = false;
        return (sentMs - before) / (performance.now() - began);
    }""")
    print(f"{share:.0%} of the sound was sent while the page was busy")
    assert share > 0.7
