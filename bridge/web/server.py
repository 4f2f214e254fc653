"""Both web ports: HTTPS on the network, and plain HTTP on loopback.

The web thread serves the phones and the dashboard. On the HTTPS port, a route that is open to viewers or to anyone runs
on the audience's thread instead, so its handler must not change or wait for anything that belongs to the web thread.
"""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import ExitStack, asynccontextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Self

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Middleware

from nreal_observer.bridge.ipc.commands import WantViewerFeed
from nreal_observer.bridge.ipc.events import Event, Notice
from nreal_observer.bridge.ipc.processes import Children
from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.streaming.fragments import FeedFragment
from nreal_observer.bridge.web import access
from nreal_observer.bridge.web.booth.routes import booth_routes
from nreal_observer.bridge.web.booth.service import Booth
from nreal_observer.bridge.web.certificate import host_names, own_certificate, tls_context
from nreal_observer.bridge.web.connection import Site
from nreal_observer.bridge.web.connections import Connections
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.dashboard import Dashboard
from nreal_observer.bridge.web.feed import FeedStream, feed_page
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.web.library_routes import LibraryRoutes
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.bridge.web.phone_link import PhoneLink
from nreal_observer.bridge.web.renders import Renders
from nreal_observer.bridge.web.replies import STATIC
from nreal_observer.bridge.web.roles import Role, allow
from nreal_observer.bridge.web.tls import WebLoop
from nreal_observer.calibration.base.errors import UserError, internal_error
from nreal_observer.devices.network.addresses import LOOPBACK, listen_tcp
from nreal_observer.devices.phone.packets import MAX_MESSAGE_BYTES

# Windows takes these from its registry, where other programs leave wrong ones that a browser will not run.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
NETWORK_IDLE_S, LOCAL_IDLE_S = 20, 3600  # between a connection's requests

logger = logging.getLogger(__name__)


