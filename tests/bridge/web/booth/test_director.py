"""When the booth starts and stops takes, against a stand-in for the studio and a clock that the test moves."""

from dataclasses import replace
from pathlib import Path

import pytest

from nreal_observer.bridge.ipc.events import HeadsetStatus, RecordingRequested, RecordingStatus
from nreal_observer.bridge.storage.booth_settings import BoothSettings
from nreal_observer.bridge.web.booth.director import Observation, Refusal, Start, Stop, TakeDirector

STEP_S, SAVING_S = 0.25, 0.5


class Day:
    """`takes` holds [start, end] in seconds. The studio ends a take at its limit, and needs a moment to save it."""

    def __init__(self, headsets=("a",), bytes_per_s=3e6, **settings):
        self.director = TakeDirector(bytes_per_s)
        self.settings = BoothSettings(**{"auto_takes": True} | settings)
        self.links = dict.fromkeys(headsets, "ok")
        self.chosen, self.has_picture, self.free_bytes, self.refusal = None, True, 10**12, None
        self.now, self.recording = 0.0, None
        self.takes, self.starts, self.stops, self.said = [], [], [], []

    def wait(self, seconds, *worn):
        for _ in range(round(seconds / STEP_S)):
            self.now += STEP_S
            self._run_studio()
            headsets = [
                HeadsetStatus(name, True, link, 1, None, None, 60, None, is_worn=name in worn)
                for name, link in self.links.items()
            ]
            seen = Observation(headsets, self.chosen, self.recording, self.has_picture, self.free_bytes)
            self._carry_out(self.director.poll(round(self.now * 1e9), self.settings, seen))
        return self

    def ask(self, start, headset="a", name=None, seconds=None):
        self._carry_out(self.director.on_request(RecordingRequested(headset, start, name, seconds)))
        return self

    def record(self, seconds=None):
        assert self.recording is None
        limit_ns = seconds and round((self.now + seconds) * 1e9)
        self.recording = RecordingStatus(
            Path(f"{len(self.takes)}.mp4"), 0, False, limit_ns=limit_ns, from_ns=round(self.now * 1e9)
        )
        self.takes.append([self.now, None])
        return self

    def stop(self):
        self.recording, self.takes[-1][1] = replace(self.recording, finishing=True), self.now
        return self

    def _run_studio(self):
        if self.recording and self.recording.finishing:
            self.recording = None if self.now >= self.takes[-1][1] + SAVING_S else self.recording
        elif self.recording:
            self.recording = replace(self.recording, seconds=self.now - self.takes[-1][0])
            if self.recording.limit_ns and self.now * 1e9 >= self.recording.limit_ns:
                self.stop()

    def _carry_out(self, action):
        if isinstance(action, Start):
            self.starts.append(action)
            if self.refusal:
                action = self.director.on_start_failed(round(self.now * 1e9), self.refusal)
            else:
                self.director.on_started(self.record(action.seconds).recording.limit_ns)
        elif isinstance(action, Stop):
            self.stops.append(action.by)
            self.stop()
        if isinstance(action, Refusal):
            self.said.append(action.text)


def spans(*expected):
    return [pytest.approx(span, abs=0.6) for span in expected]


def test_nothing_is_recorded_until_the_operator_switches_it_on():
    day = Day()
    day.settings = BoothSettings()
    assert day.wait(30, "a").takes == [] and day.director.activity.state == "off"


def test_a_visitor_gives_one_take_from_two_seconds_in_until_a_second_after():
    day = Day().wait(5).wait(10, "a")
    assert day.director.activity.state == "recording" and day.director.seconds_left == pytest.approx(52, abs=0.6)
    assert day.wait(30).takes == spans([7, 16]) and day.stops == ["booth"]
    assert day.director.is_idle and day.director.activity.state == "waiting"


def test_a_take_whose_start_is_not_answered_yet_is_not_called_manual():
    day = Day()
    day.director.on_started = lambda _: None
    assert day.wait(3, "a").recording and day.director.activity.state == "starting"


def test_a_visitor_who_stays_past_the_limit_gives_one_take():
    day = Day(max_seconds=15).wait(300, "a")
    assert day.director.activity.state == "done" and not day.director.is_idle
    assert day.wait(2).wait(5, "a").wait(5).takes == spans([2, 17], [304, 308])


def test_knocks_leave_no_take():
    day = Day()
    for _ in range(20):
        day.wait(1.75, "a").wait(0.25)
        assert day.director.is_idle
    assert day.starts == []


def test_adjusting_the_glasses_keeps_the_take_and_a_hand_over_ends_it():
    day = Day().wait(10, "a").wait(0.5).wait(9.5, "a")
    first = day.director.recorded_visits
    assert day.wait(1).wait(10, "a").wait(5).takes == spans([2, 21], [23, 32])
    assert len(first | day.director.recorded_visits) == 2


