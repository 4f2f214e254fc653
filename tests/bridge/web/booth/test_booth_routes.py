"""The booth in the real service: its settings, an app's take, and who can fetch which recording."""

import re
from contextlib import closing

import pytest

from nreal_observer.devices.shim.frames import Record
from support.booth import BoothPhone, Glasses, link_in
from support.http import request
from support.service import Running, wait_until

VIEWER = "the-viewers-token"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("booth")
    (folder / "recordings").mkdir()
    return folder


@pytest.fixture(scope="module")
def service(folder):
    service = Running(["serve", "--viewer-token", VIEWER], folder)
    try:
        service.expect("Ready")
        yield service
        service.assert_no_crash()
    finally:
        service.end()


@pytest.fixture
def network(service):
    """Gives the address of the HTTPS port, and switches everything off after the test."""
    yield service.phone_url.partition("/phone")[0]
    service.api("booth", "POST", {"auto_takes": False, "replays": False, "share_links": False})


def link_to(service, folder, name):
    (folder / "recordings" / name).write_bytes(f"the video of {name}".encode())
    service.api("booth", "POST", {"share_links": True})
    return service.api("booth/code", "POST", {"name": name})["url"]


def test_only_the_owner_controls_the_booth_and_a_wrong_setting_changes_nothing(service, network):
    before, url = service.api("booth"), f"{service.dashboard_url}api/booth"
    assert not any(before["settings"][name] for name in ("auto_takes", "replays", "share_links"))
    for wrong in ({"max_seconds": 0}, {"social_cut": "4:3"}, {"screen_key": "x"}, {"address": "a"}, {"replay": True}):
        reply = request(url, "POST", {"replays": True} | wrong)
        assert reply.status == 400 and next(iter(wrong)) in reply.json["error"]
    assert request(f"{url}/code", "POST", {"name": "x.mp4"}).status == 409
    for token in (VIEWER, service.phone_url.partition("token=")[2], ""):
        for method, path in (("GET", "booth"), ("GET", "api/booth"), ("POST", "api/booth"), ("POST", "api/booth/code")):
            assert request(f"{network}/{path}?token={token}", method).status in (401, 403)
    assert request(f"{network}/audience/state").status in (401, 403)
    assert service.api("booth")["settings"] == before["settings"]
    assert service.api("booth", "POST", {"auto_takes": True})["settings"] == before["settings"] | {"auto_takes": True}
    sign = service.api("status")["booth"]
    assert sign["automatic"] and not sign["shows_clips"] and "no picture" in sign["problem"]


def test_a_link_gives_its_one_clip_with_ranges_and_dies_with_it(service, folder, network):
    ada, bob = link_to(service, folder, "ada.mp4"), link_to(service, folder, "bob.mp4")
    key = re.fullmatch(rf"{network}/clip/([0-9a-f]{{32}})", ada)[1]
    download, part = request(f"{ada}/video?download"), request(f"{ada}/video", headers={"Range": "bytes=0-1"})
    assert download.body == b"the video of ada.mp4"
    assert re.fullmatch(r'attachment; filename="clip-[\d-]+\.mp4"', download.headers["Content-Disposition"])
    assert (part.status, part.body, part.headers["Content-Range"]) == (206, b"th", "bytes 0-1/20")
    assert request(ada).status == 200 and request(f"{ada}/state").json["seconds_left"] == pytest.approx(3600, abs=60)
    for other in (f"{ada}/cut", f"{ada}/bob.mp4", f"{ada[:-1]}x/video", f"{network}/clip/bob.mp4/video"):
        assert request(other).status in (403, 404)
    for path in ("api/recordings/bob.mp4", "audience/state", "feed"):
        assert request(f"{network}/{path}?token={key}").status in (401, 403)

    service.api("recordings/ada.mp4", "DELETE")
    assert "no longer shared" in request(f"{ada}/video").json["error"] and request(f"{bob}/video").status == 200
    service.api("booth", "POST", {"share_links": False})
    service.api("booth", "POST", {"share_links": True})
    assert request(f"{bob}/video").status == 404
    assert all(key not in path.read_text("utf-8") for path in folder.rglob("*.log")) and key not in service.output


def test_the_booths_own_screens_show_a_code_and_viewers_do_not(service, folder, network):
    link, links = link_to(service, folder, "cy.mp4"), service.api("booth")["links"]
    viewer, screen = (links[kind].partition("?")[2] for kind in ("viewers", "remote_screen"))
    code = request(f"{network}/audience/state?{screen}").json["code"]["id"]
    assert request(f"{service.dashboard_url}audience/state").json["code"]["id"] == code
    assert link_in(request(f"{network}/audience/codes/{code}/qr?{screen}").body) == link
    for query in (viewer, f"{viewer}&screen=", f"{viewer}&screen=wrong"):
        assert request(f"{network}/audience/state?{query}").json["code"] is None
        for path in (f"codes/{code}/qr", f"codes/{code}/video", f"replays/{code}", "replays/cy.mp4"):
            assert request(f"{network}/audience/{path}?{query}").status == 404
    service.api("booth/code", "DELETE")
    assert request(f"{network}/audience/codes/{code}/video?{screen}").status == 404
    assert request(f"{link}/video").status == 200


def test_an_apps_take_that_reuses_a_name_gets_a_new_link_and_viewers_get_it_only_in_a_replay(service, folder, network):
    def replay():
        return request(f"{network}/audience/state?token={VIEWER}").json["replay"]

    with closing(BoothPhone(service)), closing(Glasses(service)) as glasses:
        service.status_when(lambda status: status["camera"]["has_picture"] and status["headsets"])
        earlier = link_to(service, folder, "Dee.mp4")
        (folder / "recordings" / "Dee.mp4").unlink()
        glasses.requests.put(Record(True, "Dee", 2.2))
        service.status_when(lambda status: status["last_recording"])
    code = service.api("booth")["code"]
    assert code["name"] == "Dee.mp4" and request(f"{code['url']}/video").body[4:8] == b"ftyp"
    assert request(f"{earlier}/video").status == 404 and replay() is None

    service.api("booth/code", "DELETE")
    service.api("booth", "POST", {"replays": True})
    url = f"{network}/audience/replays/{wait_until(replay)['id']}"
    assert request(f"{url}?token={VIEWER}").body[4:8] == b"ftyp" and request(url).status in (401, 403)
    service.api("booth/replays/Dee.mp4", "DELETE")
    assert request(f"{url}?token={VIEWER}").status == 404 and service.api("booth")["replay_clips"] == []


@pytest.mark.slow
def test_the_settings_and_the_screens_link_come_back_until_the_viewers_token_changes(start):
    first = start("serve", "--viewer-token", VIEWER)
    before = first.api("booth", "POST", {"share_links": True, "max_seconds": 37, "social_cut": "1:1"})
    first.end()
    second = start("serve")
    after = second.api("booth")
    assert after["settings"] == before["settings"]
    assert after["links"]["remote_screen"].partition("?")[2] == before["links"]["remote_screen"].partition("?")[2]
    second.end()
    renewed = start("serve", "--viewer-token", "another-token").api("booth")
    assert len({one["links"]["remote_screen"].partition("&screen=")[2] for one in (after, renewed)}) == 2