class WebServer:
    """Serves the dashboard and the phone page. Its ports are open once it is made, and it serves inside a `with`."""

    def __init__(
        self, settings: Settings, options: WebOptions, children: Children, notify: Callable[[Notice], None]
    ) -> None:
        self._notify = notify
        own = own_certificate(lambda text: notify(Notice(text)))
        with nullcontext(options.certificate) if options.certificate else own as certificate:
            tls, hosts = tls_context(certificate, options.key), host_names(certificate)
        self._gate = access.NetworkGate(hosts, options)
        addresses = settings.addresses
        with ExitStack() as stack:
            network = stack.enter_context(listen_tcp(addresses.bind, addresses.web_port, "--web-port"))
            try:
                local = listen_tcp(LOOPBACK, addresses.local_port, "--local-port")
            except UserError:
                local = listen_tcp(LOOPBACK, 0, "--local-port")
            stack.pop_all()
        ports = (network.getsockname()[1], local.getsockname()[1])
        self._network = Connections(network, tls, self._on_notice)
        self._local = Connections(local, None, self._on_notice)
        self.links = Links(
            addresses.bind,
            *ports,
            options.phone_token,
            options.dashboard_token,
            not options.certificate,
            options.viewer_token,
        )
        self._control = Control(
            settings, children, Library(options.recordings), options.nudges_file, options.scene_file
        )
        self.phone = PhoneLink(self._control, self._network, self._on_notice)
        self.phone_ports = self.phone.ports
        self._renders = Renders(self._control.library, options.scene_file, lambda text: self._on_notice(Notice(text)))
        self._library = LibraryRoutes(self._control, self._renders)
        self._booth = Booth(self._control, self._renders, self.links, options, self._on_notice)
        self._feed = FeedStream(lambda: children.post(WantViewerFeed()))
        self._control.extra_status["viewers"] = lambda: self._feed.count if options.viewer_token else None
        self._loop, self._audience_loop = WebLoop(), WebLoop()
        self._sites: dict[asyncio.AbstractEventLoop, Site] = {}  # the HTTPS port's
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="web")
        self._audience_thread = threading.Thread(target=self._audience_loop.run_forever, name="audience")

    def __enter__(self) -> Self:
        self._audience_thread.start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.phone.announce_stop()
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._audience_loop.call_soon_threadsafe(self._audience_loop.stop)
        self._audience_thread.join()
        self._loop.close()
        self._audience_loop.close()
        self.phone.close()

    def on_event(self, event: Event) -> None:
        """Passes an event to the thread that needs it, and never waits."""
        if not self._thread.is_alive():
            return
        if isinstance(event, FeedFragment):
            self._audience_loop.call_soon_threadsafe(self._feed.on_fragment, event)
        else:
            self._loop.call_soon_threadsafe(self._control.on_event, event)

    def routes(self) -> tuple[list[web.RouteDef], list[web.RouteDef]]:
        """Returns the routes of the laptop's own port and of the HTTPS port, each with its roles."""
        dashboard = Dashboard(self._control, self.phone, self._renders, self.links)
        local = [
            *allow(Role.OWNER, [*dashboard.routes(), *self._library.routes()]),
            *allow(Role.OWNER | Role.VIEWER, [web.get("/feed", feed_page)]),
            *allow(Role.ANYONE, [web.get("/static/{name:.+}", _static)]),
            *booth_routes(self._booth),
        ]
        network = [
            *allow(Role.PHONE, self.phone.routes()),
            *allow(Role.OWNER | Role.VIEWER, [web.get("/feed/stream", self._feed.serve, allow_head=False)]),
        ]
        return local, [*network, *local]

    def _on_notice(self, notice: Notice) -> None:
        """Shows a notice from either thread in the terminal and, if it is a warning, on the dashboard."""
        self._notify(notice)
        self._loop.call_soon_threadsafe(self._control.on_event, notice)

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._serve())
        except Exception as error:  # a recording from another camera can go on
            logger.exception("The web server has stopped.")
            self._notify(Notice(f"{internal_error('The web server', error)} Press Ctrl-C, and start again."))

    async def _serve(self) -> None:
        # A peer that breaks its connection off, or sends what is not HTTP, is not worth logging.
        logging.getLogger("aiohttp.server").addFilter(_is_worth_logging)
        logging.getLogger("asyncio").addFilter(_is_worth_logging)
        local_routes, network_routes = self.routes()
        middlewares = [
            access.guard(self._gate, self._network),
            access.keep_audience_apart(
                self._network, lambda is_audience: self._sites[self._audience_loop if is_audience else self._loop]
            ),
        ]

        async def serve_audience() -> None:
            """Every connection to the HTTPS port starts here, so no handshake and no stranger delays a phone."""
            async with _site(network_routes, middlewares, NETWORK_IDLE_S) as site:
                self._sites[site.loop] = site
                await self._accept_until_stop(self._network, site)

        async def serve_local() -> None:
            async with _site(local_routes, [access.guard(access.LocalGate(), self._local)], LOCAL_IDLE_S) as site:
                await self._accept_until_stop(self._local, site)

        async with _site(network_routes, middlewares, NETWORK_IDLE_S) as site:
            self._sites[site.loop] = site
            await asyncio.gather(
                _run_on(self._audience_loop, serve_audience()), serve_local(), self._end_jobs_at_stop()
            )

    async def _accept_until_stop(self, connections: Connections, site: Site) -> None:
        async with asyncio.TaskGroup() as tasks:  # it raises if accepting fails
            accepting = tasks.create_task(connections.serve(site))
            await _run_on(self._loop, self._stop.wait())
            accepting.cancel()

    async def _end_jobs_at_stop(self) -> None:
        await self._stop.wait()
        await self._booth.close()
        await self._renders.close()
        await self._library.close()


@asynccontextmanager
async def _site(routes: list[web.RouteDef], middlewares: list[Middleware], idle_s: float) -> AsyncIterator[Site]:
    """Sets a server up on the running loop."""
    app = web.Application(middlewares=middlewares, client_max_size=MAX_MESSAGE_BYTES)
    app.add_routes(routes)
    app.on_response_prepare.append(access.add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2, keepalive_timeout=idle_s)
    await runner.setup()
    assert runner.server
    try:
        yield Site(asyncio.get_running_loop(), runner.server)
    finally:
        await runner.cleanup()


def _run_on(loop: asyncio.AbstractEventLoop, job: Coroutine[None, None, object]) -> Awaitable[object]:
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(job, loop))


async def _static(request: web.Request) -> web.Response:
    path = _static_files().get(request.match_info["name"])
    if path is None:
        raise web.HTTPNotFound
    return web.Response(body=path.read_bytes(), content_type=MEDIA_TYPES[path.suffix], charset="utf-8")


@cache
def _static_files() -> dict[str, Path]:
    return {path.relative_to(STATIC).as_posix(): path for path in STATIC.rglob("*") if path.suffix in MEDIA_TYPES}


def _is_worth_logging(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], OSError | HttpProcessingError))
