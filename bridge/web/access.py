"""Access control: finds each request's roles, and compares them with those that its route names."""

import asyncio
import html
import secrets
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from ipaddress import ip_address
from string import Template

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.web.connection import Site, Trust
from nreal_observer.bridge.web.connections import Connections
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.bridge.web.replies import STATIC, json_reply
from nreal_observer.bridge.web.roles import ROLES, Role, allowed_roles
from nreal_observer.calibration.base.errors import UserError, readable

COOKIE = "nreal_observer_dashboard"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; media-src 'self' blob:; connect-src 'self' wss://{host}; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Server": "nreal-observer",
}

TRUST = {Role.OWNER: Trust.OWNER, Role.PHONE: Trust.TOKEN, Role.VIEWER: Trust.AUDIENCE}
AUDIENCE = Role.VIEWER | Role.ANYONE
DIRECTIONS = (
    "This address alone opens nothing. To film, scan the QR code that the laptop shows.\n"
    "To watch, ask the person at the laptop for the viewers' link.\n"
    "The dashboard is on the laptop itself."
)


class LocalGate:
    """Admits requests on loopback, which all come from the owner."""

    def roles_of(self, request: web.Request) -> Role:
        # Any other name is DNS rebinding: a web site points its name at loopback, so that its pages can read ours.
        if _host_of(request) not in ("127.0.0.1", "localhost", "::1"):
            raise RefusalError(403, "Use http://127.0.0.1 to reach the dashboard.")
        return Role.ANYONE | Role.OWNER

    def refusal(self, request: web.Request, allowed: Role) -> RefusalError:
        return RefusalError(403, "This address is not open to the dashboard.")


class NetworkGate:
    """Admits requests from the network by their tokens."""

    def __init__(self, host_names: Sequence[str], options: WebOptions) -> None:
        self._names = host_names
        tokens = {
            Role.OWNER: options.dashboard_token,
            Role.PHONE: options.phone_token,
            Role.VIEWER: options.viewer_token,
        }
        self._tokens = {role: token for role, token in tokens.items() if token}

    def roles_of(self, request: web.Request) -> Role:
        host = _host_of(request)
        if not (_is_address(host) or host == "localhost" or any(fnmatchcase(host, name) for name in self._names)):
            raise RefusalError(403, "Use the laptop's address, as the QR code gives it.")
        roles = Role.ANYONE
        for role, token in self._tokens.items():
            remembered = request.cookies.get(COOKIE, "") if role == Role.OWNER else ""
            if is_same_secret(_token_of(request) or remembered, token):
                roles |= role
        return roles

    def refusal(self, request: web.Request, allowed: Role) -> RefusalError:
        if Role.PHONE in allowed:
            return RefusalError(403, "This link is wrong or out of date. Scan the QR code on the laptop again.")
        status = 401 if Role.OWNER in self._tokens else 403
        if Role.VIEWER in allowed and _token_of(request):
            return RefusalError(
                status, "This link is wrong or out of date. Ask the person at the laptop for a new one."
            )
        if _wants_page(request) and not _token_of(request):
            return RefusalError(status, DIRECTIONS)
        if Role.OWNER in self._tokens:
            text = "The dashboard's token is missing or wrong. Use the link that the laptop printed when it started."
            return RefusalError(status, text)
        if _wants_page(request):
            return RefusalError(status, "This link does not open the dashboard. The dashboard is on the laptop itself.")
        return RefusalError(status, "The dashboard answers only on the laptop itself. --dashboard-token changes that.")


Gate = LocalGate | NetworkGate


def guard(gate: Gate, connections: Connections) -> Middleware:
    """Lets a request through only if its route names one of its roles, and turns refusals into replies."""

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            allowed = _allowed_roles(request)
            if not (roles := gate.roles_of(request) & allowed):
                raise gate.refusal(request, allowed)
            _check_origin(request)
            request[ROLES] = roles
            connections.grant(request, max(TRUST.get(role, Trust.ANONYMOUS) for role in roles))
            response = await handler(request)
        except (RefusalError, UserError) as error:
            status = error.status if isinstance(error, RefusalError) else 409
            return _refusal(request, str(error), status)
        except web.HTTPNotFound:
            return _refusal(request, "There is nothing at this address. Check its spelling.", 404)
        except web.HTTPMethodNotAllowed as error:
            methods = " or ".join(sorted(error.allowed_methods - {"HEAD"}))
            response = _refusal(request, f"This address takes {methods}, not {request.method}.", 405)
            response.headers["Allow"] = error.headers["Allow"]
            return response
        if isinstance(response, web.FileResponse):  # its route has checked the secret in a visitor's link
            connections.grant(request, Trust.AUDIENCE)
        if (
            Role.OWNER in roles
            and request.secure
            and request.query.get("token")
            and response.content_type == "text/html"
        ):
            # A page that was opened with the dashboard's token makes its calls without it.
            response.set_cookie(COOKIE, request.query["token"], secure=True, httponly=True, samesite="Strict")
        return response

    return middleware


def keep_audience_apart(connections: Connections, site_for: Callable[[bool], Site]) -> Middleware:
    """Moves a request's connection to its route's loop. `site_for` is told whether the route is the audience's."""

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        site = site_for(bool(_allowed_roles(request) & AUDIENCE))
        if site.loop is asyncio.get_running_loop():
            return await handler(request)
        if connection := connections.of(request):
            await connection.move(request, site)
        return web.Response(status=503)  # it is sent only if the connection is being closed to make room

    return middleware


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    host = request.host if response.status < 400 else "localhost"  # a refused Host may be anything
    response.headers.update({name: value.format(host=host) for name, value in HEADERS.items()})


def _allowed_roles(request: web.Request) -> Role:
    """The route that matched decides, as a path can be spelt in many ways. Only the owner learns that none did."""
    return Role.OWNER if request.match_info.http_exception else allowed_roles(request.match_info.handler)


def _wants_page(request: web.Request) -> bool:
    return "text/html" in request.headers.get("Accept", "")


def _refusal(request: web.Request, text: str, status: int) -> web.Response:
    return _refusal_page(text, status) if _wants_page(request) else json_reply({"error": text}, status)


def _refusal_page(text: str, status: int) -> web.Response:
    """Makes a page that has the text's first sentence as its heading."""
    reason, _, advice = html.escape(readable(text)).partition(". ")
    page = Template((STATIC / "refusal.html").read_text("utf-8")).substitute(
        reason=reason.removesuffix("."), advice=advice
    )
    return web.Response(text=page, status=status, content_type="text/html")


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


def is_same_secret(given: str, expected: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))
