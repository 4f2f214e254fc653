"""The booth's own page, and the HTTP calls with which the operator controls the booth."""

import time
from collections import Counter

from aiohttp import web
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.storage.booth_settings import LinkMinutes, SocialCut, TakeSeconds
from nreal_observer.bridge.web.booth.service import Booth, is_file
from nreal_observer.bridge.web.replies import expect_no_body, json_reply, page, read_body
from nreal_observer.bridge.web.roles import Role, allow


class _SettingsBody(Struct, forbid_unknown_fields=True):
    auto_takes: bool | UnsetType = UNSET
    max_seconds: TakeSeconds | UnsetType = UNSET
    social_cut: SocialCut | UnsetType = UNSET
    replays: bool | UnsetType = UNSET
    share_links: bool | UnsetType = UNSET
    link_minutes: LinkMinutes | UnsetType = UNSET
    address: str | UnsetType = UNSET


class _CodeBody(Struct, forbid_unknown_fields=True):
    name: str


class OperatorRoutes:
    """The routes at `/booth` and under `/api/booth`."""

    def __init__(self, booth: Booth) -> None:
        self._booth = booth

    def routes(self) -> list[web.RouteDef]:
        routes = [
            web.get("/booth", self._page),
            web.get("/api/booth", self._status),
            web.post("/api/booth", self._change),
            web.post("/api/booth/code", self._show_code),
            web.delete("/api/booth/code", self._hide_code),
            web.delete("/api/booth/replays/{name}", self._leave_out),
        ]
        return allow(Role.OWNER, routes)

    async def _page(self, request: web.Request) -> web.Response:
        return page("booth.html")

    async def _status(self, _: web.Request) -> web.Response:
        booth = self._booth
        screen, addresses, last = booth.screen, booth.addresses, booth.control.last_recording
        viewers = booth.links.viewer(addresses[0])
        cuts = [job.status for job in booth.cuts.values()]
        states = Counter(cut.state for cut in cuts)
        return json_reply(
            {
                "settings": {name: getattr(booth.settings, name) for name in _SettingsBody.__struct_fields__},
                "activity": booth.director.activity._asdict(),
                "detection_advice": booth.director.detection_advice,
                "last_failure": last.reason if last else None,
                "code": screen.code and {"name": screen.code.path.name, "url": screen.code.url},
                "valid_links": len(booth.showings.links.valid(time.perf_counter_ns())),
                "replay": screen.replay and screen.replay.clip.path.name,
                "replay_clips": [clip.path.name for clip in booth.showings.replays.clips],
                "cuts": {
                    "waiting": states["waiting"] + states["running"],
                    "done": states["done"],
                    "failed": states["failed"],
                    "last_failure": next((cut.text for cut in reversed(cuts) if cut.state == "failed"), None),
                },
                "addresses": addresses,
                "links": {
                    "screen": f"{booth.links.dashboard}feed",
                    "remote_screen": viewers and f"{viewers}&screen={booth.screen_key}",
                    "viewers": viewers,
                },
            }
        )

    async def _change(self, request: web.Request) -> web.Response:
        booth, body = self._booth, await read_body(request, _SettingsBody)
        if body.address not in (UNSET, "", booth.settings.address, *booth.addresses):
            raise RefusalError(400, f"'address' should be one of: {', '.join(booth.addresses)}.")
        changes = {name: value for name, value in asdict(body).items() if value is not UNSET}
        await booth.change(replace(booth.settings, **changes))
        return await self._status(request)

    async def _show_code(self, request: web.Request) -> web.Response:
        booth, name = self._booth, (await read_body(request, _CodeBody)).name
        path, recording = booth.control.library.paths().get(name), booth.control.studio.recording
        if not booth.settings.share_links:
            raise RefusalError(409, "The visitors' QR codes are switched off. Switch them on first.")
        if path is None or not is_file(path):
            raise RefusalError(404, "There is no recording of that name.")
        if recording and recording.path == path:
            raise RefusalError(409, "That is still being recorded.")
        link = booth.showings.show_code(time.perf_counter_ns(), booth.settings, path)
        booth.poll()
        return json_reply({"url": booth.url_of(link)})

    async def _hide_code(self, request: web.Request) -> web.Response:
        await expect_no_body(request)
        self._booth.showings.display.hide()
        self._booth.poll()
        return json_reply({})

    async def _leave_out(self, request: web.Request) -> web.Response:
        await expect_no_body(request)
        replays, name = self._booth.showings.replays, request.match_info["name"]
        if (path := self._booth.control.library.paths().get(name)) is None:
            raise RefusalError(404, "There is no recording of that name.")
        replays.remove(path)
        self._booth.poll()
        return json_reply({})