@pytest.mark.parametrize("seconds", [None, 100])
def test_a_manual_take_is_neither_stopped_nor_followed_by_another_of_the_same_visitor(seconds):
    day = Day().record(seconds).wait(10, "a").wait(10).wait(10, "a").ask(False).ask(True).wait(1, "a")
    assert day.director.activity.state == "manual" and day.director.seconds_left is None
    assert day.stop().wait(30, "a").takes == spans([0, 31]) and day.stops == []
    assert day.said == ["The app of a asked to stop a take that is not its own. The take goes on."]


def test_a_manual_take_that_follows_an_automatic_one_is_not_stopped():
    day = Day().wait(5, "a").stop().wait(5, "a").record(60).wait(5, "a").wait(20)
    assert day.takes[1] == [10, None] and len(day.takes) == 2


def test_a_take_that_goes_on_in_another_file_after_a_crash_still_ends():
    day = Day().wait(5, "a")
    crashed, day.recording = day.recording, None
    day.wait(3, "a").wait(3).recording = replace(crashed, path=Path("0-2.mp4"))
    assert day.wait(5).takes == spans([2, 11])


def test_with_no_picture_or_a_full_disk_it_says_so_asks_for_nothing_and_starts_once_it_can():
    day = Day()
    day.has_picture = False
    assert day.wait(20, "a").director.activity == ("blocked", "No take can start, because the camera has no picture.")
    day.has_picture, day.free_bytes = True, 500_000_000
    assert "less than 540 MB" in day.wait(20, "a").director.problem  # 3 MB/s, for the minute and two more
    assert "less than 540 MB" in day.ask(True).wait(1, "a").said[0] and day.starts == []
    day.free_bytes = 600_000_000
    assert day.wait(5, "a").wait(2).takes == spans([41, 47]) and day.director.problem is None


def test_a_camera_that_fills_the_disk_faster_needs_more_room():
    day = Day(bytes_per_s=9e6)
    day.free_bytes = 1_000_000_000
    assert "less than 1,620 MB" in day.wait(5, "a").director.problem and day.starts == []


def test_a_refused_start_is_said_and_tried_again_only_every_ten_seconds():
    day = Day()
    day.refusal = "The folder cannot be written."
    assert len(day.wait(35, "a").starts) == 4 and day.refusal in day.director.problem and day.refusal in day.said[0]
    day.refusal = None
    assert day.wait(15, "a").wait(2).takes == spans([42, 51]) and day.director.problem is None


def test_it_follows_the_headset_whose_content_is_on_air():
    day = Day(["a", "b"])
    day.chosen = "b"
    assert "not on air" in day.wait(10, "a").ask(True).said[0] and day.director.is_idle
    day.wait(10, "a", "b").wait(10, "b").wait(5, "a", "b").chosen = "a"
    day.wait(10, "a", "b").chosen = "b"
    assert day.wait(10, "a", "b").takes == spans([12, 35], [36.2, 45])


def test_with_all_headsets_on_air_a_wearer_who_stays_on_gets_a_take_of_their_own():
    assert Day(["a", "b"]).wait(5, "a").wait(5, "a", "b").wait(20, "b").wait(5).takes == spans([2, 11], [21, 31])


@pytest.mark.parametrize(("together_s", "end_s"), [(20, 21), (75, 62)])
def test_two_who_finish_together_share_one_clip_and_its_code(together_s, end_s):
    day = Day("ab").wait(3, "a").wait(together_s - 3, "a", "b").wait(4, "b")
    assert day.director.wearers <= day.director.recorded_visits and "someone" not in day.director.activity.text
    assert day.wait(30).takes == spans([2, end_s])


def test_an_app_starts_and_stops_a_take_with_automatic_takes_off():
    day = Day(auto_takes=False).ask(True, name="Ada").ask(True, name="Ada").wait(5).ask(True).wait(5).ask(False)
    assert day.ask(True, seconds=86_400).wait(5).ask(False).wait(5).takes == spans([0, 10], [11, 15])
    assert day.starts == [("Ada", 60), (None, 3600)] and day.stops == ["app", "app"] and day.said == []
    assert len(day.ask(True).ask(False).wait(5).takes) == 2


def test_an_apps_take_is_its_visitors_one_take_and_ends_when_the_glasses_come_off():
    assert Day().ask(True).wait(3).wait(10, "a").wait(10).takes == spans([0, 14])
    assert Day().wait(1, "a").ask(True, seconds=5).wait(30, "a").takes == spans([1, 6])


def test_a_take_outlasts_a_gap_in_the_wifi_but_not_its_headset():
    day = Day().ask(True).wait(5)
    for link, seconds in (("not responding", 3), ("ok", 2), ("not responding", 10)):
        day.links["a"] = link
        day.wait(seconds)
    day.links["a"] = "ok"
    day.wait(5, "a").links.clear()
    assert day.wait(5).takes == spans([0, 15], [22, 26])
