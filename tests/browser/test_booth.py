"""The booth's pages in real Chromium: the operator's, the audience's screen, and a visitor's."""

import os
from contextlib import ExitStack, closing

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from support.booth import BoothPhone, Glasses, link_in, visitors_in
from support.http import request
from support.stub_service import StubService
from support.video import ffmpeg, probe
from support.viewer import Viewer

LAPTOP = {"viewport": {"width": 1366, "height": 650}}
VIEWER = "the-viewers-token"


def red_recording(tmp_path, name):
    (tmp_path / "recordings").mkdir()
    ffmpeg("-f", "lavfi", "-i", "color=red:s=160x90:d=1", "-pix_fmt", "yuv420p", tmp_path / "recordings" / name)


def test_the_operator_shows_a_code_and_no_page_keeps_it_once_the_laptop_has_gone(start, launch, tmp_path):
    red_recording(tmp_path, "<b>Ada #1.mp4")
    cv2.imwrite(str(tmp_path / "logo.tiff"), np.full((20, 70, 3), 30, np.uint8))
    service, open_page = start("serve", "--camera", "none", "--logo", "logo.tiff"), launch()
    screen = open_page(f"{service.dashboard_url}feed", **LAPTOP)
    in_obs = open_page(f"{service.dashboard_url}feed", "window.obsstudio = {};", **LAPTOP)
    page = open_page(f"{service.dashboard_url}booth", **LAPTOP)
    expect(screen.locator(".holding img.dark")).to_have_js_property("naturalWidth", 70)

    page.get_by_label("After a take, show a code").check()
    page.get_by_role("button", name="Show its code").click()
    expect(page.locator("#code")).to_contain_text("<b>Ada #1.mp4")
    expect(screen.locator(".booth-code")).to_contain_text("Advanced › Proceed", use_inner_text=True)
    expect(screen.locator(".booth-code")).to_be_visible()
    assert link_in(screen.screenshot()) == service.api("booth")["code"]["url"]
    with in_obs.expect_response("**/audience/state?*") as state:
        in_obs.reload()
    assert state.value.json()["code"]
    expect(in_obs.locator(".booth-logo")).to_be_attached()
    assert in_obs.locator(".booth-code .qr").get_attribute("src") is None

    page.route("**/api/booth", lambda route: route.abort() if route.request.method == "POST" else route.fallback())
    page.get_by_label("Replay recent clips").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.get_by_label("Replay recent clips")).not_to_be_checked()
    service.assert_no_crash()
    service.end()
    expect(screen.locator(".booth-code")).to_be_hidden()
    expect(page.get_by_role("status")).to_contain_text("does not answer")
    expect(page.get_by_label("Replay recent clips")).to_be_disabled()


@pytest.mark.slow
def test_the_code_that_is_offered_is_the_newest_recordings_until_the_operator_picks_another(launch, tmp_path):
    def record(name, modified):
        (folder / name).touch()
        os.utime(folder / name, (modified, modified))
        expect(page.locator("#recording")).to_contain_text(name)

    (folder := tmp_path / "recordings").mkdir()
    with closing(StubService(tmp_path)) as service:
        service.call("booth", {"share_links": True})
        page = launch()(f"{service.dashboard_url}booth", **LAPTOP)
        record("ada.mp4", 1000)
        record("bob.mp4", 2000)
        expect(page.locator("#recording")).to_have_value("bob.mp4")
        page.locator("#recording").select_option("ada.mp4")
        record("cy.mp4", 3000)
        page.get_by_role("button", name="Show its code").click()
        expect(page.locator("#code")).to_contain_text("ada.mp4")


@pytest.mark.slow
def test_the_screen_asks_again_for_a_logo_that_did_not_come(launch, tmp_path):
    png = cv2.imencode(".png", np.full((20, 70, 3), 200, np.uint8))[1].tobytes()
    state = {"has_logo": True, "replay": None, "code": None, "seconds_left": None, "trouble": None}
    with closing(StubService(tmp_path)) as service:
        page = launch()("about:blank")
        page.route("**/audience/state?*", lambda route: route.fulfill(json=state))
        page.route("**/audience/logo?*", lambda route: route.fulfill(body=png, content_type="image/png"))
        page.route("**/audience/logo?*", lambda route: route.abort(), times=1)
        page.goto(f"{service.dashboard_url}feed")
        expect(page.locator(".booth-logo")).to_have_js_property("naturalWidth", 70)


