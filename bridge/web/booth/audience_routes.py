"""The routes of the audience's screen, and of the visitors' links.

On the network's port they run on the audience's thread, so they do only what `Booth` allows other threads to.
"""

import asyncio
import datetime
import io
import time
from pathlib import Path

import segno
from aiohttp import web

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.web.access import is_same_secret
from nreal_observer.bridge.web.booth.clip_links import ClipLink
from nreal_observer.bridge.web.booth.service import Booth, ShownCode, is_file
from nreal_observer.bridge.web.replies import json_reply, page
from nreal_observer.bridge.web.roles import Role, allow, roles_of
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import SECOND

DEAD_LINK = "This link has expired, or its clip is no longer shared. Ask at the booth for a new code."


class ScreenRoutes:
    """The routes under `/audience`. None of them takes a recording's name, or gives one away."""

    def __init__(self, booth: Booth) -> None:
        self._booth = booth
        self._logo_png: bytes | None = None

    def routes(self) -> list[web.RouteDef]:
        routes = [
            web.get("/audience/state", self._state),
            web.get("/audience/logo", self._logo),
            web.get("/audience/replays/{id}", self._replay),
            web.get("/audience/codes/{id}/qr", self._qr),
            web.get("/audience/codes/{id}/video", self._code_video),
        ]
        return allow(Role.OWNER | Role.VIEWER, routes)

    async def _state(self, request: web.Request) -> web.Response:
        booth, screen = self._booth, self._booth.screen
        replay, code = screen.replay, screen.code if self._is_booths_screen(request) else None
        return json_reply(
            {
                "has_logo": booth.control.settings.logo is not None,
                "replay": replay and {"id": replay.id, "at_s": (time.perf_counter_ns() - replay.began_ns) / SECOND},
                "code": code and {"id": code.id, "is_previous": code.is_previous},
                "is_self_signed": booth.links.is_self_signed,
                "seconds_left": screen.seconds_left,
                "trouble": screen.trouble,
            }
        )

    async def _logo(self, _: web.Request) -> web.Response:
        if (path := self._booth.control.settings.logo) is None:
            raise RefusalError(404, "The booth has no logo. --logo gives it one.")
        try:
            self._logo_png = self._logo_png or await asyncio.to_thread(_logo_as_png, path)
        except UserError:  # its text has the file's path, which a viewer should not learn
            raise RefusalError(404, "The booth's logo cannot be read.") from None
        return web.Response(body=self._logo_png, content_type="image/png")

    async def _replay(self, request: web.Request) -> web.FileResponse:
        replay = self._booth.screen.replay
        if not (replay and is_same_secret(request.match_info["id"], replay.id) and is_file(replay.clip.path)):
            raise RefusalError(404, "That clip is not being replayed.")
        return _video(replay.clip.path)

    async def _qr(self, request: web.Request) -> web.Response:
        png = io.BytesIO()
        segno.make_qr(self._code(request).url, error="m").save(png, kind="png", scale=12, border=4)
        return web.Response(body=png.getvalue(), content_type="image/png")

    async def _code_video(self, request: web.Request) -> web.FileResponse:
        return _video(self._code(request).path)

    def _code(self, request: web.Request) -> ShownCode:
        code = self._booth.screen.code
        if not (code and self._is_booths_screen(request) and is_same_secret(request.match_info["id"], code.id)):
            raise RefusalError(404, "That code is not on the screen.")
        return code

    def _is_booths_screen(self, request: web.Request) -> bool:
        """A viewer is not shown the codes, as each of them would get every visitor's clip."""
        key = request.query.get("screen", "")
        return Role.OWNER in roles_of(request) or is_same_secret(key, self._booth.screen_key)


class VisitorRoutes:
    """The routes under `/clip`. They need no token, because the key in the path is the secret."""

    def __init__(self, booth: Booth) -> None:
        self._booth = booth

    def routes(self) -> list[web.RouteDef]:
        routes = [
            web.get("/clip/{key}", self._page),
            web.get("/clip/{key}/state", self._state),
            web.get("/clip/{key}/{file:video|cut}", self._file),
        ]
        return allow(Role.ANYONE, routes)

    async def _page(self, request: web.Request) -> web.Response:
        self._link(request).is_opened = True
        return page("booth-clip.html")

    async def _state(self, request: web.Request) -> web.Response:
        link = self._link(request)
        job = self._booth.cuts.get(link.path)
        cut = None
        if job and job.status.state in ("waiting", "running"):
            cut = "waiting"
        elif job:
            cut = "ready" if self._cut_of(link) else "failed"
        return json_reply({"seconds_left": (link.expires_ns - time.perf_counter_ns()) / SECOND, "cut": cut})

    async def _file(self, request: web.Request) -> web.FileResponse:
        link, is_cut = self._link(request), request.match_info["file"] == "cut"
        if (path := self._cut_of(link) if is_cut else link.path) is None:
            raise RefusalError(404, "This clip has no version for social media, or it is not ready yet.")
        # The recording's own name may be the operator's note, and is not for the visitor.
        made = datetime.datetime.fromtimestamp(link.path.stat().st_mtime)
        name = f"clip-{made:%Y%m%d-%H%M%S}{'-social' * is_cut}.mp4"
        return _video(path, f'{"attachment" if "download" in request.query else "inline"}; filename="{name}"')

    def _link(self, request: web.Request) -> ClipLink:
        link = self._booth.showings.links.find(time.perf_counter_ns(), request.match_info["key"])
        if link is None or not is_file(link.path):
            raise RefusalError(404, DEAD_LINK)
        return link

    def _cut_of(self, link: ClipLink) -> Path | None:
        job = self._booth.cuts.get(link.path)
        return job.out if job and job.status.state == "done" and is_file(job.out) else None


def _video(path: Path, disposition: str = "inline") -> web.FileResponse:
    return web.FileResponse(path, headers={"Content-Type": "video/mp4", "Content-Disposition": disposition})


def _logo_as_png(path: Path) -> bytes:
    from nreal_observer.bridge.imaging.logo import logo_as_png  # it loads OpenCV, which would delay the start

    return logo_as_png(path)
