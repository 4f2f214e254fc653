"""What the dashboard shows and sends in each state of the service. The test plays the relay and the studio."""

import re
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.signal import chirp

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc import commands, events
from support.browser import chromium_arguments
from support.phone import Phone
from support.service import wait_until
from support.stub_service import StubService, camera, headset, shared_object

SCREENS = [(1366, 650), (390, 844), (844, 390)]
# The page ignores a second press by this clock, so a test that sets it does not depend on the machine's speed.
OWN_CLOCK = "window.nowMs = 0; performance.now = () => nowMs"


@pytest.fixture(scope="module")
def browser(playwright, chromium_path):
    with playwright.chromium.launch(executable_path=chromium_path, args=chromium_arguments()) as browser:
        yield browser


@pytest.fixture
def open_dashboard(browser, tmp_path):
    errors = []

    def open_dashboard(*sources, script=""):
        service = stack.enter_context(closing(StubService(tmp_path, sources or ("0",))))
        page = stack.enter_context(browser.new_page(viewport={"width": 1366, "height": 650}))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.add_init_script(script)
        page.goto(service.dashboard_url)
        expect(page.locator("#disk")).to_contain_text("left")
        return service, page

    with ExitStack() as stack:
        yield open_dashboard
    assert not errors


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def unfold(page, name):
    page.get_by_role("heading", name=name).click()


def scroll_down(page):
    page.evaluate("document.querySelector('.column').style.minHeight = '3000px'; scrollTo(0, 2000)")


