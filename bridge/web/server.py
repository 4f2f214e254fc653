"""Both web servers, on a thread of their own: HTTPS on the network, and plain HTTP on loopback."""

import asyncio
import logging
import socket
import ssl
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Self

from aiohttp import web
from aiohttp.http import HttpProcessingError

from nreal_observer.bridge.reports import Notice, Report
from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.web import access
from nreal_observer.bridge.web.certificate import host_names, kept_certificate, tls_context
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


class WebServer:
    """Its ports are open once it is made, and it serves inside a `with`."""

    def __init__(self, settings: Settings, options: WebOptions, notify: Callable[[Notice], None]) -> None:
        certificate = options.certificate or kept_certificate()
        self._tls = tls_context(certificate, options.key)
        self._check = access.network_check(host_names(certificate), options.phone_token, options.dashboard_token)
        addresses = settings.addresses
        with ExitStack() as stack:
            self._network = stack.enter_context(listen_tcp(addresses.bind, addresses.web_port, "--web-port"))
            try:
                self._local = listen_tcp(LOOPBACK, addresses.local_port, "--local-port")
            except UserError:
                self._local = listen_tcp(LOOPBACK, 0, "--local-port")
            stack.pop_all()
        ports = (self._network.getsockname()[1], self._local.getsockname()[1])
        self.links = Links(
            addresses.bind, *ports, options.phone_token, options.dashboard_token, not options.certificate
        )
        self.control = Control(settings, Library(options.recordings), options.nudges_file)
        self.phone = PhoneLink(self.control, notify)
        self._renders = Renders(self.control.library, options.scene_file)
        self._loop = asyncio.new_event_loop()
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

    async def _serve(self) -> None:
        # Every phone breaks off its first handshake to show the certificate warning. That is no news.
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        logging.getLogger("asyncio").addFilter(_is_our_fault)
        dashboard = Dashboard(self.control, self.phone, self._renders, self.links).routes()
        runners = [
            await _start(self._local, None, access.check_local, dashboard),
            await _start(self._network, self._tls, self._check, [*self.phone.routes(), *dashboard]),
        ]
        await self._stop.wait()
        await asyncio.gather(self._renders.close(), *(runner.cleanup() for runner in runners))


async def _start(
    listener: socket.socket, tls: ssl.SSLContext | None, check: access.Check, routes: Iterable[web.RouteDef]
) -> web.AppRunner:
    app = web.Application(middlewares=[access.guard(check)], client_max_size=MAX_MESSAGE_BYTES)
    app.add_routes([*routes, web.get("/static/{name:.+}", _static)])
    app.on_response_prepare.append(access.add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    await web.SockSite(runner, listener, ssl_context=tls).start()
    return runner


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
