"""Both web servers, on a thread of their own: HTTPS on the network, and plain HTTP on loopback."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Self

from aiohttp import web
from aiohttp.http import HttpProcessingError

from nreal_observer.bridge.reports import Notice, Report
from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.web import access
from nreal_observer.bridge.web.certificate import host_names, kept_certificate, tls_context
from nreal_observer.bridge.web.connections import Connections
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.dashboard import Dashboard
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.bridge.web.phone_link import PhoneLink
from nreal_observer.bridge.web.renders import Renders
from nreal_observer.bridge.web.replies import STATIC
from nreal_observer.calibration.errors import UserError
from nreal_observer.devices.network import LOOPBACK, listen_tcp
from nreal_observer.devices.phone.packets import MAX_MESSAGE_BYTES

# Windows takes these from its registry, where other programs leave wrong ones that a browser will not run.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
NETWORK_IDLE_S, LOCAL_IDLE_S = 20, 3600  # between a connection's requests


class WebServer:
    """Its ports are open once it is made, and it serves inside a `with`."""

    def __init__(self, settings: Settings, options: WebOptions, notify: Callable[[Notice], None]) -> None:
        certificate = options.certificate or kept_certificate()
        self._notify = notify
        tls = tls_context(certificate, options.key)
        self._check = access.network_check(host_names(certificate), options.phone_token, options.dashboard_token)
        addresses = settings.addresses
        with ExitStack() as stack:
            network = stack.enter_context(listen_tcp(addresses.bind, addresses.web_port, "--web-port"))
            try:
                local = listen_tcp(LOOPBACK, addresses.local_port, "--local-port")
            except UserError:
                local = listen_tcp(LOOPBACK, 0, "--local-port")
            stack.pop_all()
        ports = (network.getsockname()[1], local.getsockname()[1])
        self._network, self._local = Connections(network, tls, self._announce), Connections(local, None, self._announce)
        self.links = Links(
            addresses.bind, *ports, options.phone_token, options.dashboard_token, not options.certificate
        )
        self.control = Control(settings, Library(options.recordings), options.nudges_file)
        self.phone = PhoneLink(self.control, self._network, self._announce)
        self._renders = Renders(self.control.library, options.scene_file)
        # Windows' default loop leaves a socket open when its peer has reset it, and we count open sockets.
        self._loop = asyncio.SelectorEventLoop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=(self._serve(),), name="web")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._loop.close()
        self.phone.close()

    def take(self, report: Report) -> None:
        self._loop.call_soon_threadsafe(self.control.take, report)

    def _announce(self, notice: Notice) -> None:
        """Shows it in the terminal and, if it is a warning, on the dashboard."""
        self._notify(notice)
        self.control.take(notice)

    async def _serve(self) -> None:
        # Every phone breaks off its first handshake to show the certificate warning. That is no news.
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        logging.getLogger("asyncio").addFilter(_is_our_fault)
        dashboard = Dashboard(self.control, self.phone, self._renders, self.links).routes()
        everything = [*self.phone.routes(), *dashboard]
        await asyncio.gather(
            self._serve_port(self._local, access.check_local, dashboard, LOCAL_IDLE_S),
            self._serve_port(self._network, self._check, everything, NETWORK_IDLE_S),
            self._close_renders_at_stop(),
        )

    async def _serve_port(
        self, connections: Connections, check: access.Check, routes: Iterable[web.RouteDef], idle_s: float
    ) -> None:
        app = web.Application(middlewares=[access.guard(check, connections)], client_max_size=MAX_MESSAGE_BYTES)
        app.add_routes([*routes, web.get("/static/{name:.+}", _static)])
        app.on_response_prepare.append(access.add_headers)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2, keepalive_timeout=idle_s)
        await runner.setup()
        assert runner.server
        accepting = asyncio.create_task(connections.serve(runner.server))
        await self._stop.wait()
        accepting.cancel()
        with suppress(asyncio.CancelledError):
            await accepting
        await runner.cleanup()

    async def _close_renders_at_stop(self) -> None:
        await self._stop.wait()
        await self._renders.close()


async def _static(request: web.Request) -> web.Response:
    path = _static_files().get(request.match_info["name"])
    if path is None:
        raise web.HTTPNotFound
    return web.Response(body=path.read_bytes(), content_type=MEDIA_TYPES[path.suffix], charset="utf-8")


@cache
def _static_files() -> dict[str, Path]:
    return {path.relative_to(STATIC).as_posix(): path for path in STATIC.rglob("*") if path.suffix in MEDIA_TYPES}


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], OSError | HttpProcessingError))