def test_the_picture_stays_in_view_with_the_checklist_record_and_the_nudge_buttons(open_dashboard):
    service, page = open_dashboard()
    service.set_relay(headsets=(headset(),), objects=(shared_object("Ball"),))
    expect(button(page, "Nudge ▾")).to_be_visible()
    expect(page.locator("#checklist")).to_be_in_viewport(ratio=1)
    assert page.get_by_role("button").count() <= 5
    assert page.locator("#screen").bounding_box()["height"] > 450
    button(page, "Nudge ▾").click()
    for width, height in SCREENS:
        page.set_viewport_size({"width": width, "height": height})
        for part in ("#screen", "#nudges", "#record", "#disk"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_service_that_is_gone_leaves_a_notice_in_view_and_nothing_that_it_last_said(open_dashboard):
    service, page = open_dashboard()
    idle = service.status()
    button(page, "Record").click()
    expect(page.locator("#timer")).to_have_text("● 0:05")
    scroll_down(page)
    service.close()
    expect(page.locator("#offline")).to_contain_text(re.compile("not running.*It was recording take.mp4"))
    expect(page.locator("#offline")).to_be_in_viewport(ratio=1)
    expect(page.locator("#timer:visible, #disk:visible, .step:visible, .tag:visible")).to_have_count(0)
    expect(button(page, "Record")).to_be_disabled()

    page.route("**/api/status", lambda route: route.fulfill(json=idle | {"run": "the next"}))
    expect(page.locator("#outcome")).to_contain_text("restarted while it recorded take.mp4")
    expect(page.locator("#checklist")).to_be_visible()


@pytest.mark.slow
def test_a_studio_that_hangs_leaves_no_timer_until_it_is_back(open_dashboard):
    service, page = open_dashboard()
    service.call("record/start")
    service.is_studio_hung = True
    expect(page.locator("#offline")).to_contain_text("studio process does not answer")
    expect(page.locator("#timer:visible, .step:visible")).to_have_count(0)
    service.is_studio_hung = False
    expect(button(page, "Stop")).to_be_enabled()
    expect(page.locator("#checklist")).to_be_visible()


def test_a_failed_or_short_recording_is_shown_in_view_until_it_is_closed(open_dashboard):
    service, page = open_dashboard()
    banner, path = page.locator("#outcome"), service.folder / "take.mp4"
    service.call("record/start")
    scroll_down(page)
    service.set_studio(recording=None)
    service.send(events.RecordingFailed(f"{path} cannot be written: the disk is full."))
    expect(banner).to_contain_text("take.mp4 failed at 0:05. take.mp4 cannot be written: the disk is full.")
    expect(banner).to_be_in_viewport(ratio=1)
    service.send(Recorded(path, 150, 5.0))
    expect(page.locator("#toast")).to_contain_text("Saved take.mp4, 0:05.")
    button(banner, "Close").click()
    expect(banner).to_be_hidden()

    service.call("record/start")
    service.send(events.Notice(f"The last 6 s of {path} never came from the camera."))
    expect(page.locator("#take-warning")).to_have_text(re.compile("^During this take: The last 6 s of take.mp4"))
    expect(page.locator("#take-warning")).to_be_in_viewport(ratio=1)
    service.call("record/stop")
    expect(banner).to_contain_text("Saved take.mp4, 0:05, with a warning: The last 6 s of take.mp4 never came")
    expect(page.locator("#take-warning")).to_be_hidden()
    service.call("record/start")
    service.set_studio(cameras=(camera(has_picture=False),))
    expect(page.locator("#take-warning")).to_have_text("The camera on air sends no picture. The take goes on.")
    expect(banner).to_be_hidden()


def test_a_second_press_of_record_or_stop_does_nothing_and_the_key_works_unless_one_types(open_dashboard):
    service, page = open_dashboard(script=OWN_CLOCK)
    record = page.locator("#record")
    for label in ("Stop", "Record"):
        page.evaluate("nowMs += 5000")
        record.dblclick()
        expect(record).to_have_text(label)
        page.evaluate("nowMs += 400")  # a slow double tap, whose second half meets the changed button
        record.click()
    page.evaluate("nowMs += 5000")
    unfold(page, "Cameras")
    page.get_by_role("textbox", name="Delay").press("r")
    page.get_by_role("textbox", name="Delay").fill("7")
    page.get_by_role("textbox", name="Delay").blur()
    wait_until(lambda: service.sent(commands.SetDelay))
    page.keyboard.press("r")
    expect(record).to_have_text("Stop")
    kinds = [type(command).__name__ for command in service.commands]
    assert kinds == ["StartRecording", "StopRecording", "SetDelay", "StartRecording"]


@pytest.mark.slow
def test_a_press_just_after_something_else_ended_the_take_or_a_held_enter_starts_none(open_dashboard):
    service, page = open_dashboard(script=OWN_CLOCK)
    record = page.locator("#record")
    record.focus()
    page.keyboard.down("Enter")
    expect(record).to_have_text("Stop")
    page.evaluate("nowMs += 5000")
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert service.call("record/stop").status == 200
    expect(record).to_have_text("Record")
    page.keyboard.press("r")
    record.click(force=True)
    page.evaluate("nowMs += 5000")
    expect(record).to_be_enabled()
    assert [type(command).__name__ for command in service.commands] == ["StartRecording", "StopRecording"]


def test_a_list_with_two_equal_lines_does_not_grow(open_dashboard):
    _, page = open_dashboard()
    rows = page.evaluate("""async () => {
        const { showList } = await import("/static/dom.js"), list = document.createElement("ul");
        const options = { template: "line", keyOf: String, fill: (part, text) => (part().textContent = text) };
        for (let update = 0; update < 3; update++) showList(list, ["a", "b", "a"], options);
        return [...list.children].map((row) => row.textContent);
    }""")
    assert rows == ["a", "b", "a"]


def test_the_delay_field_sends_only_what_was_meant_and_the_tools_answers_stay(open_dashboard):
    service, page = open_dashboard()
    service.set_studio(cameras=(camera(delay_ms=80.0),))
    unfold(page, "Cameras")
    field, cameras = page.get_by_role("textbox", name="Delay"), page.locator("#cameras")
    expect(field).to_have_value("80")
    for typed in ("", "5000", "1,500", "soon"):
        field.fill(typed)
        field.press("Enter")
        expect(cameras.get_by_role("alert")).to_contain_text("stays at 80 ms. Type a number from -2000 to 2000")
        expect(field).to_have_value("80")
    field.fill(" 62,5 ms")
    field.press("Enter")
    assert wait_until(lambda: service.commands) == [commands.SetDelay(1, 62_500_000)]

    button(page, "Measure delay").click()
    expect(cameras.get_by_role("alert")).to_contain_text("No glasses are connected")
    service.results[commands.SaveMap] = events.MapSaved(service.folder / "marker-map.toml", 9)
    button(page, "Save marker map").click()
    wait_until(lambda: service.sent(commands.SaveMap))
    page.reload()
    expect(cameras).to_contain_text(f'--board "{service.folder / "marker-map.toml"}"')


def test_the_qr_code_stays_until_the_last_phone_and_a_third_replaces_the_one_that_is_chosen(open_dashboard):
    service, page = open_dashboard("phone", "phone")
    first, second, third = (Phone(service, f"the-{name}-phone") for name in ("first", "second", "third"))
    service.set_studio(cameras=(camera(1), camera(2, has_picture=False)))
    first.send()
    expect(page.locator("#phone-facts")).to_have_text("1 of 2 are sending")
    expect(page.locator("#qr")).to_be_visible()
    service.set_studio(cameras=(camera(1), camera(2)))
    second.send()
    expect(page.locator("#qr")).to_be_hidden()

    choices = page.locator("#waiting").get_by_role("button")
    wait_until(lambda: third.send()["standing"] == "waiting" and choices.count())
    assert [", on air" in text for text in choices.all_inner_texts()] == [True, False, False]
    third.send()
    choices.filter(has_text="Replace camera 2").click()
    wait_until(lambda: third.send()["standing"] == "paired")
    assert [phone.send()["standing"] for phone in (first, second)] == ["paired", "replaced"]


def test_headsets_are_chosen_dismissed_and_locked_out(open_dashboard):
    service, page = open_dashboard()
    choice = page.get_by_label("Whose content is on air")
    unfold(page, "Headsets")
    service.set_relay(headsets=(headset("left"),))
    expect(page.locator("#headsets")).to_contain_text("left")
    expect(choice).to_be_hidden()
    button(page, "Lock out new ones").dblclick()
    service.set_relay(headsets=(headset("left"), headset("right #2", link="not responding")), locked=True)
    expect(button(page, "Let new ones in")).to_be_visible()
    choice.select_option("right #2")
    wait_until(lambda: service.sent(commands.SetProgramme))
    button(page, "Dismiss").click()
    wait_until(lambda: service.sent(commands.Dismiss))
    service.set_studio(headset="right #2")
    service.set_relay(headsets=(headset("left"),))
    expect(choice.locator(":checked")).to_have_text("Show only right #2, which has left")
    expect(page.locator("#nudge-toggle")).to_be_hidden()  # it would move a headset that is not in the picture
    expect(page.locator("#chosen-left")).to_be_in_viewport(ratio=1)
    button(page, "Show all headsets").click()
    wait_until(lambda: len(service.sent(commands.SetProgramme)) == 2)
    assert service.commands == [
        commands.SetLock(True),
        commands.SetProgramme(None, None, "right #2"),
        commands.Dismiss("right #2"),
        commands.SetProgramme(None, None, commands.ALL_HEADSETS),
    ]


def test_a_booth_that_runs_itself_has_a_sign(open_dashboard):
    service, page = open_dashboard()
    sign = page.locator("#booth-sign")
    expect(sign).to_be_hidden()
    assert service.call("booth", {"auto_takes": True}).status == 200
    expect(sign).to_contain_text("Takes start by themselves")
    watched = service.status() | {"viewers": 2}
    page.route("**/api/status", lambda route: route.fulfill(json=watched))
    expect(sign).to_contain_text("2 viewers watch and hear the feed")


def test_the_beep_is_two_sweeps(open_dashboard):
    _, page = open_dashboard()
    heard = np.array(
        page.evaluate("""async () => {
            const context = new OfflineAudioContext(1, 16000, 16000);
            (await import("/static/dashboard/sync.js")).scheduleBeep(context, 0);
            return [...(await context.startRendering()).getChannelData(0)].join();
        }""").split(","),
        float,
    )
    t = np.arange(6400) / 16000
    assert not heard[6400:9600].any()
    for sweep, (low, high) in ((heard[:6400], (1000, 3500)), (heard[9600:], (3500, 1000))):
        # The sweep may begin at any phase.
        parts = [sweep @ chirp(t, low, 0.4, high, phi=phi) / 3200 for phi in (0, 90)]
        assert np.hypot(*parts) > 0.95


@pytest.mark.slow
@pytest.mark.realtime
def test_a_take_with_no_camera_gets_a_flash_at_the_time_that_the_service_is_told(open_dashboard):
    service, page = open_dashboard("wearer")
    service.set_studio(cameras=(camera(has_picture=False),), is_camera_absent=True, programme=0)
    expect(page.locator("#camera-facts")).to_contain_text("There is no camera")
    expect(page.locator("#cuts:visible, #cameras-card:visible")).to_have_count(0)
    page.evaluate("""() => {
        const animate = Element.prototype.animate;
        window.animations = [];
        Element.prototype.animate = function (...values) {
            animations.push(animate.apply(this, values));
            return animations.at(-1);
        };
    }""")
    button(page, "Record").click()
    (mark,) = wait_until(lambda: service.sent(commands.MarkSync))
    marked_ms = (mark.t_ns - time.perf_counter_ns() + time.time_ns()) / 1e6
    service.set_studio(recording=replace(service.studio.recording, needs_sync_mark=False))
    spans = page.evaluate("""animations.map(({ effect, startTime }) => [
        getComputedStyle(effect.target).backgroundColor, performance.timeOrigin + startTime, effect.getTiming().duration
    ])""")
    assert [colour for colour, _, _ in spans] == ["rgb(255, 255, 255)", "rgb(255, 255, 255)", "rgb(0, 0, 0)"]
    assert [at_ms - marked_ms for _, at_ms, _ in spans] == pytest.approx([0, 600, -300], abs=33)  # one frame
    assert [length_ms for _, _, length_ms in spans] == pytest.approx([400, 400, 1600])
    expect(page.locator("#flash")).to_be_hidden()
    expect(page.locator("#sync")).to_contain_text("It has a mark")
