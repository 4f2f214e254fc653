"""What others may see of the recordings, and for how long: links, the code on the screen, and replays."""

from itertools import count, groupby
from pathlib import Path

import pytest

from nreal_observer.bridge.storage.booth_settings import BoothSettings
from nreal_observer.bridge.web.booth.replays import Clip
from nreal_observer.bridge.web.booth.showings import Showings

ADA, BOB = 1, 2  # their visits


class Screen:
    """`seen` has, for each half second, the name of the code's recording and that of the replay."""

    def __init__(self, **settings):
        self.showings = Showings(map(str, count()).__next__)
        self.settings = BoothSettings(**settings)
        self.now_ns, self.seen = 0, []

    def take(self, name, *visits, seconds=10):
        self.showings.on_clip(self.now_ns, self.settings, Clip(Path(name), seconds), frozenset(visits))
        return self

    def wait(self, seconds, *wearers, is_recording=False):
        for _ in range(round(2 * seconds)):
            self.now_ns += 500_000_000
            is_idle = not (wearers or is_recording)
            self.showings.update(
                self.now_ns, self.settings, wearers=frozenset(wearers), is_recording=is_recording, is_idle=is_idle
            )
            replay = self.showings.replays.current
            self.seen.append((self.code and self.code.link.path.name, replay and replay.clip.path.name))
        return self

    @property
    def code(self):
        return self.showings.display.code

    def opens(self, key):
        link = self.showings.links.find(self.now_ns, key)
        return link and link.path.name

    def code_seconds(self, name):
        return pytest.approx(sum(code == name for code, _ in self.seen) / 2, abs=1)

    def replayed(self):
        return [name for name, _ in groupby(replay for _, replay in self.seen) if name]


def test_by_default_nothing_is_shown_and_there_is_no_link():
    screen = Screen().take("ada", ADA).wait(100)
    assert set(screen.seen) == {(None, None)} and screen.showings.links.valid(0) == []


def test_a_link_opens_its_own_clip_until_it_expires_and_is_not_revived():
    screen = Screen(share_links=True, link_minutes=2)
    ada, bob = screen.take("ada").code.link.key, screen.wait(60).take("bob").code.link.key
    assert (screen.wait(59).opens(ada), screen.opens(bob), screen.opens("guess")) == ("ada", "bob", None)
    assert (screen.wait(1).opens(ada), screen.opens(bob)) == (None, "bob")
    again = [screen.showings.show_code(screen.now_ns, screen.settings, Path(name)).key for name in ("ada", "bob")]
    assert [screen.wait(30).opens(key) for key in (ada, again[0], bob)] == [None, "ada", "bob"] and again[1] == bob


def test_a_shorter_life_holds_for_the_links_that_are_out_and_a_longer_one_does_not():
    screen = Screen(share_links=True, link_minutes=60)
    key = screen.take("ada").code.link.key
    screen.wait(30).settings = BoothSettings(share_links=True, link_minutes=1)
    screen.wait(1).settings = BoothSettings(share_links=True, link_minutes=60)
    assert (screen.wait(28).opens(key), screen.wait(1).opens(key)) == ("ada", None)


def test_switching_off_ends_all_links_and_the_code_for_good():
    screen = Screen(share_links=True)
    key, on, screen.settings = screen.take("ada").code.link.key, screen.settings, BoothSettings()
    screen.wait(0.5).settings = on
    assert screen.code is None and screen.wait(1).opens(key) is None


def test_a_forgotten_recording_loses_its_link_its_code_and_its_replay():
    screen = Screen(share_links=True, replays=True)
    ada, bob = screen.take("ada").code.link.key, screen.take("bob").code.link.key
    screen.showings.forget(Path("bob"))
    assert screen.wait(5).seen[0] == (None, None) and screen.seen[-1] == (None, "ada")
    assert (screen.opens(ada), screen.opens(bob)) == ("ada", None)
    screen.showings.forget(Path("ada"))
    assert screen.showings.replays.current is None and screen.wait(60).replayed() == ["ada"]


def test_a_code_waits_for_its_visitor_to_take_the_glasses_off_but_not_for_ever():
    assert Screen(share_links=True).take("ada", ADA).wait(100).code_seconds("ada") == 45
    assert Screen(share_links=True).take("ada", ADA).wait(60, ADA).wait(100).code_seconds("ada") == 105
    assert Screen(share_links=True).take("ada", ADA).wait(400, ADA).code_seconds("ada") == 180


def test_a_code_goes_when_the_next_visitor_comes_unless_it_has_only_just_appeared():
    assert Screen(share_links=True).take("ada", ADA).wait(25).wait(60, BOB).code_seconds("ada") == 25
    screen = Screen(share_links=True).take("ada", ADA).wait(2)
    assert not screen.code.newcomers and screen.wait(0.5, BOB).code.newcomers
    assert screen.wait(60, BOB).code_seconds("ada") == 20


def test_a_shared_code_makes_room_when_one_of_its_visitors_gets_a_take_of_their_own():
    screen = Screen(share_links=True).take("both", ADA, BOB).wait(10, BOB)
    assert not screen.code.newcomers and screen.wait(60, BOB, is_recording=True).code_seconds("both") == 30


@pytest.mark.parametrize(("wearers", "is_recording"), [([BOB], False), ([BOB], True), ([], True)])
def test_a_code_is_gone_when_the_next_visitor_has_finished(wearers, is_recording):
    screen = Screen(share_links=True).take("ada", ADA).wait(1).wait(4, *wearers, is_recording=is_recording)
    assert screen.code and screen.wait(0.5).code is None


@pytest.mark.parametrize(("wearers", "seconds"), [([], 8), ([BOB], 3)])
def test_a_code_that_was_scanned_goes(wearers, seconds):
    screen = Screen(share_links=True).take("ada", ADA).wait(3)
    screen.code.link.is_opened = True
    assert screen.wait(60, *wearers).code_seconds("ada") == seconds


def test_the_last_five_clips_are_replayed_in_turn_and_each_showing_has_a_new_id():
    screen = Screen(replays=True)
    for name in "abcdef":
        screen.take(name)
    first = screen.take("too short", seconds=1).wait(4).showings.replays.current
    assert screen.wait(85).replayed() == list("fedcbfe")
    assert first.id == "0" and screen.showings.replays.current.id == "6"


def test_a_replay_gives_way_to_a_wearer_a_recording_a_code_and_the_switch():
    screen = Screen(replays=True, share_links=True).take("ada").wait(50)
    assert screen.seen[-1] == (None, "ada") and ("ada", "ada") not in screen.seen
    assert screen.wait(0.5, BOB).seen[-1] == (None, None)
    assert screen.wait(5).seen[-1] == (None, "ada") and screen.wait(0.5, is_recording=True).seen[-1] == (None, None)
    screen.wait(5).settings = BoothSettings()
    assert screen.wait(0.5).seen[-2:] == [(None, "ada"), (None, None)]
