"""Connects the booth's logic to the service: it follows the events, sends the commands, and reads the clock."""

import asyncio
import hmac
import logging
import secrets
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc import events
from nreal_observer.bridge.ipc.commands import RefusalError
from nreal_observer.bridge.ipc.processes import STUDIO
from nreal_observer.bridge.storage.booth_settings import BoothSettings
from nreal_observer.bridge.web.booth.clip_links import MAX_LINKS, ClipLink
from nreal_observer.bridge.web.booth.director import Observation, Refusal, Start, Stop, TakeDirector
from nreal_observer.bridge.web.booth.replays import Clip, Replay
from nreal_observer.bridge.web.booth.showings import Showings
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.options import WebOptions
from nreal_observer.bridge.web.recording_outcome import Stopper
from nreal_observer.bridge.web.render_job import RenderJob
from nreal_observer.bridge.web.renders import RenderRequest, Renders
from nreal_observer.calibration.base.bounded_dict import BoundedDict
from nreal_observer.calibration.base.errors import UserError, internal_error
from nreal_observer.calibration.base.units import SECOND

CHECK_DISK_EVERY_NS = 2 * SECOND
CHECK_ADDRESSES_EVERY_NS = 5 * SECOND
FAILURE_SHOWN_NS = 15 * SECOND

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShownCode:
    id: str
    url: str
    path: Path
    is_previous: bool  # the next visitor has the glasses on


@dataclass(frozen=True)
class Screen:
    """What the audience's screen shows now. It is replaced as a whole, because another thread reads it."""

    replay: Replay | None = None
    code: ShownCode | None = None
    seconds_left: float | None = None  # of one of the booth's own takes
    trouble: Literal["cannot record", "not saved"] | None = None