@pytest.mark.slow
def test_a_visitors_page_works_where_the_player_cannot_load_and_says_when_the_link_has_ended(start, launch, tmp_path):
    red_recording(tmp_path, "ada.mp4")
    service = start("serve", "--camera", "none")
    service.api("booth", "POST", {"share_links": True})
    page = launch()("about:blank")
    page.route("**/video", lambda route: route.abort() if route.request.resource_type == "media" else route.fallback())
    page.goto(service.api("booth/code", "POST", {"name": "ada.mp4"})["url"])
    expect(page.locator("#player")).to_have_js_property("videoWidth", 160)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download", exact=True).click()
    assert download.value.url.startswith("blob:") and download.value.suggested_filename.startswith("clip-")
    assert download.value.path().read_bytes() == (tmp_path / "recordings/ada.mp4").read_bytes()
    service.api("booth", "POST", {"share_links": False})
    expect(page.get_by_role("alert")).to_contain_text("no longer shared")
    expect(page.locator("#offer")).to_be_hidden()


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_ten_visitors_get_their_own_clips_with_no_click_while_ten_viewers_watch(start, launch, tmp_path):
    service, open_page = start("serve", "--viewer-token", VIEWER), launch()
    viewers_url = service.api("booth", "POST", {"auto_takes": True, "share_links": True, "replays": True})["links"][
        "viewers"
    ]
    screen, visitor = open_page(f"{service.dashboard_url}feed", **LAPTOP), open_page("about:blank")
    card, links = screen.locator(".booth-code"), []
    with ExitStack() as stack:
        phone, glasses = (stack.enter_context(closing(kind(service))) for kind in (BoothPhone, Glasses))
        service.status_when(lambda status: status["camera"]["has_picture"] and status["headsets"])
        viewers = [stack.enter_context(closing(Viewer(viewers_url))) for _ in range(9)]
        watching = open_page(viewers_url)
        for number in range(1, 11):
            pictures = [viewer.pictures for viewer in viewers]
            if number == 10:
                service.api("booth", "POST", {"social_cut": "1:1"})
            phone.show_visitor(number)
            glasses.is_worn = True
            service.wait_for_recording(1.5)
            expect(card).to_be_hidden()
            expect(watching.locator("#screen.live:not(.replaying)")).to_be_visible()
            glasses.is_worn = False
            expect(card).to_be_visible()
            phone.show_visitor(0)
            links.append(link_in(screen.screenshot()))
            assert watching.locator(".booth-code .qr").get_attribute("src") is None
            visitor.goto(links[-1])
            expect(visitor.locator("#player")).to_have_js_property("videoWidth", 640)
            with visitor.expect_download() as download:
                visitor.get_by_role("link", name="Download", exact=True).click()
            assert visitors_in(download.value.path()) == {number}
            assert all(one.pictures > then and not one.error for one, then in zip(viewers, pictures, strict=True))
        for page in (screen, watching):
            expect(page.locator("#screen.replaying")).to_be_visible()
        watching.close()
    screen.close()

    with visitor.expect_download(timeout=300_000) as download:
        visitor.get_by_role("link", name="for social media").click(timeout=300_000)
    stream = probe(download.value.path())["streams"][0]
    assert stream["width"] == stream["height"]
    names = [row["name"] for row in service.api("recordings") if row["has_take"]]
    assert len(names) == len(set(links)) == 10
    for number, link in enumerate(links, 1):
        (tmp_path / "again.mp4").write_bytes(request(f"{link}/video?name={names[0]}").body)
        assert visitors_in(tmp_path / "again.mp4") == {number}
        network, _, key = link.partition("/clip/")
        others = [f"api/recordings/{names[0]}?token={token}" for token in (key, VIEWER)]
        others += [f"clip/{key}/{names[0]}", f"clip/{names[0]}/video", f"clip/{int(key, 16) ^ 1:032x}/video"]
        assert all(request(f"{network}/{other}").status in (401, 403, 404) for other in others)
    service.assert_no_crash()
