"""Connections that are left open cannot keep the dashboard, a phone or a recording from working."""

import resource
import socket
import ssl
from contextlib import ExitStack, closing, suppress
from http.client import HTTPSConnection
from itertools import count
from urllib.parse import urlsplit

import psutil
import pytest

from support.phone import Phone, ping, video
from support.service import wait_until

OPEN_FILES = 256  # macOS's default
TLS = ssl._create_unverified_context()


def is_closed(connection):
    connection.setblocking(False)
    try:
        while connection.recv(65536):
            pass
    except (BlockingIOError, ssl.SSLWantReadError):
        return False
    except OSError:
        pass
    return True


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux has all of 127.0.0.0/8 without setting up")
@pytest.mark.realtime
@pytest.mark.slow
def test_a_phone_records_while_others_hold_more_connections_than_the_service_has_files(start, tmp_path):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
    service = start("serve", "--token", "t", prefix=["prlimit", f"--nofile={OPEN_FILES}"])
    port, frames = urlsplit(service.phone_url).port, count(1)
    with ExitStack() as stack:

        def hold(address, request=None):
            """Without a request, it does not even start its handshake."""
            held = stack.enter_context(socket.create_connection(("127.0.0.1", port), 20, (address, 0)))
            if request is not None:
                held = stack.enter_context(TLS.wrap_socket(held))
                held.sendall(request)
            return held

        staying = stack.enter_context(closing(HTTPSConnection("127.0.0.1", port, timeout=20, context=TLS)))

        def send_on_the_first_connection():
            staying.request("POST", "/phone/packets?token=t&phone=test-phone&session=test-phone", ping())
            assert b'"paired"' in staying.getresponse().read()

        requests = [
            None,
            b"",
            b"GET /phone HTTP/1.1\r\nHost: 127.0",
            b"GET /static/base.css HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n",
            b"POST /phone/packets?token=t HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9\r\n\r\n",
        ]
        for number in range(2 * OPEN_FILES):
            if number % 50 == 0:
                send_on_the_first_connection()
            with suppress(ConnectionError, ssl.SSLError):
                hold(f"127.0.0.{1 if number % 3 == 0 else number % 250 + 2}", requests[number % len(requests)])
        send_on_the_first_connection()
        idle = [hold("127.0.0.9", request) for request in requests[:4]]

        def film(status):
            Phone(service).send(video(next(frames)))  # each on a new connection
            return status

        service.status_when(lambda status: film(status)["camera"]["has_picture"])
        service.api("record/start", "POST")
        status = service.status_when(lambda status: (film(status)["recording"] or {}).get("seconds", 0) > 0.5)
        assert any("too many connections" in warning for warning in status["warnings"])
        wait_until(lambda: all(map(is_closed, idle)), "the idle connections to be closed")
        service.process.terminate()
        service.finish()
    assert len(list(tmp_path.glob("recordings/*.mp4"))) == 1
