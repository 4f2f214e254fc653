"""The snapshot with which a take begins."""

from msgspec import structs

from nreal_observer.bridge.world import feed
from nreal_observer.bridge.world.predictor import WorldPredictor
from nreal_observer.bridge.world.snapshot import LeadInBuffer
from nreal_observer.bridge.world.state import WorldState
from nreal_observer.calibration.geometry.pose import Pose
from nreal_observer.calibration.trajectory.history import Sample
from support.takes import START_NS, samples

SECOND = 10**9


def test_the_snapshot_gives_a_take_the_world_as_it_stands_and_does_not_grow():
    snapshot, whole = LeadInBuffer(), WorldState()
    rest = feed.Move(8, Sample(Pose((1, 2, 3)), 1, flags=1), scale=(2, 2, 2), color=(1, 2, 3, 4))
    old = [feed.ObjectAdded(START_NS, 1, 8, "Resting"), feed.Sampled(START_NS, 1, START_NS, [rest])]
    old += [
        feed.Asset(START_NS, b"kept", b"mesh"),
        feed.Asset(START_NS, b"gone", b"x"),
        feed.Asset(START_NS, b"gone", None),
    ]
    for number in range(100, 400):
        old += [feed.ObjectAdded(START_NS, 1, number, "Spark"), feed.Sampled(START_NS, 1, START_NS, [], [number])]
    for entry in sorted([*samples(60), *old], key=lambda entry: entry.t_ns):
        whole.apply(entry)
        snapshot.add(entry)
        snapshot.compact_before(entry.t_ns - SECOND)
    replayed = WorldState()
    for entry in snapshot.entries():
        replayed.apply(entry)
    expected, found = (
        {
            one.key: structs.replace(one, state=None)
            for one in WorldPredictor(world).sample(START_NS + 60 * SECOND).placements
        }
        for world in (whole, replayed)
    )
    assert sorted(expected) == ["Ball", "Resting"]
    assert found == expected
