"""Both web servers, on a thread of their own: HTTPS on the network, and plain HTTP on loopback."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, nullcontext
from functools import cache
from pathlib import Path
from typing import Self

from aiohttp import web
from aiohttp.http import HttpProcessingError

from nreal_observer.bridge.ipc.events import Event, Notice
from nreal_observer.bridge.ipc.processes import Children
from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.web import access
from nreal_observer.bridge.web.booth.routes import booth_routes
from nreal_observer.bridge.web.booth.service import Booth
from nreal_observer.bridge.web.certificate import host_names, own_certificate, tls_context
from nreal_observer.bridge.web.connections import Connections
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.dashboard import Dashboard
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.web.library_routes import LibraryRoutes
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.bridge.web.phone_link import PhoneLink
from nreal_observer.bridge.web.renders import Renders
from nreal_observer.bridge.web.replies import STATIC
from nreal_observer.bridge.web.roles import Role, allow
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
        self._control = Control(settings, children, Library(options.recordings), options.nudges_file)
        self.phone = PhoneLink(self._control, self._network, self._on_notice)
        self.phone_ports = self.phone.ports
        self._renders = Renders(self._control.library, options.scene_file, lambda text: self._on_notice(Notice(text)))
        self._library = LibraryRoutes(self._control, self._renders)
        self._booth = Booth(self._control, self._renders, self.links, options, self._on_notice)
        # Windows' default loop leaves a socket open when its peer has reset it, and we count open sockets.
        self._loop = asyncio.SelectorEventLoop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="web")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.phone.announce_stop()
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._loop.close()
        self.phone.close()

    def on_event(self, event: Event) -> None:
        """Passes an event to the web thread, and never waits."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._control.on_event, event)

    def _on_notice(self, notice: Notice) -> None:
        """Shows one of the web thread's notices in the terminal and, if it is a warning, on the dashboard."""
        self._notify(notice)
        self._control.on_event(notice)

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._serve())
        except Exception as error:  # a recording from another camera can go on
            logger.exception("The web server has stopped.")
            self._notify(Notice(f"{internal_error('The web server', error)} Press Ctrl-C, and start again."))

    async def _serve(self) -> None:
        # Every phone breaks off its first handshake to show the certificate warning. That is not worth logging.
        logging.getLogger("aiohttp.server").addFilter(_is_worth_logging)
        logging.getLogger("asyncio").addFilter(_is_worth_logging)
        dashboard = Dashboard(self._control, self.phone, self._renders, self.links).routes()
        dashboard += self._library.routes()
        dashboard = [*allow(Role.OWNER, dashboard), *allow(Role.ANYONE, [web.get("/static/{name:.+}", _static)])]
        dashboard += booth_routes(self._booth)
        everything = [*allow(Role.PHONE, self.phone.routes()), *dashboard]
        await asyncio.gather(
            self._serve_port(self._local, access.LocalGate(), dashboard, LOCAL_IDLE_S),
            self._serve_port(self._network, self._gate, everything, NETWORK_IDLE_S),
            self._end_jobs_at_stop(),
        )

    async def _serve_port(
        self, connections: Connections, gate: access.Gate, routes: Iterable[web.RouteDef], idle_s: float
    ) -> None:
        app = web.Application(middlewares=[access.guard(gate, connections)], client_max_size=MAX_MESSAGE_BYTES)
        app.add_routes(routes)
        app.on_response_prepare.append(access.add_headers)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2, keepalive_timeout=idle_s)
        await runner.setup()
        assert runner.server
        async with asyncio.TaskGroup() as tasks:  # it raises if accepting fails
            accepting = tasks.create_task(connections.serve(runner.server))
            await self._stop.wait()
            accepting.cancel()
        await runner.cleanup()

    async def _end_jobs_at_stop(self) -> None:
        await self._stop.wait()
        await self._booth.close()
        await self._renders.close()
        await self._library.close()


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
