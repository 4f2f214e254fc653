"""What the user has decided outlasts a restart of the app or of the relay, and a killed app goes away."""

import pickle

import pytest

from nreal_observer.bridge.ipc.events import HeadsetVerdict
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.devices.sharing import events
from nreal_observer.devices.shim.batches import encode_batch
from nreal_observer.devices.simulator.batcher import Batcher
from support.shim_rig import AHEAD_MS, BATCH, MS, Rig, ball
from support.wire import transform


def show(rig, t_ms, xs):
    """Sends balls, from a dict of their numbers and places. Returns the places of those that are drawn."""
    rig.batcher.wants_key = True
    batch = rig.batcher.sample((t_ms + AHEAD_MS) * 1000, 0, {number: ball(x) for number, x in xs.items()})
    rig.send(t_ms + 5, BATCH, encode_batch(batch))
    return sorted(rig.xs(t_ms)[0])


def set_hidden(rig, t_ms, x, hidden):
    (thing,) = (one for one in rig.status(t_ms).objects if one.pose.position[0] == x)
    rig.roster.set_hidden(t_ms * MS, thing.id, hidden)


def restart_app(rig, t_ms, run):
    rig.at(t_ms, events.Left("shim", "killed"))
    rig.batcher = Batcher()
    rig.connect(t_ms + 10, run)


def restarted_relay(rig, t_ms):
    successor = Rig(generation=1, memory=pickle.loads(pickle.dumps(rig.roster.memory)))
    return successor.connect(t_ms)


def test_a_hidden_object_stays_hidden_when_its_app_restarts_until_it_is_shown():
    rig = Rig().connect()
    show(rig, 100, {1: 1, 2: 2, 3: 3})
    set_hidden(rig, 110, 2, True)
    restart_app(rig, 200, run=2)
    assert show(rig, 300, {7: 1, 8: 2, 9: 3}) == [1, 3]
    show(rig, 400, {})  # it loads its scene again
    assert show(rig, 500, {10: 1, 11: 2, 12: 3}) == [1, 3]
    set_hidden(rig, 510, 2, False)
    restart_app(rig, 600, run=3)
    assert show(rig, 700, {1: 1, 2: 2, 3: 3}) == [1, 2, 3]


@pytest.mark.parametrize(("left", "drawn"), [({2: 2, 3: 3}, [3]), ({1: 1, 3: 3}, [1, 3])])
def test_a_restarted_relay_hides_the_same_object_though_others_have_gone(left, drawn):
    rig = Rig().connect()
    show(rig, 100, {1: 1, 2: 2, 3: 3})
    set_hidden(rig, 110, 2, True)
    show(rig, 200, left)
    assert show(restarted_relay(rig, 300), 400, left) == drawn


def test_a_stock_apps_hidden_object_stays_hidden_when_the_app_restarts():
    def start_app(t_ms, guid, first_id):
        rig.at(t_ms, events.Joined(guid, "10.0.0.2"))
        for x in (1, 2):
            created = events.NetObjectCreated(guid, first_id + x, "Ball")
            rig.at(t_ms, created, events.NetObjectValues(first_id + x, transform((x, 0, 0))))
        rig.at(t_ms + 200)

    rig = Rig()
    start_app(100, "a", 0)
    set_hidden(rig, 300, 2, True)
    rig.at(400, events.NetObjectDestroyed(1), events.NetObjectDestroyed(2), events.Left("a", "closed"))
    start_app(500, "b", 10)
    assert rig.xs(600) == [[1]]


def test_a_measured_alignment_outlasts_a_restart_of_the_relay_but_not_of_the_app():
    rig, measured = Rig().connect(), Pose((10, 0, 0))
    show(rig, 100, {1: 1})
    rig.roster.set_alignment(110 * MS, rig.status(110).headsets[0].world, measured)
    rig = restarted_relay(rig, 200)
    assert show(rig, 300, {1: 1}) == [11]
    assert (rig.status(310).headsets[0].measured, rig.status(310).headsets[0].aligned_by) == (measured, "measurement")
    restart_app(rig, 400, run=2)
    assert show(rig, 500, {1: 1}) == [1]
    assert rig.status(510).headsets[0].measured is None


def test_a_killed_shim_leaves_the_status_after_15_s_and_can_still_return_aligned():
    rig = Rig().connect()
    show(rig, 100, {1: 1})
    rig.sight(110, 0.5)
    rig.at(1000, events.Left("shim", "killed"))
    assert [one.is_connected for one in rig.status(15_000).headsets] == [False]
    rig.at(17_000)
    assert (rig.status(17_000).headsets, rig.status(17_000).objects) == ((), ())
    assert [one.aligned_by for one in rig.connect(60_000).status(60_010).headsets] == ["sighting"]


def test_a_killed_shim_can_be_dismissed_and_is_on_air_again_when_it_returns():
    rig = Rig(allowed=()).connect()
    show(rig, 100, {1: 1, 2: 2})
    set_hidden(rig, 110, 2, True)
    with pytest.raises(UserError, match="is responding"):
        rig.roster.dismiss(120 * MS, "light")
    rig.at(200, events.Left("shim", "killed"))
    for _ in range(2):
        rig.roster.dismiss(300 * MS, "light")
    rig.at(300)
    assert (rig.status(300).headsets, rig.xs(310)) == ((), [[]])
    assert show(rig.connect(400), 500, {1: 1, 2: 2}) == [1]
    assert [verdict.accepted for verdict in rig.of(HeadsetVerdict)] == [True]
