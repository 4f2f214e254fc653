"""Decides when the booth starts and stops a take. It reads no clock, and sends no command itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nreal_observer.bridge.ipc.events import HeadsetStatus, RecordingRequested, RecordingStatus
from nreal_observer.bridge.storage.booth_settings import MAX_TAKE_S, BoothSettings
from nreal_observer.bridge.web.booth.replays import Clip
from nreal_observer.bridge.web.booth.visits import Visit, VisitTracker
from nreal_observer.calibration.base.units import SECOND

RETRY_NS = 10 * SECOND
GONE_NS = 5 * SECOND  # a shorter silence is a gap in the Wi-Fi
TOGETHER_NS = 10 * SECOND  # two wearers who finish within this time have come together, and share one clip
DISK_RESERVE_S = 120  # of recording, which the booth leaves to the system and to the operator
MIN_APP_TAKE_S = 0.1
NO_PICTURE = "No take can start, because the camera has no picture."
INTERRUPTED = "The take is interrupted, because the studio process has ended and is being started again."

Starter = Literal["booth", "app"]


@dataclass(frozen=True)
class Observation:
    """What the service's statuses say at one moment."""

    headsets: Sequence[HeadsetStatus] = ()
    chosen_headset: str | None = None  # whose content is on air; None for all
    recording: RecordingStatus | None = None
    has_picture: bool = False
    free_bytes: int | None = None

    def follows(self, headset: str) -> bool:
        return self.chosen_headset in (None, headset)

    @property
    def is_recording(self) -> bool:
        return self.recording is not None and not self.recording.finishing


class Start(NamedTuple):
    """Asks for a take. Answer it with `on_started` or `on_start_failed`."""

    name: str | None
    seconds: float


class Stop(NamedTuple):
    by: Starter


class Refusal(NamedTuple):
    """Says why an app's request is not carried out."""

    text: str


class Activity(NamedTuple):
    """What the booth is doing, and why."""

    state: Literal["off", "waiting", "starting", "recording", "manual", "saving", "done", "blocked"]
    text: str


@dataclass
class _Take:
    headset: str
    starter: Starter
    heard_ns: int  # when its headset last responded
    visit: Visit | None = None
    is_starting: bool = True
    limit_ns: int | None = None  # identifies the recording. Unlike the name, it stays the same after a crash
    stopper: Starter | None = None
    stop_sent_ns: int | None = None
    parts: list[Clip] = field(default_factory=list)  # the files that crashes of the studio have ended


