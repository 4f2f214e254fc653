"""The feed page, and the stream that gives it the programme with sound on other devices."""

import asyncio
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.streaming.fragments import FeedFragment
from nreal_observer.bridge.web.replies import page

MAX_VIEWERS = 12  # each takes up to 2.2 Mbit/s of the Wi-Fi that the phone and the glasses need
MAX_QUEUED = 20  # fragments, which is under 2 s. A viewer that is further behind skips to the next key frame
SEND_BUFFER_BYTES = 128 * 1024  # the system's own grows to many seconds of video
STALLED_S = 10.0  # a viewer that takes nothing for this long loses its place
HEARTBEAT_S = 1.0
HEARTBEAT = b"\0\0\0\x08free"  # an empty MP4 box. With it, each end learns that the other has gone


async def feed_page(_: web.Request) -> web.Response:
    return page("feed.html")


class ViewerQueue:
    """The fragments that wait for one viewer. At the start and after each skip, the MP4's header comes first."""

    def __init__(self) -> None:
        self._fragments: deque[bytes] = deque()
        self._stream: int | None = None
        self._has_data = asyncio.Event()

    def put(self, fragment: FeedFragment) -> None:
        if len(self._fragments) >= MAX_QUEUED:
            self._fragments.clear()
            self._stream = None
        if fragment.stream == self._stream:
            self._fragments.append(fragment.data)
        elif fragment.header:
            self._fragments.append(fragment.header + fragment.data)
            self._stream = fragment.stream
        self._has_data.set()

    async def get(self) -> bytes:
        """Returns the next fragment, or a heartbeat if none comes soon."""
        with suppress(TimeoutError):
            async with asyncio.timeout(HEARTBEAT_S):
                while not self._fragments:
                    self._has_data.clear()
                    await self._has_data.wait()
        return self._fragments.popleft() if self._fragments else HEARTBEAT


class FeedStream:
    """Sends the same fragments to every viewer. Only the audience's event loop uses it, apart from `count`."""

    def __init__(self, want: Callable[[], None]) -> None:
        """`want` asks the studio for the feed during the next few seconds."""
        self._want = want
        self._wanted_at = -HEARTBEAT_S
        self._viewers: set[ViewerQueue] = set()

    @property
    def count(self) -> int:
        return len(self._viewers)

    def on_fragment(self, fragment: FeedFragment) -> None:
        for viewer in self._viewers:
            viewer.put(fragment)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if len(self._viewers) >= MAX_VIEWERS:
            raise RefusalError(503, f"{MAX_VIEWERS} devices are watching already, which is the limit.")
        response, viewer = web.StreamResponse(headers={"Content-Type": "video/mp4"}), ViewerQueue()
        response.force_close()
        self._viewers.add(viewer)
        try:
            with suppress(OSError):  # the viewer has gone, or is too slow
                if connection := request.get_extra_info("socket"):
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
                await response.prepare(request)
                await self._send(viewer, response)
        finally:
            self._viewers.remove(viewer)
            if request.transport:
                request.transport.abort()
        return response

    async def _send(self, viewer: ViewerQueue, response: web.StreamResponse) -> None:
        while True:
            if (now := asyncio.get_running_loop().time()) - self._wanted_at >= HEARTBEAT_S / 2:
                self._wanted_at = now
                self._want()
            async with asyncio.timeout(STALLED_S):
                await response.write(await viewer.get())
