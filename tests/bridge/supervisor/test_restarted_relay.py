"""The user's settings must survive a restart of the relay or the studio."""

from contextlib import closing

from nreal_observer.bridge.ipc.commands import SetAlignment, SetHidden
from nreal_observer.bridge.ipc.events import MeasuredAlignment
from nreal_observer.bridge.ipc.processes import Children
from nreal_observer.bridge.ipc.settings import Settings
from nreal_observer.bridge.web.control import Control
from nreal_observer.bridge.web.library import Library
from nreal_observer.bridge.world import feed
from nreal_observer.calibration.geometry.pose import Pose
from support.relay import RelayProcess, Watcher
from support.wire import Shim


def test_a_measured_alignment_and_a_hidden_object_return_and_in_use_is_true_only_while_it_is(tmp_path):
    control = Control(Settings(), Children(), Library(tmp_path), tmp_path / "nudges.json")

    def is_in_use(relay):
        control.on_event(relay.status_when(lambda status: status.objects))
        return control.is_in_use(measured)

    with closing(RelayProcess()) as relay:
        port = relay.ports.sharing_port
        shim, other = Shim(port, "light"), Shim(port, "other")
        other.place("Secret", (0, 0, 0))
        (secret,) = relay.status_when(lambda status: status.objects).objects
        relay.request(SetHidden(secret.id, True))
        with closing(Watcher(relay.ports.feed_port)) as studio:
            studio.until(lambda placed: shim.place("Ball", (1, 0, 0)) or "Ball" in placed)
            world = next(
                move.sample.world for one in studio.of(feed.Sampled) for move in one.moves if move.id != secret.id
            )
        measured = MeasuredAlignment("light", world, Pose((0, 2, 0)), None)
        relay.request(SetAlignment(world, measured.anchor_from_world))
        relay.status_when(lambda status: any(headset.aligned for headset in status.headsets))
        assert is_in_use(relay)

        relay.restart()
        shim, other = Shim(port, "light"), Shim(port, "other")
        other.place("Secret", (0, 0, 0))
        shim.place("Ball", (1, 0, 0))
        status = relay.status_when(lambda status: len(status.objects) == 2)
        assert {one.key: (one.hidden, one.pose.position[1]) for one in status.objects} == {
            "Ball": (False, 2),
            "Secret": (True, 0),
        }
        assert (is_in_use(relay), status.headsets[0].aligned_by) == (True, "measurement")
        with closing(Watcher(relay.ports.feed_port)) as studio:  # as a restarted studio subscribes

            def has_both(placed):
                other.place("Secret", (0, 0, 0))
                shim.place("Ball", (1, 0, 0))
                return "Ball" in placed and len(studio.of(feed.Sampled)) > 10

            placed = studio.until(has_both)
            assert {key: one.pose.position[1] for key, one in placed.items()} == {"Ball": 2}

        restarted = Shim(port, "light", run=2)  # with another origin
        restarted.place("Ball", (1, 0, 0))
        relay.status_when(lambda status: not any(headset.aligned for headset in status.headsets))
        assert not is_in_use(relay)
