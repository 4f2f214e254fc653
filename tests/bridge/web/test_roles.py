"""Every route with every role, on the real server with stand-ins for the handlers. A new route needs a row here."""

import threading

import pytest
from aiohttp import web

from nreal_observer.bridge.web.roles import allow, allowed_roles
from support.http import request
from support.web_server import web_server

OWNER_ONLY = """
    GET /
    GET /booth
    GET /api/status
    GET /api/preview
    GET /api/qr
    POST /api/record/start
    POST /api/record/sync
    POST /api/lock
    POST /api/objects/1
    POST /api/objects/1/call
    POST /api/headsets/a/call
    POST /api/headsets/a/accept
    POST /api/headsets/a/dismiss
    POST /api/headsets/a/nudge
    DELETE /api/headsets/a/nudge
    POST /api/phones/1/approve
    POST /api/programme
    POST /api/matte
    POST /api/hide-anchor
    POST /api/cameras/1/delay
    POST /api/cameras/1/calibration
    DELETE /api/cameras/1/calibration
    POST /api/cameras/1/alignment
    POST /api/cameras/1/background
    POST /api/cameras/1/map
    GET /api/recordings
    GET /api/recordings/a.mp4
    DELETE /api/recordings/a.mp4
    GET /api/recordings/a.mp4/thumbnail
    GET /editor
    GET /api/recordings/a.mp4/edit
    PATCH /api/recordings/a.mp4/edit
    DELETE /api/recordings/a.mp4/edit
    PUT /api/recordings/a.mp4/edit/files/a.wav
    POST /api/recordings/a.mp4/edit/still
    GET /api/recordings/a.mp4/renders
    POST /api/recordings/a.mp4/render
    DELETE /api/render
    GET /api/booth
    POST /api/booth
    POST /api/booth/code
    DELETE /api/booth/code
    DELETE /api/booth/replays/a.mp4
"""
PHONE_ONLY = """
    GET /phone
    GET /phone/socket
    POST /phone/packets
    GET /phone/preview
    GET /phone/state
    POST /phone/record/start
"""
OWNER_AND_VIEWER = """
    GET /feed
    GET /feed/stream
    GET /audience/state
    GET /audience/logo
    GET /audience/replays/a
    GET /audience/codes/a/qr
    GET /audience/codes/a/video
"""
ANYONE = """
    GET /static/base.css
    GET /clip/a
    GET /clip/a/state
    GET /clip/a/video
"""
TOKENS = ("owner", "phone", "viewer", "wrong", "")
# The calls, the tokens that open them, and the thread that serves them.
GROUPS = [
    (OWNER_ONLY, ["owner"], "web"),
    (PHONE_ONLY, ["phone"], "web"),
    (OWNER_AND_VIEWER, ["owner", "viewer"], "audience"),
    (ANYONE, TOKENS, "audience"),
]
TABLE = [(*line.split(), tokens, thread) for calls, tokens, thread in GROUPS for line in calls.strip().splitlines()]


def stand_in(route):
    async def handler(_):
        return web.json_response({"route": f"{route.method} {route.path}", "thread": threading.current_thread().name})

    return allow(allowed_roles(route.handler), [web.route(route.method, route.path, handler)])[0]


async def unnamed(_):
    return web.Response()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = web_server(tmp_path_factory.mktemp("roles"))
    ports = server.routes()
    server.registered = {f"{route.method} {route.path}" for routes in ports for route in routes}
    server.routes = lambda: [[*map(stand_in, routes), web.get("/unnamed", unnamed)] for routes in ports]
    with server:
        yield server


def test_the_table_has_every_route(server):
    replies = [request(f"{server.url}{path}?token={tokens[0]}", method) for method, path, tokens, _ in TABLE]
    assert {reply.json["route"] for reply in replies if reply.status == 200} == server.registered


def test_each_route_is_open_to_its_roles_alone_and_on_its_own_thread(server):
    for method, path, tokens, thread in TABLE:
        for token in TOKENS:
            reply = request(f"{server.url}{path}?token={token}", method)
            if token in tokens:
                assert (reply.status, reply.json.get("thread")) == (200, thread), (method, path, token)
            else:
                assert (reply.status, list(reply.json)) == (403 if tokens == ["phone"] else 401, ["error"]), (
                    path,
                    token,
                )


def test_the_laptop_gets_all_but_the_phones_routes_and_the_stream_with_sound(server):
    for method, path, tokens, _ in TABLE:
        is_served = "owner" in tokens and path != "/feed/stream"
        assert request(server.links.dashboard + path[1:], method).status == (200 if is_served else 404), (method, path)


def test_a_wrong_address_or_method_is_refused_like_any_other_call(server):
    missing, wrong = (request(f"{server.links.dashboard}api/{path}") for path in ("nope", "record/start"))
    assert missing.status == 404 and "nothing at this address" in missing.json["error"]
    assert (wrong.status, wrong.headers["Allow"]) == (405, "POST") and "takes POST, not GET" in wrong.json["error"]


def test_a_route_that_names_no_role_is_refused_to_all(server):
    assert [request(f"{server.url}/unnamed?token={token}").status for token in TOKENS] == [401] * 5
    assert request(f"{server.links.dashboard}unnamed").status == 403


def test_only_the_owners_token_is_remembered_and_a_viewers_link_does_not_replace_it(tmp_path):
    with web_server(tmp_path) as server:
        cookie = request(f"{server.url}/feed?token=owner").headers["Set-Cookie"].partition(";")[0]
        assert request(f"{server.url}/api/booth", headers={"Cookie": cookie}).status == 200
        assert request(f"{server.url}/phone", headers={"Cookie": cookie}).status == 403
        assert "Set-Cookie" not in request(f"{server.url}/feed?token=viewer", headers={"Cookie": cookie}).headers
        assert request(f"{server.url}/api/booth", headers={"Cookie": cookie.replace("owner", "viewer")}).status == 401


def test_without_their_options_no_token_opens_the_feed_or_the_dashboard(tmp_path):
    with web_server(tmp_path, dashboard_token=None, viewer_token=None) as server:
        for path in ("/", "/feed", "/feed/stream", "/audience/state"):
            assert {request(f"{server.url}{path}?token={token}").status for token in ("", "None", "phone")} == {403}
