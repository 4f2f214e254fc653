"""Each command gets its own reply, whatever becomes of the child process."""

import pytest

from nreal_observer.bridge.ipc.commands import RefusalError, SendRpc, SetRecording
from nreal_observer.bridge.ipc.events import ChildEnded
from nreal_observer.bridge.ipc.processes import MAX_UNANSWERED, RELAY, Children
from support.service import wait_until


@pytest.fixture
def children():
    children = Children()
    children.start(RELAY, "support.scripted_child")
    yield children
    if children.is_running(RELAY):
        children.kill(RELAY)
        wait_until(lambda: isinstance(children.next_event(0.1), ChildEnded))


def rpc(method):
    return SendRpc("glasses", None, method)


def events_until_done(children, future):
    events = []
    wait_until(lambda: events.append(children.next_event(0.1)) or future.done())
    return list(filter(None, events))


def ask(children, method):
    events_until_done(children, future := children.request(rpc(method)))
    return future.result()


def test_replies_find_their_commands_in_any_order_and_follow_a_status_that_shows_the_effect(children):
    slow, quick = children.request(rpc("postpone")), children.request(rpc("hello"))
    assert events_until_done(children, quick)[-1].values_replaced == 2
    assert (quick.result(), slow.done()) == (rpc("hello"), False)
    children.request(rpc("release"))
    events_until_done(children, slow)
    assert slow.result() == "late"


def test_a_refusal_or_a_fault_fails_only_its_own_command(children):
    for method, status, text in (("refuse", 409, "That cannot be done."), ("fault", 500, "ZeroDivisionError")):
        with pytest.raises(RefusalError, match=text) as raised:
            ask(children, method)
        assert raised.value.status == status
    assert ask(children, "hello") == rpc("hello")


def test_a_crash_answers_the_open_commands_and_the_next_child_gets_the_standing_ones(children):
    children.post(SetRecording(False))
    children.post(SetRecording(True))
    postponed = children.request(rpc("postpone"))
    assert events_until_done(children, children.request(rpc("crash")))[-1] == ChildEnded(RELAY, 3)
    with pytest.raises(RefusalError, match="ended unexpectedly"):
        postponed.result()
    with pytest.raises(RefusalError, match="not running"):
        children.request(rpc("hello"))
    children.start(RELAY, "support.scripted_child")
    assert ask(children, "list") == [SetRecording(True), rpc("list")]


def test_a_child_that_reads_nothing_blocks_no_caller(children):
    stalled = children.request(rpc("stall"))
    for _ in range(MAX_UNANSWERED - 1):  # together, they are far more than a pipe holds
        children.request(rpc("x" * 100_000))
    for _ in range(10_000):
        children.post(SetRecording(True))
    with pytest.raises(RefusalError, match=f"has not answered the last {MAX_UNANSWERED} commands"):
        children.request(rpc("hello"))
    assert not stalled.done()
