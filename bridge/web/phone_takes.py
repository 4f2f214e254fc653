"""Tells each phone how the take stands and how the last one ended, and carries out a phone's Stop."""

import asyncio
import logging
from contextlib import suppress

from nreal_observer.bridge.ipc import events
from nreal_observer.bridge.ipc.commands import RefusalError, StopRecording
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.recording_outcome import RecordingOutcome, Stopper
from nreal_observer.calibration.base.units import MILLISECOND, SECOND
from nreal_observer.devices.phone.coverage import Coverage, Loss
from nreal_observer.devices.phone.packets import Stop

STOP_WAIT_S = 1.0

logger = logging.getLogger(__name__)


class PhoneTakes:
    """Follows the takes for the phones' pages. Only the web's event loop uses it."""

    def __init__(self, control: Control) -> None:
        self.coverage = {camera: Coverage() for camera in control.settings.phones}
        self._control = control
        self._running: events.RecordingStatus | None = None  # kept until its outcome comes, an event after its end
        self._on_air = 1  # at the take's end. The studio may cut to another camera before the outcome comes
        self._outcome_number = 0
        self._outcomes: dict[int, dict[str, object]] = {}  # by camera
        self._stopping: asyncio.Task[None] | None = None
        self._has_stopped = asyncio.Event()
        control.listen(self._on_event)

    def status(self, camera: int) -> dict[str, object]:
        """Returns the keys of a ping's reply that are about the takes. Times are on the laptop's clock."""
        running = self._running
        until_ns = running and (running.until_ns or running.limit_ns)
        recording = running and {
            "id": _id_of(running),
            "from_ms": running.from_ns / MILLISECOND,
            "until_ms": until_ns and until_ns / MILLISECOND,
            "limit_s": running.limit_ns and round((running.limit_ns - running.from_ns) / SECOND),
            "finishing": running.finishing,
        }
        return {"recording": recording, "last_recording": self._outcomes.get(camera)}

    def missed_take(self, camera: int, now_ns: int) -> dict[str, float] | None:
        """Returns the length of a take that is going on while this camera sends nothing."""
        running = self._running
        if running is None or running.finishing or self.coverage[camera].is_sending(now_ns):
            return None
        return {"seconds": (now_ns - running.from_ns) / SECOND}

    async def stop(self, camera: int, tap: Stop) -> None:
        """Ends the take at the moment of the tap, which every ping repeats until the page sees its effect.

        It returns once the studio knows where the take ends, so that the frames behind the ping stay out of it.
        """
        running = self._running
        if running is None or running.finishing or _id_of(running) != tap.take:
            return
        if self._stopping is None or self._stopping.done():
            at_ns = max(round(tap.at_ms * MILLISECOND), running.from_ns)
            self._stopping = asyncio.create_task(self._request_stop(camera, at_ns))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_stopped.wait(), STOP_WAIT_S)

    async def _request_stop(self, camera: int, at_ns: int) -> None:
        try:
            await self._control.stop_recording(Stopper("phone", camera), StopRecording(at_ns))
        except RefusalError as error:  # the outcome tells the page of a failure
            logger.info("Stop on camera %d was refused: %s", camera, error)

    def _on_event(self, event: events.Event) -> None:
        if isinstance(event, events.StudioStatus) and event.recording:
            self._running, self._on_air = event.recording, event.programme
        if (outcome := self._control.last_recording) and outcome.number != self._outcome_number:
            self._outcomes = {camera: self._describe(outcome, camera) for camera in self.coverage}
            self._outcome_number, self._running = outcome.number, None
        if self._running and not self._running.finishing:
            self._has_stopped.clear()
        else:
            self._has_stopped.set()

    def _describe(self, outcome: RecordingOutcome, camera: int) -> dict[str, object]:
        """Call it as the take ends, because frames that come after that are not in it."""
        span_ns = outcome.recorded and outcome.recorded.span_ns
        loss = self.coverage[camera].loss(*span_ns) if span_ns else Loss(0, 0)
        is_on_air = self._on_air == camera and self.coverage[camera].has_filmed
        return {
            "number": outcome.number,
            "state": outcome.state,
            "seconds": outcome.seconds,
            "reason": outcome.reason,
            "ended_by": outcome.ended_by,
            "ended_by_camera": outcome.ended_by_camera,
            "gaps_s": loss.gaps_ns / SECOND,
            "unsent_s": outcome.missing_s if is_on_air else loss.end_ns / SECOND,
            "missing_s": 0 if is_on_air else outcome.missing_s,
        }


def _id_of(recording: events.RecordingStatus) -> int:
    return recording.from_ns // MILLISECOND  # JavaScript's numbers cannot hold every count of nanoseconds
