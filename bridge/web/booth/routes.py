"""All of the booth's routes."""

from aiohttp import web

from nreal_observer.bridge.web.booth.audience_routes import ScreenRoutes, VisitorRoutes
from nreal_observer.bridge.web.booth.operator_routes import OperatorRoutes
from nreal_observer.bridge.web.booth.service import Booth


def booth_routes(booth: Booth) -> list[web.RouteDef]:
    return [*OperatorRoutes(booth).routes(), *ScreenRoutes(booth).routes(), *VisitorRoutes(booth).routes()]
