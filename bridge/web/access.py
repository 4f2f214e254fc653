"""Access control: finds each request's roles, and compares them with those that its route names."""

import secrets
from collections.abc import Sequence
from fnmatch import fnmatchcase
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.web.connections import Connections, Trust
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.bridge.web.replies import json_reply
from nreal_observer.bridge.web.roles import ROLES, Role, allowed_roles
from nreal_observer.calibration.base.errors import UserError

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

TRUST = {Role.OWNER: Trust.OWNER, Role.PHONE: Trust.TOKEN, Role.VIEWER: Trust.TOKEN}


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
            if _matches(_token_of(request) or remembered, token):
                roles |= role
        return roles

    def refusal(self, request: web.Request, allowed: Role) -> RefusalError:
        if Role.PHONE in allowed:
            return RefusalError(403, "This link is not valid, or has been revoked. Scan the QR code again.")
        if Role.OWNER not in self._tokens:
            return RefusalError(403, "The dashboard answers only on the laptop itself. --dashboard-token changes that.")
        return RefusalError(401, "The dashboard's token is missing or wrong.")


Gate = LocalGate | NetworkGate


def guard(gate: Gate, connections: Connections) -> Middleware:
    """Lets a request through only if its route names one of its roles, and turns refusals into replies."""

    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            # The route that matched decides, because a path can be spelt in many ways.
            match = request.match_info
            allowed = Role.OWNER if match.http_exception else allowed_roles(match.handler)
            if not (roles := gate.roles_of(request) & allowed):
                raise gate.refusal(request, allowed)
            _check_origin(request)
            request[ROLES] = roles
            connections.grant(request, max(TRUST.get(role, Trust.ANONYMOUS) for role in roles))
            return await handler(request)
        except (RefusalError, UserError) as error:
            status = error.status if isinstance(error, RefusalError) else 409
            if "text/html" in request.headers.get("Accept", ""):
                return web.Response(text=str(error), status=status)
            return json_reply({"error": str(error)}, status)

    return middleware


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
