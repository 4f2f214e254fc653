"""Access control: checks each request's host, origin and token."""

import secrets
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.web.connections import Connections, Trust
from nreal_observer.bridge.web.replies import json_reply
from nreal_observer.calibration.base.errors import UserError

COOKIE = "nreal_observer_dashboard"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; connect-src 'self' wss://{host}; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Server": "nreal-observer",
}

Check = Callable[[web.Request], Trust]


def guard(check: Check, connections: Connections) -> Middleware:
    """Runs the check before every request, and turns refusals into replies."""

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            trust = check(request)
            _check_origin(request)
            connections.grant(request, trust)
            return await handler(request)
        except (RefusalError, UserError) as error:
            status = error.status if isinstance(error, RefusalError) else 409
            if "text/html" in request.headers.get("Accept", ""):
                return web.Response(text=str(error), status=status)
            return json_reply({"error": str(error)}, status)

    return middleware


def check_local(request: web.Request) -> Trust:
    # Any other name is DNS rebinding: a web site points its name at loopback, so that its pages can read ours.
    if _host_of(request) not in ("127.0.0.1", "localhost", "::1"):
        raise RefusalError(403, "Use http://127.0.0.1 to reach the dashboard.")
    return Trust.OWNER


def network_check(names: Sequence[str], phone_token: str, dashboard_token: str | None) -> Check:
    def check(request: web.Request) -> Trust:
        host = _host_of(request)
        if not (_is_address(host) or host == "localhost" or any(fnmatchcase(host, name) for name in names)):
            raise RefusalError(403, "Use the laptop's address, as the QR code gives it.")
        # The route that matched decides, because a path can be spelt in many ways.
        resource = request.match_info.route.resource
        route = resource.canonical if resource else ""
        if route.startswith("/static"):
            return Trust.ANONYMOUS
        if route.startswith("/phone"):
            if not _matches(_token_of(request), phone_token):
                raise RefusalError(403, "This link is not valid, or is from an earlier run. Scan the QR code again.")
            return Trust.TOKEN
        if dashboard_token is None:
            raise RefusalError(403, "The dashboard answers only on the laptop itself. --dashboard-token changes that.")
        if not _matches(_token_of(request) or request.cookies.get(COOKIE, ""), dashboard_token):
            raise RefusalError(401, "The dashboard's token is missing or wrong.")
        return Trust.OWNER

    return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    host = request.host if response.status < 400 else "localhost"  # a refused Host may be anything
    response.headers.update({name: value.format(host=host) for name, value in HEADERS.items()})


def remember_token(request: web.Request, response: web.Response) -> web.Response:
    """Lets a page that was opened with the dashboard's token make its calls without it."""
    if request.secure and "token" in request.query:
        response.set_cookie(COOKIE, request.query["token"], secure=True, httponly=True, samesite="Strict")
    return response


def _check_origin(request: web.Request) -> None:
    origin = request.headers.get("Origin")
    is_embedded = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    is_embedded &= request.headers.get("Sec-Fetch-Mode") != "navigate"
    if is_embedded or (origin is not None and origin.lower() != f"{request.scheme}://{request.host}".lower()):
        raise RefusalError(403, "Requests from other web pages are refused.")


def _host_of(request: web.Request) -> str:
    host = request.headers.get("Host", "").lower()
    name, _, port = host.rpartition(":")
    return (name if port.isdigit() else host).strip("[]")


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _token_of(request: web.Request) -> str:
    return request.query.get("token") or request.headers.get("Authorization", "").removeprefix("Bearer ")


def _matches(given: str, expected: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))
