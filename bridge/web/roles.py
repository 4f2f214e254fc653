"""The roles that a request can have, and the way in which a route names those that may use it."""

from collections.abc import Iterable
from enum import Flag, auto

from aiohttp import web
from aiohttp.typedefs import Handler


class Role(Flag):
    """What a request has proved. Every request has `ANYONE`, and no role includes another."""

    NOBODY = 0
    ANYONE = auto()
    VIEWER = auto()  # it has the viewers' token
    PHONE = auto()  # it has the phone's token
    OWNER = auto()  # it comes from the laptop itself, or has the dashboard's token


ROLES = web.RequestKey("roles", Role)


def allow(roles: Role, routes: Iterable[web.RouteDef]) -> list[web.RouteDef]:
    """Returns the routes, opened to these roles. A route that has not been through here is refused to everyone."""
    return [web.route(route.method, route.path, _with_roles(route.handler, roles), **route.kwargs) for route in routes]


def roles_of(request: web.Request) -> Role:
    """Returns those of its route's roles that a request has."""
    return request[ROLES]


def allowed_roles(handler: object) -> Role:
    return getattr(handler, "roles", Role.NOBODY)


def _with_roles(handler: Handler, roles: Role) -> Handler:
    if allowed_roles(handler):
        raise ValueError("A route's roles are named only once.")

    async def with_roles(request: web.Request) -> web.StreamResponse:
        return await handler(request)

    vars(with_roles)["roles"] = roles
    return with_roles
