"""The HTTP calls that choose the programme and calibrate the cameras."""

from typing import Annotated, Literal

from aiohttp import web
from msgspec import UNSET, Meta, Struct, UnsetType

from nreal_observer.bridge.ipc import commands
from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.ipc.events import CameraStatus, StudioStatus
from nreal_observer.bridge.ipc.settings import WEARERS_VIEW
from nreal_observer.bridge.scene.reader import is_head
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.replies import expect_no_body, json_reply, read_body
from nreal_observer.calibration.base.units import MILLISECOND
from nreal_observer.calibration.delay.results import MAX_DELAY_MS

CAMERA = "/api/cameras/{camera:[0-9]{1,3}}"


class _ProgrammeBody(Struct, forbid_unknown_fields=True):
    camera: int | Literal["wearer"] | None = None
    inset: bool | None = None
    headset: str | UnsetType | None = UNSET  # null for all of them


class _DelayBody(Struct, forbid_unknown_fields=True):
    ms: Annotated[float, Meta(ge=-MAX_DELAY_MS, le=MAX_DELAY_MS)]


class _CalibrationBody(Struct, forbid_unknown_fields=True):
    kind: Literal["lens", "delay"]
    headset: str | None = None


class _SwitchBody(Struct, forbid_unknown_fields=True):
    enabled: bool


def programme_of(studio: StudioStatus) -> dict[str, object]:
    return {"camera": studio.programme or WEARERS_VIEW, "inset": studio.inset, "headset": studio.headset}


class CameraRoutes:
    """The routes under `/api/cameras`, and those for the programme and its switches."""

    def __init__(self, control: Control) -> None:
        self._control = control

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/programme", self._programme),
            web.post("/api/matte", self._matte),
            web.post("/api/hide-anchor", self._hide_anchor),
            web.post(f"{CAMERA}/delay", self._delay),
            web.post(f"{CAMERA}/calibration", self._calibrate),
            web.delete(f"{CAMERA}/calibration", self._calibrate),
            web.post(f"{CAMERA}/alignment", self._use_alignment),
            web.post(f"{CAMERA}/background", self._learn_background),
            web.post(f"{CAMERA}/map", self._save_map),
        ]

    def _camera(self, request: web.Request) -> CameraStatus:
        return self._control.camera(int(request.match_info["camera"]))

    async def _programme(self, request: web.Request) -> web.Response:
        body, control = await read_body(request, _ProgrammeBody), self._control
        camera = control.camera(body.camera).number if isinstance(body.camera, int) else body.camera
        if isinstance(body.headset, str) and not control.headset(body.headset):
            raise RefusalError(404, "No headset of that name is on air.")
        headset = None if body.headset is UNSET else body.headset or commands.ALL_HEADSETS
        await control.request(commands.SetProgramme(0 if camera == "wearer" else camera, body.inset, headset))
        return json_reply(programme_of(control.studio))

    async def _matte(self, request: web.Request) -> web.Response:
        body = await read_body(request, _SwitchBody)
        await self._control.request(commands.SetMatte(body.enabled))
        return json_reply(body)

    async def _hide_anchor(self, request: web.Request) -> web.Response:
        body = await read_body(request, _SwitchBody)
        await self._control.request(commands.HideAnchor(body.enabled))
        return json_reply(body)

    async def _delay(self, request: web.Request) -> web.Response:
        body = await read_body(request, _DelayBody)
        await self._control.request(commands.SetDelay(self._camera(request).number, round(body.ms * MILLISECOND)))
        return json_reply(body)

    async def _calibrate(self, request: web.Request) -> web.Response:
        camera = self._camera(request)
        if request.method == "DELETE":
            await expect_no_body(request)
            await self._control.request(commands.Calibrate(camera.number, None))
            return json_reply({})
        body = await read_body(request, _CalibrationBody)
        if not camera.has_picture:
            raise RefusalError(409, "That camera gives no picture. Start it first.")
        if (running := camera.calibration) and running.state in ("collecting", "solving"):
            if running.kind == body.kind and body.headset is None:
                return json_reply(body)  # a second press must not discard what has been collected
            raise RefusalError(409, f"The {running.kind} is being measured. Wait until that is done, or cancel it.")
        headset = self._wearer(body.headset) if body.kind == "delay" else None
        await self._control.request(commands.Calibrate(camera.number, body.kind, headset))
        return json_reply(body)

    def _wearer(self, name: str | None) -> str:
        """Returns the headset to measure a delay with. If none is named, the one whose content is on air is first."""
        relay = self._control.relay
        names = [one.name for one in relay.headsets if name in (None, one.name) and one.link != "not responding"]
        if not names:
            which = "No glasses are" if name is None else "No headset of that name is"
            raise RefusalError(409, f"{which} connected. The delay is measured from their movement, so start the app.")
        with_head = [one.headset for one in relay.objects if is_head(one.key) and one.headset in names]
        if not with_head:
            remedy = "Share an object of a class named Head, or build the app with the shim."
            raise RefusalError(409, f"The app sends no head pose, from which the delay is measured. {remedy}")
        return max(with_head, key=lambda one: one == self._control.studio.headset)

    async def _use_alignment(self, request: web.Request) -> web.Response:
        await expect_no_body(request)
        camera = self._camera(request)
        if camera.alignment is None:
            raise RefusalError(409, "No alignment has been measured. Measure the delay first.")
        await self._control.use_alignment(camera.alignment)
        return json_reply({"headset": camera.alignment.headset})

    async def _learn_background(self, request: web.Request) -> web.Response:
        await expect_no_body(request)
        await self._control.request(commands.LearnBackground(self._camera(request).number))
        return json_reply({})

    async def _save_map(self, request: web.Request) -> web.Response:
        await expect_no_body(request)
        camera, control = self._camera(request).number, self._control
        saved = control.saved_maps[camera] = await control.request(commands.SaveMap(camera, control.library.folder))
        return json_reply({"path": str(saved.path), "markers": saved.markers})
