"""The audience and the phone share the HTTPS port, but neither an event loop nor a pool of connections."""

import gzip
import hashlib
import os
import ssl
import threading
from contextlib import ExitStack, closing
from http.client import HTTPSConnection
from unittest.mock import Mock

import pytest
from aiohttp import web

from nreal_observer.bridge.web.connections import MAX_AUDIENCE, MAX_WITH_TOKEN
from nreal_observer.bridge.web.roles import Role, allow
from nreal_observer.bridge.web.tls import TlsSession, TlsTransport
from support.phone import ping
from support.web_server import web_server

TLS = ssl._create_unverified_context()
DATA = os.urandom(1 << 20)
PACKETS = "/phone/packets?token=phone&phone=test-phone&session=test-phone"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The real server, with routes that take an upload, give a file, and block the thread that they run on."""
    folder = tmp_path_factory.mktemp("loops")
    (folder / "clip").write_bytes(DATA * 24)
    server = web_server(folder)
    server.is_blocked, server.may_go_on = threading.Event(), threading.Event()

    async def digest(request):
        total = hashlib.sha256()
        async for part in request.content.iter_any():
            total.update(part)
        return web.Response(text=total.hexdigest())

    async def block(_):
        server.is_blocked.set()
        server.may_go_on.wait(60)
        return web.Response()

    async def download(_):
        return web.FileResponse(folder / "clip")

    local, network = server.routes()
    network += allow(Role.OWNER, [web.post("/digest", digest), web.get("/block/web", block)])
    network += allow(Role.ANYONE, [web.get("/block/audience", block), web.get("/download", download)])
    server.routes = lambda: (local, network)
    with server:
        yield server


@pytest.fixture
def connect(server):
    with ExitStack() as stack:
        server.is_blocked.clear()
        server.may_go_on.clear()
        stack.callback(server.may_go_on.set)

        def connect():
            connection = HTTPSConnection("127.0.0.1", server.links.web_port, timeout=20, context=TLS)
            connection.connect()
            connection.auto_open = False  # so that a lost connection fails the test
            return stack.enter_context(closing(connection))

        yield connect


def call(connection, path, body=None, **headers):
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    data = response.read()
    assert response.status in (200, 206), data
    return data


def test_one_connection_can_change_between_the_loops_with_each_request(connect):
    browser = connect()
    for _ in range(5):
        assert b'"paired"' in call(browser, PACKETS, ping())
        assert b"We will be right back" in call(browser, "/feed?token=viewer")
        assert call(browser, "/download", Range="bytes=5-99999") == DATA[5:100000]


@pytest.mark.parametrize("kind", ["larger than any message", "in chunks", "compressed", "announced"])
def test_a_body_arrives_whole_though_its_connection_moves_under_it(connect, kind):
    data = DATA * 40 if kind == "larger than any message" else DATA
    body, headers = {
        "in chunks": (iter([DATA[:7], DATA[7:]]), {}),
        "compressed": (gzip.compress(DATA, 1), {"Content-Encoding": "gzip"}),
        "announced": (DATA, {"Expect": "100-continue"}),
    }.get(kind, (data, {}))
    browser = connect()
    assert call(browser, "/digest?token=owner", body, **headers).decode() == hashlib.sha256(data).hexdigest()
    assert call(browser, "/static/base.css")


def test_the_loop_that_a_connection_has_left_takes_nothing_from_its_session():
    session = TlsSession(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    left = TlsTransport(session, Mock(), b"")
    left.connection_made(Mock(is_closing=lambda: True))
    session.outgoing.write(b"the other loop's reply")
    left.write(b"503")
    left.close()
    assert session.outgoing.read() == b"the other loop's reply"


def test_a_phone_is_answered_while_the_audiences_loop_stands_still(server, connect):
    phone = connect()
    call(phone, PACKETS, ping())
    connect().request("GET", "/block/audience")
    assert server.is_blocked.wait(20)
    assert b'"paired"' in call(phone, PACKETS, ping())


def test_handshakes_pages_and_downloads_need_nothing_of_the_phones_loop(server, connect):
    connect().request("GET", "/block/web?token=owner")
    assert server.is_blocked.wait(20)
    assert call(connect(), "/feed?token=viewer")
    assert call(connect(), "/audience/state?token=viewer")
    assert call(connect(), "/download") == DATA * 24


def test_idle_viewers_push_out_only_each_other(connect):
    phone, waiting_phone, visitor, first = connect(), connect(), connect(), connect()
    call(phone, PACKETS, ping())
    call(waiting_phone, "/phone?token=phone")
    visitor.request("GET", "/download")
    download = visitor.getresponse()
    call(first, "/feed?token=viewer")
    for _ in range(MAX_AUDIENCE + MAX_WITH_TOKEN):
        call(connect(), "/feed?token=viewer")
    assert b'"paired"' in call(phone, PACKETS, ping())
    assert call(waiting_phone, "/phone?token=phone")
    assert download.read() == DATA * 24
    with pytest.raises(OSError):
        call(first, "/feed?token=viewer")
