"""The web pages' side of the service: its latest status, and the way to send it commands."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from aiohttp import web
from msgspec import Meta, Struct

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc import commands, events
from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.ipc.processes import RELAY, STUDIO, Children
from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.storage.nudges import Nudge, save_nudge
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.web.recording_outcome import NO_PICTURE, OutcomeTracker, RecordingOutcome, Stopper
from nreal_observer.bridge.web.replies import expect_no_body, json_reply, read_body
from nreal_observer.calibration.base.errors import UserError

REPLY_TIMEOUT_S = 5.0
RECORDING_TIMEOUT_S = 120.0  # a phone may have a minute of frames still to send
PREVIEW_TIMEOUT_S, PREVIEW_MAX_AGE_S = 1.5, 1.0
STALLED_AFTER_S = 5.0  # a healthy child sends four statuses in a second
LAPTOP = Stopper("laptop")

logger = logging.getLogger(__name__)


class _StartBody(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(max_length=200)] | None = None
    seconds: Annotated[float, Meta(ge=0.1, le=24 * 3600)] | None = None
    without_camera: bool = False


class _NumberedPreview(NamedTuple):
    number: int
    received_s: float
    jpeg: bytes


class Control:
    """Holds the service's latest events, and sends commands for the routes. Only the web's event loop uses it."""

    def __init__(
        self,
        settings: Settings,
        children: Children,
        library: Library,
        nudges_file: Path,
        scene_file: Path | None = None,
    ) -> None:
        self.scene_file = scene_file
        self.settings = settings
        self.library = library
        self.ports: events.RelayReady | None = None
        self.setup: events.StudioReady | None = None
        self.relay = events.RelayStatus()
        self.studio = events.StudioStatus()
        self.nudges = dict(settings.nudges)
        self.warnings: deque[str] = deque(maxlen=20)
        self.saved_maps: dict[int, events.MapSaved] = {}  # the last one of each camera
        self.extra_status: dict[str, Callable[[], object]] = {}  # keys that other parts add to `/api/status`
        self._children = children
        self._heard_s: dict[str, float] = {}  # when each child last sent its status
        self._nudges_file = nudges_file
        self._nudge_lock = asyncio.Lock()
        self._previews: dict[str, _NumberedPreview] = {}
        self._preview_numbers = count(1)
        self._preview_came = asyncio.Event()
        self._applied: dict[int, events.MeasuredAlignment] = {}  # the last one from each camera
        self._aligning: dict[int, asyncio.Task[None]] = {}  # the loop holds a task only weakly
        self._outcomes = OutcomeTracker(library.folder)
        self._listeners: list[Callable[[events.Event], None]] = []

    @property
    def last_recording(self) -> RecordingOutcome | None:
        return self._outcomes.last

    @property
    def recording_warnings(self) -> tuple[str, ...]:
        return self._outcomes.warnings

    def stalled(self) -> list[str]:
        """Returns the child processes whose status is out of date, because they hang or are being restarted."""
        return sorted(name for name, heard_s in self._heard_s.items() if time.monotonic() - heard_s > STALLED_AFTER_S)

    def listen(self, listener: Callable[[events.Event], None]) -> None:
        """Calls `listener` with each event, on the web's loop, after this object shows the event's effect."""
        self._listeners.append(listener)

    def on_event(self, event: events.Event) -> None:
        self._outcomes.on_event(event)
        self._apply(event)
        for listener in self._listeners:
            try:
                listener(event)
            except Exception:  # the other listeners must still get the event
                logger.exception("A listener could not handle %s.", type(event).__name__)

    def _apply(self, event: events.Event) -> None:
        match event:
            case events.RelayReady():
                self.ports = event
            case events.StudioReady():
                self.setup = event
            case events.RelayStatus():
                self.relay, self._heard_s[RELAY] = event, time.monotonic()
            case events.StudioStatus():
                self.studio, self._heard_s[STUDIO] = event, time.monotonic()
                if event.recording and event.recording.seconds:  # now, in case the studio crashes before its end
                    self.library.add(event.recording.path, event.recording.take)
                for camera in event.cameras:
                    measured = camera.alignment
                    if measured and measured.error_cm is None and measured != self._applied.get(camera.number):
                        self._applied[camera.number] = measured
                        self._aligning[camera.number] = asyncio.create_task(self._use_first_alignment(measured))
            case events.ChildEnded(name, exit_status) if exit_status != 0:
                self._heard_s[name] = -float("inf")  # its last status is out of date at once
            case events.Preview(name, jpeg):
                self._previews[name] = _NumberedPreview(next(self._preview_numbers), time.monotonic(), jpeg)
                self._preview_came.set()
                self._preview_came.clear()
            case Recorded():
                self.library.add(event.path, event.take)
            case events.Notice(text, True) | events.RecordingFailed(text) if text not in self.warnings:
                self.warnings.appendleft(text)

    async def request(self, command: commands.Command, timeout_s: float = REPLY_TIMEOUT_S) -> Any:
        """Sends a command and returns its result. By then, `relay` or `studio` shows its effect."""
        if self.setup is None and isinstance(command, commands.StudioCommand):
            raise RefusalError(409, "There is no picture yet. Wait until the service is ready.")
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._children.request(command)), timeout_s)
        except TimeoutError:
            raise RefusalError(504, "The service has not answered yet. It may still carry this out.") from None

    async def start_recording(
        self, name: str | None = None, seconds: float | None = None, *, without_camera: bool = False
    ) -> Path:
        """Starts a recording, unless one is running, and returns its path."""
        self._outcomes.on_start_request()
        path: Path = await self.request(
            commands.StartRecording(self.library.folder, name, seconds, without_camera), RECORDING_TIMEOUT_S
        )
        return path

    async def stop_recording(self, stopper: Stopper, command: commands.StopRecording | None = None) -> Recorded:
        """Stops the recording, and returns once its file is complete."""
        self._outcomes.on_stop_request(stopper)
        recorded: Recorded = await self.request(command or commands.StopRecording(), RECORDING_TIMEOUT_S)
        if not recorded.frames:
            raise RefusalError(409, NO_PICTURE)
        return recorded

    async def record(self, request: web.Request, caller: Stopper = LAPTOP) -> web.Response:
        """Serves the record buttons. A phone is told the file's name, but never its folder."""
        try:
            if request.match_info["action"] == "start":
                body = await read_body(request, _StartBody)
                if body.without_camera and caller.kind == "phone":
                    raise RefusalError(403, "A phone cannot change what is on air.")
                path = await self.start_recording(body.name, body.seconds, without_camera=body.without_camera)
                return json_reply({"name": path.name})
            await expect_no_body(request)
            recorded = await self.stop_recording(caller)
        except RefusalError as error:
            if caller.kind != "phone":
                raise
            raise RefusalError(error.status, self._outcomes.without_folders(error.text)) from None
        figures = {"frames": recorded.frames, "seconds": recorded.seconds, "missing_s": recorded.missing_s}
        return json_reply({"name": recorded.path.name} | figures)

    async def preview(self, request: web.Request, name: str) -> web.Response:
        """Serves the newest preview, once it is not the one already seen. A slow viewer skips, and never lags."""
        self._children.post(commands.WantPreview(name))
        with suppress(TimeoutError):
            async with asyncio.timeout(PREVIEW_TIMEOUT_S):
                while True:
                    number, received_s, jpeg = self._previews.get(name, (0, -float("inf"), b""))
                    if str(number) != request.query.get("seen") and time.monotonic() - received_s < PREVIEW_MAX_AGE_S:
                        headers = {"Picture-Number": str(number)}
                        return web.Response(body=jpeg, content_type="image/jpeg", headers=headers)
                    await self._preview_came.wait()
        return web.Response(status=204)

    def camera(self, number: int) -> events.CameraStatus:
        if not 1 <= number <= len(self.settings.cameras):
            raise RefusalError(404, f"There is no camera {number}.")
        return self.studio.cameras[number - 1] if self.studio.cameras else events.CameraStatus(number)

    def headset(self, name: str | None) -> events.HeadsetStatus | None:
        """Returns the headset of this name, if it is on air."""
        return next((headset for headset in self.relay.headsets if headset.name == name), None)

    async def nudge(self, headset: str, step: Nudge | None) -> Nudge:
        """Adds a step to the headset's nudges, and saves, applies and returns the sum. None forgets its nudges."""
        async with self._nudge_lock:
            total = await asyncio.to_thread(save_nudge, self._nudges_file, headset, step)
            others = {name: nudge for name, nudge in self.nudges.items() if name != headset}
            self.nudges = others | ({headset: total} if total else {})
        with suppress(RefusalError):  # a slow or restarted relay still gets it, and a retry would add the step twice
            await self.request(commands.SetNudges(self.nudges))
        return total or Nudge()

    async def use_alignment(self, measured: events.MeasuredAlignment) -> None:
        headset = self.headset(measured.headset)
        if headset is None or (headset.world != measured.world and not self.is_in_use(measured)):
            raise RefusalError(409, "That was measured before a restart or a recentre. Measure again.")
        if measured.headset in self.nudges:  # they corrected the alignment that this one replaces
            await self.nudge(measured.headset, None)
        await self.request(commands.SetAlignment(measured.world, measured.anchor_from_world))

    def is_in_use(self, measured: events.MeasuredAlignment) -> bool:
        """Goes by the relay's status, because a measurement is valid for only one origin of the headset."""
        headset = self.headset(measured.headset)
        return headset is not None and headset.measured == measured.anchor_from_world

    async def _use_first_alignment(self, measured: events.MeasuredAlignment) -> None:
        """Gives the measurement to a headset that had no alignment, without asking the user."""
        try:
            await self.use_alignment(measured)
        except (RefusalError, UserError) as error:
            logger.warning("The measured alignment of %s is not used: %s", measured.headset, error)
            self.warnings.appendleft(f"The measured alignment of {measured.headset} is not used. {error}")
