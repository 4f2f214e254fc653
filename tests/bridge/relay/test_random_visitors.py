"""Headsets come, go, share names and GUIDs, and are accepted and thrown out, in a seeded random order."""

import random

import pytest

from nreal_observer.devices.shim.batches import encode_batch
from nreal_observer.devices.simulator.batcher import Batcher
from support.pump import FIRST_ID, Pump
from support.shim_rig import ball
from support.wire import field, frame, rpc, transform, values

ADDRESSES = ["127.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4"]


@pytest.mark.parametrize("seed", range(8))
def test_the_studio_always_has_the_objects_of_the_headsets_on_air_and_no_others(seed):
    dice, pump, peers, batchers = random.Random(seed), Pump(needs_approval=True), [], {}
    for step in range(400):
        peers = [peer for peer in peers if not peer.closed]
        status = pump.roster.status(pump.now_ns, {})
        names = [one.name for one in (*status.headsets, *status.waiting)]
        action, peer = dice.randrange(10), dice.choice(peers) if peers else None
        target = FIRST_ID + dice.randrange(step // 6 + 1)
        if action < 2 or peer is None:
            device = dice.choice([None, None, "a", "b"])
            peers.append(pump.connect(dice.choice(ADDRESSES), f"guid{dice.randrange(8)}", device, run=step))
        elif action == 2:
            pump.disconnect(peer)
        elif action == 3:
            dice.choice([pump.roster.accept, pump.roster.remove])(pump.now_ns, dice.choice(names))
        elif action < 6:
            pump.send(peer, frame(1042, field(1, "Cube")))
        elif action == 6:
            pump.send(peer, frame(1100, values(target, transform((1, 0, 0)))) + frame(1100, rpc(target, "Go")))
        elif action == 7:
            pump.send(peer, frame(1044, field(1, target)))
        elif peer.hello:
            batch = batchers.setdefault(peer, Batcher()).sample(pump.now_ns // 1000, 0, {1 + step // 20: ball(step)})
            pump.send(peer, frame(20004, encode_batch(batch)))
        pump.wait(20)

        status, world = pump.roster.status(pump.now_ns, {}), pump.world
        living = [track for track in world.objects.values() if track.added and track.removed_ns is None]
        drawn = {(world.streams[track.sender].headset, track.added.id) for track in living}
        assert drawn == {(thing.headset, thing.id) for thing in status.objects}
        assert {sender.headset for sender in world.streams.values() if sender.left_ns is None} == {
            headset.name for headset in status.headsets
        }
        waiting_addresses = {one.address for one in status.waiting}
        assert {peer.address for peer in peers if peer.is_waiting and not peer.closed} == waiting_addresses
    pump.check_state()
