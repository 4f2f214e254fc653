"""The stream to the viewers: who gets which fragments, and how many viewers there may be."""

from contextlib import ExitStack, closing
from itertools import count
from unittest.mock import Mock

import pytest

from nreal_observer.bridge.ipc.commands import WantViewerFeed
from nreal_observer.bridge.streaming.fragments import FeedFragment
from nreal_observer.bridge.web import feed
from support.http import request
from support.service import wait_until
from support.viewer import Viewer
from support.web_server import web_server


def box(kind, content=b""):
    return (8 + len(content)).to_bytes(4) + kind + content


HEADER = box(b"ftyp") + box(b"moov")


def data(number, size=0):
    return box(b"moof") + box(b"mdat", b"<%d>" % number + bytes(size))


@pytest.fixture
def server(tmp_path):
    children = Mock()
    with web_server(tmp_path, children) as server, ExitStack() as stack:
        server.posts = children.post
        server.watch = lambda: stack.enter_context(closing(Viewer(server.links.viewer("127.0.0.1"), keeps=True)))
        server.send = lambda number, is_key=False, stream=1, size=0: server.on_event(
            FeedFragment(data(number, size), stream, HEADER if is_key else None)
        )
        yield server


def test_a_viewer_starts_at_a_key_frame_and_gets_a_header_with_each_new_stream(server):
    server.posts.assert_not_called()
    early = server.watch()
    server.send(1, is_key=True)
    wait_until(lambda: early.fragments)
    server.posts.assert_called_with(WantViewerFeed())
    late = server.watch()
    server.send(2)
    server.send(3, is_key=True)
    server.send(4)
    server.send(5, is_key=True, stream=2)
    wait_until(lambda: (early.fragments, late.fragments) == (5, 3))
    assert early.streams == [HEADER + data(1) + data(2) + data(3) + data(4), HEADER + data(5)]
    assert late.streams == [HEADER + data(3) + data(4), HEADER + data(5)]


def test_a_slow_viewer_skips_to_a_key_frame_and_holds_nobody_up(server):
    quick, slow = server.watch(), server.watch()
    slow.is_reading.clear()
    for number in range(100):
        server.send(number, is_key=number % 10 == 0, size=100_000)
        wait_until(lambda: quick.fragments > number)  # noqa: B023
    slow.is_reading.set()
    wait_until(lambda: slow.streams and slow.streams[-1].endswith(data(99, 100_000)))
    assert (quick.headers, slow.headers > 1, slow.fragments < 50) == (1, True, True)
    assert any(slow.streams[-1].startswith(HEADER + data(number, 100_000)) for number in (80, 90))


def test_one_viewer_too_many_is_told_so_until_another_leaves_or_stalls(server, monkeypatch):
    numbers = count()

    def is_admitted(size=0):
        server.send(next(numbers), is_key=True, size=size)
        return server.watch().status == 200

    viewers = [server.watch() for _ in range(13)]
    assert [each.status for each in viewers] == [200] * 12 + [503]
    assert request(f"{server.links.dashboard}api/status").json["viewers"] == 12
    assert "12 devices are watching" in str(wait_until(lambda: viewers[-1].error))
    viewers[0].close()
    wait_until(is_admitted)
    assert not is_admitted()
    monkeypatch.setattr(feed, "STALLED_S", 0.3)
    monkeypatch.setattr(feed, "HEARTBEAT_S", 0.05)
    viewers[1].is_reading.clear()
    wait_until(lambda: is_admitted(size=100_000))
