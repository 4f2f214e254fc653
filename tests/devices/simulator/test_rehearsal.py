"""`simulate` plays visitors, and the user's own keys and triggers, to the real relay."""

from contextlib import closing
from itertools import groupby

import pytest
from click.testing import CliRunner

from nreal_observer.bridge.cli.simulate import simulate
from nreal_observer.bridge.ipc.events import RelayStatus
from nreal_observer.bridge.world import feed
from nreal_observer.devices.simulator.triggers import Trigger, TriggerSchedule
from support.relay import RelayProcess, Watcher


@pytest.fixture(scope="module")
def relay():
    with closing(RelayProcess()) as relay:
        yield relay


def run(*options, port=1):
    return CliRunner().invoke(simulate, ["--connect", f"127.0.0.1:{port}", *options])


@pytest.mark.realtime
@pytest.mark.parametrize("kind", [["--name", "mine"], ["--stock"]])
def test_it_sends_the_users_keys_and_triggers(relay, kind):
    options = [
        "--object",
        "Robot",
        "--object",
        "Café sign",
        "--trigger",
        "Café sign",
        "Wave",
        "0.1",
        "--duration",
        "0.7",
    ]
    with closing(Watcher(relay.ports.feed_port)) as studio:
        assert run(*kind, *options, port=relay.ports.sharing_port).exit_code == 0
        studio.until(lambda _: studio.of(feed.Called))
        keys = {added.id: added.key for added in studio.of(feed.ObjectAdded)}
        assert set(keys.values()) - {"Gem"} == {"head", "Robot", "Café sign"}
        assert {(keys[called.id], called.name) for called in studio.of(feed.Called)} == {("Café sign", "Wave")}


@pytest.mark.realtime
def test_a_visitor_puts_the_glasses_on_and_down(relay):
    result = run("--name", "booth", "--visitors", "1", "--stay", "0.7", "--gap", "0.7", port=relay.ports.sharing_port)
    assert result.output.splitlines()[1:] == ["Visitor 1 puts the glasses on.", "Visitor 1 takes them off."]
    headsets = [one for status in relay.events_when(RelayStatus, 1) for one in status.headsets if one.name == "booth"]
    assert [worn for worn, _ in groupby(one.is_worn for one in headsets)] == [False, True, False]


def test_triggers_that_fall_on_one_frame_all_arrive():
    schedule = TriggerSchedule([Trigger("Robot", "Wave", 1), Trigger("Robot", "Jump", 2)])
    sent = [(frame, name) for frame in range(35) for name in schedule.pop_due(frame / 10).values()]
    assert sent == [(10, "Wave"), (20, "Wave"), (21, "Jump"), (30, "Wave")]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--trigger", "Robot", "Wave", "1"], "Add it with --object"),
        (["--object", "Robot", "--trigger", "Robot", "Wave", "0"], "positive number of seconds"),
        (["--object", "Head"], "always sent"),
        (["--object", "é" * 65], "1 to 128 bytes"),
        (["--name", "my glasses"], "letters"),
        (["--name", "mine", "--stock"], "named by its address"),
        (["--stay", "5"], "Add --visitors"),
    ],
)
def test_bad_options_are_explained(options, words):
    result = run(*options)
    assert words in f"{result.output} {result.exception}"
