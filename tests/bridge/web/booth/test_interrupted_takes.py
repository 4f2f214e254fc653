"""What a visitor is shown and given when their take is interrupted. The test plays the studio and the clock."""

import asyncio
from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from nreal_observer.bridge.encoding.result import Recorded
from nreal_observer.bridge.ipc import commands, events
from nreal_observer.bridge.ipc.settings import CameraChoice, Settings
from nreal_observer.bridge.storage.booth_settings import BoothSettings
from nreal_observer.bridge.web import control
from nreal_observer.bridge.web.booth import service
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.web.links import Links
from nreal_observer.bridge.web.options import WebOptions
from support.stub_service import camera, headset

STEP_S = 0.25


class Day:
    """The real booth. As in the service, a studio that is restarted goes on in NAME-2.mp4 once it has a picture."""

    def __init__(self, folder, runner):
        self.now, self.recording, self.plan, self.is_studio_silent, self.codes = 0.0, None, None, False, []
        self.has_picture = True
        self._folder, self._runner, self._takes = folder, runner, 0
        self.control = control.Control(Settings((CameraChoice("phone"),)), self, Library(folder), folder / "n")
        options = WebOptions("t", None, None, None, folder, folder, booth=BoothSettings(True, share_links=True))
        self.booth = service.Booth(self.control, Mock(), Links("127.0.0.1", 1, 2, "t", None, True), options, Mock())
        self.send(events.StudioReady([], [None]))

    def send(self, *sent):
        async def deliver():
            for event in sent:
                self.control.on_event(event)
            for _ in range(8):  # a command and its reply need a few turns of the loop
                await asyncio.sleep(0)

        self._runner.run(deliver())
        if (code := self.booth.screen.code) and code.path.name not in self.codes:
            self.codes.append(code.path.name)

    def wait(self, seconds, *, is_worn):
        for _ in range(round(seconds / STEP_S)):
            self.now += STEP_S
            self.recording = self.recording and replace(self.recording, seconds=self.recording.seconds + STEP_S)
            relay = events.RelayStatus(headsets=(headset(is_worn=is_worn),))
            self.send(relay, *([] if self.is_studio_silent else [self._status()]))
        return self

    def crash(self, *, is_finishing=False, last_words=False):
        crashed = self.recording = replace(self.recording, finishing=is_finishing)
        self.send(self._status())
        self.recording = None
        self.plan = (
            None if is_finishing else replace(crashed, path=crashed.path.with_stem(f"{self._takes}-2"), seconds=0)
        )
        self.send(*[Recorded(crashed.path, 1, crashed.seconds)] * last_words, events.ChildEnded("studio", -9))
        return self

    def resume(self):
        self.recording, self.plan = replace(self.plan, from_ns=round(self.now * 1e9)), None
        self.recording.path.touch()
        return self

    def post(self, command):
        pass

    def request(self, command):
        reply, ended = Future(), self.recording
        if isinstance(command, commands.StartRecording):
            self._takes += 1
            limit_ns = command.seconds and round((self.now + command.seconds) * 1e9)
            self.plan = events.RecordingStatus(self._folder / f"{self._takes}.mp4", 0, False, limit_ns=limit_ns)
            self.control.on_event(self.resume()._status())
            reply.set_result(self.recording.path)
        elif ended:
            self.recording, recorded = None, Recorded(ended.path, 1, ended.seconds)
            self.control.on_event(self._status())
            self.control.on_event(recorded)
            reply.set_result(recorded)
        elif self.plan:
            reply.set_result(Recorded(self.plan.path))
            self.plan = None
        else:
            reply.set_exception(commands.RefusalError(409, "Nothing is being recorded."))
        return reply

    def _status(self):
        return events.StudioStatus((camera(has_picture=self.has_picture),), recording=self.recording)


@pytest.fixture
def day(tmp_path, monkeypatch):
    clock = SimpleNamespace(perf_counter_ns=lambda: round(day.now * 1e9), monotonic=lambda: day.now)
    for module in (service, control):
        monkeypatch.setattr(module, "time", clock)
    with asyncio.Runner() as runner:
        day = Day(tmp_path, runner)
        yield day.wait(7, is_worn=True)


@pytest.mark.parametrize("last_words", [False, True])
@pytest.mark.parametrize(("seconds", "longer"), [(1, "1.mp4"), (8, "1-2.mp4")])
def test_the_code_gives_the_longer_part(day, seconds, longer, last_words):
    day.crash(last_words=last_words).wait(2, is_worn=True).resume().wait(seconds, is_worn=True).wait(2, is_worn=False)
    assert day.codes == [longer] and day.booth.screen.trouble is None


@pytest.mark.parametrize("is_finishing", [False, True])
def test_a_visitor_who_leaves_before_the_studio_is_back_gets_what_was_recorded(day, is_finishing):
    day.crash(is_finishing=is_finishing).wait(2, is_worn=False)
    assert day.codes == ["1.mp4"] and day.booth.screen.trouble is None
    assert day.plan is None  # or else the rest of this take would show the next visitor
    assert day.wait(3, is_worn=True).wait(2, is_worn=False).codes == ["1.mp4", "2.mp4"]


def test_the_time_left_goes_on_from_before_the_crash(day):
    before = day.booth.screen.seconds_left
    day.crash().wait(4, is_worn=True).resume().wait(1, is_worn=True)
    assert day.booth.screen.seconds_left == pytest.approx(before - 5)


def test_a_later_take_by_hand_is_not_given_the_interrupted_ones_file(day):
    day.crash()
    day.plan = replace(day.plan, path=day.plan.path.with_stem("by hand"), limit_ns=None)
    path = day.resume().wait(1, is_worn=False).recording.path
    day.send(events.StudioStatus((camera(),)), Recorded(path, 30, 1.0))
    assert day.codes == ["by hand.mp4"]


@pytest.mark.parametrize(("has_next_left", "codes"), [(False, ["1.mp4"]), (True, [])])
def test_a_clip_that_is_saved_late_is_not_offered_to_the_visitor_after_it(day, has_next_left, codes):
    day.recording, day.has_picture = replace(day.recording, finishing=True), False
    assert day.wait(2, is_worn=False).wait(10, is_worn=True).booth.screen.trouble == "cannot record"
    path = day.wait(1, is_worn=not has_next_left).recording.path
    day.send(events.StudioStatus(), Recorded(path, 150, 5.0))
    assert day.codes == codes and all(code.is_previous for code in filter(None, [day.booth.screen.code]))


@pytest.mark.parametrize("has_crashed", [False, True])
def test_the_screen_does_not_say_recording_while_the_studio_is_silent(day, has_crashed):
    assert day.booth.screen.seconds_left
    day.is_studio_silent = True
    screen = (day.crash().wait(0.5, is_worn=True) if has_crashed else day.wait(6, is_worn=True)).booth.screen
    assert (screen.seconds_left, screen.trouble) == (None, "cannot record")