class Booth:
    """Runs the booth on the web's loop. Other threads may read `screen_key`, `screen` and `cuts`, and open a link."""

    def __init__(
        self,
        control: Control,
        renders: Renders,
        links: Links,
        options: WebOptions,
        notify: Callable[[events.Notice], None],
    ) -> None:
        self.control = control
        self.links = links
        self.settings = _with_screen_key(options.booth)
        self.director = TakeDirector(control.settings.usual_bytes_per_s)
        self.showings = Showings(_new_secret)
        self.screen = Screen()
        self.cuts: BoundedDict[Path, RenderJob] = BoundedDict(MAX_LINKS)  # by their recordings
        self._renders = renders
        self._save = options.save_booth
        self._saving = asyncio.Lock()
        self._notify = notify
        self._tasks: set[asyncio.Task[None]] = set()
        self._free_bytes: int | None = None
        self._disk_due_ns = self._addresses_due_ns = self._failure_until_ns = 0
        self._addresses: list[str] = []
        self._problem: str | None = None
        self._is_closed = self._has_studio_ended = False
        if self.settings.share_links and not options.booth.screen_key:  # or a screen's link would change in each run
            with suppress(UserError):  # the operator is told at the next change
                self._save(self.settings)
        control.listen(self._on_event)
        control.extra_status["booth"] = self._summary

    async def close(self) -> None:
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    @property
    def addresses(self) -> list[str]:
        """The laptop's addresses, with the one that links use first."""
        if (now_ns := time.perf_counter_ns()) >= self._addresses_due_ns:
            self._addresses, self._addresses_due_ns = self.links.hosts(), now_ns + CHECK_ADDRESSES_EVERY_NS
        return sorted(self._addresses, key=lambda address: address != self.settings.address)

    @property
    def screen_key(self) -> str:
        """The key in the link of an audience's screen. A new viewers' token ends it, as that token is given to many."""
        token = self.links.viewer_token or ""
        return hmac.digest(self.settings.screen_key.encode(), token.encode(errors="replace"), "sha256")[:16].hex()

    def url_of(self, link: ClipLink) -> str:
        return f"https://{self.addresses[0]}:{self.links.web_port}/clip/{link.key}"

    async def change(self, settings: BoothSettings) -> None:
        """Applies the settings before it saves them, so that a full disk cannot keep the links switched on."""
        self.settings = settings
        self.poll()
        async with self._saving:
            try:
                await asyncio.to_thread(self._save, self.settings)
            except UserError as error:
                raise RefusalError(
                    500, f"The change holds for now, but the next run will not have it. {error}"
                ) from None

    def poll(self) -> None:
        """Does what is due. Each status calls it, so it needs no timer."""
        now_ns, control, director = time.perf_counter_ns(), self.control, self.director
        studio = events.StudioStatus() if self._has_studio_ended else control.studio
        if now_ns >= self._disk_due_ns:
            self._disk_due_ns, self._free_bytes = now_ns + CHECK_DISK_EVERY_NS, control.library.free_bytes()
            for path in self.showings.paths(now_ns):
                if not is_file(path):
                    self._forget(path)
        if studio.recording:
            self._forget(studio.recording.path)
        has_picture = studio.on_air.has_picture or studio.is_camera_absent
        seen = Observation(
            control.relay.headsets, control.studio.headset, studio.recording, has_picture, self._free_bytes
        )
        self._carry_out(director.poll(now_ns, self.settings, seen))
        self.showings.update(
            now_ns, self.settings, wearers=director.wearers, is_recording=seen.is_recording, is_idle=director.is_idle
        )
        self.screen = self._screen(now_ns)
        problem = director.problem if director.wearers else None
        if problem != self._problem:
            self._problem = problem
            if problem:
                self._notify(events.Notice(f"A visitor is not being recorded. {problem}"))

    def _summary(self) -> dict[str, object]:
        settings = self.settings
        shows_clips = settings.replays or settings.share_links
        return {"automatic": settings.auto_takes, "shows_clips": shows_clips, "problem": self.director.problem}

    def _on_event(self, event: events.Event) -> None:
        if self._is_closed:
            return
        match event:
            case events.RelayStatus():
                pass
            case events.StudioStatus():
                self._has_studio_ended = False
            case events.ChildEnded(name, exit_status) if name == STUDIO and exit_status:
                self._has_studio_ended = True
                self.director.on_studio_crash()
            case events.RecordingRequested():
                self._carry_out(self.director.on_request(event))
            case Recorded() if (recording := self.control.studio.recording) and recording.path == event.path:
                return  # a studio that is crashing has closed this file, and the next one goes on with the take
            case Recorded() if event.frames:
                self._on_take_ended(Clip(event.path, event.seconds))
            case Recorded() | events.RecordingFailed():
                self._on_take_ended(None)
            case _:
                return
        self.poll()

    def _on_take_ended(self, last: Clip | None) -> None:
        if (clip := self.director.on_ended(last)) is None:
            self._failure_until_ns = time.perf_counter_ns() + FAILURE_SHOWN_NS
            return
        settings, path = self.settings, clip.path
        self._forget(path)
        self.showings.on_clip(time.perf_counter_ns(), settings, clip, self.director.recorded_visits)
        if self.director.has_later_visitor_left:  # saving waits for a phone that has lost the Wi-Fi
            self.showings.display.hide()
        if settings.social_cut != "none":
            try:
                self.cuts[path] = self._renders.queue(
                    path,
                    RenderRequest(crop=settings.social_cut),
                    label=settings.social_cut.replace(":", "x"),
                    pauses_while=lambda: self.control.studio.recording is not None,
                )
            except RefusalError as error:
                self._notify(events.Notice(f"{path.name} gets no {settings.social_cut} cut. {error}"))

    def _forget(self, path: Path) -> None:
        self.showings.forget(path)
        for recording in [one for one, job in self.cuts.items() if path in (one, job.out)]:
            del self.cuts[recording]

    def _screen(self, now_ns: int) -> Screen:
        director, code = self.director, self.showings.display.code
        shown = ShownCode(code.id, self.url_of(code.link), code.link.path, bool(code.newcomers)) if code else None
        trouble: Literal["cannot record", "not saved"] | None = None
        is_stalled = STUDIO in self.control.stalled()  # its last status may still show a take
        if director.wearers and (director.problem or (is_stalled and director.seconds_left is not None)):
            trouble = "cannot record"
        elif (
            self.settings.share_links
            and now_ns < self._failure_until_ns
            and not (self.control.studio.recording or code)
        ):
            trouble = "not saved"
        return Screen(self.showings.replays.current, shown, None if is_stalled else director.seconds_left, trouble)

    def _carry_out(self, action: Start | Stop | Refusal | None) -> None:
        match action:
            case Start():
                self._in_background(self._start(action))
            case Stop():
                self._in_background(self._stop(action))
            case Refusal(text):
                self._notify(events.Notice(text))

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _start(self, start: Start) -> None:
        try:
            await self.control.start_recording(start.name, start.seconds)
        except Exception as error:  # the director must be told, or it would wait for ever
            if not isinstance(error, RefusalError | UserError):
                logger.exception("A take could not be started.")
                error = internal_error("The booth", error)
            self._carry_out(self.director.on_start_failed(time.perf_counter_ns(), str(error)))
        else:
            recording = self.control.studio.recording
            self._failure_until_ns = 0
            self.director.on_started(recording.limit_ns if recording else None)

    async def _stop(self, stop: Stop) -> None:
        try:
            await self.control.stop_recording(Stopper(stop.by))
        except RefusalError as error:  # the take's own outcome tells the operator
            logger.info("The booth's take was not stopped as usual: %s", error)
            if error.status == 409 and self.director.is_interrupted:  # the new studio has no file, and so no outcome
                self._on_take_ended(None)


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # its disk has gone
        return False


def _new_secret() -> str:
    """Returns 128 random bits, in the form that the log's redaction removes."""
    return secrets.token_hex(16)


def _with_screen_key(settings: BoothSettings) -> BoothSettings:
    return settings if settings.screen_key else replace(settings, screen_key=_new_secret())
