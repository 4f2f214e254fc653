"""Takes that lack a camera for some or all of their length, in real Chromium against the real service."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from support.browser import start_camera, write_y4m
from support.video import frames_of
from support.wire import Glasses

pytestmark = [pytest.mark.realtime, pytest.mark.slow]

LAPTOP = {"viewport": {"width": 1366, "height": 650}}


@pytest.fixture
def open_page(launch, tmp_path):
    return launch(write_y4m(tmp_path / "grey.y4m", [np.full((180, 320, 3), 90, np.uint8)] * 30))


@pytest.mark.parametrize("camera", ["none", "wearer"])
def test_the_r_key_records_the_wearers_view_and_no_cameras_tools_are_offered(start, open_page, camera):
    service = start("serve", "--camera", camera)
    Glasses(service.sharing_port).keep_sending({"Head": [(0, 0, 0)]})
    dashboard = open_page(service.dashboard_url, **LAPTOP)
    expect(dashboard.locator("#record")).to_be_enabled()
    expect(dashboard.locator("#cuts:visible, #cameras-card:visible")).to_have_count(0)
    if camera == "none":
        expect(dashboard.locator("#holding-text")).to_contain_text("when you record")
    dashboard.keyboard.press("r")
    expect(dashboard.locator("#sync")).to_contain_text("It has a mark")
    service.wait_for_recording(1)
    dashboard.keyboard.press("r")
    assert service.status_when(lambda status: status["last_recording"])["last_recording"]["state"] == "saved"


def test_a_phone_that_joins_a_take_with_no_camera_is_on_air_after_it(start, open_page):
    service = start("serve")
    Glasses(service.sharing_port).keep_sending({"Head": [(0, 0, 0)]})
    dashboard = open_page(service.dashboard_url, **LAPTOP)
    expect(dashboard.locator("#without-camera")).to_be_visible()
    dashboard.keyboard.press("r")
    expect(dashboard.locator("#toast")).to_contain_text("there is no picture")
    dashboard.get_by_role("button", name="Record without a camera").click()
    service.wait_for_recording(1)
    dashboard.reload()
    phone = start_camera(open_page(service.phone_url))
    expect(phone.locator("#tally")).to_contain_text("off air")
    phone.locator("#record").click()
    expect(phone.locator("#result")).to_contain_text("Saved on the laptop")
    expect(phone.locator("#result")).not_to_contain_text("missing")
    status = service.api("status")
    assert (status["programme"]["camera"], status["last_recording"]["state"]) == (1, "saved")


def test_a_cut_to_a_camera_with_no_picture_is_named_on_both_pages_and_the_file_is_whole(start, open_page, tmp_path):
    service = start("serve", "--camera", "phone", "--camera", "phone")
    dashboard, phone = open_page(service.dashboard_url, **LAPTOP), start_camera(open_page(service.phone_url))
    phone.locator("#record").click()
    service.wait_for_recording(1)
    dashboard.get_by_role("button", name="Camera 2").click()
    expect(dashboard.locator("#take-warning")).to_contain_text("The camera on air sends no picture")
    for page in (phone, dashboard):
        expect(page.locator("#timer")).to_contain_text(re.compile(r"0:(0[7-9]|[1-5]\d)"))
    phone.locator("#record").click()
    expect(phone.locator("#result")).to_contain_text("The camera on air sent nothing for the last")
    expect(dashboard.locator("#outcome")).to_contain_text("never came from the camera")
    (path,) = (tmp_path / "recordings").glob("*.mp4")
    assert len(frames_of(path)) / 30 > 6.8