class TakeDirector:
    """Gives each visit one take, and carries out the apps' requests. It never stops a take that it did not start."""

    def __init__(self, bytes_per_s: float) -> None:
        """`bytes_per_s` is how fast a take fills the disk."""
        self.recorded_visits: frozenset[int] = frozenset()  # whom the latest recording is of
        self._bytes_per_s = bytes_per_s
        self._tracker = VisitTracker()
        self._later_visits: set[int] = set()  # those who have come while that recording was being saved
        self._settings = BoothSettings()
        self._seen = Observation()
        self._take: _Take | None = None
        self._request: RecordingRequested | None = None  # a start that waits for the last take to be saved
        self._failure: tuple[int, str] | None = None

    @property
    def wearers(self) -> frozenset[int]:
        """The visits of those who wear a followed headset now."""
        return frozenset(visit.number for visit in self._visits.values() if visit.is_worn)

    @property
    def is_idle(self) -> bool:
        return not (self._visits or self._seen.recording or self._interrupted_take)

    @property
    def is_interrupted(self) -> bool:
        return self._interrupted_take is not None

    @property
    def has_later_visitor_left(self) -> bool:
        """Whether the latest recording's code would now be taken for that of someone who came after it."""
        return bool(self._later_visits - self.wearers)

    @property
    def seconds_left(self) -> float | None:
        """The time until the length limit, while one of the booth's own takes is running."""
        recording = self._seen.recording
        if not (self._running_take and recording and recording.limit_ns):
            return None
        return max((recording.limit_ns - recording.from_ns) / SECOND - recording.seconds, 0.0)

    @property
    def problem(self) -> str | None:
        """Why automatic takes are on, but none can start."""
        if self._interrupted_take:
            return INTERRUPTED
        if not self._settings.auto_takes or self._seen.is_recording:
            return None
        if not self._seen.has_picture:
            return NO_PICTURE
        return self._disk_problem(self._settings.max_seconds) or (self._failure and self._failure[1])

    @property
    def activity(self) -> Activity:
        seen, visits = self._seen, self._visits.values()
        if take := self._running_take:
            why = "its app asked for it" if take.starter == "app" else "someone put it on"
            end = f"The take ends when the glasses come off, or in {self.seconds_left:.0f} s."
            return Activity("recording", f"Recording headset {take.headset}, because {why}. {end}")
        if self._take and self._take.is_starting:
            return Activity("starting", "A take is starting.")
        if seen.is_recording:
            return Activity("manual", "Someone has started a take by hand. The booth does not stop it.")
        if seen.recording:
            return Activity("saving", "The take is being saved.")
        if self._interrupted_take:
            return Activity("blocked", INTERRUPTED)
        if not self._settings.auto_takes:
            return Activity("off", "Automatic takes are off. A take starts only by hand, or when the app asks.")
        if problem := self.problem:
            return Activity("blocked", problem)
        if visits and all(visit.has_take for visit in visits):
            return Activity("done", "This visitor has had a take. The next one starts after the glasses come off.")
        if any(visit.shared_ns is not None and not visit.has_take for visit in visits):
            return Activity("waiting", "A wearer who shared the last take gets their own if they keep the glasses on.")
        if names := [one.name for one in seen.headsets if seen.follows(one.name) and one.link != "not responding"]:
            return Activity("waiting", f"Waiting for someone to put on headset {' or '.join(names)}.")
        return Activity("waiting", f"Waiting for {seen.chosen_headset or 'a headset'} to connect.")

    @property
    def detection_advice(self) -> str | None:
        """What the operator must know about a headset that has no sensor to say that it is worn."""
        bases = {one.worn_by: one.name for one in self._seen.headsets if self._seen.follows(one.name)}
        if None in bases:
            return f"The app of {bases[None]} does not send the wearer's head, so it never counts as worn."
        if "motion" in bases:
            return (
                f"Only its motion shows that {bases['motion']} is worn. Lay it on the table for 7 seconds between "
                "visitors, or two of them count as one."
            )
        return None

    def poll(self, now_ns: int, settings: BoothSettings, seen: Observation) -> Start | Stop | Refusal | None:
        self._settings, self._seen = settings, seen
        self._tracker.update(now_ns, [one.name for one in seen.headsets if one.is_worn])
        if self._take and seen.recording and seen.recording.limit_ns != self._take.limit_ns:
            self._take.parts.clear()  # this is another take, which must not be given the last visitor's file
        if self._interrupted_take or (seen.recording and seen.recording.finishing):
            self._later_visits |= self.wearers - self.recorded_visits
        if take := self._running_take or self._interrupted_take:
            if self._interrupted_take and now_ns >= (take.limit_ns or 0):
                take.stopper = take.stopper or "booth"
            return self._follow(now_ns, take)
        if self._take and self._take.is_starting:
            return None
        if seen.is_recording:
            self._request = self._failure = None
            self._mark_recorded(list(self._visits.values()))
        return None if seen.recording else self._start(now_ns)

    def on_request(self, request: RecordingRequested) -> Refusal | None:
        """Accepts an app's request. The next `poll` carries it out."""
        take = self._take if self._take and self._take.is_starting else self._running_take or self._interrupted_take
        is_running = take.stopper is None if take else self._seen.is_recording
        if request.start:
            if not self._seen.follows(request.headset):
                return Refusal(f"The app of {request.headset} asked for a take, but its content is not on air.")
            if not is_running:
                self._request = request
            return None
        if self._request and self._request.headset == request.headset:
            self._request = None
        if take and take.headset == request.headset:
            take.stopper = take.stopper or "app"
        elif is_running:
            return Refusal(f"The app of {request.headset} asked to stop a take that is not its own. The take goes on.")
        return None

    def on_started(self, limit_ns: int | None) -> None:
        assert self._take
        self._take.is_starting, self._take.limit_ns, self._failure = False, limit_ns, None
        self._mark_recorded([self._take.visit] if self._take.visit else [])

    def on_start_failed(self, now_ns: int, reason: str) -> Refusal:
        self._take, self._failure = None, (now_ns, f"The last take could not start. {reason}")
        return Refusal(f"The booth could not start a take. {reason}")

    def on_studio_crash(self) -> None:
        """The next studio goes on with the take in a new file, unless the take is stopped first."""
        take, recording = self._take, self._seen.recording
        if take and recording and take.limit_ns is not None and take.limit_ns == recording.limit_ns:
            take.parts.append(Clip(recording.path, recording.seconds))
            take.stopper = take.stopper or ("booth" if recording.finishing else None)
        if take:
            take.stop_sent_ns = None

    def on_ended(self, last: Clip | None) -> Clip | None:
        """Returns the visitor's clip: the take's last file, or after a crash its longest one."""
        parts = [last] if last else []
        if self._take:
            parts, self._take.parts = [*self._take.parts, *parts], []
        return max((part for part in parts if part.seconds), key=lambda part: part.seconds, default=last)

    @property
    def _visits(self) -> dict[str, Visit]:
        return {name: visit for name, visit in self._tracker.confirmed.items() if self._seen.follows(name)}

    @property
    def _running_take(self) -> _Take | None:
        take, recording = self._take, self._seen.recording
        is_ours = take and recording and take.limit_ns is not None and take.limit_ns == recording.limit_ns
        return take if is_ours and self._seen.is_recording else None

    @property
    def _interrupted_take(self) -> _Take | None:
        return self._take if self._take and self._take.parts and not self._seen.recording else None

    def _follow(self, now_ns: int, take: _Take) -> Stop | None:
        visit = self._visits.get(take.headset)
        if visit and take.visit is None:  # an app may start its take before the glasses are on
            take.visit = visit
            self._mark_recorded([visit])
        if any(one.name == take.headset and one.link != "not responding" for one in self._seen.headsets):
            take.heard_ns = now_ns
        if visit is not take.visit or now_ns - take.heard_ns >= GONE_NS or not self._seen.follows(take.headset):
            take.stopper = take.stopper or "booth"
        if take.stopper is None:
            self._share(now_ns, take)
        if take.stopper is None or (take.stop_sent_ns is not None and now_ns - take.stop_sent_ns < RETRY_NS):
            return None
        take.stop_sent_ns = now_ns
        return Stop(take.stopper)

    def _share(self, now_ns: int, take: _Take) -> None:
        """Other wearers are in the clip too. A take of their last seconds would only replace its code."""
        seconds = self._seen.recording.seconds if self._seen.recording else 0
        for name, visit in self._visits.items():
            if name != take.headset and visit.is_worn:
                visit.shared_ns = now_ns
                visit.has_take |= min(seconds, (now_ns - visit.began_ns) / SECOND) >= self._settings.max_seconds / 2
                self.recorded_visits |= {visit.number}

    def _start(self, now_ns: int) -> Start | Refusal | None:
        settings, request, self._request = self._settings, self._request, None
        if request:
            seconds = min(max(request.seconds or settings.max_seconds, MIN_APP_TAKE_S), MAX_TAKE_S)
            if problem := self._disk_problem(seconds):
                return Refusal(f"The app of {request.headset} asked for a take. {problem}")
            self._take = _Take(request.headset, "app", now_ns, self._visits.get(request.headset))
            return Start(request.name, seconds)
        is_possible = self._seen.has_picture and not self._disk_problem(settings.max_seconds)
        if not (settings.auto_takes and is_possible) or (self._failure and now_ns - self._failure[0] < RETRY_NS):
            return None
        for name, visit in self._visits.items():
            is_due = visit.shared_ns is None or now_ns - visit.shared_ns >= TOGETHER_NS
            if visit.is_worn and is_due and not visit.has_take:
                self._take = _Take(name, "booth", now_ns, visit)
                return Start(None, settings.max_seconds)
        return None

    def _mark_recorded(self, visits: list[Visit]) -> None:
        self.recorded_visits = frozenset(visit.number for visit in visits)
        self._later_visits.clear()
        for visit in visits:
            visit.has_take = True

    def _disk_problem(self, seconds: float) -> str | None:
        needed = (seconds + DISK_RESERVE_S) * self._bytes_per_s
        if self._seen.free_bytes is None or self._seen.free_bytes >= needed:
            return None
        return (
            f"The booth starts no take, because the disk has less than {needed / 1e6:,.0f} MB free. "
            "Delete some recordings, and empty the bin."
        )
