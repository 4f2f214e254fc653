"""Faults of the glasses, the network and the processes, against the real relay."""

from contextlib import ExitStack, closing

import pytest

from nreal_observer.bridge.ipc.commands import SetAlignment, SetScene
from nreal_observer.bridge.scene.reader import Scene
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.geometry.pose import Pose
from support.cable import Cable
from support.relay import RelayProcess, Watcher
from support.wire import Glasses, Shim, frame, rpc


@pytest.fixture
def closed():
    """Gives back what it is given, and closes that after the test."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def relay(closed):
    return closed(RelayProcess())


@pytest.fixture
def studio(relay, closed):
    return closed(Watcher(relay.ports.feed_port))


def shows(studio, key, position, while_sending=lambda: None):
    def is_there(placed):
        while_sending()
        return key in placed and placed[key].pose.position == pytest.approx(position, abs=1e-3)

    return studio.until(is_there)


def test_the_simulator_returns_to_a_killed_relay_whose_successor_reuses_no_number(relay, studio, closed, start):
    def numbers(watcher):
        def is_whole(placed):
            is_aligned = any(entry.anchor_from_world for entry in watcher.of(feed.WorldAligned))
            has_cube = any(entry.key == "Cube" for entry in watcher.of(feed.ObjectAdded))
            return "Bouncer" in placed and placed["Bouncer"].parts and watcher.world.assets and is_aligned and has_cube

        stock = Glasses(relay.ports.sharing_port)
        closed(stock.socket)
        stock.create("Cube")
        watcher.until(is_whole)
        ids = {entry.id for entry in watcher.of(feed.ObjectAdded)}
        senders = {entry.sender for entry in watcher.of(feed.SenderJoined)}
        return ids | senders | {entry.world for entry in watcher.of(feed.WorldAligned)}

    start("simulate", "--connect", f"127.0.0.1:{relay.ports.sharing_port}")
    earlier = numbers(studio)
    relay.restart()
    later = numbers(closed(Watcher(relay.ports.feed_port)))
    assert (len(earlier), len(later), earlier & later) == (13, 13, set())  # 8 objects and parts, 3 senders, 2 worlds
    studio.until(lambda _: later & {entry.id for entry in studio.of(feed.ObjectAdded)})  # it has found the feed again


def test_a_restarted_studio_is_sent_what_has_stopped_changing_and_orders_reach_it(relay, studio, closed):
    glasses = Glasses(relay.ports.sharing_port)
    cube = glasses.create("Cube")
    glasses.move(cube, (1, 0, 0))
    glasses.send(1100, rpc(cube, "Open"))
    relay.request(SetScene(Scene(common_alignment=Pose((0, 1, 0)))))
    shows(studio, "Cube", (1, 1, 0), lambda: glasses.send(111))
    relay.request(SetAlignment(studio.of(feed.WorldAligned)[0].world, Pose((0, 2, 0))))
    shows(studio, "Cube", (1, 2, 0), lambda: glasses.send(111))
    studio.close()

    studio = closed(Watcher(relay.ports.feed_port))
    shows(studio, "Cube", (1, 2, 0), lambda: glasses.send(111))
    studio.until(lambda _: [called.name for called in studio.of(feed.Called)] == ["Open"])


@pytest.mark.realtime
def test_glasses_that_vanish_fade_out_and_restarted_with_a_shifted_origin_must_look_again(relay, studio, closed):
    cable = closed(Cable(relay.ports.sharing_port))
    Glasses(relay.ports.sharing_port).keep_sending({"Theirs": [(5, 0, 0)]})
    before = Shim(cable.port, run=1)
    before.sight((1, 0, 0))
    shows(studio, "Ball", (0.5, 0, 0), lambda: before.place("Ball", (1.5, 0, 0)))
    cable.stall()  # nothing is closed
    relay.expect("Headset light is not responding")
    studio.until(lambda placed: list(placed) == ["Theirs"])

    after = Shim(relay.ports.sharing_port, run=2)  # its origin is 2 m to the right
    shows(studio, "Ball", (-0.5, 0, 0), lambda: after.place("Ball", (-0.5, 0, 0)))
    relay.status_when(lambda status: any(one.shim and one.shim.needs_sighting for one in status.headsets))
    after.sight((-1, 0, 0))
    shows(studio, "Ball", (0.5, 0, 0), lambda: after.place("Ball", (-0.5, 0, 0)))
    status = relay.status_when(lambda status: any(one.aligned for one in status.headsets))
    assert sorted((one.name, one.objects) for one in status.headsets) == [("127.0.0.1", 1), ("light", 1)]


def test_a_client_that_stops_reading_is_disconnected_and_the_rest_go_on(relay, studio):
    sender, stuck = Glasses(relay.ports.sharing_port), Glasses(relay.ports.sharing_port)
    own = stuck.create("Thing")
    sender.socket.sendall(frame(1100, rpc(own, "x" * 3000), "Others") * 4000)
    sender.until(1045)
    relay.expect("was disconnected: 2000 frames were waiting")
    another = sender.create("Another")
    shows(studio, "Another", (1, 0, 0), lambda: sender.move(another, (1, 0, 0)))
    with pytest.raises(ConnectionError):
        stuck.until(1045)
