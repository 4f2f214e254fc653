"""What the pages know of the service, and the things that they can make it do. It lives on the web's event loop."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from nreal_observer.bridge import orders, reports
from nreal_observer.bridge.nudges import Nudge, save_nudge
from nreal_observer.bridge.settings import Settings
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.web.replies import RefusalError

CONFIRM_S, CLAIM_S = 5.0, 0.3
FINISH_S = 120.0  # a phone may have a minute of frames still to send
PREVIEW_WAIT_S = 1.5


class Control:
    def __init__(self, settings: Settings, library: Library, nudges_file: Path) -> None:
        self.settings = settings
        self.library = library
        self.order: Callable[[orders.RelayOrder | orders.StudioOrder], None] = lambda _: None
        self.ports: reports.RelayReady | None = None
        self.setup: reports.StudioReady | None = None
        self.relay = reports.RelayStatus()
        self.studio = reports.StudioStatus()
        self.nudges = dict(settings.nudges)
        self.warnings: deque[str] = deque(maxlen=20)
        self._nudges_file = nudges_file
        self._previews: dict[str, tuple[int, float, bytes]] = {}  # its number, when it came, and the JPEG
        self._preview_numbers = count(1)
        self._asked_at: dict[str, float] = {}
        self._outcome: reports.Recorded | reports.RecordingFailed | None = None
        self._saved_map: reports.MapSaved | None = None
        self._ordered: dict[int, reports.MeasuredAlignment] = {}  # by camera
        self._changed = asyncio.Event()
        self._starting = asyncio.Lock()

    def take(self, report: reports.Report) -> None:
        match report:
            case reports.RelayReady():
                self.ports = report
            case reports.StudioReady():
                self.setup = report
            case reports.RelayStatus():
                self.relay = report
            case reports.StudioStatus():
                self.studio = report
                self._align_the_unaligned()
                if report.recording and report.recording.seconds:  # now, in case the studio never reports its end
                    self.library.add(report.recording.path, report.recording.take)
            case reports.MapSaved():
                self._saved_map = report
            case reports.Preview(name, jpeg):
                self._previews[name] = (next(self._preview_numbers), time.monotonic(), jpeg)
            case reports.Recorded():
                self._outcome = report
                self.library.add(report.path, report.take)
            case reports.RecordingFailed(text):
                self._outcome = report
                self.warnings.appendleft(text)
            case reports.Notice(text, True) if text not in self.warnings:
                self.warnings.appendleft(text)
        self._changed.set()
        self._changed = asyncio.Event()

    async def start_recording(self) -> reports.RecordingStatus:
        """Starting while recording changes nothing."""
        async with self._starting:
            await self.until(lambda: not (self.studio.recording and self.studio.recording.finishing), FINISH_S)
            # The first picture may be shown a moment before the status that tells of it.
            if not self.studio.recording and await self.until(lambda: self.studio.on_air.has_picture, 1):
                if not self.studio.recording:
                    self.order(self.library.new_recording())
                await self.until(lambda: self.studio.recording is not None, CONFIRM_S)
            if (started := self.studio.recording) is None:
                raise RefusalError(409, "There is no picture to record. Start the camera first.")
            # The name is claimed with the first frame, and moves on if another service has taken it.
            await self.until(lambda: not self.studio.recording or self.studio.recording.take is not None, CLAIM_S)
            return self.studio.recording or started

    async def stop_recording(self) -> reports.Recorded:
        """Returns once the file is complete."""
        if self.studio.recording is None:
            raise RefusalError(409, "Nothing is being recorded.")
        earlier = self._outcome
        self.order(orders.StopRecording())
        if not await self.until(lambda: self._outcome is not earlier, FINISH_S):
            raise RefusalError(504, "The recording is still being finished.")
        if isinstance(self._outcome, reports.RecordingFailed):
            raise RefusalError(500, self._outcome.text)
        assert self._outcome
        if not self._outcome.frames:
            raise RefusalError(409, "No picture came while recording, so there is no file.")
        return self._outcome

    async def set_lock(self, locked: bool) -> None:
        self.order(orders.SetLock(locked))
        await self.until(lambda: self.relay.locked == locked, CONFIRM_S)

    async def set_accepted(self, name: str, accepted: bool) -> None:
        """Puts a waiting headset on air, or removes a headset. It returns once that has happened."""

        def is_waiting() -> bool:
            return any(headset.name == name and (accepted or not headset.removed) for headset in self.relay.waiting)

        if not self._headset(name) and all(headset.name != name for headset in self.relay.waiting):
            raise RefusalError(404, "No headset of that name is connected.")
        self.order(orders.SetAccepted(name, accepted))
        if not await self.until(lambda: not is_waiting() and (accepted or not self._headset(name)), CONFIRM_S):
            raise RefusalError(504, "The relay has not answered yet.")

    async def set_hidden(self, object_id: int, hidden: bool) -> None:
        def matching() -> list[bool]:
            return [shared.hidden == hidden for shared in self.relay.objects if shared.id == object_id]

        if not matching():
            raise RefusalError(404, f"There is no object {object_id}.")
        self.order(orders.SetHidden(object_id, hidden))
        await self.until(lambda: all(matching()), CONFIRM_S)

    def call(self, headset: str | None, object_id: int | None, method: str) -> None:
        """Sends an RPC to an object, or to the app of a headset with the shim."""
        headset = headset or next((shared.headset for shared in self.relay.objects if shared.id == object_id), None)
        known = next((known for known in self.relay.headsets if known.name == headset), None)
        if known is None:
            raise RefusalError(404, "There is no such object or headset.")
        if object_id is None and known.shim is None:
            raise RefusalError(409, "A stock app takes RPCs only on its objects.")
        if known.link == "not responding":
            raise RefusalError(409, "That headset is not responding.")
        self.order(orders.Call(known.name, object_id, method))

    async def nudge(self, headset: str, step: Nudge | None) -> Nudge:
        """Adds the step and saves the sum. None forgets the headset's nudges. It returns once the sum is in use."""
        if headset not in self.nudges and all(known.name != headset for known in self.relay.headsets):
            raise RefusalError(404, "No headset of that name is connected.")
        total = self._save_nudge(headset, step)
        await self.until(lambda: all(one.nudge == self.nudges.get(one.name) for one in self.relay.headsets), CONFIRM_S)
        return total or Nudge()

    def _save_nudge(self, headset: str, step: Nudge | None) -> Nudge | None:
        total = save_nudge(self._nudges_file, headset, step)
        others = {name: nudge for name, nudge in self.nudges.items() if name != headset}
        self.nudges = others | ({headset: total} if total else {})
        self.order(orders.SetNudges(self.nudges))
        return total

    def camera(self, number: int) -> reports.CameraStatus:
        if not 1 <= number <= len(self.settings.cameras):
            raise RefusalError(404, f"There is no camera {number}.")
        return self.studio.cameras[number - 1] if self.studio.cameras else reports.CameraStatus(number)

    async def order_studio(self, order: orders.StudioOrder, is_done: Callable[[], bool]) -> None:
        if not self.studio.cameras:
            raise RefusalError(409, "There is no camera. Start with --camera, or wait until the service is ready.")
        self.order(order)
        if not await self.until(is_done, CONFIRM_S):
            raise RefusalError(504, "The studio has not answered yet.")

    async def save_map(self, camera: int) -> reports.MapSaved:
        path = self.library.new_file("marker-map.toml")
        earlier = self._saved_map
        await self.order_studio(orders.SaveMap(camera, path), lambda: self._saved_map is not earlier)
        assert self._saved_map
        if self._saved_map.failure:
            raise RefusalError(409, self._saved_map.failure)
        return self._saved_map

    async def use_alignment(self, camera: int, measured: reports.MeasuredAlignment) -> None:
        headset = self._headset(measured.headset)
        if headset is None or (headset.world != measured.world and not self.is_in_use(measured)):
            raise RefusalError(409, "That was measured before a restart or a recentre. Measure again.")
        self._order_alignment(camera, measured)
        await self.until(lambda: self.is_in_use(measured), CONFIRM_S)

    def is_in_use(self, measured: reports.MeasuredAlignment) -> bool:
        """Only the relay knows, as a measurement holds for one origin of the headset."""
        headset = self._headset(measured.headset)
        return headset is not None and headset.measured == measured.anchor_from_world

    def _headset(self, name: str) -> reports.HeadsetStatus | None:
        return next((headset for headset in self.relay.headsets if headset.name == name), None)

    def _order_alignment(self, camera: int, measured: reports.MeasuredAlignment) -> None:
        if measured.headset in self.nudges:  # it corrected the alignment that this replaces
            self._save_nudge(measured.headset, None)
        self._ordered[camera] = measured
        self.order(orders.SetAlignment(measured.world, measured.anchor_from_world))

    def _align_the_unaligned(self) -> None:
        for camera in self.studio.cameras:
            measured = camera.alignment
            if measured and measured.error_cm is None and measured not in self._ordered.values():
                self._order_alignment(camera.number, measured)

    async def next_preview(self, name: str, seen: int) -> tuple[int, bytes] | None:
        """The newest picture, once it is not the one already seen. A slow viewer so skips, and never falls behind."""

        def is_news() -> bool:
            number, came_at, _ = self._previews.get(name, (seen, 0.0, b""))
            return number != seen and time.monotonic() - came_at < 1

        if time.monotonic() - self._asked_at.get(name, -1.0) > 0.5:
            self._asked_at[name] = time.monotonic()
            self.order(orders.WantPreview(name))
        return self._previews[name][::2] if await self.until(is_news, PREVIEW_WAIT_S) else None

    async def until(self, condition: Callable[[], bool], timeout_s: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await self._changed.wait()
        return condition()
