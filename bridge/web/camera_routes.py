"""The HTTP calls that direct and calibrate the cameras."""

from typing import Annotated, Literal

from aiohttp import web
from msgspec import Meta, Struct

from nreal_observer.bridge import orders
from nreal_observer.bridge.reports import CameraStatus, StudioStatus
from nreal_observer.bridge.settings import MAX_DELAY_MS, WEARERS_VIEW
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.replies import RefusalError, json_reply, read_body
from nreal_observer.calibration.units import MILLISECOND

CAMERA = "/api/cameras/{camera:[0-9]{1,3}}"


class ProgrammeBody(Struct, forbid_unknown_fields=True):
    camera: int | Literal["wearer"] | None = None
    inset: bool | None = None


class DelayBody(Struct, forbid_unknown_fields=True):
    ms: Annotated[float, Meta(ge=-MAX_DELAY_MS, le=MAX_DELAY_MS)]


class CalibrationBody(Struct, forbid_unknown_fields=True):
    kind: Literal["lens", "delay"]
    headset: str | None = None


class MatteBody(Struct, forbid_unknown_fields=True):
    enabled: bool


def programme_of(studio: StudioStatus) -> dict[str, object]:
    return {"camera": studio.programme or WEARERS_VIEW, "inset": studio.inset}


class CameraRoutes:
    def __init__(self, control: Control) -> None:
        self._control = control

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/programme", self._programme),
            web.post("/api/matte", self._matte),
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
        body, control = await read_body(request, ProgrammeBody), self._control
        camera = control.studio.programme if body.camera is None else 0
        if isinstance(body.camera, int):
            camera = control.camera(body.camera).number
        wanted = (camera, control.studio.inset if body.inset is None else body.inset)
        order = orders.SetProgramme(*wanted)
        await control.order_studio(order, lambda: (control.studio.programme, control.studio.inset) == wanted)
        return json_reply(programme_of(control.studio))

    async def _matte(self, request: web.Request) -> web.Response:
        body, control = await read_body(request, MatteBody), self._control
        await control.order_studio(orders.SetMatte(body.enabled), lambda: control.studio.matte == body.enabled)
        return json_reply(body)

    async def _delay(self, request: web.Request) -> web.Response:
        body = await read_body(request, DelayBody)
        order = orders.SetDelay(self._camera(request).number, round(body.ms * MILLISECOND))
        await self._control.order_studio(order, lambda: abs(self._camera(request).delay_ms - body.ms) < 0.001)
        return json_reply(body)

    async def _calibrate(self, request: web.Request) -> web.Response:
        camera = self._camera(request)
        if request.method == "DELETE":
            order = orders.Calibrate(camera.number, None)
            await self._control.order_studio(order, lambda: self._camera(request).calibration is None)
            return json_reply({})
        body = await read_body(request, CalibrationBody)
        if not camera.has_picture:
            raise RefusalError(409, "That camera gives no picture. Start it first.")

        def has_begun() -> bool:
            calibration = self._camera(request).calibration
            return calibration is not None and (calibration.kind, calibration.state) == (body.kind, "collecting")

        await self._control.order_studio(orders.Calibrate(camera.number, body.kind, body.headset), has_begun)
        return json_reply(body)

    async def _use_alignment(self, request: web.Request) -> web.Response:
        camera = self._camera(request)
        if camera.alignment is None:
            raise RefusalError(409, "No alignment has been measured. Measure the delay first.")
        await self._control.use_alignment(camera.number, camera.alignment)
        return json_reply({"headset": camera.alignment.headset})

    async def _learn_background(self, request: web.Request) -> web.Response:
        await self._control.order_studio(orders.LearnBackground(self._camera(request).number), lambda: True)
        return json_reply({})

    async def _save_map(self, request: web.Request) -> web.Response:
        saved = await self._control.save_map(self._camera(request).number)
        return json_reply({"path": str(saved.path), "markers": saved.markers})
